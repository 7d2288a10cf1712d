"""Rearranging by rules that are worked out from the input's own shape, so that they also hold for open sizes."""

import math
from collections.abc import Sequence
from itertools import chain

from gkviewer.ir.types import Dim, DType, TensorType, Type
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import Equal, Identity, Less, Mod, Select
from gkviewer.ops.indexing import (
    ArgMax,
    Gather,
    GatherElements,
    GatherND,
    ScatterElements,
    ScatterND,
    clamped,
    indexed_axis,
    inside,
    positions,
    positions_along,
)
from gkviewer.ops.joining import Pad
from gkviewer.ops.layout import BroadcastTo, ExpandDims, Flatten, Reshape, Slice, Transpose
from gkviewer.ops.operator import FIRST_INPUT, Expr, Indices, constant
from gkviewer.ops.reductions import extremes
from gkviewer.ops.shapes import axes_in, axis_in, with_unknown_sizes
from gkviewer.ops.sorting import NonZero
from gkviewer.support.errors import IllTyped


@composite("FlattenAxes", copied_inputs=FIRST_INPUT)
def FlattenAxes(x: Expr, *, first: int = 0, last: int = -1) -> Expr:
    """Joins the axes from `first` to `last` into one."""
    if not x.rank:
        return Reshape(x, shape=[1])
    start = axis_in(first, x.rank)
    end = axis_in(last, x.rank) + 1
    return Reshape(x, shape=[*x.dims[:start], math.prod(x.dims[start:end]), *x.dims[end:]])


@composite("Flip", copied_inputs=FIRST_INPUT)
def Flip(x: Expr, *, axes: Sequence[int]) -> Expr:
    flipped = axes_in(axes, x.rank)
    if not flipped:
        return Identity(x)
    ends = [-x.dims[axis] - 1 for axis in flipped]
    return Slice(x, starts=[-1] * len(flipped), ends=ends, axes=flipped, steps=[-1] * len(flipped))


@composite("Roll", copied_inputs=FIRST_INPUT)
def Roll(x: Expr, *, shifts: Sequence[int], axes: Sequence[int]) -> Expr:
    rolled = Identity(x)
    for shift, axis in zip(shifts, axes, strict=True):
        size = x.dims[axis]
        rolled = Gather(rolled, Mod(positions(size) - shift % max(size, 1), size), axis=axis)
    return rolled


def _steps(x: Type, lengths: Type, *, time_axis: int, batch_axis: int) -> Sequence[Dim]:
    return indexed_axis(x, axis=time_axis)


@composite("ReverseSequence", copied_inputs=FIRST_INPUT, indices=Indices(_steps, counts_from_end=False))
def ReverseSequence(x: Expr, lengths: Expr, *, time_axis: int, batch_axis: int = 0) -> Expr:
    """Reverses the first `lengths[n]` steps of each sequence n."""
    length = Reshape(lengths, shape=[x.dims[batch_axis], *[1] * (x.rank - 1 - axis_in(batch_axis, x.rank))])
    step = positions_along(x, time_axis)
    source = Select(Less(step, length), length - 1 - step, step)
    return GatherElements(x, BroadcastTo(source, shape=x.dims), axis=time_axis)


@composite("BatchGather", copied_inputs=FIRST_INPUT, indices=Indices(indexed_axis))
def BatchGather(x: Expr, indices: Expr, *, axis: int, batch_dims: int) -> Expr:
    """Gather, with indices of its own for each position along the first `batch_dims` axes."""
    axis = axis_in(axis, x.rank)
    if not 0 < batch_dims <= min(axis, indices.rank):
        raise IllTyped(f"cannot gather along axis {axis} with {batch_dims} batch axes")
    between = range(batch_dims, axis)
    table = Transpose(x, perm=[*range(batch_dims), axis, *between, *range(axis + 1, x.rank)])
    found = GatherND(table, ExpandDims(indices, axes=[-1]), batch_dims=batch_dims)
    moved = range(indices.rank, indices.rank + len(between))
    return Transpose(
        found, perm=[*range(batch_dims), *moved, *range(batch_dims, indices.rank), *range(moved.stop, found.rank)]
    )


