"""Real graphs, in each precision and with each kind of output."""

from collections.abc import Callable

import numpy as np

from gkviewer.analysis.bind_dims import retyped
from gkviewer.ir.graph import Graph, post_order
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType, TensorType
from gkviewer.ops import OPERATORS
from gkviewer.ops.elementwise import Equal, Fmod, Select
from gkviewer.ops.indexing import ArgMax, positions_along
from gkviewer.ops.operator import Expr, Ref, constant

DTYPES = (DType.F32, DType.F16, DType.BF16)


def largest(dtype: DType) -> float:
    return min(1e9, dtype.normal_range[1] / 2)


OUTPUTS: dict[str, Callable[[Expr], Expr] | None] = {
    "plain": None,
    "masked": lambda y: Select(Equal(Fmod(positions_along(y, -1), 2), 0), y, constant(-largest(y.dtype), y.dtype)),
    "label": lambda y: ArgMax(y, axis=-1, keepdims=False),
    "large": lambda y: y * (1000.0 if y.dtype is DType.F16 else 1e30),
    "small": lambda y: y * (0.01 if y.dtype is DType.F16 else 1e-30),
}
"""What is done to a graph's largest output. A plain graph keeps all its outputs and updated parameters."""


def add(graph: Graph, expression: Expr) -> int:
    """Puts the nodes of an expression into the graph, and returns the id of the last."""
    ids: dict[Expr, int] = {}
    for part in post_order([expression], lambda part: part.args):
        if isinstance(part, Ref):
            ids[part] = part.node.id
        else:
            ids[part] = id = graph.new_id()
            graph.put(id, Node(id, part.op, tuple(ids[arg] for arg in part.args), part.type, part.attrs))
    return ids[expression]


def in_precision(graph: Graph, dtype: DType) -> Graph:
    """As `model.half()` would leave it. Constants that do not fit, such as a mask's, are clipped."""
    converted = graph.copy()
    for node in graph:
        attrs = {key: _converted(value, dtype) for key, value in node.attrs.items()}
        is_f32 = isinstance(node.type, TensorType) and node.type.dtype is DType.F32
        type_ = TensorType(dtype, node.type.shape) if is_f32 else node.type
        converted.put(node.id, node.changed(attrs=attrs, type=type_))
    return retyped(converted, {})[0]


def _converted(value: object, dtype: DType) -> object:
    if isinstance(value, Tensor) and value.type.dtype is DType.F32:
        return Tensor.of(np.asarray(np.clip(value.array(), -largest(dtype), largest(dtype))).astype(dtype.numpy))
    return dtype if isinstance(value, str) and value == DType.F32 else value


def with_output(graph: Graph, kind: str) -> Graph | None:
    """None for a graph that has no output of floats with an axis to work along."""
    finish = OUTPUTS[kind]
    if finish is None:
        return graph
    results = (graph[id] for id in graph.output.inputs)
    floats = [n for n in results if isinstance(n.type, TensorType) and n.type.dtype.is_float and n.type.size >= 16]
    if not floats:
        return None
    changed = graph.copy()
    result = changed[add(changed, finish(Ref(max(floats, key=lambda node: node.type.size))))]
    type_ = OPERATORS["Output"].result_type([result.type], {})
    changed.put(graph.output.id, Node(graph.output.id, "Output", (result.id,), type_, {"names": ("y",)}))
    return changed
