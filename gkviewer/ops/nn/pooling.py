"""Pooling and its gradients. Tensors are [batch, channels, …]."""

import math
from collections.abc import Sequence
from functools import reduce

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import Add, And, Equal, Less, LessOrEqual, Mod, Select
from gkviewer.ops.indexing import inside, is_extreme, positions
from gkviewer.ops.layout import BroadcastTo, ExpandDims, Reshape
from gkviewer.ops.nn.layers import mean
from gkviewer.ops.nn.windows import (
    Ints,
    WindowAxis,
    summed_back,
    tap_axes,
    touched,
    window_axes,
    windowed_shape,
    windows,
    within_input,
)
from gkviewer.ops.operator import Expr, Kind, Operator
from gkviewer.ops.reductions import ReduceMax, ReduceMin, ReduceSum, extremes
from gkviewer.support.errors import IllTyped


def _winners(x: Expr, window: Sequence[WindowAxis]) -> tuple[Expr, Expr, Expr]:
    """Each window's maximum; each tap's offset in its channel; and that of the first tap with the maximum."""
    values = windows(x, window, extremes(x.dtype)[0])
    top = ReduceMax(values, axes=tap_axes(window), keepdims=True)
    strides = [math.prod(x.dims[axis + 1 :]) for axis in range(2, x.rank)]
    offsets = reduce(
        Add, (converted(at, DType.I64) * stride for at, stride in zip(touched(window), strides, strict=True))
    )
    mask = within_input(window)
    wins = is_extreme(values, top) if mask is None else And(is_extreme(values, top), mask)
    return top, offsets, ReduceMin(Select(wins, offsets, x.tensor.size), axes=tap_axes(window), keepdims=True)


def _pooling(name: str, reduction: Operator) -> Operator:
    """A reduction over each window, which stays whole through the passes so that a device can run it directly."""

    @composite(name, Kind.LIBRARY, open_shape=windowed_shape)
    def expand(
        x: Expr, *, kernel_shape: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str, ceil_mode: bool
    ) -> Expr:
        window = window_axes(x.dims[2:], kernel_shape, strides, dilations, pads, auto_pad, bool(ceil_mode))
        window = [dim.trimmed() for dim in window]
        assert reduction.identity
        return reduction(windows(x, window, reduction.identity(x.dtype)), axes=tap_axes(window))

    return expand


WindowMax = _pooling("WindowMax", ReduceMax)
WindowSum = _pooling("WindowSum", ReduceSum)


@composite("MaxPool", open_shape=windowed_shape)
def MaxPool(
    x: Expr,
    *,
    kernel_shape: Ints,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    indices: str | None = None,
) -> Expr | tuple[Expr, Expr]:
    """`indices` asks for each maximum's flat offset too, counted in "row" or "column" order, or in its "channel"."""
    window = window_axes(x.dims[2:], kernel_shape, strides, dilations, pads, auto_pad, bool(ceil_mode))
    if indices is None:
        sliding = {"strides": strides, "dilations": dilations, "pads": pads, "auto_pad": auto_pad}
        return WindowMax(x, kernel_shape=kernel_shape, ceil_mode=ceil_mode, **sliding)
    shape = [*x.dims[:2], *(dim.outputs for dim in window)]
    top, _, first = _winners(x, window)
    sizes = x.dims[2:]
    at = Reshape(first, shape=shape)
    if indices == "channel":
        return Reshape(top, shape=shape), at
    if indices == "column":
        digits = (
            Mod(at / math.prod(sizes[axis + 1 :]), size) * math.prod(sizes[:axis]) for axis, size in enumerate(sizes)
        )
        at = reduce(Add, digits)
    planes = Reshape(converted(positions(shape[0] * shape[1]), DType.I64), shape=[*shape[:2], *[1] * len(sizes)])
    return Reshape(top, shape=shape), at + planes * math.prod(sizes)


@composite("MaxPoolGrad")
def MaxPoolGrad(
    x: Expr,
    y: Expr,
    dy: Expr,
    *,
    kernel_shape: Ints,
    strides: Ints,
    auto_pad: str,
    pads: Ints = None,
    ceil_mode: bool = False,
) -> Expr:
    window = window_axes(x.dims[2:], kernel_shape, strides, None, pads, auto_pad, bool(ceil_mode))
    _, offsets, first = _winners(x, window)
    return summed_back(Select(Equal(offsets, first), ExpandDims(dy, axes=tap_axes(window)), 0), window)


@composite("MaxPoolGradByIndex")
def MaxPoolGradByIndex(
    x: Expr,
    dy: Expr,
    indices: Expr,
    *,
    kernel_shape: Ints,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    ceil_mode: bool = False,
) -> Expr:
    """Sends each element of dy to the maximum that MaxPool named, by its offset in the channel."""
    window = window_axes(x.dims[2:], kernel_shape, strides, dilations, pads, "NOTSET", bool(ceil_mode))
    _, offsets, _ = _winners(x, window)
    is_winner = Equal(offsets, ExpandDims(indices, axes=tap_axes(window)))
    return summed_back(Select(is_winner, ExpandDims(dy, axes=tap_axes(window)), 0), window)


