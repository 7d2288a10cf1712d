"""The formulas for sizes that are still open, against the shapes that onnxruntime gives at many sizes."""

from itertools import product

import numpy as np
import pytest

from gkviewer import load
from tests.ops.onnx_models import Call, by_onnxruntime, model_of
from tests.support_onnx import by_onnxruntime as model_by_onnxruntime
from tests.support_onnx import saved

SIZES = range(9, 22)


def calls(x):
    """On a tensor of [1, 1, n]."""
    for taps, stride, pads in product((1, 2, 4), (1, 2, 3), ((0, 0), (0, 1), (1, 1), (3, 2))):
        window = {"strides": [stride], "pads": pads}
        yield Call("Conv", x, np.ones((2, 1, taps), np.float32), dilations=[2], **window)
        if max(pads) < taps:
            yield Call("MaxPool", x, kernel_shape=[taps], ceil_mode=1, outputs=2, opset=22, **window)
            yield Call("AveragePool", x, kernel_shape=[taps], **window)
    for way in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        yield Call("Conv", x, np.ones((2, 1, 3), np.float32), strides=[2], auto_pad=way)
    for scale in (0.5, 0.75, 1.5, 2.0):
        yield Call("Resize", x, None, [1.0, 1.0, scale])
    yield Call("LpPool", x, kernel_shape=[3], strides=[2])


def assert_shapes(types, results, size):
    for type_, result in zip(types, results, strict=True):
        assert None not in type_.shape
        assert tuple(eval(str(dim), {}, {"n": size}) for dim in type_.shape) == result.shape, (str(type_), size)


def test_windows_and_scales_have_formulas():
    model, _ = model_of(list(calls(np.ones((1, 1, 9), np.float32))))
    for value in model.graph.input:
        if value.name.endswith("_0"):
            value.type.tensor_type.shape.dim[2].dim_param = "n"
    types = load(model).output.type.items
    for size in SIZES:
        assert_shapes(types, by_onnxruntime(list(calls(np.ones((1, 1, size), np.float32)))), size)


@pytest.mark.parametrize(
    "lines",
    [
        "step = Constant<value_int=3>() frame = Constant<value_int=8>() y = STFT(x, step, , frame)",
        "y = DFT<onesided=1>(x)",
        "rest = Sub(n, one) cuts = Concat<axis=0>(one, rest) first, y = Split<axis=1>(x, cuts)",
        "less = Sub(n, one) half = Div(less, two) to = Concat<axis=0>(one, half, one) y = Resize(x, , , to)",
    ],
)
def test_computed_sizes_have_formulas(lines, tmp_path):
    path = saved(
        f"""g (float[1, n, 1] x) => (float[] y) {{
            n = Shape<start=1, end=2>(x)
            one = Constant<value_ints=[1]>()
            two = Constant<value_ints=[2]>()
            {lines}
        }}""",
        tmp_path,
    )
    types = load(path).output.type.items
    for size in SIZES:
        assert_shapes(types, model_by_onnxruntime(path, {"x": np.ones((1, size, 1), np.float32)}).values(), size)
