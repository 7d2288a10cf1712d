"""Views, copies, and operators that join, cut and pad. Every view reads its source through its first input."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, pairwise
from operator import mul

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call, Scalar, Size, scalar
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ir.types import DType, as_tensor
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.shapes import axis_in
from gkviewer.support.errors import IllTyped

TO_THE_END = 2**63 - 1
_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@converter(*["alias", "contiguous", "detach", "lift_fresh", "positive", "resolve_conj", "resolve_neg", "conj", "real"])
def unchanged(x: Expr) -> Expr:
    """A node that shows the file's operator, costs nothing, and is dropped by `constant-fold`."""
    if x.tensor.is_static:
        return ops.Reshape(x, shape=x.dims)
    return ops.Reshape(x, shape=[0] * x.rank, copy_zeros=True)


converter("clone", "lift_fresh_copy", "alias_copy", "detach_copy")(lambda x: ops.Identity(x))


@converter("to", "_to_copy", "type_as", ignores=["copy", "other"])
def _to(call: Call, x: Expr) -> Expr:
    if x.dtype is call.dtype:
        return x
    if x.dtype.is_narrow:
        x = ops.Widen(x, to=DType.F32)
    if not call.dtype.is_narrow:
        return converted(x, call.dtype)
    # Of the 8-bit floats, PyTorch saturates only this one.
    return ops.Narrow(x, to=call.dtype, saturate=call.dtype is DType.F8E4M3, rounding="nearest")


converter("view.dtype")(lambda call, x: ops.BitCast(x, source=x.dtype, to=call.dtype))


@converter("copy")
def _copy(call: Call, x: Expr, src: Scalar) -> Expr:
    source = scalar(src, x.dtype)
    if source.rank > x.rank:
        source = ops.Squeeze(source, axes=[*range(source.rank - x.rank)])
    return source if source.shape == x.shape else call.apply(ops.BroadcastTo, source, shape=call.sizes(x))


@converter("view.default", "_unsafe_view", "view_copy.default", "_reshape_alias", ignores=["stride"])
def _view(call: Call, x: Expr, size: Sequence[Size]) -> Expr:
    return call.apply(ops.Reshape, x, shape=call.result.dims if call.result.is_static else size)


converter("reshape")(lambda call, x, shape: _view(call, x, shape))
converter("view_as", "reshape_as")(lambda call, x, other: _view(call, x, call.sizes(other)))
converter("ravel")(lambda call, x: _view(call, x, [-1]))


@converter("flatten.using_ints")
def _flatten(call: Call, x: Expr, start_dim: int, end_dim: int) -> Expr:
    if x.rank == 0 or x.tensor.is_static:
        return ops.Reshape(x, shape=call.result.dims)
    sizes = call.sizes(x)
    return _view(call, x, [*sizes[:start_dim], -1, *sizes[axis_in(end_dim, x.rank) + 1 :]])


@converter("unflatten.int")
def _unflatten(call: Call, x: Expr, dim: int, sizes: Sequence[Size]) -> Expr:
    old = call.sizes(x)
    return _view(call, x, [*old[:dim], *sizes, *old[axis_in(dim, x.rank) + 1 :]])


@converter("resize")
def _resize(x: Expr, size: Sequence[int]) -> Expr:
    """Elements that it adds are undefined in PyTorch, and zero here."""
    flat = ops.Reshape(x, shape=[x.tensor.size])
    count = reduce(mul, size, 1)
    kept = _slice_axis(flat, 0, 0, count) if count <= x.tensor.size else ops.Pad(flat, pads=[0, count - x.tensor.size])
    return ops.Reshape(kept, shape=size)


converter("unsqueeze", "unsqueeze_copy")(lambda x, dim: ops.ExpandDims(x, axes=[dim]))


@converter("squeeze", "squeeze_copy")
def _squeeze(x: Expr, dim: int | Sequence[int] | None = None) -> Expr:
    """An axis whose size is not 1 stays. The exporter takes a dynamic size not to be 1."""
    asked = range(x.rank) if dim is None else [dim] if isinstance(dim, int) else dim
    axes = [axis for axis in asked if x.rank and x.shape[axis] == 1]
    return ops.Squeeze(x, axes=axes) if axes else x


@converter("permute", "permute_copy")
def permuted(x: Expr, dims: Sequence[int]) -> Expr:
    order = [axis_in(axis, x.rank) for axis in dims]
    return x if order == sorted(order) else ops.Transpose(x, perm=order)


