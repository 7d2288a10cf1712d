"""The row of the commonest actions."""

from itertools import chain

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QResizeEvent
from PySide6.QtWidgets import QMenu, QSizePolicy, QToolBar, QToolButton, QWidget

from gkviewer.gui.widgets.actions import Actions
from gkviewer.gui.widgets.basic import button, segments

_ROOM_FOR_WORDS = 1360
_FIRST_TO_GO = (("export",), ("first", "last"), ("open", "fit", "inputs"))
"""The buttons that a narrow window does without, since the menus have them too."""


def _show_menu(commands: Actions) -> QToolButton:
    """What can be added to the picture."""
    made = QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup)
    made.setText("Show")
    made.setObjectName("menu")
    made.setToolTip("Ordering edges, and tints by time or by error")
    menu = QMenu(made)
    menu.addActions([commands[id] for id in ("ordering", "tint", "tint-error")])
    made.setMenu(menu)
    return made


class Toolbar(QToolBar):
    """Buttons for the commonest commands, with the search field among them."""

    def __init__(self, commands: Actions, finder: QWidget) -> None:
        super().__init__("Tools", movable=False)
        self.compare = button(commands["compare"], "primary", with_text=True)
        buttons = {id: button(commands[id]) for id in chain(("previous", "play", "next"), *_FIRST_TO_GO)}
        self._worded = [buttons[id] for id in ("open", "export", "inputs")]
        buttons["fit"].setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextOnly)
        gap = QWidget()
        gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        groups: list[list[QWidget]] = [
            [buttons["open"]],
            [buttons[id] for id in ("first", "previous", "play", "next", "last")],
            [segments(commands[id] for id in ("overlay", "side-by-side", "text"))],
            [
                segments(commands[id] for id in ("focus", "whole")),
                _show_menu(commands),
                buttons["fit"],
                gap,
                finder,
            ],
            [buttons["export"], buttons["inputs"], self.compare],
        ]
        places: dict[QWidget, QAction] = {}
        for group in groups:
            if self.actions():
                self.addSeparator()
            for part in group:
                places[part] = self.addWidget(part)
        self._optional = [[places[buttons[id]] for id in ids] for ids in _FIRST_TO_GO]

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Where room is short, some buttons lose their words and then their places, so that Compare stays in sight."""
        styles = Qt.ToolButtonStyle
        for made in self._worded:
            made.setToolButtonStyle(
                styles.ToolButtonIconOnly if self.width() < _ROOM_FOR_WORDS else styles.ToolButtonTextBesideIcon
            )
        for place in chain.from_iterable(self._optional):
            place.setVisible(True)
        for places in self._optional:
            has_room = self.sizeHint().width() <= self.width()
            for place in places:
                place.setVisible(has_room)
        super().resizeEvent(event)
