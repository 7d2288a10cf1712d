"""Running the part of a graph that leads to one value, from values that are already known."""

from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cached_property, partial

from gkviewer.analysis.interpreter import Watch
from gkviewer.ir.graph import Graph, post_order
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import Array, TensorType, TupleType, as_tensor
from gkviewer.runtime.failures import failing_in
from gkviewer.runtime.interpreted import Interpreted
from gkviewer.runtime.legalize import is_static, specialize_shapes
from gkviewer.runtime.run import executable_of


class Part:
    """The nodes between some known values and one result. It runs on the interpreter."""

    def __init__(self, graph: Graph, stored: Mapping[int, Array], result: int, known: Container[int]) -> None:
        """`stored` has the graph's inputs and parameters. The search upwards from `result` stops at `known`."""
        self._graph = graph
        self._stored = stored
        self.result = graph[result]
        reached = post_order([result], lambda id: () if id != result and id in known else graph[id].inputs)
        self.reads = [id for id in reached if id != result and id in known]
        """The known values that it needs."""
        self.nodes = [graph[id] for id in reached if id == result or id not in known]
        """In run order."""
        self._graphs: dict[tuple[tuple[int, ...], ...], Graph] = {}
        """By the shapes of `reads`, which may depend on the values."""

    @cached_property
    def inner_nodes(self) -> list[Node]:
        """Those in the bodies of its branches, loops and calls, at any depth."""
        return list(_in_bodies(self._graph, self.nodes, set()))

    def run(self, operands: Mapping[int, Array], watch: Watch | None = None) -> Array:
        """From an array for each of `reads`. A float may be wider than its node's dtype, and is then not rounded."""
        shapes = tuple(operands[id].shape for id in self.reads)
        if shapes not in self._graphs:
            self._graphs[shapes] = self._as_graph(shapes)
        graph = self._graphs[shapes]
        stored = {id: array for id, array in self._stored.items() if id in graph} | dict(operands)
        with failing_in(self._graph):
            (value,) = executable_of(graph, stored, partial(Interpreted, watch=watch)).run().outputs
        return value

    def _as_graph(self, shapes: tuple[tuple[int, ...], ...]) -> Graph:
        whole = self._graph
        part = Graph(self.nodes, whole.format, whole.path)
        first_position = 1 + max((node.attrs["position"] for node in self.nodes if node.op == "Input"), default=-1)
        for position, (id, shape) in enumerate(zip(self.reads, shapes, strict=True), first_position):
            type_ = TensorType(as_tensor(whole[id].type).dtype, shape)
            part.put(id, Node(id, "Input", (), type_, {"position": position}, whole[id].name))
        if any(node.op == "Function" for node in self.nodes):
            _add_functions(part, whole)
        output = whole.output.id
        part.put(output, Node(output, "Output", (self.result.id,), TupleType((self.result.type,)), {"names": None}))
        return part if is_static(part) else specialize_shapes(part, {})


def _in_bodies(graph: Graph, nodes: Iterable[Node], seen: set[str]) -> Iterator[Node]:
    """The nodes of the functions that `nodes` refer to, except those that are in `seen`."""
    for node in nodes:
        if node.op == "Function" and (function := node.attrs["target"]) not in seen:
            seen.add(function)
            body = graph.body(function)
            yield from body
            yield from _in_bodies(graph, body, seen)


def _add_functions(part: Graph, whole: Graph) -> None:
    """Adds the bodies of all functions, with what they use of the main one."""
    bodies = [node.id for node in whole if node.function != MAIN]
    for id in post_order(bodies, lambda id: () if id in part else whole[id].inputs):
        if id not in part:
            part.put(id, whole[id])
