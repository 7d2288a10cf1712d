"""Saving a faulty step as small files, with a command that has been seen to show the fault."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np

from gkviewer.analysis.counts import GraphCounts, file_ops
from gkviewer.analysis.verify import verify
from gkviewer.backends.onnxruntime.settings import NAME as ONNXRUNTIME
from gkviewer.comparison.compare import compare_graphs
from gkviewer.comparison.verdict import Verdict
from gkviewer.debug.bisect import Bisection
from gkviewer.debug.command_lines import command_line, flags_for
from gkviewer.debug.extract import ExtractedStep, extract_step, whole_step
from gkviewer.formats.gk.file import check_gk_weights, save_gk
from gkviewer.formats.gk.reader import parse, read_gk
from gkviewer.formats.gk.writer import to_text
from gkviewer.formats.loading import load
from gkviewer.graph_diff.diff import diff_graphs
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN
from gkviewer.ir.types import Array, storable
from gkviewer.passes.pipeline import run_pipeline
from gkviewer.runtime.config import DEFAULT_CONFIG, ORACLE, RunConfig, Tolerance
from gkviewer.runtime.error_context import error_context
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.legalize import require_runnable
from gkviewer.support.errors import GkError
from gkviewer.support.files import check_side_file, check_target, replacing, side_file_mark
from gkviewer.support.text import count
from gkviewer.trace.trace import Options, Origin, Trace
from gkviewer.workspace.sources import SourceFiles

_WRITTEN_WITHIN_SECONDS = 5
_AS_GENERATED = re.compile(rb"[^#].*^Output\([^\n]*names=\[", re.DOTALL | re.MULTILINE)
"""No comment comes first, as it does beside a marked file, and the outputs' names are spelt out."""


class ReproducerFiles(NamedTuple):
    """The names of a reproducer's files, and the check that they may be written."""

    before: Path
    """The one that the user named."""
    after: Path
    inputs: Path

    @staticmethod
    def named(path: Path) -> "ReproducerFiles":
        check_target(path, [".gk", ".onnx"])
        return ReproducerFiles(path, path.with_stem(f"{path.stem}-after"), path.with_suffix(".npz"))

    def check(self, keeping: Iterable[Path | None], with_after: bool) -> None:
        """Raises GkError if a file may not be written. `keeping` are those that the open work is read from."""
        check_target(self.before, keeping=keeping)
        check_side_file(self.inputs, keeping, partial(_is_unmarked_output, self))
        if with_after:
            check_side_file(self.after, keeping, partial(_is_unmarked_output, self))


def _is_unmarked_output(files: ReproducerFiles, side_file: Path) -> bool:
    """Recognises a reproducer from a release that wrote no mark.

    Its graphs are spelt as we write them, and were written just after exactly the arrays that they take.
    """
    with suppress(OSError, BadZipFile, GkError):
        for text in {files.before, side_file} - {files.inputs}:
            delay = text.stat().st_mtime - files.inputs.stat().st_mtime
            if not 0 <= delay <= _WRITTEN_WITHIN_SECONDS or not _AS_GENERATED.match(text.read_bytes()):
                return False
        sources = (node for node in read_gk(files.before) if node.op in ("Input", "Parameter"))
        wanted = {f"in/{node.name}" for node in sources if node.function == MAIN}
        with ZipFile(files.inputs) as archive:
            keys = {name.removesuffix(".npy") for name in archive.namelist()}
        return wanted == {key if key in wanted else key.rpartition("@")[0] for key in keys}  # other ranks add @1, …
    return False


@dataclass(frozen=True)
class Reproducer:
    """The files that were saved, and the command to run on them."""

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
    """Refuses, before bisecting, a reproducer that could not be saved. An imported step needs `with_after`."""
    ReproducerFiles.named(path).check(sources, with_after or _is_onnx(path))


def save_reproducer(
    trace: Trace,
    found: Bisection,
    path: Path,
    config: RunConfig = DEFAULT_CONFIG,
    sources: SourceFiles | None = None,
) -> Reproducer:
    """Writes the faulty step's match to `path`, a .gk or an .onnx, and its inputs beside it.

    A second file has what replaced the match, if it is ONNX or if no pass of ours can take the step again.
    If the match alone does not show the fault, the whole graph is saved.
    """
    if _is_onnx(path) and _is_onnxruntimes_fault(trace, found):
        return _save_bug_report(trace, found, path, config, (sources or SourceFiles()).and_those_of(trace))
    number = found.step
    if number is None:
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
    whole = whole_step(before, after, feeds)
    candidates = [small, whole] if small else [whole]
    if _is_onnx(path):
        shown = next(((each, True) for each in candidates if _fails_as_onnx(each, path, tolerance)), None)
    else:
        shown = _first_showing_fault(candidates, None if step.origin is Origin.IMPORTED else options, tolerance)
    if shown is None:
        raise GkError(f"step {number} does not change the results by itself, so there is no fault to save")

    extracted, needs_after = shown
    graphs = {path: extracted.before}
    flags: list[str | Path] = ["--inputs", files.inputs, *_tolerance_flags(tolerance)]
    if needs_after:
        graphs[files.after] = extracted.after
    else:
        flags += flags_for(options)
    return Reproducer(
        files=_write(files, graphs, extracted.inputs, keeping),
        command=command_line("compare", *graphs, *flags),
        nodes=GraphCounts(extracted.before).nodes or GraphCounts(extracted.after).nodes,
        is_whole=extracted is whole,
    )


