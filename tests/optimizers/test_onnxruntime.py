import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import gkviewer
from gkviewer import GkError
from gkviewer.cli.main import main
from gkviewer.onnx_writer import store
from tests.optimizers.support import EXAMPLE, features, has_known_faults, in_onnxruntime, saved_text, sound_model

FAULTS = Path(__file__).parents[3] / "shared" / "cases" / "runtime_faults"
RECIPROCAL = """
m (int32[6] i, int32[6] j, float[6] x) => (float[6] y) <int32 one = {1}, int32 two = {2}> {
    size = Abs(i)
    divisor = Add(size, two)
    ["inverse"] r = Div(one, divisor)
    ["product"] k = Mul(r, j)
    f = Cast<to = 1>(k)
    same = Identity(x)
    y = Add(f, same)
}"""


def acting(work):
    return [record.name for record in work.passes if record.steps]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return gkviewer.open(sound_model(tmp_path_factory.mktemp("sound")), optimizer="onnxruntime:extended")


def test_the_transformers_that_act_are_the_passes_and_each_site_is_a_step(sound):
    assert acting(sound) == ["MatMulAddFusion", "LayerNormFusionL1", "GemmActivationFusion"]
    assert [len(record.steps) for record in sound.passes if record.steps] == [3, 3, 3]
    assert "AttentionFusion" in [record.name for record in sound.passes]


def test_a_fused_operator_is_a_kernel_and_is_exported_as_onnxruntime_made_it(sound, tmp_path):
    assert len({node.kernel for node in sound.graph_at() if node.kernel}) == 3
    gkviewer.save(sound, tmp_path / "made.onnx")
    operators = [node.op_type for node in onnx.load(tmp_path / "made.onnx").graph.node]
    assert operators == ["FusedGemm", "LayerNormalization"] * 3 + ["MatMul"]


def test_the_last_step_gives_just_what_a_real_session_does(sound):
    (expected,) = in_onnxruntime(sound.graph.path, features(), "ORT_ENABLE_EXTENDED")
    np.testing.assert_array_equal(gkviewer.run(sound.trace, step=9, inputs=features())["out/y"], expected)


def test_compare_runs_in_onnxruntime_and_times_each_transformer_and_node(sound, tmp_path):
    result = gkviewer.compare(sound)
    assert (result.device, result.verdict != "different") == ("onnxruntime", True)
    assert [each.name for each in result.by_pass] == ["before", *acting(sound)]
    assert (result.before.kernels, result.after.kernels) == (37, 7)
    assert sum("FusedGemm" in launch["schedule"] for launch in result.as_json()["after"]["launches"]) == 3
    gkviewer.save(sound, tmp_path / "work.gkv")
    again = gkviewer.open(tmp_path / "work.gkv")
    assert again.trace.options.optimizer == "onnxruntime:extended"
    assert again.comparison.as_json()["after"] == result.as_json()["after"]


def test_a_sound_model_is_not_accused(sound):
    found = gkviewer.bisect(sound)
    assert (found.step, found.pass_name, found.cure) == (None, None, None)


def test_why_says_that_another_tool_leaves_no_reasons(sound):
    assert "does not record" in " ".join(gkviewer.why(sound).notes)


def test_a_transformer_can_be_switched_off_and_a_wrong_name_is_refused(sound):
    work = gkviewer.open(sound.graph.path, optimizer="onnxruntime:basic", without=["MatMulAddFusion"])
    assert acting(work) == ["LayerNormFusionL1"]
    assert not work.trace.record_of("MatMulAddFusion").enabled
    with pytest.raises(GkError, match="MatMulAddFusion"):
        gkviewer.open(sound.graph.path, optimizer="onnxruntime:basic", without=["MatmulAddFusoin"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "onnxruntime:extnded"}, "extended"),
        ({"optimizer": "tensorrt"}, "onnxslim"),
        ({"optimizer": "onnxslim:all"}, "no levels"),
        ({"optimizer": "onnxruntime", "fast_math": True}, "do not apply"),
        ({"optimizer": "onnxruntime:provider=Abacus"}, "Abacus"),
        ({"optimizer": 3}, "optimizer takes"),
    ],
)
def test_bad_choices_are_refused_by_name(options, message):
    with pytest.raises(GkError, match=message):
        gkviewer.open(EXAMPLE, **options)


@has_known_faults
def test_bisect_names_the_site_and_a_cure_and_writes_a_report_that_needs_only_onnxruntime(tmp_path, capsys):
    target = tmp_path / "a fault é.onnx"
    with pytest.raises(SystemExit) as stopped:
        main(["bisect", str(EXAMPLE), "--optimizer", "onnxruntime", "--reproducer", str(target), "--json"])
    found = json.loads(capsys.readouterr().out)
    assert (stopped.value.code, found["pass"], found["node"]) == (1, "LayerNormFusionL1", "/block2/norm/Add")
    assert "block2" in found["site"]

    model = onnx.parser.parse_model(EXAMPLE.read_text()).SerializeToString()
    (expected,) = in_onnxruntime(model, features())
    (cured,) = in_onnxruntime(model, features(), "ORT_ENABLE_ALL", found["cure"]["without"])
    np.testing.assert_allclose(cured, expected, rtol=1e-4, atol=1e-5)

    onnx.checker.check_model(target, full_check=True)
    assert found["reproducer"]["nodes"] == len(onnx.load(target).graph.node) == 9
    printed = subprocess.check_output([sys.executable, target.with_suffix(".py")], text=True).splitlines()
    without, with_all = (float(line.split()[-1]) for line in printed[1:])
    assert without < 1e-5 < 0.1 < with_all


