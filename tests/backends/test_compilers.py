"""What compilers do to right source when they are left to themselves."""

import pytest

from gkviewer.runtime.lowering import lower
from tests.support import assert_results, run, trace_of

ROOT_OF_GAP = "x: f32[{}] = Input()\ns = Mul(x, 0.3)\nOutput(Sqrt(Sub(s, ReduceMin(s, axes=[{}], keepdims=True))))"


@pytest.mark.parametrize(("shape", "axis"), [("64, 100", 0), ("2, 50257", 1)])
def test_a_product_that_is_computed_twice_is_the_same_both_times(device, shape, axis):
    trace = trace_of(ROOT_OF_GAP.format(shape, axis))
    assert_results(run(trace.graph_at(), device), run(trace.graph), rtol=0, atol=0)


def test_ptx_leaves_no_product_free_to_be_contracted(nvrtc):
    launches = lower(trace_of(ROOT_OF_GAP.format("2, 50257", 1)).graph_at()).launches
    ptx = b"".join(nvrtc.compile_source(launch.cuda.text, "compute_90") for launch in launches)
    assert b"mul.rn.f32" in ptx
    assert b"mul.f32" not in ptx


def test_a_small_array_of_sums_is_aligned(device):
    trace = trace_of("""
x: f32[2, 2, 5, 6] = Input()
t = Reshape(Transpose(x, perm=[0, 2, 1, 3]), shape=[10, 12])
Output(t, ReduceSum(t, axes=[0]))""")
    assert_results(run(trace.graph_at(), device), run(trace.graph), atol=1e-5)


def test_a_kernel_on_which_gcc_12_crashes_still_runs():
    graph = trace_of("x: f16[5, 5] = Input()\nOutput(Extreme(x, axis=0, largest=True), Neg(x))").graph_at()
    assert_results(run(graph, "cpu"), run(graph))
