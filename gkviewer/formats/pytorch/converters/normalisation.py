"""Normalisation layers and their gradients."""

from collections.abc import Sequence

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call, Size, scalar
from gkviewer.formats.pytorch.converters.pointwise import wide
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ir.types import DType, as_tensor
from gkviewer.ops.composite import converted
from gkviewer.ops.nn.layers import along
from gkviewer.ops.operator import Expr, constant


def _per_channel(call: Call, x: Expr, given: Expr | None, default: float) -> Expr:
    return given or call.filled([call.size(x, 1)], default, x.dtype)


def _items(results: Expr, count: int) -> list[Expr]:
    return [ops.TupleGetItem(results, index=index) for index in range(count)]


def _mean(x: Expr, axes: Sequence[int]) -> Expr:
    return ops.ReduceMean(x, axes=axes, keepdims=True)


@converter("layer_norm", "native_layer_norm")
def _layer_norm(
    call: Call, x: Expr, normalized_shape: Sequence[Size], weight: Expr | None, bias: Expr | None, eps: float
) -> Expr | list[Expr]:
    x = converted(x, call.dtype)
    operands = [x, weight or constant(1, x.dtype), *filter(None, [bias])]
    attrs = {"axis": -len(normalized_shape), "epsilon": eps}
    if not any(call.used[1:]):
        return ops.LayerNormalization(*operands, **attrs)
    if x.dtype.itemsize <= 4:
        return ops.LayerNormalization(*operands, **attrs, statistics=True)
    # LayerNormalization gives its statistics in f32.
    axes = range(-len(normalized_shape), 0)
    mean = _mean(x, [*axes])
    return [ops.LayerNormalization(*operands, **attrs), mean, ops.Rsqrt(_mean(ops.Square(x - mean), [*axes]) + eps)]


def _input_gradient(scaled: Expr, unit: Expr, inverse: Expr, axes: Sequence[int]) -> Expr:
    """From the gradient of the normalised values, those values, and the inverse deviation."""
    return inverse * (scaled - _mean(scaled, axes) - unit * _mean(scaled * unit, axes))


@converter("native_layer_norm_backward", ignores=["bias", "output_mask"])
def _layer_norm_gradients(
    grad_out: Expr, x: Expr, normalized_shape: Sequence[Size], mean: Expr, rstd: Expr, weight: Expr | None
) -> list[Expr]:
    first = x.rank - len(normalized_shape)
    dy = converted(grad_out, x.dtype.widened)
    unit = (converted(x, dy.dtype) - mean) * rstd
    dx = _input_gradient(dy * weight if weight else dy, unit, rstd, [*range(first, x.rank)])
    return [dx, ops.ReduceSum(dy * unit, axes=[*range(first)]), ops.ReduceSum(dy, axes=[*range(first)])]


@converter("rms_norm", "_fused_rms_norm")
def _rms_norm(
    call: Call, x: Expr, normalized_shape: Sequence[Size], weight: Expr | None, eps: float | None
) -> list[Expr]:
    epsilon = x.dtype.widened.epsilon if eps is None else eps
    y = ops.RMSNormalization(x, weight or constant(1, x.dtype), axis=-len(normalized_shape), epsilon=epsilon)
    return [y, ops.Rsqrt(_mean(ops.Square(wide(call, x)), [*range(-len(normalized_shape), 0)]) + epsilon)]


@converter("group_norm")
def _group_norm(call: Call, x: Expr, num_groups: int, weight: Expr | None, bias: Expr | None, eps: float) -> Expr:
    affine = _per_channel(call, x, weight, 1), _per_channel(call, x, bias, 0)
    if any(call.used[1:]):
        return ops.GroupNorm(x, *affine, groups=num_groups, epsilon=eps)
    return ops.GroupNormalization(converted(x, call.dtype), *affine, num_groups=num_groups, epsilon=eps)


@converter("native_group_norm", ignores=["N", "C", "HxW"])
def _native_group_norm(call: Call, x: Expr, weight: Expr | None, bias: Expr | None, group: int, eps: float) -> Expr:
    return _group_norm(call, x, group, weight, bias, eps)


@converter("native_group_norm_backward", ignores=["N", "C", "HxW", "output_mask"])
def _group_norm_gradients(
    call: Call, grad_out: Expr, x: Expr, mean: Expr, rstd: Expr, weight: Expr | None, group: int
) -> Expr:
    return ops.GroupNormGrad(grad_out, x, mean, rstd, _per_channel(call, x, weight, 1), groups=group)


@converter("batch_norm", "native_batch_norm", "_native_batch_norm_legit")
def _batch_norm(
    call: Call,
    x: Expr,
    weight: Expr | None,
    bias: Expr | None,
    training: bool,
    momentum: float,
    eps: float,
    running_mean: Expr | None = None,
    running_var: Expr | None = None,
) -> list[Expr | None]:
    """In training it updates the running statistics in place, though most of its schemas do not say so."""
    *results, new_mean, new_variance = _functional_batch_norm(
        call, x, weight, bias, running_mean, running_var, momentum, eps, training
    )
    if training and new_mean and new_variance:
        call.writes |= {"running_mean": new_mean, "running_var": new_variance}
    return results


