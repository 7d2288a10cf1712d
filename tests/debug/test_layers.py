import csv
import json
import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

import gkviewer
from gkviewer.analysis.verify import verify
from gkviewer.cli.main import main
from gkviewer.formats.gk.reader import parse
from tests.support_onnx import by_onnxruntime
from tests.support_precision import (
    attention,
    cast_to,
    convnet,
    error_of,
    in_fp16,
    named_model,
    normal,
    quantised,
    rms_norms,
    strictly,
    written,
)

ROOT = Path(__file__).parents[2]
SHARED = Path("/work/shared/cases/precision")
EXAMPLE = [ROOT / "resources" / "examples" / name for name in ("gated_blocks.onnx", "gated_blocks_fp16.onnx")]
X = {"x": normal(4, 16)}


@pytest.fixture
def first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda model: written(model, tmp_path / "first.onnx")


def mended(found, calibration=None):
    """The file that the printed recipe makes."""
    np.savez("calibration.npz", **calibration or {})
    exec(found.recipe, {})
    return Path("first-mended.onnx")


def value(found, name):
    return next(each for each in found.values if each.name == name)


@pytest.mark.parametrize("keep_io_types", [True, False])
def test_a_healthy_conversion_has_the_errors_that_onnx_s_evaluator_shows(first, keep_io_types):
    a = first(rms_norms())
    b = in_fp16(a, keep_io_types=keep_io_types)
    found = gkviewer.layers(a, b, inputs=X)
    assert (found.first, list(found.keep), found.recipe) == (None, [], "")
    assert [each.name for each in found.values] == ["x", *(node.name for node in onnx.load(a).graph.node)]
    exact, rounded = (strictly(path, X, ["h1", "s1"]) for path in (a, b))
    assert value(found, "/h1/MatMul").error == pytest.approx(error_of(rounded[0], exact[0]), rel=0.3)
    assert value(found, "/s1/Mul").own_error == pytest.approx(error_of(exact[1].astype("f2"), exact[1]), rel=0.05)
    assert gkviewer.compare(gkviewer.open(a, b), device="numpy", inputs=X).verdict == "rounding"


def test_bf16_is_held_to_its_own_precision(first):
    a = first(rms_norms(gain=1000))
    work = gkviewer.open(a, cast_to(a, ml_dtypes.bfloat16))
    assert gkviewer.layers(work, inputs=X).first is None
    assert gkviewer.compare(work, device="numpy", inputs=X).verdict == "rounding"


@pytest.mark.parametrize(("named", "keep_io_types"), [(True, True), (False, False)])
def test_two_overflows_are_found_and_the_recipe_mends_both(first, named, keep_io_types):
    a = first(rms_norms(gain=1000, named=named))
    b = in_fp16(a, keep_io_types=keep_io_types)
    work = gkviewer.open(a, b)
    found = gkviewer.layers(work, inputs=X)
    assert found.first == ("/s0/Mul" if named else "s0") == gkviewer.bisect(work, inputs=X).as_json()["node"]
    assert value(found, found.first).overflow == np.count_nonzero(strictly(a, X, ["s0"])[0] > 65519)
    assert [name.split("/")[named] for name in found.keep] == ["s0", "m0", "e0", "r0", "s1", "m1", "e1", "r1"]
    (expected,) = strictly(a, X)
    assert error_of(strictly(mended(found), X)[0], expected) < 0.01 < error_of(strictly(b, X)[0], expected)


def test_the_trip_through_fp16_between_two_kept_nodes_is_named_and_removed(first):
    a = first(rms_norms(gain=1000))
    blocked = [node.name for node in onnx.load(a).graph.node if node.op_type not in ("MatMul", "Div")]
    b = in_fp16(a, keep_io_types=True, node_block_list=blocked)
    found = gkviewer.layers(a, b, inputs=X)
    cast = next(node for node in onnx.load(b).graph.node if node.name == found.cast)
    assert (found.first, cast.op_type, cast.output[0], list(found.keep)) == ("/s0/Mul", "Cast", "s0", blocked)
    assert error_of(by_onnxruntime(mended(found), X)["out/y"], by_onnxruntime(a, X)["out/y"]) < 0.01


