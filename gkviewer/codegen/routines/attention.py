"""Telling the attention routine where the elements of a FusedAttention's operands lie."""

from collections.abc import Mapping, Sequence
from typing import Any

from gkviewer.codegen.index import strides_of
from gkviewer.codegen.routines.library import MOST_FEATURES, PANEL, STRIP, Attending, Mask, Routine, Strides
from gkviewer.codegen.schedule import ceil_div
from gkviewer.ir.types import TensorType
from gkviewer.ops.nn.fused_attention import BLANKS, MASK_KINDS
from gkviewer.support.text import count

_RANK = 4
_MOST_MASKS = 3
_MOST_SINGLE_QUERIES = 4


def _as_used(type_: TensorType, perm: Sequence[int] | None = None) -> tuple[list[int], Strides]:
    """The four sizes and strides of a tensor after its transpose. An axis of 1 has no stride, so that it broadcasts."""
    order = perm or range(type_.rank)
    missing = _RANK - type_.rank
    dims = [1] * missing + [type_.dims[axis] for axis in order]
    strides = [0] * missing + [strides_of(type_.dims)[axis] for axis in order]
    return dims, Strides(*(stride if size > 1 else 0 for size, stride in zip(dims, strides, strict=True)))


def attention(operands: Sequence[TensorType], result: TensorType, attrs: Mapping[str, Any]) -> Routine | None:
    """None if the routine cannot take such operands."""
    if any(type_.rank > _RANK for type_ in operands) or len(operands) > 3 + _MOST_MASKS:
        return None
    perms = attrs["query_perm"], attrs["key_perm"], attrs["value_perm"]
    (query_dims, query), (key_dims, key), (value_dims, value) = map(_as_used, operands, perms)
    batch, heads, queries, features = query_dims
    if max(features, value_dims[-1]) > MOST_FEATURES:
        return None
    result_perm = attrs["result_perm"] or range(result.rank)
    _, result_strides = _as_used(result, sorted(range(result.rank), key=result_perm.__getitem__))
    masks = [
        Mask(MASK_KINDS.index(kind), fill, _as_used(type_)[1])
        for type_, kind, fill in zip(operands[3:], attrs["masks"], attrs["fills"], strict=True)
    ]
    keys = key_dims[2]
    sizes = Attending(
        heads,
        heads // key_dims[1],
        queries,
        keys,
        features,
        value_dims[-1],
        attrs["scale"],
        BLANKS.index(attrs["blank"]),
        query,
        key,
        value,
        result_strides,
        len(masks),
        *masks,
    )
    shared = _with_heads_as_queries(sizes) if queries == 1 else sizes
    if shared.queries <= _MOST_SINGLE_QUERIES and key.feature == value.feature == 1 and value_dims[-1] % STRIP == 0:
        function, tasks = "attend_singly", batch * heads * queries
    else:
        sizes = shared
        function, tasks = "attend", batch * sizes.heads * ceil_div(sizes.queries, PANEL)
    work = f"attention of {count(batch * heads, 'head')}, {queries} × {keys}, with no scores stored"
    flops = 2 * batch * heads * queries * keys * (features + value_dims[-1])
    return Routine(function, sizes, tasks, f"{work}; {count(tasks, 'task')}", flops)


def _with_heads_as_queries(sizes: Attending) -> Attending:
    """In decoding, a head has one query. Those of the heads that share their keys then fill a vector together."""
    sharing = sizes.heads_in_group

    def regrouped(strides: Strides) -> Strides:
        return strides._replace(head=strides.head * sharing, position=strides.head)

    first, second, third = (
        mask._replace(strides=regrouped(mask.strides))
        for mask in (sizes.first_mask, sizes.second_mask, sizes.third_mask)
    )
    return sizes._replace(
        heads=sizes.heads // sharing,
        heads_in_group=1,
        queries=sharing,
        query=regrouped(sizes.query),
        result=regrouped(sizes.result),
        first_mask=first,
        second_mask=second,
        third_mask=third,
    )
