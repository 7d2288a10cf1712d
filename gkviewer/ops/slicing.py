"""Subscripts such as `x[1:, None, ..., 0]`, as MindSpore encodes them, and their gradient."""

from collections.abc import Sequence
from typing import NamedTuple

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite
from gkviewer.ops.elementwise import And, Equal, Fmod, Identity, Select
from gkviewer.ops.indexing import Gather, clamped, inside, positions
from gkviewer.ops.layout import Reshape, Slice
from gkviewer.ops.operator import FIRST_INPUT, Expr, constant
from gkviewer.ops.shapes import with_unknown_sizes
from gkviewer.support.errors import IllTyped


class _Selection(NamedTuple):
    """What a subscript picks."""

    kept: list[range]
    """For each axis of the input, the positions that are taken, in order."""
    shape: list[int]
    """The result's, which has the new axes and lacks those that one index took."""


def _has_bit(mask: int, position: int) -> bool:
    return bool(mask >> position & 1)


def _selection(
    dims: Sequence[int],
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> _Selection:
    if not len(begin) == len(end) == len(strides) or 0 in strides:
        raise IllTyped("needs a begin, an end and a stride that is not 0 for each entry")
    entries = range(len(begin))
    ellipses = [entry for entry in entries if _has_bit(ellipsis_mask, entry)]
    axes_named = sum(not _has_bit(ellipsis_mask | new_axis_mask, entry) for entry in entries)
    if len(ellipses) > 1 or axes_named > len(dims):
        raise IllTyped(f"has too many entries or ellipses for the shape {list(dims)}")
    kept: list[range] = []
    shape: list[int] = []

    def take_whole(sizes: Sequence[int]) -> None:
        kept.extend(map(range, sizes))
        shape.extend(sizes)

    for entry in entries:
        remaining = dims[len(kept) :]
        if entry in ellipses:
            take_whole(remaining[: len(dims) - axes_named])
        elif _has_bit(new_axis_mask, entry):
            shape.append(1)
        elif _has_bit(shrink_axis_mask, entry):
            first = 0 if strides[entry] > 0 else -1
            index = first if _has_bit(begin_mask, entry) else begin[entry]
            kept.append(_one_position(index, remaining[0]))
        else:
            start = None if _has_bit(begin_mask, entry) else begin[entry]
            stop = None if _has_bit(end_mask, entry) else end[entry]
            kept.append(range(remaining[0])[start : stop : strides[entry]])
            shape.append(len(kept[-1]))
    take_whole(dims[len(kept) :])
    return _Selection(kept, shape)


def _one_position(index: int, size: int) -> range:
    if not -size <= index < size:
        raise IllTyped(f"cannot take element {index} of {size}")
    return range(index % size, index % size + 1)


def _reshaped(x: Expr, shape: Sequence[int]) -> Expr:
    return x if x.dims == tuple(shape) else Reshape(x, shape=shape)


@composite("StridedSlice", copied_inputs=FIRST_INPUT)
def StridedSlice(
    x: Expr,
    *,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Expr:
    """A subscript of x. Entry n is `begin[n]:end[n]:strides[n]`, unless bit n of a mask is set.

    In their order, the masks leave out its begin or its end, or make it `...`, `None` or the one index `begin[n]`.
    """
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    kept, shape = _selection(x.dims, begin, end, strides, *masks)
    if not all(kept):
        return constant(0, x.dtype, tuple(shape))
    cuts = {axis: taken for axis, taken in enumerate(kept) if taken != range(x.dims[axis])}
    if not cuts:
        return Identity(x) if x.dims == tuple(shape) else Reshape(x, shape=shape)
    # Slice counts a negative end from the back, so going backwards past element 0 takes one below -size.
    ends = [taken.stop if taken.stop >= 0 else -x.dims[axis] - 1 for axis, taken in cuts.items()]
    starts = [taken.start for taken in cuts.values()]
    steps = [taken.step for taken in cuts.values()]
    return _reshaped(Slice(x, starts=starts, ends=ends, axes=list(cuts), steps=steps), shape)


@composite("StridedSliceGrad")
def StridedSliceGrad(
    dy: Expr,
    *,
    shape: Sequence[int],
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Expr:
    """Zeros of `shape`, with dy where the same StridedSlice would read."""
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    selection = _selection(shape, begin, end, strides, *masks)
    if dy.dims != tuple(selection.shape):
        raise IllTyped(f"needs a gradient of shape {selection.shape}, not {dy.type}")
    if not all(selection.kept):
        return constant(0, dy.dtype, tuple(shape))
    result = _reshaped(dy, [len(taken) for taken in selection.kept])
    for axis, taken in enumerate(selection.kept):
        if taken != range(shape[axis]):
            result = _spread_out(result, axis, taken, shape[axis])
    return Identity(dy) if result is dy else result


def _spread_out(x: Expr, axis: int, places: range, size: int) -> Expr:
    """Grows one axis to `size`, with x's elements at `places` and zeros elsewhere. It gathers, so that it fuses."""
    travelled = positions(size) - places.start
    if places.step == 1 or len(places) == 1:
        source = travelled
        is_place = inside(source, len(places))
    else:
        source = travelled / places.step
        is_place = And(Equal(Fmod(travelled, places.step), 0), inside(source, len(places)))
    found = x if len(places) == 1 else Gather(x, clamped(source, len(places)), axis=axis)
    return Select(Reshape(is_place, shape=[size, *[1] * (x.rank - 1 - axis)]), found, constant(0, x.dtype))


@composite("SliceBox", copied_inputs=FIRST_INPUT, partial_type=lambda x, begin, size: with_unknown_sizes(x, None))
def SliceBox(x: Expr, *, begin: Sequence[int], size: Sequence[int]) -> Expr:
    """The part with this corner and these sizes. A size of -1 takes the rest of its axis."""
    starts = [start + whole if start < 0 else start for start, whole in zip(begin, x.dims, strict=True)]
    ends = [
        whole if length == -1 else start + length for start, length, whole in zip(starts, size, x.dims, strict=True)
    ]
    return Slice(x, starts=starts, ends=ends)


@composite("SetSlice")
def SetSlice(x: Expr, value: Expr, *, begin: Sequence[int], end: Sequence[int], strides: Sequence[int]) -> Expr:
    """x, with the elements of `value` in the part that StridedSlice would read."""
    subscript = {"begin": begin, "end": end, "strides": strides}
    part = StridedSlice(x, **subscript).dims
    is_set = StridedSliceGrad(constant(True, DType.BOOL, part), shape=x.dims, **subscript)
    return Select(is_set, StridedSliceGrad(_reshaped(value, part), shape=x.dims, **subscript), x)
