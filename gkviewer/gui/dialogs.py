"""The questions that the window asks."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox

from gkviewer.formats.loading import FORMATS
from gkviewer.gui.export import WRITERS, widget_picture

if TYPE_CHECKING:
    from gkviewer.gui.window import Window


def _last_folder(window: "Window") -> str:
    return next((str(path.parent) for path in window.preferences.recent), "")


def open_graph(window: "Window") -> None:
    patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in FORMATS)
    name, _ = QFileDialog.getOpenFileName(
        window, "Open a graph", _last_folder(window), f"Graphs ({patterns});;All files (*)"
    )
    if name:
        window.open(Path(name))


def export(window: "Window", whole_window: bool = False) -> None:
    picture = widget_picture(window) if whole_window else window.picture()
    stem = re.sub(r"[^\w.-]", "_", Path(window.document.graph.name).stem)
    filters = {f"{suffix[1:].upper()} (*{suffix})": suffix for suffix in WRITERS}
    dialog = QFileDialog(window, "Export", f"{stem}-step{window.document.position}", ";;".join(filters))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(next(iter(WRITERS)))
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(filters[chosen]))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.fileSelected.connect(lambda name: window.save_picture(picture, Path(name)))
    dialog.open()


def show_about(window: "Window") -> None:
    from importlib.metadata import version

    about = (
        "A debugger for graph optimisation: what each pass rewrote, whether the numbers changed, and what it bought."
    )
    QMessageBox.about(window, "About gkviewer", f"<h3>gkviewer {version('gkviewer')}</h3><p>{about}</p>")
