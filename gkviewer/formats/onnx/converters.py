"""ONNX's operators in terms of ours, for opset 9 and later."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gkviewer.formats.onnx.values import dtype_of
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType, TensorType, as_tensor
from gkviewer.ops.shapes import promote
from gkviewer.support.errors import IllTyped


@dataclass(frozen=True)
class NodeContext:
    """One node of the file."""

    op: str
    opset: int
    inputs: Sequence[Node | None]
    """None where an optional input is left out."""
    attrs: Mapping[str, Any]
    outputs: int
    seed: int
    """A number of its own, for a random operator."""

    def at(self, position: int) -> Node | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def given(self, *positions: int) -> list[Node]:
        return [node for position in positions or range(len(self.inputs)) if (node := self.at(position))]

    def dtype(self, position: int = 0) -> DType:
        return as_tensor(self.given(position)[0].type).dtype

    def pick(self, *names: str, **renamed: str) -> dict[str, Any]:
        """The attributes that the node has, of `names` and, under our names for them, of `renamed`."""
        return {
            ours: self.attrs[theirs]
            for ours, theirs in ({n: n for n in names} | renamed).items()
            if theirs in self.attrs
        }

    def setting(self, name: str, position: int) -> Any:
        """What newer opsets give as an input, and older ones as an attribute. An empty tensor is as good as none."""
        node = self.at(position)
        is_empty = node is not None and isinstance(node.type, TensorType) and 0 in node.type.shape
        return self.attrs.get(name) if node is None or is_empty else node


@dataclass(frozen=True)
class Conversion:
    """The operator that a node becomes. An attribute may be a Node, whose value it is to have."""

    op: str
    operands: Sequence[Node | Tensor]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    cast_to: DType | None = None


Converter = Callable[[NodeContext], Conversion]


def _same(*attributes: str, op: str = "", **renamed: str) -> Converter:
    return lambda use: Conversion(op or use.op, use.given(), use.pick(*attributes, **renamed))


def _many(pair: str) -> Converter:
    return lambda use: Conversion(pair if len(use.inputs) == 2 else use.op, use.given())


def _scalar(use: NodeContext, value: float) -> Tensor:
    return Tensor.filled(TensorType(use.dtype(), ()), value)


def _clip(use: NodeContext) -> Conversion:
    low, high = (
        use.at(position) or (_scalar(use, use.attrs[name]) if name in use.attrs else None)
        for position, name in ((1, "min"), (2, "max"))
    )
    op = "Clip" if low and high else "Maximum" if low else "Minimum" if high else "Identity"
    return Conversion(op, [*use.given(0), *filter(None, (low, high))])


def _cast_like(use: NodeContext) -> Conversion:
    is_known = isinstance(use.given(1)[0].type, TensorType)
    return Conversion("Cast", use.given(0), {"to": use.dtype(1)}) if is_known else Conversion("CastLike", use.given())


def _power(use: NodeContext) -> Conversion:
    """The result has the base's dtype, whatever the exponent's."""
    dtypes = [node.type.dtype for node in use.given() if isinstance(node.type, TensorType)]
    return Conversion(
        "Pow", use.given(), cast_to=dtypes[0] if len(dtypes) == 2 and promote(dtypes) != dtypes[0] else None
    )


def _reduce(use: NodeContext) -> Conversion:
    axes = use.setting("axes", 1) or (() if use.attrs.get("noop_with_empty_axes") else None)
    return Conversion(use.op, use.given(0), {"axes": axes, "keepdims": bool(use.attrs.get("keepdims", 1))})


def _softmax(use: NodeContext) -> Conversion:
    old = use.opset < 13
    return Conversion(use.op, use.given(), {"axes": [use.attrs.get("axis", 1 if old else -1)], "onwards": old})


def _fill(use: NodeContext) -> Conversion:
    value = use.attrs.get("value") or Tensor.of(np.zeros((), np.float32))
    if not isinstance(value, Tensor) or value.type.size != 1:
        raise IllTyped(f"cannot fill with {value}")
    return Conversion("Fill", [], {"shape": use.given(0)[0], "value": value.uniform, "dtype": value.type.dtype})


def _range(use: NodeContext) -> Conversion:
    return Conversion(
        "Range", [], dict(zip(("start", "limit", "delta"), use.given(), strict=True)) | {"dtype": use.dtype()}
    )


def _slice(use: NodeContext) -> Conversion:
    cuts = {
        name: use.at(position) or use.attrs.get(name)
        for position, name in enumerate(("starts", "ends", "axes", "steps"), 1)
    }
    return Conversion("Slice", use.given(0), cuts)


def _pad(use: NodeContext) -> Conversion:
    value = use.setting("", 2) or (_scalar(use, use.attrs["value"]) if use.attrs.get("value") else None)
    settings = {"pads": use.at(1) or use.attrs["pads"], "axes": use.at(3)} | use.pick("mode")
    return Conversion("Pad", [*use.given(0), *filter(None, [value])], settings)


def _split(use: NodeContext) -> Conversion:
    parts = {"parts": use.attrs.get("num_outputs", len(use.attrs.get("split", ())) or use.outputs)}
    return Conversion("Split", use.given(0), parts | {"sizes": use.setting("split", 1)} | use.pick("axis"))


_WINDOW = ("strides", "dilations", "pads", "auto_pad")


def _convolution(plain: str, *more: str) -> Converter:
    return lambda use: Conversion(
        use.op if use.at(2) else plain, use.given(), use.pick(*_WINDOW, *more, groups="group")
    )


def _max_pool(use: NodeContext) -> Conversion:
    order = None if use.outputs < 2 else "column" if use.attrs.get("storage_order") else "row"
    return Conversion("MaxPool", use.given(), use.pick(*_WINDOW, "kernel_shape", "ceil_mode") | {"indices": order})


def _resize(use: NodeContext) -> Conversion:
    if use.opset < 11:
        rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "by_scale"}
        return Conversion("Resize", use.given(0), use.pick("mode") | rounding | {"scales": use.setting("scales", 1)})
    settings = {name: use.setting(name, position) for position, name in enumerate(("roi", "scales", "sizes"), 1)}
    if use.attrs.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        del settings["roi"]
    return Conversion("Resize", use.given(0), dict(use.attrs) | settings)


def _batch_normalization(use: NodeContext) -> Conversion:
    training = bool(use.attrs.get("training_mode")) or use.outputs > 1
    return Conversion(use.op, use.given(), use.pick("epsilon", "momentum") | {"training": training})


def _layer_normalization(use: NodeContext) -> Conversion:
    return Conversion(use.op, use.given(), use.pick("axis", "epsilon") | {"statistics": use.outputs > 1})


def _attention(use: NodeContext) -> Conversion:
    given = [name for position, name in enumerate(("mask", "past_key", "past_value", "lengths"), 3) if use.at(position)]
    settings = {key: value for key, value in use.attrs.items() if key != "softmax_precision"}  # it is f32 at least
    return Conversion(use.op, use.given(), settings | {"given": given, "results": use.outputs})


def _random(use: NodeContext) -> Conversion:
    settings = use.pick("shape", "low", "high", "mean", "scale")
    settings |= {"dtype": dtype_of(use.attrs["dtype"])} if "dtype" in use.attrs else {}
    seed = int(np.float32(use.attrs["seed"]).view(np.uint32)) if "seed" in use.attrs else use.seed
    return Conversion(use.op.removesuffix("Like"), use.given(), settings | {"seed": seed})


def _dropout(use: NodeContext) -> Conversion:
    if use.at(2) is None and use.outputs < 2:
        return Conversion("Identity", use.given(0))
    settings = {"ratio": use.at(1) or use.attrs.get("ratio", 0.5), "training": use.at(2) or False}
    seed = None if "seed" in use.attrs else use.seed
    return Conversion("Dropout", use.given(0), settings | {"seed": seed, "with_mask": use.outputs > 1})


def _position_of(use: NodeContext) -> Conversion:
    return Conversion(use.op, use.given(), use.pick("axis", "keepdims", last="select_last_index"))


_AS_THEY_ARE = """
    Abs Add And Ceil Cos Div Equal Erf Exp Expm1 Floor GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual HardSwish
    Identity IsNaN Less LessOrEqual Log Log1p MatMul Mean Mul Neg Not Or PRelu Reciprocal Round Sigmoid Sign Sin Size
    Softplus Sqrt Sub Tanh Xor