@converter("transpose.int", "transpose_copy.int", "swapdims", "transpose_")
def swapped(x: Expr, dim0: int, dim1: int) -> Expr:
    order = list(range(x.rank))
    if order:
        order[dim0], order[dim1] = order[dim1], order[dim0]
    return permuted(x, order)


converter("swapaxes")(lambda x, axis0, axis1: swapped(x, axis0, axis1))
converter("t", "t_copy", "numpy_T", "matrix_H")(lambda x: permuted(x, range(x.rank)[::-1]))
converter("mT", "mH", "adjoint")(lambda x: swapped(x, -2, -1))


@converter("movedim", "moveaxis")
def moved(x: Expr, source: int | Sequence[int], destination: int | Sequence[int]) -> Expr:
    if x.rank == 0:
        return x
    sources, destinations = ([axes] if isinstance(axes, int) else axes for axes in (source, destination))
    origins = {to % x.rank: axis % x.rank for axis, to in zip(sources, destinations, strict=True)}
    rest = (axis for axis in range(x.rank) if axis not in origins.values())
    return permuted(x, [origins[place] if place in origins else next(rest) for place in range(x.rank)])


@converter("expand", "expand_copy", "broadcast_to")
def _expand(call: Call, x: Expr, size: Sequence[Size]) -> Expr:
    if x.shape == call.result.shape and None not in x.shape:
        return x
    return call.apply(ops.BroadcastTo, x, shape=[1 if each == -1 else each for each in size])


converter("expand_as")(lambda call, x, other: _expand(call, x, call.sizes(other)))
converter("repeat")(lambda call, x, repeats: call.apply(ops.Tile, x, repeats=repeats))
converter("tile")(lambda call, x, dims: call.apply(ops.Tile, x, repeats=dims))


def _broadcast_together(call: Call, tensors: Sequence[Expr]) -> list[Expr]:
    """A dynamic size is never 1, so the size of each axis is that of any tensor whose own is not."""
    sizes: list[Size] = [1] * max(x.rank for x in tensors)
    for x in tensors:
        for axis in range(-x.rank, 0):
            if x.shape[axis] != 1:
                sizes[axis] = call.size(x, axis)
    return [call.apply(ops.BroadcastTo, x, shape=sizes) for x in tensors]


converter("broadcast_tensors")(_broadcast_together)


