"""Which part of a scene a pane shows."""

import math

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QTransform

MIN_SCALE = 0.01
MAX_SCALE = 4.0
LARGEST_FIT = 1.2
READABLE = 0.62
"""The smallest scale at which a box's text can be read."""
COMFORTABLE = 0.9
_MARGIN = 10


class Camera:
    """The point of the scene that is in the middle of a pane, and the zoom. `pane` is always in pixels."""

    def __init__(self) -> None:
        self.centre = QPointF()
        self.scale = 1.0

    def transform(self, pane: QRectF) -> QTransform:
        shift = pane.center() - self.centre * self.scale
        return QTransform(self.scale, 0, 0, self.scale, shift.x(), shift.y())

    def visible(self, pane: QRectF) -> QRectF:
        return self.transform(pane).inverted()[0].mapRect(pane)

    def pan(self, pixels: QPointF) -> None:
        self.centre -= pixels / self.scale

    def zoom(self, factor: float, at: QPointF, pane: QRectF) -> None:
        """Multiplies the scale. The point under `at` stays there."""
        away = at - pane.center()
        point = self.centre + away / self.scale
        self.scale = max(MIN_SCALE, min(self.scale * factor, MAX_SCALE))
        self.centre = point - away / self.scale

    def fit(self, region: QRectF, pane: QRectF) -> None:
        room = pane.adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN)
        self.scale = max(MIN_SCALE, min(room.width() / region.width(), room.height() / region.height(), LARGEST_FIT))
        if self.scale > READABLE:  # Qt rasterises the glyphs anew for each scale
            self.scale = max(READABLE, math.floor(self.scale * 20) / 20)
        self.centre = region.center()

    def frame(self, whole: QRectF, interest: QRectF, pane: QRectF) -> None:
        """Shows all of the scene if it can be read at that size, and otherwise the part of interest, from its top."""
        self.fit(whole, pane)
        if self.scale >= READABLE:
            return
        self.fit(interest, pane)
        self.scale = max(READABLE, min(self.scale, COMFORTABLE))
        view = self.visible(pane)
        y = min(view.center().y(), interest.top() + view.height() / 2)
        self.centre = QPointF(
            _inside(view.center().x(), view.width(), whole.left(), whole.right()),
            _inside(y, view.height(), whole.top(), whole.bottom()),
        )

    def show(self, rect: QRectF, pane: QRectF) -> None:
        """Centres the rectangle, unless it is in view and readable already."""
        if self.scale < READABLE or not self.visible(pane).contains(rect):
            self.scale = max(self.scale, COMFORTABLE)
            self.centre = rect.center()

    def nudge(self, rect: QRectF, pane: QRectF) -> None:
        """Pans no further than it takes to show the rectangle, or its top if it is too large."""
        view = self.visible(pane.adjusted(_MARGIN, _MARGIN, -_MARGIN, -_MARGIN))
        if rect.width() > view.width():
            across = rect.center().x() - view.center().x()
        else:
            across = min(0, rect.left() - view.left()) + max(0, rect.right() - view.right())
        down = min(rect.top() - view.top(), max(0, rect.bottom() - view.bottom()))
        self.centre += QPointF(across, down)


def _inside(centre: float, span: float, low: float, high: float) -> float:
    """Moves a view's centre so that it shows no empty space beyond one end while the other is cut."""
    low = low - _MARGIN
    high = high + _MARGIN
    return (low + high) / 2 if span >= high - low else max(low + span / 2, min(centre, high - span / 2))
