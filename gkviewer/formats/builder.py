"""Adding typed nodes to a graph that is being read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gkviewer.analysis.shape_inference import ShapeInference
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TupleType, Type
from gkviewer.ops import OPERATORS
from gkviewer.ops.structure import REFUSAL
from gkviewer.support.errors import GkError, IllTyped

MAX_NODES = 2_000_000
MAX_TUPLE_DEPTH = 32
MAX_TUPLE_ITEMS = 1_000_000
"""Tuples of tuples can double at each node."""


def _require_modest(type_: Type) -> None:
    level = [type_]
    total = 0
    for _ in range(MAX_TUPLE_DEPTH + 1):
        tuples = [item for item in level if isinstance(item, TupleType)]
        if not tuples:
            return
        if (total := total + sum(len(each.items) for each in tuples)) > MAX_TUPLE_ITEMS:
            raise GkError(f"it has a tuple of more than {MAX_TUPLE_ITEMS:,} items, which is the limit")
        level = [item for each in tuples for item in each.items]
    raise GkError(f"its tuples are nested more than {MAX_TUPLE_DEPTH} deep, which is the limit")


def refusal_of(error: Exception) -> dict[str, str]:
    """A known operator in a form that has no meaning here is kept opaque, with the reason as an attribute."""
    return {REFUSAL: str(error) if isinstance(error, IllTyped) else "its inputs or attributes are not as expected"}


class GraphBuilder:
    def __init__(self, format: str, path: Path | None) -> None:
        self.graph = Graph(format=format, path=path)
        self.function = MAIN
        self.inference = ShapeInference()

    def add(
        self,
        op: str,
        inputs: Sequence[Node] = (),
        attrs: Mapping[str, Any] | None = None,
        type: Type | None = None,
        **labels: Any,
    ) -> Node:
        """Without `type`, the operator's rule gives it, or raises IllTyped."""
        attrs = OPERATORS[op].complete(attrs or {})
        return self.add_typed(op, inputs, attrs, type or self.result_type(op, inputs, attrs), **labels)

    def add_typed(
        self,
        op: str,
        inputs: Sequence[Node],
        attrs: Mapping[str, Any],
        type: Type,
        name: str = "",
        scope: str = "",
        file_op: str | None = None,
        function: str | None = None,
        kernel: str | None = None,
        launch: str | None = None,
        source: str = "",
    ) -> Node:
        """The attributes are complete, and are kept as they are, so like nodes can share them."""
        graph = self.graph
        if len(graph.nodes) >= MAX_NODES:
            raise GkError(f"it has more than {MAX_NODES:,} nodes, which is the limit")
        if isinstance(type, TupleType):
            _require_modest(type)
        sources = tuple([each.id for each in inputs])
        function = self.function if function is None else function
        node = Node(graph.new_id(), op, sources, type, attrs, name, scope, function, kernel, file_op, launch, source)
        graph.put(node.id, node)
        self.inference.note(node, inputs)
        return node

    def result_type(self, op: str, inputs: Sequence[Node], attrs: Mapping[str, Any]) -> Type:
        attrs = OPERATORS[op].complete(attrs)
        if op == "Dynamic":
            return self.inference.dynamic_type(attrs, inputs)
        return OPERATORS[op].result_type([source.type for source in inputs], attrs)

    def constant(self, value: Tensor, **labels: Any) -> Node:
        return self.add("Const", attrs={"value": value}, **labels)
