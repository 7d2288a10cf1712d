"""Mending an ONNX model in which a subgraph gives a value the name of one outside it.

onnxruntime saves such models when it casts around fp16 operators in a branch or a loop, and then refuses to load them.
"""

from collections.abc import Iterator, Mapping, Set
from itertools import count

from onnx import GraphProto


def rename_hiding_values(graph: GraphProto, outside: Set[str] = frozenset()) -> None:
    """Gives a new name to each node's result that has one of the names `outside`, here and in all subgraphs."""
    hiding = [name for node in graph.node for name in node.output if name and name in outside]
    if hiding:
        taken = {*outside, *(name for each in _with_subgraphs(graph) for name in _defined_in(each))}
        _rename(graph, {name: _unused(name, taken) for name in hiding})
    visible = {*outside, *_defined_in(graph)}
    for subgraph in _subgraphs(graph):
        rename_hiding_values(subgraph, visible)


def _unused(name: str, taken: Set[str]) -> str:
    candidates = (f"{name}_{number}" for number in count(2))
    return next(candidate for candidate in candidates if candidate not in taken)


def _rename(graph: GraphProto, new_names: Mapping[str, str]) -> None:
    for each in _with_subgraphs(graph):
        for node in each.node:
            node.input[:] = [new_names.get(name, name) for name in node.input]
            node.output[:] = [new_names.get(name, name) for name in node.output]
        for value in (*each.input, *each.output, *each.value_info):
            value.name = new_names.get(value.name, value.name)
        for weight in each.initializer:
            weight.name = new_names.get(weight.name, weight.name)


def _defined_in(graph: GraphProto) -> Iterator[str]:
    yield from (value.name for value in graph.input)
    yield from (weight.name for weight in graph.initializer)
    yield from (name for node in graph.node for name in node.output)


def _subgraphs(graph: GraphProto) -> Iterator[GraphProto]:
    return (attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g"))


def _with_subgraphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for subgraph in _subgraphs(graph):
        yield from _with_subgraphs(subgraph)
