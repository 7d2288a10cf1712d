"""Primitives that combine elements along axes: reductions, cumulative sums and products, and the matmul."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gkviewer.ir.types import Array, DType, TensorType, Type, as_tensor, may_be_equal
from gkviewer.ops.elementwise import Add, Maximum, Minimum, Mul
from gkviewer.ops.operator import Kind, Lowering, Operator
from gkviewer.ops.shapes import axes_in, axis_in, broadcast, without_axes
from gkviewer.support.errors import IllTyped


def _reduced(x: Type, axes: Sequence[int] | None, keepdims: bool) -> Type:
    tensor = as_tensor(x)
    gone = axes_in(axes, tensor.rank)
    kept = (1 if axis in gone else dim for axis, dim in enumerate(tensor.shape) if keepdims or axis not in gone)
    return TensorType(tensor.dtype, tuple(kept))


def _reduction(name: str, combine: Operator, identity: Callable[[DType], float | int], **traits: Any) -> Operator:
    def numpy(x: Array, *, axes: Sequence[int] | None, keepdims: bool, atomic: bool | None) -> Any:
        ufunc: Any = combine.numpy
        # NumPy adds along outer axes one by one, which in f32 loses far more than a GPU's tree does.
        dtype = np.float64 if x.dtype.kind == "f" else x.dtype
        return ufunc.reduce(
            x, axes_in(axes, x.ndim), dtype, keepdims=bool(keepdims), initial=identity(DType.of(x.dtype))
        )

    def infer(
        x: Type, *, axes: Sequence[int] | None = None, keepdims: bool = False, atomic: bool | None = None
    ) -> Type:
        """`atomic` marks one that MindSpore accumulates in memory. It runs like any other here."""
        dtype = as_tensor(x).dtype
        if dtype.is_narrow or (dtype is DType.BOOL and combine in (Add, Mul)):
            raise IllTyped(f"takes numbers, not {dtype}")
        return _reduced(x, axes, keepdims)

    return Operator(
        name, Kind.REDUCE, infer, numpy, c=combine.c, identity=identity, partial_type=without_axes, **traits
    )


def extremes(dtype: DType) -> tuple[float | int, float | int]:
    if dtype is DType.BOOL:
        return False, True
    return (-math.inf, math.inf) if dtype.is_float else (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max)


ReduceSum = _reduction("ReduceSum", Add, lambda dtype: 0, keeps_sign=True)
ReduceProd = _reduction("ReduceProd", Mul, lambda dtype: 1)
ReduceMax = _reduction("ReduceMax", Maximum, lambda dtype: extremes(dtype)[0], exact=True, keeps_sign=True)
ReduceMin = _reduction("ReduceMin", Minimum, lambda dtype: extremes(dtype)[1], exact=True, keeps_sign=True)


def _scan_type(x: Type, *, axis: int, exclusive: bool = False, reverse: bool = False) -> Type:
    axis_in(axis, as_tensor(x).rank)
    return Add.result_type([x, x], {})


def _scan(combine: np.ufunc, x: Array, *, axis: int, exclusive: bool, reverse: bool) -> Any:
    rows = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    totals = combine.accumulate(rows, 0)
    if exclusive:
        totals = np.concatenate([np.full_like(totals[:1], combine.identity), totals[:-1]])
    return np.moveaxis(totals[:: -1 if reverse else 1], 0, axis)


CumSum = Operator(
    "CumSum",
    Kind.LIBRARY,
    _scan_type,
    partial(_scan, np.add),
    lowering=Lowering.SCAN,
    partial_type=lambda x, **attrs: x,
)
CumLogSumExp = Operator("CumLogSumExp", Kind.LIBRARY, _scan_type, partial(_scan, np.logaddexp))
CumProd = Operator("CumProd", Kind.LIBRARY, _scan_type, partial(_scan, np.multiply), partial_type=lambda x, **attrs: x)


def _matmul_type(
    a: Type, b: Type, *, transpose_a: bool = False, transpose_b: bool = False, Akg: bool | None = None
) -> Type:
    """As in NumPy, a vector is one row on the left and one column on the right. `Akg` is insert-pad's mark."""
    left = as_tensor(a)
    right = as_tensor(b)
    are_matrices = left.rank >= (2 if transpose_a else 1) and right.rank >= (2 if transpose_b else 1)
    if not are_matrices or left.dtype != right.dtype or left.dtype is DType.BOOL or left.dtype.is_narrow:
        raise IllTyped(f"needs two matrices of numbers of one dtype, not {left} and {right}")
    *rows, left_inner = left.shape[:-3:-1] if transpose_a else left.shape[-2:]
    right_inner, *columns = right.shape[:-3:-1] if transpose_b else right.shape[-2:]
    if not may_be_equal(left_inner, right_inner):
        raise IllTyped(f"cannot multiply {left} by {right}: the inner sizes are {left_inner} and {right_inner}")
    return TensorType(left.dtype, (*broadcast(left.shape[:-2], right.shape[:-2]), *rows, *columns))


def _matmul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool, Akg: bool | None) -> Any:
    return np.matmul(a.mT if transpose_a else a, b.mT if transpose_b else b)


MatMul = Operator("MatMul", Kind.LIBRARY, _matmul_type, _matmul, lowering=Lowering.GEMM)
