"""C source for one schedule: a loop over tasks, whose innermost loops a compiler can vectorise."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, contextmanager

from gkviewer.codegen.axes import Axis, joined
from gkviewer.codegen.c.dialect import C
from gkviewer.codegen.c.loops import TILE_EDGE, VECTOR, LoopNest, loop_nest_of
from gkviewer.codegen.index import Index, coordinates
from gkviewer.codegen.plan import COLUMN, ROW, Store
from gkviewer.codegen.schedule import LANE, SLICE, Schedule
from gkviewer.codegen.source import KernelSource, SourceWriter
from gkviewer.codegen.syntax import held_as
from gkviewer.ir.types import DType

INDEX = "long long"
HELD_BYTES = 2**17
"""How much of its rows one task may keep on its stack."""
MAX_TERMS_IN_F32 = 256
"""A longer run of additions is summed in f64, to be as accurate as a GPU's tree."""
_CONFLICTING_BYTES = 1024
"""Rows that are a multiple of this apart, or a half or a quarter of it, compete for a few sets of the cache."""
_UNCACHED_BYTES = 2**23
_MOST_BRANCHINGS = 4
_SIMD = "omp simd"


def c_head(name: str) -> str:
    return f"void {name}(void* const* buffers, {INDEX} first_task, {INDEX} end_task)"


def c_source(schedule: Schedule) -> KernelSource:
    out = _CWriter(schedule, loop_nest_of(schedule))
    out.write()
    return KernelSource.of(out.kernel_name, out.lines, C)


