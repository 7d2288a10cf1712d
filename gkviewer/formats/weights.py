"""Checks and look-ups for tensor data, shared by the binary formats."""

import os
from pathlib import Path

import numpy as np

from gkviewer.ir.tensor import FileSpan, Tensor
from gkviewer.ir.types import TensorType, require_possible
from gkviewer.support.errors import GkError, IllTyped

INLINE_BYTES = 4096
"""Larger tensors stay in their file until a run needs them."""
_PREFIX_BYTES = 64
"""Searching by a tensor's start is several times faster than by all of it, and nearly always enough."""


class Weights:
    """Makes the tensors of one model file. Large ones are left in their files, and only their place is kept."""

    def __init__(self, path: Path | None, content: bytes) -> None:
        self._path = path
        self._content = content
        self._searched_to = 0

    def embedded(self, name: str, type_: TensorType, data: bytes) -> Tensor:
        _check_length(name, type_, len(data))
        if len(data) <= INLINE_BYTES or self._path is None:
            return Tensor(type_, np.frombuffer(data, type_.dtype.numpy).reshape(type_.dims))
        # Protobuf does not say where a field lay, but any place with the same bytes will do.
        offset = self._content.find(data[:_PREFIX_BYTES], self._searched_to)
        if offset < 0 or not self._content.startswith(data, offset):
            offset = self._content.find(data, self._searched_to)
        if offset < 0:
            offset = self._content.index(data)
        self._searched_to = offset + len(data)
        return Tensor(type_, FileSpan.at(self._path, offset))

    def external(self, name: str, type_: TensorType, location: str, offset: int, length: int | None) -> Tensor:
        length = type_.nbytes if length is None and type_.is_static else length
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
        return Tensor(type_, FileSpan.at(target, offset))


def check_type(name: str, type_: TensorType) -> None:
    try:
        require_possible(type_)
    except IllTyped as error:
        raise GkError(f"{name} {error}") from None


def _check_length(name: str, type_: TensorType, length: int | None) -> None:
    check_type(name, type_)
    if not type_.is_static or type_.nbytes != length:
        raise GkError(f"{name} is {type_}, but has {length} bytes of data")
