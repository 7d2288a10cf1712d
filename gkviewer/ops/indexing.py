"""Positions, and reading or writing by them. Most operators that rearrange data are built on Iota and Gather."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gkviewer.ir.sizes import difference, floor_quotient, larger, total
from gkviewer.ir.types import Array, Dim, DType, TensorType, Type, as_tensor
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import Equal, GreaterOrEqual, LessOrEqual, Maximum, Minimum, Mod, Not, Or, Select
from gkviewer.ops.layout import BroadcastTo, Reshape, Slice
from gkviewer.ops.operator import FIRST_INPUT, Expr, Indices, Kind, Lowering, Operator, constant
from gkviewer.ops.reductions import ReduceMax, ReduceMin
from gkviewer.ops.shapes import axis_in
from gkviewer.support.errors import IllTyped, IndexOutOfRange

COMBINERS = {"add": "Add", "mul": "Mul", "max": "Maximum", "min": "Minimum"}
"""The ways that a scatter can combine an update with what is there, besides "none"."""


def _iota(*, size: int, dtype: str = DType.I64) -> Type:
    if size < 0 or DType(dtype) not in (DType.I32, DType.I64):
        raise IllTyped(f"cannot count to {size} in {dtype}")
    return TensorType(DType(dtype), (size.__index__(),))


def _require_indices(type_: Type) -> TensorType:
    indices = as_tensor(type_)
    if indices.dtype.is_float or indices.dtype is DType.BOOL:
        raise IllTyped(f"needs integer indices, not {indices}")
    return indices


def _gather(x: Type, indices: Type, *, axis: int = 0) -> Type:
    table = as_tensor(x)
    chosen = _require_indices(indices)
    axis = axis_in(axis, table.rank)
    if table.shape[axis] == 0 and 0 not in chosen.shape:
        raise IllTyped(f"cannot take anything from {table}")
    return TensorType(table.dtype, table.shape[:axis] + chosen.shape + table.shape[axis + 1 :])


def _checked(indices: Array, size: int) -> Array:
    if (outside := (indices < -size) | (indices >= size)).any():
        raise IndexOutOfRange(f"an index is {indices[outside].flat[0]}, but its axis has only {size:,} elements")
    return indices.astype(np.intp, copy=False)


def _take(x: Array, indices: Array, *, axis: int) -> Any:
    return np.take(x, _checked(indices, x.shape[axis]), axis)


def _scatter(x: Type, rows: Type, updates: Type, *, reduction: str = "none") -> Type:
    table = as_tensor(x)
    chosen = _require_indices(rows)
    if reduction != "none" and reduction not in COMBINERS:
        raise IllTyped(f"cannot combine by {reduction!r}")
    if (table.rank, chosen.rank) != (2, 1) or updates != TensorType(table.dtype, (chosen.shape[0], table.shape[1])):
        raise IllTyped(f"needs one row of {table} for each of {chosen}, not {updates}")
    if table.shape[0] == 0 and chosen.shape[0] != 0:
        raise IllTyped(f"cannot put anything in {table}")
    return table


def _put(x: Array, rows: Array, updates: Array, *, reduction: str) -> Any:
    result = x.copy()
    rows = _checked(rows, len(x))
    if reduction == "none":
        result[rows] = updates
    else:
        {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}[reduction].at(result, rows, updates)
    return result


def indexed_axis(table: Type, *others: Type, axis: int = 1, **attrs: Any) -> Sequence[Dim]:
    """The `axis_sizes` of indices along one axis of the first input. A loss has no `axis`, and its classes are on 1."""
    return [table.shape[axis]] if isinstance(table, TensorType) else []


def _leading_axes(table: Type, indices: Type, *others: Type, batch_dims: int = 0, **attrs: Any) -> Sequence[Dim]:
    """The `axis_sizes` of tuples of indices, which lie along the last axis of `indices`."""
    if not (isinstance(table, TensorType) and isinstance(indices, TensorType)):
        return []
    depth = indices.shape[-1]
    return table.shape[batch_dims : batch_dims + depth] if isinstance(depth, int) else table.shape[batch_dims:]


Iota = Operator("Iota", Kind.DATA_MOVEMENT, _iota, lambda size, dtype: np.arange(size), lowering=Lowering.IOTA)
Gather = Operator("Gather", Kind.DATA_MOVEMENT, _gather, _take, lowering=Lowering.GATHER, indices=Indices(indexed_axis))
ScatterRows = Operator(
    "ScatterRows",
    Kind.LIBRARY,
    _scatter,
    _put,
    lowering=Lowering.SCATTER,
    indices=Indices(partial(indexed_axis, axis=0), is_lookup=False),
)


def positions(size: int, trailing: int = 0, reach: int = 0) -> Expr:
    """The indices 0 to size - 1, followed by `trailing` axes of 1.

    They are 32-bit unless `reach`, the largest number that will be computed from them, needs more.
    """
    counted = Iota(size=size, dtype=DType.I32 if max(size, reach) < 2**30 else DType.I64)
    return Reshape(counted, shape=[size, *[1] * trailing]) if trailing else counted


def positions_along(x: Expr, axis: int, reach: int = 0) -> Expr:
    return positions(x.dims[axis], x.rank - 1 - axis_in(axis, x.rank), reach)


def clamped(index: Expr, size: int) -> Expr:
    return Minimum(Maximum(index, 0), size - 1)


def inside(index: Expr, size: int) -> Expr:
    return Equal(index, clamped(index, size))


def _from_start(index: Expr, size: int) -> Expr:
    """The index made non-negative. Gather does that and checks the range, which a flat offset would hide."""
    return Gather(Iota(size=size), index)


def _offsets_along(x: Expr, indices: Expr, axis: int) -> Expr:
    """The flat offset in x of each element that `indices` picks along one axis."""
    _require_indices(indices.type)
    axis = axis_in(axis, x.rank)
    if indices.rank != x.rank or any(indices.dims[other] > x.dims[other] for other in range(x.rank) if other != axis):
        raise IllTyped(f"cannot index {x.type} with {indices.type}")
    offset = _from_start(indices, x.dims[axis]) * math.prod(x.dims[axis + 1 :])
    for other in range(x.rank):
        if other != axis:
            offset += positions_along(indices, other, x.tensor.size) * math.prod(x.dims[other + 1 :])
    return offset


@composite("GatherElements", indices=Indices(indexed_axis))
def GatherElements(x: Expr, indices: Expr, *, axis: int = 0) -> Expr:
    return Gather(Reshape(x, shape=[x.tensor.size]), _offsets_along(x, indices, axis))


def _scattered(table: Expr, rows: Expr, updates: Expr, reduction: str) -> Expr:
    if reduction != "mean":
        return ScatterRows(table, rows, updates, reduction=reduction)
    # The old value counts as one of the terms, and a mean of integers is rounded down.
    wide_integer = DType.U64 if table.dtype is DType.U64 else DType.I64
    wide = DType.F64 if table.dtype.is_float else wide_integer
    sums = ScatterRows(converted(table, wide), rows, converted(updates, wide), reduction="add")
    old, new = (constant(1, wide, (x.dims[0], 1)) for x in (table, rows))
    count = ScatterRows(old, rows, new, reduction="add")
    return converted((sums if wide.is_float else sums - Mod(sums, count)) / count, table.dtype)


@composite("ScatterElements", indices=Indices(indexed_axis, is_lookup=False))
def ScatterElements(x: Expr, indices: Expr, updates: Expr, *, axis: int = 0, reduction: str = "none") -> Expr:
    rows = _offsets_along(x, indices, axis)
    count = indices.tensor.size
    table = Reshape(x, shape=[x.tensor.size, 1])
    changes = Reshape(updates, shape=[count, 1])
    return Reshape(_scattered(table, Reshape(rows, shape=[count]), changes, reduction), shape=x.dims)


@composite("GatherElementsGrad", indices=Indices(indexed_axis))
@in_full_precision
def GatherElementsGrad(x: Expr, indices: Expr, dy: Expr, *, axis: int = 0) -> Expr:
    """Zeros of x's shape, with each element of dy added where GatherElements read it."""
    offsets = _offsets_along(x, indices, axis)
    if dy.dims != indices.dims:
        raise IllTyped(f"needs a gradient for each of {indices.type}, not {dy.type}")
    axis = axis_in(axis, x.rank)
    # With one index for each row, as a loss has, no two meet. A comparison then does it, and fuses.
    if indices.dims == (*x.dims[:axis], 1, *x.dims[axis + 1 :]):
        is_chosen = Equal(positions_along(x, axis), _from_start(indices, x.dims[axis]))
        return Select(is_chosen, dy, constant(0, dy.dtype))
    count = indices.tensor.size
    zeros = constant(0, dy.dtype, (x.tensor.size, 1))
    sums = ScatterRows(zeros, Reshape(offsets, shape=[count]), Reshape(dy, shape=[count, 1]), reduction="add")
    return Reshape(sums, shape=x.dims)