def nested_bodies(gain):
    """A branch with two results, whose loop reads an input, a value and a weight from two levels further out."""
    text = """g (float[4, 16] x) => (float[4, 16] y) <bool yes = {1}, int64 twice = {2}> {
        t = Tanh(x)
        p, q = If(yes) <
            then_branch = a () => (float[4, 16] looped, float[4, 16] sine) {
                sine = Sin(t)
                looped = Loop(twice, yes, x) <body = b (int64 i, bool on, float[4, 16] s) => (bool c, float[4, 16] n) {
                    c = Identity(on)  sum = Sum(s, t, x)  h = Gemm(sum, w)
                    square = Mul(h, h)  e = Add(square, one)  r = Sqrt(e)  n = Div(h, r) }> },
            else_branch = c () => (float[4, 16] u, float[4, 16] v) { u = Neg(t)  v = Abs(t) }>
        y = Add(p, q) }"""
    return named_model(text, w=normal(16, 16, scale=gain / 4), one=gain**2 / 100 + 1)


@pytest.mark.parametrize("keep_io_types", [True, False])
def test_an_overflow_in_a_body_is_named_and_the_recipe_keeps_the_whole_branch(first, keep_io_types):
    a = first(nested_bodies(gain=1000))
    found = gkviewer.layers(a, in_fp16(a, keep_io_types=keep_io_types), inputs=X)
    assert list(found.keep) == ["/p/If"]
    assert found.cause.endswith("inside it, square overflows")
    inputs = X if keep_io_types else {"x": X["x"].astype("f2")}
    assert error_of(by_onnxruntime(mended(found), inputs)["out/y"], by_onnxruntime(a, X)["out/y"]) < 0.01
    assert gkviewer.layers(a, mended(found), inputs=X).is_within


def test_quantised_nodes_in_a_body_are_excluded_by_their_own_names(first):
    a = first(nested_bodies(gain=1))
    b = quantised(a, "dynamic", X, extra_options={"EnableSubgraph": True})
    found = gkviewer.layers(a, b, inputs=X, max_error=1e-4)
    expected = by_onnxruntime(a, X)["out/y"]
    assert "h" in found.keep
    assert error_of(by_onnxruntime(mended(found), X)["out/y"], expected) < 1e-4
    assert error_of(by_onnxruntime(b, X)["out/y"], expected) > 1e-3


@pytest.mark.parametrize("kind", ["QDQ", "QOperator"])
def test_a_convolution_with_no_bias_is_paired_and_its_weight_is_read(first, kind):
    text = """g (float[4, 3, 8, 8] x) => (float[4, 8, 4, 4] y) {
        a = Conv(x, wa)  t = Sin(a)  sum = Add(a, t)  r = Relu(sum)  b = Conv(r, wb)  y = Sin(b) }"""
    a = first(named_model(text, wa=normal(8, 3, 3, 3, scale=0.1), wb=normal(8, 8, 3, 3, scale=0.1)))
    inputs = {"x": normal(4, 3, 8, 8)}
    found = gkviewer.layers(a, quantised(a, kind, inputs, per_channel=True), inputs=inputs, max_error=1e-3)
    assert max(each.own_error for each in found.values) < 0.03
    assert "per_channel=True" in found.recipe


def test_a_quantised_lstm_is_excluded(first):
    text = """g (float[5, 3, 6] x) => (float[5, 1, 3, 8] y) {
        all, last = LSTM<hidden_size = 8>(x, w, r)  y = Add(all, last) }"""
    a = first(named_model(text, w=(1, 32, 6), r=(1, 32, 8)))
    inputs = {"x": normal(5, 3, 6)}
    found = gkviewer.layers(a, quantised(a, "dynamic", inputs), inputs=inputs, max_error=1e-3)
    assert (list(found.keep), value(found, "last").op) == (["/all/LSTM"], "LSTM")
    assert error_of(by_onnxruntime(mended(found), inputs)["out/y"], by_onnxruntime(a, inputs)["out/y"]) < 1e-6


def test_floats_that_follow_from_the_sizes_are_kept_too(first):
    text = """g (float[batch, 16] x) => (float[batch, 16] y) {
        size = Size(x)  n = Cast<to = 1>(size)  many = Mul(n, big)  large = Mul(x, big)  y = Div(large, many) }"""
    a = first(named_model(text, big=2000.0))
    found = gkviewer.layers(a, in_fp16(a), inputs=X)
    assert "/many/Mul" in found.keep
    assert error_of(strictly(mended(found), X)[0], X["x"] / 64) < 0.01


