"""Each action, declared once for its menu, its toolbar button and its keys."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMainWindow, QMenu

from gkviewer.render.theme import Theme


@dataclass(frozen=True)
class Command:
    """One thing that the user can do, with when it is enabled and whether it is ticked."""

    id: str
    title: str
    run: Callable[[], object]
    keys: Sequence[str] = ()
    icon: str = ""
    short: str = ""
    """Its text on a button."""
    enabled: Callable[[], object] = lambda: True
    checked: Callable[[], bool] | None = None
    picture_key: str = ""
    """A plainer key, for while the picture has the focus."""


@dataclass(frozen=True)
class Submenu:
    title: str
    entries: Sequence["Entry"] = ()
    fill: Callable[[QMenu], None] | None = None
    """For a menu whose entries change: lists them each time that it opens."""


Entry = Command | Submenu | None
"""None is a separator."""


class Actions:
    """Builds the menu bar from commands, and keeps each one's QAction, by id, enabled and ticked."""

    def __init__(self, window: QMainWindow, menus: Iterable[Submenu]) -> None:
        self.commands: dict[str, Command] = {}
        self.menus: dict[str, QMenu] = {}
        self._actions: dict[str, QAction] = {}
        self._window = window
        self._soon = QTimer(window, singleShot=True, interval=0)
        self._soon.timeout.connect(self.refresh)
        self.sections = list(menus)
        for menu in self.sections:
            self._fill(window.menuBar().addMenu(menu.title), menu)

    def __getitem__(self, id: str) -> QAction:
        return self._actions[id]

    def _fill(self, menu: QMenu, contents: Submenu) -> None:
        self.menus[contents.title.replace("&", "")] = menu
        if contents.fill:
            menu.aboutToShow.connect(partial(contents.fill, menu))
        for entry in contents.entries:
            if isinstance(entry, Submenu):
                self._fill(menu.addMenu(entry.title), entry)
            elif entry is None:
                menu.addSeparator()
            else:
                menu.addAction(self._add(entry))

    def _add(self, command: Command) -> QAction:
        action = QAction(command.title, self._window, checkable=command.checked is not None, iconVisibleInMenu=False)
        action.setShortcuts([QKeySequence(key) for key in command.keys])
        action.setIconText(command.short or command.title)
        keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip(command.title.rstrip("…") + (f"  ({keys})" if keys else ""))

        def run() -> None:
            command.run()
            self.refresh()

        action.triggered.connect(run)
        self._window.addAction(action)
        self.commands[command.id] = command
        self._actions[command.id] = action
        return action

    @property
    def picture_keys(self) -> dict[str, QAction]:
        return {command.picture_key: self[id] for id, command in self.commands.items() if command.picture_key}

    def refresh_soon(self) -> None:
        """One step sends several signals, and one refresh serves them all."""
        self._soon.start()

    def refresh(self) -> None:
        self._soon.stop()
        for id, command in self.commands.items():
            self[id].setEnabled(bool(command.enabled()))
            if command.checked:
                self[id].setChecked(command.checked())

    def set_theme(self, theme: Theme, colours: Mapping[str, str]) -> None:
        for id, command in self.commands.items():
            if command.icon:
                self[id].setIcon(theme.icon(command.icon, colours.get(id, "text")))
