"""What can be opened: a graph, which our passes then trace, or steps that were taken elsewhere.

The command imports this before it starts any worker, so all else is imported when it is needed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeGuard

if TYPE_CHECKING:
    from gkviewer.analysis.diff import Diff
    from gkviewer.rewrite.trace import Options, Trace


class Pair(NamedTuple):
    """Two files, to be shown as the steps from one to the other."""

    first: Path
    second: Path

    @property
    def name(self) -> str:
        return f"{self.first.name} → {self.second.name}"


Source: TypeAlias = Path | Pair


def has_own_steps(source: Source) -> bool:
    return isinstance(source, Pair) or source.is_dir() or is_saved_work(source)


def is_saved_work(source: Source | None) -> TypeGuard[Path]:
    return isinstance(source, Path) and source.suffix.lower() == ".gkv" and not source.is_dir()


def own_steps(source: Source, options: Options, after_pass: Callable[[Trace], None] | None = None) -> Trace:
    """Of a pair or a folder. Of the options, only sizes and ranks count."""
    if isinstance(source, Path):
        from gkviewer.documents.dump_folder import trace_folder

        return trace_folder(source, after_pass)
    trace = diff_files(source, options).trace
    if after_pass:
        after_pass(trace)
    return trace


def diff_files(pair: Pair, options: Options) -> Diff:
    from gkviewer.analysis.diff import diff_graphs
    from gkviewer.formats.loading import load
    from gkviewer.ops.dimensions import symbols_of
    from gkviewer.passes.pipeline import as_traced
    from gkviewer.runtime.running import blaming

    graphs = [load(path) for path in pair]
    known = {symbol for graph in graphs for symbol in symbols_of(graph)}
    for position, graph in enumerate(graphs):
        # A size may be symbolic in only one of them. One that neither has is refused.
        dims = {name: size for name, size in options.dims.items() if name in symbols_of(graph) or name not in known}
        with blaming(graph):
            graphs[position] = as_traced(graph, replace(options, dims=dims))
    diff = diff_graphs(graphs[0], graphs[1])
    diff.trace.options = replace(
        diff.trace.options, dims=options.dims, ranks=options.ranks, replicated=options.replicated
    )
    return diff
