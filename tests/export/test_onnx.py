"""Steps written as ONNX, judged by onnx's checker and by what onnxruntime computes from them."""

import pickle
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import gkviewer
from gkviewer import GkError
from gkviewer.onnx_writer import file
from tests.formats.test_more_exports import EXPORTS
from tests.formats.test_onnx_files import CACHE
from tests.ops import onnx_models
from tests.ops.test_deployed_operators import CALLS
from tests.support import assert_results, graph_of, run
from tests.support_onnx import by_onnxruntime, model_of, saved


def exported(work, folder, step="last"):
    path = folder / "exported.onnx"
    gkviewer.save(work, path, step=step)
    onnx.checker.check_model(path, full_check=True)
    return path


def assert_runs_as_here(graph, folder, inputs, tolerance=1e-4):
    """At the first step and the last. `inputs` are by position."""
    expected = run(graph, inputs={f"in/{position}": array for position, array in enumerate(inputs)})
    trace = gkviewer.optimize(graph)
    for step in (0, "last"):
        path = exported(trace, folder, step)
        names = [value.name for value in onnx.load(path).graph.input]
        results = by_onnxruntime(path, dict(zip(names, inputs, strict=False)))
        assert_results(
            {name.replace("out/state/", "state/"): x for name, x in results.items()}, expected, tolerance, tolerance
        )


def inputs_in(path):
    arrays = np.load(path)
    return [arrays[f"in/{position}"] for position in range(sum(key.startswith("in/") for key in arrays))]


WITH_EVERYTHING = """g (float[n, 3] x, bool flag) => (float[n, 3] y) <float[3] w = {1, 2, 3}, float[n, 3] odd> {
    [the_odd_one] odd = my.Odd<k = [1, 2], t = float[1] {5}>(x, , w)
    twice = my.Twice(odd)
    one = Constant<value_float=1.0>()
    same = Mul(twice, one)
    y = If(flag) <
        then_branch = a () => (float[n, 3] p) { p = Add(same, w) },
        else_branch = b () => (float[n, 3] q) { q = Softmax(same) }
    >
}"""


@pytest.fixture
def with_everything(tmp_path):
    original = model_of(WITH_EVERYTHING, "Twice (a) => (b) { b = Add(a, a) }")
    onnx.helper.set_model_props(original, {"author": "a test"})
    return original, gkviewer.optimize(gkviewer.load(saved(original, tmp_path)))


def test_step_0_is_the_same_model(with_everything, tmp_path):
    original, trace = with_everything
    assert onnx.load(exported(trace, tmp_path, 0)) == original


def test_a_later_step_keeps_names_sizes_metadata_and_unknown_nodes(with_everything, tmp_path):
    original, trace = with_everything
    later = onnx.load(exported(trace, tmp_path))
    assert (later.graph.input, later.graph.output) == (original.graph.input, original.graph.output)
    assert later.metadata_props == original.metadata_props
    (odd,) = (node for node in later.graph.node if node.domain == "my")
    assert (odd.op_type, odd.name, list(odd.input)) == ("Odd", "the_odd_one", ["x", "", "w"])
    assert [attribute.name for attribute in odd.attribute] == ["k", "t"]
    assert "Mul" not in [node.op_type for node in later.graph.node]


def test_so_does_a_model_that_has_no_file_or_whose_file_has_changed(with_everything, tmp_path):
    original, from_file = with_everything
    saved(CACHE, tmp_path)
    for graph in (from_file.graph, pickle.loads(pickle.dumps(gkviewer.load(original)))):
        later = onnx.load(exported(gkviewer.optimize(graph), tmp_path))
        assert (later.graph.input, later.graph.output) == (original.graph.input, original.graph.output)
        assert later.metadata_props == original.metadata_props


def test_symbolic_sizes_stay_open(tmp_path):
    path = exported(gkviewer.optimize(gkviewer.load(saved(CACHE, tmp_path))), tmp_path)
    for batch, past in ((1, 0), (3, 5)):
        inputs = {"cache": np.ones((batch, past, 24), np.float32), "new": -np.ones((batch, 1, 24), np.float32)}
        assert_results(by_onnxruntime(path, inputs), by_onnxruntime(tmp_path / "model.onnx", inputs))


STAY_ONNXRUNTIMES = {"DynamicQuantizeLSTM", "GroupQueryAttention"}


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.op)
def test_a_deployed_operator_comes_out_as_standard_ones(call, tmp_path):
    trace, inputs = onnx_models.traced([call], tmp_path)
    if not trace.steps:
        trace = gkviewer.optimize(gkviewer.load(onnx.load(tmp_path / "model.onnx")))  # which has no file to copy
    path = exported(trace, tmp_path)
    assert {node.op_type for node in onnx.load(path).graph.node if node.domain} <= STAY_ONNXRUNTIMES
    assert_results(by_onnxruntime(path, inputs), run(trace.graph, inputs=inputs), 1e-4, 1e-4)


