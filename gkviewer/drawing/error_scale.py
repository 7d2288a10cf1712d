"""The vertical axis of a plot of errors along a model, which the window and the report share."""

import math
from collections.abc import Iterable

from gkviewer.support.text import percent

_MOST_DECADES = 7


class ErrorScale:
    """Logarithmic, in decades. Zero lies at the bottom, and Inf or NaN has a line of its own at the top."""

    def __init__(self, errors: Iterable[float], allowed: float) -> None:
        errors = list(errors)
        decades = [math.log10(error) for error in (*errors, allowed) if 0 < error < math.inf]
        self._highest = min(math.ceil(max(decades)), math.ceil(math.log10(allowed)) + 3)
        self.bottom = max(min(math.floor(min(decades)), self._highest - 2), self._highest - _MOST_DECADES)
        self.top = self._highest + (math.inf in errors)

    def height(self, error: float) -> float:
        if error == math.inf:
            return self.top
        return min(max(math.log10(error), self.bottom), self._highest) if error else self.bottom

    @property
    def ticks(self) -> list[tuple[int, str]]:
        """Heights, each with its label."""
        decades = [(height, percent(10.0**height)) for height in range(self.bottom, self._highest + 1)]
        labelled = [(height, text) for height, text in decades if not text.startswith("<")]
        return labelled + [(self.top, percent(math.inf))] * (self.top > self._highest)