"""
_REDUCTIONS = ("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")

CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(_AS_THEY_ARE.split(), _same()),
    **{f"Reduce{name}": _reduce for name in _REDUCTIONS},
    **dict.fromkeys(("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"), _random),
    "ArgMax": _position_of,
    "ArgMin": _position_of,
    "Attention": _attention,
    "AveragePool": _same(*_WINDOW, "kernel_shape", "ceil_mode", "count_include_pad"),
    "BatchNormalization": _batch_normalization,
    "Cast": lambda use: Conversion("Cast", use.given(), {"to": dtype_of(use.attrs["to"])}),
    "CastLike": _cast_like,
    "Clip": _clip,
    "Concat": _same("axis"),
    "ConstantOfShape": _fill,
    "Conv": _convolution("Convolution"),
    "ConvTranspose": _convolution("TransposedConvolution", "output_padding", "output_shape"),
    "CumSum": lambda use: Conversion("CumSum", use.given(0), use.pick("exclusive", "reverse") | {"axis": use.at(1)}),
    "Dropout": _dropout,
    "Einsum": _same("equation"),
    "Elu": _same("alpha"),
    "Expand": lambda use: Conversion("BroadcastTo", use.given(0), {"shape": use.at(1)}),
    "Flatten": _same("axis"),
    "Gather": _same("axis"),
    "GatherElements": _same("axis"),
    "GatherND": _same("batch_dims"),
    "Gelu": lambda use: Conversion("GeLU", use.given(), {"exact": use.attrs.get("approximate", "none") != "tanh"}),
    "Gemm": _same("alpha", "beta", transpose_a="transA", transpose_b="transB"),
    "GroupNormalization": _same("num_groups", "epsilon"),
    "HardSigmoid": _same("alpha", "beta"),
    "InstanceNormalization": _same("epsilon"),
    "IsInf": _same("detect_negative", "detect_positive"),
    "LayerNormalization": _layer_normalization,
    "LeakyRelu": _same("alpha"),
    "LRN": _same("size", "alpha", "beta", "bias"),
    "LogSoftmax": _softmax,
    "Max": _many("Maximum"),
    "MaxPool": _max_pool,
    "Min": _many("Minimum"),
    "Mod": lambda use: Conversion("Fmod" if use.attrs.get("fmod") else "Mod", use.given()),
    "Pad": _pad,
    "Pow": _power,
    "Range": _range,
    "Relu": _same(op="ReLU"),
    "Reshape": lambda use: Conversion(
        "Reshape", use.given(0), {"shape": use.at(1), "copy_zeros": not use.attrs.get("allowzero")}
    ),
    "Resize": _resize,
    "RMSNormalization": _same("axis", "epsilon"),
    "ScatterElements": _same("axis", "reduction"),
    "ScatterND": _same("reduction"),
    "Shape": _same("start", "end"),
    "Slice": _slice,
    "Softmax": _softmax,
    "Split": _split,
    "Squeeze": lambda use: Conversion("Squeeze", use.given(0), {"axes": use.setting("axes", 1)}),
    "Sum": _many("Add"),
    "Tile": lambda use: Conversion("Tile", use.given(0), {"repeats": use.at(1)}),
    "Transpose": _same("perm"),
    "Trilu": _same("upper"),
    "Unsqueeze": lambda use: Conversion("ExpandDims", use.given(0), {"axes": use.at(1) or use.attrs["axes"]}),
    "Upsample": _resize,
    "Where": _same(op="Select"),
}
