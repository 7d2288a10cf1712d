"""Scaled dot-product attention, under the names of its several kernels, and its gradient."""

import math

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call
from gkviewer.formats.pytorch.converters.activations import safe_softmax
from gkviewer.formats.pytorch.converters.creation import dropout
from gkviewer.formats.pytorch.converters.pointwise import wide
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ir.types import DType
from gkviewer.ops.operator import Expr
from gkviewer.support.errors import IllTyped


@converter("scaled_dot_product_attention", casts=True, ignores=["enable_gqa"])
def _attention(
    call: Call,
    query: Expr,
    key: Expr,
    value: Expr,
    attn_mask: Expr | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
) -> Expr:
    if dropout_p or not 2 < query.rank == key.rank == value.rank <= 4:
        weights = safe_softmax(call, _scores(call, query, key, attn_mask, is_causal, scale), -1)
        return ops.MatMul(dropout(call, weights, dropout_p, train=True), _for_each_head(call, value, query))
    # With three axes, the first is taken as the heads, since Attention would cut the last into heads.
    operands = [x if x.rank == 4 else ops.ExpandDims(x, axes=[0]) for x in (query, key, value)]
    if attn_mask:
        is_shared = attn_mask.shape[-1] == 1 != key.shape[-2]
        operands.append(call.apply(ops.BroadcastTo, attn_mask, shape=[call.size(key, -2)]) if is_shared else attn_mask)
    y = ops.Attention(*operands, given=["mask"] if attn_mask else [], scale=scale, is_causal=is_causal)
    return y if query.rank == 4 else ops.Squeeze(y, axes=[0])


def _for_each_head(call: Call, x: Expr, query: Expr) -> Expr:
    """Keys or values in full precision, repeated where several query heads share them."""
    if min(x.rank, query.rank) < 3 or x.shape[-3] in (1, query.shape[-3]) or query.shape[-3] == 1:
        return wide(call, x)
    heads = query.dims[-3]
    return ops.Gather(wide(call, x), ops.Iota(size=heads) / (heads // x.dims[-3]), axis=-3)


def _factor(query: Expr, scale: float | None) -> float:
    features = query.shape[-1]
    if scale is not None:
        return scale
    return 1 / math.sqrt(features if isinstance(features, int) else query.dims[-1])


def _scores(call: Call, query: Expr, key: Expr, mask: Expr | None, is_causal: bool, scale: float | None) -> Expr:
    scores = ops.MatMul(wide(call, query), _for_each_head(call, key, query), transpose_b=True) * _factor(query, scale)
    if is_causal:
        is_earlier = ops.Trilu(call.filled(call.sizes(scores)[-2:], True, DType.BOOL), upper=False)
        scores = ops.Select(is_earlier, scores, -math.inf)
    if mask is None:
        return scores
    return ops.Select(mask, scores, -math.inf) if mask.dtype is DType.BOOL else scores + mask


@converter("_scaled_dot_product_flash_attention_for_cpu")
def _attention_for_training(
    call: Call,
    query: Expr,
    key: Expr,
    value: Expr,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Expr | None,
    scale: float | None,
) -> list[Expr]:
    """Also the logarithm of each row's sum of exponentials."""
    y = _attention(call, query, key, value, attn_mask, dropout_p, is_causal, scale)
    return [y, ops.ReduceLogSumExp(_scores(call, query, key, attn_mask, is_causal, scale), axes=[-1])]


@converter(
    "_scaled_dot_product_flash_attention",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_cudnn_attention",
    ignores=["compute_log_sumexp", "return_debug_mask"],
)
def _attention_on_gpu(
    call: Call,
    query: Expr,
    key: Expr,
    value: Expr,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    attn_bias: Expr | None = None,
) -> list[Expr | None]:
    """Their other results are bookkeeping for their gradients."""
    y = _attention(call, query, key, value, attn_bias, dropout_p, is_causal, scale)
    return [y, *[None] * (len(call.result_types) - 1)]


@converter("_scaled_dot_product_flash_attention_for_cpu_backward", ignores=["out", "logsumexp"])
def _attention_gradient(
    call: Call,
    grad_out: Expr,
    query: Expr,
    key: Expr,
    value: Expr,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Expr | None,
    scale: float | None,
) -> list[Expr]:
    if dropout_p or key.shape[1] != query.shape[1]:
        raise IllTyped("with dropout or with shared heads is not supported")
    dy, q, k, v = (wide(call, x) for x in (grad_out, query, key, value))
    weights = safe_softmax(call, _scores(call, query, key, attn_mask, is_causal, scale), -1)
    dscores = ops.SoftmaxGrad(ops.MatMul(dy, v, transpose_b=True), weights) * _factor(query, scale)
    return [ops.MatMul(dscores, k), ops.MatMul(dscores, q, transpose_a=True), ops.MatMul(weights, dy, transpose_a=True)]
