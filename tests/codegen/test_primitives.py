"""Each primitive on each class of dtype, on every device, against NumPy in float64 or Python's integers."""

import itertools
import math
import operator

import numpy as np
import pytest

from gkviewer.ir.types import DType
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Kind
from tests.support import graph_of, run

FLOATS = [-math.inf, -3.5, -1, -0.0, 0, 2**-20, 0.25, 1, 2, 7, math.inf, math.nan]
ON_FLOATS = {
    "Add(x, y)": np.add,
    "Sub(x, y)": np.subtract,
    "Mul(x, y)": np.multiply,
    "Div(x, y)": np.divide,
    "Pow(x, y)": np.power,
    "Pow(x, 2)": lambda x, y: x * x,
    "Maximum(x, y)": np.maximum,
    "Minimum(x, y)": np.minimum,
    "Minimum(x, inf)": lambda x, y: x,
    "Maximum(-inf, x)": lambda x, y: x,
    "Add(x, nan)": lambda x, y: x * np.nan,
    "Equal(x, y)": np.equal,
    "Less(x, y)": np.less,
    "Greater(x, y)": np.greater,
    "Select(Less(x, y), x, -2.5)": lambda x, y: np.where(x < y, x, -2.5),
    "Neg(x)": lambda x, y: -x,
    "Abs(x)": lambda x, y: abs(x),
    "Square(x)": lambda x, y: x * x,
    "ReLU(x)": lambda x, y: np.where(x < 0, 0, x),
    "Identity(x)": lambda x, y: x,
    "Sqrt(x)": lambda x, y: np.sqrt(x),
    "Rsqrt(x)": lambda x, y: 1 / np.sqrt(x),
    "Reciprocal(x)": lambda x, y: 1 / x,
    "Exp(x)": lambda x, y: np.exp(x),
    "Log(x)": lambda x, y: np.log(x),
    "Tanh(x)": lambda x, y: np.tanh(x),
    "Erf(x)": lambda x, y: np.vectorize(math.erf)(x),
    "Sigmoid(x)": lambda x, y: (1 + np.tanh(x / 2)) / 2,
    "Sin(x)": lambda x, y: np.sin(x),
    "Cos(x)": lambda x, y: np.cos(x),
    "Log1p(x)": lambda x, y: np.log1p(x),
    "Expm1(x)": lambda x, y: np.expm1(x),
    "Tan(x)": lambda x, y: np.sin(x) / np.cos(x),
    "Asin(x)": lambda x, y: np.arcsin(x),
    "Acos(x)": lambda x, y: np.arccos(x),
    "Atan(x)": lambda x, y: np.arctan(x),
    "Atan2(x, y)": np.arctan2,
    "Sinh(x)": lambda x, y: np.sinh(x),
    "Cosh(x)": lambda x, y: (np.exp(x) + np.exp(-x)) / 2,
    "Asinh(x)": lambda x, y: np.arcsinh(x),
    "Acosh(x)": lambda x, y: np.arccosh(x),
    "Atanh(x)": lambda x, y: np.arctanh(x),
    "Erfc(x)": lambda x, y: np.vectorize(math.erfc)(x),
    "Lgamma(x)": lambda x, y: np.array([math.inf if at in (-math.inf, -1, 0) else math.lgamma(at) for at in x]),
    "Trunc(x)": lambda x, y: np.trunc(x),
    "Floor(x)": lambda x, y: np.floor(x),
    "Ceil(x)": lambda x, y: np.ceil(x),
    "Round(x)": lambda x, y: np.rint(x),
    "Sign(x)": lambda x, y: np.sign(x),
    "Fmod(x, y)": np.fmod,
    "Mod(x, y)": np.mod,
    "LessOrEqual(x, y)": np.less_equal,
    "GreaterOrEqual(x, y)": np.greater_equal,
}


def quotient(x, y):
    return y and abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def power(x, y):
    return pow(x, y, 2**64) if y >= 0 else x ** (y % 2) * (abs(x) == 1)


