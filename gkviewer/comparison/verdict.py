"""The verdict on one output, and how much it proves."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from gkviewer.comparison.rounding import WORSE_BY, RoundingResult
from gkviewer.ir.types import Array, DType, TensorType
from gkviewer.runtime.config import Tolerance


class Verdict(StrEnum):
    IDENTICAL = "identical"
    ROUNDING = "rounding"
    DIFFERENT = "different"


class Evidence(StrEnum):
    """Whether an output's values could have shown a fault."""

    STRONG = "strong"
    PARTLY_NON_FINITE = "partly-non-finite"
    NON_FINITE = "mostly-non-finite"
    CONSTANT = "constant"
    EMPTY = "empty"
    NOISE = "noise"

    @property
    def is_weak(self) -> bool:
        return self not in (Evidence.STRONG, Evidence.PARTLY_NON_FINITE)


@dataclass(frozen=True)
class OutputResult:
    """The verdict on one output or written parameter, with the figures behind it."""

    name: str
    type: str
    verdict: Verdict
    difference: float | None = None
    """The largest, between before and after."""
    error_before: float | None = None
    """The largest, against float64."""
    error_after: float | None = None
    note: str = ""
    evidence: Evidence = Evidence.STRONG

    @property
    def shown_name(self) -> str:
        """As a sentence calls it. A written parameter keeps its `state/`."""
        return self.name.removeprefix("out/")

    @property
    def is_partly_untested(self) -> bool:
        return self.evidence in (Evidence.PARTLY_NON_FINITE, Evidence.NON_FINITE)

    @property
    def original_breaks_down(self) -> bool:
        """Whether the output is noise only in the original, while the other side stays near its value in float64."""
        if self.evidence is not Evidence.NOISE or self.error_before is None or self.error_after is None:
            return False
        return self.error_before > WORSE_BY * self.error_after


def worst(results: list[OutputResult]) -> Verdict:
    return max((each.verdict for each in results), key=list(Verdict).index, default=Verdict.IDENTICAL)


def type_text(array: Array) -> str:
    return str(TensorType(DType.of(array.dtype), array.shape))


def largest_difference(a: Array, b: Array) -> float:
    """Where both are finite. One that is too large for float64 is given as the largest that it holds."""
    with np.errstate(all="ignore"):
        gaps = np.abs(np.subtract(a, b, dtype=np.float64, casting="unsafe"))
    largest = np.max(gaps, where=np.isfinite(a) & np.isfinite(b), initial=0)
    return min(float(largest), sys.float_info.max)


def judge(
    name: str,
    before: Array,
    after: Array,
    exact: Array,
    examine: Callable[[Array, Array], RoundingResult],
    tolerance: Tolerance | None = None,
) -> OutputResult:
    """`exact` is the original's result in float64. `examine` is the slow test of whether a change is rounding."""
    shown = type_text(before)
    if (before.shape, before.dtype) != (after.shape, after.dtype):
        return OutputResult(name, shown, Verdict.DIFFERENT, note=f"it became {type_text(after)}")
    held_as = DType.of(before.dtype).widened.numpy
    old = before.astype(held_as, copy=False)
    new = after.astype(held_as, copy=False)
    evidence, weakness = _evidence_in(old)
    agreed = OutputResult(
        name,
        shown,
        Verdict.ROUNDING,
        difference=largest_difference(old, new),
        error_before=largest_difference(old, exact),
        error_after=largest_difference(new, exact),
        note=weakness,
        evidence=evidence,
    )
    different = replace(agreed, verdict=Verdict.DIFFERENT, evidence=Evidence.STRONG)
    if np.array_equal(old, new, equal_nan=True):
        return replace(agreed, verdict=Verdict.IDENTICAL)
    finite = np.isfinite(old) & np.isfinite(new)
    if not np.array_equal(old[~finite], new[~finite], equal_nan=True):
        note = _first_of(old, new, ~finite & (old != new))
        if np.isfinite(new).all() and np.isfinite(exact).all():
            note += ", since the original overflows on the way and the fused kernel does not"
        return replace(different, difference=None, error_after=None, note=note)
    if tolerance:
        outside = finite & _exceeds(old, new, tolerance)
        return replace(different, note=_first_of(old, new, outside)) if outside.any() else agreed
    rounding = examine(before, after)
    if rounding.unexplained is not None:
        return replace(different, note=_first_of(old, new, rounding.unexplained == rounding.unexplained.max()))
    if rounding.is_swamped:
        swamped = agreed if rounding.is_same_noise else different
        return replace(swamped, note="rounding errors are as large as its values", evidence=Evidence.NOISE)
    if old.dtype.kind != "f":
        return replace(agreed, note=f"{np.count_nonzero(old != new):,} of {old.size:,} values were on an edge")
    return agreed


def _exceeds(old: Array, new: Array, tolerance: Tolerance) -> Array:
    """Where the change is beyond a tolerance, which may be infinite. No `rtol` lets a zero change."""
    with np.errstate(all="ignore"):
        size = np.abs(old.astype(np.float64))
        allowed = tolerance.atol + np.where(size > 0, tolerance.rtol * size, 0)
        return np.asarray(np.abs(np.subtract(new, old, dtype=np.float64)) > allowed)


def _evidence_in(values: Array) -> tuple[Evidence, str]:
    """With a note, unless it is strong."""
    if not values.size:
        return Evidence.EMPTY, "it is empty"
    not_finite = values.size - np.count_nonzero(np.isfinite(values))
    if not_finite:
        evidence = Evidence.NON_FINITE if 2 * not_finite > values.size else Evidence.PARTLY_NON_FINITE
        return evidence, f"{not_finite:,} of {values.size:,} values are not finite"
    if values.size > 1 and values.min() == values.max():
        return Evidence.CONSTANT, f"every value is {values.flat[0]!s}"
    return Evidence.STRONG, ""


def _first_of(before: Array, after: Array, where: Array) -> str:
    where = where & ~(np.isnan(before) & np.isnan(after))
    at = tuple(int(index) for index in np.unravel_index(np.argmax(where), before.shape))
    return f"{f'at {list(at)}, ' if at else ''}{before[at]!s} became {after[at]!s}"
