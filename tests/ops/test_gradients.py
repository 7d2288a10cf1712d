"""The gradients of layers against central differences of the layers themselves, in float64."""

import numpy as np
import pytest

from gkviewer.backends.registry import open_device
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.run import build
from tests.support import graph_of, run

RANDOM = np.random.default_rng(0).standard_normal
X, WEIGHT, CHANNEL, ROW = RANDOM((2, 4, 6, 5)), RANDOM((6, 2, 3, 2)), RANDOM(4), RANDOM((6, 5))


def graph_with(text, inputs):
    return graph_of("".join(f"{name}: f64{list(x.shape)} = Input()\n" for name, x in inputs.items()) + text)


def assert_gradients(forward, backward, device, **inputs):
    """`forward` outputs y, and `backward` outputs the gradient of sum(y * dy) for each input in turn."""
    graph, random = graph_with(forward, inputs), np.random.default_rng(1).standard_normal

    def layer(**changed):
        (y,) = build(graph, prepare_feeds(graph, inputs | changed), open_device("numpy")).run().values()
        return y

    given = inputs | {"dy": random(layer().shape)}
    gradients = run(graph_with(backward, given), device, given).values()
    for (name, x), gradient in zip(inputs.items(), gradients, strict=True):
        assert gradient.shape == x.shape
        for direction in random((2, *x.shape)):
            change = layer(**{name: x + 1e-6 * direction}) - layer(**{name: x - 1e-6 * direction})
            np.testing.assert_allclose((gradient * direction).sum(), (change * given["dy"]).sum() / 2e-6, 1e-6, 1e-7)


@pytest.mark.parametrize(
    "window",
    [
        "strides=[2, 3], dilations=[1, 1], pads=[0, 0, 0, 0], auto_pad='SAME_UPPER'",
        "strides=[2, 1], dilations=[1, 2], pads=[0, 0, 0, 0], auto_pad='VALID'",
        "strides=[3, 2], dilations=[2, 1], pads=[2, 0, 1, 3], auto_pad='NOTSET'",
    ],
)
def test_convolution(window, device):
    of_x = f"ConvInputGrad(dy, w, shape={list(X.shape)}, groups=2, {window})"
    of_w = f"ConvWeightGrad(dy, x, shape={list(WEIGHT.shape)}, groups=2, {window})"
    assert_gradients(f"Output(Convolution(x, w, groups=2, {window}))", f"Output({of_x}, {of_w})", device, x=X, w=WEIGHT)


@pytest.mark.parametrize("window", ["strides=[2, 1], auto_pad='SAME_UPPER'", "strides=[2, 3], auto_pad='VALID'"])
def test_max_pool(window, device):
    pool = f"MaxPool(x, kernel_shape=[3, 2], {window})"
    backward = f"Output(MaxPoolGrad(x, {pool}, dy, kernel_shape=[3, 2], {window}))"
    assert_gradients(f"Output({pool})", backward, device, x=X)


def items(call):
    return f"g = {call}\nOutput({', '.join(f'TupleGetItem(g, index={index})' for index in range(3))})"


@pytest.mark.parametrize("training", [True, False])
def test_batch_norm(training, device):
    mean, variance = (X.mean((0, 2, 3)), X.var((0, 2, 3))) if training else (CHANNEL / 2, CHANNEL**2)
    statistics = f"m: f64[4] = Const({mean.tolist()})\nv: f64[4] = Const({variance.tolist()})\n"
    y = f"BatchNormalization(x, scale, offset, m, v, training={training})"
    forward = statistics + (f"Output(TupleGetItem({y}, index=0))" if training else f"Output({y})")
    backward = statistics + items(f"BatchNormGrad(dy, x, scale, m, v, training={training})")
    assert_gradients(forward, backward, device, x=X, scale=CHANNEL, offset=-CHANNEL)


@pytest.mark.parametrize("axis", [1, 2])
def test_layer_norm(axis, device):
    layer = f"n = LayerNorm(x, gamma, beta, axis={axis}, epsilon=0.01)\n"
    moments = "TupleGetItem(n, index=2), TupleGetItem(n, index=1)"
    backward = layer + items(f"LayerNormGrad(x, dy, {moments}, gamma, axis={axis}, params_axis=2, epsilon=0.01)")
    assert_gradients(layer + "Output(TupleGetItem(n, index=0))", backward, device, x=X, gamma=ROW, beta=-ROW)
