"""One thread's work on a pack of elements: wide loads, then the arithmetic lane by lane, then wide stores."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.codegen.index import Index
from gkviewer.codegen.plan import Store
from gkviewer.codegen.precision import ending_in_16_bits
from gkviewer.codegen.schedule import LANE, Schedule, pack_start
from gkviewer.codegen.source import SourceWriter
from gkviewer.codegen.syntax import converted
from gkviewer.ir.types import DType


class Lanes(NamedTuple):
    """How a section of code is vectorised: how many elements it does at once, and what the plan's variables are."""

    size: int
    variables: Mapping[str, Index]
    aligned: Mapping[str, Index] | None = None
    """The same values, in a form that shows which accesses are whole packs, where `variables` hides that."""


class CudaWriter(SourceWriter):
    """Writes a CUDA kernel's body, with vector loads and stores wherever the offsets allow them."""

    def __init__(self, schedule: Schedule, block: str) -> None:
        """`block` is the expression that tells which of the schedule's blocks is running."""
        plan = schedule.plan
        largest = max(plan.rows * plan.columns, *(plan.buffers[number].size for number in schedule.buffers))
        largest = max(largest, *(plan.instructions[number].offset.highest for number in plan.needed))
        super().__init__(schedule, CUDA, "unsigned" if largest < 2**31 else "unsigned long long")
        if schedule.backwards:
            block = f"({schedule.grid[0] - 1} - {block})"
        self.block_number = block if largest < 2**31 else f"({self.index_type}){block}"
        self._ending_in_16_bits = ending_in_16_bits(plan)

    def counted(self, variable: str, count: int) -> str | None:
        return f"for ({self.index_type} {variable} = 0; {variable} < {count}; ++{variable})" if count > 1 else None

    def value(self, number: int, variables: Mapping[str, Index]) -> str:
        """IEEE division is a third of a softmax's instructions, so a quotient that ends in 16 bits goes without."""
        op, dtype, args = self.plan.instructions[number][:3]
        if number not in self._ending_in_16_bits or dtype.widened is not DType.F32:
            return super().value(number, variables)
        operands = [converted(self.name(arg), self.plan.instructions[arg].dtype, dtype) for arg in args]
        if op == "Div":
            return f"quotient_for_half({operands[0]}, {operands[1]})"
        if op == "Reciprocal":
            return f"quotient_for_half(1, {operands[0]})"
        if op == "Sigmoid":
            return f"quotient_for_half(1, 1 + __expf(-{operands[0]}))"
        return super().value(number, variables)

    @contextmanager
    def each_lane(self, count: int) -> Iterator[None]:
        with self.block(self.counted(LANE, count), "unroll"):
            yield

    def pack_type(self, buffer: int, lanes: Lanes) -> str:
        return f"Pack<{CUDA.stored_as(self.plan.buffers[buffer].dtype)}, {lanes.size}>"

    def pack_of(self, number: int, lanes: Lanes) -> str | None:
        """A load of all lanes at once, where their elements are neighbours and aligned."""
        load = self.plan.instructions[number]
        if load.op != "Load":
            return None
        if (start := pack_start(self.offset(number, lanes.aligned or lanes.variables), lanes.size)) is None:
            return None
        return f"*(const {self.pack_type(load.buffer, lanes)}*)&{self.buffers[load.buffer]}[{start}]"

    def section(
        self,
        numbers: Sequence[int],
        stores: Sequence[Store],
        lanes: Lanes,
        reductions: Sequence[int] = (),
        may_store: str | None = None,
        fetched: Mapping[int, str] | None = None,
    ) -> None:
        """Writes these instructions, accumulations and stores for one pack.

        `may_store` is a condition for the stores, and `fetched` has the elements that have been loaded already.
        """
        elements = dict(fetched or {})
        varying = self._hoist(numbers, lanes, elements)
        aligned = lanes.aligned or lanes.variables
        starts = {store: pack_start(store.offset.substitute(aligned), lanes.size) for store in stores}
        packed = [store for store in stores if starts[store] is not None]
        for store in packed:
            self.line(f"{self.pack_type(store.buffer, lanes)} new_{self.buffers[store.buffer]};")
        guard = f"if ({may_store}) " if may_store else ""
        with self.each_lane(lanes.size if varying or stores or reductions else 1):
            for number in varying:
                loaded = self.loaded(number, elements[number]) if number in elements else None
                self.define(number, loaded or self.value(number, lanes.variables))
            for number in reductions:
                self.accumulate(number)
            for store in stores:
                lane = f"new_{self.buffers[store.buffer]}.at[{LANE}]"
                self.store(store, lane if store in packed else guard + self.element(store, lanes.variables))
        for store in packed:
            name = self.buffers[store.buffer]
            type_ = self.pack_type(store.buffer, lanes)
            self.line(f"{guard}*({type_}*)&{name}[{starts[store]}] = new_{name};", self.nodes_stored(store))

    def _hoist(self, numbers: Sequence[int], lanes: Lanes, elements: dict[int, str]) -> list[int]:
        """Writes what comes before the loop over lanes: vector loads, and values that all lanes share.

        Adds the loaded elements to `elements`, and returns the instructions that are left for that loop.
        """
        varying: list[int] = []
        for number in numbers:
            instruction = self.plan.instructions[number]
            if instruction.op == "Const":
                continue
            from_lanes = any(arg in varying or arg in self.per_lane for arg in instruction.args)
            if not from_lanes and number not in elements and (pack := self.pack_of(number, lanes)):
                self.line(f"const auto pack_{number} = {pack};", self.nodes_of(number))
                elements[number] = f"pack_{number}.at[{LANE}]"
            is_own = number in elements or number in self.per_lane or lanes.size == 1
            if from_lanes or is_own or LANE in instruction.offset.substitute(lanes.variables).variables:
                varying.append(number)
            else:
                self.define(number, self.value(number, lanes.variables))
        return varying
