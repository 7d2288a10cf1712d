"""Checks and look-ups for tensor data, shared by the binary formats."""

from pathlib import Path

import numpy as np

from gkviewer.errors import GkError
from gkviewer.ir.tensor import FileSpan, Tensor
from gkviewer.ir.types import TensorType

INLINE_BYTES = 4096
"""Larger tensors stay in their file until a run needs them."""


class Weights:
    def __init__(self, path: Path, content: bytes) -> None:
        self._path = path
        self._content = content
        self._searched_to = 0

    def embedded(self, name: str, type_: TensorType, data: bytes) -> Tensor:
        _check_length(name, type_, len(data))
        if len(data) <= INLINE_BYTES:
            return Tensor(type_, np.frombuffer(data, type_.dtype.numpy).reshape(type_.dims))
        # Protobuf does not say where a field lay, but any place with the same bytes will do.
        offset = self._content.find(data, self._searched_to)
        if offset < 0:
            offset = self._content.index(data)
        self._searched_to = offset + len(data)
        return Tensor(type_, FileSpan.at(self._path, offset))

    def external(self, name: str, type_: TensorType, location: str, offset: int, length: int) -> Tensor:
        _check_length(name, type_, length)
        folder = self._path.parent.resolve()
        if "\0" in location or offset < 0 or not (target := (folder / location).resolve()).is_relative_to(folder):
            raise GkError(f"{name} keeps its data at {location!r}, outside the model's folder")
        if length == 0:
            return Tensor.filled(type_, 0)
        return Tensor(type_, FileSpan.at(target, offset))


def _check_length(name: str, type_: TensorType, length: int) -> None:
    if not type_.is_static or type_.nbytes != length:
        raise GkError(f"{name} is {type_}, but has {length} bytes of data")
