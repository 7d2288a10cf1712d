"""A flat table of immutable nodes, with an index of their users."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from pathlib import Path
from typing import Any

from gkviewer.ir.file_facts import FileFacts
from gkviewer.ir.node import MAIN, Edit, Node, from_columns, to_columns
from gkviewer.ir.tensor import FileSpan
from gkviewer.ir.types import TOKEN
from gkviewer.support.errors import GkError

_NO_USERS: frozenset[int] = frozenset()
# Depths start whole, so that nodes made later fit between them without moving the rest.
_DEPTH_STEP = 2.0**-16


class CycleError(GkError):
    pass


class Graph:
    """A computation graph: immutable nodes by id, of all its functions together.

    `put` is the only way to change it, and passes do that through an `Editor`. The users of each node, a topological
    order and depths are worked out when first asked for, and then kept up to date.
    """

    def __init__(
        self,
        nodes: Iterable[Node] = (),
        format: str = "gk",
        path: Path | None = None,
        file_ops: Mapping[str, int] | None = None,
        header: bytes = b"",
        onnx_file: FileSpan | None = None,
        facts: FileFacts | None = None,
    ) -> None:
        self.format = format
        self.path = path
        self.file_ops = file_ops
        """The file's own count of its operators, where reading it adds or drops nodes."""
        self.header = header
        """What the file says besides its nodes, in its own format, so that an export can say it again."""
        self.onnx_file = onnx_file
        """An ONNX file that has just this graph, in its own operators. Any change to the graph forgets it."""
        self.facts = facts or FileFacts()
        """The file's metadata, and its nodes as it wrote them. Copies share it."""
        self.nodes = {node.id: node for node in nodes}
        self._lookup: _GraphIndex | None = None
        self._depths: dict[int, float] | None = None
        self._order: list[int] | None = None
        self._next_id = max(self.nodes, default=-1) + 1
        self.tokens = sum(node.type is TOKEN for node in self.nodes.values())
        """How many nodes are ordering tokens. With none, nothing has an effect."""

    def __getitem__(self, id: int) -> Node:
        return self.nodes[id]

    def __contains__(self, id: object) -> bool:
        return id in self.nodes

    def __iter__(self) -> Iterator[Node]:
        return map(self.nodes.__getitem__, sorted(self.nodes))

    def __len__(self) -> int:
        return len(self.nodes)

    def __reduce__(self) -> tuple[Any, ...]:
        facts = self.format, self.path, self.file_ops, self.header, self.onnx_file, self.facts
        return _unpickled, (to_columns(self.nodes.values()), *facts)

    def __repr__(self) -> str:
        return f"<Graph {self.name}>"

    @property
    def name(self) -> str:
        return self.path.name if self.path else "graph"

    def copy(self) -> Graph:
        copy = Graph(
            self.nodes.values(), self.format, self.path, self.file_ops, self.header, self.onnx_file, self.facts
        )
        copy._order = self._order
        return copy

    def _indexed(self) -> _GraphIndex:
        """Made when first asked for, since many graphs are only read, sent or copied."""
        if self._lookup is None:
            self._lookup = _GraphIndex(self.nodes.values())
        return self._lookup

    def new_id(self) -> int:
        self._next_id += 1
        return self._next_id - 1

    def new_kernel(self, title: str, number: int) -> str:
        """A label that no node has. A file may bring labels of its own, and sharing one would join two kernels."""
        label = f"{title}_{number}"
        while self._indexed().kernels.get(label):
            label += "b"
        return label

    def users(self, id: int) -> Set[int]:
        return (self._lookup or self._indexed()).users.get(id, _NO_USERS)

    def members_of(self, kernel: str | None) -> list[int]:
        return sorted(self._indexed().kernels.get(kernel, ()))

    def body(self, function: str) -> list[Node]:
        return [self.nodes[id] for id in sorted(self._indexed().bodies.get(function, ()))]

    def is_referenced(self, function: str) -> bool:
        return bool(self._indexed().references.get(function))

    def of_op(self, op: str, function: str = MAIN) -> list[Node]:
        return [node for node in self.body(function) if node.op == op]

    @property
    def output(self) -> Node:
        return self.of_op("Output")[0]

    def put(self, id: int, node: Node | None) -> None:
        """Sets or removes one entry. Passes go through an Editor, which records."""
        self.onnx_file = None
        old = self.nodes.pop(id, None)
        if old:
            self.tokens -= old.type is TOKEN
        if node:
            self.tokens += node.type is TOKEN
            self.nodes[id] = node
            if id >= self._next_id:
                self._next_id = id + 1
        if self._lookup:
            self._lookup.update(old, node)
        if not (old and node and old.inputs == node.inputs):
            self._order = None
            if node and self._depths is not None:
                self._deepen(self._depths, node)

    def apply(self, edit: Edit, backwards: bool = False) -> None:
        self._depths = None
        for id, (old, new) in edit.items():
            self.put(id, old if backwards else new)

    def order(self, roots: Iterable[int] | None = None) -> list[Node]:
        """The nodes that `roots` need (all, by default), each after its inputs, as near file order as can be."""
        if roots is not None:
            return list(map(self.nodes.__getitem__, self._ordered(roots)))
        if self._order is None:
            self._order = self._ordered(sorted(self.nodes))
        return list(map(self.nodes.__getitem__, self._order))

    def _ordered(self, roots: Iterable[int]) -> list[int]:
        nodes = self.nodes
        placed = set[int]()
        ordered = list[int]()

        def missing(id: int) -> list[int]:
            return [source for source in nodes[id].inputs if source not in placed]

        for root in roots:
            if root in placed:
                continue
            # Most nodes come after their inputs already, and need no search.
            is_ready = placed.issuperset(nodes[root].inputs)
            found = [root] if is_ready else post_order([root], missing, lambda id: nodes[id].shown_name)
            placed.update(found)
            ordered += found
        return ordered

    def depth(self, id: int) -> float:
        """A figure that grows along every edge, which bounds searches for paths."""
        return self._all_depths()[id]

    def _all_depths(self) -> dict[int, float]:
        if self._depths is None:
            depths: dict[int, float] = {}
            for node in self.order():
                depths[node.id] = 1 + max(map(depths.__getitem__, node.inputs), default=0)
            self._depths = depths
        return self._depths

    def descendants(self, sources: Iterable[int], above: float) -> set[int]:
        """The nodes that depend on `sources`, down to depth `above`."""
        found: set[int] = set()
        depths = self._all_depths()
        pending = list(sources)
        while pending:
            reached = [user for user in self.users(pending.pop()) if depths[user] <= above and user not in found]
            found.update(reached)
            pending += reached
        return found

    def reaches(self, sources: Iterable[int], target: int) -> bool:
        return target in self.descendants(sources, self.depth(target))

    def _deepen(self, depths: dict[int, float], node: Node) -> None:
        pending = [(node.id, max(map(depths.__getitem__, node.inputs), default=0))]
        # Past this budget starting afresh is cheaper, and a cycle would never settle.
        for _ in range(len(self.nodes)):
            if not pending:
                return
            id, floor = pending.pop()
            if depths.get(id, 0) <= floor:
                depths[id] = depth = floor + _DEPTH_STEP
                pending += [(user, depth) for user in self.users(id)]
        self._depths = None