@composite("ScatterAlong", indices=Indices(indexed_axis, is_lookup=False))
def ScatterAlong(x: Expr, indices: Expr, source: Expr, *, axis: int = 0, reduction: str = "none") -> Expr:
    """ScatterElements as PyTorch has it: the source may be one number, or larger than the indices."""
    if source.rank == 0:
        updates = BroadcastTo(source, shape=indices.dims)
    else:
        updates = Slice(source, starts=[0] * source.rank, ends=indices.dims)
    return ScatterElements(x, indices, converted(updates, x.dtype), axis=axis, reduction=reduction)


@composite("ScatterSlices", indices=Indices(indexed_axis, is_lookup=False))
def ScatterSlices(x: Expr, indices: Expr, updates: Expr, *, axis: int = 0, reduction: str = "none") -> Expr:
    """The reverse of Gather: x, with the updates at these indices of one axis. The updates are broadcast."""
    axis = axis_in(axis, x.rank)
    before = x.dims[:axis]
    after = x.dims[axis + 1 :]
    count = indices.tensor.size
    whole = BroadcastTo(converted(updates, x.dtype), shape=[*before, *indices.dims, *after])
    to_front = [axis, *range(axis), *range(axis + 1, x.rank)]
    rows = Transpose(Reshape(whole, shape=[*before, count, *after]), perm=to_front)
    changed = ScatterND(Transpose(x, perm=to_front), Reshape(indices, shape=[count, 1]), rows, reduction=reduction)
    return Transpose(changed, perm=[to_front.index(each) for each in range(x.rank)])


@composite("ScatterIntoZeros", partial_type=lambda indices, updates, shape: TensorType(updates.dtype, shape))
def ScatterIntoZeros(indices: Expr, updates: Expr, *, shape: Sequence[int]) -> Expr:
    """The gradient of GatherND: zeros of `shape`, with the updates added where they were read."""
    return ScatterND(constant(0, updates.dtype, tuple(shape)), indices, updates, reduction="add")


@composite("SegmentExtreme", indices=Indices(lambda x, ids, segments, largest: [segments], counts_from_end=False))
def SegmentExtreme(x: Expr, ids: Expr, *, segments: int, largest: bool) -> Expr:
    """The maximum or minimum of the rows that have the same id. With none, it is the dtype's other finite extreme."""
    lowest, highest = (-x.dtype.normal_range[1], x.dtype.normal_range[1]) if x.dtype.is_float else extremes(x.dtype)
    # An id that is out of range sends its row to a spare segment.
    start = constant(lowest if largest else highest, x.dtype, (segments + 1, *x.dims[ids.rank :]))
    rows = Select(inside(ids, segments), ids, segments)
    return Slice(ScatterSlices(start, rows, x, reduction="max" if largest else "min"), starts=[0], ends=[segments])


