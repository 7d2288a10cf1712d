"""The data of tensors: small ones together, and weights streamed or left out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from gkviewer.ir.tensor import ExternalData, FileSpan, Tensor
from gkviewer.ir.types import Array, TensorType, Type, require_possible
from gkviewer.support.errors import GkError, IllTyped
from gkviewer.workspace.gkv import schema
from gkviewer.workspace.gkv.archive import CHUNK_BYTES, WEIGHTS, ByteRange, opened
from gkviewer.workspace.gkv.limits import SMALL_BYTES, Damaged


@dataclass(frozen=True)
class Omitted(ExternalData):
    """A weight that was not saved."""

    path: Path
    number: int
    """Keeps two weights of one type from passing for equal."""
    was_left_out = True

    def holds(self, type_: TensorType) -> bool:
        return False

    def read(self, type_: TensorType) -> Array:
        raise GkError(
            "it was saved without --weights, so it cannot run; `gkviewer export` writes its results as a report"
        )


@dataclass(frozen=True)
class Archived(ExternalData):
    """A weight in a .gkv file. If that is saved over, even by another process, the checksum finds it again."""

    weights: ByteRange = field(hash=False)
    offset: int

    def _span(self) -> FileSpan:
        start = self.weights.start
        present = FileSpan.at(start.path, 0)
        if present.stamp != start.stamp:
            moved = _weights_in(present)
            if moved and (moved.size, moved.crc) == (self.weights.size, self.weights.crc):
                start = moved.start
        return replace(start, offset=start.offset + self.offset)

    def holds(self, type_: TensorType) -> bool:
        return self._span().holds(type_)

    def read(self, type_: TensorType) -> Array:
        return self._span().read(type_)


@lru_cache(maxsize=8)
def _weights_in(file: FileSpan) -> ByteRange | None:
    try:
        with opened(file.path) as archive:
            return archive.weights()
    except GkError:
        return None


class TensorWriter:
    """Numbers each distinct tensor, and collects the data of the small ones and the list of the large ones."""

    def __init__(self, with_weights: bool) -> None:
        self.records: list[schema.Tensor] = []
        self.constants = bytearray()
        self.weights: list[Tensor] = []
        self.omitted: dict[int, Tensor] = {}
        """By their numbers."""
        self._with_weights = with_weights
        self._weight_bytes = 0
        self._numbers: dict[object, int] = {}

    def number_of(self, tensor: Tensor, type_: int) -> int:
        # A weight in memory is known by its identity, since comparing it would copy it.
        key = id(tensor) if tensor.held_bytes > SMALL_BYTES else (tensor, _repeated_bytes(tensor))
        if key not in self._numbers:
            self._numbers[key] = len(self.records)
            self.records.append(self._record(tensor, type_))
        return self._numbers[key]

    def _record(self, tensor: Tensor, type_: int) -> schema.Tensor:
        offset = len(self.constants)
        if element := _repeated_bytes(tensor):
            self.constants += element
            return schema.Tensor(type_, "repeated", offset)
        if tensor.type.nbytes <= SMALL_BYTES and tensor.is_available:
            self.constants += tensor.array().tobytes()
            return schema.Tensor(type_, "constants", offset)
        if not self._with_weights:
            self.omitted[len(self.records)] = tensor
            return schema.Tensor(type_, "omitted")
        self.weights.append(tensor)
        self._weight_bytes += tensor.type.nbytes
        return schema.Tensor(type_, "weights", self._weight_bytes - tensor.type.nbytes)

    def weight_chunks(self) -> Iterator[bytes]:
        for tensor in self.weights:
            array = tensor.array()
            step = CHUNK_BYTES // tensor.type.dtype.itemsize
            flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
            for start in range(0, array.size, step):
                yield flat[start : start + step].tobytes()


def _repeated_bytes(tensor: Tensor) -> bytes:
    """The one element that fills it, if there is one."""
    return b"" if tensor.in_file or tensor.uniform is None else tensor.array().flat[:1].tobytes()


@dataclass
class TensorReader:
    """Turns records into tensors. Small ones are copied, and weights stay in the file until they are needed."""

    path: Path
    constants: bytes
    weights: ByteRange | None
    _taken: int = 0
    """Bytes read from the constants so far. Each tensor gets a copy, so overlapping ones could fill the memory."""

    def tensor(self, number: int, record: schema.Tensor, type_: Type) -> Tensor:
        if not (isinstance(type_, TensorType) and type_.is_static):
            raise Damaged(f"tensor {number} has no size")
        try:
            require_possible(type_)
        except IllTyped as error:
            raise Damaged(f"tensor {number} {error}") from None
        if record.data == "omitted":
            return Tensor(type_, Omitted(self.path, number))
        if record.data == "weights":
            if not (self.weights and type_.size and record.offset + type_.nbytes <= self.weights.size):
                raise Damaged(f"tensor {number} lies outside {WEIGHTS}")
            return Tensor(type_, Archived(self.weights, record.offset))
        held = TensorType(type_.dtype, ()) if record.data == "repeated" else type_
        self._taken += held.nbytes
        if max(self._taken, record.offset + held.nbytes) > len(self.constants):
            raise Damaged(f"tensor {number} does not fit among the constants")
        data = self.constants[record.offset : record.offset + held.nbytes]
        return Tensor(type_, np.frombuffer(data, type_.dtype.numpy).reshape(held.dims))
