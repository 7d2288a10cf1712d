"""A lowered graph: buffers, and the launches that fill them in order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from gkviewer.analysis.interpreter import numpy_function
from gkviewer.codegen.c.dialect import C
from gkviewer.codegen.c.emit import c_source
from gkviewer.codegen.c.loops import loop_nest_of
from gkviewer.codegen.cost import DeviceRates
from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.codegen.cuda.emit import cuda_source
from gkviewer.codegen.cuda.horizontal import parallel_source
from gkviewer.codegen.routines.epilogue import Epilogue
from gkviewer.codegen.routines.library import Routine
from gkviewer.codegen.schedule import BLOCK_THREADS, Schedule, ceil_div
from gkviewer.codegen.source import KernelSource, SourceLine
from gkviewer.codegen.templates.template import TemplateKernel
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Array, DType, TensorType
from gkviewer.ops import OPERATORS


@dataclass
class KernelLaunch:
    """One generated kernel. Its CUDA and its C are both written from the schedule, when first asked for."""

    title: str
    nodes: tuple[int, ...]
    """The nodes that it computes, as ids of the graph before lowering."""
    buffers: list[int]
    schedule: Schedule

    @cached_property
    def cuda(self) -> KernelSource:
        return cuda_source(self.schedule)

    @cached_property
    def c(self) -> KernelSource:
        return c_source(self.schedule)

    @property
    def grid(self) -> tuple[int, int]:
        return self.schedule.grid

    @property
    def threads(self) -> int:
        return self.schedule.threads

    @property
    def tasks(self) -> int:
        return loop_nest_of(self.schedule).tasks

    @property
    def bytes_moved(self) -> int:
        return self.schedule.bytes_moved

    def estimate_us(self, rates: DeviceRates) -> float:
        return rates.kernels_us(self.schedule)


@dataclass
class ParallelLaunch:
    """Independent generated kernels that run side by side, in one launch."""

    title: str
    nodes: tuple[int, ...]
    buffers: list[int]
    parts: list[KernelLaunch]
    """The buffers of each are positions in `buffers`."""

    @staticmethod
    def of(title: str, launches: Sequence[KernelLaunch]) -> "ParallelLaunch":
        positions: dict[int, int] = {}
        parts = []
        for one in launches:
            own = [positions.setdefault(buffer, len(positions)) for buffer in one.buffers]
            parts.append(KernelLaunch(one.title, one.nodes, own, one.schedule))
        nodes = tuple(dict.fromkeys(id for one in launches for id in one.nodes))
        return ParallelLaunch(title, nodes, list(positions), parts)

    @cached_property
    def cuda(self) -> KernelSource:
        return parallel_source([(part.schedule, part.buffers) for part in self.parts])

    @property
    def grid(self) -> tuple[int, int]:
        return sum(part.grid[0] for part in self.parts), 1

    @property
    def threads(self) -> int:
        return self.parts[0].threads

    @property
    def bytes_moved(self) -> int:
        return sum(part.bytes_moved for part in self.parts)

    def estimate_us(self, rates: DeviceRates) -> float:
        return rates.kernels_us(*(part.schedule for part in self.parts))


@dataclass
class TemplateLaunch:
    """One step of a scan, a sort or a scatter."""

    title: str
    nodes: tuple[int, ...]
    buffers: list[int]
    kernel: TemplateKernel
    threads = BLOCK_THREADS

    @cached_property
    def cuda(self) -> KernelSource:
        return self.kernel.source(CUDA, self.nodes[0])

    @cached_property
    def c(self) -> KernelSource:
        return self.kernel.source(C, self.nodes[0])

    @property
    def grid(self) -> tuple[int, int]:
        return ceil_div(self.kernel.gpu.count, self.threads), 1

    @property
    def tasks(self) -> int:
        return self.kernel.cpu.count if self.kernel.cpu else 0

    @property
    def bytes_moved(self) -> int:
        return self.kernel.bytes_moved

    def estimate_us(self, rates: DeviceRates) -> float:
        return rates.serial_us(self.bytes_moved, self.kernel.steps)


GemmEpilogue = Literal["bias", "bias and ReLU"]


@dataclass
class GemmLaunch:
    """A call of cuBLAS or BLAS: c = a @ b, all row-major. A stride of zero shares one matrix among the batch."""

    title: str
    nodes: tuple[int, ...]
    buffers: list[int]
    dtype: DType
    m: int
    n: int
    k: int
    transpose_a: bool
    transpose_b: bool
    batch: int
    stride_a: int
    stride_b: int
    epilogue: GemmEpilogue | None = None
    """What cuBLASLt applies to the sums. The bias is then a fourth buffer."""

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        """Of a, b and c, as they lie in memory."""
        a = (self.k, self.m) if self.transpose_a else (self.m, self.k)
        b = (self.n, self.k) if self.transpose_b else (self.k, self.n)
        return [
            (self.batch if self.stride_a else 1, *a),
            (self.batch if self.stride_b else 1, *b),
            (self.batch, self.m, self.n),
        ]

    @property
    def bytes_moved(self) -> int:
        bias = self.n if self.epilogue else 0
        return (sum(batch * rows * columns for batch, rows, columns in self.shapes) + bias) * self.dtype.itemsize

    @property
    def flops(self) -> int:
        return 2 * self.batch * self.m * self.n * self.k

    def estimate_us(self, rates: DeviceRates) -> float:
        return rates.matmul_us(self.bytes_moved, self.flops, self.dtype, [shape[2] for shape in self.shapes])


@dataclass
class HostLaunch:
    """A call of an operator's NumPy meaning, for a primitive that no code is generated for."""

    title: str
    nodes: tuple[int, ...]
    buffers: list[int]
    """Those of the operands, then that of the result."""
    op: str
    attrs: Mapping[str, Any]
    operands: list[TensorType]
    result: TensorType

    def compute(self, read: Callable[[int, TensorType], Array]) -> Array:
        """Its result, given a function that fetches a buffer as an array. The caller stores it in the last buffer."""
        function = numpy_function(OPERATORS[self.op], self.operands, self.attrs, self.result)
        with np.errstate(all="ignore"):
            return function(*map(read, self.buffers, self.operands))

    @property
    def bytes_moved(self) -> int:
        return sum(type_.nbytes for type_ in (*self.operands, self.result))

    def estimate_us(self, rates: DeviceRates) -> float:
        return rates.host_us(self.bytes_moved)


