"""Sharing a loop plan among a GPU's threads, by its shapes and dtypes alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from gkviewer.kernels.index import Index
from gkviewer.kernels.plan import COLUMN, ROW, Buffer, Instruction, LoopPlan, Misfit, Store
from gkviewer.ops import OPERATORS
from gkviewer.ops.operator import Kind

ACCESS_BYTES = 16
MAX_LANES = 8
WARP = 32
BLOCK_THREADS = 256
MAX_ROW_THREADS = 512
REGISTER_ELEMENTS = 32
"""How much of a row one thread holds in registers."""
FEW_BLOCKS = 64
ENOUGH_BLOCKS = 1024
"""Several waves on the largest cards."""
MIN_TRIPS = 8
"""A thread's share below which a second stage costs more than it gains."""
LARGE_ELEMENTS = 2**20
SLICE = "blockIdx.y"


class Phases:
    """When each of a plan's values can be had. Phase n has the results of n rounds of reduction."""

    def __init__(self, plan: LoopPlan) -> None:
        self.of: list[int] = []
        self.wide: list[bool] = []
        """Whether the value differs from column to column."""
        self.reductions: list[int] = []
        live = set(plan.needed_for(store.value for store in plan.stores))
        for number, instruction in enumerate(plan.instructions):
            reduces = instruction.op in OPERATORS and OPERATORS[instruction.op].kind is Kind.REDUCE
            self.of.append(max((self.of[arg] for arg in instruction.args), default=0) + reduces)
            varies = COLUMN in instruction.offset.variables or any(self.wide[arg] for arg in instruction.args)
            self.wide.append(varies and not reduces)
            if reduces and number in live:
                self.reductions.append(number)
        self.wide_stores = [store for store in plan.stores if COLUMN in store.offset.variables]
        self.revisits_rows = any(self.of[number] > 1 for number in self.reductions) or any(
            self.of[store.value] for store in self.wide_stores
        )


@dataclass(frozen=True)
class Stage:
    """One launch: a plan and how its threads share it."""

    plan: LoopPlan
    kind: Literal["flat", "row", "column"]
    """flat: no reduction. row: neighbouring threads and lanes share a row. column: they take neighbouring rows."""
    lanes: int
    """Elements in one access."""
    workers: int = 1
    """Threads that share a row."""
    width: int = BLOCK_THREADS
    """Rows, or packs of rows, in one block."""
    slices: int = 1
    """Blocks that share a row, each leaving a partial result for a second stage."""

    @cached_property
    def row_packs(self) -> int:
        if self.kind == "flat":
            return sum(divmod(self.plan.rows, self.lanes))  # what is left over takes a thread each
        return self.plan.rows // self.lanes if self.kind == "column" else self.plan.rows

    @cached_property
    def column_packs(self) -> int:
        return self.plan.columns // self.lanes if self.kind == "row" else self.plan.columns

    @property
    def trips(self) -> int:
        return _ceil(self.column_packs, self.workers * self.slices)

    @property
    def holds_row(self) -> bool:
        return self.trips * self.lanes <= REGISTER_ELEMENTS

    @property
    def threads(self) -> int:
        return self.workers * self.width

    @property
    def grid(self) -> tuple[int, int]:
        return _ceil(self.row_packs, self.width), self.slices

    @cached_property
    def buffers(self) -> list[int]:
        """The buffers that this stage touches, which are its kernel's arguments."""
        return sorted(self.loaded | {store.buffer for store in self.plan.stores})

    @cached_property
    def loaded(self) -> set[int]:
        needed = self.plan.needed_for(store.value for store in self.plan.stores)
        return {self.plan.instructions[number].buffer for number in needed} - {-1}

    @property
    def bytes_moved(self) -> int:
        touched = [*self.loaded, *(store.buffer for store in self.plan.stores)]
        return sum(self.plan.buffers[number].nbytes for number in touched)

    @property
    def summary(self) -> str:
        access = f"{self.lanes} elements an access" if self.lanes > 1 else "one element an access"
        if self.kind == "flat":
            return f"elementwise over {self.plan.rows:,}, {access}"
        shared = f", in {self.slices} slices" if self.slices > 1 else ""
        return f"{self.kind} reduction of {self.plan.rows:,} × {self.plan.columns:,}, {access}{shared}"


