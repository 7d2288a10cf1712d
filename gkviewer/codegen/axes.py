"""Recovering the axes of a loop nest from a plan's flat loop variable, by how its offsets divide that."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from gkviewer.codegen.index import Digit, Index, Variable, offset_of
from gkviewer.codegen.plan import ROW, LoopPlan

MIN_TILE_EDGE = 16


@dataclass(frozen=True)
class Axis:
    name: str
    size: int

    @property
    def index(self) -> Index:
        return Index.over(self.name, self.size)


class TransposeTiling(NamedTuple):
    """A flat plan that writes along its last axis, and reads some inputs along another."""

    axes: list[Axis]
    read_along: Axis
    loads: list[int]


def axes_of(plan: LoopPlan, variable: str, prefix: str) -> list[Axis]:
    """Outermost first. In terms of these, most offsets need no division."""
    size = plan.rows if variable == ROW else plan.columns
    kept = [1]
    for cut in sorted(set(_cuts(_offsets_of(plan), variable))):
        if 1 < cut < size and size % cut == 0 and cut % kept[-1] == 0:
            kept.append(cut)
    return _named([outer // inner for inner, outer in pairwise([*kept, size])][::-1], prefix)


def finer_axes_of(plan: LoopPlan, variable: str, prefix: str, shortest: int) -> list[Axis]:
    """Cuts the last axis again where an offset divides a sum that it is a term of, but leaves it `shortest` long."""
    axes = axes_of(plan, variable, prefix)
    divided = [offset for offset in _offsets_of(plan) if any(isinstance(atom, Digit) for atom, _ in offset.terms)]
    while True:
        last = axes[-1]
        divisors = _divisors_of((offset.substitute({variable: joined(axes)}) for offset in divided), last.name)
        cuts = [cut for cut in divisors if shortest <= cut < last.size and last.size % cut == 0]
        if not cuts:
            return axes
        axes = _named([*(axis.size for axis in axes[:-1]), last.size // max(cuts), max(cuts)], prefix)


def _divisors_of(offsets: Iterable[Index], variable: str) -> Iterator[int]:
    for digit in (atom for offset in offsets for atom, _ in offset.terms if isinstance(atom, Digit)):
        if digit.index.stride(variable) == 1:
            yield from (digit.divisor, digit.divisor * (digit.modulus or 1))
        yield from _divisors_of([digit.index], variable)


def _offsets_of(plan: LoopPlan) -> set[Index]:
    return {*(plan.instructions[number].offset for number in plan.needed), *(store.offset for store in plan.stores)}


def _named(sizes: Sequence[int], prefix: str) -> list[Axis]:
    return [Axis(f"{prefix}{number if len(sizes) > 1 else ''}", each) for number, each in enumerate(sizes)]


def joined(axes: Sequence[Axis]) -> Index:
    return offset_of([axis.index for axis in axes], [axis.size for axis in axes])


def transpose_tiling(plan: LoopPlan) -> TransposeTiling | None:
    """The loads that would be uncoalesced because of a transpose, if there are any, and the axis that they follow."""
    *outer, inner = axes = axes_of(plan, ROW, "i")
    long_enough = [axis for axis in outer if min(axis.size, inner.size) >= MIN_TILE_EDGE]
    if not long_enough:
        return None
    along: dict[int, Axis] = {}
    for number in plan.needed:
        load = plan.instructions[number]
        if load.op == "Load" and not load.args:
            offset = load.offset.substitute({ROW: joined(axes)})
            if abs(offset.stride(inner.name)) >= MIN_TILE_EDGE:
                along.update((number, axis) for axis in long_enough if offset.stride(axis.name) == 1)
    if not along:
        return None
    commonest, _ = Counter(along.values()).most_common(1)[0]
    return TransposeTiling(axes, commonest, [number for number, axis in along.items() if axis == commonest])


def _cuts(offsets: Iterable[Index], variable: str) -> Iterator[int]:
    for digit in (atom for offset in offsets for atom, _ in offset.terms if isinstance(atom, Digit)):
        whole = digit.index.lone_atom
        if isinstance(whole, Variable) and whole.name == variable:
            yield from (digit.divisor, digit.divisor * (digit.modulus or 1))
        else:
            yield from _cuts([digit.index], variable)
