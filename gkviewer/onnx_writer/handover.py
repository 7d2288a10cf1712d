"""A graph as an ONNX file for another tool to read: its own file if it has one, or else one that is written for it."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gkviewer.formats.onnx.extensions import TEXT_FORMS
from gkviewer.formats.onnx.files import read_model
from gkviewer.ir.graph import Graph
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Array
from gkviewer.onnx_writer.draft import NoOnnxForm
from gkviewer.onnx_writer.draws import fix_draws, has_draws
from gkviewer.onnx_writer.file import rewritten, source_of
from gkviewer.onnx_writer.store import outline_of, prune, store_folder, store_model
from gkviewer.support.errors import GkError

_RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
_EXACT_IN_F32 = 2**24


class Handover(NamedTuple):
    """The file, and which of its names stand for what in the graph."""

    path: Path
    inputs: Mapping[str, int]
    """The id of each input's node."""
    outputs: Sequence[str]
    """In the graph's order."""
    state: Mapping[int, str]
    """For each parameter that is written, the output that has its new value."""
    is_random: bool = False
    """Whether a second run of one session would draw other values."""


def hand_over(graph: Graph) -> Handover:
    """For an optimiser. Random operators get seeds from their names, so that all its models draw the same values."""
    prune()
    return _own_file(graph) or _written(graph)


def hand_over_to_run(graph: Graph, stored: Mapping[int, Array]) -> Handover:
    """`stored` has the values that parameters are to have, in place of their own.

    Unless it is an optimiser's model, a graph draws what it does on our devices, and so the same at every step.
    """
    prune()
    is_seeded = graph.onnx_file and graph.onnx_file.path.parent == store_folder()
    if (is_seeded or not has_draws(graph)) and (handover := _own_file(graph)):
        return handover
    graph = graph.copy()
    fix_draws(graph)
    for node in graph.of_op("Parameter"):
        if "value" in node.attrs and node.id in stored:
            graph.put(node.id, node.changed(attrs={**node.attrs, "value": Tensor.of(stored[node.id])}))
    return _written(graph)


def _own_file(graph: Graph) -> Handover | None:
    """None unless the file has the graph's names, as the second file of a diff may not."""
    if not (graph.onnx_file and graph.onnx_file.is_current):
        return None
    path = graph.onnx_file.path
    model = read_model(path)
    sources = {node.name: node for node in (*graph.of_op("Parameter"), *graph.of_op("Input"))}
    weights = {tensor.name for tensor in model.graph.initializer}
    declared = {value.name for value in model.graph.input}
    outputs = graph.output.attrs.get("names") or ()
    has_stripped_weights = any("value" not in node.attrs for name, node in sources.items() if name not in declared)
    has_same_outputs = set(outputs) == {value.name for value in model.graph.output}
    if has_stripped_weights or not has_same_outputs or not declared - weights <= sources.keys():
        return None
    is_random = any(_random_nodes(model.graph))
    if is_random or path.suffix.lower() in TEXT_FORMS:
        model = outline_of(path)
        _fix_seeds(model)
        path = store_model(model, path)
    return Handover(path, {name: node.id for name, node in sources.items() if name in declared}, outputs, {}, is_random)


def _written(graph: Graph) -> Handover:
    try:
        model, pending = rewritten(graph, source_of(graph))
    except NoOnnxForm as error:
        raise GkError(f"it cannot be handed over as ONNX, which has no form for {error}") from None
    _fix_seeds(model.proto)
    path = store_model(model.proto, pending=pending)
    return Handover(path, model.inputs, model.outputs, model.state, any(_random_nodes(model.proto.graph)))


def _random_nodes(graph: Any) -> Iterator[Any]:
    for node in graph.node:
        if node.op_type in _RANDOM and not node.domain:
            yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _random_nodes(attribute.g)


def _fix_seeds(model: Any) -> None:
    for node in _random_nodes(model.graph):
        if all(attribute.name != "seed" for attribute in node.attribute):
            seed = node.attribute.add(name="seed")
            seed.type = seed.FLOAT
            seed.f = zlib.crc32((node.name or node.output[0]).encode()) % _EXACT_IN_F32
