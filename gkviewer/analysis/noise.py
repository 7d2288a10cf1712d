"""Monte Carlo arithmetic: disturbing a float64 run wherever the real run would round.

How far such runs move an element shows how much rounding can reach it. The noise is several times a real rounding
error, so that a few runs bound the real one, and so that they tip every comparison which real rounding could tip.
"""

import math
from collections.abc import Hashable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from gkviewer.ir.types import Array, DType
from gkviewer.ops.operator import Kind, Operator

ULPS = {DType.F16: 2, DType.BF16: 2, DType.F32: 8, DType.F64: 8}
"""The largest disturbance. Library functions in f32 are a few ulps off, while 16-bit ones are rounded from f32."""
_LARGEST_EXACT_SUM = 2.0**24


class Operation(NamedTuple):
    """A primitive with a float result, as it stands in the graph."""

    operator: Operator
    attrs: Mapping[str, Any]
    operand_dtypes: Sequence[DType]
    dtype: DType
    is_foldable: bool
    """Whether no input of the graph reaches it, so that an optimiser may have worked it out beforehand."""


class Noise:
    """What the interpreter calls for each float that it holds in float64. This one adds nothing."""

    def stored(self, value: Array, dtype: DType) -> Array:
        """An input or a parameter."""
        return value

    def constant(self, value: Array, dtype: DType) -> Array:
        return value

    def result(self, operation: Operation, operands: Sequence[Array], value: Array) -> Array:
        return value


