"""The values that nodes have in a run. They are read from a copy of the graph, so no timed kernel is disturbed."""

from collections.abc import Mapping, Sequence
from functools import partial

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TOKEN, Array, TupleType
from gkviewer.runtime.inputs.feeds import Feeds
from gkviewer.runtime.interpreted import Interpreted
from gkviewer.runtime.legalize import require_runnable
from gkviewer.runtime.ranks import output_names, tensor_names
from gkviewer.runtime.run import can_interpret, executable_of


def with_outputs(graph: Graph, wanted: Mapping[str, int]) -> Graph:
    """A copy that gives these nodes' values, and so runs only what they need."""
    copy = graph.copy()
    ids = tuple(wanted.values())
    type_ = TupleType(tuple(graph[id].type for id in ids))
    copy.put(graph.output.id, graph.output.changed(inputs=ids, type=type_, attrs={"names": list(wanted)}))
    return copy


def output_producers(graph: Graph, wanted: Mapping[str, int], ranks: int) -> dict[str, int]:
    """For the key of each output in a run of `with_outputs(graph, wanted)`: the node that gives it."""
    return {f"out/{key}": id for name, id in wanted.items() for key in tensor_names(name, graph[id].type, ranks)}


def add_node(graph: Graph, op: str, inputs: Sequence[int], like: Node | None = None) -> int:
    """Adds a node with the type of `like`, or else a token, and returns its id."""
    id = graph.new_id()
    graph.put(id, Node(id, op, tuple(inputs), like.type if like else TOKEN))
    return id


def add_reading(graph: Graph, variable: Node, after: Sequence[int]) -> int:
    """A node with the value that a parameter has once the nodes `after` have run."""
    token = add_node(graph, "UpdateState", [add_node(graph, "Token", []), *after])
    return add_node(graph, "Load", [variable.id, token], variable)


def capture_values(graph: Graph, wanted: Mapping[str, int], feeds: Feeds, float64: bool = False) -> dict[str, Array]:
    """Runs the interpreter for the values of the `wanted` nodes.

    The result has the keys of `wanted`, with `.0` added for a tuple's item and `@1` for a rank.
    """
    probe = feeds.sized(with_outputs(graph, wanted))
    if not can_interpret(probe):
        require_runnable(probe)  # which names the operators
    values = executable_of(probe, feeds.by_id(probe), partial(Interpreted, float64=float64)).run()
    names = output_names(probe.output, feeds.ranks, len(values.outputs))
    return dict(zip(names, values.outputs, strict=True))
