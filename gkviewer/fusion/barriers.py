"""A quick proof that two nodes cannot be fused, because an unfusable node lies between them."""

from collections.abc import Mapping, Sequence, Set

from gkviewer.analysis.dataflow import Dataflow


class BarrierPath:
    """A constant-time test that fusing two nodes would make a cycle.

    In `a -> MatMul -> b`, a and b cannot share a kernel. For an edge from a forward pass to its backward pass, a search
    for such a path would cover most of the graph. So we take the path with the most unfusable nodes, and record where
    every other node meets it. That saves nothing below 15,000 nodes, and a third of clustering's time at 110,000.
    """

    def __init__(self, flow: Dataflow, unfusable: Set[int]) -> None:
        deps = flow.deps
        longest = dict[int, int]()
        for id, earlier in deps.items():
            before = max((longest.get(dep, 0) for dep in earlier), default=0)
            longest[id] = before + 1 if id in unfusable else before
        self._path: list[int] = []
        end = max(longest, key=longest.__getitem__, default=None)
        while end is not None:
            if end in unfusable:
                self._path.append(end)
            end = max(sorted(deps[end]), key=lambda dep: longest.get(dep, 0), default=None)
        self._path.reverse()
        places = {id: place for place, id in enumerate(self._path)}
        self._last_before: dict[int, int] = {}
        self._first_after = dict.fromkeys(deps, len(self._path))
        for id, earlier in deps.items():
            self._last_before[id] = max((places.get(n, self._last_before.get(n, -1)) for n in earlier), default=-1)
        for id in reversed(deps):
            for dep in deps[id]:
                self._first_after[dep] = min(self._first_after[dep], places.get(id, self._first_after[id]))

    def barrier_between(self, producer: int, consumer: int) -> int | None:
        """An unfusable node on a path from producer to consumer, or None if a full search is needed."""
        first = self._first_after[producer]
        return self._path[first] if first <= self._last_before[consumer] else None

    def span(self, members: Sequence[int]) -> tuple[int, int]:
        """The last place on the path that any of these nodes depends on, and the first that depends on any of them."""
        return max(map(self._last_before.__getitem__, members)), min(map(self._first_after.__getitem__, members))


class GroupSpans:
    """The same test for whole groups, which is kept up to date as they merge."""

    def __init__(self, barrier_path: BarrierPath, groups: Mapping[int, Sequence[int]]) -> None:
        self._spans = {leader: barrier_path.span(members) for leader, members in groups.items()}

    def are_apart(self, first: int, second: int) -> bool:
        """True if an unfusable node lies between the groups. If False, a full search is needed."""
        return self._spans[first][1] <= self._spans[second][0]

    def merge(self, first: int, second: int, leader: int) -> None:
        before, after = self._spans.pop(first)
        other_before, other_after = self._spans.pop(second)
        self._spans[leader] = max(before, other_before), min(after, other_after)
