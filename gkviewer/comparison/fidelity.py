"""How close a tensor is to its original as a whole, for forms of a model that are not meant to be equal."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gkviewer.ir.types import Array, DType
from gkviewer.support.text import percent

MOST_HEALTHY_ERROR = 0.05
"""No healthy conversion to 16 bits has an output with a larger error."""


class Distance(NamedTuple):
    error: float
    """The norm of the difference, as a share of the original's. Inf if a finite element became Inf or NaN."""
    cosine: float | None
    """None where there is no angle: for integers, zeros and values that are not finite."""


def distance(original: Array, other: Array, where: Array | None = None) -> Distance:
    """Over the elements that are finite in the original and in `where`. For integers, the share that differ."""
    if original.shape != other.shape:
        return Distance(math.inf, None)
    if not DType.of(original.dtype).is_float:
        return Distance(float(np.count_nonzero(original != other) / max(original.size, 1)), None)
    ours = original.astype(np.float64).reshape(-1)
    theirs = other.astype(np.float64).reshape(-1)
    counted = np.isfinite(ours) if where is None else np.isfinite(ours) & where.reshape(-1)
    if not counted.all():
        ours = ours[counted]
        theirs = theirs[counted]
    if not np.isfinite(theirs).all():
        return Distance(math.inf, None)
    largest = max(np.abs(ours).max(initial=0), np.abs(theirs).max(initial=0))
    if not largest:
        return Distance(0.0, None)
    ours /= largest  # so that no square overflows
    theirs /= largest
    our_norm = math.sqrt(_dot(ours, ours))
    their_norm = math.sqrt(_dot(theirs, theirs))
    difference = ours - theirs
    error = math.sqrt(_dot(difference, difference)) / (our_norm or their_norm)
    if not (our_norm and their_norm):
        return Distance(error, None)
    return Distance(error, min(max(_dot(ours, theirs) / our_norm / their_norm, -1.0), 1.0))


def _dot(a: Array, b: Array) -> float:
    """Not by BLAS, whose threads take longer to wake than this takes."""
    return float(np.einsum("i,i", a, b))


@dataclass(frozen=True)
class Fidelity:
    """The figures by which one output of a converted model is judged."""

    name: str
    error: float
    """As in `Distance`."""
    cosine: float | None = None
    top_agree: int = 0
    """In how many rows the largest element along the last axis is in the same place."""
    top_total: int = 0
    """The number of rows. 0 if the output is not made of rows of scores."""

    HEADERS = ("Output", "Error", "Signal to noise", "Cosine", "Top labels agree")

    @staticmethod
    def of(name: str, original: Array, other: Array) -> "Fidelity":
        error, cosine = distance(original, other)
        has_rows = original.ndim > 0 and original.shape[-1] > 1 and original.size > 0
        if not (has_rows and original.shape == other.shape and DType.of(original.dtype).is_float):
            return Fidelity(name, error, cosine)
        ours = original.astype(np.float64)
        theirs = other.astype(np.float64)
        agrees = (ours.argmax(-1) == theirs.argmax(-1)) & ~np.isnan(theirs).any(-1)
        return Fidelity(name, error, cosine, int(np.count_nonzero(agrees)), int(np.size(agrees)))

    @property
    def snr_db(self) -> float | None:
        """The signal-to-noise ratio. None if there is no noise, or nothing but noise that is not finite."""
        return 20 * math.log10(1 / self.error) if 0 < self.error < math.inf else None

    @property
    def cells(self) -> list[str]:
        ratio = "" if self.snr_db is None else f"{self.snr_db:.1f} dB"
        labels = f"{self.top_agree:,} of {self.top_total:,}" if self.top_total else ""
        return [self.name.removeprefix("out/"), percent(self.error), ratio, cosine_text(self.cosine), labels]

    def __str__(self) -> str:
        name, error, ratio, cosine, labels = self.cells
        if self.error == math.inf:
            return f"{name} has Inf or NaN"
        figures = (ratio and f"signal to noise {ratio}", cosine and f"cosine {cosine}")
        agreement = labels and f"{labels} top labels agree"
        return f"{name}: {', '.join(filter(None, (f'error {error}', *figures, agreement)))}"

    def as_json(self) -> dict[str, object]:
        return {
            "name": self.name,
            "error": json_error(self.error),
            "snr_db": self.snr_db,
            "cosine": self.cosine,
            "top_agree": self.top_agree if self.top_total else None,
            "top_total": self.top_total or None,
        }


def json_error(error: float) -> float:
    """JSON has no Inf, so that is given as the largest float."""
    return min(error, float(np.finfo(np.float64).max))


def cosine_text(cosine: float | None) -> str:
    return "" if cosine is None else f"{cosine:.5f}"
