"""Pooling and its gradients."""

from typing import Any

from gkviewer import ops
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters.convolution import auto_pad, befores_then_afters, require_channels_first
from gkviewer.formats.mindspore.converters.registry import converter
from gkviewer.formats.mindspore.converters.scalars import shape_of
from gkviewer.formats.mindspore.signatures import Sizes, Unused
from gkviewer.ir.types import DType, TensorType, TupleType, as_tensor
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr

Ints = tuple[int, ...]


def _rank(node: NodeContext) -> int:
    """How many axes are pooled."""
    return 3 if "3D" in node.primitive else 2


def _window(kernel_size: Ints, strides: Ints, pad_mode: str | int, data_format: Any, rank: int = 2) -> dict[str, Any]:
    require_channels_first(data_format)
    return {"kernel_shape": kernel_size[-rank:], "strides": strides[-rank:], "auto_pad": auto_pad(pad_mode)}


def _window_of_attributes(node: NodeContext) -> dict[str, Any]:
    attrs = node.attrs
    data_format = attrs.get("format", attrs.get("data_format"))
    window = _window(attrs["kernel_size"], attrs["strides"], attrs.get("pad_mode", "valid"), data_format, _rank(node))
    if _rank(node) == 2:
        return window
    pads = befores_then_afters(attrs.get("pad_list") or (0,) * 6)
    return window | {"pads": pads, "ceil_mode": bool(attrs.get("ceil_mode"))}


@converter("MaxPool MaxPool3D")
def _max_pool(x: Expr, *, node: NodeContext) -> Expr:
    return ops.MaxPool(x, **_window_of_attributes(node))


@converter("MaxPoolGrad MaxPool3DGrad")
def _max_pool_gradient(x: Expr, y: Expr, dy: Expr, *, node: NodeContext) -> Expr:
    return ops.MaxPoolGrad(x, y, dy, **_window_of_attributes(node))


@converter("AvgPool")
def _average_pool(x: Expr, kernel_size: Ints, strides: Ints, pad_mode: str = "valid", format: str = "nchw") -> Expr:
    return ops.AveragePool(x, **_window(kernel_size, strides, pad_mode, format))


@converter("AvgPoolGrad")
def _average_pool_gradient(
    x: Expr,
    y: Unused,
    dy: Expr,
    kernel_size: Ints,
    strides: Ints,
    pad_mode: str = "valid",
    format: str = "nchw",
    *,
    node: NodeContext,
) -> Expr:
    return node.call(ops.AveragePoolGrad, dy, shape=shape_of(x), **_window(kernel_size, strides, pad_mode, format))


def _averaging(node: NodeContext) -> dict[str, Any]:
    counting = {
        "count_include_pad": bool(node.attrs.get("count_include_pad")),
        "divisor": node.attrs.get("divisor_override") or None,
    }
    return _window_of_attributes(node) | counting


@converter("AvgPool3D")
def _average_pool_3d(x: Expr, *, node: NodeContext) -> Expr:
    """A padded nn.AvgPool2d is exported as this, on a depth of 1."""
    return ops.AveragePool(x, **_averaging(node))


@converter("AvgPool3DGrad")
def _average_pool_3d_gradient(origin_input_shape: Sizes, dy: Expr, *, node: NodeContext) -> Expr:
    return node.call(ops.AveragePoolGrad, dy, shape=origin_input_shape, **_averaging(node))


def _indexed_window(node: NodeContext) -> dict[str, Any]:
    attrs = node.attrs
    rank = _rank(node)
    return {
        "kernel_shape": attrs.get("ksize", attrs.get("kernel_size"))[-rank:],
        "strides": attrs["strides"][-rank:],
        "dilations": attrs["dilation"][-rank:],
        "pads": attrs["pads"][-rank:] * 2,
        "ceil_mode": bool(attrs.get("ceil_mode")),
    }


def _index_dtype(node: NodeContext) -> DType:
    return as_tensor(node.stated.items[1]).dtype if isinstance(node.stated, TupleType) else DType.I64


