"""A bad file is refused with its cause, or is harmless until it is run."""

import numpy as np
import onnx
import pytest

from gkviewer.api import GkError, load, optimize
from gkviewer.comparison.compare import compare_graphs
from gkviewer.runtime import control_flow
from gkviewer.runtime.config import RunConfig
from gkviewer.runtime.interpreted import Interpreted
from tests.support import run
from tests.support_onnx import model_of, saved


def graph(body, values=""):
    return f"g (float[2] x) => (y) {values} {{ {body} }}"


def branch(body):
    return f"y = If(c) <then_branch = t () => (a) {{ {body} }}, else_branch = e () => (a) {{ a = Neg(x) }}>"


def calls(count, body):
    functions = [f"F{n} (a) => (b) {{ {body.replace('NEXT', f'my.F{n + 1}')} }}" for n in range(count)]
    return model_of(graph("y = my.F0(x)"), *functions, f"F{count} (a) => (b) {{ b = Neg(a) }}")


TRUE = "<bool c = {1}>"
REFUSED = {
    "cycle: 'y'": graph("y = Neg(t) t = Neg(y)"),
    "has a cycle": graph(branch("a = Neg(y)"), TRUE),
    "'nowhere', which nothing defines": graph("y = Add(x, nowhere)"),
    "output needs the value 'y'": graph("t = Neg(x)"),
    "'y' is defined twice": graph("y = Neg(x) y = Exp(x)"),
    "'x' is defined twice": graph("x = Constant<value_int = 1>() y = Neg(x)"),
    "'w' is defined twice": graph("y = Neg(w)", "<float w = {1}, float w = {2}>"),
    r"w is f32\[3\], but has 2 values": graph("y = Neg(w)", "<float[3] w = {1, 2}>"),
    "no tensor can be that large": "g (float[4000000000, 4000000000] x) => (y) { y = Neg(x) }",
    "40 axes": f"g (float[{', '.join('1' * 40)}] x) => (y) {{ y = Neg(x) }}",
    "has no else_branch": graph("y = If(c) <then_branch = t () => (a) { a = Neg(x) }>", TRUE),
    "does not fit": graph('y = Loop("", c, x) <body = b (i, on) => (on) {}>', TRUE),
    "calls itself": model_of(graph("y = my.F(x)"), "F (a) => (b) { b = my.G(a) }", "G (a) => (b) { b = my.F(a) }"),
    "takes 1 inputs": model_of(graph("y = my.F(x, x)"), "F (a) => (b) { b = Neg(a) }"),
    "unfold to more than": calls(30, "t = NEXT(a) b = NEXT(t)"),
    "nested more than 32": calls(2000, "b = NEXT(a)"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_fault_is_named(cause, tmp_path):
    with pytest.raises(GkError, match=cause):
        load(saved(REFUSED[cause], tmp_path))


def test_subgraphs_nested_too_deeply(tmp_path):
    model = model_of(graph(branch("a = Neg(x)"), TRUE))
    inner, template = model.graph, model_of(graph(branch("a = Neg(x)"), TRUE)).graph
    for _ in range(40):
        inner = inner.node[0].attribute[0].g
        inner.CopyFrom(template)
    with pytest.raises(GkError, match="nested more"):
        load(saved(model, tmp_path))


def test_a_thousand_nested_calls_are_inlined(tmp_path):
    last = optimize(load(saved(calls(9, "t = NEXT(a) b = NEXT(t)"), tmp_path)), passes=["inline"]).graph_at()
    assert [node.op for node in last].count("Neg") == 512
    assert {node.function for node in last} == {""}


def with_weight(**fields):
    model = model_of(graph("y = Add(x, w)"))
    model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, **{"dims": [2]} | fields)
    return model


def kept_at(location, **more):
    entries = [{"key": key, "value": str(value)} for key, value in ({"location": location} | more).items()]
    return with_weight(data_location=onnx.TensorProto.EXTERNAL, external_data=entries)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (with_weight(raw_data=b"123"), "has 3 bytes"),
        (with_weight(dims=[-2], raw_data=b""), "negative size"),
        (with_weight(dims=[2**40], float_data=[1]), "has 1 values"),
        (kept_at("w.bin", length=5), "has 5 bytes"),
        (kept_at("w.bin", offset=-1), "does not say where"),
    ],
)
def test_data_that_does_not_fit_its_type(model, cause, tmp_path):
    with pytest.raises(GkError, match=cause):
        load(saved(model, tmp_path))


@pytest.mark.parametrize("location", ["ABSOLUTE", "../w.bin", "sub/../../w.bin", "link.bin", "up/w.bin"])
def test_external_data_must_lie_in_the_models_folder(location, tmp_path):
    (outside := tmp_path / "w.bin").write_bytes(bytes(8))
    (folder := tmp_path / "model").mkdir()
    (folder / "link.bin").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    with pytest.raises(GkError, match="outside the model's folder"):
        load(saved(kept_at(location.replace("ABSOLUTE", str(outside))), folder))


HUGE = """<int64[2] huge = {1000000, 1000000}, int64[1] long = {1000000000000}, int64 end = {1000000000000},
    int64 one = {1}, float half = {0.5}, bool c = {1}>"""


@pytest.mark.parametrize(
    "body",
    [
        "y = ConstantOfShape(huge)",
        "t = ConstantOfShape(huge) y = ReduceSum(t)",
        "s = ReduceSum(x) t = Expand(s, huge) u = Exp(t) y = ReduceSum(u)",
        "t = Expand(half, huge) y = ReduceMax(t)",
        "t = Range(one, end, one) y = ReduceSum(t)",
        "t = Tile(x, long) y = ReduceSum(t)",
        "s = ConstantOfShape<value = int64[1] {1}>(long) y = Reshape(x, s)",
        "s = ReduceSum(x) k = Cast<to = 7>(s) z = Min(k, one) a = Abs(z) n = Add(a, long) y = Expand(half, n)",
        branch("a = ConstantOfShape(huge)"),
    ],
)
def test_a_huge_tensor_is_never_made(body, tmp_path):
    trace = optimize(load(saved(graph(body, HUGE), tmp_path)))
    assert trace.problems == []
    for step in (0, "last"):
        with pytest.raises(GkError, match="limit"):
            run(trace.graph_at(step))


def test_the_float64_run_has_the_same_limit(monkeypatch, tmp_path):
    loaded = load(saved("g (float16[200000000] x) => (y) { y = ReduceSum(x) }", tmp_path))
    monkeypatch.setenv("GKVIEWER_MEMORY_GB", "1")
    with pytest.raises(GkError, match=r"in float64 need .* the limit is 1 GB"):
        Interpreted(loaded, {0: np.broadcast_to(np.float16(0), 200_000_000)}, float64=True)


@pytest.mark.parametrize(
    ("body", "cause"),
    [("w = Add(v, x)", "500 calls and loop turns"), ("w = Concat<axis = 0>(v, x)", "20 sets of sizes")],
)
def test_an_endless_loop_is_stopped(body, cause, monkeypatch, tmp_path):
    monkeypatch.setattr(control_flow, "MAX_CALLS", 500)
    monkeypatch.setattr(control_flow, "MAX_BUILDS", 20)
    text = graph(f'y = Loop("", c, x) <body = b (i, on, v) => (on, w) {{ {body} }}>', TRUE)
    trace = optimize(load(saved(text, tmp_path)))
    with pytest.raises(GkError, match=cause):
        compare_graphs(trace.graph, trace.graph_at(), RunConfig("numpy"))
