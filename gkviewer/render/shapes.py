"""How one box, frame or mark of a picture looks."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPen

from gkviewer.drawing import scene as sizes
from gkviewer.drawing.scene import Box, Category, Fold, Frame, FrameKind, Key, NodeLabel, Role, Side
from gkviewer.render.theme import Theme, font, mix

if TYPE_CHECKING:
    from gkviewer.drawing.diagram.heatmap import Heat, Heatmap

SIGNS = {Side.BEFORE: "−", Side.AFTER: "+"}
CHANGE_COLOURS = {Side.BEFORE: "removed", Side.AFTER: "added"}


@dataclass(frozen=True)
class BoxStyle:
    """What decides how a scene is painted, besides the scene: the theme, the side shown and any highlights."""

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
    """The result is cached, so copy it before changing it."""
    return _pen(colour.rgba(), width, dashed)


@lru_cache(maxsize=1024)
def _pen(rgba: int, width: float, dashed: bool) -> QPen:
    pen = QPen(QColor.fromRgba(rgba), width)
    if dashed:
        pen.setDashPattern([3.5, 2.5])
        pen.setCapStyle(Qt.PenCapStyle.FlatCap)
    return pen


@lru_cache(maxsize=8192)
def width_of(text: str, text_font: QFont) -> float:
    """Remembered, since shaping a text takes longer than drawing it."""
    return QFontMetricsF(text_font).horizontalAdvance(text)


@lru_cache(maxsize=8192)
def _elided(text: str, width: float, text_font: QFont) -> tuple[str, float]:
    if width_of(text, text_font) + 1 > width:  # Qt rounds, so a near fit is left to it
        text = QFontMetricsF(text_font).elidedText(text, Qt.TextElideMode.ElideMiddle, width)
    return text, width_of(text, text_font)


def draw_text(painter: QPainter, text: str, at: QPointF, width: float, text_font: QFont, colour: QColor) -> float:
    """Draws on the baseline `at`, cut to `width`, and returns the width taken."""
    text, taken = _elided(text, width, text_font)
    painter.setFont(text_font)
    painter.setPen(colour)
    painter.drawText(at, text)
    return taken


def _frame_colours(frame: Frame, style: BoxStyle) -> tuple[QColor, QColor]:
    """A frame's ink and fill. Both are opaque, which paints several times faster than a translucent fill."""
    canvas = style.theme["canvas"]
    colour = style.theme[CHANGE_COLOURS.get(frame.side, "kernel" if frame.is_kernel else "muted")]
    colour = mix(canvas, colour, style.progress) if frame.side is Side.AFTER else colour
    if frame.fold.kind is FrameKind.GROUP:  # nested ones alternate
        return style.theme.categories[Category.GROUP], mix(canvas, colour, 0.035 if frame.depth % 2 else 0.08)
    return colour, mix(canvas, colour, 0.04 if frame.side is Side.BEFORE else 0.09)


def paint_frame(painter: QPainter, frame: Frame, rect: QRectF, style: BoxStyle) -> None:
    ink, fill = _frame_colours(frame, style)
    outline = mix(style.theme["canvas"], ink, 0.45 if frame.side is Side.BOTH else 0.8)
    painter.setBrush(fill)
    painter.setPen(pen_of(outline, 1.2, frame.side is Side.BEFORE))
    painter.drawRoundedRect(rect, 10, 10)


def paint_frame_title(painter: QPainter, frame: Frame, rect: QRectF, style: BoxStyle) -> None:
    """Is called after the edges are painted, since they would strike the title through."""
    ink, fill = _frame_colours(frame, style)
    title = f"{SIGNS.get(frame.side, '')} {frame.title}".strip()
    text_font = font(sizes.DETAIL_SIZE, mono=True, scalable=True)
    indent = 9 + (sizes.FOLD_MARK_WIDTH if frame.can_close else 0)
    room = rect.width() - indent - 3
    painter.setOpacity(1)
    painter.fillRect(QRectF(rect.left() + 8, rect.top() + 4, _elided(title, room, text_font)[1] + indent - 7, 13), fill)
    ink = style.theme["accent"] if style.hovered == frame.fold else ink
    draw_text(painter, title, rect.topLeft() + QPointF(indent, 14), room, text_font, ink)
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


class _BoxColours(NamedTuple):
    fill: QColor
    ink: QColor
    """Of its text."""
    stripe: QColor
    """Of the mark that shows its category."""
    outline: QPen


