"""The verdict on one output, from small graphs whose right answer is known."""

from math import inf, nan

import numpy as np
import pytest

from gkviewer.comparison.compare import compare_graphs
from gkviewer.comparison.rounding import RoundingResult
from gkviewer.comparison.verdict import judge
from gkviewer.runtime.config import RunConfig, Tolerance
from tests.support import graph_of, trace_of

f32 = np.float32


def judged(before, after, tolerance=None):
    """As if rounding explained every change."""
    return judge("y", before, after, before, lambda old, new: RoundingResult(), tolerance)


def compared(inputs, before, after, given=None, seed=0, device="numpy"):
    """`inputs` are declarations with semicolons between. Both graphs get the same node ids, as two steps have."""
    head = "".join(f"{declaration.strip()} = Input()\n" for declaration in inputs.split(";"))
    graphs = (graph_of(f"{head}Output({body})") for body in (before, after))
    return compare_graphs(*graphs, RunConfig(device, inputs=given, seed=seed), timed=False)


@pytest.mark.parametrize(
    ("before", "after", "verdict", "note"),
    [
        (f32([1, nan, inf]), f32([1, nan, inf]), "identical", "2 of 3 values are not finite"),
        (f32([]), f32([]), "identical", "it is empty"),
        (f32([1, nan]), f32([1.0000002, nan]), "rounding", "1 of 2 values are not finite"),
        (f32([nan, 1]), f32([nan, inf]), "different", "at [1], 1.0 became inf"),
        (f32([inf]), f32([-inf]), "different", "at [0], inf became -inf"),
        (f32([1]), f32([[1]]), "different", "it became f32[1, 1]"),
        (f32([1]), np.float64([1]), "different", "it became f64[1]"),
    ],
)
def test_shapes_dtypes_and_non_finite_values_must_agree(before, after, verdict, note):
    output_result = judged(before, after)
    assert (output_result.verdict, output_result.note) == (verdict, note)


@pytest.mark.parametrize(
    ("tolerance", "after", "verdict"),
    [
        (Tolerance(rtol=0.1), 10.5, "rounding"),
        (Tolerance(atol=0.1), 10.5, "different"),
        (Tolerance(), 10.000001, "different"),
        (Tolerance(atol=1e30), inf, "different"),
    ],
)
def test_a_given_tolerance_overrides(tolerance, after, verdict):
    assert judged(f32([10]), f32([after]), tolerance).verdict == verdict


