"""ONNX's Attention: grouped heads, masks, a key and value cache, and sliding windows."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import And, GreaterOrEqual, Less, LessOrEqual, Select, Tanh
from gkviewer.ops.indexing import positions
from gkviewer.ops.joining import Concat, Pad
from gkviewer.ops.layout import Reshape, Transpose
from gkviewer.ops.nn.fused_attention import FusedAttention, attention_weights
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.reductions import MatMul
from gkviewer.support.errors import IllTyped

_HEADS_FIRST = (0, 2, 1, 3)


def by_head(x: Expr, heads: int | None) -> Expr:
    """[batch, heads, positions, features]"""
    if x.rank == 4:
        return x
    batch, length, width = x.dims
    if not heads or width % heads:
        raise IllTyped(f"cannot cut {x.type} into {heads} heads")
    return Transpose(Reshape(x, shape=[batch, length, heads, width // heads]), perm=_HEADS_FIRST)


def _bias(mask: Expr | None, allowed: list[Expr], keys: int, dtype: DType) -> Expr | None:
    blocked = constant(-math.inf, dtype)
    bias = None
    if mask is not None:
        bias = Select(mask, constant(0, dtype), blocked) if mask.dtype is DType.BOOL else converted(mask, dtype)
        if bias.dims[-1] < keys:
            bias = Pad(bias, blocked, pads=[0, keys - bias.dims[-1]], axes=[-1])
    return Select(reduce(And, allowed), bias or constant(0, dtype), blocked) if allowed else bias


def _fused(q: Expr, k: Expr, v: Expr, bias: Expr | None, scale: float, blank: str, joins_heads: bool) -> Expr:
    """The transposes that `by_head` has just made become a part of it."""
    operands = []
    attrs: dict[str, Any] = {"scale": scale, "blank": blank, "result_perm": _HEADS_FIRST if joins_heads else None}
    for role, x in (("query", q), ("key", k), ("value", v)):
        is_just_cut = x.op == "Transpose" and bool(x.args)
        operands.append(converted(x.args[0] if is_just_cut else x, q.dtype.widened))
        attrs[f"{role}_perm"] = x.attrs["perm"] if is_just_cut else None
    if bias is not None:
        operands.append(bias)
        attrs |= {"masks": ["add"], "fills": [0.0]}
    y = converted(FusedAttention(*operands, **attrs), q.dtype)
    return Reshape(y, shape=[*y.dims[:2], math.prod(y.dims[2:])]) if joins_heads else y


@composite("Attention")
def Attention(
    query: Expr,
    key: Expr,
    value: Expr,
    *optional: Expr,
    given: Sequence[str] = (),
    results: int = 1,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    softcap: float = 0.0,
    is_causal: bool = False,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
) -> Expr | tuple[Expr, ...]:
    """`given` names the optional inputs: mask, past_key, past_value, lengths."""
    extra = dict(zip(given, optional, strict=True))
    q = by_head(query, q_num_heads)
    k = by_head(key, kv_num_heads)
    v = by_head(value, kv_num_heads)
    past: Expr | int = 0
    if "past_key" in extra or "past_value" in extra:
        past = extra["past_key"].dims[2]
        k = Concat(extra["past_key"], k, axis=2)
        v = Concat(extra["past_value"], v, axis=2)
    batch, heads, queries, features = q.dims
    _, groups, keys, _ = k.dims
    if heads % groups:
        raise IllTyped(f"cannot share {groups} key heads among {heads} query heads")
    column = positions(keys)
    allowed = []
    if "lengths" in extra:
        lengths = Reshape(extra["lengths"], shape=[batch, 1, 1, 1])
        past = lengths - queries
        allowed.append(Less(column, lengths))
    ahead = column - (positions(queries, 1) + past)
    if is_causal or right_window_size >= 0:
        allowed.append(LessOrEqual(ahead, 0 if is_causal else right_window_size))
    if left_window_size >= 0:
        allowed.append(GreaterOrEqual(ahead, -left_window_size))

    working = q.dtype.widened
    scale = features**-0.5 if scale is None else scale
    bias = _bias(extra.get("mask"), allowed, keys, working)
    blank = "never" if bias is None else "masked"
    if softcap <= 0 and results < 4:
        y = _fused(q, k, v, bias, scale, blank, joins_heads=query.rank == 3)
        return (y, k, v)[:results] if results > 1 else y

    # The query heads that share a key head become more rows of one matmul, so no key is copied.
    rows = [batch, groups, heads // groups * queries]
    products = MatMul(Reshape(converted(q, working), shape=[*rows, features]), converted(k, working), transpose_b=True)
    scores = Reshape(products, shape=[batch, heads, queries, keys]) * scale
    capped = Tanh(scores / softcap) * softcap if softcap > 0 else scores
    biased = capped if bias is None else capped + bias
    weights = attention_weights(biased, blank)
    mixed = MatMul(Reshape(weights, shape=[*rows, keys]), converted(v, working))
    y = Reshape(converted(mixed, q.dtype), shape=[batch, heads, queries, v.dims[3]])
    if query.rank == 3:
        y = Reshape(Transpose(y, perm=[0, 2, 1, 3]), shape=[batch, queries, heads * v.dims[3]])
    shown = converted((scores, capped, biased, weights)[qk_matmul_output_mode], q.dtype)
    return (y, k, v, shown)[:results] if results > 1 else y
