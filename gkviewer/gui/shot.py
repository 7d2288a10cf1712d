"""Pictures with no display."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtCore import QEventLoop
from PySide6.QtWidgets import QApplication

from gkviewer.analysis.comparison import Comparison
from gkviewer.documents.crew import Crew
from gkviewer.drawing.atlas import Atlas
from gkviewer.drawing.diagram import diagram_of
from gkviewer.drawing.floor_plan import lay_out
from gkviewer.drawing.scene import Side
from gkviewer.drawing.subject import Subject
from gkviewer.drawing.view import View
from gkviewer.errors import GkError
from gkviewer.gui import export
from gkviewer.gui.launch import application
from gkviewer.gui.preferences import Preferences
from gkviewer.gui.stage import MODES
from gkviewer.gui.theme import theme_named
from gkviewer.gui.window import Window
from gkviewer.passes.pipeline import is_ours
from gkviewer.rewrite.trace import Decline, Trace


@dataclass(frozen=True)
class Shot:
    step: int
    view: View
    mode: str = "overlay"
    theme: str = "light"
    query: str = ""
    """What the window is to find."""


def save_graph(trace: Trace, shot: Shot, path: Path) -> str:
    export.check_suffix(path)
    application(offscreen=True)
    atlas = Atlas.of(trace)
    subject = Subject.of_step(atlas.history, shot.step)
    scene = lay_out(diagram_of(atlas, subject, shot.view))
    sides = MODES[shot.mode] if scene.shows_change else (Side.BOTH,)
    return export.save(export.scene_picture(scene, subject, sides, theme_named(shot.theme)), path)


def save_window(
    trace: Trace,
    shot: Shot,
    path: Path,
    comparison: Comparison | None = None,
    decline: Decline | None = None,
    actions: Sequence[str] = (),
) -> str:
    """`actions` are ids of the window's commands, to carry out first."""
    export.check_suffix(path)
    app = application(offscreen=True)
    with TemporaryDirectory() as folder:
        window = Window(Crew(), Preferences(Path(folder)))
        try:
            window.choose_theme(shot.theme)
            window.stage.set_mode(shot.mode)
            window.document.adopt(
                trace, trace.graph if all(is_ours(record.name) for record in trace.passes) else None, shot.step
            )
            window.document.go_to(shot.step, decline)
            window.scenes.set_view(**vars(shot.view))
            window.finder.setText(shot.query)
            window.show()
            if comparison:
                window.runs.comparison, window.runs.steps = comparison, (0, len(trace.steps))
                window.runs.compared.emit()
            _settle(app, window)
            for id in actions:
                window.commands[id].trigger()
                _settle(app, window)
            window.stage.canvas.finish_animation()
            app.processEvents()
            return export.save(export.widget_picture(window), path)
        finally:
            window.close()


def _settle(app: QApplication, window: Window) -> None:
    def is_at_work() -> bool:
        is_awaited = window.inspector.pictures.awaited or window.search.is_running or window.runs.lane.status
        return bool(
            is_awaited or not window.scenes.is_current or (window.numbers.is_tinted and not window.numbers.tint)
        )

    while is_at_work() and not window.stage.banner.isVisible():
        app.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)
    if window.stage.banner.isVisible():
        raise GkError(window.stage.message.text())
