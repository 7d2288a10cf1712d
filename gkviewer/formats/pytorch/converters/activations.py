"""Activations and softmax, and their gradients."""

import math

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call, scalar
from gkviewer.formats.pytorch.converters.pointwise import formula, wide
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr

converter("relu")(lambda x: ops.ReLU(x))
converter("relu6")(lambda x: ops.ReLU6(x))
converter("silu")(lambda x: ops.SiLU(x))
converter("mish")(lambda x: ops.Mish(x))
converter("selu")(lambda x: ops.Selu(x))
converter("celu")(lambda x, alpha: ops.Celu(x, alpha=alpha))
converter("gelu")(lambda x, approximate: ops.GeLU(x, exact=approximate == "none"))
converter("glu")(lambda x, dim: ops.GLU(x, axis=dim))
converter("hardswish")(lambda x: ops.HardSwish(x))
converter("hardsigmoid")(lambda x: ops.HardSigmoid(x, alpha=1 / 6, beta=0.5))
converter("hardshrink")(lambda x, lambd: ops.HardShrink(x, lambd=lambd))
converter("softshrink")(lambda x, lambd: ops.SoftShrink(x, lambd=lambd))
converter("leaky_relu")(lambda x, negative_slope: ops.LeakyRelu(x, alpha=negative_slope))
converter("softplus", casts=True)(lambda x, beta, threshold: ops.ScaledSoftplus(x, beta=beta, threshold=threshold))
converter("_prelu_kernel")(lambda x, weight: ops.PRelu(x, weight))
formula(lambda x: -ops.Softplus(-x), "log_sigmoid")


@converter("prelu", casts=True, lifts_scalars=True)
def _prelu(x: Expr, weight: Expr) -> Expr:
    return ops.PRelu(x, ops.Reshape(weight, shape=[-1, *[1] * (x.rank - 2)]))


@converter("_prelu_kernel_backward")
def _prelu_gradients(grad_output: Expr, x: Expr, weight: Expr) -> list[Expr]:
    """The weight's is given for each element of x, and summed by a later node."""
    is_positive = ops.Greater(x, 0)
    return [ops.Select(is_positive, grad_output, grad_output * weight), ops.Select(is_positive, 0, grad_output * x)]


@converter("hardtanh")
def _hardtanh(x: Expr, min_val: float, max_val: float) -> Expr:
    if x.dtype.is_float:
        return ops.Clamp(x, low=min_val, high=max_val)
    lowest = max(min_val, 0) if x.dtype.startswith("u") else min_val
    return ops.Clip(x, scalar(lowest, x.dtype), scalar(max_val, x.dtype))


@converter("threshold")
def _threshold(x: Expr, threshold: float, value: float) -> Expr:
    return ops.Select(ops.LessOrEqual(x, scalar(threshold, x.dtype)), scalar(value, x.dtype), x)


@converter("elu")
def _elu(call: Call, x: Expr, alpha: float, scale: float, input_scale: float) -> Expr:
    if scale == input_scale == 1:
        return ops.Elu(x, alpha=alpha)
    x = wide(call, x)
    return ops.Select(ops.Greater(x, 0), x, ops.Expm1(x * input_scale) * alpha) * scale


@converter("softmax.int", "_softmax", "special_softmax", lifts_scalars=True)
def _softmax(call: Call, x: Expr, dim: int) -> Expr:
    return ops.Softmax(wide(call, converted(x, call.dtype)), axes=[dim])


@converter("_safe_softmax", lifts_scalars=True)
def safe_softmax(call: Call, x: Expr, dim: int) -> Expr:
    """Zeros for a row that is all minus infinity."""
    is_hidden = ops.Equal(ops.ReduceMax(x, axes=[dim], keepdims=True), -math.inf)
    return ops.Select(is_hidden, 0, ops.Softmax(wide(call, x), axes=[dim]))


@converter("log_softmax.int", "_log_softmax", "special_log_softmax", lifts_scalars=True)
def _log_softmax(call: Call, x: Expr, dim: int) -> Expr:
    return ops.LogSoftmax(converted(x, call.dtype), axes=[dim])


