"""The kernels of a graph as plain data, for showing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat

from gkviewer.errors import GkError
from gkviewer.ir.graph import Graph
from gkviewer.kernels.c_dialect import C
from gkviewer.kernels.c_syntax import Dialect
from gkviewer.kernels.cuda_dialect import CUDA
from gkviewer.kernels.nest import nest_of
from gkviewer.kernels.parallel import shared_code
from gkviewer.kernels.source import Line, Source
from gkviewer.runtime.feeds import pick_sizes
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.preparation import is_static, require_runnable, settled
from gkviewer.runtime.program import GemmLaunch, KernelLaunch, Launch, ParallelLaunch, Program
from gkviewer.runtime.ranks import STRIDE

DIALECTS = {dialect.name: dialect for dialect in (CUDA, C)}


@dataclass(frozen=True)
class KernelListing:
    title: str
    nodes: tuple[int, ...]
    summary: str
    bytes_moved: int
    """Each input read once and each output written once. Counted, not measured."""
    estimate_us: float
    """By the cost model, for a GPU."""
    source: str = ""
    lines: Mapping[int, tuple[int, ...]] = field(default_factory=dict)
    """The nodes of each line of the source that has any, counted from 0."""
    times: int = 1
    """How often one run launches it. More than once only in a loop."""
    time_us: float | None = None
    """Measured, for one launch."""
    flops: int = 0
    """Of a matrix product."""


def listings_of(
    programs: Iterable[tuple[Program, int]], dialect: Dialect | None, measured: Sequence[float] = ()
) -> list[KernelListing]:
    """With no dialect, they have no source."""
    launches = [(program, launch, times) for program, times in programs for launch in program.launches]
    listings = []
    for (program, launch, times), time_us in zip(launches, chain(measured, repeat(None)), strict=False):
        source = _source(launch, dialect) if dialect else None
        lines = {
            line: tuple(dict.fromkeys(program.origins.get(id, id) % STRIDE for id in ids))
            for line, ids in (source.nodes_by_line.items() if source else ())
        }
        listing = KernelListing(
            launch.title,
            tuple(id % STRIDE for id in launch.nodes),
            _summary(launch, dialect or CUDA),
            launch.bytes_moved,
            launch.estimate_us,
            source.text if source else "",
            lines,
            times,
            time_us,
            launch.flops if isinstance(launch, GemmLaunch) else 0,
        )
        listings.append(listing)
    return listings


def program_of(graph: Graph) -> Program:
    """Without running anything. Symbolic dimensions get the sizes that compare would pick."""
    graph = settled(graph, pick_sizes(graph, {}))
    require_runnable(graph, needs_weights=False)
    if not is_static(graph):
        raise GkError("what it launches depends on its inputs, so compare this step first (Ctrl+Shift+R)")
    return lower(graph)


def list_kernels(graph: Graph, dialect: Dialect | None = CUDA) -> list[KernelListing]:
    return listings_of([(program_of(graph), 1)], dialect)


def _summary(launch: Launch, dialect: Dialect) -> str:
    if isinstance(launch, GemmLaunch):
        batch = f", batch {launch.batch}" if launch.batch > 1 else ""
        library = "BLAS" if dialect is C else "cuBLAS"
        return f"{library}, {launch.dtype}, {launch.m} × {launch.k} by {launch.k} × {launch.n}{batch}"
    threads = "" if dialect is C else f"; {launch.grid[0] * launch.grid[1]:,} × {launch.threads} threads"
    if isinstance(launch, KernelLaunch):
        return nest_of(launch.stage).summary if dialect is C else launch.stage.summary + threads
    if isinstance(launch, ParallelLaunch):
        return f"{len(launch.parts)} kernels side by side{threads}"
    return launch.kernel.summary + threads


def _source(launch: Launch, dialect: Dialect) -> Source:
    if isinstance(launch, GemmLaunch):
        call = "numpy.matmul" if dialect is C else "cublasGemmStridedBatchedEx"
        texts = [
            "// No source is generated: this is one call of a library.",
            f"// {call}, {launch.dtype}, summed in {launch.dtype.widened}",
            f"//   m = {launch.m}, n = {launch.n}, k = {launch.k}, batch = {launch.batch}",
            f"//   transpose_a = {launch.transpose_a}, transpose_b = {launch.transpose_b}",
        ]
        return Source.of(call, [Line(text, launch.nodes) for text in texts], dialect)
    if dialect is not C:
        return launch.cuda
    if isinstance(launch, ParallelLaunch):
        return Source.of(launch.title, shared_code([part.c.lines for part in launch.parts])[0], C)
    return launch.c
