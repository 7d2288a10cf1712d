"""The fused layers that onnxruntime's tools put into transformers. `given` names an operator's optional inputs."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from gkviewer.ir.sizes import larger
from gkviewer.ir.types import UNKNOWN, Dim, DType, TensorType, TupleType, Type
from gkviewer.ops.composite import composite, in_full_precision
from gkviewer.ops.elementwise import (
    And,
    Greater,
    GreaterOrEqual,
    Identity,
    Less,
    LessOrEqual,
    Rsqrt,
    Select,
    Square,
)
from gkviewer.ops.indexing import Gather, GatherElements, clamped, indexed_axis, inside, positions
from gkviewer.ops.joining import Concat, Pad, Stack
from gkviewer.ops.layout import BroadcastTo, ExpandDims, Reshape, Slice, Transpose
from gkviewer.ops.nn.attention import Attention, by_head
from gkviewer.ops.nn.layers import mean
from gkviewer.ops.operator import Expr, Indices, constant
from gkviewer.support.errors import IllTyped


def _features(x: Expr, start: int, end: int, step: int = 1) -> Expr:
    return Slice(x, starts=[start], ends=[end], axes=[-1], steps=[step])


def _heads_joined(x: Expr) -> Expr:
    """The reverse of `by_head`."""
    batch, heads, length, features = x.dims
    return Reshape(Transpose(x, perm=[0, 2, 1, 3]), shape=[batch, length, heads * features])


@composite("SkipNormalization")
@in_full_precision
def SkipNormalization(
    x: Expr,
    skip: Expr,
    gamma: Expr,
    *optional: Expr,
    given: Sequence[str] = (),
    epsilon: float = 1e-12,
    centred: bool = True,
) -> tuple[Expr, ...]:
    """Normalises x + skip + bias. It also gives the mean, the inverse deviation, and that sum."""
    extra = dict(zip(given, optional, strict=True))
    total = x + skip + extra["bias"] if "bias" in extra else x + skip
    average = mean(total, [-1])
    deviations = total - average if centred else total
    inverse = Rsqrt(mean(Square(deviations), [-1]) + epsilon)
    y = deviations * inverse * gamma
    return y + extra["beta"] if "beta" in extra else y, average, inverse, total


def rotated(x: Expr, cos: Expr, sin: Expr, interleaved: bool) -> Expr:
    """Turns pairs of the first features by angles whose cosines and sines broadcast against half of them."""
    half = cos.dims[-1]
    first = _features(x, 0, 2 * half, 2) if interleaved else _features(x, 0, half)
    second = _features(x, 1, 2 * half, 2) if interleaved else _features(x, half, 2 * half)
    pair = first * cos - second * sin, first * sin + second * cos
    turned = Reshape(Stack(*pair, axis=-1), shape=[*x.dims[:-1], 2 * half]) if interleaved else Concat(*pair, axis=-1)
    return turned if 2 * half == x.dims[-1] else Concat(turned, _features(x, 2 * half, x.dims[-1]), axis=-1)


def _rotated_at(x: Expr, places: Expr, cos: Expr, sin: Expr, interleaved: bool) -> Expr:
    """x is by head, and `places` [batch, positions]."""
    cos, sin = (ExpandDims(Gather(table, places), axes=[1]) for table in (cos, sin))
    return rotated(x, cos, sin, interleaved)


def _table_rows(x: Type, cos: Type, *others: Type, **attrs: Any) -> Sequence[Dim]:
    return indexed_axis(cos, axis=0)


@composite(
    "RotaryEmbedding", infer=lambda x, *others, **attrs: x, indices=Indices(_table_rows, slot=3, counts_from_end=False)
)
@in_full_precision
def RotaryEmbedding(
    x: Expr, cos: Expr, sin: Expr, *places: Expr, heads: int = 0, interleaved: bool = False, rotated_features: int = 0
) -> Expr:
    """With `places`, cos and sin are tables by position. A single place is that of the first position."""
    if x.rank == 3:
        heads = heads or x.dims[2] // (2 * cos.dims[-1])
    split = by_head(x, heads)
    if rotated_features:
        cos, sin = (_features(table, 0, rotated_features // 2) for table in (cos, sin))
    if places:
        at = places[0] if places[0].rank == 2 else Reshape(places[0], shape=[1, 1]) + positions(split.dims[2])
        turned = _rotated_at(split, at, cos, sin, interleaved)
    else:
        turned = rotated(split, ExpandDims(cos, axes=[1]), ExpandDims(sin, axes=[1]), interleaved)
    return _heads_joined(turned) if x.rank == 3 else turned


def _kept_keys(mask: Expr, batch: int, keys: int) -> Expr:
    """From a mask, or from each row's end and perhaps its start: which keys count, to broadcast against the scores."""
    if mask.rank in (2, 3):
        return ExpandDims(Greater(mask, 0), axes=[1, 2] if mask.rank == 2 else [1])
    if mask.dims not in ((batch,), (2 * batch,)):
        raise IllTyped(f"with a mask of {mask.type} is not supported")
    bounds = Reshape(mask, shape=[-1, batch, 1, 1, 1])
    is_kept = Less(positions(keys), Gather(bounds, constant(0, DType.I32)))
    if bounds.dims[0] == 1:
        return is_kept
    return And(is_kept, GreaterOrEqual(positions(keys), Gather(bounds, constant(1, DType.I32))))


