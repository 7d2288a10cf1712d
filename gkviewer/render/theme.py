"""Colours, fonts and icons."""

import tomllib
from functools import cache, lru_cache
from string import Template

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QGuiApplication, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer

from gkviewer.workspace.examples import resource

SANS = "Inter"
MONO = "JetBrains Mono"
THEMES = ("system", "light", "dark")


def mix(base: QColor, other: QColor, share: float) -> QColor:
    """Blends `share` of `other` into `base`. The result is cached, so copy it before changing it."""
    return _mixed(base.rgb(), other.rgb(), share)


@lru_cache(maxsize=1024)
def _mixed(base: int, other: int, share: float) -> QColor:
    channels = zip(base.to_bytes(4)[1:], other.to_bytes(4)[1:], strict=True)
    return QColor(*(round(a + (b - a) * share) for a, b in channels))


class Theme:
    """One set of colours, read from `resources/themes`. `theme["accent"]` gives a colour by its name there."""

    def __init__(self, name: str) -> None:
        values = tomllib.loads(resource(f"themes/{name}.toml").read_text(encoding="utf-8"))
        self.name = name
        self.dark: bool = values.pop("dark")
        self.series = [QColor(value) for value in values.pop("series")]
        self.categories = {key: QColor(value) for key, value in values.pop("categories").items()}
        self.syntax: dict[str, str] = values.pop("syntax")
        self._colours = {key: QColor(value) for key, value in values.items()}
        for key in ("removed", "added", "warning", "accent", "found"):
            self._colours[f"{key}_tint"] = mix(self["panel"], self[key], 0.16 if self.dark else 0.09)

    def __getitem__(self, name: str) -> QColor:
        return self._colours[name]

    def style_sheet(self) -> str:
        icons = {path.stem: path.as_posix() for path in resource("icons").iterdir()}
        colours = {key: colour.name() for key, colour in self._colours.items()}
        return Template(resource("themes/window.qss").read_text(encoding="utf-8")).substitute(icons | colours)

    def palette(self) -> QPalette:
        Role = QPalette.ColorRole
        palette = QPalette(self["hover"], self["window"])
        roles = {
            "text": (Role.WindowText, Role.Text, Role.ButtonText, Role.ToolTipText, Role.HighlightedText),
            "panel": (Role.Base, Role.AlternateBase, Role.ToolTipBase),
            "selection": (Role.Highlight,),
            "accent": (Role.Link, Role.Accent),
            "muted": (Role.PlaceholderText,),
        }
        for name, painted in roles.items():
            for role in painted:
                palette.setColor(role, self[name])
        for role in roles["text"]:
            palette.setColor(QPalette.ColorGroup.Disabled, role, self["faint"])
        return palette

    def icon(self, name: str, colour: str = "text") -> QIcon:
        drawing = resource(f"icons/{name}.svg").read_text(encoding="utf-8")
        icon = QIcon()
        for mode, ink in ((QIcon.Mode.Normal, colour), (QIcon.Mode.Disabled, "faint")):
            for size in (18, 36, 54):
                pixmap = QPixmap(QSize(size, size))
                pixmap.fill(Qt.GlobalColor.transparent)
                with QPainter(pixmap) as painter:
                    QSvgRenderer(drawing.replace("currentColor", self[ink].name()).encode()).render(painter)
                icon.addPixmap(pixmap, mode)
        return icon


@cache
def _theme(name: str) -> Theme:
    return Theme(name)


def theme_named(name: str) -> Theme:
    if name == "system":
        name = "dark" if QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark else "light"
    return _theme(name)


@cache
def install_fonts() -> None:
    """Qt ships no font, and with our own, pictures are the same on every machine."""
    for path in sorted(resource("fonts").glob("*.?tf")):
        QFontDatabase.addApplicationFont(str(path))


@cache
def font(pixels: int, strong: bool = False, mono: bool = False, scalable: bool = False) -> QFont:
    install_fonts()
    made = QFont([MONO, SANS] if mono else [SANS])
    made.setPixelSize(pixels)
    made.setWeight(QFont.Weight.DemiBold if strong else QFont.Weight.Normal)
    made.setStyleStrategy(QFont.StyleStrategy.NoSubpixelAntialias)
    # Both fonts join pairs such as != and -> into one sign, and Inter makes a times sign of an x between digits.
    made.setFeature(QFont.Tag("calt"), 0)
    if scalable:
        made.setHintingPreference(QFont.HintingPreference.PreferNoHinting)
    return made
