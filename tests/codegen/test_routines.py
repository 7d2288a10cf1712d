"""The CPU's products, convolutions, pools and attention, against their definitions in float64."""

import os
import platform
import random
import shutil
from functools import cache

import numpy as np
import pytest

from gkviewer.backends.cpu.backend import CpuBackend
from gkviewer.backends.registry import DEVICES
from gkviewer.codegen.c.dialect import C
from gkviewer.runtime.listing import list_kernels
from tests.emulation.compiler import TRAPS
from tests.support import assert_results, graph_of, run, trace_of
from tests.support_layers import convolved, max_pooled, spread, taps_of
from tests.support_random import softmax

SEEDS = range(int(os.environ.get("GKVIEWER_TEST_SEEDS", 10)))
SIZES = (1, 2, 5, 6, 7, 8, 15, 16, 17, 20, 49, 63, 64, 65, 97, 200, 333)
"""On both sides of a tile's rows, a strip, a panel and a block."""
COMPILERS = {
    "as shipped": None,
    "sanitized": " ".join(["gcc", *TRAPS]),
    "AVX2": "gcc -mno-avx512f",
    "SSE": "gcc -mno-avx",
    "clang": "clang",
}


@cache
def cpu_with(command):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", command)
        return CpuBackend()


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.thorough] if cc else []) for name, cc in COMPILERS.items()]
)
def cpu(request, monkeypatch):
    """The name of a cpu device, for each compiler and width of vector."""
    command = COMPILERS[request.param]
    if command is None:
        return "cpu"
    if not shutil.which(command.split()[0]) or ("-mno" in command and platform.machine() != "x86_64"):
        pytest.skip(f"{command} is not at hand")
    monkeypatch.setitem(DEVICES, "variant", lambda: cpu_with(command))
    return "variant"


def values(seed, **shapes):
    numbers = np.random.default_rng(seed)
    return {name: numbers.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}


def check(call, inputs, expected, device, weights=()):
    """Runs the call alone, and with an epilogue that reads a residual."""
    inputs = {**inputs, **values(99, residual=expected.shape)}
    types = {name: f"{'bool' if x.dtype == bool else 'f32'}{list(x.shape)}" for name, x in inputs.items()}
    head = "".join(f"{name}: {types[name]} = {'Parameter' if name in weights else 'Input'}()\n" for name in inputs)
    alone = graph_of(f"{head}y = {call}\nOutput(y)")
    joined = trace_of(f"{head}y = Abs(Add({call}, residual))\nOutput(y)").graph_at()
    for graph, wanted in ((alone, expected), (joined, np.abs(expected + inputs["residual"]))):
        np.testing.assert_allclose(run(graph, device, inputs)["out/y"], wanted, 1e-5, 5e-5, err_msg=f"{call} {types}")


@pytest.mark.parametrize("seed", SEEDS)
def test_products(seed, cpu):
    pick = random.Random(seed)
    m, k, n = pick.choices(SIZES, k=3)
    flip_a, flip_b = pick.choices([False, True], k=2)
    batches = [pick.choice([(), (3,)]) for _ in "ab"]
    inputs = values(seed, a=batches[0] + ((k, m) if flip_a else (m, k)), b=batches[1] + ((n, k) if flip_b else (k, n)))
    a, b = (x.astype(np.float64) for x in inputs.values())
    expected = (a.mT if flip_a else a) @ (b.mT if flip_b else b)
    check(f"MatMul(a, b, transpose_a={flip_a}, transpose_b={flip_b})", inputs, expected, cpu, pick.choice(["", "b"]))


