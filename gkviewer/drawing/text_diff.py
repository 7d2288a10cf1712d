"""A step as `.gk` text, with the lines that it removes and adds."""

from typing import NamedTuple

from gkviewer.drawing.focus import View, core_of
from gkviewer.drawing.scene import Side
from gkviewer.drawing.subject import Subject
from gkviewer.formats.gk_writer import line_of, variable_names
from gkviewer.ir.graph import CycleError, Graph, post_order
from gkviewer.ir.node import Node

MAX_LINES = 5000


class Line(NamedTuple):
    text: str
    node: int | None = None
    side: Side = Side.BOTH
    matched: bool = False


def text_lines(graph: Graph, subject: Subject, view: View) -> list[Line]:
    """`graph` is in the state after the subject's edit."""

    def versions(id: int) -> list[Node]:
        return [node for node in subject.edit.get(id) or [graph[id]] if node]

    def inputs(id: int) -> list[int]:
        return [source for node in versions(id) for source in node.inputs]

    core = core_of(subject) | subject.edit.keys()
    computing = (id for id in core if versions(id)[0].op not in ("UpdateState", "MakeTuple"))
    chosen = core | {source for id in computing for source in inputs(id)}
    if view.whole or not core:
        chosen |= graph.nodes.keys()
    try:
        # In focus, context comes first, so that the change reads as one block.
        roots = sorted(chosen, key=lambda id: (not view.whole and id in core, id))
        order = post_order(roots, lambda id: [source for source in inputs(id) if source in chosen])
    except CycleError:
        order = sorted(chosen)
    first = max(0, next((n for n, id in enumerate(order) if id in core), 0) - MAX_LINES // 2)
    shown = order[first : first + MAX_LINES]
    variables = variable_names(versions(id)[0] for id in {*shown, *(source for id in shown for source in inputs(id))})
    lines = [Line(f"# {first:,} earlier lines are left out")] if first else []
    function = ""
    for id in shown:
        if function != (function := versions(id)[0].function):
            lines.append(Line(f"# in {function!r}" if function else "# in the main graph"))
        sides = (
            zip(subject.edit[id], (Side.BEFORE, Side.AFTER), strict=True)
            if id in subject.edit
            else [(graph[id], Side.BOTH)]
        )
        lines += [
            Line(line_of(node, variables, brief=True), id, side, id in subject.matched) for node, side in sides if node
        ]
    later = len(order) - first - len(shown)
    return lines + ([Line(f"# {later:,} later lines are left out")] if later else [])
