"""The workloads, each written once, operator by operator, for any array library `xp`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Spec = tuple[tuple[int, ...], str]
Values = dict[str, Any]
F16 = "float16"
F32 = "float32"
EPSILON = 1e-5
RATE = 1e-3


@dataclass(frozen=True)
class Workload:
    """One computation at one size, which each contender is timed on."""

    kind: str
    shape: str
    inputs: dict[str, Spec]
    compute: Callable[[Any, Values], Values]
    """Gives the results by name. One with an input's name is that input's new value."""
    floor_passes: int = 0
    """How many times the job must move its first input's bytes. 0 where it is not bound by memory."""
    facts: dict[str, int] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.kind}, {self.shape}"

    @property
    def state(self) -> list[str]:
        return [name for name in self.inputs if name[:2] in ("p_", "m_", "v_")]

    @property
    def floor_bytes(self) -> int:
        counted = [name for name in self.state if name[0] == "p"] or list(self.inputs)[:1]
        sizes = (math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in map(self.inputs.get, counted))
        return self.floor_passes * sum(sizes)

    def arrays(self) -> dict[str, np.ndarray]:
        numbers = np.random.default_rng(0)
        arrays = {}
        for name, (shape, dtype) in self.inputs.items():
            array = numbers.standard_normal(shape, np.float32)
            if name.startswith(("p_", "w_")) and len(shape) == 2:
                array /= math.sqrt(shape[0])
            arrays[name] = (abs(array) + 0.01 if name.startswith("v_") else array).astype(dtype, copy=False)
        return arrays


def adam_update(xp: Any, given: Values, name: str, gradient: Any) -> Values:
    m = 0.9 * given[f"m_{name}"] + 0.1 * gradient
    v = 0.999 * given[f"v_{name}"] + 0.001 * (gradient * gradient)
    return {f"p_{name}": given[f"p_{name}"] - RATE * (m / (1e-6 + xp.sqrt(v))), f"m_{name}": m, f"v_{name}": v}


def _adam(kind: str, shape: str, sizes: Sequence[int]) -> Workload:
    def compute(xp: Any, given: Values) -> Values:
        updates = (adam_update(xp, given, str(number), given[f"g_{number}"]) for number in range(len(sizes)))
        return {name: value for update in updates for name, value in update.items()}

    inputs = {f"{role}_{number}": ((size,), F32) for number, size in enumerate(sizes) for role in "pmvg"}
    return Workload(kind, shape, inputs, compute, 7)


def _batch_norm(shape: tuple[int, ...], dtype: str) -> Workload:
    inputs = {"x": (shape, dtype), "scale": (shape[1:2], F32), "offset": (shape[1:2], F32)}
    return Workload(
        f"BatchNorm f{dtype[-2:]}", _text(shape), inputs, lambda xp, given: {"y": xp.batch_norm(*given.values())}, 3
    )


def gelu_tanh(xp: Any, x: Any) -> Any:
    return xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x))


def normalised(xp: Any, x: Any) -> tuple[Any, Any]:
    """And the deviation that it was divided by."""
    centred = x - xp.mean(x, -1)
    deviation = xp.sqrt(xp.mean(centred * centred, -1) + EPSILON)
    return centred / deviation, deviation


def softmax(xp: Any, x: Any) -> Any:
    exponentials = xp.exp(x - xp.max(x, -1))
    return exponentials / xp.sum(exponentials, -1)


def _gelu(shape: tuple[int, ...], dtype: str) -> Workload:
    def compute(xp: Any, given: Values) -> Values:
        y = given["x"] + given["bias"]
        return {"y": 0.5 * y * (1 + gelu_tanh(xp, y))}

    return Workload(f"GELU f{dtype[-2:]}", _text(shape), {"x": (shape, dtype), "bias": (shape[-1:], dtype)}, compute, 2)


def _layer_norm(shape: tuple[int, ...]) -> Workload:
    def compute(xp: Any, given: Values) -> Values:
        return {"y": normalised(xp, given["x"] + given["skip"])[0] * given["scale"] + given["offset"]}

    inputs = {"x": (shape, F32), "skip": (shape, F32), "scale": (shape[-1:], F32), "offset": (shape[-1:], F32)}
    return Workload("LayerNorm", _text(shape), inputs, compute, 3)


def _softmax(shape: tuple[int, ...]) -> Workload:
    inputs = {"x": (shape, F32), "mask": ((shape[0], 1, 1, shape[-1]), F32)}
    return Workload(
        "softmax", _text(shape), inputs, lambda xp, given: {"y": softmax(xp, given["x"] * 0.125 + given["mask"])}, 2
    )


def _column_sum(shape: tuple[int, ...]) -> Workload:
    inputs = {"g": (shape, F32), "x": (shape, F32)}
    return Workload("column sum", _text(shape), inputs, lambda xp, given: {"y": xp.sum(given["g"] * given["x"], 0)}, 2)


def _product(m: int, n: int, k: int) -> Workload:
    inputs = {"a": ((m, k), F16), "b": ((k, n), F16)}
    return Workload("matmul f16", _text((m, n, k)), inputs, lambda xp, given: {"y": xp.matmul(given["a"], given["b"])})


def _text(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))


def for_gpu() -> list[Workload]:
    odd_sizes = [255 * 257, 255, 255 * 1027, 1027]
    return [
        *(_adam("Adam", f"{size:,}", [size]) for size in (2**26, 2**26 - 1001)),
        _adam("Adam, 192 tensors", "even", [256 * 256, 256, 256 * 1024, 1024] * 48),
        _adam("Adam, 192 tensors", "odd", odd_sizes * 48),
        *(_batch_norm(shape, dtype) for dtype in (F32, F16) for shape in ((256, 64, 56, 56), (255, 63, 55, 57))),
        *(_gelu(shape, F16) for shape in ((16384, 4096), (16381, 4093))),
        *map(_layer_norm, ((32768, 1024), (32749, 1021))),
        *map(_softmax, ((16, 12, 512, 512), (15, 13, 509, 509))),
        *map(_column_sum, ((32768, 1024), (32749, 1021))),
        *(_product(*sizes) for sizes in ((3001, 3003, 3005), (4095, 1023, 1021))),
    ]


def for_cpu() -> list[Workload]:
    """A quarter to an eighth of the GPU's sizes, which is still more than a cache holds."""
    return [
        *(_adam("Adam", f"{size:,}", [size]) for size in (2**23, 2**23 - 1001)),
        _adam("Adam, 192 tensors", "even", [128 * 128, 128, 128 * 512, 512] * 48),
        _adam("Adam, 192 tensors", "odd", [127 * 129, 127, 127 * 515, 515] * 48),
        *(_batch_norm(shape, dtype) for dtype in (F32, F16) for shape in ((64, 64, 56, 56), (63, 63, 55, 57))),
        *(_gelu(shape, dtype) for dtype in (F16, F32) for shape in ((2048, 4096), (2047, 4093))),
        *map(_layer_norm, ((8192, 1024), (8191, 1021))),
        *map(_softmax, ((4, 12, 512, 512), (3, 13, 509, 509))),
        *map(_column_sum, ((8192, 1024), (8191, 1021))),
        *(_product(*sizes) for sizes in ((751, 753, 755), (1023, 255, 253))),
    ]
