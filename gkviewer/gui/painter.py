"""The one painter of a Scene, for the screen and for every exported picture."""

import math
from dataclasses import dataclass
from functools import lru_cache

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPainterPath, QPen, QPolygonF

from gkviewer.drawing import scene as sizes
from gkviewer.drawing.scene import Box, Face, Family, Frame, Link, Point, Role, Scene, Side
from gkviewer.drawing.tint import Heat, Tint
from gkviewer.gui.theme import Theme, font, mix

SIGNS = {Side.BEFORE: "−", Side.AFTER: "+"}
CHANGE_COLOURS = {Side.BEFORE: "removed", Side.AFTER: "added"}
_SMALLEST_TEXT = 0.28
"""Below this zoom, text is not drawn."""


@dataclass(frozen=True)
class Look:
    theme: Theme
    side: Side = Side.BOTH
    selected: int | None = None
    hovered: int | None = None
    progress: float = 1.0
    """How far the animation from before to after has come."""
    partner: int | None = None
    """A second node that is selected."""
    tint: Tint | None = None


def pen_of(colour: QColor, width: float, dashed: bool = False) -> QPen:
    pen = QPen(colour, width)
    if dashed:
        pen.setDashPattern([3.5, 2.5])
        pen.setCapStyle(Qt.PenCapStyle.FlatCap)
    return pen


def _curve(points: tuple[Point, ...]) -> tuple[QPainterPath, QPolygonF]:
    *controls, tip = (QPointF(*point) for point in points)
    path = QPainterPath(controls[0])
    for start in range(1, len(controls) - 2, 3):
        path.cubicTo(controls[start], controls[start + 1], controls[start + 2])
    along = tip - controls[-1]
    across = QPointF(-along.y(), along.x()) * (3.2 / (math.hypot(along.x(), along.y()) or 1))
    return path, QPolygonF([tip, controls[-1] + across, controls[-1] - across])


@lru_cache(maxsize=8192)
def _fitted(text: str, width: float, face: QFont) -> tuple[str, float]:
    metrics = QFontMetricsF(face)
    text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, width)
    return text, metrics.horizontalAdvance(text)


def draw_text(painter: QPainter, text: str, at: QPointF, width: float, face: QFont, colour: QColor) -> float:
    """Draws on the baseline `at`, cut to `width`, and returns the width taken."""
    text, taken = _fitted(text, width, face)
    painter.setFont(face)
    painter.setPen(colour)
    painter.drawText(at, text)
    return taken


