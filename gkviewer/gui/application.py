"""Starting Qt, with a display or with none."""

import os
import sys

from PySide6.QtCore import QMessageLogContext, QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication

from gkviewer.render.picture import PNG_SCALE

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
