"""Reading and writing by indices and masks."""

from collections.abc import Sequence
from functools import reduce as folded

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call, Scalar, Size, scalar
from gkviewer.formats.pytorch.converters.layout import TO_THE_END, moved
from gkviewer.formats.pytorch.converters.pointwise import truth
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.reductions import extremes
from gkviewer.support.errors import IllTyped

_RENORM_EPSILON = 1e-7
_REDUCTIONS = {
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "mul",
    "prod": "mul",
    "amax": "max",
    "amin": "min",
}


def _count_of(mask: Expr) -> Expr:
    return ops.ReduceSum(converted(mask, DType.I64))


def _as_vector(index: Expr) -> Expr:
    return index if index.rank else ops.Reshape(index, shape=[1])


converter("embedding", ignores=["padding_idx", "scale_grad_by_freq"])(
    lambda weight, indices: ops.Gather(weight, indices)
)
converter("index_select", lifts_scalars=True)(lambda x, dim, index: ops.Gather(x, _as_vector(index), axis=dim))
converter("take")(lambda x, index: ops.Gather(ops.Reshape(x, shape=[-1]), index))
converter("tril")(lambda x, diagonal: ops.Trilu(x, scalar(diagonal, DType.I64), upper=False))
converter("triu")(lambda x, diagonal: ops.Trilu(x, scalar(diagonal, DType.I64), upper=True))


@converter("masked_scatter")
def _masked_scatter(call: Call, x: Expr, mask: Expr, source: Expr) -> Expr:
    whole = x if x.shape == call.result.shape else call.apply(ops.BroadcastTo, x, shape=call.sizes(mask))
    return ops.MaskedScatter(whole, mask, source)


@converter("gather", lifts_scalars=True)
def _gather(call: Call, x: Expr, dim: int, index: Expr) -> Expr:
    if 0 in index.shape:
        return call.filled(call.sizes(index), 0, x.dtype)
    found = ops.GatherElements(x, _as_vector(index), axis=dim)
    return found if index.rank else ops.Reshape(found, shape=[])


@converter("take_along_dim")
def _take_along(call: Call, x: Expr, indices: Expr, dim: int | None) -> Expr:
    if dim is None:
        return ops.Gather(ops.Reshape(x, shape=[-1]), ops.Reshape(indices, shape=[-1]))
    tensors = []
    for tensor, other in ((x, indices), (indices, x)):
        sizes = call.sizes(other)
        sizes[dim] = 1
        tensors.append(call.apply(ops.BroadcastTo, tensor, shape=sizes))
    return ops.GatherElements(*tensors, axis=dim)


@converter("nonzero", "argwhere")
def _nonzero(call: Call, x: Expr) -> Expr:
    mask = truth(x)
    if x.rank == 0:
        return call.filled([_count_of(mask), 0], 0, DType.I64)
    return call.apply(ops.NonZero, mask, count=_count_of(mask))


@converter("nonzero_numpy", "where.default")
def _nonzero_by_axis(call: Call, x: Expr | None = None, condition: Expr | None = None) -> list[Expr]:
    mask = x or condition
    assert mask is not None
    places = _nonzero(call, _as_vector(mask))
    return [ops.Gather(places, constant(axis, DType.I64), axis=1) for axis in range(max(mask.rank, 1))]


@converter("masked_select")
def _masked_select(call: Call, x: Expr, mask: Expr) -> Expr:
    whole = mask if mask.shape == x.shape else call.apply(ops.BroadcastTo, mask, shape=call.sizes(x))
    return call.apply(ops.MaskedSelect, x, whole, count=_count_of(whole))


def _is_mask(index: Expr) -> bool:
    return index.dtype in (DType.BOOL, DType.U8)


def _by_axis(call: Call, indices: Sequence[Expr | None]) -> dict[int, Expr]:
    """The integer indices of each indexed axis. A mask gives those of as many axes as it has."""
    spelled: list[Expr | None] = []
    for index in indices:
        if index and _is_mask(index) and index.rank == 0:
            raise IllTyped("with a mask of rank 0 is not supported")
        spelled += _nonzero_by_axis(call, index) if index and _is_mask(index) else [index]
    return {axis: index for axis, index in enumerate(spelled) if index}


@converter("index.Tensor", "_unsafe_index.Tensor")
def _index(call: Call, x: Expr, indices: Sequence[Expr | None]) -> Expr:
    by_axis = _by_axis(call, indices)
    if len(by_axis) > 1:
        return ops.Index(x, *by_axis.values(), axes=list(by_axis))
    ((axis, index),) = by_axis.items()
    return ops.Gather(x, index, axis=axis)


