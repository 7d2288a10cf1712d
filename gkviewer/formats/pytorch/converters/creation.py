"""Operators that make tensors from sizes, numbers or random draws."""

from collections.abc import Sequence

from gkviewer import ops
from gkviewer.formats.pytorch.context import Call, Scalar, Size, scalar
from gkviewer.formats.pytorch.converters.pointwise import operand
from gkviewer.formats.pytorch.converters.registry import converter
from gkviewer.ir.types import DType
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, constant
from gkviewer.support.errors import IllTyped


@converter("full", "new_full", ignores=["x"])
def _full(call: Call, size: Sequence[Size], fill_value: Scalar) -> Expr:
    return call.filled(size, fill_value, call.dtype)


@converter("full_like")
def _full_like(call: Call, x: Expr, fill_value: Scalar) -> Expr:
    return _full(call, call.sizes(x), fill_value)


# The elements of an empty tensor are undefined, so zeros will do.
_EMPTY = ["empty", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"]
converter("zeros", "new_zeros", *_EMPTY, ignores=["x", "stride", "physical_layout"])(
    lambda call, size: _full(call, size, 0)
)
converter("ones", "new_ones", ignores=["x"])(lambda call, size: _full(call, size, 1))
converter("zeros_like", "empty_like", "zero")(lambda call, x: _full_like(call, x, 0))
converter("ones_like")(lambda call, x: _full_like(call, x, 1))
converter("fill")(lambda call, x, value: _full_like(call, x, value))
converter("scalar_tensor")(lambda call, s: scalar(s, call.dtype))


@converter("arange")
def _count(call: Call, end: Scalar, start: Scalar = 0, step: Scalar = 1) -> Expr:
    has_floats = any(isinstance(value, float) for value in (start, end, step))
    working = DType.I64 if not has_floats else call.dtype if call.dtype.is_float else DType.F64
    return call.apply(ops.Range, start=start, limit=end, delta=step, dtype=working)


@converter("linspace")
def _evenly_spaced(call: Call, start: Scalar, end: Scalar, steps: Size) -> Expr:
    first = scalar(start, DType.F64)
    span = scalar(end, DType.F64) - first
    counted = converted(call.apply(ops.Range, start=0, limit=steps, delta=1, dtype=DType.I64), DType.F64)
    return first + counted * span / ops.Maximum(scalar(steps, DType.F64) - 1, 1)


@converter("eye")
def _eye(call: Call, n: Size, m: Size | None = None) -> Expr:
    rows, columns = (
        call.apply(ops.Range, start=0, limit=size, delta=1, dtype=DType.I64) for size in (n, n if m is None else m)
    )
    return ops.Equal(ops.ExpandDims(rows, axes=[1]), columns)


def _uniform(call: Call, sizes: Sequence[Size], low: float = 0, high: float = 1) -> Expr:
    dtype = call.dtype if call.dtype.is_float else DType.F32
    return ops.RandomUniform(call.filled(sizes, 0, dtype), seed=call.seed(), low=low, high=high)


def _normal(call: Call, sizes: Sequence[Size], mean: float = 0, std: float = 1) -> Expr:
    return ops.RandomNormal(call.filled(sizes, 0, call.dtype), seed=call.seed(), mean=mean, scale=std)


converter("rand")(lambda call, size: _uniform(call, size))
converter("rand_like")(lambda call, x: _uniform(call, call.sizes(x)))
converter("uniform")(lambda call, x, from_, to: _uniform(call, call.sizes(x), from_, to))
converter("randn")(lambda call, size: _normal(call, size))
converter("randn_like")(lambda call, x: _normal(call, call.sizes(x)))
converter("normal_", "normal_functional")(lambda call, x, mean, std: _normal(call, call.sizes(x), mean, std))
converter("randperm")(lambda call, n: ops.TupleGetItem(ops.Sort(_uniform(call, [n])), index=1))


@converter("randint")
def _random_integers(call: Call, high: int, size: Sequence[Size], low: int = 0) -> Expr:
    bounds = constant(low, DType.I64), constant(high, DType.I64)
    return call.apply(ops.RandomIntegers, *bounds, seed=call.seed(), shape=size)


@converter("bernoulli")
def _bernoulli(call: Call, x: Expr, p: Scalar | None = None) -> Expr:
    draws = ops.RandomUniform(x, seed=call.seed(), dtype=DType.F32)
    return ops.Less(draws, scalar(x if p is None else p, DType.F32))


@converter("dropout")
def dropout(call: Call, x: Expr, p: float, train: bool) -> Expr:
    if not (train and p):
        return x
    return x * 0 if p == 1 else ops.Dropout(x, seed=call.seed(), ratio=p, training=True)


@converter("native_dropout")
def _dropout_with_mask(call: Call, x: Expr, p: float, train: bool | None) -> Expr | list[Expr]:
    if train is False or p in (0, 1):
        keeps_all = train is False or p == 0
        return [x if keeps_all else x * 0, call.filled(call.sizes(x), keeps_all, DType.BOOL)]
    return ops.Dropout(x, seed=call.seed(), ratio=p, training=True, with_mask=True)


@converter("native_dropout_backward")
def _dropout_gradient(call: Call, grad_output: Expr, mask: Expr, scale: float) -> Expr:
    return operand(call, grad_output) * operand(call, mask) * operand(call, scale)


@converter("feature_dropout")
def _channel_dropout(call: Call, x: Expr, p: float, train: bool) -> Expr:
    if not (train and p):
        return x
    channels = call.filled([*call.sizes(x)[:2], *[1] * (x.rank - 2)], 1, x.dtype)
    return x * dropout(call, channels, p, train)


@converter("alpha_dropout", "feature_alpha_dropout")
def _alpha_dropout(x: Expr, p: float, train: bool) -> Expr:
    if train and p:
        raise IllTyped("is supported only in evaluation")
    return x


converter("randint_like.default", "randint_like.low_dtype")(
    lambda call, x, high, low=0: _random_integers(call, high, call.sizes(x), low)
)


@converter("multinomial")
def _draw_classes(call: Call, x: Expr, num_samples: int, replacement: bool) -> Expr:
    """Without replacement, the classes whose exponential clocks ring first are drawn."""
    if replacement:
        return ops.RandomClasses(x, seed=call.seed(), count=num_samples)
    waits = -ops.Log1p(-ops.RandomUniform(x, seed=call.seed(), dtype=DType.F32))
    return ops.TupleGetItem(ops.TopK(x / ops.Maximum(waits, 1e-30), k=num_samples), index=1)
