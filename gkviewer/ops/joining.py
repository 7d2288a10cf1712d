"""Joining, cutting and padding tensors."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from gkviewer.ir import sizes as size_arithmetic
from gkviewer.ir.types import Dim, TensorType, TupleType, Type, as_tensor, compatible, may_be_equal
from gkviewer.ops.composite import composite
from gkviewer.ops.elementwise import Abs, Identity, Less, Maximum, Minimum, Mod, Select
from gkviewer.ops.indexing import Gather, clamped, inside, positions
from gkviewer.ops.layout import BroadcastTo, ExpandDims, Reshape, Slice, Squeeze
from gkviewer.ops.operator import ALL_INPUTS, FIRST_INPUT, Expr, constant
from gkviewer.ops.shapes import axes_in, axis_in, with_unknown_sizes
from gkviewer.support.errors import IllTyped

_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def _joined(*parts: Type, axis: int) -> Type:
    tensors = [as_tensor(part) for part in parts]
    axis = axis_in(axis, tensors[0].rank)
    shape: list[Dim] = []
    if len({(tensor.dtype, tensor.rank) for tensor in tensors}) > 1:
        raise IllTyped(f"cannot join {', '.join(map(str, tensors))}")
    for position, dims in enumerate(zip(*(tensor.shape for tensor in tensors), strict=True)):
        sizes = [dim for dim in dims if isinstance(dim, int)]
        if position == axis:
            shape.append(sum(sizes) if len(sizes) == len(dims) else size_arithmetic.total(*dims))
        elif all(may_be_equal(size, sizes[0]) for size in sizes):
            shape.append(sizes[0] if sizes else next(filter(None, dims), None))
        else:
            raise IllTyped(f"cannot join {', '.join(map(str, tensors))} along axis {axis}")
    return TensorType(tensors[0].dtype, tuple(shape))


@composite(
    "Concat",
    infer=_joined,
    numpy=lambda *parts, axis: np.concatenate(parts, axis),
    is_no_op=lambda x, axis: True,
    copied_inputs=ALL_INPUTS,
)
def Concat(*parts: Expr, axis: int) -> Expr:
    filled = [part for part in parts if part.dims[axis]] or [parts[0]]
    return _halves_joined(filled, axis_in(axis, parts[0].rank)) if len(filled) > 1 else Identity(filled[0])


def _halves_joined(parts: Sequence[Expr], axis: int) -> Expr:
    """Concatenates as a balanced tree of selections, so that an element passes through few of them."""
    if len(parts) == 1:
        return parts[0]
    first, second = (_halves_joined(half, axis) for half in (parts[: len(parts) // 2], parts[len(parts) // 2 :]))
    cut = first.dims[axis]
    size = first.dims[axis] + second.dims[axis]
    at = positions(size)
    in_first = Reshape(Less(at, cut), shape=[size, *[1] * (first.rank - 1 - axis)])
    return Select(
        in_first, Gather(first, Minimum(at, cut - 1), axis=axis), Gather(second, Maximum(at - cut, 0), axis=axis)
    )


def _split_partial_type(x: TensorType, *, parts: int, axis: Dim, sizes: Sequence[Dim] | None) -> Type:
    if not isinstance(axis, int) or len(sizes or ()) != parts:
        return TupleType((with_unknown_sizes(x, [axis]),) * parts)
    axis = axis_in(axis, x.rank)
    return TupleType(tuple(TensorType(x.dtype, (*x.shape[:axis], size, *x.shape[axis + 1 :])) for size in sizes or ()))


@composite("Split", partial_type=_split_partial_type, copied_inputs=FIRST_INPUT)
def Split(x: Expr, *, parts: int, axis: int = 0, sizes: Sequence[int] | None = None) -> tuple[Expr, ...]:
    """With no `sizes`, the parts are equal, but for a smaller last one."""
    total = x.shape[axis_in(axis, x.rank)]
    if not 0 < parts < 2**16:
        raise IllTyped(f"cannot make {parts} parts")
    if sizes is None:
        total = total if isinstance(total, int) else x.dims[axis]
        each = -(-total // parts)
        sizes = [*[each] * (parts - 1), total - each * (parts - 1)]
    if len(sizes) != parts or min(sizes) < 0 or not may_be_equal(sum(sizes), total):
        raise IllTyped(f"cannot cut {x.type} into {parts} parts of sizes {list(sizes)}")
    return tuple(Slice(x, starts=[a], ends=[b], axes=[axis]) for a, b in pairwise([0, *accumulate(sizes)]))


@composite("Stack", copied_inputs=ALL_INPUTS)
def Stack(*parts: Expr, axis: int = 0) -> Expr:
    """Joins tensors of one shape along a new axis."""
    if not all(compatible(part.type, parts[0].type) for part in parts):
        raise IllTyped(f"cannot stack {', '.join(str(part.type) for part in parts)}")
    layers = [ExpandDims(part, axes=[axis]) for part in parts]
    return _halves_joined(layers, axis_in(axis, layers[0].rank))


@composite("Unstack", copied_inputs=FIRST_INPUT)
def Unstack(x: Expr, *, axis: int = 0) -> tuple[Expr, ...]:
    """One tensor for each position along an axis, without that axis."""
    count = x.shape[axis_in(axis, x.rank)]
    if not isinstance(count, int) or not 0 < count < 2**16:
        raise IllTyped(f"cannot make {count} parts")
    return tuple(Squeeze(Slice(x, starts=[at], ends=[at + 1], axes=[axis]), axes=[axis]) for at in range(count))


def _padded_type(x: TensorType, *value: Type, pads: Sequence[Dim], axes: Sequence[Dim] | None, mode: str) -> Type:
    shape = list(x.shape)
    padded = range(x.rank) if axes is None else axes
    for axis, before, after in zip(padded, pads, pads[len(padded) :], strict=False):
        if not isinstance(axis, int):
            return with_unknown_sizes(x, None)
        shape[axis] = size_arithmetic.total(before, shape[axis], after)
    return TensorType(x.dtype, tuple(shape))


@composite("Pad", partial_type=_padded_type)
def Pad(x: Expr, *value: Expr, pads: Sequence[int], axes: Sequence[int] | None = None, mode: str = "constant") -> Expr:
    """`pads` has every axis's padding before, then every axis's after. A negative one cuts."""
    padded = range(x.rank) if axes is None else axes
    if len(pads) != 2 * len(axes_in(axes, x.rank)) or mode not in _PAD_MODES:
        raise IllTyped(f"cannot pad {x.type} by {list(pads)} in the mode {mode!r}")
    fill = Reshape(value[0], shape=[]) if value else constant(0, x.dtype)
    result = x
    for axis, before, after in zip(padded, pads, pads[len(padded) :], strict=False):
        axis = axis_in(axis, x.rank)
        if result.dims[axis] + before + after < 0:
            raise IllTyped(f"cannot cut more than all of {x.type}")
        if mode != "constant" and min(before, after) < 0:
            result = Slice(result, starts=[max(-before, 0)], ends=[result.dims[axis] + min(after, 0)], axes=[axis])
            before = max(before, 0)
            after = max(after, 0)
        if before or after:
            result = _padded(result, axis, before, after, mode, fill)
    return Identity(x) if result is x else result


def _padded(x: Expr, axis: int, before: int, after: int, mode: str, fill: Expr) -> Expr:
    size = x.dims[axis]
    length = size + before + after
    if size == 0 and mode == "constant":
        return BroadcastTo(fill, shape=[*x.dims[:axis], length, *x.dims[axis + 1 :]])
    at = positions(length, reach=2 * (size + abs(before) + abs(after))) - before
    if mode == "wrap":
        return Gather(x, Mod(at, size), axis=axis)
    if mode == "symmetric":
        folded = Mod(at, 2 * size)
        return Gather(x, Minimum(folded, 2 * size - 1 - folded), axis=axis)
    if mode == "reflect" and size > 1:
        return Gather(x, (size - 1) - Abs(Mod(at, 2 * size - 2) - (size - 1)), axis=axis)
    edged = Gather(x, clamped(at, size), axis=axis)
    if mode != "constant":
        return edged
    return Select(Reshape(inside(at, size), shape=[length, *[1] * (x.rank - 1 - axis)]), edged, fill)
