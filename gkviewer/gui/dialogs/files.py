"""The questions that the window asks."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox

from gkviewer.formats.loading import FORMATS
from gkviewer.support.version import this_version
from gkviewer.workspace.open import FilePair

if TYPE_CHECKING:
    from gkviewer.gui.window import Window


def _last_folder(window: "Window") -> str:
    return next((str(path.parent) for path in window.preferences.recent), "")


def _graph_chosen(window: "Window", title: str, *others: str) -> Path | None:
    patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in (*FORMATS, *others))
    name, _ = QFileDialog.getOpenFileName(window, title, _last_folder(window), f"Graphs ({patterns});;All files (*)")
    return Path(name) if name else None


def open_graph(window: "Window") -> None:
    if path := _graph_chosen(window, "Open a graph, or saved work", ".gkv"):
        window.open(path)


def open_second(window: "Window") -> None:
    source = window.document.source
    first = source.first if isinstance(source, FilePair) else source
    if first and (second := _graph_chosen(window, f"Choose a graph to diff with {first.name}")):
        window.open(FilePair(first, second))


def open_folder(window: "Window") -> None:
    if name := QFileDialog.getExistingDirectory(window, "Open the folder that save_graphs wrote", _last_folder(window)):
        window.open(Path(name))


def open_rules(window: "Window") -> None:
    name, _ = QFileDialog.getOpenFileName(window, "Choose rules to run", _last_folder(window), "Python (*.py *.PY)")
    if name:
        window.rule_files.add(Path(name))


def ask_where_to_save(
    window: "Window", title: str, ending: str, suffixes: Iterable[str], save: Callable[[Path], object]
) -> None:
    """The name that it suggests is the graph's, and then `ending`."""
    stem = re.sub(r"[^\w.-]", "_", Path(window.document.graph.name).stem)
    filters = {f"{suffix[1:].upper()} (*{suffix})": suffix for suffix in suffixes}
    dialog = QFileDialog(window, title, f"{stem}{ending}{next(iter(filters.values()))}", ";;".join(filters))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(next(iter(filters.values())))
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(filters[chosen]))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.fileSelected.connect(lambda name: save(Path(name)))
    dialog.open()


def save_reproducer(window: "Window") -> None:
    save = partial(window.runs.save_reproducer, window.exports.sources)
    ask_where_to_save(window, "Save a reproducer", "-fault", [".gk"], save)


def show_about(window: "Window") -> None:
    about = (
        "A debugger for graph optimisation: what each pass rewrote, whether the numbers changed, and what it bought."
    )
    QMessageBox.about(window, "About gkviewer", f"<h3>gkviewer {this_version()}</h3><p>{about}</p>")
