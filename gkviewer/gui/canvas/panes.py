"""Sharing the canvas between the sides of a step."""

from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, QSize
from PySide6.QtGui import QPainter, QTransform

from gkviewer.drawing.scene import Side
from gkviewer.gui.canvas.paint_cache import PaintCache
from gkviewer.render.painter import ScenePainter
from gkviewer.render.shapes import BoxStyle, draw_text
from gkviewer.render.theme import font

_NARROWEST_SHARE = 0.36


class Pane(NamedTuple):
    side: Side
    rect: QRectF
    extent: QRectF
    """The part of the scene that holds this side."""
    shift: QPointF
    """From where the camera looks to where this pane does, so that each is centred on its own side."""


def arrange(scene_painter: ScenePainter | None, sides: tuple[Side, ...], size: QSize) -> list[Pane]:
    whole = QRectF(0, 0, size.width(), size.height())
    if scene_painter is None or len(sides) == 1:
        return [Pane(sides[0], whole, scene_painter.bounds if scene_painter else whole, QPointF())]
    left, right = map(scene_painter.extent_of, sides)
    share = max(_NARROWEST_SHARE, min(left.width() / (left.width() + right.width()), 1 - _NARROWEST_SHARE))
    cut = round(whole.width() * share)
    lead = max(left, right, key=QRectF.width).center()
    return [
        Pane(sides[0], whole.adjusted(0, 0, cut - whole.width(), 0), left, left.center() - lead),
        Pane(sides[1], whole.adjusted(cut, 0, 0, 0), right, right.center() - lead),
    ]


def paint_pane(
    painter: QPainter,
    pane: Pane,
    scene_painter: ScenePainter,
    style: BoxStyle,
    transform: QTransform,
    paint_cache: PaintCache,
) -> None:
    theme = style.theme
    rect = pane.rect
    scale = transform.m11()

    def draw(kept: QPainter, area: QRectF) -> None:
        kept.fillRect(area, theme["canvas"])
        kept.scale(scale, scale)
        scene_painter.paint_graph(kept, style, QRectF(area.topLeft() / scale, area.size() / scale))

    paint_cache.paint(painter, rect, (scene_painter, style, scale), draw, transform.map(QPointF()))
    painter.save()
    painter.setClipRect(rect)
    painter.setTransform(transform, combine=True)
    scene_painter.paint_figures(painter, style, transform.inverted()[0].mapRect(rect))
    painter.restore()
    if pane.side is not Side.BOTH:
        painter.fillRect(QRectF(rect.left() - 1, 0, 1, rect.height()), theme["border"])
        painter.fillRect(QRectF(rect.left() + 6, 6, 60, 24), theme["canvas"])
        draw_text(
            painter, pane.side.title(), rect.topLeft() + QPointF(14, 23), 99, font(13, strong=True), theme["muted"]
        )
