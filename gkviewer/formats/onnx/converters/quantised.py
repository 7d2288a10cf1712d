"""The quantised operators of the standard and of onnxruntime."""

from collections.abc import Callable

from gkviewer import ops
from gkviewer.formats.onnx.context import NodeContext
from gkviewer.formats.onnx.converters.registry import MICROSOFT, WINDOW, converter, directly
from gkviewer.formats.onnx.values import dtype_of
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.quantisation import by_rows
from gkviewer.support.errors import IllTyped

converter("DynamicQuantizeLinear")(directly(ops.DynamicQuantizeLinear))
converter("QLinearMatMul")(directly(ops.QLinearMatMul))


def _chosen_dtype(node: NodeContext, name: str) -> DType | None:
    return dtype_of(node.attrs[name]) if node.attrs.get(name) else None


@converter("QuantizeLinear")
@converter("QuantizeLinear", domain=MICROSOFT)
def _quantise(node: NodeContext) -> Expr:
    to = node.dtype(2) if node.at(2) else _chosen_dtype(node, "output_dtype") or DType.U8
    attrs = node.pick("axis", "block_size", "saturate")
    return ops.QuantizeLinear(*node.given(), to=to, precision=_chosen_dtype(node, "precision"), **attrs)


@converter("DequantizeLinear")
@converter("DequantizeLinear", domain=MICROSOFT)
def _dequantise(node: NodeContext) -> Expr:
    to = _chosen_dtype(node, "output_dtype") or node.dtype(1)
    return ops.DequantizeLinear(*node.given(), to=to, **node.pick("axis", "block_size"))


def zero_point(node: NodeContext, position: int) -> Expr:
    """One that may be left out."""
    return node.at(position) or constant(0, DType.I32)


@converter("MatMulInteger")
def _integer_product(node: NodeContext) -> Expr:
    return ops.MatMulInteger(node.input(0), node.input(1), zero_point(node, 2), zero_point(node, 3))


@converter("ConvInteger")
def _integer_convolution(node: NodeContext) -> Expr:
    operands = node.input(0), node.input(1), zero_point(node, 2), zero_point(node, 3)
    return ops.ConvInteger(*operands, **node.pick(*WINDOW, groups="group"))


def _channels_first(node: NodeContext, x: Expr, compute: Callable[[Expr], Expr], is_last: bool | None = None) -> Expr:
    """Computes on a tensor whose channels may come last."""
    if not (node.attrs.get("channels_last") if is_last is None else is_last):
        return compute(x)
    y = compute(ops.Transpose(x, perm=[0, x.rank - 1, *range(1, x.rank - 1)]))
    return ops.Transpose(y, perm=[0, *range(2, x.rank), 1])


@converter("QLinearConv")
@converter("QLinearConv", domain=MICROSOFT)
def _quantised_convolution(node: NodeContext) -> Expr:
    x, *rest = node.given()
    return _channels_first(node, x, lambda image: ops.QLinearConv(image, *rest, **node.pick(*WINDOW, groups="group")))


@converter("NhwcMaxPool", domain=MICROSOFT)
def _max_pool(node: NodeContext) -> Expr:
    attrs = node.pick(*WINDOW, "kernel_shape", "ceil_mode")
    return _channels_first(node, node.input(0), lambda image: ops.MaxPool(image, **attrs), is_last=True)


def scaled_product(a: Expr, b: Expr, a_scale: Expr, b_scale: Expr, a_zero: Expr, b_zero: Expr) -> Expr:
    """Of two quantised matrices, as floats."""
    return converted(ops.MatMulInteger(a, b, a_zero, b_zero), a_scale.dtype) * (by_rows(a_scale) * b_scale)


def _plus(x: Expr, bias: Expr | None) -> Expr:
    return x + bias if bias else x


@converter("MatMulIntegerToFloat", domain=MICROSOFT)
def _product_to_float(node: NodeContext) -> Expr:
    a, b, a_scale, b_scale = map(node.input, range(4))
    return _plus(scaled_product(a, b, a_scale, b_scale, zero_point(node, 4), zero_point(node, 5)), node.at(6))


@converter("DynamicQuantizeMatMul", domain=MICROSOFT)
def _dynamic_product(node: NodeContext) -> Expr:
    a, a_scale, a_zero = node.items_of(ops.DynamicQuantizeLinear(node.input(0)))
    return _plus(scaled_product(a, node.input(1), a_scale, node.input(2), a_zero, zero_point(node, 3)), node.at(4))


