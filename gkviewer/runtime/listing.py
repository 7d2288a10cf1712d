"""The kernels of a graph as plain data, for showing."""

from dataclasses import dataclass

from gkviewer.ir.graph import Graph
from gkviewer.ops.dimensions import symbols_of, with_sizes
from gkviewer.runtime.feeds import DEFAULT_SIZE
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.program import Program


@dataclass(frozen=True)
class KernelListing:
    title: str
    nodes: tuple[int, ...]
    summary: str
    bytes_moved: int
    """Each input read once and each output written once. Counted, not measured."""
    source: str


def listings_of(program: Program) -> list[KernelListing]:
    return [KernelListing(one.title, one.nodes, one.summary, one.bytes_moved, one.text) for one in program.launches]


def list_kernels(graph: Graph) -> list[KernelListing]:
    """Without running anything. Symbolic dimensions get the size that compare would pick."""
    return listings_of(lower(with_sizes(graph, dict.fromkeys(symbols_of(graph), DEFAULT_SIZE))))
