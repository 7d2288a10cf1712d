"""Finding the files in which a model keeps its weights, without building its graph.

The graph would not do: it has no trace of a weight that nothing uses, or whose dtype is not supported.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError, Message

from gkviewer.formats.gk import weights as gk_weights
from gkviewer.formats.loading import MAX_BYTES, OTHER_SPELLINGS
from gkviewer.formats.mindspore import mindir_schema
from gkviewer.formats.onnx import values as onnx_values
from gkviewer.formats.onnx.files import read_model
from gkviewer.support.errors import GkError

_STORED = re.compile(r"""Stored\s*\(\s*("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')""")


def data_files(model: Path) -> list[Path]:
    """Those that `model` names, whether they exist or not. A model that cannot be read names none."""
    suffix = model.suffix.lower()
    with suppress(OSError, DecodeError, ValueError, SyntaxError, GkError):
        if not model.is_file() or model.stat().st_size > MAX_BYTES:
            return []
        if suffix == ".gk":
            return [gk_weights.locate(model, name) for name in _gk_locations(model)]
        if suffix == ".onnx" or suffix in OTHER_SPELLINGS:
            return [model.parent / name for name in set(_onnx_locations(read_model(model)))]
        if suffix == ".mindir":
            return [model.parent / name for name in set(_mindir_locations(model.read_bytes()))]
    return []


def _gk_locations(model: Path) -> set[str]:
    with warnings.catch_warnings(action="ignore"):
        return {ast.literal_eval(quoted) for quoted in _STORED.findall(model.read_text(encoding="utf-8"))}


def _onnx_locations(model: Any) -> Iterator[str]:
    if b"location" in model.SerializeToString():  # which is far quicker than the walk
        for tensor in tensors_in(model):
            yield from (onnx_values.text(entry.value) for entry in tensor.external_data if entry.key == "location")


def _mindir_locations(content: bytes) -> Iterator[str]:
    for tensor in tensors_in(mindir_schema.model_class().FromString(content)):
        if tensor.HasField("external_data"):
            yield tensor.external_data.location.decode(errors="replace")


def tensors_in(model: Any) -> Iterator[Any]:
    """At any depth: initializers, attributes, subgraphs and functions."""
    pending = [model]
    while pending:
        message = pending.pop()
        if "external_data" in message.DESCRIPTOR.fields_by_name:
            yield message
            continue
        for field, value in message.ListFields():
            if field.message_type:
                pending.extend([value] if isinstance(value, Message) else value)
