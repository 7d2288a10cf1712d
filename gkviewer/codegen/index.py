"""Integer arithmetic on loop variables, simplified as it is built.

Reshapes, broadcasts and transposes take an offset apart into coordinates and put it together again. Undoing
that here is what lets a plan see that two offsets are equal, or that one is contiguous.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache


@dataclass(frozen=True)
class Variable:
    name: str
    size: int

    @property
    def highest(self) -> int:
        return self.size - 1

    def at(self, values: Mapping[str, int]) -> int:
        return values.get(self.name, 0)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Digit:
    """index / divisor % modulus"""

    index: Index
    divisor: int
    modulus: int | None

    @property
    def highest(self) -> int:
        return self.modulus - 1 if self.modulus else self.index.highest // self.divisor

    def at(self, values: Mapping[str, int]) -> int:
        quotient = self.index.at(**values) // self.divisor
        return quotient % self.modulus if self.modulus else quotient

    def __str__(self) -> str:
        text = str(self.index) if self.index.lone_atom else f"({self.index})"
        return (
            text + (f" / {self.divisor}" if self.divisor > 1 else "") + (f" % {self.modulus}" if self.modulus else "")
        )


Atom = Variable | Digit


@dataclass(frozen=True, eq=False)
class Index:
    """A constant plus multiples of atoms. Its value is never negative where it is used."""

    terms: tuple[tuple[Atom, int], ...] = ()
    constant: int = 0

    @staticmethod
    def over(name: str, size: int) -> Index:
        return Index(((Variable(name, size), 1),)) if size > 1 else ZERO

    @cached_property
    def _hash(self) -> int:
        return hash((self.terms, self.constant))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Index) and (self.terms, self.constant) == (other.terms, other.constant)
        )

    @cached_property
    def lowest(self) -> int:
        return self.constant + sum(factor * atom.highest for atom, factor in self.terms if factor < 0)

    @cached_property
    def highest(self) -> int:
        return self.constant + sum(factor * atom.highest for atom, factor in self.terms if factor > 0)

    @cached_property
    def variables(self) -> frozenset[str]:
        return frozenset(
            name
            for atom, _ in self.terms
            for name in ([atom.name] if isinstance(atom, Variable) else atom.index.variables)
        )

    @cached_property
    def complexity(self) -> int:
        return sum(1 if isinstance(atom, Variable) else 1 + atom.index.complexity for atom, _ in self.terms)

    @property
    def lone_atom(self) -> Atom | None:
        return self.terms[0][0] if len(self.terms) == 1 and self.terms[0][1] == 1 and not self.constant else None

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.constant + other)
        return _sum([*self.terms, *other.terms], self.constant + other.constant)

    __radd__ = __add__

    def __mul__(self, factor: int) -> Index:
        return _sum([(atom, own * factor) for atom, own in self.terms], self.constant * factor)

    __rmul__ = __mul__

    def __floordiv__(self, divisor: int) -> Index:
        return self if divisor == 1 else _divide(self, divisor)

    def __mod__(self, modulus: int) -> Index:
        return ZERO if modulus == 1 else _remainder(self, modulus)

    def substitute(self, values: Mapping[str, Index]) -> Index:
        total = Index((), self.constant)
        for atom, factor in self.terms:
            if isinstance(atom, Variable):
                value = values.get(atom.name, Index(((atom, 1),)))
            else:
                value = atom.index.substitute(values) // atom.divisor
                value = value % atom.modulus if atom.modulus else value
            total += value * factor
        return total

    def at(self, **values: int) -> int:
        """The value where the variables have these values, and any others are zero."""
        return self.constant + sum(factor * atom.at(values) for atom, factor in self.terms)

    def stride(self, variable: str) -> int:
        """How far the first step of a variable moves it."""
        return self.at(**{variable: 1}) - self.at() if variable in self.variables else 0

    def split(self, unit: int) -> tuple[Index, Index]:
        """(q, r) with self = q * unit + r, where q takes the terms that are multiples of `unit`."""
        whole = tuple((atom, factor // unit) for atom, factor in self.terms if factor % unit == 0)
        rest = tuple((atom, factor) for atom, factor in self.terms if factor % unit)
        return Index(whole, self.constant // unit), Index(rest, self.constant % unit)

    def within(self, size: int) -> bool:
        return self.lowest >= 0 and self.highest < size

    @cached_property
    def _text(self) -> str:
        parts = [str(atom) if factor == 1 else f"{atom} * {factor}" for atom, factor in self.terms]
        return " + ".join(parts + ([str(self.constant)] if self.constant or not parts else []))

    def __str__(self) -> str:
        return self._text


ZERO = Index()


def _sum(terms: Iterable[tuple[Atom, int]], constant: int) -> Index:
    factors: dict[Atom, int] = {}
    for atom, factor in terms:
        factors[atom] = factors.get(atom, 0) + factor
    for low, factor in factors.items():
        if not (isinstance(low, Digit) and low.modulus and factor):
            continue
        for high, high_factor in factors.items():
            if high_factor == factor * low.modulus and (joined := _joined(low, high)) is not None:
                others = [(atom, own) for atom, own in factors.items() if atom not in (low, high)]
                scaled = [(atom, own * factor) for atom, own in joined.terms]
                return _sum(others + scaled, constant + joined.constant * factor)
    kept = sorted(((atom, factor) for atom, factor in factors.items() if factor), key=lambda t: (-abs(t[1]), str(t[0])))
    return Index(tuple(kept), constant)


def _joined(low: Digit, high: Atom) -> Index | None:
    """Two neighbouring digits of one number as a single, wider digit."""
    assert low.modulus
    if not isinstance(high, Digit) or high.index != low.index or high.divisor != low.divisor * low.modulus:
        return None
    quotient = low.index // low.divisor
    return quotient % (low.modulus * high.modulus) if high.modulus else quotient


def _common_unit(index: Index, size: int) -> int | None:
    """A factor of `size` below which the index's small terms stay, so that they can be set aside."""
    for unit in sorted({math.gcd(factor, size) for _, factor in index.terms} - {1, size}, reverse=True):
        if index.split(unit)[1].within(unit):
            return unit
    return None


