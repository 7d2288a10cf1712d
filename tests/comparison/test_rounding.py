"""What rounding may excuse: weights that differ, comparisons that tip, and an original that breaks down."""

import sys

import numpy as np
import pytest

from gkviewer.comparison.compare import compare_graphs
from gkviewer.comparison.rounding import _beyond
from gkviewer.comparison.verdict import largest_difference
from gkviewer.graph_diff.diff import diff_graphs
from gkviewer.ir.types import DType
from gkviewer.runtime.config import RunConfig
from tests.support import graph_of

X = np.random.default_rng(0).normal(size=(64, 64))
WEIGHT = np.random.default_rng(1).normal(size=(64, 16)).astype(DType.BF16.numpy).astype(np.float64)


def verdict_of(before, after, given=None):
    """For two texts, paired as two files are."""
    trace = diff_graphs(graph_of(before), graph_of(after)).trace
    return compare_graphs(trace.graph, trace.graph_at(), RunConfig("numpy", inputs=given), timed=False).verdict


def layer(weight, result="y"):
    return f"x: bf16[64, 64] = Input()\nw: bf16[64, 16] = Const({weight.tolist()})\ny = MatMul(x, w)\nOutput({result})"


def with_one_element_moved(weight, by):
    moved = weight.copy()
    moved[3, 5] += by
    return moved


@pytest.mark.parametrize(("factor", "verdict"), [(3.35, "different"), (3.315, "rounding")])
def test_a_constant_that_alone_changed_is_excused_only_by_its_own_rounding(factor, verdict):
    text = "x: bf16[64, 64] = Input()\nOutput(Exp(Mul(x, {})))"
    assert verdict_of(text.format(3.3), text.format(factor), {"x": X}) == verdict


def test_a_weight_that_alone_changed_excuses_no_label():
    before = layer(WEIGHT, "Greater(y, 0.0)")
    after = layer(WEIGHT + 0.012 * np.sign(WEIGHT[::-1]), "Greater(y, 0.0)")
    assert verdict_of(before, after, {"x": X}) == "different"


def test_the_elements_that_stayed_do_not_excuse_one_that_moved_beside_a_rewrite():
    before = layer(WEIGHT, "Add(y, y)")
    after = layer(with_one_element_moved(WEIGHT, 0.09), "Mul(y, 2.0)")
    assert verdict_of(before, after, {"x": X}) == "different"


@pytest.mark.parametrize(
    ("before", "after"),
    [("Mul(y, 0.9)", "y"), ("y", "Div(y, 0.9)"), ("Mul(y, 0.9)", "Mul(y, 1.0)"), ("Mul(y, 2.7)", "Mul(y, 3.0)")],
)
def test_a_weight_that_took_in_a_factor_is_rounded_anew(before, after):
    assert verdict_of(layer(WEIGHT, before), layer(WEIGHT * 0.9, after), {"x": X}) == "rounding"


def test_a_comparison_that_another_order_of_summing_tips_is_no_loss_of_precision():
    head = "x: f16[4, 2] = Input()\nw: f16[2, 1] = Input()\ng: f16[4, 1] = Input()\n"
    halves = [
        f"MatMul(Slice(x, starts=[{n}], ends=[{n + 1}], axes=[1]), Slice(w, starts=[{n}], ends=[{n + 1}], axes=[0]))"
        for n in range(2)
    ]
    tail = "\nOutput(Select(Greater(y, 0.0), g, 0.0))"
    # The first row's two products round to opposite values, though their sum is 0.001.
    given = {"x": [[33 / 32, -1], [1, 1], [2, 1], [1, 2]], "w": [[4.16015625], [4.2890625]], "g": [[1], [2], [3], [4]]}
    before = f"{head}y = MatMul(x, w){tail}"
    after = f"{head}y = Add({halves[0]}, {halves[1]}){tail}"
    assert verdict_of(before, after, given) == "rounding"


class LateSpread:
    """One whose runs first reach an amount of 1 in the 50th."""

    def __init__(self, early):
        self.runs = 0
        self._early = early

    def extend_to(self, runs):
        self.runs = runs

    def bound(self):
        return np.asarray(1.0 if self.runs >= 50 else self._early)


@pytest.mark.parametrize(("moved", "early", "runs"), [(1, 0.9, 64), (1, 0.1, 32), (100, 0.9, 32)])
def test_only_a_close_call_gets_further_runs(moved, early, runs):
    spread = LateSpread(early)
    amounts = np.where(np.arange(200) < moved, 1.0, 0.0)
    _beyond(amounts, spread.bound, [spread], is_smooth=True)
    assert spread.runs == runs


@pytest.mark.parametrize(("factor", "verdict"), [(1.0, "identical"), (1.1, "different")])
def test_a_first_set_that_only_the_original_loses_gives_way_to_the_others(factor, verdict):
    """A row that is masked whole loses its scores in f16. In a padded batch there is none."""
    head = "x: f16[16, 2] = Input()\nmask: i64[16, 2] = Input()\nm = Mul(Sub(1.0, Cast(mask, to=f16)), -30000.0)\n"
    before = f"{head}Output(Softmax(Add(Mul(x, 3.0), m), axes=[1]))"
    shifted = "Sub(m, ReduceMax(m, axes=[1], keepdims=True))"
    after = f"{head}Output(Softmax(Add(Mul(x, {3 * factor}), {shifted}), axes=[1]))"
    comparison = compare_graphs(graph_of(before), graph_of(after), RunConfig("numpy"), timed=False)
    assert (comparison.verdict, comparison.evidence) == (verdict, "strong")


def test_a_difference_too_large_for_float64_is_the_largest_that_it_holds():
    assert largest_difference(np.float64([1.7e308, np.inf]), np.float64([-1.7e308, 0])) == sys.float_info.max
    text = "x: f64[2] = Input()\nOutput({}(x))"
    assert verdict_of(text.format("Identity"), text.format("Neg"), {"x": [1.7e308, -1.7e308]}) == "different"
