"""Dividing nodes into nested groups that are each small enough to read: by scope, and by shape where that fails."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, count, groupby, pairwise
from operator import attrgetter
from typing import TypeAlias

from gkviewer.analysis.uses import written_by
from gkviewer.ir.node import Node
from gkviewer.ir.read_only import ReadOnlyGraph
from gkviewer.ops.operator import Kind, operator_of

MOST_ITEMS = 40
"""What one group may show when it is opened."""
_MOST_IN_SERIES = 16
_LEAST_SERIES = 4
_LEAST_GROUP = 3
_MIN_COMPONENT = 6
_MANY_USERS = 8
_id_of = attrgetter("id")
_DIGITS = re.compile(r"\d+")


@dataclass
class DraftGroup:
    title: str
    items: list[Item]
    """In file order."""
    ordering_nodes: list[Node] = field(default_factory=list)
    """Nodes that only order, and so take no room unless they are asked for."""
    repeats: int = 0
    """For a series: how many of its groups are alike, if most are."""
    identical: int = 1
    """How many groups in its scope, itself included, have the same operators in the same order."""
    is_slice: bool = False
    """Whether it is only a piece of something too long to show at once."""
    is_scattered: bool = False
    """Whether its nodes have too little to do with each other to be worth a group."""

    def __post_init__(self) -> None:
        inner = [item for item in self.items if isinstance(item, DraftGroup)]
        self.first: int = min(map(_position, [*self.items[:1], *self.ordering_nodes[:1]]), default=0)
        self.size: int = len(self.items) + sum(draft.size - 1 for draft in inner)
        self.structure_hash: int = hash(
            tuple(item.structure_hash if isinstance(item, DraftGroup) else item.op for item in self.items)
        )


Item: TypeAlias = Node | DraftGroup
_Entry: TypeAlias = tuple[tuple[str, ...], list[Node]]
"""A scope's levels, and the nodes that have just that scope."""


def _position(item: Item) -> int:
    return item.first if isinstance(item, DraftGroup) else item.id


@lru_cache(maxsize=1024)
def without_numbers(name: str) -> str:
    return _DIGITS.sub("#", name)


def behind_depends(graph: ReadOnlyGraph, id: int) -> int:
    while (node := graph[id]).op == "Depend":
        id = node.inputs[0]
    return id


