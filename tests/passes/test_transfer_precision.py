from math import inf

import numpy as np
import pytest

from gkviewer.api import load, optimize
from gkviewer.comparison.compare import compare_graphs
from gkviewer.runtime.config import RunConfig
from gkviewer.workspace.examples import resource
from tests.support import compared, gk_text, guards_refusing, nodes_of, rules_applied, run, trace_of

PASS = "decrease-transfer-precision"
KERNELS = {
    "x": "f32[4] = Input()",
    "squared": 'Mul(x, x, kernel="K1")',
    "t": 'Abs(squared, kernel="K1")',
    "root": 'Sqrt(t, kernel="K2")',
    "y": 'Abs(root, kernel="K2")',
}
SECOND_READER = {"logged": 'Log(t, kernel="K3")', "other": 'Neg(logged, kernel="K3")'}


def narrowed(outputs="y", unguard=(), **changes):
    return trace_of(gk_text(KERNELS | changes, outputs), PASS, unguard=unguard)


def casts(trace):
    return sorted((node.kernel, node.attrs["to"]) for node in nodes_of(trace, "Cast"))


@pytest.mark.parametrize(
    ("x", "y", "verdict", "finding"),
    [(1.0001, 1, "rounding", None), (300, inf, "different", "t overflows"), (1e-4, 0, "different", "t underflows")],
)
def test_the_vector_loses_precision_and_compare_names_a_value_that_does_not_fit(x, y, verdict, finding, device):
    trace, inputs = narrowed(), {"x": [x] * 4}
    assert (rules_applied(trace), casts(trace)) == (["narrow-output"], [("K1", "f16"), ("K2", "f32")])
    np.testing.assert_array_equal(run(trace.graph_at(), device, inputs)["out/y"], [y] * 4)
    comparison = compared(trace, device, inputs)
    assert (comparison.verdict, [finding in each for each in comparison.findings]) == (verdict, [True] * bool(finding))


def test_compare_shows_the_bytes_saved_and_the_error_that_it_cost():
    comparison = compared(narrowed("y, other", **SECOND_READER), inputs={"x": [1.0001] * 4})
    (value,) = comparison.narrowed
    assert value.bytes_saved == comparison.before.bytes_moved - comparison.after.bytes_moved == 3 * 4 * 2
    assert value.error == pytest.approx(2e-4, rel=1e-2)
    assert "saves 24 B" in comparison.notes[0]


@pytest.mark.parametrize(
    ("outputs", "rule"), [("y, other", "narrow-output"), ("y, other, squared", "narrow-tuple-item")]
)
def test_two_readers_share_one_narrowing(outputs, rule):
    trace = narrowed(outputs, **SECOND_READER)
    assert (rules_applied(trace), casts(trace)) == ([rule], [("K1", "f16"), ("K2", "f32"), ("K3", "f32")])


@pytest.mark.parametrize(
    ("guard", "changes"),
    [
        ("min-kernel-size", {"squared": "Depend(x)"}),
        ("min-kernel-size", {"y": "Depend(root)"}),
        ("not-atomic", {"squared": 'ReduceSum(x, atomic=True, kernel="K1")'}),
        ("not-atomic", {"y": 'ReduceSum(root, atomic=True, kernel="K2")'}),
        ("all-users-fused", {"outputs": "y, t"}),
        ("all-users-fused", {"outputs": "y, MatMul(t, t)"}),
        ("all-users-fused", {"outputs": "y, Neg(t)"}),
        ("not-reduce-output", {"t": 'ReduceSum(squared, kernel="K1")', "outputs": "y, squared"}),
    ],
)
def test_an_exempt_value_is_declined_by_name_and_goes_with_the_guard_off(guard, changes):
    assert (rules_applied(narrowed(**changes)), guards_refusing(narrowed(**changes))) == ([], [guard])
    (step,) = narrowed(unguard=[guard], **changes).steps
    assert [name for name, _ in step.overruled] == [guard]


@pytest.mark.parametrize("changes", [{"x": "f64[4] = Input()"}, {"t": "MatMul(squared, squared)"}])
def test_other_values_are_left_alone(changes):
    trace = narrowed(**changes)
    assert (rules_applied(trace), guards_refusing(trace)) == ([], [])


def test_a_producers_own_cast_from_fp16_is_removed_but_only_on_the_direct_path():
    half = {"x": "f16[4] = Input()", "t": 'Cast(squared, to=f32, kernel="K1")'}
    assert casts(narrowed("y, other", **half, **SECOND_READER)) == [("K2", "f32"), ("K3", "f32")]
    assert casts(narrowed("y, squared", **half)) == [("K1", "f16"), ("K1", "f32"), ("K2", "f32")]


def test_a_readers_own_cast_to_fp16_goes_and_its_other_uses_are_widened():
    trace = narrowed("y, half", y='Add(root, t, kernel="K2")', half='Neg(Cast(t, to=f16, kernel="K2"), kernel="K2")')
    assert casts(trace) == [("K1", "f16"), ("K2", "f32")]
    assert (compared(trace).verdict, trace.problems) == ("rounding", [])


@pytest.mark.parametrize("seen", ["Reshape(t, shape=[2, 2])", "Depend(t, x)", "Reshape(Depend(t, x), shape=[2, 2])"])
def test_a_value_is_narrowed_behind_views_and_depends(seen, device):
    comparison = compared(narrowed(root=f'Sqrt({seen}, kernel="K2")'), device)
    assert (comparison.verdict, comparison.before.bytes_moved - comparison.after.bytes_moved) == ("rounding", 16)


def test_it_is_off_by_default_and_saves_what_it_says_on_a_real_export():
    graph = load(resource("examples/transformer_train.mindir"))
    assert not optimize(graph).record_of(PASS).enabled
    trace = optimize(graph, with_passes=[PASS], without=["parallel-fusion"])
    comparison = compare_graphs(trace.graph_at("split"), trace.graph_at(), RunConfig("numpy"), timed=False)
    saved = sum(value.bytes_saved for value in comparison.narrowed)
    assert (comparison.verdict, comparison.before.bytes_moved - comparison.after.bytes_moved) == ("rounding", saved)
    assert saved > 0
