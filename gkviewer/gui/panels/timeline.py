"""A slider over all steps, with the passes as bands and the kernel count as a line."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QFontMetricsF, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QWidget

from gkviewer.gui.canvas.paint_cache import PaintCache
from gkviewer.gui.model.document import Document
from gkviewer.render.shapes import draw_text
from gkviewer.render.theme import Theme, font, mix
from gkviewer.support.text import count
from gkviewer.trace.dumps import back_end_kernels
from gkviewer.trace.trace import Trace

_LEFT = 128
_RIGHT = 132
_CHART_TOP = 9
_CHART_BOTTOM = 33
_BAND_TOP = 37
_BAND_HEIGHT = 18


def _width(text: str) -> float:
    return QFontMetricsF(font(11)).horizontalAdvance(text)


class Timeline(QWidget):
    """The strip along the bottom of the window. Clicking or dragging on it goes to a step."""

    def __init__(self, document: Document, theme: Theme) -> None:
        super().__init__()
        self.kernels: list[int] = []
        """The kernel count at each step."""
        self._most = 0
        self._paint_cache = PaintCache()
        self._document = document
        self._theme = theme
        self.setFixedHeight(62)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAccessibleName("Timeline")
        document.opened.connect(self._extend)
        document.grew.connect(self._extend)
        document.moved.connect(self.update)

    def set_theme(self, theme: Theme) -> None:
        self._theme = theme
        self._extend()

    def _extend(self) -> None:
        if trace := self._document.trace:
            self.kernels = [self._document.summary.kernels, *(step.kernels for step in trace.steps)]
            self._most = max(self.kernels)
        self.update()

    @property
    def total(self) -> tuple[str, str]:
        """The change in kernels, and its caption. A folder's own ends are a stub and an unfused graph."""
        trace = self._document.trace
        if trace and (ends := back_end_kernels(trace)):
            return f"{ends[0]:,} → {ends[1]:,}", "back end's kernels"
        return f"{self.kernels[0]:,} → {self.kernels[-1]:,}", "kernels"

    def x_of(self, step: float) -> float:
        """The middle of a step's cell, in pixels."""
        return _LEFT + (step + 0.5) * (self.width() - _LEFT - _RIGHT) / max(len(self.kernels), 1)

    def _y_of(self, kernels: int) -> float:
        return _CHART_BOTTOM - (_CHART_BOTTOM - _CHART_TOP) * kernels / max(self._most, 1)

    def _draw_bands(self, painter: QPainter, trace: Trace) -> None:
        theme = self._theme
        bands = [("", range(1), theme["faint"])]
        bands += [(r.name, r.steps, theme.series[n % len(theme.series)]) for n, r in enumerate(trace.passes) if r.steps]
        for name, steps, colour in bands:
            left = self.x_of(steps.start - 0.5)
            right = self.x_of(steps.stop - 0.5)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(mix(theme["panel"], colour, 0.26 if theme.dark else 0.17))
            painter.drawRoundedRect(QRectF(left, _BAND_TOP, max(right - left - 2, 1), _BAND_HEIGHT), 4, 4)
            short_enough = (text for text in (name, name.partition("-")[0]) if _width(text) < right - left - 11)
            ink = mix(colour, theme["text"], 0.4)
            draw_text(painter, next(short_enough, ""), QPointF(left + 6, _BAND_TOP + 13), right - left, font(11), ink)

    def _draw_kernel_line(self, painter: QPainter) -> None:
        theme = self._theme
        last = len(self.kernels) - 1
        steps = [*range(0, last, max(1, last // 200)), last]
        line = [QPointF(self.x_of(step), self._y_of(self.kernels[step])) for step in steps]
        line = [QPointF(self.x_of(-0.5), line[0].y()), *line, QPointF(self.x_of(last + 0.5) - 2, line[-1].y())]
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme["accent_tint"])
        painter.drawPolygon(
            QPolygonF([*line, QPointF(line[-1].x(), _CHART_BOTTOM), QPointF(line[0].x(), _CHART_BOTTOM)])
        )
        painter.setPen(QPen(theme["accent"], 1.4))
        painter.drawPolyline(QPolygonF(line))
        left = self.width() - _RIGHT + 12
        figures, caption = self.total
        draw_text(painter, figures, QPointF(left, 28), _RIGHT - 16, font(13, strong=True), theme["text"])
        draw_text(painter, caption, QPointF(left, 46), _RIGHT - 16, font(12), theme["muted"])

    def _draw_chart(self, painter: QPainter, area: QRectF) -> None:
        painter.fillRect(area, self._theme["panel"])
        painter.fillRect(0, 0, self.width(), 1, self._theme["border"])
        if trace := self._document.trace:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._draw_bands(painter, trace)
            self._draw_kernel_line(painter)

    def paintEvent(self, event: QPaintEvent) -> None:
        theme = self._theme
        position = self._document.position
        with QPainter(self) as painter:
            self._paint_cache.paint(
                painter, QRectF(self.rect()), (self.kernels, theme, id(self._document.trace)), self._draw_chart
            )
            if self._document.trace is None:
                return
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            draw_text(painter, f"Step {position:,}", QPointF(16, 28), _LEFT - 20, font(13, strong=True), theme["text"])
            draw_text(
                painter,
                f"of {count(len(self.kernels) - 1, 'step')}",
                QPointF(16, 46),
                _LEFT - 20,
                font(12),
                theme["muted"],
            )
            if record := self._document.whole_pass:
                left = self.x_of(record.steps.start - 0.5)
                right = self.x_of(record.steps.stop - 0.5)
                painter.setPen(QPen(theme["accent"], 1.6))
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawRoundedRect(QRectF(left, _BAND_TOP, max(right - left - 2, 1), _BAND_HEIGHT), 4, 4)
            x = self.x_of(position)
            painter.setPen(QPen(theme["accent"], 1.6))
            painter.drawLine(QPointF(x, _CHART_TOP - 3), QPointF(x, _BAND_TOP + 2))
            painter.drawLine(QPointF(x, _BAND_TOP + _BAND_HEIGHT - 2), QPointF(x, _BAND_TOP + _BAND_HEIGHT + 2))
            painter.setBrush(theme["panel"])
            painter.drawEllipse(QPointF(x, self._y_of(self.kernels[position])), 4.5, 4.5)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._document.go_to(round((event.position().x() - self.x_of(0)) / (self.x_of(1) - self.x_of(0))))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.mousePressEvent(event)
