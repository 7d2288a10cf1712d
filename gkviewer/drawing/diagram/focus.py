"""Choosing the nodes of a picture. To stay fast, nothing here walks all of a node's users or a kernel's members."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Set
from itertools import islice

from gkviewer.analysis.uses import is_order_slot
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.hierarchy.group_tree import GroupTree, is_drawn_inline
from gkviewer.drawing.subject import Subject
from gkviewer.ir.node import Node
from gkviewer.ir.types import TOKEN
from gkviewer.trace.history import Snapshot

MAX_FOCUS = 120
"""Boxes, in the picture of one step or of a cone."""
MAX_WHOLE = 1200
"""Boxes, in a picture with no groups. Graphviz takes about a second for this many, and far longer for more."""
MANY_INPUTS = 48
_USERS_SHOWN = 4
_SOURCES_SHOWN = 12
_KERNEL_SHOWN = 48


class Visibility:
    """Decides which nodes of one step get a box, and finds the edges between those boxes.

    Constants and parameters are drawn inside their users. Ordering nodes are hidden unless the view asks for them, and
    an edge then passes through a hidden Depend.
    """

    def __init__(self, graph: Snapshot, group_tree: GroupTree, view: View, forced: Set[int]) -> None:
        self.graph = graph
        self._ordering_nodes = group_tree.ordering_nodes
        self._ordering = view.ordering
        self._forced = forced
        self._has_box: dict[int, bool] = {}

    def is_inlined(self, node: Node) -> bool:
        return is_drawn_inline(node) and not self.has_box(node)

    def has_box(self, node: Node) -> bool:
        if node.id not in self._has_box:
            self._has_box[node.id] = node.id in self._forced or self._needs_box(node)
        return self._has_box[node.id]

    def _needs_box(self, node: Node) -> bool:
        graph = self.graph
        if is_drawn_inline(node):  # a result, where a Depend hands it on
            users = graph.history.ever_users.get(node.id, ())
            return len(users) < 8 and any(user.op == "Depend" for user in graph.each_user(node.id))
        if self._ordering:
            return True
        if node.op == "Input":
            return not node.function or any(graph.each_user(node.id))
        if node.op == "Output":
            return any(graph[source].type != TOKEN for source in node.inputs)
        return node.id not in self._ordering_nodes

    def sources(self, node: Node, among: Set[int] | None = None) -> Iterator[tuple[int, bool]]:
        """The boxes that feed a node, each with whether it only orders. Of very many, `among` says which matter."""
        slots: Iterable[tuple[int, int]] = enumerate(node.inputs)
        if among is not None and len(node.inputs) > MANY_INPUTS:
            slots = ((slot, id) for slot, id in slots if id in among or id in self._ordering_nodes)
        for slot, id in slots:
            is_ordering = is_order_slot(self.graph, node, slot)
            source = self.graph[id]
            while source.op == "Depend" and not self.has_box(source):
                source = self.graph[source.inputs[0]]
            if self.has_box(source) and (self._ordering or not is_ordering):
                yield source.id, is_ordering

    def producers(self, node: Node) -> Iterator[int]:
        return (source for source, _ in self.sources(node))

    def consumers(self, node: Node) -> Iterator[int]:
        pending = [node.id]
        while pending:
            id = pending.pop()
            for user in self.graph.each_user(id):
                if self.has_box(user):
                    yield user.id
                elif user.op == "Depend" and user.inputs[0] == id:
                    pending.append(user.id)


def forced_boxes(subject: Subject, view: View) -> set[int]:
    """The nodes that would be inlined or hidden, but get a box since they are the point of this picture."""
    added = [new for old, new in subject.edit.values() if new and not old]
    only_constants = all(node.op in ("Const", "MakeTuple") for node in added)
    named = {
        id for id in (subject.culprit, subject.reader, view.around, view.cone and view.cone.node) if id is not None
    }
    return named | {node.id for node in added if only_constants and node.op == "Const"}


def neighbours(visible: Visibility, ids: Iterable[int]) -> list[int]:
    """The first few producers and consumers of each of these nodes."""
    nodes = list(filter(visible.has_box, visible.graph.among(ids)))
    near = [source for node in nodes for source in islice(visible.producers(node), _SOURCES_SHOWN)]
    # A Load's other users are the whole forward pass, which says nothing about the match.
    return near + [id for node in nodes if node.op != "Load" for id in islice(visible.consumers(node), _USERS_SHOWN)]


def kernel_siblings(visible: Visibility, core: Iterable[int]) -> list[int]:
    """The nodes that share a kernel with those of `core`. Of large kernels, only the nearest."""
    graph = visible.graph
    kernels = {node.id: node.kernel for node in graph.among(core) if node.kernel}
    everyone = (node.id for kernel in dict.fromkeys(kernels.values()) for node in graph.each_member(kernel))
    members = list(islice(everyone, _KERNEL_SHOWN + 1))
    if len(members) <= _KERNEL_SHOWN:
        return members

    def beside(node: Node) -> Iterator[int]:
        near = (*islice(visible.producers(node), _SOURCES_SHOWN), *islice(visible.consumers(node), _SOURCES_SHOWN))
        return (id for id in near if graph[id].kernel == node.kernel)

    found = reach(graph, kernels, beside, _KERNEL_SHOWN)
    return [*found, *[id for id in members if id not in found][:_USERS_SHOWN]]


def reach(graph: Snapshot, start: Iterable[int], onward: Callable[[Node], Iterable[int]], limit: int) -> list[int]:
    """A breadth-first search from `start`, which stops at `limit` nodes."""
    found = dict.fromkeys(islice(start, limit))
    pending = deque(graph.among(found))
    while pending and len(found) < limit:
        for id in islice((id for id in onward(pending.popleft()) if id not in found), limit - len(found)):
            found[id] = None
            pending.append(graph[id])
    return list(found)
