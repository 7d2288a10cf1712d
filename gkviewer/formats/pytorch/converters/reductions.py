"""Reductions, running totals, and sorting."""

from collections.abc import Sequence
from typing import TypeAlias

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call, Size
from gkviewer.formats.pytorch.converters.layout import sliced
from gkviewer.formats.pytorch.converters.pointwise import operand, wide
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.nn.layers import element_count
from gkviewer.ops.operator import Expr, Operator, constant
from gkviewer.support.errors import IllTyped

Dims: TypeAlias = int | Sequence[int] | None


def _axes(x: Expr, dim: Dims) -> Sequence[int] | None:
    """An empty list means all axes, as None does. A tensor of rank 0 may be reduced along 0 or -1."""
    if x.rank == 0:
        return None
    return [dim] if isinstance(dim, int) else dim or None


def _reduction(operator: Operator, *names: str) -> None:
    @converter(*names)
    def reduce(call: Call, x: Expr, dim: Dims = None, keepdim: bool = False) -> Expr:
        return operator(operand(call, converted(x, call.dtype)), axes=_axes(x, dim), keepdims=keepdim)


def _test(operator: Operator, name: str) -> None:
    @converter(name)
    def reduce(x: Expr, dim: Dims = None, keepdim: bool = False) -> Expr:
        """For these two, an empty list means no axis."""
        return operator(x, axes=[] if dim == [] else _axes(x, dim), keepdims=keepdim)


def _extremes(name: str, position_of: Operator, largest: bool) -> None:
    @converter(f"{name}.dim", lifts_scalars=True)
    def with_position(x: Expr, dim: int, keepdim: bool) -> Expr:
        return ops.Extreme(_as_numbers(x), axis=dim, largest=largest, keepdims=keepdim)

    @converter(f"arg{name}", lifts_scalars=True)
    def position(call: Call, x: Expr, dim: int | None, keepdim: bool) -> Expr:
        if dim is not None:
            return position_of(_as_numbers(x), axis=dim, keepdims=keepdim)
        return ops.Reshape(position_of(ops.Reshape(_as_numbers(x), shape=[-1])), shape=call.result.dims)

    @converter(f"cum{name}.default", lifts_scalars=True)
    def running(x: Expr, dim: int) -> Expr:
        return ops.CumExtreme(_as_numbers(x), axis=dim, largest=largest)


def _as_numbers(x: Expr) -> Expr:
    return converted(x, DType.U8) if x.dtype is DType.BOOL else x


_reduction(ops.ReduceSum, "sum")
_reduction(ops.ReduceProd, "prod")
_reduction(ops.ReduceMean, "mean")
_reduction(ops.ReduceMax, "amax", "max.default", "_foreach_max")
_reduction(ops.ReduceMin, "amin", "min.default")
_reduction(ops.ReduceLogSumExp, "logsumexp", "special_logsumexp")
_test(ops.ReduceAny, "any")
_test(ops.ReduceAll, "all")
_extremes("max", ops.ArgMax, largest=True)
_extremes("min", ops.ArgMin, largest=False)


@converter("aminmax")
def _both_extremes(x: Expr, dim: int | None, keepdim: bool) -> list[Expr]:
    return [operator(x, axes=_axes(x, dim), keepdims=keepdim) for operator in (ops.ReduceMin, ops.ReduceMax)]


@converter("count_nonzero")
def _count_nonzero(x: Expr, dim: Dims) -> Expr:
    return ops.ReduceSum(converted(converted(x, DType.BOOL), DType.I64), axes=_axes(x, dim))


def _spread(name: str, takes_root: bool) -> None:
    @converter(name, f"{name}_mean")
    def spread(
        call: Call,
        x: Expr,
        dim: Dims = None,
        unbiased: bool = True,
        correction: float | None = None,
        keepdim: bool = False,
    ) -> list[Expr]:
        x = wide(call, x)
        axes = _axes(x, dim)
        centred = x - ops.ReduceMean(x, axes=axes, keepdims=True)
        freedom = element_count(x, axes, keepdim) - (int(unbiased) if correction is None else correction)
        divisor = ops.Maximum(freedom, 0) if isinstance(freedom, Expr) else max(freedom, 0)
        variance = ops.ReduceSumSquare(centred, axes=axes, keepdims=keepdim) / divisor
        return [ops.Sqrt(variance) if takes_root else variance, ops.ReduceMean(x, axes=axes, keepdims=keepdim)]


_spread("var", takes_root=False)
_spread("std", takes_root=True)


@converter("linalg_vector_norm", "_foreach_norm", casts=True)
def _vector_norm(x: Expr, ord: float, dim: Dims = None, keepdim: bool = False) -> Expr:
    return ops.LpNorm(x, p=float(ord), axes=_axes(x, dim), keepdims=keepdim)


@converter("norm", casts=True)
def _norm(x: Expr, p: float | None, dim: Dims = None, keepdim: bool = False) -> Expr:
    return _vector_norm(x, 2 if p is None else p, dim, keepdim)


def _running(operator: Operator, name: str) -> None:
    @converter(f"{name}.default", f"{name}.out", lifts_scalars=True)
    def accumulate(call: Call, x: Expr, dim: int) -> Expr:
        return operator(wide(call, converted(x, call.dtype)), axis=dim)


_running(ops.CumSum, "cumsum")
_running(ops.CumProd, "cumprod")
_running(ops.CumLogSumExp, "logcumsumexp")


