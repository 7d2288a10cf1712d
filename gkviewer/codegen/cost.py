"""The cost model: how long a launch would take on a data-centre GPU, from its bytes and its arithmetic.

Its constants are round figures from data sheets. They are the same on every machine, so that traces are too.
The estimates that are shown use a GPU's own figures, once the self-test has measured them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from gkviewer.codegen.plan import COLUMN, ROW
from gkviewer.codegen.schedule import Schedule
from gkviewer.ir.types import DType
from gkviewer.ops import OPERATORS

LAUNCH_US = 2.0
BYTES_PER_US = 3e6
INSTRUCTIONS_PER_US = 25e6
MATMUL_FLOPS_PER_US = {DType.F16: 600e6, DType.BF16: 600e6, DType.F32: 50e6, DType.F64: 50e6}
UNALIGNED_SLOWDOWN = 4
"""For a 16-bit matmul whose rows are not multiples of 16 bytes, which the fastest matrix instructions need."""
SERIAL_STEP_US = 0.5
"""The latency of memory, which a thread pays for each access that it cannot issue ahead."""
CACHE_BYTES = 40_000_000
MULTIPROCESSORS = 128
"""With fewer blocks than this, only their share of the GPU works."""
HOST_BYTES_PER_US = 25e3
"""The bandwidth of PCIe."""
HOST_LATENCY_US = 20.0
"""The time of a round trip over PCIe."""

_INSTRUCTIONS_PER_INDEX_TERM = 1.5


@dataclass(frozen=True)
class DeviceRates:
    """How fast a GPU does each kind of work."""

    launch_us: float
    bytes_per_us: float
    instructions_per_us: float
    product_flops_per_us: dict[DType, float]
    """Of matmuls. These fields' names are the keys of the saved calibration."""
    unaligned_slowdown: float

    def __post_init__(self) -> None:
        matmuls = (self.product_flops_per_us.get(dtype, 0) for dtype in MATMUL_FLOPS_PER_US)
        if min(self.launch_us, self.bytes_per_us, self.instructions_per_us, self.unaligned_slowdown, *matmuls) <= 0:
            raise ValueError("every rate must be positive")

    def kernels_us(self, *schedules: Schedule) -> float:
        """For one launch of schedules that run side by side."""
        busy = min(1, sum(schedule.grid[0] * schedule.grid[1] for schedule in schedules) / MULTIPROCESSORS)
        traffic, instructions = map(sum, zip(*map(_work, schedules), strict=True))
        return self.launch_us + max(traffic / self.bytes_per_us, instructions / self.instructions_per_us) / busy

    def matmul_us(self, nbytes: int, flops: int, dtype: DType, row_lengths: Sequence[int]) -> float:
        arithmetic_us = flops / self.product_flops_per_us[dtype]
        if dtype.itemsize == 2 and any(length % 8 for length in row_lengths):
            arithmetic_us *= self.unaligned_slowdown
        return self.launch_us + max(nbytes / self.bytes_per_us, arithmetic_us)

    def serial_us(self, nbytes: int, steps: int) -> float:
        """For a launch whose threads each wait for memory so many times."""
        return self.launch_us + max(nbytes / self.bytes_per_us, steps * SERIAL_STEP_US)

    def host_us(self, nbytes: int) -> float:
        """For the copies of an operator that runs on the host. Its own time is not known, so this is a lower bound."""
        return HOST_LATENCY_US + nbytes / HOST_BYTES_PER_US


def reference_rates() -> DeviceRates:
    """The rates that the passes decide by, which are the same on every machine."""
    return DeviceRates(LAUNCH_US, BYTES_PER_US, INSTRUCTIONS_PER_US, MATMUL_FLOPS_PER_US, UNALIGNED_SLOWDOWN)


def instruction_count(schedule: Schedule) -> float:
    return _work(schedule)[1]


def _work(schedule: Schedule) -> tuple[float, float]:
    """Bytes and instructions. A row that is too long to hold is read, and worked on, again in each sweep."""
    plan = schedule.plan
    phases = schedule.phases
    per_column = [number for number in plan.needed if phases.wide[number] or number in phases.reductions]
    traffic = schedule.bytes_moved
    if phases.revisits_rows and not schedule.holds_row:
        sweeps = [phases.computed_in(sweep) for sweep in range(len(phases.sweeps))]
        traffic += sum(map(schedule.bytes_read, sweeps)) - schedule.bytes_read(per_column)
        per_column = [*phases.reductions, *(number for sweep in sweeps for number in sweep)]
    along = COLUMN if schedule.kind == "row" else ROW
    by_lane = list[bool]()
    for instruction in plan.instructions:
        by_lane.append(bool(instruction.offset.stride(along)) or any(by_lane[arg] for arg in instruction.args))

    def weight(number: int) -> float:
        instruction = plan.instructions[number]
        is_scattered = bool(instruction.args) or instruction.offset.stride(along) not in (0, 1)
        indexing = _INSTRUCTIONS_PER_INDEX_TERM * max(instruction.offset.complexity - 1, 0)
        if not is_scattered:  # one offset serves all lanes
            indexing /= schedule.lanes
        arithmetic = OPERATORS[instruction.op].instructions if instruction.op in OPERATORS else 1
        return indexing + arithmetic / (1 if by_lane[number] else schedule.lanes)

    per_row = set(plan.needed).difference(per_column)
    for_each_row = plan.columns * sum(map(weight, per_column)) + schedule.threads_per_row * sum(map(weight, per_row))
    return traffic, plan.rows * for_each_row
