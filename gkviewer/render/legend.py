"""The key to a picture's marks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QLinearGradient, QPainter

from gkviewer.drawing.scene import Category, Role, Scene, Side
from gkviewer.render.shapes import SIGNS, draw_text, heat_colour, paint_badge, pen_of, width_of
from gkviewer.render.theme import Theme, font, mix

if TYPE_CHECKING:
    from gkviewer.drawing.diagram.heatmap import Heatmap

_MARK_WIDTH = 32


def _entries(scene: Scene, heatmap: Heatmap | None) -> list[tuple[str, str, str]]:
    """The label, sign and colour of each mark that the scene uses."""
    sides = {part.side for parts in (scene.boxes, scene.frames, scene.links) for part, _ in parts}
    roles = {box.role for box, _ in scene.boxes if box.side is Side.BOTH or box.role is Role.CULPRIT}
    in_groups = all(box.category is Category.GROUP for box, _ in scene.boxes if box.role is Role.MATCHED)
    in_groups &= Role.CULPRIT not in roles
    has_kernel = any(frame.is_kernel and frame.side is Side.BOTH for frame, _ in scene.frames)
    entries = []
    if Role.MATCHED in roles and not heatmap:
        entries.append(("rewritten inside" if in_groups else "matched", "", "accent"))
    if Role.CULPRIT in roles:
        entries.append(("at fault", "!", "warning"))
    if Side.BEFORE in sides:
        entries.append(("removed", SIGNS[Side.BEFORE], "removed"))
    if Side.AFTER in sides:
        entries.append(("added", SIGNS[Side.AFTER], "added"))
    if heatmap:
        entries.append((heatmap.legend, "", "heat"))
    elif has_kernel:
        entries.append(("kernel", "", "kernel"))
    return entries


def legend_width(scene: Scene, heatmap: Heatmap | None) -> float:
    text_font = font(12, scalable=True)
    return sum(width_of(label, text_font) + _MARK_WIDTH for label, _, _ in _entries(scene, heatmap))


def paint_legend(painter: QPainter, scene: Scene, right_middle: QPointF, theme: Theme, heatmap: Heatmap | None) -> None:
    text_font = font(12, scalable=True)
    x = right_middle.x()
    y = right_middle.y()
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for label, sign, colour in reversed(_entries(scene, heatmap)):
        x -= width_of(label, text_font)
        draw_text(painter, label, QPointF(x, y + 4.3), 400, text_font, theme["muted"])
        if sign:
            paint_badge(painter, sign, QPointF(x - 11, y), theme[colour], theme)
        elif colour == "heat":
            scale = QLinearGradient(x - 25, 0, x - 5, 0)
            scale.setStops([(level, heat_colour(level, theme)) for level in (0, 1)])
            painter.setPen(pen_of(theme["edge"], 0.8))
            painter.setBrush(scale)
            painter.drawRoundedRect(QRectF(x - 25, y - 5, 20, 10), 3, 3)
        else:
            painter.setPen(pen_of(theme[colour], 1.3))
            painter.setBrush(mix(theme["canvas"], theme[colour], 0.2) if colour == "kernel" else theme["node"])
            painter.drawRoundedRect(QRectF(x - 19, y - 5, 14, 10), 3, 3)
        x -= _MARK_WIDTH
