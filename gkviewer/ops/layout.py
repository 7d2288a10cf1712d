"""Primitives that rearrange elements."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from gkviewer.ir.sizes import difference, floor_quotient, is_never_negative, larger, product, smaller, total
from gkviewer.ir.types import UNKNOWN, Array, Dim, Shape, TensorType, Type, as_tensor, shape_text
from gkviewer.ops.operator import Kind, Lowering, Operator
from gkviewer.ops.shapes import (
    axes_in,
    axis_in,
    broadcast,
    has_known_shape,
    quotient,
    with_unknown_sizes,
    without_axes,
)
from gkviewer.support.errors import IllTyped

_TO_THE_END = 2**31 - 1
"""Exporters write the largest integer for "to the end"."""


def _sizes(shape: Sequence[int], smallest: int) -> tuple[int, ...]:
    if any(operator.index(dim) < smallest for dim in shape):
        raise IllTyped(f"cannot make the shape {list(shape)}")
    return tuple(map(int, shape))


def _reshape(x: Type, *, shape: Sequence[int], copy_zeros: bool = False) -> Type:
    """With `copy_zeros`, a 0 stands for the input's own size on that axis, as in ONNX."""
    return _reshaped(as_tensor(x), _sizes(shape, -1), copy_zeros)


def _reshaped(tensor: TensorType, shape: Shape, copy_zeros: bool) -> TensorType:
    wanted = tuple(tensor.shape[axis] if copy_zeros and dim == 0 else dim for axis, dim in enumerate(shape))
    result = TensorType(tensor.dtype, wanted)
    changes_size = -1 not in wanted and tensor.is_static and result.is_static and tensor.size != result.size
    if wanted.count(-1) > 1 or changes_size:
        raise IllTyped(f"cannot make {shape_text(wanted)} of {tensor}")
    rest = tuple(dim for dim in wanted if dim != -1)
    return TensorType(tensor.dtype, tuple(quotient(tensor.shape, rest) if dim == -1 else dim for dim in wanted))


def _expand_dims(x: Type, *, axes: Sequence[int]) -> Type:
    tensor = as_tensor(x)
    shape = list(tensor.shape)
    for axis in axes_in(axes, tensor.rank + len(axes)):
        shape.insert(axis, 1)
    return TensorType(tensor.dtype, tuple(shape))


def _squeeze(x: Type, *, axes: Sequence[int] | None = None) -> Type:
    tensor = as_tensor(x)
    if axes is None and not tensor.is_static:
        return UNKNOWN
    axes = [axis for axis, dim in enumerate(tensor.shape) if dim == 1] if axes is None else axes
    dropped = axes_in(axes, tensor.rank)
    if any(isinstance(tensor.shape[axis], int) and tensor.shape[axis] != 1 for axis in dropped):
        raise IllTyped(f"cannot drop axes {list(axes)} of {tensor}")
    return TensorType(tensor.dtype, tuple(dim for axis, dim in enumerate(tensor.shape) if axis not in dropped))


def _flatten(x: Type, *, axis: int = 1) -> Type:
    tensor = as_tensor(x)
    cut = tensor.rank if axis == tensor.rank else axis_in(axis, tensor.rank)
    return TensorType(tensor.dtype, (quotient(tensor.shape[:cut], ()), quotient(tensor.shape[cut:], ())))


def _with_more_axes(x: TensorType, *, axes: Sequence[Dim]) -> Type:
    return TensorType(x.dtype, (None,) * (x.rank + len(axes))) if axes else UNKNOWN


Reshape = Operator("Reshape", Kind.VIEW, _reshape, partial_type=_reshaped, is_no_op=has_known_shape)
ExpandDims = Operator("ExpandDims", Kind.VIEW, _expand_dims, partial_type=_with_more_axes)
Squeeze = Operator("Squeeze", Kind.VIEW, _squeeze, partial_type=without_axes)
Flatten = Operator("Flatten", Kind.VIEW, _flatten, is_no_op=has_known_shape)


def _transpose(x: Type, *, perm: Sequence[int] | None = None) -> Type:
    tensor = as_tensor(x)
    perm = range(tensor.rank)[::-1] if perm is None else perm
    if len(axes_in(perm, tensor.rank)) != tensor.rank:
        raise IllTyped(f"needs every axis of {tensor} in {list(perm)}")
    return TensorType(tensor.dtype, tuple(tensor.shape[axis] for axis in perm))


