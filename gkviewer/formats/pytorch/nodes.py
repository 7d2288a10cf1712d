"""Reading the nodes of one graph that are not control flow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from gkviewer import ops
from gkviewer.formats.builder import CONVERSION_ERRORS, refusal_of
from gkviewer.formats.pytorch.aliasing import Memory, Value
from gkviewer.formats.pytorch.context import Call
from gkviewer.formats.pytorch.conversion import convert, parameters_for, tensors_in, with_defaults
from gkviewer.formats.pytorch.converters import converter_for
from gkviewer.formats.pytorch.converters.registry import Converter, packet_of
from gkviewer.formats.pytorch.emitter import Emitter
from gkviewer.formats.pytorch.facts import written_node
from gkviewer.formats.pytorch.program import FileNode, Layout, Name, names_in
from gkviewer.formats.pytorch.schemas import Schema, schema_of
from gkviewer.formats.pytorch.scope import Scope
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType, TupleType
from gkviewer.ops.operator import Expr, Ref, constant
from gkviewer.support.errors import IllTyped

_CHECKS = frozenset(
    [
        "_assert_async",
        "_assert_scalar",
        "_assert_tensor_metadata",
        "sym_constrain_range",
        "sym_constrain_range_for_size",
    ]
)
"""Operators that only test what the exporter assumed. They are left out."""
_CHANGE_ONLY_THE_VIEW = frozenset(
    ["as_strided_", "detach_", "resize_", "squeeze_", "swapaxes_", "swapdims_", "t_", "transpose_", "unsqueeze_"]
)
_COPY_IF_THEY_MUST = frozenset(["contiguous", "flatten", "ravel", "reshape", "reshape_as", "to", "type_as"])
_UNDECLARED_VIEWS = frozenset(["_unsafe_view", "type_as"])
_DROPOUTS = frozenset(["dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout"])


class NodeReader:
    """Turns one node of the file into nodes of the graph: by its converter, or else as an opaque node."""

    def __init__(self, emitter: Emitter) -> None:
        self.emitter = emitter
        self.memory = Memory(emitter)
        self.effects: list[Node] = []
        """Opaque nodes whose results nothing reads. They may do something else, so no run may skip them."""

    def read(self, scope: Scope, node: FileNode) -> None:
        if packet_of(node.target) in _CHECKS:
            return
        graph = self.emitter.builder.graph
        written = written_node(scope, node)
        earlier = len(graph)
        self._read_call(scope, node)
        for made in islice(reversed(graph.nodes.values()), len(graph) - earlier):
            if made.file_op == node.target:
                graph.facts.nodes[made.id] = written

    def _read_call(self, scope: Scope, node: FileNode) -> None:
        packet = packet_of(node.target)
        is_complex = bool(_complex_values(scope, node))
        converter = converter_for(node.target, is_complex)
        schema = schema_of(node.target)
        try:
            if is_complex and not converter:
                raise IllTyped("with complex values is not supported")
            if converter and not node.target.startswith("aten."):
                parameters = dict(zip(converter.parameters, (value for _, value in node.arguments), strict=False))
                self._convert(scope, node, converter, parameters, written=None)
            elif converter and schema and packet.startswith("_foreach_"):
                self._convert_each(scope, node, converter, schema)
            elif converter and schema:
                parameters = parameters_for(converter, schema, with_defaults(schema, dict(node.arguments)))
                written = [] if converter.writes_itself else _written_by(node)
                self._convert(scope, node, converter, parameters, written[0] if written else None)
            else:
                self.read_opaque(scope, node, {})
        except CONVERSION_ERRORS as error:
            self.read_opaque(scope, node, refusal_of(error))

    def operand(self, scope: Scope, value: Any) -> Any:
        """An argument, with each name replaced by the node that holds that value now."""
        if isinstance(value, list):
            return [self.operand(scope, item) for item in value]
        return Ref(self.memory.read(scope[value])) if isinstance(value, Name) else value

    def _convert(
        self, scope: Scope, node: FileNode, converter: Converter, parameters: Mapping[str, Any], written: Name | None
    ) -> None:
        source = parameters.get("x")
        if converter.reads_storage:
            source = _whole_storage(scope, parameters["x"])
            parameters = {**parameters, "x": source, "storage_offset": _layout(scope, node.results[0]).offset}
        types = [scope.type_of(name) for name in ([written] if written else node.results)]
        used = [True] if written else [name in scope.graph.used for name in node.results]
        call = Call(self.emitter, types, used, lambda: scope.graph.layout_of(source) if source else None)
        operands = {name: self.operand(scope, value) for name, value in parameters.items()}
        if complex_values := _complex_values(scope, node):
            call.complex_nodes = {scope[name].node.id for name in complex_values if name not in node.results}
            call.gives_complex = not complex_values.isdisjoint(node.results)
        results = convert(converter, call, operands)

        targets = [name for parameter in call.writes for name in names_in(parameters[parameter])]
        updates = tensors_in(list(call.writes.values()))
        pairs = zip(results, node.results or [None], strict=False)
        named = {result: name.text if name else node.name for result, name in pairs if result}
        named = named or dict.fromkeys(updates[:1], node.name)
        if not named:
            return
        made = dict(zip(named, self.emitter.add_results(named, node.target, node.name), strict=True))
        for target, new in zip(targets, updates, strict=True):
            self.memory.write(scope[target], self.emitter.added(new).node)
        nodes = [made[result] if result else None for result in results]
        if written and nodes[0]:
            self.memory.write(scope[written], nodes[0])
        self._define(scope, node, nodes, written, source)

    def _convert_each(self, scope: Scope, node: FileNode, converter: Converter, schema: Schema) -> None:
        """A `_foreach_` operator applies the plain one to each item of its lists."""
        arguments = with_defaults(schema, dict(node.arguments))
        lists = [argument.name for argument in schema.arguments if argument.is_list]
        written = _written_by(node)
        for index in range(len(arguments[lists[0]])):
            own = {name: value[index] if name in lists else value for name, value in arguments.items()}
            if "scalars" in own and "scalars" not in lists:
                own["scalars"] = self._element(scope, own["scalars"], index)
            parameters = dict(zip(converter.parameters, (own[name] for name in own if name != "dtype"), strict=False))
            item = replace(node, name=f"{node.name}.{index}", results=[] if written else [node.results[index]])
            self._convert(scope, item, converter, parameters, written[index] if written else None)
        for name, target in zip(node.results, written, strict=False):
            if name:
                scope[name] = scope[target]

    def _element(self, scope: Scope, vector: Name, index: int) -> Expr:
        return ops.Gather(self.operand(scope, vector), constant(index, DType.I64))

    def _define(
        self, scope: Scope, node: FileNode, results: Sequence[Node | None], written: Name | None, source: Any
    ) -> None:
        for name, result in zip(node.results, results, strict=False):
            if name is None or result is None:
                continue
            if written:
                scope[name] = scope[written]
            elif (
                isinstance(source, Name)
                and _is_view(scope, node, source, name)
                and self._follows(result, scope[source])
            ):
                scope[name] = scope[source].view(result)
            else:
                scope[name] = Value.of(result, name)

    def _follows(self, view: Node, source: Value) -> bool:
        """Whether the view's path starts at the source. A view with no elements may be a constant."""
        graph = self.emitter.builder.graph
        while view.id > source.node.id and view.inputs:
            view = graph[view.inputs[0]]
        return view.id == source.node.id

    def read_opaque(
        self, scope: Scope, node: FileNode, attrs: Mapping[str, str], functions: Sequence[Node] = ()
    ) -> None:
        """`functions` are its subgraphs."""
        values = [value for _, value in node.arguments]
        inputs = [ref.node for ref in tensors_in(self.operand(scope, values)) if isinstance(ref, Ref)]
        plain = {name: _frozen(value) for name, value in node.arguments if name and _is_plain(value)}
        written = _written_by(node)
        types = [scope.type_of(name) for name in written or node.results]
        type_ = types[0] if len(types) == 1 else TupleType(tuple(types))
        labels = {"file_op": node.target, "name": node.name}
        opaque = self.emitter.add("Opaque", [*inputs, *functions], plain | dict(attrs), type_, **labels)
        results = self.items(opaque, node.results if not written else [None] * len(written))
        for target, result in zip(written, results, strict=False):
            self.memory.write(scope[target], result)
        if len(written) > 1:
            for name, result in zip(node.results, results, strict=False):
                if name:
                    scope[name] = Value.of(result, name)
        else:
            self._define(scope, node, results, next(iter(written), None), next(iter(values), None))
        if not (written or schema_of(node.target) or scope.graph.used.intersection(node.results)):
            self.effects.append(opaque)

    def items(self, whole: Node, names: Sequence[Name | None]) -> list[Node]:
        """The node itself if it has one result, or else a node for each."""
        if not isinstance(whole.type, TupleType):
            return [whole]
        return [
            self.emitter.add("TupleGetItem", [whole], {"index": index}, type_, name=name.text if name else "")
            for index, (name, type_) in enumerate(zip(names, whole.type.items, strict=True))
        ]