@converter("QGemm", domain=MICROSOFT)
def _quantised_gemm(node: NodeContext) -> Expr:
    a, a_scale, a_zero, b, b_scale, b_zero = map(node.input, range(6))
    transposes = {"transpose_a": bool(node.attrs.get("transA")), "transpose_b": bool(node.attrs.get("transB"))}
    alpha = float(node.attrs.get("alpha", 1))
    if node.at(7) is None:
        sums = _plus(ops.MatMulInteger(a, b, a_zero, b_zero, **transposes), node.at(6))
        return converted(sums, DType.F32) * (a_scale * b_scale * alpha)
    rest = filter(None, (node.input(7), node.input(8), node.at(6)))
    return ops.QLinearGemm(a, a_scale, a_zero, b, b_scale, b_zero, *rest, alpha=alpha, **transposes)


@converter("MatMulNBits", domain=MICROSOFT)
def _packed_product(node: NodeContext) -> Expr:
    """It is computed at full precision, whatever `accuracy_level` would allow."""
    node.require_default(weight_prepacked=0)
    if node.at(4):
        raise IllTyped("with g_idx is not supported")
    packed = filter(None, (node.input(1), node.input(2), node.at(3)))
    layout = {"bits": node.attrs.get("bits", 4), "block_size": node.attrs["block_size"], "columns": node.attrs["K"]}
    return _plus(ops.MatMul(node.input(0), ops.DequantizeNBits(*packed, **layout), transpose_b=True), node.at(5))


@converter("GatherBlockQuantized", domain=MICROSOFT)
def _packed_gather(node: NodeContext) -> Expr:
    table, indices, scales, *zeros = node.given()
    block_size = node.attrs.get("block_size", 128)
    if table.dtype is DType.U8:
        bits = node.attrs.get("bits", 4)
        columns = table.dims[-1] * 8 // bits
        values = ops.DequantizeNBits(table, scales, *zeros, bits=bits, block_size=block_size, columns=columns)
    else:
        axis = node.attrs.get("quantize_axis", 1)
        values = ops.DequantizeLinear(table, scales, *zeros, to=scales.dtype, axis=axis, block_size=block_size)
    return ops.Gather(values, indices, axis=node.attrs.get("gather_axis", 0))


def _real(node: NodeContext, position: int) -> Expr:
    """The floats that an input stands for, by the scale and the zero point after it."""
    return ops.DequantizeLinear(*filter(None, map(node.at, range(position, position + 3))))


def _quantised(node: NodeContext, y: Expr, position: int, like: int = 0) -> Expr:
    """By the scale and zero point at `position`, in the dtype of the input at `like`."""
    return ops.QuantizeLinear(y, *filter(None, (node.input(position), node.at(position + 1))), to=node.dtype(like))


@converter("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def _binary(node: NodeContext) -> Expr:
    operator = ops.OPERATORS[node.op_type.removeprefix("QLinear")]
    return _quantised(node, operator(_real(node, 0), _real(node, 3)), 6)


@converter("QLinearSigmoid", "QLinearLeakyRelu", domain=MICROSOFT)
def _activation(node: NodeContext) -> Expr:
    operator = ops.OPERATORS[node.op_type.removeprefix("QLinear")]
    return _quantised(node, operator(_real(node, 0), **node.pick("alpha")), 3)


@converter("QLinearSoftmax", domain=MICROSOFT)
def _softmax(node: NodeContext) -> Expr:
    y = ops.Softmax(_real(node, 0), axes=[node.attrs.get("axis", -1)], onwards=node.attrs.get("opset", 13) < 13)
    return _quantised(node, y, 3)


@converter("QLinearAveragePool", "QLinearGlobalAveragePool", domain=MICROSOFT)
def _average(node: NodeContext) -> Expr:
    operator = ops.OPERATORS[node.op_type.removeprefix("QLinear")]
    attrs = node.pick("kernel_shape", "strides", "pads", "auto_pad", "ceil_mode", "count_include_pad")
    return _quantised(node, _channels_first(node, _real(node, 0), lambda image: operator(image, **attrs)), 3)


@converter("QLinearConcat", domain=MICROSOFT)
def _concat(node: NodeContext) -> Expr:
    parts = (_real(node, position) for position in range(2, len(node.inputs), 3))
    return _quantised(node, ops.Concat(*parts, axis=node.attrs["axis"]), 0, like=2)


@converter("QLinearWhere", domain=MICROSOFT)
def _where(node: NodeContext) -> Expr:
    return _quantised(node, ops.Select(node.input(0), _real(node, 1), _real(node, 4)), 7, like=1)