class ScenePainter:
    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.bounds = QRectF(0, 0, scene.width, scene.height).adjusted(-10, -10, 10, 6)
        self.boxes = [(box, QRectF(*rect)) for box, rect in scene.boxes]
        self._frames = [(frame, QRectF(*rect)) for frame, rect in scene.frames]
        curves = [(link, *_curve(points)) for link, points in scene.links]
        self._links = [
            (link, path, head, path.controlPointRect().adjusted(-8, -8, 8, 8)) for link, path, head in curves
        ]
        self._extents: dict[Side, QRectF] = {}
        self._context = {box.key for box, _ in self.boxes if box.role is Role.CONTEXT}

    def box_at(self, point: QPointF, side: Side) -> Box | None:
        return next((box for box, rect in self.boxes if side.includes(box.side) and rect.contains(point)), None)

    def kernel_member_at(self, point: QPointF, side: Side) -> int | None:
        frames = (frame for frame, rect in reversed(self._frames) if side.includes(frame.side) and rect.contains(point))
        return next((max(frame.members) for frame in frames if frame.is_kernel), None)

    def rect_of(self, node: int | None) -> QRectF | None:
        return next((rect for box, rect in self.boxes if box.key == node), None)

    def extent_of(self, side: Side) -> QRectF:
        """As wide as that side's boxes, and as tall as the scene, so that the two sides stay level."""
        if side not in self._extents:
            rects = [rect for part, rect in self.boxes if side.includes(part.side)]
            rects += [rect for part, rect in self._frames if side.includes(part.side)]
            left, right = min((r.left() for r in rects), default=0), max((r.right() for r in rects), default=0)
            self._extents[side] = QRectF(left - 14, self.bounds.top(), right - left + 28, self.bounds.height())
        return self._extents[side]

    def region_of_interest(self) -> QRectF:
        """Around what the step matched or changed. Empty where there is no such thing."""
        region = QRectF()
        for box, rect in self.boxes:
            if box.key >= 0 and (box.side is not Side.BOTH or box.role in (Role.MATCHED, Role.CULPRIT)):
                region |= rect.adjusted(-30, -30, 30, 30)
        return region

    def paint(self, painter: QPainter, look: Look, visible: QRectF | None = None) -> None:
        visible = (visible or self.bounds).adjusted(-24, -24, 24, 24)
        with_text = painter.transform().m11() >= _SMALLEST_TEXT
        painter.save()
        painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.TextAntialiasing)
        frames = [entry for entry in self._frames if look.side.includes(entry[0].side) and entry[1].intersects(visible)]
        for frame, rect in frames:
            _paint_frame(painter, frame, rect, look)
        for link, path, head, extent in self._links:
            if look.side.includes(link.side) and extent.intersects(visible):
                self._paint_link(painter, link, path, head, look)
        for frame, rect in frames if with_text else ():
            _paint_frame_title(painter, frame, rect, look)
        for box, rect in self.boxes:
            if look.side.includes(box.side) and rect.intersects(visible):
                painter.setOpacity(look.progress if box.side is Side.AFTER else 1)
                _paint_box(painter, box, rect, look, with_text)
        if look.tint and with_text:
            self._paint_figures(painter, look, visible)
        painter.restore()

    def _paint_figures(self, painter: QPainter, look: Look, visible: QRectF) -> None:
        """Each once, at the lowest of its boxes that is in view."""
        places: dict[Heat, QRectF] = {}
        for box, rect in self.boxes:
            heat = _heat_of(box, look)
            if (
                heat
                and visible.contains(rect.adjusted(-24, -24, 32, 32))
                and rect.top() >= places.get(heat, rect).top()
            ):
                places[heat] = rect
        painter.setOpacity(1)
        for heat, rect in places.items():
            _paint_chip(
                painter, heat.text, rect.bottomRight() + QPointF(7, 5), look.theme["text"], look.theme["canvas"]
            )

    def _paint_link(self, painter: QPainter, link: Link, path: QPainterPath, head: QPolygonF, look: Look) -> None:
        theme, ends = look.theme, (link.source, link.target)
        colour = theme["edge"]
        if link.side is not Side.BOTH:
            colour = mix(
                colour, theme[CHANGE_COLOURS[link.side]], look.progress * (1 if link.side is Side.AFTER else 0.7)
            )
        elif self._context.issuperset(ends):
            colour = mix(theme["canvas"], colour, 0.55)
        lit = look.selected in ends
        colour = theme["warning"] if link.at_fault else theme["accent"] if lit and link.side is Side.BOTH else colour
        width = 3 if link.at_fault else 2 if lit else 1.5 if link.side is Side.AFTER else 1.1
        painter.setOpacity(look.progress if link.side is Side.AFTER else 1)
        painter.strokePath(path, pen_of(colour, width, link.orders))
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        painter.drawPolygon(head)


def _frame_colours(frame: Frame, look: Look) -> tuple[QColor, QColor]:
    """Its ink and its fill. Both are opaque, which paints several times faster than a translucent fill."""
    canvas, colour = (
        look.theme["canvas"],
        look.theme[CHANGE_COLOURS.get(frame.side, "kernel" if frame.is_kernel else "muted")],
    )
    colour = mix(canvas, colour, look.progress) if frame.side is Side.AFTER else colour
    return colour, mix(canvas, colour, 0.04 if frame.side is Side.BEFORE else 0.09)


def _paint_frame(painter: QPainter, frame: Frame, rect: QRectF, look: Look) -> None:
    ink, fill = _frame_colours(frame, look)
    outline = mix(look.theme["canvas"], ink, 0.45 if frame.side is Side.BOTH else 0.8)
    painter.setBrush(fill)
    painter.setPen(pen_of(outline, 1.2, frame.side is Side.BEFORE))
    painter.drawRoundedRect(rect, 10, 10)


def _paint_frame_title(painter: QPainter, frame: Frame, rect: QRectF, look: Look) -> None:
    """Over the edges, which would otherwise strike it through."""
    ink, fill = _frame_colours(frame, look)
    title, face = (
        f"{SIGNS.get(frame.side, '')} {frame.title}".strip(),
        font(sizes.DETAIL_SIZE, mono=True, scalable=True),
    )
    width = min(QFontMetricsF(face).horizontalAdvance(title), rect.width() - 14)
    painter.setOpacity(1)
    painter.fillRect(QRectF(rect.left() + 8, rect.top() + 4, width + 2, 13), fill)
    draw_text(painter, title, rect.topLeft() + QPointF(9, 14), rect.width() - 12, face, ink)


def _heat_of(box: Box, look: Look) -> Heat | None:
    is_there = look.side.includes(box.side) and box.side is not Side.BEFORE and box.family is not Family.STUB
    return look.tint.heats.get(box.node) if look.tint and is_there else None


def heat_colour(level: float, theme: Theme) -> QColor:
    return mix(theme["node"], theme["heat"], 0.06 + 0.5 * math.sqrt(level))


