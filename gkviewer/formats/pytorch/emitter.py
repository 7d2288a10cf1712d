"""Adding the nodes that one node of the file becomes, with its names, scope and source line."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from gkviewer.formats.builder import GraphBuilder
from gkviewer.formats.pytorch.origins import scope_of, source_of
from gkviewer.formats.pytorch.program import FileNode
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import Type, refined
from gkviewer.ops.operator import Expr, Ref, subexpressions

_WRAPPERS = ("Cast", "TupleGetItem", "Reshape", "Squeeze", "ExpandDims")


class Emitter:
    """Turns expressions into nodes. An expression that is added twice for one node of the file gives one node."""

    def __init__(self, builder: GraphBuilder) -> None:
        self.builder = builder
        self.seeds = count(1)
        self._origin: dict[str, Any] = {}
        self._nodes: dict[Expr, Node] = {}

    def start(self, node: FileNode) -> None:
        """What is added from now on comes from this node."""
        scope = scope_of(node.metadata.get("nn_module_stack", ""))
        self._origin = {"scope": scope, "source": source_of(node.metadata.get("stack_trace", ""))}
        self._nodes = {}

    def add(self, op: str, inputs: Sequence[Node], attrs: Mapping[str, Any], type_: Type, **labels: Any) -> Node:
        return self.builder.add_typed(op, inputs, attrs, type_, **self._origin, **labels)

    def added(self, expr: Expr) -> Ref:
        """Adds a step on the way to a result, which has no name in the file."""
        self._add_all([expr], {})
        return Ref(self._nodes[expr])

    def add_results(self, results: Mapping[Expr, str], target: str, name: str) -> list[Node]:
        """`results` has each one's name. The operator that does the work is shown as `target`."""
        labels = {result: {"name": own} for result, own in results.items()}
        principal = _principal(next(iter(results)))
        own_name = {} if name in results.values() else {"name": name}
        labels[principal] = own_name | labels.get(principal, {}) | {"file_op": target}
        self._add_all(list(results), labels)
        return [self._nodes[result] for result in results]

    def _add_all(self, results: Sequence[Expr], labels: Mapping[Expr, Mapping[str, str]]) -> None:
        for expr in subexpressions(results):
            if isinstance(expr, Ref):
                self._nodes[expr] = expr.node
            elif expr not in self._nodes:
                self._nodes[expr] = self._add_one(expr, labels.get(expr, {}))

    def _add_one(self, expr: Expr, labels: Mapping[str, Any]) -> Node:
        if expr.op == "Const":
            origin = self._origin if labels else {}
            return self.builder.add_typed("Const", (), expr.attrs, expr.type, function=MAIN, **origin, **labels)
        inputs = [self._nodes[arg] for arg in expr.args]
        type_ = expr.type
        if expr.op == "Dynamic":
            type_ = refined(type_, self.builder.result_type(expr.op, inputs, expr.attrs))
        return self.add(expr.op, inputs, expr.attrs, type_, **labels)


def _principal(result: Expr) -> Expr:
    """The operator that does the work: the last, unless that only casts, reshapes or unpacks another new one."""
    while result.op in _WRAPPERS and result.args and result.args[0].args:
        result = result.args[0]
    return result
