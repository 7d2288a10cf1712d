"""New tensors: filled, counted and random ones, and dropout."""

from gkviewer import ops
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters.registry import converter
from gkviewer.formats.mindspore.converters.scalars import shape_of
from gkviewer.formats.mindspore.signatures import Count, Sizes, Unused
from gkviewer.ir.types import DType, TensorType, TupleType, as_tensor
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr


@converter("Zeros Ones")
def _zeros_or_ones(shape: Sizes, dtype: DType | None = None, *, node: NodeContext) -> Expr:
    value = int(node.primitive.endswith("Ones"))
    return node.call(ops.Fill, shape=shape, value=value, dtype=dtype or node.result.dtype)


@converter("NewZeros NewOnes")
def _new_zeros_or_ones(like: Unused, shape: Sizes, dtype: DType | None = None, *, node: NodeContext) -> Expr:
    return _zeros_or_ones(shape, dtype, node=node)


@converter("ZerosLikeExt OnesLikeExt")
def _filled_like(x: Expr, dtype: DType | None = None, *, node: NodeContext) -> Expr:
    filled = ops.OnesLike(x) if node.primitive == "OnesLikeExt" else ops.ZerosLike(x)
    return ops.Cast(filled, to=dtype) if dtype else filled


@converter("FillV2 FillScalar FillTensor")
def _fill(shape: Sizes, value: Expr, dtype: DType | None = None, *, node: NodeContext) -> Expr:
    if isinstance(node.stated, TensorType):
        value = converted(value, node.result.dtype)
    return node.call(ops.BroadcastTo, value, shape=shape)


@converter("Eye")
def _eye(n: Count, m: Count, dtype: DType, *, node: NodeContext) -> Expr:
    return node.call(ops.Eye, rows=n, columns=m, dtype=dtype)


@converter("Range")
def _range(start: Count, end: Count, step: Count, maxlen: int = 0, *, node: NodeContext) -> Expr:
    return node.call(ops.Range, start=start, limit=end, delta=step, dtype=node.result.dtype)


@converter("LinSpace")
def _linspace(start: Expr, stop: Expr, num: Count, *, node: NodeContext) -> Expr:
    gaps = converted(ops.Maximum(num - 1, 1), start.dtype) if isinstance(num, Expr) else max(num - 1, 1)
    return ops.Lerp(start, stop, node.call(ops.Range, start=0, limit=num, delta=1, dtype=start.dtype) / gaps)


@converter("UniformReal")
def _uniform(shape: Sizes, *, node: NodeContext) -> Expr:
    return node.call(ops.RandomUniform, shape=shape, seed=node.seed)


@converter("StandardNormal")
def _normal(shape: Sizes, *, node: NodeContext) -> Expr:
    return node.call(ops.RandomNormal, shape=shape, seed=node.seed)


@converter("UniformInt")
def _integers(shape: Sizes, low: Expr, high: Expr, *, node: NodeContext) -> Expr:
    return node.call(ops.RandomIntegers, low, high, shape=shape, seed=node.seed)


@converter("Bernoulli")
def _bernoulli(x: Expr, p: Expr, *, node: NodeContext) -> Expr:
    return converted(ops.Less(_uniform(shape_of(x), node=node), p), x.dtype)


@converter("Multinomial")
def _multinomial(weights: Expr, num_samples: Count, *, node: NodeContext) -> Expr:
    drawn = node.call(ops.RandomClasses, weights, count=num_samples, seed=node.seed)
    return ops.Cast(drawn, to=node.result.dtype)


@converter("RandomCategorical")
def _categorical(logits: Expr, num_samples: Count, seed: Unused, *, node: NodeContext) -> Expr:
    return _multinomial(ops.Softmax(logits, axes=[-1]), num_samples, node=node)


@converter("RandpermV2")
def _permutation(n: Sizes, seed: Unused, offset: Unused, dtype: DType = DType.I64, *, node: NodeContext) -> Expr:
    return ops.Cast(ops.ArgSort(_uniform(n, node=node)), to=dtype)


@converter("RandomShuffle")
def _shuffle(x: Expr, *, node: NodeContext) -> Expr:
    shape = shape_of(x)
    rows = ops.Shape(x, end=1) if isinstance(shape, Expr) else shape[:1]
    return ops.Gather(x, ops.ArgSort(_uniform(rows, node=node)))


@converter("Dropout Dropout2D Dropout3D")
def _dropout(x: Expr, keep_prob: float = 0.5, seed0: int = 0, seed1: int = 0, *, node: NodeContext) -> Expr:
    shared_axes = {"Dropout": 0, "Dropout2D": 2, "Dropout3D": 3}[node.primitive]
    mask_dtype = as_tensor(node.stated.items[1]).dtype if isinstance(node.stated, TupleType) else x.dtype
    return ops.MaskedDropout(x, seed=node.seed, keep=keep_prob, shared_axes=shared_axes, mask_dtype=mask_dtype)


@converter("DropoutGrad")
def _dropout_gradient(dy: Expr, mask: Expr, keep_prob: float = 0.5) -> Expr:
    return ops.DropoutGrad(dy, mask, keep=keep_prob)
