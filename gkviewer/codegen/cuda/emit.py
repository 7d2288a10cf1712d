"""CUDA source for one schedule, with its sizes baked in."""

from collections.abc import Iterator
from contextlib import contextmanager

from gkviewer.codegen.axes import axes_of
from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.codegen.cuda.reduce import write_reducing
from gkviewer.codegen.cuda.transpose import write_tiled
from gkviewer.codegen.cuda.vector import CudaWriter, Lanes
from gkviewer.codegen.index import Index
from gkviewer.codegen.plan import ROW
from gkviewer.codegen.schedule import LANE, Schedule, packed
from gkviewer.codegen.source import KernelSource, SourceLine

_LEAST_ODD_ROW = 256
"""In shorter rows, every warp would have a pack that straddles two."""


def cuda_source(schedule: Schedule) -> KernelSource:
    out = CudaWriter(schedule, "blockIdx.x")
    _write(out, f'extern "C" __global__ void __launch_bounds__({schedule.threads}) {out.kernel_name}(')
    return KernelSource.of(out.kernel_name, out.lines, CUDA)


def cuda_function(schedule: Schedule) -> list[SourceLine]:
    """The schedule as a function called `part`, for a launch that it shares. It is told which of its blocks it runs."""
    out = CudaWriter(schedule, "block")
    _write(out, "__device__ __noinline__ void part(const unsigned block,")
    return out.lines


def _write(out: CudaWriter, head: str) -> None:
    schedule = out.schedule
    out.line(f"// {schedule.summary}".replace("×", "x"))
    out.line(head)
    with out.indented():
        for buffer in schedule.buffers:
            out.pointer(buffer, "  {type} __restrict__ {name}" + (") {{" if buffer == schedule.buffers[-1] else ","))
        if schedule.kind == "flat":
            _write_flat(out)
        elif schedule.kind == "tile":
            write_tiled(out)
        else:
            write_reducing(out)
    out.line("}")


def _write_flat(out: CudaWriter) -> None:
    schedule = out.schedule
    plan = out.plan
    packs, rest = divmod(plan.rows, schedule.lanes)
    lanes = Lanes(schedule.lanes, {ROW: packed("i", packs, schedule.lanes)})
    first = "first" if schedule.packs_per_thread > 1 else "i"
    packs_per_block = schedule.threads * schedule.packs_per_thread
    out.line(f"const {out.index_type} {first} = {out.block_number} * {packs_per_block} + threadIdx.x;")
    fetched = _fetch_ahead(out, packs, lanes) if schedule.packs_per_thread > 1 else {}
    with _each_pack(out):
        with out.block(_within(out, packs)):
            _write_pack(out, lanes, fetched)
        if rest:
            with out.block(f"else if (i < {packs + rest})"):
                out.line(f"const {out.index_type} last = i - {packs};")
                out.section(
                    plan.needed, plan.stores, Lanes(1, {ROW: Index.over("last", rest) + packs * schedule.lanes})
                )


def _write_pack(out: CudaWriter, lanes: Lanes, fetched: dict[int, str]) -> None:
    """Where packs straddle rows of an odd length, most still lie within one, and need not divide for each lane."""
    plan = out.plan
    length = axes_of(out.plan, ROW, "")[-1].size
    if length % lanes.size == 0 or not _LEAST_ODD_ROW <= length < plan.rows:
        out.section(plan.needed, plan.stores, lanes, fetched=fetched)
        return
    out.line(f"const {out.index_type} row = i * {lanes.size} / {length}, col = i * {lanes.size} % {length};")
    row = Index.over("row", plan.rows // length)
    column = Index.over("col", length - lanes.size + 1)
    within = Lanes(lanes.size, {ROW: row * length + column + Index.over(LANE, lanes.size)}, lanes.variables)
    for head, variables in ((f"if (col + {lanes.size} <= {length})", within), ("else", lanes)):
        with out.block(head):
            out.section(plan.needed, plan.stores, variables, fetched=fetched)


def _fetch_ahead(out: CudaWriter, packs: int, lanes: Lanes) -> dict[int, str]:
    """Issues all of a thread's wide loads before any arithmetic."""
    loads = {n: pack for n in out.plan.needed if not out.plan.instructions[n].args and (pack := out.pack_of(n, lanes))}
    for number in loads:
        type_ = out.pack_type(out.plan.instructions[number].buffer, lanes)
        out.line(f"{type_} pack_{number}[{out.schedule.packs_per_thread}];", out.nodes_of(number))
    if loads:
        with _each_pack(out), out.block(_within(out, packs)):
            for number, pack in loads.items():
                out.line(f"pack_{number}[turn] = {pack};", out.nodes_of(number))
    return {number: f"pack_{number}[turn].at[{LANE}]" for number in loads}


@contextmanager
def _each_pack(out: CudaWriter) -> Iterator[None]:
    with out.block(out.counted("turn", out.schedule.packs_per_thread), "unroll"):
        if out.schedule.packs_per_thread > 1:
            out.line(f"const {out.index_type} i = first + turn * {out.schedule.threads};")
        yield


def _within(out: CudaWriter, packs: int) -> str | None:
    """The bounds check, unless the threads cover the packs exactly."""
    schedule = out.schedule
    covered = schedule.grid[0] * schedule.threads * schedule.packs_per_thread
    return None if covered == packs else f"if (i < {packs})"
