"""The place where a pattern matched, and how it lies in the graph."""

import math
from collections.abc import Sequence
from functools import cached_property

from gkviewer.analysis.uses import value_users
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node


class Site:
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
        return [user for user in value_users(self.graph, id) if user.id not in self.inside]

    @cached_property
    def dead(self) -> set[int]:
        """The matched nodes whose value nothing will need after the rewrite. Loads are not counted."""
        dead = {id for id, node in self.inside.items() if node.op != "Load"} | set(self.replaced)
        while needed := [
            id for id in dead - set(self.replaced) if any(u.id not in dead for u in value_users(self.graph, id))
        ]:
            dead.difference_update(needed)
        return dead

    @cached_property
    def between(self) -> set[int]:
        """Other nodes that come after one retiring node and before another. Mostly they only order."""
        graph = self.graph
        dead = self.dead
        if len(self.roots) == 1 and all(graph.users(id) <= dead for id in dead - {self.roots[0].id}):
            return set()
        # What is as deep as the last root cannot come before it, and behind a barrier that is every other write.
        deepest = math.nextafter(max(graph.depth(root.id) for root in self.roots), 0)
        after = graph.descendants(dead, deepest) - dead
        between: set[int] = set()
        pending = list(dead)
        while pending:
            found = after.intersection(graph[pending.pop()].inputs) - between
            between |= found
            pending.extend(found)
        return between
