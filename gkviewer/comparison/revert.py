"""Taking one step out of a trace while keeping those after it, to see whether the results depend on it."""

from gkviewer.analysis.bind_dims import retyped
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.trace.trace import Trace


def without_step(trace: Trace, number: int, end: int) -> Graph:
    """The graph at step `end`, with what step `number` did taken back. It raises if the types then do not fit."""
    graph = trace.graph_at(end)
    edit = trace.steps[number - 1].edit
    restored = {id: _reverted(old, new, graph.nodes.get(id)) for id, (old, new) in edit.items() if old}
    nodes = graph.nodes | restored
    # Later steps may have dropped what only the old nodes read.
    earlier = trace.graph_at(number - 1)
    pending = list(restored.values())
    while pending:
        for id in pending.pop().inputs:
            if id not in nodes:
                nodes[id] = earlier[id]
                pending.append(earlier[id])
    undone = Graph(nodes.values(), graph.format, graph.path)
    added = {id for id, (old, _) in edit.items() if old is None}
    for node in reversed(list(undone.order())):
        if node.id in added and node.op not in ("Input", "Output") and not undone.users(node.id):
            undone.put(node.id, None)
    return retyped(undone, {})[0]


def _reverted(old: Node, new: Node | None, latest: Node | None) -> Node:
    """The old node, but still reading what later steps have made it read."""
    if new is None or latest is None or not len(old.inputs) == len(new.inputs) == len(latest.inputs):
        return old
    slots = zip(old.inputs, new.inputs, latest.inputs, strict=True)
    inputs = tuple(was if now == became else now for was, became, now in slots)
    is_only_rewired = (old.op, old.attrs) == (new.op, new.attrs)
    return (latest if is_only_rewired else old).changed(inputs=inputs)