@has_known_faults
def test_bisect_names_the_rule_inside_a_bundle_and_saved_work_keeps_the_cure(tmp_path):
    work = gkviewer.open(saved_text(RECIPROCAL, tmp_path / "m.onnx"), optimizer="onnxruntime:basic")
    found = gkviewer.bisect(work)
    assert (found.pass_name, found.rule) == ("Level1_RuleBasedTransformer", "DivMulFusion")
    assert "disabled_optimizers=['DivMulFusion']" in found.cure.call
    gkviewer.save(work, tmp_path / "work.gkv")
    assert gkviewer.open(tmp_path / "work.gkv").bisection == found


@has_known_faults
@pytest.mark.thorough
@pytest.mark.parametrize("case", sorted(FAULTS.glob("*/case.json")), ids=lambda case: case.parent.name)
def test_each_known_fault_is_traced_to_its_transformer(case):
    facts = json.loads(case.read_text())["onnxruntime"]
    work = gkviewer.open(case.with_name("model.onnx"), optimizer="onnxruntime:extended")
    assert acting(work) == facts["fired"]
    assert gkviewer.bisect(work).pass_name == facts["wrong"]


def convolutions(folder):
    rng = np.random.default_rng(0)
    weights = [
        numpy_helper.from_array(rng.normal(size=(16, 16, 3, 3)).astype(np.float32) / 12, f"w{n}") for n in (0, 1)
    ]
    nodes = [
        helper.make_node("Conv", ["x", "w0"], ["a"], pads=[1] * 4),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Conv", ["b", "w1"], ["y"], pads=[1] * 4),
    ]
    x, y = (helper.make_tensor_value_info(name, 1, [1, 16, 8, 8]) for name in "xy")
    graph = helper.make_graph(nodes, "m", [x], [y], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), folder / "m.onnx")
    return folder / "m.onnx"


def test_layouts_that_only_onnxruntime_can_run_are_judged_too(tmp_path):
    assert gkviewer.compare(gkviewer.open(convolutions(tmp_path), optimizer="onnxruntime")).verdict != "different"


def test_the_time_of_a_node_with_no_name_is_that_of_the_right_node(tmp_path):
    text = """m (float[9] x) => (float[9] y) {
        two = Constant<value = float {2}>()  a = Sin(x)  same = Identity(a)  b = Mul(same, two)  y = Sin(b) }"""
    work = gkviewer.open(saved_text(text, tmp_path / "m.onnx"), optimizer="onnxruntime:basic")
    result = gkviewer.compare(work)
    for side, graph in ((result.before, work.graph), (result.after, work.graph_at())):
        timed = {graph[id].name: each.summary.partition(",")[0] for each in side.listings for id in each.nodes}
        assert timed.items() >= {"a": "Sin", "b": "Mul", "y": "Sin"}.items()


def test_weights_are_stored_once_and_old_files_are_pruned(tmp_path, monkeypatch):
    monkeypatch.setenv("GKVIEWER_CACHE", str(tmp_path / "cache"))
    work = gkviewer.open(convolutions(tmp_path), optimizer="onnxruntime:extended")
    assert acting(work) == ["ConvActivationFusion"]
    assert len(list(store.store_folder().glob("*.bin"))) == 2
    monkeypatch.setattr(store, "MOST_BYTES", 0)
    store.prune()
    assert len(list(store.store_folder().glob("*.bin"))) == 2
    monkeypatch.setattr(store, "SPARED_SECONDS", -1)
    store.prune()
    assert not list(store.store_folder().iterdir())


def test_an_fp16_branch_is_not_accused_for_the_names_that_onnxruntime_gives_its_casts(tmp_path):
    text = """m (float16[9] x, bool which) => (float16[9] y) {
        t = Tanh(x)  u = Erf(t)
        v = If(which) <then_branch = a () => (float16[9] p) { p = Erf(t) },
                       else_branch = b () => (float16[9] q) { q = Neg(t) }>
        y = Add(u, v) }"""
    work = gkviewer.open(saved_text(text, tmp_path / "m.onnx"), optimizer="onnxruntime:basic")
    assert gkviewer.bisect(work).pass_name is None
    inputs = {"x": np.linspace(-2, 2, 9, dtype=np.float16), "which": np.array(True)}
    (expected,) = in_onnxruntime(work.graph.path, inputs, "ORT_ENABLE_BASIC")
    np.testing.assert_array_equal(gkviewer.run(work, step="last", inputs=inputs)["out/y"], expected)


def test_a_model_with_random_operators_is_not_accused(tmp_path):
    text = "m (float[9] x) => (float[9] y) { same = Identity(x)  r = RandomNormalLike(same)  y = Add(r, same) }"
    work = gkviewer.open(saved_text(text, tmp_path / "m.onnx"), optimizer="onnxruntime:basic")
    assert acting(work) == ["Level1_RuleBasedTransformer"]
    assert gkviewer.compare(work).verdict == "identical"