@converter("_native_batch_norm_legit_functional", "_native_batch_norm_legit_no_training")
def _functional_batch_norm(
    call: Call,
    x: Expr,
    weight: Expr | None,
    bias: Expr | None,
    running_mean: Expr | None,
    running_var: Expr | None,
    momentum: float,
    eps: float,
    training: bool = False,
) -> list[Expr | None]:
    """y, the batch's mean and inverse deviation, and the new running mean and variance."""
    if 0 in x.shape:
        return [x, None, None, None, None]
    affine = _per_channel(call, x, weight, 1), _per_channel(call, x, bias, 0)
    if not (running_mean and running_var):
        y, _, _, mean, variance = _items(ops.PureBatchNorm(x, *affine, epsilon=eps), 5)
        return [y, mean, ops.Rsqrt(variance + eps), None, None]
    if training:
        results = ops.TrainingBatchNorm(x, *affine, running_mean, running_var, epsilon=eps, momentum=momentum)
        y, new_mean, new_variance, mean, variance = _items(results, 5)
        return [y, mean, ops.Rsqrt(variance + eps), new_mean, new_variance]
    y = ops.BatchNormalization(x, *affine, running_mean, running_var, epsilon=eps)
    # With no batch statistics to give, a CPU gives empty tensors, and a GPU the running ones.
    if any(0 in as_tensor(type_).shape for type_ in call.result_types[1:2]):
        return [y, constant(0, x.dtype, (0,)), constant(0, x.dtype, (0,)), running_mean, running_var]
    return [y, running_mean, ops.Rsqrt(running_var + eps), running_mean, running_var]


@converter("native_batch_norm_backward", ignores=["output_mask"])
def _batch_norm_gradients(
    grad_out: Expr,
    x: Expr,
    weight: Expr | None,
    running_mean: Expr,
    running_var: Expr,
    save_mean: Expr,
    save_invstd: Expr,
    train: bool,
    eps: float,
) -> list[Expr]:
    axes = [0, *range(2, x.rank)]
    dy = converted(grad_out, x.dtype.widened)
    inverse = along(save_invstd if train else ops.Rsqrt(running_var + eps), 1, x)
    unit = (converted(x, dy.dtype) - along(save_mean if train else running_mean, 1, x)) * inverse
    gain = inverse * along(weight, 1, x) if weight else inverse
    dx = _input_gradient(dy, unit, gain, axes) if train else dy * gain
    return [dx, ops.ReduceSum(dy * unit, axes=axes), ops.ReduceSum(dy, axes=axes)]


@converter("instance_norm")
def _instance_norm(
    call: Call,
    x: Expr,
    weight: Expr | None,
    bias: Expr | None,
    running_mean: Expr | None,
    running_var: Expr | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
) -> Expr:
    affine = _per_channel(call, x, weight, 1), _per_channel(call, x, bias, 0)
    if running_mean and running_var:
        if not use_input_stats:
            return ops.BatchNormalization(x, *affine, running_mean, running_var, epsilon=eps)
        deviations, means = _items(ops.ReduceStd(x, axes=[*range(2, x.rank)], correction=1), 2)
        for name, old, seen in (
            ("running_mean", running_mean, means),
            ("running_var", running_var, ops.Square(deviations)),
        ):
            call.writes[name] = ops.Lerp(old, ops.ReduceMean(seen, axes=[0]), scalar(momentum, old.dtype.widened))
    return ops.InstanceNormalization(x, *affine, epsilon=eps)


@converter("_weight_norm")
def _weight_norm(v: Expr, g: Expr, dim: int) -> Expr:
    """A `dim` of -1 stands for the norm of the whole tensor."""
    axes = [axis for axis in range(v.rank) if dim == -1 or axis != dim % v.rank]
    return v * (g / ops.LpNorm(v, axes=axes, keepdims=True))


@converter("_batch_norm_with_update", "_batch_norm_with_update_functional")
def _batch_norm_with_update(
    call: Call,
    x: Expr,
    weight: Expr | None,
    bias: Expr | None,
    running_mean: Expr,
    running_var: Expr,
    momentum: float,
    eps: float,
) -> list[Expr | None]:
    """Its fourth result is a workspace for cuDNN. Only the functional form has a fifth and a sixth."""
    *results, new_mean, new_variance = _functional_batch_norm(
        call, x, weight, bias, running_mean, running_var, momentum, eps, training=True
    )
    if len(call.result_types) == 4 and new_mean and new_variance:
        call.writes |= {"running_mean": new_mean, "running_var": new_variance}
    return [*results, constant(0, DType.U8, (0,)), new_mean, new_variance]
