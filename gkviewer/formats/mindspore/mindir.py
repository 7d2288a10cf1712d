"""Reading MindIR, as MindSpore 1.10 and 2.10 export it."""

from collections import Counter
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from gkviewer.formats.builder import GraphBuilder
from gkviewer.formats.mindspore.mindir_schema import model_class
from gkviewer.formats.mindspore.mindir_values import attribute_value, stated_type, tensor_data, tensor_type, text
from gkviewer.formats.mindspore.nodes import MindSporeNodes
from gkviewer.formats.mindspore.operands import Operand, PendingConstant
from gkviewer.formats.weights import Weights
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import UNKNOWN, Type
from gkviewer.support.errors import GkError

_SIGNATURE = b"MindSpore"


def read_mindir(path: Path) -> Graph:
    content = path.read_bytes()
    try:
        model = model_class().FromString(content)
    except DecodeError:
        model = None
    if model is None or not model.graph.output:
        if _SIGNATURE in content[:64]:
            raise GkError("this MindIR file is cut short or damaged")
        raise GkError("this is not a MindIR file (an encrypted export cannot be read either)")
    if model.HasField("little_endian") and not model.little_endian:
        raise GkError("big-endian MindIR is not supported")
    return _Reader(path, content, model).read()


class _Reader:
    """Builds a graph from a parsed MindIR model, one function at a time."""

    def __init__(self, path: Path, content: bytes, model: Any) -> None:
        self._model = model
        self._builder = GraphBuilder("mindir", path)
        self._weights = Weights(path, content)
        self._primitives = {entry.name: entry for entry in model.primitives}
        self._functions = {function.name for function in model.functions}
        self._maker = MindSporeNodes(self._builder, 1 if model.model_version.startswith((b"0.", b"1.")) else 2)
        self._counts: Counter[str] = Counter()
        self._constants: dict[bytes, PendingConstant] = {}
        self._nodes: dict[bytes, Node] = {}

    def read(self) -> Graph:
        graphs = [self._model.graph, *self._model.functions]
        for name, count in Counter([MAIN, *(text(graph.name) for graph in graphs[1:])]).items():
            if count > 1:
                raise GkError(f"the function {name} is defined twice" if name else "a function has no name")
        # A constant is written once in a file, and other functions use it, earlier ones too.
        for proto in (proto for graph in graphs for proto in graph.node if proto.op_type == b"Constant"):
            if proto.output and proto.attribute:
                name = proto.output[0]
                self._constants[name] = PendingConstant(attribute_value(text(name), proto.attribute[0], self._weights))
        for graph in graphs:
            self._builder.function = MAIN if graph is graphs[0] else text(graph.name)
            self._read_function(graph)
        self._maker.finish()
        self._builder.graph.file_ops = self._counts
        self._builder.graph.facts.metadata = _metadata_of(self._model)
        return self._builder.graph

    def _read_function(self, graph: Any) -> None:
        prefix = graph.name + b":"
        for position, value in enumerate(graph.input):
            name = text(value.name.removeprefix(prefix))
            type_ = stated_type(value.attr_info) if value.HasField("attr_info") else UNKNOWN
            type_ = tensor_type(value.tensor[0]) if len(value.tensor) == 1 else type_
            self._nodes[value.name] = self._maker.input(name, position, type_)
        for proto in graph.parameter:
            name = text(proto.ref_key or proto.name.removeprefix(prefix))
            data = tensor_data(name, proto, self._weights)
            attrs = {"value": data} if data else {}
            self._nodes[proto.name] = self._builder.add("Parameter", (), attrs, tensor_type(proto), name=name)
        for proto in graph.node:
            if not proto.output:
                raise GkError(f"a node of {text(graph.name)} has no name")
            if proto.op_type != b"Constant":
                self._nodes[proto.output[0]] = self._read_node(proto)
        self._builder.add("Output", [self._node(value.name) for value in graph.output], name="output")

    def _node(self, name: bytes) -> Node:
        return self._maker.node(self._operand(name))

    def _operand(self, name: bytes) -> Operand:
        if name not in self._nodes:
            if name in self._constants:
                return self._constants[name]
            if name not in self._functions:
                raise GkError(f"{text(name)} is used before it is defined: the file is cut short or damaged")
            self._nodes[name] = self._builder.add(
                "Function", (), {"target": text(name)}, name=text(name), function=MAIN
            )
        return self._nodes[name]

    def _read_node(self, proto: Any) -> Node:
        stated = _result_type(proto)
        scope, _, name = text(proto.domain).rpartition("/")
        labels = {"name": name if scope else "", "scope": scope}
        callee = proto.op_type.removeprefix(b"REF::")
        if callee in self._functions or callee in self._nodes:
            self._counts["Call"] += 1
            return self._maker.call([self._operand(name) for name in (callee, *proto.input)], stated, labels)
        if callee in self._primitives:
            file_op = text(self._primitives[callee].op_type)
            attributes = self._primitives[callee].attribute
        elif callee == proto.op_type:
            file_op = text(callee)
            attributes = [a for a in proto.attribute if a.name != b"shape"]
        else:
            raise GkError(f"the operator {text(callee)} is not defined: the file is cut short or damaged")
        settings = {text(a.name): attribute_value(text(a.name), a, self._weights) for a in attributes[:]}
        self._counts[file_op] += 1
        return self._maker.primitive(file_op, list(map(self._operand, proto.input)), settings, stated, labels)


def _metadata_of(model: Any) -> dict[str, str]:
    entries = {"Producer": f"MindSpore {text(model.model_version)}".strip(), "Graph": text(model.graph.name)}
    return {key: value for key, value in entries.items() if value}


def _result_type(proto: Any) -> Type:
    for attribute in proto.attribute[:]:
        if attribute.name == b"shape":
            return stated_type(attribute)
    return UNKNOWN
