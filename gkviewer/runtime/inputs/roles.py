"""What a graph's inputs and weights stand for, as their names and their uses show: variances, masks and counts."""

import re
from collections.abc import Sequence

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import DType, TensorType
from gkviewer.ops.dynamic import operand_count
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.runtime.inputs.value_flow import ValueFlow, uniform_value

_MASK_NAME = re.compile(r"mask(?!ed)", re.IGNORECASE)
_COUNT_NAME = re.compile(r"(?<![a-z])(seq)?(len|length|count|size|step|num)s?(?![a-z])", re.IGNORECASE)
_LEAST_PENALTY = 1000
"""Attention hides a position by adding at least so large a negative number to its score."""


def positive_values(flow: ValueFlow) -> set[int]:
    """The values that reach a root or a logarithm with their sign intact, such as a variance."""
    graph = flow.graph

    def with_the_same_sign(node: Node) -> Sequence[int]:
        if node.op in ("Load", "Depend") or operator_of(node).kind in (Kind.VIEW, Kind.DATA_MOVEMENT):
            return node.inputs[:1]
        if node.op == "Mul" and _squares_one(graph, node):
            return ()
        if operator_of(node).keeps_sign:
            return node.inputs
        if _is_complement(graph, node):  # 1 - beta
            return node.inputs[1:]
        return flow.through_calls(node)

    operands = (node.inputs[slot] for node in graph for slot in operator_of(node).positive_inputs)
    return flow.upstream(operands, with_the_same_sign)


def _squares_one(graph: Graph, product: Node) -> bool:
    first, second = (graph[source] for source in product.inputs)
    return first is second or any(a.op == "Mul" and b.id in a.inputs for a, b in ((first, second), (second, first)))


def _is_complement(graph: Graph, node: Node) -> bool:
    return node.op == "Sub" and uniform_value(graph[node.inputs[0]]) == 1


def masks(flow: ValueFlow) -> set[int]:
    """The values that hold only ones and zeros in real use."""
    graph = flow.graph
    named = {node.id for node in graph.of_op("Input") if _MASK_NAME.search(node.name)}
    booleans = {node.id for node in graph if _dtype_of(node) is DType.BOOL}
    return named | booleans | _complemented(flow) | _only_tested(flow)


def _complemented(flow: ValueFlow) -> set[int]:
    """The m of `1 - Cast(m)` where it is an integer, and of `(1 - m) * -10000` or `(m - 1) * 10000` in any case."""
    graph = flow.graph
    complements = [node for node in graph if _is_complement(graph, node)]
    of_floats = flow.upstream((node.inputs[1] for node in complements if _is_float(node)), flow.copied_from)
    integers = {id for id in of_floats if not _is_float(graph[id])}
    penalties = (node for node in graph if node.op == "Mul" and any(_is_penalty(graph[id]) for id in node.inputs))
    penalised = flow.upstream((id for node in penalties for id in node.inputs), flow.copied_from)
    differences = (graph[id] for id in penalised if graph[id].op == "Sub")
    from_one = (node for node in differences if any(uniform_value(graph[id]) == 1 for id in node.inputs))
    return integers | flow.upstream((id for node in from_one for id in node.inputs), flow.copied_from)


def _is_penalty(node: Node) -> bool:
    return abs(uniform_value(node) or 0) >= _LEAST_PENALTY


def _only_tested(flow: ValueFlow) -> set[int]:
    """The values of which nothing is asked but whether they are 0."""
    graph = flow.graph
    tested: list[int] = []
    computed_with: list[int] = []
    for node in graph:
        is_cast_to_bool = node.op == "Cast" and _dtype_of(node) is DType.BOOL
        is_compared = node.op in ("Equal", "NotEqual") and any(uniform_value(graph[id]) == 0 for id in node.inputs)
        if is_cast_to_bool or is_compared:
            tested += node.inputs
        elif operator_of(node).kind not in (Kind.CONTROL, Kind.DYNAMIC):
            computed_with += set(node.inputs).difference(flow.copied_from(node))

    def unless_boolean(node: Node) -> Sequence[int]:
        return () if _dtype_of(node) is DType.BOOL else flow.copied_from(node)

    return flow.upstream(tested, unless_boolean) - flow.upstream(computed_with, unless_boolean)


def counts(flow: ValueFlow) -> set[int]:
    """The values that say how many or how long, where a large or a negative number makes no sense."""
    graph = flow.graph
    stored = (*graph.of_op("Input"), *graph.of_op("Parameter"))
    named = {node.id for node in stored if _COUNT_NAME.search(node.name)}
    dynamic_attrs = [id for node in graph if node.op == "Dynamic" for id in node.inputs[operand_count(node) :]]
    exponents = [node.inputs[1] for node in graph if node.op == "Pow"]
    return named | flow.upstream([*dynamic_attrs, *exponents], flow.computed_from)


def _dtype_of(node: Node) -> DType | None:
    return node.type.dtype if isinstance(node.type, TensorType) else None


def _is_float(node: Node) -> bool:
    return isinstance(node.type, TensorType) and node.type.dtype.is_float
