"""The table of converters.

A converter takes one node of the file and returns an expression of any number of operators, with a tuple for several
outputs. If it raises IllTyped, the node is kept as an opaque one, with the message as the reason.
"""

from collections.abc import Callable
from typing import TypeAlias

from gkviewer.formats.onnx.context import NodeContext
from gkviewer.ops.operator import Expr, Operator
from gkviewer.support.errors import GkError

Converter: TypeAlias = Callable[[NodeContext], Expr]

MICROSOFT = "com.microsoft"
"""The domain of onnxruntime's own operators."""

CONVERTERS: dict[tuple[str, str], Converter] = {}
"""By domain and op_type. The standard domain is ""."""

WINDOW = ("strides", "dilations", "pads", "auto_pad")


def converter(*op_types: str, domain: str = "") -> Callable[[Converter], Converter]:
    """Registers a function as the converter of these ONNX operators."""

    def register(convert: Converter) -> Converter:
        for op_type in op_types:
            if (domain, op_type) in CONVERTERS:
                raise GkError(f"the ONNX operator {qualified_name(domain, op_type)} has two converters")
            CONVERTERS[domain, op_type] = convert
        return convert

    return register


def qualified_name(domain: str, op_type: str) -> str:
    return f"{domain}.{op_type}" if domain else op_type


def directly(operator: Operator, *attributes: str, **renamed: str) -> Converter:
    """A converter to an operator that takes the same inputs. The attributes are named as for `NodeContext.pick`."""
    return lambda node: operator(*node.given(), **node.pick(*attributes, **renamed))
