"""Pictures of the whole window, with no display."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtCore import QEventLoop, QSize
from PySide6.QtWidgets import QApplication

from gkviewer.comparison.result import Comparison
from gkviewer.drawing.diagram.view_state import ViewState
from gkviewer.gui.application import application
from gkviewer.gui.model.preferences import Preferences
from gkviewer.gui.window import FULL_SIZE, Window
from gkviewer.render import picture
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Decline, Trace
from gkviewer.workers.pool import WorkerPool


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
            or window.inspector.docs.runner.is_busy
            or models.sizes.runner.is_busy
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
