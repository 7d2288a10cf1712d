"""What a GPU makes of convolutions, attention and epilogues."""

import numpy as np
import pytest

from gkviewer.runtime.lowering import lower
from gkviewer.runtime.program import GemmLaunch
from tests.support import assert_results, run, trace_of
from tests.support_layers import convolved

LAYER = """
x: {0}[2, 5, 7] = Input()
w: {0}[7, 6] = Parameter()
turned: {0}[6, 7] = Parameter()
b: {0}[6] = Parameter()
by_row: {0}[5, 1] = Parameter()
y = {1}
Output(y)
"""
EPILOGUES = {
    "Add(MatMul(x, w), b)": "bias",
    "ReLU(Add(b, MatMul(x, turned, transpose_b=True)))": "bias and ReLU",
    "Add(MatMul(w, w, transpose_a=True), b)": "bias",
    "Add(MatMul(x, w), by_row)": None,
    "Tanh(Add(MatMul(x, w), b))": None,
    "Mul(MatMul(x, w), b)": None,
}


def products_of(program):
    return [launch for launch in program.launches if isinstance(launch, GemmLaunch)]


@pytest.mark.parametrize(("kernel", "groups"), [(3, 1), (1, 1), (3, 3)])
def test_a_half_precision_convolution_is_an_aligned_product(kernel, groups, device):
    attrs = {"strides": [1, 1], "dilations": [1, 1], "pads": [kernel // 2] * 4, "groups": groups}
    graph = trace_of(f"""
        x: f16[2, 3, 7, 7] = Input()
        w: f16[6, {3 // groups}, {kernel}, {kernel}] = Parameter()
        y = ReLU(Convolution(x, w, pads={attrs["pads"]}, groups={groups}))
        Output(y)
    """).graph_at()
    program = lower(graph)
    assert [(product.k % 8, product.n % 8) for product in products_of(program)] == [(0, 0)]
    assert groups > 1 or len(program.launches) == 3
    shapes = {"x": (2, 3, 7, 7), "w": (6, 3 // groups, kernel, kernel)}
    numbers = np.random.default_rng(0)
    inputs = {name: numbers.integers(-4, 5, shape).astype(np.float16) for name, shape in shapes.items()}
    np.testing.assert_array_equal(run(graph, device, inputs)["out/y"], convolved(*inputs.values(), **attrs).clip(0))


def test_fused_attention_costs_no_launch_more_than_the_operators_that_it_replaced(device):
    heads = "Transpose(Reshape(Add(MatMul(x, w{0}), b), shape=[1, 6, 2, 4]), perm=[0, 2, 1, 3])"
    text = f"""
        x: f32[1, 6, 8] = Input()
        w1: f32[8, 8] = Parameter()
        w2: f32[8, 8] = Parameter()
        w3: f32[8, 8] = Parameter()
        b: f32[8] = Parameter()
        weights = Softmax(MatMul({heads.format(1)}, {heads.format(2)}, transpose_b=True), axes=[-1])
        Output(MatMul(weights, {heads.format(3)}))
    """
    fused, plain = (trace_of(text, without=[*off, "parallel-fusion"]) for off in ([], ["attention-fusion"]))
    assert fused.graph_at().of_op("FusedAttention")
    assert len(lower(fused.graph_at()).launches) == len(lower(plain.graph_at()).launches)
    assert_results(run(fused.graph_at(), device), run(plain.graph), 1e-4, 1e-4)


@pytest.mark.parametrize(("result", "epilogue"), EPILOGUES.items())
def test_cublaslt_takes_a_bias_and_a_relu_only_when_asked_to(result, epilogue):
    graph = trace_of(LAYER.format("f32", result)).graph_at()
    program = lower(graph, uses_cublaslt=True)
    assert ([each.epilogue for each in products_of(program)], len(program.launches)) == (
        [epilogue],
        1 if epilogue else 2,
    )
    assert [each.epilogue for each in products_of(lower(graph))] == [None]


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 1e-5), ("f16", 1e-2)])
@pytest.mark.parametrize("result", EPILOGUES)
def test_cublaslt_gives_what_the_operators_do(result, dtype, tolerance):
    trace = trace_of(LAYER.format(dtype, result), without=["insert-pad"])
    assert_results(run(trace.graph_at(), "gpu:cublaslt"), run(trace.graph), tolerance, tolerance)
