"""ONNX's operators for regions of images. Suppression and the pooling of regions run on the host."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gkviewer.ir.types import Array, DType, TensorType, Type, as_tensor, may_be_equal
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.indexing import Gather
from gkviewer.ops.layout import Reshape, Transpose
from gkviewer.ops.nn.grid_sampling import sampled_at
from gkviewer.ops.nn.windows import Ints, touched, window_axes
from gkviewer.ops.operator import Expr, Indices, Kind, Operator, constant
from gkviewer.ops.reductions import MatMul
from gkviewer.support.errors import IllTyped, IndexOutOfRange


def _suppression_type(boxes: Type, scores: Type, most: Type, overlap: Type, least: Type, *, centred: bool) -> Type:
    """A row of batch, class and box for each that is kept, and rows of -1 for the rest."""
    if as_tensor(boxes).rank != 3 or not may_be_equal(as_tensor(boxes).shape[2], 4) or as_tensor(scores).rank != 3:
        raise IllTyped(f"cannot take {boxes} for the boxes of {scores}")
    return TensorType(DType.I64, (as_tensor(scores).size if as_tensor(scores).is_static else None, 3))


def _kept_boxes(low: Array, high: Array, order: Array, most: int, overlap: float) -> list[int]:
    areas = (high - low).prod(1)
    kept: list[int] = []
    while order.size and len(kept) < most:
        best, order = order[0], order[1:]
        kept.append(best)
        shared = np.maximum(np.minimum(high[best], high[order]) - np.maximum(low[best], low[order]), 0).prod(1)
        order = order[~(shared / (areas[best] + areas[order] - shared) > overlap)]
    return kept


def _suppress(boxes: Array, scores: Array, most: Array, overlap: Array, least: Array, *, centred: bool) -> Any:
    first, second = boxes[..., :2], boxes[..., 2:]
    if centred:
        first, second = first - second / 2, first + second / 2
    low, high = np.minimum(first, second), np.maximum(first, second)
    rows = []
    for batch, label in np.ndindex(scores.shape[:2]):
        order = np.argsort(-scores[batch, label], kind="stable")
        order = order[scores[batch, label, order] > least.item()]
        rows += [
            (batch, label, box) for box in _kept_boxes(low[batch], high[batch], order, most.item(), overlap.item())
        ]
    result = np.full((scores.size, 3), -1)
    result[: len(rows)] = np.reshape(rows, (-1, 3))
    return result


SuppressBoxes = Operator("SuppressBoxes", Kind.LIBRARY, _suppression_type, _suppress)


def _regions_type(
    x: Type, regions: Type, images: Type, *, sizes: Sequence[int], scale: float, samples: int, mode: str, offset: float
) -> Type:
    image = as_tensor(x)
    if image.rank != 4 or as_tensor(regions).shape[1:] != (4,) or mode not in ("avg", "max"):
        raise IllTyped(f"cannot pool the regions {regions} of {x} by {mode!r}")
    return TensorType(image.dtype, (as_tensor(regions).shape[0], image.shape[1], *sizes))


_MAX_SAMPLES = 1024
"""In each bin of a region, along each axis."""


def _samples(start: float, length: float, bins: int, count: int, size: int) -> tuple[Array, Array]:
    """Along one axis, as [bins, 2 × samples]: each sample's two neighbours, and their weights."""
    count = count or max(math.ceil(length / bins), 1) if math.isfinite(length) else _MAX_SAMPLES + 1
    if count > _MAX_SAMPLES:
        raise IndexOutOfRange(f"a region of {length:g} needs more than {_MAX_SAMPLES:,} samples in a bin")
    at = start + (np.arange(bins)[:, None] + (np.arange(count) + 0.5) / count) * length / bins
    is_near = (at >= -1) & (at <= size)
    at = at.clip(0, size - 1)
    below = at.astype(np.intp)
    neighbours = np.concatenate([below, np.minimum(below + 1, size - 1)], 1)
    return neighbours, np.concatenate([(1 - (at - below)) * is_near, (at - below) * is_near], 1)


def _align_regions(
    x: Array,
    regions: Array,
    images: Array,
    *,
    sizes: Sequence[int],
    scale: float,
    samples: int,
    mode: str,
    offset: float,
) -> Any:
    if ((images < 0) | (images >= len(x))).any():
        raise IndexOutOfRange(f"a region is of an image that is not among the {len(x):,}")
    pooled = np.empty((len(regions), x.shape[1], *sizes))
    for number, (left, top, right, bottom) in enumerate(regions * scale - offset):
        least = -math.inf if offset else 1
        rows, row_weights = _samples(top, max(bottom - top, least), sizes[0], samples, x.shape[2])
        columns, column_weights = _samples(left, max(right - left, least), sizes[1], samples, x.shape[3])
        terms = x[images[number]][:, rows][..., columns] * row_weights[:, :, None, None] * column_weights
        pooled[number] = terms.max((2, 4)) if mode == "max" else 4 * terms.mean((2, 4))
    return pooled


_IMAGES = Indices(lambda x, *others, **attrs: as_tensor(x).shape[:1], slot=2, counts_from_end=False)
RoiAlign = Operator("RoiAlign", Kind.LIBRARY, _regions_type, _align_regions, indices=_IMAGES)


@composite("DeformConv")
@in_full_precision
def DeformConv(
    x: Expr,
    weight: Expr,
    offsets: Expr,
    *mask: Expr,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    groups: int = 1,
    offset_groups: int = 1,
) -> Expr:
    """A convolution whose taps are each moved by an offset, and weighted by a mask."""
    batch, _, *sizes = x.dims
    window = window_axes(sizes, weight.dims[2:], strides, dilations, pads, "NOTSET")
    outputs = [dim.outputs for dim in window]
    rank = len(sizes)
    moves = Reshape(offsets, shape=[batch * offset_groups, *weight.dims[2:], rank, *outputs])
    places = []
    for axis, at in enumerate(touched(window)):
        pair = Reshape(at, shape=[*[1] * (2 * axis), *at.dims])
        place = Transpose(pair, perm=[*range(1, 2 * rank, 2), *range(0, 2 * rank, 2)])
        moved = converted(place, x.dtype) + Gather(moves, constant(axis, DType.I32), axis=1 + rank)
        places.append(Reshape(moved, shape=[batch * offset_groups, 1, -1]))
    sampled = sampled_at(Reshape(x, shape=[batch * offset_groups, -1, *sizes]), places)
    if mask:
        sampled *= Reshape(mask[0], shape=[sampled.dims[0], 1, *sampled.dims[2:]])
    columns = Reshape(sampled, shape=[batch, groups, -1, math.prod(outputs)])
    filters = Reshape(weight, shape=[groups, weight.dims[0] // groups, -1])
    return Reshape(MatMul(filters, columns), shape=[batch, weight.dims[0], *outputs])
