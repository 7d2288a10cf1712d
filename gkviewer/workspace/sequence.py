"""A `save_graphs` folder as a trace: a pass for each dump, whose steps are how it differs from the one before."""

import filecmp
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gkviewer.formats.loading import read
from gkviewer.formats.mindspore.dump.folder import dump_files, pass_name
from gkviewer.graph_diff.trace_builder import TraceBuilder
from gkviewer.ir.graph import Graph
from gkviewer.support.errors import GkError, NotAGraph, UnreadableFile
from gkviewer.support.gc import collector_paused
from gkviewer.trace.trace import Options, Trace
from gkviewer.workspace.bind import DimBinder


class _Dump(NamedTuple):
    path: Path
    """Within the folder."""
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
        if damaged:
            raise GkError(f"{folder}: none of its dumps can be read; {damaged[0].failure}")
        raise GkError(f"{folder}: it holds no MindSpore dumps, which are the .ir files that save_graphs writes")
    first.graph.path = folder
    builder = TraceBuilder(first.graph, follows_names=True)
    names = set[str]()
    builder.trace.options = binder.options

    def record(dump: _Dump) -> None:
        name = pass_name(dump.path, names)
        names.add(name)
        builder.add_pass(name, dump.path.as_posix(), dump.graph, dump.failure)
        if after_pass:
            after_pass(builder.trace)

    for dump in (*damaged, _Dump(first.path)):
        record(dump)
    for dump in dumps:
        record(dump)
    return builder.trace


def _dumps_in(folder: Path, binder: DimBinder) -> Iterator[_Dump]:
    """One at a time, since a few hundred graphs of a large model would not fit in memory."""
    latest: Path | None = None
    for path in dump_files(folder):
        file = folder / path
        if latest and _are_equal(latest, file):
            yield _Dump(path)
            continue
        try:
            dump = _Dump(path, binder.applied_to(read(file)))
            latest = file
        except NotAGraph:
            continue
        except GkError as error:
            cause = error.cause if isinstance(error, UnreadableFile) else str(error)
            dump = _Dump(path, failure=f"{path.as_posix()}: {cause}")
        yield dump


def _are_equal(first: Path, second: Path) -> bool:
    with suppress(OSError):  # which reading the file then reports
        return filecmp.cmp(first, second, shallow=False)
    return False
