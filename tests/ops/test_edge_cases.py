"""Cases that onnxruntime cannot judge, and settings that must be refused."""

import numpy as np
import pytest

from gkviewer.support.errors import GkError
from tests.ops.onnx_models import Call, assert_gives, traced
from tests.support import run

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
BY_FLOOR = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def test_values(device, tmp_path):
    twice, wide = np.array([[0], [0], [-1]]), np.zeros(2**17, np.float16)
    cases = [
        (Call("ScatterND", np.int8([100, 7, -2]), twice, np.int8([120, 121, -3]), reduction="mean"), [113, 7, -3]),
        (Call("ScatterElements", X[0, 0], twice[:, 0], X[0, 1, :3], reduction="mean"), [3, 1, 2, 4.5]),
        (Call("Gemm", X, X[0], transB=1), X @ X[0].T),
        (Call("Gemm", X, X[0], transA=1), X.mT @ X[0]),
        (Call("Gemm", X[0, 1], X[0], transA=1, transB=1), X[0] @ X[0, 1]),
        (Call("LogSoftmax", np.float32([1, 1, -np.inf])), [-np.log(2), -np.log(2), -np.inf]),
        (Call("Resize", np.uint8([0, 0, 255, 255]), None, [2.0], mode="cubic"), [0, 0, 0, 58, 197, 255, 255, 255]),
        (Call("Resize", X.ravel()[:9], None, [0.6], **BY_FLOOR), [0, 1, 3, 5, 6]),
        (Call("Resize", X.ravel()[:7], None, None, [29 * 7], **BY_FLOOR), np.repeat(np.arange(7), 29)),
        (Call("GroupNormalization", X[:0], X[0, 0, :3], X[0, 0, :3], num_groups=3), X[:0]),
        (Call("MaxPool", X, kernel_shape=[3], strides=[2], auto_pad="VALID", ceil_mode=1), X[..., 2:3]),
    ]
    expected = [np.asarray(values, call.operands[0].dtype) for call, values in cases]
    assert_gives([call for call, _ in cases], expected, tmp_path, device, steps=["last"])
    trace, inputs = traced([Call("Softmax", wide), Call("LogSoftmax", np.float32([0, -20]))], tmp_path)
    flat, logarithms = run(trace.graph_at("last"), device, inputs).values()
    np.testing.assert_array_equal(flat, np.full_like(wide, 2**-17))
    np.testing.assert_allclose(logarithms, [-np.exp(-20), -20], 1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (Call("Gather", X, np.array([-3])), "index is -3"),
        (Call("GatherElements", X, np.array([[[4]]]), axis=2), "index is 4, but its axis has only 4"),
        (Call("GatherND", X, np.array([[0, 3]])), "index is 3, but its axis has only 3"),
        (Call("ScatterND", X, np.array([[0, -4]]), X[0, :1]), "index is -4"),
        (Call("Conv", X, X[:, :2]), "cannot convolve"),
        (Call("MaxPool", X, kernel_shape=[5]), "cannot fit a window"),
        (Call("Resize", X, None, [1.0, 1.0, -2.0]), "cannot resize"),
        (Call("Slice", X, [0], [2], [0], [0]), "step that is not 0"),
        (Call("Einsum", X, X[0], equation="abc,cb"), "two sizes"),
    ],
    ids=lambda value: value.op if isinstance(value, Call) else "",
)
def test_refusals(call, message, tmp_path):
    trace, inputs = traced([call], tmp_path)
    with pytest.raises(GkError, match=message):
        run(trace.graph, inputs=inputs)
