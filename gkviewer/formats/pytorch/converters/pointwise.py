"""Arithmetic, comparisons and logic, with PyTorch's type promotion."""

import math
from collections.abc import Callable

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call, Scalar, scalar
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, Operator, constant
from gkviewer.ops.shapes import promote


def operand(call: Call, value: Scalar) -> Expr:
    """An operand of arithmetic, in the result's dtype. Bools are computed as integers.

    PyTorch computes 16-bit floats in f32, and so does not round a Python number to 16 bits first.
    """
    dtype = DType.I32 if call.dtype is DType.BOOL else call.dtype
    if isinstance(value, Expr):
        return converted(value, dtype)
    rounded = constant(value, dtype)
    return rounded if rounded.attrs["value"].uniform == value else constant(value, dtype.widened)


def wide(call: Call, x: Expr) -> Expr:
    """x in the dtype that a formula of several steps is worked out in, so that its result is rounded only once."""
    return converted(x, call.dtype.widened)


def truth(x: Scalar) -> Expr:
    return scalar(x, DType.BOOL)


def _kind(dtype: DType) -> int:
    return 2 if dtype.is_float else int(dtype is not DType.BOOL)


def common_dtype(*values: Scalar) -> DType:
    """Tensors with axes decide, then those without, then numbers. The later ones count only if of a higher kind."""
    tensors = [value for value in values if isinstance(value, Expr)]
    numbers = {bool: DType.BOOL, int: DType.I64, float: DType.F32}
    groups = (
        [x.dtype for x in tensors if x.rank],
        [x.dtype for x in tensors if not x.rank],
        [numbers[type(value)] for value in values if not isinstance(value, Expr)],
    )
    return max((promote(group) for group in groups if group), key=_kind)


def _unary(operator: Operator, *names: str) -> None:
    converter(*names)(lambda call, x: operator(operand(call, x)))


def _binary(operator: Operator, *names: str) -> None:
    converter(*names)(lambda call, x, other: operator(operand(call, x), operand(call, other)))


def formula(compute: Callable[[Expr], Expr], *names: str) -> None:
    """Registers an operator of one tensor that takes several steps."""
    converter(*names)(lambda call, x: compute(wide(call, x)))


def _rounding(operator: Operator, *names: str) -> None:
    converter(*names)(lambda x: operator(x) if x.dtype.is_float else ops.Identity(x))


def _comparison(operator: Operator, *names: str) -> None:
    @converter(*names)
    def compare(x: Scalar, other: Scalar) -> Expr:
        dtype = common_dtype(x, other)
        if dtype is DType.BOOL and operator not in (ops.Equal, ops.NotEqual):
            dtype = DType.I32
        return operator(scalar(x, dtype), scalar(other, dtype))


def _bitwise(on_integers: Operator, on_bools: Operator, *names: str) -> None:
    @converter(*names)
    def combine(call: Call, x: Scalar, other: Scalar) -> Expr:
        operator = on_bools if call.dtype is DType.BOOL else on_integers
        return operator(scalar(x, call.dtype), scalar(other, call.dtype))


for _name in [
    "Sqrt",
    "Rsqrt",
    "Reciprocal",
    "Exp",
    "Log",
    "Sin",
    "Cos",
    "Tan",
    "Sinh",
    "Cosh",
    "Tanh",
    "Square",
    "Lgamma",
]:
    _unary(getattr(ops, _name), _name.lower())
for _name in ["Expm1", "Log1p", "Erf", "Erfc", "Erfinv", "Digamma", "Sinc"]:
    _unary(getattr(ops, _name), _name.lower(), f"special_{_name.lower()}")
for _name in ["Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh"]:
    _unary(getattr(ops, _name), _name.lower(), f"arc{_name[1:]}")
_unary(ops.Abs, "abs", "absolute")
_unary(ops.Neg, "neg", "negative")
_unary(ops.Sigmoid, "sigmoid", "special_expit")

formula(lambda x: ops.Log(x) * (1 / math.log(2)), "log2")
formula(lambda x: ops.Log(x) * (1 / math.log(10)), "log10")
formula(lambda x: ops.Pow(2, x), "exp2", "special_exp2")
formula(lambda x: x - ops.Trunc(x), "frac")
formula(lambda x: x * (math.pi / 180), "deg2rad")
formula(lambda x: x * (180 / math.pi), "rad2deg")
formula(lambda x: ops.Erfc(x * -math.sqrt(0.5)) * 0.5, "special_ndtr")

_rounding(ops.Floor, "floor")
_rounding(ops.Ceil, "ceil")
_rounding(ops.Trunc, "trunc", "fix")
_rounding(ops.Round, "round")