@lru_cache(maxsize=8192)
def _divide(index: Index, divisor: int) -> Index:
    whole, rest = index.split(divisor)
    if rest.within(divisor):
        return whole
    if unit := _common_unit(index, divisor):
        return index.split(unit)[0] // (divisor // unit)
    atom = index.lone_atom
    if isinstance(atom, Digit) and (atom.modulus is None or atom.modulus % divisor == 0):
        modulus = atom.modulus and atom.modulus // divisor
        return Index(((Digit(atom.index, atom.divisor * divisor, modulus), 1),))
    return Index(((Digit(index, divisor, None), 1),))


@lru_cache(maxsize=8192)
def _remainder(index: Index, modulus: int) -> Index:
    rest = index.split(modulus)[1]
    if rest.within(modulus):
        return rest
    if unit := _common_unit(index, modulus):
        whole, small = index.split(unit)
        return whole % (modulus // unit) * unit + small
    atom = index.lone_atom
    if isinstance(atom, Digit) and (atom.modulus is None or atom.modulus % modulus == 0):
        return Index(((Digit(atom.index, atom.divisor, modulus), 1),))
    return Index(((Digit(index, 1, modulus), 1),))


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def coordinates(offset: Index, shape: Sequence[int]) -> list[Index]:
    return [offset // stride % size for size, stride in zip(shape, strides_of(shape), strict=True)]


def offset_of(at: Sequence[Index | int], shape: Sequence[int]) -> Index:
    total = ZERO
    for index, stride in zip(at, strides_of(shape), strict=True):
        total += index * stride
    return total
