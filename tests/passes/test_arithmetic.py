from math import inf, nan

import numpy as np
import pytest

from gkviewer.api import load, optimize
from gkviewer.comparison.compare import compare_graphs
from gkviewer.runtime.config import RunConfig
from tests.support import assert_results, assert_sound, guards_refusing, model, rules_applied, run, trace_of


def simplified(y, x="f32[3]", constant="f32[] = Const(0)", **options):
    text = f"x: {x} = Input()\nc: {constant}\ny = {y}\nOutput(y)"
    return trace_of(text, "arithmetic-simplify", "arithmetic-simplify-2", **options)


@pytest.mark.parametrize("x", ["f32[3]", "f16[2, 3]", "i32[]", "f64[batch, 3]"])
@pytest.mark.parametrize(
    ("y", "rules", "nodes"),
    [
        ("Add(0, x)", ["add-zero"], 0),
        ("Mul(x, 1)", ["mul-one"], 0),
        ("Pow(x, 1)", ["pow-one"], 0),
        ("Identity(x)", ["identity"], 0),
        ("Mul(2, Mul(x, 4))", ["const-mul"], 1),
        ("Mul(-1, Mul(-1, Add(x, 0)))", ["add-zero", "const-mul", "mul-one"], 0),
    ],
)
def test_arithmetic_that_does_nothing_goes(y, rules, nodes, x):
    trace = simplified(y, x)
    assert (rules_applied(trace), trace.steps[-1].nodes) == (rules, nodes)
    assert_sound(trace)


@pytest.mark.parametrize("y", ["Pow(1, x)", "Sub(0, x)", "Add(x, 1)", "Mul(x, Const([1, 1, 2]))"])
def test_arithmetic_that_does_something_stays(y):
    assert rules_applied(simplified(y)) == []


@pytest.mark.parametrize(
    ("guard", "form", "x", "wrong"),
    [
        ("keeps-shape", {"y": "Add(x, c)", "constant": "f32[2, 3] = Const(0)"}, [1, 2, 3], [1, 2, 3]),
        ("keeps-dtype", {"y": "Add(x, c)", "x": "f16[3]"}, [1, 2, 3], [1, 2, 3]),
        ("exact-constant", {"y": "Add(x, 1e-8)"}, [0, 0, 0], [0, 0, 0]),
        ("exact-constant", {"y": "Add(x, nan)"}, [2, 2, 2], [2, 2, 2]),
        ("exact-constant", {"y": "Pow(x, nan)"}, [2, 2, 2], [2, 2, 2]),
        ("exact-constant", {"y": "Mul(x, 1e-8)", "fast_math": True}, [1e8] * 3, [0, 0, 0]),
        ("finite-operand", {"y": "Mul(x, 0)"}, [inf, nan, 1], [0, 0, 0]),
        ("finite-operand", {"y": "Mul(x, ZerosLike(x))"}, [inf, nan, 1], [0, 0, 0]),
        ("fold-in-range", {"y": "Mul(1e30, Mul(1e30, x))"}, [1e-30] * 3, [inf] * 3),
        ("fold-in-range", {"y": "Mul(1e-30, Mul(1e-30, x))"}, [1e30] * 3, [0, 0, 0]),
    ],
)
def test_a_miscompile_is_declined_and_shows_with_its_guard_off(guard, form, x, wrong):
    guarded, unguarded = simplified(**form), simplified(**form, unguard=[guard])
    assert rules_applied(guarded) == []
    assert guard in guards_refusing(guarded)
    assert_results(run(unguarded.graph_at(), inputs={"x": x}), {"out/y": wrong}, atol=0)
    comparison = compare_graphs(unguarded.graph, unguarded.graph_at(), RunConfig("numpy", inputs={"x": x}), timed=False)
    assert comparison.verdict == "different"


@pytest.mark.parametrize(("unguard", "shape"), [([], (2, 3)), (["keeps-shape"], ())])
def test_a_product_with_zero_has_its_shape_repaired(unguard, shape):
    trace = simplified("Mul(x, 0)", "f32[2, 3]", fast_math=True, unguard=unguard)
    assert rules_applied(trace) == ["mul-zero"]
    assert_results(run(trace.graph_at()), {"out/y": np.zeros(shape)})


def test_an_integer_times_zero_needs_no_fast_math():
    assert rules_applied(simplified("Mul(x, 0)", "i32[3]")) == ["mul-zero"]


def test_joined_factors_keep_their_broadcast():
    trace = simplified("Mul(Const([[1], [2], [3]]), Mul(2, x))")
    assert rules_applied(trace) == ["const-mul"]
    assert_results(run(trace.graph_at(), inputs={"x": [1, 1, 1]}), {"out/y": [[2] * 3, [4] * 3, [6] * 3]})


def test_factors_of_another_dtype_are_not_joined():
    assert guards_refusing(simplified("Mul(2.5, Mul(c, x))", constant="i32[] = Const(3)")) == ["same-dtypes"]


