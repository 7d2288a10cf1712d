"""expand, cluster and split."""

from collections import defaultdict

import pytest

from gkviewer.ops.operator import Kind, operator_of
from gkviewer.runtime.lowering import lower
from gkviewer.support.errors import GkError
from tests.support import assert_sound, compared, guards_refusing, rules_applied, trace_of

X = "x: f32[8, 8] = Input()\n"


def kernels_of(graph):
    """Each kernel's operators, as one string."""
    members = defaultdict(list)
    for node in graph.order():
        if operator_of(node).computes:
            members[node.kernel or node.id].append(node.op)
    return sorted(" ".join(sorted(ops)) for ops in members.values())


def test_an_expansion_is_one_kernel_named_after_its_operator():
    trace = trace_of(f"{X}Output(Softmax(x))", "expand")
    graph = trace.graph_at()
    assert kernels_of(graph) == ["Div Exp ReduceMax ReduceSum Sub"]
    assert graph.of_op("Exp")[0].kernel.startswith("Softmax")
    assert all(operator_of(node).kind is not Kind.COMPOSITE for node in graph)
    assert_sound(trace)


@pytest.mark.parametrize(
    ("result", "kernels"),
    [
        ("Exp(Reshape(Neg(x), shape=[64]))", ["Exp Neg"]),
        ("Exp(x), Neg(x)", ["Exp", "Neg"]),
        ("ReLU(Neg(MatMul(Abs(Exp(x)), x)))", ["Abs Exp", "MatMul", "Neg ReLU"]),
    ],
)
def test_connected_operators_fuse_but_not_through_a_product(result, kernels):
    trace = trace_of(f"{X}Output({result})")
    assert kernels_of(trace.graph_at("split")) == kernels
    assert_sound(trace)


@pytest.mark.parametrize("detour", ["MatMul(a, a)", "Opaque(a, file_op='Unknown')"])
def test_a_kernel_that_would_wait_for_itself_is_declined(detour):
    trace = trace_of(f"{X}a = Exp(x)\nb: f32[8, 8] = {detour}\nOutput(Neg(Add(a, b)))", without=["insert-pad"])
    assert kernels_of(trace.graph_at("split")) == ["Add Neg", "Exp", detour[:6]]
    assert (guards_refusing(trace), trace.problems) == (["no-cycle"], [])


def test_a_new_kernel_never_takes_a_label_that_the_file_uses():
    text = X + "a = Exp(x, kernel={!r})\nOutput(Abs(Neg(MatMul(a, a))))"
    label = trace_of(text.format("other")).graph_at().of_op("Abs")[0].kernel
    trace = trace_of(text.format(label))
    assert (kernels_of(trace.graph_at()), trace.problems) == (["Abs MatMul Neg", "Exp"], [])


def test_a_cluster_is_cut_where_one_loop_cannot_serve_and_the_step_says_why():
    trace = trace_of(f"{X}Output(ReduceSum(Exp(ReduceMax(Neg(x), axes=[1]))))")
    assert [len(kernels_of(trace.graph_at(step))) for step in ("cluster", "split")] == [1, 2]
    assert "reduces 8 × 8 elements" in trace.steps[-1].note
    assert len(lower(trace.graph_at()).launches) == 2
    assert_sound(trace)


def test_a_cut_waits_until_sizes_are_known():
    text = "x: f32[n, 8] = Input()\nOutput(ReduceSum(Exp(ReduceMax(x, axes=[1]))))"
    assert guards_refusing(trace_of(text)) == ["known-sizes"]
    assert_sound(trace_of(text))
    assert trace_of(text, dims={"n": 5}).steps[-1].rule.name == "cut-kernel"


@pytest.mark.parametrize("guard", ["no-cycle", "known-sizes"])
def test_a_guard_that_cannot_be_switched_off_says_so(guard):
    with pytest.raises(GkError, match=f"{guard} cannot be switched off, since"):
        trace_of(f"{X}Output(x)", unguard=[guard])


def launches_of(text):
    trace = trace_of(text)
    assert trace.problems == []
    return trace, lower(trace.graph_at()).launches


def test_a_few_long_rows_are_cut_for_speed_and_many_are_not():
    few, many = (launches_of(f"x: f32[{rows}, 1000000] = Input()\nOutput(Softmax(x))") for rows in (2, 512))
    assert (len(few[1]) > 1, len(many[1])) == (True, 1)
    assert any("one kernel would take an estimated" in step.note for step in few[0].steps)


def test_costly_work_is_not_repeated_for_each_use_of_a_broadcast():
    text = "x: f32[4096, 4096] = Input()\nb: f32[4096] = Input()\nOutput(Add(x, {}))"
    cheap, costly = (launches_of(text.format(call))[1] for call in ("Neg(b)", "Pow(Erf(Pow(Tanh(b), b)), b)"))
    assert (len(cheap), len(costly)) == (1, 2)


def test_two_reductions_of_one_input_read_it_once():
    _, launches = launches_of("""
        x: f32[4096, 4096] = Input()
        spread = Sub(ReduceMax(x, axes=[1]), ReduceMin(x, axes=[1]))
        Output(ReduceSum(spread))
    """)
    assert sum(launch.bytes_moved for launch in launches) < 1.01 * 4 * 4096**2


CENTRED = """
    x: f16[{}, 64] = Input()
    wide = Reshape(Cast(x, to=f32), shape=[-1, 64])
    y = Cast(Sub(wide, ReduceMean(wide, axes=[0])), to=f16)
    Output(y)
"""


def test_a_cheap_producer_is_computed_again_where_that_saves_a_round_trip(device):
    trace, launches = launches_of(CENTRED.format(8192))
    assert "recompute-producer" in rules_applied(trace)
    assert sum(launch.bytes_moved for launch in launches) < 1.05 * 3 * 2 * 8192 * 64
    copies = [node for node in trace.graph_at() if node.op == "Cast" and node.attrs["to"] == "f32"]
    assert len({node.kernel for node in copies}) == 2
    assert compared(trace, device).verdict != "different"


@pytest.mark.parametrize("source", ["Uniform(Cast(x, to=i64))", "Cast(Load(p, u), to=f32)"])
def test_neither_a_random_value_nor_a_read_of_state_is_computed_again(source):
    trace, _ = launches_of(f"""
        x: i8[8192, 64] = Input()
        p: f16[8192, 64] = Parameter()
        u = Token()
        wide = {source}
        y = Sub(wide, ReduceMean(wide, axes=[0]))
        Output(y, Assign(p, Cast(y, to=f16), UpdateState(u, y)))
    """)
    assert "recompute-producer" not in rules_applied(trace)
