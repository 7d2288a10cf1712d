"""Starting Qt, with a window or with none."""

import os
import signal
import sys
from pathlib import Path

from PySide6.QtCore import QMessageLogContext, QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from gkviewer.gui.model.preferences import Preferences
from gkviewer.gui.window import Window
from gkviewer.render.picture import PNG_SCALE
from gkviewer.support.errors import GkError
from gkviewer.support.machine import has_display
from gkviewer.trace.trace import Options, Origin, Trace
from gkviewer.workers.pool import WorkerPool
from gkviewer.workspace.open import Source

_SWITCH_SECONDS = 0.0002


def application(offscreen: bool = False) -> QApplication:
    running = QApplication.instance()
    if isinstance(running, QApplication):
        return running
    held: list[str] = []

    def listen(kind: QtMsgType, context: QMessageLogContext, message: str) -> None:
        held.append(message)
        # Qt would abort, and blame one library whichever is missing.
        if kind == QtMsgType.QtFatalMsg:
            print(
                f"gkviewer: no window can be opened: {held[0]}\nRun `gkviewer doctor` to see why.",
                file=sys.stderr,
            )
            os._exit(2)

    qInstallMessageHandler(listen)
    if offscreen:
        os.environ["QT_SCALE_FACTOR"] = str(PNG_SCALE)  # so that a window's icons are as sharp as its picture
    made = QApplication(["gkviewer", *(["-platform", "offscreen"] if offscreen else [])])
    if not offscreen:  # the offscreen platform only ever says what it does not support
        qInstallMessageHandler(None)
    made.setApplicationName("gkviewer")
    made.setDesktopFileName("gkviewer")
    made.setStyle("Fusion")
    # A thread that indexes a large graph must hand the interpreter back promptly, since one frame asks for it often.
    sys.setswitchinterval(_SWITCH_SECONDS)
    return made


def open_window(
    source: Source | Trace,
    options: Options | None = None,
    pool: WorkerPool | None = None,
    device: str = "auto",
    inputs: Path | None = None,
    seed: int = 0,
) -> None:
    """Returns when the window has been closed."""
    if not has_display():
        raise GkError("there is no display to open a window on")
    app = application()
    pool = pool or WorkerPool()
    window = Window(pool, Preferences(), app.primaryScreen().availableSize())
    window.runs.device = device
    window.runs.inputs = inputs
    window.runs.seed = seed
    if isinstance(source, Trace):
        # A worker could not take another tool's steps again, nor run rules that live in this process.
        repeatable = all(record.origin is Origin.BUILTIN for record in source.passes)
        window.document.adopt(source, source.graph if repeatable else None)
    window.show()
    if not isinstance(source, Trace):
        app.processEvents()  # its first paint, before a thread that indexes the graph competes with it
        window.open(source, options)
    # Python's own handler would only run at the next event, and then raise inside it.
    interrupt = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        app.exec()
    finally:
        signal.signal(signal.SIGINT, interrupt)
        pool.close()