_binary(ops.Mul, "mul", "multiply")
_binary(ops.Maximum, "maximum", "max.other")
_binary(ops.Minimum, "minimum", "min.other")
_binary(ops.Fmod, "fmod")
_binary(ops.Mod, "remainder")
_binary(ops.Atan2, "atan2", "arctan2")
_binary(ops.Hypot, "hypot")
_binary(ops.Xlogy, "xlogy", "special_xlogy")
_binary(ops.ShiftLeft, "bitwise_left_shift", "__lshift__")
_binary(ops.ShiftRight, "bitwise_right_shift", "__rshift__")

_comparison(ops.Equal, "eq")
_comparison(ops.NotEqual, "ne", "not_equal")
_comparison(ops.Less, "lt", "less")
_comparison(ops.LessOrEqual, "le", "less_equal")
_comparison(ops.Greater, "gt", "greater")
_comparison(ops.GreaterOrEqual, "ge", "greater_equal")

_bitwise(ops.BitwiseAnd, ops.And, "bitwise_and", "__and__")
_bitwise(ops.BitwiseOr, ops.Or, "bitwise_or", "__or__")
_bitwise(ops.BitwiseXor, ops.Xor, "bitwise_xor", "__xor__")

converter("bitwise_not")(lambda x: ops.Not(x) if x.dtype is DType.BOOL else ops.BitwiseNot(x))
converter("logical_not")(lambda x: ops.Not(truth(x)))
converter("logical_and")(lambda x, other: ops.And(truth(x), truth(other)))
converter("logical_or")(lambda x, other: ops.Or(truth(x), truth(other)))
converter("logical_xor")(lambda x, other: ops.Xor(truth(x), truth(other)))


def _as_float(x: Expr) -> Expr:
    return x if x.dtype.is_float else converted(x, DType.F32)


converter("isnan")(lambda x: ops.IsNaN(_as_float(x)))
converter("isinf")(lambda x: ops.IsInf(_as_float(x)))
converter("isfinite")(lambda x: ops.IsFinite(_as_float(x)))
converter("isposinf")(lambda x: ops.IsInf(_as_float(x), detect_negative=False))
converter("isneginf")(lambda x: ops.IsInf(_as_float(x), detect_positive=False))


def _scaled(call: Call, value: Scalar, alpha: Scalar) -> Expr:
    if isinstance(alpha, Expr) or alpha != 1:
        working = operand(call, 1).dtype.widened
        return scalar(value, working) * scalar(alpha, working)
    return operand(call, value)


@converter("add")
def _add(call: Call, x: Scalar, other: Scalar, alpha: Scalar = 1) -> Expr:
    return operand(call, x) + _scaled(call, other, alpha)


@converter("sub", "subtract")
def _subtract(call: Call, x: Scalar, other: Scalar, alpha: Scalar = 1) -> Expr:
    return operand(call, x) - _scaled(call, other, alpha)


@converter("rsub")
def _subtract_from(call: Call, x: Expr, other: Scalar, alpha: Scalar) -> Expr:
    return _subtract(call, other, x, alpha)


@converter("div", "divide", "true_divide")
def _divide(call: Call, x: Scalar, other: Scalar, rounding_mode: str | None = None) -> Expr:
    if rounding_mode == "floor":
        return _floor_divide(call, x, other)
    return (ops.TruncDiv if rounding_mode else ops.Div)(operand(call, x), operand(call, other))


@converter("floor_divide")
def _floor_divide(call: Call, x: Scalar, other: Scalar) -> Expr:
    """As Python's `//`, for which `1 // 0.1` is 9, though the rounded quotient is 10."""
    if not call.dtype.is_float:
        return ops.FloorDiv(operand(call, x), operand(call, other))
    dividend, divisor = (wide(call, operand(call, value)) for value in (x, other))
    whole = ops.Round((dividend - ops.Mod(dividend, divisor)) / divisor)
    return ops.Select(ops.Equal(divisor, 0), dividend / divisor, whole)


@converter("pow", "float_power")
def _power(call: Call, x: Scalar, exponent: Scalar) -> Expr:
    return ops.Pow(operand(call, x), operand(call, exponent))


@converter("sign", "sgn")
def _sign(call: Call, x: Expr) -> Expr:
    """PyTorch's is 0 for NaN."""
    sign = ops.Sign(operand(call, x))
    return ops.Select(ops.IsNaN(x), 0, sign) if x.dtype.is_float else sign


