"""Converting to and from the narrow dtypes. A kernel holds a narrow value as its *code*, the byte that stores it."""

from functools import cache
from typing import Any

import numpy as np

from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Array, DType, TensorType, Type, as_tensor
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import Abs, And, BitwiseAnd, Equal, Less, LessOrEqual, Minimum, Or, Select
from gkviewer.ops.indexing import Gather
from gkviewer.ops.operator import Expr, Kind, Operator, constant
from gkviewer.support.errors import IllTyped

_INTEGER_BITS = {DType.I2: 2, DType.U2: 2, DType.I4: 4, DType.U4: 4}


def _recoded(x: Type, *, to: str) -> Type:
    dtypes = as_tensor(x).dtype, DType(to)
    if DType.U8 not in dtypes or not any(dtype.is_narrow for dtype in dtypes):
        raise IllTyped(f"goes between u8 and a narrow dtype, not from {x} to {to}")
    return TensorType(DType(to), as_tensor(x).shape)


def _viewed(x: Array, *, to: str) -> Any:
    return x.view(DType(to).numpy)


Recode = Operator("Recode", Kind.ELEMENTWISE, _recoded, _viewed, c=lambda dtype: "{0}", exact=True)
"""From a narrow value to its code, or back."""


def integer_range(dtype: DType) -> tuple[int, int]:
    """Of any integer dtype, narrow or not."""
    bits = _INTEGER_BITS.get(dtype, 8 * dtype.itemsize)
    return (0, 2**bits - 1) if dtype.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def is_narrow_float(dtype: DType) -> bool:
    return dtype.is_narrow and dtype not in _INTEGER_BITS


@cache
def values_by_code(dtype: DType) -> Array:
    return np.arange(256, dtype=np.uint8).view(dtype.numpy).astype(np.float32)


def _code_of_number(value: float, dtype: DType) -> int:
    return int(np.array(value).astype(dtype.numpy).view(np.uint8))


@composite("Widen")
def Widen(x: Expr, *, to: str) -> Expr:
    """Cast, from a narrow dtype."""
    with np.errstate(all="ignore"):
        table = values_by_code(x.dtype).astype(np.float32 if is_narrow_float(x.dtype) else np.int8)
    return converted(Gather(constant(Tensor.of(table)), converted(Recode(x, to=DType.U8), DType.I32)), DType(to))


def _thresholds(dtype: DType, working: DType, rounding: str) -> Array:
    """For each code of a magnitude, the least value that rounds to it. One more code stands for overflow."""
    codes = 8 if dtype is DType.F4E2M1 else 256 if dtype is DType.F8E8M0 else 128
    sizes = values_by_code(dtype)[:codes].astype(np.float64)
    sizes = sizes[np.isfinite(sizes)]
    sizes = np.append(sizes, 2 * sizes[-1] if dtype is DType.F8E8M0 else 2 * sizes[-1] - sizes[-2])
    with np.errstate(over="ignore"):
        middles = ((sizes[:-1] + sizes[1:]) / 2).astype(working.numpy)
        just_over = {
            "up": np.nextafter(sizes[:-1].astype(working.numpy), np.inf),
            "down": sizes[1:],
            "nearest": middles,
        }
        # A tie goes to the even code.
        to_even = np.where(np.arange(1, len(sizes)) % 2, np.nextafter(middles, np.inf), middles)
        return np.append(0, just_over.get(rounding, to_even)).astype(working.numpy)


def _magnitude_code(size: Expr, thresholds: Array) -> Expr:
    """The last threshold that is reached, by a binary search."""
    steps = (len(thresholds) - 1).bit_length()
    padded = np.pad(thresholds, (0, 2**steps - len(thresholds)), constant_values=np.nan)
    table = constant(Tensor.of(padded))
    code = constant(0, DType.I32)
    for step in reversed(range(steps)):
        further = code + 2**step
        code = Select(LessOrEqual(Gather(table, further), size), further, code)
    return code


def _float_code(x: Expr, to: DType, saturate: bool, rounding: str) -> Expr:
    thresholds = _thresholds(to, x.dtype, rounding if to is DType.F8E8M0 else "even")
    overflow = len(thresholds) - 1
    code = _magnitude_code(Abs(x), thresholds)
    if saturate or to is DType.F4E2M1:
        code = Minimum(code, overflow - 1)
    if to is not DType.F8E8M0:
        sign = _code_of_number(-1, to) - _code_of_number(1, to)
        is_negative = Or(Less(x, 0), Less(1 / x, 0))
        has_one_zero = to in (DType.F8E4M3UZ, DType.F8E5M2UZ)  # and the code of the other is NaN, as is overflow
        signed = Select(Or(Equal(code, 0), Equal(code, overflow)), code, code + sign) if has_one_zero else code + sign
        code = Select(is_negative, signed, code)
    return Select(Equal(x, x), code, _code_of_number(np.nan, to))


@composite("Narrow")
def Narrow(x: Expr, *, to: str, saturate: bool = True, rounding: str = "up") -> Expr:
    """Cast, to a narrow dtype. An integer wraps, and a float that an integer dtype cannot hold gives 0.

    `rounding` is for float8_e8m0fnu. The other floats round to the nearest.
    """
    return Recode(code_of(x, DType(to), saturate, rounding), to=to)


def code_of(x: Expr, dtype: DType, saturate: bool, rounding: str) -> Expr:
    """The code that Narrow gives, as u8."""
    if dtype in _INTEGER_BITS:
        if x.dtype.is_float:
            low, high = integer_range(dtype)
            x = Select(And(Less(low - 1, x), Less(x, high + 1)), x, 0)
        code = BitwiseAnd(converted(x, DType.I32), 2 ** _INTEGER_BITS[dtype] - 1)
    else:
        code = _float_code(converted(x, DType.F64 if x.dtype is DType.F64 else DType.F32), dtype, saturate, rounding)
    return converted(code, DType.U8)


def cast_to(x: Expr, dtype: DType, **narrowing: Any) -> Expr:
    """As `converted`, where either dtype may be narrow."""
    if x.dtype.is_narrow and x.dtype != dtype:
        x = Widen(x, to=DType.F32 if dtype.is_narrow else dtype)
    return Narrow(x, to=dtype, **narrowing) if dtype.is_narrow and x.dtype != dtype else converted(x, dtype)


def _bit_cast_type(x: Type, *, source: str, to: str) -> Type:
    if as_tensor(x).dtype != source or DType(source).itemsize != DType(to).itemsize:
        raise IllTyped(f"cannot read {x} as {to}")
    return TensorType(DType(to), as_tensor(x).shape)


def _same_bits(x: Array, *, source: str, to: str) -> Any:
    return x.astype(DType(source).numpy).view(DType(to).numpy)


BitCast = Operator("BitCast", Kind.LIBRARY, _bit_cast_type, _same_bits)
