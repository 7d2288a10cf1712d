"""What detectors do with boxes. A box is x and y of its upper left corner, and then of its lower right one."""

from typing import Any

import numpy as np

from gkviewer.ir.types import Array, DType, TensorType, Type, as_tensor
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import And, GreaterOrEqual, LessOrEqual, Maximum, Select
from gkviewer.ops.indexing import Gather, SegmentSum, positions
from gkviewer.ops.joining import Stack
from gkviewer.ops.layout import BroadcastTo, Reshape
from gkviewer.ops.nn.grid_sampling import GridSample, GridSampleGrad
from gkviewer.ops.operator import Expr, Kind, Operator, constant
from gkviewer.ops.reductions import ReduceSum
from gkviewer.ops.structure import TupleGetItem
from gkviewer.support.errors import IllTyped


def _survivors_type(boxes: Type, *, threshold: float) -> Type:
    if as_tensor(boxes).shape[1:] != (4,):
        raise IllTyped(f"needs a box in each row, not {boxes}")
    return TensorType(DType.BOOL, as_tensor(boxes).shape[:1])


def _survivors(boxes: Array, *, threshold: float) -> Any:
    starts = boxes[:, :2].astype(np.float64)
    ends = boxes[:, 2:].astype(np.float64)
    areas = np.prod(ends - starts, axis=1)
    is_kept = np.ones(len(boxes), bool)
    for best in range(len(boxes)):
        if is_kept[best]:
            rest = slice(best + 1, None)
            sides = np.minimum(ends[best], ends[rest]) - np.maximum(starts[best], starts[rest])
            overlaps = np.prod(np.maximum(sides, 0), axis=1)
            is_kept[rest] &= ~(overlaps > threshold * (areas[best] + areas[rest] - overlaps))
    return is_kept


Unsuppressed = Operator("Unsuppressed", Kind.LIBRARY, _survivors_type, _survivors)
"""Non-maximum suppression, best box first: whether no earlier survivor's IoU with each box is above the threshold."""


def _column(regions: Expr, index: int) -> Expr:
    return Gather(regions, constant(index, DType.I64), axis=1)


def _samples_along(start: Expr, end: Expr, count: int, size: int, is_inclusive: bool) -> tuple[Expr, Expr]:
    """Evenly spaced places in each region along one axis, from -1 to 1, and whether each is near the image."""
    length = end - start if is_inclusive else Maximum(end - start, 1)
    shares = (converted(positions(count), start.dtype) + 0.5) / count
    places = Reshape(start, shape=[*start.dims, 1]) + Reshape(length, shape=[*start.dims, 1]) * shares
    return places * (2 / max(size - 1, 1)) - 1, And(GreaterOrEqual(places, -1), LessOrEqual(places, size))


def _sampling(
    image: tuple[int, ...], regions: Expr, bins: tuple[int, ...], samples: int, scale: float, is_inclusive: bool
) -> tuple[Expr, Expr]:
    """The grid of all the regions' samples, and which of them count."""
    if samples < 1:
        raise IllTyped("with a number of samples that depends on the region is not supported")
    count = regions.dims[0]
    rows, columns = (each * samples for each in bins)
    left, top = (_column(regions, index) * scale for index in (1, 2))
    right, bottom = ((_column(regions, index) + int(is_inclusive)) * scale for index in (3, 4))
    across = [
        Reshape(each, shape=[count, 1, columns])
        for each in _samples_along(left, right, columns, image[3], is_inclusive)
    ]
    down = [Reshape(each, shape=[count, rows, 1]) for each in _samples_along(top, bottom, rows, image[2], is_inclusive)]
    grid = Stack(*(BroadcastTo(each, shape=[count, rows, columns]) for each in (across[0], down[0])), axis=3)
    return grid, Reshape(And(across[1], down[1]), shape=[count, 1, rows, columns])


def _images_of(regions: Expr) -> Expr:
    return converted(_column(regions, 0), DType.I64)


@composite("RegionAlign")
@in_full_precision
def RegionAlign(
    x: Expr, regions: Expr, *, bins: tuple[int, ...], samples: int, scale: float, inclusive: bool = False
) -> Expr:
    """RoI align: the mean of samples² bilinear samples in each bin. A region is its image's number, and a box.

    With `inclusive`, a box takes in the whole pixel at its lower right corner.
    """
    grid, counts = _sampling(x.dims, regions, bins, samples, scale, inclusive)
    sampled = GridSample(Gather(x, _images_of(regions)), grid, padding="border", align_corners=True)
    by_bin = Reshape(Select(counts, sampled, 0), shape=[*sampled.dims[:2], bins[0], samples, bins[1], samples])
    return ReduceSum(by_bin, axes=[3, 5]) / samples**2


@composite("RegionAlignGrad")
@in_full_precision
def RegionAlignGrad(
    dy: Expr, regions: Expr, *, shape: tuple[int, ...], samples: int, scale: float, inclusive: bool = False
) -> Expr:
    """The gradient for the images, which have this shape."""
    count, channels, rows, columns = dy.dims
    grid, counts = _sampling(shape, regions, (rows, columns), samples, scale, inclusive)
    shares = Reshape(dy / samples**2, shape=[count, channels, rows, 1, columns, 1])
    spread = BroadcastTo(shares, shape=[count, channels, rows, samples, columns, samples])
    arriving = Select(counts, Reshape(spread, shape=[count, channels, rows * samples, columns * samples]), 0)
    images = constant(0, dy.dtype, (count, *shape[1:]))
    gradients = GridSampleGrad(arriving, images, grid, padding="border", align_corners=True)
    return SegmentSum(TupleGetItem(gradients, index=0), _images_of(regions), segments=shape[0])
