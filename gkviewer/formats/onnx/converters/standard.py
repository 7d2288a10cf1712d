"""The everyday operators of the standard: arithmetic, reductions, layout and layers."""

import numpy as np

from gkviewer import ops
from gkviewer.formats.onnx.context import NodeContext
from gkviewer.formats.onnx.converters.registry import WINDOW, converter, directly
from gkviewer.formats.onnx.values import dtype_of, schema
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType, TensorType
from gkviewer.ops import OPERATORS
from gkviewer.ops.narrow import cast_to
from gkviewer.ops.operator import Expr, Operator, constant
from gkviewer.ops.shapes import promote
from gkviewer.support.errors import IllTyped


def _namesake(node: NodeContext) -> Operator:
    return OPERATORS[node.op_type]


@converter("Max", "Min", "Sum")
def _variadic(node: NodeContext) -> Expr:
    binary = {"Max": ops.Maximum, "Min": ops.Minimum, "Sum": ops.Add}
    operator = binary[node.op_type] if len(node.inputs) == 2 else _namesake(node)
    return operator(*node.given())


@converter("Clip")
def _clip(node: NodeContext) -> Expr:
    def bound(position: int, name: str) -> Expr | None:
        if node.at(position) is None and name in node.attrs:
            return constant(node.attrs[name], node.dtype())
        return node.at(position)

    x = node.input(0)
    low = bound(1, "min")
    high = bound(2, "max")
    if low and high:
        return ops.Clip(x, low, high)
    if low:
        return ops.Maximum(x, low)
    if high:
        return ops.Minimum(x, high)
    return ops.Identity(x)


@converter("Cast")
def _cast(node: NodeContext) -> Expr:
    target = node.attrs["to"]  # a name, before opset 6
    return _cast_to(node, dtype_of(schema().TensorProto.DataType.Value(target) if isinstance(target, str) else target))


def _cast_to(node: NodeContext, dtype: DType) -> Expr:
    x = node.input(0)
    if isinstance(x.type, TensorType) and x.dtype != dtype and (x.dtype.is_narrow or dtype.is_narrow):
        return cast_to(x, dtype, **node.pick("saturate", rounding="round_mode"))
    return ops.Cast(x, to=dtype)


@converter("CastLike")
def _cast_like(node: NodeContext) -> Expr:
    if isinstance(node.input(1).type, TensorType):
        return _cast_to(node, node.dtype(1))
    return ops.CastLike(*node.given())


@converter("Pow")
def _power(node: NodeContext) -> Expr:
    """The result has the base's dtype, whatever the exponent's."""
    power = ops.Pow(*node.given())
    dtypes = [operand.dtype for operand in node.given() if isinstance(operand.type, TensorType)]
    if len(dtypes) == 2 and promote(dtypes) != dtypes[0]:
        return ops.Cast(power, to=dtypes[0])
    return power


@converter("Mod")
def _remainder(node: NodeContext) -> Expr:
    operator = ops.Fmod if node.attrs.get("fmod") else ops.Mod
    return operator(*node.given())


@converter("Gelu")
def _gelu(node: NodeContext) -> Expr:
    return ops.GeLU(*node.given(), exact=node.attrs.get("approximate", "none") != "tanh")


@converter("ReduceLogSum", "ReduceLogSumExp")
@converter("ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare")
def _reduce(node: NodeContext) -> Expr:
    default_axes = () if node.attrs.get("noop_with_empty_axes") else None
    axes = node.input_or_attr(1, "axes") or default_axes
    return node.call(_namesake(node), node.input(0), axes=axes, keepdims=bool(node.attrs.get("keepdims", 1)))


@converter("CumSum", "CumProd")
def _cumulative_sum(node: NodeContext) -> Expr:
    return node.call(_namesake(node), node.input(0), **node.pick("exclusive", "reverse"), axis=node.at(1))


@converter("Softmax", "LogSoftmax")
def _softmax(node: NodeContext) -> Expr:
    flattens = node.opset < 13  # it then covers every axis from `axis` on
    axis = node.attrs.get("axis", 1 if flattens else -1)
    return _namesake(node)(*node.given(), axes=[axis], onwards=flattens)


@converter("ConstantOfShape")
def _fill(node: NodeContext) -> Expr:
    value = node.attrs.get("value") or Tensor.of(np.zeros((), np.float32))
    if not isinstance(value, Tensor) or value.type.size != 1:
        raise IllTyped(f"cannot fill with {value}")
    return node.call(ops.Fill, shape=node.input(0), value=value.uniform, dtype=value.type.dtype)


