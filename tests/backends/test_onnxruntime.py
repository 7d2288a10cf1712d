import ml_dtypes
import numpy as np
import pytest

import gkviewer
from gkviewer import GkError
from gkviewer.backends.onnxruntime import backend
from gkviewer.backends.registry import open_device
from tests.optimizers.support import EXAMPLE, features, in_onnxruntime, saved_text
from tests.support import assert_results, graph_of, model

DEVICE = "onnxruntime"
INVERSE = """
m (float[3,3] x) => (float[3,3] y) <float one = {1}> {
    same = Mul(x, one)
    y = com.microsoft.Inverse(same)
}"""


@pytest.mark.parametrize("step", [0, 3, "expand", "last"])
def test_any_step_runs_and_agrees_with_numpy(step):
    trace = gkviewer.optimize(gkviewer.load(EXAMPLE))
    expected = gkviewer.run(trace, step=step, device="numpy", inputs=features())
    assert_results(gkviewer.run(trace, step=step, device=DEVICE, inputs=features()), expected, 1e-4, 1e-5)


def test_a_mindspore_training_step_gives_its_updated_parameters():
    trace = gkviewer.optimize(gkviewer.load(model("mlp_train_adam")))
    results = gkviewer.run(trace, device=DEVICE)
    assert any(name.startswith("state/") for name in results)
    assert_results(results, gkviewer.run(trace, device="numpy"), 1e-3, 1e-4)


def test_it_runs_an_operator_that_gkviewer_lacks(tmp_path):
    work = gkviewer.open(saved_text(INVERSE, tmp_path / "m.onnx"))
    x = np.diag([1, 2, 4]).astype(np.float32)
    assert work.steps
    np.testing.assert_allclose(gkviewer.run(work, device=DEVICE, inputs={"x": x})["out/y"], np.linalg.inv(x))
    assert gkviewer.compare(work, device=DEVICE).verdict == "identical"


def test_the_result_says_whose_kernels_were_timed_and_lists_them():
    result = gkviewer.compare(gkviewer.open(EXAMPLE, passes=[]), device=f"{DEVICE}:basic,threads=1,provider=cpu")
    assert result.hardware.endswith("CPU provider, 1 thread, level basic")
    assert "onnxruntime's own kernels" in " ".join(result.notes)
    launches = result.as_json()["after"]["launches"]
    assert any(launch["name"] == "/block1/Relu" and launch["time_us"] is not None for launch in launches)
    assert result.after.kernels < 37


def test_the_level_is_onnxruntimes_own(tmp_path):
    gkviewer.save(gkviewer.load(EXAMPLE), tmp_path / "m.onnx")
    (expected,) = in_onnxruntime(tmp_path / "m.onnx", features(), "ORT_ENABLE_ALL")
    results = gkviewer.run(gkviewer.load(tmp_path / "m.onnx"), device=f"{DEVICE}:all", inputs=features())
    np.testing.assert_array_equal(results["out/y"], expected)


def test_both_sides_draw_the_same_random_values(tmp_path):
    text = "m (float[9] x) => (float[9] y) <float one = {1}> { r = RandomNormalLike(x)  y = Mul(r, one) }"
    work = gkviewer.open(saved_text(text, tmp_path / "m.onnx"))
    assert work.steps
    assert gkviewer.compare(work, device=DEVICE).verdict == "identical"


def test_bf16_goes_in_and_comes_out():
    graph = graph_of("x: bf16[3] = Input()\ny = Cast(Add(Cast(x, to=f32), 1), to=bf16)\nOutput(y)")
    results = gkviewer.run(graph, device=DEVICE, inputs={"x": np.array([1, 2, 3], ml_dtypes.bfloat16)})
    assert results["out/y"].dtype == ml_dtypes.bfloat16
    assert results["out/y"].tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("onnxruntime:threads=0", "from 1 to"),
        ("onnxruntime:thread=2", "threads"),
        ("onnxruntime:provider=Abacus", "CPU"),
        ("numpy:all", "takes no settings"),
    ],
)
def test_bad_settings_are_refused(name, message):
    with pytest.raises(GkError, match=message):
        open_device(name)


def test_a_crash_costs_a_message_and_the_next_run_works():
    graph = gkviewer.load(EXAMPLE)
    before = gkviewer.run(graph, device=DEVICE)
    backend._CHILD._process.kill()
    with pytest.raises(GkError, match="onnxruntime crashed"):
        gkviewer.run(graph, device=DEVICE)
    assert_results(gkviewer.run(graph, device=DEVICE), before, 0, 0)
