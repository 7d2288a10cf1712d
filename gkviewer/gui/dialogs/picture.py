"""Choosing what pictures to export, and how they are to look."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QFormLayout, QLineEdit, QPushButton, QWidget

from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.diagram.view_state import PictureRequest, ViewState
from gkviewer.drawing.export_style import ExportStyle
from gkviewer.gui.dialogs.files import FileDialogs
from gkviewer.gui.model.document import Document
from gkviewer.gui.widgets.basic import ACROSS, label, stack
from gkviewer.render.picture import WRITERS
from gkviewer.support.errors import GkError


def _choice(options: dict[str, object]) -> QComboBox:
    made = QComboBox()
    for title, value in options.items():
        made.addItem(title, value)
    return made


class PictureDialog(QDialog):
    """Asks for the steps, the format and the look of an export, and hands the request to `draw`."""

    def __init__(
        self, document: Document, files: FileDialogs, draw: Callable[[PictureRequest], None], parent: QWidget
    ) -> None:
        super().__init__(parent)
        self.extent = _choice({"The present view": "view", "The whole graph": "whole", "The window": "window"})
        self.steps = QLineEdit(placeholderText="This one. Or 3-12, a pass's name, or all")
        self.mode = _choice(
            {"Overlay": "overlay", "Side by side": "side-by-side", "Before": "before", "After": "after"}
        )
        self.theme = _choice({"Light": "light", "Dark": "dark"})
        self.format = _choice({suffix[1:].upper(): suffix for suffix in WRITERS} | {"Animated GIF": ".gif"})
        self.scale = _choice({"Usual": None} | {f"{scale:g}×": scale for scale in (0.5, 1.0, 2.0, 3.0, 4.0)})
        self.caption = QLineEdit(placeholderText="The step's own")
        self.has_caption = QCheckBox("Caption")
        self.legend = QCheckBox("Legend")
        for box in (self.has_caption, self.legend):
            box.setChecked(True)
        self.transparent = QCheckBox("Transparent background")
        self.problem = label(style="problem", wrap=True)
        self.export = QPushButton("Export…", default=True)
        self._document = document
        self._files = files
        self._draw = draw
        self._state = ViewState(0, View())
        self._arrange()
        self.export.clicked.connect(self._ask_where)
        for choice in (self.extent, self.format):
            choice.currentIndexChanged.connect(self._enable)
        self.has_caption.toggled.connect(self._enable)

    def _arrange(self) -> None:
        self.setWindowTitle("Export pictures")
        form = QFormLayout(self)
        cancel = QPushButton("Cancel", autoDefault=False)
        form.setContentsMargins(18, 16, 18, 16)
        form.setSpacing(9)
        rows = {"Of": self.extent, "Steps": self.steps, "Sides": self.mode, "Theme": self.theme}
        for title, field in (rows | {"Format": self.format, "Scale": self.scale, "Title": self.caption}).items():
            field.setAccessibleName(title)
            form.addRow(label(title, "muted"), field)
        form.addRow("", stack(ACROSS, [self.has_caption, self.legend, self.transparent], spacing=14))
        form.addRow(self.problem)
        form.addRow(stack(ACROSS, [None, cancel, self.export], spacing=8))
        cancel.clicked.connect(self.reject)

    def open_on(self, state: ViewState) -> None:
        self._state = state
        self.mode.setCurrentIndex(max(self.mode.findData(state.mode), 0))
        self.theme.setCurrentIndex(self.theme.findData(state.theme))
        self.problem.hide()
        self.open()

    def _enable(self) -> None:
        is_graph = self.extent.currentData() != "window"
        for field in (self.has_caption, self.legend):
            field.setEnabled(is_graph)
        self.caption.setEnabled(is_graph and self.has_caption.isChecked())
        self.transparent.setEnabled(is_graph and self.format.currentData() != ".gif")

    def _chosen(self) -> ViewState:
        caption = (self.caption.text() or None) if self.has_caption.isChecked() else ""
        is_clear = self.transparent.isEnabled() and self.transparent.isChecked()
        export_style = ExportStyle(self.scale.currentData(), is_clear, caption, self.legend.isChecked())
        view = self._state.view
        view = replace(view, whole=True, cone=None) if self.extent.currentData() == "whole" else view
        return replace(
            self._state,
            view=view,
            mode=self.mode.currentData(),
            theme=self.theme.currentData(),
            export_style=export_style,
        )

    def _ask_where(self) -> None:
        trace = self._document.trace
        suffix = self.format.currentData()
        state = self._chosen()
        assert trace
        try:
            text = self.steps.text().strip()
            steps = trace.step_range(text) if text else None
        except GkError as error:
            self.problem.setText(f"Steps: {error}.")
            self.problem.show()
            return
        self.accept()

        def draw(path: Path) -> None:
            self._draw(PictureRequest(state, path, steps, self.extent.currentData() == "window", suffix))

        if steps is None or suffix == ".gif":
            self._files.ask_where_to_save("Export", "" if steps else f"-step{state.step}", [suffix], draw)
        elif folder := self._files.ask_for_folder("Choose a folder for the pictures"):
            draw(folder)
