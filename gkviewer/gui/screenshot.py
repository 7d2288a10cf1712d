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

    def picture(self, shot: ViewState, progress: float = 1) -> picture.Picture:
        subject = shot.subject_in(self._trace, self._trace_index.history)
        if self._last is None or self._last[0] is not shot:
            self._last = shot, lay_out(diagram_of(self._trace_index, subject, shot.view)), self._heatmap(shot)
        _, scene, heatmap = self._last
        sides = MODES[shot.mode] if scene.shows_change else (Side.BOTH,)
        return picture.scene_picture(
            scene, subject, sides, theme_named(shot.theme), heatmap, shot.export_style, progress, self._frame
        )

    def _heatmap(self, shot: ViewState) -> Heatmap | None:
        if not shot.is_tinted:
            return None
        comparison = self._comparison
        outline = self._trace_index.outline
        if comparison and shot.step in self._compared:
            listings = (comparison.before, comparison.after)[self._compared.index(shot.step)].listings
            if listings and listings[0].time_us is not None:
                return heatmap_by_time(listings, f"measured on {comparison.device}", outline)
        with suppress(GkError):  # as in the window, a step that cannot run has no heatmap
            return heatmap_by_time(list_kernels(self._trace.graph_at(shot.step), None), "GPU estimate", outline)
        return None


class WindowScreenshots:
    def __init__(self, window: Window) -> None:
        self.window = window
        self._shown: ViewState | None = None

    def picture(self, shot: ViewState, progress: float = 1) -> picture.Picture:
        if shot is not self._shown:
            self._shown = shot
            if shot.theme != self.window.theme_name:
                self.window.choose_theme(shot.theme)
            self.window.exports.go_to(shot)
        self.settle()
        self.window.graph_view.canvas.hold_animation(progress)
        for _ in range(2):  # a label that has just changed is laid out in the second round
            QApplication.processEvents()
        return picture.widget_picture(self.window, shot.export_style.scale)

    def settle(self) -> None:
        window = self.window

        def is_at_work() -> bool:
            is_awaited = window.inspector.pictures.awaited or window.search.is_running or window.runs.runner.status
            is_untinted = window.numbers.is_tinted and not window.numbers.heatmap
            is_untinted |= (
                window.kernels.is_tinted
                and not (window.kernels.heatmap or window.kernels.problem)
                and window.kernels.listings is None
            )
            return bool(is_awaited or window.passes.following.isActive() or is_untinted or not window.scenes.is_current)

        while is_at_work() and not window.graph_view.banner.isVisible():
            QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
        if window.graph_view.banner.isVisible():
            raise GkError(window.graph_view.message.text())


@contextmanager
def window_camera(
    trace: Trace, comparison: Comparison | None = None, steps: tuple[int, int] | None = None, size: QSize = FULL_SIZE
) -> Iterator[WindowScreenshots]:
    application(offscreen=True)
    with TemporaryDirectory() as folder:
        window = Window(WorkerPool(), Preferences(Path(folder)), size)
        try:
            window.document.adopt(trace, None if trace.is_imported else trace.graph)
            window.show()
            if comparison:
                window.runs.adopt(comparison, steps or (0, len(trace.steps)))
            yield WindowScreenshots(window)
        finally:
            window.close()


def save_graph(
    trace: Trace, shot: ViewState, path: Path, comparison: Comparison | None = None, compared: tuple[int, int] = (0, 0)
) -> str:
    picture.check_suffix(path)
    return picture.save(GraphScreenshots(trace, comparison=comparison, compared=compared).picture(shot), path)


def save_window(
    trace: Trace,
    shot: ViewState,
    path: Path,
    comparison: Comparison | None = None,
    decline: Decline | None = None,
    actions: Sequence[str] = (),
    steps: tuple[int, int] | None = None,
    is_side_file: bool = False,
) -> str:
    """`actions` are ids of the window's commands, to carry out first. `steps` are those of the comparison."""
    picture.check_suffix(path)
    with window_camera(trace, comparison, steps) as camera:
        camera.picture(shot := replace(shot, decline=decline or shot.decline))
        for id in actions:
            camera.window.commands[id].trigger()
            camera.settle()
        return picture.save(camera.picture(shot), path, is_side_file)
