"""A kept picture of part of a widget, so that only what has changed is painted again."""

from collections.abc import Callable

from PySide6.QtCore import QPoint, QPointF, QRect, QRectF, QSizeF
from PySide6.QtGui import QPainter, QPixmap, QRegion


class PaintCache:
    """A pixmap of what was last painted. Panning scrolls it, and paints only the strips that come into view."""

    def __init__(self) -> None:
        self._pixmap = QPixmap()
        self._contents: object = None
        self._origin = QPoint()

    def paint(
        self,
        painter: QPainter,
        rect: QRectF,
        contents: object,
        draw: Callable[[QPainter, QRectF], None],
        origin: QPointF | None = None,
    ) -> None:
        """Paints `rect`, calling `draw` only for what is not cached.

        `draw` fills the area that it is given, in coordinates whose zero is at `origin` in the widget. The cache is
        dropped when `contents` changes.
        """
        ratio = painter.device().devicePixelRatioF()
        # On whole pixels, what is kept and what is new meet without a seam.
        size = (rect.size() * ratio).toSize()
        corner = (((origin or QPointF()) - rect.topLeft()) * ratio).toPoint()
        if self._pixmap.size() != size or self._pixmap.devicePixelRatio() != ratio:
            self._pixmap = QPixmap(size)
            self._contents = None
            self._pixmap.setDevicePixelRatio(ratio)
        whole = self._pixmap.rect()
        moved = corner - self._origin
        stale = [whole]
        if contents == self._contents:
            self._pixmap.scroll(moved.x(), moved.y(), whole)
            shifts = whole.translated(moved.x(), 0), whole.translated(0, moved.y())
            stale = [QRegion(whole).subtracted(shifted).boundingRect() for shifted in shifts]
        self._contents = contents
        self._origin = corner
        for strip in filter(QRect.isValid, stale):
            self._fill(strip, ratio, draw)
        painter.drawPixmap(rect.topLeft(), self._pixmap)

    def _fill(self, strip: QRect, ratio: float, draw: Callable[[QPainter, QRectF], None]) -> None:
        area = QRectF(QPointF(strip.topLeft() - self._origin) / ratio, QSizeF(strip.size()) / ratio)
        with QPainter(self._pixmap) as painter:
            painter.translate(QPointF(self._origin) / ratio)
            painter.setClipRect(area)
            draw(painter, area)
