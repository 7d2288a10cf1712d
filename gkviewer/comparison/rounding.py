"""Whether rounding explains the change in each element of an output.

An element that changed must pass two tests.

1. Both graphs are run in float64, where arithmetic all but stops rounding. What is left between them is their *drift*,
   and only the rounding of their constants can excuse that. This finds a wrong rewrite even where it is smaller than
   the rounding errors of 16 bits.
2. The rest of the change must be within the spread of runs whose every operation is disturbed. This finds a wrong
   kernel, and a rewrite that is right on paper but loses precision.

An output is *lost* if the original's own run is far from its run in float64. Both tests still apply to it, but they
allow for two things: float64 may lose it too, and a disturbed run can be no further off than the real one is.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gkviewer.analysis.noise import CoarseNoise, Float64Noise
from gkviewer.comparison.counterparts import counterparts
from gkviewer.comparison.reference import Reference, Spread, gaps
from gkviewer.ir.types import Array, DType

RUNS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
"""Disturbed runs are added in these steps, for as long as some element is unexplained."""
ENOUGH_UNLESS_CLOSE = 32
"""More runs than this are made only for a close call."""
FEW = 0.01
"""In a close call, at most this share of the elements is unexplained."""
GROSS = 100
"""An element that is this many times beyond its bound is a gross fault."""
ENOUGH_FOR_A_GROSS_FAULT = 8
"""After so many runs, a gross fault is not waiting for a luckier one."""
WORSE_BY = 8
"""How many times the original's rounding error a rewrite may have, unless it lowers the precision."""
SHARE_OF_SPREAD_IN_16_BITS = 1 / 32
"""Drift that is this far below the spread is lost in the real rounding errors, which are about a tenth of it."""
MOST_DRIFT = 0.01
"""Of an element's size. However large the arithmetic's noise is, it excuses no more drift than this."""
SWAMPED = 0.25
"""An output is noise if this share of its elements changed by this share of their size."""
_F32 = DType.F32.epsilon


class RoundingResult(NamedTuple):
    unexplained: Array | None = None
    """For each element, its change if rounding cannot explain that, and else 0. None if there is no such element."""
    is_swamped: bool = False
    """Whether the change, though rounding could cause it, is as large as the values."""
    is_same_noise: bool = False
    """For a swamped output: whether the graphs agree as far as float64 can tell, and both lose it alike."""


class RoundingTest:
    """Applies the two tests to each output of a pair of graphs. All outputs share the disturbed runs."""

    def __init__(self, before: Reference, after: Reference, lowers_precision: bool) -> None:
        self.before = before
        self.after = after
        self.lowers_precision = lowers_precision
        self.epsilon = max(before.epsilon, after.epsilon)
        self.by_coarse_arithmetic = Spread(before, partial(CoarseNoise, factor=WORSE_BY))
        self.by_float64 = Spread(before, Float64Noise)

    @cached_property
    def by_constants(self) -> list[Spread]:
        """None at all where the two graphs have the same constants."""
        if self.before.fingerprints == self.after.fingerprints:
            return []
        facing = counterparts(self.before.compiled, self.after.compiled)
        return [self.before.by_constants(self.after, facing), self.after.by_constants(self.before, facing)]

    def examine(self, name: str, old: Array, new: Array) -> RoundingResult:
        """`old` and `new` have one shape, and the same non-finite values."""
        with np.errstate(all="ignore"):
            return _Output(self, name, old, new).result()


def is_lost(reference: Reference, name: str, values: Array) -> bool:
    """Whether a graph's own rounding errors swamp this output of its real run. It takes no disturbed run."""
    with np.errstate(all="ignore"):
        return _Output(RoundingTest(reference, reference, lowers_precision=False), name, values, values).is_lost


