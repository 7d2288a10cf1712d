"""Reading one of a sequence of ONNX models, so that it can be compared with its neighbours."""

from collections.abc import Iterator, Mapping

from gkviewer.analysis.bind_dims import bind_dims, symbols_of
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType
from gkviewer.ops.operator import Kind, operator_of


def as_stage(graph: Graph, dims: Mapping[str, int]) -> Graph:
    """A copy with those of the sizes that it has symbols for, and with each of a runtime's fused operators as a kernel.

    FusedConv, say, is read as a convolution and an activation. Without the kernel, its fusion would show no change.
    """
    symbols = symbols_of(graph)
    stage = bind_dims(graph, {name: size for name, size in dims.items() if name in symbols}).copy()
    for node in [node for node in stage if "." in (node.file_op or "") and _can_be_fused(node)]:
        parts = [node, *_other_parts(stage, node)]
        if len(parts) > 1:
            kernel = stage.new_kernel(node.shown_op.rpartition(".")[2], node.id)
            for part in parts:
                stage.put(part.id, part.changed(kernel=kernel))
    stage.onnx_file = graph.onnx_file
    return stage


def _other_parts(graph: Graph, principal: Node) -> Iterator[Node]:
    """Of the nodes that one node of the file is read as, only the principal has a name. It reads the others."""
    found = {principal.id}
    pending = list(principal.inputs)
    while pending:
        node = graph[pending.pop()]
        if node.id not in found and not node.name and _can_be_fused(node) and graph.users(node.id) <= found:
            found.add(node.id)
            pending += node.inputs
            yield node


def _can_be_fused(node: Node) -> bool:
    operator = operator_of(node)
    is_plain = operator.kind not in (Kind.SOURCE, Kind.CONTROL) and node.op not in ("Opaque", "TupleGetItem")
    return is_plain and isinstance(node.type, TensorType) and not node.kernel
