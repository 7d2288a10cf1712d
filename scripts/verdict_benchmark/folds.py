"""Sound pairs of graphs whose weights differ, because constants were folded into them and rounded again."""

import numpy as np

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType
from gkviewer.ops.elementwise import Identity
from gkviewer.ops.operator import Expr, Ref
from verdict_benchmark.subjects import add


def _values(node: Node) -> np.ndarray:
    return node.attrs["value"].array().astype(np.float64)


def _rounded(values: np.ndarray, dtype: DType) -> Expr:
    tensor = Tensor.of(values.astype(dtype.numpy))
    return Expr("Const", (), tensor.type, {"value": tensor})


def _replace(graph: Graph, node: Node, expression: Expr) -> None:
    graph.put(node.id, node.changed(op=Identity.name, inputs=(add(graph, expression),), attrs={}))


def _scale_weight(graph: Graph, node: Node, factors: np.ndarray) -> None:
    """Gives a product or a convolution a scaled copy of its weight."""
    weight = _rounded(_values(graph[node.inputs[1]]) * factors, node.type.dtype)
    graph.put(node.id, node.changed(inputs=(node.inputs[0], add(graph, weight))))


def _has_weight(graph: Graph, node: Node, op: str) -> bool:
    return node.op == op and len(node.inputs) == 2 and graph[node.inputs[1]].op == "Const"


def batch_norms_folded(graph: Graph) -> tuple[Graph, Graph] | None:
    """Each BatchNormalization goes into the convolution before it. None if there is no such pair."""
    norms = [
        norm for norm in graph.of_op("BatchNormalization") if _has_weight(graph, graph[norm.inputs[0]], "Convolution")
    ]
    folded = graph.copy()
    for norm in norms:
        convolution = graph[norm.inputs[0]]
        scale, offset, mean, variance = (_values(graph[id]).reshape(-1, 1, 1) for id in norm.inputs[1:])
        factors = scale / np.sqrt(variance + norm.attrs["epsilon"])
        _scale_weight(folded, convolution, factors[..., np.newaxis])
        _replace(folded, norm, Ref(folded[convolution.id]) + _rounded(offset - mean * factors, norm.type.dtype))
    return (graph, folded) if norms else None


def scales_folded(graph: Graph) -> tuple[Graph, Graph] | None:
    """Each product with a weight is scaled by column: afterwards in one graph, and in the weight in the other."""
    nodes = graph.order([graph.output.id])
    products = [node for node in nodes if _has_weight(graph, node, "MatMul") and not node.attrs["transpose_b"]]
    apart = graph.copy()
    folded = graph.copy()
    for node in products:
        dtype = node.type.dtype
        factors = np.linspace(0.8, 1.2, node.type.dims[-1]).astype(dtype.numpy).astype(np.float64)
        product = Expr(node.op, tuple(Ref(apart[id]) for id in node.inputs), node.type, node.attrs)
        _replace(apart, node, product * _rounded(factors, dtype))
        _scale_weight(folded, node, factors)
    return (apart, folded) if products else None


FOLDS = {"BatchNorm folded": batch_norms_folded, "scales folded": scales_folded}
