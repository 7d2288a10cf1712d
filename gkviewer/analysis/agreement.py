"""Telling rounding from a miscompile."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from gkviewer.ir.types import Array, DType, TensorType

ERROR_RATIO = 4
ULPS = 8
_NOT_FINITE = "values are not finite"


class Verdict(StrEnum):
    IDENTICAL = "identical"
    ROUNDING = "rounding"
    DIFFERENT = "different"


@dataclass(frozen=True)
class Tolerance:
    """abs(after - before) <= atol + rtol * abs(before), in place of the float64 test."""

    rtol: float = 0.0
    atol: float = 0.0

    @staticmethod
    def of(rtol: float | None, atol: float | None) -> "Tolerance | None":
        return None if rtol is None and atol is None else Tolerance(rtol or 0, atol or 0)


@dataclass(frozen=True)
class Agreement:
    name: str
    type: str
    verdict: Verdict
    difference: float | None = None
    """The largest, between before and after."""
    error_before: float | None = None
    """The largest, against float64."""
    error_after: float | None = None
    note: str = ""

    @property
    def is_partly_untested(self) -> bool:
        return self.note.endswith(_NOT_FINITE)


def worst(agreements: list[Agreement]) -> Verdict:
    return max((agreement.verdict for agreement in agreements), key=list(Verdict).index, default=Verdict.IDENTICAL)


def type_text(array: Array) -> str:
    return str(TensorType(DType.of(array.dtype), array.shape))


def largest_difference(a: Array, b: Array) -> float:
    """Where both are finite."""
    with np.errstate(all="ignore"):
        gaps = np.abs(np.subtract(a, b, dtype=np.float64, casting="unsafe"))
    return float(np.max(gaps, where=np.isfinite(gaps), initial=0))


def deviation(values: Array, exact: Array) -> float:
    """For floats, the largest error. For other values, how many differ."""
    return (
        largest_difference(values, exact) if DType.of(exact.dtype).is_float else int(np.count_nonzero(values != exact))
    )


def _not_finite(values: Array) -> str:
    count = values.size - np.count_nonzero(np.isfinite(values))
    return f"{count:,} of {values.size:,} {_NOT_FINITE}" if count else ""


def judge(
    name: str,
    before: Array,
    after: Array,
    exact: Array,
    rounding_noise: Callable[[], float],
    tolerance: Tolerance | None = None,
    lossy: bool = False,
) -> Agreement:
    """`exact` is the original's result in float64. `rounding_noise` is the `deviation` that rounding can cause.

    It is slow, and is asked only in doubt. With `lossy`, values have passed through fp16, whose ulps then count.
    """
    shown = type_text(before)
    if (before.shape, before.dtype) != (after.shape, after.dtype):
        return Agreement(name, shown, Verdict.DIFFERENT, note=f"it became {type_text(after)}")
    dtype = DType.of(before.dtype)
    if dtype is not dtype.widened:
        before, after = before.astype(np.float32), after.astype(np.float32)
    figures = largest_difference(before, after), largest_difference(before, exact), largest_difference(after, exact)
    difference, error_before, error_after = figures

    def verdict(verdict: Verdict, note: str = "") -> Agreement:
        return Agreement(name, shown, verdict, *figures, note)

    if np.array_equal(before, after, equal_nan=True):
        return verdict(Verdict.IDENTICAL, _not_finite(before))
    finite = np.isfinite(before) & np.isfinite(after)
    if not np.array_equal(before[~finite], after[~finite], equal_nan=True):
        overflowed = np.isfinite(after).all() and np.isfinite(exact).all()
        cause = ", since the original overflows on the way and the fused kernel does not" if overflowed else ""
        note = _first_of(before, after, ~finite & (before != after)) + cause
        return Agreement(name, shown, Verdict.DIFFERENT, error_before=error_before, note=note)
    if tolerance:
        outside = ~np.isclose(after, before, tolerance.rtol, tolerance.atol, equal_nan=True)
        return (
            verdict(Verdict.DIFFERENT, _first_of(before, after, outside))
            if outside.any()
            else verdict(Verdict.ROUNDING)
        )
    if dtype.is_float:
        epsilon = max(dtype.epsilon, DType.F16.epsilon * lossy)
        slack = ULPS * epsilon * max(largest_difference(exact, np.zeros(())), dtype.normal_range[0])
        # Where float64 overflows and f32 does not, only the difference itself is left to judge by.
        error = max(error_after, difference - error_before)
        # One run can be lucky, so in doubt the original is run again with other roundings.
        if error <= ERROR_RATIO * error_before + slack or error <= ERROR_RATIO * rounding_noise() + slack:
            return verdict(Verdict.ROUNDING, _not_finite(before))
    else:
        # Rounding can tip a comparison or a cast that is on the edge, so here what counts is how many values move.
        moved, moved_before = deviation(after, exact), deviation(before, exact)
        if moved <= ERROR_RATIO * moved_before or moved <= ERROR_RATIO * rounding_noise():
            return verdict(
                Verdict.ROUNDING, f"{deviation(before, after):,.0f} of {before.size:,} values were on an edge"
            )
    with np.errstate(all="ignore"):
        at_worst = np.abs(np.subtract(before, after, dtype=np.float64, casting="unsafe")) >= difference
    return verdict(Verdict.DIFFERENT, _first_of(before, after, at_worst & (before != after)))


def _first_of(before: Array, after: Array, where: Array) -> str:
    where = where & ~(np.isnan(before) & np.isnan(after))
    at = tuple(int(index) for index in np.unravel_index(np.argmax(where), before.shape))
    return f"{f'at {list(at)}, ' if at else ''}{before[at]!s} became {after[at]!s}"
