"""A kernel's source, whose lines lead to their nodes and back."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent

from gkviewer.gui.widgets.source_view import SourceView
from gkviewer.render.theme import Theme

if TYPE_CHECKING:
    from gkviewer.runtime.listing import KernelListing


class KernelSourceView(SourceView):
    """Shows generated kernels. A click on a line chooses its node, and `mark` highlights a node's lines."""

    node_chosen = Signal(int)

    def __init__(self, theme: Theme, pixels: int = 12) -> None:
        super().__init__("cuda", theme, pixels)
        self.nodes_by_line: dict[int, tuple[int, ...]] = {}
        self.marked_lines: list[int] = []
        self._text = ""
        self._marked: int | None = None
        self.setAccessibleName("Kernel source")
        self.setTextInteractionFlags(self.textInteractionFlags() | Qt.TextInteractionFlag.TextSelectableByKeyboard)

    def show_kernels(self, listings: Sequence["KernelListing"]) -> None:
        """Opens on the first kernel itself. Its helpers are above."""
        text = ""
        self.nodes_by_line = {}
        for listing in listings:
            first = text.count("\n")
            self.nodes_by_line |= {first + line: nodes for line, nodes in listing.lines.items()}
            text += f"{listing.source}\n"
        if text != self._text:
            self._text = text
            self.setPlainText(text.rstrip())
            self.verticalScrollBar().setValue(max(min(self.nodes_by_line, default=0) - 2, 0))
        self.mark(None)

    def has_node(self, id: int | None) -> bool:
        return any(id in nodes for nodes in self.nodes_by_line.values())

    def mark(self, id: int | None) -> None:
        """Lights the node's lines, and scrolls to them unless one is in view."""
        self._marked = id
        self.marked_lines = [line for line, nodes in self.nodes_by_line.items() if id in nodes]
        self.shade_lines(dict.fromkeys(self.marked_lines, "selection"))
        bar = self.verticalScrollBar()
        if self.marked_lines and not any(0 <= line - bar.value() < bar.pageStep() for line in self.marked_lines):
            bar.setValue(self.marked_lines[0] - bar.pageStep() // 3)

    def set_theme(self, theme: Theme) -> None:
        super().set_theme(theme)
        self.mark(self._marked)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        leads_on = self.cursorForPosition(event.position().toPoint()).blockNumber() in self.nodes_by_line
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor if leads_on else Qt.CursorShape.IBeamCursor)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if event.button() == Qt.MouseButton.LeftButton and not self.textCursor().hasSelection():
            self._choose()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._choose()
        else:
            super().keyPressEvent(event)

    def _choose(self) -> None:
        """Chooses the node of the cursor's line. If the line serves several, each click takes the next."""
        if nodes := self.nodes_by_line.get(self.textCursor().blockNumber()):
            after = nodes.index(self._marked) + 1 if self._marked in nodes else 0
            self.node_chosen.emit(nodes[after % len(nodes)])
