"""The quantisers that PyTorch puts around float operators, to quantise a model or to train it for that."""

from gkviewer import ops
from gkviewer.formats.pytorch.context import Scalar, scalar
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.nn.layers import along
from gkviewer.ops.operator import Expr
from gkviewer.support.errors import IllTyped

_PER_TENSOR = ("per_tensor.default", "per_tensor.tensor")


@converter(*(f"quantized_decomposed.quantize_{form}" for form in _PER_TENSOR))
def _quantise(x: Expr, scale: Scalar, zero_point: Scalar, low: int, high: int) -> Expr:
    """PyTorch multiplies by the scale's reciprocal, which can round the other way than dividing does."""
    steps = ops.Round(converted(x, DType.F32) * scalar(1 / scale, DType.F32))
    return ops.Clamp(steps + scalar(zero_point, DType.F32), low=low, high=high)


@converter(*(f"quantized_decomposed.dequantize_{form}" for form in _PER_TENSOR))
def _dequantise(x: Expr, scale: Scalar, zero_point: Scalar | None) -> Expr:
    steps = converted(x, DType.F32)
    return (steps - scalar(zero_point, DType.F32) if zero_point else steps) * scalar(scale, DType.F32)


@converter("quantized_decomposed.quantize_per_channel.default")
def _quantise_channels(x: Expr, scales: Expr, zero_points: Expr, axis: int, low: int, high: int) -> Expr:
    return _quantise(x, along(scales, axis, x), along(zero_points, axis, x), low, high)


@converter("quantized_decomposed.dequantize_per_channel.default")
def _dequantise_channels(x: Expr, scales: Expr, zero_points: Expr | None, axis: int) -> Expr:
    return _dequantise(x, along(scales, axis, x), zero_points and along(zero_points, axis, x))


@converter("fake_quantize_per_tensor_affine", "fake_quantize_per_tensor_affine_cachemask")
def _fake_quantise(x: Expr, scale: Scalar, zero_point: Scalar, quant_min: int, quant_max: int) -> list[Expr]:
    """The rounded values, and for the gradient a mask of those that were not clipped."""
    step = scalar(scale, DType.F32)
    unclipped = ops.Round(converted(x, DType.F32) * (1 / step)) + scalar(zero_point, DType.F32)
    steps = ops.Clamp(unclipped, low=quant_min, high=quant_max)
    return [_dequantise(steps, step, zero_point), ops.Equal(steps, unclipped)]


@converter("fake_quantize_per_channel_affine", "fake_quantize_per_channel_affine_cachemask")
def _fake_quantise_channels(
    x: Expr, scale: Expr, zero_point: Expr, axis: int, quant_min: int, quant_max: int
) -> list[Expr]:
    if zero_point.dtype.is_float:
        raise IllTyped("with fractional zero points is not supported")
    return _fake_quantise(x, along(scale, axis, x), along(zero_point, axis, x), quant_min, quant_max)