def _complex_values(scope: Scope, node: FileNode) -> set[Name]:
    """Among its arguments and results."""
    if not scope.graph.complex_values:
        return set()
    return scope.graph.complex_values.intersection(names_in([node.results, *(value for _, value in node.arguments)]))


def _whole_storage(scope: Scope, view: Name) -> Name:
    """The tensor that the view's storage was made for."""
    storage = scope[view].storage
    if storage.owner not in scope or scope[storage.owner].storage is not storage:
        raise IllTyped("of a view that another graph made is not supported")
    return storage.owner


def _layout(scope: Scope, name: Name | None) -> Layout:
    found = scope.graph.layout_of(name) if name else None
    if found is None:
        raise IllTyped("needs strides that the file does not state")
    return found


def _written_by(node: FileNode) -> list[Name]:
    """The tensors that receive its results. Without a schema, PyTorch's convention for names tells."""
    packet = packet_of(node.target)
    given = dict(node.arguments)
    if packet in _CHANGE_ONLY_THE_VIEW:
        return []
    if schema := schema_of(node.target):
        written = [argument.name for argument in schema.arguments if argument.is_written]
        return list(names_in([given.get(name) for name in written if not name.startswith("running_")]))
    if packet.endswith("_") and not packet.endswith("__") and node.arguments:
        return list(names_in(node.arguments[0][1]))
    return list(names_in(given.get("out")))


def _is_view(scope: Scope, node: FileNode, source: Name, result: Name) -> bool:
    """Whether the result shares the storage of the first argument."""
    packet = packet_of(node.target)
    given = dict(node.arguments)
    if packet in _DROPOUTS:
        return not (given["train"] and given["p"])
    if packet not in _COPY_IF_THEY_MUST:
        schema = schema_of(node.target)
        return packet in _CHANGE_ONLY_THE_VIEW or packet in _UNDECLARED_VIEWS or bool(schema and schema.may_be_view)
    before = scope.graph.layout_of(source)
    after = scope.graph.layout_of(result)
    keeps_places = before is None or after is None or before.runs == after.runs
    dtypes = {getattr(scope.graph.type_of(name), "dtype", None) for name in (source, result)}
    is_same_kind = (source in scope.graph.complex_values) == (result in scope.graph.complex_values)
    return keeps_places and len(dtypes) == 1 and is_same_kind and not given.get("copy")


def _is_plain(value: Any) -> bool:
    """Whether an opaque node can show it as an attribute."""
    if isinstance(value, list):
        return all(isinstance(item, int | float | str) for item in value)
    return isinstance(value, int | float | str)


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
