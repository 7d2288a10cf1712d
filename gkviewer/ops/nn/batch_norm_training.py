"""BatchNorm in training, as MindSpore's fusion splits it: the sums over the batch, then all that follows from them."""

import math

from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import Assign, Rsqrt, Square
from gkviewer.ops.nn.layers import along
from gkviewer.ops.nn.normalisation import by_batch, unbiased_variance
from gkviewer.ops.operator import Expr
from gkviewer.ops.reductions import ReduceSum
from gkviewer.ops.structure import Load
from gkviewer.support.errors import IllTyped

_HELD_ELEMENTS = 16384
_LEAST_PLANE = 32


def _other_axes(x: Expr) -> list[int]:
    if x.rank < 2 or not x.dtype.is_float:
        raise IllTyped(f"needs floats with a batch and channels, not {x.type}")
    return [0, *range(2, x.rank)]


def _plane(x: Expr) -> list[int]:
    """The last axes, over which a kernel can hold one channel in registers. None where that would not help."""
    fitting = [axis for axis in range(2, x.rank) if math.prod(x.dims[axis:]) <= _HELD_ELEMENTS]
    helps = fitting and math.prod(x.dims[fitting[0] :]) >= _LEAST_PLANE and x.tensor.size > _HELD_ELEMENTS * x.dims[1]
    return fitting if helps else []


@composite("BNTrainingReduce")
def BNTrainingReduce(x: Expr, *, centred: bool = False) -> tuple[Expr, ...]:
    """Each channel's sum and sum of squares. With `centred` the squares are about its mean, so they do not cancel."""
    axes = _other_axes(x)
    wide = converted(x, x.dtype.widened)
    if not centred:
        return ReduceSum(wide, axes=axes), ReduceSum(Square(wide), axes=axes)
    n = math.prod(x.dims[axis] for axis in axes)
    plane = _plane(x)
    if not plane:
        total = ReduceSum(wide, axes=axes)
        return total, ReduceSum(Square(wide - along(total / n, 1, x)), axes=axes)
    # The squares within each plane, and those between the planes' means, so that x is read only once.
    sums = ReduceSum(wide, axes=plane, keepdims=True)
    size = math.prod(x.dims[plane[0] :])
    means = sums / size
    total = ReduceSum(sums, axes=axes)
    within = ReduceSum(Square(wide - means), axes=plane, keepdims=True)
    return total, ReduceSum(within + size * Square(means - along(total / n, 1, x)), axes=axes)


@composite("BNTrainingUpdate", writes=(5, 6))
def BNTrainingUpdate(
    x: Expr,
    total: Expr,
    squares: Expr,
    scale: Expr,
    offset: Expr,
    moving_mean: Expr,
    moving_variance: Expr,
    *token: Expr,
    epsilon: float = 1e-5,
    factor: float = 0.1,
    is_ref: bool = True,
    unbiased: bool = True,
    centred: bool = False,
) -> tuple[Expr, ...]:
    """y, the new moving mean and variance, the batch's mean and variance and, with `is_ref`, its two writes."""
    if len(token) != bool(is_ref):
        raise IllTyped("needs one token to write its moving statistics, and none with is_ref=False")
    n = math.prod(x.dims[axis] for axis in _other_axes(x))
    wide = converted(x, x.dtype.widened)
    state = scale, offset, moving_mean, moving_variance
    gamma, beta, *old = (Load(value, *token) if token else value for value in state)
    average = total / n
    variance = squares / n if centred else squares / n - Square(average)
    gain = gamma * Rsqrt(variance + epsilon)
    if centred:
        y = (wide - along(average, 1, x)) * along(gain, 1, x) + along(beta, 1, x)
    else:
        y = wide * along(gain, 1, x) + along(beta - gain * average, 1, x)
    batch = average, variance * (n / (n - 1) if n > 1 else 0) if unbiased else variance
    new = [
        converted(converted(value, value.dtype.widened) * (1 - factor) + seen * factor, value.dtype)
        for value, seen in zip(old, batch, strict=True)
    ]
    writes = [Assign(target, value, *token) for target, value in zip(state[2:], new, strict=True) if token]
    return converted(y, x.dtype), *new, converted(average, scale.dtype), converted(variance, scale.dtype), *writes


@composite("TrainingBatchNorm", positive_inputs=(4,))
def TrainingBatchNorm(
    x: Expr, scale: Expr, offset: Expr, mean: Expr, variance: Expr, *, epsilon: float = 1e-5, momentum: float = 0.1
) -> tuple[Expr, ...]:
    """PyTorch's: y, the new running mean and variance, and the batch's mean and biased variance. Nothing is written."""
    y, batch_mean, biased = by_batch(x, scale, offset, 1, epsilon)
    moved = ((mean, batch_mean), (variance, unbiased_variance(biased, x, 1)))
    new = (converted(converted(old, seen.dtype) * (1 - momentum) + seen * momentum, old.dtype) for old, seen in moved)
    return y, *new, converted(batch_mean, scale.dtype), converted(biased, scale.dtype)