MASKED = "Softmax(Add(x, Mul(Sub(1.0, Cast(mask, to=f32)), -1e9)), axes=[{}])"
FAULTS = {
    "a label on the wrong axis": ("x: f32[8, 8]", "ArgMax(x, axis=0)", "Reshape(ArgMax(x, axis=1), shape=[1, 8])"),
    "the wrong axis behind a mask": ("x: f32[8, 8]; mask: i64[8, 8]", MASKED.format(1), MASKED.format(0)),
    "beside masked logits": ("x: f32[64]; k: bool[64]", "Select(k, x, -1e9)", "Select(k, Mul(x, 1.001), -1e9)"),
    "an f16 step uphill": ("w: f16[999]; g: f16[999]", "Sub(w, Mul(g, 0.001))", "Add(w, Mul(g, 0.001))"),
    "five percent in bf16": ("x: bf16[999]", "Mul(x, 2.0)", "Mul(x, 2.1)"),
    "tiny values": ("x: f32[9]", "Mul(x, 1e-30)", "Mul(x, 1.001e-30)"),
    "one of two large integers": ("x: i64[2]", f"Add(x, {2**60})", f"Add(x, {2**60 + 1})"),
    "smaller than the noise": (
        "x: bf16[999]; y: bf16[999]",
        "Sub(Add(x, Mul(y, 20.0)), Mul(y, 20.0))",
        "Sub(Add(Mul(x, 1.25), Mul(y, 20.0)), Mul(y, 20.0))",
    ),
    "right on paper, but it loses precision": ("x: f32[99]", "Identity(x)", "Sub(Add(x, 4096.0), 4096.0)"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_are_different(fault):
    comparison = compared(*FAULTS[fault])
    assert (comparison.verdict, comparison.evidence, comparison.conditions.seed) == ("different", "strong", 0)


TWINS = {
    "regrouped": ("a: {0}[2000]; b: {0}[2000]; c: {0}[2000]", "Add(Add(a, b), c)", "Add(a, Add(b, c))"),
    "a folded constant": ("x: {0}[2000]", "Sin(Mul(Mul(x, 3.3), 0.7))", "Sin(Mul(x, 2.31))"),
    "a sum that cancels": (
        "x: {0}[30, 70]",
        "ReduceSum(x)",
        "ReduceSum(ReduceSum(x, axes=[0]))",
    ),
    "labels on an edge": (
        "x: {0}[500, 9]",
        "ArgMax(Div(x, 3.0), axis=1), Less(Div(x, 3.0), 0.1)",
        "ArgMax(Mul(x, Reciprocal(Add(Mul(x, 0.0), 3.0))), axis=1), Less(x, 0.3)",
    ),
}


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("twin", TWINS)
def test_sound_twins_are_not(twin, dtype):
    inputs, before, after = TWINS[twin]
    assert "different" not in [compared(inputs.format(dtype), before, after, seed=seed).verdict for seed in range(3)]


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 200), marks=pytest.mark.thorough)])
def test_a_sum_in_a_kernels_own_order_is_sound(seeds, device):
    trace = trace_of("x: f32[30, 70] = Input()\nb: f32[70] = Input()\nOutput(ReduceSum(Add(x, b)))")
    comparisons = [
        compare_graphs(trace.graph, trace.graph_at(), RunConfig(device, seed=seed), timed=False) for seed in seeds
    ]
    assert "different" not in [comparison.verdict for comparison in comparisons]


@pytest.mark.parametrize(("x", "verdict"), [([1, 1 + 2**-23, 0], "rounding"), ([1, 1.001, 0], "different")])
def test_a_label_may_change_only_within_its_own_margin(x, verdict):
    given = {"x": [x, *np.eye(3)[[0, 1, 2] * 3]], "nudge": [1.002 if verdict == "different" else 1 + 2**-22, 1, 1]}
    before = "ArgMax(Mul(x, 0.3), axis=1)"
    after = "ArgMax(Mul(x, Mul(nudge, 0.3)), axis=1)"
    assert compared("x: f32[10, 3]; nudge: f32[3]", before, after, given).verdict == verdict


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("tolerance", "after", "verdict"),
    [
        (Tolerance(rtol=inf), [0, 9], "rounding"),
        (Tolerance(rtol=inf), [1, 1], "different"),
        (Tolerance(atol=inf), [1, 9], "rounding"),
        (Tolerance(inf, inf), [0, inf], "different"),
    ],
)
def test_a_tolerance_may_be_infinite(tolerance, after, verdict):
    assert judged(f32([0, 1]), f32(after), tolerance).verdict == verdict


ABC = "a: f32[999]; b: f32[999]; c: f32[999]"
LOST = "this proves little, since the output is lost in rounding errors"
WAVE = "Sin(Mul({}, 1e8))"
# The sign of a value that is zero on paper, as the phase of an empty bin of a spectrum is. Float64 loses it too.
PHASE = "Add(Select(Greater(Sub(Div(Mul({}, 0.7), 0.7), a), 0.0), 3.0, -3.0), b)"
LOST_TWINS = {
    "regrouped": (WAVE.format("Add(Add(a, b), c)"), WAVE.format("Add(a, Add(b, c))")),
    "a folded constant": (WAVE.format("Mul(Mul(a, 3.3), 0.7)"), WAVE.format("Mul(a, 2.31)")),
}