class _GraphIndex:
    """Finds a graph's nodes by what they use, and by their kernel or function. `Graph.put` keeps it up to date."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.users: dict[int, set[int]] = defaultdict(set)
        self.kernels: dict[str | None, set[int]] = defaultdict(set)
        self.bodies: dict[str, set[int]] = defaultdict(set)
        self.references: dict[str, set[int]] = defaultdict(set)
        """For each function, the Function nodes that name it."""
        for node in nodes:
            self._add(node)

    def update(self, old: Node | None, new: Node | None) -> None:
        if old and new and old.function == new.function and "Function" not in (old.op, new.op):
            self._replace(old, new)
            return
        if old:
            self._remove(old)
        if new:
            self._add(new)

    def _add(self, node: Node) -> None:
        id = node.id
        self.kernels[node.kernel].add(id)
        self.bodies[node.function].add(id)
        if node.op == "Function":
            self.references[str(node.attrs.get("target"))].add(id)
        for source in node.inputs:
            self.users[source].add(id)

    def _remove(self, node: Node) -> None:
        id = node.id
        self.kernels[node.kernel].discard(id)
        self.bodies[node.function].discard(id)
        if node.op == "Function":
            self.references[str(node.attrs.get("target"))].discard(id)
        for source in node.inputs:
            self.users[source].discard(id)

    def _replace(self, old: Node, new: Node) -> None:
        """Touches only the edges that differ, since an Output may have thousands and change by one."""
        self.kernels[old.kernel].discard(old.id)
        self.kernels[new.kernel].add(new.id)
        if old.inputs != new.inputs:
            for source in set(old.inputs).symmetric_difference(new.inputs):
                self.users[source] ^= {new.id}


def _unpickled(columns: list[tuple[Any, ...]], *facts: Any) -> Graph:
    return Graph(from_columns(columns), *facts)


def post_order(
    roots: Iterable[Any], deps: Callable[[Any], Iterable[Any]], name: Callable[[Any], str] = str
) -> list[Any]:
    """The roots and all that they depend on, each after its dependencies. Iterative, since chains can be very deep."""
    finished: dict[Any, bool] = {}
    ordered = []
    for root in roots:
        if root in finished:
            continue
        finished[root] = False
        path = [(root, iter(deps(root)))]
        while path:
            item, remaining = path[-1]
            for dep in remaining:
                if dep not in finished:
                    finished[dep] = False
                    path.append((dep, iter(deps(dep))))
                    break
                if not finished[dep]:
                    raise CycleError(f"{name(dep)} depends on its own result")
            else:
                finished[item] = True
                ordered.append(item)
                path.pop()
    return ordered
