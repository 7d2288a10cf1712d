import numpy as np
import pytest

from gkviewer.api import load, optimize
from tests.support import (
    CORPUS,
    assert_results,
    compared,
    graph_of,
    guards_refusing,
    model,
    nodes_of,
    rules_applied,
    run,
    trace_of,
)


def product(a, b, dtype="f16", attrs=""):
    return f"a: {dtype}{list(a)} = Input()\nb: {dtype}{list(b)} = Input()\ny = MatMul(a, b, {attrs})\nOutput(y)"


def padded(*arguments, unguard=(), **keywords):
    return trace_of(product(*arguments, **keywords).replace("'", ""), "cluster", "insert-pad", unguard=unguard)


def tails(trace):
    return [[list(node.attrs["tail"]) for node in nodes_of(trace, op)] for op in ("PadAkg", "UnPadAkg")]


def test_the_operators_give_the_vector(device):
    text = """
        x: f32[2, 2] = Parameter([[1, 2], [3, 4]])
        grown = PadAkg(x, head=[0, 0], tail=[1, 1])
        framed = PadAkg(x, head=[1, 0], tail=[0, 1], pad_val=-1)
        empty = PadAkg(UnPadAkg(x, tail=[2, 0]), head=[1, 0], tail=[0, 0], pad_val=7)
        back = UnPadAkg(grown, tail=[1, 1])
        Output(grown, framed, empty, back)
    """
    wanted = {
        "out/grown": [[1, 2, 0], [3, 4, 0], [0, 0, 0]],
        "out/framed": [[-1, -1, -1], [1, 2, -1], [3, 4, -1]],
        "out/empty": [[7, 7]],
        "out/back": [[1, 2], [3, 4]],
    }
    for step in (0, "last"):
        assert_results(run(trace_of(text).graph_at(step), device), wanted)


@pytest.mark.parametrize("flip_b", [False, True])
@pytest.mark.parametrize("flip_a", [False, True])
def test_all_four_transposes_have_their_tails_and_keep_even_infinities(flip_a, flip_b, device):
    random = np.random.default_rng(0)
    a, b = random.integers(-4, 5, (3, 5)).astype(np.float16), random.integers(1, 5, (5, 7)).astype(np.float16)
    a[0, 0] = np.inf
    inputs = {"a": a.T if flip_a else a, "b": b.T if flip_b else b}
    text = product(inputs["a"].shape, inputs["b"].shape, attrs=f"transpose_a={flip_a}, transpose_b={flip_b}")
    trace = trace_of(text)
    assert tails(trace) == [[[11, 29] if flip_a else [29, 11], [25, 11] if flip_b else [11, 25]], [[29, 25]]]
    assert [node.attrs["Akg"] for node in nodes_of(trace, "MatMul")] == [True]
    wanted = (a.astype(float)[:, :, None] * b).sum(1)
    for step in ("insert-pad", "last"):
        assert_results(run(trace.graph_at(step), device, inputs), {"out/y": wanted}, 0, 0)


@pytest.mark.parametrize(
    ("a", "b", "wanted"),
    [
        ((32, 5), (5, 32), [[[0, 11], [11, 0]], []]),
        ((3, 16), (16, 32), [[[29, 0]], [[29, 0]]]),
        ((2, 3, 16), (16, 7), [[[0, 29, 0], [0, 25]], [[0, 29, 25]]]),
        (("batch", 3, 16), ("batch", 16, 32), [[[0, 29, 0]], [[0, 29, 0]]]),
    ],
)
def test_only_what_grows_is_padded_and_a_second_run_pads_nothing(a, b, wanted):
    trace = padded(a, b)
    assert (tails(trace), compared(trace).verdict != "different") == (wanted, True)
    assert optimize(trace.graph_at(), passes=["insert-pad"]).steps == []


@pytest.mark.parametrize(
    ("a", "b", "akg", "guards"),
    [
        ((32, 4096), (4096, 32), True, []),
        ((32, 4112), (4112, 32), False, []),
        ((3, 4097), (4097, 3), False, ["fits-akg"]),
        ((5001, 2000), (2000, 3000), False, ["fits-akg"]),
    ],
)
def test_a_product_that_is_not_padded_gets_akg_which_is_no_rewrite(a, b, akg, guards):
    trace = padded(a, b)
    assert ([node.attrs["Akg"] for node in nodes_of(trace, "MatMul")], guards_refusing(trace)) == ([akg], guards)
    assert (tails(trace), trace.rule_counts(trace.record_of("insert-pad"))) == ([[], []], {})


@pytest.mark.parametrize(
    ("guard", "trace"),
    [
        ("half-precision-only", lambda: padded((3, 5), (5, 7), "f32")),
        ("has-transpose-attrs", lambda: padded((3, 5), (5, 7), attrs="transpose_b=None")),
        ("known-product-sizes", lambda: padded(("batch", 5), (5, 7))),
        ("same-batch-dims", lambda: padded((5,), (5, 7))),
        ("inside-kernel", lambda: trace_of(product((3, 5), (5, 7)), "insert-pad")),
    ],
)
def test_a_product_is_declined_by_name(guard, trace):
    assert (guards_refusing(trace()), tails(trace())) == ([guard], [[], []])


@pytest.mark.parametrize("dtype", ["f32", "i32", "bf16"])
def test_any_dtype_can_be_padded_and_each_pad_has_its_own_operands(dtype):
    trace = padded((3, 5), (5, 7), dtype, unguard=["half-precision-only"])
    assert [str(node.type) for node in nodes_of(trace, "PadAkg")] == [f"{dtype}[32, 16]", f"{dtype}[16, 32]"]
    assert compared(trace).verdict != "different"


def test_padding_fuses_with_its_neighbours_and_the_product_stands_alone():
    layers = "MatMul(Tanh(MatMul(Abs(a), w)), w)"
    graph = optimize(graph_of(f"a: f16[3, 5] = Input()\nw: f16[5, 5] = Input()\nOutput(Neg({layers}))")).graph_at()
    kernels = {node.kernel: " ".join(sorted(graph[id].op for id in graph.members_of(node.kernel))) for node in graph}
    del kernels[None]
    wanted = ["Abs PadAkg", "MatMul", "MatMul", "Neg UnPadAkg", "PadAkg", "PadAkg", "PadAkg Tanh UnPadAkg"]
    assert sorted(kernels.values()) == wanted


@pytest.mark.parametrize(
    "path",
    [model("matmul_odd_fp16"), model("matmul_odd_batch_fp16"), CORPUS.parent / "onnx" / "mlp_fp16_odd" / "model.onnx"],
)
def test_real_exports_have_every_product_padded(path):
    trace = optimize(load(path))
    assert rules_applied(trace).count("pad-matmul") == 4
    assert all(size % 32 == 0 for node in nodes_of(trace, "MatMul") for size in node.type.shape[-2:])
