"""Reading and writing parts of a tensor as NumPy's and PyTorch's subscripts do, and by strides."""

import math
from collections.abc import Sequence
from typing import Any

from gkviewer.ir.types import Dim, DType, TensorType, Type, as_tensor
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import And, Equal, Identity, Mod, Select
from gkviewer.ops.indexing import Gather, Iota, ScatterND, clamped, indexed_axis, inside, positions, positions_along
from gkviewer.ops.layout import BroadcastTo, ExpandDims, Reshape, Transpose
from gkviewer.ops.operator import FIRST_INPUT, Expr, Indices, constant
from gkviewer.ops.shapes import axis_in, broadcast
from gkviewer.support.errors import IllTyped


@composite("SliceScatter", partial_type=lambda x, part, **attrs: x, copied_inputs=slice(2))
def SliceScatter(x: Expr, part: Expr, *, axis: int, start: int, end: int, step: int = 1) -> Expr:
    """x, with `part` in place of `start:end:step` along one axis."""
    axis = axis_in(axis, x.rank)
    places = range(x.dims[axis])[start:end:step]
    if step < 1 or part.dims != (*x.dims[:axis], len(places), *x.dims[axis + 1 :]):
        raise IllTyped(f"cannot put {part.type} at {start}:{end}:{step} on axis {axis} of {x.type}")
    if len(places) in (0, x.dims[axis]):
        return Identity(part if places else x)
    travelled = positions(x.dims[axis]) - places.start
    source = travelled if step == 1 else travelled / step
    is_place = inside(source, len(places))
    if step > 1:
        is_place = And(is_place, Equal(Mod(travelled, step), 0))
    spread = Gather(part, clamped(source, len(places)), axis=axis)
    return Select(Reshape(is_place, shape=[-1, *[1] * (x.rank - 1 - axis)]), spread, x)


@composite("SelectScatter", copied_inputs=slice(2), indices=Indices(indexed_axis, slot=2, is_lookup=False))
def SelectScatter(x: Expr, part: Expr, index: Expr, *, axis: int) -> Expr:
    """x, with `part` at one position of an axis. `part` lacks that axis."""
    axis = axis_in(axis, x.rank)
    is_place = Equal(positions_along(x, axis), _from_start(index, x.dims[axis]))
    return Select(is_place, ExpandDims(part, axes=[axis]), x)


def _from_start(index: Expr, size: int) -> Expr:
    """The index made non-negative. Gather does that, and checks its range."""
    return Gather(Iota(size=size), index)


def _rows(x: Expr, indices: Sequence[Expr], axes: Sequence[int]) -> Expr:
    """One index into all the indexed axes, as if they were flattened."""
    rows = _from_start(indices[0], x.dims[axes[0]])
    for index, axis in zip(indices[1:], axes[1:], strict=True):
        rows = rows * x.dims[axis] + _from_start(index, x.dims[axis])
    return rows


def _place_of_indices(axes: Sequence[int]) -> int:
    """The indices' own axes replace the indexed ones if those are neighbours, and else come first."""
    return axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0


def _transposed(x: Expr, order: Sequence[int]) -> Expr:
    return x if list(order) == sorted(order) else Transpose(x, perm=order)


def _indexed_type(x: Type, *indices: Type, axes: Sequence[int]) -> Type:
    table = as_tensor(x)
    if len(indices) != len(axes) or list(axes) != sorted({axis_in(axis, table.rank) for axis in axes}):
        raise IllTyped(f"needs indices for each of the axes {list(axes)}, in their order")
    kept = tuple(dim for axis, dim in enumerate(table.shape) if axis not in axes)
    place = _place_of_indices(axes)
    chosen = broadcast(*(as_tensor(index).shape for index in indices))
    return TensorType(table.dtype, (*kept[:place], *chosen, *kept[place:]))


def _smallest_indexed_axis(x: Type, *others: Type, axes: Sequence[int], **attrs: Any) -> Sequence[Dim]:
    sizes = [as_tensor(x).shape[axis] for axis in axes]
    return [min((size for size in sizes if isinstance(size, int)), default=sizes[0])]


@composite("Index", infer=_indexed_type, copied_inputs=FIRST_INPUT, indices=Indices(_smallest_indexed_axis))
def Index(x: Expr, *indices: Expr, axes: Sequence[int]) -> Expr:
    """A subscript with a tensor of integers for each of `axes`, as in `x[:, i, j]`."""
    others = [axis for axis in range(x.rank) if axis not in axes]
    place = _place_of_indices(axes)
    together = _transposed(x, [*others[:place], *axes, *others[place:]])
    shape = [x.dims[axis] for axis in others]
    shape.insert(place, math.prod(x.dims[axis] for axis in axes))
    return Gather(Reshape(together, shape=shape), _rows(x, indices, axes), axis=place)


@composite("IndexPut", infer=lambda x, *others, axes, reduction="none": x, copied_inputs=slice(2))
def IndexPut(x: Expr, values: Expr, *indices: Expr, axes: Sequence[int], reduction: str = "none") -> Expr:
    """x, with `values` where Index would read. They are broadcast."""
    rows = _rows(x, indices, axes)
    shape = as_tensor(_indexed_type(x.type, *(index.type for index in indices), axes=axes)).dims
    fitted = Reshape(values, shape=values.dims[max(values.rank - len(shape), 0) :])
    place = _place_of_indices(axes)
    chosen = range(place, place + rows.rank)
    updates = _transposed(BroadcastTo(fitted, shape=shape), [*chosen, *range(place), *range(chosen.stop, len(shape))])

    order = [*axes, *(axis for axis in range(x.rank) if axis not in axes)]
    in_front = _transposed(x, order)
    table = Reshape(in_front, shape=[math.prod(in_front.dims[: len(axes)]), *in_front.dims[len(axes) :]])
    changed = ScatterND(table, ExpandDims(rows, axes=[-1]), converted(updates, x.dtype), reduction=reduction)
    return _transposed(Reshape(changed, shape=in_front.dims), [order.index(axis) for axis in range(x.rank)])


def _strided_type(x: TensorType, *, shape: Sequence[Dim], **attrs: Any) -> Type:
    return TensorType(x.dtype, tuple(shape))


@composite("AsStrided", partial_type=_strided_type, copied_inputs=FIRST_INPUT)
def AsStrided(x: Expr, *, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Expr:
    """The elements at these strides from `offset` on, counted through x in row order."""
    if 0 in shape:
        return constant(0, x.dtype, tuple(shape))
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if min((offset, *strides)) < 0 or last >= x.tensor.size:
        raise IllTyped(f"reaches outside {x.type}")
    places = constant(offset, DType.I64)
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        places += positions(size, len(shape) - 1 - axis, reach=max(last, stride)) * stride
    return Gather(Reshape(x, shape=[x.tensor.size]), places)


@composite("Unfold", copied_inputs=FIRST_INPUT)
def Unfold(x: Expr, *, axis: int, size: int, step: int) -> Expr:
    """The windows along one axis. That axis counts them, and a new last one runs through each."""
    axis = axis_in(axis, x.rank)
    count = (x.dims[axis] - size) // step + 1
    windows = Gather(x, positions(count, 1, reach=x.dims[axis]) * step + positions(size), axis=axis)
    return _transposed(windows, [*range(axis + 1), *range(axis + 2, windows.rank), axis + 1])
