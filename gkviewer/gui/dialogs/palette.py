"""The command palette: type a few letters of any action, pass or example, and press Enter."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QHeaderView, QLineEdit, QTreeWidgetItem, QVBoxLayout, QWidget

from gkviewer.gui.widgets.basic import label, table
from gkviewer.render.theme import Theme
from gkviewer.support.text import one_line

_WIDTH = 760
_MARGIN = 10
_MOST_ROWS = 14
_BELOW_TOP = 84
_MOVING_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)


class Choice(NamedTuple):
    title: str
    place: str
    """The menu that has it, or what kind of thing it is."""
    keys: str
    run: Callable[[], object]
    is_enabled: bool = True


def matching(choices: Sequence[Choice], query: str) -> list[Choice]:
    """Those that have every word. First come those that can be run, and whose titles start with what was typed."""
    words = query.casefold().split()

    def distance(choice: Choice) -> tuple[bool, bool, bool]:
        title = choice.title.casefold()
        return not choice.is_enabled, not title.startswith(" ".join(words)), not all(word in title for word in words)

    found = (each for each in choices if all(word in f"{each.title} {each.place}".casefold() for word in words))
    return sorted(found, key=distance)


class Palette(QFrame):
    """A popup over the window. The field keeps the focus, and hands the arrow keys on to the list."""

    def __init__(self, choices: Sequence[Choice], theme: Theme, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        self.field = QLineEdit(placeholderText="Type an action, a pass or an example")
        self.rows = table("Matching commands", ["Command", "Where", "Keys"])
        self.nothing = label("Nothing has those words.", "muted")
        self._choices = choices
        self._shown: list[Choice] = []
        self._theme = theme
        self._arrange(parent)
        self.field.textChanged.connect(self._fill)
        self.field.returnPressed.connect(lambda: self._run(self.rows.currentItem()))
        self.rows.itemClicked.connect(self._run)
        self._fill("")

    def _arrange(self, parent: QWidget) -> None:
        self.setObjectName("palette")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.field.setAccessibleName("Command")
        self.rows.setHeaderHidden(True)
        self.rows.setRootIsDecorated(False)
        self.rows.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        header = self.rows.header()
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(_MARGIN, _MARGIN, _MARGIN, _MARGIN)
        for part in (self.field, self.nothing, self.rows):
            layout.addWidget(part)
        layout.setSizeConstraint(QVBoxLayout.SizeConstraint.SetFixedSize)
        self.field.setFixedWidth(min(_WIDTH, parent.width()) - 2 * _MARGIN)
        self.resize(min(_WIDTH, parent.width()), self.height())
        self.move(parent.mapToGlobal(QPoint((parent.width() - self.width()) // 2, _BELOW_TOP)))
        self.field.setFocus()

    def _fill(self, query: str) -> None:
        self._shown = matching(self._choices, query)
        self.rows.clear()
        for choice in self._shown:
            row = QTreeWidgetItem(self.rows, [one_line(choice.title, 100), one_line(choice.place, 44), choice.keys])
            row.setDisabled(not choice.is_enabled)
            row.setTextAlignment(2, Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
            for column in (1, 2):
                row.setForeground(column, self._theme["muted" if choice.is_enabled else "faint"])
        self.nothing.setVisible(not self._shown)
        rows_in_view = min(len(self._shown), _MOST_ROWS)
        self.rows.setFixedHeight(rows_in_view * self.rows.sizeHintForRow(0) + 2 * self.rows.frameWidth())
        if first := self.rows.topLevelItem(0):
            self.rows.setCurrentItem(first)

    def _run(self, row: QTreeWidgetItem | None) -> None:
        if row and not row.isDisabled():
            choice = self._shown[self.rows.indexOfTopLevelItem(row)]
            self.close()
            choice.run()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _MOVING_KEYS:
            self.rows.keyPressEvent(event)
            event.accept()
        else:
            super().keyPressEvent(event)
