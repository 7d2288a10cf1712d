"""The Layers panel: what goes wrong in one line, then the values and the nodes to keep."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction, QGuiApplication
from PySide6.QtWidgets import QComboBox, QSplitter, QStackedWidget, QTabBar

from gkviewer.debug.layers.result import Layers
from gkviewer.gui.model.layers import Tint
from gkviewer.gui.panels.layers.plot import ErrorPlot
from gkviewer.gui.panels.layers.table import ValueTable
from gkviewer.gui.widgets.basic import ACROSS, DOWN, ElidedLabel, button, label, push_button, stack
from gkviewer.gui.widgets.markup import tooltip
from gkviewer.gui.widgets.source_view import SourceView
from gkviewer.render.theme import Theme
from gkviewer.support.text import one_line, percent

_TINTS: dict[str, Tint] = {"Tint: own error": "own_error", "Tint: built up": "error", "No tint": None}
_BOUNDS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)


class LayersPanel(QStackedWidget):
    """Shows what `layers` found. Its `header` serves as the dock's title bar."""

    value_chosen = Signal(int)
    tint_chosen = Signal(object)
    bound_chosen = Signal(float)
    status_message = Signal(str)
    closed = Signal()

    def __init__(self, theme: Theme, tint: Tint) -> None:
        super().__init__()
        self.verdict = label(style="pill")
        self.headline = ElidedLabel("strong")
        self.notes = label(style="muted", wrap=True)
        self.tint = QComboBox()
        self.bound = QComboBox()
        self.tabs = QTabBar(expanding=False, usesScrollButtons=False)
        self.plot = ErrorPlot()
        self.table = ValueTable()
        self.advice = label(style="strong", wrap=True)
        self.how = label(style="muted", wrap=True)
        self.copy = push_button("")
        self.recipe = SourceView("python", theme)
        self._close = QAction("Hide the layers", self)
        self._arrange()
        self.tint.addItems(list(_TINTS))
        self.tint.setCurrentIndex(list(_TINTS.values()).index(tint))
        self.tint.textActivated.connect(lambda text: self.tint_chosen.emit(_TINTS[text]))
        self.bound.activated.connect(lambda: self.bound_chosen.emit(self.bound.currentData()))
        self.tabs.currentChanged.connect(self.setCurrentIndex)
        self.plot.value_chosen.connect(self.value_chosen)
        self.table.value_chosen.connect(self.value_chosen)
        self.copy.clicked.connect(self._copy)
        self._close.triggered.connect(self.closed)

    def _arrange(self) -> None:
        parts = [self.verdict, self.headline, self.bound, self.tint, self.tabs, button(self._close)]
        self.header = stack(ACROSS, parts, "caption", margins=(16, 0, 8, 1), spacing=10, stretch=self.headline)
        values = QSplitter(handleWidth=1, childrenCollapsible=False)
        values.addWidget(self.plot)
        values.addWidget(self.table)
        values.setSizes([3700, 6300])
        beside = stack(DOWN, [self.advice, self.how, self.copy, None], "panel", margins=(16, 12, 16, 12), spacing=10)
        beside.setFixedWidth(340)
        self.notes.setMinimumWidth(1)  # or else a long name widens the window
        noted = stack(DOWN, [stack(DOWN, [self.notes], "notes", margins=(16, 4, 12, 2)), values], stretch=values)
        for page, title in ((noted, "Values"), (stack(ACROSS, [beside, self.recipe], stretch=self.recipe), "Keep")):
            self.addWidget(page)
            self.tabs.addTab(title)
        self.tint.setAccessibleName("Tint")
        self.bound.setAccessibleName("Allowed error")
        self.bound.setToolTip("The error that an output may have")
        self.verdict.setFixedHeight(24)
        self.setMinimumHeight(130)

    def show_layers(self, found: Layers, theme: Theme) -> None:
        self.verdict.setText(f"{'✓' if found.is_healthy else '✗'} {percent(found.error)}")
        self.verdict.setToolTip("The error of the worst output")
        self.verdict.setProperty("tone", "good" if found.is_healthy else "bad")
        self.style().polish(self.verdict)
        worst = max(found.outputs, key=lambda output: output.error, default=None)
        notes = [found.explanation, f"{worst}." if worst else "", found.host_note, found.inputs_note]
        for line, text in ((self.headline, found.title), (self.notes, " ".join(filter(None, notes)))):
            line.setText(one_line(text, 1000))
            line.setToolTip(tooltip(text))
        self._close.setIcon(theme.icon("close"))
        self._list_bounds(found.max_error)
        self.plot.show_layers(found, theme)
        self.table.show_layers(found, theme)
        self._show_keep(found, theme)

    def mark(self, index: int) -> None:
        self.plot.mark(index)
        self.table.mark(index)

    def _list_bounds(self, current: float) -> None:
        self.bound.clear()
        for bound in sorted({*_BOUNDS, current}):
            self.bound.addItem(f"Allow {percent(bound)}", bound)
        self.bound.setCurrentIndex(self.bound.findData(current))

    def _show_keep(self, found: Layers, theme: Theme) -> None:
        self.advice.setText(found.advice or "No node has to be kept in full precision.")
        self.how.setText(
            "This script has onnxruntime's tool convert the first file again, with those nodes kept."
            if found.recipe
            else "They have the first graph's names."
        )
        self.copy.setText("Copy the script" if found.recipe else "Copy the names")
        for part in (self.how, self.copy):
            part.setVisible(bool(found.keep))
        self.recipe.set_theme(theme)
        self.recipe.setPlainText(found.recipe or "".join(f"{name!a},\n" for name in found.keep))

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self.recipe.toPlainText())
        self.status_message.emit("Copied")
