"""Reductions, scans and sorting."""

from gkviewer import ops
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters.registry import converter, namesakes, same_as
from gkviewer.formats.mindspore.signatures import Count, Sizes
from gkviewer.ir.types import DType, TensorType, TupleType, as_tensor
from gkviewer.ops import OPERATORS
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr

namesakes("CumSum CumProd")
same_as(ops.CumLogSumExp, "CumulativeLogsumexp")


@converter("ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceAll ReduceAny")
def _reduce(x: Expr, axis: Sizes = (), keep_dims: bool = False, skip_mode: bool = False, *, node: NodeContext) -> Expr:
    """No axes means all of them, but with `skip_mode` it means none."""
    axes = axis if axis or skip_mode else None
    return node.call(OPERATORS[node.primitive], x, axes=axes, keepdims=bool(keep_dims))


def _in_result_dtype(x: Expr, node: NodeContext) -> Expr:
    are_typed = isinstance(x.type, TensorType) and isinstance(node.stated, TensorType)
    return converted(x, node.result.dtype) if are_typed else x


@converter("SumExt MeanExt ProdExt")
def _typed_reduce(
    x: Expr, axis: Sizes = (), keep_dims: bool = False, dtype: DType | None = None, *, node: NodeContext
) -> Expr:
    operator = OPERATORS[f"Reduce{node.primitive.removesuffix('Ext')}"]
    return node.call(operator, _in_result_dtype(x, node), axes=axis or None, keepdims=bool(keep_dims))


@converter("CumsumExt")
def _typed_cumsum(x: Expr, dim: int, dtype: DType | None = None, *, node: NodeContext) -> Expr:
    return ops.CumSum(_in_result_dtype(x, node), axis=dim)


@converter("Max Min")
def _extreme_of_all(x: Expr, *, node: NodeContext) -> Expr:
    return OPERATORS[f"Reduce{node.primitive}"](x)


@converter("MaxDim MinDim ArgMaxWithValue ArgMinWithValue")
def _extreme(x: Expr, axis: int = 0, keep_dims: bool = False, *, node: NodeContext) -> Expr | tuple[Expr, ...]:
    position_first = node.primitive.startswith("Arg")
    both = ops.Extreme(x, axis=axis, largest="Max" in node.primitive, keepdims=keep_dims, position_first=position_first)
    if position_first and node.result.dtype is DType.I32:  # as in MindSpore 1
        position, value = node.items_of(both)
        return converted(position, DType.I32), value
    return both


@converter("Argmax Argmin")
def _position(x: Expr, axis: int = -1, output_type: object = None, *, node: NodeContext) -> Expr:
    operator = ops.ArgMax if node.primitive == "Argmax" else ops.ArgMin
    return converted(operator(x, axis=axis, keepdims=False), node.result.dtype)


@converter("ArgMaxExt ArgMinExt")
def _position_anywhere(x: Expr, dim: int | None = None, keepdim: bool = False, *, node: NodeContext) -> Expr:
    operator = OPERATORS[node.primitive.removesuffix("Ext")]
    if dim is None:
        return ops.Reshape(operator(ops.Reshape(x, shape=[-1])), shape=node.result.dims)
    return operator(x, axis=dim, keepdims=keepdim)


@converter("ReduceStd")
def _deviation(x: Expr, axis: tuple[int, ...] = (), unbiased: bool = True, keep_dims: bool = False) -> Expr:
    return ops.ReduceStd(x, axes=axis or None, correction=int(unbiased), keepdims=keep_dims)


@converter("LpNorm")
def _norm(x: Expr, *, axis: tuple[int, ...], p: float = 2, keep_dims: bool = False, epsilon: float = 1e-12) -> Expr:
    return ops.LpNorm(x, p=p, axes=axis or None, keepdims=keep_dims, floor=epsilon)


def _index_dtype(node: NodeContext) -> DType:
    """That of the second result."""
    return as_tensor(node.stated.items[1]).dtype if isinstance(node.stated, TupleType) else DType.I32


@converter("Cummax Cummin")
def _running_extreme(x: Expr, axis: int, *, node: NodeContext) -> Expr:
    return ops.CumExtreme(x, axis=axis, largest=node.primitive == "Cummax", dtype=_index_dtype(node))


@converter("Sort SortExt")
def _sort(x: Expr, axis: int = -1, descending: bool = False, stable: bool = True, *, node: NodeContext) -> Expr:
    return ops.Sort(x, axis=axis, descending=descending, dtype=_index_dtype(node))


@converter("TopK TopkExt")
def _top(x: Expr, k: Count, dim: int = -1, largest: bool = True, sorted: bool = True, *, node: NodeContext) -> Expr:
    return node.call(ops.TopK, x, k=k, axis=dim, largest=largest, dtype=_index_dtype(node))


@converter("InTopK")
def _is_in_top(scores: Expr, labels: Expr, *, k: int) -> Expr:
    own = ops.GatherElements(scores, ops.ExpandDims(labels, axes=[1]), axis=1)
    return ops.Less(ops.ReduceSum(ops.Cast(ops.Greater(scores, own), to=DType.I32), axes=[1]), k)


@converter("Median")
def _median(
    x: Expr, *, global_median: bool = False, axis: int = 0, keep_dims: bool = False, ignore_nan: bool = False
) -> Expr:
    median = ops.NanMedian if ignore_nan and x.dtype.is_float else ops.Median
    if global_median:
        return median(ops.Reshape(x, shape=[-1]))
    return median(x, axis=axis, keepdims=keep_dims)


@converter("MedianGrad")
def _median_gradient(
    dy: Expr, x: Expr, y: Expr, places: Expr, *, global_median: bool = False, axis: int = 0, keep_dims: bool = False
) -> Expr:
    if global_median:
        hits = ops.Cast(ops.Equal(x, y), to=dy.dtype)
        return hits * dy / ops.ReduceSum(hits)
    if not keep_dims:
        dy = ops.ExpandDims(dy, axes=[axis])
        places = ops.ExpandDims(places, axes=[axis])
    return ops.GatherElementsGrad(x, places, dy, axis=axis)


@converter("SearchSorted")
def _search(rows: Expr, values: Expr, sorter: Expr | None, dtype: DType = DType.I64, right: bool = False) -> Expr:
    if sorter:
        rows = ops.GatherElements(rows, sorter, axis=-1)
    return ops.SearchSorted(rows, values, dtype=dtype, right=right)


@converter("UnsortedSegmentMax UnsortedSegmentMin")
def _segment_extreme(x: Expr, ids: Expr, num_segments: Count, *, node: NodeContext) -> Expr:
    return node.call(ops.SegmentExtreme, x, ids, segments=num_segments, largest=node.primitive.endswith("Max"))


@converter("Histogram")
def _histogram(x: Expr, *, bins: int, min: float, max: float, node: NodeContext) -> Expr:
    return ops.Histogram(x, bins=bins, low=min, high=max, dtype=node.result.dtype)
