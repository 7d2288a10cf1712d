"""Composite operators of networks: means and norms, biases, dense layers, softmax and losses."""

import math
from collections.abc import Callable, Sequence

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import Abs, Cast, Equal, Exp, Log, Log1p, Select, Sqrt, Square
from gkviewer.ops.indexing import indexed_axis, positions_along
from gkviewer.ops.layout import ExpandDims
from gkviewer.ops.operator import Expr, Indices, Operator, constant
from gkviewer.ops.reductions import MatMul, ReduceMax, ReduceSum
from gkviewer.ops.shapes import axes_in, axis_in, without_axes
from gkviewer.support.errors import IllTyped


def filled_like(x: Expr, value: float) -> Expr:
    """A tensor of x's type, also where its size is not known yet."""
    if x.tensor.is_static:
        return constant(value, x.dtype, x.shape)
    return Select(Equal(x, x), constant(value, x.dtype), constant(value, x.dtype))


def element_count(x: Expr, axes: Sequence[int] | None, keepdims: bool = True) -> Expr | int:
    """How many elements a reduction over `axes` combines. It is counted at run time if the sizes are not known."""
    sizes = [x.shape[axis] for axis in axes_in(axes, x.rank)]
    known = [size for size in sizes if isinstance(size, int)]
    return math.prod(known) if len(known) == len(sizes) else ReduceSum(filled_like(x, 1), axes=axes, keepdims=keepdims)


def mean(x: Expr, axes: Sequence[int] | None, keepdims: bool = True) -> Expr:
    return ReduceSum(x, axes=axes, keepdims=keepdims) / element_count(x, axes, keepdims)


def axes_from(axis: int, x: Expr) -> tuple[int, ...]:
    return tuple(range(axis_in(axis, x.rank), x.rank))


def along(vector: Expr, axis: int, x: Expr) -> Expr:
    """A vector, shaped to broadcast along one axis of x."""
    trailing = len(axes_from(axis, x)) - 1
    return ExpandDims(vector, axes=[*range(1, 1 + trailing)]) if trailing else vector


def _shifted(x: Expr, axes: Sequence[int]) -> Expr:
    return x - ReduceMax(x, axes=axes, keepdims=True)


@composite("ReduceMean", partial_type=without_axes, keeps_sign=True)
@in_full_precision
def ReduceMean(x: Expr, *, axes: Sequence[int] | None = None, keepdims: bool = False) -> Expr:
    return mean(x, axes, keepdims)


def _norm(name: str, before: Operator, after: Callable[[Expr], Expr] = lambda total: total) -> Operator:
    @composite(name, partial_type=without_axes)
    @in_full_precision
    def expand(x: Expr, *, axes: Sequence[int] | None = None, keepdims: bool = False) -> Expr:
        return after(ReduceSum(before(x), axes=axes, keepdims=keepdims))

    return expand


def _root(total: Expr) -> Expr:
    return Sqrt(total) if total.dtype.is_float else converted(Sqrt(converted(total, DType.F64)), total.dtype)


ReduceL1 = _norm("ReduceL1", Abs)
ReduceL2 = _norm("ReduceL2", Square, _root)
ReduceSumSquare = _norm("ReduceSumSquare", Square)


@composite("CastLike")
def CastLike(x: Expr, like: Expr) -> Expr:
    """Casts x to the dtype of `like`, for where only a run will tell that dtype."""
    return Cast(x, to=like.dtype)


@composite("ZerosLike")
def ZerosLike(x: Expr) -> Expr:
    return filled_like(x, 0)


@composite("OnesLike")
def OnesLike(x: Expr) -> Expr:
    return filled_like(x, 1)


@composite("BiasAdd")
def BiasAdd(x: Expr, bias: Expr, *, axis: int = 1) -> Expr:
    return x + along(bias, axis, x)


@composite("BiasAddGrad")
def BiasAddGrad(dy: Expr, *, axis: int = 1) -> Expr:
    return ReduceSum(dy, axes=[other for other in range(dy.rank) if other != axis_in(axis, dy.rank)])


