"""Normalisation layers and their gradients. Variances are taken about the mean, so large means cost no accuracy."""

import math
from collections.abc import Sequence

from gkviewer.ir.types import DType
from gkviewer.ops.composite import composite, converted, in_full_precision
from gkviewer.ops.elementwise import Assign, Identity, Maximum, Pow, Rsqrt, Square
from gkviewer.ops.layout import ExpandDims, Reshape, Squeeze
from gkviewer.ops.nn.layers import along, axes_from, element_count, mean
from gkviewer.ops.nn.windows import window_axes, windows
from gkviewer.ops.operator import Expr
from gkviewer.ops.reductions import ReduceSum
from gkviewer.ops.shapes import axis_in
from gkviewer.ops.structure import Load
from gkviewer.support.errors import IllTyped


def _wide(x: Expr) -> Expr:
    return converted(x, x.dtype.widened)


def _moments(x: Expr, axes: Sequence[int]) -> tuple[Expr, Expr, Expr]:
    """x about its mean, the mean, and the variance."""
    average = mean(x, axes)
    centred = x - average
    return centred, average, mean(Square(centred), axes)


def _normalised(x: Expr, axes: Sequence[int], epsilon: float) -> Expr:
    centred, _, variance = _moments(x, axes)
    return centred * Rsqrt(variance + epsilon)


def _all_but(axis: int, x: Expr) -> list[int]:
    return [other for other in range(x.rank) if other != axis_in(axis, x.rank)]


@composite("LayerNorm")
@in_full_precision
def LayerNorm(x: Expr, gamma: Expr, beta: Expr, *, axis: int = -1, epsilon: float = 1e-7) -> tuple[Expr, ...]:
    """MindSpore's: y, the mean and the variance, over the axes from `axis` on."""
    centred, average, variance = _moments(x, axes_from(axis, x))
    return centred * Rsqrt(variance + epsilon) * gamma + beta, average, variance


@composite("LayerNormGrad")
@in_full_precision
def LayerNormGrad(
    x: Expr, dy: Expr, variance: Expr, average: Expr, gamma: Expr, *, axis: int, params_axis: int, epsilon: float
) -> tuple[Expr, ...]:
    axes = axes_from(axis, x)
    outer = [*range(axis_in(params_axis, x.rank))]
    scale = Rsqrt(variance + epsilon)
    unit = (x - average) * scale
    scaled = dy * gamma
    dx = scale * (scaled - mean(scaled, axes) - unit * mean(scaled * unit, axes))
    return dx, ReduceSum(dy * unit, axes=outer), ReduceSum(dy, axes=outer)


@composite("LayerNormalization")
def LayerNormalization(
    x: Expr, scale: Expr, *bias: Expr, axis: int = -1, epsilon: float = 1e-5, statistics: bool = False
) -> Expr | tuple[Expr, ...]:
    """ONNX's: y and, with `statistics`, the mean and the inverse deviation in f32."""
    centred, average, variance = _moments(_wide(x), axes_from(axis, x))
    inverse = Rsqrt(variance + epsilon)
    y = centred * inverse * scale
    y = converted(y + bias[0] if bias else y, x.dtype)
    return (y, converted(average, DType.F32), converted(inverse, DType.F32)) if statistics else y


@composite("RMSNormalization")
def RMSNormalization(x: Expr, scale: Expr, *, axis: int = -1, epsilon: float = 1e-5) -> Expr:
    wide = _wide(x)
    return converted(wide * Rsqrt(mean(Square(wide), axes_from(axis, x)) + epsilon) * scale, scale.dtype)


@composite("InstanceNormalization")
@in_full_precision
def InstanceNormalization(x: Expr, scale: Expr, bias: Expr, *, epsilon: float = 1e-5) -> Expr:
    return _normalised(x, axes_from(2, x), epsilon) * along(scale, 1, x) + along(bias, 1, x)


@composite("GroupNormalization")
@in_full_precision
def GroupNormalization(x: Expr, scale: Expr, bias: Expr, *, num_groups: int, epsilon: float = 1e-5) -> Expr:
    """The scale and bias have a value for each channel or, as before opset 21, for each group."""
    grouped = _in_groups(x, num_groups)
    scale, bias = (Reshape(value, shape=[num_groups, -1, 1]) for value in (scale, bias))
    return Reshape(_normalised(grouped, [2, 3], epsilon) * scale + bias, shape=x.dims)


