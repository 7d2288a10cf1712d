"""The data of constants and parameters."""

from __future__ import annotations

import hashlib
import math
import stat
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from gkviewer.ir.types import Array, DType, TensorType
from gkviewer.support.errors import GkError

_LARGEST_SCAN = 2**20
"""Larger weights are not read just to see whether their elements are all equal."""


class ExternalData:
    """Data that is not held in memory. Two that are equal are the same data."""

    was_left_out: ClassVar[bool] = False
    """Whether the file was saved without it on purpose."""

    def holds(self, type_: TensorType) -> bool:
        """Whether it can be read."""
        raise NotImplementedError

    def read(self, type_: TensorType) -> Array:
        """Raises GkError with the cause, if it cannot."""
        raise NotImplementedError


@dataclass(frozen=True)
class FileSpan(ExternalData):
    """Where a tensor's bytes lie. The stamp tells whether the file is still the one that was opened."""

    path: Path
    offset: int
    stamp: tuple[int, int] | None

    @staticmethod
    def at(path: Path, offset: int) -> FileSpan:
        return FileSpan(path.absolute(), offset, stamp_of(path))

    @property
    def is_current(self) -> bool:
        """Whether the file is still as it was."""
        return self.stamp is not None and self.stamp == stamp_of(self.path)

    def holds(self, type_: TensorType) -> bool:
        stamp = self.stamp
        return stamp is not None and self.is_current and self.offset + type_.nbytes <= stamp[0]

    def read(self, type_: TensorType) -> Array:
        stamp = stamp_of(self.path)
        if stamp is None:
            raise GkError(f"the weights in {self.path} are missing")
        if stamp != self.stamp:
            raise GkError(f"{self.path} has changed since it was opened; reload it")
        if self.offset + type_.nbytes > stamp[0]:
            raise GkError(f"{self.path} is too short for the weights that it should hold")
        try:
            data = np.memmap(self.path, np.uint8, "r", self.offset, (type_.nbytes,))
        except OSError as error:
            raise GkError(f"the weights in {self.path} cannot be read: {error.strerror}") from error
        return np.asarray(data).view(type_.dtype.numpy).reshape(type_.dims)


def stamp_of(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


class Tensor:
    """An immutable array, held in memory, as one repeated value, or as a span of a file."""

    def __init__(self, type_: TensorType, data: Array | ExternalData) -> None:
        self.type = type_
        self._data = data

    @staticmethod
    def of(array: Array) -> Tensor:
        return Tensor(TensorType(DType.of(array.dtype), array.shape), array)

    @staticmethod
    def filled(type_: TensorType, value: Any) -> Tensor:
        with np.errstate(over="ignore"):
            return Tensor(type_, np.array(value).astype(type_.dtype.numpy))

    @property
    def in_file(self) -> bool:
        return isinstance(self._data, ExternalData)

    @property
    def is_available(self) -> bool:
        """Whether its data can be read. A model's external weights may be missing."""
        return not isinstance(self._data, ExternalData) or self._data.holds(self.type)

    @property
    def was_left_out(self) -> bool:
        """Whether its file was saved without weights, as opposed to having lost them."""
        return isinstance(self._data, ExternalData) and self._data.was_left_out

    @property
    def held_bytes(self) -> int:
        return 0 if isinstance(self._data, ExternalData) else self._data.nbytes

    def array(self) -> Array:
        data = self._data.read(self.type) if isinstance(self._data, ExternalData) else self._data
        return np.broadcast_to(data, self.type.dims)

    @cached_property
    def uniform(self) -> float | int | bool | None:
        """The value that every element has, bit for bit, if there is one."""
        if self.type.size == 0 or (self.in_file and (self.type.nbytes > _LARGEST_SCAN or not self.is_available)):
            return None
        flat = (self.array() if isinstance(self._data, ExternalData) else self._data).reshape(-1)
        bits = flat.view(f"u{flat.itemsize}")
        # Most weights differ within a few elements, which spares reading the rest.
        if (bits[:16] != bits[0]).any() or (bits != bits[0]).any():
            return None
        return float(flat[0]) if self.type.dtype.is_float else flat[0].item()

    @cached_property
    def _identity(self) -> tuple[TensorType, object]:
        if isinstance(self._data, ExternalData):
            return self.type, self._data
        if self.uniform is not None:
            return self.type, repr(self.uniform)
        return self.type, hashlib.blake2b(self.array().tobytes()).digest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"Tensor({self.type})"


def number_text(value: float | int | bool, dtype: DType) -> str:
    """The shortest digits that read back as `value` in `dtype`."""
    if not dtype.is_float or not math.isfinite(value):
        return str(value)
    scalar_type = np.float32 if dtype is DType.BF16 else dtype.numpy.type
    return repr(float(np.format_float_scientific(scalar_type(value))))
