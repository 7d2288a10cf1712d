"""Reading ONNX's data, and the nodes that are not control flow or calls."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gkviewer.formats.builder import CONVERSION_ERRORS, GraphBuilder, refusal_of
from gkviewer.formats.onnx.context import NodeContext
from gkviewer.formats.onnx.converters import CONVERTERS
from gkviewer.formats.onnx.converters.registry import Converter, qualified_name
from gkviewer.formats.onnx.scopes import OLDEST_OPSET, Body
from gkviewer.formats.onnx.values import dense_of, plain_attribute, stripped_type, tensor_of, text
from gkviewer.formats.weights import Weights, check_type
from gkviewer.ir.node import MAIN, ForeignOp, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import UNKNOWN, ForeignType, TensorType, TupleType, Type, is_sized, refined, with_dims
from gkviewer.ops.layout import ExpandDims
from gkviewer.ops.operator import Expr, Ref
from gkviewer.support.errors import GkError, IllTyped

GIVE_TUPLES = (
    "Split", "RNN", "GRU", "LSTM", "DynamicQuantizeLSTM",
    "GroupQueryAttention", "MultiHeadAttention", "SkipLayerNormalization", "SkipSimplifiedLayerNormalization",
)  # fmt: skip
"""The operators that give a tuple even for one output, and even where their type is not known yet."""
_MOST_ELEMENTS_COMPARED = 16
_NUMPY_BROADCASTING = 7
"""The opset that brought it in."""


@dataclass(slots=True)
class FileNode:
    """A node of the file, with its names looked up."""

    domain: str
    """Empty for the standard one."""
    op_type: str
    opset: int
    """The version of its domain."""
    inputs: Sequence[Node | None]
    attributes: Mapping[str, Any]
    outputs: Sequence[str]
    name: str
    scope: str

    @property
    def op(self) -> str:
        return qualified_name(self.domain, self.op_type)

    @property
    def labels(self) -> dict[str, Any]:
        return {"name": self.name, "scope": self.scope}


class _CachedConversion(NamedTuple):
    """What a node of the file became. Reusing it for identical nodes halves the time to read a deep model."""

    result: Node
    other_inputs: Sequence[Hashable]
    """The values of the inputs after its operands. They may have become attributes, so they must be the same."""


def _value_key(source: Node | None) -> Hashable:
    """The same for inputs that have the same value. Exporters give each node its own copy of a shape or of axes."""
    if source is None:
        return None
    tensor = source.attrs["value"] if source.op == "Const" else None
    if tensor is None or tensor.in_file or tensor.type.size > _MOST_ELEMENTS_COMPARED:
        return source.id
    return bytes(tensor.array().tobytes())


def _cache_key(node: FileNode) -> Hashable:
    """All that a converter can see of a node, except its seed and the values of its inputs."""
    facts: list[Hashable] = [node.domain, node.op_type, node.opset, len(node.outputs)]
    for source in node.inputs:
        facts.append(source and source.type)
    for key, proto in node.attributes.items():
        facts.append((key, proto.SerializeToString()))
    return tuple(facts)


def result_of(types: Sequence[Type]) -> Type:
    return types[0] if len(types) == 1 else TupleType(tuple(types))


class NodeReader:
    """Turns one node of the file into nodes of the graph: by its converter, or else as an opaque node."""

    def __init__(self, builder: GraphBuilder, weights: Weights) -> None:
        self.builder = builder
        self._weights = weights
        self._cache: dict[Hashable, _CachedConversion] = {}
        self._cannot_run: set[int] = set()
        """The opaque nodes, and those that follow from them."""

    def initializers(self, graph: Any) -> Iterator[tuple[str, Tensor | TensorType | ForeignType]]:
        """Each one's name and data, or only its type if its data was stripped."""
        for proto in graph.initializer:
            yield text(proto.name), stripped_type(proto) or tensor_of(text(proto.name), proto, self._weights)
        for sparse in graph.sparse_initializer:
            yield text(sparse.values.name), dense_of(text(sparse.values.name), sparse, self._weights)

    def data(self, tensor: Tensor | TensorType | ForeignType, op: str = "Const", name: str = "") -> Node:
        if isinstance(tensor, TensorType):  # a run makes its value up
            check_type(name, tensor)
            return self.builder.add("Parameter", (), {}, tensor, name=name, function=MAIN)
        if isinstance(tensor, ForeignType):
            return self.builder.add("Literal", (), {"value": tensor.name}, tensor, name=name)
        return self.builder.add_typed(op, (), {"value": tensor}, tensor.type, function=MAIN, name=name)

    def note(self, node: Node, sources: Iterable[Node | None]) -> None:
        """Is told of each value of the file, and of those that it is made from."""
        if node.op == "Opaque" or (self._cannot_run and any(each and each.id in self._cannot_run for each in sources)):
            self._cannot_run.add(node.id)

    def read(self, body: Body, node: FileNode, subgraphs: Mapping[str, Node]) -> Node:
        """`subgraphs` are its graph attributes, as functions. An opaque node takes them as inputs."""
        if not node.domain and node.op_type == "Constant":
            name = node.outputs[0] if node.outputs and not node.scope else node.name
            return self._constant(self._attributes(node), name)
        convert = CONVERTERS.get((node.domain, node.op_type))
        if convert is None:
            return self._opaque(body, node, subgraphs, refusal={})
        seed = self.builder.graph.new_id()
        key = _cache_key(node)
        if (cached := self._cache.get(key)) and (repeated := self._repeat(cached, node)):
            return repeated
        inputs = [Ref(source) if source else None for source in node.inputs]
        attrs = self._attributes(node)
        context = NodeContext(node.op_type, node.opset, inputs, attrs, len(node.outputs), self.builder, seed)
        try:
            inferred = _converted(convert, node, context)
            expr = self._with_declared(inferred, body, node)
            result = self.builder.build(expr, node.op, **node.labels)
        except CONVERSION_ERRORS as error:
            return self._opaque(body, node, subgraphs, refusal_of(error))
        if expr is inferred and _is_cacheable(context, expr):
            self._cache[key] = _CachedConversion(result, list(map(_value_key, node.inputs[len(result.inputs) :])))
        return result

    def _with_declared(self, expr: Expr, body: Body, node: FileNode) -> Expr:
        """Fills in what the file says of a type that cannot be worked out."""
        if isinstance(expr, Ref) or is_sized(expr.type) or not node.outputs or node.op_type in GIVE_TUPLES:
            return expr
        stated = result_of([body.declared.get(output, UNKNOWN) for output in node.outputs])
        # Exporters record the sizes that they traced with, which kernels must not be built for.
        if self._cannot_run.isdisjoint(source.id for source in node.inputs if source):
            stated = with_dims(stated, lambda dim: None)
        type_ = refined(expr.type, stated)
        return expr if type_ is expr.type else Expr(expr.op, expr.args, type_, expr.attrs)

    def _repeat(self, cached: _CachedConversion, node: FileNode) -> Node | None:
        model = cached.result
        count = len(model.inputs)
        if list(map(_value_key, node.inputs[count:])) != cached.other_inputs:
            return None
        operands = list(filter(None, node.inputs[:count]))
        return self.builder.add_typed(model.op, operands, model.attrs, model.type, node.name, node.scope, model.file_op)

    def _opaque(self, body: Body, node: FileNode, subgraphs: Mapping[str, Node], refusal: Mapping[str, str]) -> Node:
        plain = {}
        others: dict[str, Tensor | bytes] = {}
        for name, value in self._attributes(node).items():
            if isinstance(value, Tensor):
                others[name] = value
            elif not isinstance(value, ForeignType | None):
                plain[name] = value
            elif name not in subgraphs:
                others[name] = node.attributes[name].SerializeToString()
        foreign = ForeignOp(
            domain=node.domain,
            op_type=node.op_type,
            opset=node.opset,
            omitted_inputs=tuple(position for position, source in enumerate(node.inputs) if source is None),
            subgraphs=tuple(subgraphs),
            attrs=others,
        )
        type_ = result_of([body.declared.get(output, UNKNOWN) for output in node.outputs])
        inputs = [*filter(None, node.inputs), *subgraphs.values()]
        attrs = {**plain, **refusal}
        return self.builder.add("Opaque", inputs, attrs, type_, file_op=node.op, foreign=foreign, **node.labels)

    def _attributes(self, node: FileNode) -> dict[str, Any]:
        return {key: self._attribute(node.name, attribute) for key, attribute in node.attributes.items()}

    def _attribute(self, node_name: str, proto: Any) -> Any:
        if proto.HasField("t"):
            return tensor_of(node_name, proto.t, self._weights)
        if proto.HasField("sparse_tensor"):
            return dense_of(node_name, proto.sparse_tensor, self._weights)
        return plain_attribute(proto)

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


