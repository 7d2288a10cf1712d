"""Replacing a composite operator with its primitives, as one kernel."""

from gkviewer.analysis.uses import BUNDLES, follows_state, is_order_slot, only_orders
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Expr, Kind, Ref, operator_of, subexpressions
from gkviewer.ops.structure import Depend, MakeTuple
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.replace import lost_waits


def is_sealed(kernel: str | None) -> bool:
    """Whether the kernel is the expansion of an operator that must stay as it is."""
    operator = OPERATORS.get((kernel or "").rpartition("_")[0])
    return operator is not None and operator.sealed


def expand(editor: Editor, node: Node) -> None:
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
    for_value, for_order = editor.build([value, done], node, _labels(graph, node, value))
    editor.retire([node.id])
    for user in (graph[id] for id in sorted(graph.users(node.id))):
        bundle = user.op in BUNDLES and only_orders(graph, user.id)
        inputs = [
            source if source != node.id else for_order if bundle or is_order_slot(graph, user, slot) else for_value
            for slot, source in enumerate(user.inputs)
        ]
        editor.rewire(user.id, inputs)
    editor.unpack(for_value)


def _labels(graph: Graph, node: Node, result: Expr) -> dict[Expr, str]:
    """One kernel; or, around library operators, one for each stretch between them."""
    depths: dict[Expr, int] = {}
    for expr in subexpressions([result]):
        depths[expr] = max(
            (depths[arg] + (OPERATORS[arg.op].kind is Kind.LIBRARY and bool(arg.args)) for arg in expr.args), default=0
        )
    label = (
        graph.new_kernel(node.op, node.id)
        if node.kernel is None or operator_of(node).kind is Kind.LIBRARY
        else node.kernel
    )
    fusable = (expr for expr in depths if OPERATORS[expr.op].kind is not Kind.LIBRARY)
    return {expr: f"{label}.{depths[expr]}" if depths[expr] else label for expr in fusable}


def _still_waiting(graph: Graph, node: Node, result: Expr | tuple[Expr, ...]) -> Expr | tuple[Expr, ...]:
    """Each result came after all of the node's reads, and must do so still where a parameter's order rests on it."""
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