@dataclass
class RoutineLaunch:
    """A call of one of the CPU's hand-written routines. Only a program that was lowered for the CPU has any."""

    title: str
    nodes: tuple[int, ...]
    buffers: list[int]
    """The routine's operands, and then its result or else the buffers of its epilogue."""
    routine: Routine
    bytes_moved: int
    epilogue: Epilogue | None = None
    packing: Routine | None = None
    """If its second operand changes and must be rearranged: what first makes that of the last buffer."""

    @property
    def flops(self) -> int:
        return self.routine.flops

    @property
    def summary(self) -> str:
        return self.routine.summary + (", with an epilogue" if self.epilogue else "")

    @cached_property
    def c(self) -> KernelSource:
        """Only the epilogue is generated."""
        texts = [f"// The routine `{self.routine.function}`: {self.routine.summary}".replace("×", "x")]
        texts += [f"//   {name} = {value}" for name, value in self.routine.sizes._asdict().items()]
        head = [SourceLine(text, self.nodes[:1]) for text in texts]
        return KernelSource.of(self.routine.function, head + (self.epilogue.source.lines if self.epilogue else []), C)

    def estimate_us(self, rates: DeviceRates) -> float:
        return rates.matmul_us(self.bytes_moved, self.flops, DType.F32, ())


GeneratedLaunch: TypeAlias = KernelLaunch | ParallelLaunch | TemplateLaunch
"""The launches that have source code."""
Launch: TypeAlias = GeneratedLaunch | GemmLaunch | HostLaunch | RoutineLaunch


@dataclass
class Program:
    """A static graph as numbered buffers, and the launches that fill them in order."""

    sizes: list[int] = field(default_factory=list)
    """Each buffer's bytes."""
    launches: list[Launch] = field(default_factory=list)
    setup: list[Launch] = field(default_factory=list)
    """The work on weights alone, such as casts and packing. It is done when the weights are given, not in each run."""
    stored: dict[int, int] = field(default_factory=dict)
    """The buffer of each input and parameter, by node id."""
    constants: dict[int, Tensor] = field(default_factory=dict)
    outputs: list[tuple[int, TensorType]] = field(default_factory=list)
    written: dict[int, TensorType] = field(default_factory=dict)
    """The parameters that a run updates, by node id."""
    origins: Mapping[int, int] = field(default_factory=dict)
    """For the nodes that lowering made, which its plans name: those that they came from."""
    unpadded_products: int = 0
    """How many padded products it runs at their own sizes."""

    @property
    def setup_reads_parameters(self) -> bool:
        """Whether `setup` must run again when other values are stored."""
        return not {buffer for launch in self.setup for buffer in launch.buffers}.isdisjoint(self.stored.values())
