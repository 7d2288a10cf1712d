"""The start page: an example for each pass, and the gallery of miscompiles."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent
from PySide6.QtWidgets import QFrame, QGridLayout, QScrollArea, QVBoxLayout, QWidget

from gkviewer.gui.widgets.basic import ACROSS, DOWN, label, push_button, stack
from gkviewer.workspace.examples import EXAMPLES, MISCOMPILES, Example

_COLUMNS = 3
_WIDEST = 1560


class ExampleCard(QFrame):
    """One example's title and story, which opens it when clicked."""

    chosen = Signal(object)

    def __init__(self, example: Example) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.example = example
        self.setObjectName("card")
        self.setAccessibleName(example.title)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        chips = [label(example.pass_name, "chip")]
        if example.guard:
            chips.append(label(example.guard, "guard_chip"))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(14, 12, 14, 12)
        layout.setSpacing(4)
        layout.addWidget(label(example.title, "strong", wrap=True))
        layout.addWidget(label("\n".join(example.story), "muted", wrap=True))
        layout.addStretch()
        layout.addWidget(stack(ACROSS, [*chips, None], margins=(0, 4, 0, 0), spacing=6))

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton and self.rect().contains(event.position().toPoint()):
            self.chosen.emit(self.example)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.chosen.emit(self.example)
        else:
            super().keyPressEvent(event)


class StartPage(QScrollArea):
    """A grid of cards for the examples, and another for the miscompiles."""

    chosen = Signal(object)

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.cards: list[ExampleCard] = []
        self.open_button = push_button("Open your own graph…")
        self.back_button = push_button("Back to the graph")
        self.gallery_button = push_button("Miscompiles ↓")
        gallery = label("MISCOMPILES: WHAT EACH GUARD PREVENTS", "heading")
        self.gallery_button.clicked.connect(lambda: self.verticalScrollBar().setValue(gallery.y() - 16))
        words = [label("Start here", "headline"), label("Each example opens with the options that it needs.", "muted")]
        parts = [
            stack(
                ACROSS,
                [stack(DOWN, words, spacing=2), None, self.gallery_button, self.open_button, self.back_button],
                margins=(0, 0, 0, 8),
                spacing=8,
            ),
            label("WHAT EACH PASS DOES", "heading"),
            self._grid(EXAMPLES),
            gallery,
            label("These open with their guard off, as MindSpore has it. Press Compare, then restore it.", "muted"),
            self._grid(MISCOMPILES),
            None,
        ]
        column = stack(DOWN, parts, margins=(28, 22, 28, 12), spacing=12)
        column.setMaximumWidth(_WIDEST)
        self.setWidget(stack(ACROSS, [None, column, None], "start", stretch=column))
        self.setAccessibleName("Start page")

    def _grid(self, examples: Sequence[Example]) -> QWidget:
        made = QWidget()
        grid = QGridLayout(made)
        grid.setContentsMargins(0, 0, 0, 16)
        grid.setSpacing(10)
        for number, example in enumerate(examples):
            card = ExampleCard(example)
            self.cards.append(card)
            card.chosen.connect(self.chosen)
            grid.addWidget(card, *divmod(number, _COLUMNS))
            grid.setColumnStretch(number % _COLUMNS, 1)
        return made
