"""What can be opened: a graph, which our passes then trace, or steps that were taken elsewhere.

The command imports this before it starts any worker, so all else is imported when it is needed.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeGuard

if TYPE_CHECKING:
    from gkviewer.graph_diff.diff import Diff
    from gkviewer.trace.trace import Options, Trace


class FilePair(NamedTuple):
    """Two files, to be shown as the steps from one to the other."""

    first: Path
    second: Path

    @property
    def name(self) -> str:
        return f"{self.first.name} → {self.second.name}"


Source: TypeAlias = Path | FilePair


def has_own_steps(source: Source) -> bool:
    return isinstance(source, FilePair) or source.is_dir() or is_saved_work(source)


def is_saved_work(source: Source | None) -> TypeGuard[Path]:
    return isinstance(source, Path) and source.suffix.lower() == ".gkv" and not source.is_dir()


def own_steps(source: Source, options: Options, after_pass: Callable[[Trace], None] | None = None) -> Trace:
    """Of a pair or a folder. Of the options, only sizes and ranks count."""
    from gkviewer.workspace.bind import DimBinder
    from gkviewer.workspace.sequence import trace_folder

    if isinstance(source, Path):
        trace = trace_folder(source, after_pass, fitting := DimBinder(options))
        fitting.require_all_used(source)
        return trace
    trace = diff_files(source, options).trace
    if after_pass:
        after_pass(trace)
    return trace


def diff_files(pair: FilePair, options: Options) -> Diff:
    from gkviewer.formats.loading import load
    from gkviewer.graph_diff.diff import diff_graphs
    from gkviewer.workspace.bind import DimBinder

    fitting = DimBinder(options)
    first, second = (fitting.applied_to(load(path)) for path in pair)
    fitting.require_all_used(pair.first)
    diff = diff_graphs(first, second)
    diff.trace.options = fitting.options
    return diff
