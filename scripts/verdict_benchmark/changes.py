"""Changes to a graph: faults, and rewrites that only round in another way."""

import random
from collections.abc import Callable

import numpy as np

from gkviewer.analysis.verify import verify
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TensorType
from gkviewer.ops import OPERATORS
from gkviewer.ops.elementwise import Identity, Reciprocal
from gkviewer.ops.layout import Slice
from gkviewer.ops.operator import Expr, Ref
from gkviewer.support.errors import GkError
from verdict_benchmark.subjects import add

Fault = Callable[[Graph, Node, random.Random], Node | None]
"""The node as a faulty pass might leave it, or None where the fault does not apply."""
_OPPOSITES = {"Add": "Sub", "Sub": "Add"}


def _holds_floats(node: Node) -> bool:
    return isinstance(node.type, TensorType) and node.type.dtype.is_float


def _wrong_sign(graph: Graph, node: Node, pick: random.Random) -> Node | None:
    return node.changed(op=_OPPOSITES[node.op]) if node.op in _OPPOSITES else None


def _wrong_operand(graph: Graph, node: Node, pick: random.Random) -> Node | None:
    """Two are swapped, or one is taken from a step too early."""
    if node.op in ("Sub", "Div"):
        return node.changed(inputs=node.inputs[::-1])
    if node.op not in ("Add", "Mul", "MatMul"):
        return None
    slot = pick.randrange(2)
    operand = graph[node.inputs[slot]]
    earlier = [id for id in operand.inputs if graph[id].type == operand.type]
    if not earlier or operand.op in ("Load", "Depend"):
        return None
    return node.changed(inputs=(earlier[0], node.inputs[1]) if slot == 0 else (node.inputs[0], earlier[0]))


def _wrong_axis(graph: Graph, node: Node, pick: random.Random) -> Node | None:
    axis = -pick.randint(1, 3)
    if node.attrs.get("perm"):
        return node.changed(attrs={**node.attrs, "perm": tuple(pick.sample(node.attrs["perm"], node.type.rank))})
    if node.attrs.get("axes"):
        return node.changed(attrs={**node.attrs, "axes": (axis,)})
    return node.changed(attrs={**node.attrs, "axis": axis}) if "axis" in node.attrs else None


def _with_values(node: Node, change: Callable[[np.ndarray], object]) -> Node:
    values = node.attrs["value"].array().astype(np.float64)
    change(values)
    return node.changed(attrs={**node.attrs, "value": Tensor.of(values.astype(node.type.dtype.numpy))})


def _scaled(node: Node, pick: random.Random) -> Node:
    factor = pick.choice([0.5, 0.9, 1.05, 1.25, 2, -1])
    return _with_values(node, lambda values: np.multiply(values, factor, out=values))


def _wrong_constant(graph: Graph, node: Node, pick: random.Random) -> Node | None:
    return _scaled(node, pick) if "value" in node.attrs and node.type.size == 1 else None


def _wrong_weight(graph: Graph, node: Node, pick: random.Random) -> Node | None:
    return _scaled(node, pick) if "value" in node.attrs and node.type.size > 1 else None


def _wrong_element(graph: Graph, node: Node, pick: random.Random) -> Node | None:
    if "value" not in node.attrs or node.type.size < 2:
        return None
    at = pick.randrange(node.type.size)
    return _with_values(node, lambda values: np.put(values, at, values.flat[at] + pick.choice([0.25, -1])))


FAULTS: dict[str, Fault] = {
    "sign": _wrong_sign,
    "operand": _wrong_operand,
    "axis": _wrong_axis,
    "constant": _wrong_constant,
    "one weight": _wrong_weight,
    "one element": _wrong_element,
}


def with_fault(graph: Graph, kind: str, pick: random.Random) -> tuple[Graph, str] | None:
    """A copy that has the fault at a random place, and whose types still work out; and the name of that place."""
    nodes = [node for node in graph.order([graph.output.id]) if _holds_floats(node)]
    for node in pick.sample(nodes, len(nodes)):
        faulty = FAULTS[kind](graph, node, pick)
        if faulty is None or faulty == node:
            continue
        changed = graph.copy()
        changed.put(node.id, faulty)
        if not verify(changed):
            return changed, node.shown_name
    return None


def _summed_in_halves(graph: Graph, node: Node) -> Expr | None:
    """A product or a sum, as the sum of those of two parts."""
    operands = [Ref(graph[id]) for id in node.inputs]
    if node.op == "MatMul" and min(operand.rank for operand in operands) > 1:
        axes = [-2 if node.attrs["transpose_a"] else -1, -1 if node.attrs["transpose_b"] else -2]
    elif node.op == "ReduceSum" and node.attrs["axes"]:
        axes = [node.attrs["axes"][0]]
    else:
        return None
    length = operands[0].dims[axes[0]]
    if length < 2:
        return None
    first, second = (
        OPERATORS[node.op](
            *(Slice(x, starts=[start], ends=[end], axes=[axis]) for x, axis in zip(operands, axes, strict=True)),
            **node.attrs,
        )
        for start, end in ((0, length // 2), (length // 2, length))
    )
    return first + second


def _regrouped(graph: Graph, node: Node) -> Expr | None:
    """(a + b) + c as a + (b + c), the same for products, and a / b as a × (1 / b)."""
    if node.op not in ("Add", "Mul", "Div"):
        return None
    left, right = (Ref(graph[id]) for id in node.inputs)
    if node.op == "Div":
        return left * Reciprocal(right) if right.dtype.is_float else None
    if left.node.op != node.op:
        return None
    a, b = (Ref(graph[id]) for id in left.node.inputs)
    return OPERATORS[node.op](a, OPERATORS[node.op](b, right))


REWRITES = {"another order of summing": _summed_in_halves, "regrouped": _regrouped}


def rewritten(graph: Graph, kind: str) -> Graph:
    changed = graph.copy()
    for node in filter(_holds_floats, graph.order([graph.output.id])):
        try:
            expression = REWRITES[kind](graph, node)
        except GkError:
            continue
        if expression is not None and expression.type == node.type:
            changed.put(node.id, node.changed(op=Identity.name, inputs=(add(changed, expression),), attrs={}))
    return changed
