"""Reading ONNX: the file, and the inputs of its main graph."""

from collections import Counter
from pathlib import Path
from typing import Any

from gkviewer.analysis.bind_dims import symbols_in
from gkviewer.formats.builder import GraphBuilder
from gkviewer.formats.onnx.facts import metadata_of
from gkviewer.formats.onnx.files import read_model
from gkviewer.formats.onnx.functions import functions_of
from gkviewer.formats.onnx.nodes import NodeReader
from gkviewer.formats.onnx.scopes import Body, opsets_of
from gkviewer.formats.onnx.subgraphs import BodyReader, CarriedTypes
from gkviewer.formats.onnx.values import declared_type, schema, text
from gkviewer.formats.weights import Weights
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN
from gkviewer.ir.tensor import FileSpan
from gkviewer.ir.types import TensorType


def read_onnx(path: Path) -> Graph:
    file = FileSpan.at(path, 0)
    graph = graph_of(read_model(path), path)
    graph.onnx_file = file
    return graph


def graph_of(model: Any, path: Path | None) -> Graph:
    """`path` is the ModelProto's file, if it has one."""
    functions = functions_of(model)
    carried = CarriedTypes()
    # Before IR version 4 every initializer had to be listed as an input, which did not make it one.
    overridable = {text(value.name) for value in model.graph.input if model.ir_version >= 4}
    while carried.needs_reading():
        builder = GraphBuilder("onnx", path)
        body = Body(MAIN, opsets_of(model))
        _read_inputs(builder, body, model.graph)
        symbols = symbols_in(node.type for node in builder.graph)
        nodes = NodeReader(builder, Weights(path))
        reader = BodyReader(nodes, functions, set(symbols), carried)
        reader.read_graph(body, model.graph, overridable)
    builder.graph.file_ops = Counter(reader.main_ops)
    builder.graph.header = _header(model)
    builder.graph.facts.metadata = metadata_of(model)
    return builder.graph


def _header(model: Any) -> bytes:
    """The model without its nodes and weights: its metadata, opsets, and declarations of inputs and outputs."""
    header = schema().ModelProto(
        opset_import=model.opset_import,
        metadata_props=model.metadata_props,
        doc_string=text(model.doc_string),
        domain=text(model.domain),
        model_version=model.model_version,
        graph={"name": text(model.graph.name), "input": model.graph.input, "output": model.graph.output},
    )
    return bytes(header.SerializeToString())


def _read_inputs(builder: GraphBuilder, body: Body, graph: Any) -> None:
    weights = {proto.name for proto in (*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer))}
    for position, value in enumerate(value for value in graph.input if value.name not in weights):
        name = text(value.name)
        type_ = declared_type(value.type)
        if isinstance(type_, TensorType):
            dims = (f"{name}_{axis}" if dim is None else dim for axis, dim in enumerate(type_.shape))
            type_ = TensorType(type_.dtype, tuple(dims))
        body.define(name, builder.add("Input", (), {"position": position}, type_, name=name))
