"""A stable radix sort on the GPU, which brings together the updates that a scatter makes to one row.

An *entry* is 64 bits: a row above, and the number of an update below. Each pass sorts by one digit of the row. A warp
counts the digits of its segment, a scan turns all the counts into places, and the warp moves its entries there.
"""

from dataclasses import replace

from gkviewer.codegen.schedule import BLOCK_THREADS, WARP, ceil_div
from gkviewer.codegen.templates.scan import Scan, scan_calls
from gkviewer.codegen.templates.template import Allocate, KernelCall, TemplateBody, TemplateKernel
from gkviewer.ir.types import DType, TensorType

MAX_DIGIT_BITS = 8
MIN_SEGMENT = 256
MAX_SEGMENTS = 4096
"""Each segment writes to as many places as there are digits, and all those places should stay in the cache."""


def sort_calls(rows: TensorType, height: int, source: int, allocate: Allocate) -> tuple[list[KernelCall], int]:
    """Sorts `rows`, which index a table of `height`. Returns the calls, and the buffer of the sorted entries."""
    row_bits = max(1, (height - 1).bit_length())
    digit_bits = ceil_div(row_bits, ceil_div(row_bits, MAX_DIGIT_BITS))
    calls: list[KernelCall] = []
    for shift in range(0, row_bits, digit_bits):
        step = _Pass(rows, height, shift, digit_bits)
        counts = allocate(step.counters * DType.U32.itemsize)
        places = allocate(step.counters * DType.U32.itemsize)
        entries = allocate(rows.size * DType.U64.itemsize)
        calls.append(KernelCall(step.counting(), [source, counts]))
        for kernel, buffers in scan_calls(Scan(DType.U32, 1, step.counters, exclusive=True), counts, places, allocate):
            calls.append(KernelCall(replace(kernel, cpu=None), buffers))
        calls.append(KernelCall(step.moving(), [source, places, entries]))
        source = entries
    return calls, source


class _Pass:
    """The kernels that sort by the `bits` bits of the row from `shift` up. The first pass makes the entries."""

    def __init__(self, rows: TensorType, height: int, shift: int, bits: int) -> None:
        self._count = rows.size
        self._bits = bits
        self._digit = f"entry >> {32 + shift} & {2**bits - 1}"
        self._length = max(MIN_SEGMENT, ceil_div(rows.size, MAX_SEGMENTS * WARP) * WARP)
        self._segments = ceil_div(rows.size, self._length)
        self._summary = f"sort of {rows.size:,} indices, by bits {shift} to {shift + bits - 1}"
        self._input_dtype = DType.U64 if shift else rows.dtype
        self._entry = "in[at]" if shift else f"(unsigned long long)bounded_i64(in[at], {height}) << 32 | at"
        self.counters = 2**bits * self._segments

    def _opening(self) -> str:
        return f"""
__shared__ unsigned counters[{BLOCK_THREADS // WARP}][{2**self._bits}];
unsigned* const own = counters[threadIdx.x / 32];
const unsigned segment = i / 32, lane = i % 32, first = segment * {self._length};
const unsigned end = first + {self._length} < {self._count} ? first + {self._length} : {self._count};"""

    def counting(self) -> TemplateKernel:
        code = f"""{self._opening()}
for (unsigned digit = lane; digit < {2**self._bits}; digit += 32) own[digit] = 0;
__syncwarp();
#pragma unroll 8
for (unsigned at = first + lane; at < end; at += 32) {{
  const unsigned long long entry = {self._entry};
  atomicAdd(&own[{self._digit}], 1u);
}}
__syncwarp();
for (unsigned digit = lane; digit < {2**self._bits}; digit += 32)
  counts_out[digit * {self._segments} + segment] = own[digit];"""
        return TemplateKernel(
            name="kernel_count_digits",
            parameters={"in": self._input_dtype, "counts_out": DType.U32},
            writes=("counts_out",),
            gpu=TemplateBody(self._segments * WARP, code, f"{self._summary}: counting"),
            cpu=None,
            bytes_moved=self._count * self._input_dtype.itemsize + self.counters * DType.U32.itemsize,
            steps=ceil_div(self._length, 8 * WARP),
        )

    def moving(self) -> TemplateKernel:
        code = f"""{self._opening()}
for (unsigned digit = lane; digit < {2**self._bits}; digit += 32)
  own[digit] = places[digit * {self._segments} + segment];
const auto entry_at = [=](unsigned at) {{ return at < end ? {self._entry} : 0; }};
unsigned long long next = entry_at(first + lane);
for (unsigned base = first; base < end; base += 32) {{
  const unsigned long long entry = next;
  next = entry_at(base + 32 + lane);
  const bool live = base + lane < end;
  const unsigned digit = {self._digit};
  unsigned peers = __ballot_sync(0xffffffffu, live);  // the lanes that have this digit
  #pragma unroll
  for (int bit = 0; bit < {self._bits}; ++bit) {{
    const unsigned set = __ballot_sync(0xffffffffu, digit >> bit & 1);
    peers &= digit >> bit & 1 ? set : ~set;
  }}
  const unsigned ahead = __popc(peers & ((1u << lane) - 1));
  __syncwarp();
  const unsigned place = own[digit];
  __syncwarp();
  if (live) out[place + ahead] = entry;
  if (live && ahead == 0) own[digit] = place + __popc(peers);
}}"""
        entry_bytes = self._input_dtype.itemsize + DType.U64.itemsize
        return TemplateKernel(
            name="kernel_move_by_digit",
            parameters={"in": self._input_dtype, "places": DType.U32, "out": DType.U64},
            writes=("out",),
            gpu=TemplateBody(self._segments * WARP, code, f"{self._summary}: moving"),
            cpu=None,
            bytes_moved=self._count * entry_bytes + self.counters * DType.U32.itemsize,
            steps=self._length // WARP,
        )
