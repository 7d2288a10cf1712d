"""AllReduce, and the ranks that it spans."""

from collections.abc import Set
from dataclasses import replace
from functools import reduce

from gkviewer.ir.graph import Graph
from gkviewer.ops.composite import composite, converted
from gkviewer.ops.elementwise import Add, Identity, Maximum, Minimum, Mul
from gkviewer.ops.operator import Expr, Kind
from gkviewer.support.errors import GkError, IllTyped
from gkviewer.support.text import no_such

MAX_RANKS = 1024
_COMBINERS = {"sum": Add, "max": Maximum, "min": Minimum, "prod": Mul}


@composite("AllReduce", Kind.LIBRARY, deterministic=False)
def AllReduce(x: Expr, *others: Expr, op: str = "sum", ranks: int | None = None) -> Expr:
    """`others` are the other ranks' values, which a run adds. With none, the reduction is x itself."""
    if ranks is not None and not (isinstance(ranks, int) and 1 <= ranks <= MAX_RANKS):
        raise IllTyped(f"can span 1 to {MAX_RANKS:,} ranks, not {ranks!r}")
    if not others:
        return Identity(x)
    if op not in _COMBINERS:
        raise IllTyped(f"can combine by {', '.join(_COMBINERS)}, not by {op!r}")
    return converted(reduce(_COMBINERS[op], others, converted(x, x.dtype.widened)), x.dtype)


def ranks_of(graph: Graph) -> int:
    return max((node.attrs["ranks"] or 1 for node in graph.nodes.values() if node.op == "AllReduce"), default=1)


def with_ranks(graph: Graph, ranks: int | None, replicated: Set[str] = frozenset()) -> Graph:
    """`graph`, or a copy in which each AllReduce spans `ranks`, and these inputs are marked as equal on all."""
    if ranks is None and not replicated:
        return graph
    if ranks is not None and not (isinstance(ranks, int) and 1 <= ranks <= MAX_RANKS):
        raise GkError(f"there can be 1 to {MAX_RANKS:,} ranks, not {ranks!r}")
    inputs = graph.of_op("Input")
    names = {str(node.attrs["position"]): node for node in inputs} | {node.name: node for node in inputs}
    marked = graph.copy()
    for name in sorted(replicated - {node.name for node in graph.of_op("Parameter")}):
        if name not in names:
            raise GkError(no_such("input", name, [node.name for node in inputs]))
        marked.put(names[name].id, replace(names[name], attrs={**names[name].attrs, "replicated": True}))
    for node in graph:
        if node.op == "AllReduce" and ranks:
            marked.put(node.id, replace(node, attrs={**node.attrs, "ranks": ranks}))
    return marked
