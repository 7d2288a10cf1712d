"""Giving sizes to symbolic dimensions."""

from collections.abc import Mapping
from dataclasses import replace

from gkviewer.errors import GkError, IllTyped
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import TensorType
from gkviewer.ops.operator import operator_of
from gkviewer.wording import no_such


def symbols_of(graph: Graph) -> list[str]:
    types = (node.type for node in graph if node.op in ("Input", "Parameter"))
    dims = (dim for type_ in types if isinstance(type_, TensorType) for dim in type_.shape)
    return list(dict.fromkeys(dim for dim in dims if isinstance(dim, str)))


def with_sizes(graph: Graph, sizes: Mapping[str, int]) -> Graph:
    """A copy of `graph` with these symbols bound, and every type worked out again."""
    bound = graph.copy()
    if not sizes:
        return bound
    known = symbols_of(graph)
    for symbol, size in sizes.items():
        if symbol not in known:
            raise GkError(no_such("symbolic dimension", symbol, known))
        if not isinstance(size, int) or size < 0:
            raise GkError(f"the size of {symbol} must be an int that is not negative, not {size!r}")
    for node in graph.order():
        operator, type_ = operator_of(node), node.type
        if operator.infer:
            try:
                type_ = operator.result_type([bound[source].type for source in node.inputs], node.attrs)
            except IllTyped as error:
                given = ", ".join(f"{symbol}={size}" for symbol, size in sizes.items())
                raise GkError(f"with {given}, {node.shown_name} fails: {error}") from None
        elif isinstance(type_, TensorType):
            shape = tuple(sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in type_.shape)
            type_ = TensorType(type_.dtype, shape)
        if type_ != node.type:
            bound.put(node.id, replace(node, type=type_))
    return bound
