"""The row of the commonest actions."""

from PySide6.QtWidgets import QSizePolicy, QToolBar, QWidget

from gkviewer.gui.actions import Actions
from gkviewer.gui.widgets import button, segments


class Toolbar(QToolBar):
    def __init__(self, commands: Actions, finder: QWidget) -> None:
        super().__init__("Tools", movable=False)
        self.compare = button(commands["compare"], "primary", with_text=True)
        gap = QWidget()
        gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        groups: list[list[QWidget]] = [
            [button(commands["open"], with_text=True)],
            [button(commands[id]) for id in ("first", "previous", "play", "next", "last")],
            [segments(commands[id] for id in ("overlay", "side-by-side", "text"))],
            [
                segments(commands[id] for id in ("focus", "whole")),
                *(button(commands[id]) for id in ("ordering", "tint", "tint-error", "fit")),
                gap,
                finder,
            ],
            [*(button(commands[id], with_text=True) for id in ("export", "inputs")), self.compare],
        ]
        for group in groups:
            if self.actions():
                self.addSeparator()
            for part in group:
                self.addWidget(part)
