"""Telling that two groups are the same but for their ids and constants, as in repeated layers, to plan only one."""

from collections.abc import Hashable, Sequence, Set
from typing import NamedTuple

from gkviewer.analysis.dataflow import Dataflow, Port
from gkviewer.codegen.plan import looks_at_constants
from gkviewer.ir.node import Node


class _Facts(NamedTuple):
    form: int
    """The same for nodes that differ only in which values they read."""
    ports: list[Port]
    waits: Set[int]
    """What it needs without reading it."""
    readers: Set[int]
    constants: list[str]
    looks_at_constants: bool


class GroupSignatures:
    """Gives each group a hashable signature of its structure, which ignores ids and the values of most constants."""

    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._facts: dict[int, _Facts] = {}
        self._forms: dict[Hashable, int] = {}

    def of(self, members: Sequence[int]) -> Hashable:
        """Equal for groups whose members, in this order, could stand in for each other in any plan."""
        local = {id: number for number, id in enumerate(members)}
        outside = dict[Port, int]()
        inside = set(members)
        parts = list[Hashable]()
        constants = list[str]()
        by_value = False
        for id in members:
            facts = self._facts.get(id) or self._facts_of(id)
            parts += (facts.form, facts.readers <= inside)
            for port in facts.ports:
                parts.append(local[port.node] if port.node in inside else outside.setdefault(port, -1 - len(outside)))
            if facts.waits and (waits := inside & facts.waits):
                parts.append(frozenset(map(local.__getitem__, waits)))
            constants += facts.constants
            by_value |= facts.looks_at_constants
        numbers: dict[str, int] = {}
        return *parts, tuple(constants if by_value else [numbers.setdefault(each, len(numbers)) for each in constants])

    def _facts_of(self, id: int) -> _Facts:
        flow = self._flow
        nodes = self._flow.graph.nodes
        node = nodes[id]
        ports = flow.ports(id)
        constants = []
        waits = flow.deps[id].difference([port.node for port in ports])
        if node.op == "Assign":
            variable, old = flow.previous_version(node)
            ports = [*ports, Port(variable), old]
        seen_as = tuple([nodes[source].type for source in node.inputs])
        attrs = repr(node.attrs) if node.attrs else ""
        form: list[Hashable] = [node.op, node.file_op, node.type, attrs, node.sealed_op, seen_as]
        for port in ports:
            source = nodes[port.node]
            if value := _uniform_value(source):
                constants.append(value)
            form += source.type, port.item, bool(value), port.node in flow.versions or source.op == "Assign"
        number = self._forms.setdefault(tuple(form), len(self._forms))
        self._facts[id] = _Facts(number, ports, waits, flow.readers[id], constants, looks_at_constants(node))
        return self._facts[id]


def _uniform_value(node: Node) -> str:
    """Empty unless it is a constant that a plan holds as one number."""
    if node.op != "Const" or node.attrs["value"].in_file or node.attrs["value"].uniform is None:
        return ""
    return repr(node.attrs["value"].uniform)
