"""Subscripts, gathering and scattering."""

from gkviewer import ops
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters.registry import converter, namesakes, same_as
from gkviewer.formats.mindspore.converters.scalars import shape_of
from gkviewer.formats.mindspore.signatures import Count, Number, Sizes
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.indexing import clamped
from gkviewer.ops.operator import Expr
from gkviewer.ops.sorting import unique
from gkviewer.support.errors import IllTyped

namesakes("StridedSlice")
same_as(ops.StridedSliceGrad, "StridedSliceGrad", shape="shapex")
same_as(ops.MaskedFill, "MaskedFill MaskedFillScalar", numbers=True)
same_as(ops.MaskedFill, "InplaceMaskedFillScalar InplaceMaskedFillTensor", numbers=True, in_place=True)
same_as(ops.GatherND, "GatherNd GatherNdExt")
same_as(ops.ScatterIntoZeros, "ScatterNd")
same_as(ops.SegmentSum, "UnsortedSegmentSum", segments="num_segments")
namesakes("MaskedScatter")


def _box(begin: tuple[int, ...], size: tuple[int, ...]) -> dict[str, object]:
    """Slice's corner and sizes as a subscript. A size of -1 takes the rest of its axis."""
    end = [start + length for start, length in zip(begin, size, strict=True)]
    open_ended = [axis for axis, length in enumerate(size) if length == -1 or begin[axis] < 0 <= end[axis]]
    return {"begin": begin, "end": end, "strides": [1] * len(begin), "end_mask": sum(1 << axis for axis in open_ended)}


@converter("Slice")
def _slice(x: Expr, begin: Sizes, size: Sizes, *, node: NodeContext) -> Expr:
    if isinstance(begin, Expr) or isinstance(size, Expr):
        return node.call(ops.SliceBox, x, begin=begin, size=size)
    return ops.StridedSlice(x, **_box(begin, size))


@converter("SliceGrad")
def _slice_gradient(dy: Expr, x: Expr, begin: tuple[int, ...], size: tuple[int, ...], *, node: NodeContext) -> Expr:
    return node.call(ops.StridedSliceGrad, dy, shape=shape_of(x), **_box(begin, size))


def _listed(number: Count) -> Sizes:
    return number if isinstance(number, Expr) else (number,)


@converter("Narrow NarrowView")
def _narrow(x: Expr, dim: int, start: Count, length: Count, *, node: NodeContext) -> Expr:
    if isinstance(start, Expr) or isinstance(length, Expr):
        rest = node.call(ops.Slice, x, starts=_listed(start), ends=[2**31 - 1], axes=[dim])
        return node.call(ops.Slice, rest, starts=[0], ends=_listed(length), axes=[dim])
    is_to_the_end = start < 0 <= start + length
    return ops.Slice(x, starts=[start], ends=[2**31 - 1 if is_to_the_end else start + length], axes=[dim])


@converter("SliceExt SliceExtView")
def _slice_of_axis(x: Expr, dim: int, start: Sizes, end: Sizes, step: int, *, node: NodeContext) -> Expr:
    return node.call(ops.Slice, x, starts=start, ends=end, axes=[dim], steps=[step])


@converter("SelectExt SelectExtView")
def _select(x: Expr, dim: int, index: Expr) -> Expr:
    return ops.Gather(x, index, axis=dim)


@converter("TensorCopySlices")
def _copy_to_slice(x: Expr, value: Expr, begin: Sizes, end: Sizes, strides: Sizes, *, node: NodeContext) -> Expr:
    return node.call(ops.SetSlice, x, value, begin=begin, end=end, strides=strides)


@converter("Gather SparseGatherV2")
def _gather(x: Expr, indices: Expr, axis: int, batch_dims: int = 0) -> Expr:
    if batch_dims:
        return ops.BatchGather(x, indices, axis=axis, batch_dims=batch_dims + indices.rank * (batch_dims < 0))
    return ops.Gather(x, indices, axis=axis)


@converter("IndexSelect")
def _index_select(x: Expr, dim: int, indices: Expr) -> Expr:
    return ops.Gather(x, indices, axis=dim)


@converter("Embedding")
def _embedding(
    ids: Expr,
    table: Expr,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
) -> Expr:
    if max_norm is not None:
        raise IllTyped("with max_norm is not supported")
    return ops.Gather(table, ids)


@converter("EmbeddingLookup")
def _lookup(table: Expr, ids: Expr, offset: int = 0) -> Expr:
    """An id that is out of range gives zeros."""
    rows = ids - offset
    kept = clamped(rows, table.dims[0])
    is_inside = ops.ExpandDims(ops.Equal(rows, kept), axes=[*range(1 - table.rank, 0)])
    return ops.Select(is_inside, ops.Gather(table, kept), 0)


