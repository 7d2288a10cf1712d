"""The edges between closed groups, found at a cost that follows the picture and not the graph."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import TypeAlias

from gkviewer.drawing.hierarchy.group_tree import GroupTree
from gkviewer.drawing.hierarchy.grouping import behind_depends
from gkviewer.ir.node import Node
from gkviewer.trace.history import Snapshot
from gkviewer.trace.trace import Step

Edge: TypeAlias = tuple[int, int]
End: TypeAlias = int
"""A node's id, or the complement (~) of a group's number."""


class GroupEdges:
    """Every edge that has ever led from one group or node to another. It is sorted further only when one opens."""

    def __init__(self) -> None:
        self.edges: list[Edge] = []
        self._parts: dict[tuple[bool, bool], dict[tuple[End, End], GroupEdges]] = {}
        self._sorted: dict[tuple[bool, bool], int] = {}
        self._last_found: Edge | None = None

    def between(
        self, group_tree: GroupTree, ends: tuple[End, End], opened: Set[int]
    ) -> Iterator[tuple[End, End, GroupEdges]]:
        source, target = ends
        opens = ~source in opened, ~target in opened
        if not any(opens):
            if source != target:
                yield source, target, self
            return
        parts = self._parts.setdefault(opens, {})
        paths = group_tree.paths
        above, below = (
            len(group_tree.groups[~end].path) if is_open else 0 for end, is_open in zip(ends, opens, strict=True)
        )
        fresh = self.edges[self._sorted.get(opens, 0) :]
        self._sorted[opens] = self._sorted.get(opens, 0) + len(fresh)
        for edge in fresh:
            start = paths[edge[0]]
            end = paths[edge[1]]
            key = (
                source if not above else ~start[above] if len(start) > above else edge[0],
                target if not below else ~end[below] if len(end) > below else edge[1],
            )
            (parts.get(key) or parts.setdefault(key, GroupEdges())).edges.append(edge)
        for key, part in parts.items():
            yield from part.between(group_tree, key, opened)

    def edge_at(self, graph: Snapshot) -> Edge | None:
        """One of its edges that exists at that step."""
        if self._last_found and _exists(graph, self._last_found):
            return self._last_found
        found = next((edge for edge in self.edges if _exists(graph, edge)), None)
        self._last_found = found or self._last_found
        return found


def _exists(graph: Snapshot, edge: Edge) -> bool:
    source, target = edge
    if source not in graph or (node := graph.get(target)) is None:
        return False
    return source in node.inputs or any(behind_depends(graph, id) == source for id in node.inputs)


class GroupEdgeIndex:
    def __init__(self, group_tree: GroupTree, loaded: Snapshot) -> None:
        self.direct = GroupEdges()
        self.past_depends = GroupEdges()
        self.ordering = GroupEdges()
        self._group_tree = group_tree
        for node in loaded:
            self._index(loaded, node, node.inputs)

    def add(self, step: Step, graph: Snapshot) -> None:
        for old, new in step.edit.values():
            if new and (old is None or old.inputs != new.inputs):
                self._index(graph, new, tuple(set(new.inputs).difference(old.inputs if old else ())))
                if old and new.op == "Depend":
                    for user in graph.each_user(new.id):
                        self._index(graph, user, (new.id,))

    def _index(self, graph: Snapshot, node: Node, sources: tuple[int, ...]) -> None:
        paths = self._group_tree.paths
        ordering_nodes = self._group_tree.ordering_nodes
        target = node.id
        for source in sources if target in paths else ():
            if source in ordering_nodes or target in ordering_nodes:
                self.ordering.edges += [(source, target)] if source in paths else []
                if target not in ordering_nodes and (value := behind_depends(graph, source)) not in ordering_nodes:
                    self.past_depends.edges += [(value, target)] if value in paths else []
            elif source in paths:
                self.direct.edges.append((source, target))
