"""Proving at once that a library call lies between two nodes.

For an edge from a forward pass to its backward pass, a search would walk through most of the graph.
"""

from collections.abc import Mapping, Sequence, Set

from gkviewer.analysis.dataflow import Dataflow


class BarrierPath:
    """The path through the graph that meets the most unfusable nodes, and where each node joins it."""

    def __init__(self, flow: Dataflow, unfusable: Set[int]) -> None:
        needs = flow.needs
        longest = dict[int, int]()
        for id, earlier in needs.items():
            longest[id] = max((longest.get(need, 0) for need in earlier), default=0) + (id in unfusable)
        self._path: list[int] = []
        end = max(longest, key=longest.__getitem__, default=None)
        while end is not None:
            self._path += [end] if end in unfusable else []
            end = max(sorted(needs[end]), key=lambda need: longest.get(need, 0), default=None)
        self._path.reverse()
        places = {id: place for place, id in enumerate(self._path)}
        self._last_before: dict[int, int] = {}
        self._first_after = dict.fromkeys(needs, len(self._path))
        for id, earlier in needs.items():
            self._last_before[id] = max((places.get(n, self._last_before.get(n, -1)) for n in earlier), default=-1)
        for id in reversed(needs):
            for need in needs[id]:
                self._first_after[need] = min(self._first_after[need], places.get(id, self._first_after[id]))

    def between(self, producer: int, consumer: int) -> int | None:
        """A unfusable node that needs the one and is needed by the other. None proves nothing."""
        first = self._first_after[producer]
        return self._path[first] if first <= self._last_before[consumer] else None

    def span(self, members: Sequence[int]) -> tuple[int, int]:
        """The last place on the path that any of these nodes needs, and the first that needs any of them."""
        return max(map(self._last_before.__getitem__, members)), min(map(self._first_after.__getitem__, members))


class GroupSpans:
    """The same proof for whole groups, of which one member may lead to the path and another to the edge."""

    def __init__(self, barrier_path: BarrierPath, groups: Mapping[int, Sequence[int]]) -> None:
        self._spans = {leader: barrier_path.span(members) for leader, members in groups.items()}

    def are_apart(self, first: int, second: int) -> bool:
        """False proves nothing."""
        return self._spans[first][1] <= self._spans[second][0]

    def merge(self, first: int, second: int, leader: int) -> None:
        (before, after) = self._spans.pop(first)
        (other_before, other_after) = self._spans.pop(second)
        self._spans[leader] = max(before, other_before), min(after, other_after)
