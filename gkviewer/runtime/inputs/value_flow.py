"""Following values back to where they come from, to learn what the inputs of a graph are used for."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops.operator import Kind, operator_of


class ValueFlow:
    """Follows values backwards through operators and calls, for the analyses that decide how to generate inputs."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._passed = _passed_by_calls(graph)

    def through_calls(self, node: Node) -> Sequence[int]:
        """For a function's input, the arguments that it is given; for a call, what the function returns."""
        return self._passed.get(node.id, ())

    def copied_from(self, node: Node) -> Sequence[int]:
        """The values whose elements may appear unchanged in the node's result."""
        operator = operator_of(node)
        if operator.copied_inputs:
            return node.inputs[operator.copied_inputs]
        if operator.kind in (Kind.VIEW, Kind.DATA_MOVEMENT):
            return node.inputs[:1]
        return self.through_calls(node)

    def computed_from(self, node: Node) -> Sequence[int]:
        """The values whose elements have any bearing on the node's."""
        if node.op in ("Shape", "Size"):
            return ()
        return self.through_calls(node) or node.inputs

    def upstream(self, ids: Iterable[int], sources_of: Callable[[Node], Iterable[int]]) -> set[int]:
        """These values, and all that `sources_of` leads back to from them."""
        pending = list(ids)
        seen: set[int] = set()
        while pending:
            id = pending.pop()
            if id not in seen:
                seen.add(id)
                pending.extend(sources_of(self.graph[id]))
        return seen


def uniform_value(node: Node) -> float | None:
    """The one value that fills a constant. It is None for any other node."""
    value: float | None = node.attrs["value"].uniform if node.op == "Const" else None
    return value


def _passed_by_calls(graph: Graph) -> dict[int, list[int]]:
    passed: dict[int, list[int]] = defaultdict(list)
    closures: dict[int, set[tuple[str, int]]] = defaultdict(set)  # functions, and how many arguments they have so far
    ends = {(n.function, n.attrs.get("position")): n for n in graph.nodes.values() if n.op in ("Input", "Output")}
    for node in graph.order():
        if node.op == "Function":
            closures[node.id] = {(node.attrs["target"], 0)}
        elif node.op == "Switch":
            closures[node.id] = closures[node.inputs[1]] | closures[node.inputs[2]]
        if node.op not in ("Call", "Partial"):
            continue
        for function, bound in closures[node.inputs[0]]:
            for position, argument in enumerate(node.inputs[1:], bound):
                if (function, position) in ends:
                    passed[ends[function, position].id].append(argument)
            if node.op == "Partial":
                closures[node.id].add((function, bound + len(node.inputs) - 1))
            elif (function, None) in ends:
                passed[node.id] += ends[function, None].inputs
    return passed
