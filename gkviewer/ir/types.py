"""What a value can be: a tensor, a tuple, an ordering token, or something that is not known."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, cached_property
from threading import Lock
from typing import Any, TypeAlias, cast
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from gkviewer.support.errors import IllTyped, NeedsSizes

Array: TypeAlias = NDArray[Any]
Dim: TypeAlias = int | str | None
"""A size, a symbol such as "batch", or unknown."""
Shape: TypeAlias = tuple[Dim, ...]

MAX_RANK = 32
MAX_ELEMENTS = 2**59
ELEMENTS_LIMIT = f"2^{MAX_ELEMENTS.bit_length() - 1} elements"


class DType(StrEnum):
    """The type of a tensor's elements. Its value is its name in `.gk` text."""

    BOOL = "bool"
    U8 = "u8"
    I8 = "i8"
    U16 = "u16"
    I16 = "i16"
    U32 = "u32"
    I32 = "i32"
    U64 = "u64"
    I64 = "i64"
    F16 = "f16"
    BF16 = "bf16"
    F32 = "f32"
    F64 = "f64"
    # The narrow dtypes, under ml_dtypes' names.
    I2 = "int2"
    U2 = "uint2"
    I4 = "int4"
    U4 = "uint4"
    F4E2M1 = "float4_e2m1fn"
    F8E4M3 = "float8_e4m3fn"
    F8E4M3UZ = "float8_e4m3fnuz"
    F8E5M2 = "float8_e5m2"
    F8E5M2UZ = "float8_e5m2fnuz"
    F8E8M0 = "float8_e8m0fnu"

    @cached_property
    def is_narrow(self) -> bool:
        """Whether it only stores quantised values, one to a byte. They can be moved and converted, and no more."""
        return "int" in self or "float" in self

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if self is DType.BF16 or self.is_narrow:
            import ml_dtypes  # it takes over a second, and few graphs need it

            return cast("np.dtype[Any]", np.dtype(getattr(ml_dtypes, self if self.is_narrow else "bfloat16")))
        return np.dtype(bool if self is DType.BOOL else f"{self[0]}{int(self[1:]) // 8}")

    @cached_property
    def itemsize(self) -> int:
        return 1 if self is DType.BOOL or self.is_narrow else int(self.lstrip("uibf")) // 8

    @cached_property
    def is_float(self) -> bool:
        return self in (DType.F16, DType.BF16, DType.F32, DType.F64)

    @cached_property
    def widened(self) -> DType:
        """The type that arithmetic on this one is done in."""
        return DType.F32 if self in (DType.F16, DType.BF16) else self

    @property
    def epsilon(self) -> float:
        if self is DType.BF16:
            return 2.0**-7
        return float(np.finfo(self.numpy).eps) if self.is_float else 0.0

    @property
    def normal_range(self) -> tuple[float, float]:
        """The smallest and largest magnitudes that a float holds at full precision."""
        if self is DType.BF16:
            return 2.0**-126, (2 - self.epsilon) * 2.0**127
        limits = np.finfo(self.numpy)
        return float(limits.smallest_normal), float(limits.max)

    @staticmethod
    def of(dtype: np.dtype[Any]) -> DType:
        if dtype.kind in "uif" and dtype.itemsize <= 8 and (name := f"{dtype.kind}{dtype.itemsize * 8}") != "f8":
            return DType(name)
        if dtype.kind == "b" or dtype.name == "bfloat16":
            return DType.BOOL if dtype.kind == "b" else DType.BF16
        if dtype.name in NARROW_DTYPES:
            return DType(dtype.name)
        raise IllTyped(f"{dtype} values are not supported")


NARROW_DTYPES = tuple(dtype for dtype in DType if dtype.is_narrow)
PLAIN_DTYPES = tuple(dtype for dtype in DType if not dtype.is_narrow)


def storable(array: Array) -> Array:
    """For an .npy file, which keeps the dtypes that NumPy lacks as raw bytes."""
    return array.view("V1") if array.dtype.name in NARROW_DTYPES else array


_TENSOR_TYPES: dict[tuple[object, ...], TensorType] = {}


@dataclass(frozen=True, eq=False, init=False)
class TensorType:
    """A dtype and a shape. Equal types are one object, so they compare by identity, and a pickle holds each once."""

    dtype: DType
    shape: Shape

    def __new__(cls, dtype: DType, shape: Shape) -> TensorType:
        # 2.0 equals 2 but is no size, and a file that says so must not poison the type for every later graph.
        key = dtype, shape, *map(type, shape)
        if (known := _TENSOR_TYPES.get(key)) is None:
            if bool in map(type, shape):
                return cls(dtype, tuple(int(dim) if isinstance(dim, bool) else dim for dim in shape))
            made = super().__new__(cls)
            vars(made).update(dtype=DType(dtype), shape=shape)
            known = _TENSOR_TYPES.setdefault(key, made)
        return known

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorType, (self.dtype, self.shape)

    @cached_property
    def rank(self) -> int:
        return len(self.shape)

    @cached_property
    def is_static(self) -> bool:
        return all(type(dim) is int for dim in self.shape)

    @cached_property
    def dims(self) -> tuple[int, ...]:
        if not self.is_static:
            raise NeedsSizes(f"the size of {self} is not known")
        return self.shape  # type: ignore[return-value]

    @cached_property
    def size(self) -> int:
        return math.prod(self.dims)

    @cached_property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype}{shape_text(self.shape)}"