def _transpose_index(shape: Shape, at: Sequence[Any], *, perm: Sequence[int] | None) -> Sequence[Any]:
    origins = range(len(shape))[::-1] if perm is None else [axis % len(shape) for axis in perm]
    return [at[origins.index(axis)] for axis in range(len(shape))]


def _broadcast_to(x: Type, *, shape: Sequence[int]) -> Type:
    tensor = as_tensor(x)
    return TensorType(tensor.dtype, broadcast(tensor.shape, _sizes(shape, 0)))


def broadcast_index(input_shape: Shape, at: Sequence[Any], /, **attrs: Any) -> Sequence[Any]:
    return [0 if dim == 1 else index for dim, index in zip(input_shape, at[len(at) - len(input_shape) :], strict=True)]


def _tile(x: Type, *, repeats: Sequence[int]) -> Type:
    tensor = as_tensor(x)
    times = _sizes(repeats, 0)
    rank = max(tensor.rank, len(times))
    pairs = zip((1,) * (rank - tensor.rank) + tensor.shape, (1,) * (rank - len(times)) + times, strict=True)
    return TensorType(tensor.dtype, tuple(quotient(pair, ()) for pair in pairs))


def _tile_partial_type(x: TensorType, *, repeats: Sequence[Dim]) -> Type:
    padding = (1,) * (len(repeats) - x.rank)
    return TensorType(x.dtype, tuple(map(product, padding + x.shape, [*[1] * (x.rank - len(repeats)), *repeats])))


def _tile_index(shape: Sequence[int], at: Sequence[Any], *, repeats: Sequence[int]) -> Sequence[Any]:
    return [index % dim for dim, index in zip(shape, at[len(at) - len(shape) :], strict=True)]


def _slices(
    shape: Shape, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] | None, steps: Sequence[int] | None
) -> list[slice]:
    axes = range(len(starts)) if axes is None else axes
    steps = steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(steps) == len(axes_in(axes, len(shape))) or 0 in steps:
        raise IllTyped("needs a start, an end and a step that is not 0 for each axis that it cuts")
    cuts = [slice(None)] * len(shape)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards, a start before the first element takes that element, where Python would take none.
        before_first = step < 0 and isinstance(size := shape[axis], int) and start < -size
        whole = start == 0 and step == 1 and end >= _TO_THE_END
        cuts[axis] = slice(None) if whole else slice(*map(operator.index, (0 if before_first else start, end, step)))
    return cuts


def _slice(
    x: Type,
    *,
    starts: Sequence[int],
    ends: Sequence[int],
    axes: Sequence[int] | None = None,
    steps: Sequence[int] | None = None,
) -> Type:
    tensor = as_tensor(x)
    cuts = _slices(tensor.shape, starts, ends, axes, steps)
    return TensorType(tensor.dtype, tuple(map(_sliced_size, tensor.shape, cuts)))


def _sliced_size(dim: Dim, cut: slice) -> Dim:
    if isinstance(dim, int):
        return len(range(dim)[cut])
    return dim if cut == slice(None) else _length(dim, cut.start, cut.stop, cut.step)


def _bound(size: Dim, bound: Dim) -> Dim:
    """Where a start or an end lies, going forwards."""
    if isinstance(bound, int) and abs(bound) >= _TO_THE_END:
        return size if bound > 0 else 0
    if is_never_negative(bound):
        return smaller(bound, size)
    # A size less a few is taken not to be negative. It would then count from the end, which no exporter means.
    if isinstance(bound, str) and not bound.startswith("-"):
        return smaller(bound, size)
    return larger(total(size, bound), 0)


def _length(size: Dim, start: Dim, end: Dim, step: Dim) -> Dim:
    """How many elements a slice takes, where the size or the bounds are symbolic."""
    if not isinstance(step, int):
        return None
    if step < 0:
        is_reversal = (start, step) == (-1, -1) and isinstance(end, int) and end <= -_TO_THE_END
        return size if is_reversal else None
    last = _bound(size, end)
    if isinstance(start, int) and start < 0 and last == size:
        span = smaller(-start, size)
    else:
        span = larger(difference(last, start if is_never_negative(start) else _bound(size, start)), 0)
    return floor_quotient(total(span, step - 1), step)


