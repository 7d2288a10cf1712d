"""Kernels for CumSum, the running total.

Rows that are too few to fill a GPU are cut into segments. One launch sums each segment, a scan of those sums gives
each segment its start, and a last launch scans the segments side by side. The order of the additions depends on the
shape alone, so results repeat.
"""

import math
from dataclasses import dataclass

from gkviewer.codegen.c.dialect import C
from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.codegen.schedule import WARP, ceil_div
from gkviewer.codegen.syntax import Dialect, held_as
from gkviewer.codegen.templates.template import Allocate, KernelCall, TemplateBody, TemplateKernel
from gkviewer.ir.types import DType, TensorType

ENOUGH_THREADS = 2**18
MIN_STEPS = 16
"""A thread's share of a segment is at least this."""
MAX_STEPS_UNCUT = 128
"""Up to here, waiting for one launch is quicker than starting three."""
LOADS_IN_FLIGHT = 8


@dataclass(frozen=True)
class Scan:
    """A running total along the middle axis of [outer, length, inner]."""

    dtype: DType
    outer: int
    length: int
    inner: int = 1
    exclusive: bool = False
    reverse: bool = False

    @staticmethod
    def along(type_: TensorType, axis: int, exclusive: bool, reverse: bool) -> "Scan":
        axis %= type_.rank
        outer = math.prod(type_.dims[:axis])
        inner = math.prod(type_.dims[axis + 1 :])
        return Scan(type_.dtype, outer, type_.dims[axis], inner, exclusive, reverse)

    @property
    def rows(self) -> int:
        return self.outer * self.inner

    @property
    def threads_per_segment(self) -> int:
        """A whole warp where the elements are neighbours, so that its accesses coalesce."""
        return WARP if self.inner == 1 and self.length >= WARP else 1

    @property
    def segment_length(self) -> int:
        steps = ceil_div(self.length, self.threads_per_segment)
        wanted = ENOUGH_THREADS // (self.rows * self.threads_per_segment)
        if steps <= MAX_STEPS_UNCUT or wanted < 4:  # cutting reads the input twice
            return self.length
        return max(MIN_STEPS, ceil_div(steps, wanted)) * self.threads_per_segment

    @property
    def segments(self) -> int:
        return ceil_div(self.length, self.segment_length)


def scan_calls(scan: Scan, source: int, result: int, allocate: Allocate) -> list[KernelCall]:
    if scan.segments == 1:
        return [KernelCall(_kernel(scan, ["in", "out"]), [source, result])]
    of_sums = Scan(scan.dtype.widened, scan.outer, scan.segments, scan.inner, exclusive=True)
    nbytes = scan.rows * scan.segments * of_sums.dtype.itemsize
    sums = allocate(nbytes)
    starts = allocate(nbytes)
    return [
        KernelCall(_kernel(scan, ["in", "sums_out"]), [source, sums]),
        *scan_calls(of_sums, sums, starts, allocate),
        KernelCall(_kernel(scan, ["in", "starts", "out"]), [source, starts, result]),
    ]


def _kernel(scan: Scan, parameters: list[str]) -> TemplateKernel:
    """What it does follows from its parameters: it may begin from `starts`, and writes the last one."""
    dtypes = {name: scan.dtype if name in ("in", "out") else scan.dtype.widened for name in parameters}
    tasks = scan.rows * scan.segments
    elements = {name: scan.rows * scan.length if name in ("in", "out") else tasks for name in parameters}
    summary = f"running total of {scan.rows:,} x {scan.length:,}"
    if scan.segments > 1:
        part = "the sums of its" if "sums_out" in parameters else "in"
        summary += f", {part} {scan.segments:,} segments"
    return TemplateKernel(
        name="kernel_cumsum" if "out" in parameters else "kernel_segment_sums",
        parameters=dtypes,
        writes=(parameters[-1],),
        gpu=TemplateBody(tasks * scan.threads_per_segment, _cuda_code(scan, parameters), summary),
        cpu=TemplateBody(tasks, _c_code(scan, parameters), summary),
        bytes_moved=sum(elements[name] * dtypes[name].itemsize for name in parameters),
        steps=ceil_div(scan.segment_length, scan.threads_per_segment * LOADS_IN_FLIGHT),
    )


def _sum(scan: Scan, dialect: Dialect, first: str, second: str) -> str:
    return dialect.expression("Add", scan.dtype, [(first, scan.dtype), (second, scan.dtype)])


def _element(scan: Scan, step: str) -> str:
    """The offset of a row's element, where `step` counts in the direction of the scan."""
    along = f"({scan.length - 1} - ({step}))" if scan.reverse else f"({step})"
    return f"row + {along} * {scan.inner}"


def _opening(scan: Scan, parameters: list[str]) -> str:
    """Finds the segment of `task`, which counts through [outer, segments, inner]."""
    return f"""
const long long row = task / {scan.inner * scan.segments} * {scan.length * scan.inner}ll + task % {scan.inner};
const long long first = task / {scan.inner} % {scan.segments} * {scan.segment_length}ll;
const long long end = first + {scan.segment_length} < {scan.length} ? first + {scan.segment_length} : {scan.length};
{held_as(scan.dtype)} total = {"starts[task]" if "starts" in parameters else "0"};"""


def _c_code(scan: Scan, parameters: list[str]) -> str:
    add = f"total = {_sum(scan, C, 'total', 'x')};"
    write = f"out[{_element(scan, 'step')}] = {C.stored('total', scan.dtype)};" if "out" in parameters else ""
    return f"""
const long long task = i;
{_opening(scan, parameters)}
for (long long step = first; step < end; ++step) {{
  const {held_as(scan.dtype)} x = {C.loaded(f"in[{_element(scan, 'step')}]", scan.dtype)};
  {write if scan.exclusive else add}
  {add if scan.exclusive else write}
}}
{"sums_out[task] = total;" if "sums_out" in parameters else ""}"""


def _cuda_code(scan: Scan, parameters: list[str]) -> str:
    type_ = held_as(scan.dtype)
    step = f"base + n * {scan.threads_per_segment} + worker"
    if "out" in parameters:
        written = CUDA.stored("before" if scan.exclusive else "plus(before, x[n])", scan.dtype)
        work = f"""
    const {type_} before = scan_warp<{scan.threads_per_segment}>(x[n], total, plus);
    if ({step} < end) out[{_element(scan, step)}] = {written};"""
        closing = ""
    else:
        work = "    total = plus(total, x[n]);"
        closing = (
            f"total = across_warp<{scan.threads_per_segment}>(total, plus);\nif (worker == 0) sums_out[task] = total;"
        )
    return f"""
const auto task = i / {scan.threads_per_segment}, worker = i % {scan.threads_per_segment};
const auto plus = []({type_} a, {type_} b) {{ return {_sum(scan, CUDA, "a", "b")}; }};
{_opening(scan, parameters)}
for (long long base = first; base < end; base += {LOADS_IN_FLIGHT * scan.threads_per_segment}) {{
  {type_} x[{LOADS_IN_FLIGHT}];
  #pragma unroll
  for (int n = 0; n < {LOADS_IN_FLIGHT}; ++n)
    x[n] = {step} < end ? {CUDA.loaded(f"in[{_element(scan, step)}]", scan.dtype)} : 0;
  #pragma unroll
  for (int n = 0; n < {LOADS_IN_FLIGHT}; ++n) {{
{work}
  }}
}}
{closing}"""