def _in_groups(x: Expr, groups: int) -> Expr:
    """As [batch, groups, a group's channels, the rest]."""
    if groups < 1 or x.dims[1] % groups:
        raise IllTyped(f"cannot cut {x.type} into {groups} groups")
    return Reshape(x, shape=[x.dims[0], groups, x.dims[1] // groups, math.prod(x.dims[2:])])


@composite("GroupNorm")
@in_full_precision
def GroupNorm(x: Expr, gamma: Expr, beta: Expr, *, groups: int, epsilon: float = 1e-5) -> tuple[Expr, ...]:
    """MindSpore's: y, and each group's mean and inverse deviation."""
    centred, average, variance = _moments(_in_groups(x, groups), [2, 3])
    inverse = Rsqrt(variance + epsilon)
    y = Reshape(centred * inverse, shape=x.dims) * along(gamma, 1, x) + along(beta, 1, x)
    return y, Squeeze(average, axes=[2, 3]), Squeeze(inverse, axes=[2, 3])


@composite("GroupNormGrad", positive_inputs=(3,))
@in_full_precision
def GroupNormGrad(dy: Expr, x: Expr, average: Expr, inverse: Expr, gamma: Expr, *, groups: int) -> tuple[Expr, ...]:
    inverse = ExpandDims(inverse, axes=[2, 3])
    unit = (_in_groups(x, groups) - ExpandDims(average, axes=[2, 3])) * inverse
    scaled = _in_groups(dy * along(gamma, 1, x), groups)
    dx = inverse * (scaled - mean(scaled, [2, 3]) - unit * mean(scaled * unit, [2, 3]))
    dgamma = ReduceSum(dy * Reshape(unit, shape=x.dims), axes=_all_but(1, x))
    return Reshape(dx, shape=x.dims), dgamma, ReduceSum(dy, axes=_all_but(1, x))


def _sum_of_neighbours(x: Expr, before: int, after: int) -> Expr:
    """Over the channels around each."""
    channels = window_axes([x.dims[1]], [before + 1 + after], None, None, [before, after], "NOTSET")
    rows = Reshape(x, shape=[x.dims[0], 1, x.dims[1], math.prod(x.dims[2:])])
    return Reshape(ReduceSum(windows(rows, channels, trailing=1), axes=[3]), shape=x.dims)


@composite("LRN")
@in_full_precision
def LRN(x: Expr, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0) -> Expr:
    """Each channel is scaled by the squares of its `size` neighbours."""
    return x / Pow(bias + alpha / size * _sum_of_neighbours(Square(x), (size - 1) // 2, size // 2), beta)


@composite("LRNGrad")
@in_full_precision
def LRNGrad(dy: Expr, x: Expr, y: Expr, *, size: int, alpha: float, beta: float, bias: float) -> Expr:
    base = bias + alpha / size * _sum_of_neighbours(Square(x), (size - 1) // 2, size // 2)
    through_neighbours = _sum_of_neighbours(dy * y / base, size // 2, (size - 1) // 2)
    return dy / Pow(base, beta) - 2 * alpha / size * beta * x * through_neighbours


def _scaled(centred: Expr, variance: Expr, scale: Expr, offset: Expr, axis: int, epsilon: float) -> Expr:
    return centred * (Rsqrt(_wide(variance) + epsilon) * along(scale, axis, centred)) + along(offset, axis, centred)


def _by_given(x: Expr, scale: Expr, offset: Expr, average: Expr, variance: Expr, axis: int, epsilon: float) -> Expr:
    centred = _wide(x) - along(average, axis, x)
    return converted(_scaled(centred, along(variance, axis, x), scale, offset, axis, epsilon), x.dtype)


def by_batch(x: Expr, scale: Expr, offset: Expr, axis: int, epsilon: float) -> tuple[Expr, Expr, Expr]:
    """y, and each channel's mean and biased variance."""
    axes = _all_but(axis, x)
    centred, average, variance = _moments(_wide(x), axes)
    y = converted(_scaled(centred, variance, scale, offset, axis, epsilon), x.dtype)
    return y, Squeeze(average, axes=axes), Squeeze(variance, axes=axes)


def unbiased_variance(variance: Expr, x: Expr, axis: int) -> Expr:
    count = element_count(_wide(x), _all_but(axis, x), keepdims=False)
    return _wide(variance) * (count / (Maximum(count - 1, 1) if isinstance(count, Expr) else max(count - 1, 1)))


@composite("BatchNormalization", positive_inputs=(4,))
def BatchNormalization(
    x: Expr,
    scale: Expr,
    offset: Expr,
    average: Expr,
    variance: Expr,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training: bool = False,
) -> Expr | tuple[Expr, ...]:
    """ONNX's: y and, in training, the new running mean and variance."""
    if not training:
        return _by_given(x, scale, offset, average, variance, 1, epsilon)
    y, *batch = by_batch(x, scale, offset, 1, epsilon)
    moved = zip((average, variance), batch, strict=True)
    return y, *(converted(_wide(old) * momentum + new * (1 - momentum), old.dtype) for old, new in moved)


@composite("BatchNorm", writes=(3, 4), positive_inputs=(4,))
def BatchNorm(
    x: Expr,
    scale: Expr,
    offset: Expr,
    moving_mean: Expr,
    moving_variance: Expr,
    token: Expr,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.1,
    unbiased: bool = True,
    axis: int = 1,
) -> tuple[Expr, ...]:
    """MindSpore's, in training: y, the mean, the unbiased variance, the mean, the variance, and its two writes."""
    y, average, variance = by_batch(x, Load(scale, token), Load(offset, token), axis, epsilon)
    corrected = unbiased_variance(variance, x, axis)
    writes = []
    for moving, batch in ((moving_mean, average), (moving_variance, corrected if unbiased else variance)):
        old = Load(moving, token)
        writes.append(Assign(moving, old + momentum * (batch - old), token))
    average, corrected, variance = (converted(value, scale.dtype) for value in (average, corrected, variance))
    return y, average, corrected, average, variance, *writes


@composite("PureBatchNorm")
def PureBatchNorm(x: Expr, scale: Expr, offset: Expr, *, epsilon: float = 1e-5, axis: int = 1) -> tuple[Expr, ...]:
    """The one that MindSpore's fusion was written for: BatchNorm's first five results, and nothing is written."""
    y, average, variance = by_batch(x, scale, offset, axis, epsilon)
    statistics = average, unbiased_variance(variance, x, axis), average, variance
    return y, *(converted(value, scale.dtype) for value in statistics)


@composite("BatchNormInfer", positive_inputs=(4,))
def BatchNormInfer(x: Expr, *state: Expr, epsilon: float = 1e-5, axis: int = 1) -> tuple[Expr, ...]:
    """MindSpore's, in inference. `state` is the scale, offset, mean and variance, and perhaps a token."""
    scale, offset, average, variance = (Load(value, state[4]) if state[4:] else value for value in state[:4])
    statistics = Identity(average), Identity(variance)
    return _by_given(x, scale, offset, average, variance, axis, epsilon), *statistics, *statistics


@composite("BatchNormGrad", positive_inputs=(4,))
def BatchNormGrad(
    dy: Expr,
    x: Expr,
    scale: Expr,
    average: Expr,
    variance: Expr,
    *unused: Expr,
    training: bool = True,
    epsilon: float = 1e-5,
    axis: int = 1,
) -> tuple[Expr, ...]:
    axes = _all_but(axis, x)
    slope = _wide(dy)
    inverse = along(Rsqrt(_wide(variance) + epsilon), axis, x)
    unit = (_wide(x) - along(average, axis, x)) * inverse
    dscale, doffset = (ReduceSum(term, axes=axes, keepdims=True) for term in (slope * unit, slope))
    if training:
        slope = slope - (doffset + unit * dscale) / element_count(unit, axes)
    dx = converted(slope * (inverse * along(scale, axis, x)), x.dtype)
    return dx, *(converted(Squeeze(total, axes=axes), scale.dtype) for total in (dscale, doffset))
