"""Telling that two groups are the same but for their ids, as those of repeated layers are, to plan only one."""

from collections.abc import Hashable, Sequence, Set
from typing import NamedTuple

from gkviewer.ops.dataflow import Dataflow, Port
from gkviewer.rewrite.expansion import is_sealed


class _Facts(NamedTuple):
    form: int
    """The same for nodes that differ only in which values they read."""
    ports: list[Port]
    needs: Set[int]
    readers: Set[int]


class Likeness:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._facts: dict[int, _Facts] = {}
        self._forms: dict[Hashable, int] = {}

    def of(self, members: Sequence[int]) -> Hashable:
        """Equal for groups whose members, in this order, could stand in for each other in any plan."""
        local, outside = {id: number for number, id in enumerate(members)}, dict[Port, int]()
        parts: list[int | bool] = []
        for id in members:
            form, ports, needs, readers = self._facts.get(id) or self._facts_of(id)
            parts += (form, readers <= local.keys())
            parts += [
                local[port.node] if port.node in local else outside.setdefault(port, -1 - len(outside))
                for port in ports
            ]
            parts += [*sorted(local[need] for need in needs if need in local), len(members)]
        return tuple(parts)

    def _facts_of(self, id: int) -> _Facts:
        flow, node = self._flow, self._flow.graph[id]
        ports = list(flow.ports(id))
        if node.op == "Assign":
            storage, old = flow.previous_version(node)
            ports += [Port(storage), old]
        seen_as = tuple(flow.graph[source].type for source in node.inputs)
        attrs = repr(node.attrs) if node.attrs else ""
        form = node.op, node.file_op, node.type, attrs, is_sealed(node.kernel), seen_as, *map(self._source, ports)
        self._facts[id] = _Facts(
            self._forms.setdefault(form, len(self._forms)), ports, flow.needs[id], flow.readers[id]
        )
        return self._facts[id]

    def _source(self, port: Port) -> Hashable:
        node = self._flow.graph[port.node]
        value = repr(node.attrs["value"].uniform) if node.op == "Const" and not node.attrs["value"].in_file else ""
        return node.type, port.item, value, port.node in self._flow.versions or node.op == "Assign"
