"""Operators that wait for sizes.

`Dynamic(x, s, op="Reshape", settings=["shape"])` is any operator with some of its attributes still to be computed,
as its last inputs. It becomes the plain operator once they are known.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from gkviewer.ir.node import Node
from gkviewer.ir.types import UNKNOWN, Array, Dim, DType, TensorType, TupleType, Type, as_tensor
from gkviewer.ops.layout import reshaped
from gkviewer.ops.operator import OPERATORS, Expr, Kind, Operator
from gkviewer.ops.shapes import broadcast, quotient
from gkviewer.support.errors import IllTyped

MAX_SETTING = 2**16
_SCALAR_SETTINGS = ("start", "limit", "delta", "axis", "ratio", "training")


def _shape(x: Type, *, start: int = 0, end: int | None = None) -> Type:
    return TensorType(DType.I64, (None if x == UNKNOWN else len(as_tensor(x).shape[start:end]),))


Shape = Operator("Shape", Kind.DYNAMIC, _shape)
Size = Operator("Size", Kind.DYNAMIC, lambda x: TensorType(DType.I64, ()))
Dynamic = Operator("Dynamic", Kind.DYNAMIC)


def measured(node: Node, operand: Type) -> Sequence[Dim] | Dim:
    """The result of a Shape or a Size, as far as the operand's type tells."""
    dims = as_tensor(operand).shape
    return dims[node.attrs["start"] : node.attrs["end"]] if node.op == "Shape" else quotient(dims, ())


def setting_value(name: str, array: Array) -> Any:
    if array.size > MAX_SETTING:
        raise IllTyped(f"has {array.size:,} numbers for its {name}, and the limit is {MAX_SETTING:,}")
    items = [item.item() if hasattr(item, "item") else item for item in array.reshape(-1)]
    if name not in _SCALAR_SETTINGS:
        return tuple(items)
    if len(items) != 1:
        raise IllTyped(f"needs one number for its {name}, not {len(items)}")
    return items[0]


def operand_count(node: Node) -> int:
    """How many of a Dynamic node's inputs come before its settings."""
    return len(node.inputs) - len(node.attrs["settings"])


def _settings(attrs: Mapping[str, Any], values: Sequence[Array]) -> dict[str, Any]:
    fixed = {key: value for key, value in attrs.items() if key not in ("op", "settings")}
    return fixed | {name: setting_value(name, value) for name, value in zip(attrs["settings"], values, strict=True)}


def specialised(attrs: Mapping[str, Any], operands: Sequence[Expr], values: Sequence[Array]) -> Expr:
    return OPERATORS[attrs["op"]](*operands, **_settings(attrs, values))


def partial_type(attrs: Mapping[str, Any], operands: Sequence[Type], values: Sequence[Array]) -> Type:
    """What can be said of the result while some of the settings are symbols or None."""
    op = attrs["op"]
    given = OPERATORS[op].complete(_settings(attrs, values))
    if op == "Fill":
        return TensorType(DType(given["dtype"]), given["shape"])
    if op == "Range":
        counts = (given["start"], given["delta"]) == (0, 1) and isinstance(given["limit"], str)
        return TensorType(DType(given["dtype"]), (given["limit"] if counts else None,))
    x = operands[0]
    if not isinstance(x, TensorType):
        return UNKNOWN
    if op == "Reshape":
        return reshaped(x, given["shape"], given["copy_zeros"])
    if op == "BroadcastTo":
        return TensorType(x.dtype, broadcast(x.shape, given["shape"]))
    if op in ("CumSum", "Dropout"):
        return TupleType((x, TensorType(DType.BOOL, x.shape))) if given.get("with_mask") else x
    if op == "Split":
        return TupleType((_blurred(x, [given["axis"]]),) * given["parts"])
    if op in ("Slice", "Pad", "Resize"):
        return _blurred(x, given["axes"])
    if op == "Tile":
        return _blurred(x, [axis for axis, times in enumerate(given["repeats"]) if times != 1])
    if not (op in ("ExpandDims", "Squeeze") or op.startswith("Reduce")) or not given["axes"]:
        return UNKNOWN
    change = len(given["axes"]) * (1 if op == "ExpandDims" else 0 if given.get("keepdims") else -1)
    return TensorType(x.dtype, (None,) * (x.rank + change))


def _blurred(x: TensorType, axes: Sequence[Dim] | None) -> TensorType:
    """x with unknown sizes on these axes; on all of them, if the axes are not known themselves."""
    known = [axis % max(x.rank, 1) for axis in axes or () if isinstance(axis, int)]
    changed = known if axes is not None and len(known) == len(axes) else range(x.rank)
    return TensorType(x.dtype, tuple(None if axis in changed else dim for axis, dim in enumerate(x.shape)))