ON_INTEGERS = {
    "Add(x, y)": operator.add,
    "Sub(x, y)": operator.sub,
    "Mul(x, y)": operator.mul,
    "Div(x, y)": quotient,
    "Div(x, 0)": lambda x, y: 0,
    "Div(100, x)": lambda x, y: quotient(100, x),
    "Pow(x, y)": power,
    "Pow(x, 3)": lambda x, y: x**3,
    "Pow(2, x)": lambda x, y: power(2, x),
    "Maximum(x, y)": max,
    "Minimum(x, y)": min,
    "Equal(x, y)": operator.eq,
    "Less(x, y)": operator.lt,
    "Greater(x, y)": operator.gt,
    "Select(Less(x, y), x, 5)": lambda x, y: x if x < y else 5,
    "Neg(x)": lambda x, y: -x,
    "Abs(x)": lambda x, y: abs(x),
    "Square(x)": lambda x, y: x * x,
    "ReLU(x)": lambda x, y: max(x, 0),
    "Sign(x)": lambda x, y: (x > 0) - (x < 0),
    "Fmod(x, y)": lambda x, y: y and x - y * quotient(x, y),
    "Mod(x, y)": lambda x, y: y and x % y,
    "BitwiseNot(x)": lambda x, y: ~x,
    "ShiftLeft(x, y)": lambda x, y: x << y if 0 <= y < 64 else 0,
    "ShiftRight(x, y)": lambda x, y: x >> (y if 0 <= y < 64 else 64),
    "BitwiseAnd(x, y)": operator.and_,
    "BitwiseOr(x, y)": operator.or_,
    "BitwiseXor(x, y)": operator.xor,
    "LessOrEqual(x, y)": operator.le,
    "GreaterOrEqual(x, y)": operator.ge,
}
ON_BOOLEANS = {
    "Equal(x, y)": operator.eq,
    "Select(x, y, True)": lambda x, y: y or not x,
    "Identity(x)": lambda x, y: x,
    "Not(x)": lambda x, y: not x,
    "And(x, y)": operator.and_,
    "Or(x, y)": operator.or_,
    "Xor(x, y)": operator.xor,
}
REDUCTIONS = {"ReduceSum": np.sum, "ReduceMax": np.max, "ReduceMin": np.min}


def evaluate(calls, device, **inputs):
    """Each call's result. They share one kernel where they can, since every kernel takes time to compile."""
    lines = [f"{name}: {DType.of(x.dtype)}{list(x.shape)} = Input()" for name, x in inputs.items()]
    lines += [f"r{number} = {call[:-1]}, kernel='all')" for number, call in enumerate(calls)]
    lines.append(f"Output({', '.join(f'r{number}' for number in range(len(calls)))})")
    return dict(zip(calls, run(graph_of("\n".join(lines)), device, inputs).values(), strict=True))


def pairs_of(values, dtype):
    x, y = zip(*itertools.product(values, values), strict=True)
    return np.array(x, dtype.numpy), np.array(y, dtype.numpy)


def test_no_elementwise_primitive_is_left_out():
    primitives = {name for name, op in OPERATORS.items() if op.kind is Kind.ELEMENTWISE}
    tested = {call.partition("(")[0] for call in ON_FLOATS | ON_INTEGERS | ON_BOOLEANS}
    assert primitives - tested == {"Cast", "Assign", "Recode", "Uniform"}


@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16, DType.F32, DType.F64])
def test_floats_with_infinities_nan_and_signed_zeros(dtype, device):
    x, y = pairs_of(FLOATS, dtype)
    for call, result in evaluate(ON_FLOATS, device, x=x, y=y).items():
        with np.errstate(all="ignore"):
            expected = ON_FLOATS[call](x.astype(np.float64), y.astype(np.float64))
            assert result.dtype == (bool if expected.dtype == bool else dtype.numpy), call
            rounded = expected.astype(result.dtype).astype(np.float64)
        ulps = 1 if dtype.itemsize == 2 else 8
        np.testing.assert_allclose(result.astype(np.float64), rounded, ulps * dtype.epsilon, err_msg=call)


@pytest.mark.parametrize("dtype", [DType.I8, DType.U8, DType.U16, DType.I32, DType.U32, DType.I64, DType.U64])
def test_integers_wrap_and_divide_towards_zero(dtype, device):
    limits = np.iinfo(dtype.numpy)
    x, y = pairs_of([n for n in (limits.min, -7, -2, -1, 0, 1, 2, 3, 100, limits.max) if n >= limits.min], dtype)
    for call, result in evaluate(ON_INTEGERS, device, x=x, y=y).items():
        exact = map(ON_INTEGERS[call], x.tolist(), y.tolist())
        assert result.tolist() == [(n - limits.min) % 2**limits.bits + limits.min for n in exact], call


