"""Simulating ranks on one device: one copy of the graph for each, joined at every AllReduce."""

from dataclasses import replace

from gkviewer.analysis.dataflow import leaf_types
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import UNKNOWN, TupleType, Type
from gkviewer.support.errors import GkError

MAX_NODES = 500_000
STRIDE = 2**32
"""The distance between the ids of one node's copies."""
SAME_AS = "same_as"
"""The attribute of a rank's input or parameter that starts as the node with this id does."""


def on_ranks(graph: Graph, ranks: int) -> Graph:
    """One graph with a copy of this one for each rank. Rank 0 keeps its names, and those of rank 3 end in @3."""
    if ranks == 1:
        return graph
    if len(graph) * ranks > MAX_NODES:
        raise GkError(f"{ranks:,} ranks of it have more than {MAX_NODES:,} nodes, which is the limit")
    for node in graph:
        if node.op == "AllReduce":
            _require_simulable(node, ranks)
    output = graph.output
    inputs = len(graph.of_op("Input"))
    assert isinstance(output.type, TupleType)

    def id_on(id: int, rank: int) -> int:
        return id if graph[id].op in ("Const", "AllReduce") else id + rank * STRIDE

    def gathered(node: Node) -> Node:
        return replace(node, inputs=tuple(id_on(source, rank) for rank in range(ranks) for source in node.inputs))

    nodes = [
        _copy(node, rank, tuple(id_on(source, rank) for source in node.inputs), inputs)
        for node in graph
        if node is not output and node.op != "AllReduce"
        for rank in range(1 if node.op == "Const" else ranks)
    ]
    nodes += [gathered(node) for node in graph if node.op == "AllReduce"]
    joined = replace(gathered(output), type=TupleType(output.type.items * ranks))
    return Graph([*nodes, joined], graph.format, graph.path, graph.file_ops)


def _require_simulable(node: Node, ranks: int) -> None:
    if node.function != MAIN:
        cause = "ranks cannot be simulated across calls or loops"
        raise GkError(f"{node.shown_name} is inside {node.function}, and {cause}")
    if node.attrs["ranks"] not in (None, ranks):
        raise GkError(f"{node.shown_name} spans {node.attrs['ranks']} of {ranks} ranks, and groups cannot be simulated")


def output_names(output: Node, ranks: int, count: int) -> list[str]:
    """For each of its `count` tensors: its name or position, its place if it is in a tuple, and its rank."""
    assert isinstance(output.type, TupleType)
    types = output.type.items[: len(output.inputs) // ranks]
    names = [str(position) for position in range(count // ranks)]
    if output.attrs.get("names") is not None:
        values = list(zip(output.attrs["names"], types, strict=True))
        surplus = len(names) - sum(len(_leaf_names(name, type_)) for name, type_ in values)
        if surplus and types.count(UNKNOWN) == 1:  # a sequence, whose length only the run has told
            sequence = TupleType((UNKNOWN,) * (1 + surplus))
            values = [(name, sequence if type_ is UNKNOWN else type_) for name, type_ in values]
        leaves = [leaf for name, type_ in values for leaf in _leaf_names(name, type_)]
        names = leaves if len(leaves) == len(names) else names
    return [_suffixed(name, rank) for rank in range(ranks) for name in names]


def tensor_names(name: str, type_: Type, ranks: int) -> list[str]:
    """The names that a run gives to the tensors of one value, on all ranks."""
    return [_suffixed(leaf, rank) for rank in range(ranks) for leaf in _leaf_names(name, type_)]


def _leaf_names(name: str, type_: Type) -> list[str]:
    positions = range(len(leaf_types(type_)))
    return [f"{name}.{position}" if isinstance(type_, TupleType) else name for position in positions]


def _suffixed(name: str, rank: int) -> str:
    return f"{name}@{rank}" if name and rank else name


def _copy(node: Node, rank: int, inputs: tuple[int, ...], input_count: int) -> Node:
    if rank == 0:
        return node
    attrs = dict(node.attrs)
    if node.op == "Function":
        attrs["target"] = _suffixed(attrs["target"], rank)
    if node.op == "Input" and node.function == MAIN:
        attrs["position"] += rank * input_count
    if node.op == "Parameter" or attrs.get("replicated"):
        attrs[SAME_AS] = node.id
    return node.changed(
        id=node.id + rank * STRIDE,
        inputs=inputs,
        attrs=attrs,
        name=_suffixed(node.shown_name, rank),
        function=_suffixed(node.function, rank),
        kernel=node.kernel and _suffixed(node.kernel, rank),
        launch=node.launch and _suffixed(node.launch, rank),
        sealed_op=node.sealed_op,
    )
