"""Elementwise composites: activations, and operators of many operands."""

import math
from dataclasses import replace
from functools import reduce

from gkviewer.ir.types import TupleType, compatible
from gkviewer.ops.composite import composite, in_full_precision
from gkviewer.ops.elementwise import (
    Abs,
    Add,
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
from gkviewer.ops.joining import Split
from gkviewer.ops.layout import Reshape
from gkviewer.ops.nn.layers import along
from gkviewer.ops.operator import Expr, Operator
from gkviewer.ops.structure import TupleGetItem
from gkviewer.support.errors import IllTyped

GELU_SCALE = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715
FAST_GELU_SLOPE = 1.702
SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772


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


@composite("ScaledSoftplus")
@in_full_precision
def ScaledSoftplus(x: Expr, *, beta: float = 1.0, threshold: float = 20.0) -> Expr:
    """PyTorch's Softplus, which is x itself past the threshold."""
    return Select(Greater(x * beta, threshold), x, Softplus(x * beta) / beta)


def gelu_tanh(x: Expr) -> Expr:
    return Tanh(GELU_SCALE * (x + GELU_CUBIC * Square(x) * x))


@composite("GeLU")
@in_full_precision
def GeLU(x: Expr, *, exact: bool = False) -> Expr:
    return 0.5 * x * (1 + (Erf(x * math.sqrt(0.5)) if exact else gelu_tanh(x)))


@composite("ReLU6")
def ReLU6(x: Expr) -> Expr:
    return Minimum(ReLU(x), 6)


@composite("SiLU")
@in_full_precision
def SiLU(x: Expr) -> Expr:
    return x * Sigmoid(x)


@composite("FastGeLU")
@in_full_precision
def FastGeLU(x: Expr) -> Expr:
    return x * Sigmoid(FAST_GELU_SLOPE * x)


@composite("Celu")
@in_full_precision
def Celu(x: Expr, *, alpha: float = 1.0) -> Expr:
    return Select(Less(x, 0), alpha * Expm1(x / alpha), x)


@composite("Selu")
@in_full_precision
def Selu(x: Expr, *, alpha: float = SELU_ALPHA, gamma: float = SELU_SCALE) -> Expr:
    return gamma * Select(Less(x, 0), alpha * Expm1(x), x)


@composite("Mish")
@in_full_precision
def Mish(x: Expr) -> Expr:
    return x * Tanh(Softplus(x))


@composite("Softsign")
@in_full_precision
def Softsign(x: Expr) -> Expr:
    return x / (1 + Abs(x))


@composite("HardShrink")
def HardShrink(x: Expr, *, lambd: float = 0.5) -> Expr:
    return Select(LessOrEqual(Abs(x), lambd), 0, x)


@composite("SoftShrink")
@in_full_precision
def SoftShrink(x: Expr, *, lambd: float = 0.5) -> Expr:
    return x - Minimum(Maximum(x, -lambd), lambd)


@composite("GLU")
@in_full_precision
def GLU(x: Expr, *, axis: int = -1) -> Expr:
    """The first half of an axis, gated by the second."""
    values, gates = halves(x, axis)
    return values * Sigmoid(gates)


def halves(x: Expr, axis: int) -> tuple[Expr, Expr]:
    if x.dims[axis] % 2:
        raise IllTyped(f"cannot halve axis {axis} of {x.type}")
    parts = Split(x, parts=2, axis=axis)
    return TupleGetItem(parts, index=0), TupleGetItem(parts, index=1)


@composite("ChannelPRelu")
def ChannelPRelu(x: Expr, slopes: Expr) -> Expr:
    """PRelu with a slope for each channel, which is axis 1, or one for all."""
    return Select(Less(x, 0), slopes_of_channels(slopes, x) * x, x)


def slopes_of_channels(slopes: Expr, x: Expr) -> Expr:
    return along(slopes, 1, x) if x.rank > 1 else Reshape(slopes, shape=[])