def test_a_sine_that_magnifies_the_rounding_of_its_angle_is_named(first):
    text = "g (float[4, 16] x) => (float[4, 16] y) { angle = Mul(x, far)  s = Sin(angle)  y = Add(s, s) }"
    a = first(named_model(text, far=700.0))
    work = gkviewer.open(a, in_fp16(a, keep_io_types=True))
    inputs = {"x": X["x"].astype("f2").astype("f4")}
    compared = gkviewer.compare(work, device="numpy", inputs=inputs)
    assert (compared.verdict, "too large to be healthy" in " ".join(compared.notes)) == ("rounding", True)
    found = gkviewer.layers(work, inputs=inputs)
    assert found.first == "/s/Sin" == gkviewer.bisect(work, device="numpy", inputs=inputs).node_name
    assert error_of(strictly(mended(found), inputs)[0], 2 * np.sin(inputs["x"] * 700)) < 0.01


def test_an_epsilon_that_becomes_zero_is_blamed_and_not_the_division(first):
    a = first(rms_norms(eps=1e-12))
    inputs = {"x": X["x"] * np.float32([[1], [0], [1], [1]])}
    found = gkviewer.layers(a, cast_to(a, np.float16), inputs=inputs)
    assert (found.first, value(found, found.first).fault) == ("/e0/Add", "underflow")
    assert error_of(strictly(mended(found), inputs)[0], strictly(a, inputs)[0]) < 0.01


def test_an_overflow_that_does_no_harm_is_no_fault(first):
    text = "g (float[4, 16] x) => (float[4, 16] y) { e = Exp(x)  d = Add(e, one)  y = Div(one, d) }"
    a = first(named_model(text, one=1.0))
    found = gkviewer.layers(a, in_fp16(a), inputs={"x": X["x"] * 10})
    assert value(found, "/e/Exp").overflow
    assert found.first is None


@pytest.mark.parametrize("masked", [-np.inf, -1e9, np.finfo("f4").min, -1e4])
def test_a_saturated_mask_is_no_fault(first, masked):
    model, inputs = attention(masked)
    a = first(model)
    for b in (in_fp16(a), cast_to(a, np.float16)):
        found = gkviewer.layers(a, b, inputs=inputs)
        assert (found.first, value(found, "/biased/Add").masked) == (None, 8 * 3)
        assert not any(each.overflow or each.error > 0.01 for each in found.values)


@pytest.mark.parametrize("kind", ["QDQ", "QOperator"])
def test_a_mask_that_ruins_a_quantiser_is_found_and_excluded(first, kind):
    model, inputs = attention(-1e9)
    a = first(model)
    found = gkviewer.layers(a, quantised(a, kind, inputs), inputs=inputs)
    assert (found.first, list(found.keep)) == ("/biased/Add", ["/biased/Add", "/p/Softmax"])
    expected = by_onnxruntime(a, inputs)["out/y"]
    assert error_of(by_onnxruntime(mended(found, inputs), inputs)["out/y"], expected) < 0.05


@pytest.mark.parametrize(("kind", "per_channel"), [("dynamic", False), ("QDQ", True), ("QOperator", False)])
def test_a_quantised_pair_has_onnxruntime_s_figures_and_a_step_for_each_layer(first, kind, per_channel):
    model, inputs = convnet()
    a = first(model)
    b = quantised(a, kind, inputs, per_channel=per_channel)
    old, new = (by_onnxruntime(path, inputs)["out/y"].astype("f8") for path in (a, b))
    work = gkviewer.open(a, b)
    (figures,) = gkviewer.compare(work, device="numpy", inputs=inputs).as_json()["fidelity"]
    assert figures["snr_db"] == pytest.approx(-20 * np.log10(error_of(new, old)), abs=1.5)
    assert figures["cosine"] == pytest.approx(np.sum(old * new) / np.linalg.norm(old) / np.linalg.norm(new), abs=1e-4)
    assert (figures["top_agree"], figures["top_total"]) == (np.sum(old.argmax(1) == new.argmax(1)), 4)
    found = gkviewer.layers(work, inputs=inputs)
    assert found.first is gkviewer.bisect(work, inputs=inputs).step is None
    assert {"/a/Conv", "/b/Conv", "/hidden/Gemm", "/y/Gemm"} <= {each.name for each in found.values if each.own_error}
    assert max(each.own_error for each in found.values) < 0.03
    assert len(work.steps) > 3
    for number in range(len(work.steps) + 1):
        assert not verify(work.graph_at(number))
        assert error_of(gkviewer.run(work, step=number, device="numpy", inputs=inputs)["out/y"], old) < 0.05
    strict = gkviewer.layers(work, inputs=inputs, max_error=error_of(new, old) / 2)
    assert error_of(by_onnxruntime(mended(strict, inputs), inputs)["out/y"], old) < error_of(new, old) / 2