def fingerprint(value: Array, dtype: DType) -> Hashable:
    """Tells tensors apart well enough to find those that two graphs share, far sooner than a hash would."""
    flat = value.reshape(-1)
    sample = flat[:: max(1, flat.size // 1024)].astype(np.float64)
    with np.errstate(all="ignore"):
        return dtype, flat.size, sample.tobytes(), np.sum(flat, dtype=np.float64).tobytes()


class ConstantCollector(Noise):
    """Notes the constants of a run, which include those inside composite operators and those worked out from others."""

    def __init__(self) -> None:
        self.fingerprints: set[Hashable] = set()

    def constant(self, value: Array, dtype: DType) -> Array:
        self.fingerprints.add(fingerprint(value, dtype))
        return value

    def result(self, operation: Operation, operands: Sequence[Array], value: Array) -> Array:
        return self.constant(value, operation.dtype) if operation.is_foldable and not _is_exact(operation) else value


class ArithmeticNoise(Noise):
    """The rounding of every operation."""

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def result(self, operation: Operation, operands: Sequence[Array], value: Array) -> Array:
        if _is_exact(operation):
            return value
        rounded = self._rounded(value, operation.dtype, where=~_fits(value, operation.dtype))
        reach = _partial_sum_reach(operation, operands, value)
        if reach is None:
            return rounded
        summed_in = self._summed_in(operation.dtype)
        return np.asarray(rounded + ULPS[summed_in] * summed_in.epsilon * _finite(reach) * self._draw(value.shape))

    def _summed_in(self, dtype: DType) -> DType:
        return dtype.widened

    def _ulps(self, value: Array, dtype: DType) -> float:
        return ULPS[dtype]

    def _draw(self, shape: tuple[int, ...]) -> Array:
        return np.asarray(self._random.random(shape, np.float32) * 2 - 1)

    def _rounded(self, value: Array, dtype: DType, where: Array, share: Array | float = 1) -> Array:
        """Rounding keeps the sign. Below the normal range its error stops shrinking, and at last it gives 0."""
        size = np.abs(value)
        ulps = share * self._ulps(value, dtype)
        reach = np.minimum(ulps * dtype.epsilon * np.maximum(size, dtype.normal_range[0]), 2 * size)
        moved = size + reach * self._draw(value.shape)
        moved = np.copysign(np.where(moved < dtype.normal_range[0] * dtype.epsilon / 2, 0, moved), value)
        return np.where(where & np.isfinite(value), moved, value)


class CoarseNoise(ArithmeticNoise):
    """The rounding of the least precise rewrite that is still sound, to find the comparisons which that can tip.

    Its errors are `factor` times as large, and it may round the parts of a 16-bit sum before it adds them up.
    """

    def __init__(self, seed: int, factor: float) -> None:
        super().__init__(seed)
        self._factor = factor

    def _summed_in(self, dtype: DType) -> DType:
        return dtype

    def _ulps(self, value: Array, dtype: DType) -> float:
        return self._factor * ULPS[dtype]


class Float64Noise(ArithmeticNoise):
    """The rounding that is left in a float64 run. It matters where a value that is zero on paper decides a sign."""

    def result(self, operation: Operation, operands: Sequence[Array], value: Array) -> Array:
        if _is_exact(operation):
            return value
        return super().result(operation._replace(dtype=DType.F64), operands, value)


class ConstantNoise(ArithmeticNoise):
    """Only the rounding that is built into a graph: that of folded, rescaled or converted constants.

    `own` has the fingerprints of the values that the other graph lacks, and `shared` of those that it has too, which
    are off by the same in both. `shares` scales the disturbance of some, as a whole or by flattened element.
    """

    def __init__(self, seed: int, own: Set[Hashable], shared: Set[Hashable], shares: Mapping[Hashable, Array]) -> None:
        super().__init__(seed)
        self._own = own
        self._shared = shared
        self._shares = shares

    def _ulps(self, value: Array, dtype: DType) -> float:
        """A lone constant moves all elements together, so it needs no margin for the unluckiest of many."""
        return ULPS[dtype] / 2 if value.size == 1 else ULPS[dtype]

    def stored(self, value: Array, dtype: DType) -> Array:
        return self.constant(value, dtype)

    def constant(self, value: Array, dtype: DType) -> Array:
        key = fingerprint(value, dtype)
        if key not in self._own or _is_round(value):
            return value
        share = self._shares.get(key, np.asarray(1))
        if share.ndim:
            share = share.reshape(value.shape)
        return self._rounded(value, dtype, where=share > 0, share=share)

    def result(self, operation: Operation, operands: Sequence[Array], value: Array) -> Array:
        if not operation.is_foldable or _is_exact(operation) or fingerprint(value, operation.dtype) in self._shared:
            return value
        return super().result(operation, operands, value)


def _is_exact(operation: Operation) -> bool:
    name = operation.operator.name
    dtype = operation.dtype
    if name in ("Cast", "Assign"):
        return operation.operand_dtypes[0] is dtype or operation.operand_dtypes[0].itemsize < dtype.itemsize
    if name == "ScatterRows":
        return operation.attrs["reduction"] in ("none", "max", "min")
    return operation.operator.exact or operation.operator.kind in (Kind.DATA_MOVEMENT, Kind.VIEW)


def _fits(value: Array, dtype: DType) -> Array:
    """Where a result needs no rounding, as in `1 - mask`. Of an f64 result, only a short one is known not to."""
    narrow = DType.F32 if dtype is DType.F64 else dtype
    return np.asarray(value.astype(narrow.numpy).astype(np.float64) == value)


def _is_round(value: Array) -> bool:
    """Powers of two and small whole numbers are what somebody meant, unless they are among other values."""
    mantissa, _ = np.frexp(value)
    return bool(np.all((np.abs(mantissa) == 0.5) | ((value == np.rint(value)) & (np.abs(value) <= 16))))


def _finite(value: Array) -> Array:
    return np.where(np.isfinite(value), value, 0)


def _partial_sum_reach(operation: Operation, operands: Sequence[Array], value: Array) -> Array | None:
    """For a sum: about how large its partial sums' rounding errors are together, in units of epsilon.

    They grow with the terms and not with the result, which may have cancelled. The order of the additions is not
    known, so this allows for the worst, which is one after the other.
    """
    name = operation.operator.name
    attrs = operation.attrs
    function = operation.operator.numpy
    if name == "MatMul":
        terms = operands[0].shape[-2 if attrs["transpose_a"] else -1]
    elif name == "CumSum":
        terms = value.shape[attrs["axis"]]
    elif name == "ScatterRows":
        terms = operands[1].size
    elif name in ("ReduceSum", "ReduceProd"):
        terms = operands[0].size // max(value.size, 1)
    else:
        return None
    assert function is not None
    if name == "ReduceProd" or attrs.get("reduction") == "mul":
        return np.asarray(np.abs(value) * math.sqrt(terms))
    floats = [operand for operand in operands if operand.dtype.kind == "f"]
    squares = [np.square(operand) if operand.dtype.kind == "f" else operand for operand in operands]
    size = np.sqrt(function(*squares, **attrs)).reshape(value.shape)
    if all(map(_is_whole, floats)) and np.all(size * math.sqrt(terms) < _LARGEST_EXACT_SUM):
        return None
    return np.asarray((size + np.abs(value)) * max(1, math.sqrt(terms) / 8))


def _is_whole(value: Array) -> bool:
    first = value.flat[:16]
    return np.array_equal(first, np.rint(first)) and np.array_equal(value, np.rint(value))
