"""What MindSpore's catalogue cannot vouch for: extreme values, random draws, and the kernels in which it departs."""

import math

import numpy as np
import pytest

from tests.support import assert_results, graph_of, run


def evaluated(call, device="numpy", **inputs):
    dtypes = {"float32": "f32", "float64": "f64", "int8": "i8", "int32": "i32"}
    lines = [f"{name}: {dtypes[x.dtype.name]}{list(x.shape)} = Input()" for name, x in inputs.items()]
    return list(run(graph_of("\n".join([*lines, f"Output({call})"])), device, inputs).values())


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-6), (np.float64, 1e-12)])
def test_erfinv_holds_near_zero_and_near_one(dtype, rtol, device):
    x = np.array([1e-20, -1e-6, 0.3, -0.5, 0.99, 1 - 2**-20], dtype)
    (y,) = evaluated("Erfinv(x)", device, x=x)
    exact = y.astype(np.float64)
    np.testing.assert_allclose(list(map(math.erf, exact)), x, rtol)
    np.testing.assert_allclose(math.erfc(exact[-1]), 2**-20, 40 * rtol)
    (ends,) = evaluated("Erfinv(x)", device, x=np.array([-1, 0, 1, 2], dtype))
    np.testing.assert_array_equal(ends, [-math.inf, 0, math.inf, math.nan])


def test_digamma_is_the_slope_of_lgamma():
    x = np.array([-20.3, -0.5, 0.01, 1, 7.5, 1e4])
    slopes = [(math.lgamma(at + 1e-6) - math.lgamma(at - 1e-6)) / 2e-6 for at in x]
    np.testing.assert_allclose(evaluated("Digamma(x)", x=x)[0], slopes, 1e-5)


def test_hypot_does_not_overflow(device):
    x = np.float32([3e30, 0, math.inf, 3e-30])
    y = np.float32([4e30, 0, math.inf, 4e-30])
    np.testing.assert_allclose(evaluated("Hypot(x, y)", device, x=x, y=y)[0], np.hypot(x, y), 1e-6)


def test_shifts_reach_the_top_bit(device):
    x, bits = (each.ravel() for each in np.meshgrid(np.int8([-128, -77, -1, 0, 5, 127]), np.arange(8, dtype=np.int8)))
    left, right = evaluated("ShiftLeft(x, bits), ShiftRight(x, bits)", device, x=x, bits=bits)
    assert (left.tolist(), right.tolist()) == ((x << bits).tolist(), (x >> bits).tolist())


@pytest.mark.parametrize(("descending", "order"), [(False, [3, 0, 2, 4, 1]), (True, [1, 4, 0, 2, 3])])
def test_a_sort_is_stable_and_takes_nan_for_the_largest(descending, order, device):
    x = np.float32([1, math.nan, 1, -2, 5])
    values, places = evaluated(f"Sort(x, descending={descending})", device, x=x)
    assert places.tolist() == order
    np.testing.assert_array_equal(values, x[order])


def test_a_singular_matrix_has_nan_for_its_inverse():
    (inverses,) = evaluated("MatrixInverse(x)", x=np.float32([[[1, 2], [2, 4]], [[2, 0], [0, 4]]]))
    assert np.isnan(inverses[0]).all()
    assert inverses[1].tolist() == [[0.5, 0], [0, 0.25]]


@pytest.mark.parametrize("shared_axes", [0, 1])
def test_dropout_keeps_its_share_and_scales_it(shared_axes, device):
    x = np.ones((4000, 4), np.float32)
    y, mask = evaluated(f"MaskedDropout(x, seed=7, keep=0.8, shared_axes={shared_axes})", device, x=x)
    assert abs(mask.mean() - 0.8) < 0.02
    np.testing.assert_allclose(y, mask / 0.8, 1e-6)
    assert (mask == mask[:, :1]).all() == bool(shared_axes)


def test_random_integers_fill_their_range_and_stay_in_it():
    (drawn,) = evaluated("RandomIntegers(a, b, seed=1, shape=[500])", a=np.int32(-2), b=np.int32(3))
    assert set(drawn.tolist()) == {-2, -1, 0, 1, 2}


W = np.array([0.5, -1.0, 0.001])
SQUARES = np.array([0.1, 2.0, 0.3])
G = np.array([0.2, -0.4, 0.002])
PARAMETERS = f"""
w: f64[3] = Parameter({W.tolist()})
squares: f64[3] = Parameter({SQUARES.tolist()})
linear: f64[3] = Parameter([0, 0, 0])
g: f64[3] = Const({G.tolist()})
U = Token()
"""


def state_after(update):
    results = run(graph_of(f"{PARAMETERS}done = UpdateState(U, {update})\nOutput(Depend(g, done))"))
    return {name: value for name, value in results.items() if name.startswith("state/")}


def test_adagrad_can_leave_its_sums_alone():
    state = state_after("ApplyAdagrad(w, squares, 0.1, g, U, update_slots=False)")
    assert_results(state, {"state/w": W - 0.1 * G / np.sqrt(SQUARES), "state/squares": SQUARES})


def test_ftrl_follows_its_formula_with_l1_and_another_power():
    state = state_after("ApplyFtrl(w, squares, linear, g, 0.1, 0.01, 0.2, -0.3, U)")
    squares = SQUARES + G**2
    linear = G - (squares**0.3 - SQUARES**0.3) / 0.1 * W
    w = np.where(abs(linear) > 0.01, (np.sign(linear) * 0.01 - linear) / (squares**0.3 / 0.1 + 0.4), 0)
    assert w[2] == 0
    assert_results(state, {"state/w": w, "state/squares": squares, "state/linear": linear})
