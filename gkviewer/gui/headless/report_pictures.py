"""The pictures of a report, drawn with no display. Each follows the reader's choice of light or dark."""

from collections.abc import Callable
from functools import cache
from os import PathLike

from gkviewer.drawing.diagram.diagram import diagram_of
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.diagram.view_state import ExportStyle
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.layout.engine import geometry_of
from gkviewer.drawing.layout.shared_layout import SharedLayout
from gkviewer.drawing.scene import Side
from gkviewer.drawing.subject import Subject
from gkviewer.export.report import write_report
from gkviewer.gui.application import application
from gkviewer.render import picture as pictures
from gkviewer.render.theme import theme_named
from gkviewer.render.themed_svg import themed_svg
from gkviewer.trace.trace import Trace
from gkviewer.workspace.workspace import Workspace

_ON_THE_PAGE = ExportStyle(transparent=True)


def save_report(work: Workspace, path: str | PathLike[str], progress: Callable[[str], None] | None = None) -> None:
    draw = step_pictures(work.trace)

    def picture_of(step: int) -> bytes:
        if progress:
            progress(f"Drawing step {step:,}")
        return draw(step)

    write_report(work, path, picture_of)


def step_pictures(trace: Trace) -> Callable[[int], bytes]:
    application(offscreen=True)
    trace_index = TraceIndex.of(trace)
    placed = cache(geometry_of)  # identical layers ask for the same layout

    def picture_of(step: int) -> bytes:
        subject = Subject.of_step(trace_index.history, step)
        diagram = diagram_of(trace_index, subject, View())
        layout = SharedLayout([diagram])
        scene = layout.scene_of(diagram, placed(layout.layout_request))
        light, dark = (
            pictures.scene_picture(scene, subject, (Side.BOTH,), theme_named(name), export_style=_ON_THE_PAGE)
            for name in ("light", "dark")
        )
        return themed_svg(light, dark)

    return picture_of
