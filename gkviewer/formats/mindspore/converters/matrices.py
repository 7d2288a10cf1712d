"""Matrix products, diagonals and linear algebra."""

from gkviewer import ops
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters.registry import converter, namesakes, same_as
from gkviewer.formats.mindspore.signatures import Unused
from gkviewer.ir.types import DType
from gkviewer.ops.operator import Expr, constant

namesakes("Cdist CdistGrad Pdist PdistGrad Trace")
same_as(ops.BandPart, "MatrixBandPart")
same_as(ops.Renorm, "Renorm", axis="dim", limit="maxnorm")
same_as(ops.AddMatMul, "Baddbmm Addmm")
same_as(ops.Diagonal, "Diagonal DiagonalView", row_axis="dim1", column_axis="dim2")
same_as(ops.Determinant, "MatrixDeterminant")

_FIRST_AXIS_OF_THREE = -65530


@converter("MatMul BatchMatMul MatMulExt BatchMatMulExt")
def _matmul(a: Expr, b: Expr, transpose_a: bool = False, transpose_b: bool = False) -> Expr:
    return ops.MatMul(a, b, transpose_a=bool(transpose_a), transpose_b=bool(transpose_b))


@converter("Dense")
def _dense(x: Expr, weight: Expr, bias: Expr | None) -> Expr:
    product = ops.MatMul(x, weight, transpose_b=weight.rank > 1)
    return product + bias if bias else product


@converter("Cross")
def _cross(a: Expr, b: Expr, dim: int = _FIRST_AXIS_OF_THREE) -> Expr:
    return ops.Cross(a, b, axis=a.shape.index(3) if dim == _FIRST_AXIS_OF_THREE else dim)


@converter("Triu Tril TrilExt")
def _triangle(x: Expr, diagonal: int = 0, *, node: NodeContext) -> Expr:
    return ops.Trilu(x, constant(diagonal, DType.I64), upper=node.primitive == "Triu")


@converter("Diag")
def _diag(x: Expr) -> Expr:
    """A tensor of twice the rank."""
    if x.rank == 1:
        return ops.DiagonalMatrix(x)
    return ops.Reshape(ops.DiagonalMatrix(ops.Reshape(x, shape=[-1])), shape=x.dims * 2)


@converter("DiagPart")
def _diag_part(x: Expr) -> Expr:
    if x.rank == 2:
        return ops.Diagonal(x)
    half = x.rank // 2
    return ops.Reshape(ops.Diagonal(ops.Flatten(x, axis=half)), shape=x.dims[:half])


@converter("MatrixDiagPartV3")
def _matrix_diagonal(x: Expr, k: int, padding: Unused) -> Expr:
    return ops.Diagonal(x, offset=k)


@converter("MatrixSetDiagV3")
def _set_diagonal(x: Expr, diagonal: Expr, k: int) -> Expr:
    return ops.SetDiagonal(x, diagonal, offset=k)


@converter("TraceGrad")
def _trace_gradient(dy: Expr, shape: tuple[int, ...]) -> Expr:
    return ops.Eye(rows=shape[0], columns=shape[1], dtype=dy.dtype) * dy


@converter("MatrixInverse MatrixInverseExt")
def _inverse(x: Expr, *, adjoint: bool = False) -> Expr:
    return ops.MatrixInverse(_transposed(x) if adjoint else x)


@converter("Cholesky")
def _cholesky(x: Expr, upper: bool = False) -> Expr:
    return _transposed(ops.Cholesky(_transposed(x))) if upper else ops.Cholesky(x)


def _transposed(x: Expr) -> Expr:
    return ops.Transpose(x, perm=[*range(x.rank - 2), -1, -2])
