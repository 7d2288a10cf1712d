"""Sets that grow by joining, and the cycles of a directed graph."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping


class UnionFind:
    """Disjoint sets of any hashable items, with path compression. An item that was never joined is a set of its own."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def root(self, item: Hashable) -> Hashable:
        parents = self._parents
        path = []
        while item in parents:
            path.append(item)
            item = parents[item]
        for member in path:
            parents[member] = item
        return item

    def join(self, first: Hashable, second: Hashable) -> None:
        first = self.root(first)
        second = self.root(second)
        if first != second:
            self._parents[first] = second


def strongly_connected_components(deps: Mapping[Hashable, Iterable[Hashable]]) -> dict[Hashable, Hashable]:
    """For each item on a cycle through others, one member of its strongly connected component. Kosaraju's method."""
    finished = _by_finishing_time(deps)
    unassigned = set(finished)
    users = defaultdict(list)
    for item, wanted in deps.items():
        for dep in wanted:
            users[dep].append(item)
    found: dict[Hashable, Hashable] = {}
    for root in reversed(finished):
        if root not in unassigned:
            continue
        members = [root]
        unassigned.remove(root)
        for member in members:
            reached = unassigned.intersection(users[member])
            members += reached
            unassigned -= reached
        if len(members) > 1:
            found.update(dict.fromkeys(members, root))
    return found


def _by_finishing_time(deps: Mapping[Hashable, Iterable[Hashable]]) -> list[Hashable]:
    """The post-order of a depth-first search, of a graph that may have cycles."""
    finished = []
    seen = set()
    for root in deps:
        if root in seen:
            continue
        seen.add(root)
        path = [(root, iter(deps[root]))]
        while path:
            for dep in path[-1][1]:
                if dep not in seen:
                    seen.add(dep)
                    path.append((dep, iter(deps.get(dep, ()))))
                    break
            else:
                finished.append(path.pop()[0])
    return finished
