"""Sizes that are computed at run time, and arithmetic on them. A tuple of numbers is a vector here."""

from typing import Any

import numpy as np

from gkviewer import ops
from gkviewer.formats.mindspore.context import NodeContext
from gkviewer.formats.mindspore.converters.registry import converter, namesakes, same_as
from gkviewer.formats.mindspore.signatures import Sizes
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType, TensorType, TupleType
from gkviewer.ops.composite import converted
from gkviewer.ops.operator import Expr, Operator, constant
from gkviewer.ops.shape_rules import SHAPE_RULES
from gkviewer.support.errors import IllTyped

namesakes("ScalarAdd ScalarMul Size")
same_as(ops.Shape, "Shape TensorShape DynamicShape")
same_as(ops.Neg, "ScalarUsub")
same_as(ops.Identity, "ScalarUadd")


def shape_of(x: Expr) -> Sizes:
    return x.dims if isinstance(x.type, TensorType) and x.tensor.is_static else ops.Shape(x)


def size_along(x: Expr, axis: int) -> Expr:
    return ops.Gather(vector_of(shape_of(x)), constant(axis, DType.I64))


def vector_of(sizes: Sizes) -> Expr:
    return sizes if isinstance(sizes, Expr) else constant(Tensor.of(np.array(sizes, np.int64)))


def _arithmetic(operator: Operator, names: str) -> None:
    @converter(names)
    def convert(x: Expr, y: Expr, *, node: NodeContext) -> Expr:
        return operator(converted(x, node.result.dtype), converted(y, node.result.dtype))


_arithmetic(ops.Sub, "ScalarSub")
_arithmetic(ops.Div, "ScalarDiv")
_arithmetic(ops.FloorDiv, "ScalarFloorDiv")
_arithmetic(ops.Mod, "ScalarMod")
_arithmetic(ops.Pow, "ScalarPow")
_arithmetic(ops.Maximum, "ScalarMax")
_arithmetic(ops.Minimum, "ScalarMin")
same_as(ops.Equal, "ScalarEq is_")
same_as(ops.NotEqual, "is_not")
same_as(ops.Less, "ScalarLt")
same_as(ops.LessOrEqual, "ScalarLe")
same_as(ops.Greater, "ScalarGt")
same_as(ops.GreaterOrEqual, "ScalarGe")


@converter("ScalarToTensor ScalarCast ScalarBool")
def _scalar_cast(x: Expr, dtype: DType | None = None, *, node: NodeContext) -> Expr:
    return ops.Cast(x, to=node.result.dtype)


@converter("TensorToScalar")
def _only_element(x: Expr) -> Expr:
    return ops.Reshape(x, shape=[])


@converter("TupleToTensor")
def _tuple_to_tensor(numbers: Sizes, dtype: DType | None = None, *, node: NodeContext) -> Expr:
    if not isinstance(numbers, Expr):
        return constant(Tensor.of(np.array(numbers).astype(node.result.dtype.numpy)))
    return ops.Cast(numbers, to=node.result.dtype)


@converter("TensorToTuple TupleToList ListToTuple")
def _same_numbers(numbers: Expr) -> Expr:
    return numbers


@converter("Rank")
def _rank(x: Expr) -> Expr:
    return ops.Size(ops.Shape(x))


@converter("sequence_len")
def _length(numbers: Sizes) -> Expr:
    return ops.Size(vector_of(numbers))


@converter("array_len")
def _rows(x: Expr) -> Expr:
    return size_along(x, 0)


@converter("make_range")
def _range(*bounds: Expr, node: NodeContext) -> Expr:
    """Python's `range`."""
    start, stop, step = {1: (0, *bounds, 1), 2: (*bounds, 1), 3: bounds}[len(bounds)]
    return node.call(ops.Range, start=start, limit=stop, delta=step, dtype=DType.I64)


@converter("SequenceZerosLike")
def _zeros(numbers: Sizes) -> Expr:
    return ops.ZerosLike(vector_of(numbers))


@converter("InSequence")
def _is_among(number: Expr, numbers: Sizes) -> Expr:
    return ops.ReduceAny(ops.Equal(number, vector_of(numbers)))


@converter("SequenceAdd")
def _joined(first: Sizes, second: Sizes) -> Expr:
    return ops.Concat(vector_of(first), vector_of(second), axis=0)


@converter("SequenceSlice")
def _part(numbers: Sizes, start: Sizes, stop: Sizes, step: Sizes, *, node: NodeContext) -> Expr:
    return node.call(ops.Slice, vector_of(numbers), starts=start, ends=stop, steps=step)


@converter("tuple_equal list_equal")
def _are_equal(first: Sizes, second: Sizes, *, node: NodeContext) -> Expr:
    answer = node.call(ops.ShapeRule, rule="equal", result=0, a=first, b=second)
    return ops.Cast(ops.Reshape(answer, shape=[]), to=DType.BOOL)


@converter("ShapeCalc")
def _shape_calc(
    *inputs: Expr, functor: tuple[Any, ...], only_depend_shape: tuple[bool, ...], node: NodeContext
) -> Expr | tuple[Expr, ...]:
    """A gradient's arithmetic on shapes, which the file names but does not spell out."""
    name, *options = functor
    rule = name.removeprefix("ShapeCalc_").removeprefix("g_")
    if rule not in SHAPE_RULES:
        raise IllTyped(f"with the function {rule} is not supported")
    arguments = [_argument(x, by_shape, node) for x, by_shape in zip(inputs, only_depend_shape, strict=True)]
    named = dict(zip("abcd", arguments, strict=False))
    option = int(options[0] or 0) if options else 0
    is_one = node.attrs.get("output_real_tuple")
    count = len(node.stated.items) if isinstance(node.stated, TupleType) and not is_one else 1
    results = tuple(node.call(ops.ShapeRule, rule=rule, result=n, option=option, **named) for n in range(count))
    return results[0] if is_one else results


def _argument(x: Expr, by_shape: bool, node: NodeContext) -> Sizes:
    """The shapes of a tuple of tensors are joined end to end, after their rank."""
    if not isinstance(x.type, TupleType):
        return shape_of(x) if by_shape else ops.Reshape(x, shape=[-1])
    items = node.items_of(x)
    if by_shape:
        shapes = [vector_of(shape_of(item)) for item in items]
        return ops.Concat(ops.Shape(shapes[0]), *shapes, axis=0)
    return ops.Concat(*(ops.Reshape(item, shape=[1]) for item in items), axis=0) if items else ()
