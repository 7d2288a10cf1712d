import pytest

from gkviewer.analysis.verify import verify
from gkviewer.api import optimize
from gkviewer.formats.gk.reader import parse
from gkviewer.formats.gk.writer import to_text
from gkviewer.runtime.lowering import lower
from tests.support import assert_results, assert_sound, gk_text, graph_of, guards_refusing, run, trace_of


def launches(trace):
    graph = trace.graph_at()
    return sorted(" ".join(sorted(graph[id].op for id in launch.nodes)) for launch in lower(graph).launches)


def side_by_side(*calls, types=None):
    inputs = {f"x{n}": f"{(types or {}).get(n, 'f32[1500]')} = Input()" for n in range(len(calls))}
    return gk_text(inputs, ", ".join(call.format(f"x{n}") for n, call in enumerate(calls)))


def test_kernels_of_any_sizes_dtypes_and_schedules_share_a_launch_by_block_size(device):
    calls = ["Neg({})", "Abs({})", "Exp({})", *["ReduceMax({}, axes=[1])"] * 2, *["ReduceMin({}, axes=[0])"] * 2]
    types = {1: "i8[7]", 2: "f16[3, 1001]", 3: "f32[9, 100]", 4: "f32[70, 40]", 5: "f32[40, 130]", 6: "i32[33, 200]"}
    trace = trace_of(side_by_side(*calls, types=types))
    assert launches(trace) == ["Abs Exp Neg ReduceMin ReduceMin", "ReduceMax ReduceMax"]
    assert trace.steps[-1].kernels == 2
    assert_results(run(trace.graph_at(), device), run(trace.graph), 1e-3)


def test_a_launch_holds_500_buffers_and_like_kernels_share_their_code(device):
    trace = trace_of(side_by_side(*["Neg({})"] * 260, types=dict.fromkeys(range(260), "f32[3]")))
    first, second = lower(trace.graph_at()).launches
    assert (len(first.buffers), len(second.buffers), first.cuda.text.count("__noinline__")) == (500, 20, 1)
    assert_results(run(trace.graph_at(), device), run(trace.graph), 0, 0)


def test_kernels_that_wait_for_each_other_do_not_share():
    trace = trace_of("x: f32[4, 4] = Input()\nOutput(Neg(MatMul(Abs(x), Exp(x))))")
    assert launches(trace) == ["Abs Exp", "MatMul", "Neg"]


def test_a_read_and_a_later_write_do_not_share_and_a_racing_read_gets_a_copy(device):
    text = "p: f32[600] = Parameter(1)\nu = Token()\ny = Neg(Load(p, u))\nOutput(y, UpdateState(u, Assign(p, 5, {})))"
    for token, shared in (("UpdateState(u, y)", False), ("u", True)):
        trace = trace_of(text.format(token), "parallel-fusion")
        assert bool(trace.steps) == shared
        assert_results(run(trace.graph_at(), device), {"out/y": [-1] * 600, "state/p": [5] * 600})


def test_a_large_kernel_keeps_its_own_launch():
    text = side_by_side("Neg({})", "Abs({})", "Exp({})", types={0: "f32[4096, 4096]"})
    assert (launches(trace_of(text)), guards_refusing(trace_of(text))) == (["Abs Exp", "Neg"], ["small-kernel"])
    assert launches(trace_of(text, unguard=["small-kernel"])) == ["Abs Exp Neg"]


def test_launches_survive_as_text_and_are_formed_anew_after_a_rewrite():
    saved = to_text(trace_of(side_by_side("Neg({})", "Abs(Mul({}, 1))", "Exp({})"), "parallel-fusion").graph_at())
    assert len(lower(graph_of(saved)).launches) == 2
    again = optimize(graph_of(saved))
    assert launches(again) == ["Abs Exp Neg"]
    assert_sound(again)


@pytest.mark.parametrize(
    ("second", "fault"),
    [('launch="L"', "launch L depends on its own result"), ('kernel="K"', "kernel K is only partly in its launch")],
)
def test_the_verifier_refuses_a_launch_that_could_not_run(second, fault):
    assert verify(parse(f'x: f32[3] = Input()\nOutput(Abs(Neg(x, kernel="K", launch="L"), {second}))')) == [fault]
