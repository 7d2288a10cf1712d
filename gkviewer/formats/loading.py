"""Opening a path as a graph, by its extension."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from gkviewer.analysis.verify import verify
from gkviewer.formats.onnx.extensions import ORT_FORMAT, TEXT_FORMS
from gkviewer.formats.pytorch.advice import CHECKPOINT
from gkviewer.formats.pytorch.recognising import is_checkpoint, is_program
from gkviewer.ir.graph import Graph
from gkviewer.support.errors import GkError, NotAGraph, UnreadableFile
from gkviewer.support.gc import collector_paused


@dataclass(frozen=True)
class FileFormat:
    title: str
    module: str
    """Imported on first use, since some readers' libraries are slow to load."""
    function: str
    is_read_whole: bool = True
    """Whether its reader holds the whole file in memory, so that MAX_BYTES applies."""


FORMATS = {
    ".mindir": FileFormat("MindIR", "gkviewer.formats.mindspore.mindir", "read_mindir"),
    ".ir": FileFormat("MindSpore dump", "gkviewer.formats.mindspore.dump.reader", "read_dump"),
    ".onnx": FileFormat("ONNX", "gkviewer.formats.onnx.reader", "read_onnx"),
    ".pt2": FileFormat("PyTorch program", "gkviewer.formats.pytorch.reader", "read_pt2", is_read_whole=False),
    ".gk": FileFormat("gkviewer text", "gkviewer.formats.gk.reader", "read_gk"),
}
OTHER_SPELLINGS = dict.fromkeys([".pb", *TEXT_FORMS], FORMATS[".onnx"])
"""Extensions that open too, but that many other files have as well, so that they are not suggested."""
MAX_BYTES = 2**31
"""Protobuf's own limit. Larger models keep their weights in files of their own."""
_log = logging.getLogger(__name__)


@collector_paused()
def load(path: str | PathLike[str]) -> Graph:
    """Reads and verifies one graph. Raises GkError, naming the file and the cause."""
    graph = read(path)
    check(graph)
    return graph


@collector_paused()
def load_onnx_model(model: Any) -> Graph:
    """As `load`, for an `onnx.ModelProto` in memory. Its weights are copied."""
    from gkviewer.formats.onnx.files import parse_model
    from gkviewer.formats.onnx.reader import graph_of

    with _naming("the ModelProto"):
        try:
            content = model.SerializeToString()
        except Exception:  # protobuf's implementations each raise their own
            raise GkError("it is larger than 2 GiB; save it with external data, and load the file") from None
        graph = graph_of(parse_model(content), None)
    check(graph)
    return graph


@collector_paused()
def load_exported_program(program: Any) -> Graph:
    """As `load`, for a `torch.export.ExportedProgram` in memory. Its weights are copied."""
    from gkviewer.formats.pytorch.objects import saved
    from gkviewer.formats.pytorch.reader import read_pt2

    with _naming("the ExportedProgram"):
        graph = read_pt2(saved(program))
    check(graph)
    return graph


@collector_paused()
def read(path: str | PathLike[str]) -> Graph:
    """The first half of `load`. The graph can be shown, but must pass `check` before it is rewritten or run."""
    file = Path(path)
    with _naming(file):
        graph = _reader_for(file)(file)
    _log.debug("read %s: %d nodes", file, len(graph))
    return graph


@collector_paused()
def check(graph: Graph) -> None:
    """The second half of `load`. Raises GkError, naming the file and the graph's first fault."""
    with _naming(graph.path or graph.name):
        if faults := verify(graph):
            raise GkError(faults[0])


@contextmanager
def _naming(file: Path | str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UnreadableFile(file, "there is no such file") from None
    except OSError as error:
        raise UnreadableFile(file, f"cannot be read: {error.strerror}") from error
    except NotAGraph as error:
        raise NotAGraph(f"{file}: {error}") from None
    except GkError as error:
        raise UnreadableFile(file, str(error)) from None


def _reader_for(file: Path) -> Callable[[Path], Graph]:
    if "\0" in str(file):
        raise FileNotFoundError
    size = file.stat().st_size
    kinds = ", ".join(FORMATS)
    if not file.is_file():
        raise GkError(
            f"this is {'a folder' if file.is_dir() else 'not a regular file'}; open a file that ends in {kinds}"
        )
    if file.suffix.lower() == ".ort":
        raise GkError(ORT_FORMAT)
    format = (FORMATS | OTHER_SPELLINGS).get(file.suffix.lower())
    if format is None and is_program(file):
        format = FORMATS[".pt2"]
    if format is None and is_checkpoint(file):
        raise GkError(CHECKPOINT)
    if format is None:
        raise GkError(
            f"{file.suffix or 'a name with no extension'} is not a graph format that can be opened; use {kinds}"
        )
    if size == 0:
        raise GkError("the file is empty")
    if size > MAX_BYTES and format.is_read_whole:
        raise GkError("it is larger than 2 GiB, which is the limit; export it with external weights")
    reader: Callable[[Path], Graph] = getattr(import_module(format.module), format.function)
    return reader
