"""The graphs that the self-test runs. Each is there to meet one schedule, dtype or library call."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gkviewer.ir.types import NARROW_DTYPES, PLAIN_DTYPES, Array, DType

FLOATS = [dtype for dtype in PLAIN_DTYPES if dtype.is_float]
INTEGERS = [dtype for dtype in PLAIN_DTYPES if not dtype.is_float and dtype is not DType.BOOL]
_UNARY_ON_FLOATS = """
    Neg Abs Square ReLU Sqrt Rsqrt Reciprocal Exp Log Tanh Erf Sigmoid Sin Cos Log1p Expm1 Floor Ceil Round Trunc Sign
"""
_SPECIAL_FUNCTIONS = "Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Erfc Lgamma"
_UNARY_ON_INTEGERS = "Neg Abs Square ReLU Sign"
_BINARY = "Add Sub Mul Div Pow Maximum Minimum Fmod Mod Equal Less LessOrEqual Greater GreaterOrEqual"
_FEW = 1027
"""Elements of a case that is there for its values alone."""


@dataclass(frozen=True)
class Case:
    """One graph to run, and how to judge its speed."""

    name: str
    text: str
    """The graph, in .gk."""
    bound_by: Literal["memory", "arithmetic"] | None = "memory"
    """What its speed is measured against. None for one that is too small to have a speed."""
    whole_numbers: bool = False
    """Whether its inputs are small integers, whose long sums are exact in any order."""
    given: Mapping[str, Array] = field(default_factory=dict)
    """Inputs that must not be random."""
    without: tuple[str, ...] = ()
    """Passes that would take away what it is there to meet."""


def _graph(outputs: str, **inputs: str) -> str:
    lines = [f"{name}: {type_} = Input()" for name, type_ in inputs.items()]
    return "\n".join([*lines, f"Output({outputs})"])


def all_cases(elements: int) -> dict[str, list[Case]]:
    """The cases, by the heading of their group. `elements` is a power of two, about the size of a large tensor."""
    return {
        "Elementwise kernels": _elementwise(elements),
        "Reductions": _reductions(elements),
        "Scans and scatters": _scans_and_scatters(elements),
        "Dtypes": [_streaming(dtype, elements) for dtype in PLAIN_DTYPES],
        "Operators": [*map(_operators, (*FLOATS, DType.I8, DType.I32, DType.U32, DType.I64)), *_other_operators()],
        "Matrix products": _matmuls(elements),
    }


def _elementwise(elements: int) -> list[Case]:
    rows = elements // 1024
    side = math.isqrt(elements) // 8 * 8
    update = f"""\
