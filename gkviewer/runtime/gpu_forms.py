"""Adjusting the primitives of library operators for a GPU, since no pass sees them: they are made at lowering."""

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops.layout import PadAkg, UnPadAkg
from gkviewer.ops.operator import Expr, Kind, Ref, operator_of
from gkviewer.ops.reductions import MatMul
from gkviewer.rewrite.editor import Editor
from gkviewer.runtime.legalize import decompose

_ALIGNED_HALVES = 8
"""Tensor cores want each row of a 16-bit matrix to start at a multiple of 16 bytes."""


def decompose_for_gpu(original: Graph) -> tuple[Graph, dict[int, int]]:
    """As `decompose`."""
    graph, origins = decompose(original)
    for id, origin in list(origins.items()):
        node = graph.nodes.get(id)
        is_of_convolution = original[origin].op in ("Conv", "Convolution")
        is_of_attention = original[origin].op == "FusedAttention"
        if node and node.op == "MatMul" and is_of_convolution:
            origins |= dict.fromkeys(_align(graph, node), origin)
        elif node and node.op == "Transpose" and is_of_attention:
            _join_to_producer(graph, node)
    return graph, origins


def _align(graph: Graph, product: Node) -> list[int]:
    """Pads the depth and the pixels of a convolution's 16-bit product. Returns the nodes that it makes."""
    filters, columns = (Ref(graph[source]) for source in product.inputs)
    more_depth, more_pixels = (-size % _ALIGNED_HALVES for size in columns.dims[-2:])
    if filters.dtype.itemsize != 2 or not (more_depth or more_pixels):
        return []
    left = _padded(filters, 0, more_depth)
    right = _padded(columns, more_depth, more_pixels)
    result = MatMul(left, right, **product.attrs)
    if more_pixels:
        result = UnPadAkg(result, tail=[0] * (result.rank - 1) + [more_pixels])
    # The image is padded as it is gathered, and the result is cut by the kernel that reads it.
    neighbours = {right: _behind_views(graph, columns.node), result: graph[min(graph.users(product.id))]}
    labels = {
        part: neighbour.kernel
        for part, neighbour in neighbours.items()
        if part.op in ("PadAkg", "UnPadAkg") and neighbour.kernel and not neighbour.launch
    }
    editor = Editor(graph)
    editor.replace_uses(product.id, editor.build([result], product, labels)[0])
    return [id for id, (old, _) in editor.finish()[0].items() if old is None]


def _padded(x: Expr, rows: int, columns: int) -> Expr:
    tail = [0] * (x.rank - 2) + [rows, columns]
    return PadAkg(x, head=[0] * x.rank, tail=tail, pad_val=0) if any(tail) else x


def _join_to_producer(graph: Graph, transpose: Node) -> None:
    """Lets the kernel that makes the queries, keys or values store them transposed, if nothing else reads them."""
    source = _behind_views(graph, graph[transpose.inputs[0]])
    operator = operator_of(source)
    if source.kernel and operator.fusable and not operator.writes and len(graph.users(source.id)) == 1:
        editor = Editor(graph)
        editor.update(transpose.id, kernel=source.kernel, launch=source.launch)
        editor.finish()


def _behind_views(graph: Graph, node: Node) -> Node:
    while operator_of(node).kind is Kind.VIEW:
        node = graph[node.inputs[0]]
    return node
