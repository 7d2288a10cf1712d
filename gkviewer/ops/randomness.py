"""Random operators. A value is a hash of its node's seed and its position, so every step and device draws the same."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gkviewer.ir.types import Array, DType, TensorType, TupleType, Type, as_tensor
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import Cos, Floor, GreaterOrEqual, Identity, Less, Log, Minimum, Select, Sqrt
from gkviewer.ops.indexing import ArgMax, Iota
from gkviewer.ops.layout import BroadcastTo, Reshape
from gkviewer.ops.operator import Expr, Kind, Operator, constant
from gkviewer.support.errors import IllTyped


def _drawn(counter: Type) -> Type:
    if as_tensor(counter).dtype is not DType.I64:
        raise IllTyped(f"needs an i64 counter, not {counter}")
    return TensorType(DType.F32, as_tensor(counter).shape)


def _hashed(counter: Array) -> Any:
    bits = counter.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    drawn = ((bits ^ bits >> np.uint64(31)) >> np.uint64(40)) / 2**24
    return np.where(drawn > 0, drawn, 0.5)


def _in_c(dtype: DType) -> str:
    return "(uniform_from({0}) > 0 ? uniform_from({0}) : 0.5f)"


Uniform = Operator(
    "Uniform", Kind.ELEMENTWISE, _drawn, _hashed, c=_in_c, instructions=20, deterministic=False, exact=True
)
"""Between 0 and 1, and never either, since models take the logarithm of a draw. A hash of 0 gives one half."""


def _uniform(shape: Sequence[int], seed: int) -> Expr:
    return Reshape(Uniform(Iota(size=math.prod(shape)) + (seed * 2**33 + seed) % 2**62), shape=shape)


def _shape(like: Sequence[Expr], shape: Sequence[int] | None, dtype: str | None) -> tuple[Sequence[int], DType]:
    return like[0].dims if shape is None else shape, DType(dtype or (like[0].dtype if like else DType.F32))


@composite("RandomUniform", deterministic=False)
def RandomUniform(
    *like: Expr,
    seed: int,
    shape: Sequence[int] | None = None,
    dtype: str | None = None,
    low: float = 0,
    high: float = 1,
) -> Expr:
    dims, result = _shape(like, shape, dtype)
    drawn = _uniform(dims, seed)
    if result in (DType.F16, DType.BF16):  # which would round the largest draws up to 1
        drawn = Minimum(drawn, 1 - result.epsilon / 2)
    return converted(drawn * (high - low) + low, result)


@composite("RandomNormal", deterministic=False)
def RandomNormal(
    *like: Expr,
    seed: int,
    shape: Sequence[int] | None = None,
    dtype: str | None = None,
    mean: float = 0,
    scale: float = 1,
) -> Expr:
    dims, result = _shape(like, shape, dtype)
    radius = Sqrt(-2 * Log(1 - _uniform(dims, seed)))
    angle = 2 * math.pi * _uniform(dims, ~seed)
    return converted(radius * Cos(angle) * scale + mean, result)


def _dropout_partial_type(x: TensorType, *, with_mask: bool, **attrs: Any) -> Type:
    return TupleType((x, TensorType(DType.BOOL, x.shape))) if with_mask else x


@composite("Dropout", deterministic=False, partial_type=_dropout_partial_type)
def Dropout(
    x: Expr, *, seed: int | None, ratio: float = 0.5, training: bool = False, with_mask: bool = False
) -> Expr | tuple[Expr, Expr]:
    if not (training and ratio):
        return (Identity(x), constant(True, DType.BOOL, x.dims)) if with_mask else Identity(x)
    if seed is None:
        raise IllTyped("in training cannot draw the mask that the file's seed stands for")
    kept = GreaterOrEqual(_uniform(x.dims, seed), ratio)
    y = converted(Select(kept, converted(x, x.dtype.widened) * (1 / (1 - ratio)), 0), x.dtype)
    return (y, kept) if with_mask else y


@composite("RandomIntegers", deterministic=False)
def RandomIntegers(low: Expr, high: Expr, *, seed: int, shape: Sequence[int]) -> Expr:
    """From `low` up to but not including `high`, in their dtype."""
    span = converted(high - low, DType.F64)
    return low + converted(Floor(converted(_uniform(shape, seed), DType.F64) * span), low.dtype)


@composite("RandomClasses", deterministic=False)
def RandomClasses(weights: Expr, *, seed: int, count: int) -> Expr:
    """Draws `count` positions along the last axis, with replacement, each as often as its share of the weights."""
    shape = [*weights.dims[:-1], count, weights.dims[-1]]
    rates = Reshape(converted(weights, DType.F32), shape=[*weights.dims[:-1], 1, weights.dims[-1]])
    # Of exponential waits at these rates, each is the shortest as often as its share.
    return ArgMax(rates / -Log(_uniform(shape, seed)), axis=-1, keepdims=False)


@composite("MaskedDropout", deterministic=False)
def MaskedDropout(
    x: Expr, *, seed: int, keep: float, shared_axes: int = 0, mask_dtype: str = DType.BOOL
) -> tuple[Expr, Expr]:
    """MindSpore's dropout: the result, and a mask of what was kept. The last `shared_axes` share one draw."""
    drawn_shape = [*x.dims[: x.rank - shared_axes], *[1] * shared_axes]
    kept = Less(_uniform(drawn_shape, seed), keep)
    mask = BroadcastTo(kept, shape=x.dims) if shared_axes else kept
    return DropoutGrad(x, kept, keep=keep), converted(mask, DType(mask_dtype))


@composite("DropoutGrad")
def DropoutGrad(dy: Expr, mask: Expr, *, keep: float) -> Expr:
    scaled = converted(dy, dy.dtype.widened) * (1 / keep if keep else 0)
    return converted(Select(converted(mask, DType.BOOL), scaled, 0), dy.dtype)
