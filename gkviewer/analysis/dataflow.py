"""What each node really reads and must wait for, once tuples, views and tokens are seen through.

Exports chain all their updates on one token, which would forbid most fusion. Here a token only decides
which version of a parameter a read sees, and the order of the writes to it.
"""

from collections import defaultdict
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from gkviewer.analysis.uses import STORAGE, first_written_item, has_effect, written_by
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TOKEN, TensorType, TupleType, Type, as_tensor, is_sized
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.support.errors import GkError


class Port(NamedTuple):
    """Elements in memory: a node's result, or one item of it. For a parameter, its value before any write."""

    node: int
    item: int | None = None


class Reference(NamedTuple):
    """A parameter that has not been read yet, so that its version is still open."""

    storage: int


class Hazard(NamedTuple):
    """An access that nothing orders before a write, so that MindSpore's aliasing Load would race."""

    storage: int
    access: int
    write: int


Value: TypeAlias = "Port | Reference | list[Value] | None"


class Dataflow:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        everything = graph.order()
        live = set[int]()
        for node in reversed(everything):
            if node.op == "Output" or node.id in live:
                live.add(node.id)
                live.update(node.inputs)
        self.order = [node for node in everything if node.id in live]
        self.position = {node.id: position for position, node in enumerate(self.order)}
        self.operands: dict[int, list[Value]] = {}
        """For each node that computes, and each Output: a Port, a list for a tuple, or None, for each input."""
        self.readers: dict[int, set[int]] = defaultdict(set)
        self.needs: dict[int, set[int]] = {}
        """For each node that computes, those that must run before it."""
        self.versions: dict[int, list[Port]] = {}
        """For each parameter that is written: its first value, then the result of each write."""
        self.hazards: list[Hazard] = []
        self._ports: dict[int, list[Port]] = {}
        self._version_readers: dict[Port, set[int]] = {}
        """Only of those versions that are overwritten."""
        self._previous: dict[Port, Port] = {}
        self._bit: dict[int, int] = {}
        self._find_writes()
        self._earlier = self._writes_reached(forwards=True)
        self._resolve()
        self._order_writes()

    @cached_property
    def is_sized(self) -> bool:
        return all(map(is_sized, {node.type for node in self.order}))

    def ports(self, id: int) -> list[Port]:
        return self._ports[id]

    def results(self) -> list[tuple[Port, Type]]:
        """The graph's outputs, with nested tuples flattened and tokens left out."""
        output = self.graph.output
        return list(zip(self.ports(output.id), leaf_types(output.type), strict=True))

    def type_of(self, port: Port) -> TensorType:
        type_ = self.graph[port.node].type
        return as_tensor(type_.items[port.item] if isinstance(type_, TupleType) and port.item is not None else type_)

    def previous_version(self, write: Node) -> tuple[int, Port]:
        """For an Assign: its parameter, and the value that it overwrites."""
        (storage,) = written_by(self.graph, write)
        return storage.id, self._previous[Port(write.id)]

    def _find_writes(self) -> None:
        for node in (node for node in self.order if operator_of(node).may_have_effect):
            targets = written_by(self.graph, node)
            if len(targets) < len(operator_of(node).writes):
                raise GkError(f"{node.shown_name} writes to something that is not a parameter")
            for item, storage in enumerate(targets, first_written_item(node, len(targets))):
                self._bit.setdefault(node.id, 1 << len(self._bit))
                port = Port(node.id, item if isinstance(node.type, TupleType) else None)
                versions = self.versions.setdefault(storage.id, [Port(storage.id)])
                self._previous[port] = versions[-1]
                self._version_readers[versions[-1]] = set()
                versions.append(port)

    def _writes_reached(self, forwards: bool) -> dict[int, int]:
        """For each node, as a bit set, the writes that come before it (forwards) or after it."""
        reached: dict[int, int] = defaultdict(int)
        for node in (self.order if forwards else reversed(self.order)) if self._bit else ():
            mask = reached[node.id] | self._bit[node.id] if node.id in self._bit else reached[node.id]
            if mask:
                for other in self.graph.users(node.id) if forwards else node.inputs:
                    known = reached[other]
                    reached[other] = known | mask if known and known is not mask else mask
        return reached

    def _read(self, value: Value, reader: int) -> Value:
        if isinstance(value, list):
            return [self._read(item, reader) for item in value]
        if not isinstance(value, Reference):
            return value
        if value.storage in self.versions and (earlier := self._earlier[reader]):
            for port in reversed(self.versions[value.storage]):
                if earlier & self._bit.get(port.node, 0):
                    return port
        return Port(value.storage)

    def _resolve(self) -> None:
        values: dict[int, Value] = {}
        needs = self.needs
        readers = self.readers
        last_effect = None
        for node in self.order:
            id = node.id
            operator = operator_of(node)
            inputs = [values[source] for source in node.inputs]
            values[id] = _ports_of(id, node.type) if operator.computes else self._value(node, inputs)
            if not operator.computes and node.op != "Output":
                continue
            if node.op == "Assign":
                inputs[0] = None
            operands = [value if type(value) is Port else self._read(value, id) for value in inputs]
            self.operands[id] = operands
            ports = self._ports[id] = _flattened(operands)
            earlier = set()
            for port in ports:
                readers[port.node].add(id)
                if port in self._version_readers:
                    self._version_readers[port].add(id)
                if port.node in needs:
                    earlier.add(port.node)
            if node.op == "Output":
                continue
            needs[id] = earlier
            if operator.may_have_effect and not operator.writes and has_effect(self.graph, node):
                earlier.update([] if last_effect is None else [last_effect])
                last_effect = id

    def _value(self, node: Node, inputs: list[Value]) -> Value:
        if node.type == TOKEN:
            return None
        if node.op in STORAGE:
            return Reference(node.id)
        if node.op == "Load" or operator_of(node).kind is Kind.VIEW:
            return self._read(inputs[0], node.id)
        if node.op == "Depend":
            return inputs[0]
        if node.op == "MakeTuple":
            return inputs
        if node.op == "TupleGetItem":
            return inputs[0][node.attrs["index"]] if isinstance(inputs[0], list) else inputs[0]
        return _ports_of(node.id, node.type)

    def _order_writes(self) -> None:
        later = self._writes_reached(forwards=False)
        for storage, versions in self.versions.items():
            for previous, write in pairwise(versions):
                earlier_write = {previous.node} - {storage}
                self.needs[write.node] |= earlier_write - {write.node}
                for access in sorted((self._version_readers[previous] | earlier_write) - {write.node}):
                    if later[access] & self._bit[write.node]:
                        self.needs[write.node].add(access)
                    else:
                        self.hazards.append(Hazard(storage, access, write.node))


def _ports_of(id: int, type_: Type, item: int | None = None) -> Value:
    if isinstance(type_, TupleType):
        return [_ports_of(id, inner, index) for index, inner in enumerate(type_.items)]
    return None if type_ == TOKEN else Port(id, item)


def _flattened(values: list[Value]) -> list[Port]:
    ports = []
    for value in values:
        if isinstance(value, Port):
            ports.append(value)
        elif isinstance(value, list):
            ports += _flattened(value)
    return ports


def leaf_types(type_: Type) -> list[Type]:
    if isinstance(type_, TupleType):
        return [leaf for item in type_.items for leaf in leaf_types(item)]
    return [] if type_ == TOKEN else [type_]