@converter("meshgrid")
def _mesh(call: Call, tensors: Sequence[Expr], indexing: str = "ij") -> list[Expr]:
    axes = list(range(len(tensors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shapes = ([-1 if axis == own else 1 for axis in range(len(axes))] for own in axes)
    return _broadcast_together(call, [ops.Reshape(x, shape=shape) for x, shape in zip(tensors, shapes, strict=True)])


@converter("repeat_interleave.self_int", ignores=["output_size"])
def _repeat_each(call: Call, x: Expr, repeats: Size, dim: int | None) -> Expr:
    if dim is None:
        x = ops.Reshape(x, shape=[-1])
    axis = axis_in(dim or 0, x.rank)
    sizes = call.sizes(x)
    spread = call.apply(ops.BroadcastTo, ops.ExpandDims(x, axes=[axis + 1]), shape=[repeats, *sizes[axis + 1 :]])
    return _view(call, spread, [*sizes[:axis], sizes[axis] * repeats, *sizes[axis + 1 :]])


def _slice_axis(x: Expr, axis: int, start: int, end: int) -> Expr:
    return ops.Slice(x, starts=[start], ends=[end], axes=[axis])


@converter("slice.Tensor", "slice_copy.Tensor")
def sliced(call: Call, x: Expr, dim: int, start: Size | None, end: Size | None, step: Size = 1) -> Expr:
    starts = [0 if start is None else start]
    ends = [TO_THE_END if end is None else end]
    if (starts, ends, step) == ([0], [TO_THE_END], 1):
        return x
    return call.apply(ops.Slice, x, starts=starts, ends=ends, axes=[axis_in(dim, x.rank)], steps=[step])


@converter("narrow.default", "narrow_copy")
def _narrow(call: Call, x: Expr, dim: int, start: Size, length: Size) -> Expr:
    if isinstance(start, int) and start < 0:
        start = call.size(x, dim) + start
    return sliced(call, x, dim, start, start + length)


converter("select.int", "select_copy.int")(lambda x, dim, index: ops.Gather(x, scalar(index, DType.I64), axis=dim))
converter("unbind.int", "unbind_copy.int")(lambda x, dim: ops.Unstack(x, axis=dim))


@converter("split_with_sizes", "split_with_sizes_copy", "unsafe_split_with_sizes")
def _split_by_sizes(call: Call, x: Expr, split_sizes: Sequence[Size], dim: int) -> Expr:
    return call.apply(ops.Split, x, parts=len(split_sizes), axis=dim, sizes=split_sizes)


@converter("split", "split_copy", "unsafe_split")
def _split(call: Call, x: Expr, split_size: Size | list[Size], dim: int) -> Expr:
    if isinstance(split_size, list):
        return _split_by_sizes(call, x, split_size, dim)
    whole_parts = len(call.result_types) - 1
    return _split_by_sizes(call, x, [*[split_size] * whole_parts, call.size(x, dim) - split_size * whole_parts], dim)


@converter("chunk", "unsafe_chunk")
def _chunk(call: Call, x: Expr, chunks: int, dim: int) -> Expr:
    rounded_up = call.size(x, dim) + (chunks - 1)
    return _split(call, x, rounded_up / chunks if isinstance(rounded_up, Expr) else rounded_up // chunks, dim)


@converter("tensor_split.sections", "tensor_split.indices")
def _split_at(call: Call, x: Expr, dim: int, sections: int = 0, indices: Sequence[Size] = ()) -> Expr | list[Expr]:
    if sections:
        return _split_by_sizes(call, x, [as_tensor(type_).dims[dim] for type_ in call.result_types], dim)
    return [sliced(call, x, dim, start, end) for start, end in pairwise([None, *indices, None])]


@converter("diagonal.default", "diagonal_copy")
def _diagonal(x: Expr, offset: int, dim1: int, dim2: int) -> Expr:
    return ops.Diagonal(x, offset=offset, row_axis=dim1, column_axis=dim2)


@converter("unfold", "unfold_copy", lifts_scalars=True)
def _unfold(x: Expr, dimension: int, size: int, step: int) -> Expr:
    return ops.Unfold(x, axis=dimension, size=size, step=step)


@converter("as_strided", reads_storage=True)
def _as_strided(call: Call, x: Expr, size: Sequence[Size], stride: Sequence[Size], storage_offset: int) -> Expr:
    """x's axes are put in the order that they have in memory, which it must fill without gaps."""
    place = call.layout
    if not place.is_dense:
        raise IllTyped("of a tensor with gaps in its storage is not supported")
    offset = storage_offset - place.offset
    if offset and not x.tensor.is_static:
        raise IllTyped("with an offset into a tensor of dynamic size is not supported")
    return call.apply(ops.AsStrided, permuted(x, place.axes_in_memory), shape=size, strides=stride, offset=offset)


@converter("cat.default", "cat.out", "concat.default", "concatenate.default")
def _concatenate(call: Call, tensors: Sequence[Expr], dim: int) -> Expr:
    """An empty vector may be joined to a tensor of any rank."""
    parts = [converted(x, call.dtype) for x in tensors if x.shape != (0,)]
    return ops.Concat(*parts, axis=dim) if parts else constant(0, call.dtype, call.result.shape)


@converter("stack")
def _stack(call: Call, tensors: Sequence[Expr], dim: int) -> Expr:
    return ops.Stack(*(converted(x, call.dtype) for x in tensors), axis=dim)


def _with_rank(x: Expr, rank: int) -> Expr:
    return ops.ExpandDims(x, axes=[*range(rank - x.rank)]) if x.rank < rank else x


converter("vstack")(lambda call, tensors: _concatenate(call, [_with_rank(x, 2) for x in tensors], 0))
converter("hstack")(
    lambda call, tensors: _concatenate(call, [_with_rank(x, 1) for x in tensors], int(tensors[0].rank > 1))
)
converter("flip", lifts_scalars=True)(lambda x, dims: ops.Flip(x, axes=dims))


@converter("roll")
def _roll(call: Call, x: Expr, shifts: Sequence[Size], dims: Sequence[int]) -> Expr:
    if dims:
        return call.apply(ops.Roll, x, shifts=shifts, axes=dims)
    return _view(call, call.apply(ops.Roll, ops.Reshape(x, shape=[-1]), shifts=shifts, axes=[0]), call.sizes(x))


@converter("pad", "constant_pad_nd")
def padded(call: Call, x: Expr, pad: Sequence[Size], value: Scalar | None = None, mode: str = "constant") -> Expr:
    """PyTorch lists each axis's two amounts together, from the last axis on."""
    if not pad:
        return ops.Identity(x)
    if mode == "replicate" and any(isinstance(amount, int) and amount < 0 for amount in pad):
        # The edges are those of the whole tensor, even if they are then cut off.
        cuts = [min(amount, 0) if isinstance(amount, int) else 0 for amount in pad]
        grown = padded(call, x, [amount - cut for amount, cut in zip(pad, cuts, strict=True)], mode=mode)
        return padded(call, grown, cuts)
    fill = [scalar(value, x.dtype)] if value else []
    axes = [x.rank - 1 - number for number in range(len(pad) // 2)]
    return call.apply(ops.Pad, x, *fill, pads=[*pad[::2], *pad[1::2]], axes=axes, mode=_PAD_MODES[mode])


@converter("reflection_pad1d", "reflection_pad2d", "reflection_pad3d")
def _pad_by_reflection(call: Call, x: Expr, padding: Sequence[Size]) -> Expr:
    return padded(call, x, padding, mode="reflect")


@converter("replication_pad1d", "replication_pad2d", "replication_pad3d")
def _pad_by_replication(call: Call, x: Expr, padding: Sequence[Size]) -> Expr:
    return padded(call, x, padding, mode="replicate")


@converter("pixel_shuffle")
def _pixel_shuffle(call: Call, x: Expr, upscale_factor: int) -> Expr:
    images = x if x.rank == 4 else ops.Reshape(x, shape=[-1, *x.dims[-3:]])
    shuffled = ops.DepthToSpace(images, block=upscale_factor, channels_outer=True)
    return shuffled if x.rank == 4 else ops.Reshape(shuffled, shape=call.result.dims)


@converter("pixel_unshuffle")
def _pixel_unshuffle(call: Call, x: Expr, downscale_factor: int) -> Expr:
    images = x if x.rank == 4 else ops.Reshape(x, shape=[-1, *x.dims[-3:]])
    shuffled = ops.SpaceToDepth(images, block=downscale_factor, channels_outer=True)
    return shuffled if x.rank == 4 else ops.Reshape(shuffled, shape=call.result.dims)


@converter("channel_shuffle")
def _channel_shuffle(call: Call, x: Expr, groups: int) -> Expr:
    batch, _, *rest = sizes = call.sizes(x)
    grouped = call.apply(ops.Reshape, x, shape=[batch, groups, -1, *rest])
    return _view(call, swapped(grouped, 1, 2), sizes)


converter("fliplr")(lambda x: ops.Flip(x, axes=[1]))
converter("flipud")(lambda x: ops.Flip(x, axes=[0]))
converter("atleast_1d.default")(lambda x: _with_rank(x, 1))
converter("atleast_2d.default")(lambda x: _with_rank(x, 2))
converter("linalg_diagonal")(lambda A, offset, dim1, dim2: _diagonal(A, offset, dim1, dim2))


@converter("rot90")
def _rotate(x: Expr, k: int, dims: Sequence[int]) -> Expr:
    first, second = dims
    if k % 2 == 0:
        return ops.Flip(x, axes=dims if k % 4 else [])
    return swapped(ops.Flip(x, axes=[second if k % 4 == 1 else first]), first, second)


def _pad_gradient(mode: str, name: str) -> None:
    @converter(*(f"{name}_pad{rank}d_backward" for rank in (1, 2, 3)))
    def gradient(grad_output: Expr, x: Expr, padding: Sequence[int]) -> Expr:
        axes = [x.rank - 1 - number for number in range(len(padding) // 2)]
        return ops.PadGrad(grad_output, pads=[*padding[::2], *padding[1::2]], axes=axes, mode=mode)


_pad_gradient("reflect", "reflection")
_pad_gradient("edge", "replication")


@converter("as_strided_scatter")
def _as_strided_scatter(
    call: Call, x: Expr, src: Expr, size: Sequence[int], stride: Sequence[int], storage_offset: int | None
) -> Expr:
    if not call.layout.is_contiguous or call.layout.offset:
        raise IllTyped("is supported only for a contiguous tensor")
    places = ops.AsStrided(ops.Iota(size=x.tensor.size), shape=size, strides=stride, offset=storage_offset or 0)
    return ops.Reshape(ops.IndexPut(ops.Reshape(x, shape=[x.tensor.size]), src, places, axes=[0]), shape=x.dims)


@converter("block_diag")
def _block_diagonal(call: Call, tensors: Sequence[Expr]) -> Expr:
    blocks = [_with_rank(converted(x, call.dtype), 2) for x in tensors]
    edges = list(accumulate((call.size(block, 1) for block in blocks), initial=0))
    rows = (padded(call, block, [edges[at], edges[-1] - edges[at + 1]]) for at, block in enumerate(blocks))
    return ops.Concat(*rows, axis=0)
