"""Reading MindIR, as MindSpore 1.10 and 2.10 export it."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from gkviewer.errors import GkError, IllTyped
from gkviewer.formats.builder import Builder, refusal_of
from gkviewer.formats.mindir_schema import model_class
from gkviewer.formats.mindir_values import attribute_value, scalar_tensor, stated_type, tensor_data, tensor_type, text
from gkviewer.formats.mindspore_ops import MAJOR_VERSION, OTHER_OP, PRIMITIVES, Primitive
from gkviewer.formats.weights import Weights
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TOKEN, UNKNOWN, TensorType, TupleType, Type, as_tensor, compatible
from gkviewer.ops import OPERATORS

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
    def __init__(self, path: Path, content: bytes, model: Any) -> None:
        self._model = model
        self._builder = Builder("mindir", path)
        self._weights = Weights(path, content)
        self._primitives = {entry.name: entry for entry in model.primitives}
        self._functions = {function.name for function in model.functions}
        self._major_version = 1 if model.model_version.startswith((b"0.", b"1.")) else 2
        self._counts: Counter[str] = Counter()
        self._constants: dict[bytes, Any] = {}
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
                self._constants[name] = attribute_value(text(name), proto.attribute[0], self._weights)
        for graph in graphs:
            self._builder.function = MAIN if graph is graphs[0] else text(graph.name)
            self._read_function(graph)
        self._builder.graph.file_ops = self._counts
        return self._builder.graph

    def _read_function(self, graph: Any) -> None:
        prefix = graph.name + b":"
        for position, value in enumerate(graph.input):
            name = text(value.name.removeprefix(prefix))
            type_ = stated_type(value.attr_info) if value.HasField("attr_info") else UNKNOWN
            type_ = tensor_type(value.tensor[0]) if len(value.tensor) == 1 else type_
            if isinstance(type_, TensorType) and self._builder.function == MAIN:
                dims = (f"{name}_{axis}" if dim is None else dim for axis, dim in enumerate(type_.shape))
                type_ = TensorType(type_.dtype, tuple(dims))
            self._nodes[value.name] = self._builder.add("Input", (), {"position": position}, type_, name=name)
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
        if name not in self._nodes:
            if name in self._constants:
                self._nodes[name] = self._constant(self._constants[name])
            elif name in self._functions:
                attrs = {"target": text(name)}
                self._nodes[name] = self._builder.add("Function", (), attrs, name=text(name), function=MAIN)
            else:
                raise GkError(f"{text(name)} is used before it is defined: the file is cut short or damaged")
        return self._nodes[name]

    def _constant(self, value: Any) -> Node:
        if value is TOKEN:
            return self._builder.add("Token", name="U", function=MAIN)
        if isinstance(value, tuple) and all(isinstance(item, Tensor | int | float) for item in value):
            return self._builder.add("MakeTuple", [self._constant(item) for item in value], function=MAIN)
        if isinstance(value, bool | int | float | Tensor):
            return self._builder.constant(value if isinstance(value, Tensor) else scalar_tensor(value), function=MAIN)
        return self._builder.add("Literal", attrs={"value": _plain(value)}, function=MAIN)

    def _read_node(self, proto: Any) -> Node:
        stated = _result_type(proto)
        scope, _, name = text(proto.domain).rpartition("/")
        labels = {"name": name if scope else "", "scope": scope}
        callee = proto.op_type.removeprefix(b"REF::")
        if callee in self._functions or callee in self._nodes:
            self._counts["Call"] += 1
            return self._builder.add("Call", [self._node(n) for n in (callee, *proto.input)], {}, stated, **labels)
        if callee in self._primitives:
            file_op, attributes = text(self._primitives[callee].op_type), self._primitives[callee].attribute
        elif callee == proto.op_type:
            file_op, attributes = text(callee), [a for a in proto.attribute if a.name != b"shape"]
        else:
            raise GkError(f"the operator {text(callee)} is not defined: the file is cut short or damaged")
        settings = {text(a.name): attribute_value(text(a.name), a, self._weights) for a in attributes[:]}
        self._counts[file_op] += 1
        refusal = {}
        if file_op in PRIMITIVES:
            try:
                return self._known(file_op, proto.input[:], settings, stated, labels)
            except (IllTyped, LookupError, TypeError, ValueError, AttributeError) as error:
                refusal = refusal_of(error)
        attrs = {key: _plain(value) for key, value in settings.items() if key not in ("input_names", "output_names")}
        inputs = [self._node(source) for source in proto.input]
        return self._builder.add("Opaque", inputs, attrs | refusal, stated, file_op=file_op, **labels)

    def _known(
        self, file_op: str, names: list[bytes], settings: dict[str, Any], stated: Type, labels: dict[str, str]
    ) -> Node:
        primitive = PRIMITIVES[file_op]
        count = len(names) if primitive.operands is None else primitive.operands
        token = names[-1:] if len(names) > count and self._is_token(names[-1]) else []
        if not all(name in self._constants for name in names[count : len(names) - len(token)]):
            raise IllTyped("with settings that are computed is not supported")
        given = [_plain(self._constants[name]) for name in names[count : len(names) - len(token)]]
        if len(given) > len(primitive.settings):
            raise IllTyped("has more inputs than are known")
        trailing = dict(zip(primitive.settings, given, strict=False))
        attrs = primitive.attrs(settings | trailing | {MAJOR_VERSION: self._major_version})
        op = attrs.pop(OTHER_OP, primitive.op)
        inputs = self._operands(primitive, names[:count] + token)
        inferred = self._builder.result_type(op, inputs, attrs)
        if not compatible(_as_stated(op, inferred, stated), stated) and op not in ("MakeTuple", "Depend"):
            raise IllTyped(f"gives {inferred}, not {stated}")
        type_ = stated if inferred == UNKNOWN else inferred
        node = self._builder.add(op, inputs, attrs, type_, file_op=None if file_op == op else file_op, **labels)
        if isinstance(type_, TupleType) and isinstance(stated, TensorType):
            return self._builder.add("TupleGetItem", [node], {"index": 0}, scope=labels["scope"])
        return node

    def _is_token(self, name: bytes) -> bool:
        return self._constants.get(name) is TOKEN or (name in self._nodes and self._nodes[name].type == TOKEN)

    def _operands(self, primitive: Primitive, names: list[bytes]) -> list[Node]:
        if primitive.tuple_operand:
            items = self._node(names[0])
            count = len(items.type.items) if isinstance(items.type, TupleType) else 0
            if items.op == "MakeTuple":
                return [self._builder.graph[id] for id in items.inputs]
            return [self._builder.add("TupleGetItem", [items], {"index": index}) for index in range(count)]
        if not (primitive.scalar_operand and isinstance(self._constants.get(names[-1]), int | float)):
            return [self._node(name) for name in names]
        inputs = [self._node(name) for name in names[:-1]]
        dtype, scalar = as_tensor(inputs[0].type).dtype, self._constants[names[-1]]
        number = Tensor.filled(TensorType(dtype, ()), scalar)
        return [
            *inputs,
            self._builder.constant(number if dtype.is_float or isinstance(scalar, int) else scalar_tensor(scalar)),
        ]


def _result_type(proto: Any) -> Type:
    for attribute in proto.attribute[:]:
        if attribute.name == b"shape":
            return stated_type(attribute)
    return UNKNOWN


def _as_stated(op: str, inferred: Type, stated: Type) -> Type:
    """Here an operator gives every parameter that it writes as a result too, where MindSpore may give fewer."""
    if not (OPERATORS[op].writes and isinstance(inferred, TupleType)):
        return inferred
    return TupleType(inferred.items[: len(stated.items)]) if isinstance(stated, TupleType) else inferred.items[0]


def _plain(value: Any) -> Any:
    """A setting as plain Python, also where MindSpore wrote it as a small tensor."""
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, Tensor):
        small = value.type.rank <= 1 and not value.in_file
        items = np.asarray(value.array(), float if value.type.dtype.is_float else None).tolist() if small else None
        return tuple(items) if isinstance(items, list) else items
    return None if value is TOKEN else value