class _CWriter(SourceWriter):
    """Writes the C function for one schedule. It runs a range of tasks, so that threads can share them."""

    def __init__(self, schedule: Schedule, nest: LoopNest) -> None:
        super().__init__(schedule, C, INDEX)
        self._nest = nest
        self._variables = {ROW: joined(nest.rows), COLUMN: joined(nest.columns)}
        self._ranges: dict[Axis, tuple[str, str]] = {}
        """The axes that a task loops over, with the ends of its part."""
        self._room = HELD_BYTES
        self._chosen: dict[int, int] = {}
        """For each Select that the branch being written has decided, the value that it gives."""
        self._axes: list[set[str]] = []
        """For each instruction, the axes that its value depends on."""
        for instruction in schedule.plan.instructions:
            own = instruction.offset.substitute(self._variables).variables
            self._axes.append({*own, *(axis for arg in instruction.args for axis in self._axes[arg])})
            if len(self._axes) - 1 in schedule.phases.reductions:
                self._axes[-1] = {axis.name for axis in nest.rows}

    def write(self) -> None:
        self.line(f"// {self._nest.summary}".replace("×", "x"))
        with self.block(c_head(self.kernel_name)):
            for position, buffer in enumerate(self.schedule.buffers):
                self.pointer(buffer, f"{{type}} restrict {{name}} = buffers[{position}];")
            with self.block(f"for ({INDEX} task = first_task; task < end_task; ++task)"):
                self._locate_task()
                if self._nest.columns:
                    self._reduce()
                else:
                    staged = self._transpose_tiles()
                    needed = [number for number in self.plan.needed if number not in staged]
                    self._loops(list(self._ranges), needed, self.plan.stores)

    def _locate_task(self) -> None:
        nest = self._nest
        places = coordinates(Index.over("task", nest.tasks), nest.counts)
        for (axis, block), place in zip(nest.blocks.items(), places, strict=True):
            start = f"{axis.name}_start"
            if block == axis.size > 1:
                self._ranges[axis] = "0", str(axis.size)
            elif block > 1:
                self.line(f"const {INDEX} {start} = {place * block};")
                end = f"least({start} + {block}, {axis.size})" if axis.size % block else f"{start} + {block}"
                self._ranges[axis] = start, end
            elif axis.size > 1:
                self.line(f"const {INDEX} {axis.name} = {place};")
        for axis in nest.columns:
            if axis == nest.sliced:
                share = f"{axis.size} / {self.schedule.slices}"
                self._ranges[axis] = f"{SLICE} * {share}", f"({SLICE} + 1) * {share}"
            else:
                self._ranges[axis] = "0", str(axis.size)

    def _transpose_tiles(self) -> list[int]:
        """Reads a tile along its own rows and transposes it, where that is quicker. Returns those loads."""
        tiles = self.schedule.tiles
        if tiles is None:
            return []
        edges = self._nest.rows[-1], tiles.read_along
        written, read = (f"({axis.name} - {self._ranges[axis][0]})" for axis in edges)
        filling = " = {0}" if any(axis.size % TILE_EDGE for axis in edges) else ""
        staged = list(filter(self._overwhelms_cache, tiles.loads))
        for number in staged:
            load = self.plan.instructions[number]
            nodes = self.nodes_of(number)
            as_read, turned = f"tile_{number}", f"turned_{number}"
            self.line(f"{C.stored_as(load.dtype)} {as_read}[{TILE_EDGE**2}]{filling}, {turned}[{TILE_EDGE**2}];", nodes)
            with self._each(edges[0], pragma=""), self._each(edges[1]):
                element = f"{self.buffers[load.buffer]}[{self.offset(number, self._variables)}]"
                self.line(f"{as_read}[{written} * {TILE_EDGE} + {read}] = {element};", nodes)
            self.line(f"TRANSPOSE_{TILE_EDGE}({as_read}, {turned})", nodes)
            self.outer[number] = f"({self.loaded(number, f'{turned}[{read} * {TILE_EDGE} + {written}]')})"
        return staged

    def _overwhelms_cache(self, load: int) -> bool:
        """Whether the lines of a tile that is read across its rows would be fetched slowly, or more than once."""
        itemsize = self.plan.instructions[load].dtype.itemsize
        step = self.offset(load, self._variables).stride(self._nest.rows[-1].name) * itemsize
        conflicts = step % _CONFLICTING_BYTES == 0 or step in (_CONFLICTING_BYTES // 2, _CONFLICTING_BYTES // 4)
        return conflicts or self.plan.rows * itemsize >= _UNCACHED_BYTES

    def _reduce(self) -> None:
        phases = self.schedule.phases
        across = self._nest.rows[-1:] if self._nest.kind == "column" else []
        for phase in range(phases.count):
            per_row = phases.per_row(phase)
            if across:
                self.declare((n for n in per_row if across[0].name in self._axes[n]), self._row_extents())
            self._loops(across, per_row, [])
            if phase < len(phases.sweeps):
                self._sweep(phase, across)
        self._loops(across, [], phases.narrow_stores)

    def _row_extents(self) -> dict[str, int]:
        axis = self._nest.rows[-1]
        start = self._ranges[axis][0]
        return {axis.name if start == "0" else f"{axis.name} - {start}": self._nest.blocks[axis]}

    def _sweep(self, number: int, across: list[Axis]) -> None:
        phases = self.schedule.phases
        columns = self._nest.columns
        held = set(self.outer)
        reductions, stores = phases.sweeps[number]
        lanes = 1 if across or not reductions else _lanes_for(columns[-1].size)
        if not across:
            for value in phases.worth_holding(number, held):
                self._hold(value)
        extents = self._row_extents() if across else {LANE: lanes}
        terms = self.plan.columns // self.schedule.slices
        for reduction in reductions:
            op, dtype = self.plan.instructions[reduction][:2]
            is_long = op == "ReduceSum" and dtype.widened is DType.F32 and terms // lanes > MAX_TERMS_IN_F32
            self.declare([reduction], extents, "double" if is_long else "")
        if across and reductions:
            each_accumulator = self._each(across[0])
        else:
            each_accumulator = self._each_lane(str(lanes) if lanes > 1 else None)
        with each_accumulator:
            for reduction in reductions:
                self.start(reduction)
        self._loops([*columns, *across], phases.computed_in(number, held), stores, reductions, lanes)
        for reduction in reductions:
            self._finish(reduction, lanes)

    def _hold(self, number: int) -> None:
        """Keeps a row of values for later sweeps. What was only loaded is as quickly loaded again."""
        op, dtype = self.plan.instructions[number][:2]
        nbytes = self.plan.columns * dtype.widened.itemsize
        is_whole = all(axis.name in self._axes[number] for axis in self._nest.columns)
        if is_whole and nbytes <= self._room and (op != "Load" or dtype is not dtype.widened):
            self._room -= nbytes
            self.declare([number], {str(self._variables[COLUMN]): self.plan.columns})

    def _finish(self, reduction: int, lanes: int) -> None:
        array = self.variable(reduction)
        if lanes > 1:
            with (
                self.block(f"for (int half = {lanes // 2}; half > 0; half /= 2)", "GCC unroll 8"),
                self._each_lane("half"),
            ):
                self.define(reduction, self.combined(reduction, self.name(reduction), f"{array}[{LANE} + half]"))
        total = f"{array}[0]" if lanes > 1 else self.name(reduction)
        self.outer[reduction] = f"({held_as(self.plan.instructions[reduction].dtype)}){total}"

    def _loops(
        self,
        axes: Sequence[Axis],
        numbers: Sequence[int],
        stores: Sequence[Store],
        reductions: Sequence[int] = (),
        lanes: int = 1,
    ) -> None:
        """Writes a loop nest over `axes`, hoisting each value out of the loops that it does not depend on."""
        pending = [number for number in numbers if self.plan.instructions[number].op != "Const"]
        with ExitStack() as loops:
            for depth in range(len(axes) + 1):
                inner = {axis.name for axis in axes[depth:]}
                for number in (number for number in pending if not self._axes[number] & inner):
                    self.define(number, self.value(number, self._variables))
                pending = [number for number in pending if self._axes[number] & inner]
                if not (pending or stores or reductions) or depth == len(axes):
                    break
                if depth == len(axes) - 1 and not self._nest.columns:
                    self._innermost(axes[depth], pending, stores, _MOST_BRANCHINGS)
                    return
                if depth < len(axes) - 1:
                    loops.enter_context(self._each(axes[depth], pragma=""))
                elif lanes > 1:
                    loops.enter_context(self._in_lanes(axes[depth], lanes))
                else:
                    is_sequential = bool(reductions) and self._nest.kind == "row"
                    loops.enter_context(self._each(axes[depth], "" if is_sequential else _SIMD))
            for number in reductions:
                self.accumulate(number)
            for store in stores:
                self.store(store, self.element(store, self._variables))

    def _innermost(self, axis: Axis, pending: list[int], stores: Sequence[Store], branchings: int) -> None:
        """The last loop of a flat kernel. A choice that spares it slow loads, as in a Concat, is made outside it."""
        select = self._choice_worth_a_branch(axis, pending) if branchings else None
        if select is None:
            pending = self._gather_ahead(axis, pending, stores)
            with self._each(axis):
                for number in pending:
                    self.define(number, self.value(number, self._variables))
                for store in stores:
                    self.store(store, self.element(store, self._variables))
            return
        condition, *choices = self.plan.instructions[select].args
        for head, choice in zip((f"if ({self.name(condition)})", "else"), choices, strict=True):
            outer = dict(self.outer)
            self._chosen[select] = choice
            with self.block(head):
                self._innermost(
                    axis, self._needed_of(pending, (store.value for store in stores)), stores, branchings - 1
                )
            self.outer = outer
        del self._chosen[select]

    def _choice_worth_a_branch(self, axis: Axis, pending: list[int]) -> int | None:
        """A Select whose condition is the same along the axis, and one of whose sides needs a load with a stride."""
        instructions = self.plan.instructions
        loads = (number for number in pending if instructions[number].op == "Load")
        strided = {load for load in loads if abs(self.offset(load, self._variables).stride(axis.name)) >= VECTOR}
        for number in reversed(pending if strided else []):
            op, _, args = instructions[number][:3]
            is_open = op == "Select" and number not in self._chosen and args[0] not in pending
            if is_open and strided.intersection(self.plan.needed_for(args[1:])):
                return number
        return None

    def _operands(self, number: int) -> Sequence[int]:
        return [self._chosen[number]] if number in self._chosen else self.plan.instructions[number].args

    def _needed_of(self, pending: list[int], wanted: Iterable[int], known: Set[int] = frozenset()) -> list[int]:
        """Those of the pending instructions that must run, in the branch that is being written."""
        needed = set(wanted)
        for number in reversed(pending):
            if number in needed and number not in known:
                needed.update(self._operands(number))
        return [number for number in pending if number in needed and number not in known]

    def value(self, number: int, variables: Mapping[str, Index]) -> str:
        return self.name(self._chosen[number]) if number in self._chosen else super().value(number, variables)

    def _gather_ahead(self, axis: Axis, pending: list[int], stores: Sequence[Store]) -> list[int]:
        """Scattered loads get a loop of their own, or they would keep the rest from SIMD. Returns that rest."""
        instructions = self.plan.instructions
        block = self._nest.blocks[axis]
        bounds = {number for number in pending if instructions[number].op == "Bound"}
        loads = [
            number for number in pending if instructions[number].op == "Load" and bounds & {*instructions[number].args}
        ]
        nbytes = block * sum(instructions[number].dtype.itemsize for number in loads)
        if not loads or block < 4 * VECTOR or nbytes > HELD_BYTES:
            return pending
        (subscript,) = self._row_extents()
        for number in loads:
            self.line(f"{C.stored_as(instructions[number].dtype)} gathered_{number}[{block}];", self.nodes_of(number))
        with self._each(axis, pragma=""):
            for number in self._needed_of(pending, loads):
                if number in loads:
                    element = f"{self.buffers[instructions[number].buffer]}[{self.offset(number, self._variables)}]"
                    self.line(f"gathered_{number}[{subscript}] = {element};", self.nodes_of(number))
                    self.outer[number] = f"({self.loaded(number, f'gathered_{number}[{subscript}]')})"
                else:
                    self.define(number, self.value(number, self._variables))
        return self._needed_of(pending, (store.value for store in stores), set(loads))

    @contextmanager
    def _each(self, axis: Axis, pragma: str = _SIMD) -> Iterator[None]:
        start, end = self._ranges[axis]
        with self.block(f"for ({INDEX} {axis.name} = {start}; {axis.name} < {end}; ++{axis.name})", pragma):
            yield

    @contextmanager
    def _each_lane(self, end: str | None) -> Iterator[None]:
        with self.block(end and f"for ({INDEX} {LANE} = 0; {LANE} < {end}; ++{LANE})", _SIMD):
            yield

    @contextmanager
    def _in_lanes(self, axis: Axis, lanes: int) -> Iterator[None]:
        """Each lane has a partial result of its own, so that nothing is left for the compiler to reorder."""
        start, end = self._ranges[axis]
        is_even = axis != self._nest.sliced and axis.size % lanes == 0
        with (
            self.block(f"for ({INDEX} pack = {start}; pack < {end}; pack += {lanes})"),
            self._each_lane(str(lanes) if is_even else f"least({lanes}, {end} - pack)"),
        ):
            self.line(f"const {INDEX} {axis.name} = pack + {LANE};")
            yield


def _lanes_for(size: int) -> int:
    """Enough to hide the latency of an addition, but few beside the row, since they are combined at its end."""
    return 1 if size < 8 else min(64, max(8, 2 ** int(math.log2(size / 4))))
