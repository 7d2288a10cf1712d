import numpy as np
import pytest

from gkviewer.ops.operator import operator_of
from tests.support import assert_sound, compared, guards_refusing, rules_applied, trace_of

HEAD = f"""
x: f32[1, 2, 2, 2] = Input()
rows: f32[3, 2] = Input()
w: f32[2, 2, 1, 2] = Const({np.arange(-3.0, 5).reshape(2, 2, 1, 2).tolist()})
matrix: f32[2, 2] = Const([[1.0, 2.0], [-3.0, 0.5]])
pair: f32[2] = Const([0.5, 3.0])
other: f32[2] = Const([2.0, -1.0])
by_channel: f32[2, 1, 1] = Const([[[0.5]], [[3.0]]])
free: f32[2] = Parameter()
"""
CONVOLUTION = "Conv(x, w, other, pads=[0, 1, 0, 0])"


def folded(result):
    return trace_of(f"{HEAD}Output({result})", "fold-weights")


@pytest.mark.parametrize(
    ("result", "rules"),
    [
        (f"BatchNormalization({CONVOLUTION}, other, pair, other, pair)", ["fold-batch-norm"]),
        ("BatchNormalization(MatMul(rows, matrix), other, pair, other, pair)", ["fold-batch-norm"]),
        (f"Add(Div({CONVOLUTION}, by_channel), by_channel)", ["fold-scale", "fold-shift"]),
        (
            "BatchNormalization(ConvTranspose(x, w, other, strides=[2, 2]), other, pair, other, pair)",
            ["fold-batch-norm"],
        ),
        ("Mul(TransposedConvolution(x, w, groups=2), Const([[[2.0]], [[3.0]], [[5.0]], [[7.0]]]))", ["fold-scale"]),
        ("Mul(pair, Gemm(rows, matrix, other, transpose_b=True, alpha=2.0, beta=3.0))", ["fold-scale"]),
        ("Convolution(Pad(x, pads=[0, 0, 1, 2, 0, 0, 0, 1]), w, pads=[1, 0, 0, 0], strides=[2, 1])", ["fold-padding"]),
    ],
)
def test_one_layer_is_left(result, rules):
    trace = folded(result)
    assert rules_applied(trace) == rules
    assert sum(operator_of(node).computes for node in trace.graph_at()) == 1
    assert_sound(trace)


@pytest.mark.parametrize(
    ("result", "guard"),
    [
        (f"BatchNormalization({CONVOLUTION}, free, pair, other, pair)", "constant-weights"),
        (f"Mul({CONVOLUTION}, pair)", "by-output-channel"),
        ("BatchNormalization(MatMul(x, matrix), other, pair, other, pair)", "by-output-channel"),
        (f"Div({CONVOLUTION}, 0.0)", "finite-factors"),
        (f"BatchNormalization({CONVOLUTION}, pair, pair, pair, other)", "finite-factors"),
        ("Convolution(Pad(x, pads=[0, 0, 1, 1, 0, 0, 1, 1], mode='edge'), w)", "zeros-around-image"),
        ("Convolution(Pad(x, 1.0, pads=[0, 0, 1, 1, 0, 0, 1, 1]), w)", "zeros-around-image"),
        ("Convolution(Pad(x, pads=[1, 0, 0, 0, 0, 0, 0, 0]), w)", "zeros-around-image"),
        ("Convolution(Pad(x, pads=[0, 0, 1, 1, 0, 0, 0, 0]), w, auto_pad='SAME_UPPER')", "zeros-around-image"),
    ],
)
def test_what_would_change_the_result_is_declined(result, guard):
    trace = folded(result)
    assert (rules_applied(trace), guards_refusing(trace)) == ([], [guard])


def test_a_layer_that_something_else_reads_is_not_computed_twice():
    trace = trace_of(f"{HEAD}y = {CONVOLUTION}\nOutput(y, Mul(y, 2.0))", "fold-weights")
    assert guards_refusing(trace) == ["no-outside-users"]


def test_a_half_precision_weight_that_would_underflow_is_kept():
    text = "x: f16[1, 2] = Input()\nw: f16[2, 1] = Const([[0.0001], [0.0002]])\nOutput(Mul(MatMul(x, w), 0.0001))"
    inputs = {"x": np.float16([[60000, 60000]])}
    assert guards_refusing(trace_of(text, "fold-weights")) == ["wide-weights"]
    assert compared(trace_of(text, "fold-weights", unguard=["wide-weights"]), inputs=inputs).verdict == "different"
