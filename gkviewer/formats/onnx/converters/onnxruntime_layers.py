"""The fused operators that onnxruntime's optimiser and its transformer tool write."""

from collections.abc import Callable, Sequence
from typing import Any

from gkviewer import ops
from gkviewer.formats.onnx.context import NodeContext
from gkviewer.formats.onnx.converters.quantised import scaled_product, zero_point
from gkviewer.formats.onnx.converters.registry import MICROSOFT, WINDOW, converter
from gkviewer.ir.types import DType, TensorType
from gkviewer.ops.composite import converted
from gkviewer.ops.nn.layers import axes_from, mean
from gkviewer.ops.operator import Expr, constant
from gkviewer.support.errors import IllTyped

_ACTIVATIONS: dict[str, Callable[..., Expr]] = {
    "Relu": ops.ReLU,
    "Tanh": ops.Tanh,
    "Sigmoid": ops.Sigmoid,
    "Softplus": ops.Softplus,
    "Softsign": ops.Softsign,
    "HardSwish": ops.HardSwish,
    "Clip": lambda x, low, high: ops.Clamp(x, low=low, high=high),
    "Elu": lambda x, alpha=1.0: ops.Elu(x, alpha=alpha),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: ops.HardSigmoid(x, alpha=alpha, beta=beta),
    "LeakyRelu": lambda x, alpha=0.01: ops.LeakyRelu(x, alpha=alpha),
    "Selu": lambda x, *numbers: ops.Selu(x, **dict(zip(("alpha", "gamma"), numbers, strict=False))),
    "ThresholdedRelu": lambda x, alpha=1.0: ops.Select(ops.Greater(x, alpha), x, 0),
}


def _activated(node: NodeContext, x: Expr, numbers: Sequence[float]) -> Expr:
    name = node.attrs.get("activation")
    if name and name not in _ACTIVATIONS:
        raise IllTyped(f"with the activation {name} is not supported")
    return _ACTIVATIONS[name](x, *numbers) if name else x


@converter("FusedConv", domain=MICROSOFT)
def _fused_convolution(node: NodeContext) -> Expr:
    operator = ops.Conv if node.at(2) else ops.Convolution
    y = operator(*filter(None, node.inputs[:3]), **node.pick(*WINDOW, groups="group"))
    return _activated(node, y + node.input(3) if node.at(3) else y, node.attrs.get("activation_params", ()))


@converter("FusedGemm", domain=MICROSOFT)
def _fused_gemm(node: NodeContext) -> Expr:
    y = ops.Gemm(*node.given(), **node.pick("alpha", "beta", transpose_a="transA", transpose_b="transB"))
    numbers = node.pick("activation_alpha", "activation_beta", "activation_gamma")
    return _activated(node, y, list(numbers.values()))


@converter("FusedMatMul", "TransposeMatMul", domain=MICROSOFT)
def _fused_product(node: NodeContext) -> Expr:
    def operand(position: int, letter: str) -> Expr:
        x = node.input(position)
        moves_rows = node.attrs.get(f"transBatch{letter}")
        return ops.Transpose(x, perm=[*range(1, x.rank - 1), 0, x.rank - 1]) if moves_rows else x

    def is_transposed(position: int, letter: str) -> bool:
        is_vector = isinstance(node.input(position).type, TensorType) and node.input(position).rank == 1
        return bool(node.attrs.get(f"trans{letter}")) and not is_vector

    transposes = {"transpose_a": is_transposed(0, "A"), "transpose_b": is_transposed(1, "B")}
    product = ops.MatMul(operand(0, "A"), operand(1, "B"), **transposes)
    alpha = node.attrs.get("alpha", 1.0)
    return product if alpha == 1 else product * alpha


@converter("Gelu", "BiasGelu", "FastGelu", domain=MICROSOFT)
def _gelu(node: NodeContext) -> Expr:
    x = node.input(0) + node.input(1) if node.at(1) else node.input(0)
    return ops.GeLU(x, exact=node.op_type != "FastGelu")


@converter("GemmFastGelu", domain=MICROSOFT)
def _product_and_gelu(node: NodeContext) -> Expr:
    product = ops.MatMul(node.input(0), node.input(1))
    return ops.GeLU(product + node.input(2) if node.at(2) else product)


@converter("QuickGelu", domain=MICROSOFT)
def _quick_gelu(node: NodeContext) -> Expr:
    x = node.input(0)
    alpha = node.attrs.get("alpha", 1.702)
    return ops.SiLU(x) if alpha == 1 else x * ops.Sigmoid(x * alpha)


@converter("SimplifiedLayerNormalization")  # which onnxruntime puts in the standard's domain
def _simplified_normalisation(node: NodeContext) -> Expr:
    y = ops.RMSNormalization(*node.given(), **node.pick("axis", "epsilon"))
    if node.outputs == 1:
        return y
    x = converted(node.input(0), DType.F32)
    squares = mean(ops.Square(x), axes_from(node.attrs.get("axis", -1), x))
    return ops.MakeTuple(y, ops.Rsqrt(squares + node.attrs.get("epsilon", 1e-5)))


