"""Rules as users write them, through the public names alone."""

import re

import pytest

from gkviewer import GkError, Var, compare, const, guard, rule
from gkviewer.ops import Abs, Add, Exp, Mul, Neg, ReduceSum, Sub
from tests.support import graph_of, guards_refusing, rules_applied, trace_of

x, y = Var("x"), Var("y")
HEAD = "a: f32[2, 2] = Input()\nb: f32[2, 2] = Input()\n"


def with_rule(result, user_rule, **options):
    return trace_of(f"{HEAD}Output({result})", "cse", rules=[user_rule], **options)


@guard
def is_input(match):
    """x is an input."""
    return None if match["x"].op == "Input" else f"x is a {match['x'].op}"


@rule(Mul(x, const(2)), guards=[is_input])
def double_by_adding(x):
    """x * 2 → x + x"""
    return x + x


def test_a_rule_is_applied_recorded_and_compared():
    trace = with_rule("Mul(2, a)", double_by_adding)
    (step,) = trace.steps
    assert (step.pass_name, step.rule.name, step.rule.about) == ("user-rules", "double-by-adding", "x * 2 → x + x")
    assert (step.rule.pattern, step.rule.guards) == ("x * 2", (("is-input", "x is an input."),))
    assert trace.graph[step.bindings["x"]].name == "a"
    assert compare(trace, device="numpy").verdict == "identical"


def test_a_guard_declines_in_its_own_words_and_can_be_switched_off():
    trace = with_rule("Mul(Neg(a), 2)", double_by_adding)
    assert guards_refusing(trace) == ["is-input"]
    assert [decline.message for record in trace.passes for decline in record.declines] == ["x is a Neg"]
    assert len(with_rule("Mul(Neg(a), 2)", double_by_adding, unguard=["is-input"]).steps) == 1


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        (Sub(x, x), "Sub(a, Depend(a, b))", "Sub(a, b)"),
        (Add(Neg(x), y), "Add(b, Neg(a))", "Add(b, Abs(a))"),
        (Sub(Neg(x), y), "Sub(Neg(a), b)", "Sub(b, Neg(a))"),
        (ReduceSum(x, axes=[0]), "ReduceSum(a, axes=[0])", "ReduceSum(a, axes=[1])"),
        (Mul(x, 0.1), "Mul(a, 0.1)", "Mul(a, 0.2)"),
        (Mul(x, const(0.1)), "Mul(a, 0.1)", "Mul(a, 0.2)"),
        (Mul(x, const()), "Mul(a, 0.2)", "Mul(a, b)"),
    ],
)
def test_what_a_pattern_matches(pattern, matching, other):
    marker = rule(pattern)(lambda x: Exp(x))
    assert [len(with_rule(result, marker).steps) for result in (matching, other)] == [1, 0]


def test_a_wrong_rule_is_caught_by_compare():
    trace = with_rule("Abs(a)", rule(Abs(x))(lambda x: x))
    assert compare(trace, device="numpy").verdict == "different"


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (rule(Neg(x))(lambda x: 1 / 0), "ZeroDivisionError"),
        (rule(Neg(x))(lambda x: None), "must be built from the function's own arguments"),
        (rule(Neg(x))(lambda: Abs(x)), "must be built from the function's own arguments"),
        (rule(Neg(x))(lambda z: z), "'z'"),
        (rule(Neg(x))(lambda x: ReduceSum(x, axes=[5])), "has axis 5"),
        (rule(Neg(x), [guard(lambda match: match["z"])])(lambda x: x), "KeyError"),
        (rule(Neg(x), [guard(lambda match: False)])(lambda x: x), "must return None"),
        (rule(Neg(x), [guard(lambda match: True)])(lambda x: x), "must return None"),
    ],
)
def test_a_rule_that_raises_is_a_recorded_failure_and_changes_nothing(broken, cause):
    trace = trace_of(f"{HEAD}Output(Exp(Neg(a)))", rules=[broken])
    (problem,) = trace.problems
    assert problem.startswith("user-rules stopped: ")
    assert cause in problem
    assert rules_applied(trace) == ["fuse-neighbours"]


@pytest.mark.parametrize("replacement", [lambda x: Neg(x), lambda x: Neg(Neg(Neg(x)))])
def test_a_rule_that_never_ends_is_stopped(replacement):
    trace = with_rule("Neg(a)", rule(Neg(x))(replacement))
    assert "keep rewriting their own results" in trace.problems[0]
    assert trace.graph_at(0).nodes == graph_of(f"{HEAD}Output(Neg(a))").nodes


def test_a_rule_that_breaks_the_types_is_blamed_and_ends_the_trace():
    trace = trace_of(f"{HEAD}Output(MatMul(Neg(a), b))", rules=[rule(Neg(x))(lambda x: ReduceSum(x))])
    assert len(trace.steps) == 1
    assert "needs two matrices" in trace.steps[0].problems[0]


def plain_function(x):
    return x


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: rule(Exp(x), numerics="approx"), "one of exact, rounding, fast-math, lossy, not 'approx'"),
        (lambda: rule("Exp(x)"), "'Exp(x)' is not a pattern"),
        (lambda: rule(Exp), "the operator Exp is not a pattern"),
        (lambda: rule(Exp(1.0)), "an expression with no Var is not a pattern"),
        (lambda: rule([]), "[] is not a pattern"),
        (lambda: rule([Exp(x), 3]), "3 is not a pattern"),
        (lambda: rule(plain_function), "the function plain_function is not a pattern"),
        (lambda: rule(Add(x)), "can never match, since Add takes (x, y): missing a required argument"),
        (lambda: rule(ReduceSum(x, axis=0)), "unexpected keyword argument 'axis'"),
        (lambda: rule(Exp(x), guards=[plain_function]), "the function plain_function is not a guard"),
        (lambda: rule(Exp(x), guards=is_input), "guards must be a list, not the guard is-input"),
        (lambda: rule(Exp(x))(3), "a function that gives the replacement, not of 3"),
        (lambda: guard("is f32"), "a function of the match, not of 'is f32'"),
        (lambda: Var(3), "name must be a string, not 3"),
        (lambda: Var("x", where="Input"), "the condition of x must be a function"),
        (lambda: const("two"), "const takes a number, not 'two'"),
        (lambda: Add(x, "y"), "needs a number, not 'y'"),
        (lambda: with_rule("Exp(a)", plain_function), "the function plain_function is not a rule"),
        (lambda: trace_of(f"{HEAD}Output(a)", rules=3), "3 is not a rule"),
    ],
)
def test_a_bad_argument_is_refused_at_once_with_what_is_wanted(mistake, message):
    with pytest.raises(GkError, match=re.escape(message)):
        mistake()
