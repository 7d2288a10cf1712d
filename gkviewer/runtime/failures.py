"""Explaining a run that failed: in which file, at which node, and whether values that nobody gave are to blame."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import UNKNOWN
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.runtime.inputs.feeds import Feeds
from gkviewer.runtime.inputs.index_ranges import index_uses
from gkviewer.runtime.inputs.value_flow import ValueFlow
from gkviewer.runtime.legalize import specialize_shapes
from gkviewer.support.errors import GkError, IllTyped, IndexOutOfRange

_MOST_NAMED = 4
_HARMLESS = ("Partial", "Switch", "Shape", "Size")
"""Of the nodes that control a run or wait for sizes, those that look nothing up."""


@contextmanager
def failing_in(graph: Graph) -> Iterator[None]:
    """Marks a failure of the block as that of this graph's file, where two files are at work."""
    try:
        yield
    except GkError as error:
        error.graph_path = error.graph_path or graph.path
        raise


@contextmanager
def explaining(graph: Graph, feeds: Feeds, interpret: Callable[[Graph], object]) -> Iterator[None]:
    """Adds the node and the remedy to a failure that comes of the values or the sizes with which the graph runs.

    `interpret` runs a part of the graph on the same values."""
    with failing_in(graph):
        try:
            yield
        except IndexOutOfRange as error:
            node = _failing_node(graph, interpret)
            place = f"{node.shown_name} fails: " if node else ""
            raise GkError(f"{place}{error}{_advice(graph, node, feeds)}") from None
        except IllTyped as error:  # a shape that only the run worked out
            raise GkError(f"{error}{_advice(graph, None, feeds)}") from None


def _failing_node(graph: Graph, interpret: Callable[[Graph], object]) -> Node | None:
    """The first whose index is out of range, or the call or loop that holds it."""
    indexing = {use.user for use in index_uses(graph)}
    suspects = [
        node
        for node in graph.order([graph.output.id])
        if node.id in indexing or (operator_of(node).kind in (Kind.CONTROL, Kind.DYNAMIC) and node.op not in _HARMLESS)
    ]

    def fails(last: int) -> bool:
        part = graph.copy()
        results = tuple(node.id for node in suspects[: last + 1])
        part.put(graph.output.id, graph.output.changed(inputs=results, type=UNKNOWN, attrs={"names": None}))
        try:
            interpret(specialize_shapes(part, {}))
        except GkError as error:
            return isinstance(error, IndexOutOfRange)
        return False

    first = bisect_left(range(len(suspects)), True, key=fails)
    return suspects[first] if first < len(suspects) else None


def _advice(graph: Graph, node: Node | None, feeds: Feeds) -> str:
    made_up = feeds.made_up
    if node:
        flow = ValueFlow(graph)
        indices = [use.indices for use in index_uses(graph) if use.user == node.id] or node.inputs
        sources = {graph[id].name for id in flow.upstream(indices, flow.computed_from)}
        made_up = [name for name in made_up if name in sources]
    advice = ""
    if made_up:
        names = ", ".join(made_up[:_MOST_NAMED]) + (" and others" if len(made_up) > _MOST_NAMED else "")
        advice += f"; the values of {names} were made up, so give real ones with --inputs or under Inputs"
    if feeds.picked_sizes:
        sizes = ", ".join(f"{symbol}={size}" for symbol, size in feeds.picked_sizes.items())
        advice += f"; the sizes {sizes} were picked, so bind them with --dim or under Inputs"
    return advice
