"""Convolution and its gradients, as windows and a matmul. Tensors are [batch, channels, …]."""

import math
from collections.abc import Sequence
from typing import Any

from gkviewer.ir.types import Shape, TensorType
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.layout import Reshape, Transpose
from gkviewer.ops.nn.layers import along
from gkviewer.ops.nn.windows import (
    Ints,
    WindowAxis,
    per_axis,
    summed_back,
    tap_axes,
    window_axes,
    windowed_shape,
    windows,
)
from gkviewer.ops.operator import Expr, Kind
from gkviewer.ops.reductions import MatMul, ReduceSum
from gkviewer.support.errors import IllTyped


def _columns(x: Expr, window: Sequence[WindowAxis], groups: int) -> Expr:
    """im2col: [batch, groups, a group's channels × taps, outputs]"""
    batch, channels = x.dims[:2]
    if not all(dim.is_trivial for dim in window):
        x = Transpose(windows(x, window), perm=[0, 1, *tap_axes(window), *(axis - 1 for axis in tap_axes(window))])
    taps = math.prod(dim.taps for dim in window)
    outputs = math.prod(dim.outputs for dim in window)
    return Reshape(x, shape=[batch, groups, channels // groups * taps, outputs])


def _grouped(x: Expr, axis: int, groups: int) -> Expr:
    """Cuts one axis into the groups and each one's share, and flattens the axes after it."""
    if groups < 1 or x.dims[axis] % groups:
        raise IllTyped(f"cannot cut {x.type} into {groups} groups")
    return Reshape(x, shape=[*x.dims[:axis], groups, x.dims[axis] // groups, math.prod(x.dims[axis + 1 :])])


def _convolved_shape(x: TensorType, weight: TensorType, **attrs: Any) -> Shape:
    return (x.shape[0], weight.shape[0], *windowed_shape(x, kernel_shape=weight.shape[2:], **attrs)[2:])


@composite("Convolution", Kind.LIBRARY, open_shape=_convolved_shape)
def Convolution(
    x: Expr,
    weight: Expr,
    *,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    groups: int = 1,
) -> Expr:
    if x.rank != weight.rank or x.dims[1] != weight.dims[1] * groups or x.dtype != weight.dtype:
        raise IllTyped(f"cannot convolve {x.type} with {weight.type} in {groups} groups")
    window = window_axes(x.dims[2:], weight.dims[2:], strides, dilations, pads, auto_pad)
    filters = _grouped(weight, 0, groups)
    columns = _columns(x, window, groups)
    if filters.dims[1] == 1 and groups > 1:  # depthwise: too thin for a matmul, and it fuses this way
        result = ReduceSum(
            Reshape(filters, shape=[groups, filters.dims[2], 1]) * converted(columns, x.dtype.widened), axes=[2]
        )
    else:
        result = MatMul(filters, columns)
    return converted(Reshape(result, shape=[x.dims[0], weight.dims[0], *(dim.outputs for dim in window)]), x.dtype)


def _spread(y: Expr, weight: Expr, window: Sequence[WindowAxis], groups: int) -> Expr:
    if y.dims[1:] != (weight.dims[0], *(dim.outputs for dim in window)):
        raise IllTyped(f"cannot spread {y.type} with {weight.type}")
    columns = MatMul(_grouped(weight, 0, groups), _grouped(y, 1, groups), transpose_a=True)
    taps = Reshape(columns, shape=[y.dims[0], weight.dims[1] * groups, *weight.dims[2:], *y.dims[2:]])
    return _image_of(taps, window)


def _image_of(taps: Expr, window: Sequence[WindowAxis]) -> Expr:
    """Sums [batch, channels, taps…, outputs…] back onto the places that the windows cover."""
    paired = [axis for position in range(2, 2 + len(window)) for axis in (position + len(window), position)]
    return summed_back(Transpose(taps, perm=[0, 1, *paired]), window)


@composite("TransposedConvolution", Kind.LIBRARY)
def TransposedConvolution(
    x: Expr,
    weight: Expr,
    *,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    groups: int = 1,
    output_padding: Ints = None,
    output_shape: Ints = None,
) -> Expr:
    window = transposed_window(
        x.dims[2:], weight.dims[2:], strides, dilations, pads, auto_pad, output_padding, output_shape
    )
    return _spread(x, weight, window, groups)


def transposed_window(
    sizes: Sequence[int],
    kernel: Sequence[int],
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    output_padding: Ints,
    output_shape: Ints,
) -> list[WindowAxis]:
    """The window of the convolution that goes the other way, from a transposed one's result to its input."""
    rank = len(sizes)
    pads = per_axis(pads, 2 * rank, 0, 0)
    extra = per_axis(output_padding, rank, 0, 0)
    steps = zip(sizes, kernel, per_axis(strides, rank, 1, 1), per_axis(dilations, rank, 1, 1), strict=True)
    window = []
    for axis, (outputs, taps, stride, dilation) in enumerate(steps):
        full = stride * (outputs - 1) + extra[axis] + (taps - 1) * dilation + 1
        before = pads[axis]
        size = full - pads[axis] - pads[rank + axis]
        if output_shape or auto_pad.startswith("SAME"):
            size = output_shape[axis - rank] if output_shape else outputs * stride
            total = max(full - size, 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        window.append(WindowAxis(size, taps, stride, dilation, before, 0, outputs))
    return window


@composite("Conv")
def Conv(x: Expr, weight: Expr, bias: Expr, **attrs: Any) -> Expr:
    return Convolution(x, weight, **attrs) + along(bias, 1, x)


@composite("ConvTranspose")
def ConvTranspose(x: Expr, weight: Expr, bias: Expr, **attrs: Any) -> Expr:
    return TransposedConvolution(x, weight, **attrs) + along(bias, 1, x)


@composite("ConvInputGrad", Kind.LIBRARY)
def ConvInputGrad(
    dy: Expr,
    weight: Expr,
    *,
    shape: Sequence[int],
    strides: Ints,
    dilations: Ints,
    pads: Ints,
    auto_pad: str,
    groups: int,
) -> Expr:
    return _spread(dy, weight, window_axes(shape[2:], weight.dims[2:], strides, dilations, pads, auto_pad), groups)


@composite("ConvWeightGrad", Kind.LIBRARY)
def ConvWeightGrad(
    dy: Expr, x: Expr, *, shape: Sequence[int], strides: Ints, dilations: Ints, pads: Ints, auto_pad: str, groups: int
) -> Expr:
    window = window_axes(x.dims[2:], shape[2:], strides, dilations, pads, auto_pad)
    per_sample = MatMul(_grouped(dy, 1, groups), _columns(x, window, groups), transpose_b=True)
    return Reshape(ReduceSum(per_sample, axes=[0]), shape=shape)


@composite("Im2Col")
def Im2Col(x: Expr, *, kernel_shape: Ints, strides: Ints = None, dilations: Ints = None, pads: Ints = None) -> Expr:
    """The elements under every window, as [batch, channels, taps, windows]."""
    window = window_axes(x.dims[2:], kernel_shape, strides, dilations, pads, "NOTSET")
    return _columns(x, window, groups=x.dims[1])


@composite("Col2Im")
def Col2Im(
    columns: Expr,
    *,
    sizes: Sequence[int],
    kernel_shape: Sequence[int],
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
) -> Expr:
    """The reverse of Im2Col, to an image of `sizes`. Where windows overlap, their elements are added."""
    window = window_axes(sizes, kernel_shape, strides, dilations, pads, "NOTSET")
    channels = math.prod(columns.dims[1:-1]) // math.prod(kernel_shape)
    return _image_of(
        Reshape(columns, shape=[columns.dims[0], channels, *kernel_shape, *(dim.outputs for dim in window)]), window
    )
