"""The one painter of a Scene, for the screen and for every exported picture."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import TYPE_CHECKING

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPolygonF

from gkviewer.drawing.scene import Box, Category, Fold, Frame, Key, Link, Point, Role, Scene, Side
from gkviewer.render.shapes import (
    CHANGE_COLOURS,
    BoxStyle,
    heat_of,
    paint_box,
    paint_chip,
    paint_frame,
    paint_frame_title,
    pen_of,
)
from gkviewer.render.theme import mix

if TYPE_CHECKING:
    from gkviewer.drawing.diagram.heatmap import Heat

_SMALLEST_TEXT = 0.28
"""Below this zoom, text is not drawn."""
_TITLE_HEIGHT = 21


@lru_cache(maxsize=2048)
def _curve(points: tuple[Point, ...]) -> tuple[QPainterPath, QPolygonF]:
    """An edge's path and its arrowhead. Scenes of one layout share them, so they must not be changed."""
    *controls, tip = (QPointF(*point) for point in points)
    path = QPainterPath(controls[0])
    for start in range(1, len(controls) - 2, 3):
        path.cubicTo(controls[start], controls[start + 1], controls[start + 2])
    along = tip - controls[-1]
    across = QPointF(-along.y(), along.x()) * (3.2 / (math.hypot(along.x(), along.y()) or 1))
    return path, QPolygonF([tip, controls[-1] + across, controls[-1] - across])


def _link_width(link: Link, style: BoxStyle) -> float:
    if link.at_fault:
        return 3
    if style.selected in link.ends:
        return 2
    return 1.5 if link.side is Side.AFTER else 1.1


