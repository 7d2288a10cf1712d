"""Judging the ONNX standard's own operator tests, which come from the installed onnx package."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

from gkviewer.analysis.counts import unsupported_ops
from gkviewer.api import GkError, load, optimize
from gkviewer.formats.onnx.values import DTYPES
from gkviewer.runtime.backend import Backend
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.run import build, require_support

LEAST_SHARE = 0.9
"""Of all the tests, that must pass."""
RANDOM = {"Bernoulli", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
"""Their expected values come from one particular generator."""


class Case(NamedTuple):
    name: str
    model: onnx.ModelProto
    data_sets: list
    rtol: float
    atol: float


class Verdict(StrEnum):
    PASSED = "passed"
    REFUSED = "refused"
    INEXACT = "out of tolerance just as the standard's reference is"
    WRONG = "wrong"
    UNSUPPORTED = "unsupported, and refused by name"
    RANDOM = "set aside as random"


def standard_cases() -> list[Case]:
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        return [Case(t.name, t.model, t.data_sets, t.rtol, t.atol) for t in load_model_tests(kind="node")]


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for attribute in (a for node in graph.node for a in node.attribute if a.HasField("g")):
        yield from _graphs(attribute.g)


def _operators(model: onnx.ModelProto) -> set[str]:
    nodes = (node for graph in _graphs(model.graph) for node in graph.node)
    return {f"{node.domain}.{node.op_type}".removeprefix("ai.onnx.").lstrip(".") for node in nodes}


def _takes_only_tensors(case: Case) -> bool:
    return all(value.type.tensor_type.elem_type in DTYPES for value in case.model.graph.input)


def _flattened(values: Iterable) -> list:
    """A sequence's tensors are outputs of their own."""
    return [item for value in values for item in (_flattened(value) if isinstance(value, list) else [value])]


def _array(value: object) -> np.ndarray:
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def with_constant_settings(case: Case) -> Case | None:
    """The test with its shapes, axes and other short vectors as initializers. None if it has none."""
    if not _takes_only_tensors(case):
        return None
    model, (inputs, outputs) = onnx.ModelProto(), case.data_sets[0]
    model.CopyFrom(case.model)
    del model.graph.input[:]
    kept = []
    for position, (value, array) in enumerate(zip(case.model.graph.input, map(_array, inputs), strict=True)):
        if array.ndim <= 1 and (position or array.ndim == 0 or array.dtype == np.int64):
            model.graph.initializer.append(numpy_helper.from_array(array, value.name))
        else:
            model.graph.input.append(value)
            kept.append(array)
    return case._replace(model=model, data_sets=[(kept, outputs)]) if len(kept) < len(inputs) else None


def _compare(results: Iterable, expected: Iterable, case: Case) -> None:
    for actual, wanted in zip(results, _flattened(expected), strict=True):
        _compare_one(np.asarray(actual), _array(wanted), case)


def _compare_one(actual: np.ndarray, wanted: np.ndarray, case: Case) -> None:
    assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), f"it gave {actual.dtype}{actual.shape}"
    if wanted.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, wanted)
    else:
        # The standard's own runner allows bfloat16 two units in the last place.
        rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
        np.testing.assert_allclose(actual.astype(np.float64), wanted.astype(np.float64), rtol, case.atol)


def _judge(case: Case, path: Path, device: Backend) -> tuple[Verdict, str]:
    try:
        graph = load(path)
    except GkError as error:
        return Verdict.REFUSED, str(error).removeprefix(f"{path}: ")
    trace, verdict = optimize(graph), Verdict.PASSED
    assert trace.problems == [], trace.problems
    try:
        require_support(trace.graph, device)
    except GkError as error:
        assert any(name in str(error) for name in unsupported_ops(trace.graph)), error
        return Verdict.UNSUPPORTED, str(error)
    if _operators(case.model) & RANDOM:
        return Verdict.RANDOM, ""
    for inputs, outputs in case.data_sets:
        given = {value.name: _array(array) for value, array in zip(case.model.graph.input, inputs, strict=True)}
        for step in (0, "last"):
            try:
                results = build(trace.graph_at(step), prepare_feeds(trace.graph, given), device).run()
            except GkError as error:
                assert step == 0, f"only the last step is refused: {error}"
                return Verdict.REFUSED, str(error)
            try:
                _compare(results.values(), outputs, case)
            except AssertionError:
                # Some expansions cannot reach their operator's expected values in their own dtype. Such a test has
                # not passed, but it is not wrong if the reference misses too and we give what the reference gives.
                reference = ReferenceEvaluator(case.model).run(None, given)
                try:
                    _compare(reference, outputs, case)
                except AssertionError:
                    _compare(results.values(), reference, case)
                    verdict = Verdict.INEXACT
                else:
                    raise
    return verdict, ""


def judge(case: Case, device: Backend) -> tuple[Verdict, str]:
    """Runs the test as loaded and after the last pass. The text says why it did not pass."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        path.write_bytes(case.model.SerializeToString())
        try:
            return _judge(case, path, device)
        except Exception as error:
            return Verdict.WRONG, f"{type(error).__name__}: {' '.join(str(error).split())[:250]}"
