"""Elementwise composites: activations, their gradients, and operators of many operands."""

import math
from dataclasses import replace
from functools import reduce

from gkviewer.ir.types import TupleType, compatible
from gkviewer.ops.composite import composite, in_full_precision
from gkviewer.ops.elementwise import (
    Abs,
    Add,
    And,
    Equal,
    Erf,
    Exp,
    Expm1,
    Greater,
    Identity,
    Less,
    LessOrEqual,
    Log1p,
    Maximum,
    Minimum,
    Not,
    Or,
    ReLU,
    Select,
    Sigmoid,
    Square,
    Tanh,
)
from gkviewer.ops.operator import Expr, Operator
from gkviewer.ops.structure import TupleGetItem
from gkviewer.support.errors import IllTyped

_GELU_SCALE = math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715


def _folded(combine: Operator, terms: list[Expr] | tuple[Expr, ...]) -> Expr:
    return reduce(combine, terms) if len(terms) > 1 else Identity(terms[0])


@composite("AddN")
def AddN(terms: Expr, *, broadcast: bool = True) -> Expr:
    """MindSpore's does not broadcast."""
    if not isinstance(terms.type, TupleType) or not terms.type.items:
        raise IllTyped(f"needs a tuple of tensors, not {terms.type}")
    items = [TupleGetItem(terms, index=index) for index in range(len(terms.type.items))]
    if not broadcast and not all(
        compatible(replace(item.tensor, dtype=items[0].dtype), items[0].type) for item in items
    ):
        raise IllTyped(f"needs terms of one shape, not {terms.type}")
    return _folded(Add, items)


# MindSpore's arithmetic on numbers that are not tensors.
ScalarAdd = composite("ScalarAdd", commutative=True)(lambda x, y: Add(x, y))
ScalarMul = composite("ScalarMul", commutative=True)(lambda x, y: x * y)


Sum = composite("Sum")(lambda *terms: _folded(Add, terms))
Mean = composite("Mean")(lambda *terms: _folded(Add, terms) / len(terms))
Max = composite("Max")(lambda *terms: _folded(Maximum, terms))
Min = composite("Min")(lambda *terms: _folded(Minimum, terms))


@composite("Clip")
def Clip(x: Expr, low: Expr, high: Expr) -> Expr:
    return Minimum(Maximum(x, low), high)


@composite("Clamp")
def Clamp(x: Expr, *, low: float | None = None, high: float | None = None) -> Expr:
    """Clip, between fixed numbers. Either may be left out."""
    raised = Identity(x) if low is None else Maximum(x, low)
    return raised if high is None else Minimum(raised, high)


@composite("NotEqual", commutative=True)
def NotEqual(x: Expr, y: Expr) -> Expr:
    return Not(Equal(x, y))


@composite("IsNaN")
def IsNaN(x: Expr) -> Expr:
    return Not(Equal(x, x))


@composite("IsInf")
def IsInf(x: Expr, *, detect_negative: bool = True, detect_positive: bool = True) -> Expr:
    # Nothing equals NaN, which thus stands for a sign that is not wanted.
    return Or(Equal(x, -math.inf if detect_negative else math.nan), Equal(x, math.inf if detect_positive else math.nan))


@composite("LeakyRelu")
@in_full_precision
def LeakyRelu(x: Expr, *, alpha: float = 0.01) -> Expr:
    return Select(Less(x, 0), alpha * x, x)


@composite("PRelu")
def PRelu(x: Expr, slope: Expr) -> Expr:
    return Select(Less(x, 0), slope * x, x)


@composite("Elu")
@in_full_precision
def Elu(x: Expr, *, alpha: float = 1.0) -> Expr:
    return Select(Less(x, 0), alpha * Expm1(x), x)


def _hard_sigmoid(x: Expr, alpha: float, beta: float) -> Expr:
    return Minimum(Maximum(alpha * x + beta, 0), 1)


@composite("HardSigmoid")
@in_full_precision
def HardSigmoid(x: Expr, *, alpha: float = 0.2, beta: float = 0.5) -> Expr:
    return _hard_sigmoid(x, alpha, beta)


@composite("HardSwish")
@in_full_precision
def HardSwish(x: Expr) -> Expr:
    return x * _hard_sigmoid(x, 1 / 6, 0.5)


@composite("Softplus")
@in_full_precision
def Softplus(x: Expr) -> Expr:
    return ReLU(x) + Log1p(Exp(-Abs(x)))  # log(1 + exp(x)) would overflow


def _gelu_tanh(x: Expr) -> Expr:
    return Tanh(_GELU_SCALE * (x + _GELU_CUBIC * Square(x) * x))


@composite("GeLU")
@in_full_precision
def GeLU(x: Expr, *, exact: bool = False) -> Expr:
    return 0.5 * x * (1 + (Erf(x * math.sqrt(0.5)) if exact else _gelu_tanh(x)))


@composite("GeLUGrad")
@in_full_precision
def GeLUGrad(dy: Expr, x: Expr, y: Expr) -> Expr:
    t = _gelu_tanh(x)
    slope = _GELU_SCALE * (1 + 3 * _GELU_CUBIC * Square(x))
    return dy * 0.5 * (1 + t + x * (1 - Square(t)) * slope)


@composite("ReluGrad")
def ReluGrad(dy: Expr, y: Expr) -> Expr:
    return Select(Greater(y, 0), dy, 0)


@composite("TanhGrad")
@in_full_precision
def TanhGrad(y: Expr, dy: Expr) -> Expr:
    return dy * (1 - Square(y))


@composite("SigmoidGrad")
@in_full_precision
def SigmoidGrad(y: Expr, dy: Expr) -> Expr:
    return dy * y * (1 - y)


@composite("ReLU6")
def ReLU6(x: Expr) -> Expr:
    return Minimum(ReLU(x), 6)


@composite("ReLU6Grad")
def ReLU6Grad(dy: Expr, x: Expr) -> Expr:
    return Select(And(Greater(x, 0), LessOrEqual(x, 6)), dy, 0)


@composite("SiLU")
@in_full_precision
def SiLU(x: Expr) -> Expr:
    return x * Sigmoid(x)


@composite("SiLUGrad")
@in_full_precision
def SiLUGrad(dy: Expr, x: Expr) -> Expr:
    gate = Sigmoid(x)
    return dy * gate * (1 + x * (1 - gate))


@composite("SqrtGrad")
@in_full_precision
def SqrtGrad(y: Expr, dy: Expr) -> Expr:
    return dy / (2 * y)


@composite("RsqrtGrad")
@in_full_precision
def RsqrtGrad(y: Expr, dy: Expr) -> Expr:
    return -0.5 * dy * Square(y) * y
