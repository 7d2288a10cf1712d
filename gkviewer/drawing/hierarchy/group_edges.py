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
    """Every edge that has ever led from one group or node to another.

    The edges are divided among a group's children only when that group is first opened, and the result is kept.
    """

    def __init__(self) -> None:
        self.edges: list[Edge] = []
        self._parts: dict[tuple[bool, bool], dict[tuple[End, End], GroupEdges]] = {}
        """By which of the two ends are open."""
        self._sorted: dict[tuple[bool, bool], int] = {}
        """How many of `edges` are in those parts. Later steps add more."""
        self._last_found: Edge | None = None

    def between(
        self, group_tree: GroupTree, ends: tuple[End, End], opened: Set[int]
    ) -> Iterator[tuple[End, End, GroupEdges]]:
        """Divides these edges, which join `ends`, by the closed groups and nodes that they join in the picture."""
        source, target = ends
        opens = ~source in opened, ~target in opened
        if not any(opens):
            if source != target:
                yield source, target, self
            return

        parts = self._parts.setdefault(opens, {})
        paths = group_tree.paths
        source_depth = len(group_tree.groups[~source].path) if opens[0] else 0
        target_depth = len(group_tree.groups[~target].path) if opens[1] else 0
        unsorted = self.edges[self._sorted.get(opens, 0) :]
        self._sorted[opens] = self._sorted.get(opens, 0) + len(unsorted)
        for edge in unsorted:
            producer, consumer = edge
            start = _child_holding(producer, paths[producer], source_depth) if source_depth else source
            end = _child_holding(consumer, paths[consumer], target_depth) if target_depth else target
            if (start, end) not in parts:
                parts[start, end] = GroupEdges()
            parts[start, end].edges.append(edge)
        for key, part in parts.items():
            yield from part.between(group_tree, key, opened)

    def edge_at(self, graph: Snapshot) -> Edge | None:
        """One of its edges that exists at that step."""
        if self._last_found and _exists(graph, self._last_found):
            return self._last_found
        found = next((edge for edge in self.edges if _exists(graph, edge)), None)
        self._last_found = found or self._last_found
        return found


def _child_holding(id: int, path: tuple[int, ...], depth: int) -> End:
    """The child of an open group, `depth` levels down, that holds a node. It may be the node itself."""
    return ~path[depth] if len(path) > depth else id


def _exists(graph: Snapshot, edge: Edge) -> bool:
    source, target = edge
    node = graph.get(target)
    if node is None or source not in graph:
        return False
    return source in node.inputs or any(behind_depends(graph, id) == source for id in node.inputs)


class GroupEdgeIndex:
    """All the edges of a trace, in three sets, so that a view can choose which to draw."""

    def __init__(self, group_tree: GroupTree, loaded: Snapshot) -> None:
        self.direct = GroupEdges()
        """Those with no ordering node at either end."""
        self.past_depends = GroupEdges()
        """From a value to the user of a Depend that hands it on. They are drawn while ordering nodes are hidden."""
        self.ordering = GroupEdges()
        """Those with an ordering node at either end."""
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
        if target not in paths:
            return
        for source in sources:
            is_ordering = source in ordering_nodes or target in ordering_nodes
            if source in paths:
                edges = self.ordering if is_ordering else self.direct
                edges.edges.append((source, target))
            if is_ordering and target not in ordering_nodes:
                value = behind_depends(graph, source)
                if value in paths and value not in ordering_nodes:
                    self.past_depends.edges.append((value, target))
