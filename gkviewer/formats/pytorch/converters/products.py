"""Matrix products, and a little linear algebra."""

from collections.abc import Sequence
from string import ascii_letters, ascii_lowercase

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call
from gkviewer.formats.pytorch.converters.pointwise import operand
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr
from gkviewer.support.errors import IllTyped

converter("mm", "bmm", casts=True)(lambda x, mat2: ops.MatMul(x, mat2))
converter("matmul", "linalg_matmul", "vdot", casts=True)(lambda x, other: ops.MatMul(x, other))
converter("mv", casts=True)(lambda x, vec: ops.MatMul(x, vec))
converter("dot", casts=True)(lambda x, tensor: ops.MatMul(x, tensor))
converter("_int_mm")(lambda x, mat2: ops.MatMul(converted(x, DType.I32), converted(mat2, DType.I32)))
converter("outer", "ger")(lambda call, x, vec2: ops.ExpandDims(operand(call, x), axes=[1]) * operand(call, vec2))
converter("trace")(lambda call, x: ops.Trace(converted(x, call.dtype)))
converter("linalg_cross")(lambda x, other, dim: ops.Cross(x, other, axis=dim))
converter("inverse")(lambda x: ops.MatrixInverse(x))
converter("linalg_inv")(lambda A: ops.MatrixInverse(A))
converter("linalg_det")(lambda A: ops.Determinant(A))


@converter("linear", casts=True)
def linear(x: Expr, weight: Expr, bias: Expr | None) -> Expr:
    if bias and weight.rank == 2:
        return ops.Gemm(x, weight, bias, transpose_b=True)
    product = ops.MatMul(x, weight, transpose_b=weight.rank == 2)
    return product + bias if bias else product


@converter("addmm", casts=True)
def _add_product(x: Expr, mat1: Expr, mat2: Expr, beta: float, alpha: float) -> Expr:
    if not x.dtype.is_float:
        return _add_products(x, mat1, mat2, beta, alpha)
    return ops.Gemm(mat1, mat2, x, alpha=float(alpha), beta=float(beta))


@converter("baddbmm", casts=True)
def _add_products(x: Expr, batch1: Expr, batch2: Expr, beta: float, alpha: float) -> Expr:
    if not x.dtype.is_float:
        alpha, beta = int(alpha), int(beta)
    return ops.AddMatMul(x, batch1, batch2, alpha=alpha, beta=beta)


converter("addmv", casts=True)(lambda x, mat, vec, beta, alpha: _add_products(x, mat, vec, beta, alpha))


@converter("einsum", ignores=["path"])
def _einsum(call: Call, equation: str, tensors: Sequence[Expr]) -> Expr:
    return ops.Einsum(*(converted(x, call.dtype) for x in tensors), equation=equation)


@converter("bilinear", casts=True)
def _bilinear(input1: Expr, input2: Expr, weight: Expr, bias: Expr | None) -> Expr:
    product = ops.Einsum(input1, weight, input2, equation="...i,oij,...j->...o")
    return product + bias if bias else product


@converter("transformers.grouped_mm_fallback.default", "_grouped_mm")
def _grouped_product(call: Call, x: Expr, mat2: Expr, offs: Expr) -> Expr:
    """Each run of rows times its own matrix, as a mixture of experts has it. `offs` has where each run ends.

    Every row is multiplied by every matrix, since which one it needs depends on values.
    """
    if (x.rank, mat2.rank) != (2, 3):
        raise IllTyped("is supported only for a matrix and a stack of matrices")
    rows = call.apply(ops.Range, start=0, limit=call.size(x, 0), delta=1, dtype=offs.dtype)
    groups = ops.SearchSorted(offs, rows, right=True)
    is_own = ops.Equal(ops.Reshape(ops.Iota(size=mat2.dims[0]), shape=[-1, 1, 1]), ops.ExpandDims(groups, axes=[1]))
    return ops.ReduceSum(ops.Select(is_own, ops.MatMul(x, mat2), 0), axes=[0])


@converter("tensordot", casts=True)
def _contract(x: Expr, other: Expr, dims_self: Sequence[int], dims_other: Sequence[int]) -> Expr:
    left = ascii_letters[: x.rank]
    right = list(ascii_letters[x.rank : x.rank + other.rank])
    for own, theirs in zip(dims_self, dims_other, strict=True):
        right[theirs] = left[own]
    kept = "".join(letter for letter in (*left, *right) if (letter in left) != (letter in right))
    return ops.Einsum(x, other, equation=f"{left},{''.join(right)}->{kept}")


converter("inner")(lambda x, other: _contract(x, other, [-1], [-1]) if x.rank and other.rank else x * other)
converter("linalg_vecdot", casts=True)(lambda x, y, dim: ops.ReduceSum(x * y, axes=[dim]))


@converter("cross")
def _cross(x: Expr, other: Expr, dim: int | None) -> Expr:
    return ops.Cross(x, other, axis=x.shape.index(3) if dim is None else dim)


@converter("addbmm", casts=True)
def _add_sum_of_products(call: Call, x: Expr, batch1: Expr, batch2: Expr, beta: float, alpha: float) -> Expr:
    total = ops.ReduceSum(ops.MatMul(batch1, batch2), axes=[0]) * operand(call, alpha)
    return total + x * operand(call, beta) if beta else total


@converter("_trilinear", casts=True, ignores=["unroll_dim"])
def _trilinear(
    i1: Expr,
    i2: Expr,
    i3: Expr,
    expand1: Sequence[int],
    expand2: Sequence[int],
    expand3: Sequence[int],
    sumdim: Sequence[int],
) -> Expr:
    """What `bilinear` decomposes to: a sum over a product of three tensors, each of which lacks some of the axes."""
    rank = i1.rank + len(expand1)

    def labels(without: Sequence[int]) -> str:
        absent = {axis % rank for axis in without}
        return "".join(ascii_lowercase[axis] for axis in range(rank) if axis not in absent)

    return ops.Einsum(i1, i2, i3, equation=f"{labels(expand1)},{labels(expand2)},{labels(expand3)}->{labels(sumdim)}")


@converter("kron")
def _kronecker(call: Call, x: Expr, other: Expr) -> Expr:
    """Each axis of x is followed by the matching axis of the other, and then the two are joined."""
    rank = call.result.rank
    outer, inner = ([*[1] * (rank - each.rank), *call.sizes(each)] for each in (x, other))
    left = call.apply(ops.Reshape, operand(call, x), shape=[size for own in outer for size in (own, 1)])
    right = call.apply(ops.Reshape, operand(call, other), shape=[size for own in inner for size in (1, own)])
    return call.apply(ops.Reshape, left * right, shape=[a * b for a, b in zip(outer, inner, strict=True)])
