import json
from dataclasses import replace

import pytest

from gkviewer.comparison.compare import compare_graphs
from gkviewer.runtime.config import RunConfig
from gkviewer.runtime.timing import Timing
from gkviewer.support.errors import GkError
from tests.support import graph_of, trace_of
from tests.support_random import RandomGraph

X = "x: f32[n, 64] = Input()\np: f32[] = Parameter(1)\nu = Token()\n"


def compared(before, after, **options):
    return compare_graphs(graph_of(X + before), graph_of(X + after), RunConfig("numpy", **options), timed=False)


@pytest.mark.parametrize(
    ("after", "verdict"),
    [("Mul(Mul(x, 0.1), 0.3)", "identical"), ("Mul(x, 0.03)", "rounding"), ("Mul(x, 0.03001)", "different")],
)
def test_rounding_is_told_from_a_miscompile(after, verdict):
    assert compared("Output(Mul(0.3, Mul(0.1, x)))", f"Output({after})").verdict == verdict


@pytest.mark.parametrize(("value", "verdict"), [(1, "identical"), (7, "different")])
def test_a_write_that_one_side_lacks_is_compared_with_the_first_value(value, verdict):
    comparison = compared(f"Output(x, UpdateState(u, Assign(p, {value}, u)))", "Output(x, u)")
    assert {output.name: output.verdict for output in comparison.outputs} == {"out/x": "identical", "state/p": verdict}


def test_results_that_share_a_name_are_all_compared():
    before, after = (f"Output({first}, x, names=['y', 'y'])" for first in ("x", "Neg(x)"))
    assert [output.verdict for output in compared(before, after).outputs] == ["different", "identical"]


def test_a_step_that_is_invalid_is_different_and_is_not_run():
    text = "x: f32[3] = Input()\nc: f32[2, 3] = Const(0)\nOutput(ReduceSum(Add(x, c), axes=[1]))"
    trace = trace_of(text, unguard=["keeps-shape"])
    comparison = compare_graphs(trace.graph, trace.graph_at(), RunConfig("numpy"))
    assert (comparison.verdict, comparison.speed_text) == ("different", "not timed")
    assert "has axis 1, but the rank is 1" in comparison.problems[0]


@pytest.mark.parametrize("seed", range(20))
def test_a_sound_pipeline_never_reads_different(seed):
    trace = trace_of(RandomGraph(seed).text)
    assert compare_graphs(trace.graph, trace.graph_at(), RunConfig("numpy"), timed=False).verdict != "different"


def test_a_timed_comparison_names_its_device_and_what_it_made_up(device):
    trace = trace_of(f"{X}Output(UpdateState(u, AssignAdd(p, ReduceSum(Exp(x)), u)))")
    report = json.loads(json.dumps(compare_graphs(trace.graph, trace.graph_at(), RunConfig(device)).as_json()))
    assert report["device"] == device
    assert report["verdict"] != "different"
    assert (report["made_up"], report["picked_sizes"]) == (["x"], {"n": 8})
    assert [report[side]["kernels"] for side in ("before", "after")] == [3, 1]
    assert all(isinstance(report[side]["time_us"], float) for side in ("before", "after"))


@pytest.mark.parametrize(
    ("after", "text"),
    [
        ((49, 50, 51), "100 µs → 50 µs, 2.00× as fast"),
        ((399, 400, 401), "100 µs → 400 µs, 4.00× as slow"),
        ((60, 80, 120), "100 µs → 80 µs, no measurable difference"),
        ((98, 98, 98), "100 µs → 98 µs, no measurable difference"),
    ],
)
def test_a_speed_up_is_claimed_only_where_the_spreads_are_apart(after, text):
    plain = compared("Output(x)", "Output(x)")
    before, after = (replace(plain.before, timing=Timing(samples)) for samples in ((99, 100, 101), after))
    assert replace(plain, before=before, after=after).speed_text == text


EDGES = "".join(f"{name}: f16[256, 256] = Input()\n" for name in "xgb")


@pytest.mark.parametrize("result", ["Greater(y, 0.0)", "Cast(Mul(y, 8.0), to=i32)"])
def test_values_on_an_edge_may_tip_but_a_miscompile_is_still_caught(result, device):
    text = f"{EDGES}y = Add(Mul(x, g), b)\nOutput({result})"
    trace = trace_of(text)
    sound = compare_graphs(trace.graph, trace.graph_at(), RunConfig(device), timed=False)
    assert sound.verdict == ("rounding" if sound.device_fuses else "identical")
    assert sound.outputs[0].note.endswith("were on an edge") == sound.device_fuses
    wrong = trace_of(text.replace("g), b)", "g), Mul(b, 1.25))")).graph_at()
    assert compare_graphs(trace.graph, wrong, RunConfig(device), timed=False).verdict == "different"


def test_results_that_are_all_nan_are_said_to_prove_little():
    comparison = compared(*["Output(Log(Sub(Neg(Abs(x)), 1)))"] * 2)
    assert (comparison.verdict, comparison.outputs[0].note) == ("identical", "512 of 512 values are not finite")
    assert any("proves little" in note for note in comparison.notes)


def test_an_unknown_operator_is_refused_by_name():
    with pytest.raises(GkError, match="no implementation of Conv2D"):
        compared("Output(Opaque(x, file_op='Conv2D'))", "Output(x)")
