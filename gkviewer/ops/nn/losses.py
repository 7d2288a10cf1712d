"""Class labels, and the losses that take them, with their gradients."""

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import And, Equal, Greater, Not, ReLU, Select, Square
from gkviewer.ops.indexing import Gather, GatherElements, indexed_axis, positions
from gkviewer.ops.layout import ExpandDims, Reshape
from gkviewer.ops.nn.pointwise_losses import reduced
from gkviewer.ops.operator import Expr, Indices
from gkviewer.ops.reductions import ReduceSum
from gkviewer.ops.shapes import axis_in
from gkviewer.support.errors import IllTyped


@composite("OneHot", indices=Indices(lambda *inputs, depth, axis: [depth], slot=0, counts_from_end=False))
def OneHot(labels: Expr, on: Expr, off: Expr, *, depth: int, axis: int = -1) -> Expr:
    """Along a new axis, `on` at each label and `off` elsewhere. A label that is negative or too large is all `off`."""
    axis = axis_in(axis, labels.rank + 1)
    is_label = Equal(positions(depth, labels.rank - axis), ExpandDims(labels, axes=[axis]))
    return Select(is_label, on, off)


def _counted_rows(scores: Expr, labels: Expr, weights: Expr, reduction: str, ignore: int) -> tuple[Expr, Expr, Expr]:
    """For each row: whether it counts, its label (0 if it does not), and that label's weight."""
    if scores.rank != 2 or labels.dims != scores.dims[:1] or weights.dims != scores.dims[1:]:
        raise IllTyped(f"needs a label for each row and a weight for each column of {scores.type}")
    if reduction not in ("none", "sum", "mean"):
        raise IllTyped(f"cannot reduce by {reduction!r}")
    counts = Not(Equal(converted(labels, DType.I64), ignore))
    classes = Select(counts, labels, 0)
    return counts, classes, Gather(weights, classes)


@composite("NLLLoss", indices=Indices(indexed_axis, counts_from_end=False))
@in_full_precision
def NLLLoss(
    scores: Expr, labels: Expr, weights: Expr, *, reduction: str = "mean", ignore_index: int = -100
) -> tuple[Expr, Expr]:
    """The weighted loss, from each class's log-probability; and the total weight of the rows that count."""
    counts, classes, row_weights = _counted_rows(scores, labels, weights, reduction, ignore_index)
    chosen = Reshape(GatherElements(scores, ExpandDims(classes, axes=[1]), axis=1), shape=labels.dims)
    losses = Select(counts, -chosen * row_weights, 0)
    total_weight = ReduceSum(Select(counts, row_weights, 0))
    if reduction == "none":
        return losses, total_weight
    total = ReduceSum(losses)
    return total / total_weight if reduction == "mean" else total, total_weight


@composite("NLLLossGrad", indices=Indices(indexed_axis, slot=2, counts_from_end=False))
@in_full_precision
def NLLLossGrad(
    scores: Expr,
    dy: Expr,
    labels: Expr,
    weights: Expr,
    total_weight: Expr,
    *,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> Expr:
    counts, classes, row_weights = _counted_rows(scores, labels, weights, reduction, ignore_index)
    slopes = -row_weights * (dy / total_weight if reduction == "mean" else dy)
    is_label = Equal(positions(scores.dims[1]), ExpandDims(classes, axes=[1]))
    return Select(And(is_label, ExpandDims(counts, axes=[1])), ExpandDims(slopes, axes=[1]), 0)


def _shortfalls(scores: Expr, labels: Expr, margin: float) -> tuple[Expr, Expr]:
    """Which class is each row's label, and by how much each other class comes within the margin of it."""
    column = ExpandDims(labels, axes=[1])
    is_label = Equal(positions(scores.dims[1]), column)
    return is_label, Select(is_label, 0, ReLU(margin - GatherElements(scores, column, axis=1) + scores))


@composite("MultiMarginLoss", indices=Indices(indexed_axis, counts_from_end=False))
@in_full_precision
def MultiMarginLoss(
    scores: Expr, labels: Expr, *weights: Expr, squared: bool = False, margin: float = 1.0, reduction: str = "mean"
) -> Expr:
    _, shortfalls = _shortfalls(scores, labels, margin)
    losses = ReduceSum(Square(shortfalls) if squared else shortfalls, axes=[1]) / scores.dims[1]
    return reduced(losses * Gather(weights[0], labels) if weights else losses, reduction)


@composite("MultiMarginLossGrad", indices=Indices(indexed_axis, counts_from_end=False))
@in_full_precision
def MultiMarginLossGrad(
    scores: Expr,
    labels: Expr,
    dy: Expr,
    *weights: Expr,
    squared: bool = False,
    margin: float = 1.0,
    reduction: str = "mean",
) -> Expr:
    is_label, shortfalls = _shortfalls(scores, labels, margin)
    slopes = 2 * shortfalls if squared else converted(Greater(shortfalls, 0), scores.dtype)
    slopes = Select(is_label, -ReduceSum(slopes, axes=[1], keepdims=True), slopes)
    factors = dy / (scores.tensor.size if reduction == "mean" else scores.dims[1])
    if weights:
        factors *= Gather(weights[0], labels)
    return slopes * Reshape(factors, shape=[-1, 1])
