"""Max pooling over irregular windows, and moving values by the indices that a max pool gives.

Tensors are [batch, channels, …], and an index is an element's flat offset within its channel.
"""

import math
from collections.abc import Sequence

from gkviewer.ir.types import DType, TensorType
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import Equal, Floor, Minimum, Select
from gkviewer.ops.indexing import Gather, GatherElements, ScatterElements, is_extreme, positions
from gkviewer.ops.layout import BroadcastTo, ExpandDims, Reshape
from gkviewer.ops.nn.windows import Ints, per_axis
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.reductions import ReduceMax, ReduceMin
from gkviewer.support.errors import IllTyped


def _channels(x: Expr, rank: int) -> Expr:
    """With its last `rank` axes as one."""
    return Reshape(x, shape=[*x.dims[:-rank], math.prod(x.dims[-rank:])])


@composite("TakeInChannels")
def TakeInChannels(x: Expr, indices: Expr, *, rank: int) -> Expr:
    """The elements at these offsets. A channel is the last `rank` axes."""
    return Reshape(GatherElements(_channels(x, rank), _channels(indices, rank), axis=-1), shape=indices.dims)


@composite("PutInChannels")
def PutInChannels(values: Expr, indices: Expr, *, sizes: Sequence[int], reduction: str = "none") -> Expr:
    """Channels of `sizes` that are zero but for the values at these offsets."""
    rank = len(sizes)
    zeros = constant(0, values.dtype, (*values.dims[:-rank], math.prod(sizes)))
    filled = ScatterElements(zeros, _channels(indices, rank), _channels(values, rank), axis=-1, reduction=reduction)
    return Reshape(filled, shape=[*values.dims[:-rank], *sizes])


def _offsets(places: Sequence[Expr], sizes: Sequence[int]) -> Expr:
    """From each axis's […, outputs, taps]: the offsets of all windows, as […, outputs, taps, outputs, taps, …]."""
    total = None
    for axis, (at, size) in enumerate(zip(places, sizes, strict=True)):
        later = 2 * (len(sizes) - 1 - axis)
        at = Reshape(converted(at, DType.I64), shape=[*at.dims[:-2], *[1] * 2 * axis, *at.dims[-2:], *[1] * later])
        total = at if total is None else total * size + at
    if total is None:
        raise IllTyped("needs an axis to pool")
    return total


def _maxima(values: Expr, offsets: Expr, rank: int, dtype: str) -> tuple[Expr, Expr]:
    tap_axes = [*range(1 - 2 * rank, 0, 2)]
    is_top = is_extreme(values, ReduceMax(values, axes=tap_axes, keepdims=True))
    first = ReduceMin(Select(is_top, offsets, 2**62), axes=tap_axes)
    return ReduceMax(values, axes=tap_axes), converted(first, DType(dtype))


def _adaptive_places(size: int, outputs: int) -> Expr:
    """[outputs, taps], for windows that cover an axis evenly. A window with fewer taps repeats its last."""
    if min(size, outputs) < 1:
        raise IllTyped(f"cannot pool an axis of {size} to {outputs}")
    output = positions(outputs, 1, reach=(size + 1) * outputs)
    last = ((output + 1) * size - 1) / outputs
    taps = size // outputs if size % outputs == 0 else size // outputs + 2
    return Minimum(output * size / outputs + positions(taps), last)


@composite("AdaptiveMaxPool")
def AdaptiveMaxPool(x: Expr, *, sizes: Sequence[int], dtype: str = DType.I64) -> tuple[Expr, Expr]:
    """The maxima that bring the last axes down to `sizes` and, in `dtype`, their indices."""
    rank = len(sizes)
    offsets = _offsets(list(map(_adaptive_places, x.dims[-rank:], sizes)), x.dims[-rank:])
    return _maxima(Gather(_channels(x, rank), offsets, axis=-1), offsets, rank, dtype)


def _fractional_places(sample: Expr, size: int, taps: int, outputs: int) -> Expr:
    """[batch, channels, outputs, taps], for windows whose spacing is shifted by each channel's sample."""
    spacing = (size - taps) / max(outputs - 1, 1)
    output = positions(outputs, 1)
    sample = ExpandDims(sample, axes=[-2, -1])
    start = Floor((converted(output, sample.dtype) + sample) * spacing) - Floor(sample * spacing)
    return Select(Equal(output, outputs - 1), size - taps, converted(start, DType.I64)) + positions(taps)


@composite("FractionalMaxPool", positive_inputs=(1,))
def FractionalMaxPool(
    x: Expr, samples: Expr, *, kernel_shape: Sequence[int], sizes: Sequence[int], dtype: str = DType.I64
) -> tuple[Expr, Expr]:
    """The maxima and their indices. `samples` has a number from 0 to 1 for each channel and each pooled axis."""
    rank = len(sizes)
    places = [
        _fractional_places(Gather(samples, constant(axis, DType.I64), axis=-1), x.dims[axis - rank], taps, outputs)
        for axis, (taps, outputs) in enumerate(zip(kernel_shape, sizes, strict=True))
    ]
    offsets = _offsets(places, x.dims[-rank:])
    offsets = BroadcastTo(offsets, shape=[*x.dims[:-rank], *offsets.dims[-2 * rank :]])
    values = GatherElements(_channels(x, rank), _channels(offsets, 2 * rank), axis=-1)
    return _maxima(Reshape(values, shape=offsets.dims), offsets, rank, dtype)


@composite("MaxUnpool", partial_type=lambda values, indices, shape, **attrs: TensorType(values.dtype, shape))
def MaxUnpool(
    values: Expr,
    indices: Expr,
    *,
    kernel_shape: Sequence[int],
    strides: Ints = None,
    pads: Ints = None,
    shape: Ints = None,
) -> Expr:
    """ONNX's, whose indices count through the whole tensor."""
    rank = len(kernel_shape)
    steps = per_axis(strides, rank, 1, 1)
    margins = per_axis(pads, 2 * rank, 0, 0)
    sizes = [
        (outputs - 1) * steps[axis] + kernel_shape[axis] - margins[axis] - margins[rank + axis]
        for axis, outputs in enumerate(values.dims[2:])
    ]
    return PutInChannels(values, indices, sizes=shape or [*values.dims[:2], *sizes])
