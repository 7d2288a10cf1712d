"""The cache of ONNX models that other tools are handed, or have made.

Each model is a small file, and each of its large tensors another. A file is named after its contents, so the weights
that the steps of an optimiser have in common are stored once.
"""

import hashlib
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from onnx import ModelProto, TensorProto, numpy_helper

from gkviewer.formats.data_files import tensors_in
from gkviewer.formats.onnx.files import read_model
from gkviewer.formats.onnx.values import tensor_of
from gkviewer.formats.weights import INLINE_BYTES, Weights
from gkviewer.ir.tensor import Tensor
from gkviewer.runtime.cache import cache_folder
from gkviewer.support.errors import GkError
from gkviewer.support.files import replacing

MOST_BYTES = 4 * 10**9
"""Beyond this, the files that were used longest ago are removed."""
SPARED_SECONDS = 3 * 3600
"""A file that was used so recently stays, since open work may be reading it."""
_DATA_FIELDS = ("raw_data", "float_data", "double_data", "int32_data", "int64_data", "uint64_data")


def store_folder() -> Path:
    folder = cache_folder().with_name("models")
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise GkError(f"{folder}: {error.strerror}; set GKVIEWER_CACHE to another folder") from error
    return folder


def outline_of(path: Path) -> ModelProto:
    """A file's model, in which the large tensors only say where their bytes lie."""
    return ModelProto.FromString(read_model(path).SerializeToString())


def store_file(path: Path) -> Path:
    """Stores the model of a file, with all of its weights, and returns its place."""
    return store_model(outline_of(path), path)


def store_model(model: Any, path: Path | None = None, pending: Iterable[tuple[TensorProto, Tensor]] = ()) -> Path:
    """Stores a model, whose large tensors it empties, and returns its place.

    `path` is the file that the model's external data is relative to. `pending` gives the data of tensors with none.
    """
    folder = store_folder()
    weights = Weights(path)
    for proto in tensors_in(model):
        if path and path.parent == folder and (location := location_of(proto)):
            _note_use(folder / location)
        elif proto.external_data or proto.ByteSize() > 2 * INLINE_BYTES:
            tensor = tensor_of(proto.name, proto, weights)
            if isinstance(tensor, Tensor):
                _place(proto, tensor, folder)
    for proto, tensor in pending:
        _place(proto, tensor, folder)
    return _stored(model.SerializeToString(), ".onnx", folder)


def location_of(proto: TensorProto) -> str:
    """The name of the file that has a tensor's bytes, if they are not in the model's own."""
    return next((entry.value for entry in proto.external_data if entry.key == "location"), "")


def _place(proto: TensorProto, tensor: Tensor, folder: Path) -> None:
    for field in (*_DATA_FIELDS, "external_data", "data_location"):
        proto.ClearField(field)
    if tensor.type.nbytes <= INLINE_BYTES:  # shape inference reads only those that are inside the model
        proto.raw_data = _bytes_of(tensor)
        return
    file = _stored_once(tensor, folder) if tensor.in_file else None
    if file is None or not _note_use(file):
        file = _stored(_bytes_of(tensor), ".bin", folder)
    for key, value in (("location", file.name), ("offset", 0), ("length", file.stat().st_size)):
        proto.external_data.add(key=key, value=str(value))
    proto.data_location = TensorProto.EXTERNAL


def _bytes_of(tensor: Tensor) -> bytes:
    return numpy_helper.from_array(tensor.array()).raw_data


@lru_cache(maxsize=8192)
def _stored_once(tensor: Tensor, folder: Path) -> Path:
    """For a tensor that lies in a file, and so can be remembered without holding its data."""
    return _stored(_bytes_of(tensor), ".bin", folder)


def _stored(content: bytes, suffix: str, folder: Path) -> Path:
    file = folder / f"{hashlib.sha256(content).hexdigest()[:32]}{suffix}"
    if not is_stored(file, len(content)):
        with replacing(file, tidy=False) as draft:
            draft.write_bytes(content)
    return file


def is_stored(file: Path, size: int) -> bool:
    """Whether the store has the whole file. Asking counts as a use of it."""
    return _note_use(file) and file.stat().st_size == size


def _note_use(file: Path) -> bool:
    """False if there is no such file. Its time of change stays, since readers tell by that whether it is the same."""
    try:
        os.utime(file, ns=(time.time_ns(), file.stat().st_mtime_ns))
    except OSError:
        return False
    return True


def prune() -> None:
    """Removes the files that were used longest ago, until the rest are within MOST_BYTES."""
    with suppress(OSError):  # another process may be pruning too
        files = [(file.stat(), file) for file in store_folder().iterdir() if file.suffix in (".bin", ".onnx")]
        excess = sum(status.st_size for status, _ in files) - MOST_BYTES
        for status, file in sorted(files, key=lambda entry: entry[0].st_atime):
            if excess <= 0 or status.st_atime > time.time() - SPARED_SECONDS:
                return
            file.unlink()
            excess -= status.st_size