@converter("GatherD")
def _gather_elements(x: Expr, dim: int, indices: Expr) -> Expr:
    return ops.GatherElements(x, indices, axis=dim)


@converter("GatherDGradV2")
def _gather_elements_gradient(x: Expr, dim: int, indices: Expr, dy: Expr) -> Expr:
    return ops.GatherElementsGrad(x, indices, dy, axis=dim)


@converter("OneHot OneHotExt")
def _one_hot(labels: Expr, depth: Count, on: Expr, off: Expr, axis: int = -1, *, node: NodeContext) -> Expr:
    return node.call(ops.OneHot, labels, on, off, depth=depth, axis=axis)


_SCATTER_REDUCTIONS = {0: "none", 1: "add", 2: "mul", "none": "none", "add": "add"}


@converter("Scatter ScatterValue")
@converter("InplaceScatterSrc InplaceScatterValue InplaceScatterSrcReduce InplaceScatterValueReduce", in_place=True)
def _scatter(x: Expr, dim: int, indices: Expr, source: Number, reduce: int = 0) -> Expr:
    return ops.ScatterAlong(x, indices, source, axis=dim, reduction=_SCATTER_REDUCTIONS[reduce])


@converter("ScatterAddExt")
@converter("InplaceScatterAdd", in_place=True)
def _scatter_add(x: Expr, dim: int, indices: Expr, source: Expr) -> Expr:
    return ops.ScatterAlong(x, indices, source, axis=dim, reduction="add")


@converter("TensorScatterElements")
def _scatter_elements(
    x: Expr, indices: Expr, updates: Expr, axis: int = 0, reduce: int | str = 0, *, reduction: str = "none"
) -> Expr:
    return ops.ScatterElements(x, indices, updates, axis=axis, reduction=_SCATTER_REDUCTIONS[reduce or reduction])


@converter("IndexFill")
def _index_fill(x: Expr, dim: int, indices: Expr, value: Number) -> Expr:
    return ops.ScatterSlices(x, indices, value, axis=dim)


@converter("IndexAdd", in_place=True)
def _index_add(x: Expr, indices: Expr, updates: Expr, *, axis: int) -> Expr:
    return ops.ScatterSlices(x, indices, updates, axis=axis, reduction="add")


def _scatters(suffix: str, reduction: str, negated: bool = False) -> None:
    """Registers the three primitives that scatter in one way: rows in place, and by coordinates in place or not."""

    def by_rows(x: Expr, indices: Expr, updates: Expr) -> Expr:
        return ops.ScatterSlices(x, indices, -updates if negated else updates, reduction=reduction)

    def by_coordinates(x: Expr, indices: Expr, updates: Expr) -> Expr:
        return ops.ScatterND(x, indices, -updates if negated else updates, reduction=reduction)

    converter(f"Scatter{suffix}", in_place=True)(by_rows)
    converter(f"ScatterNd{suffix}", in_place=True)(by_coordinates)
    converter(f"TensorScatter{suffix}")(by_coordinates)


_scatters("Update", "none")
_scatters("Add", "add")
_scatters("Sub", "add", negated=True)
_scatters("Mul", "mul")
_scatters("Max", "max")
_scatters("Min", "min")


def _count_of(mask: Expr) -> Expr:
    return ops.ReduceSum(ops.Cast(mask, to=DType.I64))


@converter("NonZero")
def _non_zero(x: Expr, *, node: NodeContext) -> Expr:
    mask = converted(x, DType.BOOL)
    return node.call(ops.NonZero, mask, count=_count_of(mask))


@converter("MaskedSelect")
def _masked_select(x: Expr, mask: Expr, *, node: NodeContext) -> Expr:
    if mask.shape != x.shape:
        mask = ops.Or(mask, ops.Cast(ops.ZerosLike(x), to=DType.BOOL))  # which broadcasts, whatever the sizes
    return node.call(ops.MaskedSelect, x, mask, count=_count_of(mask))


@converter("MaskedSelectGrad")
def _masked_select_gradient(x: Expr, mask: Expr, dy: Expr) -> Expr:
    return ops.MaskedScatter(ops.ZerosLike(x), mask, dy)


@converter("Unique")
def _unique(x: Expr, *, node: NodeContext) -> tuple[Expr, Expr]:
    """The distinct elements in the order in which they first come, and which of them each element is."""
    values, _, kinds, _ = unique(x, 0, False, node.call)
    return values, converted(kinds, DType.I64 if x.dtype is DType.I64 else DType.I32)
