"""Operators whose results or attributes depend on sizes that only a run may tell.

`Dynamic(x, s, op="Reshape", settings=["shape"])` wraps any operator. Its last inputs give the *dynamic attributes*,
which `settings` names. It becomes the plain operator once their values are known.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from gkviewer.ir.node import Node
from gkviewer.ir.types import UNKNOWN, Array, Dim, DType, TensorType, Type, as_tensor
from gkviewer.ops.operator import OPERATORS, Expr, Kind, Operator
from gkviewer.ops.shapes import quotient
from gkviewer.support.errors import IllTyped

MAX_ATTR_ELEMENTS = 2**16


def _shape(x: Type, *, start: int = 0, end: int | None = None) -> Type:
    return TensorType(DType.I64, (None if x == UNKNOWN else len(as_tensor(x).shape[start:end]),))


Shape = Operator("Shape", Kind.DYNAMIC, _shape)
Size = Operator("Size", Kind.DYNAMIC, lambda x: TensorType(DType.I64, ()))
Dynamic = Operator("Dynamic", Kind.DYNAMIC)


def measured(node: Node, operand: Type) -> Sequence[Dim] | Dim:
    """The result of a Shape or a Size, as far as the operand's type tells."""
    dims = as_tensor(operand).shape
    return dims[node.attrs["start"] : node.attrs["end"]] if node.op == "Shape" else quotient(dims, ())


def attr_value(operator: Operator, name: str, array: Array) -> Any:
    """A tensor's elements as one of the operator's attributes: a number, or a tuple of them."""
    if array.size > MAX_ATTR_ELEMENTS:
        raise IllTyped(f"has {array.size:,} numbers for its {name}, and the limit is {MAX_ATTR_ELEMENTS:,}")
    items = [item.item() if hasattr(item, "item") else item for item in array.reshape(-1)]
    if name not in operator.scalar_attrs:
        return tuple(items)
    if len(items) != 1:
        raise IllTyped(f"needs one number for its {name}, not {len(items)}")
    return items[0]


def operand_count(node: Node) -> int:
    """How many of a Dynamic node's inputs come before its dynamic attributes."""
    return len(node.inputs) - len(node.attrs["settings"])


def _plain_attrs(attrs: Mapping[str, Any], values: Sequence[Array]) -> dict[str, Any]:
    operator = OPERATORS[attrs["op"]]
    static = {key: value for key, value in attrs.items() if key not in ("op", "settings")}
    dynamic = zip(attrs["settings"], values, strict=True)
    return static | {name: attr_value(operator, name, value) for name, value in dynamic}


def specialised(attrs: Mapping[str, Any], operands: Sequence[Expr], values: Sequence[Array]) -> Expr:
    """The plain call that a Dynamic node with `attrs` stands for, given the values of its dynamic attributes."""
    return OPERATORS[attrs["op"]](*operands, **_plain_attrs(attrs, values))


def partial_type(attrs: Mapping[str, Any], operands: Sequence[Type], values: Sequence[Array]) -> Type:
    """What is known of a Dynamic node's type while `values` still hold symbols or None."""
    operator = OPERATORS[attrs["op"]]
    given = operator.complete(_plain_attrs(attrs, values))
    if operator.partial_type is None or (operands and not isinstance(operands[0], TensorType)):
        return UNKNOWN
    return operator.partial_type(*operands, **given)
