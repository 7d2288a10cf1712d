"""ONNX's graphs, subgraphs and local functions. Each becomes a function of the graph."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from gkviewer.formats.onnx.converters import CONVERTERS
from gkviewer.formats.onnx.converters.sequences import GIVE_SEQUENCES
from gkviewer.formats.onnx.facts import written_node
from gkviewer.formats.onnx.functions import Functions, key_of
from gkviewer.formats.onnx.nodes import GIVE_TUPLES, FileNode, NodeReader, result_of
from gkviewer.formats.onnx.scopes import (
    Body,
    ProtoNode,
    domain_of,
    in_order,
    name_and_scope,
    opsets_of,
    require_shallow,
)
from gkviewer.formats.onnx.standard_functions import standard_function
from gkviewer.formats.onnx.values import declared_type, plain_attribute, text
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import UNKNOWN, Dim, DType, TensorType, TupleType, Type, common_type, with_dims
from gkviewer.support.errors import GkError, IllTyped

_HOPEFUL_READINGS = 4


class CarriedTypes:
    """Finds the types of loop-carried values, which may change from one iteration to the next.

    A body is read as if it kept its values' types. If one does not, the file is read again with wider types.
    """

    def __init__(self) -> None:
        self._wider: dict[int, list[Type]] = {}
        self._loops = 0
        self._readings = 0
        self._settled = False

    def needs_reading(self) -> bool:
        """Asked before each reading of the file."""
        needed = not self._settled
        self._settled = True
        self._loops = 0
        self._readings += 1
        return needed

    def assume(self, first: Sequence[Type]) -> tuple[int, list[Type]]:
        """The next loop's number and its types, from those of its first iteration."""
        self._loops += 1
        if self._readings > _HOPEFUL_READINGS:
            return self._loops, [UNKNOWN] * len(first)
        return self._loops, list(map(common_type, first, self._wider.get(self._loops, first)))

    def check(self, loop: int, assumed: list[Type], results: Sequence[Type]) -> None:
        # A tensor's result of unknown type is taken to keep its dtype and rank, and a run checks that it does.
        wider = [
            with_dims(type_, lambda dim: None)
            if result == UNKNOWN and isinstance(type_, TensorType)
            else common_type(type_, result)
            for type_, result in zip(assumed, results, strict=False)
        ]
        if wider != assumed:
            self._wider[loop] = wider
            self._settled = False