@composite("SegmentSum", indices=Indices(lambda x, ids, segments: [segments], counts_from_end=False))
@in_full_precision
def SegmentSum(x: Expr, ids: Expr, *, segments: int) -> Expr:
    """Sums the rows of x that have the same id, as an embedding's gradient does. An id out of range drops its row."""
    _require_indices(ids.type)
    if segments < 1 or x.dims[: ids.rank] != ids.dims:
        raise IllTyped(f"cannot sum {x.type} into {segments} segments by {ids.type}")
    row_shape = x.dims[ids.rank :]
    count = ids.tensor.size
    width = math.prod(row_shape)
    rows = Reshape(ids if ids.dtype is DType.I32 else converted(ids, DType.I64), shape=[count])
    is_kept = Reshape(inside(rows, segments), shape=[count, 1])
    updates = Select(is_kept, Reshape(x, shape=[count, width]), 0)
    sums = ScatterRows(constant(0, x.dtype, (segments, width)), clamped(rows, segments), updates, reduction="add")
    return Reshape(sums, shape=[segments, *row_shape])


def _rows_at(x: Expr, indices: Expr, batch_dims: int) -> tuple[Expr, Expr, tuple[int, ...]]:
    """x as a table, the row that each tuple of `indices` names, and the shape of one row."""
    _require_indices(indices.type)
    *outer, depth = indices.dims
    if (
        not 0 <= batch_dims <= len(outer)
        or batch_dims + depth > x.rank
        or x.dims[:batch_dims] != indices.dims[:batch_dims]
    ):
        raise IllTyped(f"cannot index {x.type} with {indices.type}")
    indexed = x.dims[: batch_dims + depth]
    row_shape = x.dims[batch_dims + depth :]
    row = constant(0, DType.I64, tuple(outer))
    for axis, size in enumerate(indexed):
        if axis < batch_dims:
            index = positions(size, len(outer) - 1 - axis)
        else:
            part = Slice(indices, starts=[axis - batch_dims], ends=[axis - batch_dims + 1], axes=[-1])
            index = _from_start(Reshape(part, shape=outer), size)
        row = row * size + index if axis else index
    rows = row if row.dims == tuple(outer) else BroadcastTo(row, shape=outer)
    return Reshape(x, shape=[math.prod(indexed), math.prod(row_shape)]), rows, row_shape


