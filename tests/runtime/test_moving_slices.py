import numpy as np

from gkviewer.runtime.control_flow import MAX_BUILDS
from tests.support import graph_of, run

SUM_OF_SQUARES = """
    x: f32[n, 3] = Input()
    turns: i64[] = Input()
    zeros: f32[1, 3] = Const(0)
    body = Function(target="body")
    with_x = Partial(body, x)
    results: (f32[1, 3],) = Loop(with_x, turns, Const(True), zeros)
    y = TupleGetItem(results, index=0)
    Output(y)

    def body():
        table: f32[n, 3] = Input()
        i: i64[] = Input()
        going: bool[] = Input()
        total: f32[1, 3] = Input()
        start = Reshape(i, shape=[1])
        row = Dynamic(table, start, Add(start, 1), op="Slice", settings=["starts", "ends"])
        Output(going, Add(total, Square(row)))
"""


def test_a_slice_that_follows_the_counter_needs_no_new_kernels(device):
    x = np.random.default_rng(0).standard_normal((MAX_BUILDS + 100, 3))
    results = run(graph_of(SUM_OF_SQUARES), device, {"x": x, "turns": len(x)})
    np.testing.assert_allclose(results["out/y"], np.square(x).sum(0, keepdims=True), rtol=1e-5)
