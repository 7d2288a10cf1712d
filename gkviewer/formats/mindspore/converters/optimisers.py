"""Optimisers, which update their parameters."""

from gkviewer import ops
from gkviewer.formats.mindspore.converters.registry import converter, namesakes, same_as
from gkviewer.formats.mindspore.signatures import Token
from gkviewer.ops.operator import Expr
from gkviewer.support.errors import IllTyped

namesakes("ApplyAdadelta ApplyAdaMax ApplyCenteredRMSProp ApplyFtrl ApplyGradientDescent ApplyProximalAdagrad")
namesakes("ApplyRMSProp FusedAdam FusedAdamWeightDecay Lamb Momentum SGD")
same_as(ops.ApplyAdagrad, "ApplyAdagrad ApplyAdagradV2")
same_as(ops.ApplyAmsgrad, "ApplyAdamWithAmsgradV2")
same_as(
    ops.AdaFactor,
    "FusedAdaFactor",
    scaled="enable_scale_parameter",
    first_moment="enable_first_moment",
    decays="enable_weight_decay",
)
same_as(ops.AdamNoUpdateParam, "AdamNoUpdateParam", nesterov="use_nesterov")


@converter("ApplyMomentum")
def _momentum(
    w: Expr, accumulator: Expr, lr: Expr, g: Expr, momentum: Expr,
    use_nesterov: bool = False, use_locking: bool = False, gradient_scale: float = 1, *, token: Token,
) -> Expr:  # fmt: skip
    if gradient_scale != 1:
        raise IllTyped("with a gradient scale is not supported")
    return ops.ApplyMomentum(w, accumulator, lr, g, momentum, token, nesterov=bool(use_nesterov))


@converter("Adam")
def _adam(
    w: Expr, m: Expr, v: Expr, b1_power: Expr, b2_power: Expr, lr: Expr, b1: Expr, b2: Expr, eps: Expr, g: Expr,
    use_locking: bool = False, use_nesterov: bool = False, *, token: Token,
) -> Expr:  # fmt: skip
    return ops.Adam(w, m, v, b1_power, b2_power, lr, b1, b2, eps, g, token, nesterov=bool(use_nesterov))


@converter("AdamWeightDecay")
def _adam_with_decay(
    w: Expr, m: Expr, v: Expr, lr: Expr, b1: Expr, b2: Expr, eps: Expr, decay: Expr, g: Expr,
    use_locking: bool = False, *, token: Token,
) -> Expr:  # fmt: skip
    return ops.AdamWeightDecay(w, m, v, lr, b1, b2, eps, decay, g, token)
