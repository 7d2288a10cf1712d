"""Where the marks of the report's plot of errors go, in percent from its top left corner."""

from typing import NamedTuple

from gkviewer.debug.layers.result import Layers
from gkviewer.drawing.error_scale import ErrorScale

_MOST_POINTS = 600


class Point(NamedTuple):
    name: str
    x: float
    built_up: float
    own: float | None
    """None if its operator adds nothing."""
    is_fault: bool


class ErrorPlot(NamedTuple):
    points: list[Point]
    ticks: list[tuple[float, str]]
    allowed: float
    first: float | None


def plot_of(found: Layers) -> ErrorPlot:
    scale = ErrorScale((error for value in found.values for error in (value.error, value.own_error)), found.max_error)

    def across(index: int) -> float:
        return round(100 * (index + 0.5) / len(found.values), 2)

    def down(height: float) -> float:
        return round(97 - 94 * (height - scale.bottom) / (scale.top - scale.bottom), 2)

    def point(index: int) -> Point:
        value = found.values[index]
        own = down(scale.height(value.own_error)) if value.own_error or value.fault else None
        return Point(value.name, across(index), down(scale.height(value.error)), own, bool(value.fault))

    points = [point(index) for index in found.most_telling(_MOST_POINTS) if found.values[index].is_plotted]
    ticks = [(down(height), text) for height, text in scale.ticks]
    first = None if found.first_index is None else across(found.first_index)
    return ErrorPlot(points, ticks, down(scale.height(found.max_error)), first)