@composite("MultiHeadAttention")
def MultiHeadAttention(
    query: Expr,
    *optional: Expr,
    given: Sequence[str] = (),
    heads: int,
    scale: float = 0.0,
    causal: bool = False,
    masked_score: float = -10000.0,
    widths: Sequence[int] = (),
) -> tuple[Expr, ...]:
    """The result, and the keys and values with their past ones.

    The optional inputs are key, value, bias, mask, scores, past_key and past_value. With no key, the query holds all
    three, side by side in these `widths`.
    """
    extra = dict(zip(given, optional, strict=True))
    if query.rank != 3:
        raise IllTyped(f"with the packed input {query.type} is not supported")
    if "key" in extra:
        parts = [query, extra["key"], extra["value"]]
    else:
        ends = list(accumulate(widths or [query.dims[2] // 3] * 3))
        parts = [_features(query, start, end) for start, end in pairwise([0, *ends])]
    if "bias" in extra:
        width = parts[0].dims[2]
        biases = [_features(extra["bias"], start, end) for start, end in pairwise([0, width, 2 * width, 2**62])]
        parts = [part + bias if part.rank == 3 else part for part, bias in zip(parts, biases, strict=True)]
    q, k, v = (by_head(part, heads) for part in parts)
    if "past_key" in extra:
        k = Concat(extra["past_key"], k, axis=2)
        v = Concat(extra["past_value"], v, axis=2)
    batch, _, queries, _ = q.dims
    keys = k.dims[2]
    bias = extra.get("scores")
    if "mask" in extra:
        penalty = Select(_kept_keys(extra["mask"], batch, keys), constant(0, q.dtype), masked_score)
        bias = penalty + bias if bias else penalty
    if causal and queries > 1:
        is_seen = LessOrEqual(positions(keys), positions(queries, 1) + (keys - queries if "past_key" in extra else 0))
        bias = Select(is_seen, bias or constant(0, q.dtype), -math.inf)
    masks = [BroadcastTo(bias, shape=[keys])] if bias else []
    y = Attention(q, k, v, *masks, given=["mask"] * len(masks), scale=scale or None)
    return _heads_joined(y), Identity(k), Identity(v)


def _appended(past: Expr | None, new: Expr, starts: Expr, capacity: int) -> Expr:
    """A cache of this capacity: each row's past up to its start, then the new entries, then zeros."""
    batch, heads, length, features = new.dims
    step = positions(capacity, 1) - starts
    sources = BroadcastTo(clamped(step, length), shape=[batch, heads, capacity, features])
    entries = Select(inside(step, length), GatherElements(new, sources, axis=2), 0)
    if past is None or past.dims[2] == 0:
        return entries
    return Select(Less(step, 0), Pad(past, pads=[0, capacity - past.dims[2]], axes=[2]), entries)


def _grouped_type(
    query: TensorType, *optional: Type, given: Sequence[str], heads: int, kv_heads: int, total: Dim, **attrs: Any
) -> Type:
    batch, length, width = query.shape
    if not isinstance(width, int):
        return UNKNOWN
    features = width // (heads if "key" in given else heads + 2 * kv_heads)
    past = dict(zip(given, optional[1:], strict=True)).get("past_key")
    capacity = larger(total, past.shape[2]) if isinstance(past, TensorType) else total
    cache = TensorType(query.dtype, (batch, kv_heads, capacity, features))
    return TupleType((TensorType(query.dtype, (batch, length, heads * features)), cache, cache))


@composite("GroupQueryAttention", partial_type=_grouped_type)
def GroupQueryAttention(
    query: Expr,
    last_places: Expr,
    *optional: Expr,
    given: Sequence[str] = (),
    heads: int,
    kv_heads: int,
    total: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    window: int = -1,
    causal: bool = True,
    interleaved: bool = False,
) -> tuple[Expr, ...]:
    """The result and the two caches. `last_places` has each row's length less 1, and `total` is the longest.

    The optional inputs are key, value, past_key, past_value, cos, sin, places and scores.
    """
    extra = dict(zip(given, optional, strict=True))
    batch, length, width = query.dims
    if "key" in extra:
        parts = [query, extra["key"], extra["value"]]
    else:
        features = width // (heads + 2 * kv_heads)
        ends = accumulate([0, heads * features, kv_heads * features, kv_heads * features])
        parts = [_features(query, start, end) for start, end in pairwise(ends)]
    q, k, v = map(by_head, parts, (heads, kv_heads, kv_heads))
    lengths = Reshape(last_places, shape=[batch, 1, 1, 1]) + 1
    is_prompt = length == total
    starts = lengths * 0 if is_prompt else lengths - length
    if "cos" in extra:
        places = extra.get("places") or Reshape(starts, shape=[batch, 1]) + positions(length)
        q, k = (_rotated_at(x, places, extra["cos"], extra["sin"], interleaved) for x in (q, k))
    capacity = max(total, extra["past_key"].dims[2] if "past_key" in extra else 0)
    k = _appended(extra.get("past_key"), k, starts, capacity)
    v = _appended(extra.get("past_value"), v, starts, capacity)
    behind = starts + positions(length, 1) - positions(capacity)
    is_seen = Less(positions(capacity), lengths)
    if causal:
        is_seen = And(is_seen, GreaterOrEqual(behind, 0))
    if window >= 0:
        is_seen = And(is_seen, Less(behind, window))
    scores = extra.get("scores")
    bias = Pad(scores, pads=[0, capacity - scores.dims[3]], axes=[3]) if scores else constant(0, q.dtype)
    y = Attention(q, k, v, Select(is_seen, bias, -math.inf), given=["mask"], scale=scale or None, softcap=softcap)
    return _heads_joined(y), k, v
