"""Pictures of the graph alone, with no display and no window."""

from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QSize

from gkviewer.comparison.result import Comparison
from gkviewer.drawing.diagram.diagram import diagram_of
from gkviewer.drawing.diagram.heatmap import Heatmap, heatmap_by_time
from gkviewer.drawing.diagram.view_state import MODES, ViewState
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.layout.shared_layout import lay_out
from gkviewer.drawing.scene import Scene, Side
from gkviewer.gui.application import application
from gkviewer.render import picture
from gkviewer.render.theme import theme_named
from gkviewer.runtime.listing import list_kernels
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Trace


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
                return heatmap_by_time(listings, f"measured on {comparison.place}", group_tree)
        with suppress(GkError):  # as in the window, a step that cannot run has no heatmap
            return heatmap_by_time(list_kernels(self._trace.graph_at(state.step), None), "GPU estimate", group_tree)
        return None


def save_graph(
    trace: Trace, state: ViewState, path: Path, comparison: Comparison | None = None, compared: tuple[int, int] = (0, 0)
) -> str:
    picture.check_suffix(path)
    return picture.save(GraphScreenshots(trace, comparison=comparison, compared=compared).picture(state), path)
