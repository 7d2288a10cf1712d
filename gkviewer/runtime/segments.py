"""Cutting a function into segments that can run without the host deciding anything."""

from collections import defaultdict
from dataclasses import dataclass, field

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
    nodes: list[Node] = field(default_factory=list)
    imports: list[int] = field(default_factory=list)
    settings: set[int] = field(default_factory=set)
    """The imports whose values decide sizes."""
    draws: bool = False
    """Whether it has random operators, and can run more than once."""
    exports: list[int] = field(default_factory=list)
    then: list[Node] = field(default_factory=list)
    """The calls and choices that the host makes after it."""


def _is_for_host(graph: Graph, node: Node) -> bool:
    # A slice that moves with a loop's counter would need new kernels on every turn. To the host it is a free view.
    if node.op == "Dynamic" and node.function:
        return bool(node.attrs["op"] == "Slice")
    while node.op == "Depend":
        node = graph[node.inputs[0]]
        if node.op != "Depend":
            return node.op in _CLOSURES
    return operator_of(node).kind is Kind.CONTROL


def _settings(node: Node) -> tuple[int, ...]:
    return node.inputs[operand_count(node) :] if node.op == "Dynamic" else ()


def segments_of(graph: Graph, output: Node) -> list[Segment]:
    nodes = [
        node for node in graph.order([output.id]) if operator_of(node).kind is not Kind.SOURCE and node is not output
    ]
    for node in (node for node in nodes if node.function != output.function):
        raise GkError(f"{output.function} uses {node.shown_name} of another function, and only arguments are supported")
    hosted = {node.id for node in nodes if _is_for_host(graph, node)}
    levels: dict[int, int] = {}
    kernel_levels: dict[str | None, int] = {}
    # A kernel's nodes should share a segment, and moving one down can move others.
    for _ in range(_KERNEL_ROUNDS):
        for node in nodes:
            waits = () if node.id in hosted else hosted
            after = (levels[id] + (id in waits or id in _settings(node)) for id in node.inputs if id in levels)
            levels[node.id] = max(kernel_levels.get(node.kernel, 0), *after, 0)
        for node in (node for node in nodes if node.kernel):
            kernel_levels[node.kernel] = max(kernel_levels.get(node.kernel, 0), levels[node.id])
    segments: dict[int, Segment] = defaultdict(Segment)
    for node in nodes:
        (segments[levels[node.id]].then if node.id in hosted else segments[levels[node.id]].nodes).append(node)
    live = {output.id, *levels}
    for segment in segments.values():
        own = {node.id for node in segment.nodes}
        sources = (id for node in segment.nodes for id in node.inputs if id not in own and graph[id].op not in EMBEDDED)
        segment.imports = list(dict.fromkeys(sources))
        segment.settings = {id for node in segment.nodes for id in _settings(node)}
        segment.draws = bool(output.function) and any(map(is_random, segment.nodes))
        segment.exports = [node.id for node in segment.nodes if (graph.users(node.id) & live) - own]
    return [segments[level] for level in sorted(segments)]
