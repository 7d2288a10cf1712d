"""Reductions that take a few primitives: extremes with their positions, norms, deviations, and tests of all or any."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import (
    Abs,
    And,
    Equal,
    Exp,
    Less,
    LessOrEqual,
    Log,
    Maximum,
    Minimum,
    Not,
    Pow,
    Select,
    Sign,
    Sqrt,
    Square,
)
from gkviewer.ops.indexing import ArgMax, ArgMin, Gather, SegmentSum, positions
from gkviewer.ops.layout import ExpandDims, Reshape, Squeeze
from gkviewer.ops.matrices import pairwise_differences
from gkviewer.ops.nn.layers import element_count, mean
from gkviewer.ops.nn.pooling import AveragePool
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.reductions import ReduceMax, ReduceMin, ReduceSum
from gkviewer.ops.shapes import axes_in, axis_in, without_axes
from gkviewer.support.errors import IllTyped

_MAX_PAIRED_ROWS = 4096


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
    """As in MindSpore's kernel, `epsilon` is the floor of the length here, and of its square in L2Normalize."""
    return (dy - y * ReduceSum(y * dy, axes=axes, keepdims=True)) / _floored_length(x, axes, epsilon**2)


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


def _pairs(rows: int) -> tuple[Expr, Expr, Expr]:
    """As [rows, rows]: whether two rows differ, and the number of their pair. Then each pair's place in that square."""
    first, second = np.triu_indices(rows, 1)
    numbers = np.zeros((rows, rows), np.int64)
    numbers[first, second] = numbers[second, first] = np.arange(len(first))
    differ = Not(Equal(positions(rows, 1), positions(rows)))
    return differ, constant(Tensor.of(numbers)), constant(Tensor.of(first * rows + second))


def _row_count(x: Expr) -> int:
    if not 2 <= x.dims[-2] <= _MAX_PAIRED_ROWS:
        raise IllTyped(f"can pair 2 to {_MAX_PAIRED_ROWS:,} rows, not those of {x.type}")
    return x.dims[-2]


@composite("Pdist")
def Pdist(x: Expr, *, p: float = 2.0) -> Expr:
    """The distance between each pair of rows, once."""
    _, _, places = _pairs(_row_count(x))
    return Gather(Reshape(Cdist(x, x, p=p), shape=[*x.dims[:-2], -1]), places, axis=-1)


@composite("PdistGrad")
def PdistGrad(dy: Expr, x: Expr, distances: Expr, *, p: float = 2.0) -> Expr:
    differ, numbers, _ = _pairs(_row_count(x))
    for_each_pair = Select(differ, Gather(dy, numbers, axis=-1), 0)
    return CdistGrad(for_each_pair, x, x, Gather(distances, numbers, axis=-1), p=p)


@composite("Renorm")
@in_full_precision
def Renorm(x: Expr, *, p: float, axis: int, limit: float) -> Expr:
    """Scales down each slice along the axis whose norm is over the limit."""
    norms = _norm(x, p, [other for other in range(x.rank) if other != axis_in(axis, x.rank)], keepdims=True)
    return Select(Less(limit, norms), x * limit / (norms + 1e-7), x)


@composite("Histogram")
def Histogram(x: Expr, *, bins: int, low: float, high: float, dtype: str) -> Expr:
    """Counts in bins of equal width. If `low` is not below `high`, they span the values."""
    values = Reshape(converted(x, DType.F64), shape=[-1])
    start = constant(low, DType.F64) if low < high else ReduceMin(values)
    end = constant(high, DType.F64) if low < high else ReduceMax(values)
    shares = Select(Equal(start, end), 0.5, (values - start) / (end - start))
    is_inside = And(LessOrEqual(start, values), LessOrEqual(values, end))
    chosen = Select(is_inside, Minimum(converted(shares * bins, DType.I64), bins - 1), -1)
    return converted(SegmentSum(constant(1, DType.I32, values.dims), chosen, segments=bins), DType(dtype))


@composite("ReduceLogSum", partial_type=without_axes, positive_inputs=(0,))
@in_full_precision
def ReduceLogSum(x: Expr, *, axes: Sequence[int] | None = None, keepdims: bool = False) -> Expr:
    return Log(ReduceSum(x, axes=axes, keepdims=keepdims))


@composite("ReduceLogSumExp", partial_type=without_axes)
@in_full_precision
def ReduceLogSumExp(x: Expr, *, axes: Sequence[int] | None = None, keepdims: bool = False) -> Expr:
    top = ReduceMax(x, axes=axes, keepdims=True)
    shift = Select(Less(Abs(top), math.inf), top, 0)
    kept = Log(ReduceSum(Exp(x - shift), axes=axes, keepdims=True)) + shift
    return kept if keepdims else Squeeze(kept, axes=axes_in(axes, x.rank))


@composite("LpNormalization")
@in_full_precision
def LpNormalization(x: Expr, *, axis: int = -1, p: int = 2) -> Expr:
    norm = _norm(x, p, [axis], keepdims=True)
    return Select(Equal(norm, 0), 0, x / norm)


@composite("LpPool")
@in_full_precision
def LpPool(x: Expr, *, p: int = 2, **window: Any) -> Expr:
    """The p-norm of each window, which is given as for AveragePool."""
    return Pow(AveragePool(Pow(Abs(x), p), divisor=1, **window), 1 / p)