@converter("Range")
def _range(node: NodeContext) -> Expr:
    start, limit, delta = node.given()
    return node.call(ops.Range, start=start, limit=limit, delta=delta, dtype=node.dtype())


@converter("Expand")
def _expand(node: NodeContext) -> Expr:
    return node.call(ops.BroadcastTo, node.input(0), shape=node.at(1))


@converter("Reshape")
def _reshape(node: NodeContext) -> Expr:
    return node.call(
        ops.Reshape, node.input(0), shape=node.at(1) or node.attrs["shape"], copy_zeros=not node.attrs.get("allowzero")
    )


@converter("Squeeze")
def _squeeze(node: NodeContext) -> Expr:
    return node.call(ops.Squeeze, node.input(0), axes=node.input_or_attr(1, "axes"))


@converter("Unsqueeze")
def _unsqueeze(node: NodeContext) -> Expr:
    return node.call(ops.ExpandDims, node.input(0), axes=node.at(1) or node.attrs["axes"])


@converter("Tile")
def _tile(node: NodeContext) -> Expr:
    return node.call(ops.Tile, node.input(0), repeats=node.at(1))


@converter("Slice")
def _slice(node: NodeContext) -> Expr:
    names = ("starts", "ends", "axes", "steps")
    bounds = {name: node.at(position) or node.attrs.get(name) for position, name in enumerate(names, 1)}
    return node.call(ops.Slice, node.input(0), **bounds)


@converter("Pad")
def _pad(node: NodeContext) -> Expr:
    operands: list[Expr] = [node.input(0)]
    fill = node.input_or_attr(2, "value")
    if fill:
        operands.append(fill if isinstance(fill, Expr) else constant(fill, node.dtype()))
    return node.call(
        ops.Pad,
        *operands,
        pads=node.at(1) or node.attrs.get("paddings") or node.attrs["pads"],
        axes=node.at(3),
        **node.pick("mode"),
    )


@converter("Split")
def _split(node: NodeContext) -> Expr:
    parts = node.attrs.get("num_outputs", len(node.attrs.get("split", ())) or node.outputs)
    if parts != node.outputs:
        raise IllTyped(f"has {node.outputs} outputs for {parts} parts")
    return node.call(ops.Split, node.input(0), parts=parts, sizes=node.input_or_attr(1, "split"), **node.pick("axis"))


@converter("Conv")
def _convolution(node: NodeContext) -> Expr:
    operator = ops.Conv if node.at(2) else ops.Convolution
    return operator(*node.given(), **node.pick(*WINDOW, groups="group"))


@converter("ConvTranspose")
def _transposed_convolution(node: NodeContext) -> Expr:
    operator = ops.ConvTranspose if node.at(2) else ops.TransposedConvolution
    return operator(*node.given(), **node.pick(*WINDOW, "output_padding", "output_shape", groups="group"))


@converter("MaxPool")
def _max_pool(node: NodeContext) -> Expr:
    index_order = None
    if node.outputs > 1:
        index_order = "column" if node.attrs.get("storage_order") else "row"
    return ops.MaxPool(*node.given(), **node.pick(*WINDOW, "kernel_shape", "ceil_mode"), indices=index_order)


@converter("Resize", "Upsample")
def _resize(node: NodeContext) -> Expr:
    if node.opset < 11:
        attrs = node.pick("mode") | {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "by_scale"}
        return node.call(ops.Resize, node.input(0), **attrs, scales=node.input_or_attr(1, "scales"))
    attrs = dict(node.attrs)
    if attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        attrs["roi"] = node.input_or_attr(1, "roi")
    attrs["scales"] = node.input_or_attr(2, "scales")
    attrs["sizes"] = node.input_or_attr(3, "sizes")
    return node.call(ops.Resize, node.input(0), **attrs)


@converter("BatchNormalization")
def _batch_normalization(node: NodeContext) -> Expr:
    if not node.attrs.get("spatial", 1):
        raise IllTyped("with statistics for each position is not supported")
    training = (
        bool(node.attrs.get("training_mode")) or node.outputs > 1 or not node.attrs.get("is_test", node.opset > 6)
    )
    return ops.BatchNormalization(*node.given(), **node.pick("epsilon", "momentum"), training=training)


@converter("LayerNormalization")
def _layer_normalization(node: NodeContext) -> Expr:
    return ops.LayerNormalization(*node.given(), **node.pick("axis", "epsilon"), statistics=node.outputs > 1)


