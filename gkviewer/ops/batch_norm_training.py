"""BatchNorm in training, as MindSpore's fusion splits it: the sums over the batch, then all that follows from them."""

import math

from gkviewer.errors import IllTyped
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import Assign, Maximum, Rsqrt, Square
from gkviewer.ops.layers import along
from gkviewer.ops.layout import Reshape, Slice
from gkviewer.ops.operator import Expr, constant
from gkviewer.ops.reductions import ReduceSum
from gkviewer.ops.structure import Load


def _other_axes(x: Expr) -> list[int]:
    if x.rank < 2 or not x.dtype.is_float:
        raise IllTyped(f"needs floats with a batch and channels, not {x.type}")
    return [0, *range(2, x.rank)]


def _shift(x: Expr) -> Expr:
    """Each channel's first element. Sums about it do not cancel, however large the mean is."""
    axes, channels = _other_axes(x), x.dims[1]
    if x.tensor.size == 0:
        return constant(0, x.dtype.widened, (channels,))
    first = Slice(x, starts=[0] * len(axes), ends=[1] * len(axes), axes=axes)
    return converted(Reshape(first, shape=[channels]), x.dtype.widened)


@composite("BNTrainingReduce")
def BNTrainingReduce(x: Expr, *, shifted: bool = False) -> tuple[Expr, ...]:
    """Each channel's sum and sum of squares; with `shifted`, about its first element."""
    axes, wide = _other_axes(x), converted(x, x.dtype.widened)
    terms = wide - along(_shift(x), 1, x) if shifted else wide
    return ReduceSum(terms, axes=axes), ReduceSum(Square(terms), axes=axes)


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
    shifted: bool = False,
) -> tuple[Expr, ...]:
    """y, the new moving mean and variance, the batch's mean and variance and, with `is_ref`, its two writes."""
    if len(token) != bool(is_ref):
        raise IllTyped("needs one token to write its moving statistics, and none with is_ref=False")
    n, wide = math.prod(x.dims[axis] for axis in _other_axes(x)), converted(x, x.dtype.widened)
    state = scale, offset, moving_mean, moving_variance
    gamma, beta, *old = (Load(value, *token) if token else value for value in state)
    average = total / n
    variance = squares / n - Square(average)
    if shifted:
        average, variance = average + _shift(x), Maximum(variance, 0)
    gain = gamma * Rsqrt(variance + epsilon)
    if shifted:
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
