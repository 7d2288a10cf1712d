"""Results as CSV: a comparison's outputs, sides, launches and passes, or the values that `layers` measured."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from gkviewer.comparison.result import Comparison
from gkviewer.debug.layers.result import Layers

COLUMNS = (
    "kind",
    "side",
    "name",
    "type",
    "verdict",
    "difference",
    "error_before",
    "error_after",
    "launches",
    "time_us",
    "estimate_us",
    "bytes",
    "device",
    "hardware",
    "note",
    "host",
)
_LAYER_COLUMNS = (
    "name", "op", "held_as", "error", "own_error", "cosine", "largest", "size",
    "overflow", "underflow", "clipped", "masked", "fault",
)  # fmt: skip
_STARTS_A_FORMULA = tuple("=+-@\t\r")


def _rows(comparison: Comparison) -> Iterator[dict[str, Any]]:
    for output in comparison.outputs:
        yield {"kind": "result", **{column: cell for column, cell in vars(output).items() if column in COLUMNS}}
    for name, side in (("before", comparison.before), ("after", comparison.after)):
        figures = {"time_us": side.time_us, "estimate_us": side.estimate_us, "bytes": side.bytes_moved}
        if not side.has_kernels:
            del figures["bytes"]
        yield {"kind": "total", "side": name, "verdict": comparison.verdict, "launches": side.kernels, **figures}
        for each in side.listings:
            estimate_us = each.estimate_us if side.lists_launches else None
            figures = {"time_us": each.time_us, "estimate_us": estimate_us, "bytes": each.bytes_moved}
            yield {
                "kind": "launch",
                "side": name,
                "name": each.title,
                "launches": each.times,
                "note": each.summary,
                **figures,
            }
    for after in comparison.by_pass:
        figures = {"time_us": after.time_us, "estimate_us": after.estimate_us}
        yield {"kind": "pass", "name": after.name, "launches": after.kernels, **figures}


def _as_text(cell: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_STARTS_A_FORMULA) else cell


def comparison_as_csv(comparison: Comparison) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    for row in _rows(comparison):
        row |= {"device": comparison.device, "hardware": comparison.hardware, "host": comparison.host}
        writer.writerow({column: _as_text(cell) for column, cell in row.items()})
    return text.getvalue()


def layers_as_csv(found: Layers) -> str:
    kept = set(found.keep)
    text = io.StringIO()
    writer = csv.DictWriter(text, [*_LAYER_COLUMNS, "first", "keep"])
    writer.writeheader()
    for index, value in enumerate(found.values):
        row = {column: _as_text(getattr(value, column)) for column in _LAYER_COLUMNS}
        writer.writerow(row | {"first": index == found.first_index, "keep": value.name in kept})
    return text.getvalue()