@converter("index_put", "_unsafe_index_put", "_index_put_impl", ignores=["unsafe"])
def _index_put(call: Call, x: Expr, indices: Sequence[Expr | None], values: Expr, accumulate: bool) -> Expr:
    given = [(axis, index) for axis, index in enumerate(indices) if index]
    first_axis, first = given[0]
    if len(given) == 1 and _is_mask(first) and all(size == 1 for size in values.shape) and not accumulate:
        trailing = x.rank - first_axis - first.rank
        mask = ops.ExpandDims(first, axes=[*range(-trailing, 0)]) if trailing else first
        return ops.Select(truth(mask), converted(ops.Reshape(values, shape=[]), x.dtype), x)
    by_axis = _by_axis(call, indices)
    table = _addable(x) if accumulate else x
    return ops.IndexPut(table, values, *by_axis.values(), axes=list(by_axis), reduction="add" if accumulate else "none")


def _addable(x: Expr) -> Expr:
    return converted(x, DType.I32 if x.dtype is DType.BOOL else x.dtype.widened)


@converter("scatter", lifts_scalars=True)
def _scatter(
    x: Expr, dim: int, index: Expr, src: Expr | None = None, value: Scalar = 0, reduce: str | None = None
) -> Expr:
    if 0 in index.shape:
        return ops.Identity(x)
    source = src or scalar(value, x.dtype)
    if reduce is None:
        return ops.ScatterAlong(x, _as_vector(index), source, axis=dim)
    return ops.ScatterAlong(_addable(x), _as_vector(index), source, axis=dim, reduction=_REDUCTIONS[reduce])


converter("scatter_add", lifts_scalars=True)(lambda x, dim, index, src: _scatter(x, dim, index, src, reduce="add"))


@converter("scatter_reduce", lifts_scalars=True)
def _scatter_reduce(call: Call, x: Expr, dim: int, index: Expr, src: Expr, reduce: str, include_self: bool) -> Expr:
    start = _addable(x)
    if not include_self:
        lowest, highest = extremes(start.dtype)
        start = _scatter(start, dim, index, value={"prod": 1, "amax": lowest, "amin": highest}.get(reduce, 0))
    combined = _scatter(start, dim, index, src, reduce=reduce)
    if reduce != "mean":
        return combined
    own = call.filled(call.sizes(x), int(include_self), combined.dtype)
    counts = ops.Maximum(_scatter(own, dim, index, value=1, reduce="add"), 1)
    return combined / counts if combined.dtype.is_float else ops.FloorDiv(combined, counts)


@converter("index_add", lifts_scalars=True)
def _index_add(x: Expr, dim: int, index: Expr, source: Expr, alpha: Scalar) -> Expr:
    updates = _addable(source)
    scaled = updates if alpha == 1 else updates * scalar(alpha, updates.dtype)
    return ops.ScatterSlices(_addable(x), _as_vector(index), scaled, axis=dim, reduction="add")


@converter("index_copy", lifts_scalars=True)
def _index_copy(x: Expr, dim: int, index: Expr, source: Expr) -> Expr:
    return ops.ScatterSlices(x, _as_vector(index), source, axis=dim)


@converter("index_fill", lifts_scalars=True)
def _index_fill(x: Expr, dim: int, index: Expr, value: Scalar) -> Expr:
    return _index_copy(x, dim, index, scalar(value, x.dtype))


@converter("slice_scatter")
def _slice_scatter(call: Call, x: Expr, src: Expr, dim: int, start: Size | None, end: Size | None, step: Size) -> Expr:
    bounds = {"start": 0 if start is None else start, "end": TO_THE_END if end is None else end, "step": step}
    return call.apply(ops.SliceScatter, x, converted(src, x.dtype), axis=dim, **bounds)


@converter("select_scatter")
def _select_scatter(x: Expr, src: Expr, dim: int, index: Size) -> Expr:
    return ops.SelectScatter(x, converted(src, x.dtype), scalar(index, DType.I64), axis=dim)


@converter("slice_backward")
def _slice_gradient(
    call: Call, grad_output: Expr, input_sizes: Sequence[Size], dim: int, start: Size, end: Size, step: Size
) -> Expr:
    return _slice_scatter(call, call.filled(input_sizes, 0, call.dtype), grad_output, dim, start, end, step)


@converter("select_backward")
def _select_gradient(call: Call, grad_output: Expr, input_sizes: Sequence[Size], dim: int, index: Size) -> Expr:
    return _select_scatter(call.filled(input_sizes, 0, call.dtype), grad_output, dim, index)


@converter("diagonal_scatter")
def _diagonal_scatter(x: Expr, src: Expr, offset: int, dim1: int, dim2: int) -> Expr:
    changed = ops.SetDiagonal(moved(x, [dim1, dim2], [-2, -1]), src, offset=offset)
    return moved(changed, [-2, -1], [dim1, dim2])


@converter("diag_embed")
def _diagonal_matrix(x: Expr, offset: int, dim1: int, dim2: int) -> Expr:
    return moved(ops.DiagonalMatrix(x, offset=offset), [-2, -1], [dim1, dim2])


@converter("diag")
def _diag(x: Expr, diagonal: int) -> Expr:
    return (ops.DiagonalMatrix if x.rank == 1 else ops.Diagonal)(x, offset=diagonal)


