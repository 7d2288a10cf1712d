"""What the window asks of its workers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gkviewer.analysis.tensor_stats import TensorStats, values_of
from gkviewer.comparison.by_pass import PassTime, time_by_pass
from gkviewer.comparison.compare import compare_steps
from gkviewer.comparison.result import Comparison
from gkviewer.comparison.step_range import chosen_span
from gkviewer.debug.bisect import Bisection, bisect_steps
from gkviewer.debug.node_errors import ErrorAnalysis, NodeError, NodeValues
from gkviewer.debug.step_check import StepCheck, check_step
from gkviewer.debug.why import WhyAnswer, WhyNot
from gkviewer.export.reproducer import Reproducer, save_reproducer
from gkviewer.ir.graph import Graph
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Array
from gkviewer.runtime.config import RunConfig, Tolerance
from gkviewer.runtime.inputs.feeds import match_inputs
from gkviewer.runtime.inputs.files import read_npz
from gkviewer.runtime.listing import DIALECTS, KernelListing, list_kernels
from gkviewer.trace.trace import Trace
from gkviewer.workspace.sources import SourceFiles

Report = Callable[[Any], None]


def _arrays(inputs: Path | None) -> dict[str, Array] | None:
    return read_npz(inputs) if inputs else None


def compare(
    report: Report, trace: Trace, steps: tuple[int | None, int | None], device: str, inputs: Path | None, seed: int
) -> tuple[tuple[int, int], Comparison]:
    span = chosen_span(trace, *steps)
    return span, compare_steps(trace, *span, RunConfig(device, inputs=_arrays(inputs), seed=seed), progress=report)


def bisect(
    report: Report,
    trace: Trace,
    steps: tuple[int | None, int | None],
    device: str,
    inputs: Path | None,
    seed: int,
    tolerance: Tolerance | None,
) -> Bisection:
    return bisect_steps(
        trace,
        *chosen_span(trace, *steps),
        RunConfig(device, inputs=_arrays(inputs), seed=seed, tolerance=tolerance),
        report,
    )


def reproduce(
    report: Report,
    trace: Trace,
    found: Bisection,
    path: Path,
    inputs: Path | None,
    seed: int,
    tolerance: Tolerance | None,
    sources: SourceFiles,
) -> Reproducer:
    return save_reproducer(
        trace,
        found,
        path,
        RunConfig(inputs=_arrays(inputs), seed=seed, tolerance=tolerance),
        SourceFiles((*sources.named, inputs)),
    )


def check(report: Report, trace: Trace, step: int, device: str, inputs: Path | None, seed: int) -> StepCheck:
    return check_step(trace, step, RunConfig(device, inputs=_arrays(inputs), seed=seed), progress=report)


def errors(
    report: Report, trace: Trace, steps: tuple[int, int], inputs: Path | None, seed: int
) -> dict[int, NodeError]:
    return ErrorAnalysis(trace, *steps, RunConfig(inputs=_arrays(inputs), seed=seed)).errors(report)


def node_values(
    report: Report, trace: Trace, steps: tuple[int, int], inputs: Path | None, seed: int, id: int
) -> NodeValues:
    return ErrorAnalysis(trace, *steps, RunConfig(inputs=_arrays(inputs), seed=seed)).values(id)


def by_pass(
    report: Report, trace: Trace, steps: tuple[int, int], device: str, inputs: Path | None, seed: int
) -> list[PassTime]:
    return time_by_pass(trace, *steps, RunConfig(device, inputs=_arrays(inputs), seed=seed), report)


def why(report: Report, trace: Trace, nodes: tuple[int, ...]) -> WhyAnswer:
    why_not = WhyNot(trace)
    return why_not.about_pair(*nodes) if len(nodes) > 1 else why_not.about_node(*nodes)


def check_inputs(report: Report, graph: Graph, path: Path) -> tuple[list[str], dict[str, int], list[str]]:
    """The inputs that the file gives, the sizes that they bind, and any warnings about their values."""
    feeds = match_inputs(graph, read_npz(path))
    return feeds.given, feeds.sizes, feeds.warnings


def kernels(report: Report, trace: Trace, step: int, dialect: str | None) -> list[KernelListing]:
    return list_kernels(trace.graph_at(step), DIALECTS[dialect] if dialect else None)


def values(report: Report, tensor: Tensor) -> TensorStats:
    return values_of(tensor)
