import itertools

import numpy as np
import pytest

from tests.passes.test_adam_fusion import adam
from tests.support import assert_results, assert_sound, guards_refusing, nodes_of, rules_applied, run, trace_of

INPUTS = "x: f32[4, 4] = Input()\ny: f32[4, 4] = Input()\nh: f16[4, 4] = Input()\nn: i32[4, 4] = Input()\n"
PASS = "algebraic-simplify"


def simplified(expression, **options):
    return trace_of(f"{INPUTS}Output({expression})", PASS, **options)


@pytest.mark.parametrize(
    ("expression", "rule"),
    [
        ("Neg(Neg(x))", "double-negation"),
        ("Sub(x, 0.0)", "sub-zero"),
        ("Div(x, 1.0)", "div-one"),
        ("Pow(x, 2.0)", "pow-two"),
        ("Pow(n, 2)", "pow-two"),
        ("Div(x, -4.0)", "div-power-of-two"),
        ("Cast(Cast(h, to=f32), to=f16)", "skip-widening"),
        ("Cast(Cast(h, to=f32), to=f64)", "skip-widening"),
        ("Add(Add(n, 2), 3)", "const-add"),
        ("ReduceSum(ReduceSum(n, axes=[0]))", "join-sums"),
    ],
)
def test_an_exact_rule_is_on_and_keeps_every_bit(expression, rule):
    trace = simplified(expression)
    assert (rules_applied(trace), trace.problems) == ([rule], [])
    special = np.resize([0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 3e38, 0.1, -7.3], (4, 4)).astype(np.float32)
    before, after = (run(trace.graph_at(step), inputs={"x": special}) for step in (0, "last"))
    assert_results(after, before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("expression", "rule"),
    [
        ("Div(x, 3.0)", "div-constant"),
        ("Div(x, Sqrt(y))", "div-sqrt"),
        ("Square(Sqrt(y))", "square-of-sqrt"),
        ("Add(3.0, Add(x, 2.0))", "const-add"),
        ("ReduceSum(ReduceSum(x, axes=[1]), axes=[0])", "join-sums"),
    ],
)
def test_a_rule_that_rounds_differently_waits_for_fast_math(expression, rule):
    careful, fast = simplified(expression), simplified(expression, fast_math=True)
    assert (rules_applied(careful), guards_refusing(careful)) == ([], ["keeps-bits"])
    assert rules_applied(fast) == [rule]
    assert_sound(fast)


@pytest.mark.parametrize(
    "expression",
    [
        "Sub(0.0, x)",
        "Sub(x, -0.0)",
        "Sub(x, Const([0.0, -0.0, 0.0, 0.0]))",
        "Div(n, 4)",
        "Div(x, 0.0)",
        "Div(h, 32768.0)",
        "Cast(Cast(x, to=f16), to=f32)",
        "Cast(Cast(n, to=f32), to=i32)",
        "Add(Add(x, 3e38), 3e38)",
        "Sub(ReduceSum(x), Const([0.0, 0.0]))",
    ],
)
def test_look_alikes_stay_even_with_fast_math(expression):
    assert rules_applied(simplified(expression, fast_math=True)) == []


@pytest.mark.parametrize(("inner", "outer"), list(itertools.product([True, False], repeat=2)))
@pytest.mark.parametrize("axes", [([0], [1]), ([1], [-1]), ([0, 2], [0]), ([2], None)])
def test_joined_sums_keep_their_shape_and_value(axes, inner, outer):
    first = f"ReduceSum(x, axes={axes[0]}, keepdims={inner})"
    text = f"x: i32[2, 3, 4] = Input()\nOutput(ReduceSum({first}, axes={axes[1]}, keepdims={outer}))"
    trace = trace_of(text)
    assert len(nodes_of(trace, "ReduceSum")) == 1
    assert_sound(trace)


@pytest.mark.parametrize(("perm", "left"), [([0, 2, 1], 0), ([1, 0, 2], 2)])
@pytest.mark.parametrize("flag", [False, True])
def test_only_a_swap_of_the_last_axes_moves_into_a_matmul(perm, left, flag, device):
    operands = ", ".join(f"Transpose({name}, perm={perm})" for name in "ab")
    text = f"a: f32[3, 3, 3] = Input()\nb: f32[3, 3, 3] = Input()\nOutput(MatMul({operands}, transpose_b={flag}))"
    trace = trace_of(text)
    assert (len(nodes_of(trace, "Transpose")), trace.problems) == (left, [])
    assert_results(run(trace.graph_at(), device), run(trace.graph))


def test_what_expansion_repeats_is_merged_unless_cse_is_off():
    text = f"{INPUTS}Output(Add(Softmax(x), LogSoftmax(x)))"
    assert len(nodes_of(trace_of(text, without=["cse"]), "ReduceMax")) == 2
    trace = trace_of(text)
    assert len(nodes_of(trace, "ReduceMax")) == 1
    assert_sound(trace)


def test_the_earlier_simplifier_runs_again_only_if_it_is_on():
    text = f"{INPUTS}Output(Tanh(Mul(x, Neg(Neg(Const(1.0))))))"
    assert rules_applied(trace_of(text, "arithmetic-simplify", PASS)) == ["double-negation", "mul-one"]
    assert rules_applied(trace_of(text, PASS)) == ["double-negation"]


def test_a_site_that_was_declined_earlier_is_not_listed_again():
    assert guards_refusing(trace_of(f"{INPUTS}Output(Mul(x, 0.0))")) == ["finite-operand"]


def test_fused_adam_stays_as_it_is_under_fast_math():
    trace = trace_of(adam(g="f32[3] = Input()", lr="Const(1.0)"), fast_math=True)
    assert (rules_applied(trace)[0], len(trace.record_of(PASS).steps)) == ("adam", 0)


def test_the_two_arithmetic_simplifiers_reach_a_fixed_point():
    text = f"{INPUTS}Output(Add(n, Mul(n, Add(Mul(n, 0), 0))))"
    trace = trace_of(text, "arithmetic-simplify", "arithmetic-simplify-2")
    assert trace.passes[-1].ops == {}
    assert_sound(trace)


def apply_momentum(gradient="ZerosLike(Load(w, u))", outputs="r"):
    return f"""
        w: f32[2] = Parameter([1, 2])
        acc: f32[2] = Parameter([0, 0])
        u = UpdateState(Token(), Assign(w, Const([3.0, 4.0]), Token()))
        r = ApplyMomentum(w, acc, Const(0.1), {gradient}, Const(0.9), u)
        after = UpdateState(u, r)
        Output({outputs})
    """


@pytest.mark.parametrize(
    "outputs", ["r", "after", "Neg(Load(w, after))", "UpdateState(after, AssignAdd(w, 1.0, after))"]
)
def test_apply_momentum_with_no_gradient_goes_under_fast_math(outputs):
    text = apply_momentum(outputs=outputs)
    assert guards_refusing(trace_of(text, "arithmetic-simplify")) == ["zero-accumulator"]
    trace = trace_of(text, fast_math=True)
    assert "momentum-zero" in rules_applied(trace)
    assert trace.problems == []
    before, after = run(trace.graph), run(trace.graph_at())
    assert_results({"state/acc": np.zeros(2)} | after, before)


def test_apply_momentum_with_a_gradient_stays():
    assert rules_applied(trace_of(apply_momentum("Load(w, u)"), "arithmetic-simplify", fast_math=True)) == []
