"""Replacing a composite operator with its primitives, as one kernel."""

from gkviewer.analysis.uses import BUNDLES, follows_state, is_order_slot, only_orders
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Expr, Kind, Ref, operator_of, subexpressions
from gkviewer.ops.structure import Depend, MakeTuple
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.replace import lost_waits
from gkviewer.support.errors import IllTyped


def expand(editor: Editor, node: Node) -> None:
    """Replaces a composite node with its expansion, keeping the order of reads and writes around it."""
    graph = editor.graph
    operator = operator_of(node)
    assert operator.expand is not None
    result = operator.expand(*(Ref(graph[source]) for source in node.inputs), **node.attrs)
    if not operator.writes:
        result = _still_waiting(graph, node, result)
    done = value = MakeTuple(*result) if isinstance(result, tuple) else result
    if operator.writes and isinstance(result, tuple):
        # Readers get the values that were written, not aliases, and wait for all the writes.
        value = MakeTuple(*(Depend(_unaliased(item), done) for item in result))
    sealed_op = operator.name if operator.sealed and node.kernel is None else node.sealed_op
    for_value, for_order = editor.build([value, done], node, _labels(graph, node, value), sealed_op=sealed_op)
    editor.retire([node.id])
    for user in (graph[id] for id in sorted(graph.users(node.id))):
        is_ordering_tuple = user.op in BUNDLES and only_orders(graph, user.id)
        inputs = list(user.inputs)
        for slot, source in enumerate(user.inputs):
            if source == node.id:
                inputs[slot] = for_order if is_ordering_tuple or is_order_slot(graph, user, slot) else for_value
        editor.rewire(user.id, inputs)
    editor.unpack(for_value)


def _labels(graph: Graph, node: Node, result: Expr) -> dict[Expr, str]:
    """The kernel label of each part of an expansion: one for all, or one for each region between library operators."""
    parts = subexpressions([result])
    calls = set(filter(_calls_library, parts))
    depths: dict[Expr, int] = {}  # the most library calls on a path to each part
    for expr in parts:
        depths[expr] = max((depths[arg] + int(arg in calls) for arg in expr.args), default=0)
    label = node.kernel
    if label is None or operator_of(node).kind is Kind.LIBRARY:
        label = graph.new_kernel(node.op, node.id)
    fusable = (expr for expr in parts if expr not in calls)
    labels = {expr: f"{label}.{depths[expr]}" if depths[expr] else label for expr in fusable}
    if operator_of(node).kind is Kind.LIBRARY and node.kernel and len(graph.members_of(node.kernel)) > 1:
        # Its last part stays with its epilogue, so that the two can be one kernel.
        labels |= {expr: node.kernel for expr in labels if depths[expr] == depths[result]}
    return labels


def _calls_library(expr: Expr) -> bool:
    """Whether it is a library operator, or a composite that has one inside."""
    operator = OPERATORS[expr.op]
    if isinstance(expr, Ref) or operator.kind is Kind.LIBRARY or operator.expand is None:
        return operator.kind is Kind.LIBRARY and not isinstance(expr, Ref)
    try:
        result = operator.expand(*(Expr("Input", type=arg.type) for arg in expr.args), **expr.attrs)
    except IllTyped:
        return True  # it waits for sizes, and may
    return any(map(_calls_library, subexpressions(result if isinstance(result, tuple) else [result])))


def _still_waiting(graph: Graph, node: Node, result: Expr | tuple[Expr, ...]) -> Expr | tuple[Expr, ...]:
    """Adds a Depend to each result that would otherwise no longer come after one of the node's parameter reads.

    As one node, it finished every read before any result was used, and a later write may rely on that order.
    """
    items = result if isinstance(result, tuple) else (result,)
    parts = subexpressions(items)
    reused = {part.node.id for part in parts if isinstance(part, Ref)}
    lost = [Ref(graph[id]) for id in lost_waits(graph, {node.id}, reused)]

    def reads_state(part: Expr) -> bool:
        sources = [_behind_views(arg) for arg in part.args if OPERATORS[part.op].computes]
        return any(isinstance(source, Ref) and follows_state(graph, source.node.id) for source in sources)

    def waiting(item: Expr) -> Expr:
        own = set(subexpressions([item]))
        waits = [*lost, *(part for part in parts if part not in own and reads_state(part))]
        return Depend(item, *waits) if waits else item

    return tuple(map(waiting, items)) if isinstance(result, tuple) else waiting(result)


def _behind_views(expr: Expr) -> Expr:
    while expr.args and (expr.op == "Load" or OPERATORS[expr.op].kind is Kind.VIEW):
        expr = expr.args[0]
    return expr


def _unaliased(item: Expr) -> Expr:
    return item.args[1] if item.op == "Assign" and item.args[1].type == item.type else item
