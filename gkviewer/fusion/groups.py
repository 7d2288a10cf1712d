"""Merging nodes into groups without ever making a cycle among the groups."""

from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import cycle
from typing import TypeAlias

from gkviewer.analysis.dataflow import Dataflow
from gkviewer.ir.graph import post_order
from gkviewer.ops.operator import Kind, operator_of

Rank: TypeAlias = tuple[float, ...]
"""Compared item by item, and ending in 0, so that there is always room before and after one."""


class FusionGroups:
    """A partition of nodes into groups, which can be merged as long as the graph of groups stays acyclic.

    A group is known by the id of one member, its *leader*. Groups are kept in a topological order, so a search for a
    path only looks between its two ends.
    """

    def __init__(self, deps: Mapping[int, Set[int]], initial: Iterable[list[int]]) -> None:
        self.members = {group[0]: list(group) for group in initial}
        self._group = {id: leader for leader, group in self.members.items() for id in group}
        self._earlier: dict[int, set[int]] = {leader: set() for leader in self.members}
        self._later: dict[int, set[int]] = {leader: set() for leader in self.members}
        for id, leader in self._group.items():
            for other in {self._group[dep] for dep in deps[id] if dep in self._group} - {leader}:
                self._earlier[leader].add(other)
                self._later[other].add(leader)
        self._rank: dict[int, Rank] = {leader: (rank, 0) for rank, leader in enumerate(self._sorted())}
        self._moves = 0

    def of(self, id: int) -> int:
        return self._group[id]

    def deps(self, leader: int) -> Set[int]:
        return self._earlier[leader]

    def dependents(self, leader: int) -> Set[int]:
        return self._later[leader]

    def ordered(self, one: int, other: int) -> tuple[int, int]:
        """The two groups in topological order, so that the first does not depend on the second."""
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
        if self._rank[first] > self._rank[second]:
            return None
        # From both ends alternately: either search is enough, and one of them is usually short.
        searches = self._reached(first, second, self._later), self._reached(second, first, self._earlier)
        for behind, ahead in zip(*searches, strict=False):
            if behind in self._earlier[second]:
                return behind
            if ahead in self._later[first]:
                return ahead
        return None

    def merge(self, first: int, second: int) -> None:
        """Joins two groups, as `ordered` gives them, that have no detour."""
        kept, gone = (first, second) if len(self.members[first]) >= len(self.members[second]) else (second, first)
        self._rank[kept] = self._rank_for(first, second)
        for forth, back in ((self._earlier, self._later), (self._later, self._earlier)):
            for other in forth.pop(gone) - {kept}:
                back[other].remove(gone)
                back[other].add(kept)
                forth[kept].add(other)
            forth[kept].discard(gone)
        self._group.update(dict.fromkeys(self.members[gone], kept))
        self.members[kept] += self.members.pop(gone)

    def _rank_for(self, first: int, second: int) -> Rank:
        """Repairs the topological order for a merge, and returns the merged group's rank.

        Of the groups between the two, it moves either those that the later depends on, or those that depend on the
        earlier, whichever are fewer.
        """
        searches = self._reached(second, first, self._earlier), self._reached(first, second, self._later)
        found: tuple[list[int], list[int]] = [], []
        for side in cycle((0, 1)):
            if (leader := next(searches[side], None)) is None:
                break
            found[side].append(leader)
        # They go just before the earlier group or just after the later one, which no other rank can come between.
        self._moves += 1
        *base, _ = place = self._rank[(first, second)[side]]
        for position, leader in enumerate(sorted(found[side], key=self._rank.__getitem__)):
            self._rank[leader] = (*base, (2 * side - 1) / self._moves, position, 0)
        return place

    def _reached(self, start: int, end: int, edges: Mapping[int, set[int]]) -> Iterator[int]:
        """What `edges` lead to from `start`, among the groups that lie between it and `end`."""
        low, high = sorted((self._rank[start], self._rank[end]))
        reached = set[int]()
        pending = [start]
        while pending:
            for other in edges[pending.pop()]:
                if other not in reached and low < self._rank[other] < high:
                    reached.add(other)
                    pending.append(other)
                    yield other


def by_label(flow: Dataflow) -> list[list[int]]:
    """The nodes that compute, by kernel. One with no label is a group of its own."""
    groups: dict[str | int, list[int]] = {}
    for id in flow.deps:
        groups.setdefault(flow.graph[id].kernel or id, []).append(id)
    return list(groups.values())


def views_around(flow: Dataflow, members: Iterable[int]) -> list[int]:
    """The reshapes that only this group uses. They cost nothing, and are labelled to keep the picture whole."""
    graph = flow.graph
    inside = set(members)
    views: list[int] = []
    pending = list(inside)
    while pending:
        for source in graph[pending.pop()].inputs:
            if source not in inside and operator_of(graph[source]).kind is Kind.VIEW and graph.users(source) <= inside:
                inside.add(source)
                views.append(source)
                pending.append(source)
    return views
