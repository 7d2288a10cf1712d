"""Sets that grow by joining, and the cycles of a directed graph."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping


class UnionFind:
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


def strongly_connected_components(needs: Mapping[Hashable, Iterable[Hashable]]) -> dict[Hashable, Hashable]:
    """For each item on a cycle through others, one member of its strongly connected component. Kosaraju's method."""
    finished = []
    seen = set()
    for root in needs:
        path = [] if root in seen else [(root, iter(needs[root]))]
        seen.add(root)
        while path:
            for need in path[-1][1]:
                if need not in seen:
                    seen.add(need)
                    path.append((need, iter(needs.get(need, ()))))
                    break
            else:
                finished.append(path.pop()[0])
    users = defaultdict(list)
    for item, wanted in needs.items():
        for need in wanted:
            users[need].append(item)
    found: dict[Hashable, Hashable] = {}
    for root in reversed(finished):
        members = [root] if root in seen else []
        seen.discard(root)
        for member in members:
            members += (reached := seen.intersection(users[member]))
            seen -= reached
        if len(members) > 1:
            found.update(dict.fromkeys(members, root))
    return found
