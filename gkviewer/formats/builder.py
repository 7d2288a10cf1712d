"""Adding typed nodes to a graph that is being read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gkviewer.errors import GkError, IllTyped
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Type
from gkviewer.ops import OPERATORS
from gkviewer.ops.inference import Inference
from gkviewer.ops.structure import REFUSAL

MAX_NODES = 2_000_000


def refusal_of(error: Exception) -> dict[str, str]:
    """A known operator in a form that has no meaning here is kept opaque, with the reason as an attribute."""
    return {REFUSAL: str(error) if isinstance(error, IllTyped) else "its inputs or attributes are not as expected"}


class Builder:
    def __init__(self, format: str, path: Path | None) -> None:
        self.graph = Graph(format=format, path=path)
        self.function = MAIN
        self.inference = Inference()

    def add(
        self,
        op: str,
        inputs: Sequence[Node] = (),
        attrs: Mapping[str, Any] | None = None,
        type: Type | None = None,
        **labels: Any,
    ) -> Node:
        """Without `type`, the operator's rule gives it, or raises IllTyped."""
        if len(self.graph) >= MAX_NODES:
            raise GkError(f"it has more than {MAX_NODES:,} nodes, which is the limit")
        operator = OPERATORS[op]
        attrs = operator.complete(attrs or {})
        type = type or self.result_type(op, inputs, attrs)
        labels.setdefault("function", self.function)
        node = Node(self.graph.new_id(), op, tuple(source.id for source in inputs), type, attrs, **labels)
        self.graph.put(node.id, node)
        self.inference.note(node, inputs)
        return node

    def result_type(self, op: str, inputs: Sequence[Node], attrs: Mapping[str, Any]) -> Type:
        attrs = OPERATORS[op].complete(attrs)
        if op == "Dynamic":
            return self.inference.dynamic_type(attrs, inputs)
        return OPERATORS[op].result_type([source.type for source in inputs], attrs)

    def constant(self, value: Tensor, **labels: Any) -> Node:
        return self.add("Const", attrs={"value": value}, **labels)
