"""Suppressing boxes, and pooling the regions inside them."""

from gkviewer import ops
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters.registry import converter
from gkviewer.formats.mindspore.signatures import Sizes
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, constant


@converter("NMSWithMask")
def _suppress(rows: Expr, *, iou_threshold: float) -> tuple[Expr, Expr, Expr]:
    """Each row is a box and its score. It gives the rows with the best first, their numbers, and which survive."""
    order = ops.ArgSort(ops.Gather(rows, constant(4, DType.I64), axis=1), descending=True)
    ranked = ops.Gather(rows, order)
    is_kept = ops.Unsuppressed(ops.Slice(ranked, starts=[0], ends=[4], axes=[1]), threshold=iou_threshold)
    return ranked, converted(ops.CumSum(ops.OnesLike(order), axis=0, exclusive=True), DType.I32), is_kept


@converter("ROIAlign")
def _align(
    x: Expr,
    regions: Expr,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sample_num: int = 2,
    roi_end_mode: int = 1,
) -> Expr:
    bins = pooled_height, pooled_width
    return ops.RegionAlign(x, regions, bins=bins, samples=sample_num, scale=spatial_scale, inclusive=roi_end_mode == 1)


@converter("ROIAlignGrad")
def _align_gradient(
    dy: Expr, regions: Expr, shape: Sizes, *, spatial_scale: float, sample_num: int = 2, node: NodeContext
) -> Expr:
    """MindSpore does not pass `roi_end_mode` on, and its kernel takes it to be 1."""
    sampling = {"samples": sample_num, "scale": spatial_scale, "inclusive": True}
    return node.call(ops.RegionAlignGrad, dy, regions, shape=shape, **sampling)
