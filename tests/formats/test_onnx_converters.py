"""The mechanism by which ONNX nodes are converted, and what is kept of those that are not."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from gkviewer import GkError, load, ops, optimize
from gkviewer.formats.gk.reader import parse
from gkviewer.formats.gk.writer import to_text
from gkviewer.formats.onnx import nodes
from gkviewer.formats.onnx.converters import registry
from gkviewer.formats.onnx.converters.registry import converter
from gkviewer.ir.types import DType
from gkviewer.ops.operator import constant
from gkviewer.workspace.workspace import Workspace
from tests.support import run
from tests.support_onnx import assert_agrees, model_of, saved
from tests.workspace.support_saved import reopened


@pytest.fixture(autouse=True)
def private_converters(monkeypatch):
    table = dict(registry.CONVERTERS)
    monkeypatch.setattr(registry, "CONVERTERS", table)
    monkeypatch.setattr(nodes, "CONVERTERS", table)


def test_a_converter_may_return_several_operators_with_a_size_that_only_a_run_tells(tmp_path):
    del registry.CONVERTERS["", "NonZero"]

    @converter("NonZero")
    def non_zero_of_vector(node):
        x = node.input(0)
        (length,) = x.dims
        is_kept = ops.Not(ops.Equal(x, 0))
        ones = ops.Cast(is_kept, to=DType.I64)
        slots = ops.Select(is_kept, ops.CumSum(ones, axis=0, exclusive=True), length)
        packed = ops.ScatterElements(constant(0, DType.I64, (length + 1,)), slots, ops.Iota(size=length))
        found = node.call(ops.Slice, packed, starts=[0], ends=ops.ReduceSum(ones, axes=[0], keepdims=True))
        return ops.ExpandDims(found, axes=[0])

    path = saved("g (float[6] x) => (int64[1, n] y) { [finder] y = NonZero(x) }", tmp_path)
    assert [(node.op, node.shown_op) for node in load(path) if node.name == "finder"] == [("ExpandDims", "NonZero")]
    assert_agrees(path, {"x": np.float32([0, 2, 0, -1, 5, 0])})


def test_a_converter_gives_several_outputs_as_a_tuple(tmp_path):
    converter("SinCos", domain="my")(lambda node: ops.MakeTuple(ops.Sin(node.input(0)), ops.Cos(node.input(0))))
    path = saved("g (float[3] x) => (float[3] s, float[3] c) { s, c = my.SinCos(x) }", tmp_path)
    x = np.float32([0, 1, 2])
    assert_agrees(path, {"x": x}, expected={"out/s": np.sin(x), "out/c": np.cos(x)})


def test_each_domain_has_its_own_converters_and_its_own_opset(tmp_path):
    converter("Relu", domain="my")(lambda node: node.input(0) + node.opset)
    path = saved("g (float[2] x) => (float[2] a, float[2] b) { a = Relu(x) b = my.Relu(x) }", tmp_path)
    results = run(load(path), inputs={"x": np.float32([-3, 3])})
    assert (results["out/a"].tolist(), results["out/b"].tolist()) == ([0, 3], [-2, 4])


def test_a_second_converter_for_one_operator_is_refused():
    with pytest.raises(GkError, match="Relu has two converters"):
        converter("Relu")(lambda node: node.input(0))


def test_a_conversion_is_not_reused_where_it_depends_on_a_value_or_swaps_operands(tmp_path):
    @converter("Clamp", domain="my")
    def clamp(node):
        operator = ops.Maximum if node.value(1) > 0 else ops.Minimum
        return operator(node.input(0), node.input(1))

    converter("From", domain="my")(lambda node: node.input(1) - node.input(0))
    text = """g (float[2] x) => (float[2] a, float[2] b, float[2] d) <float up = {1}, float down = {-1}> {
        a = my.Clamp(x, up)
        b = my.Clamp(x, down)
        c = my.From(x, x)
        d = my.From(x, c)
    }"""
    results = run(load(saved(text, tmp_path)), inputs={"x": np.float32([-3, 3])})
    assert [results[f"out/{name}"].tolist() for name in "abd"] == [[1, 3], [-3, -1], [3, -3]]


@pytest.fixture
def unknown_node_model():
    model = model_of("g (float[2] x) => (float[2] y) { y = my.Mystery<gain = 2>(x, , x) }")
    body = model_of("inner () => (float[2] z) { z = Neg(x) }").graph
    model.graph.node[0].attribute.extend(
        [
            helper.make_attribute("table", numpy_helper.from_array(np.float32([1, 2, 3]))),
            helper.make_attribute("labels", helper.make_tensor("labels", onnx.TensorProto.STRING, [1], [b"cat"])),
            helper.make_attribute("body", body),
        ]
    )
    return model


def test_an_unknown_node_keeps_all_that_a_writer_needs(unknown_node_model, tmp_path):
    graph = load(saved(unknown_node_model, tmp_path))
    work = reopened(Workspace(optimize(graph)), tmp_path)
    for each in (graph, work.trace.graph_at()):
        (node,) = each.of_op("Opaque")
        foreign = node.foreign
        assert (foreign.domain, foreign.op_type, foreign.opset) == ("my", "Mystery", 1)
        assert (foreign.omitted_inputs, foreign.subgraphs, len(node.inputs)) == ((1,), ("body",), 3)
        assert node.attrs == {"gain": 2}
        assert foreign.attrs["table"].array().tolist() == [1, 2, 3]
        assert onnx.AttributeProto.FromString(foreign.attrs["labels"]).t.string_data == [b"cat"]


def test_an_unknown_node_reads_back_from_text(unknown_node_model, tmp_path):
    text = to_text(load(saved(unknown_node_model, tmp_path)))
    (node,) = parse(text).of_op("Opaque")
    assert (node.shown_op, node.attrs, len(node.inputs)) == ("my.Mystery", {"gain": 2}, 3)
