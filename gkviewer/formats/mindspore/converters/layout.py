"""Reshaping, transposing, joining, cutting and padding."""

from collections.abc import Sequence
from typing import Any

from gkviewer import ops
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters.registry import converter, namesakes, same_as
from gkviewer.formats.mindspore.converters.scalars import shape_of, vector_of
from gkviewer.formats.mindspore.signatures import Sizes
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, constant
from gkviewer.support.errors import IllTyped

_AS_STATED = (-2,)
"""The shape of a Reshape whose input for it the back end has dropped."""

namesakes("Flatten")
same_as(ops.FlattenAxes, "FlattenExt")
same_as(ops.Transpose, "Transpose TransposeView")
same_as(ops.Unstack, "Unstack UnstackExtView")
same_as(ops.ExpandDims, "ExpandDims ExpandDimsView", axes="axis")
same_as(ops.Flip, "ReverseV2", axes="axis")
same_as(ops.Roll, "Roll", shifts="shift", axes="axis")
same_as(ops.ReverseSequence, "ReverseSequence", time_axis="seq_dim", batch_axis="batch_dim")
namesakes("PadAkg UnPadAkg")
same_as(ops.SpaceToDepth, "SpaceToDepth", block="block_size")
same_as(ops.DepthToSpace, "DepthToSpace", block="block_size")
same_as(ops.SpaceToBatch, "SpaceToBatchND", blocks="block_shape", pads="paddings")
same_as(ops.BatchToSpace, "BatchToSpaceND", blocks="block_shape")
same_as(ops.Tile, "Tile", repeats="multiples")


@converter("Reshape View")
def _reshape(x: Expr, shape: Sizes = _AS_STATED, *, node: NodeContext) -> Expr:
    return node.call(ops.Reshape, x, shape=node.result.dims if shape is _AS_STATED else shape)


@converter("ViewAs")
def _view_as(x: Expr, other: Expr, *, node: NodeContext) -> Expr:
    return node.call(ops.Reshape, x, shape=shape_of(other))


@converter("TransposeExt TransposeExtView")
def _swap_axes(x: Expr, dim0: int, dim1: int) -> Expr:
    perm = list(range(x.rank))
    perm[dim0], perm[dim1] = perm[dim1], perm[dim0]
    return ops.Transpose(x, perm=perm)


@converter("Squeeze")
def _squeeze(x: Expr, axis: tuple[int, ...] = ()) -> Expr:
    return ops.Squeeze(x, axes=axis or None)


@converter("BroadcastTo BroadcastToView")
def _broadcast_to(x: Expr, shape: Sizes, *, node: NodeContext) -> Expr:
    """A size of -1 keeps the input's."""
    if isinstance(shape, Expr):
        sizes = shape if shape.op == "Shape" else ops.Select(ops.Equal(shape, -1), constant(1, DType.I64), shape)
        return node.call(ops.BroadcastTo, x, shape=sizes)
    return ops.BroadcastTo(x, shape=[1 if size == -1 else size for size in shape])


@converter("Concat")
def _concat(parts: list[Expr], axis: int = 0) -> Expr:
    return ops.Concat(*parts, axis=axis)


@converter("Stack StackExt")
def _stack(parts: list[Expr], axis: int = 0) -> Expr:
    return ops.Stack(*parts, axis=axis)


@converter("Split")
def _split(x: Expr, axis: int = 0, output_num: int = 1) -> Expr:
    return ops.Split(x, axis=axis, parts=output_num)


@converter("SplitWithSize SplitWithSizeView")
def _split_with_size(x: Expr, split_size: tuple[int, ...], dim: int = 0) -> Expr:
    return ops.Split(x, axis=dim, parts=len(split_size), sizes=split_size)


@converter("SplitTensor SplitTensorView")
def _split_by_size(x: Expr, split_size: int, dim: int = 0) -> Expr:
    """The last part may be smaller."""
    whole, rest = divmod(_size_of(x, dim), split_size)
    if whole >= 2**16:
        raise IllTyped(f"cannot make {whole:,} parts")
    return _split_with_size(x, (split_size,) * whole + ((rest,) if rest else ()), dim)


@converter("Chunk ChunkView")
def _chunk(x: Expr, chunks: int, dim: int = 0) -> Expr:
    return _split_by_size(x, -(-_size_of(x, dim) // chunks), dim)


def _size_of(x: Expr, axis: int) -> int:
    size = x.shape[axis]
    if not isinstance(size, int):
        raise IllTyped("along an axis of open size is not supported")
    return size


@converter("Meshgrid")
def _meshgrid(vectors: list[Expr], indexing: str | int = "xy") -> tuple[Expr, ...]:
    axes = list(range(len(vectors)))
    if indexing in ("xy", 1) and len(axes) > 1:
        axes[:2] = 1, 0
    shape = [vectors[axis].tensor.size for axis in axes]
    columns = (ops.Reshape(x, shape=[-1, *[1] * (len(axes) - 1 - axis)]) for x, axis in zip(vectors, axes, strict=True))
    return tuple(ops.BroadcastTo(column, shape=shape) for column in columns)


_PAD_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "edge": "edge",
    "circular": "wrap",
    "symmetric": "symmetric",
}


def _pads(pairs: Sequence[Sequence[int]], axes: Sequence[int]) -> dict[str, Any]:
    """Pad's attributes, from the amounts before and after each of these axes."""
    return {"pads": [*(before for before, _ in pairs), *(after for _, after in pairs)], "axes": list(axes)}


def _pads_from_last_axis(paddings: Sizes, are_paired: bool) -> dict[str, Any]:
    count = paddings.tensor.size if isinstance(paddings, Expr) else len(paddings)
    order = (*range(0, count, 2), *range(1, count, 2)) if are_paired else tuple(range(count))
    pads = ops.Gather(paddings, vector_of(order)) if isinstance(paddings, Expr) else [paddings[at] for at in order]
    return {"pads": pads, "axes": list(range(-1, -1 - count // 2, -1))}


@converter("PadV3 ConstantPadND")
def _pad_v3(
    x: Expr,
    paddings: Sizes,
    value: Expr | None,
    *,
    mode: str = "constant",
    paddings_contiguous: bool = True,
    node: NodeContext,
) -> Expr:
    fill = [converted(value, x.dtype)] if value and mode == "constant" else []
    return node.call(ops.Pad, x, *fill, **_pads_from_last_axis(paddings, paddings_contiguous), mode=_PAD_MODES[mode])


@converter("PadV3Grad")
def _pad_v3_grad(dy: Expr, paddings: tuple[int, ...], *, mode: str, paddings_contiguous: bool = True) -> Expr:
    return ops.PadGrad(dy, **_pads_from_last_axis(paddings, paddings_contiguous), mode=_PAD_MODES[mode])


@converter("Pad MirrorPad")
def _pad(x: Expr, paddings: tuple[tuple[int, int], ...], *, mode: str = "constant") -> Expr:
    return ops.Pad(x, **_pads(paddings, range(x.rank)), mode=_PAD_MODES[mode.lower()])


@converter("MirrorPadGrad")
def _mirror_pad_grad(dy: Expr, paddings: tuple[tuple[int, int], ...], *, mode: str) -> Expr:
    return ops.PadGrad(dy, **_pads(paddings, range(dy.rank)), mode=_PAD_MODES[mode.lower()])
