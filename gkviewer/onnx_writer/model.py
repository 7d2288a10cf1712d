"""A graph as a ModelProto, and the weights that go with it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from onnx import ModelProto, ValueInfoProto, checker, defs, helper, numpy_helper, shape_inference

from gkviewer.analysis.verify import verify
from gkviewer.formats.onnx.scopes import opsets_of
from gkviewer.formats.onnx.values import type_proto
from gkviewer.formats.weights import INLINE_BYTES
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import UNKNOWN, TensorType, Type
from gkviewer.onnx_writer.draft import Draft, NoOnnxForm
from gkviewer.onnx_writer.expressions import Written
from gkviewer.onnx_writer.functions import FunctionWriter
from gkviewer.onnx_writer.values import State, Value
from gkviewer.ops.operator import operator_of
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.expansion import expand
from gkviewer.runtime.legalize import live_nodes
from gkviewer.runtime.ranks import output_names
from gkviewer.runtime.run import state_keys
from gkviewer.support.errors import GkError, IllTyped
from gkviewer.support.text import one_line
from gkviewer.support.version import this_version


class Model(NamedTuple):
    """A model whose initializers are kept apart, so that they need not be in memory."""

    proto: ModelProto
    weights: Mapping[str, Tensor]
    inputs: Mapping[str, int]
    """The id of each input's node."""
    outputs: Sequence[str]
    """The names of the graph's outputs, in order. One may stand twice."""
    state: Mapping[int, str]
    """For each parameter that is written, the output that has its new value."""


def _with_plain_writes(graph: Graph) -> Graph:
    """A copy in which only Assigns write."""
    graph = graph.copy()
    while writers := [node for node in live_nodes(graph) if operator_of(node).writes and node.op != "Assign"]:
        for node in writers:
            editor = Editor(graph)
            try:
                expand(editor, graph[node.id])
            except IllTyped:
                raise NoOnnxForm(f"{node.shown_op} at sizes that are not known (--dim gives them)") from None
            editor.finish()
    return graph


def _require_known_operators(graph: Graph) -> None:
    if unknown := sorted({node.shown_op for node in live_nodes(graph) if node.op == "Opaque" and not node.foreign}):
        raise NoOnnxForm(", ".join(unknown))


def _declared(name: str, type_: Type, original: Mapping[str, ValueInfoProto]) -> ValueInfoProto:
    """The declaration of an input or output. The file's own is kept for what is no tensor here, or has a `?`."""
    if name in original and (not isinstance(type_, TensorType) or None in type_.shape):
        return original[name]
    if not isinstance(type_, TensorType):
        raise NoOnnxForm(f"the input or output {name!r}, whose type is {type_} (--dim may tell it)")
    return helper.make_value_info(name, type_proto(type_))


def _leaves(value: Value) -> Iterator[Written]:
    if isinstance(value, list):
        yield from (leaf for item in value for leaf in _leaves(item))
    elif isinstance(value, Written):
        yield value
    elif value is not None:
        raise NoOnnxForm("a result that is a function, or a loop that never ends")


def _require_same_meaning(node: Node, opset: int) -> None:
    """An operator that is written as it was read must not have changed since its own opset."""
    assert node.foreign is not None
    with suppress(defs.SchemaError):
        if defs.get_schema(node.foreign.op_type, opset).since_version > node.foreign.opset:
            raise NoOnnxForm(f"{node.shown_op} of opset {node.foreign.opset} beside operators of opset {opset}")


