import numpy as np
import pytest

from gkviewer.api import load, optimize
from gkviewer.workspace.examples import resource
from tests.support import (
    CORPUS,
    assert_results,
    assert_sound,
    compared,
    gk_text,
    guards_refusing,
    model,
    nodes_of,
    rules_applied,
    run,
    trace_of,
)

# MindSpore's pattern, as it is written there.
LITERAL = {
    "x": "f32[4, 1, 1, 1] = Parameter([[[[1]]], [[[2]]], [[[3]]], [[[6]]]])",
    "scale": "f32[1] = Parameter(2)",
    "offset": "f32[1] = Parameter(0.5)",
    "mm": "f32[1] = Parameter(0)",
    "mv": "f32[1] = Parameter(1)",
    "k": "Const(0.1)",
    "u0": "Token()",
    "bn": "PureBatchNorm(x, scale, offset, epsilon=1e-5)",
    "mean": "TupleGetItem(bn, index=1)",
    "variance": "TupleGetItem(bn, index=2)",
    "d0": "Mul(Sub(mm, mean), k)",
    "a0": "AssignSub(mm, d0, u0)",
    "u1": "UpdateState(u0, a0)",
    "d1": "Mul(Sub(mv, variance), k)",
    "a1": "AssignSub(mv, d1, u1)",
    "y": "Depend(Depend(TupleGetItem(bn, index=0), a0), a1)",
    "done": "UpdateState(u1, a1)",
}
Y = np.reshape([-1.638087, -0.569043, 0.5, 3.70713], (4, 1, 1, 1))
VECTOR = {"out/y": Y, "state/mm": [0.3], "state/mv": [1.366667]}


def batch_norm(outputs="y, done", **changes):
    return gk_text(LITERAL | changes, outputs)


def fused(text, **options):
    return trace_of(text, "batch-norm-fusion", **options)


def steps(form):
    return {"d0": form.format("mm", "mean"), "d1": form.format("mv", "variance")}


@pytest.mark.parametrize("unguard", [[], ["stable-variance"]])
@pytest.mark.parametrize(
    ("form", "rule"),
    [
        ("Mul(Sub({}, {}), k)", "batch-norm"),
        ("Cast(Mul(Sub(Cast({}, to=f32), {}), k), to=f32)", "batch-norm-mix-precision-0"),
        ("Mul(Cast(Sub(Cast({}, to=f32), {}), to=f32), k)", "batch-norm-mix-precision-1"),
    ],
)
def test_each_literal_form_gives_the_vector(form, rule, unguard, device):
    alone, whole = (make(batch_norm(**steps(form)), unguard=unguard) for make in (fused, trace_of))
    assert (rules_applied(alone), alone.problems, whole.problems) == ([rule], [], [])
    left = set(alone.record_of("batch-norm-fusion").ops) - {"TupleGetItem", "Depend", "UpdateState"}
    assert left == {"BNTrainingReduce", "BNTrainingUpdate"}
    (update,) = nodes_of(alone, "BNTrainingUpdate")
    assert [update.attrs[key] for key in ("epsilon", "factor", "is_ref")] == [1e-5, np.float32(0.1), True]
    for graph in (alone.graph, alone.graph_at(), whole.graph_at()):
        assert_results(run(graph, device), VECTOR)


def test_the_two_operators_give_the_vector_by_themselves():
    state = {name: LITERAL[name] for name in ("x", "scale", "offset", "mm", "mv")}
    sums = "TupleGetItem(r, index=0), TupleGetItem(r, index=1)"
    calls = {"r": "BNTrainingReduce(x)", "t": f"BNTrainingUpdate(x, {sums}, scale, offset, mm, mv, Token())"}
    results = run(trace_of(gk_text(state | calls, "r, t")).graph)
    wanted = {"r.0": 12, "r.1": 50, "t.0": Y, "t.1": 0.3, "t.2": 1.366667, "t.3": 3, "t.4": 3.5}
    for name, value in wanted.items():
        np.testing.assert_allclose(results[f"out/{name}"], value, 1e-5)


