"""Losses and their gradients."""

import math

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call
from gkviewer.formats.pytorch.converters.layout import moved
from gkviewer.formats.pytorch.converters.pointwise import common_dtype
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ops.composite import converted
from gkviewer.ops.nn.layers import along, element_count
from gkviewer.ops.nn.pointwise_losses import reduced
from gkviewer.ops.operator import Expr, constant

_COSINE_EPSILON = 1e-12
_REDUCTIONS = ("none", "mean", "sum")


def _as_rows(scores: Expr) -> Expr:
    """One row for each label, with the classes along it."""
    if scores.rank == 2:
        return scores
    return ops.Reshape(moved(scores, 1, -1) if scores.rank > 2 else scores, shape=[-1, scores.shape[scores.rank > 1]])


def _flat(x: Expr) -> Expr:
    return x if x.rank == 1 else ops.Reshape(x, shape=[-1])


def _class_weights(call: Call, rows: Expr, weight: Expr | None) -> Expr:
    return weight or call.filled([call.size(rows, 1)], 1, rows.dtype)


@converter(*["nll_loss", "nll_loss2d", "nll_loss_nd", "nll_loss_forward", "nll_loss2d_forward"], casts=True)
def _nll_loss(call: Call, x: Expr, target: Expr, weight: Expr | None, reduction: int, ignore_index: int) -> list[Expr]:
    """The loss, and the total weight of the labels. PyTorch leaves that at 0 for a batch that it does not reduce."""
    rows = _as_rows(x)
    attrs = {"reduction": _REDUCTIONS[reduction], "ignore_index": ignore_index}
    both = ops.NLLLoss(rows, _flat(target), _class_weights(call, rows, weight), **attrs)
    loss, total = (ops.TupleGetItem(both, index=index) for index in (0, 1))
    if reduction:
        return [loss, total]
    return [call.apply(ops.Reshape, loss, shape=call.sizes(target)), constant(0, x.dtype) if target.rank else total]


@converter("nll_loss_backward", "nll_loss2d_backward")
def _nll_loss_gradient(
    call: Call,
    grad_output: Expr,
    x: Expr,
    target: Expr,
    weight: Expr | None,
    reduction: int,
    ignore_index: int,
    total_weight: Expr,
) -> Expr:
    rows = _as_rows(x)
    operands = rows, grad_output if reduction else _flat(grad_output), _flat(target), _class_weights(call, rows, weight)
    gradient = ops.NLLLossGrad(*operands, total_weight, reduction=_REDUCTIONS[reduction], ignore_index=ignore_index)
    if x.rank <= 2:
        return gradient if x.rank == 2 else ops.Squeeze(gradient, axes=[0])
    return moved(call.apply(ops.Reshape, gradient, shape=[*call.sizes(target), call.size(x, 1)]), -1, 1)


@converter("cross_entropy_loss", casts=True)
def _cross_entropy(
    call: Call, x: Expr, target: Expr, weight: Expr | None, reduction: int, ignore_index: int, label_smoothing: float
) -> Expr:
    axis = int(x.rank > 1)
    log_p = ops.LogSoftmax(x, axes=[axis])
    weighted = log_p * along(weight, axis, x) if weight else log_p
    classes = element_count(x, [axis])
    if target.dtype.is_float:
        shares = target * (1 - label_smoothing) + label_smoothing / classes if label_smoothing else target
        return reduced(-ops.ReduceSum(weighted * shares, axes=[axis]), _REDUCTIONS[reduction])
    loss, total_weight = _nll_loss(call, log_p, target, weight, reduction, ignore_index)
    if not label_smoothing:
        return loss
    spread = ops.Select(ops.Equal(target, ignore_index), 0, -ops.ReduceMean(weighted, axes=[axis]))
    if reduction:
        spread = ops.ReduceSum(spread) / total_weight if _REDUCTIONS[reduction] == "mean" else ops.ReduceSum(spread)
    return loss * (1 - label_smoothing) + spread * label_smoothing


@converter("mse_loss", casts=True)
def _squared_error(x: Expr, target: Expr, reduction: int) -> Expr:
    return reduced(ops.SquaredDifference(x, target), _REDUCTIONS[reduction])


@converter("mse_loss_backward")
def _squared_error_gradient(grad_output: Expr, x: Expr, target: Expr, reduction: int) -> Expr:
    difference = x - target
    count = element_count(difference, None, keepdims=False) if _REDUCTIONS[reduction] == "mean" else 1
    return difference * (2 / count) * grad_output


@converter("l1_loss", casts=True)
def _absolute_error(x: Expr, target: Expr, reduction: int) -> Expr:
    return reduced(ops.Abs(x - target), _REDUCTIONS[reduction])


@converter("smooth_l1_loss", casts=True)
def _smooth_l1(x: Expr, target: Expr, reduction: int, beta: float) -> Expr:
    if beta == 0:
        return _absolute_error(x, target, reduction)
    return ops.SmoothL1Loss(x, target, beta=beta, reduction=_REDUCTIONS[reduction])


@converter("smooth_l1_loss_backward")
def _smooth_l1_gradient(grad_output: Expr, x: Expr, target: Expr, reduction: int, beta: float) -> Expr:
    return ops.SmoothL1LossGrad(x, target, grad_output, beta=beta, reduction=_REDUCTIONS[reduction])


