"""Every key and gesture on one sheet, made from the menus themselves."""

from collections.abc import Iterable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QDialog, QGridLayout, QWidget

from gkviewer.gui.widgets.actions import Command, Submenu
from gkviewer.gui.widgets.basic import label, native_keys

_COLUMNS = (("Step", "File"), ("Graph", "Mouse"), ("View", "Run"))
_GESTURES = [
    ("drag, or two fingers", "Pan"),
    ("wheel, or pinch", "Zoom"),
    ("click ›", "Open a group or kernel"),
    ("click its title", "Close it"),
    ("click ↑ or ↓", "Follow a long edge"),
    (native_keys("Ctrl+click"), "Select a second node"),
]
_ARROWS = {"Left": "←", "Right": "→", "Up": "↑", "Down": "↓"}


def _key_text(command: Command) -> str:
    text = QKeySequence(command.picture_key or command.keys[0]).toString(QKeySequence.SequenceFormat.NativeText)
    held, plus, key = text.rpartition("+")
    return f"{held}{plus}{_ARROWS.get(key, key)}"


def _rows(menu: Submenu) -> Iterable[tuple[str, str]]:
    commands = (entry for entry in menu.entries if isinstance(entry, Command) and entry.keys)
    return ((_key_text(command), command.title.rstrip("…")) for command in commands)


class KeySheet(QDialog):
    """Help › Keys: a table of the shortcuts, with a section for each menu."""

    def __init__(self, menus: Sequence[Submenu], parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Keys")
        self.setObjectName("panel")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        sections = {"Mouse": _GESTURES}
        for menu in menus:
            title = menu.title.replace("&", "")
            has_section = any(title in column for column in _COLUMNS)
            sections.setdefault(title if has_section else "File", []).extend(_rows(menu))
        grid = QGridLayout(self)
        grid.setHorizontalSpacing(10)
        grid.setVerticalSpacing(3)
        grid.setContentsMargins(20, 16, 20, 18)
        for column, titles in enumerate(_COLUMNS):
            line = 0
            for title in titles:
                grid.addWidget(label(title.upper(), "heading"), line, 2 * column + 1, Qt.AlignmentFlag.AlignBottom)
                for keys, meaning in sections[title]:
                    line += 1
                    grid.addWidget(label(keys, "key"), line, 2 * column, Qt.AlignmentFlag.AlignRight)
                    grid.addWidget(label(meaning), line, 2 * column + 1)
                line += 2
