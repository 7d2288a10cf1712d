"""The parameters, buffers and constants of an archive. Large ones stay in the file."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gkviewer.formats.pytorch.archive import Archive, damaged
from gkviewer.formats.pytorch.program import Layout, layout, tensor_type
from gkviewer.formats.weights import INLINE_BYTES, check_type
from gkviewer.ir.tensor import ExternalData, Tensor
from gkviewer.ir.types import Array, TensorType


def _extent(place: Layout) -> int:
    """How many elements of the storage lie from the tensor's first to its last."""
    return 1 + sum((size - 1) * stride for size, stride in zip(place.sizes, place.strides, strict=True))


def _gathered(elements: Array, place: Layout) -> Array:
    strides = [
        stride * elements.itemsize if size > 1 else 0 for size, stride in zip(place.sizes, place.strides, strict=True)
    ]
    return np.asarray(np.lib.stride_tricks.as_strided(elements, place.sizes, strides, writeable=False), order="C")


@dataclass(frozen=True)
class _StridedData(ExternalData):
    """Elements that are not in row order in their storage. They are put in order each time that they are read."""

    storage: Tensor
    place: Layout

    def holds(self, type_: TensorType) -> bool:
        return self.storage.is_available

    def read(self, type_: TensorType) -> Array:
        return _gathered(self.storage.array(), self.place)


@dataclass(frozen=True)
class Stored:
    """Where a tensor's data is. Tied weights have equal ones."""

    member: str
    type: TensorType
    place: Layout

    def overlaps(self, other: "Stored") -> bool:
        """Whether the two may share elements."""
        first, second = sorted((self.place, other.place), key=lambda place: place.offset)
        return self.member == other.member and second.offset < first.offset + _extent(first)


class StoredTensors:
    """Finds and reads tensors by their names in the model, such as `layer1.0.weight`."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._entries: dict[str, tuple[str, Mapping[str, Any]]] = {}
        self._contents: dict[str, bytes] = {}
        for kind in ("weights", "constants"):
            config = f"data/{kind}/{archive.model}_{kind}_config.json"
            entries = archive.json(config)["config"] if config in archive else {}
            self._entries |= {name: (f"data/{kind}/{entry['path_name']}", entry) for name, entry in entries.items()}

    def is_pickled(self, name: str) -> bool:
        """PyTorch pickles tensor subclasses, and version 2.8 pickled all weights together."""
        if name in self._entries:
            return bool(self._entries[name][1]["use_pickle"])
        if f"data/weights/{self._archive.model}.pt" not in self._archive:
            raise damaged(f"it does not list the weight {name}")
        return True

    def first_name(self, name: str) -> str:
        """Of the names of a tied weight, the one that `named_parameters` gives."""
        return self._first_names[self._identity(name)]

    @cached_property
    def _first_names(self) -> dict[tuple[str, str], str]:
        return {self._identity(name): name for name in reversed(self._entries)}

    def _identity(self, name: str) -> tuple[str, str]:
        member, entry = self._entries[name]
        return member, repr(entry.get("tensor_meta"))

    def find(self, name: str) -> Stored | None:
        """None if there is no data that can be read, as for a model on the `meta` device."""
        if self.is_pickled(name):
            return None
        member, entry = self._entries[name]
        type_ = tensor_type(entry["tensor_meta"])
        place = layout(entry["tensor_meta"])
        if not isinstance(type_, TensorType):
            return None
        check_type(name, type_)
        if place is None or not type_.is_static or min((place.offset, *place.strides)) < 0:
            raise damaged(f"the sizes or strides of {name} are impossible")
        held = self._archive.size_of(member)
        if type_.size and not held:
            return None
        if type_.size and (place.offset + _extent(place)) * type_.dtype.itemsize > held:
            raise damaged(f"{name} is {type_}, and reaches past the {held:,} bytes of its data")
        return Stored(member, type_, place)

    def tensor(self, stored: Stored) -> Tensor:
        if not stored.type.size:
            return Tensor.filled(stored.type, 0)
        if stored.place.is_contiguous:
            return self._consecutive(stored, stored.type)
        storage = self._consecutive(stored, TensorType(stored.type.dtype, (_extent(stored.place),)))
        data = _StridedData(storage, stored.place)
        return Tensor(stored.type, data.read(stored.type) if stored.type.nbytes <= INLINE_BYTES else data)

    def _consecutive(self, stored: Stored, type_: TensorType) -> Tensor:
        """The elements that follow each other in the storage, from the tensor's first on."""
        start = stored.place.offset * type_.dtype.itemsize
        if span := self._archive.span(stored.member, start):
            return Tensor(type_, span if type_.nbytes > INLINE_BYTES else span.read(type_).copy())
        if stored.member not in self._contents:
            self._contents[stored.member] = self._archive.read(stored.member)
        content = self._contents[stored.member]
        if start + type_.nbytes > len(content):
            raise damaged(f"{stored.member} is cut off")
        return Tensor(type_, np.frombuffer(content, type_.dtype.numpy, type_.size, start).reshape(type_.dims))