class BodyReader:
    """Reads the nodes of a graph in order, and each subgraph or local function that they use as a function."""

    def __init__(self, nodes: NodeReader, functions: Functions, symbols: Set[str], carried: CarriedTypes) -> None:
        self._nodes = nodes
        self._builder = nodes.builder
        self._functions = functions
        self._symbols = symbols
        self._carried = carried
        self.main_ops: list[str] = []
        """The operator of each node of the file's main graph."""
        self._titles = Counter([MAIN])
        self._types: dict[bytes, Type] = {}

    def read_graph(self, body: Body, graph: Any, overridable: Set[str] = frozenset()) -> Node:
        """Its inputs are already defined. Returns its Output."""
        inputs = set() if body.function == MAIN else set(body.names)
        for name, tensor in self._nodes.initializers(graph):
            if name not in inputs:
                body.define(name, self._nodes.data(tensor, "Parameter" if name in overridable else "Const", name))
        body.declared |= {text(value.name): self._declared(value.type) for value in (*graph.value_info, *graph.output)}
        return self._read_nodes(body, graph.node, [value.name for value in graph.output])

    def _declared(self, proto: Any) -> Type:
        """Only the symbols of the graph's inputs can ever be bound."""
        if (key := proto.SerializeToString()) not in self._types:
            self._types[key] = with_dims(
                declared_type(proto), lambda dim: dim if isinstance(dim, int) or dim in self._symbols else None
            )
        return self._types[key]

    def _read_nodes(self, body: Body, nodes: Sequence[Any], outputs: Sequence[str]) -> Node:
        for proto_node in in_order(nodes, body):
            names = proto_node.outputs
            while names and not names[-1]:
                names.pop()
            node = self._read_node(body, proto_node)
            if len(names) == 1 and (isinstance(node.type, TensorType) or _gives_one_value(proto_node, node)):
                body.define(names[0], node)
                continue
            is_tuple = node.op != "Opaque" and proto_node.proto.op_type in GIVE_TUPLES
            picks = isinstance(node.type, TupleType) or len(names) > 1 or is_tuple
            for index, name in enumerate(names):
                if name:
                    body.define(name, self._item(node, index, name) if picks else node)
        results = [self._value(body, text(name), "the graph's output") for name in outputs]
        return self._builder.add("Output", results, {"names": [text(name) for name in outputs]}, name="output")

    def _item(self, node: Node, index: int, name: str) -> Node:
        try:
            item = self._builder.add("TupleGetItem", [node], {"index": index}, name=name, scope=node.scope)
        except IllTyped:
            raise GkError(f"{node.shown_name} has more outputs than {node.shown_op} gives") from None
        self._nodes.note(item, [node])
        return item

    def _value(self, body: Body, name: str, user: str) -> Node:
        node = body.find(name, self._builder)
        if node is None:
            raise GkError(f"{user} needs the value {name!r}, which nothing defines")
        return node

    def _read_node(self, body: Body, proto_node: ProtoNode) -> Node:
        proto = proto_node.proto
        name, scope = name_and_scope(proto_node)
        inputs = [
            body.names.get(source) or self._value(body, source, name) if source and source not in body.omitted else None
            for source in proto_node.inputs
        ]
        attributes = _resolved(body, proto_node.attributes) if proto_node.attributes else {}
        op_type = text(proto.op_type)
        if body.function == MAIN:
            self.main_ops.append(op_type)
        domain = domain_of(proto)
        scope = f"{body.path}/{scope}" if body.path and scope else body.path or scope
        node = FileNode(domain, op_type, body.opset(domain), inputs, attributes, proto_node.outputs, name, scope)
        result = self._converted(body, node, proto)
        self._builder.note_written(result, inputs, written_node, (node, proto_node.inputs))
        return result

    def _converted(self, body: Body, node: FileNode, proto: Any) -> Node:
        domain = node.domain
        op_type = node.op_type
        if self._functions and (key := key_of(proto)) in self._functions:
            return self._call(body, self._functions[key], node)
        if not domain and op_type == "If":
            return self._branch(body, node)
        if not domain and op_type == "Loop":
            return self._loop(body, node)
        if not domain and op_type == "Scan" and node.opset >= 9:
            return self._scan(body, node)
        if (domain, op_type) not in CONVERTERS and op_type != "Constant" and (function := standard_function(node)):
            return self._call(body, function, node)
        subgraphs = {
            key: self._closure(body, attribute.g, f"{node.name}/{key}")[0]
            for key, attribute in node.attributes.items()
            if attribute.g.output
        }
        result = self._nodes.read(body, node, subgraphs)
        self._nodes.note(result, node.inputs)
        return result

    @contextmanager
    def _inside(self, title: str, body: Body, **fields: Any) -> Iterator[Body]:
        require_shallow(body.depth + 1)
        function = title
        while self._titles[function]:
            self._titles[title] += 1
            function = f"{title}#{self._titles[title]}"
        self._titles[function] = 1
        self._builder.function = function
        yield replace(body, function=function, depth=body.depth + 1, names={}, declared={}, captured=[], **fields)
        self._builder.function = body.function

    def _reference(self, inner: Body) -> Node:
        return self._builder.add("Function", (), {"target": inner.function}, name=inner.function)

    def _closure(self, body: Body, graph: Any, title: str, types: Sequence[Type] = ()) -> tuple[Node, list[Type]]:
        """A subgraph as a function value, and the types of its results. `types` are those of its first inputs."""
        builder = self._builder
        with self._inside(title, body, outer=body) as inner:
            own = []
            for position, value in enumerate(graph.input):
                type_ = types[position] if position < len(types) else self._declared(value.type)
                own.append(builder.add("Input", (), {"position": position}, type_, name=text(value.name)))
                inner.define(text(value.name), own[-1])
            output = self.read_graph(inner, graph)
        for position, node in enumerate(own, len(inner.captured)):
            builder.graph.put(node.id, replace(node, attrs={"position": position}))
        function = self._reference(inner)
        if inner.captured:
            function = builder.add("Partial", [function, *(outer for outer, _ in inner.captured)], name=inner.function)
        return function, [builder.graph[result].type for result in output.inputs]

    def _branch(self, body: Body, node: FileNode) -> Node:
        then, then_types = self._closure(body, _subgraph(node, "then_branch"), f"{node.name}/then")
        otherwise, other_types = self._closure(body, _subgraph(node, "else_branch"), f"{node.name}/else")
        if len(node.inputs) != 1 or node.inputs[0] is None or len(then_types) != len(other_types):
            raise GkError(f"{node.name} needs one condition, and as many results from each branch")
        type_ = result_of(list(map(common_type, then_types, other_types)))
        return self._builder.add("If", [node.inputs[0], then, otherwise], {}, type_, **node.labels)

    def _loop(self, body: Body, node: FileNode) -> Node:
        graph = _subgraph(node, "body")
        trip_count, condition, *rest = [*node.inputs, None, None]
        trip_count = trip_count or self._nodes.data(Tensor.of(np.array(2**63 - 1)))
        # As in onnxruntime, the body can end a loop that was given no condition.
        carried = [condition or self._nodes.data(Tensor.of(np.array(True))), *filter(None, rest)]
        if len(graph.input) != 1 + len(carried) or len(graph.output) < len(carried):
            raise GkError(f"the body of {node.name} does not fit the {len(carried) - 1} values that it carries")
        counter = TensorType(DType.I64, (1,) if len(graph.input[0].type.tensor_type.shape.dim) == 1 else ())
        loop, types = self._carried.assume([source.type for source in carried])
        function, results = self._closure(body, graph, f"{node.name}/body", [counter, *types])
        self._carried.check(loop, types, results)
        scans = [
            TensorType(t.dtype, (None, *t.shape)) if isinstance(t, TensorType) else UNKNOWN
            for t in results[len(carried) :]
        ]
        type_ = TupleType((*types[1:], *scans))
        return self._builder.add("Loop", [function, trip_count, *carried], {}, type_, **node.labels)

    def _scan(self, body: Body, node: FileNode) -> Node:
        graph = _subgraph(node, "body")
        attrs = {name: plain_attribute(proto) for name, proto in node.attributes.items() if name != "body"}
        inputs = list(filter(None, node.inputs))
        scanned = attrs.get("num_scan_inputs", 0)
        states = len(inputs) - scanned
        input_axes = attrs.get("scan_input_axes") or (0,) * scanned
        if not (
            0 < scanned == len(input_axes) and len(inputs) == len(graph.input) and 0 <= states <= len(graph.output)
        ):
            raise GkError(f"the body of {node.name} does not fit its {len(inputs)} inputs")
        slices = [_without_axis(source.type, axis) for source, axis in zip(inputs[states:], input_axes, strict=True)]
        first_states = [source.type for source in inputs[:states]]
        function, results = self._closure(body, graph, f"{node.name}/body", [*first_states, *slices])
        steps = _size_along(inputs[states].type, input_axes[0])
        output_axes = attrs.get("scan_output_axes") or (0,) * len(results)
        stacks = [_with_axis(type_, axis, steps) for type_, axis in zip(results[states:], output_axes, strict=False)]
        return self._builder.add("Scan", [function, *inputs], attrs, TupleType((*first_states, *stacks)), **node.labels)

    def _call(self, body: Body, function: Any, node: FileNode) -> Node:
        builder = self._builder
        name = text(function.name)
        if len(node.inputs) > len(function.input):
            raise GkError(f"{name} takes {len(function.input)} inputs, but {node.name} gives it {len(node.inputs)}")
        arguments = {text(default.name): default for default in function.attribute_proto} | dict(node.attributes)
        given = [(text(formal), source) for formal, source in zip(function.input, node.inputs, strict=False) if source]
        opsets = body.opsets | opsets_of(function)
        path = "/".join(filter(None, (node.scope, name)))
        with self._inside(name, body, outer=None, opsets=opsets, arguments=arguments, path=path) as inner:
            for position, (formal, source) in enumerate(given):
                parameter = builder.add("Input", (), {"position": position}, source.type, name=formal)
                inner.define(formal, source if source.op == "Const" else parameter)
            inner.omitted = {text(formal) for formal in function.input} - set(inner.names)
            output = self._read_nodes(inner, function.node, function.output[: len(node.outputs) or None])
        type_ = result_of([builder.graph[result].type for result in output.inputs])
        inputs = [self._reference(inner), *(source for _, source in given)]
        return builder.add("Call", inputs, {}, type_, file_op=name, **node.labels)


