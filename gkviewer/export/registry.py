"""The files that a piece of work can be written as, by their extension, other than pictures and the report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from gkviewer.analysis.verify import verify
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.support.errors import GkError
from gkviewer.support.files import check_target, is_same_file, replacing
from gkviewer.support.text import count
from gkviewer.workspace.open import is_saved_work
from gkviewer.workspace.sources import SourceFiles
from gkviewer.workspace.workspace import Workspace


@dataclass(frozen=True)
class ExportRequest:
    """What to write, and where. The path's extension chooses the format."""

    work: Workspace
    path: Path
    step: int
    with_weights: bool = False
    sources: SourceFiles = field(default_factory=SourceFiles)
    """What the work is read from, besides what its trace knows of."""

    @property
    def keeping(self) -> SourceFiles:
        """The files that must not be replaced. Saved work may be saved again."""
        sources = self.sources.and_those_of(self.work.trace)
        opened = self.work.trace.graph.path
        if is_saved_work(opened) and is_saved_work(self.path) and is_same_file(opened, self.path):
            return sources.without(opened)
        return sources


def _write(path: Path, text: str, encoding: str = "utf-8") -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding=encoding, errors="backslashreplace", newline="")


def _graph_text(request: ExportRequest) -> str:
    from gkviewer.formats.gk.file import LARGEST_INLINE, save_gk

    graph = request.work.trace.graph_at(request.step)

    def is_left_out(node: Node) -> bool:
        value = node.attrs.get("value") if node.op in ("Const", "Parameter") else None
        if value is None or (request.with_weights and value.is_available):
            return False
        return not value.is_available or (value.type.size > LARGEST_INLINE and value.uniform is None)

    lean = {
        node.id: node.changed(op="Parameter", attrs={}, name=node.shown_name, function="")
        for node in graph
        if is_left_out(node)
    }
    _, *side_files = save_gk(Graph((graph.nodes | lean).values()), request.path, request.keeping)
    remarks = [f", and its large weights to {file.name}" for file in side_files]
    if lean:
        remarks.append(f", with {count(len(lean), 'large weight')} left to be made up")
    if faults := verify(graph):
        remarks.append(f"; this step is not a valid graph, so it can be read as text but not opened: {faults[0]}")
    return "".join(remarks)


def _onnx(request: ExportRequest) -> str:
    from gkviewer.onnx_writer.file import save_onnx

    _, *side_files = save_onnx(request.work.trace.graph_at(request.step), request.path, request.keeping)
    return "".join(f", and its large weights to {file.name}" for file in side_files)


def _dot(request: ExportRequest) -> str:
    from gkviewer.drawing.dot_export import graph_as_dot

    _write(request.path, graph_as_dot(request.work.trace.graph_at(request.step)))
    return ""


def _results(request: ExportRequest) -> str:
    from gkviewer.export.csv import comparison_as_csv, layers_as_csv

    work = request.work
    if work.comparison:
        text = comparison_as_csv(work.comparison)
    elif work.layers:
        text = layers_as_csv(work.layers)
    else:
        raise GkError(f"{request.path}: there are no results to write; compare first, or use compare --csv")
    _write(request.path, text, "utf-8-sig")  # Excel needs the mark
    return ""


def _python(request: ExportRequest) -> str:
    from gkviewer.export.cupy import write_cupy_file

    return write_cupy_file(request.work, request.step, request.path, request.with_weights, request.keeping)


def _saved_work(request: ExportRequest) -> str:
    from gkviewer.workspace.gkv import save_work

    save_work(request.work, request.path, request.with_weights)
    return ""


EXPORTS: dict[str, Callable[[ExportRequest], str]] = {
    ".gk": _graph_text,
    ".onnx": _onnx,
    ".dot": _dot,
    ".py": _python,
    ".csv": _results,
    ".gkv": _saved_work,
}
"""Each returns what to add to the message."""
REPORT = ".html"


def export(request: ExportRequest) -> str:
    """Writes the file, and returns what to tell the user."""
    check_target(request.path, keeping=request.keeping)
    return f"Wrote {request.path}{EXPORTS[request.path.suffix.lower()](request)}"