@composite("AveragePool", open_shape=windowed_shape)
@in_full_precision
def AveragePool(
    x: Expr,
    *,
    kernel_shape: Ints,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor: int | None = None,
) -> Expr:
    """A `divisor` replaces the number of elements under each window."""
    window = window_axes(x.dims[2:], kernel_shape, strides, dilations, pads, auto_pad, bool(ceil_mode))
    sliding = {"strides": strides, "dilations": dilations, "pads": pads, "auto_pad": auto_pad}
    total = WindowSum(x, kernel_shape=kernel_shape, ceil_mode=ceil_mode, **sliding)
    return total / (divisor or _taps_counted(window, x.dtype, count_include_pad))


def _taps_counted(window: Sequence[WindowAxis], dtype: DType, count_include_pad: bool) -> Expr | int:
    """What each window's sum is divided by."""
    # Where ceil_mode takes a window past the padding, PyTorch and onnxruntime do not count those taps. The standard's
    # tests do count them for dilated windows, which PyTorch does not have.
    counts_all = count_include_pad and any(dim.dilation > 1 for dim in window)
    if counts_all or not any(dim.overhangs for dim in window):
        return math.prod(dim.taps for dim in window)
    if count_include_pad:
        window = [dim._replace(size=dim.pad_before + dim.size + dim.pad_after, pad_before=0) for dim in window]
    window = [dim.trimmed() for dim in window]
    counted = (inside(at, dim.size) for at, dim in zip(touched(window), window, strict=True))
    return ReduceSum(converted(reduce(And, counted), dtype), axes=[axis - 2 for axis in tap_axes(window)])


@composite("AveragePoolGrad")
@in_full_precision
def AveragePoolGrad(
    dy: Expr,
    *,
    shape: Sequence[int],
    kernel_shape: Ints,
    strides: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor: int | None = None,
) -> Expr:
    """Shares each element of dy equally among the places under its window, in an input of `shape`."""
    window = window_axes(shape[2:], kernel_shape, strides, None, pads, auto_pad, bool(ceil_mode))
    if dy.dims != (*shape[:2], *(dim.outputs for dim in window)):
        raise IllTyped(f"cannot have pooled {list(shape)} to {dy.type}")
    shares = ExpandDims(dy / (divisor or _taps_counted(window, dy.dtype, count_include_pad)), axes=tap_axes(window))
    window_shape = [size for dim in window for size in (dim.outputs, dim.taps)]
    return summed_back(BroadcastTo(shares, shape=[*shape[:2], *window_shape]), window)


def _adaptive_windows(size: int, outputs: int, trailing: int) -> tuple[Expr, Expr]:
    """For `outputs` windows that cover an axis evenly: a mask of each one's elements, and their count.

    They are [outputs, size] and [outputs, 1], both followed by `trailing` axes of 1.
    """
    if min(size, outputs) < 1:
        raise IllTyped(f"cannot pool an axis of {size} to {outputs}")
    output = positions(outputs, trailing + 1, reach=(size + 1) * outputs)
    start = output * size / outputs
    end = ((output + 1) * size + (outputs - 1)) / outputs
    place = positions(size, trailing)
    return And(LessOrEqual(start, place), Less(place, end)), end - start


@composite("AdaptiveAveragePool")
@in_full_precision
def AdaptiveAveragePool(x: Expr, *, sizes: Sequence[int]) -> Expr:
    """Averages the last axes down to `sizes`. Windows overlap where a size does not divide its axis."""
    if all(size == 1 for size in sizes):
        return mean(x, [*range(-len(sizes), 0)])
    for axis, outputs in enumerate(sizes, x.rank - len(sizes)):
        covers, count = _adaptive_windows(x.dims[axis], outputs, x.rank - 1 - axis)
        shares = ExpandDims(x, axes=[axis]) / converted(count, x.dtype)
        x = ReduceSum(Select(covers, shares, 0), axes=[axis + 1])
    return x


@composite("AdaptiveAveragePoolGrad")
@in_full_precision
def AdaptiveAveragePoolGrad(dy: Expr, *, sizes: Sequence[int]) -> Expr:
    """`sizes` are those that the last axes had before they were pooled."""
    if all(outputs == 1 for outputs in dy.shape[-len(sizes) :]):
        return BroadcastTo(dy / math.prod(sizes), shape=sizes)
    for axis, size in enumerate(sizes, dy.rank - len(sizes)):
        covers, count = _adaptive_windows(size, dy.dims[axis], dy.rank - 1 - axis)
        shares = ExpandDims(dy, axes=[axis + 1]) / converted(count, dy.dtype)
        dy = ReduceSum(Select(covers, shares, 0), axes=[axis])
    return dy


@composite("GlobalAveragePool")
@in_full_precision
def GlobalAveragePool(x: Expr) -> Expr:
    return mean(x, [*range(2, x.rank)])


@composite("GlobalMaxPool")
def GlobalMaxPool(x: Expr) -> Expr:
    return ReduceMax(x, axes=[*range(2, x.rank)], keepdims=True)