def _is_onnxruntimes_fault(trace: Trace, found: Bisection) -> bool:
    """Whether onnxruntime's optimiser was caught in onnxruntime, and its models are still at hand."""
    tools = {name.partition(":")[0] for name in (trace.options.optimizer, found.device)}
    return tools == {ONNXRUNTIME} and found.pass_name is not None and any(each.onnx_file for each in trace.passes)


def _save_bug_report(trace: Trace, found: Bisection, path: Path, config: RunConfig, keeping: SourceFiles) -> Reproducer:
    """The second file is what onnxruntime makes of the first, and a script beside them needs only onnxruntime."""
    from gkviewer.export.bug_report import script_for, smallest_fault

    files = ReproducerFiles.named(path)
    script = path.with_suffix(".py")
    check_side_file(script, keeping)
    fault, is_whole = smallest_fault(trace, found, config)
    graphs = {path: load(fault.model)}
    with suppress(GkError):  # that it is no valid model may be the fault
        graphs[files.after] = load(fault.optimised)
    with replacing(script) as draft:
        draft.write_text(script_for(trace, found, script, path, files.inputs), encoding="utf-8")
        written = _write(files, graphs, fault.inputs, keeping)
    flags = [*flags_for(replace(trace.options, dims={})), *_tolerance_flags(config.tolerance)]
    command = command_line("bisect", path, "--inputs", files.inputs, *flags)
    return Reproducer([*written, script], command, sum(file_ops(graphs[path]).values()), is_whole)


def _first_showing_fault(
    candidates: Sequence[ExtractedStep], options: Options | None, tolerance: Tolerance | None
) -> tuple[ExtractedStep, bool] | None:
    """The first that still shows the fault once written as text, and whether it takes its second graph to do so.

    `options` are those that take the step again, if any do.
    """
    for extracted in candidates:
        text = to_text(extracted.before)
        if options is not None and _fails(extracted, text, options, tolerance):
            return extracted, False
        if _fails(extracted, text, to_text(extracted.after), tolerance):
            return extracted, True
    return None


def _is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def _save(graph: Graph, path: Path, keeping: Iterable[Path | None] = (), comment: str = "") -> list[Path]:
    if not _is_onnx(path):
        return save_gk(graph, path, keeping, comment)
    from gkviewer.onnx_writer.file import save_onnx

    return save_onnx(graph, path, keeping, comment)


def _fails_as_onnx(extracted: ExtractedStep, path: Path, tolerance: Tolerance | None) -> bool:
    """Whether the two graphs still differ once they have been written and read. One with no ONNX form is refused."""
    with TemporaryDirectory() as folder:
        drafts = Path(folder, "before.onnx"), Path(folder, "after.onnx")
        for graph, draft in zip((extracted.before, extracted.after), drafts, strict=True):
            try:
                _save(graph, draft)
            except GkError as error:
                raise GkError(str(error).replace(str(draft), str(path))) from None
        with suppress(GkError):
            return _differs(diff_graphs(*map(load, drafts)).trace, extracted, tolerance)
    return False


def _differs(trace: Trace, extracted: ExtractedStep, tolerance: Tolerance | None) -> bool:
    config = RunConfig(ORACLE, extracted.inputs, tolerance=tolerance)
    return compare_graphs(trace.graph, trace.graph_at(), config, timed=False).verdict is Verdict.DIFFERENT


def _write(
    files: ReproducerFiles, graphs: Mapping[Path, Graph], inputs: Mapping[str, Array], keeping: SourceFiles
) -> list[Path]:
    """Checks every name before it writes any file, and returns the files."""
    files.check(keeping, with_after=files.after in graphs)
    for path, graph in graphs.items():
        if not _is_onnx(path):
            check_gk_weights(graph, path, keeping)
    comments = {
        files.before: "A match that gkviewer found to change the results",
        files.after: f"What replaced the match ({side_file_mark(files.after)})",
    }
    written: list[Path] = []
    with replacing(files.inputs) as draft:
        with draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **{f"in/{name}": storable(array) for name, array in inputs.items()})
        with ZipFile(draft, "a") as archive:
            archive.comment = side_file_mark(files.inputs).encode()
        for path, graph in graphs.items():
            written += _save(graph, path, keeping, comments[path])
    return [*written, files.inputs]


def _fails(extracted: ExtractedStep, text: str, change: Options | str, tolerance: Tolerance | None) -> bool:
    """Whether the graph in `text` gives other results after `change`: options to trace it with, or another's text."""
    with suppress(GkError):
        graph = _valid(text)
        trace = diff_graphs(graph, _valid(change)).trace if isinstance(change, str) else run_pipeline(graph, change)
        return _differs(trace, extracted, tolerance)
    return False


def _valid(text: str) -> Graph:
    graph = parse(text)
    if faults := verify(graph):
        raise GkError(faults[0])
    return graph


def _tolerance_flags(tolerance: Tolerance | None) -> list[str]:
    return ["--rtol", repr(tolerance.rtol), "--atol", repr(tolerance.atol)] if tolerance else []
