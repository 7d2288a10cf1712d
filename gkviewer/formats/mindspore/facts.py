"""A MindSpore primitive as its file wrote it, for showing."""

from collections.abc import Mapping, Sequence
from typing import Any

from gkviewer.formats.mindspore.converters import CONVERTERS
from gkviewer.formats.mindspore.operands import ElidedTensor, Operand, is_token
from gkviewer.formats.mindspore.signatures import Role
from gkviewer.ir.file_facts import WrittenNode
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor, number_text

PORT_NAMES = ("input_names", "output_names")
_MOST_ITEMS = 40
_NO_INPUT = (Role.ATTRIBUTE, Role.CONTEXT, Role.TOKEN, Role.REST)


def written_primitive(read: tuple[str, Sequence[Operand], Mapping[str, Any]]) -> WrittenNode:
    """From a primitive's name, its operands and its attributes."""
    file_op, operands, attrs = read
    return WrittenNode(
        sources=[each.id if isinstance(each, Node) else None for each in operands],
        inputs=["" if isinstance(each, Node) else _value_text(each.value) for each in operands],
        outputs=(),
        attributes={name: _value_text(value) for name, value in attrs.items() if name not in PORT_NAMES},
        roles=_roles(file_op, operands, attrs.get("input_names")),
    )


def _roles(file_op: str, operands: Sequence[Operand], stated: Any) -> list[str]:
    """The names that the file states, or else the converter's, which stand in the order of the inputs."""
    if isinstance(stated, tuple | list):
        names = list(map(str, stated))
    elif file_op in CONVERTERS:
        names = [each.name for each in CONVERTERS[file_op].parameters if each.role not in _NO_INPUT]
    else:
        names = []
    padded = [*names, *map(str, range(len(names), len(operands)))]
    return ["state" if is_token(operand) else name for operand, name in zip(operands, padded, strict=False)]


def _value_text(value: Any) -> str:
    if isinstance(value, tuple | list):
        more = ["…"] if len(value) > _MOST_ITEMS else []
        return f"({', '.join([*map(_value_text, value[:_MOST_ITEMS]), *more])})"
    if isinstance(value, Tensor) and value.type.size == 1 and not value.in_file and value.uniform is not None:
        return number_text(value.uniform, value.type.dtype)
    return f"a tensor, {value.type}" if isinstance(value, Tensor | ElidedTensor) else str(value)
