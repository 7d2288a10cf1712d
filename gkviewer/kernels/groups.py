"""Merging nodes into groups without ever making a cycle among the groups."""

from collections.abc import Iterable, Mapping, Set

from gkviewer.ir.graph import post_order
from gkviewer.ops.dataflow import Dataflow
from gkviewer.ops.operator import Kind, operator_of


class Groups:
    """Groups are kept in a topological order, so a search for a path only looks between the two ends."""

    def __init__(self, needs: Mapping[int, Set[int]], initial: Iterable[list[int]]) -> None:
        self.members = {group[0]: list(group) for group in initial}
        self._group = {id: leader for leader, group in self.members.items() for id in group}
        self._earlier: dict[int, set[int]] = {leader: set() for leader in self.members}
        self._later: dict[int, set[int]] = {leader: set() for leader in self.members}
        for id, leader in self._group.items():
            for other in {self._group[need] for need in needs[id] if need in self._group} - {leader}:
                self._earlier[leader].add(other)
                self._later[other].add(leader)
        self._rank = {leader: rank for rank, leader in enumerate(self._sorted())}

    def of(self, id: int) -> int:
        return self._group[id]

    def needs(self, leader: int) -> Set[int]:
        return self._earlier[leader]

    def needed_by(self, leader: int) -> Set[int]:
        return self._later[leader]

    def ordered(self, one: int, other: int) -> tuple[int, int]:
        """So that the first does not need the second."""
        return (one, other) if self._rank[one] <= self._rank[other] else (other, one)

    def in_order(self) -> list[list[int]]:
        """Each group after those that it needs."""
        return [self.members[leader] for leader in self._sorted()]

    def _sorted(self) -> list[int]:
        return post_order(self.members, lambda leader: sorted(self._earlier[leader]), lambda leader: "a kernel")

    def detour(self, first: int, second: int) -> int | None:
        """A third group on a path from `first` to `second`, which forbids merging them."""
        if second in self._later[first] and 1 in (len(self._later[first]), len(self._earlier[second])):
            return None
        return min(self._reached(first, second, self._later) & self._earlier[second], default=None)

    def merge(self, first: int, second: int) -> None:
        """Joins two groups, as `ordered` gives them, that have no detour."""
        ahead = sorted(self._reached(second, first, self._earlier), key=self._rank.__getitem__)
        behind = sorted(self._reached(first, second, self._later), key=self._rank.__getitem__) if ahead else []
        ranks = sorted(self._rank[leader] for leader in (first, second, *ahead, *behind))
        kept, gone = sorted((first, second), key=lambda leader: -len(self.members[leader]))
        # What only the later group needs moves ahead of the merged one, and what needs only the earlier, behind.
        self._rank.update(zip([*ahead, kept], ranks, strict=False))
        self._rank.update(zip(behind[::-1], ranks[::-1], strict=False))
        for forth, back in ((self._earlier, self._later), (self._later, self._earlier)):
            for other in forth.pop(gone) - {kept}:
                back[other].remove(gone)
                back[other].add(kept)
                forth[kept].add(other)
            forth[kept].discard(gone)
        self._group.update(dict.fromkeys(self.members[gone], kept))
        self.members[kept] += self.members.pop(gone)

    def _reached(self, start: int, end: int, edges: Mapping[int, set[int]]) -> set[int]:
        low, high = sorted((self._rank[start], self._rank[end]))
        reached: set[int] = set()
        pending = [start]
        while pending:
            found = [other for other in edges[pending.pop()] if low < self._rank[other] < high and other not in reached]
            reached.update(found)
            pending.extend(found)
        return reached


def by_label(flow: Dataflow) -> list[list[int]]:
    """The nodes that compute, by kernel. One with no label is a group of its own."""
    groups: dict[str | int, list[int]] = {}
    for id in flow.needs:
        groups.setdefault(flow.graph[id].kernel or id, []).append(id)
    return list(groups.values())


def views_around(flow: Dataflow, members: Iterable[int]) -> list[int]:
    """The reshapes that only this group uses. They cost nothing, and are labelled to keep the picture whole."""
    graph, inside = flow.graph, set(members)
    views: list[int] = []
    pending = list(inside)
    while pending:
        for source in graph[pending.pop()].inputs:
            if source not in inside and operator_of(graph[source]).kind is Kind.VIEW and graph.users(source) <= inside:
                inside.add(source)
                views.append(source)
                pending.append(source)
    return views