def random_window(pick):
    """The image's sizes, the kernel's, and the attributes."""
    rank = pick.choice([1, 2, 2, 2, 3])
    kernel = pick.choice([[1] * rank, [3] * rank, [3] * rank, pick.choices([1, 2, 5, 7], k=rank)])
    strides = pick.choice([[1] * rank, [1] * rank, [2] * rank, pick.choices([1, 2, 3], k=rank)])
    dilations = pick.choice([[1] * rank, [1] * rank, pick.choices([1, 2], k=rank)])
    pads = pick.choice([[taps // 2 for taps in kernel * 2], [pick.randrange(taps) for taps in kernel * 2]])
    sizes = pick.choices({1: [5, 68, 9000], 2: [1, 7, 7, 14, 17, 33, 150], 3: [1, 4, 9, 18]}[rank], k=rank)
    sizes = [max(size, (taps - 1) * gap + 1) for size, taps, gap in zip(sizes, kernel, dilations, strict=True)]
    return sizes, kernel, {"strides": strides, "dilations": dilations, "pads": pads}


def written(attrs):
    return ", ".join(f"{key}={value!r}" for key, value in attrs.items())


@pytest.mark.parametrize("is_depthwise", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_convolutions(seed, is_depthwise, cpu):
    pick = random.Random(seed)
    sizes, kernel, attrs = random_window(pick)
    counts = [1, 3, 7, 40] if np.prod(sizes) > 300 else [1, 3, 40, 70, 530]
    channels, filters = (1, 1) if is_depthwise else (pick.choice(counts[:4]), pick.choice(counts))
    groups = attrs["groups"] = pick.choice(counts[1:4] if is_depthwise else [1, 1, 2])
    inputs = values(seed, x=(pick.randint(1, 2), groups * channels, *sizes), w=(groups * filters, channels, *kernel))
    check(f"Convolution(x, w, {written(attrs)})", inputs, convolved(*inputs.values(), **attrs), cpu)


@pytest.mark.parametrize("seed", SEEDS)
def test_transposed_convolutions(seed, cpu):
    pick = random.Random(seed)
    sizes, kernel, attrs = random_window(pick)
    attrs["pads"] = [min(pad, (taps - 1) // 2) for pad, taps in zip(attrs["pads"], kernel * 2, strict=True)]
    attrs["output_padding"] = [pick.randrange(stride) for stride in attrs["strides"]]
    groups = attrs["groups"] = pick.choice([1, 1, 3])
    channels, filters = pick.choice([1, 3, 20]), pick.choice([1, 5])
    inputs = values(seed, x=(pick.randint(1, 2), groups * channels, *sizes), w=(groups * channels, filters, *kernel))
    inputs["x"].flat[seed % inputs["x"].size] = np.inf
    with np.errstate(invalid="ignore"):
        expected = spread(*inputs.values(), **attrs)
    check(f"TransposedConvolution(x, w, {written(attrs)})", inputs, expected, cpu, pick.choice(["", "w"]))


@pytest.mark.parametrize(("taps", "stride", "dilation"), [(5, 1, 1), (5, 2, 1), (7, 1, 1), (3, 1, 4)])
def test_wide_depthwise_windows(taps, stride, dilation, cpu):
    attrs = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [taps // 2] * 4, "groups": 3}
    inputs = values(0, x=(1, 3, 13, 37), w=(3, 1, taps, taps))
    check(f"Convolution(x, w, {written(attrs)})", inputs, convolved(*inputs.values(), **attrs), cpu)


@pytest.mark.parametrize(
    ("sizes", "kernel", "strides"),
    [([12, 70], [9, 13], [1, 1]), ([5, 9, 20], [3, 3, 2], [2, 1, 2]), ([333], [33], [1]), ([333], [4], [3])],
    ids=["large", "three axes", "one axis", "one axis, strided"],
)
def test_pools_that_go_axis_by_axis(sizes, kernel, strides, cpu):
    attrs = {"strides": strides, "dilations": [1] * len(sizes), "pads": [taps // 2 for taps in kernel * 2]}
    inputs = values(0, x=(2, 3, *sizes))
    arguments = f"x, kernel_shape={kernel}, {written(attrs)}"
    check(f"MaxPool({arguments})", inputs, max_pooled(inputs["x"], kernel, **attrs), cpu)
    means = np.mean([seen for _, seen in taps_of(inputs["x"], kernel, **attrs)], axis=0)
    check(f"AveragePool({arguments}, count_include_pad=True)", inputs, means, cpu)


@pytest.mark.parametrize(
    ("kind", "gates", "variant", "direction"),
    [
        ("LSTM", 4, False, "bidirectional"),
        ("GRU", 3, False, "reverse"),
        ("GRU", 3, True, "forward"),
        ("RNN", 1, False, "bidirectional"),
    ],
)
def test_recurrent_layers(kind, gates, variant, direction, cpu):
    ways, batch, width = 1 + (direction == "bidirectional"), 27, 37
    sums, state = gates * width, (ways, batch, width)
    layer = values(0, x=(5, batch, 3), w=(ways, sums, 3), r=(ways, sums, width))
    optional = values(1, bias=(ways, 2 * sums), hidden=state, cell=state, peepholes=(ways, 3 * width))
    optional["lengths"] = np.arange(batch, dtype=np.int32) % 6
    for given in ({}, optional):
        inputs = {**layer, "r": layer["r"] / 4, **given}
        call = f"Recurrent({', '.join(inputs)}, {kind=}, {variant=}, {direction=}, given={list(given)})"

        def graph_in(dtype, inputs=inputs, call=call):
            types = {name: f"{'i32' if name == 'lengths' else dtype}{list(x.shape)}" for name, x in inputs.items()}
            head = "".join(f"{name}: {type_} = Input()\n" for name, type_ in types.items())
            return graph_of(f"{head}layer = {call}\nOutput(layer)")

        assert any(listing.summary.startswith(f"{kind} of") for listing in list_kernels(graph_in("f32"), C))
        assert_results(run(graph_in("f32"), cpu, inputs), run(graph_in("f64"), "numpy", inputs), 1e-5, 1e-5)


def test_a_pool_does_no_work_for_taps_that_lie_beyond_its_image(device):
    window = "x, kernel_shape=[1280, 1280], strides=[1280, 1280], ceil_mode=True"
    inputs = values(0, x=(1, 3, 7, 7))
    for call, reduce in ((f"AveragePool({window}, count_include_pad=True)", np.mean), (f"MaxPool({window})", np.max)):
        graph = graph_of(f"x: f32[1, 3, 7, 7] = Input()\ny = {call}\nOutput(y)")
        assert not any("280" in listing.summary for listing in list_kernels(graph, C))
        expected = reduce(inputs["x"], (2, 3), keepdims=True)
        np.testing.assert_allclose(run(graph, device, inputs)["out/y"], expected, 1e-5, 1e-7)


@pytest.mark.parametrize("side", [7, 14])
def test_an_image_that_leaves_a_few_pixels_over(side, cpu):
    attrs = {"strides": [1, 1], "dilations": [1, 1], "pads": [1] * 4, "groups": 1}
    inputs = values(0, x=(1, 41, side, side), w=(55, 41, 3, 3))
    check(f"Convolution(x, w, {written(attrs)})", inputs, convolved(*inputs.values(), **attrs), cpu)


@pytest.mark.parametrize("seed", SEEDS)
def test_pools(seed, cpu):
    pick = random.Random(seed)
    sizes, kernel, attrs = random_window(pick)
    inputs = values(seed, x=(2, pick.choice([1, 5, 33]), *sizes))
    inputs["x"].flat[:: pick.randint(50, 999)] = np.nan
    arguments = f"x, kernel_shape={kernel}, {written(attrs)}"
    check(f"MaxPool({arguments})", inputs, max_pooled(inputs["x"], kernel, **attrs), cpu)
    means = np.mean([seen for _, seen in taps_of(inputs["x"], kernel, **attrs)], axis=0)
    check(f"AveragePool({arguments}, count_include_pad=True)", inputs, means, cpu)


@pytest.mark.parametrize("seed", SEEDS)
def test_attention(seed, cpu):
    pick = random.Random(seed)
    queries, keys = pick.choice(SIZES) if seed % 3 else 1, pick.choice(SIZES)
    features, value_features = pick.choices([1, 8, 33, 64], k=2)
    sharing = pick.choice([1, 3])
    shapes = {"q": (2, 2 * sharing, queries, features), "k": (2, 2, keys, features), "v": (2, 2, keys, value_features)}
    inputs = values(seed, **shapes)
    q, k, v = (np.repeat(x, 2 * sharing // x.shape[1], axis=1).astype(np.float64) for x in inputs.values())
    attrs = {"scale": 0.5, "masks": pick.choices(["add", "keep", "drop"], k=pick.randint(0, 3)), "fills": []}
    scores = q @ k.mT * 0.5
    for number, kind in enumerate(attrs["masks"]):
        (mask,) = values(number, mask=[pick.choice([size, size, 1]) for size in scores.shape]).values()
        inputs[f"mask{number}"] = mask if kind == "add" else mask > 0
        attrs["fills"].append(-9.0)
        scores = scores + mask if kind == "add" else np.where((mask > 0) == (kind == "keep"), scores, -9)
    perms = [pick.choice([[0, 1, 2, 3], [0, 2, 1, 3], [0, 1, 3, 2], [2, 0, 3, 1]]) for _ in range(4)]
    attrs |= dict(zip(["query_perm", "key_perm", "value_perm", "result_perm"], perms, strict=True))
    inputs |= {name: inputs[name].transpose(np.argsort(perm)) for name, perm in zip("qkv", perms, strict=False)}
    expected = (softmax(scores, -1) @ v).transpose(perms[3])
    check(f"FusedAttention({', '.join(inputs)}, {written(attrs)})", inputs, expected, cpu)


@pytest.mark.parametrize(("queries", "sharing", "features"), [(1, 1, 64), (1, 4, 40), (3, 1, 8)])
def test_attention_of_a_few_queries(queries, sharing, features, cpu):
    shapes = {"q": (2, 2 * sharing, queries, features), "k": (2, 2, 201, features), "v": (2, 2, 201, 80)}
    inputs = values(0, **shapes, bias=(2 * sharing, queries, 201), flags=(2, 1, 1, 201))
    inputs["flags"] = inputs["flags"] > 0
    q, k, v = (np.repeat(inputs[x], 2 * sharing // shapes[x][1], axis=1).astype(np.float64) for x in "qkv")
    expected = softmax(np.where(inputs["flags"], q @ k.mT * 0.5 + inputs["bias"], -2), -1) @ v
    call = "FusedAttention(q, k, v, bias, flags, scale=0.5, masks=['add', 'keep'], fills=[0.0, -2.0])"
    check(call, inputs, expected, cpu)


@pytest.mark.parametrize("features", [1, 16], ids=["in a panel", "singly"])
@pytest.mark.parametrize(
    ("blank", "masked", "spoiled"), [("never", np.nan, np.nan), ("masked", 0, np.nan), ("nan", 0, 0)]
)
def test_a_query_that_sees_no_key_and_one_that_is_nan(blank, masked, spoiled, features, device):
    graph = graph_of(f"""
        q: f32[1, 1, 3, {features}] = Input()
        k: f32[1, 1, 200, {features}] = Input()
        mask: f32[3, 200] = Input()
        Output(FusedAttention(q, k, k, mask, masks=['add'], fills=[0.0], blank={blank!r}))
    """)
    mask = np.full((3, 200), -np.inf, np.float32)
    mask[1:, 150] = 0
    inputs = {"q": np.float32([1, np.nan, 1]).reshape(1, 1, 3, 1), "k": np.arange(200.0).reshape(1, 1, 200, 1)}
    inputs = {name: x.repeat(features, axis=-1) for name, x in inputs.items()}
    (result,) = run(graph, device, inputs | {"mask": mask}).values()
    np.testing.assert_allclose(result[..., -1].ravel(), [masked, spoiled, 150], 1e-6)


def test_an_infinite_pixel_spoils_only_the_windows_that_see_it():
    attrs = {"strides": [1, 1], "dilations": [1, 1], "pads": [1] * 4}
    for groups in (1, 2):
        inputs = values(0, x=(1, 2, 9, 9), w=(2, 2 // groups, 3, 3))
        inputs["x"][0, 0, 4, 8] = np.inf
        expected = convolved(*inputs.values(), **attrs, groups=groups)
        check(f"Convolution(x, w, {written(attrs)}, groups={groups})", inputs, expected, "cpu")


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    graph = trace_of("""
        x: f32[1, 70, 7, 7] = Input()
        w: f32[200, 70, 3, 3] = Parameter()
        y = Reshape(Tanh(Convolution(x, w, pads=[1, 1, 1, 1])), shape=[1, 2, 100, 49])
        Output(MatMul(FusedAttention(y, y, y), y, transpose_b=True))
    """).graph_at()
    results = []
    for threads in "13":
        monkeypatch.setenv("GKVIEWER_THREADS", threads)
        monkeypatch.setitem(DEVICES, f"on {threads}", CpuBackend)
        results += run(graph, f"on {threads}").values()
    np.testing.assert_array_equal(*results)


def test_a_layer_is_one_launch_whose_source_is_its_epilogue():
    graph = trace_of(
        "x: f32[64, 64] = Input()\nb: f32[64] = Parameter()\nOutput(Tanh(Add(MatMul(x, x), b)))"
    ).graph_at()
    (listing,) = list_kernels(graph, C)
    assert {graph[id].op for id in listing.nodes} == {"MatMul", "Add", "Tanh"}
    assert {graph[id].op for ids in listing.lines.values() for id in ids} >= {"Add", "Tanh"}
    assert listing.bytes_moved == (3 * 64 * 64 + 64) * 4