def test_the_casts_vanish_with_their_rounding():
    trace = fused(batch_norm(**steps("Cast(Mul(Sub(Cast({}, to=f32), {}), k), to=f16)")))
    assert [run(trace.graph_at(step))["state/mm"] for step in (0, 1)] == pytest.approx([0.3000488, 0.3])


def test_results_3_and_4_move_the_variance_towards_the_biased_one():
    trace = fused(batch_norm(mean="TupleGetItem(bn, index=3)", variance="TupleGetItem(bn, index=4)"))
    assert_results(run(trace.graph_at()), VECTOR | {"state/mv": [1.25]})


def test_every_other_reader_is_served_from_the_update():
    others = {f"item{index}": f"Neg(TupleGetItem(bn, index={index}))" for index in range(5)}
    trace = fused(batch_norm(f"y, done, variance, a0, {', '.join(others)}", **others))
    assert (rules_applied(trace), nodes_of(trace, "PureBatchNorm")) == (["batch-norm"], [])
    assert_sound(trace)


def test_the_update_waits_for_an_earlier_write():
    earlier = {"u0": "UpdateState(Token(), Assign(mm, 5, Token()))", "d0": "Mul(Sub(Load(mm, u0), mean), k)"}
    guarded, unguarded = (fused(batch_norm(**earlier), unguard=off) for off in ([], ["keeps-order"]))
    assert_results(run(guarded.graph_at()), VECTOR | {"state/mm": [4.8]})
    assert compared(unguarded).verdict == "different"


@pytest.mark.parametrize(
    ("guard", "changes"),
    [
        ("constant-factor", {"k": "f32[] = Parameter(0.1)"}),
        ("constant-factor", {"k": "f64[] = Const(0.1)"}),
        ("getitem-indices", {"variance": "TupleGetItem(bn, index=3)"}),
        ("same-factor", {"d1": "Mul(Sub(mv, variance), scale)"}),
        ("per-channel-statistics", {"mm": "f32[2] = Parameter(0)"}),
        ("separate-statistics", {"d1": "Mul(Sub(Load(mm, u1), variance), k)", "a1": "AssignSub(mm, d1, u1)"}),
        ("separate-statistics", {"bn": "PureBatchNorm(x, mm, offset)"}),
        ("no-outside-users", {"outputs": "y, done, d0"}),
        ("keeps-effects", {"u1": "UpdateState(u0, a0, Assign(scale, 7, UpdateState(u0, a0)))"}),
        ("keeps-effects", {"u1": "UpdateState(u0, a0, Neg(TupleGetItem(bn, index=0)))"}),
    ],
)
def test_an_unsafe_form_is_declined_by_name_and_still_optimised_soundly(guard, changes):
    trace = fused(batch_norm(**changes))
    assert (rules_applied(trace), guards_refusing(trace)) == ([], [guard])
    assert_sound(trace_of(batch_norm(**changes)))


@pytest.mark.parametrize(("first", "raw"), [(4096, 158.1139), (5793, np.nan)])
def test_squares_about_the_mean_keep_a_variance_that_raw_sums_lose(first, raw):
    x = f"f32[2, 1, 1, 1] = Parameter([[[[{first}]]], [[[{first + 1}]]]])"
    text = batch_norm(x=x, scale="f32[1] = Parameter(1)", offset="f32[1] = Parameter(0)")
    stable, unstable = (run(fused(text, unguard=off).graph_at())["out/y"].flat[1] for off in ([], ["stable-variance"]))
    np.testing.assert_allclose([stable, unstable], [1, raw], 1e-3)


@pytest.mark.parametrize("x", ["f32[batch, 3, 2, 2]", "f16[4, 3, 5, 5]", "f32[1, 3, 1, 1]", "f64[2, 3, 1, 2]"])
@pytest.mark.parametrize("unbiased", [True, False])
def test_a_stock_batch_norm_keeps_all_its_results(x, unbiased):
    state = dict.fromkeys(["scale", "offset", "mm", "mv"], "f32[3] = Parameter()")
    call = f"BatchNorm(x, scale, offset, mm, mv, Token(), momentum=0.3, unbiased={unbiased})"
    trace = trace_of(gk_text({"x": f"{x} = Input()", **state, "bn": call}, "bn"))
    assert (rules_applied(trace)[0], trace.problems) == ("batch-norm-stock", [])
    assert compared(trace).verdict != "different"


