"""The row of the commonest actions."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QToolBar, QWidget

from gkviewer.gui.widgets.actions import Actions
from gkviewer.gui.widgets.basic import button, segments

_ROOM_FOR_WORDS = 1360


class Toolbar(QToolBar):
    """Buttons for the commonest commands, with the search field among them."""

    def __init__(self, commands: Actions, finder: QWidget) -> None:
        super().__init__("Tools", movable=False)
        self.compare = button(commands["compare"], "primary", with_text=True)
        self._worded = [button(commands[id], with_text=True) for id in ("open", "export", "inputs")]
        gap = QWidget()
        gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        groups: list[list[QWidget]] = [
            [self._worded[0]],
            [button(commands[id]) for id in ("first", "previous", "play", "next", "last")],
            [segments(commands[id] for id in ("overlay", "side-by-side", "text"))],
            [
                segments(commands[id] for id in ("focus", "whole")),
                *(button(commands[id]) for id in ("ordering", "tint", "tint-error", "fit")),
                gap,
                finder,
            ],
            [*self._worded[1:], self.compare],
        ]
        for group in groups:
            if self.actions():
                self.addSeparator()
            for part in group:
                self.addWidget(part)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Where room is short, some buttons lose their words, so that Compare stays in sight."""
        styles = Qt.ToolButtonStyle
        for made in self._worded:
            made.setToolButtonStyle(
                styles.ToolButtonIconOnly if self.width() < _ROOM_FOR_WORDS else styles.ToolButtonTextBesideIcon
            )
        super().resizeEvent(event)
