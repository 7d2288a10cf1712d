"""The place where a pattern matched, and how it lies in the graph."""

import math
from collections.abc import Sequence
from functools import cached_property

from gkviewer.analysis.uses import has_effect, value_users
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node


class Site:
    """The nodes that a pattern matched, and what replacing them would mean for the nodes around them."""

    def __init__(self, graph: Graph, roots: Sequence[Node], inside: Sequence[Node]) -> None:
        self.graph = graph
        self.roots = list(roots)
        """The nodes that are replaced."""
        self.inside = {node.id: node for node in (*roots, *inside)}
        """The matched operators, roots included."""

    @cached_property
    def replaced(self) -> dict[int, int]:
        """The nodes whose value the replacement gives, each with its root's position.

        Those are the roots, and the value that a matched Assign writes.
        """
        replaced = {}
        for position, root in enumerate(self.roots):
            replaced[root.id] = position
            if root.op == "Assign" and root.inputs[1] in self.inside and self.graph[root.inputs[1]].type == root.type:
                replaced[root.inputs[1]] = position
        return replaced

    def outside_readers(self, id: int) -> list[Node]:
        """The unmatched nodes that read this one's value."""
        return [user for user in value_users(self.graph, id) if user.id not in self.inside]

    @cached_property
    def dead(self) -> set[int]:
        """The matched nodes whose value nothing will need after the rewrite. Loads of outside nodes are not counted."""
        dead = {id for id, node in self.inside.items() if not self._loads_from_outside(node)} | set(self.replaced)
        while True:
            needed = [id for id in dead - self.replaced.keys() if self._has_reader_outside(id, dead)]
            if not needed:
                return dead
            dead.difference_update(needed)

    def _loads_from_outside(self, node: Node) -> bool:
        """After an in-place operator, MindSpore loads its result, and that Load goes with the operator."""
        return node.op == "Load" and not (
            node.inputs[0] in self.inside and has_effect(self.graph, self.inside[node.inputs[0]])
        )

    def _has_reader_outside(self, id: int, dead: set[int]) -> bool:
        return any(user.id not in dead for user in value_users(self.graph, id))

    @cached_property
    def interleaved(self) -> set[int]:
        """The unmatched nodes that come after one dead node and before another. Most are UpdateStates."""
        graph = self.graph
        dead = self.dead
        if len(self.roots) == 1 and all(graph.users(id) <= dead for id in dead - {self.roots[0].id}):
            return set()
        # What is as deep as the last root cannot come before it, and behind a barrier that is every other write.
        deepest = math.nextafter(max(graph.depth(root.id) for root in self.roots), 0)
        after = graph.descendants(dead, deepest) - dead
        interleaved: set[int] = set()
        pending = list(dead)
        while pending:
            found = after.intersection(graph[pending.pop()].inputs) - interleaved
            interleaved |= found
            pending.extend(found)
        return interleaved