def model_of(graph: Graph, source: Any | None = None) -> Model:
    """Writes a graph node by node, and checks the result. Raises NoOnnxForm or GkError.

    `source` is the ModelProto that the graph came from, whose metadata is kept.
    """
    if faults := verify(graph):
        raise GkError(f"this step is not a valid graph: {faults[0]}")
    _require_known_operators(graph)
    graph = _with_plain_writes(graph)
    draft = Draft()
    draft.need_opset(opsets_of(source).get("", 0) if source else 0)  # a later opset may take more dtypes
    declared = (*source.graph.input, *source.graph.output) if source else ()
    original = {value.name: value for value in declared if value.type.WhichOneof("value")}
    inputs = sorted(graph.of_op("Input", MAIN), key=lambda node: node.attrs["position"])
    variables = [*inputs, *(node for node in live_nodes(graph) if node.op == "Parameter")]
    state: State = {node.id: Written(draft.name(node.shown_name), node.type) for node in variables}
    names = {id: str(value.names) for id, value in state.items()}
    for name in graph.output.attrs.get("names") or ():
        draft.name(name)
    writer = FunctionWriter(graph, draft, state)
    outputs = _results(graph, writer, original)
    results = list(dict(outputs).items())
    keys = state_keys(graph)
    results += [(keys[id], writer.state[id]) for id in sorted(writer.written)]
    for name, value in results:
        if value.names != name:
            draft.add("Identity", [str(value.names)], [name])
    for node in writer.copied_nodes:
        _require_same_meaning(node, draft.opsets[""])
    draft.weights |= {names[node.id]: node.attrs["value"] for node in variables if "value" in node.attrs}

    def is_input(node: Node) -> bool:
        return "value" not in node.attrs or node.id in writer.written or node.name in original

    for node in variables:
        draft.need_dtype(getattr(node.type, "dtype", ""))
    declared_inputs = [_declared(names[node.id], node.type, original) for node in variables if is_input(node)]
    declared_outputs = [_declared(name, value.type, original) for name, value in results]
    title = source.graph.name if source else graph.name
    body = helper.make_graph(
        _needed(draft.nodes, declared_outputs), title or "graph", declared_inputs, declared_outputs
    )
    used = set(_mentioned(body))
    weights = {name: tensor for name, tensor in draft.weights.items() if name in used}
    model = Model(
        proto=_around(body, draft.opsets, source),
        weights=weights,
        inputs={names[node.id]: node.id for node in variables if is_input(node)},
        outputs=[name for name, _ in outputs],
        state={id: keys[id] for id in writer.written},
    )
    _check(model)
    return model


def _results(graph: Graph, writer: FunctionWriter, original: Mapping[str, ValueInfoProto]) -> list[tuple[str, Written]]:
    """Each output's name and value. A tuple's items are outputs of their own, unless the file had it as a sequence."""
    values = [writer.read(value) for value in writer.body(MAIN, [])]
    for position, name in enumerate(graph.output.attrs.get("names") or ()):
        if name in original and isinstance(values[position], list):
            values[position] = Written(writer.name_of(values[position]), UNKNOWN)
    leaves = list(_leaves(values))
    is_flat = graph.output.attrs.get("names") and not any(isinstance(value, list) for value in values)
    names = graph.output.attrs["names"] if is_flat else output_names(graph.output, 1, len(leaves))
    return list(zip(names, leaves, strict=True))


def _mentioned(graph: Any) -> Iterator[str]:
    yield from (value.name for value in (*graph.input, *graph.output))
    for node in graph.node:
        yield from _inputs_of(node)


def _inputs_of(node: Any) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield from _mentioned(attribute.g)


def _needed(nodes: list[Any], outputs: list[ValueInfoProto]) -> list[Any]:
    """The nodes that the outputs need. The rest only ordered others, or gave settings that became attributes."""
    wanted = {value.name for value in outputs}
    kept = []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            wanted.update(_inputs_of(node))
            kept.append(node)
    return kept[::-1]


def _around(body: Any, opsets: Mapping[str, int], source: Any | None) -> ModelProto:
    """The model around a GraphProto, with the source's metadata."""
    imports = [helper.make_opsetid(domain, number) for domain, number in opsets.items()]
    ir_version = helper.find_min_ir_version_for(imports, ignore_unknown=True)
    model = helper.make_model(
        body, opset_imports=imports, ir_version=ir_version, producer_name="gkviewer", producer_version=this_version()
    )
    if source:
        model.metadata_props.extend(source.metadata_props)
        model.doc_string = source.doc_string
        model.domain = source.domain
        model.model_version = source.model_version
    return model


def _check(model: Model) -> None:
    """Runs ONNX's checker, types included, with the large weights as inputs so that none is read."""
    outline = ModelProto()
    outline.CopyFrom(model.proto)
    declared = {value.name for value in outline.graph.input}
    for name, tensor in model.weights.items():
        if name in declared:
            continue
        if tensor.type.nbytes <= INLINE_BYTES and tensor.is_available:  # such as a shape, which types depend on
            outline.graph.initializer.append(numpy_helper.from_array(tensor.array(), name))
        else:
            outline.graph.input.append(helper.make_value_info(name, type_proto(tensor.type)))
    try:
        checker.check_model(outline, full_check=True)
    except (checker.ValidationError, shape_inference.InferenceError) as error:
        raise GkError(f"the model would not pass ONNX's checker: {one_line(str(error), 300)}") from None
