from math import inf, nan

import numpy as np
import pytest

from gkviewer.analysis.agreement import Tolerance, judge

f32 = np.float32


def judged(before, after, exact=None, noise=0.0, tolerance=None):
    exact = np.asarray(before if exact is None else exact, np.float64 if before.dtype.kind == "f" else before.dtype)
    return judge("y", before, after, exact, lambda: noise, tolerance)


@pytest.mark.parametrize(
    ("before", "after", "verdict", "note"),
    [
        (f32([1, nan, inf]), f32([1, nan, inf]), "identical", "2 of 3 values are not finite"),
        (f32([]), f32([]), "identical", ""),
        (f32([1, nan]), f32([1.0000002, nan]), "rounding", "1 of 2 values are not finite"),
        (np.float16([1]), np.float16([1.002]), "rounding", ""),
        (f32([1, 1]), f32([1, 1.001]), "different", "at [1], 1.0 became 1.001"),
        (f32([1e-20]), f32([2e-20]), "different", "at [0], 1e-20 became 2e-20"),
        (f32([nan, 1]), f32([nan, inf]), "different", "at [1], 1.0 became inf"),
        (f32([inf]), f32([-inf]), "different", "at [0], inf became -inf"),
        (f32([1]), f32([[1]]), "different", "it became f32[1, 1]"),
        (f32([1]), np.float64([1]), "different", "it became f64[1]"),
        (np.array(True), np.array(False), "different", "True became False"),
        (np.int64([0, 2**60]), np.int64([0, 2**60 + 1]), "different", f"at [1], {2**60} became {2**60 + 1}"),
    ],
)
def test_verdicts(before, after, verdict, note):
    agreement = judged(before, after)
    assert (agreement.verdict, agreement.note) == (verdict, note)


@pytest.mark.parametrize(("after", "verdict"), [(0.997, "rounding"), (1.0, "rounding"), (0.99, "different")])
def test_an_error_is_weighed_against_the_originals_own(after, verdict):
    assert judged(f32([1.001]), f32([after]), exact=[1]).verdict == verdict


def test_an_original_that_was_merely_lucky_does_not_make_a_miscompile():
    assert judged(f32([1]), f32([1.001]), noise=0.001).verdict == "rounding"


@pytest.mark.parametrize(
    ("tolerance", "after", "verdict"),
    [
        (Tolerance(rtol=0.1), 10.5, "rounding"),
        (Tolerance(atol=0.1), 10.5, "different"),
        (Tolerance(), 10.000001, "different"),
        (Tolerance(atol=1e30), inf, "different"),
    ],
)
def test_a_given_tolerance_overrides(tolerance, after, verdict):
    assert judged(f32([10]), f32([after]), tolerance=tolerance).verdict == verdict