def _gives_one_value(proto_node: ProtoNode, node: Node) -> bool:
    """Whether a tuple that the node gives is a sequence, and not its outputs."""
    is_passed_on = node.op in ("Depend", "If", "Call") and len(proto_node.proto.output) == 1
    return is_passed_on or proto_node.proto.op_type in GIVE_SEQUENCES


def _resolved(body: Body, attributes: Sequence[Any]) -> dict[str, Any]:
    """By name. Within a local function, one may stand for an attribute of the call."""
    found = ((text(a.name), body.arguments.get(text(a.ref_attr_name)) if a.ref_attr_name else a) for a in attributes)
    return {key: attribute for key, attribute in found if attribute is not None}


def _subgraph(node: FileNode, key: str) -> Any:
    if key not in node.attributes or not node.attributes[key].g.output:
        raise GkError(f"{node.name} has no {key}")
    return node.attributes[key].g


def _size_along(type_: Type, axis: int) -> Dim:
    return type_.shape[axis] if isinstance(type_, TensorType) and -type_.rank <= axis < type_.rank else None


def _without_axis(type_: Type, axis: int) -> Type:
    if not (isinstance(type_, TensorType) and type_.rank):
        return UNKNOWN
    return TensorType(type_.dtype, tuple(dim for other, dim in enumerate(type_.shape) if other != axis % type_.rank))


def _with_axis(type_: Type, axis: int, size: Dim) -> Type:
    if not isinstance(type_, TensorType):
        return UNKNOWN
    axis %= type_.rank + 1
    return TensorType(type_.dtype, (*type_.shape[:axis], size, *type_.shape[axis:]))
