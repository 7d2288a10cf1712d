"""Pooling and its gradient. Tensors are [batch, channels, …]."""

import math
from collections.abc import Sequence
from functools import reduce

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import Add, And, Equal, Mod, Select
from gkviewer.ops.indexing import inside, is_extreme, positions
from gkviewer.ops.layers import mean
from gkviewer.ops.layout import ExpandDims, Reshape
from gkviewer.ops.operator import Expr
from gkviewer.ops.reductions import ReduceMax, ReduceMin, ReduceSum, extremes
from gkviewer.ops.windows import Ints, Slide, slides_over, summed_back, tap_axes, touched, windows, within_input


def _winners(x: Expr, slides: Sequence[Slide]) -> tuple[Expr, Expr, Expr]:
    """Each window's maximum; each tap's offset in its channel; and that of the first tap with the maximum."""
    values = windows(x, slides, extremes(x.dtype)[0])
    top = ReduceMax(values, axes=tap_axes(slides), keepdims=True)
    strides = [math.prod(x.dims[axis + 1 :]) for axis in range(2, x.rank)]
    offsets = reduce(
        Add, (converted(at, DType.I64) * stride for at, stride in zip(touched(slides), strides, strict=True))
    )
    mask = within_input(slides)
    wins = is_extreme(values, top) if mask is None else And(is_extreme(values, top), mask)
    return top, offsets, ReduceMin(Select(wins, offsets, x.tensor.size), axes=tap_axes(slides), keepdims=True)


@composite("MaxPool")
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
    """`indices` asks for each maximum's flat offset too, counted in "row" or "column" order."""
    slides = slides_over(x.dims[2:], kernel_shape, strides, dilations, pads, auto_pad, bool(ceil_mode))
    shape = [*x.dims[:2], *(slide.stops for slide in slides)]
    top, _, first = _winners(x, slides)
    if indices is None:
        return Reshape(top, shape=shape)
    sizes, at = x.dims[2:], Reshape(first, shape=shape)
    if indices == "column":
        digits = (
            Mod(at / math.prod(sizes[axis + 1 :]), size) * math.prod(sizes[:axis]) for axis, size in enumerate(sizes)
        )
        at = reduce(Add, digits)
    planes = Reshape(converted(positions(shape[0] * shape[1]), DType.I64), shape=[*shape[:2], *[1] * len(sizes)])
    return Reshape(top, shape=shape), at + planes * math.prod(sizes)


@composite("MaxPoolGrad")
def MaxPoolGrad(x: Expr, y: Expr, dy: Expr, *, kernel_shape: Ints, strides: Ints, auto_pad: str) -> Expr:
    slides = slides_over(x.dims[2:], kernel_shape, strides, None, None, auto_pad)
    _, offsets, first = _winners(x, slides)
    return summed_back(Select(Equal(offsets, first), ExpandDims(dy, axes=tap_axes(slides)), 0), slides)


@composite("AveragePool")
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
) -> Expr:
    slides = slides_over(x.dims[2:], kernel_shape, strides, dilations, pads, auto_pad, bool(ceil_mode))
    total = ReduceSum(windows(x, slides), axes=tap_axes(slides))
    # Where ceil_mode takes a window past the padding, PyTorch and onnxruntime do not count those taps. The standard's
    # tests do count them for dilated windows, which PyTorch does not have.
    counts_all = count_include_pad and any(slide.dilation > 1 for slide in slides)
    if counts_all or not any(slide.overhangs for slide in slides):
        return total / math.prod(slide.taps for slide in slides)
    counted = (
        inside(at + slide.before, slide.before + slide.size + slide.after)
        if count_include_pad
        else inside(at, slide.size)
        for at, slide in zip(touched(slides), slides, strict=True)
    )
    return total / ReduceSum(converted(reduce(And, counted), x.dtype), axes=[axis - 2 for axis in tap_axes(slides)])


@composite("GlobalAveragePool")
@in_full_precision
def GlobalAveragePool(x: Expr) -> Expr:
    return mean(x, [*range(2, x.rank)])


@composite("GlobalMaxPool")
def GlobalMaxPool(x: Expr) -> Expr:
    return ReduceMax(x, axes=[*range(2, x.rank)], keepdims=True)
