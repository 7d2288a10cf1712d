"""Saving a graph as a `.gk` file, with its large weights beside it."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from gkviewer.formats.gk.reader import split_within_limit
from gkviewer.formats.gk.weights import StoredTensor, other_user_of, weights_path, write_weights
from gkviewer.formats.gk.writer import to_text
from gkviewer.ir.graph import Graph
from gkviewer.ir.tensor import Tensor
from gkviewer.support.errors import GkError
from gkviewer.support.files import check_side_file, replacing

LARGEST_INLINE = 2**14
"""Elements of one weight in the text."""
_MOST_INLINE = 2**20
"""Elements of all weights in the text. Past it, the larger ones go beside the text too."""
_ALWAYS_INLINE = 64
"""Elements. Shapes and axes stay in the text, so that it can be typed without the other file."""


def check_gk_weights(graph: Graph, path: Path, keeping: Iterable[Path | None]) -> None:
    """Refuses if `save_gk` would need a side file that it must not write."""
    if not _stored_beside(graph):
        return
    weights = weights_path(path)
    check_side_file(weights, keeping)
    if user := other_user_of(weights, path):
        raise GkError(f"{weights}: this file would be overwritten, and {user.name} needs it; choose another name")


def save_gk(graph: Graph, path: Path, keeping: Iterable[Path | None] = (), comment: str = "") -> list[Path]:
    """Writes all of `graph`, and returns the files that hold it. Neither is replaced until both are written."""
    check_gk_weights(graph, path, keeping)
    files = [path]
    stored: dict[int, StoredTensor] = {}
    with ExitStack() as drafts:
        draft = drafts.enter_context(replacing(path))
        if tensors := _stored_beside(graph):
            beside = weights_path(path)
            stored = write_weights(drafts.enter_context(replacing(beside)), beside, tensors)
            files.append(beside)
        text = to_text(graph, stored)
        if comment:
            text = f"# {comment}\n{text}"
        try:
            split_within_limit(text)
        except GkError as error:
            raise GkError(f"{path}: it would not open again: {error}; save the work as a .gkv") from None
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
    return files


def _stored_beside(graph: Graph) -> dict[int, Tensor]:
    weights: dict[int, Tensor] = {
        node.id: node.attrs["value"] for node in graph if node.op in ("Const", "Parameter") and "value" in node.attrs
    }
    stored = {}
    elements = 0
    for id, tensor in sorted(weights.items(), key=lambda item: item[1].type.size):
        if tensor.type.size <= _ALWAYS_INLINE or tensor.uniform is not None:
            continue
        elements += tensor.type.size
        if tensor.type.size > LARGEST_INLINE or elements > _MOST_INLINE:
            stored[id] = tensor
    return stored
