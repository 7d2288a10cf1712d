"""A subgraph takes outer values in the order that its file first mentions them, and that order is no change."""

from collections import Counter

from gkviewer.graph_diff.mapping import NodeMapping
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node


def with_captures_ordered(pairs: NodeMapping) -> Graph | None:
    """A copy of b whose functions take their outer values in a's order. None if they all do already."""
    b = pairs.b.graph
    reordered = dict[int, Node]()
    uses = Counter(target for id in pairs.b.value if (target := pairs.b.callee(id)) for _ in b.users(id))
    for x, y in pairs.to_b.items():
        ours = pairs.a.nodes[x]
        theirs = b.nodes[y]
        function = pairs.b.callee(theirs.inputs[0]) if ours.op == theirs.op == "Partial" else None
        if not function or uses[function] > 1:
            continue
        wanted = [pairs.to_b.get(source, -1) for source in ours.inputs[1:]]
        bound = list(theirs.inputs[1:])
        if wanted != bound and sorted(wanted) == sorted(set(bound)) and len(wanted) == len(bound):
            positions = {source: position for position, source in enumerate(wanted)}
            reordered[y] = theirs.changed(inputs=(theirs.inputs[0], *wanted))
            for node in b.of_op("Input", function):
                if (old := node.attrs["position"]) < len(bound):
                    reordered[node.id] = node.changed(attrs={**node.attrs, "position": positions[bound[old]]})
    return Graph((b.nodes | reordered).values(), b.format, b.path, b.file_ops) if reordered else None
