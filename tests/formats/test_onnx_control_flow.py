"""If, Loop and local functions, against onnxruntime."""

import numpy as np
import pytest

from gkviewer.api import GkError, load, optimize
from tests.support import assert_results, rules_applied, run
from tests.support_onnx import assert_agrees, model_of, saved

X = np.float32([1, -2, 3])


def loop(body, outputs="float[?] y", call="y = Loop(n, c, x)", gives="float[?] w", go="go = Identity(on)"):
    return f"""g (int64 n, bool c, float[k] x) => ({outputs}) {{
        outer = Neg(x)
        {call} <body = b (int64 i, bool on, float[?] v) => (bool go, {gives}) {{ {go} {body} }}>
    }}"""


BELOW_TWO = "two = Constant<value_int = 2>() go = Less(i, two)"
LOOPS = {
    "captures": loop("t = Mul(v, outer) w = Add(t, x)"),
    "stops itself": loop("w = Add(v, v)", go=BELOW_TWO),
    "no count": loop("w = Add(v, v)", call='y = Loop("", c, x)', go=BELOW_TWO),
    "no condition": loop("w = Add(v, v)", call='y = Loop(n, "", x)'),
    "no condition but the body's": loop("w = Add(v, v)", call='y = Loop(n, "", x)', go=BELOW_TWO),
    "hands on": loop("w = Identity(outer)"),
    "grows": loop("w = Concat<axis = 0>(v, x)"),
    "measures what grows": loop(
        "w = Concat<axis = 0>(v, x) s = Size(v)",
        "float[?] y, int64[?] z",
        "y, z = Loop(n, c, x)",
        "float[?] w, int64 s",
    ),
    "collects": loop(
        "w = Add(v, outer) s = Constant<value_floats = [1.0, 2.0]>()",
        "float[?] y, float[?, 2] z",
        "y, z = Loop(n, c, x)",
        "float[?] w, float[2] s",
    ),
    "slices by its counter": loop(
        "z = Constant<value_ints = [0]>() end = Unsqueeze(i, z) t = Slice(x, z, end) w = Concat<axis = 0>(t, v)"
    ),
    "nested": loop("""w = Loop(i, c, v) <body = inner (int64 j, bool on2, float[?] p) => (bool go2, float[?] q) {
        go2 = Identity(on2) r = Add(p, outer) q = Concat<axis = 0>(r) }>"""),
    "nested and growing": loop("""w = Loop(i, c, v) <
        body = inner (int64 j, bool on2, float[?] p) => (bool go2, float[?] q) {
        go2 = Identity(on2) q = Concat<axis = 0>(p, outer) }>"""),
    "branches": loop("""one = Constant<value_int = 1>() late = Greater(i, one)
        w = If(late) <then_branch = t () => (float[?] a) { a = Mul(v, outer) },
                      else_branch = e () => (float[?] a) { a = Sub(v, x) }>"""),
}


@pytest.mark.parametrize(("turns", "condition"), [(4, True), (0, True), (4, False)])
@pytest.mark.parametrize("case", LOOPS)
def test_a_loop(case, turns, condition, tmp_path):
    assert_agrees(saved(LOOPS[case], tmp_path), {"n": turns, "c": condition, "x": X})


def test_a_loop_with_a_branch_on_each_device(device, tmp_path):
    assert_agrees(saved(LOOPS["branches"], tmp_path), {"n": 4, "c": True, "x": X}, device)


@pytest.mark.parametrize(
    ("case", "carried"), [("captures", "f32[k]"), ("grows", "f32[?]"), ("nested and growing", "f32[?]")]
)
def test_a_carried_value_keeps_its_sizes_only_if_the_body_does(case, carried, tmp_path):
    assert {str(node.type) for node in load(saved(LOOPS[case], tmp_path)) if node.name in ("v", "p")} == {carried}


def test_a_loop_that_nothing_needs_is_left_out(device, tmp_path):
    text = loop("w = Add(v, outer)", call="y = Exp(x) unused = Loop(n, c, x)")
    assert_agrees(saved(text, tmp_path), {"n": 2, "c": True, "x": X}, device)


def test_a_carried_value_can_change_its_rank(tmp_path):
    text = loop("zero = Constant<value_ints = [0]>() w = Unsqueeze(v, zero)")
    assert_agrees(saved(text, tmp_path), {"n": 2, "c": True, "x": X}, expected={"out/y": X[None, None]})


def test_a_counter_and_a_condition_can_have_one_axis(tmp_path):
    text = """g (int64[1] n, bool[1] c) => (int64[?, 1] y, bool[?, 1] z) {
        y, z = Loop(n, c) <body = b (int64[1] i, bool[1] on) => (bool[1] go, int64[1] s, bool[1] t) {
            go = Identity(on) s = Add(i, i) t = Not(on) }> }"""
    assert_agrees(saved(text, tmp_path), {"n": [3], "c": [True]})


