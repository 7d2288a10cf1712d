"""PyTorch's fused Adam kernels, written out as its other forms are, so that `adam-fusion` treats all alike."""

from collections.abc import Sequence

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call, Scalar, scalar
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, constant
from gkviewer.support.errors import IllTyped


def _bias_correction(beta: float, step: Expr, dtype: DType) -> Expr:
    """In f64, since the power is close to 1 in the first steps."""
    return converted(1 - ops.Pow(constant(beta, DType.F64), converted(step, DType.F64)), dtype)


def _register(name: str, is_decoupled: bool) -> None:
    @converter(name, writes_itself=True, ignores=["max_exp_avg_sqs"])
    def update(
        call: Call,
        x: Sequence[Expr],
        grads: Sequence[Expr],
        exp_avgs: Sequence[Expr],
        exp_avg_sqs: Sequence[Expr],
        state_steps: Sequence[Expr],
        lr: Scalar,
        beta1: float,
        beta2: float,
        weight_decay: float,
        eps: float,
        amsgrad: bool,
        maximize: bool,
    ) -> list[Expr]:
        if amsgrad:
            raise IllTyped("with amsgrad is not supported")
        updates = []
        for weight, gradient, m, v, step in zip(x, grads, exp_avgs, exp_avg_sqs, state_steps, strict=True):
            dtype = weight.dtype.widened
            rate = scalar(lr, dtype)
            g = -gradient if maximize else gradient
            if weight_decay and is_decoupled:
                weight = weight * (1 - rate * weight_decay)
            elif weight_decay:
                g = g + weight * weight_decay
            new_m = ops.Lerp(m, g, constant(1 - beta1, dtype))
            new_v = ops.Addcmul(v * beta2, g, g, constant(1 - beta2, dtype))
            spread = ops.Sqrt(new_v) / ops.Sqrt(_bias_correction(beta2, step, dtype)) + eps
            new_weight = ops.Addcdiv(weight, new_m, spread, -rate / _bias_correction(beta1, step, dtype))
            updates.append([converted(new, m.dtype) for new in (new_weight, new_m, new_v)])
        call.writes |= zip(("x", "exp_avgs", "exp_avg_sqs"), map(list, zip(*updates, strict=True)), strict=True)
        return []


_register("_fused_adam_", is_decoupled=False)
_register("_fused_adamw_", is_decoupled=True)
