import zlib
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import gkviewer
from gkviewer import GkError
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.inputs.sets import search_seeds, set_description
from gkviewer.runtime.run import interpreted
from tests.support import graph_of, model, run

DATA = Path(__file__).parents[1] / "data" / "made_up"
SEEDS = {set_description(seed): seed for seed in search_seeds(0)}
EVERY_SET = [0, *SEEDS.values()]


def made_up(graph, seed):
    return {graph[id].name: values for id, values in prepare_feeds(graph, None, seed).by_id(graph).items()}


@pytest.mark.parametrize("seed", [0, 999_999, 2**31 - 1, 2**70])
def test_each_searching_set_has_a_seed_of_its_own_that_fits_32_bits(seed):
    seeds = search_seeds(seed)
    assert set_description(seed) == ""
    assert len({set_description(each) for each in seeds} - {""}) == len(seeds) == 5
    assert all(each < 2**31 and not search_seeds(each) for each in seeds)


def test_an_ordinary_seed_gives_plain_draws():
    values = made_up(graph_of("x: f32[9] = Input()\nmask: i64[9] = Input()\nOutput(x, mask)"), 7)
    x, mask = (np.random.default_rng([7, zlib.crc32(name)]) for name in (b"x", b"mask"))
    np.testing.assert_array_equal(values["x"], x.standard_normal(9, np.float32))
    np.testing.assert_array_equal(values["mask"], mask.integers(0, 2, 9))


def test_the_sets_cover_signs_and_scales_and_keep_a_variance_positive():
    graph = graph_of("x: f32[999] = Input()\nv: f32[999] = Input()\nOutput(x, Sqrt(v))")
    sets = {name: made_up(graph, seed) for name, seed in SEEDS.items()}
    assert sets["all negative"]["x"].max() < 0 < sets["all positive"]["x"].min()
    assert sets["16 times larger"]["x"].std() == pytest.approx(16, rel=0.1)
    assert sets["1,000 times smaller"]["x"].std() == pytest.approx(0.001, rel=0.1)
    assert all(0 < values["v"].min() < values["v"].max() < 1 for values in sets.values())


def test_integers_go_beyond_one_unless_they_are_counts():
    graph = graph_of("""
        signed: i8[99] = Input()
        unsigned: u8[99] = Input()
        power: i8[99] = Input()
        seq_lens: i64[99] = Input()
        turns: i64[] = Input()
        Output(Abs(signed), unsigned, Pow(unsigned, Cast(power, to=u8)), seq_lens, turns)
    """)
    sets = [made_up(graph, seed) for seed in SEEDS.values()]
    assert min(values["signed"].min() for values in sets) < -99
    assert max(values["unsigned"].max() for values in sets) > 200
    assert all({*values["power"], *values["seq_lens"]} == {0, 1} and values["turns"] == 3 for values in sets)


def test_a_float_that_counts_steps_keeps_a_bias_correction_finite():
    graph = graph_of("t: f32[] = Input()\nOutput(Sqrt(Sub(1.0, Pow(0.999, Add(t, 1.0)))))")
    assert all(made_up(graph, seed)["t"] >= 0 for seed in SEEDS.values())


@pytest.mark.parametrize(
    ("name", "dtype", "use"),
    [
        ("m", "bool", "Not(m)"),
        ("attention_mask", "f32", "Neg(attention_mask)"),
        ("m", "i64", "Sub(1.0, Cast(ExpandDims(m, axes=[1]), to=f32))"),
        ("m", "f32", "Mul(Sub(1.0, m), -10000.0)"),
        ("m", "i32", "Not(Cast(m, to=bool))"),
    ],
)
def test_a_mask_is_ones_and_then_padding(name, dtype, use):
    graph = graph_of(f"{name}: {dtype}[20, 6] = Input()\nOutput({use})")
    padded = [[1] * ones + [0] * (6 - ones) for ones in range(1, 6)]
    for seed in SEEDS.values():
        assert all(row in padded for row in made_up(graph, seed)[name].tolist())


def test_neither_a_gate_nor_token_ids_are_taken_for_a_mask():
    graph = graph_of("""
        gate: f32[99] = Input()
        ids: i64[99] = Input()
        table: f32[50] = Input()
        Output(Sub(1.0, gate), Equal(ids, 0), Gather(table, ids))
    """)
    values = made_up(graph, SEEDS["all negative"])
    assert values["gate"].max() < 0
    assert len(set(values["ids"])) > 20


def test_the_weights_that_a_mindir_lacks_keep_their_scale_in_every_set():
    graph = graph_of("w: f32[50, 400] = Parameter()\nOutput(Neg(w))")
    graph.format = "mindir"
    for seed in EVERY_SET:
        weight = made_up(graph, seed)["w"]
        assert (weight.mean(), weight.std()) == pytest.approx((0, 1 / 20), abs=0.002)


