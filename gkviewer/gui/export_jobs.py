"""The export worker's jobs.

A picture of the window is drawn by a second, hidden window in that process. So the code that runs there is named
here as text, since importing it would make the window import itself.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING

from gkviewer.workers.job import Report, TraceJob

if TYPE_CHECKING:
    from gkviewer.comparison.result import Comparison
    from gkviewer.drawing.diagram.view_state import PictureRequest
    from gkviewer.export.registry import ExportRequest
    from gkviewer.workspace.sources import SourceFiles

_WRITERS = "gkviewer.gui.headless.files"


@dataclass(frozen=True)
class WriteJob(TraceJob[str]):
    """Writes saved work, a report, or one step as text. The request's trace is empty, so as not to be sent twice."""

    request: ExportRequest

    def run(self, report: Report) -> str:
        request = replace(self.request, work=replace(self.request.work, trace=self.trace))
        message: str = import_module(_WRITERS).write_file(request, report)
        return message


@dataclass(frozen=True)
class DrawJob(TraceJob[str]):
    """Draws one picture, a folder of them, or a GIF."""

    request: PictureRequest
    comparison: Comparison | None
    compared: tuple[int, int]
    sources: SourceFiles

    def run(self, report: Report) -> str:
        from gkviewer.workspace.workspace import Workspace

        work = Workspace(self.trace, comparison=self.comparison, compared=self.compared)
        message: str = import_module(_WRITERS).draw_pictures(work, self.request, self.sources, report)
        return message