def _slice_partial_type(
    x: TensorType, *, starts: Shape, ends: Shape, axes: Sequence[Dim] | None, steps: Shape | None
) -> Type:
    shape = list(x.shape)
    cut = range(len(starts)) if axes is None else axes
    for axis, start, end, step in zip(cut, starts, ends, steps or [1] * len(starts), strict=True):
        if not isinstance(axis, int):
            return with_unknown_sizes(x, None)
        shape[axis] = _length(shape[axis], start, end, step)
    return TensorType(x.dtype, tuple(shape))


def _slice_is_no_op(x: TensorType, *, steps: Sequence[int] | None, **attrs: Any) -> bool:
    return has_known_shape(x) and min(steps or [1]) >= 0


def _slice_array(x: Array, **cuts: Any) -> Any:
    return x[tuple(_slices(x.shape, **cuts))]


def _slice_index(shape: tuple[int, ...], at: Sequence[Any], **cuts: Any) -> list[Any]:
    taken = [range(dim)[cut] for dim, cut in zip(shape, _slices(shape, **cuts), strict=True)]
    return [index * kept.step + kept.start for kept, index in zip(taken, at, strict=True)]


def _resized(x: Type, *changes: Sequence[int], sign: int) -> TensorType:
    tensor = as_tensor(x)
    if any(len(change) != tensor.rank for change in changes):
        raise IllTyped(f"needs one amount for each axis of {tensor}, not {list(changes[-1])}")
    amounts = [sign * sum(each) for each in zip(*(_sizes(change, 0) for change in changes), strict=True)]
    shape = tuple(map(total, tensor.shape, amounts))
    if any(isinstance(dim, int) and dim < 0 for dim in shape):
        raise IllTyped(f"cannot cut {list(changes[-1])} from {tensor}")
    return TensorType(tensor.dtype, shape)


def _pad(x: Type, *, head: Sequence[int], tail: Sequence[int], pad_val: float = 0) -> Type:
    if not isinstance(pad_val, int | float):
        raise IllTyped(f"needs a number to pad with, not {pad_val!r}")
    return _resized(x, head, tail, sign=1)


def _pad_array(x: Array, *, head: Sequence[int], tail: Sequence[int], pad_val: float) -> Any:
    shape = [sum(sizes) for sizes in zip(head, x.shape, tail, strict=True)]
    padded = np.full(shape, np.array(pad_val).astype(x.dtype))
    padded[tuple(slice(start, start + size) for start, size in zip(head, x.shape, strict=True))] = x
    return padded


def _unpad(x: Type, *, tail: Sequence[int]) -> Type:
    return _resized(x, tail, sign=-1)


def _unpad_array(x: Array, *, tail: Sequence[int]) -> Any:
    return x[tuple(slice(size - cut) for size, cut in zip(x.shape, tail, strict=True))]


PadAkg = Operator("PadAkg", Kind.DATA_MOVEMENT, _pad, _pad_array, lowering=Lowering.PAD)
UnPadAkg = Operator("UnPadAkg", Kind.DATA_MOVEMENT, _unpad, _unpad_array, source_index=lambda shape, at, tail: at)
Transpose = Operator(
    "Transpose",
    Kind.DATA_MOVEMENT,
    _transpose,
    lambda x, perm: x.transpose(perm),
    source_index=_transpose_index,
    is_no_op=lambda x, perm: perm == tuple(range(x.rank)),
)
# Every result is broadcast to its node's shape, which is all that this does.
BroadcastTo = Operator(
    "BroadcastTo",
    Kind.DATA_MOVEMENT,
    _broadcast_to,
    lambda x, shape: x,
    source_index=broadcast_index,
    partial_type=lambda x, shape: TensorType(x.dtype, broadcast(x.shape, shape)),
    is_no_op=has_known_shape,
)
Tile = Operator(
    "Tile",
    Kind.DATA_MOVEMENT,
    _tile,
    lambda x, repeats: np.tile(x, repeats),
    source_index=_tile_index,
    partial_type=_tile_partial_type,
    is_no_op=has_known_shape,
)
Slice = Operator(
    "Slice",
    Kind.DATA_MOVEMENT,
    _slice,
    _slice_array,
    source_index=_slice_index,
    partial_type=_slice_partial_type,
    is_no_op=_slice_is_no_op,
)
