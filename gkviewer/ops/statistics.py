"""Reductions that take a few primitives: extremes with their positions, norms, deviations, and tests of all or any."""

import math
from collections.abc import Sequence

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import Abs, Equal, Less, Maximum, Not, Pow, Select, Sign, Sqrt, Square
from gkviewer.ops.indexing import ArgMax, ArgMin
from gkviewer.ops.layout import ExpandDims, Reshape
from gkviewer.ops.matrices import pairwise_differences
from gkviewer.ops.nn.layers import element_count, mean
from gkviewer.ops.operator import Expr
from gkviewer.ops.reductions import ReduceMax, ReduceMin, ReduceSum
from gkviewer.ops.shapes import without_axes


@composite("ReduceAll", partial_type=without_axes)
def ReduceAll(x: Expr, *, axes: Sequence[int] | None = None, keepdims: bool = False) -> Expr:
    return ReduceMin(converted(x, DType.BOOL), axes=axes, keepdims=keepdims)


@composite("ReduceAny", partial_type=without_axes)
def ReduceAny(x: Expr, *, axes: Sequence[int] | None = None, keepdims: bool = False) -> Expr:
    return ReduceMax(converted(x, DType.BOOL), axes=axes, keepdims=keepdims)


@composite("Extreme")
def Extreme(
    x: Expr, *, axis: int, largest: bool, keepdims: bool = False, position_first: bool = False
) -> tuple[Expr, Expr]:
    """The maximum or minimum along an axis, and the first position that has it."""
    value = (ReduceMax if largest else ReduceMin)(x, axes=[axis], keepdims=keepdims)
    position = (ArgMax if largest else ArgMin)(x, axis=axis, keepdims=keepdims)
    return (position, value) if position_first else (value, position)


@composite("ReduceStd")
@in_full_precision
def ReduceStd(
    x: Expr, *, axes: Sequence[int] | None = None, correction: int = 0, keepdims: bool = False
) -> tuple[Expr, Expr]:
    """The standard deviation and the mean. The squares are divided by their number less `correction`."""
    squares = ReduceSum(Square(x - mean(x, axes)), axes=axes, keepdims=keepdims)
    return Sqrt(squares / (element_count(x, axes, keepdims) - correction)), mean(x, axes, keepdims)


def _norm(x: Expr, p: float, axes: Sequence[int] | None, keepdims: bool) -> Expr:
    if math.isinf(p):
        return (ReduceMax if p > 0 else ReduceMin)(Abs(x), axes=axes, keepdims=keepdims)
    if p == 0:
        return ReduceSum(converted(Not(Equal(x, 0)), x.dtype), axes=axes, keepdims=keepdims)
    if p == 1:
        return ReduceSum(Abs(x), axes=axes, keepdims=keepdims)
    if p == 2:
        return Sqrt(ReduceSum(Square(x), axes=axes, keepdims=keepdims))
    return Pow(ReduceSum(Pow(Abs(x), p), axes=axes, keepdims=keepdims), 1 / p)


@composite("LpNorm", partial_type=without_axes)
@in_full_precision
def LpNorm(
    x: Expr, *, p: float = 2.0, axes: Sequence[int] | None = None, keepdims: bool = False, floor: float = 0.0
) -> Expr:
    """The p-norm, raised to `floor` where it is less."""
    norm = _norm(x, p, axes, keepdims)
    return Maximum(norm, floor) if floor else norm


def _floored_length(x: Expr, axes: Sequence[int], epsilon: float) -> Expr:
    return Sqrt(Maximum(ReduceSum(Square(x), axes=axes, keepdims=True), epsilon))


@composite("L2Normalize")
@in_full_precision
def L2Normalize(x: Expr, *, axes: Sequence[int] = (0,), epsilon: float = 1e-4) -> Expr:
    return x / _floored_length(x, axes, epsilon)


@composite("L2NormalizeGrad")
@in_full_precision
def L2NormalizeGrad(x: Expr, y: Expr, dy: Expr, *, axes: Sequence[int] = (0,), epsilon: float = 1e-4) -> Expr:
    return (dy - y * ReduceSum(y * dy, axes=axes, keepdims=True)) / _floored_length(x, axes, epsilon)


@composite("Cdist")
@in_full_precision
def Cdist(a: Expr, b: Expr, *, p: float = 2.0) -> Expr:
    """The distance from each row of a to each row of b."""
    return _norm(pairwise_differences(a, b), p, [-1], keepdims=False)


@composite("CdistGrad")
@in_full_precision
def CdistGrad(dy: Expr, a: Expr, b: Expr, distances: Expr, *, p: float = 2.0) -> Expr:
    """The gradient for a."""
    differences = pairwise_differences(a, b)
    distances = ExpandDims(distances, axes=[-1])
    if math.isinf(p):
        shares = converted(Equal(Abs(differences), distances), a.dtype)
    else:
        shares = Select(Equal(differences, 0), 0, Pow(Abs(differences) / distances, p - 1))
    slopes = Sign(differences) * shares if p else differences * 0
    return ReduceSum(ExpandDims(dy, axes=[-1]) * slopes, axes=[-2])


def _summed_to(x: Expr, like: Expr) -> Expr:
    """The gradient of broadcasting `like` to x's shape."""
    added = x.rank - like.rank
    axes = [axis for axis in range(x.rank) if axis < added or like.dims[axis - added] != x.dims[axis]]
    return Reshape(ReduceSum(x, axes=axes), shape=like.dims)


@composite("MaximumGrad")
def MaximumGrad(x: Expr, y: Expr, dy: Expr) -> tuple[Expr, Expr]:
    """The gradients for x and y. Where they are equal, each gets half."""
    shares = Select(Equal(x, y), dy / 2, dy)
    return _summed_to(Select(Less(x, y), 0, shares), x), _summed_to(Select(Less(y, x), 0, shares), y)


@composite("ClipByNorm", positive_inputs=(1,))
@in_full_precision
def ClipByNorm(x: Expr, limit: Expr, *, axes: Sequence[int] | None = None) -> Expr:
    return x * limit / Maximum(_norm(x, 2, axes or None, keepdims=True), limit)
