"""A `save_graphs` folder as a trace: a pass for each dump, whose steps are how it differs from the one before."""

import filecmp
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from gkviewer.formats.loading import read
from gkviewer.formats.mindspore.dump.folder import dump_files, pass_name
from gkviewer.formats.mindspore.dump.pipeline import DumpFile, Family, compilations_in, family_of
from gkviewer.graph_diff.trace_builder import TraceBuilder
from gkviewer.ir.graph import Graph
from gkviewer.support.errors import GkError, NotAGraph, UnreadableFile
from gkviewer.support.gc import collector_paused
from gkviewer.trace.dump_info import DumpInfo, Phase
from gkviewer.trace.trace import Options, Trace
from gkviewer.workspace.bind import DimBinder

_FIXED_PHASES = {
    Family.GRAPH_KERNEL: Phase.FUSION,
    Family.BUILD: Phase.BUILD,
    Family.LAUNCH: Phase.LAUNCH,
    Family.FAILURE: Phase.FAILURE,
}


class _Dump(NamedTuple):
    info: DumpInfo
    graph: Graph | None = None
    """None if the file is damaged, or repeats the one before."""
    failure: str | None = None


@collector_paused()
def trace_folder(
    folder: Path, after_pass: Callable[[Trace], None] | None = None, binder: DimBinder | None = None
) -> Trace:
    """Step 0 is the first dump that can be read. A damaged one is a failed pass, whose changes the next shows."""
    binder = binder or DimBinder(Options())
    dumps = _dumps_in(folder, binder)
    damaged = list[_Dump]()
    for first in dumps:
        if first.graph is not None:
            break
        damaged.append(first)
    else:
        raise GkError(f"{folder}: {_why_empty(folder, damaged)}")
    first.graph.path = folder
    builder = TraceBuilder(first.graph, follows_names=True)
    builder.trace.options = binder.options
    names = set[str]()
    shown = first.info
    for info, graph, failure in chain(damaged, [_Dump(first.info)], dumps):
        name = pass_name(Path(info.file), names)
        names.add(name)
        builder.add_pass(name, info.file, graph, failure, info, _jump(shown, info))
        if graph is not None:
            shown = info
        if after_pass:
            after_pass(builder.trace)
    return builder.trace


def _why_empty(folder: Path, damaged: Sequence[_Dump]) -> str:
    if damaged:
        return f"none of its dumps can be read; {damaged[0].failure}"
    if any(family_of(path) is Family.EXPANSION for path in dump_files(folder)):
        return "its dumps hold only the expansions of single operators; open one of them, or the folder above"
    return "it holds no MindSpore dumps, which are the .ir files that save_graphs writes"


def _jump(shown: DumpInfo, info: DumpInfo) -> str | None:
    """What a dump holds, if it is not a later stage of the graph before it, so that no pass made the difference."""
    if info.compilation != shown.compilation:
        return "the next graph that was compiled"
    if info.phase is Phase.FAILURE:
        return "the graph when it failed"
    if info.phase is Phase.LAUNCH and shown.phase.is_back_end:
        return "the front end's graph again"
    if info.part and info.part != shown.part:
        return f"part {info.part} of the graph"
    return None


def _dumps_in(folder: Path, binder: DimBinder) -> Iterator[_Dump]:
    """One at a time, since a few hundred graphs of a large model would not fit in memory."""
    for number, files in enumerate(compilations_in(folder), 1):
        progress = _Compilation(number, files)
        latest: Path | None = None
        for file in files:
            graph = failure = None
            try:
                if not (latest and _are_equal(latest, folder / file.path)):
                    graph = binder.applied_to(read(folder / file.path))
                    latest = folder / file.path
            except NotAGraph:
                continue
            except GkError as error:
                cause = error.cause if isinstance(error, UnreadableFile) else str(error)
                failure = f"{file.path.as_posix()}: {cause}"
            yield _Dump(progress.advance(file, graph), graph, failure)


class _Compilation:
    """Follows one graph through MindSpore's pipeline, to say at which phase each of its dumps is."""

    def __init__(self, number: int, files: Sequence[DumpFile]) -> None:
        self._number = number
        self._kernel_graphs = list(dict.fromkeys(file.kernel_graph for file in files if file.kernel_graph))
        self._has_functions = False
        """Whether the front end's latest graph has, so that no graph of the back end is the whole of it."""
        self._phase = Phase.INFERENCE if files[0].family is Family.STAGE else Phase.FRONT_END
        self._part: int | None = None

    def advance(self, file: DumpFile, graph: Graph | None) -> DumpInfo:
        """`graph` is None if nothing new was read from the file."""
        if file.kernel_graph:
            is_cut = self._has_functions or len(self._kernel_graphs) > 1
            part = self._kernel_graphs.index(file.kernel_graph) + 1 if is_cut else None
            if part != self._part or not self._phase.is_back_end:
                self._phase = Phase.BACK_END
            self._part = part
        elif graph is not None:
            self._has_functions = bool(graph.of_op("Function"))
            self._part = None
        self._phase = self._phase_of(file, graph)
        return DumpInfo(file.path.as_posix(), self._phase, self._number, self._part)

    def _phase_of(self, file: DumpFile, graph: Graph | None) -> Phase:
        phase = self._phase
        if file.family in _FIXED_PHASES:
            return _FIXED_PHASES[file.family]
        if file.family is Family.BACK_END and not phase.is_back_end:
            return Phase.BACK_END
        if phase is Phase.BACK_END and graph is not None and any(node.kernel for node in graph.nodes.values()):
            return Phase.FUSION  # at level 1, its passes write no dumps of their own
        return Phase.FRONT_END if phase is Phase.INFERENCE and file.is_optimising else phase


def _are_equal(first: Path, second: Path) -> bool:
    with suppress(OSError):  # which reading the file then reports
        return filecmp.cmp(first, second, shallow=False)
    return False