class GroupBuilder:
    def __init__(self, graph: ReadOnlyGraph, ordering_nodes: Set[int]) -> None:
        self._graph = graph
        self._ordering_nodes = ordering_nodes

    def divide(self, title: str, nodes: Sequence[Node], top_function: str) -> DraftGroup:
        """`nodes` are in file order. Those of any function but `top_function` get a group for it."""
        by_scope: dict[tuple[str, str], list[Node]] = defaultdict(list)
        scopes = self._scopes_of(nodes)
        for node in nodes:
            by_scope[node.function, scopes[node.id]].append(node)
        entries = [
            ((*([f"def {function}"] if function != top_function else []), *_levels(scope)), members)
            for (function, scope), members in by_scope.items()
        ]
        return self._scope(title, entries, 0)

    def _scopes_of(self, nodes: Sequence[Node]) -> dict[int, str]:
        """A Load's scope is an accident of export, so it goes with what reads it. So does the arithmetic of an
        update, where MindSpore has dealt it out among the scopes of all that use the same operators."""
        graph = self._graph
        sizes = Counter(node.scope for node in nodes)
        scopes = dict[int, str]()
        if {node.op for node in nodes}.isdisjoint(("Load", "Assign")):
            return {node.id: node.scope for node in nodes}
        readers: dict[int, list[int]] = defaultdict(list)
        updating: set[int] = set()
        for node in reversed(nodes):
            own = readers.pop(node.id, [])
            feeds_update = bool(own) and own[0] in updating and updating.issuperset(own)
            is_stray = feeds_update and sizes[node.scope] > MOST_ITEMS and operator_of(node).kind is Kind.ELEMENTWISE
            if is_stray or node.op == "Assign":
                updating.add(node.id)
            scopes[node.id] = scopes[own[-1]] if own and (is_stray or node.op == "Load") else node.scope
            if node.id not in self._ordering_nodes:
                for source in node.inputs:
                    readers[behind_depends(graph, source) if source in self._ordering_nodes else source].append(node.id)
        return scopes

    def _scope(self, title: str, entries: Sequence[_Entry], depth: int) -> DraftGroup:
        own: list[Node] = []
        inner: dict[str, list[_Entry]] = defaultdict(list)
        for entry in entries:
            if len(entry[0]) == depth:
                own += entry[1]
            else:
                inner[entry[0][depth]].append(entry)
        if (
            not inner
            and len(entries) == 1
            and len(own) <= MOST_ITEMS
            and self._ordering_nodes.isdisjoint(map(_id_of, own))
        ):
            return DraftGroup(title, [*own])  # as most scopes are
        if not own and len(inner) == 1:
            ((name, below),) = inner.items()
            return self._scope(f"{title}/{name}" if depth and title else title, below, depth + 1)
        items: list[Item] = []
        name_counts = Counter(map(without_numbers, inner))
        for name, below in inner.items():
            draft = self._scope(name, below, depth + 1)
            least = 2 if name_counts[without_numbers(name)] >= _LEAST_SERIES else _LEAST_GROUP
            if (draft.size < least or draft.is_scattered) and not name.startswith("def "):
                own += _nodes_in(draft)
            else:
                items.append(draft)
        own.sort(key=_position)
        ordering_nodes = [node for node in own if node.id in self._ordering_nodes]
        own = [node for node in own if node.id not in self._ordering_nodes]
        is_scattered = not items and _is_scattered(own)
        repeats = _repeats_among(items) if len(items) > _MOST_IN_SERIES else 0
        items = _with_series(sorted([*items, *self._loose(own, len(items))], key=_position))
        if len(ordering_nodes) > _MOST_IN_SERIES:
            parts: list[Item] = [DraftGroup("ordering", [], part) for part in _cut(ordering_nodes, MOST_ITEMS)]
            ordering = parts[0] if len(parts) == 1 else DraftGroup("ordering", _ranges(parts))
            items = [*items, ordering]
            ordering_nodes = []
        return DraftGroup(title, items, ordering_nodes, repeats, is_scattered=is_scattered)

    def _loose(self, nodes: list[Node], beside: int) -> list[Item]:
        """The nodes that no smaller scope holds. Where they are many, each connected set becomes a group."""
        if len(nodes) <= (MOST_ITEMS // 2 if beside else MOST_ITEMS):
            return [*nodes]
        inputs = [node for node in nodes if node.op == "Input"]
        ends: list[Item] = [DraftGroup("inputs", _ranges([*inputs]))] if len(inputs) > _MOST_IN_SERIES else [*inputs]
        ends += [node for node in nodes if node.op == "Output"]
        components = self._components([node for node in nodes if node.op not in ("Input", "Output")])
        large = [component for component in components if len(component) >= _MIN_COMPONENT]
        rest = sorted(
            (node for component in components if len(component) < _MIN_COMPONENT for node in component), key=_position
        )
        if len(large) == 1 and not beside:
            return [*ends, *_slices(sorted([*large[0], *rest], key=_position))]
        drafts = (
            DraftGroup(self._written_by(component) or f"part {number}", _with_series(_slices(component)))
            for number, component in enumerate(large, 1)
        )
        return [*ends, *rest, *drafts]

    def _components(self, nodes: list[Node]) -> list[list[Node]]:
        users = Counter(source for node in nodes for source in set(node.inputs))
        leaders = {node.id: node.id for node in nodes}

        def leader(id: int) -> int:
            while leaders[id] != id:
                leaders[id] = id = leaders[leaders[id]]
            return id

        for node in nodes:
            for source in (behind_depends(self._graph, id) for id in node.inputs):
                if source in leaders and users[source] <= _MANY_USERS:
                    leaders[leader(node.id)] = leader(source)
        components: dict[int, list[Node]] = defaultdict(list)
        for node in nodes:
            components[leader(node.id)].append(node)
        return list(components.values())

    def _written_by(self, nodes: list[Node]) -> str:
        """An optimiser's state has its weight's name and more, so the shortest name is the weight's."""
        names = (storage.shown_name for node in nodes for storage in written_by(self._graph, node))
        return min(names, key=len, default="")


def _is_scattered(nodes: Sequence[Node]) -> bool:
    """As where MindSpore gives every layer's gradient the scope of the first layer's."""
    ids = {node.id for node in nodes}
    return len(ids) > MOST_ITEMS and 4 * sum(not ids.isdisjoint(node.inputs) for node in nodes) < len(ids)


def _slices(nodes: list[Node]) -> list[Item]:
    """Cut where the fewest short edges cross, which in repeated layers is at the same place in each."""
    if len(nodes) <= MOST_ITEMS:
        return [*nodes]
    places = {node.id: place for place, node in enumerate(nodes)}
    changes = [0] * (len(nodes) + 1)
    for place, node in enumerate(nodes):
        for source in node.inputs:
            if 0 < place - (start := places.get(source, place)) < 4 * MOST_ITEMS:
                changes[start + 1] += 1
                changes[place + 1] -= 1
    crossing = list(accumulate(changes))
    cuts = [0]
    while len(nodes) - cuts[-1] > MOST_ITEMS:
        last = min(cuts[-1] + MOST_ITEMS, len(nodes) - _LEAST_GROUP)
        cuts.append(min(range(last, cuts[-1] + MOST_ITEMS // 4, -1), key=crossing.__getitem__))
    parts = (nodes[start:stop] for start, stop in pairwise([*cuts, len(nodes)]))
    return [DraftGroup(f"part {number}", [*part], is_slice=True) for number, part in enumerate(parts, 1)]


def _levels(scope: str) -> list[str]:
    """However deep a file nests its scopes, the last level takes all the rest. Default is MindSpore's word for none."""
    return [level for level in scope.split("/", 24) if level not in ("", "Default")]


def _nodes_in(draft: DraftGroup) -> Iterator[Node]:
    yield from draft.ordering_nodes
    for item in draft.items:
        yield from _nodes_in(item) if isinstance(item, DraftGroup) else [item]


def _cut(nodes: list[Node], size: int) -> list[list[Node]]:
    return [nodes[start : start + size] for start in range(0, len(nodes), size)]


def _with_series(items: list[Item]) -> list[Item]:
    """Each run of like groups becomes a series, with the nodes between them. What is still too long is cut up."""
    drafts = [(place, item) for place, item in enumerate(items) if isinstance(item, DraftGroup)]
    if len(drafts) < 2 and len(items) <= MOST_ITEMS:
        return items
    hashes = Counter(draft.structure_hash for _, draft in drafts)
    for _, draft in drafts:
        draft.identical = hashes[draft.structure_hash]
    kept = list[Item]()
    done = 0
    for _, identical in groupby(drafts, lambda entry: without_numbers(entry[1].title)):
        places = [place for place, _ in identical]
        if len(places) >= _LEAST_SERIES and places[-1] - places[0] + 1 < len(items):
            kept += [*items[done : places[0]], _range(items[places[0] : (done := places[-1] + 1)])]
    kept += items[done:]
    is_one_series = len(drafts) > _MOST_IN_SERIES and len(kept) == len(items)
    return _ranges(kept) if len(kept) > MOST_ITEMS or is_one_series else kept


def _ranges(items: list[Item]) -> list[Item]:
    """At most a screenful of ranges, each of a round number of groups, or of nodes where there are few groups."""
    places = [place for place, item in enumerate(items) if isinstance(item, DraftGroup)]
    if len(places) <= _MOST_IN_SERIES and len(items) <= MOST_ITEMS:
        return items
    sizes = (digit * 10**power for power in count() for digit in (5, 10, 20))
    if len(places) <= _MOST_IN_SERIES // 2:
        places = list(range(len(items)))
        sizes = (size for size in sizes if size >= MOST_ITEMS // 2)
    size = next(size for size in sizes if len(places) <= size * _MOST_IN_SERIES)
    parts = (items[start:stop] for start, stop in pairwise([0, *places[size::size], len(items)]))
    return [_range(part) if len(part) > 1 else part[0] for part in parts]


def _range(items: list[Item]) -> DraftGroup:
    drafts = [item for item in items if isinstance(item, DraftGroup)]
    names = [draft.title for draft in drafts] or [item.shown_name for item in items if isinstance(item, Node)]
    return DraftGroup(_span(names[0], names[-1]), _ranges(items), repeats=_repeats_among(items), is_slice=True)


def _repeats_among(items: list[Item]) -> int:
    drafts = [item for item in items if isinstance(item, DraftGroup)]
    identical = max(Counter(draft.structure_hash for draft in drafts if draft.size).values(), default=0)
    return identical if identical > max(1, 0.8 * len(drafts)) else 0


def _span(first: str, last: str) -> str:
    """As layers.0–19, where the two names differ only in a number."""
    if first == last:
        return first
    if without_numbers(first) != without_numbers(last):
        return f"{first} … {last}"
    ends = iter(_DIGITS.findall(last))
    return _DIGITS.sub(lambda own: own[0] if (end := next(ends)) == own[0] else f"{own[0]}–{end}", first)