def _paint_box(painter: QPainter, box: Box, rect: QRectF, look: Look, with_text: bool) -> None:
    theme = look.theme
    fill, ink, family = theme["node"], theme["text"], theme.families[box.family]
    outline = pen_of(mix(theme["border"], theme["edge"], 0.45), 1)
    if box.side is not Side.BOTH:
        colour = theme[CHANGE_COLOURS[box.side]]
        fill = mix(fill, theme[f"{CHANGE_COLOURS[box.side]}_tint"], look.progress)
        removed = box.side is Side.BEFORE
        outline = pen_of(
            mix(theme["accent"], colour, look.progress) if removed else colour, 1.3 if removed else 1.8, removed
        )
    elif box.role in (Role.MATCHED, Role.CULPRIT):
        outline = pen_of(theme["warning"], 2.2) if box.role is Role.CULPRIT else pen_of(theme["accent"], 1.5)
    elif box.role is Role.CONTEXT:
        fill, ink, family = theme["canvas"], theme["muted"], mix(theme["canvas"], family, 0.45)
    if heat := _heat_of(box, look):
        fill, ink = heat_colour(heat.level, theme), theme["text"]
    radius = rect.height() / 2 if box.family is Family.STUB else 6
    if box.key in (look.selected, look.partner, look.hovered):
        halo = QColor(theme["accent"])
        halo.setAlphaF(0.55 if box.key in (look.selected, look.partner) else 0.2)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(halo)
        painter.drawRoundedRect(rect.adjusted(-4, -4, 4, 4), radius + 4, radius + 4)
    if box.family is Family.STUB:
        fill, outline = theme["hover"], QPen(Qt.PenStyle.NoPen)
    painter.setPen(outline)
    painter.setBrush(fill if with_text or look.tint else mix(fill, family, 0.45))
    painter.drawRoundedRect(rect, radius, radius)
    if not with_text:
        return
    if box.family is not Family.STUB:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(family)
        painter.drawRoundedRect(QRectF(rect.left() + 4.5, rect.top() + 6, 3, rect.height() - 12), 1.5, 1.5)
    _paint_face(
        painter, box.before if look.side is Side.BEFORE else box.after, rect, ink, ink if heat else theme["muted"]
    )
    _paint_marks(painter, box, rect, look)


def _paint_face(painter: QPainter, face: Face, rect: QRectF, ink: QColor, muted: QColor) -> None:
    detail, room = font(sizes.DETAIL_SIZE, mono=True, scalable=True), rect.width() - sizes.PADDING_X - 5
    at = QPointF(rect.left() + sizes.PADDING_X + 1, rect.center().y() - face.size[1] / 2 + sizes.PADDING_Y + 12.5)
    taken = 0.0
    if face.title:
        taken = draw_text(painter, face.title, at, room, font(sizes.TITLE_SIZE, strong=True, scalable=True), ink) + 6
    if face.aside:
        draw_text(painter, face.aside, at + QPointF(taken, 0), room - taken, detail, ink if face.title else muted)
    for number, line in enumerate(face.lines, 1):
        colour = muted if number == len(face.lines) else ink
        draw_text(painter, line, at + QPointF(0, number * sizes.DETAIL_HEIGHT), room, detail, colour)


def _paint_marks(painter: QPainter, box: Box, rect: QRectF, look: Look) -> None:
    """A sign beside each colour, and the node's name in the pattern."""
    theme = look.theme
    if box.family is Family.STUB:
        return
    if sign := "!" if box.role is Role.CULPRIT else SIGNS.get(box.side):
        paint_badge(
            painter, sign, rect.topLeft() + QPointF(1, 1), theme[CHANGE_COLOURS.get(box.side, "warning")], theme
        )
    if box.tag:
        _paint_chip(painter, box.tag, rect.topRight() + QPointF(7, -1), theme["accent"], theme["on_accent"])


def _paint_chip(painter: QPainter, text: str, right_middle: QPointF, fill: QColor, ink: QColor) -> None:
    face = font(10, mono=True, scalable=True)
    width = min(QFontMetricsF(face).horizontalAdvance(text), 80) + 9
    chip = QRectF(right_middle.x() - width, right_middle.y() - 7, width, 14)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(fill)
    painter.drawRoundedRect(chip, 7, 7)
    draw_text(painter, text, chip.topLeft() + QPointF(4.5, 10.3), width, face, ink)


def paint_badge(painter: QPainter, sign: str, centre: QPointF, colour: QColor, theme: Theme) -> None:
    face = font(11, strong=True, scalable=True)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawEllipse(centre, 6, 6)
    draw_text(
        painter, sign, centre + QPointF(-QFontMetricsF(face).horizontalAdvance(sign) / 2, 3.5), 20, face, theme["panel"]
    )
