"""Resizing and its gradient. Axis by axis, each result is a weighted sum of a few inputs, from tables made ahead."""

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from gkviewer.ir.sizes import floor_quotient, product
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Array, Dim, DType, Shape, TensorType, Type
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import Identity, Maximum, Minimum, Round, Select
from gkviewer.ops.indexing import Gather
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.reductions import ReduceSum, extremes
from gkviewer.ops.shapes import axes_in, axis_in, resized_on_axes, with_unknown_sizes
from gkviewer.support.errors import IllTyped

_MAX_TABLE = 2**24
_SUPPORT = {"nearest": 0, "linear": 1, "cubic": 2}
_NEAREST: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _lengths(
    old: Sequence[int], scales: Sequence[float] | None, sizes: Sequence[int] | None, policy: str
) -> list[tuple[int, float]]:
    """Each axis's new length and scale."""
    if bool(scales) == bool(sizes) or len(scales or sizes or ()) != len(old):
        raise IllTyped(f"needs a scale or a size, and not both, for each of {list(old)}")
    if scales and all(0 < scale < math.inf for scale in scales):
        return [(int(np.float32(size * scale)), scale) for size, scale in zip(old, scales, strict=True)]
    if not sizes or any(new < 0 or (new == 0) != (size == 0) for new, size in zip(sizes, old, strict=True)):
        raise IllTyped(f"cannot resize {list(old)} by {list(scales or sizes or ())}")
    ratios = [new / size if size else 1 for new, size in zip(sizes, old, strict=True)]
    if policy == "stretch":
        return list(zip(sizes, ratios, strict=True))
    scale = {"not_larger": min, "not_smaller": max}[policy](ratios)
    return [(int(scale * size + 0.5), scale) for size in old]


def _sources(size: int, length: int, scale: float, transform: str, crop: tuple[float, float]) -> Array:
    """Where in the input each result lies."""
    at = np.arange(length, dtype=np.float64)
    exact = size * scale
    match transform:
        case "half_pixel" | "pytorch_half_pixel":
            return at * 0 if length == 1 and transform != "half_pixel" else (at + 0.5) / scale - 0.5
        case "half_pixel_symmetric":
            return size / 2 * (1 - length / exact) + (at + 0.5) / scale - 0.5
        case "asymmetric":
            return at / scale
        case "tf_half_pixel_for_nn":
            return (at + 0.5) / scale
        case "align_corners":
            return at * 0 if length == 1 else at * (size - 1) / (length - 1)
        case "tf_crop_and_resize":
            share = at * 0 + 0.5 if length == 1 else at / (length - 1)
            return (crop[0] + share * (crop[1] - crop[0])) * (size - 1)
    raise IllTyped(f"has no coordinate transformation {transform!r}")


def _snapped(at: Array, precision: float) -> Array:
    """A position that misses a whole or a half only because the scale was rounded must not pick the wrong neighbour."""
    halves = np.round(2 * at) / 2
    return np.where(np.abs(at - halves) <= precision * (np.abs(at) + 0.5), halves, at)


def _weights(distance: Array, mode: str, a: float) -> Array:
    if mode == "linear":
        return np.where(distance < 1, 1 - distance, 0)
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _table(values: Array, dtype: DType, trailing: int = 0) -> Expr:
    return constant(Tensor.of(values.astype(dtype.numpy).reshape(values.shape + (1,) * trailing)))


def _interpolated_in(dtype: DType) -> DType:
    return dtype.widened if dtype.is_float else DType.F64


def _nearest(at: Array, rounding: str, scale: float) -> Array:
    # Before opset 11 the mode cannot be named: it rounds up when shrinking and down when growing.
    if rounding == "by_scale":
        rounding = "ceil" if scale < 1 else "floor"
    return _NEAREST[rounding](at)


def _stepped(at: Array, subdivisions: int | None) -> Array:
    return np.rint(at * subdivisions) / subdivisions if subdivisions else at


