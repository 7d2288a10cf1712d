"""The ONNX forms of the layers of networks. Those that have none here are written as their expansions."""

import math
from collections.abc import Sequence
from typing import Any

from gkviewer import ops
from gkviewer.formats.onnx.converters.registry import MICROSOFT
from gkviewer.ir.types import DType, TensorType, is_sized
from gkviewer.onnx_writer.arithmetic import integer_operands, same
from gkviewer.onnx_writer.draft import NoOnnxForm
from gkviewer.onnx_writer.expressions import FORMS, ExpressionWriter, Names, form
from gkviewer.ops.nn.recurrence import OPTIONAL_INPUTS
from gkviewer.ops.operator import Expr

_ROUNDED_UP_POOLS = 22
"""From this opset on, no window starts in the padding at the end."""

for _op in ("GlobalAveragePool", "GlobalMaxPool", "InstanceNormalization", "LpNormalization", "LRN", "PRelu"):
    same(_op)
same("RMSNormalization")
same("LpPool")


def _softmax(op: str) -> None:
    @form(op)
    def write(w: ExpressionWriter, x: Expr, *, axes: Sequence[int], onwards: bool) -> Any:
        if len(axes) > 1:
            return NotImplemented
        if not onwards or axes[0] == -1:
            return w.op(op, x, axis=axes[0])
        return w.op("Reshape", w.op(op, w.op("Flatten", x, axis=axes[0]), axis=1), w.op("Shape", x), allowzero=1)


_softmax("Softmax")
_softmax("LogSoftmax")


def _window(attrs: dict[str, Any]) -> dict[str, Any]:
    """ONNX takes either explicit padding or a way of padding, and calls the groups `group`."""
    named = {"group" if name == "groups" else name: value for name, value in attrs.items()}
    named.pop("pads" if named.get("auto_pad", "NOTSET") != "NOTSET" else "auto_pad", None)
    return named


FORMS["Conv"] = FORMS["Convolution"] = lambda w, *operands, **attrs: w.op("Conv", *operands, **_window(attrs))
FORMS["ConvTranspose"] = FORMS["TransposedConvolution"] = lambda w, *operands, **attrs: w.op(
    "ConvTranspose", *operands, **_window(attrs)
)
FORMS["QLinearConv"] = lambda w, *operands, **attrs: w.op("QLinearConv", *operands, **_window(attrs))


@form("ConvInteger")
def _integer_convolution(
    w: ExpressionWriter, x: Expr, weight: Expr, x_zero: Expr, weight_zero: Expr, **attrs: Any
) -> Any:
    return w.op("ConvInteger", *integer_operands(w, x, weight, x_zero, weight_zero), **_window(attrs))


@form("MaxPool")
def _max_pool(w: ExpressionWriter, x: Expr, *, indices: str | None, **attrs: Any) -> Any:
    w.draft.need_opset(_ROUNDED_UP_POOLS if attrs["ceil_mode"] else 0)
    if indices == "channel":
        return NotImplemented
    if indices is None:
        return w.op("MaxPool", x, **_window(attrs))
    return w.ops("MaxPool", 2, x, storage_order=indices == "column", **_window(attrs))


@form("AveragePool")
def _average_pool(w: ExpressionWriter, x: Expr, *, divisor: int | None = None, **attrs: Any) -> Any:
    w.draft.need_opset(_ROUNDED_UP_POOLS if attrs.get("ceil_mode") else 0)
    if not divisor:
        return w.op("AveragePool", x, **_window(attrs))
    if attrs["ceil_mode"]:  # a window that hangs over the padding has fewer taps
        return NotImplemented
    means = w.op("AveragePool", x, **_window(attrs | {"count_include_pad": True}))
    return w.op("Mul", means, w.scalar(math.prod(attrs["kernel_shape"]) / divisor, x.dtype))


@form("MaxUnpool")
def _unpool(w: ExpressionWriter, values: Expr, indices: Expr, *, shape: Any, **attrs: Any) -> Names:
    return w.op("MaxUnpool", values, indices, w.vector(shape), **attrs)


@form("LayerNormalization")
def _layer_normalisation(w: ExpressionWriter, *operands: Expr, statistics: bool, **attrs: Any) -> Names:
    return (
        w.ops("LayerNormalization", 3, *operands, **attrs)
        if statistics
        else w.op("LayerNormalization", *operands, **attrs)
    )


