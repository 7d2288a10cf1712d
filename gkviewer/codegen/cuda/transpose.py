"""The body of a CUDA kernel that stages its transposed inputs in shared memory, so that all accesses coalesce."""

from collections.abc import Iterator
from contextlib import contextmanager

from gkviewer.codegen.axes import Axis
from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.codegen.cuda.vector import CudaWriter, Lanes
from gkviewer.codegen.index import Index, coordinates, offset_of
from gkviewer.codegen.plan import ROW
from gkviewer.codegen.schedule import LANE, packed


def write_tiled(out: CudaWriter) -> None:
    schedule = out.schedule
    plan = out.plan
    tiles = out.schedule.tiles
    assert tiles
    edge = schedule.tile_edge
    reading = tiles.read_along
    writing = tiles.axes[-1]
    block = Index.over(out.block_number, schedule.grid[0])
    for axis, place in zip(tiles.axes, coordinates(block, schedule.tile_counts), strict=True):
        name = f"{axis.name}_tile" if axis in (reading, writing) else axis.name
        out.line(f"const {out.index_type} {name} = {place};")
    for number in tiles.loads:
        dtype = plan.instructions[number].dtype
        spare = max(1, 4 // dtype.itemsize)  # so that a column's elements lie in different banks
        out.line(f"__shared__ {CUDA.stored_as(dtype)} tile_{number}[{edge}][{edge + spare}];", out.nodes_of(number))
    along = f"x * {schedule.lanes} + {LANE}" if schedule.lanes > 1 else "x"
    with _each_cell(out, reading, writing) as lanes:
        for number in tiles.loads:
            element = f"{out.buffers[plan.instructions[number].buffer]}[{out.offset(number, lanes.variables)}]"
            if pack := out.pack_of(number, lanes):
                out.line(f"const auto pack_{number} = {pack};", out.nodes_of(number))
                element = f"pack_{number}.at[{LANE}]"
            with out.each_lane(lanes.size):
                out.line(f"tile_{number}[y][{along}] = {element};", out.nodes_of(number))
    out.line("__syncthreads();")
    with _each_cell(out, writing, reading) as lanes:
        out.section(plan.needed, plan.stores, lanes, fetched={n: f"tile_{n}[{along}][y]" for n in tiles.loads})


@contextmanager
def _each_cell(out: CudaWriter, fast: Axis, slow: Axis) -> Iterator[Lanes]:
    """Neighbouring threads go along `fast`, as x."""
    schedule = out.schedule
    edge = out.schedule.tile_edge
    lanes = out.schedule.lanes
    assert schedule.tiles
    across = edge // lanes
    packs = fast.size // lanes
    at = [packed(axis.name, packs, lanes) if axis == fast else axis.index for axis in schedule.tiles.axes]
    inside = [f"{axis.name} < {size}" for axis, size in ((fast, packs), (slow, slow.size)) if axis.size % edge]
    with out.block(f"for (unsigned turn = 0; turn < {across * edge // schedule.threads}; ++turn)", "unroll"):
        out.line(f"const unsigned x = threadIdx.x % {across};")
        out.line(f"const unsigned y = turn * {schedule.threads // across} + threadIdx.x / {across};")
        out.line(f"const {out.index_type} {fast.name} = {fast.name}_tile * {across} + x;")
        out.line(f"const {out.index_type} {slow.name} = {slow.name}_tile * {edge} + y;")
        with out.block(f"if ({' && '.join(inside)})" if inside else None):
            yield Lanes(lanes, {ROW: offset_of(at, [axis.size for axis in schedule.tiles.axes])})
