"""Convolutions, their gradients, and recurrent layers."""

from typing import Any

from gkviewer import ops
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters.registry import converter
from gkviewer.formats.mindspore.signatures import Sizes, Unused
from gkviewer.ir.types import TupleType, as_tensor
from gkviewer.ops.operator import Expr, constant
from gkviewer.support.errors import IllTyped

_AUTO_PADS = {"same": "SAME_UPPER", "valid": "VALID", "pad": "NOTSET", "calculated": "NOTSET"}


def auto_pad(pad_mode: str | int) -> str:
    return _AUTO_PADS[("pad", "same", "valid")[pad_mode] if isinstance(pad_mode, int) else pad_mode.lower()]


def befores_then_afters(pairs: tuple[int, ...]) -> tuple[int, ...]:
    """MindSpore lists the padding before and after each axis in turn."""
    return (*pairs[0::2], *pairs[1::2])


def require_channels_first(data_format: Any) -> None:
    if data_format in (1, "NHWC", "nhwc", "NDHWC", "ndhwc"):
        raise IllTyped("in NHWC is not supported")


def _geometry(node: NodeContext) -> dict[str, Any]:
    """The attributes of our convolutions. MindSpore's keep all their settings as attributes."""
    attrs = node.attrs
    rank = 3 if "3D" in node.primitive else 2
    require_channels_first(attrs.get("format", attrs.get("data_format")))
    pads = attrs.get("pad_list") or attrs.get("pad") or 0
    plural = "s" if rank == 3 else ""
    return {
        "strides": attrs[f"stride{plural}"][-rank:],
        "dilations": attrs[f"dilation{plural}"][-rank:],
        "pads": befores_then_afters(pads) if isinstance(pads, tuple) else (pads,) * 2 * rank,
        "auto_pad": auto_pad(attrs.get("pad_mode", "valid")),
        "groups": attrs.get("group", 1),
    }


@converter("Conv2D Conv3D")
def _convolution(x: Expr, weight: Expr, *, node: NodeContext) -> Expr:
    return ops.Convolution(x, weight, **_geometry(node))


@converter("Conv2DBackpropInput Conv2DTranspose")
def _input_gradient(dy: Expr, weight: Expr, shape: Sizes, *, node: NodeContext) -> Expr:
    return node.call(ops.ConvInputGrad, dy, weight, shape=shape, **_geometry(node))


@converter("Conv2DBackpropFilter")
def _weight_gradient(dy: Expr, x: Expr, shape: Sizes, *, node: NodeContext) -> Expr:
    return node.call(ops.ConvWeightGrad, dy, x, shape=shape, **_geometry(node))


@converter("Conv3DBackpropInput")
def _input_gradient_3d(weight: Expr, dy: Expr, input_size: Sizes, *, node: NodeContext) -> Expr:
    return _input_gradient(dy, weight, input_size, node=node)


@converter("Conv3DBackpropFilter")
def _weight_gradient_3d(x: Expr, dy: Expr, filter_size: Sizes, *, node: NodeContext) -> Expr:
    return _weight_gradient(dy, x, filter_size, node=node)


@converter("Conv3DTranspose")
def _transposed_3d(x: Expr, weight: Expr, *, output_padding: tuple[int, ...] = (0, 0, 0), node: NodeContext) -> Expr:
    return ops.TransposedConvolution(x, weight, output_padding=output_padding[-3:], **_geometry(node))


def _both_axes(values: tuple[int, ...]) -> tuple[int, ...]:
    return (values * 2)[:2]


@converter("Im2Col")
def _unfold(
    x: Expr, *, ksizes: tuple[int, ...], strides: tuple[int, ...], dilations: tuple[int, ...], pads: tuple[int, ...]
) -> Expr:
    window = {"kernel_shape": _both_axes(ksizes), "strides": _both_axes(strides), "dilations": _both_axes(dilations)}
    return ops.Im2Col(x, pads=_both_axes(pads) * 2, **window)


@converter("Col2Im")
def _fold(
    columns: Expr,
    output_size: tuple[int, ...],
    *,
    kernel_size: tuple[int, ...],
    stride: tuple[int, ...],
    dilation: tuple[int, ...],
    padding: tuple[int, ...],
) -> Expr:
    window = {"kernel_shape": _both_axes(kernel_size), "strides": _both_axes(stride), "dilations": _both_axes(dilation)}
    return ops.Col2Im(columns, sizes=output_size, pads=_both_axes(padding) * 2, **window)


def _require_plain_lstm(node: NodeContext) -> None:
    """nn.LSTM calls the primitive once for each layer and direction."""
    if node.attrs.get("proj_size"):
        raise IllTyped("with a projection is not supported")
    if node.attrs.get("bidirectional") or node.attrs.get("num_layers", 1) != 1:
        raise IllTyped("of several layers or directions in one node is not supported")


@converter("LSTM")
def _lstm(x: Expr, hidden: Expr, cell: Expr, weights: Expr, *, has_bias: bool, node: NodeContext) -> tuple[Expr, ...]:
    """Its last two results are the kernel's scratch memory, which only its gradient takes. They are zeros here."""
    _require_plain_lstm(node)
    scratch = node.stated.items[3:] if isinstance(node.stated, TupleType) else ()
    zeros = (constant(0, as_tensor(each).dtype, as_tensor(each).shape) for each in scratch)
    return *node.items_of(ops.PackedLSTM(x, hidden, cell, weights, has_bias=has_bias)), *zeros


@converter("LSTMGrad")
def _lstm_gradient(
    x: Expr,
    hidden: Expr,
    cell: Expr,
    weights: Expr,
    y: Unused,
    last_hidden: Unused,
    last_cell: Unused,
    dy: Expr,
    dhidden: Expr,
    dcell: Expr,
    scratch: Unused,
    *,
    has_bias: bool,
    node: NodeContext,
) -> Expr:
    _require_plain_lstm(node)
    return ops.PackedLSTMGrad(x, hidden, cell, weights, dy, dhidden, dcell, has_bias=has_bias)
