"""The pictures of a report, drawn with no display. Each follows the reader's choice of light or dark."""

from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache, lru_cache
from itertools import pairwise
from os import PathLike

from gkviewer.drawing.diagram.diagram import diagram_of
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.export_style import Caption
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.layout.engine import geometry_of
from gkviewer.drawing.layout.shared_layout import SharedLayout
from gkviewer.drawing.scene import Scene
from gkviewer.drawing.subject import Subject
from gkviewer.export.report import budget, write_report
from gkviewer.gui.headless.report_painter import ReportPainter, early_painter
from gkviewer.support.errors import GkError
from gkviewer.support.gc import collector_paused
from gkviewer.workspace.workspace import Workspace


@collector_paused()
def save_report(work: Workspace, path: str | PathLike[str], progress: Callable[[str], None] | None = None) -> None:
    """Writes the report, with its pictures."""
    with closing(early_painter()) as painter:
        early_painter.cache_clear()
        pictures = _StepPictures(work, painter)
        painter.wait_until_ready()

        def picture_of(step: int) -> bytes:
            if progress:
                progress(f"Drawing step {step:,}")
            return pictures.of(step)

        write_report(work, path, picture_of)


class _StepPictures:
    """Draws the steps that the page asks for. While one is painted, it lays out the one that will be asked for next."""

    def __init__(self, work: Workspace, painter: ReportPainter) -> None:
        self._painter = painter
        self._index = TraceIndex.of(work.trace)
        self._following = dict(pairwise(budget.steps_by_interest(work)[: budget.MAX_STEPS]))
        self._placed = cache(geometry_of)  # identical layers ask for the same layout
        self._laid_out = lru_cache(maxsize=1)(self._lay_out)

    def of(self, step: int) -> bytes:
        painted = self._painter.begin(*self._laid_out(step))
        if step in self._following:
            with suppress(GkError):  # it fails again in its own turn
                self._laid_out(self._following[step])
        return painted()

    def _lay_out(self, step: int) -> tuple[Scene, Caption]:
        subject = Subject.of_step(self._index.history, step)
        diagram = diagram_of(self._index, subject, View())
        layout = SharedLayout([diagram])
        return layout.scene_of(diagram, self._placed(layout.layout_request)), Caption(subject.title, subject.detail)
