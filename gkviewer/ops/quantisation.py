"""Linear quantisation, and products of quantised tensors.

A quantised value q stands for `(q - zero) * scale`. There is one scale for a tensor, for each position along an axis,
or for each block of positions.
"""

from collections.abc import Sequence
from typing import Any

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import BitwiseAnd, Cast, Equal, Maximum, Minimum, Pow, Round, Select
from gkviewer.ops.indexing import Gather, positions
from gkviewer.ops.layout import ExpandDims, Reshape, Slice, Transpose
from gkviewer.ops.narrow import cast_to, integer_range, is_narrow_float
from gkviewer.ops.nn.convolution import Convolution
from gkviewer.ops.nn.layers import along
from gkviewer.ops.nn.recurrence import Recurrent
from gkviewer.ops.operator import Expr, Kind, constant
from gkviewer.ops.reductions import MatMul, ReduceMax, ReduceMin
from gkviewer.ops.structure import TupleGetItem


def _spread(values: Expr, x: Expr, axis: int, block_size: int) -> Expr:
    """Scales or zero points, shaped to broadcast against x."""
    if block_size and values.rank == x.rank:
        return Gather(values, positions(x.dims[axis]) / block_size, axis=axis)
    if all(size == 1 for size in values.shape):
        return Reshape(values, shape=[]) if values.rank else values
    return along(values, axis, x)


def saturated(x: Expr, dtype: DType) -> Expr:
    """Whole numbers, held as floats, as the nearest that an integer dtype has."""
    low, high = integer_range(dtype)
    return cast_to(Minimum(Maximum(x, low), high), dtype)


@composite("QuantizeLinear", positive_inputs=(1,))
def QuantizeLinear(
    x: Expr,
    scale: Expr,
    *zero: Expr,
    to: str = DType.U8,
    axis: int = 1,
    block_size: int = 0,
    saturate: bool = True,
    precision: str | None = None,
) -> Expr:
    """The division is rounded to `precision`, which by default is the scale's dtype."""
    working = DType(precision or (scale.dtype if scale.dtype.is_float else DType.F32))
    steps = cast_to(x, working) / _spread(cast_to(scale, working), x, axis, block_size)
    if working is not working.widened:
        steps = Cast(Cast(steps, to=working), to=working.widened)
    is_float = is_narrow_float(DType(to))
    steps = steps if is_float else Round(steps)
    if zero:
        steps += _spread(cast_to(zero[0], steps.dtype), x, axis, block_size)
    return cast_to(steps, DType(to), saturate=saturate) if is_float else saturated(steps, DType(to))


@composite("DequantizeLinear", positive_inputs=(1,))
def DequantizeLinear(
    x: Expr, scale: Expr, *zero: Expr, to: str = DType.F32, axis: int = 1, block_size: int = 0
) -> Expr:
    working = DType(to).widened
    steps = cast_to(x, working)
    if zero:
        steps -= _spread(cast_to(zero[0], working), x, axis, block_size)
    return converted(steps * _spread(cast_to(scale, working), x, axis, block_size), DType(to))


@composite("DynamicQuantizeLinear")
def DynamicQuantizeLinear(x: Expr) -> tuple[Expr, Expr, Expr]:
    """x as u8, with the scale and the zero point that fit its range and 0."""
    low = Minimum(ReduceMin(x), 0)
    high = Maximum(ReduceMax(x), 0)
    scale = Select(Equal(high, low), 1, (high - low) / 255)
    zero = saturated(Round(-low / scale), DType.U8)
    return QuantizeLinear(x, scale, zero), scale, zero


def _centred(x: Expr, zero: Expr) -> Expr:
    """In f64, where the library's products of such integers are exact."""
    return cast_to(x, DType.F64) - cast_to(zero, DType.F64)


def by_rows(values: Expr) -> Expr:
    """Scales or zero points of a product's left operand, where a vector has one for each row."""
    return ExpandDims(values, axes=[1]) if values.rank == 1 and values.shape != (1,) else values


@composite("MatMulInteger", Kind.LIBRARY)
def MatMulInteger(
    a: Expr, b: Expr, a_zero: Expr, b_zero: Expr, *, transpose_a: bool = False, transpose_b: bool = False
) -> Expr:
    left = _centred(a, a_zero if transpose_a else by_rows(a_zero))
    right = _centred(b, by_rows(b_zero) if transpose_b else b_zero)
    return Cast(Round(MatMul(left, right, transpose_a=transpose_a, transpose_b=transpose_b)), to=DType.I32)


@composite("ConvInteger", Kind.LIBRARY)
def ConvInteger(x: Expr, weight: Expr, x_zero: Expr, weight_zero: Expr, **attrs: Any) -> Expr:
    filters = _centred(weight, _spread(weight_zero, weight, 0, 0))
    return Cast(Round(Convolution(_centred(x, _spread(x_zero, x, 1, 0)), filters, **attrs)), to=DType.I32)


def requantised(sums: Expr, factor: Expr, zero: Expr) -> Expr:
    """Integer sums, scaled into the dtype of this zero point."""
    steps = Round(converted(sums, DType.F32) * converted(factor, DType.F32))
    return saturated(steps + cast_to(zero, DType.F32), zero.dtype)


def _wide(scale: Expr) -> Expr:
    return converted(scale, scale.dtype.widened)


