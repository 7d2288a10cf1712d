"""Kernels for ScatterRows, which puts updates into rows of a table, as an embedding's gradient does.

Where updates are combined, atomics would add them in another order on every run. So a GPU sorts them by row, and one
thread combines each *run* of updates to one element. A run is cut at every CHUNK entries, so that a popular row does
not hold up the rest. Its later pieces become the updates of a further, much smaller launch.
A CPU needs none of that: it goes through the updates in order.
"""

from dataclasses import dataclass

from gkviewer.codegen.c.dialect import C
from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.codegen.schedule import ceil_div
from gkviewer.codegen.syntax import Dialect, held_as
from gkviewer.codegen.templates.sort import sort_calls
from gkviewer.codegen.templates.template import Allocate, KernelCall, TemplateBody, TemplateKernel
from gkviewer.ir.types import DType, TensorType
from gkviewer.ops.indexing import COMBINERS

MAX_UNSORTED = 48
"""Up to this many updates, applying them in order is faster than sorting them."""
CHUNK = 128
_USUAL_STEPS_IN_A_RUN = 8
"""For the estimate. The real number depends on how often the rows repeat."""
_CPU_COLUMNS = 256
_NO_ROW = "0xffffffffu"
_MAX_SORTED = 2**31 - 1
"""The most rows, and the most updates, that can be sorted: an entry has 32 bits for each."""


@dataclass(frozen=True)
class Scatter:
    """The types of one ScatterRows node, and the pieces of code that all its kernels share."""

    table: TensorType
    rows: TensorType
    reduction: str

    @property
    def width(self) -> int:
        return self.table.dims[1]

    @property
    def working_dtype(self) -> DType:
        """That of the table while it is updated. A sum in 16 bits would soon stop growing."""
        return self.table.dtype if self.reduction == "none" else self.table.dtype.widened

    @property
    def bytes_moved(self) -> int:
        return self.rows.nbytes + 2 * self.rows.size * self.width * self.table.dtype.itemsize

    @property
    def parameters(self) -> dict[str, DType]:
        return {"rows": self.rows.dtype, "updates": self.table.dtype, "inout": self.working_dtype}

    def row_of(self, update: str) -> str:
        return f"bounded_i64(rows[{update}], {self.table.dims[0]})"

    def combined(self, dialect: Dialect, first: str, second: str) -> str:
        dtype = self.working_dtype
        return dialect.expression(COMBINERS[self.reduction], dtype, [(first, dtype), (second, dtype)])


def scatter_calls(scatter: Scatter, rows: int, updates: int, table: int, allocate: Allocate) -> list[KernelCall]:
    """`table` is a copy in the working dtype, which is updated in place."""
    count = scatter.rows.size
    height = scatter.table.dims[0]
    if count <= MAX_UNSORTED or max(count, height) > _MAX_SORTED:
        return [KernelCall(_unsorted(scatter), [rows, updates, table])]
    if scatter.reduction == "none":
        winners = allocate(height * DType.U32.itemsize)
        marking = [KernelCall(kernel, [rows, winners]) for kernel in _finding_winners(scatter)]
        return [*marking, KernelCall(_overwriting(scatter), [rows, updates, table, winners])]
    calls, entries = sort_calls(scatter.rows, height, rows, allocate)
    inputs = [rows, updates, table, entries]
    while count > CHUNK:
        chunks = ceil_div(count, CHUNK)
        pieces = allocate(chunks * scatter.width * scatter.working_dtype.itemsize)
        entries = allocate(chunks * DType.U64.itemsize)
        calls.append(KernelCall(_by_runs(scatter, count), [*inputs, pieces, entries]))
        inputs = [pieces, table, entries]
        count = chunks
    return [*calls, KernelCall(_by_runs(scatter, count), inputs)]


def _finding_winners(scatter: Scatter) -> list[TemplateKernel]:
    """Notes the last update of each row that is named. A maximum is the same in whatever order it is taken."""
    winner = f"winners_out[{scatter.row_of('i')}]"
    steps = {"clear": f"{winner} = 0;", "find": f"atomicMax(&{winner}, i);"}
    return [
        TemplateKernel(
            name=f"kernel_{step}_winners",
            parameters={"rows": scatter.rows.dtype, "winners_out": DType.U32},
            writes=("winners_out",),
            gpu=TemplateBody(scatter.rows.size, code, f"scatter, to {step} each row's last update"),
            cpu=None,
            bytes_moved=scatter.rows.nbytes + scatter.rows.size * DType.U32.itemsize,
        )
        for step, code in steps.items()
    ]


