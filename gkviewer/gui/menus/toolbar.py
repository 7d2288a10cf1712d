"""The row of the commonest actions."""

from itertools import chain

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QResizeEvent
from PySide6.QtWidgets import QMenu, QSizePolicy, QToolBar, QToolButton, QWidget

from gkviewer.gui.menus import devices
from gkviewer.gui.model.runs import RunModel
from gkviewer.gui.widgets.actions import Actions
from gkviewer.gui.widgets.basic import button, segments
from gkviewer.gui.widgets.markup import tooltip
from gkviewer.runtime.config import AUTO
from gkviewer.support.text import device_text, one_line

_LONGEST_HOST = 18
_FIRST_TO_GO = (("export",), ("open",), ("first", "last"), ("fit", "inputs"))
"""The buttons that a narrow window does without, since the menus have them too."""


def _menu_button() -> QToolButton:
    made = QToolButton(popupMode=QToolButton.ToolButtonPopupMode.InstantPopup)
    made.setObjectName("menu")
    return made


def _show_menu(commands: Actions) -> QToolButton:
    """What can be added to the picture."""
    made = _menu_button()
    made.setText("Show")
    made.setToolTip("Ordering edges, and tints by time or by error")
    menu = QMenu(made)
    menu.addActions([commands[id] for id in ("ordering", "tint", "tint-error")])
    made.setMenu(menu)
    return made


class Toolbar(QToolBar):
    """Buttons for the commonest commands, with the search field among them."""

    def __init__(self, commands: Actions, finder: QWidget, runs: RunModel) -> None:
        super().__init__("Tools", movable=False)
        self.compare = button(commands["compare"], "primary", with_text=True)
        self.device = _menu_button()
        self.device.setMenu(commands.menus[devices.TITLE])
        self.device.setAccessibleName(devices.TITLE)
        self._runs = runs
        buttons = {id: button(commands[id]) for id in chain(("previous", "play", "next"), *_FIRST_TO_GO)}
        for id in ("open", "export", "inputs"):
            buttons[id].setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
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
            [buttons["export"], buttons["inputs"], self.device, self.compare],
        ]
        places: dict[QWidget, QAction] = {}
        for group in groups:
            if self.actions():
                self.addSeparator()
            for part in group:
                places[part] = self.addWidget(part)
        self._optional = [[places[buttons[id]] for id in ids] for ids in _FIRST_TO_GO]
        self._optional.append([places[self.device]])
        line_after_open = self.actions()[1]
        self._optional[_FIRST_TO_GO.index(("open",))].append(line_after_open)
        self._name_device()
        runs.settings_changed.connect(self._name_device)

    def _name_device(self) -> None:
        runs = self._runs
        host = runs.host and one_line(runs.host, _LONGEST_HOST)
        if runs.device == AUTO:
            self.device.setText(host or "This machine")
        else:
            self.device.setText(device_text(runs.device.partition(":")[0], host))
        self.device.setToolTip(tooltip(f"Graphs run on {device_text(runs.device, runs.host)}. Choose another device."))
        self._fit_buttons()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit_buttons()
        super().resizeEvent(event)

    def _fit_buttons(self) -> None:
        """Where room is short, some buttons lose their places, so that Compare stays in sight."""
        for place in chain.from_iterable(self._optional):
            place.setVisible(True)
        for places in self._optional:
            has_room = self.sizeHint().width() <= self.width()
            for place in places:
                place.setVisible(has_room)
