"""The body of a CUDA kernel whose threads share rows, and reduce them."""

from collections.abc import Iterator
from contextlib import contextmanager

from gkviewer.codegen.cuda.vector import CudaWriter, Lanes
from gkviewer.codegen.plan import COLUMN, ROW
from gkviewer.codegen.schedule import LANE, SLICE, WARP, packed
from gkviewer.codegen.syntax import held_as

_MAX_UNROLLED = 64
"""Elements for each thread. With its loop unrolled, the offsets within a pooling window are constants."""


def write_reducing(out: CudaWriter) -> None:
    schedule = out.schedule
    phases = out.schedule.phases
    live = _locate_thread(out)
    row_lanes = schedule.lanes if schedule.kind == "column" else 1
    narrow = Lanes(row_lanes, {ROW: packed(ROW, schedule.row_packs, row_lanes)})
    wide = Lanes(
        schedule.lanes, {**narrow.variables, COLUMN: packed(COLUMN, schedule.column_packs, schedule.lanes // row_lanes)}
    )
    for phase in range(phases.count):
        if row_lanes > 1:
            out.declare((n for n in phases.per_row(phase) if out.plan.instructions[n].op != "Const"), {LANE: row_lanes})
        out.section(phases.per_row(phase), [], narrow)
        if phase < len(phases.sweeps):
            _sweep(out, phase, narrow, wide, live)
    if phases.narrow_stores:
        if schedule.threads_per_row > 1 and any(store.buffer in schedule.loaded for store in phases.narrow_stores):
            out.line("__syncthreads();  // the row's other threads have read the old values")
        with out.block(f"if (worker == 0 && {live})" if live else "if (worker == 0)"):
            out.section([], phases.narrow_stores, narrow)


def _locate_thread(out: CudaWriter) -> str | None:
    """Declares the thread's row and its place in it. Returns the test for having a row, if some threads have none."""
    schedule = out.schedule
    across, along = ("/", "%") if schedule.kind == "row" else ("%", "/")
    unit = schedule.threads_per_row if schedule.kind == "row" else schedule.rows_per_block
    row = out.block_number
    if schedule.rows_per_block > 1:
        row = f"{row} * {schedule.rows_per_block} + threadIdx.x {across} {unit}"
    ragged = schedule.row_packs % schedule.rows_per_block != 0
    out.line(f"const unsigned worker = threadIdx.x {along} {unit};")
    if schedule.slices > 1:
        out.line(f"const unsigned {SLICE} = blockIdx.y;")
    if not ragged:
        out.line(f"const {out.index_type} {ROW} = {row};")
        return None
    out.line("// Threads past the last row repeat it and store nothing, so that all reach the barriers.")
    out.line(f"const bool live = {row} < {schedule.row_packs};")
    out.line(f"const {out.index_type} {ROW} = live ? {row} : {schedule.row_packs - 1};")
    return "live"


def _sweep(out: CudaWriter, number: int, narrow: Lanes, wide: Lanes, live: str | None) -> None:
    schedule = out.schedule
    phases = out.schedule.phases
    held = set(out.outer)
    reductions, stores = phases.sweeps[number]
    if schedule.holds_row:
        out.declare(phases.worth_holding(number, held), {"trip": schedule.iterations, LANE: schedule.lanes})
    out.declare(reductions, {LANE: narrow.size})
    with out.each_lane(narrow.size if reductions else 1):
        for reduction in reductions:
            out.start(reduction)
    with _each_iteration(out):
        out.section(phases.computed_in(number, held), stores, wide, reductions, live)
    if reductions and schedule.threads_per_row > 1:
        with out.each_lane(narrow.size):
            for reduction in reductions:
                _combine(out, reduction)


@contextmanager
def _each_iteration(out: CudaWriter) -> Iterator[None]:
    """No iteration but the last is under a test, so that the compiler can issue the loads of several together."""
    schedule = out.schedule
    index = out.index_type
    first = f"{SLICE} * {schedule.threads_per_row} + worker" if schedule.slices > 1 else "worker"
    step = schedule.slices * schedule.threads_per_row
    if schedule.iterations * schedule.lanes > _MAX_UNROLLED:
        head = f"for ({index} {COLUMN} = {first}; {COLUMN} < {schedule.column_packs}; {COLUMN} += {step})"
        with out.block(head, f"unroll {4 if schedule.lanes > 2 else 8}"):
            yield
        return
    before_the_last = f"trip < {schedule.iterations - 1} || " if schedule.iterations > 1 else ""
    with out.block(f"for (unsigned trip = 0; trip < {schedule.iterations}; ++trip)", "unroll"):
        out.line(f"const {index} {COLUMN} = trip * {step} + {first};")
        is_ragged = schedule.column_packs % step != 0
        with out.block(f"if ({before_the_last}{COLUMN} < {schedule.column_packs})" if is_ragged else None):
            yield


def _combine(out: CudaWriter, reduction: int) -> None:
    """Combines the partial results of the threads that share a row."""
    schedule = out.schedule
    type_ = held_as(out.plan.instructions[reduction].dtype)
    function = f"combine_{reduction}"
    step = out.combined(reduction, "a", "b")
    out.line(f"const auto {function} = []({type_} a, {type_} b) {{ return {step}; }};", out.nodes_of(reduction))
    if schedule.kind == "column":
        helpers = [f"across_block<{schedule.rows_per_block}, {schedule.threads_per_row}>"]
    else:
        helpers = [f"across_warp<{min(schedule.threads_per_row, WARP)}>"]
        if schedule.threads_per_row > WARP:
            helpers.append(f"across_warps<{schedule.threads_per_row // WARP}>")
    for helper in helpers:
        out.define(reduction, f"{helper}({out.name(reduction)}, {function})")