def schedule(plan: LoopPlan) -> list[Stage]:
    """One stage, or two where few long rows would leave most of the GPU idle. Raises Misfit."""
    if not plan.stores:
        return []
    if plan.columns == 1:
        return [Stage(plan, "flat", _lanes(plan, ROW, None))]
    phases = Phases(plan)
    stage = _single_stage(plan, phases)
    blocks = stage.grid[0]
    slices = min(_ceil(ENOUGH_BLOCKS, blocks), stage.trips // MIN_TRIPS)
    if phases.revisits_rows and blocks < FEW_BLOCKS and slices > 4 and plan.rows * plan.columns > LARGE_ELEMENTS:
        raise Misfit(f"it reads {plan.rows:,} long rows twice, and so few would leave most of the GPU idle")
    if phases.revisits_rows or slices < 2 or not phases.reductions:
        return [stage]
    first, second = _two_plans(plan, phases, slices)
    return [replace(stage, plan=first, slices=slices), _single_stage(second, Phases(second))]


def _single_stage(plan: LoopPlan, phases: Phases) -> Stage:
    accesses = [(number, offset) for number, offset in _accesses(plan) if COLUMN in offset.variables]
    along_rows, along_columns = (
        sum(plan.buffers[number].nbytes for number, offset in accesses if _is_contiguous(offset, variable))
        for variable in (COLUMN, ROW)
    )
    if along_columns > along_rows or (not along_rows and plan.rows > plan.columns):
        lanes = _lanes(plan, ROW, plan.rows)
        width = min(WARP, _power_of_two(plan.rows // lanes))
        return Stage(plan, "column", lanes, min(BLOCK_THREADS // width, _power_of_two(plan.columns)), width)
    lanes = _lanes(plan, COLUMN, plan.columns)
    packs = _power_of_two(plan.columns // lanes)
    to_hold_row = _power_of_two(_ceil(plan.columns, REGISTER_ELEMENTS))
    to_fill_device = _power_of_two(_ceil(FEW_BLOCKS * BLOCK_THREADS * 4, plan.rows))
    most = MAX_ROW_THREADS if phases.revisits_rows else BLOCK_THREADS
    workers = min(packs, most, max(WARP, to_hold_row, to_fill_device))
    return Stage(plan, "row", lanes, workers, max(1, BLOCK_THREADS // 2 // workers))


def _two_plans(plan: LoopPlan, phases: Phases, slices: int) -> tuple[LoopPlan, LoopPlan]:
    """Partial results, then their reduction. Unlike atomics, this gives the same bits on every run."""
    row, buffers = Index.over(ROW, plan.rows), list(plan.buffers)
    first = LoopPlan(plan.rows, plan.columns, buffers, plan.instructions, list(phases.wide_stores))
    second = LoopPlan(plan.rows, slices, buffers)
    for number in phases.reductions:
        dtype = plan.instructions[number].dtype.widened
        buffers.append(Buffer(dtype, slices * plan.rows))
        first.stores.append(Store(len(buffers) - 1, Index.over(SLICE, slices) * plan.rows + row, number))
        offset = Index.over(COLUMN, slices) * plan.rows + row
        second.instructions.append(Instruction("Load", dtype, buffer=len(buffers) - 1, offset=offset))
    shift = len(second.instructions)
    for number, instruction in enumerate(plan.instructions):
        args = (
            [phases.reductions.index(number)] if number in phases.reductions else [a + shift for a in instruction.args]
        )
        second.instructions.append(instruction._replace(args=tuple(args)))
    second.stores = [
        store._replace(value=store.value + shift) for store in plan.stores if store not in phases.wide_stores
    ]
    return first, second


def _accesses(plan: LoopPlan) -> list[tuple[int, Index]]:
    needed = (plan.instructions[number] for number in plan.needed_for(store.value for store in plan.stores))
    loads = [(load.buffer, load.offset) for load in needed if load.op == "Load"]
    return loads + [(store.buffer, store.offset) for store in plan.stores]


def _is_contiguous(offset: Index, variable: str) -> bool:
    return offset.at(**{variable: 1}) - offset.at() == 1


def _lanes(plan: LoopPlan, variable: str, must_divide: int | None) -> int:
    """As many elements as make the narrowest contiguous access 16 bytes."""
    sizes = [
        plan.buffers[number].dtype.itemsize for number, offset in _accesses(plan) if _is_contiguous(offset, variable)
    ]
    lanes = min(MAX_LANES, ACCESS_BYTES // min(sizes, default=ACCESS_BYTES))
    while (must_divide % lanes if must_divide else lanes > plan.rows) and lanes > 1:
        lanes //= 2
    return lanes


def _ceil(count: int, unit: int) -> int:
    return -(-count // unit)


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
