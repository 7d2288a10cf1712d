"""Resizing and its gradients. The axes after the batch and the channels are resized."""

from typing import Any

from gkviewer import ops
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters.registry import converter
from gkviewer.formats.mindspore.signatures import Sizes
from gkviewer.ir.types import TensorType
from gkviewer.ops.operator import Expr

_MODES = {"Nearest": "nearest", "inear": "linear", "cubic": "cubic"}


def _method(node: NodeContext, x: Expr, align_corners: bool, half_pixel_centers: bool) -> dict[str, Any]:
    """The attributes that Resize and its gradient share."""
    mode = next(ours for theirs, ours in _MODES.items() if theirs.lower() in node.primitive.lower())
    method: dict[str, Any] = {"axes": [*range(2, x.rank)], "mode": mode}
    if mode == "cubic":
        method["subdivisions"] = 1024  # MindSpore looks its weights up in a table
    if mode == "cubic" and half_pixel_centers:
        method |= {"cubic_coeff_a": -0.5, "exclude_outside": True}
    if align_corners:
        return method | {"coordinate_transformation_mode": "align_corners", "nearest_mode": "round_prefer_ceil"}
    if half_pixel_centers:
        return method | {"coordinate_transformation_mode": "half_pixel", "nearest_mode": "round_prefer_ceil"}
    return method | {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def _plane(x: Expr) -> tuple[int, ...]:
    return TensorType(x.dtype, x.shape[2:]).dims


@converter("ResizeNearestNeighbor ResizeNearestNeighborV2 ResizeBilinear ResizeBilinearV2 ResizeBicubic")
def _resize(
    x: Expr, size: Sizes, align_corners: bool = False, half_pixel_centers: bool = False, *, node: NodeContext
) -> Expr:
    return node.call(ops.Resize, x, sizes=size, **_method(node, x, align_corners, half_pixel_centers))


@converter("ResizeNearestNeighborGrad ResizeNearestNeighborV2Grad")
def _resize_gradient(
    dy: Expr, size: Sizes, align_corners: bool = False, half_pixel_centers: bool = False, *, node: NodeContext
) -> Expr:
    return node.call(ops.ResizeGrad, dy, sizes=size, **_method(node, dy, align_corners, half_pixel_centers))


@converter("ResizeBilinearGrad ResizeBicubicGrad")
def _resize_gradient_for(
    dy: Expr, x: Expr, align_corners: bool = False, half_pixel_centers: bool = False, *, node: NodeContext
) -> Expr:
    return _resize_gradient(dy, _last_sizes(x), align_corners, half_pixel_centers, node=node)


def _last_sizes(x: Expr) -> Sizes:
    is_known = all(isinstance(size, int) for size in x.shape[2:])
    return _plane(x) if is_known else ops.Shape(x, start=2)


def _corners_and_centres(mode: str | int) -> tuple[bool, bool]:
    return mode in ("align_corners", 1), mode in ("half_pixel", 2)


@converter("ResizeLinear1D")
def _resize_line(x: Expr, size: Sizes, coordinate_transformation_mode: str | int, *, node: NodeContext) -> Expr:
    return _resize(x, size, *_corners_and_centres(coordinate_transformation_mode), node=node)


@converter("ResizeLinear1DGrad")
def _resize_line_gradient(dy: Expr, x: Expr, coordinate_transformation_mode: str | int, *, node: NodeContext) -> Expr:
    return _resize_gradient_for(dy, x, *_corners_and_centres(coordinate_transformation_mode), node=node)


_UPSAMPLES = (
    "UpsampleNearest1D UpsampleNearest2D UpsampleNearest3D UpsampleLinear1D UpsampleBilinear2D UpsampleTrilinear3D"
)


def _upsampling(node: NodeContext, x: Expr, align_corners: bool) -> dict[str, Any]:
    return _method(node, x, align_corners, half_pixel_centers="Nearest" not in node.primitive)


@converter(_UPSAMPLES)
def _upsample(
    x: Expr,
    output_size: Sizes,
    scales: tuple[float, ...] | None = None,
    align_corners: bool = False,
    *,
    node: NodeContext,
) -> Expr:
    return node.call(ops.Resize, x, sizes=output_size, scales=scales, **_upsampling(node, x, align_corners))


@converter(" ".join(f"{name}Grad" for name in _UPSAMPLES.split()))
def _upsample_gradient(
    dy: Expr,
    input_size: Sizes,
    output_size: Sizes,
    scales: tuple[float, ...] | None = None,
    align_corners: bool = False,
    *,
    node: NodeContext,
) -> Expr:
    sizes = ops.Slice(input_size, starts=[2], ends=[dy.rank]) if isinstance(input_size, Expr) else input_size[2:]
    return node.call(ops.ResizeGrad, dy, sizes=sizes, scales=scales, **_upsampling(node, dy, align_corners))


def _sampling(interpolation_mode: str | int, padding_mode: str | int, align_corners: bool) -> dict[str, Any]:
    modes: dict[str | int, str] = {0: "linear", "bilinear": "linear", 1: "nearest"}
    paddings: dict[str | int, str] = {0: "zeros", 1: "border", 2: "reflection"}
    return {
        "mode": modes.get(interpolation_mode, interpolation_mode),
        "padding": paddings.get(padding_mode, padding_mode),
        "align_corners": bool(align_corners),
    }


@converter("GridSampler2D GridSampler3D")
def _grid_sample(
    x: Expr, grid: Expr, interpolation_mode: str | int, padding_mode: str | int, align_corners: bool
) -> Expr:
    return ops.GridSample(x, grid, **_sampling(interpolation_mode, padding_mode, align_corners))


@converter("GridSampler2DGrad GridSampler3DGrad")
def _grid_sample_gradient(
    dy: Expr,
    x: Expr,
    grid: Expr,
    interpolation_mode: str | int,
    padding_mode: str | int,
    align_corners: bool,
    output_mask: tuple[int, ...] = (1, 1),
) -> Expr:
    return ops.GridSampleGrad(dy, x, grid, **_sampling(interpolation_mode, padding_mode, align_corners))