def _interpolation(
    at: Array, size: int, mode: str, squeeze: float, cubic_coeff_a: float, exclude_outside: bool
) -> tuple[Array, Array]:
    """A row for each result: the inputs that it is made of, and their weights, which add up to 1."""
    reach = math.ceil(_SUPPORT[mode] / squeeze)
    taps = np.floor(at)[:, None] + np.arange(1 - reach, reach + 1)
    weights = _weights(np.abs(taps - at[:, None]) * squeeze, mode, cubic_coeff_a)
    if exclude_outside:
        weights *= (taps >= 0) & (taps < size)
    totals = weights.sum(1, keepdims=True)
    return taps.clip(0, size - 1), weights / np.where(totals, totals, 1)


def _weighted_sum(x: Expr, axis: int, taps: Array, weights: Array) -> Expr:
    """Resamples one axis. `taps` and `weights` have a row for each result."""
    factors = _table(weights, x.dtype, trailing=x.rank - 1 - axis)
    return ReduceSum(Gather(x, _table(taps, DType.I64), axis=axis) * factors, axes=[axis + 1])


def _resampled_back(dy: Expr, axis: int, taps: Array, weights: Array, size: int) -> Expr:
    """The gradient of resampling an axis of `size` by these tables. It gathers, so needs no atomics."""
    results, slots = np.nonzero(weights)
    sources = taps[results, slots].astype(np.int64)
    order = np.argsort(sources, kind="stable")
    counts = np.bincount(sources, minlength=size)
    _require_modest(size * int(counts.max(initial=1)), size, len(taps))
    # Row n lists the results that input n went into. Shorter rows are filled with weights of 0.
    is_used = np.arange(counts.max(initial=1)) < counts[:, None]
    readers = np.zeros(is_used.shape, np.int64)
    factors = np.zeros(is_used.shape)
    readers[is_used] = results[order]
    factors[is_used] = weights[results, slots][order]
    trailing = dy.rank - 1 - axis
    terms = Gather(dy, _table(readers, DType.I64), axis=axis) * _table(factors, dy.dtype, trailing)
    return ReduceSum(Select(_table(is_used, DType.BOOL, trailing), terms, 0), axes=[axis + 1])


def _require_modest(samples: int, size: int, length: int) -> None:
    if samples > _MAX_TABLE:
        raise IllTyped(f"cannot make an axis of {length:,} from one of {size:,}: the limit is {_MAX_TABLE:,} samples")


def _rounded_into(x: Expr, dtype: DType) -> Expr:
    """Floats as the nearest integers that a dtype can hold. A cubic can overshoot its range."""
    low, high = extremes(dtype)
    return Minimum(Maximum(Round(x), low), high)


def _scaled(size: Dim, scale: float) -> Dim:
    """Only a scale in sixteenths is followed, since the product with any other is rounded."""
    return floor_quotient(product(size, int(scale * 16)), 16) if (scale * 16.0).is_integer() else None


def _resized_shape(
    x: TensorType,
    *,
    scales: Sequence[Any] | None = None,
    sizes: Sequence[Dim] | None = None,
    axes: Sequence[Dim] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
    **others: Any,
) -> Shape:
    """As far as it follows from symbolic sizes, and from settings that are known in part."""
    shape = list(with_unknown_sizes(x, axes).shape)
    for number, axis in enumerate(range(x.rank) if axes is None else axes):
        if not isinstance(axis, int):
            break
        if sizes and keep_aspect_ratio_policy == "stretch":
            shape[axis] = sizes[number]
        elif scales and isinstance(scales[number], int | float):
            shape[axis] = _scaled(x.shape[axis], scales[number])
    return tuple(shape)


def _resized_type(x: TensorType, **attrs: Any) -> Type:
    return TensorType(x.dtype, _resized_shape(x, **attrs))


