"""Choosing how a GPU's threads share a loop plan, from its shapes and dtypes alone."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from gkviewer.codegen.axes import TransposeTiling, transpose_tiling
from gkviewer.codegen.index import Index
from gkviewer.codegen.phases import Phases
from gkviewer.codegen.plan import COLUMN, ROW, Buffer, Instruction, LoopPlan, Store

ACCESS_BYTES = 16
MAX_LANES = 8
WARP = 32
BLOCK_THREADS = 256
MAX_ROW_THREADS = 512
REGISTER_ELEMENTS = 32
"""How much of a row one thread holds in registers."""
BYTES_IN_FLIGHT = 32
"""What each thread must be waiting for at once, to hide the latency of memory."""
FEW_BLOCKS = 64
ENOUGH_BLOCKS = 1024
"""Several waves on the largest GPUs."""
ENOUGH_THREADS = ENOUGH_BLOCKS * 256
SHORT_ROW = 32
"""Up to this length, one thread reduces a row faster than several could combine their partial results."""
SMALL_REDUCTION = 2**17
"""Elements. Up to here the time is all latency, so the work is spread as thinly as it can be."""
SECTOR_ELEMENTS = 8
"""The f32 elements in a 32-byte sector, which is the least that memory moves."""
MIN_ITERATIONS = 8
"""With fewer for each thread, a second launch costs more than it gains."""
TILE_THREADS = 128
MAX_TILED_LOADS = 4
"""So many tiles fit the 48 KB of shared memory that every GPU gives a block."""
MIN_TILED_ELEMENTS = 2**14
LANE = "lane"
SLICE = "slice"


@dataclass(frozen=True)
class Schedule:
    """How one launch maps a loop plan onto blocks, threads and vector lanes.

    A *pack* is the `lanes` neighbouring elements that one vector load or store moves.
    """

    plan: LoopPlan
    kind: Literal["flat", "tile", "row", "column"]
    """flat: no reduction. tile: the same, with transposed inputs staged through shared memory.

    row: a reduction in which neighbouring threads and lanes share a row. column: they take neighbouring rows.
    """
    lanes: int
    """Elements in one access."""
    threads_per_row: int = 1
    rows_per_block: int = BLOCK_THREADS
    """In a column schedule, packs of rows."""
    slices: int = 1
    """Blocks that share a row, each leaving a partial result for a second schedule."""
    packs_per_thread: int = 1
    """More than one only in a flat schedule."""
    tiles: TransposeTiling | None = None
    backwards: bool = False
    """Whether the blocks start from the end, where the launch before has left its data in the cache."""

    @cached_property
    def phases(self) -> Phases:
        return Phases(self.plan)

    @property
    def tile_edge(self) -> int:
        assert self.tiles
        return 64 if all(self.plan.instructions[number].dtype.itemsize <= 2 for number in self.tiles.loads) else 32

    @property
    def tile_counts(self) -> list[int]:
        """How many blocks lie along each axis."""
        assert self.tiles
        tiled = self.tiles.read_along, self.tiles.axes[-1]
        return [ceil_div(axis.size, self.tile_edge) if axis in tiled else axis.size for axis in self.tiles.axes]

    @cached_property
    def row_packs(self) -> int:
        if self.kind == "flat":
            return sum(divmod(self.plan.rows, self.lanes))  # what is left over takes a thread each
        return self.plan.rows // self.lanes if self.kind == "column" else self.plan.rows

    @cached_property
    def column_packs(self) -> int:
        return self.plan.columns // self.lanes if self.kind == "row" else self.plan.columns

    @property
    def iterations(self) -> int:
        """How often each thread goes round its loop over the columns."""
        return ceil_div(self.column_packs, self.threads_per_row * self.slices)

    @property
    def holds_row(self) -> bool:
        """Whether a thread's part of the row fits in its registers."""
        return self.iterations * self.lanes <= REGISTER_ELEMENTS

    @property
    def threads(self) -> int:
        return self.threads_per_row * self.rows_per_block

    @property
    def grid(self) -> tuple[int, int]:
        if self.tiles:
            return math.prod(self.tile_counts), 1
        return ceil_div(self.row_packs, self.rows_per_block * self.packs_per_thread), self.slices

    @cached_property
    def buffers(self) -> list[int]:
        """The buffers that this schedule touches, which are its kernel's arguments."""
        return sorted(self.loaded | {store.buffer for store in self.plan.stores})

    @cached_property
    def loaded(self) -> set[int]:
        return {self.plan.instructions[number].buffer for number in self.plan.needed} - {-1}

    @cached_property
    def bytes_moved(self) -> int:
        written = sum(self.plan.buffers[store.buffer].nbytes for store in self.plan.stores)
        return self.bytes_read(self.plan.needed) + written

    def bytes_read(self, numbers: list[int]) -> int:
        """The bytes that these instructions load. A buffer counts at most once, and less if only a part is read."""
        plan = self.plan
        asked = dict[int, int]()
        for number in numbers:
            load = plan.instructions[number]
            if load.op != "Load":
                continue
            if not load.offset.variables:
                times = 1
            elif self.phases.wide[number]:
                times = plan.rows * plan.columns
            else:
                times = plan.rows
            asked[load.buffer] = asked.get(load.buffer, 0) + times
        return sum(min(times, plan.buffers[n].size) * plan.buffers[n].dtype.itemsize for n, times in asked.items())

    @property
    def summary(self) -> str:
        access = f"{self.lanes} elements an access" if self.lanes > 1 else "one element an access"
        if self.kind == "flat":
            direction = ", from the end" if self.backwards else ""
            return f"elementwise over {self.plan.rows:,}, {access}{direction}"
        if self.kind == "tile":
            return f"transpose of {self.plan.rows:,}, in tiles of {self.tile_edge} × {self.tile_edge}, {access}"
        shared = f", in {self.slices} slices" if self.slices > 1 else ""
        return f"{self.kind} reduction of {self.plan.rows:,} × {self.plan.columns:,}, {access}{shared}"


