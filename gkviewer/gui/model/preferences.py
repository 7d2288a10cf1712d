"""What the window remembers between runs."""

import os
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_config_path
from PySide6.QtCore import QByteArray, QObject, QSettings, Signal
from PySide6.QtGui import QGuiApplication

from gkviewer.render.theme import THEMES, theme_named

_RECENT_FILES = 10
_RECENT_HOSTS = 5


class WindowLayout(NamedTuple):
    geometry: QByteArray
    docks: QByteArray
    results_are_sized: bool


class Preferences:
    """The theme, the recent files and hosts, and the layout of the panels, in an .ini file."""

    def __init__(self, folder: Path | None = None) -> None:
        folder = folder or Path(os.environ.get("GKVIEWER_CONFIG") or user_config_path("gkviewer"))
        self._settings = QSettings(str(folder / "window.ini"), QSettings.Format.IniFormat)

    @property
    def theme(self) -> str:
        name = self._settings.value("theme")
        return str(name) if name in THEMES else THEMES[0]

    @theme.setter
    def theme(self, name: str) -> None:
        self._settings.setValue("theme", name)

    @property
    def recent(self) -> list[Path]:
        paths = self._settings.value("recent", [], list)
        return [Path(str(path)) for path in paths] if isinstance(paths, list) else []

    @property
    def hosts(self) -> list[str]:
        """Those that the user has typed, the latest first."""
        names = self._settings.value("hosts", [], list)
        return list(map(str, names)) if isinstance(names, list) else []

    def remember_host(self, host: str) -> None:
        self._settings.setValue("hosts", list(dict.fromkeys([host, *self.hosts]))[:_RECENT_HOSTS])
        self._settings.sync()

    def _bytes(self, key: str) -> QByteArray:
        stored = self._settings.value(key)
        return stored if isinstance(stored, QByteArray) else QByteArray()

    @property
    def layout(self) -> WindowLayout:
        return WindowLayout(
            self._bytes("geometry"), self._bytes("docks"), bool(self._settings.value("results", False, bool))
        )

    @layout.setter
    def layout(self, layout: WindowLayout) -> None:
        for key, value in zip(("geometry", "docks", "results"), layout, strict=True):
            self._settings.setValue(key, value)
        self._settings.sync()

    def remember(self, path: Path) -> None:
        paths = dict.fromkeys([path.absolute(), *self.recent])
        self._settings.setValue("recent", [str(path) for path in paths][:_RECENT_FILES])
        self._settings.sync()


class ThemeModel(QObject):
    """The colours in use: those that the user chose, or the system's, which can change while the window is open."""

    changed = Signal()

    def __init__(self, preferences: Preferences, parent: QObject) -> None:
        super().__init__(parent)
        self.chosen = preferences.theme
        self.theme = theme_named(self.chosen)
        self._preferences = preferences
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._update)

    def choose(self, name: str) -> None:
        self.chosen = self._preferences.theme = name
        self._update()

    def _update(self) -> None:
        self.theme = theme_named(self.chosen)
        self.changed.emit()
