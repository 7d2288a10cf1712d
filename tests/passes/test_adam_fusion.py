import itertools

import numpy as np
import pytest

from gkviewer.comparison.compare import compare_graphs
from gkviewer.runtime.config import RunConfig
from tests.support import assert_results, assert_sound, gk_text, guards_refusing, rules_applied, run, trace_of

# MindSpore's pattern, as it is written there.
LITERAL = {
    "p": "f32[3] = Parameter([0.1, 0.3, 0.5])",
    "m": "f32[3] = Parameter([0.1, 0.3, 0.5])",
    "v": "f32[3] = Parameter([0.1, 0.3, 0.5])",
    "q": "f32[] = Parameter(0)",
    "rate": "f32[] = Parameter(0.001)",
    "g": "f32[3] = Const([0.01, 0.03, 0.05])",
    "u": "Token()",
    "lr": "Const(0.001)",
    "lp": "Load(p, u)",
    "lm": "Load(m, u)",
    "lv": "Load(v, u)",
    "new_m": "Add(Mul(0.9, lm), Mul(0.1, g))",
    "new_v": "Add(Mul(0.999, lv), Mul(0.001, Square(g)))",
    "st": "Div(new_m, Add(1e-6, Sqrt(new_v)))",
    "new_p": "Sub(lp, Mul(lr, st))",
    "s0": "UpdateState(u, MakeTuple(lp, lm, lv))",
    "ap": "Assign(p, new_p, s0)",
    "s1": "UpdateState(s0, ap)",
    "am": "Assign(m, new_m, s1)",
    "s2": "UpdateState(s1, am)",
    "av": "Assign(v, new_v, s2)",
    "s3": "UpdateState(s2, av)",
    "root": "Depend(Depend(Depend(new_p, ap), am), av)",
}
NEW_P = [0.09971209, 0.29950133, 0.4993562]
MOMENTS = {"state/m": [0.091, 0.273, 0.455], "state/v": [0.0999001, 0.2997009, 0.4995025]}


def adam(outputs="root, s3", **changes):
    """The literal form with some lines changed, and any new ones at its end."""
    return gk_text(LITERAL | changes, outputs)


def fused(text, **options):
    return trace_of(text, "adam-fusion", **options)


@pytest.mark.parametrize(
    ("decay", "rule", "p"),
    [
        (None, "adam", NEW_P),
        (0.001, "adam-weight-decay", [0.09971199, 0.29950103, 0.4993557]),
        (0.1, "adam-weight-decay", [0.09970209, 0.29947135, 0.4993062]),
    ],
)
def test_the_literal_form_becomes_one_kernel_with_the_same_values(decay, rule, p, device):
    text = adam(new_p=f"Sub(lp, Mul(lr, Add(Mul({decay}, lp), st)))") if decay else adam()
    alone, whole = fused(text), trace_of(text)
    assert (rules_applied(alone), alone.problems, whole.problems) == ([rule], [], [])
    assert alone.steps[-1].kernels == whole.steps[-1].kernels == 1
    for graph in (alone.graph, alone.graph_at(), whole.graph_at()):
        assert_results(run(graph, device), {"out/root": p, "state/p": p} | MOMENTS, rtol=5e-7, atol=0)


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"new_m": "Add(Mul(g, 0.1), Mul(lm, 0.9))", "new_p": "Sub(lp, Mul(st, lr))"}, id="commuted"),
        pytest.param({"new_v": "Add(Mul(0.999, lv), Mul(0.001, Mul(g, g)))"}, id="g * g"),
        pytest.param({"st": "Div(Cast(new_m, to=f32), Add(1e-6, Sqrt(Depend(new_v, u))))"}, id="no-ops"),
        pytest.param({"outputs": "new_m, new_v, root, s3"}, id="new values are outputs"),
        pytest.param({"twice": "Mul(new_m, 2.0)", "outputs": "twice, s3"}, id="a new value is read"),
        pytest.param({"other": "UpdateState(u, av)", "outputs": "root, s3, other"}, id="a second UpdateState"),
        pytest.param({"s3": "UpdateState(UpdateState(s2, Assign(q, 7, s2)), av)"}, id="a write before the last state"),
        pytest.param({"s1": "UpdateState(s0, ap, Assign(q, 7, UpdateState(s0, ap)))"}, id="a write in between"),
        pytest.param({"after": "Mul(Load(m, s3), 2.0)", "outputs": "after"}, id="m is loaded afterwards"),
        pytest.param({"outputs": "root"}, id="no last state"),
        pytest.param({"lr": "Load(rate, u)"}, id="lr is a parameter"),
        pytest.param(
            {"lr": "Load(rate, u)", "s3": "UpdateState(s2, Assign(rate, 1, UpdateState(s2, av)))"}, id="decay"
        ),
    ],
)
def test_other_forms_are_rewritten_soundly(changes):
    trace = fused(adam(**changes))
    assert rules_applied(trace) == ["adam"]
    assert not {"Sqrt", "Square"} & set(trace.passes[-1].ops)
    assert_sound(trace)
    assert_sound(trace_of(adam(**changes)))


