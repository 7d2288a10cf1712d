"""Asking the user which file to open, and where to save."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QWidget

from gkviewer.formats.loading import FORMATS, OTHER_SPELLINGS
from gkviewer.gui.model.models import Models
from gkviewer.workspace.open import SAVED_SUFFIX, FilePair


class FileDialogs:
    """The window's file dialogs. Each `open_` method asks for a file, and has the models open it."""

    def __init__(self, models: Models, parent: QWidget) -> None:
        self._models = models
        self._parent = parent

    def open_graph(self) -> None:
        if path := self._ask_for_graph("Open a graph, or saved work", SAVED_SUFFIX):
            self._models.open(path)

    def open_second(self) -> None:
        files = self._models.document.files
        if files and (second := self._ask_for_graph(f"Choose a graph to diff with {files[0].name}")):
            self._models.open(FilePair(files[0], second))

    def open_folder(self) -> None:
        title = "Open the folder that save_graphs wrote"
        if name := QFileDialog.getExistingDirectory(self._parent, title, self._last_folder):
            self._models.open(Path(name))

    def open_rules(self) -> None:
        name, _ = QFileDialog.getOpenFileName(
            self._parent, "Choose rules to run", self._last_folder, "Python (*.py *.PY)"
        )
        if name:
            self._models.rule_files.add(Path(name))

    def save_reproducer(self) -> None:
        save = partial(self._models.runs.save_reproducer, self._models.source_files)
        self.ask_where_to_save("Save a reproducer", "-fault", [".gk", ".onnx"], save)

    def ask_where_to_save(
        self, title: str, ending: str, suffixes: Iterable[str], save: Callable[[Path], object]
    ) -> None:
        """The name that it suggests is the graph's, and then `ending`."""
        stem = re.sub(r"[^\w.-]", "_", Path(self._models.document.graph.name).stem)
        filters = {f"{suffix[1:].upper()} (*{suffix})": suffix for suffix in suffixes}
        first_suffix = next(iter(filters.values()))
        dialog = QFileDialog(self._parent, title, f"{stem}{ending}{first_suffix}", ";;".join(filters))
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(first_suffix)
        dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(filters[chosen]))
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.fileSelected.connect(lambda name: save(Path(name)))
        dialog.open()

    def ask_for_folder(self, title: str) -> Path | None:
        name = QFileDialog.getExistingDirectory(self._parent, title)
        return Path(name) if name else None

    @property
    def _last_folder(self) -> str:
        return next((str(path.parent) for path in self._models.preferences.recent), "")

    def _ask_for_graph(self, title: str, *other_suffixes: str) -> Path | None:
        patterns = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in (*FORMATS, *OTHER_SPELLINGS, *other_suffixes))
        kinds = f"Graphs ({patterns});;All files (*)"
        name, _ = QFileDialog.getOpenFileName(self._parent, title, self._last_folder, kinds)
        return Path(name) if name else None
