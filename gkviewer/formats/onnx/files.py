"""Reading an ONNX file, in any of its forms, as a ModelProto."""

import warnings
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from gkviewer.formats.onnx.extensions import ORT_FORMAT, TEXT_FORMS
from gkviewer.formats.onnx.values import schema
from gkviewer.formats.onnx.wire import without_weights
from gkviewer.support.errors import GkError
from gkviewer.support.text import one_line

_IR_VERSION_TAG = 0x08
_LARGEST_IR_VERSION = 64
_START_BYTES = 64


def read_model(path: Path) -> Any:
    """The large tensors of a binary file stay in it, and are only noted. The file must not be empty."""
    if form := TEXT_FORMS.get(path.suffix.lower()):
        return parse_model(_from_text(path.read_bytes(), form))
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
        outline = without_weights(content)
        if outline is None:
            raise _not_onnx(content[:_START_BYTES])
    return parse_model(outline)


def parse_model(content: bytes) -> Any:
    try:
        model = schema().ModelProto.FromString(content)
    except DecodeError:
        raise _not_onnx(content[:_START_BYTES]) from None
    if not (model.HasField("graph") and model.opset_import):
        raise _not_onnx(content[:_START_BYTES])
    if not model.graph.output:
        raise GkError("its graph has no outputs" if model.graph.node else "its graph is empty")
    return model


def _from_text(content: bytes, form: str) -> bytes:
    from onnx import ModelProto, serialization

    try:
        with warnings.catch_warnings(action="ignore"):
            model = serialization.registry.get(form).deserialize_proto(content.decode("utf-8-sig"), ModelProto())
    except Exception as error:  # each parser has errors of its own
        raise GkError(f"this is not an ONNX model as {form}: {one_line(str(error), 300)}") from None
    return bytes(model.SerializeToString())


def _not_onnx(start: bytes) -> GkError:
    if len(start) > 1 and start[0] == _IR_VERSION_TAG and 0 < start[1] < _LARGEST_IR_VERSION:
        return GkError("this ONNX file is cut short, damaged, or nested more deeply than protobuf reads (100 messages)")
    if start[4:8] == b"ORTM":
        return GkError(ORT_FORMAT)
    pointer = start.startswith(b"version https://git-lfs")
    return GkError("this is a Git LFS pointer; run `git lfs pull`" if pointer else "this is not an ONNX file")