def _converted(convert: Converter, node: FileNode, context: NodeContext) -> Expr:
    # What changed before OLDEST_OPSET was broadcasting and attributes, so a plain unary operator is the same.
    if not node.domain and node.opset < OLDEST_OPSET and (node.attributes or len(node.inputs) > 1):
        raise IllTyped(f"opset {node.opset} is too old; convert the model with onnx.version_converter")
    if not node.domain and node.opset < _NUMPY_BROADCASTING:
        context = _aligned(context)
    for source in context.given():
        if isinstance(source.type, ForeignType):
            raise IllTyped(f"cannot take {source.type}")
    expr = convert(context)
    results = len(expr.type.items) if isinstance(expr.type, TupleType) else 1
    if expr.type != UNKNOWN and context.outputs > max(results, 1):
        raise IllTyped(f"with {context.outputs} outputs is not supported")
    return expr


def _aligned(context: NodeContext) -> NodeContext:
    """In old opsets a second operand is broadcast from an axis on, and not against the last axes."""
    if context.op_type == "PRelu" and context.input(0).rank > 2 and context.input(1).rank == 1:
        axis = 1
    elif context.attrs.get("broadcast") and "axis" in context.attrs:
        axis = context.attrs["axis"]
    else:
        return context
    first, second = context.given()
    trailing = first.rank - axis % first.rank - second.rank
    aligned = context.added(ExpandDims(second, axes=[*range(-trailing, 0)])) if trailing else second
    return replace(context, inputs=[first, aligned])


def _is_cacheable(context: NodeContext, expr: Expr) -> bool:
    """Whether it is one plain operator on the node's first inputs, which depends on neither their values nor a seed."""
    if isinstance(expr, Ref) or expr.op == "Dynamic" or context.uses_seed or not expr.args:
        return False
    return list(expr.args) == context.inputs[: len(expr.args)] and context.values_used.isdisjoint(expr.args)