def given_abc(seed=0):
    return dict(zip("abc", np.random.default_rng(seed).normal(size=(3, 999)), strict=True))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("twin", LOST_TWINS)
def test_an_output_that_the_original_loses_accuses_no_sound_twin(twin, seed):
    assert compared(ABC, *LOST_TWINS[twin], given_abc(seed)).headline == f"rounding; {LOST}"


@pytest.mark.parametrize("seed", range(4))
def test_elements_that_float64_loses_too_accuse_no_sound_twin(seed):
    before = PHASE.format("Div(Mul(Div(a, c), Mul(c, b)), b)")
    after = PHASE.format("Mul(Div(Mul(Div(a, b), c), c), b)")
    assert compared(ABC, before, after, given_abc(seed)).verdict == "rounding"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param("{}", "Mul({}, 1.05)", id="a factor that float64 shows"),
        pytest.param("{}", "Reshape({}, shape=[1, 999])", id="a shape"),
        pytest.param("{}", "Cast({}, to=f16)", id="a dtype"),
        pytest.param("{}", "Sqrt({})", id="a NaN"),
        pytest.param("{}, Neg(a)", "{}, Mul(a, -1.001)", id="another output"),
        pytest.param("Select(Less(c, 2.0), {}, a)", "Select(Less(c, 2.0), {}, Mul(a, 1.001))", id="its sound elements"),
    ],
)
def test_a_lost_output_hides_no_fault_that_can_be_seen(before, after):
    first, second = LOST_TWINS["regrouped"]
    comparison = compared(ABC, before.format(first), after.format(second), given_abc())
    assert (comparison.verdict, comparison.evidence) == ("different", "strong")


def test_a_fault_that_a_lost_output_hides_is_found_on_other_inputs():
    comparison = compared("x: f32[999]", "Sin(Mul(x, 3.3e7))", "Sin(Mul(x, 3.4e7))")
    assert (comparison.verdict, comparison.evidence) == ("different", "strong")


@pytest.mark.parametrize(
    ("after", "verdict"), [("x", "rounding"), ("Add(x, Mul(Sqrt(Sub(9.0, x)), 0.0))", "different")]
)
def test_other_inputs_that_are_lost_as_well_still_show_a_new_nan(after, verdict):
    wave = "Sin(Mul(Mul({}, Cos(x)), 1e14))"
    comparison = compared(
        "x: f32[999]", wave.format("Div(Mul(Div(x, 3.0), 7.0), 7.0)"), wave.format(f"Mul({after}, Reciprocal(3.0))")
    )
    assert comparison.verdict == verdict


def test_noise_as_large_as_the_signal_excuses_nothing():
    comparison = compared("x: f32[99]", "Sub(Add(x, 1e9), 1e9)", "Identity(x)", {"x": np.linspace(-9, 9, 99)})
    assert comparison.headline == "different; this proves little, since the output is lost in rounding errors"


@pytest.mark.parametrize(
    ("inputs", "body", "evidence", "caveat"),
    [
        ("x: f32[0, 8]", "Neg(x)", "weak", "this proves little, since the output is empty"),
        ("x: f32[8]", "Sub(x, x), Log(Sub(x, x))", "weak", "every output is constant or mostly Inf or NaN"),
        ("x: f32[8]", "Sub(x, x), Neg(x)", "partial", "1 of the 2 outputs is constant"),
    ],
)
def test_weak_evidence_is_in_the_headline_and_the_json(inputs, body, evidence, caveat):
    comparison = compared(inputs, body, body)
    report = comparison.as_json()
    assert (report["verdict"], report["evidence"]) == ("identical", evidence)
    assert report["caveat"].endswith(caveat)
    assert comparison.headline == f"identical; {report['caveat']}"


