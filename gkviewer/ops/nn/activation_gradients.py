"""The gradients of activations. Each takes its inputs in MindSpore's order."""

from gkviewer.ops.composite import composite, in_full_precision
from gkviewer.ops.elementwise import Abs, And, Greater, Less, LessOrEqual, Select, Sigmoid, Square
from gkviewer.ops.joining import Concat
from gkviewer.ops.layout import Reshape
from gkviewer.ops.nn.activations import (
    FAST_GELU_SLOPE,
    GELU_CUBIC,
    GELU_SCALE,
    SELU_ALPHA,
    SELU_SCALE,
    gelu_tanh,
    halves,
    slopes_of_channels,
)
from gkviewer.ops.operator import Expr
from gkviewer.ops.reductions import ReduceSum


@composite("GeLUGrad")
@in_full_precision
def GeLUGrad(dy: Expr, x: Expr, y: Expr) -> Expr:
    t = gelu_tanh(x)
    slope = GELU_SCALE * (1 + 3 * GELU_CUBIC * Square(x))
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


@composite("ReLU6Grad")
def ReLU6Grad(dy: Expr, x: Expr) -> Expr:
    return Select(And(Greater(x, 0), LessOrEqual(x, 6)), dy, 0)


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


@composite("FastGeLUGrad")
@in_full_precision
def FastGeLUGrad(dy: Expr, x: Expr) -> Expr:
    return SiLUGrad(dy, FAST_GELU_SLOPE * x)


@composite("EluGrad")
@in_full_precision
def EluGrad(dy: Expr, y: Expr) -> Expr:
    """For an alpha of 1."""
    return Select(Less(y, 0), dy * (y + 1), dy)


@composite("SeluGrad")
@in_full_precision
def SeluGrad(dy: Expr, y: Expr) -> Expr:
    return dy * Select(Less(y, 0), y + SELU_SCALE * SELU_ALPHA, SELU_SCALE)


@composite("SoftplusGrad")
@in_full_precision
def SoftplusGrad(dy: Expr, x: Expr) -> Expr:
    return dy * Sigmoid(x)


@composite("HSigmoidGrad")
@in_full_precision
def HSigmoidGrad(dy: Expr, x: Expr) -> Expr:
    return Select(Less(Abs(x), 3), dy / 6, 0)


@composite("HSwishGrad")
@in_full_precision
def HSwishGrad(dy: Expr, x: Expr) -> Expr:
    return Select(LessOrEqual(x, -3), 0, Select(Less(x, 3), dy * (x / 3 + 0.5), dy))


@composite("ShrinkGrad")
def ShrinkGrad(dy: Expr, x: Expr, *, lambd: float = 0.5) -> Expr:
    """Of HardShrink and of SoftShrink."""
    return Select(LessOrEqual(Abs(x), lambd), 0, dy)


@composite("GLUGrad")
@in_full_precision
def GLUGrad(dy: Expr, x: Expr, *, axis: int = -1) -> Expr:
    values, gates = halves(x, axis)
    opening = Sigmoid(gates)
    return Concat(dy * opening, dy * values * opening * (1 - opening), axis=axis)


@composite("ChannelPReluGrad")
@in_full_precision
def ChannelPReluGrad(dy: Expr, x: Expr, slopes: Expr) -> tuple[Expr, Expr]:
    """The gradients for x and for the slopes."""
    is_sloped = LessOrEqual(x, 0)
    is_shared = slopes.tensor.size == 1
    axes = [axis for axis in range(x.rank) if is_shared or axis != 1]
    dslopes = ReduceSum(Select(is_sloped, dy * x, 0), axes=axes)
    return Select(is_sloped, dy * slopes_of_channels(slopes, x), dy), Reshape(dslopes, shape=slopes.dims)
