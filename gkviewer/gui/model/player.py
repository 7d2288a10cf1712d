"""Stepping through the trace by itself."""

from PySide6.QtCore import QTimer, Signal

from gkviewer.gui.model.document import Document
from gkviewer.gui.model.scenes import SceneModel

_STEP_MS = 900


class Player(QTimer):
    """Play: goes to the next step at a steady pace, but never before the last picture has been drawn."""

    changed = Signal()

    def __init__(self, document: Document, scenes: SceneModel) -> None:
        super().__init__(document, interval=_STEP_MS)
        self._document = document
        self._scenes = scenes
        self.timeout.connect(self._advance)
        document.opened.connect(self.pause)

    def toggle(self) -> None:
        if self.isActive():
            self.pause()
            return
        if self._document.position == self._document.last:
            self._document.go_to(0)
        self.start()
        self.changed.emit()
        self._advance()

    def pause(self) -> None:
        self.stop()
        self.changed.emit()

    def _advance(self) -> None:
        if self._scenes.is_current:
            self._document.go_to(self._document.position + 1)
        if self._document.position == self._document.last and not self._document.is_tracing:
            self.pause()