@converter("SkipLayerNormalization", "SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def _skip_normalisation(node: NodeContext) -> Expr:
    centred = node.op_type == "SkipLayerNormalization"
    optional, given = node.optional(3, "beta bias" if centred else "bias")
    operands = node.input(0), node.input(1), node.input(2), *optional
    return ops.SkipNormalization(*operands, given=given, centred=centred, **node.pick("epsilon"))


def _embedded(node: NodeContext, tables: Sequence[Expr | None], gamma: Expr, beta: Expr, places: Expr | None) -> Expr:
    """The normalised embeddings, each row's length by the mask, and the embeddings' sum."""
    words, by_place, by_segment = tables
    ids = node.input(0)
    if words is None or by_place is None:
        raise IllTyped("needs a table for the words and one for their places")
    if places is None:
        length = ops.Reshape(ops.Shape(ids, start=1), shape=[])
        places = node.call(
            ops.Range,
            start=0,
            limit=ids.shape[1] if isinstance(ids.shape[1], int) else length,
            delta=1,
            dtype=DType.I32,
        )
    total = ops.Gather(words, ids) + ops.Gather(by_place, places)
    if by_segment and node.at(1):
        total += ops.Gather(by_segment, node.input(1))
    y = ops.LayerNormalization(total, gamma, beta, epsilon=node.attrs.get("epsilon", 1e-12))
    counted = ops.Cast(ops.Equal(node.input(7), 1), to=DType.I32) if node.at(7) else ops.ZerosLike(ids)
    return ops.MakeTuple(y, ops.ReduceSum(counted, axes=[1]), total)


@converter("EmbedLayerNormalization", domain=MICROSOFT)
def _embedding(node: NodeContext) -> Expr:
    return _embedded(node, node.inputs[2:5], node.input(5), node.input(6), node.at(8))


@converter("QEmbedLayerNormalization", domain=MICROSOFT)
def _quantised_embedding(node: NodeContext) -> Expr:
    def real(position: int) -> Expr:
        return ops.DequantizeLinear(node.input(position), node.input(position + 6), node.input(position + 11))

    return _embedded(node, [real(2), real(3), real(4) if node.at(4) else None], real(5), real(6), None)


@converter("RotaryEmbedding", domain=MICROSOFT)
def _rotary(node: NodeContext) -> Expr:
    node.require_default(scale=1.0, is_packed_batching=0)
    x, places, cos, sin = node.given()
    attrs = node.pick("interleaved", heads="num_heads", rotated_features="rotary_embedding_dim")
    return ops.RotaryEmbedding(x, cos, sin, places, **attrs)


def _attention_attrs(node: NodeContext) -> dict[str, Any]:
    return node.pick("scale", heads="num_heads", causal="unidirectional", masked_score="mask_filter_value")


@converter("MultiHeadAttention", domain=MICROSOFT)
def _multi_head(node: NodeContext) -> Expr:
    optional, given = node.optional(1, "key value bias mask scores past_key past_value")
    return ops.MultiHeadAttention(node.input(0), *optional, given=given, **_attention_attrs(node))


def _self_attention(
    node: NodeContext, projected: Expr, mask: Expr | None, past: Expr | None, scores: Expr | None
) -> Expr:
    """The keys and the values are the two halves of `past`, and of the second result."""
    node.require_default(do_rotary=0, past_present_share_buffer=0)
    extra = {"bias": node.at(2), "mask": mask, "scores": scores}
    if past:
        extra |= {name: ops.Gather(past, constant(at, DType.I64)) for at, name in enumerate(("past_key", "past_value"))}
    given = {name: value for name, value in extra.items() if value}
    attrs = _attention_attrs(node) | node.pick(widths="qkv_hidden_sizes")
    results = ops.MultiHeadAttention(projected, *given.values(), given=list(given), **attrs)
    y, keys, values = (ops.TupleGetItem(results, index=index) for index in range(3))
    return y if node.outputs == 1 else ops.MakeTuple(y, ops.Stack(keys, values))


@converter("Attention", domain=MICROSOFT)
def _attention(node: NodeContext) -> Expr:
    return _self_attention(node, ops.MatMul(node.input(0), node.input(1)), node.at(3), node.at(4), node.at(5))


@converter("QAttention", domain=MICROSOFT)
def _quantised_attention(node: NodeContext) -> Expr:
    x, weights, _, x_scale, weight_scale = map(node.input, range(5))
    projected = scaled_product(x, weights, x_scale, weight_scale, zero_point(node, 6), zero_point(node, 7))
    return _self_attention(node, projected, node.at(5), node.at(8), None)


@converter("GroupQueryAttention", domain=MICROSOFT)
def _group_query(node: NodeContext) -> Expr:
    node.require_default(k_quant_type="NONE", v_quant_type="NONE", sliding_window_cache=0, qk_output=0)
    if node.attrs.get("smooth_softmax") == 1:
        raise IllTyped("with smooth_softmax is not supported")
    rotary = "cos sin places" if node.attrs.get("do_rotary") else "_ _ _"
    optional, given = node.optional(1, f"key value past_key past_value _ _ {rotary} scores")
    attrs = node.pick("scale", "softcap", "causal", heads="num_heads", kv_heads="kv_num_heads")
    attrs |= node.pick(window="local_window_size", interleaved="rotary_interleaved")
    operands = node.input(0), node.input(5), *optional
    return node.call(ops.GroupQueryAttention, *operands, given=given, total=node.input(6), **attrs)