g: f32[{elements // 2}] = Input()
p: f32[{elements // 2}] = Parameter()
u = Token()
old = Load(p, u)
Output(UpdateState(u, Assign(p, Sub(old, Mul(g, 0.125)), UpdateState(u, old))))"""
    parts = {f"x{number}": f"f32[{elements // 16 + number % 2}]" for number in range(16)}
    return [
        Case("bias and GELU", _graph("GeLU(Add(x, b))", x=f"f32[{rows}, 1024]", b="f32[1024]")),
        Case("odd rows, with a broadcast", _graph("Tanh(Mul(x, b))", x=f"f16[{2 * rows - 1}, 1021]", b="f16[1021]")),
        Case("update in place", update),
        Case("kernels side by side", _graph(", ".join(f"Square({name})" for name in parts), **parts)),
        Case(
            "gather",
            _graph("Gather(x, i, axis=0)", x=f"f32[{rows}, 1024]", i=f"i64[{rows}]"),
            given={"i": np.random.default_rng(0).permutation(rows)},
        ),
        Case("transpose", _graph("Transpose(x, perm=[1, 0])", x=f"f32[{side}, {side}]")),
        Case("transpose, odd, f16", _graph("Transpose(x, perm=[0, 2, 1])", x=f"f16[2, {side - 1}, {side + 3}]")),
    ]


def _reductions(elements: int) -> list[Case]:
    rows = elements // 1024
    norm = _graph("LayerNormalization(x, s, b)", x=f"f32[{rows // 4}, 4096]", s="f32[4096]", b="f32[4096]")
    pool = "MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])"
    return [
        Case("softmax, a thread for each row", _graph("Softmax(x)", x=f"f32[{elements // 9}, 9]")),
        Case("softmax, a warp for each row", _graph("Softmax(x)", x=f"f32[{2 * rows}, 512]")),
        Case("softmax, odd rows, f16", _graph("Softmax(x)", x=f"f16[{4 * rows}, 509]")),
        Case("LayerNorm, a block for each row", norm),
        Case("softmax, rows too long to hold", _graph("Softmax(x)", x=f"f32[{elements // 32768}, 32768]")),
        Case("softmax across rows", _graph("Softmax(x, axes=[1])", x=f"f32[{rows // 16}, 64, 256]")),
        Case("softmax across many rows", _graph("Softmax(x, axes=[1])", x=f"f32[{rows // 64}, 256, 256]")),
        Case("sum of all, in two stages", _graph("ReduceSum(Square(x))", x=f"f32[{elements}]")),
        Case("column sums, in two stages", _graph("ReduceSum(x, axes=[0])", x=f"f32[{elements // 256}, 256]")),
        Case("3 × 3 pooling", _graph(pool, x=f"f32[{elements // 65536}, 16, 64, 64]")),
    ]


def _scans_and_scatters(elements: int) -> list[Case]:
    rows = elements // 256

    def scatter(reduction: str, count: int) -> str:
        call = f"ScatterRows(x, i, u, reduction='{reduction}')"
        return _graph(call, x=f"f32[{rows}, 256]", i=f"i64[{count}]", u=f"f32[{count}, 256]")

    def scan(name: str, shape: list[int], axis: int) -> Case:
        return Case(name, _graph(f"CumSum(x, axis={axis})", x=f"f32{shape}"), whole_numbers=True)

    backwards = "CumSum(x, axis=1, exclusive=True, reverse=True)"
    numbers = np.random.default_rng(0)
    words = numbers.zipf(1.2, rows) % rows  # a few are very common, as in text
    return [
        scan("running totals along rows", [rows, 256], axis=1),
        scan("running totals down columns", [rows, 256], axis=0),
        scan("one long running total", [elements], axis=0),
        Case("running totals, backwards, i64", _graph(backwards, x=f"i64[4, {elements // 16}]")),
        Case("scatter", scatter("none", rows // 2), given={"i": numbers.integers(0, rows, rows // 2)}),
        Case("scatter, a few updates added", scatter("add", 16), given={"i": words[:16]}),
        Case("scatter, the largest stays", scatter("max", rows // 2), given={"i": words[::2]}),
        Case("an embedding's gradient", scatter("add", rows), whole_numbers=True, given={"i": words}),
    ]


def _streaming(dtype: DType, elements: int) -> Case:
    """One kernel that loads, computes, reduces and stores. The integers overflow."""
    type_ = f"{dtype}[{elements // 256 // max(dtype.itemsize, 2)}, 512]"
    value = "Xor(x, y)" if dtype is DType.BOOL else "Add(Mul(x, y), x)"
    text = f"x: {type_} = Input()\ny: {type_} = Input()\nz = {value}\nOutput(z, ReduceMax(z, axes=[1]))"
    return Case(str(dtype), text)


def _operators(dtype: DType) -> Case:
    unary = _UNARY_ON_FLOATS if dtype.is_float else _UNARY_ON_INTEGERS
    calls = [
        *(f"{op}(x)" for op in unary.split()),
        *(f"{op}(x, y)" for op in _BINARY.split()),
        *(f"Cast(x, to={other})" for other in PLAIN_DTYPES),
        "Select(Less(x, y), x, y)",
    ]
    text = _graph(", ".join(calls), x=f"{dtype}[{_FEW}]", y=f"{dtype}[{_FEW}]")
    return Case(f"arithmetic and casts in {dtype}", text, bound_by=None)


def _other_operators() -> list[Case]:
    logic = _graph("Not(x), And(x, y), Or(x, y), Xor(x, y), Identity(x)", x=f"bool[{_FEW}]", y=f"bool[{_FEW}]")
    on_bits = "BitwiseAnd(x, y), BitwiseOr(x, y), BitwiseXor(x, y), BitwiseNot(x), ShiftLeft(x, y), ShiftRight(x, y)"
    bits = _graph(on_bits, x=f"i32[{_FEW}]", y=f"i32[{_FEW}]")
    codes = ", ".join(f"Widen(Narrow(x, to='{dtype}'), to=f32), Narrow(x, to='{dtype}')" for dtype in NARROW_DTYPES)
    calls = ", ".join([*(f"{op}(x)" for op in _SPECIAL_FUNCTIONS.split()), "Atan2(x, y)"])
    return [
        Case("logic", logic, bound_by=None),
        Case("bits", bits, bound_by=None),
        Case("narrow dtypes", _graph(codes, x=f"f32[{_FEW}]"), bound_by=None),
        Case("special functions", _graph(calls, x=f"f32[{_FEW}]", y=f"f32[{_FEW}]"), bound_by=None),
        Case("random draws", _graph("Uniform(x)", x=f"i64[{_FEW}]"), bound_by=None),
    ]


def matmul_case(dtype: DType, elements: int, odd: bool = False) -> Case:
    side = math.isqrt(elements) // 32 * 32
    inner = side // 4
    if odd:
        side -= 1
        inner -= 1
    text = _graph("MatMul(a, b)", a=f"{dtype}[{side}, {inner}]", b=f"{dtype}[{inner}, {side}]")
    name = f"product in {dtype}, unaligned" if odd else f"product in {dtype}"
    return Case(name, text, "arithmetic", without=("insert-pad",))


def _matmuls(elements: int) -> list[Case]:
    unaligned = matmul_case(DType.F16, elements, odd=True)
    batch = elements // 16384
    flipped = "MatMul(a, b, transpose_a=True, transpose_b=True)"
    convolution = _graph(
        "Conv(x, w, b, pads=[1, 1, 1, 1])", x=f"f32[{batch // 4}, 16, 16, 16]", w="f32[32, 16, 3, 3]", b="f32[32]"
    )
    return [
        *(matmul_case(dtype, elements) for dtype in FLOATS),
        unaligned,
        Case("product in f16, padded", unaligned.text, "arithmetic"),
        Case(
            "batched, transposed", _graph(flipped, a=f"f32[{batch}, 64, 128]", b=f"f32[{batch}, 96, 64]"), "arithmetic"
        ),
        Case("convolution", convolution, "arithmetic"),
        Case("product in i32", _graph("MatMul(a, b)", a="i32[33, 65]", b="i32[65, 17]"), bound_by=None),
    ]