class ScenePainter:
    """Paints one scene, and answers what is at a point of it. It keeps the scene's geometry as Qt objects."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.bounds = QRectF(*scene.bounds).adjusted(-14, -14, 14, 12)
        self.boxes = [(box, QRectF(*rect)) for box, rect in scene.boxes]
        self._frames = [(frame, QRectF(*rect)) for frame, rect in scene.frames]
        curves = [(link, *_curve(points)) for link, points in scene.links]
        self._links = [
            (link, path, head, path.controlPointRect().adjusted(-8, -8, 8, 8)) for link, path, head in curves
        ]
        self.places: dict[Key, QRectF] = {frame.fold: rect for frame, rect in self._frames}
        """Of each box, and of each open fold."""
        self.places |= {box.key: rect for box, rect in self.boxes}
        self._extents: dict[Side, QRectF] = {}
        self._context = {box.key for box, _ in self.boxes if box.role is Role.CONTEXT}

    def box_at(self, point: QPointF, side: Side) -> Box | None:
        return next((box for box, rect in self.boxes if side.includes(box.side) and rect.contains(point)), None)

    def kernel_member_at(self, point: QPointF, side: Side) -> int | None:
        frames = (frame for frame, rect in reversed(self._frames) if side.includes(frame.side) and rect.contains(point))
        return next((max(k for k in frame.members if isinstance(k, int)) for frame in frames if frame.is_kernel), None)

    def frame_titled_at(self, point: QPointF, side: Side) -> Frame | None:
        """The innermost frame that can be closed and has its title at this point."""
        titles = ((f, rect) for f, rect in reversed(self._frames) if f.can_close and side.includes(f.side))
        return next((f for f, rect in titles if rect.contains(point) and point.y() < rect.top() + _TITLE_HEIGHT), None)

    def box_of(self, node: int | None) -> Box | None:
        """The node's own box, or the closed one that it is in."""
        own = next((box for box, _ in self.boxes if box.key == node), None)
        return own or next(
            (box for box, _ in self.boxes if isinstance(box.key, Fold) and node in box.inner_nodes), None
        )

    def extent_of(self, side: Side) -> QRectF:
        """The part of the scene that holds one side. It has the scene's full height, so that sides stay level."""
        if side not in self._extents:
            rects = [rect for part, rect in self.boxes if side.includes(part.side)]
            rects += [rect for part, rect in self._frames if side.includes(part.side)]
            left = min((r.left() for r in rects), default=0)
            right = max((r.right() for r in rects), default=0)
            self._extents[side] = QRectF(left - 14, self.bounds.top(), right - left + 28, self.bounds.height())
        return self._extents[side]

    @property
    def changes(self) -> list[QRectF]:
        """The places of the boxes that the step matched or changed."""
        return [
            rect
            for box, rect in self.boxes
            if box.category is not Category.STUB
            and (box.side is not Side.BOTH or box.role in (Role.MATCHED, Role.CULPRIT))
        ]

    def region_of_interest(self) -> QRectF:
        """The rectangle around what the step matched or changed. It is empty if there is no such thing."""
        region = QRectF()
        for rect in self.changes:
            region |= rect.adjusted(-12, -12, 12, 12)
        for frame, rect in self._frames:
            if frame.side is Side.AFTER:
                region |= rect
        return region

    def paint(self, painter: QPainter, style: BoxStyle) -> None:
        self.paint_graph(painter, style, self.bounds)
        self.paint_figures(painter, style, self.bounds)

    def paint_graph(self, painter: QPainter, style: BoxStyle, visible: QRectF) -> None:
        # A tag may reach well to the left of a narrow box.
        visible = visible.adjusted(-14, -14, 80, 14)
        with_text = painter.transform().m11() >= _SMALLEST_TEXT
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.TextAntialiasing)
        frames = [
            entry for entry in self._frames if style.side.includes(entry[0].side) and entry[1].intersects(visible)
        ]
        for frame, rect in frames:
            paint_frame(painter, frame, rect, style)
        for link, path, head, extent in self._links:
            if style.side.includes(link.side) and extent.intersects(visible):
                self._paint_link(painter, link, path, head, style)
        if with_text:
            for frame, rect in frames:
                paint_frame_title(painter, frame, rect, style)
        for box, rect in self.boxes:
            if style.side.includes(box.side) and rect.intersects(visible):
                painter.setOpacity(style.progress if box.side is Side.AFTER else 1)
                paint_box(painter, box, rect, style, with_text)
        painter.restore()

    def paint_figures(self, painter: QPainter, style: BoxStyle, visible: QRectF) -> None:
        """Writes each of the heatmap's figures once, at the lowest of its boxes that is in view."""
        if not style.heatmap or painter.transform().m11() < _SMALLEST_TEXT:
            return
        places: dict[Heat, QRectF] = {}
        for box, rect in self.boxes:
            heat = heat_of(box, style)
            if heat and visible.contains(rect.adjusted(0, 0, 8, 8)) and rect.top() >= places.get(heat, rect).top():
                places[heat] = rect
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for heat, rect in places.items():
            paint_chip(
                painter, heat.text, rect.bottomRight() + QPointF(7, 5), style.theme["text"], style.theme["canvas"]
            )

    def _paint_link(self, painter: QPainter, link: Link, path: QPainterPath, head: QPolygonF, style: BoxStyle) -> None:
        colour = self._link_colour(link, style)
        painter.setOpacity(style.progress if link.side is Side.AFTER else 1)
        painter.strokePath(path, pen_of(colour, _link_width(link, style), dashed=link.is_ordering))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        painter.drawPolygon(head)

    def _link_colour(self, link: Link, style: BoxStyle) -> QColor:
        theme = style.theme
        if link.at_fault:
            return theme["warning"]
        if link.side is not Side.BOTH:
            strength = 1 if link.side is Side.AFTER else 0.7
            return mix(theme["edge"], theme[CHANGE_COLOURS[link.side]], style.progress * strength)
        if style.selected in link.ends:
            return theme["accent"]
        if self._context.issuperset(link.ends):
            return mix(theme["canvas"], theme["edge"], 0.55)
        return theme["edge"]