@pytest.mark.parametrize(
    "lines",
    [
        "y = LpPool<kernel_shape=[3], strides=[2], pads=[1, 1]>(same)",
        """axis = Constant<value_ints=[1]>() signal = Squeeze(same, axis) four = Constant<value_int=4>()
           frames = STFT(signal, four, , four) y = ReduceSum<keepdims=0>(frames, axis)""",
        """none = SequenceEmpty<dtype=7>() whole = Cast<to=7>(same) count = Size(x)
           all = Loop<body = b (int64 i, bool go, seq(int64[]) had) => (bool on, seq(int64[]) has) {
               on = Identity(go) has = SequenceInsert(had, whole)
           }>(count, , none)
           joined = ConcatFromSequence<axis=0>(all) y = Cast<to=1>(joined)""",
    ],
    ids=["a pool of sums", "a signal as PyTorch gives it", "a sequence of integers"],
)
def test_the_last_step_runs_at_open_sizes(lines, tmp_path):
    start = "g (float[1, 1, n] x) => (float[?, ?, ?] y) { one = Constant<value_float=1.0>() same = Mul(x, one)"
    source = saved(f"{start} {lines} }}", tmp_path)
    path = exported(gkviewer.optimize(gkviewer.load(source)), tmp_path)
    inputs = {"x": np.arange(11, dtype=np.float32).reshape(1, 1, 11)}
    assert_results(by_onnxruntime(path, inputs), by_onnxruntime(source, inputs), 1e-5, 1e-5)


def test_a_dtype_that_an_onnx_operator_does_not_take_is_refused(tmp_path):
    with pytest.raises(GkError, match=r"checker.*int8"):
        exported(gkviewer.optimize(graph_of("x: i8[2, 2] = Input()\ny = MatMul(x, x)\nOutput(y)")), tmp_path)
    assert list(tmp_path.iterdir()) == []


WITHOUT_A_FORM = {
    "in_place_in_a_branch_training": "a function that is used as data",
    "open_size_read_by_ellipsis": "ShapeRule",
    "open_size_written_by_slices": "ShapeRule",
    "routed_experts": "ShapeRule",
}


@pytest.mark.parametrize("path", EXPORTS, ids=lambda path: path.stem)
def test_a_mindspore_export_runs_in_onnxruntime_or_is_refused(path, tmp_path):
    cause = WITHOUT_A_FORM.get(path.stem)
    with pytest.raises(GkError, match=cause) if cause else nullcontext():
        assert_runs_as_here(gkviewer.load(path), tmp_path, inputs_in(path.with_suffix(".npz")))


def test_written_parameters_are_inputs_and_outputs(tmp_path):
    text = """
        x: f32[2] = Input()
        w: f32[2] = Parameter([1, 2])
        k: f32[2] = Parameter([3, 4])
        U = Token()
        done = UpdateState(U, AssignAdd(w, Mul(x, k), U))
        y = Neg(Load(w, done))
        Output(y)
    """
    path = exported(gkviewer.optimize(graph_of(text)), tmp_path)
    x = np.float32([1, 1])
    assert_results(by_onnxruntime(path, {"x": x}), {"out/y": [-4, -6], "out/state/w": [4, 6]})
    assert_results(by_onnxruntime(path, {"x": x, "w": x * 10}), {"out/y": [-13, -14], "out/state/w": [13, 14]})


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("y = Lgamma(x)", "Lgamma"),
        ("y: f32[n, 2] = Opaque(x, file_op='Strange')", "Strange"),
        ("y = AllReduce(x, ranks=4)", "AllReduce over several ranks"),
        ("y = Roll(x, shifts=[1], axes=[0])", "Roll at sizes that are not known"),
    ],
)
def test_what_has_no_form_is_refused_by_name_and_nothing_is_written(line, named, tmp_path):
    with pytest.raises(GkError, match=f"ONNX has no form for {named}"):
        exported(gkviewer.optimize(graph_of(f"x: f32[n, 2] = Input()\n{line}\nOutput(y)")), tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("step", [0, "last"])
def test_large_weights_go_beside_it_and_replace_no_other_file(step, tmp_path, monkeypatch):
    monkeypatch.setattr(file, "MOST_EMBEDDED_BYTES", 10_000)
    weights = np.arange(5000, dtype=np.float32)
    large = model_of("g (float[5000] x) => (float[5000] y) { s = Add(x, w) y = Identity(s) }")
    large.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    trace = gkviewer.optimize(gkviewer.load(saved(large, tmp_path)))
    for _ in range(2):
        path = exported(trace, tmp_path, step)
    assert path.stat().st_size < 1000
    assert_results(by_onnxruntime(path, {"x": weights}), {"out/y": 2 * weights})
    path.rename(tmp_path / "kept.onnx")
    with pytest.raises(GkError, match=r"kept\.onnx needs it"):
        exported(trace, tmp_path, step)
    (tmp_path / "exported.onnx.data").write_text("mine")
    with pytest.raises(GkError, match="not known as gkviewer's own"):
        exported(trace, tmp_path, step)
    with pytest.raises(GkError, match=r"model\.onnx"):
        gkviewer.save(trace, tmp_path / "model.onnx")


def test_a_reproducer_shows_its_fault_in_onnxruntime(tmp_path):
    text = "g (float[8] x) => (float[8] y) {{ a = Tanh(x) b = {}(a, x) y = Exp(b) }}"
    paths = [saved(text.format(op), tmp_path).rename(tmp_path / f"{op}.onnx") for op in ("Add", "Sub")]
    command = [sys.executable, "-m", "gkviewer", "bisect", *paths, "--device", "numpy", "--reproducer", "fault.onnx"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "compare fault.onnx fault-after.onnx --inputs fault.npz" in ran.stdout, ran.stderr
    inputs = {name.removeprefix("in/"): array for name, array in np.load(tmp_path / "fault.npz").items()}
    (before,), (after,) = (
        by_onnxruntime(tmp_path / name, inputs).values() for name in ("fault.onnx", "fault-after.onnx")
    )
    assert onnx.load(tmp_path / "fault.onnx").graph.node[0].op_type == "Add"
    assert not np.allclose(before, after)
