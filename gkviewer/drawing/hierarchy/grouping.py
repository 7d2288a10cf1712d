"""Dividing nodes into nested groups that are each small enough to read: by scope, and by shape where that fails."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, count, groupby, pairwise
from operator import attrgetter
from typing import NamedTuple, TypeAlias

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
    """A group while the tree is being built, before it has a number."""

    title: str
    items: list[Item]
    """In file order."""
    ordering_nodes: list[Node] = field(default_factory=list)
    """Tokens, Depends and the like, which take no room unless they are asked for."""
    repeats: int = 0
    """For a series: how many of its groups are identical, if most are."""
    identical: int = 1
    """How many groups in its scope, itself included, have the same operators in the same order."""
    spans: int = 0
    """For a range, such as `layers.0–19`: how many groups it stands for."""
    is_slice: bool = False
    """Whether it is only a piece of something too long to show at once."""
    is_scattered: bool = False
    """Whether its nodes have too little to do with each other to be worth a group."""
    is_unnamed: bool = False
    """Whether its title is only a number, so that its box lists its operators too."""

    def __post_init__(self) -> None:
        inner = [item for item in self.items if isinstance(item, DraftGroup)]
        self.first: int = min(map(_position, [*self.items[:1], *self.ordering_nodes[:1]]), default=0)
        self.size: int = len(self.items) + sum(draft.size - 1 for draft in inner)
        self.structure_hash: int = hash(
            tuple(item.structure_hash if isinstance(item, DraftGroup) else item.op for item in self.items)
        )


class _Level(NamedTuple):
    """One level of a node's place in the tree: a function, or one part of its scope."""

    title: str
    is_function: bool = False


Item: TypeAlias = Node | DraftGroup
_Entry: TypeAlias = tuple[tuple[_Level, ...], list[Node]]
"""A scope's levels, and the nodes that have just that scope."""


def _position(item: Item) -> int:
    return item.first if isinstance(item, DraftGroup) else item.id


@lru_cache(maxsize=1024)
def without_numbers(name: str) -> str:
    return _DIGITS.sub("#", name)


def behind_depends(graph: ReadOnlyGraph, id: int) -> int:
    """The node whose value this one is, once any Depends are seen through."""
    while (node := graph[id]).op == "Depend":
        id = node.inputs[0]
    return id


