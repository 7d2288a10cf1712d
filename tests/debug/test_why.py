import re

import pytest

import gkviewer
from gkviewer import Var, rule
from gkviewer.debug.why import ask_by_name
from gkviewer.graph_diff.trace_builder import TraceBuilder
from gkviewer.ops import Erf, Exp, MatMul
from gkviewer.support.errors import GkError
from gkviewer.workspace.examples import resource
from tests.passes.test_adam_fusion import LITERAL, adam
from tests.support import graph_of, rules_applied, trace_of

GRAPH = """
    x: f32[64, 48] = Input()
    w: f32[48, 48] = Input()
    first = Exp(x)
    product = MatMul(first, w)
    joined = Add(first, product)
    soft = Softmax(joined)
    columns = ReduceSum(soft, axes=[0])
    apart = Neg(w)
    nothing = Mul(apart, 1)
    strange: f32[48] = Opaque(columns, file_op="Strange")
    Output(strange, nothing)
"""


def ask(*names, pass_name=None, text=GRAPH, **options):
    return ask_by_name(trace_of(text, **options), pass_name, names)


@pytest.mark.parametrize(
    ("pair", "guard", "words"),
    [
        (("first", "product"), "fusable", "product, a MatMul, runs as a library call"),
        (("columns", "strange"), "fusable", "strange is not supported"),
        (("first", "joined"), "no-cycle", "product lies between first and joined"),
        (("joined", "first"), "no-cycle", "product lies between first and joined"),
        (("first", "apart"), "connected", "neither kernel reads"),
        (("soft", "columns"), "one-schedule", "ReduceMax reduces 64 × 48 elements, but ReduceSum reduces 48 × 64"),
    ],
)
def test_two_nodes_get_the_reason_that_they_are_apart(pair, guard, words):
    (reason,) = ask(*pair).reasons
    assert (reason.guard, reason.can_be_unguarded) == (guard, False)
    assert words in reason.message


@pytest.mark.parametrize(
    ("pair", "options", "note"),
    [
        (("joined", "soft"), {}, "they are one kernel"),
        (("joined", "soft"), {"without": ["cluster", "epilogue-fusion"]}, "cluster is off"),
        (("nothing", "apart"), {}, "no kernel computes nothing"),
    ],
)
def test_a_pair_that_no_guard_keeps_apart_is_told_what_happened(pair, options, note):
    answer = ask(*pair, **options)
    assert (answer.reasons, answer.notes[-1][: len(note)]) == ([], note)


def test_a_node_gets_the_rules_that_declined_it_and_each_border_of_its_kernel():
    guards = [reason.guard for reason in ask("product").reasons]
    assert guards == ["no-cycle", "fusable", "half-precision-only", "element-for-element"]
    assert {reason.guard for reason in ask("soft").reasons} == {"one-schedule", "element-for-element"}
    assert "step 1 (mul-one) removed nothing" in ask("nothing").notes


def test_a_parameter_stands_for_its_update():
    half = {name: LITERAL[name].replace("f32", "f16") for name in "pmv"}
    assert ask("v", text=adam(**half)).reasons[0].guard == "fp32-only"


def test_asked_about_one_pass_even_a_small_pattern_says_what_it_lacks():
    text = "x: f32[3] = Input()\ny = Pow(x, 2)\nOutput(y)"
    assert ask(text=text).reasons == []
    (reason,) = ask("y", pass_name="arithmetic-simplify", text=text).reasons
    assert (reason.rule.name, reason.guard) == ("pow-one", None)
    assert reason.message == "the pattern has the constant 1 where the graph has the constant 2.0"


def two_updates(**changes):
    first, second = (adam(**each).rpartition("\n")[0] for each in ({}, changes))
    for name in sorted(LITERAL, key=len):
        second = re.sub(rf"\b{name}\b", f"{name}_b", second)
    return f"{first}\n{second}\nOutput(s3, s3_b)"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"st": "Div(new_m, Add(1e-6, Abs(new_v)))"}, "is an Abs, where the pattern has a Sqrt"),
        ({"st": "Div(Tanh(new_m), Add(1e-6, Sqrt(new_v)))"}, "is an extra Tanh"),
        ({"st": "Div(Add(1e-6, Sqrt(new_v)), new_m)"}, "st_b has its operands the other way round"),
        ({"st": "Div(new_m, Add(1e-6, Sqrt(lv)))"}, "v' is new_v_b in one place, but lv_b in another"),
        ({"new_m": "Add(Mul(0.9, lv), Mul(0.1, g))"}, "m is m_b in one place, but "),
        ({"av": "Neg(new_v)"}, "the pattern also needs Assign(v, v'), and there is none"),
        ({"new_v": "Add(Mul(0.999, lv), Mul(0.001, Square(lp)))"}, "g is g_b in one place, but lp_b in another"),
        ({"st": "Div(Tanh(new_m), Add(1e-6, Sqrt(Abs(new_v))))"}, "and that is not the only difference"),
    ],
)
def test_a_near_miss_is_listed_once_beside_a_site_that_succeeded(changes, message):
    trace = trace_of(two_updates(**changes), "adam-fusion")
    (near,) = trace.record_of("adam-fusion").not_applied
    assert (rules_applied(trace), near.guard, near.subject, near.replacement[0].op) == (
        ["adam"],
        None,
        "p_b",
        "FusedAdam",
    )
    assert message in near.message


