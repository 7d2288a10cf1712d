"""The tree of groups that a large graph is folded by. A node keeps its group for life, so folds last through steps."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field

from gkviewer.analysis.uses import only_orders
from gkviewer.drawing.hierarchy.grouping import MOST_ITEMS, DraftGroup, GroupBuilder
from gkviewer.ir.node import MAIN, Node
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.trace.history import Snapshot
from gkviewer.trace.trace import Step

ROOT = 0
_FIRST_PICTURE_ITEMS = 20
_FEW_ITEMS = 6
_MOST_OPEN_ITEMS = 240


@dataclass
class Group:
    """One collapsible group, with its size at every step."""

    title: str
    path: tuple[int, ...]
    """The numbers of the groups from the root down to this one."""
    first: int
    """The id of its first node, which orders it among others."""
    repeats: int
    """For a series: how many of its groups are identical, if most are."""
    identical: int
    """How many groups in its scope, itself included, have the same operators in the same order."""
    spans: int
    """For a range, such as `layers.0–19`: how many groups it stands for."""
    is_slice: bool
    """Whether it is only a piece of something too long to show at once."""
    is_unnamed: bool
    """Whether its title is only a number."""
    is_ordering: bool
    """Whether it holds only ordering nodes."""
    children: list[int] = field(default_factory=list)
    nodes: list[int] = field(default_factory=list)
    """Those that are or were directly in it."""
    steps: list[int] = field(default_factory=list)
    """The rewrites inside it."""
    sizes: list[int] = field(default_factory=lambda: [0])
    """As loaded, and after each of those."""

    def rewrites_until(self, step: int) -> int:
        return bisect_right(self.steps, step)

    def size_at(self, step: int) -> int:
        return self.sizes[self.rewrites_until(step)]


def is_drawn_inline(node: Node) -> bool:
    """Constants and parameters are drawn inside the nodes that use them, and belong to no group."""
    return not node.inputs and operator_of(node).kind is Kind.SOURCE and node.op not in ("Input", "Token")


def is_ordering_node(graph: Snapshot, node: Node) -> bool:
    """Whether the node only orders others, and so is hidden unless ordering edges are asked for."""
    return node.op in ("UpdateState", "Token", "Depend") or (node.op == "MakeTuple" and only_orders(graph, node.id))


class GroupTree:
    """The nested groups in which a large graph is drawn, numbered from ROOT.

    A node stays in the same group at every step, and a new node joins the group of what it replaces. So the groups that
    the user has opened stay open while they step through the trace.
    """

    def __init__(self, loaded: Snapshot) -> None:
        self.groups: list[Group] = []
        self.paths: dict[int, tuple[int, ...]] = {}
        """For each node, the path of its group."""
        self.ordering_nodes: set[int] = set()
        nodes = self._placed(loaded)
        self._add_draft(self._builder(loaded, nodes).divide(loaded.name, nodes, MAIN), above=())
        for group in reversed(self.groups):
            group.sizes[0] = len(group.nodes) + sum(self.groups[child].sizes[0] for child in group.children)
        self.boxes = len(nodes) - len(self.ordering_nodes)
        """How many the graph as loaded has when nothing is folded."""
        self.initially_open = self._initially_open()

    @staticmethod
    def _placed(nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if not is_drawn_inline(node)]

    def _builder(self, graph: Snapshot, nodes: Sequence[Node]) -> GroupBuilder:
        self.ordering_nodes.update(node.id for node in nodes if is_ordering_node(graph, node))
        return GroupBuilder(graph, self.ordering_nodes)

    def _add_draft(self, draft: DraftGroup, above: tuple[int, ...]) -> None:
        path = (*above, len(self.groups))
        group = Group(
            title=draft.title,
            path=path,
            first=draft.first,
            repeats=draft.repeats,
            identical=draft.identical,
            spans=draft.spans,
            is_slice=draft.is_slice,
            is_unnamed=draft.is_unnamed,
            is_ordering=bool(above) and not draft.size,
        )
        self.groups.append(group)
        for item in (*draft.items, *draft.ordering_nodes):
            if isinstance(item, DraftGroup):
                self._add_draft(item, path)
            else:
                self._add_node(item.id, group)
        if above:
            self.groups[above[-1]].children.append(path[-1])

    def _add_node(self, id: int, group: Group) -> None:
        self.paths[id] = group.path
        group.nodes.append(id)

    def add(self, step: Step, graph: Snapshot) -> None:
        """Places the nodes that a step made, and records the groups that it changed. `graph` is the one after it."""
        if made := self._placed(new for old, new in step.edit.values() if new and not old):
            self._place_new_nodes(step, graph, made)
        growth: Counter[tuple[int, ...]] = Counter()
        for id, (old, new) in step.edit.items():
            is_rewired = old and new and (old.op, old.kernel, old.launch) == (new.op, new.kernel, new.launch)
            if id in self.paths and (not is_rewired or id in step.matched[:MOST_ITEMS]):
                growth[self.paths[id]] += (old is None) - (new is None)
        totals: Counter[int] = Counter()
        for path, change in growth.items():
            for number in path:
                totals[number] += change
        for number, change in totals.items():
            group = self.groups[number]
            group.sizes.append(group.sizes[-1] + change)
            group.steps.append(step.number)

    def _place_new_nodes(self, step: Step, graph: Snapshot, made: list[Node]) -> None:
        """A new node joins what it replaces. Many of them, such as an inlined body, make a group there."""
        before = graph.history.at(step.number - 1)
        builder = self._builder(graph, made)
        earlier = [node for node in before.among((*step.matched, *step.edit)) if node.id in self.paths]
        homes: dict[tuple[str, str | None], int] = {}
        for node in reversed(earlier):
            homes[node.function, node.scope] = homes[node.function, None] = self.paths[node.id][-1]
        arrivals: dict[int, list[Node]] = defaultdict(list)
        for node in made:
            arrivals[homes.get((node.function, node.scope), homes.get((node.function, None), ROOT))].append(node)
        for home, nodes in arrivals.items():
            if len(nodes) > MOST_ITEMS:
                self._add_draft(builder.divide(step.subject, nodes, nodes[0].function), self.groups[home].path)
            else:
                for node in nodes:
                    self._add_node(node.id, self.groups[home])

    def path_of(self, graph: Snapshot, id: int) -> tuple[int, ...]:
        """The groups around a node, from the root down. For a constant or parameter, those of its first user."""
        if id in self.paths:
            return self.paths[id]
        users = (user for user in graph.history.ever_users.get(id, ()) if user not in self.ordering_nodes)
        return next((self.paths[user] for user in users if user in self.paths), (ROOT,))

    def shares(self, other: "GroupTree", number: int) -> bool:
        """Whether that group of the other is the same one here."""
        theirs = other.groups[number]
        return any((own.title, own.path) == (theirs.title, theirs.path) for own in self.groups[number : number + 1])

    def _items_in(self, number: int) -> int:
        group = self.groups[number]
        return len(group.children) + sum(id not in self.ordering_nodes for id in group.nodes)

    def _initially_open(self) -> tuple[int, ...]:
        """The groups to open in the first picture: the largest first, while it stays small.

        Repeated layers stay closed.
        """
        opened = list[int]()
        closed = list(self.groups[ROOT].children)
        items = self._items_in(ROOT)
        while closed:
            number = max(closed, key=lambda number: self.groups[number].sizes[0])
            closed.remove(number)
            group = self.groups[number]
            is_repeated = group.repeats or group.identical > 1
            room = min(_FEW_ITEMS, _FIRST_PICTURE_ITEMS + 1 - items)
            has_named_parts = not all(self.groups[child].is_slice for child in group.children)
            if has_named_parts and not (is_repeated or group.is_ordering) and self._items_in(number) <= room:
                opened.append(number)
                closed += group.children
                items += self._items_in(number) - 1
        return tuple(opened)

    def with_open(self, opened: Sequence[int], path: Sequence[int]) -> tuple[int, ...]:
        """`opened`, and the groups on `path`. If the picture would be too large, those opened longest ago close."""
        older = [number for number in opened if number not in path]
        while older and sum(map(self._items_in, (*older, *path))) > _MOST_OPEN_ITEMS:
            older = list(self.without(older, {older[0]}))
        return (*older, *(number for number in path if number != ROOT))

    def without(self, opened: Sequence[int], closing: Set[int]) -> tuple[int, ...]:
        """`opened`, less these groups and all that are inside them."""
        return tuple(number for number in opened if closing.isdisjoint(self.groups[number].path))