@pytest.mark.parametrize(
    ("inputs", "before", "after"),
    [
        ("x: i32[64]", "Mul(x, x)", "Identity(x)"),
        ("x: f32[64]", "ReduceMax(x)", "Maximum(ReduceMax(x), 0.0)"),
        ("x: f32[64]", "Identity(x)", "Minimum(x, 6.0)"),
        ("x: f32[64]", "Rsqrt(Add(ReduceMean(Square(x)), 1e-12))", "Rsqrt(Add(ReduceMean(Square(x)), 1e-7))"),
    ],
)
def test_other_inputs_are_tried_and_the_seed_repeats_the_one_that_showed_it(inputs, before, after):
    comparison = compared(inputs, before, after)
    seed = comparison.conditions.seed
    assert (comparison.verdict, f"seed {seed} repeats" in comparison.findings[0]) == ("different", True)
    assert compared(inputs, before, after, seed=seed).outputs == comparison.outputs


@pytest.mark.parametrize("seed", range(4))
def test_integers_beyond_a_byte_are_tried(seed):
    comparison = compared("x: i64[64]", "Identity(x)", "Cast(Cast(x, to='i8'), to='i64')", seed=seed)
    assert comparison.verdict == "different"


def test_inputs_on_which_the_original_breaks_down_are_no_evidence():
    comparison = compared("x: f16[64]", "Div(Exp(x), Add(Exp(x), 1.0))", "Sigmoid(x)")
    assert (comparison.verdict, comparison.conditions.input_sets) == ("rounding", 5)


@pytest.mark.parametrize(
    ("inputs", "before", "after"),
    [
        pytest.param("x: bf16[999]", "Sin(Mul(x, 100.0))", "Sin(Mul(x, 101.0))", id="noise on ordinary inputs"),
        pytest.param(
            "i: i32[64]",
            "Sqrt(Abs(Cast(i, to=f32)))",
            "Cast(Sqrt(Cast(i, to=f16)), to=f32)",
            id="a NaN that no overflow made",
        ),
        pytest.param(
            "x: f32[64]",
            "Minimum(x, 6.0), Exp(Mul(x, 5.0))",
            "Identity(x), Exp(Mul(x, 5.0))",
            id="beside an output that overflows",
        ),
        pytest.param(
            "x: f16[999]",
            "Sub(Add(x, 100.0), 100.0)",
            "Sub(Add(Mul(x, 0.9), 101.0), 101.0)",
            id="after a noisy first set",
        ),
    ],
)
def test_no_set_of_inputs_hides_what_another_shows(inputs, before, after):
    assert compared(inputs, before, after).verdict == "different"


@pytest.mark.parametrize("body", ["ReLU(x)", "Div(x, Sqrt(ReduceSum(Square(Mul(x, 4.0)), axes=[1], keepdims=True)))"])
def test_a_model_that_was_converted_whole_is_rounding(body):
    graphs = (graph_of(f"x: {dtype}[16, 512] = Input()\nOutput({body})") for dtype in ("f32", "f16"))
    assert compare_graphs(*graphs, RunConfig("numpy"), timed=False).verdict == "rounding"


def test_a_sign_that_underflow_takes_away_is_on_an_edge():
    before = "Greater(MatMul(Mul(x, 0.3), w), 0.0)"
    after = "Greater(Mul(MatMul(x, w), 0.3), 0.0)"
    assert compared("x: f16[64, 32]; w: f16[32, 64]", before, after).verdict != "different"


def test_an_empty_mask_can_be_made_up():
    assert compared("m: bool[2, 0]", "Not(m)", "Not(m)").verdict == "identical"


def test_a_table_that_was_converted_may_give_its_new_dtype():
    text = "i: i64[9] = Input()\ne: {}[2, 2] = Const([[0.1, 0.2], [0.3, 2.9999]])\nOutput(Gather(e, i, axis=0))"
    graphs = (graph_of(text.format(dtype)) for dtype in ("f32", "f16"))
    assert compare_graphs(*graphs, RunConfig("numpy"), timed=False).verdict == "rounding"