def test_each_turn_draws_afresh_and_every_step_draws_the_same(device, tmp_path):
    body = "r = RandomUniformLike(v) s = Add(r, r) w = Identity(v)"
    text = loop(body, "float[?] y, float[?, ?] z", "y, z = Loop(n, c, x)", "float[?] w, float[?] s")
    trace, inputs = optimize(load(saved(text, tmp_path)), dims={"k": 3}), {"n": 5, "c": True, "x": X}
    first = run(trace.graph, "numpy", inputs)
    assert len(np.unique(first["out/z"])) == 15
    assert_results(run(trace.graph_at(), device, inputs), first)


BRANCHES = """g (bool c, bool d, float[k] x) => (float[?] y, float[?] z) {
    outer = Neg(x)
    known = Constant<value = bool {0}>()
    y, z = If(CONDITION) <
        then_branch = t () => (float[?] a, float[?] b) { a = Concat<axis = 0>(x, outer) b = Identity(x) },
        else_branch = e () => (float[?] a, float[?] b) <float[1] own = {5}> {
            a = If(d) <then_branch = tt () => (float[?] p) { p = Mul(outer, own) },
                       else_branch = ee () => (float[?] p) { p = Constant<value_floats = [7.0]>() }>
            b = Exp(a) }>
}"""


@pytest.mark.parametrize(("c", "d"), [(True, True), (False, True), (False, False)])
@pytest.mark.parametrize("condition", ["c", "known"])
def test_nested_branches(condition, c, d, tmp_path):
    path = saved(BRANCHES.replace("CONDITION", condition), tmp_path)
    assert_agrees(path, {"c": c, "d": d, "x": X})
    assert rules_applied(optimize(load(path))).count("take-branch") == (condition == "known")


SQUEEZE_IF_ONE = """g (float[2, k] x) => (float y) {
    one = Constant<value_ints = [1]>() width = Shape<start = 1>(x) narrow = Equal(width, one)
    t = If(narrow) <then_branch = t () => (float[2] a) { s = Squeeze(x, one) a = Neg(s) },
                    else_branch = e () => (float[2, k] a) { a = Identity(x) }>
    y = ReduceSum<keepdims = 0>(t)
}"""


@pytest.mark.parametrize("stated", ["k", "size"])
@pytest.mark.parametrize("width", [1, 3])
def test_a_branch_need_not_fit_the_sizes_that_do_not_take_it(width, stated, tmp_path):
    text = SQUEEZE_IF_ONE.replace(", k]", ", k]" if stated == "k" else f", {width}]")
    x = np.ones((2, width), np.float32)
    assert_agrees(saved(text, tmp_path), {"x": x}, expected={"out/y": x.sum() * (-1 if width == 1 else 1)})


def test_but_it_is_named_if_it_is_taken(tmp_path):
    graph = load(saved(SQUEEZE_IF_ONE.replace("Equal", "Greater"), tmp_path))
    with pytest.raises(GkError, match="the Squeeze s is not supported"):
        run(graph, inputs={"x": np.ones((2, 3))})


FUNCTIONS = (
    "Leak <alpha: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @alpha>(a) }",
    "Bare <alpha> (a) => (b) { b = LeakyRelu<alpha: float = @alpha>(a) }",
    "Twice <slope> (a) => (b, c) { b = my.Leak<alpha: float = @slope>(a) c = my.Leak(b) }",
    "Bound (a, low, high) => (b) { b = Clip(a, low, high) }",
    "Scale <by> (a) => (b) { k = Constant<value_float: float = @by>() b = Mul(a, k) }",
    """Pick <slope> (c, a) => (b) { b = If(c) <
        then_branch = t () => (float[?] p) { p = LeakyRelu<alpha: float = @slope>(a) },
        else_branch = e () => (float[?] p) { p = my.Leak(a) }> }""",
)


@pytest.mark.parametrize(
    "body",
    [
        "t = my.Leak(x) y = my.Leak<alpha = 0.25>(t)",
        "y = my.Bare(x)",
        "t, u = my.Twice<slope = 3.0>(x) y = Add(t, u)",
        'k = Constant<value_float = 2.0>() t = my.Bound(x, "", k) u = my.Bound(x, k) y = Sub(t, u)',
        "t = my.Scale<by = 2.0>(x) y = my.Scale<by = 3.0>(t)",
        "d = Not(c) t = my.Pick<slope = 4.0>(c, x) y = my.Pick<slope = 5.0>(d, t)",
        """y = If(c) <then_branch = t () => (float[?] a) { a, b = my.Twice<slope = 2.0>(x) },
                      else_branch = e () => (float[?] a) { a = my.Leak(x) }>""",
    ],
)
def test_local_functions(body, tmp_path):
    path = saved(model_of(f"g (bool c, float[k] x) => (float[?] y) {{ {body} }}", *FUNCTIONS), tmp_path)
    assert_agrees(path, {"c": True, "x": X})
    assert "Call" not in {node.op for node in optimize(load(path)).graph_at()}


def test_bodies_whose_titles_could_collide_stay_apart(tmp_path):
    calls = "g (float[3] x) => (float[3] y) { t = my.F(x) u = my.F(t) y = my.G(u) }"
    model = model_of(calls, "F (a) => (b) { b = Add(a, a) }", "G (a) => (b) { b = Neg(a) }")
    model.functions[1].name = model.graph.node[2].op_type = "F#2"
    assert_agrees(saved(model, tmp_path), {"x": X}, expected={"out/y": -4 * X})
