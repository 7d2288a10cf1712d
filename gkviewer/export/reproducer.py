"""Saving a faulty step as small files, with a command that has been seen to show the fault."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from gkviewer.analysis.counts import GraphCounts
from gkviewer.analysis.verify import verify
from gkviewer.comparison.compare import compare_graphs
from gkviewer.comparison.verdict import Verdict
from gkviewer.debug.bisect import Bisection
from gkviewer.debug.command_lines import command_line, flags_for
from gkviewer.debug.extract import ExtractedStep, extract_step, whole_step
from gkviewer.export.reproducer_files import ReproducerFiles
from gkviewer.formats.gk.file import check_gk_weights, save_gk
from gkviewer.formats.gk.reader import parse
from gkviewer.formats.gk.writer import to_text
from gkviewer.graph_diff.diff import diff_graphs
from gkviewer.ir.graph import Graph
from gkviewer.passes.pipeline import run_pipeline
from gkviewer.runtime.config import DEFAULT_CONFIG, ORACLE, RunConfig, Tolerance
from gkviewer.runtime.error_context import error_context
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.legalize import require_runnable
from gkviewer.support.errors import GkError
from gkviewer.support.files import replacing, side_file_mark
from gkviewer.support.text import count
from gkviewer.trace.trace import Options, Origin, Trace
from gkviewer.workspace.sources import SourceFiles


@dataclass(frozen=True)
class Reproducer:
    files: Sequence[Path]
    command: str
    nodes: int
    is_whole: bool
    """Whether the fault shows only with the rest of the graph around it."""

    @property
    def summary(self) -> str:
        extent = (
            "the whole graph, since the match alone does not show it" if self.is_whole else count(self.nodes, "node")
        )
        return f"Saved {', '.join(file.name for file in self.files)} ({extent}). This command shows the fault:"


def check_name(path: Path, sources: SourceFiles, with_after: bool) -> None:
    """Refuses, before bisecting, a reproducer that could not be saved. Other people's steps need it `with_after`."""
    ReproducerFiles.named(path).check(sources, with_after)


def save_reproducer(
    trace: Trace,
    found: Bisection,
    path: Path,
    config: RunConfig = DEFAULT_CONFIG,
    sources: SourceFiles | None = None,
) -> Reproducer:
    """Writes the match to `path`, a .gk, and its inputs beside it. Steps that no pass of ours can take again, such
    as those of a diff, get a second .gk with what replaced the match."""
    if (number := found.step) is None:
        raise GkError("no rewrite is at fault, so there is no match to save; the kernel's source is in the window")
    step = trace.steps[number - 1]
    before = trace.graph_at(number - 1)
    after = trace.graph_at(number)
    files = ReproducerFiles.named(path)
    keeping = (sources or SourceFiles()).and_those_of(trace)
    options = replace(trace.options, passes=(step.pass_name,), dims={}, ranks=None, replicated=frozenset())
    tolerance = config.tolerance
    inputs = config.arrays
    with error_context(before):
        require_runnable(before)
        feeds = prepare_feeds(before, inputs, config.seed if found.seed is None else found.seed)
        small = extract_step(step, before, after, feeds)
    for extracted in filter(None, (small, whole_step(before, after, feeds))):
        text = to_text(extracted.before)
        graphs = {path: extracted.before}
        flags: list[str | Path] = ["--inputs", files.inputs, *_tolerance_flags(tolerance)]
        if step.origin is not Origin.IMPORTED and _fails(extracted, text, options, tolerance):
            flags += flags_for(options)
        elif _fails(extracted, text, to_text(extracted.after), tolerance):
            graphs[files.after] = extracted.after
        else:
            continue
        written = _write(files, graphs, extracted, keeping)
        command = command_line("compare", *graphs, *flags)
        nodes = GraphCounts(extracted.before).nodes or GraphCounts(extracted.after).nodes
        return Reproducer(written, command, nodes, extracted is not small)
    raise GkError(f"step {number} does not change the results by itself, so there is no fault to save")


def _write(
    files: ReproducerFiles, graphs: Mapping[Path, Graph], extracted: ExtractedStep, keeping: SourceFiles
) -> list[Path]:
    """Checks every name before it writes any file, and returns the files."""
    files.check(keeping, with_after=files.after in graphs)
    for path, graph in graphs.items():
        check_gk_weights(graph, path, keeping)
    comments = {
        files.before: "A match that gkviewer found to change the results",
        files.after: f"What replaced the match ({side_file_mark(files.after)})",
    }
    written: list[Path] = []
    with replacing(files.inputs) as draft:
        with draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **{f"in/{name}": array for name, array in extracted.inputs.items()})
        with ZipFile(draft, "a") as archive:
            archive.comment = side_file_mark(files.inputs).encode()
        for path, graph in graphs.items():
            written += save_gk(graph, path, keeping, comments[path])
    return [*written, files.inputs]


def _fails(extracted: ExtractedStep, text: str, change: Options | str, tolerance: Tolerance | None) -> bool:
    """`change` is how to trace it, or the text of the other graph."""
    with suppress(GkError):
        graph = _valid(text)
        trace = diff_graphs(graph, _valid(change)).trace if isinstance(change, str) else run_pipeline(graph, change)
        config = RunConfig(ORACLE, extracted.inputs, tolerance=tolerance)
        comparison = compare_graphs(trace.graph, trace.graph_at(), config, timed=False)
        return comparison.verdict is Verdict.DIFFERENT
    return False


def _valid(text: str) -> Graph:
    if faults := verify(graph := parse(text)):
        raise GkError(faults[0])
    return graph


def _tolerance_flags(tolerance: Tolerance | None) -> list[str]:
    return ["--rtol", repr(tolerance.rtol), "--atol", repr(tolerance.atol)] if tolerance else []
