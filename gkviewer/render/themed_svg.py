"""A picture as one small SVG that follows its reader's choice of light or dark.

Qt's SVG generator states the whole pen and font again at each change, for one theme. Merging two of those took most
of a report's time, so the painter's few kinds of call are recorded here instead.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from html import escape
from typing import Any, NamedTuple, TypeAlias, cast

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QFont,
    QGuiApplication,
    QPainter,
    QPainterPath,
    QPen,
    QPolygonF,
    QTransform,
)

from gkviewer.render.picture import Picture
from gkviewer.render.shapes import width_of
from gkviewer.render.theme import MONO, SANS, install_fonts

_Colours: TypeAlias = tuple[int | None, int | None]
"""A shape's fill and outline, which are all that differs between the themes. None is for no fill, or no outline."""
_NO_PEN = Qt.PenStyle.NoPen


def _css(colours: _Colours) -> str:
    fill, stroke = ("none" if rgb is None else f"#{rgb & 0xFFFFFF:06x}" for rgb in colours)
    return f"fill:{fill};stroke:{stroke}"


class _ColourRecorder:
    """Stands in for a QPainter, and notes each shape's colours. It has only the calls that a step's picture makes."""

    def __init__(self) -> None:
        self.colours: list[_Colours] = []
        self._pen: QPen | QColor | Qt.PenStyle = _NO_PEN
        self._brush: int | None = None
        self._font = QFont()
        self._transform = QTransform()
        self._saved: list[QTransform] = []

    def setPen(self, pen: QPen | QColor | Qt.PenStyle) -> None:
        self._pen = pen

    def setBrush(self, colour: QColor) -> None:
        self._brush = colour.rgb()

    def setFont(self, font: QFont) -> None:
        self._font = font

    def save(self) -> None:
        self._saved.append(QTransform(self._transform))

    def restore(self) -> None:
        self._transform = self._saved.pop()

    def transform(self) -> QTransform:
        return self._transform

    def translate(self, *offset: float) -> None:
        self._transform.translate(*offset)

    def _ignore(self, *setting: object) -> None:
        """A still picture at its own size is opaque, and a browser chooses how to smooth it."""

    setOpacity = setRenderHint = setRenderHints = _ignore

    def scale(self, across: float, down: float) -> None:
        self._transform.scale(across, down)

    def fillRect(self, rect: QRectF, colour: QColor) -> None:
        self._add("rect", colour.rgb(), None, rect, 0)

    def drawRoundedRect(self, rect: QRectF, radius: float, _: float) -> None:
        self._add("rect", self._brush, self._pen, rect, radius)

    def drawEllipse(self, centre: QPointF, radius: float, _: float) -> None:
        square = QRectF(centre.x() - radius, centre.y() - radius, 2 * radius, 2 * radius)
        self.drawRoundedRect(square, radius, radius)

    def drawPolygon(self, corners: QPolygonF) -> None:
        self._add("polygon", self._brush, self._pen, corners)

    def drawPolyline(self, corners: Sequence[QPointF]) -> None:
        self._add("polyline", None, self._pen, corners)

    def strokePath(self, path: QPainterPath, pen: QPen) -> None:
        self._add("path", None, pen, path)

    def drawText(self, at: QPointF, text: str) -> None:
        self._add("text", cast(QColor, self._pen).rgb(), None, at, text, self._font)

    def _add(self, tag: str, fill: int | None, pen: object, *geometry: object) -> None:
        outline = pen if isinstance(pen, QPen) and pen.style() != _NO_PEN else None
        self.colours.append((fill, outline.color().rgb() if outline else None))
        self._note_shape(tag, outline, geometry)

    def _note_shape(self, tag: str, outline: QPen | None, geometry: tuple[Any, ...]) -> None:
        """The second theme's shapes are those of the first."""


class _Shape(NamedTuple):
    tag: str
    attributes: str
    text: str


class _ShapeRecorder(_ColourRecorder):
    """Also writes each shape's place and size as SVG."""

    def __init__(self) -> None:
        super().__init__()
        self.shapes: list[_Shape] = []

    def _note_shape(self, tag: str, outline: QPen | None, geometry: tuple[Any, ...]) -> None:
        placed = self._transform.map
        text = ""
        if tag == "rect":
            x, y, width, height = cast(tuple[float, ...], self._transform.mapRect(geometry[0]).getRect())
            attributes = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" rx="{geometry[1]:g}"'
        elif tag == "text":
            at, text, font = geometry
            at = placed(at)
            attributes = f'x="{at.x():.1f}" y="{at.y():.1f}" {_text_attributes(text, font)}'
        elif tag == "path":
            start, *controls = _points_of(placed(geometry[0]))
            attributes = f'd="M{start}{" C" if controls else ""}{" ".join(controls)}"'
        else:
            corners = (placed(corner) for corner in geometry[0])
            attributes = 'points="{}"'.format(" ".join(f"{at.x():.1f},{at.y():.1f}" for at in corners))
        self.shapes.append(_Shape(tag, attributes + (_outline_attributes(outline) if outline else ""), text))


def _points_of(path: QPainterPath) -> list[str]:
    """An edge's start, and then three points for each of its cubic curves."""
    elements: list[Any] = [path.elementAt(number) for number in range(path.elementCount())]
    return [f"{element.x:.1f},{element.y:.1f}" for element in elements]


def _outline_attributes(pen: QPen) -> str:
    width = pen.widthF()
    dashes = ",".join(f"{length * width:.1f}" for length in pen.dashPattern())
    return f' stroke-width="{width:g}"' + (f' stroke-dasharray="{dashes}"' if dashes else "")


@lru_cache(maxsize=8192)
def _text_attributes(text: str, font: QFont) -> str:
    """Text states its width, so that it fits where our fonts are missing."""
    family = f"'{MONO}',monospace" if MONO in font.families() else f"{SANS},Helvetica,Arial,sans-serif"
    width = width_of(text, font)
    return (
        f'font-family="{family}" font-size="{font.pixelSize()}" font-weight="{font.weight().value}" '
        f'textLength="{width:.1f}" lengthAdjust="spacingAndGlyphs"'
    )


@cache
def start_without_display() -> None:
    """Starts as much of Qt as measuring text takes, in a process that only makes these pictures."""
    QGuiApplication(["gkviewer", "-platform", "offscreen"])
    install_fonts()


def themed_svg(light: Picture, dark: Picture) -> bytes:
    """Both are pictures of the same scene, so that they are painted by the same calls."""
    first = _ShapeRecorder()
    second = _ColourRecorder()
    light.paint(cast(QPainter, first))
    dark.paint(cast(QPainter, second))
    classes: dict[tuple[_Colours, _Colours], int] = {}
    elements = []
    for (tag, attributes, text), *colours in zip(first.shapes, first.colours, second.colours, strict=True):
        number = classes.setdefault((colours[0], colours[1]), len(classes))
        elements.append(f'<{tag} class="c{number}" {attributes}>{text and escape(text)}</{tag}>')
    in_light, in_dark = ("".join(f".c{n}{{{_css(pair[side])}}}" for pair, n in classes.items()) for side in (0, 1))
    width = light.size.width()
    height = light.size.height()
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'xml:space="preserve"><style>{in_light}@media (prefers-color-scheme: dark){{{in_dark}}}</style>'
        f"{''.join(elements)}</svg>"
    ).encode()