@converter("Attention")
def _attention(node: NodeContext) -> Expr:
    optional = ("mask", "past_key", "past_value", "lengths")
    given = [name for position, name in enumerate(optional, 3) if node.at(position)]
    attrs = {key: value for key, value in node.attrs.items() if key != "softmax_precision"}  # it is f32 at least
    return ops.Attention(*node.given(), **attrs, given=given, results=node.outputs)


@converter("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def _random(node: NodeContext) -> Expr:
    attrs = node.pick("shape", "low", "high", "mean", "scale")
    if "dtype" in node.attrs:
        attrs["dtype"] = dtype_of(node.attrs["dtype"])
    seed = int(np.float32(node.attrs["seed"]).view(np.uint32)) if "seed" in node.attrs else node.seed()
    return OPERATORS[node.op_type.removesuffix("Like")](*node.given(), **attrs, seed=seed)


@converter("Dropout")
def _dropout(node: NodeContext) -> Expr:
    if node.at(2) is None and node.outputs < 2:
        return ops.Identity(node.input(0))
    return node.call(
        ops.Dropout,
        node.input(0),
        ratio=node.at(1) or node.attrs.get("ratio", 0.5),
        training=node.at(2) or False,
        seed=None if "seed" in node.attrs else node.seed(),
        with_mask=node.outputs > 1,
    )


@converter("Identity")
def _identity(node: NodeContext) -> Expr:
    """A sequence is only passed on."""
    return ops.Identity(node.input(0)) if isinstance(node.input(0).type, TensorType) else ops.Depend(node.input(0))


_UNCHANGED = """
    Abs Add And Ceil Cos Div Equal Erf Exp Expm1 Floor GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual HardSwish
    IsNaN Less LessOrEqual Log Log1p MatMul Mean Mul Neg Not Or PRelu Reciprocal Round Sigmoid Sign Sin Size
    Softplus Sqrt Sub Tanh Xor Acos Acosh Asin Asinh Atan Atanh BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cosh Mish
    Sinh Softsign Tan
"""
"""The operators that have the same name here, and no attributes."""

_DIRECT = {name: directly(OPERATORS[name]) for name in _UNCHANGED.split()} | {
    "ArgMax": directly(ops.ArgMax, "axis", "keepdims", last="select_last_index"),
    "ArgMin": directly(ops.ArgMin, "axis", "keepdims", last="select_last_index"),
    "AveragePool": directly(ops.AveragePool, *WINDOW, "kernel_shape", "ceil_mode", "count_include_pad"),
    "Celu": directly(ops.Celu, "alpha"),
    "Det": directly(ops.Determinant),
    "LpNormalization": directly(ops.LpNormalization, "axis", "p"),
    "LpPool": directly(ops.LpPool, *WINDOW, "kernel_shape", "ceil_mode", "p"),
    "Scatter": directly(ops.ScatterElements, "axis"),
    "Selu": directly(ops.Selu, "alpha", "gamma"),
    "Concat": directly(ops.Concat, "axis"),
    "Einsum": directly(ops.Einsum, "equation"),
    "Elu": directly(ops.Elu, "alpha"),
    "Flatten": directly(ops.Flatten, "axis"),
    "Gather": directly(ops.Gather, "axis"),
    "GatherElements": directly(ops.GatherElements, "axis"),
    "GatherND": directly(ops.GatherND, "batch_dims"),
    "Gemm": directly(ops.Gemm, "alpha", "beta", transpose_a="transA", transpose_b="transB"),
    "GroupNormalization": directly(ops.GroupNormalization, "num_groups", "epsilon"),
    "HardSigmoid": directly(ops.HardSigmoid, "alpha", "beta"),
    "InstanceNormalization": directly(ops.InstanceNormalization, "epsilon"),
    "IsInf": directly(ops.IsInf, "detect_negative", "detect_positive"),
    "LeakyRelu": directly(ops.LeakyRelu, "alpha"),
    "LRN": directly(ops.LRN, "size", "alpha", "beta", "bias"),
    "Relu": directly(ops.ReLU),
    "RMSNormalization": directly(ops.RMSNormalization, "axis", "epsilon"),
    "ScatterElements": directly(ops.ScatterElements, "axis", "reduction"),
    "ScatterND": directly(ops.ScatterND, "reduction"),
    "Shape": directly(ops.Shape, "start", "end"),
    "Transpose": directly(ops.Transpose, "perm"),
    "Trilu": directly(ops.Trilu, "upper"),
    "Where": directly(ops.Select),
}
for _op_type, _convert in _DIRECT.items():
    converter(_op_type)(_convert)
