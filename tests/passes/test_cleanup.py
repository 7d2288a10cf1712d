"""constant-fold and cse."""

import pytest

from tests.support import assert_results, assert_sound, guards_refusing, rules_applied, run, trace_of

X = "x: f32[2, 2] = Input()\nz: f32[2, 2] = Input()\n"


def test_a_chain_of_constants_becomes_one():
    chain = "ReduceSum(Transpose(Mul(Const([[1, 2], [3, 4]]), Sqrt(4.0)), perm=[1, 0]), axes=[1])"
    trace = trace_of(f"y = {chain}\nOutput(y)", "constant-fold")
    assert [node.op for node in trace.graph_at().order()] == ["Const", "Output"]
    assert_results(run(trace.graph_at()), {"out/y": [8, 12]})


def test_an_operator_with_several_results_is_folded():
    trace = trace_of("y = TupleGetItem(LayerNorm(Const([1, 3]), 1.0, 0.0), index=1)\nOutput(y)", "constant-fold")
    assert trace.steps[-1].nodes == 0
    assert_results(run(trace.graph_at()), {"out/y": [2]})


def test_a_large_result_is_not_folded():
    trace = trace_of("Output(BroadcastTo(1.0, shape=[4096, 4096]))", "constant-fold")
    assert (rules_applied(trace), guards_refusing(trace)) == ([], ["small-fold"])


def test_a_parameter_is_not_a_constant():
    assert rules_applied(trace_of("p: f32[] = Parameter(2)\nOutput(Neg(p))", "constant-fold")) == []


@pytest.mark.parametrize(
    ("call", "dropped"),
    [
        ("Cast(x, to=f32)", True),
        ("Reshape(x, shape=[-1, 2])", True),
        ("Slice(x, starts=[0], ends=[9])", True),
        ("Transpose(x, perm=[0, 1])", True),
        ("Transpose(x, perm=[1, 0])", False),
        ("Cast(Cast(x, to=f16), to=f32)", False),
    ],
)
def test_only_what_changes_nothing_is_dropped(call, dropped):
    assert rules_applied(trace_of(f"{X}Output({call})", "constant-fold")) == ["drop-no-op"] * dropped


@pytest.mark.parametrize(
    ("first", "second", "merges"),
    [
        ("Exp(Add(x, z))", "Exp(Add(z, x))", 2),
        ("Mul(x, 2.0)", "Mul(x, 2.0)", 1),
        ("Sub(x, z)", "Sub(z, x)", 0),
        ("Div(x, 0.0)", "Div(x, -0.0)", 0),
        ("ReduceSum(x, axes=[0])", "ReduceSum(x, axes=[1])", 0),
        ("Opaque(x, file_op='Random')", "Opaque(x, file_op='Random')", 0),
    ],
)
def test_only_equal_values_are_merged(first, second, merges):
    trace = trace_of(f"{X}Output({first}, {second})", "cse")
    assert (len(trace.steps), trace.problems) == (merges, [])


@pytest.mark.parametrize("read", ["Load(p, {})", "Depend(p, {})"])
def test_neither_writes_nor_the_reads_around_them_are_merged(read):
    text = f"""
        p: f32[] = Parameter(1)
        u = Token()
        before = Neg({read.format("u")})
        s = UpdateState(u, before)
        once = UpdateState(s, AssignAdd(p, 1, s))
        twice = UpdateState(once, AssignAdd(p, 1, once))
        after = Neg({read.format("twice")})
        Output(before, after)
    """
    assert trace_of(text, "cse").steps == []
    assert_sound(trace_of(text))
    assert_results(run(trace_of(text).graph_at()), {"out/before": -1, "out/after": -3, "state/p": 3})
