"""Making any step runnable, on a private copy: only primitives, and products that the library can take."""

import math

from gkviewer.errors import GkError
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType, TokenType, TupleType, as_tensor
from gkviewer.ops.dataflow import leaf_types
from gkviewer.ops.layout import BroadcastTo, ExpandDims, Transpose
from gkviewer.ops.operator import Expr, Kind, Ref, operator_of
from gkviewer.ops.reductions import MatMul, ReduceSum
from gkviewer.ops.uses import STORAGE
from gkviewer.ops.verify import verify
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.expansion import expand


def require_runnable(graph: Graph) -> None:
    live = graph.order([graph.output.id])
    if opaque := sorted({node.shown_op for node in live if operator_of(node).kind is Kind.OPAQUE}):
        raise GkError(f"it cannot run, since there is no implementation of {', '.join(opaque)}")
    if faults := verify(graph):
        raise GkError(f"it cannot run, since it is invalid: {faults[0]}")
    for node in live:
        if node.op in ("Literal", "Function") or (node.op in STORAGE and isinstance(node.type, TupleType | TokenType)):
            raise GkError(f"it cannot run, since {node.shown_name} is not a tensor")
        if not all(isinstance(leaf, TensorType) and leaf.is_static for leaf in leaf_types(node.type)):
            raise GkError(f"it cannot run, since {node.shown_name} is {node.type}, which has no known size")


def primitives_only(graph: Graph) -> tuple[Graph, dict[int, int]]:
    """The copy, and for each new node the one that it came from."""
    graph, origins = graph.copy(), dict[int, int]()
    for kind, rewrite in ((Kind.COMPOSITE, expand), (Kind.LIBRARY, _fit_to_library)):
        for id in [node.id for node in graph.order() if operator_of(node).kind is kind]:
            if id in graph:
                editor = Editor(graph)
                rewrite(editor, graph[id])
                made = [new for new, (old, _) in editor.finish()[0].items() if old is None]
                origins |= dict.fromkeys(made, origins.get(id, id))
    return graph, origins


def _fit_to_library(editor: Editor, product: Node) -> None:
    """cuBLAS takes floats that are not empty, and a batch of each operand that is whole or one matrix."""
    operands: list[Expr] = [Ref(editor.graph[source]) for source in product.inputs]
    batch = as_tensor(product.type).dims[:-2]
    if not operands[0].dtype.is_float or 0 in (*operands[0].shape, *operands[1].shape):
        a, b = (
            _swapped(x) if product.attrs[key] else x
            for x, key in zip(operands, ("transpose_a", "transpose_b"), strict=True)
        )
        result = ReduceSum(ExpandDims(a, axes=[-1]) * ExpandDims(b, axes=[-3]), axes=[-2])
        kernel = editor.graph.new_kernel(product.op, product.id)
        editor.replace_uses(product.id, editor.build([result], product, kernel)[0])
    elif any(partial := [math.prod(x.tensor.dims[:-2]) not in (1, math.prod(batch)) for x in operands]):
        whole = [
            BroadcastTo(x, shape=batch + x.shape[-2:]) if cut else x for x, cut in zip(operands, partial, strict=True)
        ]
        editor.replace_uses(product.id, editor.build([MatMul(*whole, **product.attrs)], product)[0])


def _swapped(x: Expr) -> Expr:
    return Transpose(x, perm=[*range(x.tensor.rank - 2), -1, -2])
