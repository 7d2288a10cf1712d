"""The whole scene in a corner, while the canvas shows only a part."""

from collections.abc import Set

from PySide6.QtCore import QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QColor, QMouseEvent, QPainter, QPaintEvent, QPen, QPixmap, QTransform
from PySide6.QtWidgets import QWidget

from gkviewer.drawing.scene import Key, Side
from gkviewer.render.painter import ScenePainter
from gkviewer.render.shapes import CHANGE_COLOURS
from gkviewer.render.theme import Theme

_LARGEST = QSizeF(150, 110)
_PADDING = 7
_INSET = 12


class Minimap(QWidget):
    """A small picture of the whole scene, with the visible part marked. A click moves the camera there."""

    moved_to = Signal(QPointF)

    def __init__(self, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._canvas = canvas
        self._shown: tuple[ScenePainter, Theme, Set[Key]] | None = None
        self._overview: QPixmap | None = None
        self._to_map = QTransform()
        self._view = QRectF()
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAccessibleName("Minimap")
        self.setToolTip("The whole picture. Click or drag to move there.")
        self.hide()

    def follow(self, scene_painter: ScenePainter | None, view: QRectF, theme: Theme, hits: Set[Key]) -> None:
        """Shows this scene with `view` marked, or hides if there is none."""
        self.setVisible(scene_painter is not None)
        if scene_painter is None:
            return
        if self._shown != (scene_painter, theme, hits):
            self._shown = (scene_painter, theme, hits)
            self._overview = None
            size = (
                scene_painter.bounds.size()
                .scaled(_LARGEST, Qt.AspectRatioMode.KeepAspectRatio)
                .expandedTo(QSizeF(30, 30))
            )
            scales = size.width() / scene_painter.bounds.width(), size.height() / scene_painter.bounds.height()
            self._to_map = QTransform.fromTranslate(_PADDING, _PADDING).scale(*scales)
            self._to_map.translate(-scene_painter.bounds.left(), -scene_painter.bounds.top())
            self.resize(round(size.width()) + 2 * _PADDING, round(size.height()) + 2 * _PADDING)
        self.move(self._canvas.width() - self.width() - _INSET, self._canvas.height() - self.height() - _INSET)
        self._view = view
        self.update()

    def _draw_overview(self, scene_painter: ScenePainter, theme: Theme, hits: Set[Key]) -> QPixmap:
        overview = QPixmap(self.size() * self.devicePixelRatioF())
        overview.setDevicePixelRatio(self.devicePixelRatioF())
        overview.fill(Qt.GlobalColor.transparent)
        with QPainter(overview) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(theme["border"])
            painter.setBrush(theme["panel"])
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 7, 7)
            for box, rect in scene_painter.boxes:
                colour = theme.categories[box.category] if box.side is Side.BOTH else theme[CHANGE_COLOURS[box.side]]
                small = self._to_map.mapRect(rect)
                painter.fillRect(QRectF(small.topLeft(), small.size().expandedTo(QSizeF(1, 1))), colour)
            painter.setPen(theme["on_found"])
            painter.setBrush(theme["found"])
            for key in hits:
                painter.drawEllipse(self._to_map.map(scene_painter.places[key].center()), 2.8, 2.8)
        return overview

    def paintEvent(self, event: QPaintEvent) -> None:
        if self._shown is None:
            return
        self._overview = self._overview or self._draw_overview(*self._shown)
        accent = QColor(self._shown[1]["accent"])
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._overview)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(accent, 1.2))
            accent.setAlphaF(0.1)
            painter.setBrush(accent)
            painter.drawRoundedRect(self._to_map.mapRect(self._view) & QRectF(self.rect()).adjusted(2, 2, -2, -2), 3, 3)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.moved_to.emit(self._to_map.inverted()[0].map(event.position()))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        event.accept()  # or the canvas beneath would take it for a click
