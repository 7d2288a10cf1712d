"""Finding where two graphs agree again, above or below a place where they differ."""

from collections import deque
from collections.abc import Container, Iterable, Mapping

from gkviewer.graph_diff.fingerprints import Fingerprints
from gkviewer.graph_diff.mapping import NodeMapping, Pair, grouped

_SEARCHED = 32
"""How many nodes above a gap are searched in each graph. A wider gap is left to the searches of the whole graph."""
_NEAREST = 8
"""How many candidates of one kind are tried for each node."""
_WALKED = 6
"""How many pairs of ancestors a similarity looks at."""
_FEW = 4
"""A value with more users than this says little about any one of them."""
_SURE = 6.0
"""The similarity that one private neighbour in common gives."""
_COST_OF_A_SKIP = 2.0
_MOST_SKIPPED_BELOW = 2


def similarity(pairs: NodeMapping, x: int, y: int) -> tuple[float, bool]:
    """How much speaks for pairing two nodes of one kind, and whether all the operators just above them agree."""
    a = pairs.a
    b = pairs.b
    to_b = pairs.to_b
    to_a = pairs.to_a
    score = _own_similarity(pairs, x, y)
    pending = deque([(x, y)])
    room = _WALKED
    all_agree = True
    while pending:
        for p, q in _first_operands(pairs, *pending.popleft()):
            if p in a.value or q in b.value:
                all_agree &= p in a.value and q in b.value
                if a.value.get(p) == b.value.get(q):
                    score += 2 if a.is_weight(p) else 0.5
            elif to_b.get(p) == q:
                score += _SURE if len(a.users[p]) <= _FEW else 1.5
            elif p in to_b or q in to_a or not pairs.are_of_a_kind(p, q):
                all_agree = False
            elif room:
                room -= 1
                score += 1.25 if a.label[p] == b.label[q] else 0.75
                pending.append((p, q))
    return score, all_agree


def _own_similarity(pairs: NodeMapping, x: int, y: int) -> float:
    """The part of the similarity that does not depend on the operands."""
    a = pairs.a
    b = pairs.b
    score = 1.0
    if a.label[x] == b.label[y]:
        score += 1
    if a.nodes[x].name and a.nodes[x].name == b.nodes[y].name:
        score += 0.5
    if any(pairs.to_b.get(user) in b.users[y][:_FEW] for user in a.users[x][:_FEW]):
        score += 2
    return score


def _first_operands(pairs: NodeMapping, x: int, y: int) -> Iterable[Pair]:
    """The first few pairs of operands, by position. Aligning long lists is too expensive here."""
    ours = pairs.a.nodes[x].inputs
    theirs = pairs.b.nodes[y].inputs
    return pairs.operands(x, y) if len(ours) == 2 == len(theirs) else zip(ours[: 2 * _FEW], theirs, strict=False)


def is_likely(pairs: NodeMapping, x: int, y: int) -> bool:
    return pairs.allows(x, y) and similarity(pairs, x, y)[0] >= _SURE


def close_gaps(pairs: NodeMapping) -> None:
    pairs.spread()
    while pairs.gaps:
        x, y = pairs.gaps.popleft()
        # The two may have several branches above them, and each has to be found.
        while x not in pairs.to_b and y not in pairs.to_a and (found := _best_above(pairs, x, y)):
            pairs.add(*found)
            pairs.spread()


