"""Arithmetic on the single numbers that multiply a tensor, so that a rule can gather them from any grouping."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from gkviewer.ir.node import Node
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.elementwise import Sqrt
from gkviewer.ops.operator import Expr, Ref, constant


@dataclass(frozen=True)
class Scale:
    """A known number, times and over values that only a run gives. Each of those is fp32, and has one element."""

    number: float = 1.0
    times: tuple[Expr, ...] = ()
    over: tuple[Expr, ...] = ()

    @staticmethod
    def of(node: Node) -> Scale:
        """The value of a node with one element. Zero stays a node, so that every scale has an inverse."""
        number = node.attrs["value"].uniform if node.op == "Const" else None
        if number and math.isfinite(number):
            return Scale(float(number))
        return Scale(times=(converted(Ref(node), DType.F32),))

    @staticmethod
    def total(scales: Iterable[Scale]) -> Scale | None:
        """Their sum. None if that is known to be zero."""
        scales = list(scales)
        number = math.fsum(scale.number for scale in scales if scale.is_known)
        terms = [Scale(number)] if number else []
        terms += [scale for scale in scales if not scale.is_known]
        if len(terms) <= 1:
            return terms[0] if terms else None
        return Scale(times=(reduce(operator.add, (term.expr for term in terms)),))

    @property
    def is_known(self) -> bool:
        return not (self.times or self.over)

    @property
    def fits_fp32(self) -> bool:
        low, high = DType.F32.normal_range
        return low <= abs(self.number) <= high

    def __mul__(self, other: Scale) -> Scale:
        return Scale(self.number * other.number, self.times + other.times, self.over + other.over)

    def __neg__(self) -> Scale:
        return Scale(-self.number, self.times, self.over)

    @property
    def inverse(self) -> Scale:
        return Scale(1 / self.number if self.number else math.inf, self.over, self.times)

    @property
    def square_root(self) -> Scale:
        if self.is_known and self.number > 0:
            return Scale(math.sqrt(self.number))
        if self.over and not self.times:  # as in v / (1 - b2 ** t), whose root then needs no division
            return Scale(over=(Sqrt(self.inverse.expr),))
        return Scale(times=(Sqrt(self.expr),))

    @property
    def expr(self) -> Expr:
        needs_number = self.number != 1 or not self.times
        factors = (constant(self.number), *self.times) if needs_number else self.times
        product: Expr = reduce(operator.mul, factors)
        return reduce(operator.truediv, self.over, product)
