"""Interpolation: resizing, and sampling on a grid."""

from collections.abc import Sequence
from typing import Any

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call, Size, scalar
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, constant
from gkviewer.support.errors import IllTyped

_NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
_NEAREST_EXACT = {
    "mode": "nearest",
    "coordinate_transformation_mode": "half_pixel",
    "nearest_mode": "round_prefer_ceil",
}
_ANTIALIASED = {"antialias": True, "exclude_outside": True}


def _register(attrs: dict[str, Any], *names: str) -> None:
    def completed(x: Expr, align_corners: bool) -> dict[str, Any]:
        corners = {"coordinate_transformation_mode": "align_corners"} if align_corners else {}
        return attrs | corners | {"axes": [*range(2, x.rank)]}

    @converter(*names)
    def resize(
        call: Call,
        x: Expr,
        output_size: Sequence[Size] | None,
        align_corners: bool = False,
        scale_factors: Sequence[float] | None = None,
        scales: float | None = None,
        scales_d: float | None = None,
        scales_h: float | None = None,
        scales_w: float | None = None,
    ) -> Expr:
        """A scale, where one is given, places the samples. It need not be the ratio of the sizes."""
        if align_corners and attrs.get("antialias"):
            raise IllTyped("with aligned corners is not supported")
        if attrs["mode"] != "nearest" and not x.dtype.is_float:
            raise IllTyped("of integers is not supported, since PyTorch rounds each step in fixed point")
        factors = scale_factors or [each for each in (scales, scales_d, scales_h, scales_w) if each]
        if factors and not (align_corners and output_size):
            return ops.Resize(x, scales=factors, **completed(x, align_corners))
        return call.apply(ops.Resize, x, sizes=output_size, **completed(x, align_corners))

    if attrs.get("antialias"):
        return

    @converter(*(f"{name}_backward" for name in names), ignores=["output_size"])
    def resize_gradient(
        grad_output: Expr,
        input_size: Sequence[int],
        align_corners: bool = False,
        scales: float | None = None,
        scales_d: float | None = None,
        scales_h: float | None = None,
        scales_w: float | None = None,
    ) -> Expr:
        factors = [each for each in (scales, scales_d, scales_h, scales_w) if each and not align_corners]
        settings = completed(grad_output, align_corners)
        return ops.ResizeGrad(grad_output, sizes=input_size[2:], scales=factors or None, **settings)


_register(_NEAREST, "upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d")
_register(_NEAREST_EXACT, "_upsample_nearest_exact1d", "_upsample_nearest_exact2d", "_upsample_nearest_exact3d")
_register({"mode": "linear"}, "upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d")
_register({"mode": "cubic"}, "upsample_bicubic2d")
_register({"mode": "linear"} | _ANTIALIASED, "_upsample_bilinear2d_aa")
_register({"mode": "cubic", "cubic_coeff_a": -0.5} | _ANTIALIASED, "_upsample_bicubic2d_aa")


def _sampling(interpolation_mode: int, padding_mode: int, align_corners: bool) -> dict[str, Any]:
    mode = ("linear", "nearest", "cubic")[interpolation_mode]
    return {"mode": mode, "padding": ("zeros", "border", "reflection")[padding_mode], "align_corners": align_corners}


@converter("grid_sampler", "grid_sampler_2d", "grid_sampler_3d", casts=True)
def _sample(x: Expr, grid: Expr, interpolation_mode: int, padding_mode: int, align_corners: bool) -> Expr:
    return ops.GridSample(x, grid, **_sampling(interpolation_mode, padding_mode, align_corners))


@converter("grid_sampler_2d_backward", "grid_sampler_3d_backward", ignores=["output_mask"])
def _sample_gradients(
    grad_output: Expr, x: Expr, grid: Expr, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Expr:
    return ops.GridSampleGrad(grad_output, x, grid, **_sampling(interpolation_mode, padding_mode, align_corners))


@converter("affine_grid_generator")
def _affine_grid(call: Call, theta: Expr, size: Sequence[Size], align_corners: bool) -> Expr:
    """Each matrix times every position (x, y, 1), or (x, y, z, 1), where x runs along the last axis."""
    lengths = size[2:]
    rank = len(lengths)
    matrices = ops.ExpandDims(theta, axes=[*range(1, rank + 1)])
    *columns, grid = (ops.Gather(matrices, constant(column, DType.I64), axis=-1) for column in range(rank + 1))
    for inner_axes, (column, length) in enumerate(zip(columns, lengths[::-1], strict=True), 1):
        places = ops.Reshape(_centres(call, length, align_corners), shape=[-1, *[1] * inner_axes])
        grid = grid + column * places
    return grid


def _centres(call: Call, length: Size, align_corners: bool) -> Expr:
    """Of the pixels along one axis, between -1 and 1."""
    dtype = call.dtype.widened
    count = scalar(length, dtype)
    counted = converted(call.apply(ops.Range, start=0, limit=length, delta=1, dtype=DType.I64), dtype)
    return (counted * 2 + 1 - count) / ops.Maximum(count - int(align_corners), 1)
