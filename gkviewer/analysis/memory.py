"""How much memory the interpreter would take, worked out before it takes any."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gkviewer.analysis.dataflow import leaf_types
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType, Type
from gkviewer.ops.operator import OPERATORS, Expr, Kind, Ref, operator_of, subexpressions


def bytes_of(type_: Type, float64: bool = False) -> int:
    """Sizes that are not known count for nothing."""
    tensors = (leaf for leaf in leaf_types(type_) if isinstance(leaf, TensorType) and leaf.is_static)
    return sum(leaf.size * 8 if float64 and leaf.dtype.is_float else leaf.nbytes for leaf in tensors)


def _types_within(expr: Expr) -> Iterator[Type]:
    """The types of an operator's inputs, its results, and all that its expansion makes on the way."""
    yield from (leaf for part in (expr, *expr.args) for leaf in leaf_types(part.type))
    if expand := OPERATORS[expr.op].expand:
        result = expand(*expr.args, **expr.attrs)
        for part in subexpressions(result if isinstance(result, tuple) else [result]):
            if not isinstance(part, Ref):
                yield from _types_within(part)


def largest_tensor(node: Node, inputs: Sequence[Node], float64: bool = False) -> int:
    """The bytes of the largest tensor that computing the node reads or makes."""
    whole = Expr(node.op, tuple(map(Ref, inputs)), node.type, node.attrs)
    return max((bytes_of(type_, float64) for type_ in _types_within(whole)), default=0)


def peak_bytes(graph: Graph, float64: bool = False) -> int:
    """The most memory in use at once, for a static graph whose every value is dropped after its last use."""
    nodes = graph.order([graph.output.id])
    uses = Counter(source for node in nodes for source in node.inputs)
    sizes = {n.id: bytes_of(n.type, float64) for n in nodes if operator_of(n).computes or not n.inputs}
    held = peak = sum(sizes[node.id] for node in nodes if operator_of(node).kind is Kind.SOURCE)
    for node in (node for node in nodes if operator_of(node).computes):
        held += sizes[node.id]
        inputs = [graph[source] for source in node.inputs]
        peak = max(peak, held + (largest_tensor(node, inputs, float64) if operator_of(node).expand else 0))
        for source in (source for source in _released(graph, inputs, uses) if operator_of(source).computes):
            held -= sizes[source.id]
    return peak


def _released(graph: Graph, used: list[Node], uses: Counter[int]) -> Iterator[Node]:
    """Counts one use of each. Yields the nodes that this was the last use of, through views too."""
    while used:
        node = used.pop()
        uses[node.id] -= 1
        if not uses[node.id]:
            yield node
            if not operator_of(node).computes:
                used += [graph[source] for source in node.inputs]
