"""Writes docs/operators.md from the code. Run it with .venv/bin/python; a test checks that the page is current."""

import inspect
from collections.abc import Iterable
from pathlib import Path

from gkviewer.formats.mindspore.converters import CONVERTERS as MINDSPORE_CONVERTERS
from gkviewer.formats.onnx.converters import CONVERTERS
from gkviewer.formats.onnx.converters.registry import qualified_name
from gkviewer.formats.pytorch.converters import any_converter_for
from gkviewer.formats.pytorch.converters.registry import packet_of
from gkviewer.formats.pytorch.schemas import declared_targets
from gkviewer.ops.operator import OPERATORS, Kind, Operator

PAGE = Path(__file__).resolve().parents[1] / "docs" / "operators.md"
RUNS_AS = {
    Kind.ELEMENTWISE: "fused",
    Kind.DATA_MOVEMENT: "fused",
    Kind.REDUCE: "fused, as a reduction",
    Kind.VIEW: "nothing: a view",
    Kind.COMPOSITE: "its primitives",
    Kind.LIBRARY: "launches of its own",
    Kind.DYNAMIC: "worked out from sizes",
    Kind.CONTROL: "decided by the host",
    Kind.STRUCTURAL: "nothing",
}


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def row(operator: Operator) -> str:
    definition = operator.expand or operator.infer
    parameters = inspect.signature(definition).parameters.values() if definition else ()
    inputs = [f"{p.name}…" if p.kind is p.VAR_POSITIONAL else p.name for p in parameters if p.kind < p.KEYWORD_ONLY]
    attributes = listed(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        attributes = "those of the operator that it is built on"
    is_on_host = operator.kind is Kind.LIBRARY and not (operator.expand or operator.lowering)
    runs_as = "NumPy, on the host" if is_on_host else RUNS_AS[operator.kind]
    if operator.name == "Recurrence":
        runs_as = "the usual layers in C on a CPU, and otherwise NumPy, on the host"
    return f"| `{operator.name}` | {', '.join(inputs)} | {attributes} | {runs_as} |"


def page() -> str:
    onnx = sorted({qualified_name(*key) for key in CONVERTERS} | {"Constant", "If", "Loop", "Scan"}, key=str.lower)
    aten = sorted({packet_of(target) for target in declared_targets() if any_converter_for(target)}, key=str.lower)
    own = sorted((op for op in OPERATORS.values() if op.kind in RUNS_AS), key=lambda op: op.name.lower())
    lines = [
        "# Operators",
        "`scripts/operator_table.py` writes this page from the code. Every operator here runs on every device.",
        f"## ONNX ({len(onnx)})",
        listed(onnx),
        "Any other operator that the standard defines by a function, such as the losses, runs as that function.",
        f"## MindSpore ({len(MINDSPORE_CONVERTERS)})",
        listed(sorted(MINDSPORE_CONVERTERS, key=str.lower)),
        f"## PyTorch's ATen ({len(aten)})",
        listed(aten),
        "## gkviewer's own",
        "All three are mapped onto these. They are the names that `.gk` text, rules and `trace --json` use.",
        "\n".join(["| Operator | Inputs | Attributes | Runs as |", "|---|---|---|---|", *map(row, own)]),
    ]
    return "\n\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
