"""The kernels of a graph as plain data, for showing."""

from collections.abc import Iterable
from dataclasses import dataclass

from gkviewer.errors import GkError
from gkviewer.ir.graph import Graph
from gkviewer.runtime.feeds import pick_sizes
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.preparation import is_static, require_runnable, settled
from gkviewer.runtime.program import Program
from gkviewer.runtime.ranks import STRIDE


@dataclass(frozen=True)
class KernelListing:
    title: str
    nodes: tuple[int, ...]
    summary: str
    bytes_moved: int
    """Each input read once and each output written once. Counted, not measured."""
    source: str
    times: int = 1
    """How often one run launches it. More than once only in a loop."""


def listings_of(programs: Iterable[tuple[Program, int]]) -> list[KernelListing]:
    launches = ((launch, times) for program, times in programs for launch in program.launches)
    return [
        KernelListing(one.title, tuple(id % STRIDE for id in one.nodes), one.summary, one.bytes_moved, one.text, times)
        for one, times in launches
    ]


def list_kernels(graph: Graph) -> list[KernelListing]:
    """Without running anything. Symbolic dimensions get the sizes that compare would pick."""
    graph = settled(graph, pick_sizes(graph, {}))
    require_runnable(graph, needs_weights=False)
    if not is_static(graph):
        raise GkError("what it launches depends on its inputs, so compare this step first (Ctrl+Shift+R)")
    return listings_of([(lower(graph), 1)])
