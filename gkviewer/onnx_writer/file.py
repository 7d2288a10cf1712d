"""Saving a step as an ONNX file, with its large weights beside it."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

from onnx import ModelProto, TensorProto, numpy_helper

from gkviewer.formats.data_files import data_files, tensors_in
from gkviewer.formats.onnx.files import read_model
from gkviewer.formats.onnx.reader import graph_of
from gkviewer.formats.onnx.values import DTYPE_CODES, declared_type, tensor_of
from gkviewer.formats.weights import INLINE_BYTES, Weights
from gkviewer.ir.graph import Graph
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TensorType, is_sized
from gkviewer.onnx_writer.draft import NoOnnxForm
from gkviewer.onnx_writer.model import Model, model_of
from gkviewer.onnx_writer.store import store_folder
from gkviewer.support.errors import GkError
from gkviewer.support.files import check_side_file, is_same_file, replacing, side_file_mark

MOST_EMBEDDED_BYTES = 2**28
"""If the weights are larger in all, they go to external data."""
_ALIGNMENT = 4096
"""Of each tensor in that file, so that a runtime can map it."""

Pending = list[tuple[TensorProto, Tensor]]
"""The tensors of a model that have no data yet, each with what it is to hold."""


def source_of(graph: Graph) -> Any | None:
    """The ModelProto of the file that the graph was read from, if that can still be read."""
    if graph.format == "onnx" and graph.path:
        with suppress(OSError, ValueError, GkError):
            return read_model(graph.path)
    return None


def _as_read(graph: Graph, source: Any | None) -> tuple[ModelProto, Pending] | None:
    """The file's own model, if the graph is still just what it gives."""
    try:
        if source is None or graph_of(source, graph.path).nodes != graph.nodes:
            return None
    except GkError:
        return None
    return _copy_of(source, graph.path)


def _as_made(graph: Graph) -> tuple[ModelProto, Pending] | None:
    """The model that another optimiser made, if the graph is that, with the same inputs and at the same sizes."""
    if not (graph.onnx_file and graph.onnx_file.is_current) or graph.onnx_file.path.parent != store_folder():
        return None
    source = read_model(graph.onnx_file.path)
    declared = {value.name: declared_type(value.type) for value in source.graph.input}
    for node in graph.of_op("Input"):
        type_ = declared.get(node.name)
        if not isinstance(type_, TensorType) or type_.is_static != is_sized(node.type):
            return None
    return _copy_of(source, graph.onnx_file.path)


def _copy_of(source: Any, path: Path | None) -> tuple[ModelProto, Pending]:
    model = ModelProto.FromString(source.SerializeToString())
    weights = Weights(path)
    pending = []
    for proto in tensors_in(model):
        if proto.external_data:
            tensor = tensor_of(proto.name, proto, weights)
            if not isinstance(tensor, Tensor):
                raise NoOnnxForm(f"the large tensor {proto.name} of {tensor}")
            pending.append((proto, tensor))
    return model, pending


def rewritten(graph: Graph, source: Any | None) -> tuple[Model, Pending]:
    """A new model, written from the graph's nodes. Saved work has no header, so it falls back on the file's."""
    model = model_of(graph, ModelProto.FromString(graph.header) if graph.header else source)
    pending = []
    for name, tensor in model.weights.items():
        code = DTYPE_CODES[tensor.type.dtype]
        proto = model.proto.graph.initializer.add(name=name, dims=tensor.type.dims, data_type=code)
        pending.append((proto, tensor))
    return model, pending


def _contents(graph: Graph) -> tuple[ModelProto, Pending]:
    source = source_of(graph)
    if unchanged := _as_made(graph) or _as_read(graph, source):
        return unchanged
    model, pending = rewritten(graph, source)
    return model.proto, pending


def data_path(path: Path) -> Path:
    """Where a model's large weights go."""
    return path.with_name(f"{path.name}.data")


def _check_data_file(path: Path, keeping: Iterable[Path | None]) -> None:
    """Refuses to replace data that is not ours, or that a renamed or copied export still reads."""
    data = data_path(path)
    check_side_file(data, keeping)
    if not data.exists():
        return
    for model in sorted(data.parent.iterdir()):
        is_another = model.suffix.lower() == ".onnx" and not is_same_file(model, path)
        if is_another and any(is_same_file(data, file) for file in data_files(model)):
            raise GkError(f"{data}: this file would be overwritten, and {model.name} needs it; choose another name")


def _fill(pending: Pending, beside: BinaryIO | None, location: str) -> None:
    """Gives each tensor its bytes, or a large one a place in the file `beside`, which is called `location`."""
    for proto, tensor in pending:
        content = numpy_helper.from_array(tensor.array()).raw_data
        proto.ClearField("external_data")
        proto.ClearField("data_location")
        if beside is None or len(content) <= INLINE_BYTES:
            proto.raw_data = content
            continue
        beside.write(bytes(-beside.tell() % _ALIGNMENT))
        for key, value in (("location", location), ("offset", beside.tell()), ("length", len(content))):
            proto.external_data.add(key=key, value=str(value))
        proto.data_location = TensorProto.EXTERNAL
        beside.write(content)


def save_onnx(graph: Graph, path: Path, keeping: Iterable[Path | None] = (), comment: str = "") -> list[Path]:
    """Writes the graph, and returns the files that hold it. Neither is replaced until both are written."""
    try:
        model, pending = _contents(graph)
    except NoOnnxForm as error:
        raise GkError(f"{path}: nothing was written, since ONNX has no form for {error}") from None
    if comment:
        model.doc_string = comment
    files = [path]
    with ExitStack() as drafts:
        draft = drafts.enter_context(replacing(path))
        beside = None
        if sum(tensor.type.nbytes for _, tensor in pending) > MOST_EMBEDDED_BYTES:
            files.append(data_path(path))
            _check_data_file(path, keeping)
            beside = drafts.enter_context(drafts.enter_context(replacing(files[1])).open("wb"))
            beside.write(side_file_mark(files[1]).encode())
        _fill(pending, beside, data_path(path).name)
        draft.write_bytes(model.SerializeToString())
    return files