def test_a_quantiser_after_an_unchanged_operator_is_blamed_on_the_step_that_adds_it(first):
    text = """g (float[4, 16] x) => (float[4, 16] y) {
        e = Exp(x)  h = MatMul(e, w)  t = Tanh(h)  k = MatMul(t, w)  y = MatMul(k, w) }"""
    a = first(named_model(text, w=(16, 16)))
    work = gkviewer.open(a, quantised(a, "QDQ", {"x": X["x"] / 5}))
    found = gkviewer.bisect(work, inputs=X)
    added = [new for old, new in work.steps[found.step - 1].edit.values() if old is None]
    assert found.node_name == "/e/Exp"
    assert any(node.op == "QuantizeLinear" and found.node in node.inputs for node in added)


def test_bad_calibration_shows_as_clipping(first):
    model, inputs = convnet()
    a = first(model)
    calibration = {"x": inputs["x"] / 5}
    found = gkviewer.layers(a, quantised(a, "QDQ", calibration), inputs=inputs)
    outside = (inputs["x"] < calibration["x"].min()) | (inputs["x"] > calibration["x"].max())
    assert (found.first, value(found, "x").fault) == ("/a/Conv", "clipping")
    assert value(found, "x").clipped == pytest.approx(np.count_nonzero(outside), rel=0.03)


def test_a_wrong_weight_in_a_converted_model_is_still_different_and_is_found(first):
    a = first(rms_norms())
    broken = onnx.load(in_fp16(a))
    weight = next(each for each in broken.graph.initializer if each.name == "w1")
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight).T.copy(), "w1"))
    found = gkviewer.bisect(gkviewer.open(a, broken), inputs=X)
    assert (found.verdict, found.node_name) == ("different", "/h1/MatMul")


def test_sums_in_another_order_are_not_set_against_each_other(first):
    text = "g (float[4, 16] x) => (float[4, 16] y) {{ t = Tanh(x)  s = Add(t, {})  y = Add(s, {}) }}"
    weights = {"u": (4, 16), "v": (4, 16)}
    b = cast_to(first(named_model(text.format("v", "u"), **weights)), np.float16)
    found = gkviewer.layers(first(named_model(text.format("u", "v"), **weights)), b, inputs=X)
    assert [each.name for each in found.values] == ["x", "/t/Tanh", "/y/Add"]


def test_a_row_that_is_all_mask_is_rounding_unless_the_saturated_number_was_no_mask(first):
    model, inputs = attention(np.finfo("f4").min)
    a = first(model)
    work = gkviewer.open(a, in_fp16(a))
    inputs["mask"] *= 0
    assert gkviewer.compare(work, device="numpy", inputs=inputs).verdict == "rounding"
    assert max(each.own_error for each in gkviewer.layers(work, inputs=inputs).values) < 0.01
    a = first(named_model("g (float[4, 16] x) => (float[4, 16] y) { y = Div(x, big) }", big=-1e5))
    assert (
        gkviewer.compare(gkviewer.open(a, in_fp16(a)), device="numpy", inputs={"x": X["x"] * 100}).verdict
        == "different"
    )


def test_two_steps_of_one_trace():
    path = ROOT / "resources" / "examples" / "two_normalisations.gk"
    work = gkviewer.open(path, with_passes=["decrease-transfer-precision"])
    assert gkviewer.layers(work, after="split").error < 1e-5
    narrowed = gkviewer.layers(work, before="split", after="decrease-transfer-precision")
    assert narrowed.first is None
    assert {each.held_as for each in narrowed.values if each.own_error > 1e-5} == {"f16"}
    overflowing = gkviewer.layers(gkviewer.open(EXAMPLE[0], with_passes=["decrease-transfer-precision"]))
    assert overflowing.cast
    assert (value(overflowing, overflowing.first).fault, overflowing.recipe) == ("overflow", "")