def _best_above(pairs: NodeMapping, x: int, y: int) -> Pair | None:
    if pairs.allows(x, y) and similarity(pairs, x, y)[1]:
        return x, y
    ours = _nearest_free(pairs.a.sources, pairs.to_b, [x])
    theirs = _nearest_free(pairs.b.sources, pairs.to_a, [y])
    a = pairs.a
    b = pairs.b
    of_kind = grouped(theirs, b.kind.__getitem__)
    of_name = grouped(theirs, lambda id: b.nodes[id].shown_op)
    candidates = sorted(
        (ours[p] + theirs[q], p, q)
        for p in ours
        for q in {*of_kind[a.kind[p]][:_NEAREST], *of_name[a.nodes[p].shown_op][:_NEAREST]}
    )
    best = None
    best_worth = float("-inf")
    farthest = 2 * _SEARCHED
    for skipped, p, q in candidates[: 2 * _SEARCHED]:
        if skipped <= farthest and pairs.allows(p, q):
            score, all_agree = similarity(pairs, p, q)
            if all_agree and score >= _SURE:
                farthest = skipped
            if score >= min(1 + skipped, _SURE) and (worth := score - _COST_OF_A_SKIP * skipped) > best_worth:
                best = (p, q)
                best_worth = worth
    return best


def pair_below(pairs: NodeMapping) -> None:
    """Inside a changed region little agrees, but an operator that follows a pair in both graphs is the same one."""
    a = pairs.a
    b = pairs.b
    for x in a.order:
        while (y := pairs.to_b.get(x)) is not None and (found := _best_below(pairs, a.users[x], b.users[y])):
            pairs.add(*found)
            close_gaps(pairs)


def _best_below(pairs: NodeMapping, our_users: list[int], their_users: list[int]) -> Pair | None:
    a = pairs.a
    b = pairs.b
    if max(len(our_users), len(their_users)) > _SEARCHED:
        return None
    ours = [p for p in our_users if p not in pairs.to_b]
    theirs = [q for q in their_users if q not in pairs.to_a]
    if not (ours and theirs):
        return None
    direct = [(p, q) for p in ours for q in theirs if a.nodes[p].type == b.nodes[q].type and pairs.allows(p, q)]
    if direct:
        return max(direct, key=lambda pair: similarity(pairs, *pair)[0])
    near = _nearest_free(a.users, pairs.to_b, ours)
    other = _nearest_free(b.users, pairs.to_a, theirs)
    alike = [(near[p] + other[q], p, q) for p in near for q in other if a.form[p] == b.form[q] and pairs.allows(p, q)]
    if not alike:
        return None
    skipped, p, q = min(alike)
    return (p, q) if skipped <= _MOST_SKIPPED_BELOW or _follow_one_rewrite(pairs, p, q) else None


def _follow_one_rewrite(pairs: NodeMapping, x: int, y: int) -> bool:
    """Whether the unpaired regions above two nodes are one computation spelled two ways, as before and after a fusion.

    They are if the nodes have one name, or if the regions read the same values. One value in common says nothing.
    """
    name = pairs.a.nodes[x].name
    if name and name == pairs.b.nodes[y].name:
        return True
    our_sources, our_weights = _read_by_region(pairs.a, pairs.to_b, x)
    their_sources, their_weights = _read_by_region(pairs.b, pairs.to_a, y)
    read_the_same = {pairs.to_b[id] for id in our_sources} == their_sources and our_weights == their_weights
    return read_the_same and len(our_sources) + len(our_weights) > 1


def _read_by_region(side: Fingerprints, paired: Container[int], last: int) -> tuple[set[int], set[int]]:
    """The paired nodes, and the values of the constant weights, that a node and its unpaired ancestors read."""
    region = _nearest_free(side.sources, paired, [last])
    operands = {source for id in region for source in side.nodes[id].inputs}
    sources = {id for id in operands if id in paired}
    weights = {side.value[id] for id in operands if id in side.value and side.is_weight(id)}
    return sources, weights


def _nearest_free(onward: Mapping[int, list[int]], paired: Container[int], starts: list[int]) -> dict[int, int]:
    """The unpaired nodes closest to `starts` along `onward` edges, with their distances."""
    distances = dict.fromkeys(starts, 0)
    pending = deque(starts)
    while pending and len(distances) < _SEARCHED:
        id = pending.popleft()
        for other in onward[id][:_SEARCHED]:
            if other not in paired and other not in distances:
                distances[other] = distances[id] + 1
                pending.append(other)
    return distances