def test_constants_that_cannot_be_folded_do_not_swap_places_for_ever():
    y = "Mul(Const([2, 3]), Mul(Const([[4], [5]]), Const([[[6]], [[7]]])))"
    guarded = simplified(y)
    assert (guards_refusing(guarded), guarded.problems) == (["makes-progress"], [])
    assert "keep rewriting" in simplified(y, unguard=["makes-progress"]).problems[0]


@pytest.mark.parametrize("passed_on", ["t", "Reshape(t, shape=[1])", "Depend(t, u)"])
def test_a_copy_does_not_become_an_alias_of_a_parameter_that_is_overwritten(passed_on):
    text = f"""
        p: f32[] = Parameter(1)
        u = Token()
        t = Add(Load(p, u), 0)
        y = Depend({passed_on}, u)
        Output(y, UpdateState(u, Assign(p, 5, UpdateState(u, y))))
    """
    assert guards_refusing(trace_of(text, "arithmetic-simplify")) == ["no-alias-escape"]
    (problem,) = trace_of(text, "arithmetic-simplify", unguard=["no-alias-escape"]).problems
    assert problem.startswith("step 1 (add-zero): output uses p, but nothing orders it before the write")


def test_a_write_survives_when_the_value_that_led_to_it_goes():
    text = "p: i32[] = Parameter(1)\ny = Mul(Assign(p, 5, Token()), 0)\nOutput(y)"
    trace = trace_of(text, "arithmetic-simplify-2")
    assert (rules_applied(trace), trace.problems) == (["mul-zero"], [])
    assert_results(run(trace.graph_at()), {"out/y": 0, "state/p": 5})


DROPS_AN_OPERAND = ["Mul({}, 0)", "ZerosLike({})", "TupleGetItem(LayerNorm(x, {}, 0), index=1)"]


@pytest.mark.parametrize("form", DROPS_AN_OPERAND)
def test_a_read_stays_after_a_write_that_only_a_dropped_operand_led_to(form):
    text = f"""
        x: f32[1] = Input()
        p: f32[1] = Parameter(1)
        u = Token()
        y = Neg(Load(p, UpdateState(u, {form.format("Exp(Assign(p, 5, u))")})))
        Output(y)
    """
    trace = trace_of(text, fast_math=True)
    assert trace.problems == []
    assert_results(run(trace.graph_at()), {"out/y": [-5], "state/p": [5]})


@pytest.mark.parametrize("form", DROPS_AN_OPERAND)
def test_a_read_stays_before_a_write_that_it_led_to_only_as_a_dropped_operand(form):
    text = f"""
        x: f32[1] = Input()
        p: f32[1] = Parameter(1)
        u = Token()
        y = Neg(Load(p, u))
        Output(y, UpdateState(u, Assign(p, {form.format("y")}, u)))
    """
    assert_sound(trace_of(text, fast_math=True))


@pytest.mark.parametrize("x", ["i32[]", "i64[]"])
@pytest.mark.parametrize(
    ("y", "rule"),
    [
        ("ScalarAdd(0, x)", "scalar-add-zero"),
        ("ScalarAdd(x, 0)", "scalar-add-zero"),
        ("ScalarMul(1, x)", "scalar-mul-one"),
        ("ScalarMul(x, 1)", "scalar-mul-one"),
        ("ScalarMul(0, x)", "scalar-mul-zero"),
        ("ScalarMul(x, 0)", "scalar-mul-zero"),
    ],
)
def test_scalar_arithmetic_that_does_nothing_goes(y, rule, x):
    trace = simplified(y, x)
    assert (rules_applied(trace), trace.steps[-1].nodes) == ([rule], 0)
    assert_sound(trace)


@pytest.mark.parametrize("constant", ["i32[] = Const(3)", "f32[3] = Const([3, 4, 5])"])
def test_a_constant_times_ones_is_made_anew_in_the_products_type(constant):
    trace = simplified("Mul(c, Const([[1, 1, 1]]))", constant=constant)
    assert (rules_applied(trace), trace.steps[-1].nodes) == (["mul-one"], 0)
    assert_sound(trace)


@pytest.mark.parametrize(
    ("accumulator", "fast_math", "rules"),
    [("c", False, ["momentum-zero"]), ("Neg(x)", False, []), ("Neg(x)", True, ["momentum-zero"])],
)
def test_momentum_with_no_gradient_goes_if_the_accumulator_is_zero_or_assumed_so(accumulator, fast_math, rules):
    trace = simplified(
        f"Momentum(ZerosLike(x), {accumulator}, x, 0.1)", constant="f32[3] = Const(0)", fast_math=fast_math
    )
    assert (rules_applied(trace), guards_refusing(trace)) == (rules, [] if rules else ["zero-accumulator"])
    assert_sound(trace, {"x": [0, 0, 0]} if fast_math else None)


def test_a_real_export_loses_what_mindspore_left():
    trace = optimize(load(model("arith")), passes=["arithmetic-simplify", "arithmetic-simplify-2"], fast_math=True)
    assert sorted(rules_applied(trace)) == ["identity", *["mul-zero"] * 3, "pow-one"]
    assert_sound(trace)
