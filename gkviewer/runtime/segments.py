"""Cutting a function into segments that can run without the host deciding anything."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from gkviewer.analysis.shape_arithmetic import shape_arithmetic
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops.dynamic import operand_count
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.runtime.rng import is_random
from gkviewer.support.errors import GkError

_KERNEL_ROUNDS = 3
_CLOSURES = ("Function", "Partial", "Switch")
EMBEDDED = ("Const", "Token")
"""Sources that are copied into each segment that uses them."""


@dataclass(eq=False)
class Segment:
    """Nodes that run as one static graph, and the control flow that the host follows after them."""

    nodes: list[Node] = field(default_factory=list)
    imports: list[int] = field(default_factory=list)
    dynamic_attrs: set[int] = field(default_factory=set)
    """The imports whose values decide sizes."""
    has_random_ops: bool = False
    """Whether it has random operators, and can run more than once."""
    exports: list[int] = field(default_factory=list)
    host_nodes: list[Node] = field(default_factory=list)
    """The calls and choices that the host makes after it."""


def _is_for_host(graph: Graph, node: Node) -> bool:
    # A slice that moves with a loop's counter would need new kernels in every iteration. To the host it is a free view.
    if node.op == "Dynamic" and node.function:
        return bool(node.attrs["op"] == "Slice")
    while node.op == "Depend":
        node = graph[node.inputs[0]]
        if node.op != "Depend":
            return node.op in _CLOSURES
    return operator_of(node).kind is Kind.CONTROL


def _dynamic_attrs(node: Node) -> tuple[int, ...]:
    return node.inputs[operand_count(node) :] if node.op == "Dynamic" else ()


def _levels(nodes: Sequence[Node], hosted: Set[int], arithmetic: Set[int]) -> dict[int, int]:
    """The segment of each node: one past that of any input that the host computes or must read.

    The `arithmetic` on sizes need not be read, since it is worked out when its segment is built.
    """
    levels: dict[int, int] = {}
    kernel_levels: dict[str | None, int] = {}
    # A kernel's nodes should share a segment, and moving one down can move others.
    for _ in range(_KERNEL_ROUNDS):
        for node in nodes:
            level = kernel_levels.get(node.kernel, 0)
            for source in node.inputs:
                if source in levels:
                    is_read = source in _dynamic_attrs(node) and (source not in arithmetic or node.id in hosted)
                    waits_for_host = is_read or (source in hosted and node.id not in hosted)
                    level = max(level, levels[source] + 1 if waits_for_host else levels[source])
            levels[node.id] = level
        for node in nodes:
            if node.kernel:
                kernel_levels[node.kernel] = max(kernel_levels.get(node.kernel, 0), levels[node.id])
    return levels


def segments_of(graph: Graph, output: Node) -> list[Segment]:
    """The segments of the function that has this Output, in the order in which they run."""
    nodes = [
        node for node in graph.order([output.id]) if operator_of(node).kind is not Kind.SOURCE and node is not output
    ]
    if outside := next((node for node in nodes if node.function != output.function), None):
        raise GkError(
            f"{output.function} uses {outside.shown_name} of another function, and only arguments are supported"
        )
    hosted = {node.id for node in nodes if _is_for_host(graph, node)}
    arithmetic = shape_arithmetic(graph, nodes)
    levels = _levels(nodes, hosted, arithmetic)
    segments: dict[int, Segment] = defaultdict(Segment)
    for node in nodes:
        segment = segments[levels[node.id]]
        if node.id in hosted:
            segment.host_nodes.append(node)
        else:
            segment.nodes.append(node)
    live = {output.id, *levels}
    for segment in segments.values():
        own = {node.id for node in segment.nodes}
        sources = (id for node in segment.nodes for id in node.inputs if id not in own and graph[id].op not in EMBEDDED)
        segment.imports = list(dict.fromkeys(sources))
        segment.dynamic_attrs = {id for node in segment.nodes for id in _dynamic_attrs(node)}
        segment.dynamic_attrs |= arithmetic.intersection(segment.imports)
        segment.has_random_ops = bool(output.function) and any(map(is_random, segment.nodes))
        segment.exports = [node.id for node in segment.nodes if (graph.users(node.id) & live) - own]
    return [segments[level] for level in sorted(segments)]
