"""The results panel's place in the window. It is made with the first comparison, since its plots are slow to import."""

from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gkviewer.gui.panels.results.results import ResultsPanel
    from gkviewer.gui.window import Window


class ResultsDock:
    def __init__(self, window: "Window") -> None:
        self.results: ResultsPanel | None = None
        self._window = window

    def refresh(self) -> None:
        window = self._window
        if window.runs.comparison is None:
            window.docks.panels["Results"].hide()
            return
        self.results = self.results or self._new_results()
        self.fill()
        window.docks.show_results()
        window.graph_view.banner.hide()
        window.commands.refresh()

    def fill(self) -> None:
        runs = self._window.runs
        saved = self._window.document.saved
        origin = f"Saved results, from {saved.origin[1][:10]}." if saved and runs.are_results_saved_ones else ""
        if self.results and runs.comparison:
            self.results.show_comparison(runs.comparison, runs.steps, self._window.theme, origin)

    def _new_results(self) -> "ResultsPanel":
        from gkviewer.gui.panels.results.results import ResultsPanel

        window = self._window
        results = ResultsPanel(window.theme)
        document = window.document
        runs = window.runs
        results.kernels.kernel_chosen.connect(partial(self._show_node, whole=True))
        results.kernels.node_chosen.connect(self._show_node)
        results.step_chosen.connect(document.go_to)
        results.bisection_wanted.connect(partial(runs.bisect, as_compared=True))
        results.passes_wanted.connect(runs.time_passes)
        runs.passes_timed.connect(lambda: results.waterfall.show_times(runs.by_pass, window.theme))
        runs.runner.status_changed.connect(lambda: results.waterfall.say(runs.runner.status))
        document.selection_changed.connect(lambda: results.kernels.follow(document.position, document.selected))
        panel = window.docks.panels["Results"]
        panel.setTitleBarWidget(results.header)
        panel.setWidget(results)
        results.closed.connect(panel.hide)
        return results

    def _show_node(self, step: int, node: int, whole: bool = False) -> None:
        window = self._window
        window.document.go_to(step)
        if whole:
            window.scenes.set_view(whole=True)
        if window.document.node(node):
            window.navigator.reveal(node)