@composite("GatherND", indices=Indices(_leading_axes, is_lookup=False))
def GatherND(x: Expr, indices: Expr, *, batch_dims: int = 0) -> Expr:
    table, rows, row_shape = _rows_at(x, indices, batch_dims)
    return Reshape(Gather(table, rows), shape=rows.dims + row_shape)


@composite("ScatterND", indices=Indices(_leading_axes, is_lookup=False))
def ScatterND(x: Expr, indices: Expr, updates: Expr, *, reduction: str = "none") -> Expr:
    table, rows, row_shape = _rows_at(x, indices, 0)
    if updates.dims != rows.dims + row_shape:
        raise IllTyped(f"needs updates of shape {list(rows.dims + row_shape)}, not {updates.type}")
    flat = Reshape(rows, shape=[rows.tensor.size]), Reshape(updates, shape=[rows.tensor.size, table.dims[1]])
    return Reshape(_scattered(table, *flat, reduction), shape=x.dims)


def is_extreme(x: Expr, extreme: Expr) -> Expr:
    """Where x equals its maximum or minimum, `extreme`. NaN counts too: it wins the reduction, but equals nothing."""
    return Or(Equal(x, extreme), Not(Equal(x, x))) if x.dtype.is_float else Equal(x, extreme)


def _position_of(name: str, reduce: Operator) -> Operator:
    @composite(name)
    def expand(x: Expr, *, axis: int = 0, keepdims: bool = True, last: bool = False) -> Expr:
        hits = is_extreme(x, reduce(x, axes=[axis], keepdims=True))
        candidates = Select(hits, positions_along(x, axis), 0 if last else x.dims[axis])
        choose = ReduceMax if last else ReduceMin
        return converted(choose(candidates, axes=[axis], keepdims=keepdims), DType.I64)

    return expand


ArgMax = _position_of("ArgMax", ReduceMax)
ArgMin = _position_of("ArgMin", ReduceMin)


@composite("MaskedFill", copied_inputs=FIRST_INPUT)
def MaskedFill(x: Expr, mask: Expr, value: Expr) -> Expr:
    """x, with `value` wherever the mask is true."""
    return Select(mask, converted(value, x.dtype), x)


@composite("Trilu")
def Trilu(x: Expr, *diagonal: Expr, upper: bool = True) -> Expr:
    distance = positions_along(x, -1) - positions_along(x, -2)
    limit = Reshape(diagonal[0], shape=[]) if diagonal else 0
    is_kept = GreaterOrEqual(distance, limit) if upper else LessOrEqual(distance, limit)
    return Select(is_kept, x, constant(0, x.dtype))


def _range_partial_type(*, start: Dim, limit: Dim, delta: Dim, dtype: str) -> Type:
    if DType(dtype).is_float or not isinstance(delta, int) or delta < 1:
        return TensorType(DType(dtype), (None,))
    span = larger(difference(limit, start), 0)
    return TensorType(DType(dtype), (floor_quotient(total(span, delta - 1), delta),))


@composite("Range", partial_type=_range_partial_type)
def Range(*, start: float, limit: float, delta: float, dtype: str) -> Expr:
    kind = DType(dtype)
    steps = math.ceil((limit - start) / delta) if kind.is_float else -((start - limit) // delta)
    working = kind.widened if kind.is_float else DType.I64
    counted = converted(Iota(size=max(int(steps), 0)), working)
    return converted(counted * constant(delta, working) + constant(start, working), kind)


@composite("Fill", partial_type=lambda shape, value, dtype: TensorType(DType(dtype), shape))
def Fill(*, shape: Sequence[int], value: float, dtype: str) -> Expr:
    if min(shape, default=0) < 0:
        raise IllTyped(f"cannot make the shape {list(shape)}")
    return constant(value, DType(dtype), tuple(dim.__index__() for dim in shape))
