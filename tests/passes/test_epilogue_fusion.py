import pytest

import gkviewer
from tests.passes.test_fusion import kernels_of
from tests.support import assert_results, guards_refusing, run, trace_of

HEAD = """
x: f32[16, 16] = Input()
b: f32[16] = Parameter()
image: f32[1, 2, 6, 6] = Input()
w: f32[2, 2, 1, 1] = Parameter()
p = MatMul(x, x)
"""


@pytest.mark.parametrize(
    ("result", "kernels"),
    [
        ("Tanh(Add(p, b))", ["Add MatMul Tanh"]),
        ("Add(p, Transpose(x, perm=[1, 0]))", ["Add MatMul Transpose"]),
        ("Cast(Reshape(Neg(p), shape=[4, 64]), to='f64')", ["Cast MatMul Neg"]),
        ("Add(p, MatMul(x, x, transpose_b=True))", ["Add MatMul", "MatMul"]),
        ("p, ReLU(Add(Convolution(image, w), image))", ["Add Convolution ReLU", "MatMul"]),
    ],
)
def test_the_elementwise_work_after_a_product_joins_it(result, kernels, device):
    trace = trace_of(f"{HEAD}Output({result})")
    assert (kernels_of(trace.graph_at()), trace.problems) == (kernels, [])
    assert_results(run(trace.graph_at(), device), run(trace.graph), 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("result", "guard"),
    [
        ("Neg(p), p", "only-reader"),
        ("Softmax(p)", "element-for-element"),
        ("Add(p, Transpose(p, perm=[1, 0]))", "element-for-element"),
        ("Neg(BroadcastTo(p, shape=[2, 16, 16]))", "element-for-element"),
        ("Add(p, MatMul(x, x, transpose_b=True))", "free-kernel"),
    ],
)
def test_what_a_block_of_sums_cannot_serve_is_declined(result, guard):
    assert guard in guards_refusing(trace_of(f"{HEAD}Output({result})"))


def test_padding_is_named_as_what_keeps_a_product_from_its_reader():
    trace = trace_of("x: f16[3001, 3003] = Input()\nOutput(Tanh(MatMul(x, x, transpose_b=True)))")
    (decline,) = next(record.declines for record in trace.passes if record.name == "epilogue-fusion")
    assert "it is padded" in decline.message


def test_why_names_the_guard_that_keeps_a_product_from_its_reader(tmp_path):
    path = tmp_path / "model.gk"
    path.write_text(f"{HEAD}y = ReduceSum(p, axes=[1])\nOutput(y)")
    (reason,) = gkviewer.why(gkviewer.open(path), "p", "y").reasons
    assert (reason.pass_name, reason.guard) == ("epilogue-fusion", "element-for-element")
