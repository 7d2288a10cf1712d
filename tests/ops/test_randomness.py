"""Random operators have the right distribution, and draw the same at every step and on every device."""

import numpy as np

from tests.ops.onnx_models import Call, traced
from tests.support import assert_results, graph_of, run

ONES = np.ones((100, 200), np.float32)
CALLS = [
    *[Call("RandomUniform", shape=ONES.shape, low=2.0, high=6.0)] * 2,
    Call("RandomNormalLike", ONES, mean=1.0, scale=3.0, dtype=11),
    Call("Dropout", ONES, np.float32(0.25), np.True_, outputs=2),
]


def test_distributions(tmp_path):
    trace, inputs = traced(CALLS, tmp_path)
    uniform, twin, normal, dropped, mask = run(trace.graph_at("last"), inputs=inputs).values()
    assert 2 <= uniform.min() < 2.01 and 5.99 < uniform.max() <= 6
    assert normal.dtype == np.float64
    moments = [uniform.mean(), uniform.var(), normal.mean(), normal.std(), 4 * mask.mean()]
    np.testing.assert_allclose(moments, [4, 4 / 3, 1, 3, 3], atol=0.07)
    np.testing.assert_allclose(dropped, mask / 0.75, 1e-6)
    rows = np.reshape([uniform, twin, normal, mask, np.roll(uniform, 1)], (5, -1))
    np.testing.assert_allclose(np.corrcoef(rows), np.eye(5), atol=0.03)


def test_every_step_and_device_draws_the_same(device, tmp_path):
    trace, inputs = traced(CALLS, tmp_path)
    assert_results(run(trace.graph_at("last"), device, inputs), run(trace.graph_at(0), inputs=inputs), atol=1e-5)


def test_classes_are_drawn_as_often_as_their_share_of_the_weights():
    graph = graph_of("w: f32[4] = Input()\nOutput(RandomClasses(w, seed=1, count=20000))")
    (drawn,) = run(graph, inputs={"w": np.float32([1, 0, 6, 3])}).values()
    np.testing.assert_allclose(np.bincount(drawn) / drawn.size, [0.1, 0, 0.6, 0.3], atol=0.01)