@converter("round.decimals")
def _round_to(x: Expr, decimals: int) -> Expr:
    return ops.RoundTo(x, decimals=decimals)


@converter("clamp", "clip", "clamp_min")
def _clamp(call: Call, x: Expr, min: Scalar | None, max: Scalar | None = None) -> Expr:
    result = operand(call, x)
    if not isinstance(min, Expr) and not isinstance(max, Expr) and call.dtype.is_float:
        return ops.Clamp(result, low=min, high=max)
    if min is not None:
        result = ops.Maximum(result, operand(call, min))
    return result if max is None else ops.Minimum(result, operand(call, max))


@converter("clamp_max")
def _clamp_above(call: Call, x: Expr, max: Scalar) -> Expr:
    return _clamp(call, x, None, max)


@converter("where.self", "where.ScalarSelf", "where.ScalarOther", "where.Scalar")
def _where(call: Call, condition: Expr, x: Scalar, other: Scalar) -> Expr:
    return ops.Select(truth(condition), scalar(x, call.dtype), scalar(other, call.dtype))


@converter("masked_fill")
def _masked_fill(x: Expr, mask: Expr, value: Scalar) -> Expr:
    return ops.Select(truth(mask), scalar(value, x.dtype), x)


@converter("lerp")
def _lerp(call: Call, x: Expr, end: Expr, weight: Scalar) -> Expr:
    return ops.Lerp(operand(call, x), operand(call, end), operand(call, weight))


@converter("addcmul")
def _add_product(call: Call, x: Expr, tensor1: Expr, tensor2: Expr, value: Scalar) -> Expr:
    return ops.Addcmul(*(operand(call, each) for each in (x, tensor1, tensor2, value)))


@converter("addcdiv")
def _add_quotient(call: Call, x: Expr, tensor1: Expr, tensor2: Expr, value: Scalar) -> Expr:
    return ops.Addcdiv(*(operand(call, each) for each in (x, tensor1, tensor2, value)))


@converter("logaddexp")
def _log_of_sum(call: Call, x: Expr, other: Expr) -> Expr:
    first = wide(call, x)
    second = wide(call, other)
    gap = ops.Select(ops.Equal(first, second), 0, ops.Abs(first - second))
    return ops.Maximum(first, second) + ops.Log1p(ops.Exp(-gap))


@converter("logit", "special_logit")
def _logit(call: Call, x: Expr, eps: float | None) -> Expr:
    return ops.Logit(operand(call, x), epsilon=-1.0 if eps is None else eps)


@converter("heaviside")
def _heaviside(call: Call, x: Expr, values: Expr) -> Expr:
    return ops.Heaviside(operand(call, x), operand(call, values))


@converter("nan_to_num")
def _nan_to_number(x: Expr, nan: float | None, posinf: float | None, neginf: float | None) -> Expr:
    return ops.NanToNum(x, nan=nan, posinf=posinf, neginf=neginf) if x.dtype.is_float else ops.Identity(x)


@converter("isclose")
def _is_close(x: Expr, other: Expr, rtol: float, atol: float, equal_nan: bool) -> Expr:
    return ops.IsClose(_as_float(x), _as_float(other), rtol=rtol, atol=atol, equal_nan=equal_nan)


@converter("isin")
def _is_in(elements: Expr, test_elements: Expr, invert: bool, assume_unique: bool) -> Expr:
    matches = ops.Equal(ops.ExpandDims(elements, axes=[-1]), ops.Reshape(test_elements, shape=[-1]))
    found = ops.ReduceAny(matches, axes=[-1])
    return ops.Not(found) if invert else found


def _is_negative(x: Expr) -> Expr:
    """Also for -0.0, whose reciprocal is."""
    real = _as_float(x)
    return ops.Or(ops.Less(real, 0), ops.Less(ops.Reciprocal(real), 0))


converter("signbit")(_is_negative)
converter("ldexp")(lambda call, x, other: wide(call, x) * ops.Pow(2, wide(call, other)))


@converter("copysign")
def _with_sign_of(call: Call, x: Expr, other: Scalar) -> Expr:
    size = ops.Abs(operand(call, x))
    return ops.Select(_is_negative(operand(call, other)), -size, size)


def _skipping_nan(operator: Operator, name: str) -> None:
    @converter(name)
    def choose(call: Call, x: Expr, other: Expr) -> Expr:
        a = operand(call, x)
        b = operand(call, other)
        return ops.Select(ops.Equal(a, a), ops.Select(ops.Equal(b, b), operator(a, b), a), b)


_skipping_nan(ops.Maximum, "fmax")
_skipping_nan(ops.Minimum, "fmin")
