"""Losses that compare each element with its target, and their gradients. Each can be summed, averaged or left whole."""

from gkviewer.ops.composite import composite, in_full_precision
from gkviewer.ops.elementwise import Abs, Greater, Less, Log, Log1p, Maximum, Minimum, Select, Sigmoid, Square
from gkviewer.ops.nn.activations import Softplus
from gkviewer.ops.nn.layers import element_count, mean
from gkviewer.ops.operator import Expr
from gkviewer.ops.reductions import ReduceSum
from gkviewer.support.errors import IllTyped

_TINY = 1e-12
"""What MindSpore adds to a probability before it divides by it."""
_LEAST_LOGARITHM = -100


def reduced(losses: Expr, reduction: str) -> Expr:
    if reduction not in ("none", "sum", "mean"):
        raise IllTyped(f"cannot reduce by {reduction!r}")
    if reduction == "none":
        return losses
    return mean(losses, None, keepdims=False) if reduction == "mean" else ReduceSum(losses)


def _through_reduction(dy: Expr, slopes: Expr, reduction: str) -> Expr:
    """The gradient, from that of the reduced loss and the slope of each element's own."""
    return slopes * (dy / element_count(slopes, None, keepdims=False) if reduction == "mean" else dy)


def _weighted(values: Expr, weight: tuple[Expr, ...]) -> Expr:
    return values * weight[0] if weight else values


@composite("BinaryCrossEntropy", positive_inputs=(0, 1))
@in_full_precision
def BinaryCrossEntropy(p: Expr, target: Expr, *weight: Expr, reduction: str = "mean") -> Expr:
    likelihood = target * Maximum(Log(p), _LEAST_LOGARITHM) + (1 - target) * Maximum(Log1p(-p), _LEAST_LOGARITHM)
    return reduced(_weighted(-likelihood, weight), reduction)


@composite("BinaryCrossEntropyGrad", positive_inputs=(0, 1))
@in_full_precision
def BinaryCrossEntropyGrad(p: Expr, target: Expr, dy: Expr, *weight: Expr, reduction: str = "mean") -> Expr:
    slopes = (p - target) / Maximum(p * (1 - p), _TINY)
    return _through_reduction(dy, _weighted(slopes, weight), reduction)


@composite("SigmoidCrossEntropy", positive_inputs=(1,))
@in_full_precision
def SigmoidCrossEntropy(logits: Expr, target: Expr, weight: Expr, pos_weight: Expr, *, reduction: str = "mean") -> Expr:
    """BinaryCrossEntropy of the logits' sigmoid. `pos_weight` weighs only the term of the positive class."""
    losses = (1 - target) * Softplus(logits) + pos_weight * target * Softplus(-logits)
    return reduced(losses * weight, reduction)


@composite("SigmoidCrossEntropyGrad", positive_inputs=(2,))
@in_full_precision
def SigmoidCrossEntropyGrad(
    dy: Expr, logits: Expr, target: Expr, weight: Expr, pos_weight: Expr, *, reduction: str = "mean"
) -> Expr:
    slopes = (1 - target) * Sigmoid(logits) - pos_weight * target * Sigmoid(-logits)
    return _through_reduction(dy, slopes * weight, reduction)


@composite("SmoothL1Loss")
@in_full_precision
def SmoothL1Loss(x: Expr, target: Expr, *, beta: float = 1.0, reduction: str = "none") -> Expr:
    distance = Abs(x - target)
    return reduced(Select(Less(distance, beta), 0.5 * Square(distance) / beta, distance - 0.5 * beta), reduction)


@composite("SmoothL1LossGrad")
@in_full_precision
def SmoothL1LossGrad(x: Expr, target: Expr, dy: Expr, *, beta: float = 1.0, reduction: str = "none") -> Expr:
    return _through_reduction(dy, Minimum(Maximum((x - target) / beta, -1), 1), reduction)


@composite("KLDivLoss", positive_inputs=(1,))
@in_full_precision
def KLDivLoss(log_p: Expr, target: Expr, *, reduction: str = "mean") -> Expr:
    return reduced(Select(Greater(target, 0), target * (Log(target) - log_p), 0), reduction)


@composite("KLDivLossGrad", positive_inputs=(2,))
@in_full_precision
def KLDivLossGrad(dy: Expr, log_p: Expr, target: Expr, *, reduction: str = "mean") -> Expr:
    return _through_reduction(dy, Select(Greater(target, 0), -target, 0), reduction)


@composite("SoftMarginLoss")
@in_full_precision
def SoftMarginLoss(x: Expr, sign: Expr, *, reduction: str = "mean") -> Expr:
    return reduced(Softplus(-sign * x), reduction)


@composite("SoftMarginLossGrad")
@in_full_precision
def SoftMarginLossGrad(x: Expr, sign: Expr, dy: Expr, *, reduction: str = "mean") -> Expr:
    return _through_reduction(dy, -sign * Sigmoid(-sign * x), reduction)


@composite("L2Loss")
@in_full_precision
def L2Loss(x: Expr) -> Expr:
    return ReduceSum(Square(x)) / 2
