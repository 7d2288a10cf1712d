"""Checks and look-ups for tensor data, shared by the binary formats."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gkviewer.ir.tensor import ExternalData, FileSpan, Tensor
from gkviewer.ir.types import Array, DType, TensorType, require_possible
from gkviewer.support.errors import GkError, IllTyped

INLINE_BYTES = 4096
"""Larger tensors stay in their file until a run needs them."""
_PREFIX_BYTES = 64
"""Searching by a tensor's start is several times faster than by all of it, and nearly always enough."""
_PACKED_BITS = {DType.I2: 2, DType.U2: 2, DType.I4: 4, DType.U4: 4, DType.F4E2M1: 4}
"""The dtypes of which a file keeps several elements in a byte, the first in the lowest bits."""


def _stored_bytes(type_: TensorType) -> int:
    bits = _PACKED_BITS.get(type_.dtype)
    return -(-type_.size * bits // 8) if bits else type_.nbytes


def _unpacked(stored: Array, type_: TensorType) -> Array:
    if bits := _PACKED_BITS.get(type_.dtype):
        shifts = np.arange(0, 8, bits, dtype=np.uint8)
        stored = (stored[:, None] >> shifts & 2**bits - 1).reshape(-1)[: type_.size]
    return stored.view(type_.dtype.numpy).reshape(type_.dims)


@dataclass(frozen=True)
class _PackedSpan(ExternalData):
    """Packed elements in a file, which are unpacked each time that they are read."""

    span: FileSpan

    def holds(self, type_: TensorType) -> bool:
        return self.span.holds(TensorType(DType.U8, (_stored_bytes(type_),)))

    def read(self, type_: TensorType) -> Array:
        return _unpacked(self.span.read(TensorType(DType.U8, (_stored_bytes(type_),))), type_)


def _in_file(type_: TensorType, span: FileSpan) -> Tensor:
    return Tensor(type_, _PackedSpan(span) if type_.dtype in _PACKED_BITS else span)


class Weights:
    """Makes the tensors of one model file. Large ones are left in their files, and only their place is kept."""

    def __init__(self, path: Path | None, content: bytes = b"") -> None:
        """`content` is that of the file, if embedded tensors are to be looked for in it."""
        self._path = path
        self._content = content
        self._searched_to = 0

    def embedded(self, name: str, type_: TensorType, data: bytes) -> Tensor:
        _check_length(name, type_, len(data))
        if len(data) <= INLINE_BYTES or self._path is None or not self._content:
            return Tensor(type_, _unpacked(np.frombuffer(data, np.uint8), type_))
        # Protobuf does not say where a field lay, but any place with the same bytes will do.
        offset = self._content.find(data[:_PREFIX_BYTES], self._searched_to)
        if offset < 0 or not self._content.startswith(data, offset):
            offset = self._content.find(data, self._searched_to)
        if offset < 0:
            offset = self._content.index(data)
        self._searched_to = offset + len(data)
        return _in_file(type_, FileSpan.at(self._path, offset))

    def in_own_file(self, name: str, type_: TensorType, offset: int, length: int) -> Tensor:
        _check_length(name, type_, length)
        if self._path is None:
            raise GkError(f"{name} has no data")
        return _in_file(type_, FileSpan.at(self._path, offset))

    def external(self, name: str, type_: TensorType, location: str, offset: int, length: int | None) -> Tensor:
        length = _stored_bytes(type_) if length is None and type_.is_static else length
        _check_length(name, type_, length)
        if self._path is None:
            raise GkError(
                f"{name} keeps its data in {location!r}; load the external data too, or give the model's path"
            )
        # A model cache links both files into one folder of blobs, so where the model really lies counts too.
        folders = self._path.parent.resolve(), self._path.resolve().parent
        target = Path(os.path.realpath(folders[0] / location.replace("\0", "")))
        leaves = "\0" in location or Path(location).is_absolute() or os.path.normpath(location).split(os.sep)[0] == ".."
        if leaves or offset < 0 or not any(map(target.is_relative_to, folders)):
            raise GkError(f"{name} keeps its data at {location!r}, outside the model's folder")
        if length == 0:
            return Tensor.filled(type_, 0)
        return _in_file(type_, FileSpan.at(target, offset))


def check_type(name: str, type_: TensorType) -> None:
    try:
        require_possible(type_)
    except IllTyped as error:
        raise GkError(f"{name} {error}") from None


def _check_length(name: str, type_: TensorType, length: int | None) -> None:
    check_type(name, type_)
    if not type_.is_static or _stored_bytes(type_) != length:
        raise GkError(f"{name} is {type_}, but has {length} bytes of data")