@pytest.mark.parametrize("order", list(itertools.permutations("pmv")), ids="".join)
def test_assigns_may_be_statements_in_any_order(order):
    ap, am, av = (f"Assign({name}, new_{name}, s{turn})" for turn, name in enumerate(order))
    trace = fused(adam("s3", ap=ap, am=am, av=av))
    assert (rules_applied(trace), trace.problems) == (["adam"], [])
    assert_results(run(trace.graph_at()), {"state/p": NEW_P} | MOMENTS)


@pytest.mark.parametrize(("state", "following", "first"), [("s1", "m", 0.1), ("s2", "v", 0.091)])
def test_a_load_of_m_in_mid_update_keeps_its_version(state, following, first):
    seen = f"UpdateState({state}, Assign(q, ReduceMin(Load(m, {state})), {state}))"
    trace = trace_of(adam(**{f"a{following}": f"Assign({following}, new_{following}, {seen})"}))
    assert_sound(trace)
    assert run(trace.graph_at())["state/q"] == pytest.approx(first)


HALF = {name: LITERAL[name].replace("f32", "f16") for name in "pmvg"} | {"lr": "f16[] = Const(0.001)"}
REFUSED = {
    "lr per element": ("scalar-hyperparams", {"lr": "Const([0.001, 0.01, 0.1])"}),
    "g is broadcast": ("same-shapes", {"g": "Const([0.01])"}),
    "fp16": ("fp32-only", HALF),
    "the step is an output": ("no-outside-users", {"outputs": "root, st, s3"}),
    "new m outlives m": ("no-outside-users", {"outputs": "new_m, UpdateState(s3, Assign(m, 0, s3))"}),
    "m is written through its Assign": ("keeps-effects", {"outputs": "UpdateState(s3, Assign(am, 0, s3))"}),
    "m is also v": ("separate-state", {"lv": "Load(m, u)", "av": "Assign(m, new_v, s2)"}),
    "m is written in between": ("keeps-effects", {"s1": "UpdateState(s0, Assign(m, 7, UpdateState(s0, ap)))"}),
    "p is written in between": (
        "keeps-effects",
        {"s1": "UpdateState(s0, Assign(p, 7, UpdateState(s0, ap)))", "outputs": "s3"},
    ),
    "new m is read in between": (
        "keeps-effects",
        {"av": "Assign(v, new_v, UpdateState(s2, Assign(q, ReduceMin(Load(m, s2)), s2)))"},
    ),
    "lr is written in between": (
        "keeps-effects",
        {"lr": "Load(rate, u)", "s1": "UpdateState(s0, Assign(rate, 1, UpdateState(s0, ap)))"},
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_an_unsafe_update_is_declined_by_name_and_still_optimised_soundly(case):
    guard, changes = REFUSED[case]
    trace = fused(adam(**changes))
    assert (rules_applied(trace), set(guards_refusing(trace))) == ([], {guard})
    assert_sound(trace_of(adam(**changes)))


@pytest.mark.parametrize(
    "case", ["lr per element", "new m outlives m", "p is written in between", "lr is written in between"]
)
def test_with_its_guard_off_the_fault_shows(case):
    guard, changes = REFUSED[case]
    trace = fused(adam(**changes), unguard=[guard])
    assert trace.steps[0].guards_off == {guard}
    assert compare_graphs(trace.graph, trace.graph_at(), RunConfig("numpy"), timed=False).verdict == "different"


def test_unguarded_the_fused_operator_reads_only_the_first_learning_rate():
    trace = fused(adam(**REFUSED["lr per element"][1]), unguard=["scalar-hyperparams"])
    before, after = (run(trace.graph_at(step))["state/p"][2] for step in (0, 1))
    np.testing.assert_allclose([before, after], [0.4356214, 0.4993562], 1e-6)


def test_unguarded_a_broadcast_gradient_is_an_error():
    (problem,) = fused(adam(**REFUSED["g is broadcast"][1]), unguard=["same-shapes"]).steps[0].problems
    assert "needs p, m, v and g of one shape" in problem


def test_a_copy_of_a_fused_result_stays_a_copy_if_its_parameter_is_written_again():
    trace = trace_of(adam("copy, UpdateState(s3, Assign(m, 0, UpdateState(s3, copy)))", copy="Mul(new_m, 1)"))
    assert (rules_applied(trace)[0], guards_refusing(trace)) == ("adam", ["no-alias-escape"])
    assert_sound(trace)


def test_two_gradients_that_differ_only_in_an_attribute_do_not_match():
    matrix = "f32[3, 3] = Input()"
    new_m = "Add(Mul(0.9, lm), Mul(0.1, ReduceSum(g, axes=[0])))"
    new_v = "Add(Mul(0.999, lv), Mul(0.001, Square(ReduceSum(g, axes=[1]))))"
    assert rules_applied(fused(adam(g=matrix, new_m=new_m, new_v=new_v))) == []


def behind_one_barrier(count, rate="0.001", more_writes=()):
    lines = {"u": "Token()", "rate": "f32[] = Parameter(0.001)"}
    for n in range(count):
        lines |= {f"{name}{n}": LITERAL[name] for name in "pmvg"}
        lines[f"new_m{n}"] = f"Add(Mul(0.9, Load(m{n}, u)), Mul(0.1, g{n}))"
        lines[f"new_v{n}"] = f"Add(Mul(0.999, Load(v{n}, u)), Mul(0.001, Square(g{n})))"
        lines[f"new_p{n}"] = f"Sub(Load(p{n}, u), Mul({rate}, Div(new_m{n}, Add(1e-6, Sqrt(new_v{n})))))"
    lines["read"] = f"UpdateState(u, {', '.join(f'new_p{n}' for n in range(count))})"
    writes = [f"Assign({name}{n}, new_{name}{n}, read)" for n in range(count) for name in "pmv"]
    return gk_text(lines, f"UpdateState(read, {', '.join([*writes, *more_writes])})")


def test_updates_behind_one_barrier_leave_each_other_alone():
    trace = fused(behind_one_barrier(70))
    assert rules_applied(trace) == ["adam"] * 70
    assert max(len(step.edit) for step in trace.steps[:-1]) < 40  # the last removes the barrier
    assert_sound(trace)


def test_a_write_behind_the_barrier_still_waits_for_the_updates_that_read_it():
    trace = fused(behind_one_barrier(30, "Load(rate, u)", ["Assign(rate, 0.5, read)"]))
    assert "adam" in rules_applied(trace)
    assert_sound(trace)
