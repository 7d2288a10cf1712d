"""Sequences, as tuples, and optionals, as the values that they hold. What only a run can tell is left to the host."""

from functools import reduce

from gkviewer import ops
from gkviewer.formats.onnx.context import NodeContext
from gkviewer.formats.onnx.converters.registry import converter, directly
from gkviewer.formats.onnx.values import dtype_of
from gkviewer.ir.types import UNKNOWN, DType, TensorType, TupleType, Type, common_type
from gkviewer.ops.operator import Expr, Operator, constant
from gkviewer.support.errors import IllTyped

GIVE_SEQUENCES = ("SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SplitToSequence")
"""The operators whose one output is a tuple."""
_MAX_PARTS = 256
"""A longer sequence is left to the host, and does not become a node for each item."""

converter("SequenceConstruct")(directly(ops.MakeTuple))


@converter("SequenceEmpty")
def _empty(node: NodeContext) -> Expr:
    return ops.SequenceEmpty(dtype=dtype_of(node.attrs.get("dtype", 1)))


def _on_host(operator: Operator, node: NodeContext, type_: Type = UNKNOWN, **attrs: object) -> Expr:
    return Expr(operator.name, tuple(node.given()), type_, attrs)


@converter("SplitToSequence")
def _split(node: NodeContext) -> Expr:
    x = node.input(0)
    axis = node.attrs.get("axis", 0)
    keepdims = bool(node.attrs.get("keepdims", 1) or node.at(1))
    split = node.at(1)
    size = x.shape[axis] if isinstance(x.type, TensorType) else None
    sizes = None
    if split and split.op == "Const" and split.rank:
        sizes = node.value(1).tolist()
    elif isinstance(size, int) and (split is None or split.op == "Const"):
        each = int(node.value(1)) if split else 1
        sizes = [min(each, size - start) for start in range(0, size, each)[: _MAX_PARTS + 1]]
    if not sizes or len(sizes) > _MAX_PARTS:
        return _on_host(ops.SplitToSequence, node, axis=axis, keepdims=keepdims)
    return ops.Split(x, parts=len(sizes), axis=axis, sizes=sizes) if keepdims else ops.Unstack(x, axis=axis)


@converter("SequenceAt")
def _item(node: NodeContext) -> Expr:
    items, position = node.given()
    if isinstance(items.type, TupleType) and position.op == "Const":
        return ops.TupleGetItem(items, index=node.value(1).item())
    return _on_host(ops.SequenceAt, node, _item_type(items.type))


def _item_type(items: Type) -> Type:
    return reduce(common_type, items.items) if isinstance(items, TupleType) and items.items else UNKNOWN


@converter("SequenceInsert")
def _insert(node: NodeContext) -> Expr:
    position = node.at(2)
    if not isinstance(node.input(0).type, TupleType) or (position and position.op != "Const"):
        return _on_host(ops.SequenceInsert, node)
    items = node.items_of(node.input(0))
    items.insert(node.value(2).item() if position else len(items), node.input(1))
    return ops.MakeTuple(*items)


@converter("SequenceErase")
def _erase(node: NodeContext) -> Expr:
    position = node.at(1)
    if not isinstance(node.input(0).type, TupleType) or (position and position.op != "Const"):
        return _on_host(ops.SequenceErase, node)
    items = node.items_of(node.input(0))
    erased = items.pop(node.value(1).item() if position else -1)
    return ops.MakeTuple(*items) if items or erased.type is UNKNOWN else ops.SequenceEmpty(dtype=erased.dtype)


@converter("SequenceLength")
def _length(node: NodeContext) -> Expr:
    items = node.input(0).type
    if isinstance(items, TupleType):
        return constant(len(items.items), DType.I64)
    return _on_host(ops.SequenceLength, node, TensorType(DType.I64, ()))


@converter("ConcatFromSequence")
def _join(node: NodeContext) -> Expr:
    axis = node.attrs["axis"]
    new_axis = bool(node.attrs.get("new_axis"))
    if not isinstance(node.input(0).type, TupleType):
        return _on_host(ops.ConcatFromSequence, node, axis=axis, new_axis=new_axis)
    return (ops.Stack if new_axis else ops.Concat)(*node.items_of(node.input(0)), axis=axis)


@converter("Optional", "OptionalGetElement")
def _held(node: NodeContext) -> Expr:
    if node.at(0) is None:
        raise IllTyped("that holds nothing is not supported")
    return ops.Depend(node.input(0))


@converter("OptionalHasElement")
def _has_element(node: NodeContext) -> Expr:
    """An empty optional is refused where it is made, so any that gets here holds a value."""
    return constant(node.at(0) is not None, DType.BOOL)
