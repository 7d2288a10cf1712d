"""Types, literals and expressions in C++."""

import math
from collections.abc import Sequence

from gkviewer.ir.tensor import number_text
from gkviewer.ir.types import DType
from gkviewer.ops import OPERATORS
from gkviewer.ops.elementwise import operand_dtypes

STORED_AS = {
    DType.BOOL: "bool",
    DType.U8: "unsigned char",
    DType.I8: "signed char",
    DType.U16: "unsigned short",
    DType.I16: "short",
    DType.U32: "unsigned",
    DType.I32: "int",
    DType.U64: "unsigned long long",
    DType.I64: "long long",
    DType.F16: "__half",
    DType.BF16: "__nv_bfloat16",
    DType.F32: "float",
    DType.F64: "double",
}


def held_as(dtype: DType) -> str:
    """The type of a value between memory accesses."""
    return STORED_AS[dtype.widened]


def literal(value: str, dtype: DType) -> str:
    """From a Python `repr`."""
    if dtype is DType.BOOL:
        return value.lower()
    if not dtype.is_float:
        number = int(value)
        suffix = {DType.U32: "u", DType.U64: "ull", DType.I64: "ll"}.get(dtype, "")
        # The most negative integer has no literal of its own.
        text = f"{number + 1}{suffix} - 1" if number in (-(2**31), -(2**63)) else f"{number}{suffix}"
        return f"({text})" if number < 0 else text
    real = float(value)
    if math.isfinite(real):
        text = number_text(real, dtype.widened) + ("" if dtype is DType.F64 else "f")
        return f"({text})" if text.startswith("-") else text
    bits = "0x7fc00000u" if math.isnan(real) else "0x7f800000u" if real > 0 else "0xff800000u"
    return f"{held_as(dtype)}(__uint_as_float({bits}))" if dtype is DType.F64 else f"__uint_as_float({bits})"


def converted(text: str, source: DType, target: DType) -> str:
    return text if source.widened is target.widened else f"({held_as(target)}){text}"


def stored(text: str, dtype: DType) -> str:
    return text if dtype is dtype.widened else f"{STORED_AS[dtype]}({text})"


def loaded(text: str, dtype: DType) -> str:
    return text if dtype is dtype.widened else f"float({text})"


def expression(op: str, result: DType, operands: Sequence[tuple[str, DType]]) -> str:
    if op == "Cast":
        ((text, source),) = operands
        # A conversion to 16 bits rounds, though arithmetic on such values stays in f32.
        narrowed = text if source is DType.F64 and result is DType.F16 else converted(text, source, result)
        return loaded(stored(narrowed, result), result)
    operator = OPERATORS[op]
    assert operator.c is not None
    working = operand_dtypes(operator, [dtype for _, dtype in operands])
    texts = [converted(text, dtype, target) for (text, dtype), target in zip(operands, working, strict=True)]
    return operator.c(working[-1]).format(*texts, T=held_as(working[-1]))
