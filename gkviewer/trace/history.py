"""An index of a trace, from which any step's graph can be read at once. It only grows, so threads may share it."""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from typing import Any

from gkviewer.analysis.kernel_names import kernel_name
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Edit, Node
from gkviewer.trace.trace import Origin, Step


@dataclass(slots=True)
class KernelMembership:
    """The steps that a node spends in one kernel."""

    node: int
    since: int
    until: int = sys.maxsize


class History:
    """Indexes a trace's steps by the nodes and kernels that they change, so that `at` needs to replay none."""

    def __init__(self, loaded: Graph) -> None:
        self.loaded = loaded
        self.steps: list[Step] = []
        self.changes: dict[int, list[int]] = {}
        """For each node, the steps that made, changed or removed it."""
        self.kernel_changes: dict[str, list[int]] = {}
        """For each kernel, the steps that it gained or lost a node in."""
        self.kernel_names: dict[tuple[str, int], str] = {}
        """Those worked out so far, by label and version."""
        self.ever_users: dict[int, list[int]] = {}
        self.memberships: dict[str, list[KernelMembership]] = {}
        """For each kernel. A huge cluster loses nodes at thousands of steps, too many to look up one by one."""
        self._open_memberships: dict[int, KernelMembership] = {}
        self.ids = sorted(loaded.nodes)
        """Of every node that there has been."""
        self.first_nodes = [loaded.nodes[id] for id in self.ids]
        self.sizes = [len(loaded)]
        users = self.ever_users
        for node in self.first_nodes:
            for source in node.inputs:
                if (known := users.get(source)) is None:
                    users[source] = [node.id]
                elif known[-1] != node.id:
                    known.append(node.id)
            if node.kernel:
                self._move(node.id, node.kernel, 0)

    def add(self, step: Step) -> None:
        self.steps.append(step)
        size = self.sizes[-1]
        kernels = set[str | None]()
        for id, (old, new) in step.edit.items():
            self.changes.setdefault(id, []).append(step.number)
            if old is None:
                size += 1
                self.ids.append(id)
            if new is None:
                size -= 1
            else:
                self._index(old, new)
            before = old.kernel if old else None
            after = new.kernel if new else None
            if before != after:
                kernels.update((before, after))
                self._move(id, after, step.number)
        self.sizes.append(size)
        for kernel in filter(None, kernels):
            self.kernel_changes.setdefault(kernel, []).append(step.number)

    def _index(self, old: Node | None, new: Node) -> None:
        if old is None or old.inputs != new.inputs:
            for source in set(new.inputs).difference(old.inputs if old else ()):
                self.ever_users.setdefault(source, []).append(new.id)

    def _move(self, id: int, kernel: str | None, step: int) -> None:
        if earlier := self._open_memberships.pop(id, None):
            earlier.until = step
        if kernel:
            self._open_memberships[id] = membership = KernelMembership(id, step)
            self.memberships.setdefault(kernel, []).append(membership)

    def node_at(self, id: int, step: int) -> Node | None:
        """The node as it is after that step, or None if it does not exist then."""
        changes = self.changes.get(id)
        if changes and (past := bisect_right(changes, step)):
            return self.steps[changes[past - 1] - 1].edit[id][1]
        return self.loaded.nodes.get(id)

    def at(self, step: int) -> Snapshot:
        return Snapshot(self, step)

    def net_edit(self, ids: Iterable[int], since: int, step: int) -> Edit:
        """What the steps after `since`, up to `step`, did to these nodes in all."""
        pairs = {id: (self.node_at(id, since), self.node_at(id, step)) for id in ids}
        return {id: pair for id, pair in pairs.items() if pair[0] != pair[1]}


class Snapshot:
    """A `ReadOnlyGraph` of one step, read straight from a History.

    It is free to make, and a look-up costs the same however large the graph is. To sort, copy or rewrite a step's
    graph, use `Trace.graph_at`.
    """

    def __init__(self, history: History, step: int) -> None:
        self.history = history
        self.step = step
        self.name = history.loaded.name
        self.path = history.loaded.path

    def get(self, id: int) -> Node | None:
        return self.history.node_at(id, self.step)

    def __getitem__(self, id: int) -> Node:
        if (node := self.history.node_at(id, self.step)) is None:
            raise KeyError(id)
        return node

    def __contains__(self, id: Any) -> bool:
        return self.history.node_at(id, self.step) is not None

    def __iter__(self) -> Iterator[Node]:
        return self.among(self.history.ids) if self.step else iter(self.history.first_nodes)

    def __len__(self) -> int:
        return self.history.sizes[self.step]

    def among(self, ids: Iterable[int]) -> Iterator[Node]:
        """Those that exist at this step."""
        return filter(None, map(self.get, ids))

    def each_user(self, id: int) -> Iterator[Node]:
        """The node's users, lazily, so that a caller can stop after a few of thousands."""
        seen = set()
        for node in self.among(self.history.ever_users.get(id, ())):
            if node.id not in seen and id in node.inputs:
                seen.add(node.id)
                yield node

    def each_member(self, kernel: str) -> Iterator[Node]:
        """The nodes of a kernel, lazily."""
        step = self.step
        return self.among(
            membership.node
            for membership in self.history.memberships.get(kernel, ())
            if membership.since <= step < membership.until
        )

    def users(self, id: int) -> Set[int]:
        return {node.id for node in self.each_user(id)}

    def kernel_name(self, kernel: str) -> str:
        """What the kernel with this label does at this step, such as `bias_gelu`."""
        key = kernel, self.version_of(kernel)
        changes = self.history.kernel_changes.get(kernel)
        is_imported = not changes or self.history.steps[changes[0] - 1].origin is Origin.IMPORTED
        if self.history.loaded.format == "ir" and is_imported:  # MindSpore's labels can look like ours
            return kernel
        names = self.history.kernel_names
        if key not in names:
            names[key] = kernel_name(self, kernel, self.each_member(kernel))
        return names[key]

    def version_of(self, kernel: str) -> int:
        """A number that is the same at two steps only if the kernel has the same nodes at both."""
        return bisect_right(self.history.kernel_changes.get(kernel, ()), self.step)
