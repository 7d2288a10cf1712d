"""Giving sizes to symbolic dimensions."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from gkviewer.analysis.shape_inference import ShapeInference
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.sizes import substituted
from gkviewer.ir.types import UNKNOWN, TensorType, Type, require_possible, with_dims
from gkviewer.ops.operator import operator_of
from gkviewer.ops.structure import REFUSAL
from gkviewer.support.errors import GkError, IllTyped
from gkviewer.support.text import no_such


def symbols_of(graph: Graph) -> list[str]:
    return symbols_in(node.type for op in ("Input", "Parameter") for node in graph.of_op(op))


def symbols_in(types: Iterable[Type]) -> list[str]:
    dims = (dim for type_ in types if isinstance(type_, TensorType) for dim in type_.shape)
    return list(dict.fromkeys(dim for dim in dims if isinstance(dim, str)))


def bind_dims(graph: Graph, sizes: Mapping[str, int]) -> Graph:
    """A copy of `graph` with these symbols bound, and every type worked out again."""
    if not sizes:
        return graph.copy()
    known = symbols_of(graph)
    for symbol, size in sizes.items():
        if symbol not in known:
            raise GkError(no_such("symbolic dimension", symbol, known))
        if not isinstance(size, int) or size < 0:
            raise GkError(f"the size of {symbol} must be an int that is not negative, not {size!r}")
    try:
        return retyped(graph, sizes)[0]
    except IllTyped as error:
        raise GkError(f"with {', '.join(f'{symbol}={size}' for symbol, size in sizes.items())}, {error}") from None


def retyped(graph: Graph, sizes: Mapping[str, int]) -> tuple[Graph, ShapeInference]:
    """A copy, typed afresh from its sources, and what that told of its shape arithmetic."""
    bound = graph.copy()
    inference = ShapeInference()
    for node in graph.order():
        inputs = [bound[source] for source in node.inputs]
        try:
            type_ = _inferred(node, inputs, inference)
            if type_ == UNKNOWN:
                type_ = with_dims(node.type, lambda dim: substituted(dim, sizes))
            require_possible(type_)
        except IllTyped as error:
            if node.function == MAIN:
                raise IllTyped(f"{node.shown_name} fails: {error}") from None
            # A branch is often there for other sizes than these, so it is at fault only if it is taken.
            refused = {REFUSAL: str(error)}
            bound.put(
                node.id, replace(node, op="Opaque", type=UNKNOWN, attrs=refused, kernel=None, file_op=node.shown_op)
            )
            continue
        if type_ != node.type:
            bound.put(node.id, replace(node, type=type_))
        inference.note(bound[node.id], inputs)
    return bound, inference


def _inferred(node: Node, inputs: list[Node], inference: ShapeInference) -> Type:
    if node.op == "Dynamic":
        return inference.dynamic_type(node.attrs, inputs)
    return operator_of(node).result_type([source.type for source in inputs], node.attrs)
