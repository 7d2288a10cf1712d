"""Small parts that several panels use. Every label shows plain text, since most of it comes from files."""

import sys
from collections.abc import Iterable, Sequence

from PySide6.QtCore import QEvent, QRegularExpression, QSize, Qt, Signal
from PySide6.QtGui import QAction, QKeyEvent, QPainter, QPaintEvent, QRegularExpressionValidator
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHeaderView,
    QLabel,
    QLineEdit,
    QPushButton,
    QToolButton,
    QTreeWidget,
    QWidget,
)


def native_keys(text: str) -> str:
    """Qt takes the command key for Ctrl on macOS."""
    return text.replace("Ctrl+", "⌘") if sys.platform == "darwin" else text


def label(text: str = "", style: str = "", wrap: bool = False) -> QLabel:
    made = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    made.setObjectName(style)
    return made


class Field(QLineEdit):
    """A line edit that keeps Esc to itself. Anywhere else, Esc cancels what is running."""

    escaped = Signal()

    def event(self, event: QEvent) -> bool:
        if not (isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape):
            return super().event(event)
        event.accept()
        if event.type() == QEvent.Type.KeyPress:
            self.escaped.emit()
        return True


def size_field(placeholder: str) -> QLineEdit:
    """Takes a dimension's size, or nothing."""
    made = QLineEdit(placeholderText=placeholder)
    made.setValidator(QRegularExpressionValidator(QRegularExpression("[0-9]{0,12}"), made))
    return made


class ElidedLabel(QLabel):
    """Ends in … where there is too little room, and never widens its window."""

    def __init__(self, style: str = "") -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText)
        self.setObjectName(style)

    def minimumSizeHint(self) -> QSize:
        return QSize(20, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        room = self.contentsRect()
        with QPainter(self) as painter:
            text = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, room.width() + 1)
            painter.drawText(room, self.alignment(), text)


def stack(
    direction: QBoxLayout.Direction,
    parts: Iterable[QWidget | None],
    style: str = "",
    margins: tuple[int, int, int, int] = (0, 0, 0, 0),
    spacing: int = 0,
    stretch: QWidget | None = None,
) -> QFrame:
    """A frame with these widgets in a row or a column. None is a gap that takes the spare room."""
    frame = QFrame()
    frame.setObjectName(style)
    layout = QBoxLayout(direction, frame)
    layout.setContentsMargins(*margins)
    layout.setSpacing(spacing)
    for part in parts:
        if part is None:
            layout.addStretch()
        else:
            layout.addWidget(part, int(part is stretch))
    return frame


ACROSS = QBoxLayout.Direction.LeftToRight
DOWN = QBoxLayout.Direction.TopToBottom


def button(action: QAction, style: str = "", with_text: bool = False) -> QToolButton:
    made = QToolButton()
    made.setObjectName(style)
    made.setDefaultAction(action)
    made.setAccessibleName(action.text().rstrip("…"))
    made.setIconSize(QSize(18, 18))
    made.setToolButtonStyle(
        Qt.ToolButtonStyle.ToolButtonTextBesideIcon if with_text else Qt.ToolButtonStyle.ToolButtonIconOnly
    )
    return made


def push_button(title: str, style: str = "") -> QPushButton:
    """A button that does not take the keyboard's focus when it is clicked."""
    made = QPushButton(title)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.setObjectName(style)
    return made


def segments(actions: Iterable[QAction]) -> QFrame:
    """Buttons that are joined into one control."""
    buttons = [button(action) for action in actions]
    for made in buttons:
        made.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextOnly)
    return stack(ACROSS, buttons, "segments", margins=(2, 2, 2, 2), spacing=1)


def table(name: str, headers: Sequence[str]) -> QTreeWidget:
    made = QTreeWidget()
    made.setUniformRowHeights(True)
    made.setIndentation(14)
    made.setHeaderLabels(list(headers))
    made.setAccessibleName(name)
    return made


def fit_columns(tree: QTreeWidget, padding: int = 18) -> None:
    tree.header().resizeSections(QHeaderView.ResizeMode.ResizeToContents)
    for column in range(tree.columnCount() - 1):
        tree.setColumnWidth(column, tree.columnWidth(column) + padding)
