"""The part of a node's page that shows a constant or weight: its range, a histogram and its first values."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QObject, QPointF, QRectF, QSizeF, Qt, Signal
from PySide6.QtGui import QImage, QPainter

from gkviewer.analysis.tensor_stats import TensorStats, values_of
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.gui.widgets.markup import code, fact_table, muted, section, text
from gkviewer.ir.tensor import Tensor, number_text
from gkviewer.ir.types import TensorType
from gkviewer.render.theme import Theme, font
from gkviewer.support.errors import GkError
from gkviewer.support.text import byte_size, sentence
from gkviewer.workers.jobs import TensorStatsJob
from gkviewer.workers.pool import WorkerPool

_READ_AT_ONCE = 2**18
"""Elements. More are read in a worker."""
_HEIGHT = 84
_AXIS = 16


class TensorValues(QObject):
    """Works out the statistics of the selected constant or weight: at once if it is small, or else in a worker."""

    ready = Signal()

    def __init__(self, pool: WorkerPool, parent: QObject) -> None:
        super().__init__(parent)
        self.runner = JobRunner(pool.queries, self)
        self._tensor: Tensor | None = None
        self._answer: TensorStats | str | None = None

    def of(self, tensor: Tensor) -> TensorStats | str | None:
        """Its statistics, or why it cannot be read. None until they come, which `ready` announces."""
        if tensor is not self._tensor:
            self._tensor = tensor
            self._answer = None
            self.runner.forget()
            if tensor.type.size > _READ_AT_ONCE:
                self.runner.submit("Reading values", TensorStatsJob(tensor), result=self._keep, error=self._keep)
            else:
                try:
                    self._answer = values_of(tensor)
                except GkError as error:
                    self._answer = str(error)
        elif self._answer is None and not self.runner.is_busy:
            self._tensor = None
            return "reading them was cancelled"
        return self._answer

    def _keep(self, answer: TensorStats | str) -> None:
        self._answer = answer
        self.ready.emit()


def value_sections(tensor: Tensor, values: TensorStats | str | None, histogram: Callable[[TensorStats], str]) -> str:
    if not isinstance(values, TensorStats):
        return section(
            "Values", f"<p class='{'warn' if values else 'muted'}'>{text(sentence(values or 'Reading'))}</p>"
        )
    title = "Values" if tensor.type.size > 1 else "Value"
    place = ", in its file" if tensor.in_file else ""
    return section(title, described_values(tensor.type, values, histogram, place))


def described_values(
    type_: TensorType, values: TensorStats, histogram: Callable[[TensorStats], str], place: str = ""
) -> str:
    size = type_.size
    first = ", ".join(number_text(value, type_.dtype) for value in values.first) + (
        ", …" if size > len(values.first) else ""
    )
    if size <= 1:
        return f"<p>{code(first) if size else muted('It is empty.')}</p>"
    has_spread = bool(values.histogram)
    facts = {
        "Holds": f"{size:,} values, {byte_size(type_.nbytes)}{place}",
        "Range": "" if values.least is None else f"{values.least:.6g} to {values.most:.6g}",
        "Mean": f"{values.mean:.4g}, deviation {values.deviation:.4g}" if has_spread else "",
        "Zeros": f"{values.zeros:,}" if values.zeros else "",
        "Not finite": f"{values.not_finite:,}" if values.not_finite else "",
    }
    picture = f"<p>{histogram(values)}</p>" if has_spread else ""
    return f"{fact_table(facts)}{picture}<p>{code(first, 600)}</p>"


def histogram_image(counts: Sequence[int], ends: tuple[float, float], width: int, ratio: float, theme: Theme) -> QImage:
    image = QImage((QSizeF(width, _HEIGHT) * ratio).toSize(), QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(ratio)
    image.fill(theme["panel"])
    floor = _HEIGHT - _AXIS
    step = width / len(counts)
    with QPainter(image) as painter:
        for number, amount in enumerate(counts):
            height = amount and max(1.5, floor * amount / max(counts))  # a lone outlier must show
            painter.fillRect(QRectF(number * step, floor - height, step - 1, height), theme["accent"])
        painter.setPen(theme["border"])
        painter.drawLine(QPointF(0, floor), QPointF(width, floor))
        painter.setPen(theme["muted"])
        painter.setFont(font(11))
        for end, side in zip(ends, (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight), strict=True):
            painter.drawText(QRectF(0, floor + 2, width, _AXIS), side, f"{end:.4g}")
    return image
