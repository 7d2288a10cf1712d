"""Composite operators against their textbook formulas, and gradients against finite differences."""

import numpy as np
import pytest

from tests.support import assert_results, graph_of, run
from tests.support_random import gelu, softmax

X, DY = np.random.default_rng(0).standard_normal((2, 3, 4, 5))
LABELS = softmax(DY, -1)


def result_of(call):
    graph = graph_of(f"x: f64[n, 4, 5] = Input()\ndy: f64[n, 4, 5] = Input()\nOutput({call})")
    return list(run(graph, inputs={"x": X, "dy": DY}).values())


def gradient(total):
    nudges = np.eye(X.size).reshape(-1, *X.shape) * 1e-6
    return np.reshape([(total(X + nudge) - total(X - nudge)) / 2e-6 for nudge in nudges], X.shape)


@pytest.mark.parametrize(
    ("call", "forward"),
    [
        ("GeLUGrad(dy, x, GeLU(x))", gelu),
        ("TanhGrad(Tanh(x), dy)", np.tanh),
        ("SigmoidGrad(Sigmoid(x), dy)", lambda x: 1 / (1 + np.exp(-x))),
        ("ReluGrad(dy, ReLU(x))", lambda x: np.maximum(x, 0)),
        ("SoftmaxGrad(dy, Softmax(x, axes=[1]), axes=[1])", lambda x: softmax(x, 1)),
    ],
)
def test_gradients(call, forward):
    np.testing.assert_allclose(*result_of(call), gradient(lambda x: (forward(x) * DY).sum()), atol=1e-7)


def test_cross_entropy_and_its_gradient():
    def losses(x):
        return -(LABELS * np.log(softmax(x, -1))).sum(-1)

    loss, slope = result_of("SoftmaxCrossEntropy(x, Softmax(dy))")
    np.testing.assert_allclose(loss, losses(X))
    np.testing.assert_allclose(slope, gradient(lambda x: losses(x).sum()), atol=1e-7)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("BiasAdd(x, Const([1, 2, 3, 4]))", X + np.arange(1, 5)[:, None]),
        ("BiasAddGrad(dy)", DY.sum((0, 2))),
        ("ReduceMean(x, axes=[0, -1])", X.mean((0, 2))),
        ("OnesLike(Log(x))", np.ones_like(X)),
        ("Flatten(Squeeze(ExpandDims(x, axes=[0]), axes=[0]))", X.reshape(3, 20)),
    ],
)
def test_values(call, expected):
    np.testing.assert_allclose(*result_of(call), expected, strict=True)


def test_half_precision_sums_do_not_overflow_on_the_way(device):
    graph = graph_of("x: f16[4096] = Input()\ny = ReduceMean(x)\nOutput(y)")
    assert_results(run(graph, device, {"x": np.full(4096, 100)}), {"out/y": 100})
