"""The ONNX forms of elementwise operators, reductions and products."""

import math
from collections.abc import Sequence
from typing import Any

from gkviewer import ops
from gkviewer.formats.onnx.values import DTYPE_CODES
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType, TensorType
from gkviewer.onnx_writer.expressions import FORMS, ExpressionWriter, Names, form
from gkviewer.ops.narrow import code_of, values_by_code
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.shapes import promote

Axes = Sequence[int] | Expr | None
_SIGNED_SHIFTS = 28
"""The first opset that has them."""


def _dtype(x: Expr) -> DType | None:
    return x.dtype if isinstance(x.type, TensorType) else None


def alike(w: ExpressionWriter, operands: Sequence[Expr]) -> list[str]:
    """In one dtype, which ONNX asks for and our operators do not."""
    dtypes = [dtype for x in operands if (dtype := _dtype(x))]
    return [w.cast(x, promote(dtypes)) if _dtype(x) else w.value(x) for x in operands]


def same(op: str, op_type: str = "", **fixed: Any) -> None:
    """For an operator whose inputs and attributes are those of an ONNX one."""
    FORMS[op] = lambda w, *operands, **attrs: w.op(op_type or op, *alike(w, operands), **attrs, **fixed)


_SAME_NAME = """
    Abs Acos Acosh Add And Asin Asinh Atan Atanh BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Ceil Cos Cosh Div Einsum Elu
    Equal Erf Exp Floor Greater GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log
    Max Mean Min Mish Mul Not Or Reciprocal Round Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Tan Tanh Xor
"""
for _op in _SAME_NAME.split():
    same(_op)
same("Maximum", "Max")
same("Minimum", "Min")
same("Fmod", "Mod", fmod=1)
same("Determinant", "Det")

FORMS["Square"] = lambda w, x: x * x
FORMS["Rsqrt"] = lambda w, x: 1 / ops.Sqrt(x)
FORMS["Erfc"] = lambda w, x: 1 - ops.Erf(x)
FORMS["Trunc"] = lambda w, x: ops.Sign(x) * ops.Floor(ops.Abs(x))
FORMS["Expm1"] = lambda w, x: ops.Tanh(x * 0.5) * (ops.Exp(x) + 1)
FORMS["Cast"] = lambda w, x, to, transfer: w.cast(x, DType(to))
FORMS["CastLike"] = lambda w, x, like: w.op("CastLike", x, like)
FORMS["GeLU"] = lambda w, x, exact: w.op("Gelu", x, approximate="none" if exact else "tanh")
FORMS["BitCast"] = lambda w, x, source, to: w.op("BitCast", x, to=DTYPE_CODES[DType(to)])
# Each run draws afresh, as a deployed model should.
FORMS["Uniform"] = lambda w, counter: w.op("RandomUniformLike", counter, dtype=DTYPE_CODES[DType.F32], low=2.0**-24)


def _is_unsigned(x: Expr) -> bool:
    return (_dtype(x) or "").startswith("u")


FORMS["Neg"] = lambda w, x: 0 - x if _is_unsigned(x) else w.op("Neg", x)


@form("Pow")
def _power(w: ExpressionWriter, x: Expr, y: Expr) -> Names | Expr:
    """Of the integers, ONNX raises only i32 and i64."""
    dtype = promote([x.dtype, y.dtype]) if _dtype(x) and _dtype(y) else DType.F32
    if dtype.is_float or dtype in (DType.I32, DType.I64):
        return w.op("Pow", *alike(w, [x, y]))
    return ops.Cast(ops.Pow(ops.Cast(x, to=DType.I64), ops.Cast(y, to=DType.I64)), to=dtype)


def _shift(op: str, direction: str) -> None:
    @form(op)
    def write(w: ExpressionWriter, x: Expr, bits: Expr) -> Names:
        w.draft.need_opset(0 if _is_unsigned(x) else _SIGNED_SHIFTS)
        return w.op("BitShift", *alike(w, [x, bits]), direction=direction)


_shift("ShiftLeft", "LEFT")
_shift("ShiftRight", "RIGHT")


@form("Clip")
def _clip(w: ExpressionWriter, x: Expr, *bounds: Expr) -> Any:
    are_numbers = all(isinstance(each.type, TensorType) and each.rank == 0 for each in bounds)
    return w.op("Clip", *alike(w, [x, *bounds])) if are_numbers else NotImplemented


@form("ReLU")
def _relu(w: ExpressionWriter, x: Expr) -> Names | Expr:
    dtype = _dtype(x)
    return ops.Maximum(x, 0) if dtype and not dtype.is_float else w.op("Relu", x)


@form("Log1p")
def _log1p(w: ExpressionWriter, x: Expr) -> Expr:
    """The quotient makes up for the rounding of the sum."""
    rounded = 1 + x
    corrected = ops.Select(ops.Equal(x, math.inf), x, ops.Log(rounded) * (x / (rounded - 1)))
    return ops.Select(ops.Equal(rounded, 1), x, corrected)


@form("Atan2")
def _atan2(w: ExpressionWriter, y: Expr, x: Expr) -> Expr:
    angle = ops.Select(ops.And(ops.Equal(x, 0), ops.Equal(y, 0)), 0, ops.Atan(y / x))
    return ops.Select(ops.Less(x, 0), ops.Select(ops.Less(y, 0), angle - math.pi, angle + math.pi), angle)


