"""ONNX's plain nodes and its data: all that has no body of its own."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gkviewer.formats.builder import GraphBuilder, refusal_of
from gkviewer.formats.onnx.converters import CONVERTERS, Conversion, NodeContext
from gkviewer.formats.onnx.scopes import OLDEST_OPSET, Body
from gkviewer.formats.onnx.values import dense_of, plain_attribute, tensor_of, text
from gkviewer.formats.weights import Weights
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import UNKNOWN, ForeignType, TupleType, Type
from gkviewer.ops import OPERATORS
from gkviewer.ops.dynamic import attr_value
from gkviewer.support.errors import GkError, IllTyped


@dataclass(slots=True)
class FileNode:
    """A node of the file, with its names looked up."""

    op: str
    """With its domain, unless that is the standard one."""
    inputs: Sequence[Node | None]
    attributes: Mapping[str, Any]
    outputs: Sequence[str]
    name: str
    scope: str

    @property
    def labels(self) -> dict[str, Any]:
        return {"name": self.name, "scope": self.scope}


class _Precedent(NamedTuple):
    """What a node of the file became, so that its like in the next layer need not be converted and typed again."""

    result: Node
    settings: Sequence[Node | None]
    """The inputs after its operands. Their values may have become attributes, so they must be the very same."""


def _structural_key(opset: int, node: FileNode) -> Hashable:
    """All that a converter can see of a node, but for its seed and the values of its inputs."""
    facts: list[Hashable] = [node.op, opset, len(node.outputs)]
    for source in node.inputs:
        facts.append(source and source.type)
    for key, proto in node.attributes.items():
        facts.append((key, proto.SerializeToString()))
    return tuple(facts)


def result_of(types: Sequence[Type]) -> Type:
    return types[0] if len(types) == 1 else TupleType(tuple(types))


class NodeReader:
    def __init__(self, builder: GraphBuilder, weights: Weights) -> None:
        self.builder = builder
        self._weights = weights
        self._precedents: dict[Hashable, _Precedent] = {}

    def initializers(self, graph: Any) -> Iterator[tuple[str, Tensor | ForeignType]]:
        for proto in graph.initializer:
            yield text(proto.name), tensor_of(text(proto.name), proto, self._weights)
        for sparse in graph.sparse_initializer:
            yield text(sparse.values.name), dense_of(text(sparse.values.name), sparse, self._weights)

    def data(self, tensor: Tensor | ForeignType, op: str = "Const", name: str = "") -> Node:
        if isinstance(tensor, ForeignType):
            return self.builder.add("Literal", (), {"value": tensor.name}, tensor, name=name)
        return self.builder.add_typed(op, (), {"value": tensor}, tensor.type, function=MAIN, name=name)

    def read(self, body: Body, node: FileNode, subgraphs: Sequence[Node]) -> Node:
        """What has no meaning here is kept as an opaque node, which takes its subgraphs as inputs."""
        if node.op not in CONVERTERS:
            attrs = self._attributes(node)
            if node.op == "Constant":
                return self._constant(attrs, node.outputs[0] if node.outputs and not node.scope else node.name)
            return self._opaque(body, node, subgraphs, attrs, {})
        opset = body.opsets.get("", OLDEST_OPSET)
        seed = self.builder.graph.new_id()
        likeness = _structural_key(opset, node)
        if (precedent := self._precedents.get(likeness)) and (repeated := self._repeat(precedent, node)):
            return repeated
        use = NodeContext(node.op, opset, node.inputs, self._attributes(node), len(node.outputs), seed)
        try:
            form = _converted(use)
            result = self._build(form, node.op, len(node.outputs), node.labels)
        except (IllTyped, LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            return self._opaque(body, node, subgraphs, use.attrs, refusal_of(error))
        if _can_be_repeated(node, form, result):
            self._precedents[likeness] = _Precedent(result, node.inputs[len(result.inputs) :])
        return result

    def _repeat(self, precedent: _Precedent, node: FileNode) -> Node | None:
        like = precedent.result
        count = len(precedent.result.inputs)
        if node.inputs[count:] != precedent.settings:
            return None
        operands = list(filter(None, node.inputs[:count]))
        return self.builder.add_typed(like.op, operands, like.attrs, like.type, node.name, node.scope, like.file_op)

    def _opaque(
        self, body: Body, node: FileNode, subgraphs: Sequence[Node], attrs: Mapping[str, Any], refusal: dict[str, str]
    ) -> Node:
        plain = {key: value for key, value in attrs.items() if not isinstance(value, Tensor | ForeignType | None)}
        type_ = result_of([body.declared.get(output, UNKNOWN) for output in node.outputs])
        inputs = [*filter(None, node.inputs), *subgraphs]
        return self.builder.add("Opaque", inputs, plain | refusal, type_, file_op=node.op, **node.labels)

    def _attributes(self, node: FileNode) -> dict[str, Any]:
        return {key: self._attribute(node.name, attribute) for key, attribute in node.attributes.items()}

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
            return self.data(value, name=name)
        dtypes = {"value_float": np.float32, "value_int": np.int64}
        if key.rstrip("s") in dtypes and all(isinstance(x, int | float) for x in np.array(value, object).flat):
            return self.data(Tensor.of(np.array(value).astype(dtypes[key.rstrip("s")])), name=name)
        if key.startswith("value_string"):
            return self.data(ForeignType("string"), name=name)
        raise GkError(f"the constant {name} has no value")

    def _build(self, form: Conversion, file_op: str, outputs: int, labels: Mapping[str, str]) -> Node:
        builder = self.builder
        op = form.op
        attrs = dict(form.attrs)
        inputs = [operand if isinstance(operand, Node) else self.data(operand) for operand in form.operands]
        computed = {}
        for key, setting in form.attrs.items():
            if isinstance(setting, Node):
                value = builder.inference.value(setting) if setting.op == "Const" else None
                if value is None:
                    computed[key] = attrs.pop(key)
                else:
                    attrs[key] = attr_value(OPERATORS[op], key, value)
        if attrs.get("parts", outputs) != outputs:
            raise IllTyped(f"has {outputs} outputs for {attrs['parts']} parts")
        if computed:
            op, attrs, inputs = "Dynamic", {"op": op, "settings": list(computed)} | attrs, [*inputs, *computed.values()]
        type_ = builder.result_type(op, inputs, attrs)
        if type_ != UNKNOWN and outputs > (len(type_.items) if isinstance(type_, TupleType) else 1):
            raise IllTyped(f"with {outputs} outputs is not supported")
        node = builder.add(op, inputs, attrs, type_, file_op=None if file_op == op else file_op, **labels)
        return builder.add("Cast", [node], {"to": form.cast_to}, scope=node.scope) if form.cast_to else node


def _converted(use: NodeContext) -> Conversion:
    # What changed before then was broadcasting and attributes, so a plain unary operator is the same.
    if use.opset < OLDEST_OPSET and (use.attrs or len(use.inputs) > 1):
        raise IllTyped(f"opset {use.opset} is too old; convert the model with onnx.version_converter")
    if foreign := [source.type for source in use.given() if isinstance(source.type, ForeignType)]:
        raise IllTyped(f"cannot take {foreign[0]}")
    return CONVERTERS[use.op](use)


def _can_be_repeated(node: FileNode, form: Conversion, result: Node) -> bool:
    """Whether it became one plain node, with no seed of its own, whose operands come first and are not settings."""
    if result.op == "Dynamic" or form.cast_to or "seed" in form.attrs:
        return False
    first = tuple(source and source.id for source in node.inputs[: len(result.inputs)])
    settings = {setting.id for setting in form.attrs.values() if isinstance(setting, Node)}
    return result.inputs == first and settings.isdisjoint(first)