@composite("Gemm")
def Gemm(
    a: Expr,
    b: Expr,
    *c: Expr,
    alpha: float = 1.0,
    beta: float = 1.0,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Expr:
    if b.rank != 2:
        raise IllTyped(f"needs a matrix on the right, not {b.type}")

    def scaled(x: Expr, factor: float) -> Expr:
        working = x.dtype.widened if x.dtype.is_float else DType.F64
        return x if factor == 1 else converted(x, working) * factor

    product = scaled(MatMul(a, b, transpose_a=transpose_a and a.rank > 1, transpose_b=transpose_b), alpha)
    return converted(product + scaled(c[0], beta) if c and beta else product, a.dtype)


def softmax(x: Expr, axes: Sequence[int]) -> Expr:
    """In x's own dtype at each step, as ONNX defines it. A row so long that its sum may overflow is widened."""
    exponentials = Exp(_shifted(x, axes))
    count = element_count(x, axes)
    if not isinstance(count, int) or count > exponentials.dtype.normal_range[1]:
        exponentials = converted(exponentials, x.dtype.widened)
    return converted(exponentials / ReduceSum(exponentials, axes=axes, keepdims=True), x.dtype)


def log_softmax(x: Expr, axes: Sequence[int]) -> Expr:
    shifted = _shifted(x, axes)
    # The largest term is 1. Summed with it, the others would be lost when they are tiny, and they are the result.
    is_top = Equal(shifted, 0)
    ties = ReduceSum(converted(is_top, x.dtype), axes=axes, keepdims=True) - 1
    return shifted - Log1p(ReduceSum(Select(is_top, 0, Exp(shifted)), axes=axes, keepdims=True) + ties)


@composite("Softmax")
def Softmax(x: Expr, *, axes: Sequence[int] = (-1,), onwards: bool = False) -> Expr:
    """With `onwards`, over every axis from the given one on, as in ONNX before opset 13."""
    return softmax(x, axes_from(axes[0], x) if onwards else axes)


@composite("LogSoftmax")
@in_full_precision
def LogSoftmax(x: Expr, *, axes: Sequence[int] = (-1,), onwards: bool = False) -> Expr:
    return log_softmax(x, axes_from(axes[0], x) if onwards else axes)


@composite("SoftmaxGrad")
@in_full_precision
def SoftmaxGrad(dy: Expr, y: Expr, *, axes: Sequence[int] = (-1,)) -> Expr:
    return y * (dy - ReduceSum(dy * y, axes=axes, keepdims=True))


@composite("LogSoftmaxGrad")
@in_full_precision
def LogSoftmaxGrad(y: Expr, dy: Expr, *, axes: Sequence[int] = (-1,)) -> Expr:
    return dy - Exp(y) * ReduceSum(dy, axes=axes, keepdims=True)


@composite("SoftmaxCrossEntropy")
@in_full_precision
def SoftmaxCrossEntropy(logits: Expr, labels: Expr) -> tuple[Expr, Expr]:
    """Each row's loss, and its gradient."""
    shifted = _shifted(logits, [-1])
    exponentials = Exp(shifted)
    total = ReduceSum(exponentials, axes=[-1], keepdims=True)
    return ReduceSum(labels * (Log(total) - shifted), axes=[-1]), exponentials / total - labels


@composite("SparseSoftmaxCrossEntropy", indices=Indices(indexed_axis, counts_from_end=False))
@in_full_precision
def SparseSoftmaxCrossEntropy(logits: Expr, labels: Expr, *, gradient: bool = False, sens: float = 1.0) -> Expr:
    """The mean loss over the rows, or its gradient."""
    chosen = Equal(positions_along(logits, 1), ExpandDims(labels, axes=[1]))
    if gradient:
        return (softmax(logits, [1]) - converted(chosen, logits.dtype)) * (sens / logits.dims[0])
    return -mean(ReduceSum(Select(chosen, log_softmax(logits, [1]), 0), axes=[1]), None, keepdims=False)
