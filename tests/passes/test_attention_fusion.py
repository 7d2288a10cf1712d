import numpy as np
import pytest

from gkviewer.api import load, optimize
from gkviewer.ops.operator import operator_of
from gkviewer.workspace.examples import EXAMPLES
from tests.support import assert_results, assert_sound, gk_text, guards_refusing, nodes_of, rules_applied, run, trace_of

EXAMPLE = {example.path.name: example.path for example in EXAMPLES}
PLAIN = {
    "q": "f32[2, 4, 5, 5] = Input()",
    "k": "f32[2, 4, 5, 5] = Input()",
    "v": "f32[2, 4, 5, 5] = Input()",
    "bias": "f32[2, 1, 1, 5] = Input()",
    "is_seen": "bool[5, 5] = Input()",
    "product": "MatMul(q, Transpose(k, perm=[0, 1, 3, 2]))",
    "scores": "Add(Mul(product, 0.5), bias)",
    "softmax": "Softmax(scores, axes=[-1])",
    "weights": "Identity(softmax)",
    "y": "MatMul(weights, v)",
}


def traced(outputs="y", **changes):
    return trace_of(gk_text(PLAIN | changes, outputs), "attention-fusion")


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"scores": "Identity(product)"},
        {"scores": "Add(bias, Div(product, 3.0))"},
        {"scores": "Add(Select(is_seen, product, -10000.0), bias)"},
        {"scores": "Select(is_seen, -10000.0, Mul(0.5, product))"},
        {"product": "MatMul(Mul(q, 0.5), Mul(Transpose(k, perm=[0, 1, 3, 2]), 0.5))"},
        {"y": "Transpose(MatMul(weights, Transpose(v, perm=[0, 1, 3, 2])), perm=[0, 2, 1, 3])"},
        {"weights": "Select(IsNaN(softmax), 0.0, softmax)"},
        {"weights": "Select(Not(ReduceAny(Not(Equal(scores, -inf)), axes=[-1], keepdims=True)), 0.0, softmax)"},
    ],
    ids=str,
)
def test_each_spelling_becomes_one_operator(changes):
    trace = traced(**changes)
    assert [node.op for node in trace.graph_at() if operator_of(node).computes] == ["FusedAttention"]
    assert_sound(trace)
    assert_sound(trace, {"bias": np.full((2, 1, 1, 5), -np.inf, np.float32)})


@pytest.mark.parametrize(
    ("changes", "outputs", "guard"),
    [
        ({"softmax": "Softmax(scores, axes=[2])"}, "y", "softmax-over-keys"),
        ({"scores": "Mul(Add(product, bias), 0.5)"}, "y", "plain-scores"),
        ({"scores": "Reshape(Reshape(product, shape=[4, 2, 5, 5]), shape=[2, 4, 5, 5])"}, "y", "plain-scores"),
        ({"scores": "Tanh(product)"}, "y", "plain-scores"),
        ({"scores": "Div(2.0, product)"}, "y", "plain-scores"),
        ({"weights": "Mul(softmax, bias)"}, "y", "plain-scores"),
        ({"v": "f32[1, 4, 5, 5] = Input()"}, "y", "matching-heads"),
        ({}, "y, softmax", "private-scores"),
        ({}, "y, Neg(product)", "private-scores"),
    ],
    ids=str,
)
def test_what_is_not_plain_attention_is_declined(changes, outputs, guard):
    trace = traced(outputs, **changes)
    assert (rules_applied(trace), guards_refusing(trace)) == ([], [guard])


@pytest.mark.parametrize(
    ("batch", "heads", "queries", "keys"), [(0, 2, 3, 4), (2, 0, 3, 4), (2, 2, 0, 4), (2, 2, 3, 0)]
)
def test_attention_with_an_empty_axis(batch, heads, queries, keys, device):
    operands = {name: f"f32[{batch}, {heads}, {queries if name == 'q' else keys}, 5] = Input()" for name in "qkv"}
    trace = traced(**operands, scores="Identity(product)")
    assert (rules_applied(trace), trace.problems) == (["fuse-attention"], [])
    assert_results(run(trace.graph_at(), device), {"out/y": np.zeros((batch, heads, queries, 5))})


def test_a_mask_that_is_subtracted():
    trace = traced(scores="Sub(product, bias)")
    assert rules_applied(trace) == ["fuse-attention"]
    assert_sound(trace)
    assert guards_refusing(traced(scores="Sub(bias, product)")) == ["plain-scores"]


MERGED = {
    "q": "f32[5, 8, 3] = Input()",
    "k": "f32[8, 5, 3] = Input()",
    "v": "f32[5, 8, 7] = Input()",
    "own": "f32[8, 1, 5] = Input()",
    "product": "MatMul(Transpose(q, perm=[1, 0, 2]), k, transpose_b=True)",
    "scores": "Reshape(Add(Reshape(Add(product, own), shape=[2, 4, 5, 5]), bias), shape=[8, 5, 5])",
    "y": "Transpose(MatMul(weights, Transpose(v, perm=[1, 0, 2])), perm=[1, 0, 2])",
}


@pytest.mark.parametrize(
    "changes",
    [
        MERGED,
        {"v": "f32[8, 5, 7] = Input()", "weights": "Reshape(softmax, shape=[8, 5, 5])"},
        MERGED | {"v": "f32[2, 4, 5, 7] = Input()", "weights": "Reshape(softmax, shape=[2, 4, 5, 5])", "y": PLAIN["y"]},
    ],
    ids=["for both products", "for the second", "for the first"],
)
def test_a_batch_that_is_merged_with_the_heads(changes):
    first = {name: text for name, text in (PLAIN | changes).items() if text.endswith("Input()")}
    trace = trace_of(gk_text(first | PLAIN | changes, "y"), "attention-fusion")
    assert (rules_applied(trace), trace.problems) == (["fuse-attention"], [])
    assert_sound(trace)


def test_values_that_broadcast_against_merged_heads_are_declined():
    heads = dict.fromkeys("qkv", "f32[2, 1, 5, 5] = Input()")
    assert guards_refusing(traced(**heads, weights="Reshape(softmax, shape=[2, 5, 5])")) == ["matching-heads"]


def test_attention_that_is_written_with_einsum():
    products = {
        "product": "Einsum(q, k, equation='bhqd,bhkd->bhqk')",
        "y": "Einsum(weights, v, equation='bhqk,bhkd->bqhd')",
    }
    trace = trace_of(gk_text(PLAIN | products, "y"), "fold-transposes", "attention-fusion")
    assert [node.op for node in trace.graph_at() if operator_of(node).computes] == ["FusedAttention"]
    assert_sound(trace)


def test_heads_that_share_their_keys_are_not_copied():
    trace = optimize(load(EXAMPLE["grouped_attention.gk"]))
    (fused,) = nodes_of(trace, "FusedAttention")
    assert [trace.graph_at()[source].name for source in fused.inputs] == ["query", "key", "value", "is_seen"]


def test_each_layer_of_an_export_is_fused():
    graph = load(EXAMPLE["gpt2_dynamic.onnx"])
    trace = optimize(graph, dims={"batch": 2, "sequence": 16})
    assert len(nodes_of(trace, "FusedAttention")) == len(graph.of_op("Softmax")) > 0
    assert trace.problems == []
