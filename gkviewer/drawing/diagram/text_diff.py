"""A step as `.gk` text, with the lines that it removes and adds."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.scene import Side
from gkviewer.drawing.subject import Subject
from gkviewer.formats.gk.writer import line_of, variable_names
from gkviewer.ir.graph import CycleError, post_order
from gkviewer.ir.node import Node
from gkviewer.trace.history import History

MAX_LINES = 2000
_EXCERPT_LINES = 300
"""Of a longer graph, which is cut anyway."""
_MOST_ARGUMENTS = 60


class DiffLine(NamedTuple):
    text: str
    node: int | None = None
    side: Side = Side.BOTH
    matched: bool = False


def text_lines(history: History, subject: Subject, view: View) -> list[DiffLine]:
    graph = history.at(subject.step)
    earlier = history.at(subject.since)

    def versions(id: int) -> list[Node]:
        return [node for node in subject.edit.get(id) or [graph.get(id) or earlier[id]] if node]

    def inputs(id: int) -> Sequence[int]:
        return [source for node in versions(id) for source in node.inputs[:_MOST_ARGUMENTS]]

    most = MAX_LINES if len(graph) <= MAX_LINES else _EXCERPT_LINES
    changed = subject.core | subject.edit.keys()
    core = set(sorted(changed)[:most])
    computing = (id for id in core if versions(id)[0].op not in ("UpdateState", "MakeTuple", "Output"))
    chosen = core | {source for id in computing for source in inputs(id)}
    chosen |= set() if view.around is None else {view.around}
    if view.whole or not core:
        # Ids are close to file order, so those around the change can be cut out before anything is sorted.
        centre = min(core, default=0) if view.around is None else view.around
        first = max(0, bisect_left(history.ids, centre) - most // 2)
        chosen |= {node.id for node in islice(graph.among(history.ids[first:]), most)}
    try:
        # In focus, context comes first, so that the change reads as one block.
        roots = sorted(chosen, key=lambda id: (not view.whole and id in core, id))
        shown = post_order(roots, lambda id: [source for source in inputs(id) if source in chosen])
    except CycleError:
        shown = sorted(chosen)
    variables = variable_names(versions(id)[0] for id in {*shown, *(source for id in shown for source in inputs(id))})
    missing = len(graph) - sum(id in graph for id in shown) if view.whole or not core else 0
    lines = [DiffLine(f"# {missing:,} lines of this graph are left out")] if missing else []
    lines += [DiffLine("# only the start of this change is shown")] if subject.is_partial or changed != core else []
    function = ""
    for id in shown:
        if function != (function := versions(id)[0].function):
            lines.append(DiffLine(f"# in {function!r}" if function else "# in the main graph"))
        sides = (
            zip(subject.edit[id], (Side.BEFORE, Side.AFTER), strict=True)
            if id in subject.edit
            else [(versions(id)[0], Side.BOTH)]
        )
        lines += [DiffLine(_text_of(node, variables), id, side, id in subject.matched) for node, side in sides if node]
    return lines


def _text_of(node: Node, variables: Mapping[int, str]) -> str:
    if (more := len(node.inputs) - _MOST_ARGUMENTS) <= 0:
        return line_of(node, variables, brief=True)
    start = node.changed(inputs=node.inputs[:_MOST_ARGUMENTS], attrs={} if node.op == "Output" else node.attrs)
    return f"{line_of(start, variables, brief=True)}  # and {more:,} more inputs"
