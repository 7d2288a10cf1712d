"""The results panel's place in the window."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from gkviewer.gui.canvas.navigator import Navigator
from gkviewer.gui.model.models import Models
from gkviewer.gui.panels.docks import Docks

if TYPE_CHECKING:
    from gkviewer.gui.panels.results.results import ResultsPanel


class ResultsDock(QObject):
    """Makes the panel with the first comparison, since its plots are slow to import, and keeps it up to date."""

    shown = Signal()

    def __init__(self, models: Models, docks: Docks, navigator: Navigator) -> None:
        super().__init__(docks)
        self.results: ResultsPanel | None = None
        self._models = models
        self._docks = docks
        self._navigator = navigator
        models.runs.compared.connect(self._refresh)

    def _refresh(self) -> None:
        if self._models.runs.comparison is None:
            self._docks.panels["Results"].hide()
            return
        self.results = self.results or self._new_results()
        self.fill()
        self._docks.show_results()
        self._fit()
        self.shown.emit()

    def _fit(self) -> None:
        assert self.results
        self._docks.fit_results(self.results.wanted_height(self._docks.width(), self._docks.room_for_rows))

    def fill(self) -> None:
        runs = self._models.runs
        saved = self._models.document.saved
        origin = f"Saved results, from {saved.origin[1][:10]}." if saved and runs.shows_saved_results else ""
        if self.results and runs.comparison:
            self.results.show_comparison(runs.comparison, runs.steps, self._models.themes.theme, origin)

    def _new_results(self) -> "ResultsPanel":
        from gkviewer.gui.panels.results.results import ResultsPanel

        document = self._models.document
        runs = self._models.runs
        themes = self._models.themes
        results = ResultsPanel(themes.theme, lambda step: document.trace_index.history.at(step))
        results.tabs.currentChanged.connect(self._fit)
        results.kernels.kernel_chosen.connect(partial(self._show_node, whole=True))
        results.kernels.node_chosen.connect(self._show_node)
        results.step_chosen.connect(document.go_to)
        results.bisection_wanted.connect(partial(runs.bisect, as_compared=True))
        results.layers_wanted.connect(partial(self._models.layers.measure, as_compared=True))
        results.passes_wanted.connect(runs.time_passes)
        runs.passes_timed.connect(lambda: results.waterfall.show_times(runs.by_pass, themes.theme))
        runs.runner.status_changed.connect(lambda: results.waterfall.set_status(runs.runner.status))
        document.selection_changed.connect(lambda: results.kernels.follow(document.position, document.selected))
        panel = self._docks.panels["Results"]
        panel.setTitleBarWidget(results.header)
        panel.setWidget(results)
        results.closed.connect(panel.hide)
        return results

    def _show_node(self, step: int, node: int, whole: bool = False) -> None:
        document = self._models.document
        document.go_to(step)
        if whole:
            self._models.scenes.set_view(whole=True)
        if document.node(node):
            self._navigator.reveal(node)
