"""Pictures with no display."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtCore import QEventLoop, QSize
from PySide6.QtWidgets import QApplication

from gkviewer.comparison.result import Comparison
from gkviewer.drawing.diagram.diagram import diagram_of
from gkviewer.drawing.diagram.heatmap import Heatmap, heatmap_by_time
from gkviewer.drawing.diagram.view_state import MODES, ViewState
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.layout.shared_layout import lay_out
from gkviewer.drawing.scene import Scene, Side
from gkviewer.gui.app import application
from gkviewer.gui.model.preferences import Preferences
from gkviewer.gui.window import FULL_SIZE, Window
from gkviewer.render import picture
from gkviewer.render.theme import theme_named
from gkviewer.runtime.listing import list_kernels
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Decline, Trace
from gkviewer.workers.pool import WorkerPool


class GraphScreenshots:
    """Takes pictures of the graph alone."""

    def __init__(
        self,
        trace: Trace,
        frame: QSize | None = None,
        comparison: Comparison | None = None,
        compared: tuple[int, int] = (0, 0),
    ) -> None:
        application(offscreen=True)
        self._comparison = comparison
        self._compared = compared
        self._frame = frame
        self._trace = trace
        self._trace_index = TraceIndex.of(trace)
        self._last: tuple[ViewState, Scene, Heatmap | None] | None = None

    def picture(self, state: ViewState, progress: float = 1) -> picture.Picture:
        subject = state.subject_in(self._trace, self._trace_index.history)
        if self._last is None or self._last[0] is not state:
            self._last = state, lay_out(diagram_of(self._trace_index, subject, state.view)), self._heatmap(state)
        _, scene, heatmap = self._last
        sides = MODES[state.mode] if scene.shows_change else (Side.BOTH,)
        return picture.scene_picture(
            scene, subject, sides, theme_named(state.theme), heatmap, state.export_style, progress, self._frame
        )

    def _heatmap(self, state: ViewState) -> Heatmap | None:
        if not state.shows_heatmap:
            return None
        comparison = self._comparison
        group_tree = self._trace_index.group_tree
        if comparison and state.step in self._compared:
            listings = (comparison.before, comparison.after)[self._compared.index(state.step)].listings
            if listings and listings[0].time_us is not None:
                return heatmap_by_time(listings, f"measured on {comparison.device}", group_tree)
        with suppress(GkError):  # as in the window, a step that cannot run has no heatmap
            return heatmap_by_time(list_kernels(self._trace.graph_at(state.step), None), "GPU estimate", group_tree)
        return None


class WindowScreenshots:
    """Takes pictures of a whole window, which is never on a screen."""

    def __init__(self, window: Window) -> None:
        self.window = window
        self._shown: ViewState | None = None

    def picture(self, state: ViewState, progress: float = 1) -> picture.Picture:
        if state is not self._shown:
            self._shown = state
            themes = self.window.models.themes
            if state.theme != themes.chosen:
                themes.choose(state.theme)
            self.window.viewpoint.go_to(state)
        self.settle()
        self.window.graph_view.canvas.hold_animation(progress)
        for _ in range(2):  # a label that has just changed is laid out in the second round
            QApplication.processEvents()
        return picture.widget_picture(self.window, state.export_style.scale)

    def settle(self) -> None:
        """Waits until all that the picture shows has come from the workers."""
        graph_view = self.window.graph_view
        while self._is_at_work() and not graph_view.banner.isVisible():
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        if graph_view.banner.isVisible():
            raise GkError(graph_view.message.text())

    def _is_at_work(self) -> bool:
        window = self.window
        models = window.models
        kernels = models.kernels
        has_times = kernels.heatmap or kernels.problem or kernels.listings is not None
        return bool(
            not models.scenes.is_current
            or models.layers.runner.is_busy
            or models.search.is_running
            or models.runs.runner.status
            or (kernels.shows_heatmap and not has_times)
            or (models.node_errors.shows_heatmap and not models.node_errors.heatmap)
            or window.inspector.pictures.awaited
            or window.passes.following.isActive()
        )


@contextmanager
def window_screenshots(
    trace: Trace, comparison: Comparison | None = None, steps: tuple[int, int] | None = None, size: QSize = FULL_SIZE
) -> Iterator[WindowScreenshots]:
    """Opens a hidden window on the trace, with default preferences, and closes it afterwards."""
    application(offscreen=True)
    with TemporaryDirectory() as folder:
        window = Window(WorkerPool(), Preferences(Path(folder)), size)
        try:
            has_switches = trace.options.optimizer or not trace.is_imported
            window.document.adopt(trace, trace.graph if has_switches else None)
            window.show()
            if comparison:
                window.runs.adopt(comparison, steps or (0, len(trace.steps)))
            yield WindowScreenshots(window)
        finally:
            window.close()


def save_graph(
    trace: Trace, state: ViewState, path: Path, comparison: Comparison | None = None, compared: tuple[int, int] = (0, 0)
) -> str:
    picture.check_suffix(path)
    return picture.save(GraphScreenshots(trace, comparison=comparison, compared=compared).picture(state), path)


def save_window(
    trace: Trace,
    state: ViewState,
    path: Path,
    comparison: Comparison | None = None,
    decline: Decline | None = None,
    actions: Sequence[str] = (),
    steps: tuple[int, int] | None = None,
    is_side_file: bool = False,
) -> str:
    """Saves a picture of the whole window, and returns what to tell the user.

    `actions` are ids of the window's commands, to carry out first. `steps` are those of the comparison.
    """
    picture.check_suffix(path)
    with window_screenshots(trace, comparison, steps) as screenshots:
        state = replace(state, decline=decline or state.decline)
        screenshots.picture(state)  # which takes the window there, for the actions
        for id in actions:
            screenshots.window.commands[id].trigger()
            screenshots.settle()
        return picture.save(screenshots.picture(state), path, is_side_file)
