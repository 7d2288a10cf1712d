"""The plots of a comparison. Importing pyqtgraph is slow, so this module is loaded with the first result."""

from collections.abc import Callable, Sequence

import pyqtgraph
from PySide6.QtGui import QColor

from gkviewer.comparison.result import Comparison
from gkviewer.render.theme import Theme, font
from gkviewer.support.text import byte_size, duration

_SIDES = ("Before", "After")


class TimingPlots(pyqtgraph.GraphicsLayoutWidget):  # type: ignore[misc]
    """The Timing tab: time, launches, bytes and memory, before and after."""

    def __init__(self) -> None:
        super().__init__()
        self.bars: dict[str, Sequence[float]] = {}
        """What each bar chart shows, by its title."""
        self.setAntialiasing(True)
        self.setAccessibleName("Timing plots")
        self.ci.setContentsMargins(12, 4, 16, 4)
        self.ci.setSpacing(20)

    def show_comparison(self, comparison: Comparison, theme: Theme) -> None:
        self.clear()
        self.bars.clear()
        self.setBackground(theme["panel"])
        sides = comparison.before, comparison.after
        timings = [side.timing for side in sides if side.timing]
        if not timings:
            return
        medians = [timing.median_us for timing in timings]
        spreads = [timing.spread_us for timing in timings]
        self._bar_chart("Median time, 10% to 90%", medians, duration, theme, spreads)
        rounds = self._plot("Each round", theme)
        top = max(max(timing.samples_us) for timing in timings)
        for timing, colour, symbol in zip(timings, _colours(theme), "so", strict=True):
            numbers = range(1, len(timing.samples_us) + 1)
            pen = pyqtgraph.mkPen(colour, width=1.5)
            rounds.plot(
                numbers, timing.samples_us, pen=pen, symbol=symbol, symbolSize=5, symbolBrush=colour, symbolPen=None
            )
        rounds.setYRange(0, top * 1.1, padding=0)
        rounds.getAxis("left").setTicks([[(top * share, duration(top * share)) for share in (0.5, 1)]])
        rounds.getAxis("left").setWidth(58)
        columns = 2
        if comparison.before.has_kernels:
            launches = [side.kernels or 0 for side in sides]
            self._bar_chart("Kernel launches", launches, lambda value: f"{value:,}", theme)
            self._bar_chart("Bytes moved (counted)", [side.bytes_moved for side in sides], byte_size, theme)
            columns += 2
        if comparison.before.lists_launches:
            self._bar_chart("Peak memory (planned)", [side.peak_bytes for side in sides], byte_size, theme)
            columns += 1
        for column in range(columns):
            self.ci.layout.setColumnStretchFactor(column, 1)

    def _plot(self, title: str, theme: Theme) -> pyqtgraph.PlotItem:
        plot = self.addPlot(enableMenu=False)
        plot.setTitle(title, color=theme["muted"].name(), size="12px", family="Inter")
        plot.setMouseEnabled(False, False)
        plot.hideButtons()
        plot.hideAxis("bottom")
        axis = plot.getAxis("left")
        axis.setPen(theme["border"])
        axis.setTextPen(theme["muted"])
        axis.setStyle(tickFont=font(12), tickLength=0, tickTextOffset=8)
        return plot

    def _bar_chart(
        self,
        title: str,
        values: Sequence[float],
        text: Callable[[float], str],
        theme: Theme,
        spreads: Sequence[tuple[float, float]] = (),
    ) -> None:
        self.bars[title] = values
        plot = self._plot(title, theme)
        plot.addItem(
            pyqtgraph.BarGraphItem(
                x0=0, y=[0, 1], width=values, height=0.5, brushes=_colours(theme), pen=pyqtgraph.mkPen(None)
            )
        )
        for row, spread in enumerate(spreads):
            plot.plot(spread, [row, row], pen=pyqtgraph.mkPen(theme["text"], width=2))
        ends = [high for _, high in spreads] or values
        for row, value in enumerate(values):
            figure = pyqtgraph.TextItem(text(value), theme["text"], anchor=(0, 0.5))
            figure.setFont(font(13, strong=True))
            figure.setPos(ends[row], row)
            plot.addItem(figure)
        plot.invertY()
        plot.setRange(xRange=(0, max(*ends, 1e-9) * 1.7), yRange=(-0.55, 1.55), padding=0)
        plot.getAxis("left").setTicks([list(enumerate(_SIDES))])
        plot.getAxis("left").setWidth(52)


def _colours(theme: Theme) -> list[QColor]:
    return [theme["faint"], theme["accent"]]
