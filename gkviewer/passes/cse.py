"""Common subexpression elimination."""

from collections.abc import Hashable, Set

from gkviewer.analysis.uses import VARIABLES, is_written, variable_of
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops.operator import Kind, operator_of, underlying_operator
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.match_result import subject_of
from gkviewer.rewrite.rules import describe_rule

MERGE = describe_rule("merge-duplicate", "The same operator on the same inputs → the earlier one", "exact")


def _is_mergeable(graph: Graph, node: Node) -> bool:
    operator = underlying_operator(node)
    if node.op in ("Load", "TupleGetItem"):
        return True
    if not (operator.can_join_kernel or operator.kind is Kind.DYNAMIC) or operator.writes or not operator.deterministic:
        return False
    # What a parameter holds when it is read with no Load depends on when that is.
    unloaded = (graph[source] for source in node.inputs if graph[source].op in (*VARIABLES, "Depend"))
    return not any((variable := variable_of(graph, source.id)) and is_written(graph, variable) for source in unloaded)


def _signature(graph: Graph, node: Node) -> Hashable:
    inputs = [graph[source].attrs["value"] if graph[source].op == "Const" else source for source in node.inputs]
    operands = frozenset(inputs) if operator_of(node).commutative else tuple(inputs)
    return node.op, node.function, node.kernel, operands, repr(sorted(node.attrs.items()))


def merge_duplicates(driver: Driver, spared: Set[int] = frozenset()) -> None:
    graph = driver.graph
    first: dict[Hashable, int] = {}
    for id in [node.id for node in graph.order() if node.id not in spared]:
        node = graph.nodes.get(id)
        if node is None or operator_of(node).kind is Kind.SOURCE or not graph.users(id):
            continue
        signature = _signature(graph, node)
        kept = first.setdefault(signature, id)
        if kept not in graph:
            first[signature] = id
        elif kept != id and _is_mergeable(graph, node):
            with driver.step(MERGE, subject_of(graph, node), [kept, id], {"kept": kept, "duplicate": id}) as editor:
                editor.merge(id, into=kept)


PASS = Pass("cse", "Computes each value once.", merge_duplicates, (MERGE,))
