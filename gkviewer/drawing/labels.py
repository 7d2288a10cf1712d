"""The text and the category of a node's box."""

from collections.abc import Mapping, Sequence

from gkviewer.drawing.scene import Category, NodeLabel
from gkviewer.drawing.type_text import LINE_LENGTH, short_type, type_lines
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import number_text
from gkviewer.ir.types import TensorType, TupleType
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.ops.structure import FAILURE, REFUSAL, UNTYPED
from gkviewer.support.text import one_line

_NAME_LENGTH = 30
_MAX_LINES = 6
_CATEGORIES = {
    Kind.SOURCE: Category.BOUNDARY,
    Kind.STRUCTURAL: Category.LAYOUT,
    Kind.VIEW: Category.LAYOUT,
    Kind.DATA_MOVEMENT: Category.LAYOUT,
    Kind.ELEMENTWISE: Category.ELEMENTWISE,
    Kind.REDUCE: Category.REDUCE,
    Kind.LIBRARY: Category.LIBRARY,
    Kind.COMPOSITE: Category.COMPOSITE,
    Kind.DYNAMIC: Category.LAYOUT,
    Kind.CONTROL: Category.STATE,
    Kind.OPAQUE: Category.OPAQUE,
}


def category_of(node: Node) -> Category:
    if node.op in ("Load", "Assign", "Parameter"):
        return Category.STATE
    return Category.BOUNDARY if node.op == "Output" else _CATEGORIES[operator_of(node).kind]


def is_weight(node: Node) -> bool:
    """Whether it is a constant that is too large to spell out: neither one number nor a few integers."""
    if node.op != "Const":
        return False
    tensor = node.attrs["value"]
    is_few = tensor.type.rank == 1 and tensor.type.size <= 4 and not tensor.type.dtype.is_float
    return bool(tensor.in_file or not tensor.is_available or (tensor.uniform is None and not is_few))


def source_text(node: Node) -> str:
    """A constant or parameter in a few characters."""
    if node.op == "Literal":
        return one_line(str(node.attrs.get("value")), _NAME_LENGTH)
    if node.op != "Const":
        return one_line(node.shown_name, _NAME_LENGTH)
    tensor = node.attrs["value"]
    if is_weight(node):
        return f"const {short_type(tensor.type)}"
    if tensor.uniform is None:
        return one_line(str(tensor.array().tolist()), _NAME_LENGTH)
    rounded = f"{tensor.uniform:.4g}"
    # 1.000001 must not read as 1, since that is just what a rule may hinge on.
    misleads = not tensor.type.dtype.is_float or (rounded in ("1", "-1") and abs(tensor.uniform) != 1)
    text = number_text(tensor.uniform, tensor.type.dtype) if misleads else rounded
    return text if tensor.type.size == 1 else f"all {text}"


def label_of(node: Node, inlined: Sequence[Node], names: Mapping[int, str]) -> NodeLabel:
    """The text of a node's box. `inlined` are the inputs drawn inside it, and `names` their names in the pattern."""
    label = _label_of(node, inlined, names)
    return label._replace(muted_lines=len(type_lines(node.type)))


def _label_of(node: Node, inlined: Sequence[Node], names: Mapping[int, str]) -> NodeLabel:
    # Every box of a PyTorch graph would repeat these, and the inspector has the whole name.
    title = one_line(node.shown_op.removeprefix("aten.").removesuffix(".default"), _NAME_LENGTH + 4)
    shape = type_lines(node.type) if isinstance(node.type, TensorType | TupleType) and node.op != "Output" else ()
    if operator_of(node).kind is Kind.SOURCE:
        return NodeLabel(title, one_line(node.name, _NAME_LENGTH) if is_weight(node) else source_text(node), shape)
    if node.op == "TupleGetItem":
        item = f"Item {node.attrs['index']}"
        return NodeLabel(item, lines=shape) if len(shape) > 1 else NodeLabel(item, short_type(node.type))
    operands = [_operand_text(source, names.get(source.id)) for source in inlined]
    if node.op == "Opaque":
        return NodeLabel(title, _opaque_remark(node), (*_wrapped(operands), *shape))
    if len(operands) == 1:
        return NodeLabel(title, operands[0], shape)
    return NodeLabel(title, "", (*_wrapped(operands), *shape))


def _opaque_remark(node: Node) -> str:
    """A node that was dumped before it had a type is not one that we lack."""
    if FAILURE in node.attrs:
        return "failed here"
    return "" if node.attrs.get(REFUSAL) == UNTYPED else "unsupported"


def _operand_text(source: Node, pattern_name: str | None) -> str:
    text = source_text(source)
    return text if pattern_name in (None, text) else f"{pattern_name}={text}"


def _wrapped(items: list[str]) -> list[str]:
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) + 2 <= LINE_LENGTH + 6:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return lines if len(lines) <= _MAX_LINES else [*lines[: _MAX_LINES - 1], "…"]
