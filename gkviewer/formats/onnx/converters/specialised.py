"""The standard's recurrent layers, signal processing, image sampling, and other operators of one field."""

from typing import Any

from gkviewer import ops
from gkviewer.formats.onnx.context import NodeContext
from gkviewer.formats.onnx.converters.registry import MICROSOFT, converter
from gkviewer.formats.onnx.values import dtype_of
from gkviewer.ops.nn.layers import along
from gkviewer.ops.nn.recurrence import OPTIONAL_INPUTS
from gkviewer.ops.operator import Expr


def _recurrent_attrs(node: NodeContext) -> dict[str, Any]:
    attrs = node.pick("direction", "activations", "clip", alphas="activation_alpha", betas="activation_beta")
    return attrs | {"variant": bool(node.attrs.get("linear_before_reset") or node.attrs.get("input_forget"))}


@converter("RNN", "GRU", "LSTM")
def _recurrent(node: NodeContext) -> Expr:
    optional, given = node.optional(3, OPTIONAL_INPUTS)
    operands = node.input(0), node.input(1), node.input(2), *optional
    batch_first = bool(node.attrs.get("layout"))
    return ops.Recurrent(*operands, kind=node.op_type, given=given, batch_first=batch_first, **_recurrent_attrs(node))


@converter("DynamicQuantizeLSTM", domain=MICROSOFT)
def _quantised_lstm(node: NodeContext) -> Expr:
    optional, given = node.optional(3, f"{OPTIONAL_INPUTS} _ _ _ _")
    tensors = map(node.input, range(3))
    scales_and_zeros = map(node.input, range(8, 12))
    return ops.DynamicQuantizeLSTM(*tensors, *scales_and_zeros, *optional, given=given, **_recurrent_attrs(node))


@converter("DFT")
def _fourier(node: NodeContext) -> Expr:
    axis = node.at(2) or node.attrs.get("axis", 1 if node.opset < 20 else -2)
    flags = {name: bool(node.attrs.get(name)) for name in ("inverse", "onesided")}
    return node.call(ops.DFT, node.input(0), axis=axis, length=node.at(1), **flags)


@converter("STFT")
def _short_time_fourier(node: NodeContext) -> Expr:
    operands = filter(None, (node.input(0), node.at(2)))
    onesided = bool(node.attrs.get("onesided", 1))
    return node.call(ops.STFT, *operands, step=node.input(1), length=node.at(3), onesided=onesided)


@converter("MelWeightMatrix")
def _mel_weights(node: NodeContext) -> Expr:
    settings = dict(zip(("bands", "length", "rate", "low", "high"), node.given(), strict=True))
    return node.call(ops.MelWeightMatrix, dtype=dtype_of(node.attrs.get("output_datatype", 1)), **settings)


@converter("GridSample")
@converter("GridSample", domain=MICROSOFT)
def _grid_sample(node: NodeContext) -> Expr:
    mode = node.attrs.get("mode", "linear").removeprefix("bi")
    return ops.GridSample(*node.given(), mode=mode, **node.pick("align_corners", padding="padding_mode"))


@converter("RoiAlign")
def _align_regions(node: NodeContext) -> Expr:
    attrs = node.attrs
    transform = attrs.get("coordinate_transformation_mode", "half_pixel" if node.opset >= 16 else "output_half_pixel")
    return ops.RoiAlign(
        *node.given(),
        sizes=[attrs.get("output_height", 1), attrs.get("output_width", 1)],
        scale=attrs.get("spatial_scale", 1.0),
        samples=attrs.get("sampling_ratio", 0),
        mode=attrs.get("mode", "avg"),
        offset=0.5 if transform == "half_pixel" else 0.0,
    )


@converter("DeformConv")
def _deformed(node: NodeContext) -> Expr:
    operands = filter(None, (node.input(0), node.input(1), node.input(2), node.at(4)))
    attrs = node.pick("strides", "dilations", "pads", groups="group", offset_groups="offset_group")
    y = ops.DeformConv(*operands, **attrs)
    bias = node.at(3)
    return y + along(bias, 1, y) if bias else y


@converter("Col2Im")
def _fold(node: NodeContext) -> Expr:
    attrs = node.pick("strides", "dilations", "pads")
    return node.call(ops.Col2Im, node.input(0), sizes=node.input(1), kernel_shape=node.input(2), **attrs)


@converter("MaxUnpool")
def _unpool(node: NodeContext) -> Expr:
    attrs = node.pick("kernel_shape", "strides", "pads")
    return node.call(ops.MaxUnpool, node.input(0), node.input(1), shape=node.at(2), **attrs)


@converter("GlobalLpPool")
def _global_norm(node: NodeContext) -> Expr:
    x = node.input(0)
    return ops.LpNorm(x, p=node.attrs.get("p", 2), axes=[*range(2, x.rank)], keepdims=True)


@converter("SpaceToDepth", "DepthToSpace")
def _shuffle(node: NodeContext) -> Expr:
    channels_outer = node.attrs.get("mode") == "CRD"
    return ops.OPERATORS[node.op_type](node.input(0), block=node.attrs["blocksize"], channels_outer=channels_outer)


@converter("ReverseSequence")
def _reverse(node: NodeContext) -> Expr:
    axes = {"time_axis": node.attrs.get("time_axis", 0), "batch_axis": node.attrs.get("batch_axis", 1)}
    return ops.ReverseSequence(*node.given(), **axes)


@converter("TensorScatter")
def _update_cache(node: NodeContext) -> Expr:
    return ops.TensorScatter(*node.given(), circular=node.attrs.get("mode") == "circular", **node.pick("axis"))


@converter("RotaryEmbedding")
def _rotary(node: NodeContext) -> Expr:
    attrs = node.pick("interleaved", heads="num_heads", rotated_features="rotary_embedding_dim")
    return ops.RotaryEmbedding(*node.given(), **attrs)


@converter("EyeLike")
def _eye(node: NodeContext) -> Expr:
    dtype = dtype_of(node.attrs["dtype"]) if "dtype" in node.attrs else None
    return ops.EyeLike(node.input(0), offset=node.attrs.get("k", 0), dtype=dtype)


@converter("BitShift")
def _shift(node: NodeContext) -> Expr:
    return {"LEFT": ops.ShiftLeft, "RIGHT": ops.ShiftRight}[node.attrs["direction"]](*node.given())


@converter("BitCast")
def _bit_cast(node: NodeContext) -> Expr:
    return ops.BitCast(node.input(0), source=node.dtype(), to=dtype_of(node.attrs["to"]))