converter("tanh_backward")(lambda grad_output, output: ops.TanhGrad(output, grad_output))
converter("sigmoid_backward")(lambda grad_output, output: ops.SigmoidGrad(output, grad_output))
converter("silu_backward")(lambda grad_output, x: ops.SiLUGrad(grad_output, x))
converter("hardswish_backward")(lambda grad_output, x: ops.HSwishGrad(grad_output, x))
converter("hardsigmoid_backward")(lambda grad_output, x: ops.HSigmoidGrad(grad_output, x))
converter("glu_backward")(lambda grad_output, x, dim: ops.GLUGrad(grad_output, x, axis=dim))


@converter("threshold_backward")
def _threshold_gradient(grad_output: Expr, x: Expr, threshold: float) -> Expr:
    return ops.Select(ops.LessOrEqual(x, threshold), 0, grad_output)


@converter("hardtanh_backward")
def _hardtanh_gradient(grad_output: Expr, x: Expr, min_val: float, max_val: float) -> Expr:
    return ops.Select(ops.Or(ops.LessOrEqual(x, min_val), ops.GreaterOrEqual(x, max_val)), 0, grad_output)


@converter("leaky_relu_backward", ignores=["self_is_result"])
def _leaky_relu_gradient(grad_output: Expr, x: Expr, negative_slope: float) -> Expr:
    return ops.Select(ops.Greater(x, 0), grad_output, grad_output * negative_slope)


@converter("elu_backward")
def _elu_gradient(
    grad_output: Expr, alpha: float, scale: float, input_scale: float, is_result: bool, self_or_result: Expr
) -> Expr:
    given = self_or_result
    below = given + alpha * scale if is_result else ops.Exp(given * input_scale) * (alpha * scale)
    return grad_output * ops.Select(ops.Greater(given, 0), scale, below * input_scale)


@converter("softplus_backward")
def _softplus_gradient(grad_output: Expr, x: Expr, beta: float, threshold: float) -> Expr:
    scaled = x * beta
    return ops.Select(ops.Greater(scaled, threshold), grad_output, grad_output * ops.Sigmoid(scaled))


@converter("gelu_backward")
def _gelu_gradient(call: Call, grad_output: Expr, x: Expr, approximate: str) -> Expr:
    if approximate == "tanh":
        return ops.GeLUGrad(grad_output, x, x)
    x = wide(call, x)
    share_below = ops.Erf(x * math.sqrt(0.5)) * 0.5 + 0.5
    density = ops.Exp(ops.Square(x) * -0.5) * (1 / math.sqrt(2 * math.pi))
    return grad_output * (share_below + x * density)


@converter("_softmax_backward_data", ignores=["input_dtype"])
def _softmax_gradient(grad_output: Expr, output: Expr, dim: int) -> Expr:
    return ops.SoftmaxGrad(grad_output, output, axes=[dim] if output.rank else [])


@converter("_log_softmax_backward_data", ignores=["input_dtype"])
def _log_softmax_gradient(grad_output: Expr, output: Expr, dim: int) -> Expr:
    return ops.LogSoftmaxGrad(output, grad_output, axes=[dim] if output.rank else [])


@converter("log_sigmoid_forward")
def _log_sigmoid_for_training(call: Call, x: Expr) -> list[Expr]:
    """The second result is what a CPU keeps for the gradient."""
    x = wide(call, x)
    return [-ops.Softplus(-x), ops.Exp(-ops.Abs(x))]


converter("log_sigmoid_backward", ignores=["buffer"])(lambda grad_output, x: grad_output * ops.Sigmoid(-x))
converter("hardshrink_backward")(lambda grad_out, x, lambd: ops.ShrinkGrad(grad_out, x, lambd=lambd))
converter("softshrink_backward")(lambda grad_output, x, lambd: ops.ShrinkGrad(grad_output, x, lambd=lambd))


@converter("mish_backward")
def _mish_gradient(call: Call, grad_output: Expr, x: Expr) -> Expr:
    x = wide(call, x)
    gate = ops.Tanh(ops.Softplus(x))
    return grad_output * (gate + x * ops.Sigmoid(x) * (1 - ops.Square(gate)))
