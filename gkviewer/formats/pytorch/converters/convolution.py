"""Convolutions and their gradients, and the windows of an image as columns."""

from collections.abc import Callable, Sequence
from typing import Any

from gkviewer import ops
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ops.operator import Expr


def per_axis(values: Sequence[int], rank: int) -> list[int]:
    """One number stands for all axes."""
    return list(values) * rank if len(values) == 1 else list(values)


def batched(x: Expr, rank: int, compute: Callable[[Expr], Expr]) -> Expr:
    """Computes on a tensor of this rank. PyTorch also takes one with no batch axis."""
    return compute(x) if x.rank == rank else ops.Squeeze(compute(ops.ExpandDims(x, axes=[0])), axes=[0])


def _window(rank: int, stride: Sequence[int], padding: Sequence[int] | str, dilation: Sequence[int]) -> dict[str, Any]:
    attrs = {"strides": per_axis(stride, rank), "dilations": per_axis(dilation, rank)}
    if isinstance(padding, str):
        return attrs | {"pads": None, "auto_pad": "SAME_UPPER" if padding == "same" else "VALID"}
    return attrs | {"pads": per_axis(padding, rank) * 2, "auto_pad": "NOTSET"}


@converter(
    *["conv1d", "conv2d", "conv3d", "convolution", "_convolution"],
    casts=True,
    ignores=["benchmark", "deterministic", "allow_tf32"],
)
def _convolve(
    x: Expr,
    weight: Expr,
    bias: Expr | None,
    stride: Sequence[int],
    padding: Sequence[int] | str,
    dilation: Sequence[int],
    groups: int,
    transposed: bool = False,
    output_padding: Sequence[int] = (0,),
) -> Expr:
    attrs: dict[str, Any] = _window(weight.rank - 2, stride, padding, dilation) | {"groups": groups}
    if transposed:
        attrs["output_padding"] = per_axis(output_padding, weight.rank - 2)
    plain, with_bias = (ops.TransposedConvolution, ops.ConvTranspose) if transposed else (ops.Convolution, ops.Conv)
    return batched(x, weight.rank, lambda x: with_bias(x, weight, bias, **attrs) if bias else plain(x, weight, **attrs))


@converter("conv_transpose1d", "conv_transpose2d", "conv_transpose3d", casts=True)
def _convolve_transposed(
    x: Expr,
    weight: Expr,
    bias: Expr | None,
    stride: Sequence[int],
    padding: Sequence[int],
    output_padding: Sequence[int],
    groups: int,
    dilation: Sequence[int],
) -> Expr:
    return _convolve(x, weight, bias, stride, padding, dilation, groups, True, output_padding)


@converter("convolution_backward", ignores=["bias_sizes", "output_padding", "output_mask"])
def _convolution_gradients(
    grad_output: Expr,
    x: Expr,
    weight: Expr,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    groups: int,
) -> list[Expr]:
    attrs: dict[str, Any] = _window(weight.rank - 2, stride, padding, dilation) | {"groups": groups}
    dbias = ops.BiasAddGrad(grad_output)
    if not transposed:
        dx = ops.ConvInputGrad(grad_output, weight, shape=x.dims, **attrs)
        return [dx, ops.ConvWeightGrad(grad_output, x, shape=weight.dims, **attrs), dbias]
    # The output's padding can make room for windows that the input does not have.
    rank = weight.rank - 2
    spans = zip(x.dims[2:], weight.dims[2:], attrs["strides"], attrs["dilations"], grad_output.dims[2:], strict=True)
    reach = [(size - 1) * step + (taps - 1) * gap + 1 - given for size, taps, step, gap, given in spans]
    after = [total - before for total, before in zip(reach, attrs["pads"], strict=False)]
    dy = ops.Pad(grad_output, pads=[*attrs["pads"][:rank], *after], axes=[*range(2, weight.rank)])
    attrs["pads"] = None
    return [ops.Convolution(dy, weight, **attrs), ops.ConvWeightGrad(x, dy, shape=weight.dims, **attrs), dbias]


def _columns(
    kernel_size: Sequence[int], dilation: Sequence[int], padding: Sequence[int], stride: Sequence[int]
) -> dict[str, Any]:
    attrs = _window(2, stride, padding, dilation) | {"kernel_shape": per_axis(kernel_size, 2)}
    del attrs["auto_pad"]
    return attrs


@converter("im2col")
def _to_columns(
    x: Expr, kernel_size: Sequence[int], dilation: Sequence[int], padding: Sequence[int], stride: Sequence[int]
) -> Expr:
    attrs = _columns(kernel_size, dilation, padding, stride)
    return batched(x, 4, lambda x: ops.FlattenAxes(ops.Im2Col(x, **attrs), first=1, last=2))


@converter("col2im")
def _from_columns(
    x: Expr,
    output_size: Sequence[int],
    kernel_size: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    stride: Sequence[int],
) -> Expr:
    attrs = _columns(kernel_size, dilation, padding, stride)
    rows, columns = attrs["kernel_shape"]

    def fold(x: Expr) -> Expr:
        by_channel = ops.Reshape(x, shape=[x.dims[0], x.dims[1] // (rows * columns), rows * columns, x.dims[2]])
        return ops.Col2Im(by_channel, sizes=per_axis(output_size, 2), **attrs)

    return batched(x, 3, fold)
