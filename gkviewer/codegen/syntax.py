"""Types, literals and expressions, in what C and CUDA have in common."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gkviewer.ir.tensor import number_text
from gkviewer.ir.types import NARROW_DTYPES, DType
from gkviewer.ops import OPERATORS
from gkviewer.ops.elementwise import operand_dtypes

C_TYPES = {
    DType.BOOL: "bool",
    DType.U8: "unsigned char",
    DType.I8: "signed char",
    DType.U16: "unsigned short",
    DType.I16: "short",
    DType.U32: "unsigned",
    DType.I32: "int",
    DType.U64: "unsigned long long",
    DType.I64: "long long",
    DType.F32: "float",
    DType.F64: "double",
} | dict.fromkeys(NARROW_DTYPES, "unsigned char")

_SHARED_HELPERS = {
    "int_from_$t(": """\
// C leaves the conversion of NaN, or of a float that is out of range, undefined. These give what x86 does.
$inline int int_from_$t($T x) { return (int)(fabs(x) < 0x1p31f ? x : -0x1p31f); }""",
    "long_from_$t(": """\
$inline long long long_from_$t($T x) { return (long long)(fabs(x) < 0x1p63f ? x : -0x1p63f); }""",
    "u64_from_$t(": """\
$inline unsigned long long u64_from_$t($T x) { return long_from_$t(x >= 0x1p63f && x < 0x1p64f ? x - 0x1p64f : x); }""",
    "integer_quotient_$t(": """\
// C leaves a division by zero undefined, and that of the most negative integer by -1.
$inline $T integer_quotient_$t($T x, $T y) {
  if (y < 0 && y == ($T)-1) return 0ull - x;
  return y == 0 ? 0 : x / y;
}""",
    "integer_remainder_$t(": """\
$inline $T integer_remainder_$t($T x, $T y) { return y == 0 || (y < 0 && y == ($T)-1) ? 0 : x % y; }""",
    "signed_as_divisor_$t(": """\
$inline $T signed_as_divisor_$t($T remainder, $T y) {
  if (remainder == 0) return y < 0 ? -($T)0 : ($T)0;
  return (remainder < 0) != (y < 0) ? remainder + y : remainder;
}""",
    "integer_power_$t(": """\
$inline $T integer_power_$t($T base, $T exponent) {
  if (exponent < 0) return base == 1 ? 1 : base == -1 ? (exponent % 2 ? -1 : 1) : 0;
  unsigned long long result = 1, factor = base;
  for (; exponent; exponent /= 2, factor *= factor)
    if (exponent % 2) result *= factor;
  return result;
}""",
    "bounded_$t(": """\
// A negative index counts from the end. One that is out of range is clamped, so that no access strays.
$inline $T bounded_$t($T index, $T size) {
  if (index < 0) index += size;
  return index < 0 ? 0 : index < size ? index : size - 1;
}""",
    "uniform_from(": """\
// SplitMix64's mixer, cut to the 24 bits of a float in [0, 1).
$inline float uniform_from(unsigned long long bits) {
  bits *= 0x9e3779b97f4a7c15ull;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ull;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebull;
  return ((bits ^ bits >> 31) >> 40) / 16777216.0f;
}""",
}
_FROM_FLOAT = {DType.U32: "long_from", DType.I64: "long_from", DType.U64: "u64_from"}


def held_as(dtype: DType) -> str:
    """The type of a value between memory accesses."""
    return C_TYPES[dtype.widened]


def converted(text: str, source: DType, target: DType) -> str:
    """The expression `text` as a value of another dtype. `ops.elementwise.cast` is the same in NumPy."""
    if source.widened is target.widened:
        return text
    if source.is_float and not target.is_float and target is not DType.BOOL:
        helper = _FROM_FLOAT.get(target, "int_from")
        text = f"{helper}_{source.widened}({text})"
    return f"({held_as(target)}){text}"


@dataclass(frozen=True, eq=False)
class Dialect:
    """What differs between the C and the CUDA that is generated: 16-bit types, special values and helper functions."""

    name: str
    storage: Mapping[DType, tuple[str, str, str]]
    """For a dtype that memory holds as another type: that type, how to load {0} and how to store it."""
    f64_to_f16: str
    """How to convert {0} without rounding twice."""
    infinity: str
    nan: str
    inline: str
    expressions: Mapping[tuple[str, DType], str]
    """Templates that override an operator's own, by its name and its result's dtype."""
    helpers: Mapping[str, str]
    """By the text that shows a use of each. A helper may use an earlier one."""

    def stored_as(self, dtype: DType) -> str:
        return self.storage[dtype][0] if dtype in self.storage else C_TYPES[dtype]

    def loaded(self, text: str, dtype: DType) -> str:
        return self.storage[dtype][1].format(text) if dtype in self.storage else text

    def stored(self, text: str, dtype: DType) -> str:
        return self.storage[dtype][2].format(text) if dtype in self.storage else text

    def literal(self, value: str, dtype: DType) -> str:
        """From a Python `repr`."""
        if dtype is DType.BOOL:
            return value.lower()
        if dtype.is_narrow:  # a kernel holds its code
            return str(np.array(float(value)).astype(dtype.numpy).view(np.uint8))
        if not dtype.is_float:
            number = int(value)
            suffix = {DType.U32: "u", DType.U64: "ull", DType.I64: "ll"}.get(dtype, "")
            # The most negative integer has no literal of its own.
            text = f"{number + 1}{suffix} - 1" if number in (-(2**31), -(2**63)) else f"{number}{suffix}"
            return f"({text})" if number < 0 else text
        real = float(value)
        if math.isfinite(real):
            text = number_text(real, dtype.widened) + ("" if dtype is DType.F64 else "f")
        else:
            magnitude = converted(self.nan if math.isnan(real) else self.infinity, DType.F32, dtype)
            text = f"-{magnitude}" if real < 0 else magnitude
        return f"({text})" if text.startswith("-") else text

    def expression(self, op: str, result: DType, operands: Sequence[tuple[str, DType]]) -> str:
        if op == "Cast":
            ((text, source),) = operands
            if (source, result) == (DType.F64, DType.F16):
                return self.loaded(self.f64_to_f16.format(text), result)
            text = converted(text, source, result)
            # A conversion to 16 bits rounds, though arithmetic on such values stays in f32.
            return text if result is result.widened else self.loaded(self.stored(text, result), result)
        operator = OPERATORS[op]
        assert operator.c is not None
        working = operand_dtypes(operator, [dtype for _, dtype in operands])
        texts = [converted(text, dtype, target) for (text, dtype), target in zip(operands, working, strict=True)]
        common = working[-1]
        template = self.expressions.get((op, result)) or operator.c(common)
        unsigned = C_TYPES[DType.U64 if common.itemsize == 8 else DType.U32]
        return template.format(*texts, t=common, T=C_TYPES[common], U=unsigned)

    def prelude(self, code: str) -> str:
        """The headers and helpers that `code` uses."""
        parts: list[str] = []
        for marker, template in reversed({**self.helpers, **_SHARED_HELPERS}.items()):
            uses = re.findall(re.escape(marker).replace(r"\$t", r"(\w+)"), "\n".join([*parts, code]))
            for use in sorted(set(uses)):
                text = template.replace("$inline", self.inline)
                parts.insert(0, text.replace("$T", C_TYPES[DType(use)]).replace("$t", use) if "$t" in marker else text)
        return "".join(f"{part}\n\n" for part in parts)
