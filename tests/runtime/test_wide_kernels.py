from tests.support import assert_results, run, trace_of


def test_26_column_reductions_in_f64_fit_one_kernel(device):
    sums = ", ".join(f"ReduceSum(Add(y, {number}.5), axes=[0])" for number in range(26))
    trace = trace_of(f"x: f64[512, 64] = Input()\ny = Tanh(x)\nOutput({sums})")
    assert trace.steps[-1].kernels == 1
    assert_results(run(trace.graph_at(), device), run(trace.graph), rtol=1e-12, atol=1e-12)
