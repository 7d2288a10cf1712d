"""An epilogue: elementwise work that a routine applies to each block of its results, in place of storing them."""

from dataclasses import dataclass
from functools import cached_property

from gkviewer.analysis.dataflow import Port
from gkviewer.codegen.c.dialect import C
from gkviewer.codegen.c.emit import INDEX
from gkviewer.codegen.index import Index
from gkviewer.codegen.plan import ROW, LoopPlan
from gkviewer.codegen.routines.library import PANEL, STRIP
from gkviewer.codegen.schedule import Schedule
from gkviewer.codegen.source import KernelSource, SourceWriter


def obstacle_to_epilogue(plan: LoopPlan, product: Port, size: int) -> str | None:
    """Why this kernel cannot run on the blocks of a result of `size` elements. None if it can."""
    if plan.columns > 1:
        return "it reduces, and so needs more of the result than one block"
    own = Index.over(ROW, plan.rows)
    reads = [offset for buffer, offset in plan.accesses if plan.buffers[buffer].reads == product]
    if plan.rows != size or not reads or any(offset != own for offset in reads):
        return "it moves the result's elements, or reads them more than once"
    return None


@dataclass(frozen=True)
class Epilogue:
    """A flat plan, of which one input is the routine's own sums."""

    plan: LoopPlan
    sums: int
    """The plan's buffer that stands for them."""
    row_length: int

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.plan, "flat", lanes=1)

    @property
    def buffers(self) -> list[int]:
        """The plan's buffers that its function takes."""
        return [buffer for buffer in self.schedule.buffers if buffer != self.sums]

    @cached_property
    def source(self) -> KernelSource:
        out = _EpilogueWriter(self)
        out.write()
        return KernelSource.of(out.kernel_name, out.lines, C)


class _EpilogueWriter(SourceWriter):
    """Writes a function of the type `Epilogue` in tiles.c."""

    def __init__(self, epilogue: Epilogue) -> None:
        super().__init__(epilogue.schedule, C, INDEX)
        self._epilogue = epilogue
        length = epilogue.row_length
        self._variables = {ROW: Index.over("i", self.plan.rows // length) * length + Index.over("j", length)}

    def write(self) -> None:
        place = ", ".join(f"{INDEX} {name}" for name in ("stride", "first_row", "rows", "first_column", "columns"))
        self.line("// The epilogue, which is called for each block of sums while that is in the cache.")
        self.line(f"void {self.kernel_name}(")
        with self.indented(), self.indented():
            self.line("void* const* buffers, const float* restrict sums,")
            self.line(place)
        with self.block(")"):
            for position, buffer in enumerate(self._epilogue.buffers):
                self.pointer(buffer, f"{{type}} restrict {{name}} = buffers[{position}];")
            self.line(f"const {INDEX} end = first_column + columns;")
            with self.block(f"for ({INDEX} i = first_row; i < first_row + rows; ++i)"):
                self.line("const float* restrict row = sums + (i - first_row) * stride;")
                self._write_prefetches()
                by_column = self._write_row_values()
                with self.block(f"if (columns < {STRIP})"):
                    self._write_columns("first_column", "end", by_column)
                    self.line("continue;")
                self.line("// The last strip overlaps the one before it, so that none is partial.")
                with self.block(f"for ({INDEX} start = first_column; start < end; start += {STRIP})"):
                    self.line(f"const {INDEX} strip = start < end - {STRIP} ? start : end - {STRIP};")
                    self._write_columns("strip", f"strip + {STRIP}", by_column, "omp simd")

    def _write_columns(self, start: str, end: str, values: list[int], pragma: str = "") -> None:
        with self.block(f"for ({INDEX} j = {start}; j < {end}; ++j)", pragma):
            for number in values:
                self.define(number, self._value_of(number))
            for store in self.plan.stores:
                self.store(store, self.element(store, self._variables))

    def _write_prefetches(self) -> None:
        """Asks for this row's part of the next block, since a processor cannot follow so many rows by itself."""
        own = Index.over(ROW, self.plan.rows)
        whole = {buffer for buffer, offset in self.plan.accesses if offset == own} - {self._epilogue.sums}
        self.line(f"const {INDEX} next = i * {self._epilogue.row_length} + end;")
        for buffer in sorted(whole):
            with self.block(f"for (int at = 0; at < {PANEL}; at += {STRIP})", "GCC unroll 4"):
                self.line(f"__builtin_prefetch({self.buffers[buffer]} + next + at, 0, 2);")

    def _write_row_values(self) -> list[int]:
        """Writes the values that are the same along a row, such as a filter's bias, and returns the others."""
        by_column = list[int]()
        for number in self.plan.needed:
            instruction = self.plan.instructions[number]
            varies = "j" in instruction.offset.substitute(self._variables).variables
            if varies or instruction.buffer == self._epilogue.sums or any(arg in by_column for arg in instruction.args):
                by_column.append(number)
            elif instruction.op != "Const":
                self.define(number, self._value_of(number))
        return by_column

    def _value_of(self, number: int) -> str:
        is_sum = self.plan.instructions[number].buffer == self._epilogue.sums
        return "row[j - first_column]" if is_sum else self.value(number, self._variables)
