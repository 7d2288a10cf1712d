"""The plot of the error along the model."""

import pyqtgraph
from PySide6.QtCore import QPoint, QPointF, Qt, Signal
from PySide6.QtGui import QMouseEvent

from gkviewer.debug.layers.result import Layers
from gkviewer.drawing.error_scale import ErrorScale
from gkviewer.render.theme import Theme, font


class ErrorPlot(pyqtgraph.PlotWidget):  # type: ignore[misc]
    """A line for the error that has built up, and a dot for what each operator adds. A click chooses a value."""

    value_chosen = Signal(int)

    def __init__(self) -> None:
        super().__init__(enableMenu=False)
        self.cursor_line = pyqtgraph.InfiniteLine()
        self._plotted: list[int] = []
        self.setAccessibleName("The error along the model")
        self.setAntialiasing(True)
        self.setMouseEnabled(False, False)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setMinimumWidth(260)
        self.hideButtons()
        self.hideAxis("bottom")
        self.getPlotItem().setContentsMargins(4, 4, 10, 8)

    def show_layers(self, found: Layers, theme: Theme) -> None:
        values = found.values
        self._plotted = plotted = [index for index, value in enumerate(values) if value.is_plotted]
        scale = ErrorScale((error for value in values for error in (value.error, value.own_error)), found.max_error)
        self.clear()
        self.setBackground(theme["panel"])
        self._draw_frame(scale, theme)
        allowed = pyqtgraph.mkPen(theme["warning"], style=Qt.PenStyle.DashLine)
        self.addItem(pyqtgraph.InfiniteLine(scale.height(found.max_error), angle=0, pen=allowed))
        if found.first_index is not None:
            self.addItem(pyqtgraph.InfiniteLine(found.first_index, pen=pyqtgraph.mkPen(theme["removed"])))
        self.cursor_line = pyqtgraph.InfiniteLine(-len(values), pen=pyqtgraph.mkPen(theme["text"], width=1))
        self.addItem(self.cursor_line)
        built_up = [scale.height(values[index].error) for index in plotted]
        self.plot(plotted, built_up, pen=pyqtgraph.mkPen(theme["accent"], width=2), antialias=True)
        marked = [index for index in plotted if values[index].own_error or values[index].fault]
        for is_fault, colour, symbol, size in ((False, "edge", "o", 4), (True, "removed", "d", 9)):
            indices = [index for index in marked if bool(values[index].fault) is is_fault]
            heights = [scale.height(values[index].own_error) for index in indices]
            dots = pyqtgraph.ScatterPlotItem(indices, heights, pen=None, brush=theme[colour], symbol=symbol, size=size)
            self.addItem(dots)
        margin = max(len(values) / 80, 0.5)
        self.setRange(
            xRange=(-margin, len(values) - 1 + margin), yRange=(scale.bottom - 0.3, scale.top + 0.3), padding=0
        )

    def _draw_frame(self, scale: ErrorScale, theme: Theme) -> None:
        keys = {"accent": "━ built up", "muted": "● own", "removed": "◆ fault", "warning": "┅ allowed"}
        spans = (f'<span style="color: {theme[colour].name()}">{text}</span>' for colour, text in keys.items())
        self.setTitle(" &nbsp; &nbsp; ".join(spans), size="12px", family="Inter")
        axis = self.getAxis("left")
        axis.setPen(theme["border"])
        axis.setTextPen(theme["muted"])
        axis.setStyle(tickFont=font(12), tickLength=0, tickTextOffset=6)
        axis.setTicks([scale.ticks])
        axis.setWidth(70)
        for height, _ in scale.ticks:
            self.addItem(pyqtgraph.InfiniteLine(height, angle=0, pen=pyqtgraph.mkPen(theme["hover"])))

    def mark(self, index: int) -> None:
        self.cursor_line.setValue(index)

    def position_of(self, index: int) -> QPoint:
        """A point of the widget at which a click chooses this value."""
        box = self.getViewBox()
        point: QPoint = self.mapFromScene(box.mapViewToScene(QPointF(index, box.viewRect().center().y())))
        return point

    def mousePressEvent(self, event: QMouseEvent) -> None:
        across = self.getViewBox().mapSceneToView(self.mapToScene(event.position().toPoint())).x()
        if event.button() == Qt.MouseButton.LeftButton and self._plotted:
            self.value_chosen.emit(min(self._plotted, key=lambda index: abs(index - across)))
