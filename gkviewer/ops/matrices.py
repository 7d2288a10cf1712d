"""Diagonals, distances and linear algebra. Inverses and determinants are worked out on the host."""

import math
from typing import Any

import numpy as np

from gkviewer.ir.types import Array, DType, TensorType, Type, as_tensor, may_be_equal
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import And, Equal, LessOrEqual, Mod, Select
from gkviewer.ops.indexing import Gather, clamped, positions, positions_along
from gkviewer.ops.layout import ExpandDims, Reshape, Transpose
from gkviewer.ops.operator import FIRST_INPUT, Expr, Kind, Operator, constant
from gkviewer.ops.reductions import MatMul, ReduceSum
from gkviewer.ops.shapes import axes_in, axis_in
from gkviewer.support.errors import IllTyped


@composite("Eye")
def Eye(*, rows: int, columns: int, dtype: str = DType.F32) -> Expr:
    return converted(Equal(positions(rows, 1), positions(columns)), DType(dtype))


@composite("Diagonal", copied_inputs=FIRST_INPUT)
def Diagonal(x: Expr, *, offset: int = 0, row_axis: int = -2, column_axis: int = -1) -> Expr:
    """Removes two axes, and puts their diagonal last. A positive offset is above the main diagonal."""
    pair = axes_in([row_axis, column_axis], x.rank)
    others = [axis for axis in range(x.rank) if axis not in pair]
    rows = x.dims[row_axis]
    columns = x.dims[column_axis]
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    matrices = Transpose(x, perm=[*others, row_axis, column_axis])
    flat = Reshape(matrices, shape=[*matrices.dims[:-2], rows * columns])
    first = offset if offset >= 0 else -offset * columns
    return Gather(flat, positions(length, reach=rows * columns) * (columns + 1) + first, axis=-1)


@composite("SetDiagonal")
def SetDiagonal(x: Expr, diagonal: Expr, *, offset: int = 0) -> Expr:
    """x, with one diagonal of its last two axes replaced."""
    rows = positions_along(x, -2)
    is_on = Equal(positions_along(x, -1) - rows, offset)
    return Select(is_on, Gather(diagonal, clamped(rows + min(offset, 0), diagonal.dims[-1]), axis=-1), x)


@composite("DiagonalMatrix")
def DiagonalMatrix(diagonal: Expr, *, offset: int = 0) -> Expr:
    """Square matrices that are zero but for one diagonal."""
    size = diagonal.dims[-1] + abs(offset)
    return SetDiagonal(constant(0, diagonal.dtype, (size, size)), diagonal, offset=offset)


@composite("Trace")
def Trace(x: Expr) -> Expr:
    return ReduceSum(Diagonal(x), axes=[-1])


@composite("Cross")
@in_full_precision
def Cross(a: Expr, b: Expr, *, axis: int = -1) -> Expr:
    if a.dims[axis_in(axis, a.rank)] != 3:
        raise IllTyped(f"needs vectors of 3, not {a.type}")

    def turned(x: Expr, by: int) -> Expr:
        return Gather(x, Mod(positions(3) + by, 3), axis=axis)

    return turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1)


@composite("AddMatMul")
def AddMatMul(x: Expr, a: Expr, b: Expr, *, beta: float = 1.0, alpha: float = 1.0) -> Expr:
    """beta * x + alpha * (a @ b). With a beta of 0, x is not read."""
    product = MatMul(a, b) if alpha == 1 else MatMul(a, b) * alpha
    if beta == 0:
        return product
    return product + (x if beta == 1 else x * beta)


def pairwise_differences(a: Expr, b: Expr) -> Expr:
    """Each row of a less each row of b, as […, rows of a, rows of b, columns]."""
    return ExpandDims(a, axes=[-2]) - ExpandDims(b, axes=[-3])


def _square_matrices(x: Type) -> TensorType:
    matrices = as_tensor(x)
    if matrices.rank < 2 or not may_be_equal(*matrices.shape[-2:]) or not matrices.dtype.is_float:
        raise IllTyped(f"needs square matrices of floats, not {x}")
    return matrices


def _each_matrix(function: Any, x: Array) -> Array:
    """A matrix that the function has no answer for gives NaN, as arithmetic would."""
    results = np.full(x.shape, math.nan)
    for index in np.ndindex(x.shape[:-2]):
        try:
            results[index] = function(x[index].astype(np.float64))
        except np.linalg.LinAlgError:
            continue
    return results


def _determinant_type(x: Type) -> Type:
    matrices = _square_matrices(x)
    return TensorType(matrices.dtype, matrices.shape[:-2])


MatrixInverse = Operator("MatrixInverse", Kind.LIBRARY, _square_matrices, lambda x: _each_matrix(np.linalg.inv, x))
Cholesky = Operator("Cholesky", Kind.LIBRARY, _square_matrices, lambda x: _each_matrix(np.linalg.cholesky, x))
Determinant = Operator("Determinant", Kind.LIBRARY, _determinant_type, lambda x: np.linalg.det(x.astype(np.float64)))


@composite("BandPart")
def BandPart(x: Expr, *, below: int, above: int) -> Expr:
    """Zeroes all but so many diagonals below and above the main one. A negative number keeps all on its side."""
    distance = positions_along(x, -1) - positions_along(x, -2)
    lowest = -x.dims[-2] if below < 0 else -below
    highest = x.dims[-1] if above < 0 else above
    return Select(And(LessOrEqual(lowest, distance), LessOrEqual(distance, highest)), x, constant(0, x.dtype))
