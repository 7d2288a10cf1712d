"""The files that a piece of work can be written as, by their extension, other than pictures and the report."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gkviewer.documents.saved import Work, save_work
from gkviewer.errors import GkError
from gkviewer.files import replacing
from gkviewer.formats.gk_writer import to_text
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.wording import count

LARGEST_WRITTEN = 2**14
"""Elements. A .gk leaves the values of a larger weight out, unless they are asked for."""


@dataclass(frozen=True)
class Order:
    work: Work
    path: Path
    step: int
    with_weights: bool = False


def _write(path: Path, text: str, encoding: str = "utf-8") -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding=encoding, errors="backslashreplace", newline="")


def _graph_text(order: Order) -> str:
    graph = order.work.trace.graph_at(order.step)

    def is_left_out(node: Node) -> bool:
        value = node.attrs.get("value") if node.op in ("Const", "Parameter") else None
        if value is None or (order.with_weights and value.is_available):
            return False
        return not value.is_available or (value.type.size > LARGEST_WRITTEN and value.uniform is None)

    lean = {
        node.id: node.changed(op="Parameter", attrs={}, name=node.shown_name, function="")
        for node in graph
        if is_left_out(node)
    }
    _write(order.path, to_text(Graph((graph.nodes | lean).values())))
    return f", with {count(len(lean), 'large weight')} left to be made up" if lean else ""


def _dot(order: Order) -> str:
    from gkviewer.drawing.dot_export import graph_as_dot

    _write(order.path, graph_as_dot(order.work.trace.graph_at(order.step)))
    return ""


def _results(order: Order) -> str:
    from gkviewer.documents.tables import comparison_as_csv

    if order.work.comparison is None:
        raise GkError(f"{order.path}: there are no results to write; compare first, or use compare --csv")
    _write(order.path, comparison_as_csv(order.work.comparison), "utf-8-sig")  # Excel needs the mark
    return ""


def _python(order: Order) -> str:
    from gkviewer.documents.cupy_file import write_cupy_file

    return write_cupy_file(order.work, order.step, order.path, order.with_weights)


def _saved_work(order: Order) -> str:
    save_work(order.work, order.path, order.with_weights)
    return ""


EXPORTS: dict[str, Callable[[Order], str]] = {
    ".gk": _graph_text,
    ".dot": _dot,
    ".py": _python,
    ".csv": _results,
    ".gkv": _saved_work,
}
"""Each returns what to add to the message."""
REPORT = ".html"


def export(order: Order) -> str:
    """Returns what to tell the user."""
    return f"Wrote {order.path}{EXPORTS[order.path.suffix.lower()](order)}"
