"""What an ONNX file can hold beside control flow: data, optional parts, scopes, and things with no meaning here."""

import numpy as np
import onnx
import pytest

from gkviewer.analysis.counts import unsupported_ops
from gkviewer.api import GkError, load, optimize
from gkviewer.formats.gk.reader import parse
from gkviewer.formats.gk.writer import to_text
from tests.support import guards_refusing, run
from tests.support_onnx import assert_agrees, model_of, saved

X = np.float32([[1, -2, 3], [4, 5, -6]])


def graph(body, outputs="float[?, ?] y", values=""):
    return f"g (float[n, 3] x) => ({outputs}) {values} {{ {body} }}"


@pytest.mark.parametrize("rows", [2, 0])
@pytest.mark.parametrize(
    "body",
    [
        'k = Constant<value_float = 2.0>() y = Clip(x, "", k)',
        'y, "" = Dropout(x)',
        'k = Constant<value_floats = [1.0, 2.0, 3.0]>() t, "", y = LayerNormalization(x, k)',
        "y = Split<axis = 1, num_outputs = 1>(x)",
        "e = Constant<value = float[0, 3] {}>() y = Concat<axis = 0>(e, x, e)",
        "k = Constant<value_ints = [0]>() y = ReduceSum(x, k)",
        "t = Transpose(x) y = MatMul(t, x)",
    ],
)
def test_omitted_and_empty_values(body, rows, tmp_path):
    assert_agrees(saved(graph(body), tmp_path), {"x": X[:rows]})


def test_nodes_need_not_be_sorted(tmp_path):
    assert_agrees(saved(graph("y = Add(b, a) b = Exp(a) a = Neg(x)"), tmp_path), {"x": X})


@pytest.mark.parametrize("given", [{}, {"w": np.float32([7, 8, 9])}])
def test_an_initializer_that_is_an_input_can_be_overridden(given, tmp_path):
    text = "g (float[2, 3] x, float[3] w) => (float[2, 3] y) <float[3] w = {1, 1, 1}> { t = Neg(w) y = Mul(x, t) }"
    assert_agrees(saved(text, tmp_path), {"x": X} | given)


def test_a_placeholder_for_a_size_is_not_a_symbol(tmp_path):
    model = model_of("g (float[a, b] x) => (float[?, ?] y) { y = Neg(x) }")
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = "?"
    assert_agrees(saved(model, tmp_path), {"x": X})


def with_external_weights(folder):
    model = model_of(graph("t = Transpose(w) y = MatMul(x, t)"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.tile(X, (2, 1)), "w"))
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    return folder / "model.onnx"


def test_external_weights(tmp_path):
    assert_agrees(with_external_weights(tmp_path), {"x": X})


def test_without_them_it_traces_and_a_run_names_the_file(tmp_path):
    path = with_external_weights(tmp_path)
    (tmp_path / "weights.bin").unlink()
    trace = optimize(load(path))
    assert trace.problems == []
    assert "weights-present" in guards_refusing(trace)
    with pytest.raises(GkError, match=r"weights\.bin are missing"):
        run(trace.graph_at())


def test_scopes_of_both_pytorch_exporters(tmp_path):
    model = model_of(graph("t = Neg(x) y = Exp(t)"))
    scripted, dynamo = model.graph.node
    scripted.name = "/layer1/layer1.0/Neg"
    dynamo.metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'encoder', 'encoder.norm', 'exp']")
    scopes = {node.op: node.scope for node in load(saved(model, tmp_path))}
    assert (scopes["Neg"], scopes["Exp"]) == ("layer1/layer1.0", "encoder/norm")


AFTER = (
    "u = CastLike(x, t) v = Add(u, t) a, b = Split<num_outputs = 2>(v) s = Shape(a) w = Reshape(b, s) y = Softmax(w)"
)


@pytest.mark.parametrize(
    ("text", "listed", "named"),
    [
        (graph(f"t = my.Odd<k = [1, 2]>(x) {AFTER}"), ["my.Odd"], "my.Odd"),
        (graph(f"t = my.Odd(x) {AFTER}", values="<float[n, 3] t>"), ["my.Odd"], "my.Odd"),
        (graph(f"p, t = my.Odd(x) {AFTER}"), ["my.Odd"], "my.Odd"),
        (graph("t = my.Relu(x) y = Relu(t)"), ["my.Relu"], "my.Relu"),
        (graph("y = my.Each<body = b (float a) => (float[?, ?] c) { c = Add(a, x) }>(x)"), ["my.Each"], "my.Each"),
        (graph("t = Cast<to = 8>(x) u = Identity(t) y = Cast<to = 1>(u)"), ["Cast"], "string"),
        (graph("t = Cast<to = 14>(x) y = Cast<to = 1>(t)"), ["Cast"], "complex64"),
        ("g (seq(float[3]) x) => (int64 y) { y = SequenceLength(x) }", ["sequence"], "sequence"),
        ("g (string[2] x) => (string[2] y) { y = Identity(x) }", ["string"], "string"),
        ('g () => (string[1] y) <string[1] w = {"a"}> { y = Transpose(w) }', ["string"], "string"),
    ],
)
def test_what_is_unknown_stops_only_a_run(text, listed, named, tmp_path):
    loaded = load(saved(text, tmp_path))
    trace = optimize(loaded)
    assert trace.problems == []
    assert [record.failure for record in trace.passes if record.failure] == []
    for step in (loaded, trace.graph_at(), parse(to_text(loaded))):
        assert unsupported_ops(step) == listed
        with pytest.raises(GkError, match=named):
            run(step)
