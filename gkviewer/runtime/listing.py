"""The kernels of a graph as plain data, for showing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat

from gkviewer.codegen.c.dialect import C
from gkviewer.codegen.c.loops import loop_nest_of
from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.codegen.cuda.horizontal import shared_code
from gkviewer.codegen.source import KernelSource, SourceLine
from gkviewer.codegen.syntax import Dialect
from gkviewer.ir.graph import Graph
from gkviewer.runtime.calibration import shown_rates
from gkviewer.runtime.cpu_lowering import lower_for_cpu
from gkviewer.runtime.inputs.picked_sizes import pick_sizes
from gkviewer.runtime.legalize import is_static, require_runnable, specialize_shapes
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.program import (
    GemmLaunch,
    HostLaunch,
    KernelLaunch,
    Launch,
    ParallelLaunch,
    Program,
    RoutineLaunch,
)
from gkviewer.runtime.ranks import STRIDE
from gkviewer.support.errors import GkError
from gkviewer.support.text import flop_rate

DIALECTS = {dialect.name: dialect for dialect in (CUDA, C)}


@dataclass(frozen=True)
class KernelListing:
    """One launch as it is shown and saved: its source, its traffic, and its estimated and measured time."""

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
    """Only for a matmul."""

    @property
    def total_us(self) -> float:
        """In one run: measured if it was, and estimated otherwise."""
        return (self.estimate_us if self.time_us is None else self.time_us) * self.times

    def share_of(self, bandwidth: float | None) -> float | None:
        """The fraction of the device's copy bandwidth that it reaches. None for a matmul, which is compute-bound."""
        if not bandwidth or not self.time_us or self.flops:
            return None
        return self.bytes_moved / self.time_us * 1e6 / bandwidth

    def rate_text(self, bandwidth: float | None) -> str:
        if self.flops and self.time_us:
            return flop_rate(self.flops / self.time_us * 1e6)
        return "" if (share := self.share_of(bandwidth)) is None else f"{share:.0%}"


def estimate_of(listings: Iterable[KernelListing]) -> float:
    return sum(listing.estimate_us * listing.times for listing in listings)


def listings_of(
    programs: Iterable[tuple[Program, int]], dialect: Dialect | None, measured: Sequence[float] = ()
) -> list[KernelListing]:
    """With no dialect, they have no source."""
    launches = [(program, launch, times) for program, times in programs for launch in program.launches]
    rates = shown_rates()
    listings = []
    for (program, launch, times), time_us in zip(launches, chain(measured, repeat(None)), strict=False):
        source = _source(launch, dialect) if dialect else None
        lines = {
            line: tuple(dict.fromkeys(program.origins.get(id, id) % STRIDE for id in ids))
            for line, ids in (source.nodes_by_line.items() if source else ())
        }
        listing = KernelListing(
            title=launch.title,
            nodes=tuple(id % STRIDE for id in launch.nodes),
            summary=_summary(launch, dialect or CUDA),
            bytes_moved=launch.bytes_moved,
            estimate_us=launch.estimate_us(rates),
            source=source.text if source else "",
            lines=lines,
            times=times,
            time_us=time_us,
            flops=launch.flops if isinstance(launch, GemmLaunch | RoutineLaunch) else 0,
        )
        listings.append(listing)
    return listings


def list_kernels(graph: Graph, dialect: Dialect | None = CUDA) -> list[KernelListing]:
    """Without running anything. Symbolic dimensions get the sizes that compare would pick."""
    graph = specialize_shapes(graph, pick_sizes(graph, {}))
    require_runnable(graph, needs_weights=False)
    if not is_static(graph):
        raise GkError("what it launches depends on its inputs, which only a comparison can tell")
    return listings_of([(lower_for_cpu(graph) if dialect is C else lower(graph), 1)], dialect)


def _summary(launch: Launch, dialect: Dialect) -> str:
    if isinstance(launch, HostLaunch):
        return f"{launch.op}, by NumPy on the host"
    if isinstance(launch, RoutineLaunch):
        return launch.summary
    if isinstance(launch, GemmLaunch):
        batch = f", batch {launch.batch}" if launch.batch > 1 else ""
        library = "BLAS" if dialect is C else "cuBLAS"
        if launch.epilogue:
            library = f"cuBLASLt with {launch.epilogue}"
        return f"{library}, {launch.dtype}, {launch.m} × {launch.k} by {launch.k} × {launch.n}{batch}"
    threads = "" if dialect is C else f"; {launch.grid[0] * launch.grid[1]:,} × {launch.threads} threads"
    if isinstance(launch, KernelLaunch):
        return loop_nest_of(launch.schedule).summary if dialect is C else launch.schedule.summary + threads
    if isinstance(launch, ParallelLaunch):
        return f"{len(launch.parts)} kernels side by side{threads}"
    return launch.kernel.summary(dialect) + threads


def _source(launch: Launch, dialect: Dialect) -> KernelSource:
    if isinstance(launch, HostLaunch):
        text = f"// No source is generated: {launch.op} runs on the host, as a call of NumPy."
        return KernelSource.of(launch.op, [SourceLine(text, launch.nodes)], dialect)
    if isinstance(launch, GemmLaunch):
        call = "numpy.matmul" if dialect is C else "cublasLtMatmul" if launch.epilogue else "cublasGemmStridedBatchedEx"
        texts = [
            "// No source is generated: this is one call of a library.",
            f"// {call}, {launch.dtype}, summed in {launch.dtype.widened}",
            f"//   m = {launch.m}, n = {launch.n}, k = {launch.k}, batch = {launch.batch}",
            f"//   transpose_a = {launch.transpose_a}, transpose_b = {launch.transpose_b}",
        ]
        return KernelSource.of(call, [SourceLine(text, launch.nodes) for text in texts], dialect)
    if isinstance(launch, RoutineLaunch):
        return launch.c
    if dialect is not C:
        return launch.cuda
    if isinstance(launch, ParallelLaunch):
        return KernelSource.of(launch.title, shared_code([part.c.lines for part in launch.parts])[0], C)
    return launch.c