class _Output:
    """The two tests, for one output. Its arrays have an entry for each element."""

    def __init__(self, test: RoundingTest, name: str, old: Array, new: Array) -> None:
        self._test = test
        self._name = name
        self._old = old
        self._new = new
        self._dtype = DType.of(old.dtype)
        self._change = np.nan_to_num(gaps(old, new), nan=0)
        self._exact = self._exact_values(test.before, old)
        self._size = np.nan_to_num(np.abs(self._exact.astype(np.float64)), nan=0, posinf=0)
        self._ulp = self._dtype.epsilon * np.maximum(self._size, self._dtype.normal_range[0]) if self._is_float else 0

    @property
    def _is_float(self) -> bool:
        return self._dtype.is_float

    def _exact_values(self, reference: Reference, values: Array) -> Array:
        """In float64 a branch can go the other way, or a value overflow. The real run then stands in."""
        exact = reference.exact.get(self._name)
        if exact is None or exact.shape != values.shape:
            return values
        return np.where(np.isfinite(exact), exact, values.astype(exact.dtype)) if self._is_float else exact

    @cached_property
    def _scale(self) -> Array:
        """Each element's size, or a typical one's where it has cancelled to less."""
        return np.maximum(self._size, _typical(self._size)) if self._is_float else np.ones_like(self._size)

    @cached_property
    def _drift(self) -> Array:
        drift = np.nan_to_num(gaps(self._exact, self._exact_values(self._test.after, self._new)), nan=0)
        return np.where(self._change > 0, drift, 0)

    @cached_property
    def _error(self) -> Array:
        """The original's own, against float64."""
        return np.nan_to_num(gaps(self._old, self._exact), nan=0)

    @cached_property
    def is_lost(self) -> bool:
        """Whether two runs that are each as far off as the original would swamp the output between them."""
        return self._is_float and self._swamps(2 * self._error)

    @cached_property
    def _has_lost_elements(self) -> bool:
        return self._is_float and bool(np.any(self._error > SWAMPED * self._scale))

    def _swamps(self, amounts: Array) -> bool:
        moved = np.count_nonzero(amounts > SWAMPED * self._scale)
        held = np.count_nonzero((self._size > 0) | (amounts > 0)) if self._is_float else self._size.size
        return bool(moved > SWAMPED * held)

    def _reach(self, spread: Spread) -> Array:
        """How far this kind of rounding can move each element.

        Disturbances are several times the real errors, which is the margin that lets a few runs bound a real one. An
        element that is all noise moves no further for that, so its margin is added here.
        """
        furthest = np.asarray(spread.of(self._name))
        if not self.is_lost:
            return furthest
        return np.where(furthest > SWAMPED * self._scale, WORSE_BY * furthest, furthest)

    def result(self) -> RoundingResult:
        if self._is_plainly_rounding():
            return RoundingResult()
        spreads = [*self._causes_of_drift, self._spread_that_hides_drift]
        is_smooth = self._is_float and not self._has_lost_elements
        wrong = _beyond(self._drift, self._allowed_drift, spreads, is_smooth)
        if not wrong.any():
            wrong = self._beyond_arithmetic()
        if wrong.any():
            return RoundingResult(np.where(wrong, self._change, 0))
        if self._swamps(self._change) or (self.is_lost and self._is_same_noise()):
            return RoundingResult(is_swamped=True, is_same_noise=self._is_same_noise())
        return RoundingResult()

    def _beyond_arithmetic(self) -> Array:
        """An error that is within the rewrite's limit can tip a comparison, and so move an element far beyond it."""
        test = self._test
        arithmetic = [test.before.by_arithmetic, test.after.by_arithmetic]
        wrong = _beyond(self._change, self._allowed_change, arithmetic, is_smooth=False)
        if not wrong.any() or np.any(self._change > self._allowed_change(limits_loss=False)):
            return wrong
        return _beyond(self._change, self._allowed_change, [test.by_coarse_arithmetic], is_smooth=False)

    def _is_plainly_rounding(self) -> bool:
        """Most changes in f32 are as small as the original's own errors, which spares them any further run."""
        if not self._is_float or self._test.epsilon > _F32:
            return False
        errors = self._error.reshape(-1)
        sizes = np.where(self._size > 0, self._size, np.inf).reshape(-1)
        few = min(max(32, sizes.size // 100), sizes.size)
        of_the_smallest = errors[np.argpartition(sizes, few - 1)[:few]]
        usual = np.maximum(16 * self._error, 16 * np.median(of_the_smallest))
        bound = np.minimum(usual, 256 * self._test.epsilon * self._scale) + 16 * self._ulp
        return bool(np.all(self._change <= bound))

    @property
    def _causes_of_drift(self) -> list[Spread]:
        """Float64's own rounding is worth the runs only where the real run has lost some element."""
        test = self._test
        return [test.by_float64, *test.by_constants] if self._has_lost_elements else test.by_constants

    @property
    def _spread_that_hides_drift(self) -> Spread:
        return (self._test.after if self._test.lowers_precision else self._test.before).by_arithmetic

    def _allowed_drift(self) -> Array:
        caused = sum(map(self._reach, self._causes_of_drift))
        spread = self._spread_that_hides_drift.of(self._name)
        has_16_bits = self._test.epsilon > _F32
        if not self._is_float:
            return np.asarray(caused if has_16_bits else caused + spread)
        share = SHARE_OF_SPREAD_IN_16_BITS if has_16_bits else 1
        hidden = np.minimum(share * spread, MOST_DRIFT * self._scale)
        ulp = self._test.epsilon * self._size if self._test.lowers_precision else 0
        return np.asarray(caused + hidden + np.maximum(self._ulp, ulp))

    def _allowed_change(self, limits_loss: bool = True) -> Array:
        before = self._reach(self._test.before.by_arithmetic)
        after = np.asarray(self._test.after.by_arithmetic.of(self._name))
        if limits_loss and self._is_float and not self._test.lowers_precision:
            limit = WORSE_BY * (np.maximum(before, _typical(before)) + self._ulp)
            after = np.minimum(after, np.maximum(limit, self._test.by_coarse_arithmetic.of(self._name)))
        return np.asarray(self._drift + before + after + 2 * self._ulp)

    def _is_same_noise(self) -> bool:
        if not self._is_float:
            return False
        errors = [_typical(np.nan_to_num(gaps(side, self._exact), nan=0)) for side in (self._old, self._new)]
        if min(errors) < max(errors) / GROSS:
            return False
        # In 16 bits, a constant that is 1% wrong passes for a rounded one, so there the drift must be slight as well.
        if self.is_lost and self._test.epsilon <= _F32:
            return True
        return _typical(self._drift) <= _typical(self._change) / 100


def _typical(sizes: Array) -> float:
    """The median of those that are not zero."""
    positive = sizes[sizes > 0]
    return float(np.median(positive)) if positive.size else 0.0


def _beyond(amounts: Array, bound: Callable[[], Array], spreads: Sequence[Spread], is_smooth: bool) -> Array:
    """Where `amounts` exceed a bound that grows with the runs of `spreads`, after as many as it is worth making.

    Unless the amounts are smooth, a few of them may be waiting for a run in which their comparison tips.
    """
    beyond = np.asarray(amounts > bound())
    for runs in RUNS:
        for spread in (spread for spread in spreads if spread.runs < runs):
            if not beyond.any():
                return beyond
            spread.extend_to(runs)
            beyond = np.asarray(amounts > bound())
        if not beyond.any():
            break
        if runs >= ENOUGH_FOR_A_GROSS_FAULT:
            gross = amounts > GROSS * bound()
            is_hopeless = gross.any() if is_smooth else gross.mean() > SWAMPED
            if is_hopeless:
                break
        if runs >= ENOUGH_UNLESS_CLOSE and not _is_close_call(amounts, bound()):
            break
    return beyond


def _is_close_call(amounts: Array, bound: Array) -> bool:
    """Whether a few elements are just beyond their bound.

    A tipped comparison moves an element by the same amount however large the noise is, so its bound has no margin.
    Where several reach one element, it takes more runs until the same ones tip together.
    """
    return bool(np.mean(amounts > bound) <= FEW and np.all(amounts <= 2 * bound))