def _box_colours(box: Box, style: BoxStyle) -> _BoxColours:
    """The colours for a box's state. Each case here overrides those before it."""
    theme = style.theme
    fill = theme["node"]
    ink = theme["text"]
    stripe = theme.categories[box.category]
    outline = pen_of(mix(theme["border"], theme["edge"], 0.45), 1)
    if isinstance(box.key, Fold):
        fill = mix(fill, stripe, 0.1)
        outline = pen_of(mix(theme["canvas"], stripe, 0.6), 1.1)

    if box.side is Side.BEFORE:
        fill = mix(fill, theme["removed_tint"], style.progress)
        outline = pen_of(mix(theme["accent"], theme["removed"], style.progress), 1.3, dashed=True)
    elif box.side is Side.AFTER:
        fill = mix(fill, theme["added_tint"], style.progress)
        outline = pen_of(theme["added"], 1.8)
    elif box.role is Role.MATCHED:
        outline = pen_of(theme["accent"], 1.5)
    elif box.role is Role.CONTEXT:
        fill = theme["canvas"]
        ink = theme["muted"]
        stripe = mix(theme["canvas"], stripe, 0.45)

    if box.role is Role.CULPRIT:
        outline = pen_of(theme["warning"], 2.2)
    if heat := heat_of(box, style):
        fill = heat_colour(heat.level, theme)
        ink = theme["text"]
    if style.hits.get(box.key):
        fill = mix(theme["node"], theme["found"], 0.3)
        ink = theme["text"]
        outline = pen_of(theme["found"], 1.8) if box.side is Side.BOTH else outline
    if box.category is Category.STUB:
        fill = theme["hover"]
        outline = QPen(Qt.PenStyle.NoPen)
    return _BoxColours(fill, ink, stripe, outline)


def paint_box(painter: QPainter, box: Box, rect: QRectF, style: BoxStyle, with_text: bool) -> None:
    """Paints one box. Without its text, as when zoomed far out, all of it takes its category's colour."""
    colours = _box_colours(box, style)
    radius = rect.height() / 2 if box.category is Category.STUB else 6
    if box.key in (style.selected, style.partner, style.hovered):
        halo = QColor(style.theme["accent"])
        halo.setAlphaF(0.55 if box.key in (style.selected, style.partner) else 0.2)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(halo)
        painter.drawRoundedRect(rect.adjusted(-4, -4, 4, 4), radius + 4, radius + 4)

    painter.setPen(colours.outline)
    if with_text or style.heatmap:
        painter.setBrush(colours.fill)
    elif style.hits.get(box.key):
        painter.setBrush(style.theme["found"])
    else:
        painter.setBrush(mix(colours.fill, colours.stripe, 0.45))
    if box.is_stack:
        for offset in (6, 3):
            painter.drawRoundedRect(rect.translated(offset, offset), radius, radius)
    painter.drawRoundedRect(rect, radius, radius)
    if with_text:
        _paint_contents(painter, box, rect, style, colours)


def _paint_contents(painter: QPainter, box: Box, rect: QRectF, style: BoxStyle, colours: _BoxColours) -> None:
    theme = style.theme
    is_fold = isinstance(box.key, Fold)
    text_rect = rect
    if is_fold:
        _paint_chevron(painter, rect.topLeft() + QPointF(13, 11.5), colours.stripe, is_open=False)
        text_rect = rect.adjusted(10, 0, 0, 0)
    elif box.category is not Category.STUB:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colours.stripe)
        painter.drawRoundedRect(QRectF(rect.left() + 4.5, rect.top() + 6, 3, rect.height() - 12), 1.5, 1.5)

    hits = style.hits.get(box.key, 0)
    label = box.before if style.side is Side.BEFORE else box.after
    muted = colours.ink if hits or heat_of(box, style) else theme["muted"]
    _paint_label(painter, label, text_rect, colours.ink, muted)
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
        colour = muted if number > len(label.lines) - label.muted_lines else ink
        draw_text(painter, line, at + QPointF(0, number * sizes.DETAIL_HEIGHT), room, detail, colour)


def _paint_marks(painter: QPainter, box: Box, rect: QRectF, style: BoxStyle) -> None:
    """Paints the badge that says what a box's colour says, and its tag."""
    theme = style.theme
    if box.category is Category.STUB:
        return
    corner = rect.topLeft() + QPointF(1, 1)
    if box.role is Role.CULPRIT:
        paint_badge(painter, "!", corner, theme["warning"], theme)
    elif box.side is not Side.BOTH:
        paint_badge(painter, SIGNS[box.side], corner, theme[CHANGE_COLOURS[box.side]], theme)
    if box.tag:
        fill = theme.categories[box.category] if isinstance(box.key, Fold) else theme["accent"]
        paint_chip(painter, box.tag, rect.topRight() + QPointF(7, -1), fill, theme["on_accent"])


def paint_chip(painter: QPainter, text: str, right_middle: QPointF, fill: QColor, ink: QColor) -> None:
    text_font = font(10, mono=True, scalable=True)
    width = min(width_of(text, text_font), 110) + 9
    chip = QRectF(right_middle.x() - width, right_middle.y() - 7, width, 14)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(fill)
    painter.drawRoundedRect(chip, 7, 7)
    draw_text(painter, text, chip.topLeft() + QPointF(4.5, 10.3), width, text_font, ink)


def paint_badge(painter: QPainter, sign: str, centre: QPointF, colour: QColor, theme: Theme) -> None:
    text_font = font(11, strong=True, scalable=True)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawEllipse(centre, 6, 6)
    start = centre + QPointF(-width_of(sign, text_font) / 2, 3.5)
    draw_text(painter, sign, start, 20, text_font, theme["panel"])
