"""Finding a graph's nodes by what they use, and by where they belong."""

from collections import defaultdict
from collections.abc import Iterable

from gkviewer.ir.node import Node


class GraphIndex:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.users: dict[int, set[int]] = defaultdict(set)
        self.kernels: dict[str | None, set[int]] = defaultdict(set)
        self.bodies: dict[str, set[int]] = defaultdict(set)
        self.references: dict[str, set[int]] = defaultdict(set)
        """For each function, the Function nodes that name it."""
        for node in nodes:
            self._add(node)

    def update(self, old: Node | None, new: Node | None) -> None:
        if old and new and old.function == new.function and "Function" not in (old.op, new.op):
            self._replace(old, new)
            return
        if old:
            self._remove(old)
        if new:
            self._add(new)

    def _add(self, node: Node) -> None:
        id = node.id
        self.kernels[node.kernel].add(id)
        self.bodies[node.function].add(id)
        if node.op == "Function":
            self.references[str(node.attrs.get("target"))].add(id)
        for source in node.inputs:
            self.users[source].add(id)

    def _remove(self, node: Node) -> None:
        id = node.id
        self.kernels[node.kernel].discard(id)
        self.bodies[node.function].discard(id)
        if node.op == "Function":
            self.references[str(node.attrs.get("target"))].discard(id)
        for source in node.inputs:
            self.users[source].discard(id)

    def _replace(self, old: Node, new: Node) -> None:
        """Touches only the edges that differ, since an Output may have thousands and change by one."""
        self.kernels[old.kernel].discard(old.id)
        self.kernels[new.kernel].add(new.id)
        if old.inputs != new.inputs:
            for source in set(old.inputs).symmetric_difference(new.inputs):
                self.users[source] ^= {new.id}
