"""ONNX's names: the order that they impose, what a body takes from around it, and the exporters' scopes."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from gkviewer.formats.builder import GraphBuilder
from gkviewer.formats.onnx.values import text, texts
from gkviewer.ir.graph import post_order
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import Type
from gkviewer.support.errors import GkError

MAX_NESTING = 32
OLDEST_OPSET = 6


def domain_of(proto: Any) -> str:
    """The domain of a node or an opset entry. The standard one, which has two names, is ""."""
    domain = text(proto.domain)
    return "" if domain == "ai.onnx" else domain


def opsets_of(owner: Any) -> dict[str, int]:
    """The version of each domain that a model or a function imports."""
    return {domain_of(entry): entry.version for entry in owner.opset_import}


def require_shallow(depth: int) -> None:
    if depth > MAX_NESTING:
        raise GkError(f"its graphs and functions are nested more than {MAX_NESTING} deep, which is the limit")


@dataclass
class Body:
    """A graph or function that is being read."""

    function: str
    opsets: dict[str, int]
    outer: Body | None = None
    """The body whose names it can see."""
    depth: int = 0
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The attributes of the call, for a local function."""
    path: str = ""
    names: dict[str, Node] = field(default_factory=dict)
    declared: dict[str, Type] = field(default_factory=dict)
    omitted: Set[str] = frozenset()
    """A local function's optional inputs that its call leaves out."""
    captured: list[tuple[Node, Node]] = field(default_factory=list)
    """Each outer value that it uses, and the Input that stands for it here."""

    def opset(self, domain: str) -> int:
        """The version of a domain; the oldest, if the file does not import it."""
        return self.opsets.get(domain, 1 if domain else OLDEST_OPSET)

    def define(self, name: str, node: Node) -> None:
        if name in self.names:
            raise GkError(f"the value {name!r} is defined twice")
        self.names[name] = node

    def find(self, name: str, builder: GraphBuilder) -> Node | None:
        """An outer value becomes an argument, so that the graph shows all that a call depends on."""
        if name not in self.names and self.outer and (outer := self.outer.find(name, builder)):
            self.names[name] = outer
            if not (outer.op == "Const" and outer.function == MAIN):
                attrs = {"position": len(self.captured)}
                self.names[name] = builder.add("Input", (), attrs, outer.type, name=name, function=self.function)
                self.captured.append((outer, self.names[name]))
        return self.names.get(name)


class ProtoNode:
    """A NodeProto with its lists read out, which protobuf would do again at each access."""

    __slots__ = ("attributes", "inputs", "outputs", "proto")

    def __init__(self, proto: Any) -> None:
        self.proto = proto
        self.inputs = texts(proto.input)
        self.outputs = texts(proto.output)
        self.attributes: list[Any] = proto.attribute[:]


def _mentions(node: ProtoNode, depth: int) -> list[str]:
    """The names that a node needs, those that its subgraphs take from outside included."""
    require_shallow(depth)
    names = node.inputs
    for attribute in node.attributes:
        graphs = attribute.graphs[:]
        if attribute.HasField("g"):
            graphs.insert(0, attribute.g)
        for graph in graphs:
            if graph.output:
                names = names + _taken_from_outside(graph, depth + 1)
    return names


def _taken_from_outside(graph: Any, depth: int) -> list[str]:
    nodes = list(map(ProtoNode, graph.node))
    own = {text(value.name) for value in (*graph.input, *graph.initializer)}.union(*(node.outputs for node in nodes))
    needed = [*(name for node in nodes for name in _mentions(node, depth)), *(text(v.name) for v in graph.output)]
    return [name for name in needed if name not in own]


def in_order(protos: Sequence[Any], body: Body) -> Iterator[ProtoNode]:
    """Each node after those that it needs, for a reader that defines a node's outputs before it takes the next.

    The standard asks for that order, but not every writer keeps it."""
    nodes = map(ProtoNode, protos)
    defined = body.names
    for node in nodes:
        for name in _mentions(node, body.depth) if node.attributes else node.inputs:
            if name not in defined and name:
                yield from _sorted([node, *nodes], body.depth)
                return
        yield node


def _sorted(nodes: Sequence[ProtoNode], depth: int) -> list[ProtoNode]:
    makers = {name: number for number, node in enumerate(nodes) for name in node.outputs if name}
    order = post_order(
        range(len(nodes)),
        lambda number: [makers[name] for name in _mentions(nodes[number], depth) if name in makers],
        lambda number: f"the graph has a cycle: {name_and_scope(nodes[number])[0]!r}",
    )
    return [nodes[number] for number in order]


def name_and_scope(node: ProtoNode) -> tuple[str, str]:
    """TorchScript writes the scope into a node's name, and dynamo into its metadata."""
    name = text(node.proto.name) or next(iter(node.outputs), "")
    for entry in node.proto.metadata_props[:]:
        if entry.key == "pkg.torch.onnx.name_scopes":
            modules = [module for module in re.findall(r"'([^']*)'", text(entry.value))[:-1] if module]
            parents = ["", *modules]
            return name, "/".join(own.removeprefix(f"{parent}.") for parent, own in zip(parents, modules, strict=False))
    return name, sys.intern(name.rpartition("/")[0].strip("/"))
