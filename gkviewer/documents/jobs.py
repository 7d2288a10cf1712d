"""What the window asks of its workers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gkviewer.analysis.by_pass import PassTime, time_by_pass
from gkviewer.analysis.compare import compare_steps
from gkviewer.analysis.comparison import Comparison
from gkviewer.analysis.values import Values, values_of
from gkviewer.analysis.why import Answer, Inquiry
from gkviewer.ir.graph import Graph
from gkviewer.ir.tensor import Tensor
from gkviewer.rewrite.trace import Trace
from gkviewer.runtime.feeds import match_inputs, read_npz
from gkviewer.runtime.listing import DIALECTS, KernelListing, list_kernels

Report = Callable[[Any], None]


def compare(
    report: Report, trace: Trace, steps: tuple[int, int], device: str, inputs: Path | None, seed: int
) -> Comparison:
    return compare_steps(trace, *steps, device, read_npz(inputs) if inputs else None, seed, progress=report)


def by_pass(
    report: Report, trace: Trace, steps: tuple[int, int], device: str, inputs: Path | None, seed: int
) -> list[PassTime]:
    return time_by_pass(trace, *steps, device, read_npz(inputs) if inputs else None, seed, report)


def why(report: Report, trace: Trace, nodes: tuple[int, ...]) -> Answer:
    inquiry = Inquiry(trace)
    return inquiry.about_pair(*nodes) if len(nodes) > 1 else inquiry.about_node(*nodes)


def check_inputs(report: Report, graph: Graph, path: Path) -> tuple[list[str], dict[str, int]]:
    """The inputs that the file gives, and the sizes that they bind."""
    feeds = match_inputs(graph, read_npz(path))
    return feeds.given, feeds.sizes


def kernels(report: Report, trace: Trace, step: int, dialect: str | None) -> list[KernelListing]:
    return list_kernels(trace.graph_at(step), DIALECTS[dialect] if dialect else None)


def values(report: Report, tensor: Tensor) -> Values:
    return values_of(tensor)
