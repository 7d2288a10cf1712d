"""The functions that generated code brings with it, against float64."""

import math

import ml_dtypes
import numpy as np
import pytest

from tests.support import graph_of, run

ORACLES = {"Exp": np.exp, "Log": np.log, "Tanh": np.tanh, "Erf": np.vectorize(math.erf)}
NARROW = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}


def applied(call, x, dtype, device):
    return run(graph_of(f"x: {dtype}[{x.size}] = Input()\ny = {call}\nOutput(y)"), device, {"x": x})["out/y"]


def every(dtype):
    return np.arange(2**16, dtype=np.uint16).view(NARROW[dtype])


@pytest.mark.parametrize("op", ORACLES)
def test_the_cpus_own_functions_are_within_3_ulps(op):
    spread = np.arange(0, 2**32, 16411, np.int64).astype(np.uint32).view(np.float32)
    x = np.concatenate([spread, np.linspace(-110, 110, 100_001, dtype=np.float32), np.float32([np.inf, -np.inf, -0.0])])
    with np.errstate(all="ignore"):
        exact, actual = ORACLES[op](x.astype(float)), applied(f"{op}(x)", x, "f32", "cpu")
        rounded, finite = exact.astype(np.float32), np.isfinite(exact.astype(np.float32))
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    assert (np.abs(actual[finite] - exact[finite]) <= 3 * np.spacing(np.abs(rounded[finite]))).all()


@pytest.mark.parametrize("op", ["Exp", "Tanh"])
@pytest.mark.parametrize("dtype", NARROW)
def test_functions_of_every_narrow_float_are_within_one_of_its_ulps(op, dtype, device):
    with np.errstate(all="ignore"):
        exact = ORACLES[op](every(dtype).astype(float)).astype(NARROW[dtype]).astype(float)
        actual, facts = applied(f"{op}(x)", every(dtype), dtype, device), ml_dtypes.finfo(NARROW[dtype])
    np.testing.assert_allclose(actual.astype(float), exact, float(facts.eps), float(facts.smallest_subnormal))


@pytest.mark.parametrize("dtype", NARROW)
def test_narrowing_rounds_to_even_at_and_beside_every_tie(dtype, device):
    with np.errstate(all="ignore"):
        wide = every(dtype).astype(np.float32)
        np.testing.assert_array_equal(applied("Cast(x, to=f32)", every(dtype), dtype, device), wide)
        ties = np.float32([*(wide[1:] / 2 + wide[:-1] / 2), 65520, 1e30, -1e30])
        x = np.concatenate([wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        actual, expected = applied(f"Cast(x, to={dtype})", x, "f32", device), x.astype(NARROW[dtype])
    np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))


def test_f64_is_rounded_to_f16_once(device):
    x = np.array([1 + 2**-11 + 2**-40, 1 + 3 * 2**-11 - 2**-40, -1 - 2**-11 - 2**-40, 1e300, 1e-300])
    assert applied("Cast(x, to=f16)", x, "f64", device).tolist() == [1 + 2**-10, 1 + 2**-10, -1 - 2**-10, np.inf, 0]