@composite("QLinearMatMul", Kind.LIBRARY, positive_inputs=(1, 4, 6))
def QLinearMatMul(
    a: Expr, a_scale: Expr, a_zero: Expr, b: Expr, b_scale: Expr, b_zero: Expr, y_scale: Expr, y_zero: Expr
) -> Expr:
    factor = by_rows(_wide(a_scale)) * _wide(b_scale) / _wide(y_scale)
    return requantised(MatMulInteger(a, b, a_zero, b_zero), factor, y_zero)


@composite("QLinearGemm", Kind.LIBRARY, positive_inputs=(1, 4, 6))
def QLinearGemm(
    a: Expr, a_scale: Expr, a_zero: Expr, b: Expr, b_scale: Expr, b_zero: Expr, y_scale: Expr, y_zero: Expr,
    *bias: Expr, transpose_a: bool = False, transpose_b: bool = False, alpha: float = 1.0,
) -> Expr:  # fmt: skip
    """onnxruntime's QGemm, where its result is quantised."""
    sums = MatMulInteger(a, b, a_zero, b_zero, transpose_a=transpose_a, transpose_b=transpose_b)
    if bias:
        sums += bias[0]
    return requantised(sums, a_scale * b_scale * alpha / y_scale, y_zero)


@composite("QLinearConv", Kind.LIBRARY, positive_inputs=(1, 4, 6))
def QLinearConv(
    x: Expr, x_scale: Expr, x_zero: Expr, weight: Expr, weight_scale: Expr, weight_zero: Expr,
    y_scale: Expr, y_zero: Expr, *bias: Expr, **attrs: Any,
) -> Expr:  # fmt: skip
    sums = ConvInteger(x, weight, x_zero, weight_zero, **attrs)
    if bias:
        sums += along(bias[0], 1, x)
    return requantised(sums, x_scale * _spread(weight_scale, x, 1, 0) / y_scale, y_zero)


def unpacked(packed: Expr, bits: int, count: int) -> Expr:
    """The first `count` numbers of so many bits in each row of bytes, the lowest bits first, as i32."""
    numbers = converted(packed, DType.I32)
    if bits < 8:
        places = Pow(2, positions(8 // bits) * bits)
        numbers = BitwiseAnd(ExpandDims(numbers, axes=[-1]) / places, 2**bits - 1)
        numbers = Reshape(numbers, shape=[*packed.dims[:-1], -1])
    return numbers if numbers.dims[-1] == count else Slice(numbers, starts=[0], ends=[count], axes=[-1])


@composite("DequantizeNBits", positive_inputs=(1,))
def DequantizeNBits(packed: Expr, scales: Expr, *zeros: Expr, bits: int, block_size: int, columns: int) -> Expr:
    """onnxruntime's packed weights, [rows, blocks, bytes], as a matrix. Zero points of u8 are packed too."""
    rows = packed.dims[0]
    blocks = -(-columns // block_size)
    working = scales.dtype.widened
    steps = unpacked(Reshape(packed, shape=[rows, blocks, -1]), bits, block_size)
    zero = constant(2 ** (bits - 1), working)
    if zeros:
        listed = Reshape(zeros[0], shape=[rows, -1])
        zero = ExpandDims(unpacked(listed, bits, blocks) if listed.dtype is DType.U8 else listed, axes=[2])
    values = (converted(steps, working) - converted(zero, working)) * Reshape(scales, shape=[rows, blocks, 1])
    matrix = Slice(Reshape(values, shape=[rows, -1]), starts=[0], ends=[columns], axes=[1])
    return converted(matrix, scales.dtype)


@composite("DynamicQuantizeLSTM", Kind.LIBRARY)
def DynamicQuantizeLSTM(
    x: Expr,
    weights: Expr,
    recurrent_weights: Expr,
    scale: Expr,
    zero: Expr,
    recurrent_scale: Expr,
    recurrent_zero: Expr,
    *optional: Expr,
    given: Sequence[str] = (),
    direction: str = "forward",
    activations: Sequence[str] = (),
    alphas: Sequence[float] = (),
    betas: Sequence[float] = (),
    clip: float = 0.0,
    variant: bool = False,
) -> tuple[Expr, ...]:
    """onnxruntime's LSTM with 8-bit weights, which rounds its input and its hidden state to 8 bits too."""
    quantised = DynamicQuantizeLinear(x)
    layer = Recurrent(
        DequantizeLinear(*(TupleGetItem(quantised, index=index) for index in range(3))),
        _real_weights(weights, scale, zero),
        _real_weights(recurrent_weights, recurrent_scale, recurrent_zero),
        *optional,
        kind="LSTM",
        given=given,
        direction=direction,
        activations=activations,
        alphas=alphas,
        betas=betas,
        clip=clip,
        variant=variant,
        quantised=True,
    )
    return tuple(TupleGetItem(layer, index=index) for index in range(3))


def _real_weights(codes: Expr, scale: Expr, zero: Expr) -> Expr:
    """Quantised weights, which are stored transposed, as floats in ONNX's layout."""
    scale, zero = (Reshape(each, shape=[each.dims[0], -1, 1]) for each in (scale, zero))
    return (Cast(Transpose(codes, perm=[0, 2, 1]), to=scale.dtype) - zero) * scale
