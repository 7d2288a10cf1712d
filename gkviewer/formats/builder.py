"""The one way in which readers add nodes to a graph."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from gkviewer.analysis.shape_inference import ShapeInference
from gkviewer.ir.file_facts import Describe
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, ForeignOp, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Array, TupleType, Type, refined
from gkviewer.ops import OPERATORS
from gkviewer.ops.dynamic import attr_value
from gkviewer.ops.operator import Expr, Operator, Ref, subexpressions
from gkviewer.ops.structure import REFUSAL, TupleGetItem
from gkviewer.support.errors import GkError, IllTyped

MAX_NODES = 2_000_000
MAX_TUPLE_DEPTH = 32
MAX_TUPLE_ITEMS = 1_000_000
"""Counting nested ones, since a tuple of tuples can double in size at each node."""
_WRAPPERS = ("Cast", "TupleGetItem")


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


CONVERSION_ERRORS = (IllTyped, LookupError, TypeError, ValueError, AttributeError, ArithmeticError)
"""What a converter may raise when a file uses a known operator in a form that it does not expect."""


def refusal_of(error: Exception) -> dict[str, str]:
    """The attributes that say why a known operator was left opaque, given the error of its converter."""
    return {REFUSAL: str(error) if isinstance(error, IllTyped) else "its inputs or attributes are not as expected"}


class GraphBuilder:
    """Builds a graph as a file is read, inferring each node's type and enforcing the size limits.

    Converters describe what a node of the file becomes as an `Expr`, and `build` adds it. `add` adds a single node.
    """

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
        foreign: ForeignOp | None = None,
    ) -> Node:
        """As `add`, for complete attributes. They are not copied, so identical nodes can share them."""
        graph = self.graph
        if len(graph.nodes) >= MAX_NODES:
            raise GkError(f"it has more than {MAX_NODES:,} nodes, which is the limit")
        if isinstance(type, TupleType):
            _require_modest(type)
        sources = tuple([each.id for each in inputs])
        function = self.function if function is None else function
        node = Node(
            graph.new_id(), op, sources, type, attrs, name, scope, function, kernel, file_op, launch, source, foreign
        )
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

    def constant_value(self, expr: Expr) -> Array | None:
        """Its elements, if it is a constant that is small enough to be an attribute."""
        return self.inference.value(_as_node(expr)) if expr.op == "Const" else None

    def items_of(self, items: Expr) -> list[Expr]:
        """The items of a tuple: the nodes themselves, where the file builds it from them."""
        if not isinstance(items.type, TupleType):
            raise IllTyped(f"needs a tuple, not {items.type}")
        if isinstance(items, Ref) and items.op == "MakeTuple":
            return [Ref(self.graph[id]) for id in items.node.inputs]
        return [TupleGetItem(items, index=index) for index in range(len(items.type.items))]

    def call(self, operator: Operator, /, *operands: Expr, **attrs: Any) -> Expr:
        """Calls an operator whose attributes may be expressions.

        A constant becomes a plain attribute. If any is computed at run time, the call is wrapped in Dynamic.
        """
        static = {}
        computed = {}
        for name, value in attrs.items():
            if not isinstance(value, Expr):
                static[name] = value
            elif (array := self.constant_value(value)) is not None:
                static[name] = attr_value(operator, name, array)
            else:
                computed[name] = value
        if not computed:
            return operator(*operands, **static)
        args = (*operands, *computed.values())
        wrapped = OPERATORS["Dynamic"].complete({"op": operator.name, "settings": list(computed)} | static)
        return Expr("Dynamic", args, self.inference.dynamic_type(wrapped, list(map(_as_node, args))), wrapped)

    def build(self, result: Expr, file_op: str, **labels: Any) -> Node:
        """Adds the nodes that one node of the file becomes, and returns that of `result`.

        One of them gets the file's operator name and the labels. The others get only the scope.
        """
        principal = _principal(result)
        own_labels = {"file_op": None if file_op == principal.op else file_op, **labels}
        operands = [arg.node for arg in result.args if isinstance(arg, Ref)]
        if operands and len(operands) == len(result.args):  # one operator, as nearly all are: no search is needed
            return self.add_typed(result.op, operands, result.attrs, result.type, **own_labels)
        nodes: dict[Expr, Node] = {}
        for expr in subexpressions([result]):
            if isinstance(expr, Ref):
                nodes[expr] = expr.node
            elif expr is principal:
                nodes[expr] = self._add_expr(expr, nodes, **own_labels)
            elif expr.op == "Const":
                nodes[expr] = self._add_expr(expr, nodes, function=MAIN)
            else:
                nodes[expr] = self._add_expr(expr, nodes, scope=labels.get("scope", ""))
        return nodes[result]

    def note_written(self, result: Node, sources: Sequence[object], describe: Describe, raw: Any) -> None:
        """Keeps the file's own form of the node that `result` was just built for, from these sources."""
        bearer = result
        if result.op in _WRAPPERS and not (result.name or result.file_op) and result.inputs:
            inner = self.graph[result.inputs[0]]
            bearer = result if any(inner is each for each in sources) else inner
        # An operator that does nothing may have got no node, and given one of its sources.
        if bearer.inputs or not any(bearer is each for each in sources):
            self.graph.facts.note(bearer.id, describe, raw)

    def _add_expr(self, expr: Expr, nodes: Mapping[Expr, Node], **labels: Any) -> Node:
        inputs = [nodes[arg] for arg in expr.args]
        type_ = expr.type
        # Shape inference follows nodes and not expressions, so it may know more of a Dynamic node now.
        if expr.op == "Dynamic" or any(nodes[arg].type != arg.type for arg in expr.args):
            inferred = self.result_type(expr.op, inputs, expr.attrs)
            type_ = refined(inferred, expr.type)
        return self.add_typed(expr.op, inputs, expr.attrs, type_, **labels)


def _as_node(expr: Expr) -> Node:
    """For shape inference, which knows only the type of an expression that is not in the graph, or its constant."""
    return expr.node if isinstance(expr, Ref) else Node(-1, expr.op, (), expr.type, expr.attrs)


def _principal(result: Expr) -> Expr:
    """The operator that does the work: the last, unless that only casts or unpacks the result of another new one."""
    if result.op in _WRAPPERS and result.args and result.args[0].args:
        return result.args[0]
    return result
