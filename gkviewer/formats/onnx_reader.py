"""Reading ONNX. Subgraphs and local functions become functions of the graph."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from gkviewer.errors import GkError, IllTyped
from gkviewer.formats.builder import Builder, refusal_of
from gkviewer.formats.onnx_ops import CONVERTERS, Form, Use
from gkviewer.formats.onnx_scopes import MAX_NESTING, Body, in_order, name_and_scope
from gkviewer.formats.onnx_values import declared_type, dense_of, plain_attribute, schema, tensor_of, text
from gkviewer.formats.weights import Weights
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import UNKNOWN, DType, ForeignType, TensorType, TupleType, Type, common_type, with_dims
from gkviewer.ops.dynamic import setting_value

OLDEST_OPSET = 7
MAX_CALLED_NODES = 500_000
"""Each call of a local function gets a body of its own, so nested calls multiply."""
_IR_VERSION_TAG, _LARGEST_IR_VERSION = 0x08, 64
_STANDARD = ("", "ai.onnx")


def read_onnx(path: Path) -> Graph:
    content = path.read_bytes()
    try:
        model = schema().ModelProto.FromString(content)
    except DecodeError:
        model = None
    if model is None or not (model.graph.output and model.opset_import):
        if len(content) > 1 and content[0] == _IR_VERSION_TAG and 0 < content[1] < _LARGEST_IR_VERSION:
            raise GkError("this ONNX file is cut short, damaged, or nested more deeply than protobuf reads")
        pointer = content.startswith(b"version https://git-lfs")
        raise GkError("this is a Git LFS pointer; run `git lfs pull`" if pointer else "this is not an ONNX file")
    return _Reader(path, content, model).read()


def _opsets(imports: Sequence[Any]) -> dict[str, int]:
    return {"" if entry.domain in _STANDARD else entry.domain: entry.version for entry in imports}


def _result_of(types: Sequence[Type]) -> Type:
    return types[0] if len(types) == 1 else TupleType(tuple(types))


class _Reader:
    def __init__(self, path: Path, content: bytes, model: Any) -> None:
        self._model = model
        self._builder = Builder("onnx", path)
        self._weights = Weights(path, content)
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._sizes: dict[Any, int | None] = {}
        self._bodies: Counter[str] = Counter()
        self._symbols: set[str] = set()

    def read(self) -> Graph:
        graph, body = self._model.graph, Body(MAIN, _opsets(self._model.opset_import))
        if body.opsets.get("", OLDEST_OPSET) < OLDEST_OPSET:
            raise GkError(f"its opset is {body.opsets['']}; convert it to 9 or later with onnx.version_converter")
        if self._called_nodes(graph.node, 0) > MAX_CALLED_NODES:
            raise GkError(f"its local functions unfold to more than {MAX_CALLED_NODES:,} nodes, which is the limit")
        weights = {proto.name for proto in graph.initializer}
        for position, value in enumerate(value for value in graph.input if value.name not in weights):
            name, type_ = text(value.name), declared_type(value.type)
            if isinstance(type_, TensorType):
                dims = [f"{name}_{axis}" if dim is None else dim for axis, dim in enumerate(type_.shape)]
                self._symbols.update(dim for dim in dims if isinstance(dim, str))
                type_ = TensorType(type_.dtype, tuple(dims))
            body.define(name, self._builder.add("Input", (), {"position": position}, type_, name=name))
        # Before IR version 4 every initializer had to be listed as an input, which did not make it one.
        self._read_graph(body, graph, {value.name for value in graph.input if self._model.ir_version >= 4})
        self._builder.graph.file_ops = Counter(text(node.op_type) for node in graph.node)
        return self._builder.graph

    def _called_nodes(self, nodes: Sequence[Any], depth: int) -> int:
        if depth > MAX_NESTING:
            raise GkError(f"its graphs and functions are nested more than {MAX_NESTING} deep, which is the limit")
        total = 0
        for node in nodes if self._functions else ():
            total += sum(self._called_nodes(a.g.node, depth + 1) for a in node.attribute if a.g.node)
            if (key := (node.domain, node.op_type, node.overload)) in self._functions:
                if key not in self._sizes:
                    self._sizes[key] = None
                    self._sizes[key] = len(self._functions[key].node) + self._called_nodes(
                        self._functions[key].node, depth + 1
                    )
                if (size := self._sizes[key]) is None:
                    raise GkError(f"the local function {text(node.op_type)} calls itself, which ONNX forbids")
                total += size
        return total

    def _declared(self, proto: Any) -> Type:
        """Only the symbols of the graph's inputs can ever be bound."""
        return with_dims(
            declared_type(proto), lambda dim: dim if isinstance(dim, int) or dim in self._symbols else None
        )

    def _read_graph(self, body: Body, graph: Any, overridable: set[str]) -> Node:
        tensors = [(text(proto.name), tensor_of(text(proto.name), proto, self._weights)) for proto in graph.initializer]
        for sparse in graph.sparse_initializer:
            tensors.append((text(sparse.values.name), dense_of(text(sparse.values.name), sparse, self._weights)))
        for name, tensor in tensors:
            if name not in body.names or body.function == MAIN:
                body.define(name, self._data(tensor, "Parameter" if name in overridable else "Const", name=name))
        body.declared |= {text(value.name): self._declared(value.type) for value in (*graph.value_info, *graph.output)}
        return self._read_nodes(body, graph.node, [value.name for value in graph.output])

    def _data(self, tensor: Tensor | ForeignType, op: str = "Const", **labels: str) -> Node:
        if isinstance(tensor, ForeignType):
            return self._builder.add("Literal", (), {"value": tensor.name}, tensor, **labels)
        return self._builder.add(op, (), {"value": tensor}, tensor.type, function=MAIN, **labels)

    def _read_nodes(self, body: Body, nodes: Sequence[Any], outputs: Sequence[str]) -> Node:
        for proto in in_order(nodes, body.depth):
            names = [text(name) for name in proto.output]
            while names and not names[-1]:
                names.pop()
            node = self._read_node(body, proto, names)
            for index, name in ((index, name) for index, name in enumerate(names) if name):
                picks = isinstance(node.type, TupleType) or len(names) > 1
                body.define(name, self._item(node, index, name) if picks else node)
        results = [self._value(body, text(name), "the graph's output") for name in outputs]
        return self._builder.add("Output", results, {"names": [text(name) for name in outputs]}, name="output")

    def _item(self, node: Node, index: int, name: str) -> Node:
        try:
            return self._builder.add("TupleGetItem", [node], {"index": index}, name=name, scope=node.scope)
        except IllTyped:
            raise GkError(f"{node.shown_name} has more outputs than {node.shown_op} gives") from None

    def _value(self, body: Body, name: str, user: str) -> Node:
        node = body.find(name, self._builder)
        if node is None:
            raise GkError(f"{user} needs the value {name!r}, which nothing defines")
        return node

    def _read_node(self, body: Body, proto: Any, outputs: Sequence[str]) -> Node:
        op, (name, scope) = text(proto.op_type), name_and_scope(proto)
        labels = {"name": name, "scope": "/".join(filter(None, (body.path, scope)))}
        inputs = [
            self._value(body, text(source), name) if source and source not in body.omitted else None
            for source in proto.input
        ]
        resolved = (
            (text(a.name), body.arguments.get(a.ref_attr_name) if a.ref_attr_name else a) for a in proto.attribute
        )
        attributes = {key: attribute for key, attribute in resolved if attribute is not None}
        if (key := (proto.domain, proto.op_type, proto.overload)) in self._functions:
            return self._call(body, self._functions[key], inputs, attributes, labels)
        attrs = {key: self._attribute(name, attribute) for key, attribute in attributes.items()}
        standard, refusal = proto.domain in _STANDARD, {}
        if standard and op == "Constant":
            return self._constant(attrs, outputs[0] if outputs and scope == "" else name)
        if standard and op in ("If", "Loop"):
            return (self._branch if op == "If" else self._loop)(body, inputs, attributes, labels)
        if standard and op in CONVERTERS:
            use = Use(op, body.opsets.get("", OLDEST_OPSET), inputs, attrs, len(outputs), self._builder.graph.new_id())
            try:
                if foreign := [node.type for node in use.given() if isinstance(node.type, ForeignType)]:
                    raise IllTyped(f"cannot take {foreign[0]}")
                return self._build(CONVERTERS[op](use), op, len(outputs), labels)
            except (IllTyped, LookupError, TypeError, ValueError) as error:
                refusal = refusal_of(error)
        subgraphs = [self._closure(body, a.g, f"{name}/{key}", [])[0] for key, a in attributes.items() if a.g.output]
        plain = {key: value for key, value in attrs.items() if not isinstance(value, Tensor | ForeignType | None)}
        type_ = _result_of([body.declared.get(output, UNKNOWN) for output in outputs])
        shown = op if standard else f"{text(proto.domain)}.{op}"
        return self._builder.add(
            "Opaque", [*filter(None, inputs), *subgraphs], plain | refusal, type_, file_op=shown, **labels
        )

    def _attribute(self, node_name: str, proto: Any) -> Any:
        if proto.HasField("t"):
            return tensor_of(node_name, proto.t, self._weights)
        return (
            dense_of(node_name, proto.sparse_tensor, self._weights)
            if proto.HasField("sparse_tensor")
            else plain_attribute(proto)
        )

    def _constant(self, attrs: Mapping[str, Any], name: str) -> Node:
        key, value = next(iter(attrs.items()), ("", None))
        if isinstance(value, Tensor | ForeignType):
            return self._data(value, name=name)
        dtypes = {"value_float": np.float32, "value_int": np.int64}
        if key.rstrip("s") in dtypes and all(isinstance(x, int | float) for x in np.array(value, object).flat):
            return self._data(Tensor.of(np.array(value).astype(dtypes[key.rstrip("s")])), name=name)
        if key.startswith("value_string"):
            return self._data(ForeignType("string"), name=name)
        raise GkError(f"the constant {name} has no value")

    def _build(self, form: Form, file_op: str, outputs: int, labels: Mapping[str, str]) -> Node:
        builder, op, attrs = self._builder, form.op, dict(form.attrs)
        inputs = [operand if isinstance(operand, Node) else self._data(operand) for operand in form.operands]
        computed = {}
        for key, setting in form.attrs.items():
            if isinstance(setting, Node):
                value = builder.inference.value(setting) if setting.op == "Const" else None
                if value is None:
                    computed[key] = attrs.pop(key)
                else:
                    attrs[key] = setting_value(key, value)
        if computed:
            op, attrs, inputs = "Dynamic", {"op": op, "settings": list(computed)} | attrs, [*inputs, *computed.values()]
        type_ = builder.result_type(op, inputs, attrs)
        if type_ != UNKNOWN and outputs > (len(type_.items) if isinstance(type_, TupleType) else 1):
            raise IllTyped(f"with {outputs} outputs is not supported")
        node = builder.add(op, inputs, attrs, type_, file_op=None if file_op == op else file_op, **labels)
        return builder.add("Cast", [node], {"to": form.cast_to}, scope=node.scope) if form.cast_to else node

    @contextmanager
    def _inside(self, title: str, body: Body, **fields: Any) -> Iterator[Body]:
        self._bodies[title] += 1
        function = f"{title or 'body'}#{self._bodies[title]}" if self._bodies[title] > 1 or not title else title
        if body.depth >= MAX_NESTING:
            raise GkError(f"its graphs and functions are nested more than {MAX_NESTING} deep, which is the limit")
        self._builder.function = function
        yield replace(body, function=function, depth=body.depth + 1, names={}, declared={}, captured=[], **fields)
        self._builder.function = body.function

    def _reference(self, inner: Body) -> Node:
        return self._builder.add("Function", (), {"target": inner.function}, name=inner.function)

    def _closure(self, body: Body, graph: Any, title: str, types: Sequence[Type]) -> tuple[Node, list[Type]]:
        """A subgraph as a function value, and the types of its results. `types` are those of its first inputs."""
        builder = self._builder
        with self._inside(title, body, outer=body) as inner:
            own = []
            for position, value in enumerate(graph.input):
                type_ = types[position] if position < len(types) else self._declared(value.type)
                own.append(builder.add("Input", (), {"position": position}, type_, name=text(value.name)))
                inner.define(text(value.name), own[-1])
            output = self._read_graph(inner, graph, set())
        for position, node in enumerate(own, len(inner.captured)):
            builder.graph.put(node.id, replace(node, attrs={"position": position}))
        function = self._reference(inner)
        if inner.captured:
            function = builder.add("Partial", [function, *(outer for outer, _ in inner.captured)], name=inner.function)
        return function, [builder.graph[result].type for result in output.inputs]

    def _subgraph(self, attributes: Mapping[str, Any], key: str, labels: Mapping[str, str]) -> Any:
        if key not in attributes or not attributes[key].g.output:
            raise GkError(f"{labels['name']} has no {key}")
        return attributes[key].g

    def _branch(
        self, body: Body, inputs: list[Node | None], attributes: Mapping[str, Any], labels: dict[str, str]
    ) -> Node:
        (then, then_types), (otherwise, other_types) = (
            self._closure(body, self._subgraph(attributes, f"{side}_branch", labels), f"{labels['name']}/{side}", [])
            for side in ("then", "else")
        )
        if len(inputs) != 1 or inputs[0] is None or len(then_types) != len(other_types):
            raise GkError(f"{labels['name']} needs one condition, and as many results from each branch")
        type_ = _result_of(list(map(common_type, then_types, other_types)))
        return self._builder.add("If", [inputs[0], then, otherwise], {}, type_, **labels)

    def _loop(
        self, body: Body, inputs: list[Node | None], attributes: Mapping[str, Any], labels: dict[str, str]
    ) -> Node:
        graph, (turns, condition, *rest) = (
            self._subgraph(attributes, "body", labels),
            [*inputs, None, None][: max(len(inputs), 2)],
        )
        carried = [node for node in rest if node]
        if len(graph.input) != 2 + len(carried) or len(graph.output) <= len(carried):
            raise GkError(f"the body of {labels['name']} does not fit the {len(carried)} values that it carries")
        # A carried value may change its size from turn to turn.
        types = [
            TensorType(DType.I64, ()),
            TensorType(DType.BOOL, ()),
            *(with_dims(n.type, lambda dim: None) for n in carried),
        ]
        function, (_, *results) = self._closure(body, graph, f"{labels['name']}/body", types)
        finals = [common_type(node.type, type_) for node, type_ in zip(carried, results, strict=False)]
        scans = [
            TensorType(t.dtype, (None, *t.shape)) if isinstance(t, TensorType) else UNKNOWN
            for t in results[len(carried) :]
        ]
        operands = [
            turns or self._data(Tensor.of(np.array(2**63 - 1))),
            condition or self._data(Tensor.of(np.array(True))),
        ]
        attrs = {"counted": True} if condition is None else {}  # with no condition given, the body's is ignored
        return self._builder.add("Loop", [function, *operands, *carried], attrs, TupleType((*finals, *scans)), **labels)

    def _call(
        self,
        body: Body,
        function: Any,
        inputs: list[Node | None],
        attributes: Mapping[str, Any],
        labels: dict[str, str],
    ) -> Node:
        builder, name = self._builder, text(function.name)
        arguments = {default.name: default for default in function.attribute_proto} | dict(attributes)
        given = [(text(formal), node) for formal, node in zip(function.input, inputs, strict=False) if node]
        opsets, path = body.opsets | _opsets(function.opset_import), "/".join(filter(None, (labels["scope"], name)))
        with self._inside(name, body, outer=None, opsets=opsets, arguments=arguments, path=path) as inner:
            for position, (formal, node) in enumerate(given):
                parameter = builder.add("Input", (), {"position": position}, node.type, name=formal)
                inner.define(formal, node if node.op == "Const" else parameter)
            inner.omitted = {text(formal) for formal in function.input} - set(inner.names)
            output = self._read_nodes(inner, function.node, function.output)
        type_ = _result_of([builder.graph[result].type for result in output.inputs])
        return builder.add(
            "Call", [self._reference(inner), *(node for _, node in given)], {}, type_, file_op=name, **labels
        )