def test_plain_gradient_descent_is_no_near_miss_of_adam():
    assert ask(text=adam("ap", new_p="Sub(lp, Mul(lr, g))", s1="Token()", am="Token()", av="Token()")).reasons == []


def test_a_users_rule_gets_near_misses_too():
    x = Var("x")

    @rule(Erf(Exp(MatMul(x, x))))
    def three(x):
        return x

    trace = gkviewer.optimize(graph_of("x: f32[2, 2] = Input()\ny = Erf(Abs(MatMul(x, x)))\nOutput(y)"), rules=[three])
    (near,) = trace.record_of("user-rules").near_misses
    assert near.message == "abs_2 is an Abs, where the pattern has an Exp"


@pytest.mark.parametrize(
    ("names", "pass_name", "message"),
    [
        (["prodcut"], None, "did you mean 'product'"),
        ([], "clustre", "did you mean 'cluster'"),
        (["x"] * 3, None, "or two"),
    ],
)
def test_a_bad_question_gets_one_clear_error(names, pass_name, message):
    with pytest.raises(GkError, match=message):
        ask(*names, pass_name=pass_name)


@pytest.mark.parametrize(
    "changes",
    [
        {"new_p": "Sub(lp, Mul(lr, Sign(st)))"},
        {"new_p": "Mul(lr, Tanh(new_m))", "ap": "AssignSub(p, new_p, u)"},
        {"st": "Mul(Tanh(new_m), Rsqrt(Add(new_v, 1e-6)))"},
    ],
)
def test_another_update_of_the_weight_is_a_near_miss_for_its_moments(changes):
    (near,) = trace_of(adam(**changes), "adam-fusion").record_of("adam-fusion").not_applied
    assert (near.guard, {"m'", "v'"} <= set(near.bindings)) == (None, True)


@pytest.mark.parametrize(
    ("example", "pair", "guard"),
    [
        ("odd_matmul_fp16.gk", ("first", "second"), "fusable"),
        ("odd_matmul_fp16.gk", ("first", "hidden"), "element-for-element"),
        ("two_normalisations.gk", ("rows", "y"), "one-schedule"),
    ],
)
def test_nodes_that_only_share_a_neighbour_or_a_part_are_not_called_one_kernel(example, pair, guard):
    answer = ask_by_name(gkviewer.optimize(gkviewer.load(resource(f"examples/{example}"))), None, pair)
    assert [reason.guard for reason in answer.reasons] == [guard]


def test_sites_that_share_their_constants_each_get_their_own_near_miss():
    one = adam(st="Div(new_m, Add(1e-6, Abs(new_v)))", new_m="Add(Mul(b1, lm), Mul(c1, g))").rpartition("\n")[0]
    names = re.compile(rf"\b({'|'.join(LITERAL)})\b")
    sites = [names.sub(rf"\1_{number}", one) for number in range(30)]
    ends = ", ".join(f"s3_{number}" for number in range(30))
    trace = trace_of("\n".join(["b1 = Const(0.9)\nc1 = Const(0.1)", *sites, f"Output({ends})"]), "adam-fusion")
    nears = trace.record_of("adam-fusion").near_misses
    assert {(near.subject, trace.graph[near.culprit].op) for near in nears} == {(f"p_{n}", "Abs") for n in range(30)}


@pytest.mark.parametrize("name", ["cluster", "split"])
def test_another_tools_pass_is_not_taken_for_ours_by_its_name(name):
    def reasons(pass_name):
        builder = TraceBuilder(graph_of(GRAPH))
        builder.add_pass(pass_name, "theirs", graph_of(GRAPH.replace("Mul(apart, 1)", "Abs(apart)")))
        return [reason.message for reason in ask_by_name(builder.trace, None, ["product"]).reasons]

    assert reasons(name) == reasons("theirs")
