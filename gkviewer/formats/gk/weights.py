"""The file of large weights beside a `.gk`: a header, and then raw little-endian tensors.

The header holds a digest of the rest. The text repeats it, so another export's weights are never taken for its own.
"""

import hashlib
import mmap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gkviewer.formats.weights import Weights
from gkviewer.ir.tensor import ExternalData, Tensor
from gkviewer.ir.types import Array, TensorType
from gkviewer.support.errors import GkError
from gkviewer.support.files import is_same_file, side_file_mark

SUFFIX = ".weights.bin"
_DIGEST_LENGTH = 16
_ALIGNMENT = 64
"""Bytes. The header is as long, and every tensor starts at a multiple of it."""


class StoredTensor(NamedTuple):
    """Where a tensor lies, as the text gives it."""

    file: str
    offset: int
    digest: str


@dataclass(frozen=True)
class _Mismatched(ExternalData):
    path: Path
    offset: int

    def holds(self, type_: TensorType) -> bool:
        return False

    def read(self, type_: TensorType) -> Array:
        raise GkError(f"{self.path} does not hold the weights that this .gk was written with")


def weights_path(text: Path) -> Path:
    """Where the weights of the .gk `text` are written."""
    return (text.resolve() if text.is_symlink() else text).with_suffix(SUFFIX)


def locate(text: Path, name: str) -> Path:
    """The file that the .gk `text` means by `name`. If `text` is a link, it may lie beside either end."""
    beside = text.parent / name
    beside_original = text.resolve().parent / name
    return beside_original if text.is_symlink() and beside_original.exists() else beside


def other_user_of(weights: Path, text: Path) -> Path | None:
    """A .gk besides `text` that reads this file of weights, as a renamed or copied export still does."""
    try:
        with weights.open("rb") as file:
            digest = file.read(_DIGEST_LENGTH)
        neighbours = sorted(weights.parent.iterdir())
    except OSError:
        return None
    texts = (path for path in neighbours if path.suffix.lower() == ".gk" and not is_same_file(path, text))
    return next((path for path in texts if _contains(path, digest, weights.name.encode())), None)


def _contains(path: Path, *texts: bytes) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return all(content.find(text) >= 0 for text in texts)
    except (OSError, ValueError):  # an empty file cannot be mapped
        return False


def write_weights(draft: Path, path: Path, tensors: Mapping[int, Tensor]) -> dict[int, StoredTensor]:
    """Fills the draft of `path`, one tensor at a time. Both mappings are by node."""
    offsets: dict[int, int] = {}
    content = hashlib.sha256()
    with draft.open("wb") as file:
        file.write(bytes(_ALIGNMENT))
        for id, tensor in tensors.items():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            offsets[id] = file.tell()
            data = np.ascontiguousarray(tensor.array()).reshape(-1).view(np.uint8).data
            content.update(data)
            file.write(data)
        digest = content.hexdigest()[:_DIGEST_LENGTH]
        file.seek(0)
        file.write(f"{digest} {side_file_mark(path)}\n".encode())
    return {id: StoredTensor(path.name, offset, digest) for id, offset in offsets.items()}


def stored_tensor(text: Path, name: str, type_: TensorType, place: StoredTensor) -> Tensor:
    """The weight `name` of the .gk `text`. Only the header is read until a run needs the rest."""
    if place.file in ("", "..") or "\0" in place.file or Path(place.file).name != place.file:
        raise GkError(f"{name} keeps its data at {place.file!r}, which must be the plain name of a file in its folder")
    file = locate(text, place.file)
    tensor = Weights(file.with_name(text.name), b"").external(name, type_, place.file, place.offset, None)
    with suppress(OSError):  # which a run reports
        if file.is_file():
            with file.open("rb") as stream:
                if stream.read(_DIGEST_LENGTH).decode(errors="replace") != place.digest:
                    return Tensor(type_, _Mismatched(file, place.offset))
    return tensor
