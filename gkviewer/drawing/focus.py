"""Choosing the nodes of a picture."""

from collections.abc import Iterable, Set
from dataclasses import dataclass

from gkviewer.drawing.subject import Subject
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TOKEN
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.ops.uses import is_order_slot, only_orders

MAX_FOCUS = 160
MAX_WHOLE = 1200
"""Graphviz takes about a second for this many, and far longer for more."""
_USERS_SHOWN = 4
_KERNEL_SHOWN = 48


@dataclass(frozen=True)
class View:
    whole: bool = False
    ordering: bool = False
    """Whether tokens, Depends and their edges are drawn."""
    around: int | None = None
    """A node that must be in the picture."""


class Visibility:
    """Which nodes get a box in the graph's present state, and what the others pass along."""

    def __init__(self, graph: Graph, view: View, forced: Set[int]) -> None:
        self.graph = graph
        self._ordering = view.ordering
        self._forced = forced

    def is_inlined(self, node: Node) -> bool:
        sits_inside = operator_of(node).kind is Kind.SOURCE and node.op not in ("Input", "Token")
        return sits_inside and node.id not in self._forced and not self._is_result(node)

    def _is_result(self, node: Node) -> bool:
        users = self.graph.users(node.id)
        return len(users) < 8 and any(self.graph[user].op == "Depend" for user in users)

    def is_hidden(self, node: Node) -> bool:
        if self._ordering or node.id in self._forced:
            return False
        if node.op == "Input":
            return bool(node.function) and not self.graph.users(node.id)
        if node.op == "Output":
            return all(self.graph[source].type == TOKEN for source in node.inputs)
        return node.op in ("UpdateState", "Token", "Depend") or (
            node.op == "MakeTuple" and only_orders(self.graph, node.id)
        )

    def has_box(self, node: Node) -> bool:
        return not self.is_inlined(node) and not self.is_hidden(node)

    def sources(self, node: Node) -> list[tuple[int, bool]]:
        """The boxes that feed a node, each with whether it only orders."""
        found = []
        for slot, id in enumerate(node.inputs):
            orders, source = is_order_slot(self.graph, node, slot), self.graph[id]
            while source.op == "Depend" and self.is_hidden(source):
                source = self.graph[source.inputs[0]]
            if self.has_box(source) and (self._ordering or not orders):
                found.append((source.id, orders))
        return found

    def targets(self, node: Node) -> list[int]:
        found, pending = [], [node.id]
        while pending:
            id = pending.pop()
            for user in (self.graph[user] for user in sorted(self.graph.users(id))):
                if self.has_box(user):
                    found.append(user.id)
                elif user.op == "Depend" and user.inputs[0] == id:
                    pending.append(user.id)
        return found


def own_boxes(graph: Graph, subject: Subject, view: View) -> set[int]:
    """Nodes that would sit inside their users or be hidden, but are the point of this picture."""
    added = [new for old, new in subject.edit.values() if new and not old]
    only_constants = all(node.op in ("Const", "MakeTuple") for node in added)
    named = {id for id in (subject.culprit, subject.reader, view.around) if id is not None and id in graph}
    return named | {node.id for node in added if only_constants and node.op == "Const"}


def core_of(subject: Subject) -> set[int]:
    changed = (id for id, (old, new) in subject.edit.items() if not old or not new or old.kernel != new.kernel)
    return {*subject.matched, *changed, *(id for id in (subject.culprit, subject.reader) if id is not None)}


def neighbourhood(visible: Visibility, core: Iterable[int]) -> list[int]:
    """The core's boxes, then those next to them."""
    graph = visible.graph
    nodes = [graph[id] for id in sorted(core) if id in graph and visible.has_box(graph[id])]
    near = [source for node in nodes for source, _ in visible.sources(node)]
    # A Load's other users are the whole forward pass, which says nothing about the match.
    near += [target for node in nodes if node.op != "Load" for target in visible.targets(node)[:_USERS_SHOWN]]
    return list(dict.fromkeys([*(node.id for node in nodes), *near]))


def rest_of_kernels(visible: Visibility, core: Iterable[int]) -> list[int]:
    """The other nodes of the kernels that the core is in, as far as they can be read at once."""
    graph = visible.graph
    found = dict.fromkeys(id for id in sorted(core) if id in graph and graph[id].kernel)
    members = [id for kernel in dict.fromkeys(graph[id].kernel for id in found) for id in graph.members_of(kernel)]
    if len(members) <= _KERNEL_SHOWN:
        return members
    pending = list(found)
    while pending and len(found) < _KERNEL_SHOWN:
        node = graph[pending.pop(0)]
        for id in (*(source for source, _ in visible.sources(node)), *visible.targets(node)):
            if id not in found and graph[id].kernel == node.kernel:
                found[id] = None
                pending.append(id)
    return [*found, *[id for id in members if id not in found][:_USERS_SHOWN]]


def nearest(visible: Visibility, start: Iterable[int], limit: int) -> list[int]:
    """Up to `limit` boxes, breadth first from `start`."""
    graph = visible.graph
    found = dict.fromkeys(start)
    ring = list(found)
    while ring and len(found) < limit:
        nodes = [graph[id] for id in ring if id in graph]
        near = (
            id for node in nodes for id in (*(source for source, _ in visible.sources(node)), *visible.targets(node))
        )
        ring = [id for id in dict.fromkeys(near) if id not in found][: limit - len(found)]
        found |= dict.fromkeys(ring)
    return list(found)