converter("huber_loss", casts=True)(lambda x, target, reduction, delta: _smooth_l1(x, target, reduction, delta) * delta)


@converter("huber_loss_backward")
def _huber_gradient(grad_output: Expr, x: Expr, target: Expr, reduction: int, delta: float) -> Expr:
    return _smooth_l1_gradient(grad_output, x, target, reduction, delta) * delta


@converter("kl_div", casts=True)
def _divergence(x: Expr, target: Expr, reduction: int, log_target: bool) -> Expr:
    terms = ops.Exp(target) * (target - x) if log_target else ops.Xlogy(target, target) - target * x
    return reduced(terms, _REDUCTIONS[reduction])


@converter("binary_cross_entropy")
def _binary_cross_entropy(x: Expr, target: Expr, weight: Expr | None, reduction: int) -> Expr:
    return ops.BinaryCrossEntropy(x, target, *filter(None, [weight]), reduction=_REDUCTIONS[reduction])


@converter("binary_cross_entropy_backward")
def _binary_cross_entropy_gradient(
    grad_output: Expr, x: Expr, target: Expr, weight: Expr | None, reduction: int
) -> Expr:
    return ops.BinaryCrossEntropyGrad(x, target, grad_output, *filter(None, [weight]), reduction=_REDUCTIONS[reduction])


@converter("binary_cross_entropy_with_logits", casts=True)
def _sigmoid_cross_entropy(x: Expr, target: Expr, weight: Expr | None, pos_weight: Expr | None, reduction: int) -> Expr:
    one = constant(1, x.dtype)
    return ops.SigmoidCrossEntropy(x, target, weight or one, pos_weight or one, reduction=_REDUCTIONS[reduction])


@converter("soft_margin_loss", casts=True)
def _soft_margin(x: Expr, target: Expr, reduction: int) -> Expr:
    return ops.SoftMarginLoss(x, converted(target, x.dtype), reduction=_REDUCTIONS[reduction])


@converter("multi_margin_loss", casts=True)
def _multi_margin(
    call: Call, x: Expr, target: Expr, p: int, margin: float, weight: Expr | None, reduction: int
) -> Expr:
    rows = x if x.rank == 2 else ops.Reshape(x, shape=[1, -1])
    attrs = {"squared": p == 2, "margin": margin, "reduction": _REDUCTIONS[reduction]}
    loss = ops.MultiMarginLoss(rows, _flat(target), *filter(None, [weight]), **attrs)
    return loss if loss.rank == call.result.rank else ops.Reshape(loss, shape=[])


@converter("margin_ranking_loss", casts=True)
def _margin_ranking(call: Call, input1: Expr, input2: Expr, target: Expr, margin: float, reduction: int) -> Expr:
    dtype = common_dtype(input1, input2, target)
    lag = converted(target, dtype) * (converted(input2, dtype) - converted(input1, dtype))
    return reduced(ops.Maximum(converted(lag, call.dtype) + margin, 0), _REDUCTIONS[reduction])


@converter("hinge_embedding_loss", casts=True)
def _hinge_embedding(x: Expr, target: Expr, margin: float, reduction: int) -> Expr:
    """A target that is neither 1 nor -1 gets both terms."""
    if_alike = ops.Select(ops.Equal(target, -1), 0, x)
    if_unlike = ops.Select(ops.Equal(target, 1), 0, ops.Maximum(margin - x, 0))
    return reduced(if_alike + if_unlike, _REDUCTIONS[reduction])


@converter("cosine_embedding_loss", casts=True)
def _cosine_embedding(input1: Expr, input2: Expr, target: Expr, margin: float, reduction: int) -> Expr:
    first, second = (ops.ReduceSumSquare(x, axes=[-1]) + _COSINE_EPSILON for x in (input1, input2))
    cosine = ops.ReduceSum(input1 * input2, axes=[-1]) / ops.Sqrt(first * second)
    if_alike = ops.Select(ops.Equal(target, 1), 1 - cosine, 0)
    if_unlike = ops.Select(ops.Equal(target, -1), ops.Maximum(cosine - margin, 0), 0)
    return reduced(if_alike + if_unlike, _REDUCTIONS[reduction])


@converter("triplet_margin_loss", casts=True)
def _triplet_margin(
    anchor: Expr, positive: Expr, negative: Expr, margin: float, p: float, eps: float, swap: bool, reduction: int
) -> Expr:
    def distance(a: Expr, b: Expr) -> Expr:
        return ops.LpNorm(a - b + eps, p=float(p), axes=[-1])

    far = distance(anchor, negative)
    if swap:
        far = ops.Minimum(far, distance(positive, negative))
    return reduced(ops.Maximum(margin + distance(anchor, positive) - far, 0), _REDUCTIONS[reduction])


@converter("poisson_nll_loss", casts=True)
def _poisson(x: Expr, target: Expr, log_input: bool, full: bool, eps: float, reduction: int) -> Expr:
    """`full` adds Stirling's approximation of log(target!)."""
    counts = converted(target, x.dtype)
    losses = ops.Exp(x) - counts * x if log_input else x - counts * ops.Log(x + eps)
    if full:
        stirling = counts * ops.Log(counts) - counts + ops.Log(counts * math.tau) * 0.5
        losses = losses + ops.Select(ops.Greater(counts, 1), stirling, 0)
    return reduced(losses, _REDUCTIONS[reduction])
