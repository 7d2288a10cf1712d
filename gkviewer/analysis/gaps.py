"""Finding where two graphs agree again, above a place where they differ."""

from collections import deque
from collections.abc import Container
from itertools import islice

from gkviewer.analysis.pairs import Pair, Pairs, grouped
from gkviewer.analysis.structure import Structure

_SEARCHED = 32
"""Nodes above a gap, in each graph. A wider gap is crossed by the searches of the whole graph."""
_WALKED = 6
_FEW = 4
"""A value with more users than this says little about any one of them."""
_SURE = 6.0
"""The likeness that one private neighbour in common gives."""
_COST_OF_A_SKIP = 2.0


def likeness(pairs: Pairs, x: int, y: int) -> tuple[float, bool]:
    """How much speaks for pairing two nodes of one kind, and whether all the operators just above them agree."""
    a, b, to_b, to_a = pairs.a, pairs.b, pairs.to_b, pairs.to_a
    score = 1.0 + (a.label[x] == b.label[y]) + 0.5 * bool(a.nodes[x].name and a.nodes[x].name == b.nodes[y].name)
    score += 2 * any(to_b.get(user) in b.users[y][:_FEW] for user in a.users[x][:_FEW])
    pending, room, is_flawless = deque([(x, y)]), _WALKED, True
    while pending:
        for p, q in islice(pairs.operands(*pending.popleft()), 2 * _FEW):
            if p in a.value or q in b.value:
                is_flawless &= p in a.value and q in b.value
                score += (2 if a.is_weight(p) else 0.5) * (a.value.get(p) == b.value.get(q))
            elif to_b.get(p) == q:
                score += _SURE if len(a.users[p]) <= _FEW else 1.5
            elif p in to_b or q in to_a or a.kind[p] != b.kind[q]:
                is_flawless = False
            elif room:
                room -= 1
                score += 1.25 if a.label[p] == b.label[q] else 0.75
                pending.append((p, q))
    return score, is_flawless


def is_likely(pairs: Pairs, x: int, y: int) -> bool:
    return pairs.allows(x, y) and likeness(pairs, x, y)[0] >= _SURE


def close_gaps(pairs: Pairs) -> None:
    pairs.spread()
    while pairs.gaps:
        x, y = pairs.gaps.popleft()
        # The two may have several branches above them, and each has to be found.
        while x not in pairs.to_b and y not in pairs.to_a and (found := _best_above(pairs, x, y)):
            pairs.add(*found)
            pairs.spread()


def _best_above(pairs: Pairs, x: int, y: int) -> Pair | None:
    if pairs.allows(x, y) and likeness(pairs, x, y)[1]:
        return x, y
    ours, theirs = _free_above(pairs.a, pairs.to_b, x), _free_above(pairs.b, pairs.to_a, y)
    of_kind = grouped(theirs, pairs.b.kind.__getitem__)
    candidates = sorted((ours[p] + theirs[q], p, q) for p in ours for q in of_kind.get(pairs.a.kind[p], ()))
    best, best_worth = None, float("-inf")
    for skipped, p, q in candidates[: 2 * _SEARCHED]:
        if pairs.allows(p, q):
            score = likeness(pairs, p, q)[0]
            if score >= min(1 + skipped, _SURE) and (worth := score - _COST_OF_A_SKIP * skipped) > best_worth:
                best, best_worth = (p, q), worth
    return best


def _free_above(side: Structure, paired: Container[int], start: int) -> dict[int, int]:
    """The nearest unpaired ancestors, with their distances."""
    distances, pending = {start: 0}, deque([start])
    while pending and len(distances) < _SEARCHED:
        id = pending.popleft()
        for source in side.sources[id][:_SEARCHED]:
            if source not in paired and source not in distances:
                distances[source] = distances[id] + 1
                pending.append(source)
    return distances
