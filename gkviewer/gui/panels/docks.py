"""The panels around the picture, which can be moved, floated and closed, and come back as they were left."""

from PySide6.QtCore import QByteArray, QEvent, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QDockWidget, QMainWindow, QWidget

from gkviewer.gui.widgets.basic import ACROSS, button, label, stack
from gkviewer.render.theme import Theme

_AREAS = {
    "Passes": Qt.DockWidgetArea.LeftDockWidgetArea,
    "Inspector": Qt.DockWidgetArea.RightDockWidgetArea,
    "Results": Qt.DockWidgetArea.BottomDockWidgetArea,
    "Layers": Qt.DockWidgetArea.BottomDockWidgetArea,
}
_SHARES = {"Passes": 0.215, "Inspector": 0.24, "Results": 0.45, "Layers": 0.42}
"""Of the window's width, or for the panels below, of its height."""
_SHARE_FOR_OUTPUTS = 0.28
_MOST_FOR_PASSES = 0.31
_BELOW = ("Results", "Layers")
"""They take turns in one place."""
_LEAST_WIDTH = 300
_LAYOUT_VERSION = 1


class Docks(QMainWindow):
    """The graph view with the Passes, Inspector, Results and Layers panels docked around it."""

    def __init__(self, centre: QWidget) -> None:
        super().__init__()
        self.panels = {name: QDockWidget(name, self) for name in _AREAS}
        self._closers: list[QAction] = []
        self.results_are_sized = False
        """Whether the user has chosen their height."""
        self._wanted_height: int | None = None
        self._height_at_press: int | None = None
        self.setWindowFlags(Qt.WindowType.Widget)
        self.setCentralWidget(centre)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setDockOptions(QMainWindow.DockOption.AllowTabbedDocks | QMainWindow.DockOption.AllowNestedDocks)
        for name, panel in self.panels.items():
            panel.setObjectName(name)
            panel.setAccessibleName(name)
            self.addDockWidget(_AREAS[name], panel)
        self._hide_those_below()

    def _hide_those_below(self, but: str = "") -> None:
        for name in _BELOW:
            if name != but and not (but and self.panels[name].isFloating()):
                self.panels[name].hide()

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
        if name in _BELOW and not self.is_open(name):
            self._hide_those_below(but=name)
        self.panels[name].setVisible(not self.is_open(name))

    def show_results(self) -> None:
        self._hide_those_below(but="Results")
        panel = self.panels["Results"]
        panel.show()
        panel.raise_()
        self.fit_results(self._wanted_height)

    @property
    def room_for_rows(self) -> int:
        """The height that a table of results may take from the picture."""
        return round(self.height() * _SHARE_FOR_OUTPUTS)

    def fit_results(self, wanted: int | None) -> None:
        """Gives the results the height that they want, or with None their full share, unless the user chose one."""
        self._wanted_height = wanted
        panel = self.panels["Results"]
        if self.results_are_sized or panel.isHidden():
            return
        most = round(self.height() * _SHARES["Results"])
        self.resizeDocks([panel], [min(wanted or most, most)], Qt.Orientation.Vertical)

    def event(self, event: QEvent) -> bool:
        """Notices when the user drags the edge of the results."""
        if event.type() == QEvent.Type.MouseButtonPress:
            self._height_at_press = self.panels["Results"].height()
        elif event.type() == QEvent.Type.MouseButtonRelease and self._height_at_press is not None:
            self.results_are_sized |= self.panels["Results"].height() != self._height_at_press
            self._height_at_press = None
        return super().event(event)

    def widen_passes(self, wanted: int) -> None:
        panel = self.panels["Passes"]
        width = min(wanted, round(self.width() * _MOST_FOR_PASSES))
        if width > panel.width():
            self.resizeDocks([panel], [width], Qt.Orientation.Horizontal)

    def show_layers(self) -> None:
        panel = self.panels["Layers"]
        if panel.isHidden():
            self.toggle("Layers")
            self.resizeDocks([panel], [round(self.height() * _SHARES["Layers"])], Qt.Orientation.Vertical)
        panel.raise_()

    def reset(self, width: int) -> None:
        had_results = self.is_open("Results")
        had_layers = self.is_open("Layers")
        self.results_are_sized = False
        for name, panel in self.panels.items():
            panel.setFloating(False)
            self.removeDockWidget(panel)
            self.addDockWidget(_AREAS[name], panel)
            panel.setVisible(name not in _BELOW)
        sides = ("Passes", "Inspector")
        widths = [max(_LEAST_WIDTH, round(width * _SHARES[name])) for name in sides]
        self.resizeDocks([self.panels[name] for name in sides], widths, Qt.Orientation.Horizontal)
        if had_results:
            self.show_results()
        if had_layers:
            self.show_layers()

    @property
    def arrangement(self) -> QByteArray:
        return self.saveState(_LAYOUT_VERSION)

    def restore(self, arrangement: QByteArray, results_sized: bool) -> bool:
        is_restored = self.restoreState(arrangement, _LAYOUT_VERSION)
        self.results_are_sized = is_restored and results_sized
        self._hide_those_below()
        return is_restored
