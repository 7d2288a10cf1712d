"""The nodes and functions of two graphs that have been paired so far, and the pairs that plainly follow from them."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import TypeAlias

from gkviewer.graph_diff.fingerprints import Fingerprints
from gkviewer.ir.node import MAIN
from gkviewer.ops.operator import OPERATORS, Kind

Pair: TypeAlias = tuple[int, int]
_MOST_ALIGNED = 500
"""Longer lists of operands are taken in order, since aligning them is quadratic."""
_LEAST_SHARED = 0.5
"""Of their operators, for two functions to be versions of one."""


def grouped(ids: Iterable[int], key: Callable[[int], Hashable]) -> dict[Hashable, list[int]]:
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for id in ids:
        groups[key(id)].append(id)
    return groups


def sole_matches(ours: dict[Hashable, list[int]], theirs: dict[Hashable, list[int]]) -> list[Pair]:
    return [(ids[0], theirs[key][0]) for key, ids in ours.items() if len(ids) == 1 == len(theirs.get(key, ()))]


def stem(name: str) -> str:
    """Without the numbers that compilers give out afresh."""
    return re.sub(r"[\d_.#]+", "", name)


class NodeMapping:
    """A partial one-to-one mapping between the nodes of graphs a and b, which grows as pairs are found.

    `spread` extends it from each new pair to the users and operands that plainly correspond. Where operands do not,
    they are queued as `gaps` for a wider search. Throughout, x and p are ids in a, and y and q are ids in b.
    """

    def __init__(self, a: Fingerprints, b: Fingerprints) -> None:
        self.a = a
        self.b = b
        self.to_b: dict[int, int] = {}
        self.to_a: dict[int, int] = {}
        self.functions = {MAIN: MAIN}
        """From a's to b's."""
        self.gaps: deque[Pair] = deque()
        """Nodes that a pair reads in the same place, but that are not plainly alike."""
        self._taken_functions = {MAIN}
        self._related: dict[tuple[str, str], bool] = {}
        self._awaited = [{id: len(sources) for id, sources in side.sources.items()} for side in (a, b)]
        self._downwards: deque[Pair] = deque()
        self._upwards: deque[Pair] = deque()

    def add(self, x: int, y: int) -> None:
        self.to_b[x] = y
        self.to_a[y] = x
        self._downwards.append((x, y))
        self._upwards.append((x, y))

    def are_of_a_kind(self, x: int, y: int) -> bool:
        """One operator of a file may be read as several, as a Conv is with a bias and without."""
        return self.a.kind[x] == self.b.kind[y] or self.a.nodes[x].shown_op == self.b.nodes[y].shown_op

    def allows(self, x: int, y: int) -> bool:
        if x in self.to_b or y in self.to_a or not self.are_of_a_kind(x, y):
            return False
        ours = self.a.nodes[x]
        theirs = self.b.nodes[y]
        if ours.op in ("Input", "Output") or self.functions.get(ours.function) != theirs.function:
            return False
        if ours.op != theirs.op and Kind.SOURCE in (OPERATORS[ours.op].kind, OPERATORS[theirs.op].kind):
            return False
        if ours.op == theirs.op == "Call" and ours.inputs and theirs.inputs:
            f = self.a.callee(ours.inputs[0])
            g = self.b.callee(theirs.inputs[0])
            return f is None or g is None or self.are_related(f, g)
        return True

    def offer(self, pairs: Iterable[Pair]) -> None:
        for x, y in pairs:
            if self.allows(x, y):
                self.add(x, y)

    def are_related(self, f: str, g: str) -> bool:
        if (f, g) not in self._related:
            ours = self._operators(self.a, f)
            theirs = self._operators(self.b, g)
            is_alike = (ours & theirs).total() >= _LEAST_SHARED * max(ours.total(), theirs.total())
            self._related[f, g] = is_alike or stem(f) == stem(g)
        return self._related[f, g]

    @staticmethod
    def _operators(side: Fingerprints, function: str) -> Counter[str]:
        return Counter(
            kind for id in side.bodies.get(function, ()) if (kind := side.kind[id]) not in ("Input", "Output")
        )

    def offer_functions(self, f: str, g: str) -> None:
        if f in self.functions or g in self._taken_functions or not self.are_related(f, g):
            return
        self.functions[f] = g
        self._taken_functions.add(g)
        for x, y in sole_matches(self._ends(self.a, f), self._ends(self.b, g)):
            self.add(x, y)

    @staticmethod
    def _ends(side: Fingerprints, function: str) -> dict[Hashable, list[int]]:
        ends = (id for id in side.bodies.get(function, ()) if side.nodes[id].op in ("Input", "Output"))
        return grouped(ends, lambda id: side.nodes[id].attrs.get("position"))

    def spread(self) -> None:
        """Equal inputs are the better evidence, so all that follows from them comes first."""
        while self._downwards or self._upwards:
            if self._downwards:
                self._pair_users(*self._downwards.popleft())
            else:
                self._pair_operands(*self._upwards.popleft())

    def _pair_users(self, x: int, y: int) -> None:
        a = self.a
        b = self.b
        to_b = self.to_b
        ours = self._ready(a.users[x], self._awaited[0], to_b)
        theirs = self._ready(b.users[y], self._awaited[1], self.to_a)
        if ours and theirs:
            our_keys = grouped(ours, lambda id: (a.form[id], *map(to_b.get, a.nodes[id].inputs)))
            their_keys = grouped(
                theirs, lambda id: (b.form[id], *(s if s in b.form else None for s in b.nodes[id].inputs))
            )
            self.offer(sole_matches(our_keys, their_keys))

    @staticmethod
    def _ready(users: Sequence[int], awaited: dict[int, int], paired: dict[int, int]) -> list[int]:
        """Those whose last input has just been paired."""
        for user in users:
            awaited[user] -= 1
        return [user for user in users if not awaited[user] and user not in paired]

    def _pair_operands(self, x: int, y: int) -> None:
        a = self.a
        b = self.b
        for p, q in self.operands(x, y):
            if p in a.form and q in b.form:
                if p not in self.to_b and q not in self.to_a:
                    if self._is_plain(p, q) and self.allows(p, q):
                        self.add(p, q)
                    else:
                        self.gaps.append((p, q))
            elif (f := a.callee(p)) is not None and (g := b.callee(q)) is not None:
                self.offer_functions(f, g)

    def _is_plain(self, x: int, y: int) -> bool:
        a = self.a
        b = self.b
        if a.form[x] != b.form[y] or len(a.users[x]) != len(b.users[y]):
            return False
        return all(map(self.agree, a.nodes[x].inputs, b.nodes[y].inputs))

    def agree(self, x: int, y: int) -> bool:
        """Whether they are a pair, equal constants, or free and of one form."""
        if x in self.to_b or y in self.to_a:
            return self.to_b.get(x) == y
        return self.a.form.get(x) == self.b.form.get(y) and self.a.value.get(x) == self.b.value.get(y)

    def operands(self, x: int, y: int) -> Iterable[Pair]:
        """The two nodes' inputs, each beside the one that has its place."""
        node = self.a.nodes[x]
        other = self.b.nodes[y]
        ours = node.inputs
        theirs = other.inputs
        if node.op == "Output" and node.function == MAIN:
            names = node.attrs.get("names")
            their_names = other.attrs.get("names")
            if names and their_names not in (None, names):
                by_name = dict(zip(their_names, theirs, strict=True))
                return [(p, by_name[name]) for name, p in zip(names, ours, strict=True) if name in by_name]
        if len(ours) != len(theirs):
            return self._aligned(ours, theirs)
        if len(ours) == 2 and OPERATORS[node.op].commutative and not self.agree(ours[0], theirs[0]):
            is_swapped = sum(map(self.agree, ours, theirs[::-1])) > self.agree(ours[1], theirs[1])
            theirs = theirs[::-1] if is_swapped else theirs
        return zip(ours, theirs, strict=True)

    def _aligned(self, ours: Sequence[int], theirs: Sequence[int]) -> Iterator[Pair]:
        ours = [p for p in ours if p not in self.to_b]
        theirs = [q for q in theirs if q not in self.to_a]
        if max(len(ours), len(theirs)) > _MOST_ALIGNED:
            yield from zip(ours, theirs, strict=False)
            return
        kinds = [self.a.kind.get(p) for p in ours], [self.b.kind.get(q) for q in theirs]
        for _, start, stop, other_start, other_stop in SequenceMatcher(None, *kinds, autojunk=False).get_opcodes():
            yield from zip(ours[start:stop], theirs[other_start:other_stop], strict=False)
