"""Elementwise primitives. Inputs broadcast, and are converted to their common dtype first."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gkviewer.ir.types import Array, DType, TensorType, Type, as_tensor, compatible
from gkviewer.ops.operator import FIRST_INPUT, Kind, Operator
from gkviewer.ops.shapes import broadcast, promote
from gkviewer.ops.structure import require_token
from gkviewer.support.errors import IllTyped


def elementwise(
    name: str,
    numpy: Callable[..., Any],
    c: str,
    *,
    c_integer: str | None = None,
    accepts: str = "numbers",
    result: DType | None = None,
    **traits: Any,
) -> Operator:
    """Defines a primitive of one or two inputs, which is fused with its neighbours.

    `c` is an expression over {0} and {1}, valid in C and CUDA, and `c_integer` replaces it for integers. `accepts` is
    "numbers", "floats", "integers", "booleans" or "anything". `result` fixes the result's dtype. `traits` are fields of
    Operator.
    """
    arity = 2 if "{1}" in c else 1

    def infer(*inputs: Type) -> Type:
        if len(inputs) != arity:
            raise TypeError
        tensors = [as_tensor(type_) for type_ in inputs]
        dtype = promote(tensor.dtype for tensor in tensors)
        if not _ACCEPTS[accepts](dtype):
            raise IllTyped(f"takes {accepts}, not {dtype}")
        return TensorType(result or dtype, broadcast(*(tensor.shape for tensor in tensors)))

    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in "xy"[:arity]]
    infer.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]

    def expression(dtype: DType) -> str:
        return c if dtype.is_float else c_integer or c

    return Operator(name, Kind.ELEMENTWISE, infer, numpy, c=expression, **traits)


_ACCEPTS: dict[str, Callable[[DType], bool]] = {
    "numbers": lambda dtype: dtype is not DType.BOOL and not dtype.is_narrow,
    "floats": lambda dtype: dtype.is_float,
    "integers": lambda dtype: not (dtype.is_float or dtype is DType.BOOL or dtype.is_narrow),
    "booleans": lambda dtype: dtype is DType.BOOL,
    "anything": lambda dtype: True,
}


def _divide(x: Array, y: Array) -> Any:
    if x.dtype.kind == "f":
        return x / y
    return (x - np.fmod(x, y)) // y  # towards zero, as C does; zero where y is zero


def _power(x: Array, y: Array) -> Any:
    if x.dtype.kind == "f":
        return np.power(x, y)
    # A negative power of an integer is zero, except of 1 and -1, where only its parity matters.
    return np.where((y < 0) & (np.abs(x) != 1), 0, np.power(x, np.where(y < 0, y % 2, y)))


def _erf(x: Array) -> Any:
    """NumPy has none. Reading the elements from a buffer is four times as quick as `np.vectorize`."""
    elements = np.ascontiguousarray(x, np.float64).reshape(-1).data
    return np.fromiter(map(math.erf, elements), np.float64, x.size).reshape(x.shape).astype(x.dtype, copy=False)


def cast(x: Array, dtype: np.dtype[Any]) -> Array:
    """`astype`, with one result on every machine for a float that the integer type cannot hold.

    The result is x86's. The float is cut to a 32-bit integer, or to a 64-bit one for uint32 and wider, and that
    wraps into `dtype`. NaN, and whatever does not fit on the way, becomes the most negative such integer.
    """
    if dtype.kind not in "iu" or x.dtype.kind in "iub":
        return x.astype(dtype, copy=False)
    signed = np.dtype("i4" if np.can_cast(dtype, np.int32) else "i8")
    lowest = -(2.0 ** (8 * signed.itemsize - 1))
    real = x.astype(np.float64)
    if dtype == np.uint64:
        real = np.where((real >= -lowest) & (real < -2 * lowest), real + 2 * lowest, real)
    return np.where(np.abs(real) < -lowest, real, lowest).astype(signed).astype(dtype, copy=False)


# C leaves signed overflow undefined, so integers are computed as {U}, an unsigned type, which wraps as NumPy does.
Add = elementwise(
    "Add", np.add, "{0} + {1}", c_integer="({T})(({U}){0} + ({U}){1})", commutative=True, smooth=True, keeps_sign=True
)
Sub = elementwise("Sub", np.subtract, "{0} - {1}", c_integer="({T})(({U}){0} - ({U}){1})", smooth=True)
Mul = elementwise(
    "Mul",
    np.multiply,
    "{0} * {1}",
    c_integer="({T})(({U}){0} * ({U}){1})",
    commutative=True,
    smooth=True,
    keeps_sign=True,
)
Div = elementwise(
    "Div", _divide, "{0} / {1}", c_integer="integer_quotient_{t}({0}, {1})", instructions=8, keeps_sign=True
)
Pow = elementwise(
    "Pow", _power, "pow({0}, {1})", c_integer="integer_power_{t}({0}, {1})", instructions=50, positive_inputs=(0,)
)
# Not fmax and fmin, which drop NaN.
Maximum = elementwise("Maximum", np.maximum, "{0} > {1} || {0} != {0} ? {0} : {1}", commutative=True, exact=True)
Minimum = elementwise("Minimum", np.minimum, "{0} < {1} || {0} != {0} ? {0} : {1}", commutative=True, exact=True)

Neg = elementwise("Neg", np.negative, "-{0}", c_integer="({T})(0 - ({U}){0})", smooth=True, exact=True)
Abs = elementwise("Abs", np.abs, "fabs({0})", c_integer="{0} < 0 ? ({T})(0 - ({U}){0}) : {0}", smooth=True, exact=True)
Square = elementwise("Square", np.square, "{0} * {0}", c_integer="({T})(({U}){0} * ({U}){0})", smooth=True)
ReLU = elementwise("ReLU", lambda x: np.maximum(x, 0), "{0} < 0 ? 0 : {0}", smooth=True, exact=True)
Identity = elementwise(
    "Identity", np.copy, "{0}", accepts="anything", smooth=True, keeps_sign=True, copied_inputs=FIRST_INPUT, exact=True
)
Sqrt = elementwise("Sqrt", np.sqrt, "sqrt({0})", accepts="floats", instructions=8, positive_inputs=(0,))
Rsqrt = elementwise(
    "Rsqrt", lambda x: 1 / np.sqrt(x), "rsqrt({0})", accepts="floats", instructions=8, positive_inputs=(0,)
)
Reciprocal = elementwise("Reciprocal", np.reciprocal, "1 / {0}", accepts="floats", instructions=8)
Exp = elementwise("Exp", np.exp, "exp({0})", accepts="floats", instructions=8)
Log = elementwise("Log", np.log, "log({0})", accepts="floats", instructions=20, positive_inputs=(0,))
Tanh = elementwise("Tanh", np.tanh, "tanh({0})", accepts="floats", instructions=20, smooth=True)
Erf = elementwise("Erf", _erf, "erf({0})", accepts="floats", instructions=20, smooth=True)
Sigmoid = elementwise(
    "Sigmoid", lambda x: 1 / (1 + np.exp(-x)), "1 / (1 + exp(-{0}))", accepts="floats", instructions=20, smooth=True
)
Sin = elementwise("Sin", np.sin, "sin({0})", accepts="floats", instructions=20)
Cos = elementwise("Cos", np.cos, "cos({0})", accepts="floats", instructions=20)
Log1p = elementwise("Log1p", np.log1p, "log1p({0})", accepts="floats", instructions=20)
Expm1 = elementwise("Expm1", np.expm1, "expm1({0})", accepts="floats", instructions=20)
Floor = elementwise("Floor", np.floor, "floor({0})", accepts="floats", exact=True)
Ceil = elementwise("Ceil", np.ceil, "ceil({0})", accepts="floats", exact=True)
Round = elementwise("Round", np.rint, "rint({0})", accepts="floats", exact=True)
Trunc = elementwise("Trunc", np.trunc, "trunc({0})", accepts="floats", exact=True)
Sign = elementwise("Sign", np.sign, "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}", exact=True)
# The remainder with the sign of x, and with the sign of y.
Fmod = elementwise(
    "Fmod", np.fmod, "fmod({0}, {1})", c_integer="integer_remainder_{t}({0}, {1})", instructions=50, exact=True
)
Mod = elementwise(
    "Mod",
    np.mod,
    "signed_as_divisor_{t}(fmod({0}, {1}), {1})",
    c_integer="signed_as_divisor_{t}(integer_remainder_{t}({0}, {1}), {1})",
    instructions=50,
)

Not = elementwise("Not", np.logical_not, "!{0}", accepts="booleans")
And = elementwise("And", np.logical_and, "{0} && {1}", accepts="booleans", commutative=True)
Or = elementwise("Or", np.logical_or, "{0} || {1}", accepts="booleans", commutative=True)
Xor = elementwise("Xor", np.logical_xor, "{0} != {1}", accepts="booleans", commutative=True)
BitwiseAnd = elementwise("BitwiseAnd", np.bitwise_and, "({T})({0} & {1})", accepts="integers", commutative=True)
BitwiseOr = elementwise("BitwiseOr", np.bitwise_or, "({T})({0} | {1})", accepts="integers", commutative=True)
BitwiseXor = elementwise("BitwiseXor", np.bitwise_xor, "({T})({0} ^ {1})", accepts="integers", commutative=True)
BitwiseNot = elementwise("BitwiseNot", np.invert, "({T})~{0}", accepts="integers")
# C leaves a shift undefined if it is negative or past the top bit. It then shifts everything out, as NumPy does.
_SHIFTS_OUT = "(unsigned long long){1} >= 8 * sizeof({T})"
ShiftLeft = elementwise(
    "ShiftLeft", np.left_shift, f"{_SHIFTS_OUT} ? 0 : ({{T}})(({{U}}){{0}} << {{1}})", accepts="integers"
)
ShiftRight = elementwise(
    "ShiftRight", np.right_shift, f"({{T}})({_SHIFTS_OUT} ? -({{0}} < 0) : {{0}} >> {{1}})", accepts="integers"
)
LessOrEqual = elementwise("LessOrEqual", np.less_equal, "{0} <= {1}", result=DType.BOOL)
GreaterOrEqual = elementwise("GreaterOrEqual", np.greater_equal, "{0} >= {1}", result=DType.BOOL)
Equal = elementwise("Equal", np.equal, "{0} == {1}", accepts="anything", result=DType.BOOL, commutative=True)
Less = elementwise("Less", np.less, "{0} < {1}", result=DType.BOOL)
Greater = elementwise("Greater", np.greater, "{0} > {1}", result=DType.BOOL)


def _select(condition: Type, x: Type, y: Type) -> Type:
    mask = as_tensor(condition)
    first = as_tensor(x)
    second = as_tensor(y)
    if mask.dtype is not DType.BOOL:
        raise IllTyped(f"needs a bool condition, not {mask}")
    return TensorType(promote([first.dtype, second.dtype]), broadcast(mask.shape, first.shape, second.shape))


def _cast(x: Type, *, to: str, transfer: bool | None = None) -> Type:
    """`transfer` marks one that narrows a value only for its way to another kernel."""
    if (DType(to).is_narrow or as_tensor(x).dtype.is_narrow) and to != as_tensor(x).dtype:
        raise IllTyped(f"cannot convert {x} to {to}; Narrow and Widen can")
    return TensorType(DType(to), as_tensor(x).shape)


def _assign(parameter: Type, value: Type, token: Type) -> Type:
    require_token(token)
    target = as_tensor(parameter)
    if not compatible(TensorType(target.dtype, broadcast(target.shape, as_tensor(value).shape)), target):
        raise IllTyped(f"cannot write {value} to {target}")
    return target


Select = Operator(
    "Select",
    Kind.ELEMENTWISE,
    _select,
    np.where,
    c=lambda dtype: "{0} ? {1} : {2}",
    exact=True,
    copied_inputs=slice(1, None),
)
# Every result is converted to its node's dtype, which is all that these two do.
Cast = Operator(
    "Cast",
    Kind.ELEMENTWISE,
    _cast,
    lambda x, to, transfer: x,
    c=lambda dtype: "{0}",
    is_no_op=lambda x, **attrs: True,
    smooth=True,
    keeps_sign=True,
    copied_inputs=FIRST_INPUT,
)
Assign = Operator("Assign", Kind.ELEMENTWISE, _assign, lambda value: value, c=lambda dtype: "{0}", writes=(0,))


def operand_dtypes(operator: Operator, dtypes: list[DType]) -> list[DType]:
    """The dtype that each operand is converted to before `operator` is applied."""
    if operator is Select:
        return [DType.BOOL, *[promote(dtypes[1:]).widened] * 2]
    return [promote(dtypes).widened] * len(dtypes)
