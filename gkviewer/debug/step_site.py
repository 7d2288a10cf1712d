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
"""A kernel that a step cuts is taken whole, so that the two times tell what the cut did, unless it is this large."""


@dataclass(frozen=True)
class StepSite:
    inside: frozenset[int]
    """Each is in one of the graphs, or in both."""
    results: list[tuple[int, int]]
    """A value before, and the one that its readers get in its place."""

    @staticmethod
    def of(step: Step, before: Graph, after: Graph) -> "StepSite":
        changed = {id for id in step.edit if not _is_only_rewired(before.nodes.get(id), after.nodes.get(id))}
        inside = set[int]()
        for graph in (before, after):
            nodes = [graph[id] for id in (*step.matched, *changed) if id in graph]
            for kernel in {node.kernel for node in nodes if node.kernel}:
                members = graph.members_of(kernel)
                nodes += [graph[id] for id in members if len(members) <= _MAX_KERNEL_NODES]
            inside.update(node.id for node in nodes if node.op != "Output" and not is_ordering(graph, node))
        inside -= {id for id in inside - changed if id in before and operator_of(before[id]).kind is Kind.SOURCE}
        readers = {user for graph in (before, after) for id in inside for user in graph.users(id)}.union(step.edit)
        # A reader that is handed another type, as a Reshape may be, has a part in the change.
        while adapting := {id for id in readers - inside if _gets_another_type(id, before, after)}:
            inside |= adapting
            readers |= {user for graph in (before, after) for id in adapting for user in graph.users(id)}
        pairs = (pair for id in sorted(readers - inside) for pair in _reads(id, before, after))
        results = dict.fromkeys((old, new) for old, new in pairs if old != new or old in inside)
        return StepSite(frozenset(inside), list(results))

    def can_stand_alone(self, before: Graph, after: Graph) -> bool:
        """Not if it has to do with functions, which have values only in a call, or with the graph's own interface."""
        ids = self.inside.union(*self.results)
        outputs = [(graph.output.attrs, len(graph.output.inputs)) for graph in (before, after)]
        is_repacked = any(_is_tuple(before[old]) != _is_tuple(after[new]) for old, new in self.results)
        return (
            outputs[0] == outputs[1]
            and not is_repacked
            and not any(
                node.function != MAIN
                or node.op == "Function"
                or operator_of(node).kind is Kind.CONTROL
                or (node.op in VARIABLES and node.id in self.inside)
                for graph in (before, after)
                for node in (graph[id] for id in ids if id in graph)
            )
        )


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
    if id in before and id in after and not is_ordering(before, before[id]):
        for slot, pair in enumerate(zip(before[id].inputs, after[id].inputs, strict=False)):
            if not is_order_slot(before, before[id], slot):
                yield pair