@converter("one_hot")
def _one_hot(call: Call, x: Expr, num_classes: int) -> Expr:
    depth = num_classes if num_classes >= 0 else ops.ReduceMax(x) + 1
    return call.apply(ops.OneHot, x, constant(1, DType.I64), constant(0, DType.I64), depth=depth)


@converter("embedding_dense_backward", "embedding_backward")
def _embedding_gradient(
    indices: Expr,
    num_weights: int,
    padding_idx: int,
    scale_grad_by_freq: bool,
    grad_output: Expr | None = None,
    grad: Expr | None = None,
) -> Expr:
    rows = grad_output or grad
    assert rows is not None
    ids = ops.Select(ops.Equal(indices, padding_idx), -1, indices) if padding_idx >= 0 else indices
    sums = ops.SegmentSum(rows, ids, segments=num_weights)
    if not scale_grad_by_freq:
        return sums
    return sums / ops.Maximum(ops.SegmentSum(ops.OnesLike(rows), ids, segments=num_weights), 1)


@converter("embedding_bag", "_embedding_bag", "_embedding_bag_forward_only", ignores=["scale_grad_by_freq"])
def _embedding_bag(
    weight: Expr,
    indices: Expr,
    offsets: Expr,
    mode: int,
    per_sample_weights: Expr | None,
    include_last_offset: bool,
    padding_idx: int | None = None,
) -> list[Expr | None]:
    """Its other three results are bookkeeping for its gradient, and differ from device to device."""
    operands = filter(None, (weight, indices, offsets, per_sample_weights))
    skipped = -1 if padding_idx is None else padding_idx
    bags = ops.EmbeddingBag(
        *operands, mode=("sum", "mean", "max")[mode], ends_last=include_last_offset, skipped=skipped
    )
    return [bags, None, None, None]


@converter("repeat_interleave.Tensor", ignores=["output_size"])
def _owners(call: Call, repeats: Expr, axis: int = 0) -> Expr:
    """Each position, as often as `repeats` says."""
    counts = converted(repeats, DType.I64)
    total = call.result.shape[axis]
    limit = total if isinstance(total, int) else ops.ReduceSum(counts)
    places = call.apply(ops.Range, start=0, limit=limit, delta=1, dtype=DType.I64)
    return ops.SearchSorted(ops.CumSum(counts, axis=0), places, right=True)


@converter("repeat_interleave.self_Tensor", ignores=["output_size"])
def _repeat_each_its_own(call: Call, x: Expr, repeats: Expr, dim: int | None) -> Expr:
    table = ops.Reshape(x, shape=[-1]) if dim is None else x
    axis = dim or 0
    counts = call.apply(ops.BroadcastTo, repeats, shape=[call.size(table, axis)])
    return ops.Gather(table, _owners(call, counts, axis), axis=axis)


@converter("bincount")
def _count_each(call: Call, x: Expr, weights: Expr | None, minlength: Size) -> Expr:
    ids = converted(x, DType.I64)
    size = ops.Maximum(ops.Maximum(ops.ReduceMax(ids), -1) + 1, minlength)
    terms = converted(weights, call.dtype) if weights else ops.OnesLike(ids)
    return ops.IndexPut(call.filled([size], 0, call.dtype), terms, ids, axes=[0], reduction="add")


def _triangle_places(name: str, upper: bool) -> None:
    @converter(name)
    def places(call: Call, row: int, col: int, offset: int) -> Expr:
        mask = ops.Trilu(constant(True, DType.BOOL, (row, col)), constant(offset, DType.I64), upper=upper)
        return ops.Transpose(ops.NonZero(mask, count=call.result.dims[1]))


_triangle_places("tril_indices", upper=False)
_triangle_places("triu_indices", upper=True)


@converter("fill_diagonal_")
def _fill_diagonal(call: Call, x: Expr, fill_value: Scalar) -> Expr:
    """Sets the elements whose indices are all equal."""
    counts = (call.apply(ops.Range, start=0, limit=size, delta=1, dtype=DType.I64) for size in call.sizes(x))
    first, *others = (ops.Reshape(count, shape=[-1, *[1] * (x.rank - 1 - axis)]) for axis, count in enumerate(counts))
    on_diagonal = folded(ops.And, (ops.Equal(first, other) for other in others))
    return ops.Select(on_diagonal, scalar(fill_value, x.dtype), x)


@converter("embedding_renorm")
def _limit_rows(x: Expr, indices: Expr, max_norm: float, norm_type: float) -> Expr:
    """Shortens those of the indexed rows that are longer than `max_norm`."""
    ids = ops.Reshape(indices, shape=[-1])
    rows = ops.Gather(x, ids)
    lengths = ops.LpNorm(rows, p=float(norm_type), axes=[1], keepdims=True)
    limited = ops.Select(ops.Greater(lengths, max_norm), rows * (max_norm / (lengths + _RENORM_EPSILON)), rows)
    return ops.ScatterSlices(x, ids, limited, axis=0)