def _overwriting(scatter: Scatter) -> TemplateKernel:
    """Where a row is named twice, the later update stays, as in NumPy."""
    width = scatter.width
    code = f"""
const long long row = {scatter.row_of(f"i / {width}")};
if (winners[row] == i / {width}) inout[row * {width} + i % {width}] = updates[i];"""
    return TemplateKernel(
        name="kernel_scatter",
        parameters={**scatter.parameters, "winners": DType.U32},
        writes=("inout",),
        gpu=TemplateBody(scatter.rows.size * width, code, "scatter, each update apart"),
        cpu=_in_order(scatter, C, _CPU_COLUMNS),
        bytes_moved=scatter.bytes_moved,
    )


def _in_order(scatter: Scatter, dialect: Dialect, columns: int) -> TemplateBody:
    """Each thread or task makes all the updates to so many columns of the table."""
    width = scatter.width
    type_ = held_as(scatter.working_dtype)
    update = f"updates[update * {width} + column]"
    change = f"    inout[row + column] = {update};"
    if scatter.reduction != "none":
        change = f"""\
    const {type_} a = {dialect.loaded("inout[row + column]", scatter.working_dtype)};
    const {type_} b = {dialect.loaded(update, scatter.table.dtype)};
    inout[row + column] = {scatter.combined(dialect, "a", "b")};"""
    code = f"""
const long long first = i * {columns}ll, end = first + {columns} < {width} ? first + {columns} : {width};
for (long long update = 0; update < {scatter.rows.size}; ++update) {{
  const long long row = {scatter.row_of("update")} * {width};
  {"#pragma omp simd" if dialect is C else ""}
  for (long long column = first; column < end; ++column) {{
{change}
  }}
}}"""
    return TemplateBody(ceil_div(width, columns), code, f"scatter of {scatter.rows.size:,} updates, in order")


def _unsorted(scatter: Scatter) -> TemplateKernel:
    return TemplateKernel(
        name=f"kernel_scatter_{scatter.reduction}",
        parameters=scatter.parameters,
        writes=("inout",),
        gpu=_in_order(scatter, CUDA, 1),
        cpu=_in_order(scatter, C, _CPU_COLUMNS),
        bytes_moved=scatter.bytes_moved,
        steps=scatter.rows.size,
    )


def _by_runs(scatter: Scatter, count: int) -> TemplateKernel:
    """Combines `count` sorted entries: the scatter's own updates, or else the pieces that an earlier launch left."""
    is_first = count == scatter.rows.size
    width = scatter.width
    dtype = scatter.working_dtype
    parameters = scatter.parameters if is_first else {"updates": dtype, "inout": dtype}
    parameters["entries"] = DType.U64
    writes = ["inout"]
    leave_entry = leave_piece = ""
    if count > CHUNK:
        parameters |= {"pieces_out": dtype, "entries_out": DType.U64}
        writes += ["pieces_out", "entries_out"]
        leave_entry = f"""
if (at % {CHUNK} == 0 && column == 0)
  entries_out[at / {CHUNK}] = (unsigned long long)(starts_run ? {_NO_ROW} : row) << 32 | at / {CHUNK};"""
        leave_piece = f"else pieces_out[at / {CHUNK} * {width}ll + column] = total;"
    update = CUDA.loaded(f"updates[(entries[n] & 0xffffffffu) * {width} + column]", parameters["updates"])
    type_ = held_as(dtype)
    code = f"""
const unsigned at = i / {width}, row = entries[at] >> 32;
const auto column = i % {width};
const bool starts_run = at == 0 || entries[at - 1] >> 32 != row;
{leave_entry}
if (row != {_NO_ROW} && (starts_run || at % {CHUNK} == 0)) {{
  const auto combine = []({type_} a, {type_} b) {{ return {scatter.combined(CUDA, "a", "b")}; }};
  const auto update = [=](unsigned n) {{ return {update}; }};
  unsigned end = at + 1;
  while (end % {CHUNK} && end < {count} && entries[end] >> 32 == row) ++end;
  {type_} total = update(at);
  #pragma unroll 4
  for (unsigned n = at + 1; n < end; ++n) total = combine(total, update(n));
  if (starts_run) inout[row * {width}ll + column] = combine(inout[row * {width}ll + column], total);
  {leave_piece}
}}"""
    what = "updates, sorted by row" if is_first else "pieces of long runs"
    return TemplateKernel(
        name=f"kernel_scatter_{scatter.reduction}",
        parameters=parameters,
        writes=tuple(writes),
        gpu=TemplateBody(count * width, code, f"scatter of {count:,} {what}"),
        cpu=_in_order(scatter, C, _CPU_COLUMNS) if is_first else None,
        bytes_moved=scatter.bytes_moved if is_first else count * (width * dtype.itemsize + DType.U64.itemsize),
        steps=_USUAL_STEPS_IN_A_RUN,
    )
