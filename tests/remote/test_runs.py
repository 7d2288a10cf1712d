"""Runs on a host, through a real ssh and sshd, against the same runs here and the frameworks' own results."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import gkviewer
from gkviewer.cli.main import main
from gkviewer.support.errors import GkError
from tests.support import assert_results, trace_of
from tests.support_onnx import by_onnxruntime
from tests.support_precision import in_fp16, named_model, normal, rms_norms, written

TRAINING = Path(__file__).parents[1] / "data" / "mindspore" / "mlp_train_adam"
WIDENED = "x: f32[3] = Input()\nzeros: f32[2, 3] = Const(0)\ny = Add(x, zeros)\nOutput(y)\n"
DENSE = "dense (float[n, 64] x) => (float[n, 64] y) { p = MatMul(x, w)\n y = Tanh(p) }"


@pytest.fixture
def command(capsys):
    def call(*arguments, status=0):
        with pytest.raises(SystemExit) as stopped:
            main([*map(str, arguments), "--host", "lab"])
        out, err = capsys.readouterr()
        assert stopped.value.code == status, err
        return json.loads(out) if "--json" in arguments else out

    return call


@pytest.fixture
def dense(tmp_path):
    return written(named_model(DENSE, w=normal(64, 64, scale=0.1)), tmp_path / "it's $(touch x); é.onnx")


def test_a_training_step_gives_mindspores_numbers(lab, command, tmp_path):
    (recorded,) = TRAINING.glob("*.npz")
    ran = command("run", TRAINING / "model.mindir", "--inputs", recorded, "-o", tmp_path / "out.npz", "--json")
    expected = {name: array for name, array in np.load(recorded).items() if not name.startswith("in/")}
    assert_results(dict(np.load(tmp_path / "out.npz")), expected, rtol=1e-4, atol=1e-5)
    assert ran["host"] == "lab" and ran["hardware"]


def test_weights_and_inputs_are_sent_once_and_found_again_by_content(lab, dense, tmp_path):
    inputs = {"x": normal(100, 64)}
    results = gkviewer.run(gkviewer.open(dense), inputs=inputs, host="lab", device="numpy")
    assert_results(results, by_onnxruntime(dense, inputs))
    stored = lab.stored
    assert {64 * 64 * 4, 100 * 64 * 4} <= {size for size, _ in stored.values()}
    gkviewer.run(gkviewer.open(dense.rename(tmp_path / "moved.onnx")), inputs=inputs, host="lab", device="numpy")
    assert lab.stored == stored
    assert not (lab.home / "x").exists()


def test_a_comparison_names_its_host_and_is_saved_with_it(lab, command, dense, tmp_path):
    options = ("--device", "numpy", "--dim", "n=4", "--rtol", "inf", "--seed", 2**70)
    files = ("--save", tmp_path / "x.gkv", "--report", tmp_path / "x.html")
    assert "On numpy at lab (NumPy" in command("compare", dense, *options, *files)
    saved = gkviewer.open(tmp_path / "x.gkv").comparison
    here = gkviewer.compare(gkviewer.open(dense, dims={"n": 4}), device="numpy", rtol=float("inf"), seed=2**70)
    assert (saved.host, saved.outputs, saved.conditions.seed) == ("lab", here.outputs, 2**70)
    assert "numpy at lab" in (tmp_path / "x.html").read_text()


def test_bisect_and_check_find_the_step_that_they_do_here(lab, command, tmp_path):
    (tmp_path / "m.gk").write_text(WIDENED)
    here = gkviewer.bisect(gkviewer.open(tmp_path / "m.gk", unguard="keeps-shape"), device="numpy")
    options = (tmp_path / "m.gk", "--unguard", "keeps-shape", "--device", "numpy", "--json")
    found = command("bisect", *options, status=1)
    assert (found["step"], found["rule"], found["host"]) == (here.step, "add-zero", "lab")
    checked = command("check", *options, "--step", here.step, status=1)
    assert (checked["rule"], checked["verdict"], checked["host"]) == ("add-zero", "different", "lab")


def test_layers_gives_the_cause_and_the_recipe_that_it_does_here(lab, tmp_path):
    first = written(rms_norms(gain=300.0), tmp_path / "model.onnx")
    second = in_fp16(first)
    here = gkviewer.layers(first, second)
    there = gkviewer.layers(first, second, host="lab")
    assert there.keep and there.host == "lab"
    assert there.as_json() == here.as_json() | {"host": "lab", "hardware": there.hardware}


def test_an_optimisers_own_models_run_in_the_hosts_onnxruntime(lab, dense):
    work = gkviewer.open(dense, optimizer="onnxruntime:extended", dims={"n": 4})
    found = gkviewer.bisect(work, host="lab")
    assert found.device.startswith("onnxruntime") and found.step is None
    models = [record.onnx_file.path.name for record in work.passes if record.onnx_file]
    assert set(models) <= lab.stored.keys() and any(name.endswith(".onnx") for name in lab.stored)
    assert [size for size, _ in lab.stored.values()].count(64 * 64 * 4) == 1


def test_arrays_keep_their_dtypes_both_ways(lab):
    trace = trace_of("""a: bf16[2] = Input()
b: i64[] = Input()
c: f32[0, 3] = Input()
d: f32[3, 2] = Input()
Output(Neg(a), Neg(b), Neg(c), Greater(d, 2.0))""")
    turned = np.arange(6, dtype=">f4").reshape(2, 3).T
    inputs = {"a": np.array([1.5, -2], ml_dtypes.bfloat16), "b": 7, "c": np.zeros((0, 3), "f4"), "d": turned}
    there = gkviewer.run(trace, inputs=inputs, device="numpy", host="lab")
    for theirs, ours in zip(there.values(), [-inputs["a"], np.array(-7), inputs["c"], turned > 2], strict=True):
        np.testing.assert_array_equal(theirs, ours, strict=True)


def test_a_run_that_the_host_refuses_says_why_and_leaves_the_work_as_it_was(lab, dense, tmp_path):
    gkviewer.save(gkviewer.open(dense, dims={"n": 4}), tmp_path / "light.gkv")
    work = gkviewer.open(dense, dims={"n": 4})
    earlier = gkviewer.compare(work, device="numpy")
    with pytest.raises(GkError, match="on lab: there is no device 'tpu'"):
        gkviewer.compare(work, device="tpu", host="lab")
    assert work.comparison is earlier
    with pytest.raises(GkError, match=r"on lab: .*light.gkv.*saved without --weights"):
        gkviewer.run(gkviewer.open(tmp_path / "light.gkv"), device="numpy", host="lab")


def test_the_self_test_runs_there(lab, command):
    lab.run_with("""import gkviewer.selftest.running as running
cases = running.all_cases
running.all_cases = lambda size: {group: members[:1] for group, members in list(cases(1024).items())[:2]}""")
    outcome = command("selftest", "--device", "cpu", "--json")
    assert (outcome["ok"], outcome["host"], len(outcome["checks"])) == (True, "lab", 2)
