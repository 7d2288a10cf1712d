"""Losses and their gradients."""

from gkviewer import ops
from gkviewer.formats.mindspore.converters.registry import converter, namesakes, same_as
from gkviewer.ops.operator import Expr, constant

namesakes("KLDivLoss KLDivLossGrad L2Loss NLLLoss NLLLossGrad SmoothL1Loss SmoothL1LossGrad")
namesakes("SoftMarginLoss SoftMarginLossGrad")
same_as(ops.SoftmaxCrossEntropy, "SoftmaxCrossEntropyWithLogits")
same_as(ops.CTCLoss, "CTCLossV2")
same_as(ops.CTCLossGrad, "CTCLossV2Grad")


def _if_given(weight: Expr | None) -> list[Expr]:
    return [weight] if weight else []


@converter("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(logits: Expr, labels: Expr, *, is_grad: bool = False, sens: float = 1.0) -> Expr:
    return ops.SparseSoftmaxCrossEntropy(logits, labels, gradient=bool(is_grad), sens=sens)


@converter("BinaryCrossEntropy")
def _binary_cross_entropy(p: Expr, target: Expr, weight: Expr | None, reduction: str = "mean") -> Expr:
    return ops.BinaryCrossEntropy(p, target, *_if_given(weight), reduction=reduction)


@converter("BinaryCrossEntropyGrad")
def _binary_cross_entropy_gradient(
    p: Expr, target: Expr, dy: Expr, weight: Expr | None, reduction: str = "mean"
) -> Expr:
    return ops.BinaryCrossEntropyGrad(p, target, dy, *_if_given(weight), reduction=reduction)


@converter("BCEWithLogitsLoss")
def _with_logits(
    logits: Expr, target: Expr, weight: Expr | None, pos_weight: Expr | None, reduction: str = "mean"
) -> Expr:
    one = constant(1, logits.dtype)
    return ops.SigmoidCrossEntropy(logits, target, weight or one, pos_weight or one, reduction=reduction)


@converter("BinaryCrossEntropyWithLogitsBackward")
def _with_logits_gradient(
    dy: Expr, logits: Expr, target: Expr, weight: Expr | None, pos_weight: Expr | None, reduction: str = "mean"
) -> Expr:
    one = constant(1, logits.dtype)
    return ops.SigmoidCrossEntropyGrad(dy, logits, target, weight or one, pos_weight or one, reduction=reduction)


@converter("SigmoidCrossEntropyWithLogits")
def _of_each_logit(logits: Expr, target: Expr) -> Expr:
    return _with_logits(logits, target, None, None, "none")


@converter("SigmoidCrossEntropyWithLogitsGrad")
def _of_each_logit_gradient(logits: Expr, target: Expr, dy: Expr) -> Expr:
    return _with_logits_gradient(dy, logits, target, None, None, "none")


@converter("MultiMarginLoss")
def _multi_margin(scores: Expr, labels: Expr, weights: Expr | None, *, p: int, margin: float, reduction: str) -> Expr:
    return ops.MultiMarginLoss(scores, labels, *_if_given(weights), squared=p == 2, margin=margin, reduction=reduction)


@converter("MultiMarginLossGrad")
def _multi_margin_gradient(
    dy: Expr, scores: Expr, labels: Expr, weights: Expr | None, *, p: int, margin: float, reduction: str
) -> Expr:
    inputs = scores, labels, dy, *_if_given(weights)
    return ops.MultiMarginLossGrad(*inputs, squared=p == 2, margin=margin, reduction=reduction)