@composite("SpaceToDepth", copied_inputs=FIRST_INPUT)
def SpaceToDepth(x: Expr, *, block: int, channels_outer: bool = False) -> Expr:
    """Moves each square of an image into the channels. With `channels_outer`, a square's elements stay together."""
    batch, channels, height, width = x.dims
    squares = Reshape(x, shape=[batch, channels, height // block, block, width // block, block])
    order = [0, 1, 3, 5, 2, 4] if channels_outer else [0, 3, 5, 1, 2, 4]
    return Reshape(Transpose(squares, perm=order), shape=[batch, -1, height // block, width // block])


@composite("DepthToSpace", copied_inputs=FIRST_INPUT)
def DepthToSpace(x: Expr, *, block: int, channels_outer: bool = False) -> Expr:
    """The reverse of SpaceToDepth."""
    batch, _, height, width = x.dims
    depths, order = (
        ([-1, block, block], [0, 1, 4, 2, 5, 3]) if channels_outer else ([block, block, -1], [0, 3, 4, 1, 5, 2])
    )
    squares = Reshape(x, shape=[batch, *depths, height, width])
    return Reshape(Transpose(squares, perm=order), shape=[batch, -1, height * block, width * block])


@composite("SpaceToBatch")
def SpaceToBatch(x: Expr, *, blocks: Sequence[int], pads: Sequence[Sequence[int]]) -> Expr:
    """Pads the last axes, and makes a batch of each position within their blocks."""
    kept = x.rank - len(blocks)
    padded = Pad(x, pads=[pair[side] for side in (0, 1) for pair in pads], axes=[*range(kept, x.rank)])
    counts = [size // block for size, block in zip(padded.dims[kept:], blocks, strict=True)]
    cut = Reshape(padded, shape=[*x.dims[:kept], *chain(*zip(counts, blocks, strict=True))])
    moved = Transpose(cut, perm=[*range(kept + 1, cut.rank, 2), *range(kept), *range(kept, cut.rank, 2)])
    return Reshape(moved, shape=[-1, *x.dims[1:kept], *counts])


@composite("BatchToSpace", copied_inputs=FIRST_INPUT)
def BatchToSpace(x: Expr, *, blocks: Sequence[int], crops: Sequence[Sequence[int]]) -> Expr:
    """The reverse of SpaceToBatch."""
    kept = x.rank - len(blocks)
    cut = Reshape(x, shape=[*blocks, -1, *x.dims[1:]])
    pairs = ((len(blocks) + kept + axis, axis) for axis in range(len(blocks)))
    moved = Transpose(cut, perm=[*range(len(blocks), len(blocks) + kept), *chain(*pairs)])
    sizes = [count * block for count, block in zip(x.dims[kept:], blocks, strict=True)]
    whole = Reshape(moved, shape=[*moved.dims[:kept], *sizes])
    return Pad(whole, pads=[-pair[side] for side in (0, 1) for pair in crops], axes=[*range(kept, x.rank)])


@composite(
    "Compress", copied_inputs=FIRST_INPUT, partial_type=lambda x, mask, axis, count: with_unknown_sizes(x, [axis])
)
def Compress(x: Expr, mask: Expr, *, axis: int, count: int) -> Expr:
    """The positions of an axis where the mask is true. `count` is how many there are, which Dynamic passes in."""
    return Gather(x, Reshape(NonZero(mask, count=count), shape=[count]), axis=axis)


@composite("TensorScatter")
def TensorScatter(cache: Expr, update: Expr, *starts: Expr, axis: int = -2, circular: bool = False) -> Expr:
    """Writes each batch's update into its cache, from its own start along the axis."""
    step = positions_along(cache, axis)
    if starts:
        step = step - Reshape(starts[0], shape=[-1, *[1] * (cache.rank - 1)])
    if circular:
        step = Mod(step, cache.dims[axis])
    length = update.dims[axis]
    sources = BroadcastTo(clamped(step, length), shape=cache.dims)
    return Select(inside(step, length), GatherElements(update, sources, axis=axis), cache)


@composite("Hardmax")
def Hardmax(x: Expr, *, axis: int = -1, onwards: bool = False) -> Expr:
    """1 at the first maximum, and 0 elsewhere. With `onwards`, over every axis from the given one on."""
    if onwards:
        return Reshape(Hardmax(Flatten(x, axis=axis)), shape=x.dims)
    return converted(Equal(ArgMax(x, axis=axis), positions_along(x, axis)), x.dtype)


@composite("EyeLike")
def EyeLike(x: Expr, *, offset: int = 0, dtype: str | None = None) -> Expr:
    return converted(Equal(positions_along(x, 1) - positions_along(x, 0), offset), DType(dtype or x.dtype))