# Held weakly, since a tuple can have thousands of items and a new type at each step.
_TUPLE_TYPES: WeakValueDictionary[tuple[Type, ...], TupleType] = WeakValueDictionary()
_TUPLE_TYPES_LOCK = Lock()


@dataclass(frozen=True, eq=False, init=False)
class TupleType:
    """As with TensorType, equal ones are one object."""

    items: tuple[Type, ...]

    def __new__(cls, items: tuple[Type, ...]) -> TupleType:
        made = super().__new__(cls)
        vars(made).update(items=items)
        with _TUPLE_TYPES_LOCK:
            return _TUPLE_TYPES.setdefault(items, made)

    def __reduce__(self) -> tuple[Any, ...]:
        return TupleType, (self.items,)

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.items))})"


@dataclass(frozen=True, slots=True, eq=False)
class TokenType:
    """TOKEN is the only one."""

    def __reduce__(self) -> str:
        return "TOKEN"

    def __str__(self) -> str:
        return "token"


@dataclass(frozen=True, slots=True, eq=False)
class UnknownType:
    """UNKNOWN is the only one."""

    def __reduce__(self) -> str:
        return "UNKNOWN"

    def __str__(self) -> str:
        return "unknown"


@dataclass(frozen=True, slots=True)
class ForeignType:
    """A type that the file names and nothing here can hold, such as a string or a sequence."""

    name: str

    @property
    def family(self) -> str:
        """The name without its shape or element type."""
        return self.name.partition("[")[0]

    def __str__(self) -> str:
        return self.name


Type: TypeAlias = TensorType | TupleType | TokenType | UnknownType | ForeignType
TOKEN = TokenType()
UNKNOWN = UnknownType()


def complex_as_pairs(array: Array) -> Array:
    """Complex numbers as graphs hold them: real and imaginary parts along a last axis. Any other array is kept."""
    return np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def shape_text(shape: Shape) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def as_tensor(type_: Type) -> TensorType:
    if not isinstance(type_, TensorType):
        raise (NeedsSizes if type_ is UNKNOWN else IllTyped)(f"needs a tensor, not {type_}")
    return type_


def compatible(a: Type, b: Type) -> bool:
    """Whether one value could have both types."""
    if a == b or UNKNOWN in (a, b):
        return True
    if isinstance(a, TupleType) and isinstance(b, TupleType):
        return len(a.items) == len(b.items) and all(map(compatible, a.items, b.items))
    if isinstance(a, TensorType) and isinstance(b, TensorType):
        return a.dtype == b.dtype and a.rank == b.rank and all(map(may_be_equal, a.shape, b.shape))
    return False


def is_sized(type_: Type) -> bool:
    if isinstance(type_, TupleType):
        return all(map(is_sized, type_.items))
    return type_ == TOKEN or (isinstance(type_, TensorType) and type_.is_static)


def common_type(a: Type, b: Type) -> Type:
    """What is known of a value that has either type."""
    if isinstance(a, TupleType) and isinstance(b, TupleType) and len(a.items) == len(b.items):
        return TupleType(tuple(map(common_type, a.items, b.items)))
    if isinstance(a, TensorType) and isinstance(b, TensorType) and (a.dtype, a.rank) == (b.dtype, b.rank):
        return TensorType(a.dtype, tuple(x if x == y else None for x, y in zip(a.shape, b.shape, strict=True)))
    return a if a == b else UNKNOWN


def refined(inferred: Type, stated: Type) -> Type:
    """An inferred type, with what it leaves unknown taken from one that a file states, if the two agree."""
    if inferred is UNKNOWN:
        return UNKNOWN if isinstance(stated, ForeignType) else stated
    if not compatible(inferred, stated):
        return inferred
    if isinstance(inferred, TupleType) and isinstance(stated, TupleType):
        return TupleType(tuple(map(refined, inferred.items, stated.items)))
    if isinstance(inferred, TensorType) and isinstance(stated, TensorType):
        pairs = zip(inferred.shape, stated.shape, strict=True)
        return TensorType(inferred.dtype, tuple(theirs if ours is None else ours for ours, theirs in pairs))
    return inferred


def with_dims(type_: Type, change: Callable[[Dim], Dim]) -> Type:
    if isinstance(type_, TupleType):
        return TupleType(tuple(with_dims(item, change) for item in type_.items))
    return TensorType(type_.dtype, tuple(map(change, type_.shape))) if isinstance(type_, TensorType) else type_


def require_possible(type_: Type) -> None:
    if isinstance(type_, TensorType) and (reason := _why_impossible(type_)):
        raise IllTyped(reason)


@cache
def _why_impossible(type_: TensorType) -> str | None:
    sizes = [dim for dim in type_.shape if isinstance(dim, int)]
    if type_.rank > MAX_RANK:
        return f"has {type_.rank} axes, and the limit is {MAX_RANK}"
    if min(sizes, default=0) < 0:
        return f"is {type_}, and no tensor can be of a negative size"
    if math.prod(size or 1 for size in sizes) >= MAX_ELEMENTS:
        return f"is {type_}, and no tensor can be that large: the limit is {ELEMENTS_LIMIT}"
    return None


def may_be_equal(a: Dim, b: Dim) -> bool:
    return a == b or not (isinstance(a, int) and isinstance(b, int))


def surely_same_shape(a: TensorType, b: TensorType) -> bool:
    """Two unknown dimensions need not be equal, though two uses of one symbol are."""
    return a.shape == b.shape and None not in a.shape
