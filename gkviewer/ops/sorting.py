"""Sorting, searching, and selections whose size depends on values. The orders themselves are found on the host."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gkviewer.ir.types import Array, Dim, DType, TensorType, TupleType, Type, as_tensor
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import Less, LessOrEqual, Maximum, Mod, Not, Select
from gkviewer.ops.indexing import Gather, GatherElements, Iota, ScatterRows, clamped
from gkviewer.ops.joining import Stack
from gkviewer.ops.layout import BroadcastTo, ExpandDims, Reshape, Slice, Squeeze
from gkviewer.ops.nn.activations import IsNaN
from gkviewer.ops.operator import FIRST_INPUT, Expr, Kind, Operator, constant
from gkviewer.ops.reductions import CumSum, ReduceSum
from gkviewer.ops.shapes import axis_in, broadcast
from gkviewer.support.errors import IllTyped


def _positions_type(x: Type, *, axis: int = -1, descending: bool = False) -> Type:
    axis_in(axis, as_tensor(x).rank)
    return TensorType(DType.I64, as_tensor(x).shape)


def _argsort(x: Array, *, axis: int, descending: bool) -> Any:
    if not descending:
        return np.argsort(x, axis, kind="stable")
    # Sorted from the back and reversed, equal elements keep their order.
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def _running_best(x: Array, *, axis: int, descending: bool) -> Any:
    best = (np.maximum if descending else np.minimum).accumulate(x, axis)
    along_axis = [-1 if other == axis % x.ndim else 1 for other in range(x.ndim)]
    places = np.arange(x.shape[axis]).reshape(along_axis)
    return np.maximum.accumulate(np.where((x == best) | np.isnan(x), places, 0), axis)


def _distinct_type(x: Type, *, axis: int = 0, ascending: bool = False) -> Type:
    return TensorType(DType.I64, (3, as_tensor(x).shape[axis]))


def _distinct(x: Array, *, axis: int, ascending: bool) -> Any:
    _, first, kinds, counts = np.unique(x, True, True, True, axis, equal_nan=False)
    order = np.arange(len(first)) if ascending else np.argsort(first)
    table = np.zeros((3, x.shape[axis]), np.int64)
    table[0, : len(first)] = first[order]
    table[1] = np.argsort(order)[kinds.reshape(-1)]
    table[2, : len(first)] = counts[order]
    return table


ArgSort = Operator("ArgSort", Kind.LIBRARY, _positions_type, _argsort)
"""It is stable, and takes NaN for the largest."""
CumArgBest = Operator("CumArgBest", Kind.LIBRARY, _positions_type, _running_best)
"""Where the smallest element so far last stood; with `descending`, the largest."""
Distinct = Operator("Distinct", Kind.LIBRARY, _distinct_type, _distinct)
"""Of the distinct slices along an axis, three rows: where each first comes, which of them each slice is, and how often
each comes. The first and the last row end in zeros."""


def unique(x: Expr, axis: int, ascending: bool, call: Callable[..., Expr]) -> tuple[Expr, Expr, Expr, Expr]:
    """The distinct slices, and the rows of Distinct without their zeros. `call` applies a size that is computed."""
    table = Distinct(x, axis=axis, ascending=ascending)
    first, kinds, counts = (Gather(table, constant(row, DType.I64)) for row in range(3))
    number = ReduceSum(converted(Less(0, counts), DType.I64))
    first, counts = (call(Slice, row, starts=[0], ends=number, axes=[0]) for row in (first, counts))
    return Gather(x, first, axis=axis), first, kinds, counts


@composite("Sort", copied_inputs=FIRST_INPUT)
def Sort(x: Expr, *, axis: int = -1, descending: bool = False, dtype: str = DType.I64) -> tuple[Expr, Expr]:
    """The sorted values and, in `dtype`, where each came from."""
    order = ArgSort(x, axis=axis, descending=descending)
    return GatherElements(x, order, axis=axis), converted(order, DType(dtype))


def _top_type(x: TensorType, *, k: Dim, axis: int, dtype: str, **attrs: Any) -> Type:
    shape = tuple(k if other == axis % x.rank else dim for other, dim in enumerate(x.shape))
    return TupleType((TensorType(x.dtype, shape), TensorType(DType(dtype), shape)))


@composite("TopK", Kind.LIBRARY, copied_inputs=FIRST_INPUT, partial_type=_top_type)
def TopK(x: Expr, *, k: int, axis: int = -1, largest: bool = True, dtype: str = DType.I64) -> tuple[Expr, Expr]:
    """The first k of what Sort gives."""
    if not 0 <= k <= x.dims[axis]:
        raise IllTyped(f"cannot take the top {k} of {x.type}")
    order = Slice(ArgSort(x, axis=axis, descending=largest), starts=[0], ends=[k], axes=[axis])
    return GatherElements(x, order, axis=axis), converted(order, DType(dtype))


@composite("Median", copied_inputs=FIRST_INPUT)
def Median(x: Expr, *, axis: int = -1, keepdims: bool = False) -> tuple[Expr, Expr]:
    """The middle element, or the lower of two, and its position. Where there is a NaN, it is that."""
    order = ArgSort(x, axis=axis)
    size = x.dims[axis]
    place, last = (Slice(order, starts=[at], ends=[at + 1], axes=[axis]) for at in ((size - 1) // 2, size - 1))
    if x.dtype.is_float:
        place = Select(IsNaN(GatherElements(x, last, axis=axis)), last, place)
    return _element_at(x, place, axis, keepdims)


@composite("NanMedian", copied_inputs=FIRST_INPUT)
def NanMedian(x: Expr, *, axis: int = -1, keepdims: bool = False) -> tuple[Expr, Expr]:
    """As Median, of the elements that are not NaN."""
    count = ReduceSum(converted(Not(IsNaN(x)), DType.I64), axes=[axis], keepdims=True)
    middle = Maximum(count - 1, 0) / 2
    return _element_at(x, GatherElements(ArgSort(x, axis=axis), middle, axis=axis), axis, keepdims)


def _element_at(x: Expr, place: Expr, axis: int, keepdims: bool) -> tuple[Expr, Expr]:
    value = GatherElements(x, place, axis=axis)
    return (value, place) if keepdims else (Squeeze(value, axes=[axis]), Squeeze(place, axes=[axis]))


@composite("CumExtreme", copied_inputs=FIRST_INPUT)
def CumExtreme(x: Expr, *, axis: int, largest: bool, dtype: str = DType.I64) -> tuple[Expr, Expr]:
    """The running maximum or minimum, and where it was last reached."""
    places = CumArgBest(x, axis=axis, descending=largest)
    return GatherElements(x, places, axis=axis), converted(places, DType(dtype))


@composite("SearchSorted")
def SearchSorted(rows: Expr, values: Expr, *, dtype: str = DType.I64, right: bool = False) -> Expr:
    """Where each value would go in its sorted row, or in the only row."""
    entries = ExpandDims(rows, axes=[-2]) if rows.rank > 1 else rows
    is_before = (LessOrEqual if right else Less)(entries, ExpandDims(values, axes=[-1]))
    return ReduceSum(converted(is_before, DType(dtype)), axes=[-1])


def _flat(x: Expr, shape: tuple[int, ...]) -> Expr:
    return Reshape(x if x.dims == shape else BroadcastTo(x, shape=shape), shape=[-1])


def _trues_before(flat_mask: Expr) -> Expr:
    return CumSum(converted(flat_mask, DType.I64), axis=0, exclusive=True)


def _true_positions(flat_mask: Expr, count: int) -> Expr:
    """Where the `count` true elements are. The false ones are all sent to a spare row."""
    (size,) = flat_mask.dims
    rows = Select(flat_mask, _trues_before(flat_mask), count)
    places = ScatterRows(constant(0, DType.I64, (count + 1, 1)), rows, Reshape(Iota(size=size), shape=[size, 1]))
    return Slice(Reshape(places, shape=[count + 1]), starts=[0], ends=[count])


def _non_zero_type(mask: TensorType, *, count: Dim) -> Type:
    return TensorType(DType.I64, (count, mask.rank))


@composite("NonZero", Kind.LIBRARY, partial_type=_non_zero_type)
def NonZero(mask: Expr, *, count: int) -> Expr:
    """The coordinates of each true element, one to a row. `count` is how many there are, which Dynamic passes in."""
    remaining = _true_positions(_flat(mask, mask.dims), count)
    coordinates = []
    for size in reversed(mask.dims):
        coordinates.append(Mod(remaining, size))
        remaining = remaining / size
    return Stack(*reversed(coordinates), axis=1)


@composite("MaskedSelect", partial_type=lambda x, mask, count: TensorType(x.dtype, (count,)), copied_inputs=FIRST_INPUT)
def MaskedSelect(x: Expr, mask: Expr, *, count: int) -> Expr:
    """The elements of x where the mask is true. `count` is how many there are, which Dynamic passes in."""
    shape = TensorType(x.dtype, broadcast(x.shape, mask.shape)).dims
    return Gather(_flat(x, shape), _true_positions(_flat(mask, shape), count))


@composite("MaskedScatter", infer=lambda x, mask, source: x)
def MaskedScatter(x: Expr, mask: Expr, source: Expr) -> Expr:
    """x, with the elements of `source` in their order where the mask is true."""
    if source.tensor.size == 0:
        return Select(mask, x, x)
    places = clamped(_trues_before(_flat(mask, x.dims)), source.tensor.size)
    return Select(mask, Reshape(Gather(_flat(source, source.dims), places), shape=x.dims), x)
