"""Making one hunk's part of an edit, so that the graph is whole afterwards."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from gkviewer.graph_diff.hunks import Hunk, OperandSlot, is_shared, results_of
from gkviewer.graph_diff.signatures import result_type
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Edit, Node


def put(graph: Graph, edit: Edit, id: int, new: Node | None) -> None:
    """Changes the graph, and notes that in `edit`."""
    edit[id] = edit[id][0] if id in edit else graph.nodes.get(id), new
    graph.apply({id: (None, new)})


def apply_hunk(graph: Graph, output: int, hunk: Hunk, whole: Edit) -> Edit:
    """Applies one hunk of the `whole` edit to the graph, and returns what that changed.

    A node may have thousands of operands and change by one at each step, so only the changed ones are looked at.
    """
    new_nodes = {id: whole[id][1] for id in hunk.nodes}
    needed = [source for new in new_nodes.values() if new for source in new.inputs]
    dropped = [source for id in hunk.nodes if id in graph for source in graph[id].inputs]
    for id in hunk.regrouped:
        final = whole[id][1] or graph[id]
        new_nodes[id] = graph[id].changed(kernel=final.kernel, launch=final.launch, sealed_op=final.sealed_op)
    slots: dict[int, list[OperandSlot]] = defaultdict(list)
    for slot in hunk.slots:
        slots[slot.reader].append(slot)
        if slot.new is not None:
            needed.append(slot.new)
        if slot.old is not None:
            dropped.append(slot.old)
    new_nodes |= {id: _rewired(new_nodes.get(id) or graph[id], own) for id, own in slots.items()}
    old_types = [None if slot.old is None else graph[slot.old].type for slot in slots[output]]
    edit: Edit = {}
    for id, new in ({id: whole[id][1] for id in needed if id not in graph} | new_nodes).items():
        put(graph, edit, id, new)
    drop_unread(graph, edit, dropped, whole)
    new_types = [None if slot.new is None else graph[slot.new].type for slot in slots[output]]
    retyped = (id for id, (old, new) in edit.items() if old and new and old.type != new.type)
    if old_types != new_types or any(output in graph.users(id) for id in retyped):
        put(graph, edit, output, graph[output].changed(type=result_type(graph, graph[output].inputs)))
    return edit


def drop_unread(graph: Graph, edit: Edit, ids: Iterable[int], whole: Edit) -> None:
    """Those constants, inputs and parameters that are to go, once their last reader has."""
    for id in ids:
        if id in whole and id in graph and whole[id][1] is None and is_shared(graph[id]) and not graph.users(id):
            put(graph, edit, id, None)


def _rewired(node: Node, slots: Sequence[OperandSlot]) -> Node:
    operands = results_of(node)
    operands.update({slot.place: slot.new for slot in slots if slot.new is not None})
    for slot in slots:
        if slot.new is None:
            del operands[slot.place]
    if node.attrs.get("names") is not None and any(None in (slot.old, slot.new) for slot in slots):
        node = node.changed(attrs={**node.attrs, "names": tuple(map(str, operands))})
    return node.changed(inputs=tuple(operands.values()))
