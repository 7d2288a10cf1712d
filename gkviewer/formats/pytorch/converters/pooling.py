"""Pooling over one, two or three axes, and its gradients."""

from collections.abc import Sequence
from typing import Any

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call, Size
from gkviewer.formats.pytorch.converters.convolution import batched, per_axis
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ops.operator import Expr


def _window(
    rank: int, kernel_size: Sequence[int], stride: Sequence[int], padding: Sequence[int], ceil_mode: bool
) -> dict[str, Any]:
    """With no stride, windows lie side by side."""
    return {
        "kernel_shape": per_axis(kernel_size, rank),
        "strides": per_axis(stride or kernel_size, rank),
        "pads": per_axis(padding, rank) * 2,
        "ceil_mode": ceil_mode,
    }


def _register_pools(rank: int) -> None:
    @converter(f"max_pool{rank}d", f"max_pool{rank}d_with_indices")
    def max_pool(
        call: Call,
        x: Expr,
        kernel_size: Sequence[int],
        stride: Sequence[int],
        padding: Sequence[int],
        dilation: Sequence[int],
        ceil_mode: bool,
    ) -> Expr | list[Expr]:
        attrs = _window(rank, kernel_size, stride, padding, ceil_mode) | {"dilations": per_axis(dilation, rank)}
        if not any(call.used[1:]):
            return batched(x, rank + 2, lambda x: ops.MaxPool(x, **attrs))
        if x.rank == rank + 2:
            return ops.MaxPool(x, indices="channel", **attrs)
        both = ops.MaxPool(ops.ExpandDims(x, axes=[0]), indices="channel", **attrs)
        return [ops.Squeeze(ops.TupleGetItem(both, index=index), axes=[0]) for index in (0, 1)]

    @converter(f"avg_pool{rank}d")
    def average_pool(
        x: Expr,
        kernel_size: Sequence[int],
        stride: Sequence[int],
        padding: Sequence[int],
        ceil_mode: bool,
        count_include_pad: bool,
        divisor_override: int | None = None,
    ) -> Expr:
        attrs = _window(rank, kernel_size, stride, padding, ceil_mode)
        attrs |= {"count_include_pad": count_include_pad, "divisor": divisor_override}
        return batched(x, rank + 2, lambda x: ops.AveragePool(x, **attrs))

    @converter(f"adaptive_avg_pool{rank}d", f"_adaptive_avg_pool{rank}d")
    def adaptive_average_pool(call: Call, x: Expr, output_size: Sequence[Size]) -> Expr:
        if all(size == 1 for size in output_size):
            return ops.ReduceMean(x, axes=[*range(x.rank - rank, x.rank)], keepdims=True)
        return call.apply(ops.AdaptiveAveragePool, x, sizes=output_size)

    @converter(f"adaptive_max_pool{rank}d")
    def adaptive_max_pool(x: Expr, output_size: Sequence[int]) -> Expr:
        return ops.AdaptiveMaxPool(x, sizes=per_axis(output_size, rank))


def _register_reverses(rank: int) -> None:
    """The gradients and unpooling, which PyTorch has only for two and three axes."""

    @converter(
        f"max_pool{rank}d_with_indices_backward",
        f"adaptive_max_pool{rank}d_backward",
        ignores=["kernel_size", "stride", "padding", "dilation", "ceil_mode"],
    )
    def max_pool_gradient(call: Call, grad_output: Expr, x: Expr, indices: Expr) -> Expr:
        return call.apply(ops.PutInChannels, grad_output, indices, sizes=call.sizes(x)[-rank:], reduction="add")

    @converter(f"avg_pool{rank}d_backward")
    def average_pool_gradient(
        grad_output: Expr,
        x: Expr,
        kernel_size: Sequence[int],
        stride: Sequence[int],
        padding: Sequence[int],
        ceil_mode: bool,
        count_include_pad: bool,
        divisor_override: int | None,
    ) -> Expr:
        attrs = _window(rank, kernel_size, stride, padding, ceil_mode)
        attrs |= {"count_include_pad": count_include_pad, "divisor": divisor_override}
        shape = (1, *x.dims)[-rank - 2 :]
        return batched(grad_output, rank + 2, lambda dy: ops.AveragePoolGrad(dy, shape=shape, **attrs))

    @converter(f"_adaptive_avg_pool{rank}d_backward")
    def adaptive_average_pool_gradient(call: Call, grad_output: Expr, x: Expr) -> Expr:
        return call.apply(ops.AdaptiveAveragePoolGrad, grad_output, sizes=call.sizes(x)[-rank:])

    @converter(f"max_unpool{rank}d", ignores=["stride", "padding"])
    def max_unpool(call: Call, x: Expr, indices: Expr, output_size: Sequence[Size]) -> Expr:
        return call.apply(ops.PutInChannels, x, indices, sizes=output_size)


for _rank in (1, 2, 3):
    _register_pools(_rank)
for _rank in (2, 3):
    _register_reverses(_rank)
