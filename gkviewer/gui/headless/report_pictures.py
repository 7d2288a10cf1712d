"""The pictures of a report, drawn with no display. Each follows the reader's choice of light or dark."""

from collections import deque
from collections.abc import Callable
from contextlib import closing
from functools import cache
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
from gkviewer.gui.headless.report_painter import Batch, ReportPainter, early_painter
from gkviewer.support.errors import GkError
from gkviewer.support.gc import collector_paused
from gkviewer.workspace.workspace import Workspace

_BOXES_IN_A_BATCH = 120
"""Enough to even out large and small pictures, and few enough that neither process waits long at the start or end."""


@collector_paused()
def save_report(work: Workspace, path: str | PathLike[str], progress: Callable[[str], None] | None = None) -> None:
    """Writes the report, with its pictures."""
    with closing(early_painter()) as painter:
        early_painter.cache_clear()
        pictures = _StepPictures(work, painter)

        def picture_of(step: int) -> bytes:
            if progress:
                progress(f"Drawing step {step:,}")
            return pictures.of(step)

        write_report(work, path, picture_of)


class _StepPictures:
    """Draws steps ahead of the page, in the order in which it asks. One batch is laid out while the last is painted."""

    def __init__(self, work: Workspace, painter: ReportPainter) -> None:
        self._painter = painter
        self._index = TraceIndex.of(work.trace)
        self._placed = cache(geometry_of)  # identical layers ask for the same layout
        self._waiting = deque(budget.steps_by_interest(work)[: budget.MAX_STEPS])
        self._expected = set(self._waiting)
        self._drawn: dict[int, bytes | GkError] = {}
        batch = self._next_batch()
        painter.wait_until_ready()
        self._painted = painter.begin(batch)

    def of(self, step: int) -> bytes:
        if step not in self._expected:
            self._waiting.append(step)
        while step not in self._drawn:
            batch = self._next_batch()
            self._drawn |= self._painted()
            self._painted = self._painter.begin(batch)
        picture = self._drawn[step]
        if isinstance(picture, GkError):
            raise picture
        return picture

    def _next_batch(self) -> Batch:
        batch: Batch = {}
        boxes = 0
        while self._waiting and boxes < _BOXES_IN_A_BATCH:
            step = self._waiting.popleft()
            try:
                scene, caption = self._lay_out(step)
            except GkError as error:
                self._drawn[step] = error
            else:
                batch[step] = scene, caption
                boxes += len(scene.boxes)
        return batch

    def _lay_out(self, step: int) -> tuple[Scene, Caption]:
        subject = Subject.of_step(self._index.history, step)
        diagram = diagram_of(self._index, subject, View())
        layout = SharedLayout([diagram])
        return layout.scene_of(diagram, self._placed(layout.layout_request)), Caption(subject.title, subject.detail)
