"""Local questions about how a node is used: for its value or only for order, read or written."""

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.read_only import ReadOnlyGraph
from gkviewer.ir.types import TOKEN, TupleType
from gkviewer.ops.operator import Kind, operator_of

VARIABLES = ("Parameter", "Input")
"""The operators whose memory a graph may write in place."""
BUNDLES = ("MakeTuple", "Depend")
"""The operators that may gather nodes only so that something can wait for them."""


def is_order_slot(graph: ReadOnlyGraph, user: Node, slot: int) -> bool:
    """Whether this input of `user` is only an ordering edge, whose value is not read."""
    if user.op == "UpdateState" or (user.op == "Depend" and slot > 0):
        return True
    return graph[user.inputs[slot]].type == TOKEN


def only_orders(graph: ReadOnlyGraph, id: int) -> bool:
    """Whether the node is used, but nothing reads its value."""
    return bool(graph.users(id)) and not value_users(graph, id, first_only=True)


def value_users(graph: ReadOnlyGraph, id: int, first_only: bool = False) -> list[Node]:
    """The users that read the node's value. A tuple or Depend counts only if it is itself read."""
    found = []
    for user in _users_by_value(graph, id):
        if user.op not in BUNDLES or _is_read(graph, user):
            found.append(user)
            if first_only:
                break
    return found


def _users_by_value(graph: ReadOnlyGraph, id: int) -> list[Node]:
    if graph[id].type == TOKEN:
        return []
    users = (graph[user] for user in sorted(graph.users(id)))
    return [user for user in users if user.op != "UpdateState" and (user.op != "Depend" or user.inputs[0] == id)]


def _is_read(graph: ReadOnlyGraph, bundle: Node) -> bool:
    pending = [bundle.id]
    seen = {bundle.id}
    while pending:
        for user in _users_by_value(graph, pending.pop()):
            if user.op not in BUNDLES:
                return True
            if user.id not in seen:
                seen.add(user.id)
                pending.append(user.id)
    return False


def final_readers(graph: Graph, id: int) -> list[Node]:
    """The nodes that read the node's memory, directly or after tuples, views and Depends have passed it on."""
    found: dict[int, Node] = {}
    pending = [id]
    seen = {id}
    while pending:
        for user in _users_by_value(graph, pending.pop()):
            if user.op == "Output" or operator_of(user).computes:
                found[user.id] = user
            elif user.id not in seen:
                seen.add(user.id)
                pending.append(user.id)
    return list(found.values())


def handed_on(graph: ReadOnlyGraph, node: Node) -> Node | None:
    """The node whose value this one merely passes along, if it is a Depend or picks from a tuple built here."""
    if node.op == "Depend":
        return graph[node.inputs[0]]
    if node.op == "TupleGetItem":
        items = graph[node.inputs[0]]
        while items.op == "Depend":
            items = graph[items.inputs[0]]
        if items.op == "MakeTuple":
            return graph[items.inputs[node.attrs["index"]]]
    return None


def variable_of(graph: ReadOnlyGraph, id: int, for_reading: bool = False) -> Node | None:
    """The parameter or input whose memory the node's value is, in MindSpore, where a Load is an alias.

    An item of a fused update is such an alias too, but only for reading: nothing may write through it.
    """
    node = graph[id]
    while node.op not in VARIABLES:
        operator = operator_of(node)
        if node.op == "Load" or operator.kind is Kind.VIEW or operator.writes == (0,):
            node = graph[node.inputs[0]]
        elif passed := handed_on(graph, node):
            node = passed
        elif for_reading and node.op == "TupleGetItem" and (slots := operator_of(graph[node.inputs[0]]).writes):
            writer = graph[node.inputs[0]]
            position = node.attrs["index"] - first_written_item(writer, len(slots))
            if position < 0:
                return None
            node = graph[writer.inputs[slots[position]]]
        else:
            return None
    return node


def first_written_item(writer: Node, writes: int) -> int:
    """Where, among a node's results, the new values of its parameters begin."""
    return len(writer.type.items) - writes if isinstance(writer.type, TupleType) else 0


def has_effect(graph: ReadOnlyGraph, node: Node) -> bool:
    operator = operator_of(node)
    if not operator.may_have_effect:
        return False
    return bool(operator.writes) or any(graph[source].type == TOKEN for source in node.inputs)


def written_by(graph: ReadOnlyGraph, node: Node) -> list[Node]:
    """The parameters that the node writes. An opaque effect may write any that it is handed directly."""
    operator = operator_of(node)
    if operator.writes:
        return [target for slot in operator.writes if (target := variable_of(graph, node.inputs[slot]))]
    if has_effect(graph, node):
        return [graph[source] for source in dict.fromkeys(node.inputs) if graph[source].op == "Parameter"]
    return []


def accesses(graph: Graph, variable: Node) -> list[Node]:
    """The nodes that load, read or write a parameter directly, or write it through an alias."""
    found: dict[int, Node] = {}
    pending = [(variable.id, True)]
    seen = {variable.id}
    while pending:
        id, direct = pending.pop()
        for user in _users_by_value(graph, id):
            passes_on = user.op in (*BUNDLES, "TupleGetItem")
            if (direct and not passes_on) or variable in written_by(graph, user):
                found[user.id] = user
            if user.id not in seen and (passes_on or variable_of(graph, user.id) == variable):
                seen.add(user.id)
                pending.append((user.id, direct and passes_on))
    return list(found.values())


def writes_to(graph: Graph, variable: Node) -> list[Node]:
    return [node for node in accesses(graph, variable) if variable in written_by(graph, node)]


def is_written(graph: Graph, variable: Node) -> bool:
    return bool(writes_to(graph, variable))


def reads_written_parameter(graph: Graph, id: int) -> bool:
    """Whether the node's value is the memory of a parameter that is written, so that it matters when it is read."""
    variable = variable_of(graph, id, for_reading=True) if graph.tokens else None
    return variable is not None and is_written(graph, variable)


def follows_state(graph: Graph, id: int) -> bool:
    """Whether the node comes after an effect or a use of a written parameter, so that waiting for it can matter."""
    pending = [id] if graph.tokens else []
    seen = {id}
    while pending:
        node = graph[pending.pop()]
        if has_effect(graph, node) or (node.op in VARIABLES and is_written(graph, node)):
            return True
        pending.extend(unseen := set(node.inputs) - seen)
        seen |= unseen
    return False