@converter("MaxPoolWithArgmaxV2 MaxPool3DWithArgmax")
def _max_pool_with_indices(x: Expr, *, node: NodeContext) -> Expr | tuple[Expr, Expr]:
    """A padded nn.MaxPool2d is exported as the second of these, on a depth of 1."""
    both = ops.MaxPool(x, indices="channel", **_indexed_window(node))
    if _index_dtype(node) is DType.I64:
        return both
    maxima, indices = node.items_of(both)
    return maxima, converted(indices, _index_dtype(node))


@converter("MaxPoolGradWithArgmaxV2 MaxPool3DGradWithArgmax")
def _max_pool_gradient_by_index(x: Expr, dy: Expr, indices: Expr, *, node: NodeContext) -> Expr:
    return ops.MaxPoolGradByIndex(x, dy, indices, **_indexed_window(node))


def _result_sizes(node: NodeContext) -> Ints:
    """Those of the pooled axes, as the file states them."""
    return TensorType(node.result.dtype, node.result.shape[-_rank(node) :]).dims


@converter("AdaptiveAvgPool2D AdaptiveAvgPool3D")
def _adaptive_average(x: Expr, *, node: NodeContext) -> Expr:
    return ops.AdaptiveAveragePool(x, sizes=_result_sizes(node))


@converter("AdaptiveAvgPool2DGrad AdaptiveAvgPool3DGrad")
def _adaptive_average_gradient(dy: Expr, shape: Expr, *, node: NodeContext) -> Expr:
    rank = _rank(node)
    if all(isinstance(size, int) for size in node.result.shape[-rank:]):
        return ops.AdaptiveAveragePoolGrad(dy, sizes=_result_sizes(node))
    return node.call(ops.AdaptiveAveragePoolGrad, dy, sizes=ops.Slice(shape, starts=[-rank], ends=[dy.rank]))


@converter("AdaptiveMaxPool2D AdaptiveMaxPool3D")
def _adaptive_max(x: Expr, output_size: Ints = (), *, node: NodeContext) -> Expr:
    return ops.AdaptiveMaxPool(x, sizes=_result_sizes(node), dtype=_index_dtype(node))


@converter("AdaptiveMaxPool2DGrad AdaptiveMaxPool3DGrad")
def _adaptive_max_gradient(dy: Expr, x: Unused, indices: Expr, *, node: NodeContext) -> Expr:
    return ops.PutInChannels(dy, indices, sizes=_result_sizes(node), reduction="add")


@converter("FractionalMaxPoolWithFixedKsize FractionalMaxPool3DWithFixedKsize")
def _fractional_max(x: Expr, samples: Expr, *, ksize: Ints, node: NodeContext) -> Expr:
    require_channels_first(node.attrs.get("format"))
    sizes = _result_sizes(node)
    kernel_shape = (ksize * len(sizes))[: len(sizes)]
    return ops.FractionalMaxPool(x, samples, kernel_shape=kernel_shape, sizes=sizes, dtype=_index_dtype(node))


@converter("FractionalMaxPoolGradWithFixedKsize FractionalMaxPool3DGradWithFixedKsize")
def _fractional_max_gradient(x: Unused, dy: Expr, indices: Expr, *, format: str = "nchw", node: NodeContext) -> Expr:
    require_channels_first(format)
    return ops.PutInChannels(dy, indices, sizes=_result_sizes(node), reduction="add")


@converter("MaxUnpool2D MaxUnpool3D")
def _unpool(values: Expr, indices: Expr, *, format: str = "nchw", node: NodeContext) -> Expr:
    require_channels_first(format)
    return ops.PutInChannels(values, indices, sizes=_result_sizes(node))


@converter("MaxUnpool2DGrad MaxUnpool3DGrad")
def _unpool_gradient(values: Unused, dy: Expr, indices: Expr, *, format: str = "nchw", node: NodeContext) -> Expr:
    require_channels_first(format)
    return ops.TakeInChannels(dy, indices, rank=_rank(node))
