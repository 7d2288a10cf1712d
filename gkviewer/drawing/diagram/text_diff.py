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
from gkviewer.ir.node import MAIN, Node
from gkviewer.trace.history import History

MAX_LINES = 2000
_EXCERPT_LINES = 300
"""How many lines are shown of a graph that has more than MAX_LINES."""
_MOST_ARGUMENTS = 60


class DiffLine(NamedTuple):
    text: str
    node: int | None = None
    side: Side = Side.BOTH
    matched: bool = False


def text_lines(history: History, subject: Subject, view: View) -> list[DiffLine]:
    """The subject as a unified diff: the changed nodes with their inputs, or as much of the whole graph as fits."""
    return _TextDiff(history, subject, view).lines()


class _TextDiff:
    """Chooses the nodes to show as text, sorts them, and writes a line for each version of each."""

    def __init__(self, history: History, subject: Subject, view: View) -> None:
        self._subject = subject
        self._view = view
        self._before = history.at(subject.since)
        self._after = history.at(subject.step)
        self._limit = MAX_LINES if len(self._after) <= MAX_LINES else _EXCERPT_LINES
        changed = subject.core | subject.edit.keys()
        self._changed = set(sorted(changed)[: self._limit])
        self._is_partial = subject.is_partial or len(changed) > self._limit
        self._is_whole = view.whole or not changed

    def lines(self) -> list[DiffLine]:
        shown = self._sorted(self._chosen())
        mentioned = {*shown, *(source for id in shown for source in self._inputs(id))}
        variables = variable_names(self._node(id) for id in mentioned)

        lines = self._notes(shown)
        function = MAIN
        for id in shown:
            if self._node(id).function != function:
                function = self._node(id).function
                lines.append(DiffLine(f"# in {function!r}" if function else "# in the main graph"))
            for node, side in self._versions(id):
                lines.append(DiffLine(_text_of(node, variables), id, side, matched=id in self._subject.matched))
        return lines

    def _versions(self, id: int) -> list[tuple[Node, Side]]:
        """An edited node before and after the change, or any other once."""
        if id not in self._subject.edit:
            return [(self._after.get(id) or self._before[id], Side.BOTH)]
        old, new = self._subject.edit[id]
        return [(node, side) for node, side in ((old, Side.BEFORE), (new, Side.AFTER)) if node]

    def _node(self, id: int) -> Node:
        return self._versions(id)[0][0]

    def _inputs(self, id: int) -> list[int]:
        return [source for node, _ in self._versions(id) for source in node.inputs[:_MOST_ARGUMENTS]]

    def _chosen(self) -> set[int]:
        around = self._view.around
        chosen = set(self._changed)
        for id in self._changed:
            if self._node(id).op not in ("UpdateState", "MakeTuple", "Output"):
                chosen.update(self._inputs(id))
        if around is not None:
            chosen.add(around)
        if self._is_whole:
            # Ids are close to file order, so those around the change can be cut out before anything is sorted.
            ids = self._after.history.ids
            centre = min(self._changed, default=0) if around is None else around
            first = max(0, bisect_left(ids, centre) - self._limit // 2)
            chosen.update(node.id for node in islice(self._after.among(ids[first:]), self._limit))
        return chosen

    def _sorted(self, chosen: set[int]) -> list[int]:
        """Each node after its inputs. In focus, context comes first, so that the change reads as one block."""
        roots = sorted(chosen, key=lambda id: (not self._view.whole and id in self._changed, id))
        try:
            return post_order(roots, lambda id: [source for source in self._inputs(id) if source in chosen])
        except CycleError:
            return sorted(chosen)

    def _notes(self, shown: Sequence[int]) -> list[DiffLine]:
        """Comments that say what is left out."""
        notes = []
        missing = len(self._after) - sum(id in self._after for id in shown)
        if self._is_whole and missing:
            notes.append(DiffLine(f"# {missing:,} lines of this graph are left out"))
        if self._is_partial:
            notes.append(DiffLine("# only the start of this change is shown"))
        return notes


def _text_of(node: Node, variables: Mapping[int, str]) -> str:
    more = len(node.inputs) - _MOST_ARGUMENTS
    if more <= 0:
        return line_of(node, variables, brief=True)
    start = node.changed(inputs=node.inputs[:_MOST_ARGUMENTS], attrs={} if node.op == "Output" else node.attrs)
    return f"{line_of(start, variables, brief=True)}  # and {more:,} more inputs"
