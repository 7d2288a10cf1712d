"""The narrow dtypes, against ml_dtypes."""

import numpy as np
import pytest

import gkviewer
from gkviewer.ir.types import NARROW_DTYPES, DType
from tests.support import graph_of, run

ROUNDED = [dtype for dtype in NARROW_DTYPES if "float8" in dtype and dtype is not DType.F8E8M0]
EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)


@pytest.mark.parametrize("dtype", ROUNDED)
def test_every_half_is_rounded_as_ml_dtypes_does(dtype, device):
    graph = graph_of(f"x: f16[65536] = Input()\nOutput(Widen(Narrow(x, to='{dtype}', saturate=False), to=f32))")
    with np.errstate(all="ignore"):
        expected = EVERY_HALF.astype(np.float32).astype(dtype.numpy).astype(np.float32)
    (result,) = run(graph, device, {"x": EVERY_HALF}).values()
    np.testing.assert_array_equal(result, expected)
    assert (np.signbit(result) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("dtype", NARROW_DTYPES)
def test_narrow_values_are_moved_saved_and_compared(dtype, device, tmp_path):
    text = f"""
        x: {dtype}[2, 3] = Input()
        w: {dtype}[3] = Const([1, 1, 1])
        y = Transpose(Concat(x, Reshape(w, shape=[1, 3]), axis=0))
        Output(y)
    """
    x = np.array([[1, 0.5, 1], [0.5, 1, 1]] if "float" in dtype else [[1, 0, 1], [0, 1, 1]]).astype(dtype.numpy)
    trace = gkviewer.optimize(graph_of(text))
    for name in ("work.gk", "work.gkv"):
        gkviewer.save(trace, tmp_path / name, weights=True)
        result = gkviewer.run(gkviewer.open(tmp_path / name), device=device, inputs={"x": x})["out/y"]
        assert result.dtype == dtype.numpy
        assert result.astype(float).tolist() == [[*column, 1] for column in x.astype(float).T.tolist()]
    assert gkviewer.compare(trace, device=device).verdict == "identical"


@pytest.mark.parametrize("call", ["Add(x, x)", "Mul(x, 2.0)", "Cast(x, to=f32)", "ReduceMax(x)", "MatMul(x, x)"])
def test_they_are_no_numbers(call):
    with pytest.raises(gkviewer.GkError, match="int4"):
        graph_of(f"x: int4[2, 2] = Input()\nOutput({call})")