@form("BatchNormalization")
def _batch_normalisation(w: ExpressionWriter, *operands: Expr, training: bool, **attrs: Any) -> Any:
    return NotImplemented if training else w.op("BatchNormalization", *operands, **attrs)


@form("GroupNormalization")
def _group_normalisation(w: ExpressionWriter, x: Expr, scale: Expr, bias: Expr, **attrs: Any) -> Any:
    return w.op("GroupNormalization", x, scale, bias, **attrs) if scale.shape == x.shape[1:2] else NotImplemented


@form("Resize")
def _resize(
    w: ExpressionWriter, x: Expr, *, roi: Any, scales: Any, sizes: Any, subdivisions: int | None = None, **attrs: Any
) -> Any:
    if attrs["nearest_mode"] == "by_scale":
        if isinstance(scales, Expr) or min(scales) >= 1:
            attrs["nearest_mode"] = "floor"
        else:
            return NotImplemented
    if subdivisions or attrs["coordinate_transformation_mode"] == "tf_half_pixel_for_nn":
        return NotImplemented
    attrs["extrapolation_value"] = float(attrs["extrapolation_value"])
    inputs = w.vector(roi or None, DType.F32), w.vector(scales or None, DType.F32), w.vector(sizes or None)
    return w.op("Resize", x, *inputs, **attrs)


@form("GridSample")
def _grid_sample(w: ExpressionWriter, x: Expr, grid: Expr, *, padding: str, **attrs: Any) -> Names:
    return w.op("GridSample", x, grid, padding_mode=padding, **attrs)


@form("RoiAlign")
def _align_regions(
    w: ExpressionWriter, *operands: Expr, sizes: Sequence[int], scale: float, samples: int, mode: str, offset: float
) -> Names:
    attrs = {"output_height": sizes[0], "output_width": sizes[1], "sampling_ratio": samples, "mode": mode}
    transform = "half_pixel" if offset else "output_half_pixel"
    return w.op("RoiAlign", *operands, spatial_scale=float(scale), coordinate_transformation_mode=transform, **attrs)


def _shuffle(op: str) -> None:
    @form(op)
    def write(w: ExpressionWriter, x: Expr, *, block: int, channels_outer: bool) -> Any:
        if channels_outer and op == "SpaceToDepth":
            return NotImplemented
        return w.op(op, x, blocksize=block, mode="CRD" if channels_outer else None)


_shuffle("SpaceToDepth")
_shuffle("DepthToSpace")


@form("DFT")
def _fourier(w: ExpressionWriter, x: Expr, *, axis: Any, length: Any, **attrs: Any) -> Names:
    return w.op("DFT", x, w.scalar(length), w.scalar(axis), **attrs)


@form("STFT")
def _short_time_fourier(w: ExpressionWriter, x: Expr, *window: Expr, step: Any, length: Any, onesided: bool) -> Names:
    """PyTorch leaves out the last axis of a real signal, which the standard asks for."""
    signal = ops.ExpandDims(x, axes=[2]) if isinstance(x.type, TensorType) and x.rank == 2 else x
    return w.op("STFT", signal, w.scalar(step), window[0] if window else None, w.scalar(length), onesided=onesided)


def _in_places(names: str, given: Sequence[str], optional: Sequence[Expr]) -> list[Expr | None]:
    """The optional inputs in the order of `names`, with None for those that are not given."""
    by_name = dict(zip(given, optional, strict=True))
    return [by_name.get(name) for name in names.split()]


@form("Recurrent")
def _recurrent(
    w: ExpressionWriter, x: Expr, weights: Expr, recurrent_weights: Expr, *optional: Expr, kind: str,
    given: Sequence[str], batch_first: bool, alphas: Any, betas: Any, clip: float, variant: bool, **attrs: Any,
) -> Names:  # fmt: skip
    if attrs.pop("quantised"):
        raise NoOnnxForm("a recurrent layer whose state is quantised")
    if variant:
        attrs["linear_before_reset" if kind == "GRU" else "input_forget"] = 1
    attrs |= {"activation_alpha": alphas, "activation_beta": betas, "clip": clip or None, "layout": batch_first}
    inputs = x, weights, recurrent_weights, *_in_places(OPTIONAL_INPUTS, given, optional)
    return w.ops(kind, 2 + (kind == "LSTM"), *inputs, hidden_size=recurrent_weights.shape[2], **attrs)


