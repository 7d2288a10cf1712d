"""CUDA source for one stage. Sizes are baked in, and nothing of the user's file but numbers reaches the text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from gkviewer.kernels.c_syntax import STORED_AS, expression, held_as, literal, loaded, stored
from gkviewer.kernels.cuda_support import with_support
from gkviewer.kernels.index import Index
from gkviewer.kernels.plan import COLUMN, ROW, Store, bounds_in
from gkviewer.kernels.schedule import SLICE, WARP, Phases, Stage
from gkviewer.ops import OPERATORS

LANE = "lane"
_UNROLL = 4
_UNNAMED = ("Load", "Const", "Position", "Bound")


class Source(NamedTuple):
    name: str
    text: str


def cuda_source(stage: Stage) -> Source:
    writer = _Writer(stage, "blockIdx.x")
    head = f'extern "C" __global__ void __launch_bounds__({stage.threads}) {writer.name}('
    return Source(writer.name, with_support(writer.text(head)))


def cuda_function(stage: Stage) -> str:
    """The stage as a function called `part`, for a launch that it shares. It is told which of its blocks it runs."""
    return _Writer(stage, "block").text("__device__ __noinline__ void part(const unsigned block,")


class _Lanes(NamedTuple):
    """How a stretch of code runs: how many elements at once, and what the plan's variables stand for."""

    size: int
    variables: Mapping[str, Index]


