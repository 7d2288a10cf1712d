"""Which node of one graph is which of another. Pairs spread from what is surest, and names are only hints."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from itertools import islice
from typing import TypeAlias

from gkviewer.graph_diff.fingerprints import Fingerprints
from gkviewer.graph_diff.mapping import NodeMapping, grouped, sole_matches, stem
from gkviewer.graph_diff.match_local import close_gaps, is_likely, pair_below
from gkviewer.graph_diff.signatures import paired_inputs
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node

_RADIUS = 3
"""How many levels of ancestors two nodes must share to be paired with no paired neighbour."""
_MOST_TRIED = 32
_LEAST_KEPT = 0.9
"""Names are trusted if this share of the nodes that are named alike also have inputs that are named alike."""
_Partners: TypeAlias = Mapping[int, int]
"""For each paired node of one graph, the id that its pair has in b."""
_Keys: TypeAlias = Callable[[Fingerprints, list[int], _Partners], Mapping[int, Hashable]]


def pair_up(a: Fingerprints, b: Fingerprints) -> NodeMapping:
    """Matches the nodes of two graphs, trying the surest evidence first."""
    pairs = NodeMapping(a, b)
    for ours, theirs in paired_inputs(a.graph, b.graph):
        pairs.add(ours.id, theirs.id)
    pairs.add(a.graph.output.id, b.graph.output.id)
    _pair_parameters(pairs)
    pairs.spread()
    _pair_by_weights(pairs)
    _pair_by_kept_names(pairs)
    close_gaps(pairs)
    _pair_leftovers(pairs)
    if _pair_spare_functions(pairs):
        close_gaps(pairs)
        _pair_leftovers(pairs)
    spare = [grouped(_free_parameters(side, paired), _type_in(side)) for side, paired in _sides(pairs)]
    pairs.offer(pair for type_, ids in spare[0].items() for pair in zip(ids, spare[1].get(type_, ()), strict=False))
    close_gaps(pairs)
    return pairs


def _sides(pairs: NodeMapping) -> list[tuple[Fingerprints, _Partners]]:
    return [(pairs.a, pairs.to_b), (pairs.b, pairs.to_a)]


def _type_in(side: Fingerprints) -> Callable[[int], Hashable]:
    return lambda id: side.nodes[id].type


def _free_parameters(side: Fingerprints, paired: _Partners) -> list[int]:
    return sorted(id for id in side.order if side.kind[id] == "Parameter" and id not in paired)


def _pair_parameters(pairs: NodeMapping) -> None:
    """By name, unless the values show that the names were dealt out afresh."""
    keys: tuple[Callable[[Fingerprints, int], Hashable], ...] = (
        lambda side, id: side.nodes[id].name and (side.nodes[id].name, side.label[id]),
        lambda side, id: side.is_weight(id) and side.label[id] + 1,
        lambda side, id: side.nodes[id].name,
    )
    for key in keys:
        found = [{id: key(side, id) for id in _free_parameters(side, paired)} for side, paired in _sides(pairs)]
        pairs.offer(sole_matches(*(grouped(filter(each.get, each), each.__getitem__) for each in found)))


def _pair_by_weights(pairs: NodeMapping) -> None:
    def by_form(side: Fingerprints, paired: _Partners) -> dict[Hashable, list[int]]:
        free = (id for id in side.order if id not in paired)
        weighted = (id for id in free if any(p in side.value and side.is_weight(p) for p in side.nodes[id].inputs))
        return grouped(weighted, side.form.__getitem__)

    pairs.offer(sole_matches(*(by_form(side, paired) for side, paired in _sides(pairs))))


def _pair_by_kept_names(pairs: NodeMapping) -> None:
    """Repeated layers that all changed look alike however they are paired, so names decide, if they were kept."""
    a = pairs.a
    b = pairs.b
    by_name = (grouped((id for id in side.order if side.nodes[id].name), _name_in(side)) for side in (a, b))
    namesakes = dict(sole_matches(*by_name))
    if namesakes.keys() <= pairs.to_b.keys() or any(namesakes.get(x, y) != y for x, y in pairs.to_b.items()):
        return
    # A fusion gives its result a new name, so only a name that both graphs have can speak against a pair.
    in_both = {a.nodes[x].name for x in namesakes}
    kept = [(x, y) for x, y in namesakes.items() if in_both.isdisjoint(_names_read(a, x) ^ _names_read(b, y))]
    if len(kept) >= _LEAST_KEPT * len(namesakes):
        pairs.offer(kept)


def _names_read(side: Fingerprints, id: int) -> set[str]:
    """Those of the nearest named values above a node."""
    names: set[str] = set()
    sources = side.sources[id]
    for _ in range(_RADIUS):
        names.update(filter(None, (side.nodes[source].name for source in sources)))
        sources = [above for source in sources if not side.nodes[source].name for above in side.sources[source]]
    return names


def _name_in(side: Fingerprints) -> Callable[[int], Hashable]:
    return lambda id: side.nodes[id].name


def _pair_leftovers(pairs: NodeMapping) -> None:
    """Nodes that no output needs, twins, and what lies between two wide gaps."""
    _pair_by(
        pairs, _whole_contexts, lambda x, y: pairs.allows(x, y) and all(pairs.agree(*p) for p in pairs.operands(x, y))
    )
    _pair_by(pairs, _near_ancestors, pairs.allows)
    _pair_by(pairs, _names, lambda x, y: is_likely(pairs, x, y))
    pair_below(pairs)
    _pair_by(pairs, _paired_sources, pairs.allows)


def _pair_by(pairs: NodeMapping, keys_of: _Keys, accepts: Callable[[int, int], bool]) -> None:
    """Nodes with equal keys, in order from the outputs up. Each pair spreads before the next is chosen."""
    ours, theirs = ([id for id in side.order if id not in paired] for side, paired in _sides(pairs))
    if not (ours and theirs):
        return
    waiting: dict[Hashable, deque[int]] = defaultdict(deque)
    for y, key in keys_of(pairs.b, theirs, {y: y for y in pairs.to_a}).items():
        waiting[key].appendleft(y)
    for x, key in reversed(list(keys_of(pairs.a, ours, pairs.to_b).items())):
        if x in pairs.to_b:
            continue
        queue = waiting[key]
        while queue and queue[0] in pairs.to_a:
            queue.popleft()
        for y in islice(queue, _MOST_TRIED):
            if accepts(x, y):
                pairs.add(x, y)
                close_gaps(pairs)
                break


def _whole_contexts(side: Fingerprints, free: list[int], partners: _Partners) -> dict[int, int]:
    """Equal where all the free nodes above and below are alike, and end at the same pairs."""
    number = side.numbering.of
    above = dict[int, int]()
    below = dict[int, int]()
    uses: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for id in free:
        above[id] = number(side.form[id], *((above.get(p), partners.get(p)) for p in side.nodes[id].inputs))
    for id in reversed(free):
        paired_users = sorted(partners[user] for user in side.users[id] if user in partners)
        below[id] = number(above[id], tuple(sorted(uses[id])), *paired_users)
        for slot, source in enumerate(side.nodes[id].inputs):
            uses[source].append((below[id], slot))
    return {id: below[id] for id in free}


def _near_ancestors(side: Fingerprints, free: list[int], partners: _Partners) -> dict[int, int]:
    """Only for nodes with that many levels of free ancestors."""
    keys = {id: side.form[id] for id in free}
    deep = set(free)
    for _ in range(_RADIUS):
        deep = {id for id in deep if not deep.isdisjoint(side.sources[id])}
        keys = {id: side.numbering.of(key, *map(keys.get, side.sources[id])) for id, key in keys.items()}
    return {id: key for id, key in keys.items() if id in deep}


def _names(side: Fingerprints, free: list[int], partners: _Partners) -> dict[int, Hashable]:
    return {id: (side.kind[id], name) for id in free if (name := side.nodes[id].name)}


def _paired_sources(side: Fingerprints, free: list[int], partners: _Partners) -> dict[int, Hashable]:
    """For nodes that read only paired values, and that have no paired user to say otherwise."""
    loose = (id for id in free if side.sources[id] and not any(user in partners for user in side.users[id]))
    sources = {id: frozenset(map(partners.get, side.sources[id])) for id in loose}
    return {id: (side.kind[id], found) for id, found in sources.items() if None not in found}


def _pair_spare_functions(pairs: NodeMapping) -> bool:
    """Those that no pair of nodes refers to. Returns whether it found any."""
    keys: tuple[Callable[[Fingerprints, str], Hashable], ...] = (
        lambda side, name: tuple(sorted(map(side.form.__getitem__, side.bodies[name]))),
        lambda side, name: stem(name),
    )
    before = len(pairs.functions)
    for key in keys:
        waiting: dict[Hashable, deque[str]] = defaultdict(deque)
        for name in sorted(pairs.b.bodies.keys() - pairs.functions.values()):
            waiting[key(pairs.b, name)].append(name)
        for name in sorted(pairs.a.bodies.keys() - pairs.functions.keys() - {MAIN}):
            if queue := waiting[key(pairs.a, name)]:
                pairs.offer_functions(name, queue.popleft())
    return len(pairs.functions) > before


def with_captures_ordered(pairs: NodeMapping) -> Graph | None:
    """A copy of b whose functions take their captured values in a's order. None if they all do already.

    That order is only the one in which a file first mentions them, so a difference in it is no change.
    """
    b = pairs.b.graph
    reordered = dict[int, Node]()
    uses = Counter(target for id in pairs.b.value if (target := pairs.b.callee(id)) for _ in b.users(id))
    for x, y in pairs.to_b.items():
        ours = pairs.a.nodes[x]
        theirs = b.nodes[y]
        function = pairs.b.callee(theirs.inputs[0]) if ours.op == theirs.op == "Partial" else None
        if not function or uses[function] > 1:
            continue
        wanted = [pairs.to_b.get(source, -1) for source in ours.inputs[1:]]
        bound = list(theirs.inputs[1:])
        if wanted != bound and sorted(wanted) == sorted(set(bound)) and len(wanted) == len(bound):
            positions = {source: position for position, source in enumerate(wanted)}
            reordered[y] = theirs.changed(inputs=(theirs.inputs[0], *wanted))
            for node in b.of_op("Input", function):
                if (old := node.attrs["position"]) < len(bound):
                    reordered[node.id] = node.changed(attrs={**node.attrs, "position": positions[bound[old]]})
    return Graph((b.nodes | reordered).values(), b.format, b.path, b.file_ops) if reordered else None
