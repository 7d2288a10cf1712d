"""Adding typed nodes to a graph that is being read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gkviewer.errors import GkError
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Type
from gkviewer.ops import OPERATORS

MAX_NODES = 2_000_000


class Builder:
    def __init__(self, format: str, path: Path | None) -> None:
        self.graph = Graph(format=format, path=path)
        self.function = MAIN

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
        type = type or operator.result_type([source.type for source in inputs], attrs)
        labels.setdefault("function", self.function)
        node = Node(self.graph.new_id(), op, tuple(source.id for source in inputs), type, attrs, **labels)
        self.graph.put(node.id, node)
        return node

    def constant(self, value: Tensor, **labels: Any) -> Node:
        return self.add("Const", attrs={"value": value}, **labels)
