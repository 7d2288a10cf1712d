"""Finding the nodes that only do arithmetic on sizes. That is the host's work, and never a kernel's."""

from collections.abc import Iterable

from gkviewer.analysis.shape_inference import is_small
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops.operator import Kind, underlying_operator

_MEASURES = ("Shape", "Size")


def shape_arithmetic(graph: Graph, ordered: Iterable[Node] | None = None) -> set[int]:
    """The small values that follow from shapes and constants alone. `ordered` may save sorting the graph again."""
    found: set[int] = set()
    if not any(node.op in _MEASURES for node in graph.nodes.values()):
        return found
    for node in graph.order() if ordered is None else ordered:
        if node.op in _MEASURES:
            found.add(node.id)
        elif not found.isdisjoint(node.inputs) and _is_light(node):
            others = (graph[id] for id in node.inputs if id not in found)
            if all(other.op == "Const" and is_small(other.type) for other in others):
                found.add(node.id)
    return found


def _is_light(node: Node) -> bool:
    operator = underlying_operator(node)
    is_pure = operator.can_join_kernel and operator.deterministic and not operator.writes
    return is_pure and operator.kind is not Kind.LIBRARY and is_small(node.type)
