"""What `layers` found as records, and back again."""

import math
from dataclasses import replace
from typing import Any

from msgspec.structs import asdict

from gkviewer.comparison.fidelity import Fidelity
from gkviewer.debug.layers.result import Fault, Layers, LayerValue
from gkviewer.graph_diff.conversions import Precision
from gkviewer.trace.trace import Trace
from gkviewer.workspace.gkv import schema
from gkviewer.workspace.gkv.limits import Damaged
from gkviewer.workspace.privacy import Scrubber


def _error(value: float) -> schema.Error:
    return value if math.isfinite(value) else "inf"


def fidelity_record(output: Fidelity) -> schema.Fidelity:
    return schema.Fidelity(output.name, _error(output.error), output.cosine, output.top_agree, output.top_total)


def fidelity_of(record: schema.Fidelity) -> Fidelity:
    return Fidelity(record.name, float(record.error), record.cosine, record.top_agree, record.top_total)


def layers_record(found: Layers, trace: Trace) -> schema.Layers:
    return schema.Layers(
        span=found.span,
        precision=found.precision.value,
        values=list(map(_value_record, found.values)),
        outputs=list(map(fidelity_record, found.outputs)),
        tolerance=found.tolerance,
        max_error=found.max_error,
        within=found.is_within,
        first=found.first_index,
        cause=found.cause,
        cast=found.cast,
        keep=tuple(found.keep),
        kept_error=None if found.kept_error is None else _error(found.kept_error),
        runs=found.runs,
        recipe=Scrubber(trace)(found.recipe),
        seed=str(found.seed),
        made_up=tuple(found.made_up),
        host=found.host,
        hardware=found.hardware,
    )


def _value_record(value: LayerValue) -> schema.LayerValue:
    errors: dict[str, Any] = {"error": _error(value.error), "own_error": _error(value.own_error)}
    return schema.LayerValue(**(vars(value) | errors))


def layers_of(record: schema.Layers) -> Layers:
    if record.first is not None and record.first >= len(record.values):
        raise Damaged(f"its layers first go wrong at value {record.first}, and there are {len(record.values)}")
    return Layers(
        span=record.span,
        precision=Precision(record.precision),
        values=list(map(_value_of, record.values)),
        outputs=list(map(fidelity_of, record.outputs)),
        tolerance=record.tolerance,
        max_error=record.max_error,
        is_within=record.within,
        first_index=record.first,
        cause=record.cause,
        cast=record.cast,
        keep=record.keep,
        kept_error=None if record.kept_error is None else float(record.kept_error),
        runs=record.runs,
        recipe=record.recipe,
        seed=int(record.seed),
        made_up=record.made_up,
        host=record.host,
        hardware=record.hardware,
    )


def _value_of(record: schema.LayerValue) -> LayerValue:
    errors: dict[str, Any] = {"error": float(record.error), "own_error": float(record.own_error)}
    return replace(LayerValue(**(asdict(record) | errors)), fault=Fault(record.fault))
