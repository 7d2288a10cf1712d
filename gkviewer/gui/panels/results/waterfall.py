"""The time before and after, and between them what each pass took off or added."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from gkviewer.comparison.by_pass import PassTime
from gkviewer.render.shapes import pen_of
from gkviewer.render.theme import Theme, font, theme_named
from gkviewer.support.text import count, time_unit

_TOP = 26
_BOTTOM = 42
_SIDE = 16
_WIDEST = 190


class Waterfall(QWidget):
    """The By pass tab: a bar for each pass, from the time before it to the time after."""

    step_chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.times: Sequence[PassTime] = ()
        self.placeholder = ""
        self._theme = theme_named("light")
        self.setAccessibleName("Time by pass")
        self.setToolTip("Click a column to go to the end of that pass")

    def show_times(self, times: Sequence[PassTime], theme: Theme) -> None:
        self.times = times
        self._theme = theme
        self.update()

    def set_status(self, activity: str) -> None:
        self.placeholder = f"{activity}…" if activity else "Not timed. Click By pass to time the graph after each pass."
        self.update()

    def column(self, number: int) -> QRectF:
        """The last is the total after."""
        width = min((self.width() - 2 * _SIDE) / (len(self.times) + 1), _WIDEST)
        left = (self.width() - width * (len(self.times) + 1)) / 2
        return QRectF(left + number * width, _TOP, width, self.height() - _TOP - _BOTTOM)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        for number, each in enumerate([*self.times, *self.times[-1:]]):
            if self.column(number).left() <= event.position().x() < self.column(number).right():
                self.step_chosen.emit(each.step)

    def paintEvent(self, event: QPaintEvent) -> None:
        theme = self._theme
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme["panel"])
            if not self.times:
                painter.setPen(theme["muted"])
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self.placeholder)
                return
            first, *passes = self.times
            last = self.times[-1]
            unit = time_unit(each.time_us for each in self.times)
            self._paint_bar(painter, 0, first, (0, first.time_us), theme["faint"], "Before", unit.text(first.time_us))
            for number, each in enumerate(passes, 1):
                if each.measurable:
                    colour = theme["added" if each.change_us < 0 else "removed"]
                    figure = unit.signed(each.change_us)
                else:
                    colour = theme["faint"]
                    figure = "not measurable"
                span = each.time_us - each.change_us, each.time_us
                self._paint_bar(painter, number, each, span, colour, each.name, figure)
            span = 0, last.time_us
            self._paint_bar(painter, len(self.times), last, span, theme["accent"], "After", unit.text(last.time_us))

    def _paint_bar(
        self,
        painter: QPainter,
        number: int,
        facts: PassTime,
        span: tuple[float, float],
        colour: QColor,
        name: str,
        figure: str,
    ) -> None:
        theme = self._theme
        room = self.column(number)
        most = max(each.time_us for each in self.times) or 1
        start, end = (room.bottom() - room.height() * time / most for time in span)
        bar = QRectF(room.left() + room.width() * 0.2, min(start, end), room.width() * 0.6, max(abs(end - start), 2))
        painter.setPen(pen_of(theme["border"], 1))
        painter.drawLine(room.bottomLeft(), room.bottomRight())
        if number < len(self.times):
            painter.setPen(pen_of(theme["edge"], 1, dashed=True))
            painter.drawLine(QPointF(bar.right(), end), QPointF(bar.left() + room.width(), end))
        painter.fillRect(bar, colour)
        is_plain = facts.measurable or span[0] == 0
        _centred(
            painter,
            figure,
            room,
            bar.top() - 6,
            font(13, strong=True) if is_plain else font(12),
            theme["text" if is_plain else "muted"],
        )
        _centred(painter, name, room, room.bottom() + 17, font(12), theme["text"])
        if facts.kernels is not None:
            launches = count(facts.kernels, "launch", "launches")
            _centred(painter, launches, room, room.bottom() + 33, font(11), theme["muted"])


def _centred(painter: QPainter, text: str, room: QRectF, baseline: float, text_font: QFont, colour: QColor) -> None:
    metrics = QFontMetricsF(text_font)
    text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, room.width() - 6)
    painter.setFont(text_font)
    painter.setPen(colour)
    painter.drawText(QPointF(room.center().x() - metrics.horizontalAdvance(text) / 2, baseline), text)
