"""Replaying a saved trace, to give each edit its old nodes and to check that every step leaves a whole graph."""

from collections import Counter
from collections.abc import Iterable, Sequence

from gkviewer.ir.node import MAIN, Edit, Node
from gkviewer.workspace.gkv import schema
from gkviewer.workspace.gkv.limits import Damaged
from gkviewer.workspace.gkv.node_reader import SavedNodeReader


def _id_of(change: schema.Change) -> int:
    if isinstance(change, schema.Node):
        return change.id
    return change[0] if isinstance(change, tuple) else change


class Replay:
    """Applies a file's steps to a table of nodes, and raises Damaged if one leaves an input dangling."""

    def __init__(self, reader: SavedNodeReader) -> None:
        self.nodes: dict[int, Node] = {}
        self.seen_ids: set[int] = set()
        """The ids that there have been so far."""
        self._reader = reader
        self._uses: Counter[int] = Counter()
        self._outputs = 0

    def apply(self, changes: Sequence[schema.Change], number: int) -> Edit:
        edit: Edit = {}
        for change in changes:
            id = _id_of(change)
            old = self.nodes.get(id)
            if id in edit:
                raise Damaged(f"step {number} has node {id} twice")
            if isinstance(change, schema.Node):
                edit[id] = old, self._reader.node(change)
            elif old is None:
                raise Damaged(f"step {number} changes node {id}, which is not in its graph")
            elif isinstance(change, tuple):
                _, kernel, launch = change
                edit[id] = old, old.changed(kernel=kernel, launch=launch)
            else:
                edit[id] = old, None
        self._take(edit, number)
        return edit

    def _take(self, edit: Edit, number: int) -> None:
        gained = list[int]()
        lost = list[int]()
        removed = list[int]()
        for id, (old, new) in edit.items():
            if new:
                self.nodes[id] = new
            else:
                removed.append(self.nodes.pop(id).id)
            if old and new and old.inputs is new.inputs and old.op is new.op and old.function is new.function:
                continue
            if old:
                lost += old.inputs
                self._outputs -= old.op == "Output" and old.function == MAIN
            if new:
                gained += new.inputs
                self._outputs += new.op == "Output" and new.function == MAIN
        self.seen_ids.update(edit)
        self._uses.update(gained)
        for id in lost:
            self._uses[id] -= 1
        self.require(gained, f"an input at step {number}")
        if used := [id for id in removed if self._uses[id]]:
            raise Damaged(f"step {number} removes node {used[0]}, which is still used")
        if self._outputs != 1:
            raise Damaged(f"the graph at step {number} has {self._outputs} Output nodes")

    def require(self, ids: Iterable[int], role: str) -> None:
        for id in ids:
            if id not in self.nodes:
                raise Damaged(f"node {id} is {role}, but is not in the graph")

    def require_known(self, ids: Iterable[int], role: str) -> None:
        for id in ids:
            if id not in self.seen_ids:
                raise Damaged(f"node {id} is {role}, but there has been no such node")