@form("Mod")
def _modulo(w: ExpressionWriter, x: Expr, y: Expr) -> Names | Expr:
    if not (x.dtype.is_float or y.dtype.is_float):
        return w.op("Mod", *alike(w, [x, y]))
    rest = ops.Fmod(x, y)
    return ops.Select(ops.Less(ops.Sign(rest) * y, 0), rest + y, rest)


@form("Select")
def _select(w: ExpressionWriter, condition: Expr, x: Expr, y: Expr) -> Names | Expr:
    """onnxruntime's Where takes only the commoner dtypes."""
    dtypes = [dtype for each in (x, y) if (dtype := _dtype(each))]
    if dtypes and promote(dtypes) in (DType.BOOL, DType.I8, DType.I16, DType.U16):
        wide = ops.Select(condition, ops.Cast(x, to=DType.I32), ops.Cast(y, to=DType.I32))
        return ops.Cast(wide, to=promote(dtypes))
    return w.op("Where", condition, *alike(w, [x, y]))


@form("Narrow")
def _narrow(w: ExpressionWriter, x: Expr, *, to: str, saturate: bool, rounding: str) -> Names:
    w.draft.need_dtype(to)
    rounding_up = {"round_mode": rounding} if to == DType.F8E8M0 else {}
    saturating = {"saturate": saturate} if "float8" in to else {}
    return w.op("Cast", x, to=DTYPE_CODES[DType(to)], **saturating, **rounding_up)


FORMS["Widen"] = lambda w, x, to: w.cast(x, DType(to))


@form("Recode")
def _recode(w: ExpressionWriter, x: Expr, *, to: str) -> Names | Expr:
    """Through the values, since ONNX cannot look at the bits of the narrowest dtypes."""
    if DType(to).is_narrow:
        values = ops.Gather(constant(Tensor.of(values_by_code(DType(to)))), ops.Cast(x, to=DType.I32))
        return ops.Narrow(values, to=to, saturate=False)
    return code_of(ops.Widen(x, to=DType.F32), x.dtype, saturate=False, rounding="up")


def _reduction(op: str) -> None:
    @form(op)
    def write(w: ExpressionWriter, x: Expr, *, axes: Axes, keepdims: bool, atomic: bool | None = None) -> Names:
        return w.op(op, x, w.vector(axes), keepdims=bool(keepdims), noop_with_empty_axes=axes is not None or None)


for _op in ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"):
    _reduction(f"Reduce{_op}")


def _scan(op: str) -> None:
    @form(op)
    def write(w: ExpressionWriter, x: Expr, *, axis: int | Expr, exclusive: bool, reverse: bool) -> Names:
        return w.op(op, x, w.scalar(axis), exclusive=bool(exclusive), reverse=bool(reverse))


_scan("CumSum")
_scan("CumProd")
FORMS["ArgMax"] = lambda w, x, last, **attrs: w.op("ArgMax", x, select_last_index=last, **attrs)
FORMS["ArgMin"] = lambda w, x, last, **attrs: w.op("ArgMin", x, select_last_index=last, **attrs)


def _transposed(x: Expr) -> Expr:
    return ops.Transpose(x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


@form("MatMul")
def _product(w: ExpressionWriter, a: Expr, b: Expr, *, transpose_a: bool, transpose_b: bool, Akg: bool | None) -> Names:
    return w.op("MatMul", _transposed(a) if transpose_a else a, _transposed(b) if transpose_b else b)


@form("Gemm")
def _gemm(w: ExpressionWriter, *operands: Expr, alpha: float, beta: float, transpose_a: bool, transpose_b: bool) -> Any:
    if isinstance(operands[0].type, TensorType) and operands[0].rank != 2:
        return NotImplemented
    return w.op(
        "Gemm", *alike(w, operands), alpha=float(alpha), beta=float(beta), transA=transpose_a, transB=transpose_b
    )


def integer_operands(w: ExpressionWriter, a: Expr, b: Expr, a_zero: Expr, b_zero: Expr) -> list[Expr | str]:
    return [a, b, w.cast(a_zero, a.dtype), w.cast(b_zero, b.dtype)]


@form("MatMulInteger")
def _integer_product(
    w: ExpressionWriter, a: Expr, b: Expr, a_zero: Expr, b_zero: Expr, *, transpose_a: bool, transpose_b: bool
) -> Any:
    if a.dtype.is_narrow or b.dtype.is_narrow:
        return NotImplemented
    matrices = _transposed(a) if transpose_a else a, _transposed(b) if transpose_b else b
    return w.op("MatMulInteger", *integer_operands(w, *matrices, a_zero, b_zero))


FORMS["QLinearMatMul"] = lambda w, *operands: w.op("QLinearMatMul", *operands)
FORMS["DynamicQuantizeLinear"] = lambda w, x: w.ops("DynamicQuantizeLinear", 3, x)


@form("QuantizeLinear")
def _quantise(w: ExpressionWriter, *operands: Expr, to: str, precision: str | None, **attrs: Any) -> Names:
    w.draft.need_dtype(to)
    if precision or operands[0].dtype != operands[1].dtype:
        w.draft.need_opset(23)
    chosen = {"output_dtype": DTYPE_CODES[DType(to)]} if len(operands) < 3 else {}
    return w.op("QuantizeLinear", *operands, precision=precision and DTYPE_CODES[DType(precision)], **chosen, **attrs)


@form("DequantizeLinear")
def _dequantise(w: ExpressionWriter, *operands: Expr, to: str, **attrs: Any) -> Names:
    if to != operands[1].dtype:
        w.draft.need_opset(23)
        attrs["output_dtype"] = DTYPE_CODES[DType(to)]
    return w.op("DequantizeLinear", *operands, **attrs)
