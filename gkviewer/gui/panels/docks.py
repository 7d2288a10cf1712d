"""The panels around the picture, which can be moved, floated and closed, and come back as they were left."""

from PySide6.QtCore import QByteArray, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDockWidget, QMainWindow, QWidget

from gkviewer.gui.widgets.basic import ACROSS, button, label, stack
from gkviewer.render.theme import Theme

_AREAS = {
    "Passes": Qt.DockWidgetArea.LeftDockWidgetArea,
    "Inspector": Qt.DockWidgetArea.RightDockWidgetArea,
    "Results": Qt.DockWidgetArea.BottomDockWidgetArea,
}
_SHARES = {"Passes": 0.215, "Inspector": 0.25, "Results": 0.36}
"""Of the window's width, or for the results, of its height."""
_LEAST_WIDTH = 290
_LAYOUT_VERSION = 1


class Docks(QMainWindow):
    """The graph view with the Passes, Inspector and Results panels docked around it."""

    def __init__(self, centre: QWidget) -> None:
        super().__init__()
        self.panels = {name: QDockWidget(name, self) for name in _AREAS}
        self._closers: list[QAction] = []
        self.results_are_sized = False
        self.setWindowFlags(Qt.WindowType.Widget)
        self.setCentralWidget(centre)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setDockOptions(QMainWindow.DockOption.AllowTabbedDocks | QMainWindow.DockOption.AllowNestedDocks)
        for name, panel in self.panels.items():
            panel.setObjectName(name)
            panel.setAccessibleName(name)
            self.addDockWidget(_AREAS[name], panel)
        self.panels["Results"].hide()

    def fill(self, name: str, content: QWidget, beside_title: QWidget | None = None) -> None:
        panel = self.panels[name]
        closer = QAction(f"Close the {name.lower()}", self)
        closer.triggered.connect(panel.hide)
        self._closers.append(closer)
        title = label(name.upper(), "heading")
        title.setToolTip("Drag to move this panel, or double-click to float it")
        parts = [title, beside_title, button(closer, "closer")]
        panel.setTitleBarWidget(stack(ACROSS, parts, "panel", margins=(14, 4, 6, 2), spacing=10, stretch=beside_title))
        panel.setWidget(content)

    def set_theme(self, theme: Theme) -> None:
        for closer in self._closers:
            closer.setIcon(theme.icon("close", "faint"))

    def is_open(self, name: str) -> bool:
        return not self.panels[name].isHidden()

    def toggle(self, name: str) -> None:
        self.panels[name].setVisible(not self.is_open(name))

    def show_results(self) -> None:
        panel = self.panels["Results"]
        panel.show()
        panel.raise_()
        if not self.results_are_sized:
            self.resizeDocks([panel], [round(self.height() * _SHARES["Results"])], Qt.Orientation.Vertical)
        self.results_are_sized = True

    def reset(self, width: int) -> None:
        had_results = self.is_open("Results")
        self.results_are_sized = False
        for name, panel in self.panels.items():
            panel.setFloating(False)
            self.removeDockWidget(panel)
            self.addDockWidget(_AREAS[name], panel)
            panel.setVisible(name != "Results")
        sides = ("Passes", "Inspector")
        widths = [max(_LEAST_WIDTH, round(width * _SHARES[name])) for name in sides]
        self.resizeDocks([self.panels[name] for name in sides], widths, Qt.Orientation.Horizontal)
        if had_results:
            self.show_results()

    @property
    def arrangement(self) -> QByteArray:
        return self.saveState(_LAYOUT_VERSION)

    def restore(self, arrangement: QByteArray, results_sized: bool) -> bool:
        is_restored = self.restoreState(arrangement, _LAYOUT_VERSION)
        self.results_are_sized = is_restored and results_sized
        self.panels["Results"].hide()
        return is_restored
