"""What each node really reads and must wait for, once tuples, views and tokens are seen through.

Exports chain all their updates on one token, which would forbid most fusion. Here a token only decides
which version of a parameter a read sees, and the order of the writes to it.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import count, pairwise
from typing import NamedTuple, TypeAlias

from gkviewer.analysis.uses import VARIABLES, first_written_item, has_effect, written_by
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

    variable: int


class Hazard(NamedTuple):
    """An access that nothing orders before a write, so that MindSpore's aliasing Load would race."""

    variable: int
    access: int
    write: int


Value: TypeAlias = "Port | Reference | list[Value] | None"


class Dataflow:
    """The data and ordering dependencies between the nodes that compute, on which fusion and lowering work.

    Each operand is resolved through tuples, views, Loads and Depends to the `Port` that holds its elements. A parameter
    that is written has a version for each write, as in SSA form, and each read is tied to one of them.
    """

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
        """For each node, those that have its elements as an operand."""
        self.deps: dict[int, set[int]] = {}
        """For each node that computes, those that must run before it."""
        self.versions: dict[int, list[Port]] = {}
        """For each parameter that is written: its first value, then the result of each write."""
        self.hazards: list[Hazard] = []
        self._ports: dict[int, list[Port]] = {}
        self._version_readers: dict[Port, set[int]] = {}
        """Only of those versions that are overwritten."""
        self._previous: dict[Port, Port] = {}
        self._bit: dict[int, int] = {}
        """For each write, its bit in a set of writes."""
        self._find_writes()
        self._earlier = self._writes_reached(forwards=True)
        self._resolve()
        self._order_writes()

    @cached_property
    def is_sized(self) -> bool:
        return all(map(is_sized, {node.type for node in self.order}))

    def ports(self, id: int) -> list[Port]:
        """A node's operands, with tuples flattened and tokens left out."""
        return self._ports[id]

    def results(self) -> list[tuple[Port, Type]]:
        """The graph's outputs, with nested tuples flattened and tokens left out."""
        output = self.graph.output
        return list(zip(self.ports(output.id), leaf_types(output.type), strict=True))

    def type_of(self, port: Port) -> TensorType:
        type_ = self.graph[port.node].type
        return as_tensor(type_ if port.item is None else _nested_items(type_)[port.item])

    def previous_version(self, write: Node) -> tuple[int, Port]:
        """For an Assign: its parameter, and the value that it overwrites."""
        (variable,) = written_by(self.graph, write)
        return variable.id, self._previous[Port(write.id)]

    def _find_writes(self) -> None:
        for node in (node for node in self.order if operator_of(node).may_have_effect):
            targets = written_by(self.graph, node)
            if len(targets) < len(operator_of(node).writes):
                raise GkError(f"{node.shown_name} writes to something that is not a parameter")
            for item, variable in enumerate(targets, first_written_item(node, len(targets))):
                self._bit.setdefault(node.id, 1 << len(self._bit))
                port = Port(node.id, item if isinstance(node.type, TupleType) else None)
                versions = self.versions.setdefault(variable.id, [Port(variable.id)])
                self._previous[port] = versions[-1]
                self._version_readers[versions[-1]] = set()
                versions.append(port)

    def _writes_reached(self, forwards: bool) -> dict[int, int]:
        """For each node, as a bit set, the writes that come before it (forwards) or after it."""
        reached: dict[int, int] = defaultdict(int)
        if not self._bit:
            return reached
        for node in self.order if forwards else reversed(self.order):
            mask = reached[node.id] | self._bit[node.id] if node.id in self._bit else reached[node.id]
            if mask:
                for other in self.graph.users(node.id) if forwards else node.inputs:
                    known = reached[other]
                    reached[other] = known | mask if known and known is not mask else mask
        return reached

    def _read(self, value: Value, reader: int) -> Value:
        """Resolves each reference to a parameter to the latest version that was written before `reader`."""
        if isinstance(value, list):
            return [self._read(item, reader) for item in value]
        if not isinstance(value, Reference):
            return value
        if value.variable in self.versions and (earlier := self._earlier[reader]):
            for port in reversed(self.versions[value.variable]):
                if earlier & self._bit.get(port.node, 0):
                    return port
        return Port(value.variable)

    def _resolve(self) -> None:
        """Finds the operands and the data dependencies of each node, in one pass from the inputs."""
        values: dict[int, Value] = {}
        deps = self.deps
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
            self._ports[id] = _flattened(operands)
            earlier = self._record_reads(id)
            if node.op == "Output":
                continue
            deps[id] = earlier
            if operator.may_have_effect and not operator.writes and has_effect(self.graph, node):
                if last_effect is not None:
                    earlier.add(last_effect)
                last_effect = id

    def _record_reads(self, reader: int) -> set[int]:
        """Enters a node among the readers of its operands, and returns the nodes that compute those."""
        producers = set()
        for port in self._ports[reader]:
            self.readers[port.node].add(reader)
            if port in self._version_readers:
                self._version_readers[port].add(reader)
            if port.node in self.deps:
                producers.add(port.node)
        return producers

    def _value(self, node: Node, inputs: list[Value]) -> Value:
        if node.type == TOKEN:
            return None
        if node.op in VARIABLES:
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
        """Makes each write depend on the uses of the version that it overwrites, or records a hazard."""
        later = self._writes_reached(forwards=False)
        for variable, versions in self.versions.items():
            for previous, write in pairwise(versions):
                earlier_write = {previous.node} - {variable}
                self.deps[write.node] |= earlier_write - {write.node}
                for access in sorted((self._version_readers[previous] | earlier_write) - {write.node}):
                    if later[access] & self._bit[write.node]:
                        self.deps[write.node].add(access)
                    else:
                        self.hazards.append(Hazard(variable, access, write.node))


def _ports_of(id: int, type_: Type, items: Iterator[int] | None = None) -> Value:
    """The items of nested tuples are numbered straight through."""
    if isinstance(type_, TupleType):
        items = items or count()
        return [_ports_of(id, inner, items) for inner in type_.items]
    item = next(items) if items else None
    return None if type_ == TOKEN else Port(id, item)


def _nested_items(type_: Type) -> list[Type]:
    return [leaf for item in type_.items for leaf in _nested_items(item)] if isinstance(type_, TupleType) else [type_]


def _flattened(values: list[Value]) -> list[Port]:
    ports = []
    for value in values:
        if isinstance(value, Port):
            ports.append(value)
        elif isinstance(value, list):
            ports += _flattened(value)
    return ports


def leaf_types(type_: Type) -> list[Type]:
    return [item for item in _nested_items(type_) if item != TOKEN]
