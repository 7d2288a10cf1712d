"""Normalisation layers, biases, and their gradients."""

from gkviewer import ops
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters.convolution import require_channels_first
from gkviewer.formats.mindspore.converters.registry import converter, same_as
from gkviewer.formats.mindspore.signatures import Token
from gkviewer.ops.operator import Expr

same_as(ops.L2Normalize, "L2Normalize", axes="axis")
same_as(ops.L2NormalizeGrad, "L2NormalizeGrad", axes="axis")
same_as(ops.ClipByNorm, "ClipByNorm", axes="axis")


def _channel_axis(data_format: str, node: NodeContext) -> int:
    is_last = data_format == "nhwc" or node.attrs.get("data_format") in (1, "NHWC")
    return -1 if is_last else 1


@converter("BiasAdd")
def _bias_add(x: Expr, bias: Expr, format: str = "nchw", *, node: NodeContext) -> Expr:
    return ops.BiasAdd(x, bias, axis=_channel_axis(format, node))


@converter("BiasAddGrad")
def _bias_add_gradient(dy: Expr, format: str = "nchw", *, node: NodeContext) -> Expr:
    return ops.BiasAddGrad(dy, axis=_channel_axis(format, node))


@converter("BatchNorm")
def _batch_norm(
    x: Expr,
    scale: Expr,
    offset: Expr,
    mean: Expr,
    variance: Expr,
    is_training: bool = False,
    epsilon: float = 1e-5,
    momentum: float = 0.1,
    format: str = "nchw",
    *,
    token: Token,
    node: NodeContext,
) -> Expr:
    state = scale, offset, mean, variance
    axis = _channel_axis(format, node)
    if not is_training:
        return ops.BatchNormInfer(x, *state, *([token] if node.has_token else []), epsilon=epsilon, axis=axis)
    # MindSpore 1 moves the variance towards the biased estimate, and MindSpore 2 towards the unbiased one.
    unbiased = node.major_version >= 2
    return ops.BatchNorm(x, *state, token, epsilon=epsilon, momentum=momentum, unbiased=unbiased, axis=axis)


@converter("BatchNormGrad")
def _batch_norm_gradient(
    dy: Expr,
    x: Expr,
    scale: Expr,
    mean: Expr,
    variance: Expr,
    reserve: Expr,
    is_training: bool = False,
    epsilon: float = 1e-5,
    format: str = "nchw",
    *,
    node: NodeContext,
) -> Expr:
    attrs = {"training": bool(is_training), "epsilon": epsilon, "axis": _channel_axis(format, node)}
    return ops.BatchNormGrad(dy, x, scale, mean, variance, reserve, **attrs)


@converter("BNTrainingReduce")
def _batch_sums(x: Expr, format: str = "nchw") -> Expr:
    require_channels_first(format)
    return ops.BNTrainingReduce(x)


@converter("BNTrainingUpdate")
def _batch_update(
    x: Expr,
    total: Expr,
    squares: Expr,
    scale: Expr,
    offset: Expr,
    mean: Expr,
    variance: Expr,
    *,
    isRef: bool = True,
    epsilon: float = 1e-5,
    factor: float = 0.1,
    format: str = "nchw",
    token: Token,
) -> Expr:
    require_channels_first(format)
    inputs = x, total, squares, scale, offset, mean, variance, *([token] if isRef else [])
    return ops.BNTrainingUpdate(*inputs, epsilon=epsilon, factor=factor, is_ref=bool(isRef))


@converter("LayerNorm")
def _layer_norm(
    x: Expr, gamma: Expr, beta: Expr, begin_norm_axis: int = 1, begin_params_axis: int = 1, epsilon: float = 1e-7
) -> Expr:
    return ops.LayerNorm(x, gamma, beta, axis=begin_norm_axis, epsilon=epsilon)


@converter("LayerNormGrad")
def _layer_norm_gradient(
    x: Expr,
    dy: Expr,
    variance: Expr,
    mean: Expr,
    gamma: Expr,
    begin_norm_axis: int = 1,
    begin_params_axis: int = 1,
    *,
    epsilon: float = 1e-12,
) -> Expr:
    """MindSpore does not always pass epsilon on, and its kernel then uses this default."""
    axes = {"axis": begin_norm_axis, "params_axis": begin_params_axis}
    return ops.LayerNormGrad(x, dy, variance, mean, gamma, epsilon=epsilon, **axes)


@converter("GroupNorm")
def _group_norm(x: Expr, num_groups: int, gamma: Expr, beta: Expr, eps: float = 1e-5) -> Expr:
    return ops.GroupNorm(x, gamma, beta, groups=num_groups, epsilon=eps)


@converter("GroupNormGrad")
def _group_norm_gradient(
    dy: Expr,
    x: Expr,
    mean: Expr,
    inverse: Expr,
    gamma: Expr,
    num_groups: int,
    dx_is_require: bool = True,
    dgamma_is_require: bool = True,
    dbeta_is_require: bool = True,
) -> Expr:
    return ops.GroupNormGrad(dy, x, mean, inverse, gamma, groups=num_groups)


@converter("LRN LRNGrad")
def _local_response(
    *inputs: Expr, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5, node: NodeContext
) -> Expr:
    """MindSpore's alpha scales the sum of the squares, and ours their mean."""
    size = 2 * depth_radius + 1
    return ops.OPERATORS[node.primitive](*inputs, size=size, alpha=alpha * size, beta=beta, bias=bias)