@form("Attention")
def _attention(w: ExpressionWriter, *operands: Expr, given: Sequence[str], results: int, **attrs: Any) -> Any:
    """At known sizes it is spelled out, which every runtime takes."""
    windows = attrs.pop("left_window_size"), attrs.pop("right_window_size")
    if all(each.tensor.is_static for each in operands) or max(windows) >= 0:
        return NotImplemented
    optional = _in_places("mask past_key past_value lengths", given, operands[3:])
    names = w.ops("Attention", results, *operands[:3], *optional, **attrs)
    return names if results > 1 else names[0]


@form("RotaryEmbedding")
def _rotary(w: ExpressionWriter, *operands: Expr, heads: int, interleaved: bool, rotated_features: int) -> Any:
    if all(each.tensor.is_static for each in operands) or any(places.rank != 2 for places in operands[3:]):
        return NotImplemented
    x, cos = operands[:2]
    turned = rotated_features or 2 * TensorType(cos.dtype, cos.shape[-1:]).size
    heads = heads or (x.shape[2] // turned if x.rank == 3 and isinstance(x.shape[2], int) else 0)
    return w.op(
        "RotaryEmbedding", *operands, num_heads=heads or None, interleaved=interleaved, rotary_embedding_dim=turned
    )


@form("Col2Im")
def _fold(w: ExpressionWriter, columns: Expr, *, sizes: Any, kernel_shape: Any, **attrs: Any) -> Any:
    return (
        w.op("Col2Im", columns, w.vector(sizes), w.vector(kernel_shape), **attrs)
        if columns.rank == 3
        else NotImplemented
    )


def _microsoft(w: ExpressionWriter, op_type: str, inputs: Sequence[Expr | str | None], **attrs: Any) -> Names:
    """Writes one of onnxruntime's own operators, for a layer that the standard cannot say, or not at open sizes."""
    w.draft.opsets.setdefault(MICROSOFT, 1)
    return w.ops(op_type, 3, *inputs, domain=MICROSOFT, **attrs)


@form("DynamicQuantizeLSTM")
def _quantised_lstm(
    w: ExpressionWriter, *operands: Expr, given: Sequence[str], alphas: Any, betas: Any, clip: float, variant: bool,
    **attrs: Any,
) -> Names:  # fmt: skip
    x, weights, recurrent_weights = operands[:3]
    scales_and_zeros, optional = operands[3:7], operands[7:]
    inputs = x, weights, recurrent_weights, *_in_places(OPTIONAL_INPUTS, given, optional), *scales_and_zeros
    attrs |= {"activation_alpha": alphas, "activation_beta": betas, "clip": clip or None, "input_forget": variant}
    return _microsoft(w, "DynamicQuantizeLSTM", inputs, hidden_size=recurrent_weights.shape[1], **attrs)


@form("GroupQueryAttention")
def _group_query(
    w: ExpressionWriter, query: Expr, last_places: Expr, *optional: Expr, given: Sequence[str], total: Any, **ours: Any
) -> Any:
    if not isinstance(total, Expr) and all(is_sized(each.type) for each in (query, *optional)):
        return NotImplemented
    cached = _in_places("key value past_key past_value", given, optional)
    inputs = (
        query,
        *cached,
        last_places,
        w.scalar(total, DType.I32),
        *_in_places("cos sin places scores", given, optional),
    )
    attrs = {"num_heads": ours["heads"], "kv_num_heads": ours["kv_heads"], "local_window_size": ours["window"]}
    attrs |= {
        "do_rotary": "cos" in given,
        "rotary_interleaved": ours["interleaved"],
        "causal": None if ours["causal"] else 0,
    }
    return _microsoft(w, "GroupQueryAttention", inputs, scale=ours["scale"], softcap=ours["softcap"], **attrs)


@form("MultiHeadAttention")
def _multi_head(w: ExpressionWriter, query: Expr, *optional: Expr, given: Sequence[str], **ours: Any) -> Any:
    if all(is_sized(each.type) for each in (query, *optional)):
        return NotImplemented
    parts = [query, *_in_places("key value", given, optional)]
    if "key" not in given:
        split = ops.Split(query, parts=3, axis=2, sizes=ours["widths"] or None)
        parts = [ops.TupleGetItem(split, index=index) for index in range(3)]
    attrs = {"num_heads": ours["heads"], "unidirectional": ours["causal"], "mask_filter_value": ours["masked_score"]}
    inputs = *parts, *_in_places("bias mask scores past_key past_value", given, optional)
    return _microsoft(w, "MultiHeadAttention", inputs, scale=ours["scale"], **attrs)
