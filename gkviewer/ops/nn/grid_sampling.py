"""Sampling an image at the places that a grid names, and its gradient.

The image is [batch, channels, …], and the grid [batch, …, coordinates]. Its coordinates run from -1 to 1, and the
first is that of the image's last axis.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import Abs, Add, And, Floor, Greater, Less, Maximum, Minimum, Mod, Mul, Round, Select
from gkviewer.ops.indexing import Gather, GatherElements, GatherElementsGrad, clamped, inside
from gkviewer.ops.joining import Stack
from gkviewer.ops.layout import BroadcastTo, Reshape
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.reductions import ReduceSum
from gkviewer.support.errors import IllTyped


class _Tap(NamedTuple):
    """One neighbour along one axis of every sample. Each is [batch, 1, samples]."""

    place: Expr
    weight: Expr
    slope: Expr
    """Of the weight, as the grid's coordinate grows."""


def _place(coordinate: Expr, size: int, padding: str, align_corners: bool) -> tuple[Expr, Expr]:
    """Where a coordinate lies among the elements of an axis, and how fast that moves with it."""
    low, span = _extent(size, align_corners)
    return _padded(
        (coordinate + 1) * (span / 2) + low, constant(span / 2, coordinate.dtype), size, padding, align_corners
    )


def _extent(size: int, align_corners: bool) -> tuple[float, int]:
    """The place that a coordinate of -1 names, and how far it is from there to that of 1."""
    return (0.0, size - 1) if align_corners else (-0.5, size)


def _padded(at: Expr, slope: Expr, size: int, padding: str, align_corners: bool) -> tuple[Expr, Expr]:
    low, span = _extent(size, align_corners)
    if padding == "reflection" and span:
        folded = Mod(at - low, 2 * span) - span
        at = low + span - Abs(folded)
        slope = Select(Less(folded, 0), slope, -slope)
    if padding != "zeros":
        slope = Select(And(Greater(at, 0), Less(at, size - 1)), slope, 0)
        at = Minimum(Maximum(at, 0), size - 1)
    return at, slope


def _linear_taps(at: Expr, slope: Expr) -> list[_Tap]:
    below = converted(Floor(at), DType.I64)
    share = at - Floor(at)
    return [_Tap(below, 1 - share, -slope), _Tap(below + 1, share, slope)]


def _cubic_taps(at: Expr, slope: Expr, size: int, padding: str, align_corners: bool) -> list[_Tap]:
    """Each of the four neighbours is brought into the image by itself."""
    a = -0.75
    taps = []
    for step in (-1, 0, 1, 2):
        place = Floor(at) + step
        distance, growth = (at - place, slope) if step <= 0 else (place - at, -slope)
        if step in (0, 1):
            weight = ((a + 2) * distance - (a + 3)) * distance * distance + 1
            change = (3 * (a + 2) * distance - 2 * (a + 3)) * distance
        else:
            weight = a * (((distance - 5) * distance + 8) * distance - 4)
            change = a * ((3 * distance - 10) * distance + 8)
        place, _ = _padded(place, slope, size, padding, align_corners)
        taps.append(_Tap(converted(Round(place), DType.I64), weight, change * growth))
    return taps


def _taps(x: Expr, grid: Expr, mode: str, padding: str, align_corners: bool) -> list[list[_Tap]]:
    """For each axis of the image."""
    sizes = x.dims[2:]
    if mode not in ("linear", "nearest", "cubic") or padding not in ("zeros", "border", "reflection"):
        raise IllTyped(f"cannot sample by {mode!r} with {padding!r} for padding")
    if grid.dims[0] != x.dims[0] or grid.dims[-1] != len(sizes):
        raise IllTyped(f"cannot sample {x.type} at {grid.type}")
    samples = Reshape(grid, shape=[x.dims[0], 1, math.prod(grid.dims[1:-1]), len(sizes)])
    taps = []
    for axis, size in enumerate(sizes):
        coordinate = Gather(samples, constant(len(sizes) - 1 - axis, DType.I32), axis=-1)
        at, slope = _place(coordinate, size, "zeros" if mode == "cubic" else padding, align_corners)
        if mode == "cubic":
            taps.append(_cubic_taps(at, slope, size, padding, align_corners))
        elif mode == "nearest":
            taps.append([_Tap(converted(Round(at), DType.I64), constant(1, at.dtype), constant(0, at.dtype))])
        else:
            taps.append(_linear_taps(at, slope))
    return taps


def _corners(x: Expr, taps: list[list[_Tap]]) -> Iterator[tuple[Sequence[_Tap], Expr, Expr]]:
    """Each combination of neighbours, whether it lies in the image, and its offset within each channel."""
    sizes = x.dims[2:]
    for corner in product(*taps):
        is_inside = reduce(And, (inside(tap.place, size) for tap, size in zip(corner, sizes, strict=True)))
        steps = (clamped(tap.place, sizes[axis]) * math.prod(sizes[axis + 1 :]) for axis, tap in enumerate(corner))
        offsets = reduce(Add, steps)
        yield corner, is_inside, BroadcastTo(offsets, shape=[*x.dims[:2], offsets.dims[2]])


def _flat_channels(x: Expr) -> Expr:
    return Reshape(x, shape=[*x.dims[:2], math.prod(x.dims[2:])])


def _weight(corner: Sequence[_Tap]) -> Expr:
    return reduce(Mul, (tap.weight for tap in corner))


def _weighted_corners(x: Expr, taps: list[list[_Tap]]) -> Expr:
    terms = [
        Select(is_inside, GatherElements(_flat_channels(x), offsets, axis=2) * _weight(corner), 0)
        for corner, is_inside, offsets in _corners(x, taps)
    ]
    return reduce(Add, terms)


@composite("GridSample")
@in_full_precision
def GridSample(
    x: Expr, grid: Expr, *, mode: str = "linear", padding: str = "zeros", align_corners: bool = False
) -> Expr:
    samples = _weighted_corners(x, _taps(x, grid, mode, padding, align_corners))
    return Reshape(samples, shape=[*x.dims[:2], *grid.dims[1:-1]])


@composite("GridSampleGrad")
@in_full_precision
def GridSampleGrad(
    dy: Expr, x: Expr, grid: Expr, *, mode: str = "linear", padding: str = "zeros", align_corners: bool = False
) -> tuple[Expr, Expr]:
    """The gradients for the image and for the grid."""
    image = _flat_channels(x)
    to_image = []
    to_axes: list[list[Expr]] = [[] for _ in x.dims[2:]]
    for corner, is_inside, offsets in _corners(x, _taps(x, grid, mode, padding, align_corners)):
        arriving = Select(is_inside, _flat_channels(dy), 0)
        to_image.append(GatherElementsGrad(image, offsets, arriving * _weight(corner), axis=2))
        pull = ReduceSum(arriving * GatherElements(image, offsets, axis=2), axes=[1], keepdims=True)
        for axis, terms in enumerate(to_axes):
            factors = (tap.slope if other == axis else tap.weight for other, tap in enumerate(corner))
            terms.append(reduce(Mul, factors, pull))
    dgrid = Stack(*(reduce(Add, terms) for terms in reversed(to_axes)), axis=-1)
    return Reshape(reduce(Add, to_image), shape=x.dims), Reshape(dgrid, shape=grid.dims)


def sampled_at(x: Expr, places: Sequence[Expr]) -> Expr:
    """As a linear GridSample, at places that count elements. There is one [batch, 1, samples] for each axis."""
    return _weighted_corners(x, [_linear_taps(at, constant(1, at.dtype)) for at in places])