@converter("diff")
def _differences(call: Call, x: Expr, n: int, dim: int, prepend: Expr | None, append: Expr | None) -> Expr:
    parts = [converted(part, call.dtype) for part in (prepend, x, append) if part]
    result = ops.Concat(*parts, axis=dim) if len(parts) > 1 and n else x
    subtract = ops.Xor if call.dtype is DType.BOOL else ops.Sub
    size = result.shape[dim]
    for _ in range(min(n, size if isinstance(size, int) else n, 1000)):
        result = subtract(sliced(call, result, dim, 1, None), sliced(call, result, dim, 0, -1))
    return result


@converter("sort.default", "sort.stable", lifts_scalars=True, ignores=["stable"])
def _sort(x: Expr, dim: int, descending: bool) -> Expr:
    return ops.Sort(_as_numbers(x), axis=dim, descending=descending)


@converter("argsort", lifts_scalars=True, ignores=["stable"])
def _order(x: Expr, dim: int, descending: bool) -> Expr:
    return ops.TupleGetItem(_sort(x, dim, descending), index=1)


@converter("topk", lifts_scalars=True, ignores=["sorted"])
def _top(call: Call, x: Expr, k: Size, dim: int, largest: bool) -> Expr:
    return call.apply(ops.TopK, x, k=k, axis=dim, largest=largest)


converter("median.default")(lambda x: ops.TupleGetItem(ops.Median(ops.Reshape(x, shape=[-1])), index=0))


@converter("searchsorted.Tensor", ignores=["out_int32"])
def _search(sorted_sequence: Expr, x: Expr, right: bool, side: str | None) -> Expr:
    return ops.SearchSorted(sorted_sequence, x, right=right or side == "right")


@converter("bucketize.Tensor", ignores=["out_int32"], lifts_scalars=True)
def _bucketize(x: Expr, boundaries: Expr, right: bool) -> Expr:
    return ops.SearchSorted(boundaries, x, right=right)


@converter("histc")
def _histogram(x: Expr, bins: int, min: float, max: float) -> Expr:
    values = x if x.dtype.is_float else converted(x, DType.F64)
    return ops.Histogram(values, bins=bins, low=min, high=max, dtype=DType.I64)


@converter("cdist", "_cdist_forward", ignores=["compute_mode"], casts=True)
def _distances(x1: Expr, x2: Expr, p: float) -> Expr:
    return ops.Cdist(x1, x2, p=p)


@converter("pdist", "_pdist_forward", casts=True)
def _pairwise_distances(call: Call, x: Expr, p: float) -> Expr:
    return call.filled([0], 0, x.dtype) if call.result.shape == (0,) else ops.Pdist(x, p=p)


@converter("cosine_similarity", casts=True)
def _cosine_similarity(x1: Expr, x2: Expr, dim: int, eps: float) -> Expr:
    first = x1 + ops.ZerosLike(x2) if x1.shape != x2.shape else x1
    second = x2 + ops.ZerosLike(x1) if x1.shape != x2.shape else x2
    units = [x / ops.LpNorm(x, axes=_axes(x, dim), keepdims=True, floor=eps) for x in (first, second)]
    return ops.ReduceSum(units[0] * units[1], axes=_axes(first, dim))


converter("dist", casts=True)(lambda x, other, p: _vector_norm(x - other, p))
converter("pairwise_distance", casts=True)(lambda x1, x2, p, eps, keepdim: _vector_norm(x1 - x2 + eps, p, -1, keepdim))
converter("median.dim", lifts_scalars=True)(lambda x, dim, keepdim: ops.Median(x, axis=dim, keepdims=keepdim))
converter("renorm")(lambda x, p, dim, maxnorm: ops.Renorm(x, p=p, axis=dim, limit=maxnorm))


@converter("linalg_norm.default", casts=True)
def _norm_of_vectors(x: Expr, ord: float | None, dim: Sequence[int] | None, keepdim: bool) -> Expr:
    if ord is not None and (len(dim) if dim else x.rank) > 1:
        raise IllTyped("of a matrix is supported only as Frobenius's norm")
    return _norm(x, ord, dim, keepdim)


@converter("linalg_matrix_norm.str_ord", casts=True)
def _norm_of_matrices(x: Expr, ord: str, dim: Sequence[int], keepdim: bool) -> Expr:
    if ord != "fro":
        raise IllTyped("is supported only as Frobenius's norm")
    return _vector_norm(x, 2, dim, keepdim)


@converter("nansum")
def _sum_of_numbers(call: Call, x: Expr, dim: Dims, keepdim: bool) -> Expr:
    numbers = ops.Select(ops.IsNaN(x), 0, x) if x.dtype.is_float else x
    return ops.ReduceSum(operand(call, numbers), axes=_axes(x, dim), keepdims=keepdim)


@converter("nanmean")
def _mean_of_numbers(call: Call, x: Expr, dim: Dims, keepdim: bool) -> Expr:
    return _sum_of_numbers(call, x, dim, keepdim) / _sum_of_numbers(call, ops.Equal(x, x), dim, keepdim)


@converter("kthvalue.default", lifts_scalars=True)
def _kth_smallest(x: Expr, k: int, dim: int, keepdim: bool) -> list[Expr]:
    both = ops.Sort(x, axis=dim)
    place = constant(k - 1, DType.I64, (1,) if keepdim else ())
    return [ops.Gather(ops.TupleGetItem(both, index=index), place, axis=dim) for index in (0, 1)]
