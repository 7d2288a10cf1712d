"""Elementwise arithmetic that takes a few primitives: kinds of division, blends, and tests of floats."""

import math

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import (
    Abs,
    And,
    Equal,
    Floor,
    Greater,
    Less,
    LessOrEqual,
    Log,
    Maximum,
    Minimum,
    Mod,
    Not,
    Or,
    Round,
    Select,
    Sqrt,
    Square,
    Trunc,
)
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.shapes import promote


@composite("FloorDiv")
def FloorDiv(x: Expr, y: Expr) -> Expr:
    dtype = promote([x.dtype, y.dtype])
    if not dtype.is_float:
        return (x - Mod(x, y)) / y
    return converted(Floor(converted(x, dtype.widened) / y), dtype)


@composite("TruncDiv")
def TruncDiv(x: Expr, y: Expr) -> Expr:
    dtype = promote([x.dtype, y.dtype])
    return converted(Trunc(converted(x, dtype.widened) / y), dtype) if dtype.is_float else x / y


@composite("DivNoNan")
def DivNoNan(x: Expr, y: Expr) -> Expr:
    """Zero where y is."""
    return Select(Equal(y, 0), 0, x / y)


@composite("Xdivy")
def Xdivy(x: Expr, y: Expr) -> Expr:
    """x / y, but zero where x is."""
    return Select(Equal(x, 0), 0, x / y)


@composite("Xlogy", positive_inputs=(1,))
@in_full_precision
def Xlogy(x: Expr, y: Expr) -> Expr:
    """x * log(y), but zero where x is, unless y is NaN."""
    return Select(And(Equal(x, 0), Equal(y, y)), 0, x * Log(y))


@composite("SquaredDifference", commutative=True)
def SquaredDifference(x: Expr, y: Expr) -> Expr:
    return Square(x - y)


@composite("Hypot", commutative=True)
@in_full_precision
def Hypot(x: Expr, y: Expr) -> Expr:
    """Scaled by the longer side, since the squares could overflow."""
    longer = Maximum(Abs(x), Abs(y))
    shorter = Minimum(Abs(x), Abs(y))
    return longer * Sqrt(1 + Square(Select(Equal(longer, shorter), 1, shorter / longer)))


@composite("Lerp")
@in_full_precision
def Lerp(start: Expr, end: Expr, weight: Expr) -> Expr:
    return start + weight * (end - start)


@composite("Addcmul")
@in_full_precision
def Addcmul(x: Expr, a: Expr, b: Expr, factor: Expr) -> Expr:
    return x + factor * a * b


@composite("Addcdiv")
@in_full_precision
def Addcdiv(x: Expr, a: Expr, b: Expr, factor: Expr) -> Expr:
    return x + factor * a / b


@composite("ReciprocalGrad")
@in_full_precision
def ReciprocalGrad(y: Expr, dy: Expr) -> Expr:
    return -dy * Square(y)


@composite("Heaviside")
def Heaviside(x: Expr, at_zero: Expr) -> Expr:
    return Select(Equal(x, 0), at_zero, converted(Greater(x, 0), x.dtype))


@composite("RoundTo")
@in_full_precision
def RoundTo(x: Expr, *, decimals: int) -> Expr:
    scale = 10.0 ** abs(decimals)
    return Round(x * scale) / scale if decimals >= 0 else Round(x / scale) * scale


@composite("IsFinite")
def IsFinite(x: Expr) -> Expr:
    return Less(Abs(x), math.inf) if x.dtype.is_float else Equal(x, x)


@composite("IsClose")
def IsClose(x: Expr, y: Expr, *, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Expr:
    working = x.dtype.widened if x.dtype.is_float else DType.F64
    x = converted(x, working)
    y = converted(y, working)
    distance = Abs(x - y)
    is_close = Or(Equal(x, y), And(IsFinite(distance), LessOrEqual(distance, atol + rtol * Abs(y))))
    return Or(is_close, Not(Or(Equal(x, x), Equal(y, y)))) if equal_nan else is_close


@composite("NanToNum")
def NanToNum(x: Expr, *, nan: float | None = None, posinf: float | None = None, neginf: float | None = None) -> Expr:
    """Replaces NaN and the infinities, by default with 0 and the largest finite numbers."""
    largest = x.dtype.normal_range[1]
    y = Select(Equal(x, x), x, constant(nan or 0, x.dtype))
    y = Select(Equal(x, math.inf), largest if posinf is None else posinf, y)
    return Select(Equal(x, -math.inf), -largest if neginf is None else neginf, y)
