import numpy as np
import pytest

from gkviewer.api import load, optimize
from gkviewer.support.errors import GkError
from gkviewer.workspace.examples import resource
from tests.support import (
    assert_results,
    assert_sound,
    compared,
    gk_text,
    guards_refusing,
    nodes_of,
    rules_applied,
    run,
    trace_of,
)

LITERAL = {
    "x": "f32[] = Input()",
    "w": "f32[] = Input()",
    "p": "f32[] = Parameter(10)",
    "half": "Const(0.5)",
    "reduced": "AllReduce(x)",
    "mul": "Mul(reduced, half)",
    "z": "Abs(w)",
    "y": "AddN(MakeTuple(mul, z), broadcast=False)",
}
INPUTS = {"x": 1, "x@1": 3, "w": 10}


def adjusted(outputs="y", ranks=2, replicated="w", unguard=(), **changes):
    text = gk_text(LITERAL | changes, outputs)
    return trace_of(text, "adjust-allreduce-mul-add", ranks=ranks, replicated=replicated, unguard=unguard)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"y": "AddN(MakeTuple(z, mul))"},
        {"mul": "Mul(half, reduced)"},
        {"y": "Add(z, mul)"},
        {"z": "Load(p, Token())"},
    ],
)
def test_each_form_gives_the_vector_on_both_ranks(changes, device):
    trace = adjusted(**changes)
    assert (rules_applied(trace), trace.problems) == (["allreduce-mul-add"], [])
    graph = trace.graph_at()
    (reduced,) = nodes_of(trace, "AllReduce")
    assert (graph[reduced.inputs[0]].op[:3], graph[graph.output.inputs[0]].op) == ("Add", "Mul")
    for step in (0, 1):
        assert_results(run(trace.graph_at(step), device, INPUTS), {"out/y": 12, "out/y@1": 12})


@pytest.mark.parametrize(("op", "wanted"), [("sum", 9), ("max", 4), ("min", 2), ("prod", 24)])
def test_ranks_have_their_own_inputs_and_parameters(op, wanted):
    text = f"""
        x: i32[] = Input()
        p: i32[] = Parameter(100)
        y = Depend(AllReduce(x, op="{op}", ranks=3), AssignAdd(p, x, Token()))
        Output(y)
    """
    results = run(trace_of(text).graph_at(), inputs={"x": 2, "x@1": 3, "x@2": 4})
    outputs = dict.fromkeys(["out/y", "out/y@1", "out/y@2"], wanted)
    assert_results(results, outputs | {"state/p": 102, "state/p@1": 103, "state/p@2": 104})


def test_the_option_overrides_the_files_ranks_which_override_one():
    sizes = [
        len(run(adjusted(ranks=ranks, reduced=call).graph))
        for ranks, call in ((4, "AllReduce(x, ranks=2)"), (None, "AllReduce(x, ranks=2)"), (None, "AllReduce(x)"))
    ]
    assert sizes == [4, 2, 1]


@pytest.mark.parametrize(
    ("guard", "changes"),
    [
        ("scale-is-inverse-world", {"ranks": 4}),
        ("scale-is-inverse-world", {"half": "f32[] = Parameter(0.5)"}),
        ("addend-replicated", {"replicated": ()}),
        ("addend-replicated", {"z": "RandomUniform(w, seed=1)"}),
        ("addend-replicated", {"z": "Load(p, UpdateState(Token(), Assign(p, x, Token())))"}),
        ("addend-dtype", {"z": "Cast(w, to=f64)"}),
    ],
)
def test_an_unsafe_form_is_declined_by_name(guard, changes):
    trace = adjusted(**changes)
    assert (rules_applied(trace), guards_refusing(trace)) == ([], [guard])


def test_a_reduction_that_is_read_elsewhere_or_only_waited_for_stays_right():
    for outputs, left in (("y, reduced", 2), ("Depend(y, reduced)", 1)):
        trace = adjusted(outputs)
        assert len(nodes_of(trace, "AllReduce")) == left
        assert_sound(trace)


@pytest.mark.parametrize("changes", [{"mul": "Mul(reduced, AllReduce(w))"}, {"z": "Mul(AllReduce(w), half)"}])
def test_two_reductions_are_no_match(changes):
    trace = adjusted(unguard=["scale-is-inverse-world", "addend-replicated"], **changes)
    assert (rules_applied(trace), guards_refusing(trace)) == ([], [])


def test_an_fp16_overflow_is_declined_for_a_constant_and_otherwise_named_by_compare():
    half = {"x": "f16[] = Input()", "w": "f16[] = Input()", "half": "f16[] = Const(0.5)"}
    assert guards_refusing(adjusted(**half, z="f16[] = Const(40000)")) == ["fits-fp16"]
    trace = adjusted(**half)
    comparison = compared(trace, inputs=INPUTS | {"w": 40000})
    (reduced,) = nodes_of(trace, "AllReduce")
    assert (comparison.verdict, [value.name for value in comparison.narrowed]) == ("different", [reduced.shown_name])


def test_a_real_export_needs_its_ranks_and_its_weight_declared():
    graph = load(resource("examples/allreduce.mindir"))
    traces = [optimize(graph, **options) for options in ({}, {"ranks": 8}, {"ranks": 8, "replicated": ["weight"]})]
    assert [guards_refusing(trace) for trace in traces] == [["scale-is-inverse-world"], ["addend-replicated"], []]
    *grads, weight = np.random.default_rng(0).normal(size=(9, 6, 9)).astype(np.float32)
    inputs = {"weight": weight} | {f"grad@{rank}".removesuffix("@0"): grad for rank, grad in enumerate(grads)}
    results = run(traces[-1].graph_at(), inputs=inputs)
    np.testing.assert_allclose(results["out/0@5"], np.mean(grads, 0) + 0.01 * weight, 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: adjusted(ranks=5000), "1 to 1,024 ranks"),
        (lambda: adjusted(replicated="v"), "there is no input 'v'"),
        (lambda: run(adjusted().graph, inputs={"w@1": 1}), "w is equal on all ranks"),
        (lambda: run(adjusted(reduced='AllReduce(x, op="mean")').graph), "not by 'mean'"),
    ],
)
def test_bad_ranks_get_one_clear_error(attempt, message):
    with pytest.raises(GkError, match=message):
        attempt()
