"""Trigonometric, hyperbolic, error and gamma functions, and the gradients that have operators of their own."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gkviewer.ir.types import Array
from gkviewer.ops.composite import composite, in_full_precision
from gkviewer.ops.elementwise import (
    Abs,
    And,
    Equal,
    Erf,
    Exp,
    Floor,
    Greater,
    Less,
    LessOrEqual,
    Log,
    Log1p,
    Maximum,
    Minimum,
    Or,
    Round,
    Rsqrt,
    Select,
    Sign,
    Sin,
    Sqrt,
    Square,
    elementwise,
)
from gkviewer.ops.operator import Expr, Operator


def _of_c_library(name: str, numpy: Callable[..., Any], **traits: Any) -> Operator:
    """A function of one float, which C and CUDA call by the same name in lower case."""
    return elementwise(name, numpy, f"{name.lower()}({{0}})", accepts="floats", instructions=30, **traits)


def _erfc(x: Array) -> Any:
    return np.vectorize(math.erfc, otypes=[x.dtype])(x)


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # at a pole, or past the largest float
        return math.inf


Tan = _of_c_library("Tan", np.tan)
Asin = _of_c_library("Asin", np.arcsin, positive_inputs=(0,))
Acos = _of_c_library("Acos", np.arccos, positive_inputs=(0,))
Atan = _of_c_library("Atan", np.arctan, smooth=True)
Sinh = _of_c_library("Sinh", np.sinh)
Cosh = _of_c_library("Cosh", np.cosh)
Asinh = _of_c_library("Asinh", np.arcsinh, smooth=True)
Acosh = _of_c_library("Acosh", np.arccosh)
Atanh = _of_c_library("Atanh", np.arctanh, positive_inputs=(0,))
Erfc = _of_c_library("Erfc", _erfc)
Lgamma = _of_c_library("Lgamma", lambda x: np.vectorize(_log_gamma, otypes=[x.dtype])(x), positive_inputs=(0,))
Atan2 = elementwise("Atan2", np.arctan2, "atan2({0}, {1})", accepts="floats", instructions=40)


@composite("Sinc")
@in_full_precision
def Sinc(x: Expr) -> Expr:
    return Select(Equal(x, 0), 1, Sin(math.pi * x) / (math.pi * x))


@composite("Logit", positive_inputs=(0,))
@in_full_precision
def Logit(x: Expr, *, epsilon: float = -1.0) -> Expr:
    """The inverse of Sigmoid. Unless `epsilon` is negative, x is first kept that far from 0 and 1."""
    if epsilon >= 0:
        x = Minimum(Maximum(x, epsilon), 1 - epsilon)
    return Log(x / (1 - x))


@composite("LogitGrad", positive_inputs=(1,))
@in_full_precision
def LogitGrad(dy: Expr, x: Expr, *, epsilon: float = -1.0) -> Expr:
    margin = max(epsilon, 0)
    is_outside = Or(Less(x, margin), Greater(x, 1 - margin))
    return Select(is_outside, 0 if epsilon >= 0 else math.nan, dy / (x * (1 - x)))


@composite("Erfinv", positive_inputs=(0,))
@in_full_precision
def Erfinv(x: Expr) -> Expr:
    """Winitzki's approximation, refined by Newton's method."""
    size = Abs(x)
    logarithm = Log1p(-size) + Log1p(size)
    middle = 2 / (math.pi * 0.147) + logarithm / 2
    y = Sqrt(Maximum(Sqrt(Square(middle) - logarithm / 0.147) - middle, 0))
    for _ in range(3):
        excess = Select(Less(size, 0.5), Erf(y) - size, (1 - size) - Erfc(y))
        y = y - excess * Exp(Square(y)) * (math.sqrt(math.pi) / 2)
    return Sign(x) * Select(Equal(size, 1), math.inf, y)


_DIGAMMA_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
_DIGAMMA_SHIFT = 10


@composite("Digamma", positive_inputs=(0,))
@in_full_precision
def Digamma(x: Expr) -> Expr:
    """The derivative of Lgamma. x is reflected if it is negative, and moved up to where the asymptotic series holds."""
    is_reflected = LessOrEqual(x, 0)
    start = Select(is_reflected, 1 - x, x)
    far = start + _DIGAMMA_SHIFT
    inverse_square = 1 / Square(far)
    series = _DIGAMMA_SERIES[0] * inverse_square
    for coefficient in _DIGAMMA_SERIES[1:]:
        series = (series + coefficient) * inverse_square
    y = Log(far) - 0.5 / far - series
    for step in range(_DIGAMMA_SHIFT):
        y = y - 1 / (start + step)
    reflected = y - math.pi / Tan(math.pi * (x - Round(x)))
    is_pole = And(Less(x, 0), Equal(x, Floor(x)))
    return Select(is_pole, math.nan, Select(is_reflected, reflected, y))


@composite("AsinGrad", positive_inputs=(0,))
@in_full_precision
def AsinGrad(x: Expr, dy: Expr) -> Expr:
    return dy * Rsqrt(1 - Square(x))


@composite("AcosGrad", positive_inputs=(0,))
@in_full_precision
def AcosGrad(x: Expr, dy: Expr) -> Expr:
    return -dy * Rsqrt(1 - Square(x))


@composite("AtanGrad")
@in_full_precision
def AtanGrad(x: Expr, dy: Expr) -> Expr:
    return dy / (1 + Square(x))


@composite("AsinhGrad")
@in_full_precision
def AsinhGrad(y: Expr, dy: Expr) -> Expr:
    return dy / Cosh(y)


@composite("AcoshGrad")
@in_full_precision
def AcoshGrad(y: Expr, dy: Expr) -> Expr:
    return dy / Sinh(y)
