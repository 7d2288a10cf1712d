"""Composite operators of networks: means, biases, activations, normalisation and losses."""

import math
from collections.abc import Sequence
from functools import reduce

from gkviewer.errors import IllTyped
from gkviewer.ir.types import TupleType
from gkviewer.ops.composite import composite, in_full_precision
from gkviewer.ops.elementwise import Add, Equal, Exp, Greater, Identity, Log, Rsqrt, Select, Square, Tanh
from gkviewer.ops.layout import ExpandDims
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.reductions import ReduceMax, ReduceSum
from gkviewer.ops.shapes import axes_in, axis_in
from gkviewer.ops.structure import TupleGetItem

_GELU_SCALE = math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715


def filled_like(x: Expr, value: float) -> Expr:
    """A tensor of x's type, also where its size is not known yet."""
    if x.tensor.is_static:
        return constant(value, x.dtype, x.shape)
    return Select(Equal(x, x), constant(value, x.dtype), constant(value, x.dtype))


def mean(x: Expr, axes: Sequence[int] | None, keepdims: bool = True) -> Expr:
    sizes = [x.shape[axis] for axis in axes_in(axes, x.tensor.rank)]
    known = [size for size in sizes if isinstance(size, int)]
    total = ReduceSum(x, axes=axes, keepdims=keepdims)
    if len(known) == len(sizes):
        return total / math.prod(known)
    return total / ReduceSum(filled_like(x, 1), axes=axes, keepdims=keepdims)


def _from(axis: int, x: Expr) -> tuple[int, ...]:
    return tuple(range(axis_in(axis, x.tensor.rank), x.tensor.rank))


def _shifted(x: Expr, axes: Sequence[int]) -> Expr:
    return x - ReduceMax(x, axes=axes, keepdims=True)


@composite("ReduceMean")
@in_full_precision
def ReduceMean(x: Expr, *, axes: Sequence[int] | None = None, keepdims: bool = False) -> Expr:
    return mean(x, axes, keepdims)


@composite("ZerosLike")
def ZerosLike(x: Expr) -> Expr:
    return filled_like(x, 0)


@composite("OnesLike")
def OnesLike(x: Expr) -> Expr:
    return filled_like(x, 1)


@composite("AddN")
def AddN(terms: Expr) -> Expr:
    if not isinstance(terms.type, TupleType) or not terms.type.items:
        raise IllTyped(f"needs a tuple of tensors, not {terms.type}")
    items = [TupleGetItem(terms, index=index) for index in range(len(terms.type.items))]
    return reduce(Add, items) if len(items) > 1 else Identity(items[0])


@composite("BiasAdd")
def BiasAdd(x: Expr, bias: Expr, *, axis: int = 1) -> Expr:
    trailing = len(_from(axis, x)) - 1
    return x + (ExpandDims(bias, axes=[*range(1, 1 + trailing)]) if trailing else bias)


@composite("BiasAddGrad")
def BiasAddGrad(dy: Expr, *, axis: int = 1) -> Expr:
    rank = dy.tensor.rank
    return ReduceSum(dy, axes=[other for other in range(rank) if other != axis_in(axis, rank)])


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


def _gelu_tanh(x: Expr) -> Expr:
    return Tanh(_GELU_SCALE * (x + _GELU_CUBIC * Square(x) * x))


@composite("GeLU")
@in_full_precision
def GeLU(x: Expr) -> Expr:
    return 0.5 * x * (1 + _gelu_tanh(x))


@composite("GeLUGrad")
@in_full_precision
def GeLUGrad(dy: Expr, x: Expr, y: Expr) -> Expr:
    t = _gelu_tanh(x)
    slope = _GELU_SCALE * (1 + 3 * _GELU_CUBIC * Square(x))
    return dy * 0.5 * (1 + t + x * (1 - Square(t)) * slope)


@composite("Softmax")
@in_full_precision
def Softmax(x: Expr, *, axes: Sequence[int] = (-1,)) -> Expr:
    exponentials = Exp(_shifted(x, axes))
    return exponentials / ReduceSum(exponentials, axes=axes, keepdims=True)


@composite("SoftmaxGrad")
@in_full_precision
def SoftmaxGrad(dy: Expr, y: Expr, *, axes: Sequence[int] = (-1,)) -> Expr:
    return y * (dy - ReduceSum(dy * y, axes=axes, keepdims=True))


@composite("SoftmaxCrossEntropy")
@in_full_precision
def SoftmaxCrossEntropy(logits: Expr, labels: Expr) -> tuple[Expr, Expr]:
    """Each row's loss, and its gradient."""
    shifted = _shifted(logits, [-1])
    exponentials = Exp(shifted)
    total = ReduceSum(exponentials, axes=[-1], keepdims=True)
    return ReduceSum(labels * (Log(total) - shifted), axes=[-1]), exponentials / total - labels


@composite("LayerNorm")
@in_full_precision
def LayerNorm(x: Expr, gamma: Expr, beta: Expr, *, axis: int = -1, epsilon: float = 1e-7) -> tuple[Expr, ...]:
    """y, the mean and the variance, over the axes from `axis` on."""
    average = mean(x, _from(axis, x))
    centred = x - average
    variance = mean(Square(centred), _from(axis, x))
    return centred * Rsqrt(variance + epsilon) * gamma + beta, average, variance
