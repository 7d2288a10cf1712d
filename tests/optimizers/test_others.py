from collections import Counter

import numpy as np
import onnx
import pytest

import gkviewer
from gkviewer import GkError
from gkviewer.optimizers.registry import OPTIMIZERS
from tests.optimizers.support import EXAMPLE, features, in_onnxruntime, saved_text, sound_model, with_operator

WASTEFUL = """
m (float[2,4] x) => (float[2,4] y) {
    same = Identity(x)
    a = Tanh(same)
    b = Tanh(same)
    t = Transpose<perm = [1, 0]>(a)
    back = Transpose<perm = [1, 0]>(t)
    y = Add(back, b)
}"""


def by_the_library(name, model):
    library = pytest.importorskip(name)
    if name == "onnxscript":
        return pytest.importorskip("onnxscript.optimizer").optimize(model)
    return library.slim(model) if name == "onnxslim" else library.optimize(model)


@pytest.mark.parametrize("name", ["onnxscript", "onnxoptimizer", "onnxslim"])
def test_the_last_step_is_what_the_library_makes_in_one_call(name, tmp_path):
    path = saved_text(WASTEFUL, tmp_path / "m.onnx")
    expected = by_the_library(name, onnx.load(path))
    work = gkviewer.open(onnx.load(path), optimizer=name)
    assert sum(bool(record.steps) for record in work.passes) > 1
    gkviewer.save(work, tmp_path / "last.onnx")
    made = onnx.load(tmp_path / "last.onnx")
    assert Counter(node.op_type for node in made.graph.node) == Counter(node.op_type for node in expected.graph.node)
    assert gkviewer.compare(work.trace, device="numpy").verdict == "identical"


def test_a_missing_package_gets_the_command_that_installs_it(monkeypatch):
    monkeypatch.setattr("gkviewer.support.child.find_spec", lambda name: None)
    with pytest.raises(GkError, match="pip install onnxslim"):
        gkviewer.open(EXAMPLE, optimizer="onnxslim")


@pytest.fixture
def careless(monkeypatch):
    monkeypatch.setitem(OPTIMIZERS, "tests", "tests.optimizers.support:Careless")


@pytest.mark.parametrize("device", ["numpy", "onnxruntime"])
def test_a_cure_also_names_the_pass_that_would_take_over(careless, device, tmp_path):
    found = gkviewer.bisect(gkviewer.open(sound_model(tmp_path), optimizer="tests"), device=device)
    assert (found.pass_name, found.cure.without) == ("first", ("first", "second"))
    assert found.node_name == "/block3/Relu"


def test_a_crash_of_the_optimiser_costs_a_message(careless):
    with pytest.raises(GkError, match=r"crashed \(Segmentation fault\)"):
        gkviewer.open(EXAMPLE, optimizer="tests:crash")


@pytest.fixture
def models(tmp_path):
    """An original, a harmless change, and a wrong one."""
    original = onnx.load(sound_model(tmp_path))
    harmless = with_operator(original, "/block1/dense/Add", "Sum")
    (tmp_path / "sound.onnx").unlink()
    return original, harmless, with_operator(harmless, "/block2/Relu", "Abs")


@pytest.mark.parametrize(
    "names",
    [
        ["0_original.onnx", "2_tidy.ONNX", "10_break.onnx"],
        ["original_007.onnx", "tidy_8.onnx", "break_9.onnx"],
        ["step1-original.onnx", "step2-tidy.onnx", "step3-break.onnx"],
    ],
)
def test_a_folder_of_numbered_models_opens_as_passes(names, models, tmp_path):
    for name, model in zip([*names, "final.onnx"], [*models, models[0]], strict=True):
        (tmp_path / name).write_bytes(model.SerializeToString())
    work = gkviewer.open(tmp_path)
    assert [record.name for record in work.passes] == ["tidy", "break"]
    assert gkviewer.bisect(work, device="numpy").pass_name == "break"
    with pytest.raises(GkError, match="in use"):
        gkviewer.save(work, tmp_path / names[1])


@pytest.mark.parametrize(("names", "message"), [(["a", "b"], "must be numbered"), (["1_a", "01_b"], "one number")])
def test_a_folder_whose_models_have_no_order_is_refused(names, message, models, tmp_path):
    for name in names:
        onnx.save(models[0], tmp_path / f"{name}.onnx")
    with pytest.raises(GkError, match=message):
        gkviewer.open(tmp_path)


def test_a_damaged_model_is_a_failed_pass(models, tmp_path):
    onnx.save(models[0], tmp_path / "0.onnx")
    (tmp_path / "1_cut.onnx").write_bytes(models[1].SerializeToString()[:99])
    onnx.save(models[2], tmp_path / "2_next.onnx")
    work = gkviewer.open(tmp_path)
    assert "cut short" in work.problems[0]
    assert [step.pass_name for step in work.steps] == ["next"]


def test_python_takes_a_sequence_of_named_models(models):
    work = gkviewer.open(dict(zip(["original", "tidy", "break"], models, strict=True)), dims={"batch": 8})
    assert gkviewer.bisect(work, device="numpy").pass_name == "break"
    (expected,) = in_onnxruntime(models[2].SerializeToString(), features())
    np.testing.assert_array_equal(gkviewer.run(work, device="onnxruntime", inputs=features())["out/y"], expected)
    again = gkviewer.open([("a", models[0]), ("tidy", models[1]), ("tidy", models[2])])
    assert [record.name for record in again.passes] == ["tidy", "tidy-2"]


@pytest.mark.parametrize("given", [[], [EXAMPLE], [EXAMPLE, 3], {1: EXAMPLE, 2: EXAMPLE}])
def test_a_bad_sequence_is_refused(given):
    with pytest.raises(GkError):
        gkviewer.open(given)
