"""Work on weights alone is done when they are given, and padding is left out on a CPU."""

import numpy as np

from gkviewer.backends.registry import open_device
from gkviewer.runtime.cpu_lowering import lower_for_cpu
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.run import build
from tests.support import compared, graph_of, trace_of

CAST_WEIGHT = """
    x: f32[9, 16] = Input()
    w: f16[24, 16] = Parameter()
    Output(MatMul(x, Transpose(Cast(w, to='f32'), perm=[1, 0])))
"""
ODD_PRODUCT = "a: f16[33, 17] = Input()\nb: f16[17, 35] = Parameter()\nOutput(Neg(MatMul(Abs(a), b)))"


def test_a_run_is_the_product_alone_before_and_after():
    trace = trace_of(CAST_WEIGHT)
    programs = [lowering(trace.graph_at(step)) for lowering in (lower, lower_for_cpu) for step in (0, "last")]
    assert [(len(program.launches), bool(program.setup)) for program in programs] == [(1, True)] * 4


def test_other_weights_are_prepared_anew(device):
    graph = graph_of(CAST_WEIGHT)
    executable = build(graph, prepare_feeds(graph), open_device(device)).executable
    for number in (1, 2):
        inputs = {"x": np.ones((9, 16), np.float32), "w": np.full((24, 16), number, np.float16)}
        (result,) = executable.run(prepare_feeds(graph, inputs).by_id(graph)).outputs
        np.testing.assert_array_equal(result, np.full((9, 24), 16 * number))


def test_a_weight_that_is_updated_is_prepared_in_each_run():
    graph = graph_of("""
        w: f32[16, 16] = Parameter()
        u = Token()
        y = MatMul(Load(w, u), Neg(Load(w, u)))
        Output(y, Assign(w, y, UpdateState(u, y)))
    """)
    assert lower(graph).setup == lower_for_cpu(graph).setup == []


def test_a_cpu_skips_the_padding_and_the_comparison_says_so():
    trace = trace_of(ODD_PRODUCT)
    assert trace.graph_at().of_op("PadAkg")
    comparison = compared(trace, "cpu")
    assert sum(listing.flops for listing in comparison.after.listings) == 2 * 33 * 17 * 35
    assert comparison.verdict != "different"
    assert "The padding of 1 product was skipped" in " ".join(comparison.notes)


def test_what_a_prepared_weight_is_made_from_is_ready_though_a_run_reads_it_too(device):
    graph = graph_of("""
        x: f32[4, 4] = Input()
        w: f32[4, 4] = Parameter()
        shared = Neg(w)
        Output(MatMul(x, Abs(shared)), Add(x, shared))
    """)
    x, w = np.random.default_rng(0).standard_normal((2, 4, 4), np.float32)
    product, _ = build(graph, prepare_feeds(graph, {"x": x, "w": w}), open_device(device)).run().values()
    np.testing.assert_allclose(product, x.astype("f8") @ np.abs(w), atol=1e-5)
