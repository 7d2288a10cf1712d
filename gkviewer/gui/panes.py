"""Sharing the canvas between the sides of a step."""

from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, QSize

from gkviewer.drawing.scene import Side
from gkviewer.gui.painter import ScenePainter

_NARROWEST_SHARE = 0.36


class Pane(NamedTuple):
    side: Side
    rect: QRectF
    extent: QRectF
    """The part of the scene that holds this side."""
    shift: QPointF
    """From where the camera looks to where this pane does, so that each is centred on its own side."""


def arrange(drawing: ScenePainter | None, sides: tuple[Side, ...], size: QSize) -> list[Pane]:
    whole = QRectF(0, 0, size.width(), size.height())
    if drawing is None or len(sides) == 1:
        return [Pane(sides[0], whole, drawing.bounds if drawing else whole, QPointF())]
    left, right = map(drawing.extent_of, sides)
    share = max(_NARROWEST_SHARE, min(left.width() / (left.width() + right.width()), 1 - _NARROWEST_SHARE))
    cut, lead = round(whole.width() * share), max(left, right, key=QRectF.width).center()
    return [
        Pane(sides[0], whole.adjusted(0, 0, cut - whole.width(), 0), left, left.center() - lead),
        Pane(sides[1], whole.adjusted(cut, 0, 0, 0), right, right.center() - lead),
    ]