def test_the_command_keeps_names_as_text_in_all_that_it_writes(first, capsys):
    name = "=<b>'\"]\nraise SystemExit({source})#\x1b[31m"
    model = rms_norms(gain=1000)
    model.graph.node[1].name = name
    a = first(model)
    b = in_fp16(a, keep_io_types=True)
    with pytest.raises(SystemExit) as stopped:
        main(["layers", str(a), str(b), "--json", "--save", "w.gkv", "--csv", "w.csv", "--recipe", "mend.py"])
    printed = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (stopped.value.code, printed["first"], printed["keep"][0]) == (0, name, name)
    assert {"name", "error", "cosine", "own_error", "overflow"} <= printed["values"][0].keys()
    assert printed["values"][2]["error"] == sys.float_info.max
    exec(Path("mend.py").read_text(), names := {})
    assert names["keep"] == printed["keep"]
    with Path("w.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["name"] for row in csv.DictReader(file) if row["first"] == "True"] == [f"'{name}"]
    saved = gkviewer.open("w.gkv").layers.as_json()
    assert saved == printed | {"recipe": printed["recipe"].replace(str(a), a.name)}
    with pytest.raises(SystemExit):
        main(["layers", str(a), str(b)])
    assert "\x1b" not in capsys.readouterr().out


def test_saved_layers_that_do_not_fit_are_refused(tmp_path):
    gkviewer.layers(work := gkviewer.open(*EXAMPLE))
    gkviewer.save(work, tmp_path / "whole.gkv")
    with zipfile.ZipFile(tmp_path / "whole.gkv") as whole, zipfile.ZipFile(tmp_path / "bad.gkv", "w") as bad:
        results = json.loads(whole.read("results.json"))
        results["layers"]["first"] = 1000
        for member in whole.namelist():
            bad.writestr(member, json.dumps(results) if member == "results.json" else whole.read(member))
    with pytest.raises(gkviewer.GkError, match="first go wrong at value 1000"):
        gkviewer.open(tmp_path / "bad.gkv")


def test_bad_input_gets_one_message(first):
    a = first(rms_norms())
    shorter = named_model("g (float[batch, 16] x) => (float[batch, 4] y) { y = MatMul(x, w) }", w=(16, 4))
    with pytest.raises(gkviewer.GkError, match=r"out/y is f32\[8, 16\] in the first graph and f32\[8, 4\]"):
        gkviewer.layers(a, shorter)
    with pytest.raises(gkviewer.GkError, match="must be a positive number"):
        gkviewer.layers(*EXAMPLE, max_error=0)
    with pytest.raises(gkviewer.GkError, match="comes after step 1"):
        gkviewer.layers(*EXAMPLE, before=3, after=1)


def test_an_output_that_fp16_cannot_hold_has_no_cure(first):
    a = first(named_model("g (float[4, 16] x) => (float[4, 16] y) { y = Mul(x, big) }", big=60000.0))
    found = gkviewer.layers(a, in_fp16(a), inputs=X)
    assert (found.first, list(found.keep), found.kept_error) == ("/y/Mul", [], None)


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the shared cases")
@pytest.mark.parametrize(
    ("case", "verdict", "node"),
    [
        ("fp16_healthy", "rounding", None),
        ("fp16_inputs_too", "rounding", None),
        ("fp16_overflow_in_layer_3", "different", "/layers.3/Pow_sq3"),
    ],
)
def test_the_shared_cases(case, verdict, node):
    work = gkviewer.open(SHARED / case / "before.onnx", SHARED / case / "after.onnx")
    inputs = SHARED / case / "inputs.npz"
    found = gkviewer.bisect(work, device="numpy", inputs=inputs)
    assert (found.verdict, found.node_name, gkviewer.layers(work, inputs=inputs).first) == (verdict, node, node)


def test_a_product_with_a_bias_is_paired_with_the_add_after_a_plain_product():
    weights = "x: f32[4, 2] = Input()\nw: f32[2, 2] = Const([[1, 2], [3, 4]])\nb: f32[2] = Const([5, 6])\n"
    whole = parse(weights + "dense = Gemm(x, w, b)\ny = Tanh(dense)\nOutput(y)")
    apart = parse(weights + "y = Sin(Add(MatMul(x, w), b))\nOutput(y)")
    found = gkviewer.layers(whole, apart)
    assert (value(found, "dense").error, found.first) == (0, "y")
