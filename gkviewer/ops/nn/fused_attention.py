"""Scaled dot-product attention as one library operator, which a device can run without storing the scores."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from gkviewer.ir.types import TensorType, Type, as_tensor
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import Equal, Exp, Select
from gkviewer.ops.layout import Reshape, Transpose
from gkviewer.ops.operator import Expr, Kind, constant
from gkviewer.ops.reductions import MatMul, ReduceMax, ReduceSum
from gkviewer.support.errors import IllTyped

MASK_KINDS = ("add", "keep", "drop")
"""A mask is added to the scores, or says where they are kept, or where they are dropped. Those become a fill."""
BLANKS = ("never", "masked", "nan")
"""Which rows of weights are zeros in place of NaN: none, those whose scores are all -inf, or all that would be NaN."""

Perm = Sequence[int] | None


def _transposed(x: Expr, perm: Perm) -> Expr:
    return Transpose(x, perm=perm) if perm else x


def _masked(scores: Expr, mask: Expr, kind: str, fill: float) -> Expr:
    if kind not in MASK_KINDS:
        raise IllTyped(f"has no mask of the kind {kind!r}")
    filled = constant(fill, scores.dtype)
    if kind == "add":
        masked = scores + converted(mask, scores.dtype)
    else:
        masked = Select(mask, scores, filled) if kind == "keep" else Select(mask, filled, scores)
    if masked.dims != scores.dims:
        raise IllTyped(f"cannot mask scores of {scores.type} with {mask.type}")
    return masked


def attention_weights(scores: Expr, blank: str) -> Expr:
    """The softmax over the keys."""
    if blank not in BLANKS:
        raise IllTyped(f"cannot blank rows by {blank!r}")
    top = ReduceMax(scores, axes=[-1], keepdims=True)
    exponentials = Exp(scores - top)
    weights = exponentials / ReduceSum(exponentials, axes=[-1], keepdims=True)
    if blank == "never":
        return weights
    if blank == "masked":
        return Select(Equal(top, -math.inf), 0, weights)
    return Select(Equal(weights, weights), weights, 0)


def _expansion(
    query: Expr,
    key: Expr,
    value: Expr,
    *mask_values: Expr,
    scale: float = 1.0,
    masks: Sequence[str] = (),
    fills: Sequence[float] = (),
    blank: str = "never",
    query_perm: Perm = None,
    key_perm: Perm = None,
    value_perm: Perm = None,
    result_perm: Perm = None,
) -> Expr:
    """After their transposes, the operands are [..., heads, positions, features]. Heads may share their keys."""
    q, k, v = map(_transposed, (query, key, value), (query_perm, key_perm, value_perm))
    sharing = math.prod(q.dims[-3:-2]) // max(math.prod(k.dims[-3:-2]), 1)
    has_same_batch = q.rank == k.rank and q.dims[:-3] == k.dims[:-3] and k.dims[:-1] == v.dims[:-1]
    if not (has_same_batch and q.dtype.is_float) or (q.rank > 2 and q.dims[-3] != sharing * k.dims[-3]):
        raise IllTyped(f"cannot attend with {q.type} to the keys {k.type} and the values {v.type}")
    # The heads that share their keys become more rows of one matmul, so no key is copied.
    rows = [*k.dims[:-2], sharing * q.dims[-2]]
    scales_first = q.dtype is not q.dtype.widened  # so that 16-bit scores do not overflow
    asked = Reshape(q * scale if scales_first else q, shape=[*rows, q.dims[-1]])
    scores = Reshape(MatMul(asked, k, transpose_b=True), shape=[*q.dims[:-1], k.dims[-2]])
    scores = converted(scores, q.dtype.widened) if scales_first else scores * scale
    for mask, kind, fill in zip(mask_values, masks, fills, strict=True):
        scores = _masked(scores, mask, kind, fill)
    weights = Reshape(converted(attention_weights(scores, blank), q.dtype), shape=[*rows, k.dims[-2]])
    return _transposed(Reshape(MatMul(weights, v), shape=[*q.dims[:-1], v.dims[-1]]), result_perm)


def _result_type(query: Type, key: Type, value: Type, *masks: Type, **attrs: Any) -> Type:
    """From the shapes alone where a size is symbolic, which is quicker and surer than trying sizes in the expansion."""
    operands = [as_tensor(each) for each in (query, key, value, *masks)]
    if all(each.is_static for each in operands):
        return _expansion(*(Expr("Input", type=each) for each in operands), **attrs).type
    q = _transposed(Expr("Input", type=query), attrs["query_perm"])
    v = _transposed(Expr("Input", type=value), attrs["value_perm"])
    mixed = Expr("Input", type=TensorType(q.dtype, (*q.shape[:-1], v.shape[-1])))
    return _transposed(mixed, attrs["result_perm"]).type


FusedAttention = composite("FusedAttention", Kind.LIBRARY, infer=lru_cache(maxsize=1024)(_result_type))(_expansion)