def test_booleans(device):
    x, y = pairs_of([False, True], DType.BOOL)
    for call, result in evaluate(ON_BOOLEANS, device, x=x, y=y).items():
        assert result.tolist() == list(map(ON_BOOLEANS[call], x, y)), call


def test_casts_between_all_classes_of_dtype(device):
    dtypes = [DType.BOOL, DType.U8, DType.I64, DType.F16, DType.BF16, DType.F32, DType.F64]
    inputs = {f"x_{dtype}": np.array([0, 1, 2.75, 100.3, 0.5]).astype(dtype.numpy) for dtype in dtypes}
    calls = {f"Cast({name}, to={dtype})": (x, dtype) for name, x in inputs.items() for dtype in dtypes}
    for call, result in evaluate(calls, device, **inputs).items():
        x, dtype = calls[call]
        assert (result.dtype, result.tolist()) == (dtype.numpy, x.astype(np.float64).astype(dtype.numpy).tolist()), call


@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16])
def test_a_cast_to_16_bits_rounds_even_inside_a_kernel(dtype, device):
    x = np.array([1.0001, 1e-9, 70000, math.nan], np.float32)
    (result,) = evaluate([f"Cast(Cast(x, to={dtype}, kernel='all'), to=f32)"], device, x=x).values()
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(result, x.astype(dtype.numpy).astype(np.float32))


def test_mixed_dtypes_are_promoted(device):
    inputs = {"h": np.float16([0.5, -2]), "f": np.float32([1e6, 3]), "i": np.int32([-3, 7]), "u": np.uint32([4, 1])}
    results = evaluate(["Add(h, f)", "Mul(i, h)", "Sub(i, u)", "Less(i, u)"], device, **inputs)
    assert [(str(result.dtype), result.tolist()) for result in results.values()] == [
        ("float32", [1000000.5, 1]),
        ("float16", [-1.5, -14]),
        ("int64", [-7, 6]),
        ("bool", [True, False]),
    ]


@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16, DType.F32, DType.F64, DType.I8, DType.U32, DType.I64])
def test_reductions_along_rows_and_columns(dtype, device):
    x = np.random.default_rng(0).integers(1, 100, (6, 40)).astype(np.float64)
    if not dtype.startswith("u"):
        x[0] *= -1
    if dtype.is_float:
        x[1, 7], x[2, 9], x[3, 9], x[3, 39] = math.nan, math.inf, -math.inf, math.inf
    calls = {f"{op}(x, axes=[{axis}])": (function, axis) for op, function in REDUCTIONS.items() for axis in (0, 1)}
    for call, result in evaluate(calls, device, x=x.astype(dtype.numpy)).items():
        function, axis = calls[call]
        with np.errstate(invalid="ignore"):
            expected = function(x if dtype.is_float else x.astype(np.int64), axis).astype(dtype.numpy)
        assert result.dtype == dtype.numpy
        np.testing.assert_array_equal(result.astype(np.float64), expected.astype(np.float64), call)


@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16])
def test_16_bit_quotients_over_the_whole_range(dtype, device):
    bits = np.random.default_rng(0).integers(0, 2**16, (2, 4000), np.uint16)
    x, y = bits.view(dtype.numpy)
    (result,) = evaluate(["Div(x, y)"], device, x=x, y=y).values()
    with np.errstate(all="ignore"):
        expected = (x.astype(np.float64) / y.astype(np.float64)).astype(dtype.numpy).astype(np.float64)
    spacing = dtype.normal_range[0] * dtype.epsilon
    np.testing.assert_allclose(result.astype(np.float64), expected, rtol=0, atol=spacing)


def test_a_whole_quotient_in_16_bits_is_not_rounded_down(device):
    y = np.arange(1, 200, dtype=np.float16)
    (result,) = evaluate(["Floor(Div(x, y, kernel='all'))"], device, x=3 * y, y=y).values()
    assert set(result.tolist()) == {3}
