"""Symbolic sizes, and the arithmetic on them that exporters write out."""

import numpy as np
import pytest

from gkviewer.api import GkError, load, optimize
from gkviewer.comparison.compare import compare_graphs
from gkviewer.runtime.config import RunConfig
from tests.support_onnx import assert_agrees, saved

CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] rest = {-1}, int64 first = {0},
    int64 step = {1}, int64[1] big = {4294967298}>"""
SIZES = "s = Shape(x) n = Slice(s, zero, one) m = Gather(s, one)"
CASES = {
    "swap": "k = Concat<axis = 0>(m, n) y = Reshape(x, k)",
    "flatten": "k = Mul(n, m) y = Reshape(x, k)",
    "rest": "k = Concat<axis = 0>(rest, one, m) y = Reshape(x, k)",
    "copy": "k = Concat<axis = 0>(zero, m, one) y = Reshape(x, k)",
    "fill": "k = Concat<axis = 0>(m, two) y = ConstantOfShape(k)",
    "expand": """k = Concat<axis = 0>(m, rest, m) e = Equal(k, rest) w = Where(e, one, k) y = Expand(x, w)""",
    "expand by itself": "k = Concat<axis = 0>(two, n, one) y = Expand(x, k)",
    "range": "k = Squeeze(m) r = Range(first, k, step) y = Cast<to = 1>(r)",
    "slice": "k = Sub(m, one) y = Slice(x, zero, k, one)",
    "tile": "k = Concat<axis = 0>(one, n) y = Tile(x, k)",
    "pad": "k = Concat<axis = 0>(zero, n, zero, one) y = Pad(x, k)",
    "split": "l = Sub(m, one) k = Concat<axis = 0>(l, one) y, z = Split<axis = 1>(x, k)",
    "computed axis": "k = Min(n, one) y = ReduceMax<keepdims = 0>(x, k)",
    "size as data": "k = Size(x) f = Cast<to = 1>(k) y = Div(x, f)",
    "narrowed": """k = Concat<axis = 0>(n, big) c = Cast<to = 6>(k) w = Cast<to = 7>(c) y = ConstantOfShape(w)""",
}


def path_of(case, folder):
    model = f"g (float[rows, columns] x) => (y) {CONSTANTS} {{ {SIZES} {CASES[case]} }}"
    return saved(model, folder)


@pytest.mark.parametrize("shape", [(3, 4), (1, 1)])
@pytest.mark.parametrize("case", CASES)
def test_values_and_types_hold_at_any_size(case, shape, tmp_path):
    assert_agrees(path_of(case, tmp_path), {"x": np.random.default_rng(0).random(shape, np.float32)})


@pytest.mark.parametrize("case", CASES)
def test_with_sizes_bound_the_arithmetic_folds_away(case, tmp_path):
    last = optimize(load(path_of(case, tmp_path)), dims={"rows": 3, "columns": 4}).graph_at()
    assert not {"Shape", "Size", "Dynamic"} & {node.op for node in last.order([last.output.id])}


def test_symbols_are_followed_and_a_rule_names_those_that_it_needs(tmp_path):
    trace = optimize(load(path_of("swap", tmp_path)))
    assert str(trace.graph.output.type) == "(f32[columns, rows])"
    messages = [d.message for record in trace.passes for d in record.declines if d.guard == "bound-dimensions"]
    assert messages == ["it needs the size of rows, columns, which is not bound"]


def test_compare_picks_and_states_what_is_not_bound(device, tmp_path):
    trace = optimize(load(path_of("slice", tmp_path)), dims={"rows": 3})
    comparison = compare_graphs(trace.graph, trace.graph_at(), RunConfig(device), timed=False)
    assert (comparison.verdict, comparison.outputs[0].type) == ("identical", "f32[3, 7]")
    assert "Sizes picked: columns=8." in comparison.notes


def test_sizes_that_do_not_fit_are_named(tmp_path):
    graph = load(saved("g (float[a] x, float[b] w) => (float[?] y) { y = Add(x, w) }", tmp_path))
    with pytest.raises(GkError, match="with a=2, b=3, y fails"):
        optimize(graph, dims={"a": 2, "b": 3})