def test_onnx_gets_its_new_statistics_as_values(device):
    state = dict.fromkeys(["scale", "offset", "mm", "mv"], "f32[3] = Const([1, 2, 3])")
    call = "BatchNormalization(x, scale, offset, mm, mv, momentum=0.8, training=True)"
    trace = trace_of(gk_text({"x": "f32[4, 3, 2, 2] = Input()", **state, "bn": call}, "bn"))
    x = np.random.default_rng(0).normal(5, 2, (4, 3, 2, 2)).astype(np.float32)
    results, old = run(trace.graph_at(), device, {"x": x}), np.array([1, 2, 3])
    assert (rules_applied(trace)[0], sorted(results)) == ("batch-norm-onnx", ["out/bn.0", "out/bn.1", "out/bn.2"])
    np.testing.assert_allclose(results["out/bn.1"], 0.8 * old + 0.2 * x.mean((0, 2, 3)), 1e-5)
    np.testing.assert_allclose(results["out/bn.2"], 0.8 * old + 0.2 * x.var((0, 2, 3)), 1e-5)


@pytest.mark.parametrize(
    ("path", "rules"),
    [
        (model("bn_train"), ["batch-norm"]),
        (model("bn_train_mix0"), ["batch-norm-mix-precision-0"]),
        (model("bn_train_mix1_v1"), ["batch-norm-mix-precision-1"]),
        (model("bn_train_stock_v1"), ["batch-norm-stock"]),
        (resource("examples/resnet_block_train.mindir"), ["batch-norm-stock"] * 3),
        (CORPUS.parent / "onnx" / "resnet_block_training" / "model.onnx", ["batch-norm-onnx"] * 3),
    ],
)
def test_real_exports_lose_their_batch_norms(path, rules):
    trace = optimize(load(path), passes=["batch-norm-fusion"])
    assert rules_applied(trace) == rules
    assert not {"BatchNorm", "BatchNormalization", "AssignSub", "Cast"} & set(trace.passes[-1].ops)
    assert compared(trace).verdict != "different"


@pytest.mark.parametrize("shape", [(16, 8, 28, 28), (24, 3, 28, 28), (2, 2, 130, 130), (5000, 2, 2, 2)])
@pytest.mark.parametrize(("centre", "first"), [(0, 0), (0, 100), (1000, -1000)])
def test_neither_an_outlier_nor_a_large_mean_costs_accuracy(shape, centre, first):
    state = {
        name: f"f32[{shape[1]}] = Parameter({value})"
        for name, value in {"scale": 1, "offset": 0, "mm": 0, "mv": 1}.items()
    }
    x = np.random.default_rng(0).normal(centre, 1, shape).astype(np.float32)
    x[0, :, 0, 0] += first
    assert (
        compared(trace_of(batch_norm(x=f"f32{list(shape)} = Input()", **state)), "auto", {"x": x}).verdict
        != "different"
    )


@pytest.mark.parametrize("shape", [(6, 3), (6, 3, 5), (2, 3, 2, 4, 3)])
def test_a_batch_norm_of_any_rank_is_fused_and_agrees_with_float64(shape, device):
    state = {name: LITERAL[name].replace("[1]", "[3]") for name in ("scale", "offset", "mm", "mv")}
    trace = trace_of(batch_norm(x=f"f32{list(shape)} = Input()", **state))
    assert (rules_applied(trace)[0], trace.problems) == ("batch-norm", [])
    x = np.random.default_rng(0).normal(3, 2, shape).astype(np.float32)
    wide, axes = x.astype(np.float64), (0, *range(2, len(shape)))
    y = 2 * (wide - wide.mean(axes, keepdims=True)) / np.sqrt(wide.var(axes, keepdims=True) + 1e-5) + 0.5
    expected = {"out/y": y, "state/mm": 0.1 * wide.mean(axes), "state/mv": 0.9 + 0.1 * wide.var(axes, ddof=1)}
    assert_results(run(trace.graph_at(), device, {"x": x}), expected, atol=1e-5)
