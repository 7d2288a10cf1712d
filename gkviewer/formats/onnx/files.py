"""Reading an ONNX file, in any of its forms, as a ModelProto."""

import warnings
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from gkviewer.formats.onnx.extensions import ORT_FORMAT, TEXT_FORMS
from gkviewer.formats.onnx.values import DTYPES, schema, stripped_type
from gkviewer.formats.onnx.wire import without_weights
from gkviewer.support.errors import GkError
from gkviewer.support.text import one_line

_IR_VERSION_TAG = 0x08
_LARGEST_IR_VERSION = 64
_START_BYTES = 64
_NOISE = ("Error context:", "Available Fields")


def read_model(path: Path) -> Any:
    """The ModelProto in a file that is not empty. The large tensors of a binary file stay in it, and are only noted."""
    if form := TEXT_FORMS.get(path.suffix.lower()):
        return parse_model(_from_text(path.read_bytes(), form))
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
        outline = without_weights(content)
        if outline is None:
            raise _not_onnx(content[:_START_BYTES])
    return parse_model(outline)


def parse_model(content: bytes) -> Any:
    """The ModelProto in these bytes, which must have a graph with outputs."""
    try:
        model = schema().ModelProto.FromString(content)
    except DecodeError:
        model = schema().ModelProto()
    if not (model.HasField("graph") and model.opset_import):
        raise GkError("this is one ONNX tensor, and not a model") if _is_tensor(content) else _not_onnx(content)
    if not model.graph.output:
        raise GkError("its graph has no outputs" if model.graph.node else "its graph is empty")
    return model


def _from_text(content: bytes, form: str) -> bytes:
    """A text form as the binary one. Windows PowerShell's `>` writes UTF-16."""
    from onnx import ModelProto, serialization

    encoding = "utf-16" if content.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
    try:
        with warnings.catch_warnings(action="ignore"):
            model = serialization.registry.get(form).deserialize_proto(content.decode(encoding), ModelProto())
    except Exception as error:  # each parser has errors of its own
        raise GkError(f"this is not an ONNX model as {form}: {_complaint(error)}") from None
    return bytes(model.SerializeToString())


def _complaint(error: Exception) -> str:
    """A parser's message, without the text that it quotes or its list of all fields."""
    message = error.args[0].decode(errors="replace") if error.args and isinstance(error.args[0], bytes) else str(error)
    lines = [line for line in message.splitlines() if not line.lstrip().startswith(_NOISE)]
    return one_line(" ".join(lines), 200)


def _is_tensor(content: bytes) -> bool:
    """Whether this is one TensorProto, as the `.pb` files beside a test model are."""
    try:
        tensor = schema().TensorProto.FromString(content)
    except DecodeError:
        return False
    return tensor.data_type in DTYPES and stripped_type(tensor) is None and min(tensor.dims, default=1) > 0


def _not_onnx(start: bytes) -> GkError:
    """The error for a file that holds no model, with the cause if its first bytes tell that."""
    if len(start) > 1 and start[0] == _IR_VERSION_TAG and 0 < start[1] < _LARGEST_IR_VERSION:
        return GkError("this ONNX file is cut short, damaged, or nested more deeply than protobuf reads (100 messages)")
    if start[4:8] == b"ORTM":
        return GkError(ORT_FORMAT)
    pointer = start.startswith(b"version https://git-lfs")
    return GkError("this is a Git LFS pointer; run `git lfs pull`" if pointer else "this is not an ONNX file")