class GroupBuilder:
    """Builds a tree of groups from the nodes' functions and scopes.

    A scope that is too small is merged into its parent. One that is too large is divided into connected components,
    then into slices, and runs of identical layers become one series.
    """

    def __init__(self, graph: ReadOnlyGraph, ordering_nodes: Set[int]) -> None:
        self._graph = graph
        self._ordering_nodes = ordering_nodes

    def divide(self, title: str, nodes: Sequence[Node], top_function: str) -> DraftGroup:
        """Builds the tree for `nodes`, which are in file order. Each function but `top_function` gets a group."""
        by_scope: dict[tuple[str, str], list[Node]] = defaultdict(list)
        scopes = self._scopes_of(nodes)
        for node in nodes:
            by_scope[node.function, scopes[node.id]].append(node)
        entries = list[_Entry]()
        for (function, scope), members in by_scope.items():
            levels = _levels(scope)
            if function != top_function:
                levels.insert(0, _Level(f"def {function}", is_function=True))
            entries.append((tuple(levels), members))
        return self._scope(title, entries, 0)

    def _scopes_of(self, nodes: Sequence[Node]) -> dict[int, str]:
        """The scope to group each node by, which is its own but for two accidents of export.

        A Load goes with what reads it. So does the arithmetic of an update, where MindSpore has spread it over the
        scopes of all that use the same operators.
        """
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
        """The group for entries whose first `depth` levels are the same."""
        own: list[Node] = []
        inner: dict[_Level, list[_Entry]] = defaultdict(list)
        for levels, nodes in entries:
            if len(levels) == depth:
                own += nodes
            else:
                inner[levels[depth]].append((levels, nodes))

        is_small_leaf = not inner and len(entries) == 1 and len(own) <= MOST_ITEMS
        if is_small_leaf and self._ordering_nodes.isdisjoint(map(_id_of, own)):
            return DraftGroup(title, [*own])  # as most scopes are
        if not own and len(inner) == 1:  # a chain of scopes with nothing else in them is one group
            ((level, below),) = inner.items()
            return self._scope(f"{title}/{level.title}" if depth and title else title, below, depth + 1)

        children: list[Item] = []
        name_counts = Counter(without_numbers(level.title) for level in inner)
        for level, below in inner.items():
            draft = self._scope(level.title, below, depth + 1)
            is_in_series = name_counts[without_numbers(level.title)] >= _LEAST_SERIES
            is_worth_a_group = draft.size >= (2 if is_in_series else _LEAST_GROUP) and not draft.is_scattered
            if level.is_function or is_worth_a_group:
                children.append(draft)
            else:
                own += _nodes_in(draft)
        return self._assemble(title, children, sorted(own, key=_position))

    def _assemble(self, title: str, children: list[Item], nodes: list[Node]) -> DraftGroup:
        """A group of these child groups and loose nodes, with few enough items to be read."""
        ordering_nodes = [node for node in nodes if node.id in self._ordering_nodes]
        loose = [node for node in nodes if node.id not in self._ordering_nodes]
        is_scattered = not children and _is_scattered(loose)
        repeats = _repeats_among(children) if len(children) > _MOST_IN_SERIES else 0
        items = _with_series(sorted([*children, *self._loose(loose, bool(children))], key=_position))
        if len(ordering_nodes) > _MOST_IN_SERIES:
            parts: list[Item] = [DraftGroup("ordering", [], part) for part in _cut(ordering_nodes, MOST_ITEMS)]
            items = [*items, parts[0] if len(parts) == 1 else DraftGroup("ordering", _ranges(parts))]
            ordering_nodes = []
        return DraftGroup(title, items, ordering_nodes, repeats, is_scattered=is_scattered)

    def _loose(self, nodes: list[Node], has_siblings: bool) -> list[Item]:
        """The nodes that no smaller scope holds. Where they are many, each connected set becomes a group."""
        if len(nodes) <= (MOST_ITEMS // 2 if has_siblings else MOST_ITEMS):
            return [*nodes]
        inputs = [node for node in nodes if node.op == "Input"]
        ends: list[Item] = [DraftGroup("inputs", _ranges([*inputs]))] if len(inputs) > _MOST_IN_SERIES else [*inputs]
        ends += [node for node in nodes if node.op == "Output"]
        components = self._components([node for node in nodes if node.op not in ("Input", "Output")])
        large = [component for component in components if len(component) >= _MIN_COMPONENT]
        rest = sorted(
            (node for component in components if len(component) < _MIN_COMPONENT for node in component), key=_position
        )
        if len(large) == 1 and not has_siblings:
            return [*ends, *_slices(sorted([*large[0], *rest], key=_position))]
        drafts = []
        for number, component in enumerate(large, 1):
            weight = self._written_by(component)
            drafts.append(
                DraftGroup(weight or f"part {number}", _with_series(_slices(component)), is_unnamed=not weight)
            )
        return [*ends, *rest, *drafts]

    def _components(self, nodes: list[Node]) -> list[list[Node]]:
        """The connected components, by union-find. A node with many users connects nothing."""
        users = Counter(source for node in nodes for source in set(node.inputs))
        leaders = {node.id: node.id for node in nodes}

        def leader(id: int) -> int:
            while leaders[id] != id:
                leaders[id] = leaders[leaders[id]]
                id = leaders[id]
            return id

        for node in nodes:
            for id in node.inputs:
                source = behind_depends(self._graph, id)
                if source in leaders and users[source] <= _MANY_USERS:
                    leaders[leader(node.id)] = leader(source)
        components: dict[int, list[Node]] = defaultdict(list)
        for node in nodes:
            components[leader(node.id)].append(node)
        return list(components.values())

    def _written_by(self, nodes: list[Node]) -> str:
        """The name of the weight that these nodes update. Its optimiser state has longer names."""
        names = (storage.shown_name for node in nodes for storage in written_by(self._graph, node))
        return min(names, key=len, default="")


def _is_scattered(nodes: Sequence[Node]) -> bool:
    """Whether few of many nodes are connected, as when MindSpore gives all gradients the first layer's scope."""
    ids = {node.id for node in nodes}
    return len(ids) > MOST_ITEMS and 4 * sum(not ids.isdisjoint(node.inputs) for node in nodes) < len(ids)


def _slices(nodes: list[Node]) -> list[Item]:
    """Cuts a long list where the fewest short edges cross, which in repeated layers is the same place in each."""
    if len(nodes) <= MOST_ITEMS:
        return [*nodes]
    places = {node.id: place for place, node in enumerate(nodes)}
    changes = [0] * (len(nodes) + 1)
    for place, node in enumerate(nodes):
        for source in node.inputs:
            start = places.get(source, place)
            if 0 < place - start < 4 * MOST_ITEMS:
                changes[start + 1] += 1
                changes[place + 1] -= 1
    crossing = list(accumulate(changes))
    cuts = [0]
    while len(nodes) - cuts[-1] > MOST_ITEMS:
        last = min(cuts[-1] + MOST_ITEMS, len(nodes) - _LEAST_GROUP)
        cuts.append(min(range(last, cuts[-1] + MOST_ITEMS // 4, -1), key=crossing.__getitem__))
    parts = (nodes[start:stop] for start, stop in pairwise([*cuts, len(nodes)]))
    return [
        DraftGroup(f"part {number}", [*part], is_slice=True, is_unnamed=True) for number, part in enumerate(parts, 1)
    ]


@lru_cache(maxsize=1024)
def _scope_level(title: str) -> _Level:
    """Cached, since the scopes of a large model repeat the same few names."""
    return _Level(title)


def _levels(scope: str) -> list[_Level]:
    """The parts of a scope. The 25th takes all the rest, and Default, MindSpore's word for no scope, is dropped."""
    return [_scope_level(level) for level in scope.split("/", 24) if level not in ("", "Default")]


def _nodes_in(draft: DraftGroup) -> Iterator[Node]:
    yield from draft.ordering_nodes
    for item in draft.items:
        yield from _nodes_in(item) if isinstance(item, DraftGroup) else [item]


def _cut(nodes: list[Node], size: int) -> list[list[Node]]:
    return [nodes[start : start + size] for start in range(0, len(nodes), size)]


def _with_series(items: list[Item]) -> list[Item]:
    """Puts each run of repeated groups, with the nodes between them, in one group. Long lists become ranges."""
    drafts = [(place, item) for place, item in enumerate(items) if isinstance(item, DraftGroup)]
    if len(drafts) < 2 and len(items) <= MOST_ITEMS:
        return items
    hashes = Counter(draft.structure_hash for _, draft in drafts)
    for _, draft in drafts:
        draft.identical = hashes[draft.structure_hash]
    kept = list[Item]()
    done = 0
    for _, run in groupby(drafts, lambda entry: without_numbers(entry[1].title)):
        places = [place for place, _ in run]
        if len(places) >= _LEAST_SERIES and places[-1] - places[0] + 1 < len(items):
            kept += items[done : places[0]]
            done = places[-1] + 1
            kept.append(_range(items[places[0] : done]))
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
    return DraftGroup(
        title=_span(names[0], names[-1]),
        items=_ranges(items),
        repeats=_repeats_among(items),
        spans=len(drafts),
        is_slice=True,
        is_unnamed=bool(drafts) and drafts[0].is_unnamed,
    )


def _repeats_among(items: list[Item]) -> int:
    """How many of the groups are identical, or 0 unless most of them are."""
    drafts = [item for item in items if isinstance(item, DraftGroup)]
    identical = max(Counter(draft.structure_hash for draft in drafts if draft.size).values(), default=0)
    return identical if identical > max(1, 0.8 * len(drafts)) else 0


def _span(first: str, last: str) -> str:
    """A title for a range, such as `layers.0–19` where the two names differ only in a number."""
    if first == last:
        return first
    if without_numbers(first) != without_numbers(last):
        return f"{first} … {last}"
    ends = iter(_DIGITS.findall(last))

    def with_end(start: re.Match[str]) -> str:
        end = next(ends)
        return end if end == start[0] else f"{start[0]}–{end}"

    return _DIGITS.sub(with_end, first)
