"""The facts about a graph that take a walk through all of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from gkviewer.analysis.bind_dims import symbols_of
from gkviewer.analysis.counts import GraphCounts, file_ops, obstacles, unsupported_ops
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import TensorType


def _weight_bytes(node: Node) -> int:
    """A parameter counts even if the file leaves its values out."""
    if isinstance(value := node.attrs.get("value"), Tensor):
        return value.type.nbytes
    if node.op == "Parameter" and isinstance(node.type, TensorType) and node.type.is_static:
        return node.type.nbytes
    return 0


@dataclass(frozen=True)
class GraphSummary:
    """The facts about a whole graph that are shown when no node is selected."""

    nodes: int = 0
    kernels: int = 0
    parameters: int = 0
    weight_bytes: int = 0
    inputs: Sequence[int] = ()
    output: int = 0
    """The id of the Output node."""
    symbols: Sequence[str] = ()
    unsupported: Sequence[str] = ()
    obstacles: Sequence[str] = ()
    ops: Sequence[tuple[str, int]] = ()
    """By the file's own names, commonest first."""

    @staticmethod
    def of(graph: Graph) -> "GraphSummary":
        nodes = list(graph)
        counts = GraphCounts(nodes)
        sources = [node for node in nodes if not node.inputs]
        is_plain = all(node.op != "Opaque" and type(node.type) is TensorType for node in nodes if node.op != "Output")
        return GraphSummary(
            nodes=counts.nodes,
            kernels=counts.kernels,
            parameters=sum(node.op == "Parameter" for node in sources),
            weight_bytes=sum(map(_weight_bytes, sources)),
            inputs=[node.id for node in sources if (node.op, node.function) == ("Input", MAIN)],
            output=graph.output.id,
            symbols=symbols_of(graph),
            unsupported=[] if is_plain else unsupported_ops(nodes),
            obstacles=obstacles(graph),
            ops=sorted(file_ops(graph).items(), key=lambda entry: -entry[1]),
        )