@pytest.mark.parametrize("file", ["shared_indices.onnx", "negative_indices.onnx"])
def test_onnxruntime_accepts_indices_that_feed_several_operators(file):
    graph = gkviewer.load(DATA / file)
    session = onnxruntime.InferenceSession(DATA / file)
    for seed in EVERY_SET:
        ours = next(iter(interpreted(graph, prepare_feeds(graph, None, seed)).run().values()))
        np.testing.assert_allclose(ours, session.run(None, made_up(graph, seed))[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("index", "in_numpy"),
    [
        ("Add(i, 11)", lambda i, j, x: i + 11),
        ("Sub(i, 100)", lambda i, j, x: i - 100),
        ("Sub(40, i)", lambda i, j, x: 40 - i),
        ("Add(i, 30)", lambda i, j, x: i + 30),
        ("Mul(i, -20)", lambda i, j, x: i * -20),
        ("Add(Mul(i, 4), j)", lambda i, j, x: i * 4 + j),
        ("Mul(i, j)", lambda i, j, x: i * j),
        ("Div(Sub(i, j), 3)", lambda i, j, x: np.trunc((i - j) / 3)),
        ("Add(Abs(i), Mod(j, 9))", lambda i, j, x: abs(i) + j % 9),
        ("CumSum(i, axis=0)", lambda i, j, x: np.cumsum(i)),
        ("Cast(Mul(x, 50.0), to=i64)", lambda i, j, x: np.trunc(x * 50)),
    ],
)
def test_an_index_that_is_computed_stays_in_range(index, in_numpy):
    graph = graph_of(f"""
        table: f32[12] = Input()
        i: i64[40] = Input()
        j: i64[40] = Input()
        x: f32[40] = Input()
        Output(Gather(table, {index}))
    """)
    for seed in EVERY_SET:
        values = made_up(graph, seed)
        indices = in_numpy(values["i"], values["j"], values["x"])
        assert -12 <= indices.min() <= indices.max() < 12


@pytest.mark.parametrize(
    ("use", "size"),
    [
        ("GatherND(table, at)", 3),
        ("GatherND(table, Slice(at, starts=[0], ends=[1], axes=[1]), batch_dims=1)", 5),
        ("ScatterND(table, at, ReduceSum(updates, axes=[1]))", 3),
        ("ScatterElements(table, at, updates, axis=1)", 5),
    ],
)
def test_an_index_fits_the_smallest_of_its_uses(use, size):
    graph = graph_of(f"""
        table: f32[3, 5] = Input()
        wide: f32[90] = Input()
        at: i64[3, 2] = Input()
        updates: f32[3, 2] = Input()
        Output(Gather(wide, at), {use})
    """)
    seen = {index for seed in (1, 2, 3, *EVERY_SET) for index in made_up(graph, seed)["at"].flat}
    assert seen == set(range(size))


def test_an_index_leaves_room_for_an_offset_that_was_given():
    graph = graph_of("t: f32[12] = Input()\ni: i64[40] = Input()\nk: i64[] = Input()\nOutput(Gather(t, Add(i, k)))")
    assert run(graph, inputs={"t": np.arange(12), "k": 11})["out/0"].tolist() == [11] * 40


def test_a_run_that_fails_on_made_up_values_names_the_node_the_input_and_the_option():
    graph = graph_of("""
        table: f32[4] = Input()
        i: i64[8] = Input()
        x: f32[8] = Input()
        fine = Gather(table, i)
        wild = Gather(table, Cast(Mul(Exp(x), 99.0), to=i64))
        Output(Add(fine, wild), Gather(table, Neg(i)))
    """)
    with pytest.raises(GkError, match=r"^wild fails: an index is .*; the values of x were made up.* --inputs"):
        run(graph)
    with pytest.raises(GkError, match=r"^wild fails: an index is 99, but its axis has only 4 elements$"):
        run(graph, inputs={"x": np.zeros(8)})


def test_the_logarithm_of_a_draw_with_seed_zero_is_finite(device):
    results = run(gkviewer.load(DATA / "uniform_seed_zero.onnx"), device=device)
    assert 0 < results["out/u"].min() <= results["out/u"].max() < 1
    np.testing.assert_allclose(results["out/y"], np.log(results["out/u"]), rtol=1e-5)


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_a_16_bit_draw_is_not_rounded_to_either_end(dtype):
    (drawn,) = run(graph_of(f"Output(RandomUniform(seed=0, shape=[50000], dtype={dtype}))")).values()
    assert 0 < float(drawn.min()) < float(drawn.max()) < 1


@pytest.mark.thorough
@pytest.mark.parametrize("case", ["mlp_train_adam", "bn_train_mix0", "control_flow", "dynamic_shape"])
def test_a_real_graph_is_finite_on_every_set(case):
    graph = gkviewer.load(model(case))
    for seed in EVERY_SET:
        results = interpreted(graph, prepare_feeds(graph, None, seed)).run()
        assert all(np.isfinite(values).all() for values in results.values())
