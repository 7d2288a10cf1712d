"""Pictures as files and images: PNG, SVG and PDF, all from the one painter."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

from PySide6.QtCore import QBuffer, QIODevice, QMarginsF, QPointF, QRectF, QSize, QSizeF
from PySide6.QtGui import QFontMetricsF, QImage, QPageSize, QPaintDevice, QPainter, QPdfWriter
from PySide6.QtSvg import QSvgGenerator

from gkviewer.drawing.export_style import Caption, ExportStyle
from gkviewer.drawing.scene import Scene, Side
from gkviewer.render.legend import legend_width, paint_legend
from gkviewer.render.painter import ScenePainter
from gkviewer.render.shapes import BoxStyle, draw_text, width_of
from gkviewer.render.theme import MONO, SANS, Theme, font
from gkviewer.support.errors import GkError
from gkviewer.support.files import replacing, side_file_mark
from gkviewer.support.text import one_line
from gkviewer.support.version import this_version

if TYPE_CHECKING:
    from PySide6.QtWidgets import QWidget

    from gkviewer.drawing.diagram.heatmap import Heatmap
    from gkviewer.drawing.subject import Subject

MAX_PIXELS = 64_000_000
MAX_SIDE = 32_000
PNG_SCALE = 2.0
_SVG = "http://www.w3.org/2000/svg"
_MARGIN = 24
_HEADER = 62
_LOW_HEADER = 44
_LEAST_WIDTH = 680
_MOST_ZOOM = 1.6
_USUAL = ExportStyle()


@dataclass(frozen=True)
class Picture:
    """Something that can be painted at a known size, to any of the file formats."""

    size: QSize
    paint: Callable[[QPainter], None]
    scale: float | None = None
    """As in ExportStyle."""


def scene_picture(
    scene: Scene,
    subject: Subject | Caption,
    sides: tuple[Side, ...],
    theme: Theme,
    heatmap: Heatmap | None = None,
    export_style: ExportStyle = _USUAL,
    progress: float = 1,
    frame: QSize | None = None,
) -> Picture:
    """The scene once for each of `sides`, under a caption and a legend.

    For a frame of a GIF, it is fitted into `frame`, at this `progress` of its animation.
    """
    scene_painter = ScenePainter(scene)
    title, detail = _caption(scene, subject, export_style)
    legend = legend_width(scene, heatmap) if export_style.legend else 0
    title_font = font(15, strong=True, scalable=True)
    detail_font = font(12, scalable=True)

    title_width = min(width_of(title, title_font) + legend + 3 * _MARGIN, 2 * _LEAST_WIDTH)
    header = 0
    least = 0.0
    if detail:
        header = _HEADER
        least = max(_LEAST_WIDTH, title_width)
    elif title or legend:
        header = _LOW_HEADER
        least = title_width
    extents = [scene_painter.bounds] if len(sides) == 1 else [scene_painter.extent_of(side) for side in sides]
    columns = [max(extent.width() + 2 * _MARGIN, least / len(sides)) for extent in extents]
    top = header + _MARGIN + (0 if sides == (Side.BOTH,) else 18)
    size = QSize(math.ceil(sum(columns)), math.ceil(scene_painter.bounds.height() + top + _MARGIN))
    zoom = 1.0
    if frame:
        widths = [extent.width() + 2 * _MARGIN for extent in extents]
        room = frame.height() - top - _MARGIN
        zoom = min(_MOST_ZOOM, frame.width() / sum(widths), room / scene_painter.bounds.height())
        size = frame
        columns = [width * frame.width() / sum(widths) for width in widths]
        top += round((room - zoom * scene_painter.bounds.height()) / 2)

    def paint(painter: QPainter) -> None:
        width = size.width()
        if not export_style.transparent:
            painter.fillRect(QRectF(0, 0, width, size.height()), theme["canvas"])
            painter.fillRect(QRectF(0, 0, width, header), theme["panel"])
            if header:
                painter.fillRect(QRectF(0, header, width, 1), theme["border"])
        draw_text(painter, title, QPointF(_MARGIN, 27), width - legend - 2 * _MARGIN, title_font, theme["text"])
        draw_text(painter, detail, QPointF(_MARGIN, 47), width - 2 * _MARGIN, detail_font, theme["muted"])
        if legend:
            paint_legend(painter, scene, QPointF(width - _MARGIN, 22), theme, heatmap)
        for side, extent, column, left in zip(sides, extents, columns, (0, *columns), strict=False):
            if side is not Side.BOTH:
                painter.fillRect(QRectF(left - 1, header, 1, size.height()), theme["border"])
                draw_text(
                    painter, side.title(), QPointF(left + _MARGIN, header + 26), column, title_font, theme["muted"]
                )
            painter.save()
            painter.translate(left + (column - zoom * extent.width()) / 2, top)
            painter.scale(zoom, zoom)
            painter.translate(-extent.left(), -extent.top())
            scene_painter.paint(painter, BoxStyle(theme, side, progress=progress, heatmap=heatmap))
            painter.restore()

    return Picture(size, paint, export_style.scale)


def _caption(scene: Scene, subject: Subject | Caption, export_style: ExportStyle) -> tuple[str, str]:
    """The title, and the line under it."""
    if export_style.caption is not None:
        return one_line(export_style.caption, 400), ""
    return subject.title, f"{subject.detail} ({scene.note})" if scene.note else subject.detail


def widget_picture(widget: QWidget, scale: float | None = None) -> Picture:
    return Picture(widget.size(), lambda painter: widget.render(painter, widget.rect().topLeft()), scale)


def _paint_on(device: QPaintDevice, picture: Picture, scale: float = 1) -> None:
    with QPainter(device) as painter:
        painter.scale(scale, scale)
        picture.paint(painter)


def png_scale(picture: Picture) -> float:
    width = picture.size.width()
    height = picture.size.height()
    return min(picture.scale or PNG_SCALE, math.sqrt(MAX_PIXELS / (width * height)), MAX_SIDE / max(width, height))


def to_image(picture: Picture) -> QImage:
    scale = png_scale(picture)
    image = QImage(picture.size * scale, QImage.Format.Format_ARGB32_Premultiplied)
    image.fill(0)
    _paint_on(image, picture, scale)
    return image


def _write_png(picture: Picture, target: QIODevice, maker: str) -> None:
    image = to_image(picture)
    image.setText("Software", maker)
    image.save(target, "PNG")  # type: ignore[call-overload]


def _write_svg(picture: Picture, target: QIODevice, maker: str) -> None:
    generator = QSvgGenerator()
    draft = QBuffer()
    generator.setOutputDevice(draft)
    generator.setDescription(maker)
    generator.setResolution(96)
    generator.setSize(picture.size * (picture.scale or 1))
    generator.setViewBox(QRectF(0, 0, picture.size.width(), picture.size.height()))
    _paint_on(generator, picture)
    target.write(_independent_of_fonts(bytes(draft.data().data())))


def _independent_of_fonts(svg: bytes) -> bytes:
    """Text stays text. Each piece names a fallback and its width, so that it fits where our fonts are missing."""
    ElementTree.register_namespace("", _SVG)
    ElementTree.register_namespace("xlink", "http://www.w3.org/1999/xlink")
    root = ElementTree.fromstring(svg)
    for text in root.iter(f"{{{_SVG}}}text"):
        mono = MONO in text.get("font-family", "")
        strong = int(text.get("font-weight", 400)) > 500
        text_font = font(round(float(text.get("font-size", 13))), strong, mono, scalable=True)
        text.set("font-family", f"'{MONO}', monospace" if mono else f"{SANS}, Helvetica, Arial, sans-serif")
        text.set("textLength", f"{QFontMetricsF(text_font).horizontalAdvance(text.text or ''):.1f}")
        text.set("lengthAdjust", "spacingAndGlyphs")
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _write_pdf(picture: Picture, target: QIODevice, maker: str) -> None:
    writer = QPdfWriter(target)
    writer.setResolution(72)
    writer.setCreator(maker)
    exact = QPageSize.SizeMatchPolicy.ExactMatch
    writer.setPageSize(QPageSize(QSizeF(picture.size) * (picture.scale or 1), QPageSize.Unit.Point, matchPolicy=exact))
    writer.setPageMargins(QMarginsF())
    _paint_on(writer, picture, picture.scale or 1)


WRITERS: dict[str, Callable[[Picture, QIODevice, str], None]] = {
    ".png": _write_png,
    ".svg": _write_svg,
    ".pdf": _write_pdf,
}
"""Each takes a text to record as the picture's maker."""


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in WRITERS:
        raise GkError(f"{path}: a picture's name must end in {', '.join(WRITERS)}")


def save(picture: Picture, path: Path, is_side_file: bool = False) -> str:
    """Writes a picture, and returns what to tell the user. A side file gets its mark."""
    check_suffix(path)
    content = QBuffer()
    content.open(QIODevice.OpenModeFlag.WriteOnly)
    maker = side_file_mark(path) if is_side_file else f"gkviewer {this_version()}"
    WRITERS[path.suffix.lower()](picture, content, maker)
    with replacing(path) as draft:
        draft.write_bytes(content.data().data())
    shrunk = path.suffix.lower() == ".png" and png_scale(picture) < (picture.scale or PNG_SCALE)
    return f"Wrote {path}" + (", scaled down to fit 64 megapixels; SVG and PDF keep every detail" if shrunk else "")
