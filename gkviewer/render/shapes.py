"""How one box, frame or mark of a picture looks."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPen

from gkviewer.drawing import scene as sizes
from gkviewer.drawing.diagram.heatmap import Heat, Heatmap
from gkviewer.drawing.scene import Box, Category, Fold, Frame, FrameKind, Key, NodeLabel, Role, Side
from gkviewer.render.theme import Theme, font, mix

SIGNS = {Side.BEFORE: "−", Side.AFTER: "+"}
CHANGE_COLOURS = {Side.BEFORE: "removed", Side.AFTER: "added"}


@dataclass(frozen=True)
class BoxStyle:
    theme: Theme
    side: Side = Side.BOTH
    selected: Key | None = None
    hovered: Key | None = None
    progress: float = 1.0
    """How far the animation from before to after has come."""
    partner: Key | None = None
    """A second node that is selected."""
    heatmap: Heatmap | None = None
    hits: Mapping[Key, int] = field(default_factory=dict)
    """For each box, how many of the nodes in it were found."""


def pen_of(colour: QColor, width: float, dashed: bool = False) -> QPen:
    pen = QPen(colour, width)
    if dashed:
        pen.setDashPattern([3.5, 2.5])
        pen.setCapStyle(Qt.PenCapStyle.FlatCap)
    return pen


@lru_cache(maxsize=8192)
def _elided(text: str, width: float, label: QFont) -> tuple[str, float]:
    metrics = QFontMetricsF(label)
    text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, width)
    return text, metrics.horizontalAdvance(text)


def draw_text(painter: QPainter, text: str, at: QPointF, width: float, label: QFont, colour: QColor) -> float:
    """Draws on the baseline `at`, cut to `width`, and returns the width taken."""
    text, taken = _elided(text, width, label)
    painter.setFont(label)
    painter.setPen(colour)
    painter.drawText(at, text)
    return taken


def _frame_colours(frame: Frame, style: BoxStyle) -> tuple[QColor, QColor]:
    """Its ink and its fill. Both are opaque, which paints several times faster than a translucent fill."""
    canvas = style.theme["canvas"]
    colour = style.theme[CHANGE_COLOURS.get(frame.side, "kernel" if frame.is_kernel else "muted")]
    colour = mix(canvas, colour, style.progress) if frame.side is Side.AFTER else colour
    if frame.fold.kind is FrameKind.GROUP:  # nested ones alternate
        return style.theme.categories[Category.GROUP], mix(canvas, colour, 0.035 if frame.version[0] % 2 else 0.08)
    return colour, mix(canvas, colour, 0.04 if frame.side is Side.BEFORE else 0.09)


def paint_frame(painter: QPainter, frame: Frame, rect: QRectF, style: BoxStyle) -> None:
    ink, fill = _frame_colours(frame, style)
    outline = mix(style.theme["canvas"], ink, 0.45 if frame.side is Side.BOTH else 0.8)
    painter.setBrush(fill)
    painter.setPen(pen_of(outline, 1.2, frame.side is Side.BEFORE))
    painter.drawRoundedRect(rect, 10, 10)


def paint_frame_title(painter: QPainter, frame: Frame, rect: QRectF, style: BoxStyle) -> None:
    """Over the edges, which would otherwise strike it through."""
    ink, fill = _frame_colours(frame, style)
    title = f"{SIGNS.get(frame.side, '')} {frame.title}".strip()
    label = font(sizes.DETAIL_SIZE, mono=True, scalable=True)
    indent = 9 + sizes.FOLD_MARK_WIDTH * frame.can_close
    room = rect.width() - indent - 3
    painter.setOpacity(1)
    painter.fillRect(QRectF(rect.left() + 8, rect.top() + 4, _elided(title, room, label)[1] + indent - 7, 13), fill)
    ink = style.theme["accent"] if style.hovered == frame.fold else ink
    draw_text(painter, title, rect.topLeft() + QPointF(indent, 14), room, label, ink)
    if frame.can_close:
        _paint_chevron(painter, rect.topLeft() + QPointF(14, 10.5), ink, is_open=True)


def _paint_chevron(painter: QPainter, centre: QPointF, ink: QColor, is_open: bool) -> None:
    corners = ((-3.5, -1.8), (0, 1.8), (3.5, -1.8)) if is_open else ((-1.8, -3.5), (1.8, 0), (-1.8, 3.5))
    painter.setPen(pen_of(ink, 1.5))
    painter.drawPolyline([centre + QPointF(*corner) for corner in corners])


def heat_of(box: Box, style: BoxStyle) -> Heat | None:
    is_there = style.side.includes(box.side) and box.side is not Side.BEFORE and box.category is not Category.STUB
    if not (style.heatmap and is_there):
        return None
    return style.heatmap.heats.get(box.key if box.node is None else box.node)


def heat_colour(level: float, theme: Theme) -> QColor:
    return mix(theme["node"], theme["heat"], 0.06 + 0.5 * math.sqrt(level))


def paint_box(painter: QPainter, box: Box, rect: QRectF, style: BoxStyle, with_text: bool) -> None:
    theme = style.theme
    fill = theme["node"]
    ink = theme["text"]
    category = theme.categories[box.category]
    outline = pen_of(mix(theme["border"], theme["edge"], 0.45), 1)
    is_fold = isinstance(box.key, Fold)
    if is_fold:
        fill = mix(fill, category, 0.1)
        outline = pen_of(mix(theme["canvas"], category, 0.6), 1.1)
    if box.side is not Side.BOTH:
        colour = theme[CHANGE_COLOURS[box.side]]
        fill = mix(fill, theme[f"{CHANGE_COLOURS[box.side]}_tint"], style.progress)
        removed = box.side is Side.BEFORE
        outline = pen_of(
            mix(theme["accent"], colour, style.progress) if removed else colour, 1.3 if removed else 1.8, removed
        )
    elif box.role is Role.MATCHED:
        outline = pen_of(theme["accent"], 1.5)
    elif box.role is Role.CONTEXT:
        fill = theme["canvas"]
        ink = theme["muted"]
        category = mix(theme["canvas"], category, 0.45)
    if box.role is Role.CULPRIT:
        outline = pen_of(theme["warning"], 2.2)
    if heat := heat_of(box, style):
        fill = heat_colour(heat.level, theme)
        ink = theme["text"]
    hits = style.hits.get(box.key, 0)
    if hits:
        fill = mix(theme["node"], theme["found"], 0.3)
        ink = theme["text"]
        outline = pen_of(theme["found"], 1.8) if box.side is Side.BOTH else outline
    radius = rect.height() / 2 if box.category is Category.STUB else 6
    if box.key in (style.selected, style.partner, style.hovered):
        halo = QColor(theme["accent"])
        halo.setAlphaF(0.55 if box.key in (style.selected, style.partner) else 0.2)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(halo)
        painter.drawRoundedRect(rect.adjusted(-4, -4, 4, 4), radius + 4, radius + 4)
    if box.category is Category.STUB:
        fill = theme["hover"]
        outline = QPen(Qt.PenStyle.NoPen)
    painter.setPen(outline)
    painter.setBrush(fill if with_text or style.heatmap else theme["found"] if hits else mix(fill, category, 0.45))
    for offset in (6, 3) if is_fold and box.tag.startswith("×") else ():  # a pile of like layers
        painter.drawRoundedRect(rect.translated(offset, offset), radius, radius)
    painter.drawRoundedRect(rect, radius, radius)
    if not with_text:
        return
    if is_fold:
        _paint_chevron(painter, rect.topLeft() + QPointF(13, 11.5), category, is_open=False)
    elif box.category is not Category.STUB:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(category)
        painter.drawRoundedRect(QRectF(rect.left() + 4.5, rect.top() + 6, 3, rect.height() - 12), 1.5, 1.5)
    label = box.before if style.side is Side.BEFORE else box.after
    room = rect.adjusted(10 * is_fold, 0, 0, 0)
    _paint_label(painter, label, room, ink, ink if heat or hits else theme["muted"])
    _paint_marks(painter, box, rect, style)
    if hits and is_fold:
        paint_chip(painter, f"{hits:,} found", rect.bottomRight() + QPointF(7, 2), theme["found"], theme["on_found"])


def _paint_label(painter: QPainter, label: NodeLabel, rect: QRectF, ink: QColor, muted: QColor) -> None:
    detail = font(sizes.DETAIL_SIZE, mono=True, scalable=True)
    room = rect.width() - sizes.PADDING_X - 5
    at = QPointF(rect.left() + sizes.PADDING_X + 1, rect.center().y() - label.size[1] / 2 + sizes.PADDING_Y + 12.5)
    taken = 0.0
    if label.title:
        taken = draw_text(painter, label.title, at, room, font(sizes.TITLE_SIZE, strong=True, scalable=True), ink) + 6
    if label.subtitle:
        draw_text(painter, label.subtitle, at + QPointF(taken, 0), room - taken, detail, ink if label.title else muted)
    for number, line in enumerate(label.lines, 1):
        colour = muted if number == len(label.lines) else ink
        draw_text(painter, line, at + QPointF(0, number * sizes.DETAIL_HEIGHT), room, detail, colour)


def _paint_marks(painter: QPainter, box: Box, rect: QRectF, style: BoxStyle) -> None:
    """A sign beside each colour, and the node's name in the pattern."""
    theme = style.theme
    if box.category is Category.STUB:
        return
    sign, colour = ("!", "warning") if box.role is Role.CULPRIT else (SIGNS.get(box.side), CHANGE_COLOURS.get(box.side))
    if sign and colour:
        paint_badge(painter, sign, rect.topLeft() + QPointF(1, 1), theme[colour], theme)
    if box.tag:
        fill = theme.categories[box.category] if isinstance(box.key, Fold) else theme["accent"]
        paint_chip(painter, box.tag, rect.topRight() + QPointF(7, -1), fill, theme["on_accent"])


def paint_chip(painter: QPainter, text: str, right_middle: QPointF, fill: QColor, ink: QColor) -> None:
    label = font(10, mono=True, scalable=True)
    width = min(QFontMetricsF(label).horizontalAdvance(text), 110) + 9
    chip = QRectF(right_middle.x() - width, right_middle.y() - 7, width, 14)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(fill)
    painter.drawRoundedRect(chip, 7, 7)
    draw_text(painter, text, chip.topLeft() + QPointF(4.5, 10.3), width, label, ink)


def paint_badge(painter: QPainter, sign: str, centre: QPointF, colour: QColor, theme: Theme) -> None:
    label = font(11, strong=True, scalable=True)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawEllipse(centre, 6, 6)
    draw_text(
        painter,
        sign,
        centre + QPointF(-QFontMetricsF(label).horizontalAdvance(sign) / 2, 3.5),
        20,
        label,
        theme["panel"],
    )
