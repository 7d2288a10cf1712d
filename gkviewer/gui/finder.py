"""Finding a node by its name, operator or scope."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QLineEdit

from gkviewer.gui.document import Document


class Finder(QLineEdit):
    found = Signal(int)
    said = Signal(str)

    def __init__(self, document: Document) -> None:
        super().__init__(placeholderText="Find a node")
        self._document = document
        self.setAccessibleName("Find a node")
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setMinimumWidth(110)
        self.setMaximumWidth(200)

    def begin(self) -> None:
        self.setFocus()
        self.selectAll()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.text().strip():
            self._next(-1 if event.modifiers() & Qt.KeyboardModifier.ShiftModifier else 1)
        else:
            super().keyPressEvent(event)

    def _next(self, direction: int) -> None:
        wanted, selected = self.text().strip().casefold(), self._document.selected
        named = [node.id for node in self._document.graph if wanted in f"{node.shown_op}\n{node.shown_name}".casefold()]
        hits = named or [node.id for node in self._document.graph if wanted in node.scope.casefold()]
        if not hits:
            self.said.emit("No node of this step has that name, operator or scope")
            return
        number = (hits.index(selected) + direction) % len(hits) if selected in hits else 0
        self.found.emit(hits[number])
        self.said.emit(f"Match {number + 1:,} of {len(hits):,}. Enter finds the next.")
