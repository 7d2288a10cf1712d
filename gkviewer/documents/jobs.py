"""What the window asks of its workers."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gkviewer.analysis.by_pass import PassTime, time_by_pass
from gkviewer.analysis.compare import compare_steps
from gkviewer.analysis.comparison import Comparison
from gkviewer.analysis.summary import Summary
from gkviewer.analysis.values import Values, values_of
from gkviewer.analysis.why import Answer, Inquiry
from gkviewer.collector import collector_paused, kept_from_collector
from gkviewer.documents.news import Read, Traced
from gkviewer.formats.loading import check, read
from gkviewer.ir.graph import Graph
from gkviewer.ir.tensor import Tensor
from gkviewer.passes.pipeline import as_traced, run_pipeline
from gkviewer.rewrite.trace import Options, Trace
from gkviewer.runtime.feeds import match_inputs, read_npz
from gkviewer.runtime.listing import DIALECTS, KernelListing, list_kernels
from gkviewer.runtime.running import blaming

Report = Callable[[Any], None]


_read_ahead: dict[Path, Graph] = {}


def read_ahead(name: str) -> None:
    """Reads the first file while the window is still being built. `trace` reports any failure, by trying again."""
    with suppress(Exception), kept_from_collector():
        _read_ahead[Path(name)] = read(name)


@collector_paused()
def trace(report: Report, source: Path | Graph, options: Options) -> None:
    """Reports the graph, then its summary once it is known to be sound, then each pass as soon as it has run."""
    sized = loaded = (
        source if isinstance(source, Graph) else _read_ahead.pop(source) if source in _read_ahead else read(source)
    )
    is_changed = options.dims or options.ranks or options.replicated
    if not is_changed:
        report(Read(loaded, sized))
    if isinstance(source, Path):
        check(loaded)
    if is_changed:
        with blaming(loaded):
            report(Read(loaded, sized := as_traced(loaded, options)))
    report(Summary.of(sized))

    def pass_done(so_far: Trace) -> None:
        record = so_far.passes[-1]
        report(Traced(record, so_far.steps[record.steps.start - 1 :]))

    run_pipeline(sized, replace(options, dims={}), after_pass=pass_done)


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
