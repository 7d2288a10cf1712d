"""ONNX files as people have them, and the sequences, scans and sizes in them."""

import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import gkviewer
from gkviewer import GkError, load
from tests.support import assert_results, run
from tests.support_onnx import assert_agrees, model_of, saved

SCALED = "g (float[2] x) => (float[2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }"
X = {"x": np.float32([1, -1])}


@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
@pytest.mark.parametrize("suffix", [".onnxtxt", ".textproto", ".json", ".pbtxt"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_text_form_opens_with_a_bom_crlf_and_an_upper_case_extension(suffix, encoding, tmp_path):
    onnx.save(model_of(SCALED), tmp_path / f"model{suffix}")
    text = (tmp_path / f"model{suffix}").read_text()
    path = tmp_path / f"modèle 2{suffix.upper()}"
    path.write_text(f"\n{text}\n\n", encoding, newline="\r\n")
    assert_results(run(load(path), inputs=X), {"out/y": [2, -3]})


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", b'{"layers": 12}', "not an ONNX model as json"),
        ("model.onnxtxt", b"<ir_version: 9> g (float[2] x", r"not an ONNX model as onnxtxt: \[ParseError"),
        ("input_0.pb", numpy_helper.from_array(X["x"], "x").SerializeToString(), "one ONNX tensor"),
        ("model.ort", b"\x14\0\0\0ORTM", r"\.ort format"),
        ("renamed.onnx", b"\x14\0\0\0ORTM" + bytes(40), r"\.ort format"),
        ("empty.onnx", onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [])).SerializeToString(), "is empty"),
    ],
)
def test_what_cannot_be_opened_is_named(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(GkError, match=cause):
        load(tmp_path / name)


def test_stripped_weights_are_made_up(tmp_path):
    stripped = model_of(SCALED)
    stripped.graph.initializer[0].ClearField("float_data")
    comparison = gkviewer.compare(gkviewer.optimize(load(saved(stripped, tmp_path))), device="numpy", inputs=X)
    assert comparison.verdict == "identical"
    assert_results(run(load(tmp_path / "model.onnx"), inputs=X | {"w": np.float32([5, 6])}), {"out/y": [5, -6]})


def test_large_weights_stay_in_the_file_wherever_it_keeps_them(tmp_path):
    weights = np.arange(2**20, dtype=np.float32)
    large = model_of("g (int64[2] at) => (float[2] y) { c = Constant<value_int=0>() s = Add(w, c) y = Gather(s, at) }")
    large.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    large.graph.node[0].attribute[0].CopyFrom(onnx.helper.make_attribute("value", numpy_helper.from_array(weights * 2)))
    path = saved(large, tmp_path).rename(tmp_path / "model.pb")
    tracemalloc.start()
    graph = load(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < weights.nbytes / 4
    assert_results(run(graph, inputs={"at": np.array([1, -1])}), {"out/y": weights[[1, -1]] * 3})


def test_nodes_that_differ_only_in_a_constants_value_are_each_read_with_their_own(tmp_path):
    text = """g (float[2, 2] x) => (float[2] a, float[2] b, float[2] c, float[2] d)
        <int64[1] p = {0}, int64[1] q = {0}, int64[1] r = {1}, int64[1] s = {0}> {
        a = ReduceSum<keepdims=0>(x, p)
        b = ReduceSum<keepdims=0>(x, q)
        c = ReduceSum<keepdims=0>(x, r)
        d = ReduceSum<keepdims=0>(x, s)
    }"""
    results = run(load(saved(model_of(text), tmp_path)), inputs={"x": np.float32([[1, 2], [4, 8]])})
    assert_results(results, {"out/a": [5, 10], "out/b": [5, 10], "out/c": [3, 12], "out/d": [5, 10]})


def test_a_sequence_grows_in_a_loop(tmp_path, device):
    """As PyTorch exports repeat_interleave."""
    text = """g (float[n, 2] x, int64[n] times) => (float[?, 2] y) {
        one = Constant<value_int=1>()
        rows = SplitToSequence(x, one)
        count = SequenceLength(rows)
        none = SequenceEmpty<dtype=1>()
        all = Loop<body = b (int64 i, bool go, seq(float[?, 2]) had) => (bool on, seq(float[?, 2]) has) {
            on = Identity(go)
            row = SequenceAt(rows, i)
            at = Constant<value_ints=[0]>()
            many = Gather(times, i)
            size = Unsqueeze(many, at)
            width = Constant<value_ints=[2]>()
            shape = Concat<axis=0>(size, width)
            copies = Expand(row, shape)
            has = SequenceInsert(had, copies)
        }>(count, , none)
        y = ConcatFromSequence<axis=0>(all)
    }"""
    assert_agrees(saved(text, tmp_path), {"x": np.float32([[1, 2], [3, 4], [5, 6]]), "times": [2, 1, 3]}, device)


def test_a_scan_steps_along_any_axis_and_either_way(tmp_path, device):
    text = """g (float[2] first, float[2, 3] x) => (float[2] last, float[2, 3] sums) {
        last, sums = Scan<
            num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[-1],
            body = b (float[2] had, float[2] each) => (float[2] has, float[2] shown) {
                has = Add(had, each)
                shown = Neg(has)
            }
        >(first, x)
    }"""
    assert_agrees(
        saved(text, tmp_path), {"first": np.float32([10, 20]), "x": np.float32([[1, 2, 3], [4, 5, 6]])}, device
    )


CACHE = """g (float[batch, past, 24] cache, float[batch, 1, 24] new) => (float[?, ?, ?] y) {
    all = Concat<axis=1>(cache, new)
    batch = Shape<end=1>(all)
    twelve = Constant<value_ints=[12]>()
    rows = Mul(batch, twelve)
    rest = Constant<value_ints=[-1, 2]>()
    shape = Concat<axis=0>(rows, rest)
    heads = Reshape(all, shape)
    y = Relu(heads)
}"""


def test_sizes_are_followed_as_expressions(tmp_path):
    assert str(load(saved(CACHE, tmp_path)).output.type) == "(f32[12*batch, past + 1, 2])"


def test_arithmetic_on_sizes_is_in_no_kernel(tmp_path):
    last = gkviewer.optimize(load(saved(CACHE, tmp_path))).graph_at()
    arithmetic = [node for node in last if node.name in ("rows", "shape")]
    assert [(node.op, node.kernel) for node in arithmetic] == [("Mul", None), ("Concat", None)]


def test_an_unknown_operator_does_not_blank_what_follows_it(tmp_path):
    text = "g (float[n, 3] x) => (float[n, 6] y) <float[n, 3] u> { t = my.Odd(x) u = Relu(t) y = Concat<axis=1>(u, u) }"
    assert str(load(saved(text, tmp_path)).output.type) == "(f32[n, 6])"


def test_sizes_that_an_exporter_traced_with_are_not_believed(tmp_path):
    text = "g (float[4] x) => (int64[1, 2] y) <int64[1, 2] t> { t = NonZero(x) y = Concat<axis=0>(t) }"
    assert_results(
        run(gkviewer.optimize(load(saved(text, tmp_path))).graph_at(), inputs={"x": np.float32([1, 0, 1, 1])}),
        {"out/y": [[0, 2, 3]]},
    )


def test_opset_6_broadcasts_from_an_axis(tmp_path):
    old = model_of("g (float[2, 3] x, float[2] b) => (float[2, 3] y) { y = Add<broadcast=1, axis=0>(x, b) }")
    old.opset_import[0].version = 6
    results = run(load(saved(old, tmp_path)), inputs={"x": np.zeros((2, 3), np.float32), "b": np.float32([1, 2])})
    assert_results(results, {"out/y": [[1] * 3, [2] * 3]})
