"""Primitives that rearrange elements."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from gkviewer.errors import IllTyped
from gkviewer.ir.types import Array, Dim, Shape, TensorType, Type, as_tensor, shape_text
from gkviewer.ops.operator import Kind, Operator
from gkviewer.ops.shapes import axes_in, axis_in, broadcast, quotient


def _sizes(shape: Sequence[int], smallest: int) -> tuple[int, ...]:
    if any(operator.index(dim) < smallest for dim in shape):
        raise IllTyped(f"cannot make the shape {list(shape)}")
    return tuple(map(int, shape))


def _reshape(x: Type, *, shape: Sequence[int]) -> Type:
    tensor, wanted = as_tensor(x), _sizes(shape, -1)
    if wanted.count(-1) > 1 or (-1 not in wanted and tensor.is_static and tensor.size != math.prod(wanted)):
        raise IllTyped(f"cannot make {shape_text(wanted)} of {tensor}")
    rest = tuple(dim for dim in wanted if dim != -1)
    return TensorType(tensor.dtype, tuple(quotient(tensor.shape, rest) if dim == -1 else dim for dim in wanted))


def _expand_dims(x: Type, *, axes: Sequence[int]) -> Type:
    tensor = as_tensor(x)
    shape = list(tensor.shape)
    for axis in axes_in(axes, tensor.rank + len(axes)):
        shape.insert(axis, 1)
    return TensorType(tensor.dtype, tuple(shape))


def _squeeze(x: Type, *, axes: Sequence[int]) -> Type:
    tensor = as_tensor(x)
    dropped = axes_in(axes, tensor.rank)
    if any(isinstance(tensor.shape[axis], int) and tensor.shape[axis] != 1 for axis in dropped):
        raise IllTyped(f"cannot drop axes {list(axes)} of {tensor}")
    return TensorType(tensor.dtype, tuple(dim for axis, dim in enumerate(tensor.shape) if axis not in dropped))


def _flatten(x: Type, *, axis: int = 1) -> Type:
    tensor = as_tensor(x)
    cut = tensor.rank if axis == tensor.rank else axis_in(axis, tensor.rank)
    return TensorType(tensor.dtype, (quotient(tensor.shape[:cut], ()), quotient(tensor.shape[cut:], ())))


Reshape = Operator("Reshape", Kind.VIEW, _reshape)
ExpandDims = Operator("ExpandDims", Kind.VIEW, _expand_dims)
Squeeze = Operator("Squeeze", Kind.VIEW, _squeeze)
Flatten = Operator("Flatten", Kind.VIEW, _flatten)


def _transpose(x: Type, *, perm: Sequence[int]) -> Type:
    tensor = as_tensor(x)
    if len(axes_in(perm, tensor.rank)) != tensor.rank:
        raise IllTyped(f"needs every axis of {tensor} in {list(perm)}")
    return TensorType(tensor.dtype, tuple(tensor.shape[axis] for axis in perm))


def _transpose_index(shape: Shape, at: Sequence[Any], *, perm: Sequence[int]) -> Sequence[Any]:
    origins = [axis % len(shape) for axis in perm]
    return [at[origins.index(axis)] for axis in range(len(shape))]


def _broadcast_to(x: Type, *, shape: Sequence[int]) -> Type:
    tensor = as_tensor(x)
    return TensorType(tensor.dtype, broadcast(tensor.shape, _sizes(shape, 0)))


def broadcast_index(input_shape: Shape, at: Sequence[Any], /, **attrs: Any) -> Sequence[Any]:
    return [0 if dim == 1 else index for dim, index in zip(input_shape, at[len(at) - len(input_shape) :], strict=True)]


def _tile(x: Type, *, repeats: Sequence[int]) -> Type:
    tensor, times = as_tensor(x), _sizes(repeats, 0)
    rank = max(tensor.rank, len(times))
    pairs = zip((1,) * (rank - tensor.rank) + tensor.shape, (1,) * (rank - len(times)) + times, strict=True)
    return TensorType(tensor.dtype, tuple(quotient(pair, ()) for pair in pairs))


def _tile_index(shape: Sequence[int], at: Sequence[Any], *, repeats: Sequence[int]) -> Sequence[Any]:
    return [index % dim for dim, index in zip(shape, at[len(at) - len(shape) :], strict=True)]


def _slices(rank: int, starts: Sequence[int], ends: Sequence[int]) -> list[slice]:
    if not len(starts) == len(ends) <= rank:
        raise IllTyped(f"needs a start and an end for each of at most {rank} axes")
    cuts = [slice(operator.index(start), operator.index(end)) for start, end in zip(starts, ends, strict=True)]
    return cuts + [slice(None)] * (rank - len(cuts))


def _slice(x: Type, *, starts: Sequence[int], ends: Sequence[int]) -> Type:
    tensor = as_tensor(x)
    shape: list[Dim] = [
        len(range(dim)[cut]) if isinstance(dim, int) else dim if cut == slice(None) else None
        for dim, cut in zip(tensor.shape, _slices(tensor.rank, starts, ends), strict=True)
    ]
    return TensorType(tensor.dtype, tuple(shape))


def _slice_array(x: Array, *, starts: Sequence[int], ends: Sequence[int]) -> Any:
    return x[tuple(_slices(x.ndim, starts, ends))]


def _slice_index(shape: Sequence[int], at: Sequence[Any], *, starts: Sequence[int], ends: Sequence[int]) -> list[Any]:
    cuts = _slices(len(shape), starts, ends)
    return [index + range(dim)[cut].start for dim, cut, index in zip(shape, cuts, at, strict=True)]


Transpose = Operator("Transpose", Kind.MOVE, _transpose, lambda x, perm: x.transpose(perm), None, _transpose_index)
# Every result is broadcast to its node's shape, which is all that this does.
BroadcastTo = Operator("BroadcastTo", Kind.MOVE, _broadcast_to, lambda x, shape: x, None, broadcast_index)
Tile = Operator("Tile", Kind.MOVE, _tile, lambda x, repeats: np.tile(x, repeats), None, _tile_index)
Slice = Operator("Slice", Kind.MOVE, _slice, _slice_array, None, _slice_index)
