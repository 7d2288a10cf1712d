"""How close the outputs of a converted model have to be."""

from dataclasses import dataclass

import numpy as np

from gkviewer.comparison.fidelity import distance
from gkviewer.graph_diff.conversions import Precision
from gkviewer.ir.types import Array
from gkviewer.runtime.config import Tolerance
from gkviewer.support.text import percent

USUAL_ERRORS = {Precision.SAME: 0.001, Precision.F16: 0.01, Precision.BF16: 0.05, Precision.QUANTISED: 0.05}
"""Several times what a healthy model of each precision has."""


@dataclass(frozen=True)
class Goal:
    """A bound on each output's relative error or, if the user gives one, a tolerance for each element."""

    max_error: float
    tolerance: Tolerance | None = None

    def __str__(self) -> str:
        if self.tolerance:
            return f"rtol {self.tolerance.rtol:g} and atol {self.tolerance.atol:g}"
        return percent(self.max_error)

    def is_met(self, original: Array, converted: Array, margin: float = 1) -> bool:
        """`margin` is the share of the bound that may be used."""
        if self.tolerance is None or original.shape != converted.shape:
            return distance(original, converted).error <= margin * self.max_error
        rtol = margin * self.tolerance.rtol
        atol = margin * self.tolerance.atol
        return bool(np.allclose(converted, original, rtol, atol, equal_nan=True))
