"""A model's local functions, and the limit on what they unfold to."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from gkviewer.formats.onnx.scopes import require_shallow
from gkviewer.formats.onnx.values import text
from gkviewer.support.errors import GkError

MAX_CALLED_NODES = 100_000
"""Each call of a local function gets a body of its own, so nested calls multiply."""

Key: TypeAlias = tuple[str, str, str]
Functions: TypeAlias = Mapping[Key, Any]


def key_of(node: Any) -> Key:
    return node.domain, node.op_type, node.overload


def functions_of(model: Any) -> Functions:
    functions = {(function.domain, function.name, function.overload): function for function in model.functions}
    sizes: dict[Key, int | None] = {}

    def called(nodes: Sequence[Any], depth: int) -> int:
        require_shallow(depth)
        total = 0
        for node in nodes:
            total += sum(called(a.g.node, depth + 1) + len(a.g.node) for a in node.attribute if a.g.node)
            if (key := key_of(node)) in functions:
                if key not in sizes:
                    sizes[key] = None
                    sizes[key] = len(functions[key].node) + called(functions[key].node, depth + 1)
                if (size := sizes[key]) is None:
                    raise GkError(f"the local function {text(node.op_type)} calls itself, which ONNX forbids")
                total += size
        return total

    if functions and called(model.graph.node, 0) > MAX_CALLED_NODES:
        raise GkError(f"its local functions unfold to more than {MAX_CALLED_NODES:,} nodes, which is the limit")
    return functions
