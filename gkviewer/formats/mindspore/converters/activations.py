"""Activations and their gradients."""

from gkviewer import ops
from gkviewer.formats.mindspore.converters.registry import converter, namesakes, same_as
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr

namesakes("ReLU ReluGrad ReLU6 ReLU6Grad Sigmoid SigmoidGrad SiLU SiLUGrad Tanh TanhGrad")
namesakes(
    "Elu EluGrad FastGeLU FastGeLUGrad GLU HSigmoidGrad HSwishGrad Mish SeluGrad SoftShrink Softplus SoftplusGrad"
)
namesakes("Softsign")
same_as(ops.ReLU, "InplaceReLU", in_place=True)
same_as(ops.Celu, "CeLU")
same_as(ops.Selu, "SeLU")
same_as(ops.HardSwish, "HSwish")
same_as(ops.HardShrink, "HShrink")
same_as(ops.ShrinkGrad, "HShrinkGrad SoftShrinkGrad")
same_as(ops.ScaledSoftplus, "SoftplusExt")
same_as(ops.GLUGrad, "GluGrad")
same_as(ops.ChannelPRelu, "PReLU")
same_as(ops.ChannelPReluGrad, "PReLUGrad")
same_as(ops.GeLU, "GeLU Gelu")
same_as(ops.GeLUGrad, "GeLUGrad GeluGrad")
same_as(ops.SoftmaxGrad, "SoftmaxBackward", axes="axis")
same_as(ops.LogSoftmaxGrad, "LogSoftmaxGrad", axes="axis")


@converter("Softmax")
def _softmax(x: Expr, axis: int = -1) -> Expr:
    return ops.Softmax(x, axes=[axis])


@converter("LogSoftmax")
def _log_softmax(x: Expr, axis: int = -1) -> Expr:
    return ops.LogSoftmax(x, axes=[axis])


@converter("LogSoftmaxExt")
def _typed_log_softmax(x: Expr, dim: int = -1, dtype: DType | None = None) -> Expr:
    return ops.LogSoftmax(converted(x, dtype or x.dtype), axes=[dim])


@converter("HSigmoid")
def _hard_sigmoid(x: Expr) -> Expr:
    return ops.HardSigmoid(x, alpha=1 / 6)


@converter("SoftplusGradExt")
def _scaled_softplus_gradient(dy: Expr, x: Expr, beta: float = 1, threshold: float = 20) -> Expr:
    return ops.Select(ops.Greater(x * beta, threshold), dy, ops.SoftplusGrad(dy, x * beta))
