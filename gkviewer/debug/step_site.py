"""Where a step is, in the two graphs around it: the nodes that it works on, and the values that leave them."""

from collections.abc import Iterator
from dataclasses import dataclass

from gkviewer.analysis.uses import VARIABLES, is_order_slot, only_orders
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import TOKEN, TupleType
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.trace.trace import Step

_MAX_KERNEL_NODES = 400
"""A kernel that a step touches is taken whole, so that timing shows what the step did to it, unless it is larger."""


@dataclass(frozen=True)
class StepSite:
    """The part of the graph to cut out in order to run one step by itself."""

    inside: frozenset[int]
    """The ids of its nodes. Each is in the graph before the step, the one after it, or both."""
    results: list[tuple[int, int]]
    """Each value that is read outside it, with the one that its readers get after the step."""

    @staticmethod
    def of(step: Step, before: Graph, after: Graph) -> "StepSite":
        inside = _touched_nodes(step, before, after)
        readers = {user for graph in (before, after) for id in inside for user in graph.users(id)}.union(step.edit)
        # A reader that is handed another type, as a Reshape may be, has a part in the change.
        while adapting := {id for id in readers - inside if _gets_another_type(id, before, after)}:
            inside |= adapting
            readers |= {user for graph in (before, after) for id in adapting for user in graph.users(id)}
        pairs = (pair for id in sorted(readers - inside) for pair in _reads(id, before, after))
        results = dict.fromkeys((old, new) for old, new in pairs if old != new or old in inside)
        return StepSite(frozenset(inside), list(results))

    def can_stand_alone(self, before: Graph, after: Graph) -> bool:
        """Whether it can run as a graph of its own.

        It cannot if it changes the graph's interface, or involves a function, whose nodes have values only in a call.
        """
        if before.output.attrs != after.output.attrs or len(before.output.inputs) != len(after.output.inputs):
            return False
        if any(_is_tuple(before[old]) != _is_tuple(after[new]) for old, new in self.results):
            return False
        ids = self.inside.union(*self.results)
        nodes = [graph[id] for graph in (before, after) for id in ids if id in graph]
        if any(node.op in VARIABLES and node.id in self.inside for node in nodes):
            return False
        return not any(
            node.function != MAIN or node.op == "Function" or operator_of(node).kind is Kind.CONTROL for node in nodes
        )


def _touched_nodes(step: Step, before: Graph, after: Graph) -> set[int]:
    """What the step matched or changed, with the rest of their kernels. Untouched inputs and constants stay outside."""
    changed = {id for id in step.edit if not _is_only_rewired(before.nodes.get(id), after.nodes.get(id))}
    touched = set[int]()
    for graph in (before, after):
        nodes = [graph[id] for id in (*step.matched, *changed) if id in graph]
        for kernel in {node.kernel for node in nodes if node.kernel}:
            members = graph.members_of(kernel)
            if len(members) <= _MAX_KERNEL_NODES:
                nodes += [graph[id] for id in members]
        touched.update(node.id for node in nodes if node.op != "Output" and not is_ordering(graph, node))
    return touched - {id for id in touched - changed if id in before and operator_of(before[id]).kind is Kind.SOURCE}


def is_ordering(graph: Graph, node: Node) -> bool:
    return node.type == TOKEN or (node.op in ("MakeTuple", "Depend") and only_orders(graph, node.id))


def _is_only_rewired(old: Node | None, new: Node | None) -> bool:
    if not (old and new):
        return False
    is_same_op = (old.op, old.attrs, old.kernel, old.launch) == (new.op, new.attrs, new.kernel, new.launch)
    return is_same_op and (len(old.inputs) == len(new.inputs) or old.op == "Depend")


def _is_tuple(node: Node) -> bool:
    return isinstance(node.type, TupleType)


def _gets_another_type(id: int, before: Graph, after: Graph) -> bool:
    is_changed = any(before[old].type != after[new].type for old, new in _reads(id, before, after))
    return is_changed and before[id].op != "Output"


def _reads(id: int, before: Graph, after: Graph) -> Iterator[tuple[int, int]]:
    """The values that a node reads before the step, each with the one that it reads after."""
    if id in before and id in after and not is_ordering(before, before[id]):
        for slot, pair in enumerate(zip(before[id].inputs, after[id].inputs, strict=False)):
            if not is_order_slot(before, before[id], slot):
                yield pair
