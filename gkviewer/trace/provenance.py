"""Where a node came from, and what became of it."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from gkviewer.ir.node import Node
from gkviewer.ops.operator import operator_of
from gkviewer.trace.history import History
from gkviewer.trace.trace import Step

_MOST_TRACED = 2000


def parents_in(step: Step) -> dict[int, tuple[int, ...]]:
    """For each node that the step made, or merged others into: the nodes that it stands for from now on."""
    gone = tuple(id for id in step.matched if id in step.edit and step.edit[id][1] is None)
    made = (id for id, (old, _) in step.edit.items() if old is None)
    parents = {id: (step.copies[id],) if id in step.copies else gone or step.matched for id in made}
    if step.merged_into is not None:
        parents[step.merged_into] = (step.merged_into, *gone)
    return parents


def origins_after(steps: Iterable[Step]) -> dict[int, frozenset[int]]:
    """For each node that these steps made or merged into: those from before them all that it stands for."""
    origins: dict[int, frozenset[int]] = {}
    for step in steps:
        parents = parents_in(step)
        # By identity, since thousands of nodes may share one tuple of thousands, which is hashed anew each time.
        distinct = {id(ids): ids for ids in parents.values()}
        unions = {key: frozenset().union(*(origins.get(old, (old,)) for old in ids)) for key, ids in distinct.items()}
        origins |= {new: unions[id(ids)] for new, ids in parents.items()}
    return origins


class ProvenanceEvent(NamedTuple):
    step: int
    what: str


class Provenance:
    """Follows a node through a trace: back to the loaded nodes that it stands for, and on to what replaced it."""

    def __init__(self, history: History, last: int) -> None:
        """`last` is the last step that may be looked at."""
        self._history = history
        self._last = last
        self._parents = cache(lambda number: parents_in(history.steps[number - 1]))

    def made_at(self, id: int) -> int:
        return 0 if id in self._history.loaded else self._history.changes[id][0]

    def origins(self, id: int) -> list[int]:
        """The nodes of the graph as loaded that it stands for."""
        seen = {id}
        pending = [id]
        while pending and len(seen) < _MOST_TRACED:
            node = pending.pop()
            if made := self.made_at(node):
                new = set(self._parents(made)[node]) - seen
                pending += new
                seen |= new
        return sorted(node for node in seen if not self.made_at(node))

    def events(self, id: int) -> list[ProvenanceEvent]:
        """All that happened to it after it was made."""
        numbers = (number for number in self._history.changes.get(id, ()) if number <= self._last)
        edits = ((number, self._history.steps[number - 1].edit[id]) for number in numbers)
        return [ProvenanceEvent(number, self._change(number, old, new)) for number, (old, new) in edits if old]

    def _change(self, number: int, old: Node, new: Node | None) -> str:
        if new is None:
            return "replaced" if self._heirs(number, old.id) else "removed"
        if old.kernel != new.kernel:
            return f"joined {new.kernel}" if new.kernel else f"left {old.kernel}"
        if old.launch != new.launch:
            return f"joined {new.launch}" if new.launch else f"left {old.launch}"
        if old.op != new.op:
            return f"became {new.shown_op}"
        return "retyped" if old.type != new.type else "rewired"

    def successors(self, id: int) -> list[int]:
        """The nodes of the last step that stand for it: itself, unless it was removed."""
        found = dict.fromkeys([id])
        pending = [id]
        while pending and len(found) < _MOST_TRACED:
            node = pending.pop()
            if self._history.node_at(node, self._last) is None:
                removed_at = self._history.changes[node][-1]
                new = [heir for heir in self._heirs(removed_at, node) if heir not in found]
                pending += new
                found |= dict.fromkeys(new)
        return sorted(node for node in found if self._history.node_at(node, self._last))

    def _heirs(self, number: int, id: int) -> list[int]:
        """What the step made of it, or else what its users read instead."""
        graph = self._history.at(number)
        made = [graph[heir] for heir, parents in self._parents(number).items() if id in parents and heir in graph]
        computing = [node for node in made if operator_of(node).computes]
        return [node.id for node in computing or made] or list(dict.fromkeys(self._substitutes(number, id)))

    def _substitutes(self, number: int, id: int) -> Iterator[int]:
        for old, new in self._history.steps[number - 1].edit.values():
            if old and new and len(old.inputs) == len(new.inputs):
                yield from (now for was, now in zip(old.inputs, new.inputs, strict=True) if was == id)
