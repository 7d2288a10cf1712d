"""Generated code has one meaning under any compiler. The emulation always runs under UBSan; here the C does too."""

import itertools
import math
import os
import random
import shutil
from functools import cache

import numpy as np
import pytest

from gkviewer.backends.cpu.backend import CpuBackend
from gkviewer.backends.registry import DEVICES
from gkviewer.ir.types import DType
from gkviewer.runtime.listing import list_kernels
from tests.codegen import test_primitives, test_schedules
from tests.codegen.test_primitives import ON_FLOATS, ON_INTEGERS, evaluate
from tests.emulation.compiler import TRAPS
from tests.support import graph_of, run, trace_of

INTEGERS = [DType.I8, DType.U8, DType.I16, DType.U16, DType.I32, DType.U32, DType.I64, DType.U64]
SEEDS = range(int(os.environ.get("GKVIEWER_TEST_SEEDS", 2)))


@cache
def sanitized_cpu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CC", " ".join(["gcc", *TRAPS]))
        return CpuBackend()


@pytest.fixture
def sanitized(monkeypatch):
    """The name of a cpu device whose kernels fault on undefined behaviour."""
    if shutil.which("gcc") is None:
        pytest.skip("UBSan needs gcc")
    monkeypatch.setitem(DEVICES, "sanitized", sanitized_cpu)
    return "sanitized"


def wrapped(number, dtype):
    limits = np.iinfo(dtype.numpy)
    return (number - limits.min) % 2**limits.bits + limits.min


def test_an_overflow_wraps_though_the_compiler_can_see_it_coming(device):
    graph = trace_of("""
        x: i32[2] = Input()
        Output(Less(Mul(x, 48271), 0), Div(Mul(x, 65536), 256), Greater(Add(x, 1), x), Less(Abs(Neg(Add(x, 1))), 0))
    """).graph_at()
    results = [result.tolist() for result in run(graph, device, {"x": [70000, 2**31 - 1]}).values()]
    assert results == [[True, False], [1142784, -256], [True, False], [False, True]]


def test_nvrtc_keeps_a_comparison_that_only_an_overflow_decides(nvrtc):
    (kernel,) = list_kernels(trace_of("x: i32[4] = Input()\nOutput(Greater(Add(x, 1), x))").graph_at())
    assert "setp" in nvrtc.compile_source(kernel.source, "compute_90").decode().partition("ld.global")[2]


def check_random_integers(seed, dtype, device):
    """A chain of integer operators on values that overflow, in one kernel, against Python's integers."""
    pick = random.Random(f"{seed} {dtype}")
    limits = np.iinfo(dtype.numpy)
    awkward = [n for n in (limits.min, limits.min + 1, -1, 0, 1, limits.max // 2, limits.max) if n >= limits.min]
    pairs = list(itertools.product([*awkward, pick.randint(limits.min, limits.max)], repeat=2))
    values = {"a": [a for a, _ in pairs], "b": [b for _, b in pairs]}
    inputs = {name: np.array(column, dtype.numpy) for name, column in values.items()}
    lines = [f"{name}: {dtype}[{len(pairs)}] = Input()" for name in values]
    calls = [call for call in ON_INTEGERS if not call.startswith(("Equal", "Less", "Greater", "Select"))]
    for number, call in enumerate(pick.sample(calls, len(calls))):
        x, y = pick.choices(list(values), k=2)
        exact = map(ON_INTEGERS[call], values[x], values[y])
        values[f"v{number}"] = [wrapped(each, dtype) for each in exact]
        arguments = call[call.index("(") : -1].replace("x", x).replace("y", y)
        lines.append(f"v{number} = {call.partition('(')[0]}{arguments}, kernel='all')")
    lines.append(
        f"total = ReduceSum(a)\nproduct = ReduceProd(Add(Add(a, a), 1))\nOutput({', '.join(values)}, total, product)"
    )
    values["total"] = wrapped(sum(values["a"]), dtype)
    values["product"] = wrapped(math.prod(2 * a + 1 for a in values["a"]), dtype)
    results = run(graph_of("\n".join(lines)), device, inputs)
    assert [result.tolist() for result in results.values()] == list(values.values())


@pytest.mark.parametrize("dtype", INTEGERS)
def test_random_integer_kernels(dtype, device):
    check_random_integers(0, dtype, device)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("seed", SEEDS[1:])
def test_random_integer_kernels_in_c(seed, dtype, sanitized):
    check_random_integers(seed, dtype, sanitized)


def as_x86_converts(real, dtype):
    bits = 32 if np.can_cast(dtype.numpy, np.int32) else 64
    end = 2**64 if dtype is DType.U64 else 2 ** (bits - 1)
    fits = math.isfinite(real) and -(2 ** (bits - 1)) <= int(real) < end
    return wrapped(int(real) if fits else -(2 ** (bits - 1)), dtype)


def check_casts(source, device):
    sizes = [0.9, 1.5, 200, 300, 40000, 2**31 - 0.5, 2**31, 3e9, 2**32, 2**63, 1.5 * 2**63, 2**64, 1e30, math.inf]
    with np.errstate(over="ignore"):
        x = np.array([math.nan, *sizes, *(-size for size in sizes)]).astype(source.numpy)
    results = evaluate([f"Cast(x, to={dtype})" for dtype in INTEGERS], device, x=x)
    for dtype, result in zip(INTEGERS, results.values(), strict=True):
        assert result.tolist() == [as_x86_converts(float(real), dtype) for real in x], dtype


@pytest.mark.parametrize("source", [DType.BF16, DType.F32, DType.F64])
def test_casts_out_of_range_are_the_same_everywhere(source, device):
    check_casts(source, device)


@pytest.mark.parametrize("source", [DType.F16, DType.F32, DType.F64])
def test_casts_out_of_range_in_c(source, sanitized):
    check_casts(source, sanitized)


@pytest.mark.parametrize("dtype", [DType.F16, DType.BF16, DType.F32])
def test_the_c_helpers_on_any_bits(dtype, sanitized):
    """They take floats apart with integer arithmetic. A kernel that trapped would raise."""
    x, y = np.random.default_rng(0).integers(0, 256, (2, 2**16 * dtype.itemsize), np.uint8).view(dtype.numpy)
    results = evaluate(ON_FLOATS, sanitized, x=x, y=y)
    np.testing.assert_array_equal(results["Neg(x)"].astype(np.float32), (-x).astype(np.float32))
    test_primitives.test_floats_with_infinities_nan_and_signed_zeros(dtype, sanitized)


@pytest.mark.parametrize("tuning", test_schedules.TUNINGS)
@pytest.mark.parametrize("seed", SEEDS)
def test_random_fused_groups_in_c(seed, tuning, sanitized, monkeypatch):
    test_schedules.test_random_fused_groups(seed, tuning, sanitized, monkeypatch)