@composite("Resize", open_shape=_resized_shape, partial_type=_resized_type)
def Resize(
    x: Expr,
    *,
    roi: Sequence[float] | None = None,
    scales: Sequence[float] | None = None,
    sizes: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
    antialias: bool = False,
    keep_aspect_ratio_policy: str = "stretch",
    subdivisions: int | None = None,
) -> Expr:
    """ONNX's. With `subdivisions`, positions are rounded to that many steps between two elements."""
    axes_in(axes, x.rank)
    resized = range(x.rank) if axes is None else [axis % x.rank for axis in axes]
    lengths = _lengths([x.dims[axis] for axis in resized], scales, sizes, keep_aspect_ratio_policy)
    cropping = coordinate_transformation_mode == "tf_crop_and_resize"
    support = _SUPPORT[mode]
    working = x.dtype if mode == "nearest" else _interpolated_in(x.dtype)
    result = converted(x, working)
    masks = []
    for number, (axis, (length, scale)) in enumerate(zip(resized, lengths, strict=True)):
        size = x.dims[axis]
        trailing = x.rank - 1 - axis
        crop = (roi[number], roi[number + len(resized)]) if cropping and roi else (0.0, 1.0)
        if size == 0 or (length == size and scale == 1 and crop == (0, 1)):
            continue
        squeeze = min(scale, 1) if antialias else 1
        _require_modest(length * max(2 * math.ceil(support / squeeze), 1), size, length)
        at = _sources(size, length, scale, coordinate_transformation_mode, crop)
        if cropping:
            masks.append(_table((at >= 0) & (at <= size - 1), DType.BOOL, trailing))
        if mode == "nearest":
            nearest = _nearest(_snapped(at, 2**-24 if scales else 2**-48), nearest_mode, scale)
            result = Gather(result, _table(nearest.clip(0, size - 1), DType.I64), axis=axis)
            continue
        taps, weights = _interpolation(_stepped(at, subdivisions), size, mode, squeeze, cubic_coeff_a, exclude_outside)
        result = _weighted_sum(result, axis, taps, weights)
    for mask in masks:
        result = Select(mask, result, constant(extrapolation_value, working))
    if working.is_float and not x.dtype.is_float:
        result = _rounded_into(result, x.dtype)
    return Identity(x) if result is x else converted(result, x.dtype)


@composite("ResizeGrad", partial_type=resized_on_axes)
@in_full_precision
def ResizeGrad(
    dy: Expr,
    *,
    sizes: Sequence[int],
    axes: Sequence[int],
    scales: Sequence[float] | None = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    subdivisions: int | None = None,
) -> Expr:
    """`sizes` are those that the axes had before they were resized. The other attributes are that Resize's."""
    dx = dy
    for number, (axis, size) in enumerate(zip(axes_in(axes, dy.rank), sizes, strict=True)):
        length = dy.dims[axis]
        scale = scales[number] if scales else length / size
        _require_modest(max(size, 4 * length), size, length)
        at = _sources(size, length, scale, coordinate_transformation_mode, (0, 1))
        if mode == "nearest":
            nearest = _nearest(_snapped(at, 2**-24 if scales else 2**-48), nearest_mode, scale)
            taps, weights = nearest.clip(0, size - 1)[:, None], np.ones((length, 1))
        else:
            taps, weights = _interpolation(_stepped(at, subdivisions), size, mode, 1, cubic_coeff_a, exclude_outside)
        dx = _resampled_back(dx, axis, taps, weights, size)
    return dx


@composite("PadGrad", partial_type=resized_on_axes)
@in_full_precision
def PadGrad(dy: Expr, *, pads: Sequence[int], axes: Sequence[int], mode: str) -> Expr:
    """The gradient of a Pad that repeats elements: each gets the sum over its copies."""
    dx = dy
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        axis = axis_in(axis, dy.rank)
        size = dy.dims[axis] - before - after
        if before or after:
            _require_modest(max(size, dy.dims[axis]), size, dy.dims[axis])
            kept = np.arange(max(-before, 0), size + min(after, 0))
            sources = np.pad(kept, (max(before, 0), max(after, 0)), cast(Any, mode))[:, None]
            dx = _resampled_back(dx, axis, sources, np.ones(sources.shape), size)
    return Identity(dy) if dx is dy else dx