class _Writer:
    def __init__(self, stage: Stage, block: str) -> None:
        self._stage = stage
        self._block_number = block
        self._plan = plan = stage.plan
        self._phases = Phases(plan)
        self._needed = plan.needed_for(store.value for store in plan.stores)
        self._lines: list[str] = []
        self._indent = 1
        self._outer: dict[int, str] = {}
        """Values that are declared outside the code that computes them, as they are referred to."""
        written = {store.buffer for store in plan.stores}
        roles = {n: "inout" if n in written & stage.loaded else "out" if n in written else "in" for n in stage.buffers}
        self._buffers = {n: f"{role}{sum(m < n and roles[m] == role for m in roles)}" for n, role in roles.items()}
        self._written = written
        largest = max(plan.rows * plan.columns, *(plan.buffers[number].size for number in stage.buffers))
        largest = max(largest, *(plan.instructions[number].offset.highest for number in self._needed))
        self._index = "unsigned" if largest < 2**31 else "unsigned long long"

    @property
    def name(self) -> str:
        ops = [self._plan.instructions[number].op for number in self._needed]
        return "_".join(["kernel", *list(dict.fromkeys(op.lower() for op in ops if op not in _UNNAMED))[:5]])

    def text(self, head: str) -> str:
        stage = self._stage
        if stage.kind == "flat":
            self._flat_body()
        else:
            self._reducing_body()
        parameters = ",\n    ".join(map(self._parameter, stage.buffers))
        return "\n".join([f"// {stage.summary}".replace("×", "x"), head, f"    {parameters}) {{", *self._lines, "}"])

    def _parameter(self, buffer: int) -> str:
        qualifier = "" if buffer in self._written else "const "
        return f"{qualifier}{STORED_AS[self._plan.buffers[buffer].dtype]}* __restrict__ {self._buffers[buffer]}"

    def _line(self, text: str) -> None:
        self._lines.append("  " * self._indent + text)

    @contextmanager
    def _block(self, head: str | None, pragma: str = "") -> Iterator[None]:
        if head is None:
            yield
            return
        if pragma:
            self._line(f"#pragma {pragma}")
        self._line(f"{head} {{".lstrip())
        self._indent += 1
        yield
        self._indent -= 1
        self._line("}")

    @contextmanager
    def _each_lane(self, count: int) -> Iterator[None]:
        with self._block(f"for (unsigned lane = 0; lane < {count}; ++lane)" if count > 1 else None, "unroll"):
            yield

    def _first_of_block(self, size: int) -> str:
        block = self._block_number if self._index == "unsigned" else f"({self._index}){self._block_number}"
        return block if size == 1 else f"{block} * {size}"

    def _flat_body(self) -> None:
        stage, plan = self._stage, self._plan
        packs, rest = divmod(plan.rows, stage.lanes)
        self._line(f"const {self._index} i = {self._first_of_block(stage.threads)} + threadIdx.x;")
        with self._block(f"if (i < {packs})"):
            self._section(self._needed, plan.stores, _Lanes(stage.lanes, {ROW: _packed("i", packs, stage.lanes)}))
        if rest:
            with self._block(f"else if (i < {packs + rest})"):
                self._line(f"const {self._index} last = i - {packs};")
                self._section(
                    self._needed, plan.stores, _Lanes(1, {ROW: Index.over("last", rest) + packs * stage.lanes})
                )

    def _reducing_body(self) -> None:
        stage, plan, phases = self._stage, self._plan, self._phases
        ragged = self._locate_thread()
        row_lanes = stage.lanes if stage.kind == "column" else 1
        narrow = _Lanes(row_lanes, {ROW: _packed(ROW, stage.row_packs, row_lanes)})
        wide = _Lanes(
            stage.lanes, {**narrow.variables, COLUMN: _packed(COLUMN, stage.column_packs, stage.lanes // row_lanes)}
        )
        loops = self._loops()
        for phase in range(max(phases.of[number] for number in self._needed) + 1):
            per_row = [
                n for n in self._needed if phases.of[n] == phase and not phases.wide[n] and n not in phases.reductions
            ]
            if row_lanes > 1:
                self._declare((n for n in per_row if plan.instructions[n].op != "Const"), {LANE: row_lanes})
            self._section(per_row, [], narrow)
            if phase < len(loops):
                self._loop(phase, loops, narrow, wide, ragged)
        if narrow_stores := [store for store in plan.stores if store not in phases.wide_stores]:
            if stage.workers > 1 and any(store.buffer in stage.loaded for store in narrow_stores):
                self._line("__syncthreads();  // the row's other threads have read the old values")
            with self._block(f"if (worker == 0{' && live' * ragged})"):
                self._section([], narrow_stores, narrow)

    def _locate_thread(self) -> bool:
        """Returns whether the last block has threads with no row."""
        stage = self._stage
        across, along = ("/", "%") if stage.kind == "row" else ("%", "/")
        unit = stage.workers if stage.kind == "row" else stage.width
        row = f"{self._first_of_block(stage.width)} + threadIdx.x {across} {unit}"
        ragged = stage.row_packs % stage.width != 0
        self._line(f"const unsigned worker = threadIdx.x {along} {unit};")
        if ragged:
            self._line("// Threads past the last row repeat it and store nothing, so that all reach the barriers.")
            self._line(f"const bool live = {row} < {stage.row_packs};")
        self._line(f"const {self._index} row = {f'live ? {row} : {stage.row_packs - 1}' if ragged else row};")
        return ragged

    def _loops(self) -> list[tuple[list[int], list[Store]]]:
        """For each pass over the row: the reductions that it feeds, and what it stores."""
        phases = self._phases
        ends = [
            *(phases.of[n] for n in phases.reductions),
            *(phases.of[store.value] + 1 for store in phases.wide_stores),
        ]
        loops: list[tuple[list[int], list[Store]]] = [([], []) for _ in range(max(ends, default=0))]
        for number in phases.reductions:
            loops[phases.of[number] - 1][0].append(number)
        for store in phases.wide_stores:
            # An update in place waits for the last pass, since earlier ones may read the old values again.
            loops[-1 if store.buffer in self._stage.loaded else phases.of[store.value]][1].append(store)
        return loops

    def _loop(
        self, phase: int, loops: Sequence[tuple[list[int], list[Store]]], narrow: _Lanes, wide: _Lanes, ragged: bool
    ) -> None:
        stage, plan, phases = self._stage, self._plan, self._phases
        reductions, stores = loops[phase]
        known = {number for number in self._needed if not phases.wide[number]} | set(self._outer)
        computed = plan.needed_for(self._wanted(loops[phase : phase + 1]), known)
        if stage.holds_row:
            later = plan.needed_for(self._wanted(loops[phase + 1 :]), known | set(computed))
            reused = {*self._wanted(loops[phase + 1 :]), *(arg for n in later for arg in plan.instructions[n].args)}
            self._declare((n for n in computed if n in reused), {"trip": stage.trips, LANE: stage.lanes})
        self._declare(reductions, {LANE: narrow.size})
        with self._each_lane(narrow.size if reductions else 1):
            for number in reductions:
                instruction = plan.instructions[number]
                identity = OPERATORS[instruction.op].identity
                assert identity is not None
                self._line(f"{self._name(number)} = {literal(repr(identity(instruction.dtype)), instruction.dtype)};")
        with self._each_trip():
            self._section(computed, stores, wide, reductions, "live" if ragged else None)
        with self._each_lane(narrow.size if reductions and stage.workers > 1 else 1):
            for number in reductions if stage.workers > 1 else ():
                self._combine(number)

    def _wanted(self, loops: Iterable[tuple[list[int], list[Store]]]) -> list[int]:
        return [
            value
            for reductions, stores in loops
            for value in (*(self._plan.instructions[n].args[0] for n in reductions), *(store.value for store in stores))
        ]

    @contextmanager
    def _each_trip(self) -> Iterator[None]:
        stage = self._stage
        turn = f"(trip * {stage.slices} + {SLICE})" if stage.slices > 1 else "trip"
        head = f"for ({self._index} trip = 0; trip < {stage.trips}; ++trip)"
        with self._block(head, "unroll" if stage.holds_row else f"unroll {_UNROLL}"):
            self._line(f"const {self._index} col = {turn} * {stage.workers} + worker;")
            exact = stage.trips * stage.slices * stage.workers == stage.column_packs
            with self._block(None if exact else f"if (col < {stage.column_packs})"):
                yield

    def _combine(self, number: int) -> None:
        stage, name, dtype = self._stage, self._name(number), self._plan.instructions[number].dtype
        step = expression(self._plan.instructions[number].op, dtype, [("a", dtype), ("b", dtype)])
        self._line(f"const auto combine{number} = []({held_as(dtype)} a, {held_as(dtype)} b) {{ return {step}; }};")
        if stage.kind == "column":
            helpers = [f"across_block<{stage.width}, {stage.workers}>"]
        else:
            helpers = [f"across_warp<{min(stage.workers, WARP)}>"]
            helpers += [f"across_warps<{stage.workers // WARP}>"] * (stage.workers > WARP)
        for helper in helpers:
            self._line(f"{name} = {helper}({name}, combine{number});")

    def _declare(self, numbers: Iterable[int], extents: Mapping[str, int]) -> None:
        extents = {variable: size for variable, size in extents.items() if size > 1}
        for number in numbers:
            sizes = "".join(f"[{size}]" for size in extents.values())
            self._line(f"{held_as(self._plan.instructions[number].dtype)} v{number}{sizes};")
            self._outer[number] = f"v{number}" + "".join(f"[{variable}]" for variable in extents)

    def _name(self, number: int) -> str:
        instruction = self._plan.instructions[number]
        if instruction.op == "Const":
            return literal(instruction.value, instruction.dtype)
        return self._outer.get(number, f"v{number}")

    def _section(
        self,
        numbers: Sequence[int],
        stores: Sequence[Store],
        lanes: _Lanes,
        reductions: Sequence[int] = (),
        may_store: str | None = None,
    ) -> None:
        """Wide loads, then the arithmetic lane by lane, then wide stores."""
        plan = self._plan
        numbers = [number for number in numbers if plan.instructions[number].op != "Const"]
        if not (numbers or stores or reductions):
            return
        reads = {n: self._read(n, lanes) for n in numbers if plan.instructions[n].op in ("Load", "Position")}
        packed = {store: place for store in stores if (place := self._pack_at(store.buffer, store.offset, lanes))}
        for store in packed:
            self._line(f"{self._pack_type(store.buffer, lanes)} new_{self._buffers[store.buffer]};")
        guard = f"if ({may_store}) " if may_store else ""
        with self._each_lane(lanes.size):
            for number in numbers:
                self._define(number, reads.get(number) or self._expression(number, plan.instructions[number].args))
            for number in reductions:
                self._define(number, self._expression(number, (number, *plan.instructions[number].args)))
            for store in stores:
                buffer, value = (
                    self._buffers[store.buffer],
                    stored(self._name(store.value), plan.buffers[store.buffer].dtype),
                )
                element = f"{guard}{buffer}[{store.offset.substitute(lanes.variables)}]"
                self._line(f"{f'new_{buffer}.at[lane]' if store in packed else element} = {value};")
        for store, place in packed.items():
            self._line(f"{guard}*({self._pack_type(store.buffer, lanes)}*){place} = new_{self._buffers[store.buffer]};")

    def _define(self, number: int, value: str) -> None:
        declaration = "" if number in self._outer else f"const {held_as(self._plan.instructions[number].dtype)} "
        self._line(f"{declaration}{self._name(number)} = {value};")

    def _expression(self, number: int, args: Sequence[int]) -> str:
        instructions = self._plan.instructions
        if instructions[number].op == "Bound":
            return f"bounded({self._name(args[0])}, {instructions[number].value})"
        operands = [(self._name(arg), instructions[arg].dtype) for arg in args]
        return expression(instructions[number].op, instructions[number].dtype, operands)

    def _read(self, number: int, lanes: _Lanes) -> str:
        load = self._plan.instructions[number]
        bounds = {
            name: Index.over(f"({self._index}){self._name(bound)}", int(self._plan.instructions[bound].value))
            for name, bound in zip(bounds_in(load.offset), load.args, strict=True)
        }
        offset = load.offset.substitute({**lanes.variables, **bounds})
        if load.op == "Position":
            return str(offset)
        if not bounds and (place := self._pack_at(load.buffer, load.offset, lanes)):
            self._line(f"const auto pack{number} = *(const {self._pack_type(load.buffer, lanes)}*){place};")
            return loaded(f"pack{number}.at[lane]", load.dtype)
        return loaded(f"{self._buffers[load.buffer]}[{offset}]", load.dtype)

    def _pack_type(self, buffer: int, lanes: _Lanes) -> str:
        return f"Pack<{STORED_AS[self._plan.buffers[buffer].dtype]}, {lanes.size}>"

    def _pack_at(self, buffer: int, offset: Index, lanes: _Lanes) -> str | None:
        """The address of the lanes' elements, if they are neighbours and aligned."""
        packs, within = offset.substitute(lanes.variables).split(lanes.size)
        if lanes.size == 1 or within != Index.over(LANE, lanes.size) or LANE in packs.variables:
            return None
        return f"&{self._buffers[buffer]}[{packs * lanes.size}]"


def _packed(variable: str, packs: int, lanes: int) -> Index:
    return Index.over(variable, packs) * lanes + Index.over(LANE, lanes)
