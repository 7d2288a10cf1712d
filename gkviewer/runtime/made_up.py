"""Seeded values for the inputs and weights that nobody supplied."""

import zlib

import numpy as np

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import Array, DType, as_tensor
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.ops.uses import STORAGE

_NEEDS_POSITIVE = {"Sqrt": 0, "Rsqrt": 0, "Log": 0, "Pow": 0, "FusedAdam": 8, "FusedAdamWeightDecay": 8}
_KEEPS_SIGN = ("Add", "Mul", "Div", "Cast", "Identity", "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")


def must_be_positive(graph: Graph) -> set[int]:
    """The inputs and parameters that reach a root or a logarithm with their sign intact, such as a variance."""
    pending = [node.inputs[_NEEDS_POSITIVE[node.op]] for node in graph if node.op in _NEEDS_POSITIVE]
    seen: set[int] = set()
    while pending:
        node = graph[pending.pop()]
        if node.id in seen:
            continue
        seen.add(node.id)
        if node.op in ("Load", "Depend") or operator_of(node).kind in (Kind.VIEW, Kind.MOVE):
            pending.append(node.inputs[0])
        elif node.op == "Mul" and _squares_one(graph, node):
            continue
        elif node.op in _KEEPS_SIGN:
            pending.extend(node.inputs)
    return {id for id in seen if graph[id].op in STORAGE}


def _squares_one(graph: Graph, product: Node) -> bool:
    first, second = (graph[source] for source in product.inputs)
    return first is second or any(a.op == "Mul" and b.id in a.inputs for a, b in ((first, second), (second, first)))


def made_up(node: Node, seed: int, positive: bool) -> Array:
    """The same name and seed give the same values, whatever else the graph holds."""
    type_ = as_tensor(node.type)
    random = np.random.default_rng([seed % 2**64, zlib.crc32(node.name.encode(errors="replace"))])
    if type_.dtype.is_float and positive:
        values: Array = np.asarray(random.random(type_.dims, np.float32) * 0.9 + 0.05)
    elif type_.dtype.is_float:
        values = np.asarray(random.standard_normal(type_.dims, np.float32))
    else:
        values = np.asarray(random.integers(0, 2 if type_.dtype is DType.BOOL else 4, type_.dims))
    return values.astype(type_.dtype.numpy, copy=False)