def choose_schedule(plan: LoopPlan) -> list[Schedule]:
    """One schedule, or two where few long rows would leave most of the GPU idle."""
    if not plan.stores:
        return []
    if plan.columns == 1:
        return [_tiled(plan) or _flat(plan)]
    phases = Phases(plan)
    schedule = _reducing(plan, phases)
    slices = min(ceil_div(ENOUGH_BLOCKS, schedule.grid[0]), schedule.iterations // MIN_ITERATIONS)
    if phases.revisits_rows or slices < 2 or not phases.reductions:
        return [schedule]
    first, second = _two_plans(plan, phases, slices)
    return [replace(schedule, plan=first, slices=slices), _reducing(second, Phases(second))]


def pack_start(offset: Index, lanes: int) -> Index | None:
    """For an offset in terms of LANE: that of the first lane, if the lanes' elements are neighbours and aligned."""
    packs, within = offset.split(lanes)
    if lanes == 1 or within != Index.over(LANE, lanes) or LANE in packs.variables:
        return None
    return packs * lanes


def packed(variable: str, packs: int, lanes: int) -> Index:
    """A loop variable in terms of the number of a pack and the lane within it."""
    return Index.over(variable, packs) * lanes + Index.over(LANE, lanes)


def _flat(plan: LoopPlan) -> Schedule:
    lanes = _widest(plan, [number for number, offset in plan.accesses if offset.stride(ROW) == 1])
    while lanes > plan.rows:
        lanes //= 2
    schedule = Schedule(plan, "flat", lanes)
    if schedule.grid[0] < 2 * ENOUGH_BLOCKS:
        return schedule
    in_flight = schedule.bytes_read(plan.needed) * lanes // plan.rows
    return replace(schedule, packs_per_thread=2 if 0 < in_flight < BYTES_IN_FLIGHT else 1)


def _tiled(plan: LoopPlan) -> Schedule | None:
    if plan.rows < MIN_TILED_ELEMENTS or not (tiles := transpose_tiling(plan)):
        return None
    tiles = tiles._replace(loads=tiles.loads[:MAX_TILED_LOADS])
    lanes = _widest(plan, [plan.instructions[number].buffer for number in tiles.loads])
    if tiles.read_along.size % lanes or tiles.axes[-1].size % lanes:
        lanes = 1
    return Schedule(plan, "tile", lanes, rows_per_block=TILE_THREADS, tiles=tiles)


def _reducing(plan: LoopPlan, phases: Phases) -> Schedule:
    """A row or a column schedule, whichever lets more of the bytes be read by coalesced accesses."""
    accesses = [(number, offset) for number, offset in plan.accesses if COLUMN in offset.variables]

    def contiguous_bytes(variable: str) -> int:
        return sum(plan.buffers[number].nbytes for number, offset in accesses if offset.stride(variable) == 1)

    along_rows = contiguous_bytes(COLUMN)
    along_columns = contiguous_bytes(ROW)
    wide = (plan.instructions[number] for number in plan.needed if phases.wide[number])
    scattered = sum(
        plan.buffers[load.buffer].nbytes
        for load in wide
        if load.op == "Load" and 1 not in (load.offset.stride(COLUMN), load.offset.stride(ROW))
    )
    if scattered >= max(along_rows, along_columns) and plan.rows > plan.columns:
        # As in a pooling window. Neighbouring threads then coalesce better than the lanes of one.
        return _by_columns(plan, phases, lanes=1)
    if along_columns > along_rows:
        return _by_columns(plan, phases, _lanes(plan, ROW, plan.rows))
    return _by_rows(plan, phases)


def _by_columns(plan: LoopPlan, phases: Phases, lanes: int) -> Schedule:
    packs = plan.rows // lanes
    if plan.columns <= SHORT_ROW or (packs >= ENOUGH_THREADS and not phases.revisits_rows):
        return Schedule(plan, "column", lanes, threads_per_row=1, rows_per_block=BLOCK_THREADS)
    rows_per_block = min(WARP, _power_of_two(packs))
    if plan.rows * plan.columns <= SMALL_REDUCTION:
        lanes = 1
        rows_per_block = min(SECTOR_ELEMENTS, _power_of_two(plan.rows))
    threads_per_row = min(BLOCK_THREADS // rows_per_block, max(WARP, _power_of_two(plan.columns)))
    return Schedule(plan, "column", lanes, threads_per_row, rows_per_block)


def _by_rows(plan: LoopPlan, phases: Phases) -> Schedule:
    lanes = _lanes(plan, COLUMN, plan.columns)
    if lanes == 1 and plan.columns <= SHORT_ROW // 2:
        return Schedule(plan, "row", lanes, threads_per_row=1, rows_per_block=BLOCK_THREADS // 2)
    packs = _power_of_two(plan.columns // lanes)
    to_hold_row = _power_of_two(ceil_div(plan.columns, REGISTER_ELEMENTS))
    to_fill_device = _power_of_two(ceil_div(FEW_BLOCKS * BLOCK_THREADS * 4, plan.rows))
    most = MAX_ROW_THREADS if phases.revisits_rows else BLOCK_THREADS
    threads_per_row = min(packs, most, max(WARP, to_hold_row, to_fill_device))
    return Schedule(plan, "row", lanes, threads_per_row, max(1, BLOCK_THREADS // 2 // threads_per_row))


def _two_plans(plan: LoopPlan, phases: Phases, slices: int) -> tuple[LoopPlan, LoopPlan]:
    """Splits a reduction into one that leaves partial results and one that combines them. Unlike atomics, this gives
    the same bits on every run.
    """
    row = Index.over(ROW, plan.rows)
    buffers = list(plan.buffers)
    first = LoopPlan(plan.rows, plan.columns, buffers, plan.instructions, list(phases.wide_stores), plan.nodes)
    second = LoopPlan(plan.rows, slices, buffers)
    for number in phases.reductions:
        dtype = plan.instructions[number].dtype.widened
        buffers.append(Buffer(dtype, slices * plan.rows))
        first.stores.append(Store(len(buffers) - 1, Index.over(SLICE, slices) * plan.rows + row, number))
        offset = Index.over(COLUMN, slices) * plan.rows + row
        second.instructions.append(Instruction("Load", dtype, buffer=len(buffers) - 1, offset=offset))
    shift = len(second.instructions)
    for number, instruction in enumerate(plan.instructions):
        if number in phases.reductions:  # it now reduces the partial results
            args = [phases.reductions.index(number)]
        else:
            args = [arg + shift for arg in instruction.args]
        second.instructions.append(instruction._replace(args=tuple(args)))
    second.stores = [store._replace(value=store.value + shift) for store in phases.narrow_stores]
    second.nodes = {number + shift: nodes for number, nodes in plan.nodes.items()}
    second.nodes |= {load: plan.nodes[number] for load, number in enumerate(phases.reductions)}
    return first, second


def _widest(plan: LoopPlan, buffers: list[int]) -> int:
    """As many elements as make the narrowest of these accesses 16 bytes."""
    narrowest = min((plan.buffers[number].dtype.itemsize for number in buffers), default=ACCESS_BYTES)
    return min(MAX_LANES, ACCESS_BYTES // narrowest)


def _lanes(plan: LoopPlan, variable: str, size: int) -> int:
    """The widest pack that the largest access can move whole. Single elements coalesce better than broken packs."""
    contiguous = [(number, offset) for number, offset in plan.accesses if offset.stride(variable) == 1]
    if not contiguous:
        return 1
    _, largest = max(contiguous, key=lambda access: plan.buffers[access[0]].nbytes)
    lanes = _widest(plan, [number for number, _ in contiguous])
    while lanes > 1:
        if size % lanes == 0 and pack_start(
            largest.substitute({variable: packed(variable, size // lanes, lanes)}), lanes
        ):
            break
        lanes //= 2
    return lanes


def ceil_div(count: int, unit: int) -> int:
    return -(-count // unit)


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
