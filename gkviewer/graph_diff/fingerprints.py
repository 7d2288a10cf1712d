"""A graph as a diff sees it: numbers for what each node does, with no names, and constants as mere operands."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ops.operator import underlying_operator

CONSTANTS = frozenset({"Const", "Literal", "Token", "Function"})
"""These count by value, so that sharing one or writing it out at each use is no change."""
_CHUNK = 2**20
_LEAST_STATED_SEED = 2**23
"""ONNX states a seed as a float, whose bits are at least this. A lower one is the node's place in the file."""


class Numbering:
    """Gives equal things the same number, in both graphs."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._tensors: dict[Tensor, Hashable] = {}

    def of(self, *parts: Hashable) -> int:
        return self._numbers.setdefault(parts, len(self._numbers))

    def frozen(self, value: Any) -> Hashable:
        """Equal for equal attributes: a NaN equals itself, and a tensor is its contents, wherever they lie."""
        if isinstance(value, Tensor):
            if value not in self._tensors:
                self._tensors[value] = value.type, _digest(value)
            return self._tensors[value]
        if isinstance(value, list | tuple):
            return tuple(map(self.frozen, value))
        if isinstance(value, Mapping):
            return frozenset((key, self.frozen(item)) for key, item in value.items())
        if value != value:
            return "NaN"
        return value if isinstance(value, Hashable) else repr(value)


def _digest(tensor: Tensor) -> Hashable:
    """A file's tensor is mapped only while it is read. Weights that are missing cannot be told apart."""
    if not tensor.is_available:
        return None
    if tensor.uniform is not None:
        return tensor.array().flat[:1].tobytes()
    flat = tensor.array().reshape(-1)
    bits = flat.view(f"u{flat.itemsize}")
    chunks = [bits[start : start + _CHUNK] for start in range(0, len(bits), _CHUNK)]
    if all((chunk == bits[0]).all() for chunk in chunks):
        return bits[:1].tobytes()
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk.tobytes())
    return digest.digest()


def kind_of(node: Node) -> str:
    """The operator, whatever its attributes."""
    return node.shown_op if node.op == "Opaque" else underlying_operator(node).name


def has_unstated_seed(graph: Graph, node: Node) -> bool:
    seed = node.attrs.get("seed")
    return graph.format == "onnx" and node.op != "Opaque" and isinstance(seed, int) and 0 < seed < _LEAST_STATED_SEED


def _compared_attrs(graph: Graph, node: Node) -> Mapping[str, Any]:
    """The attributes, less those that only tell of names and order."""
    if node.op == "Output":
        return {}
    if node.op == "Input" and node.function == MAIN:
        ignored = "position"
    elif has_unstated_seed(graph, node):
        ignored = "seed"
    else:
        return node.attrs
    return {key: value for key, value in node.attrs.items() if key != ignored}


class Fingerprints:
    """One side of a diff: a graph with numbers that say what each node does, whatever it is called.

    Both sides share a `Numbering`, so equal numbers mean equal operators, types, attributes or constants.
    """

    def __init__(self, graph: Graph, numbering: Numbering) -> None:
        self.graph = graph
        self.nodes = graph.nodes
        self.numbering = numbering
        everything = graph.order()
        self.order = [node.id for node in everything if node.op not in CONSTANTS]
        """All but the constants, each after its inputs."""
        self.kind: dict[int, str] = {}
        self.label: dict[int, int] = {}
        """The operator with its type and attributes."""
        self.sources: dict[int, list[int]] = {}
        """The inputs that are not constants, each once."""
        self.users: dict[int, list[int]] = {id: [] for id in self.order}
        self.bodies: dict[str, list[int]] = defaultdict(list)
        self._attr_numbers: dict[int, int] = {}
        for node in map(self.nodes.__getitem__, self.order):
            self._index(node)
        self._fingerprints = {
            function: numbering.of(frozenset(Counter(map(self.label.__getitem__, body)).items()))
            for function, body in self.bodies.items()
        }
        self.value = {node.id: self._value_of(node) for node in everything if node.op in CONSTANTS}
        self.form = {id: numbering.of(self.label[id], *map(self.value.get, self.nodes[id].inputs)) for id in self.order}
        """The label with the constant operands."""

    def _index(self, node: Node) -> None:
        kind = self.kind[node.id] = kind_of(node)
        if id(node.attrs) not in self._attr_numbers:  # identical nodes share their attributes
            self._attr_numbers[id(node.attrs)] = self.numbering.of(
                self.numbering.frozen(_compared_attrs(self.graph, node))
            )
        is_result = node.op == "Output" and node.function == MAIN  # which only follows its inputs
        details = () if is_result else (node.type, len(node.inputs), self._attr_numbers[id(node.attrs)])
        self.label[node.id] = self.numbering.of(node.op, kind, *details)
        self.sources[node.id] = [source for source in dict.fromkeys(node.inputs) if source in self.users]
        for source in self.sources[node.id]:
            self.users[source].append(node.id)
        self.bodies[node.function].append(node.id)

    def _value_of(self, node: Node) -> int:
        if node.op == "Function":
            return self.numbering.of(node.op, self._fingerprints.get(node.attrs["target"]))
        return self.numbering.of(node.op, node.type, self.numbering.frozen(node.attrs))

    def is_weight(self, id: int) -> bool:
        """Whether it holds values that are unlikely to be met twice."""
        value = self.nodes[id].attrs.get("value")
        return isinstance(value, Tensor) and value.type.dtype.is_float and value.uniform is None and value.is_available

    def callee(self, id: int) -> str | None:
        """The function that a constant stands for, if it stands for one."""
        node = self.nodes[id]
        return node.attrs["target"] if node.op == "Function" else None
