"""A lowered graph: buffers, and the launches that fill them in order."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import DType, TensorType
from gkviewer.kernels.cuda import Source, cuda_source
from gkviewer.kernels.parallel import parallel_source
from gkviewer.kernels.schedule import BLOCK_THREADS, Stage
from gkviewer.kernels.serial import SerialKernel


@dataclass
class KernelLaunch:
    title: str
    nodes: tuple[int, ...]
    """The nodes that it computes, as ids of the graph before lowering."""
    buffers: list[int]
    stage: Stage

    @cached_property
    def source(self) -> Source:
        return cuda_source(self.stage)

    @property
    def grid(self) -> tuple[int, int]:
        return self.stage.grid

    @property
    def threads(self) -> int:
        return self.stage.threads

    @property
    def bytes_moved(self) -> int:
        return self.stage.bytes_moved

    @property
    def summary(self) -> str:
        blocks = self.stage.grid[0] * self.stage.grid[1]
        return f"{self.stage.summary}; {blocks:,} × {self.stage.threads} threads"

    @property
    def text(self) -> str:
        return self.source.text


@dataclass
class ParallelLaunch:
    title: str
    nodes: tuple[int, ...]
    buffers: list[int]
    parts: list[tuple[Stage, list[int]]]
    """Each with the positions of its own buffers in `buffers`."""

    @staticmethod
    def of(title: str, launches: Sequence[KernelLaunch]) -> "ParallelLaunch":
        positions: dict[int, int] = {}
        parts = [(one.stage, [positions.setdefault(b, len(positions)) for b in one.buffers]) for one in launches]
        nodes = tuple(dict.fromkeys(id for one in launches for id in one.nodes))
        return ParallelLaunch(title, nodes, list(positions), parts)

    @cached_property
    def source(self) -> Source:
        return parallel_source(self.parts)

    @property
    def grid(self) -> tuple[int, int]:
        return sum(stage.grid[0] for stage, _ in self.parts), 1

    @property
    def threads(self) -> int:
        return self.parts[0][0].threads

    @property
    def bytes_moved(self) -> int:
        return sum(stage.bytes_moved for stage, _ in self.parts)

    @property
    def summary(self) -> str:
        return f"{len(self.parts)} kernels side by side; {self.grid[0]:,} × {self.threads} threads"

    @property
    def text(self) -> str:
        return self.source.text


@dataclass
class SerialLaunch:
    title: str
    nodes: tuple[int, ...]
    buffers: list[int]
    kernel: SerialKernel
    bytes_moved: int
    threads = BLOCK_THREADS

    @property
    def source(self) -> Source:
        return self.kernel.source

    @property
    def grid(self) -> tuple[int, int]:
        return -(-self.kernel.threads // self.threads), 1

    @property
    def summary(self) -> str:
        return self.kernel.summary

    @property
    def text(self) -> str:
        return self.source.text


@dataclass
class GemmLaunch:
    """c = a @ b, all row-major. A stride of zero shares one matrix among the batch."""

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

    @property
    def bytes_moved(self) -> int:
        a = self.stride_a * self.batch or self.m * self.k
        b = self.stride_b * self.batch or self.k * self.n
        return (a + b + self.batch * self.m * self.n) * self.dtype.itemsize

    @property
    def summary(self) -> str:
        batch = f", batch {self.batch}" if self.batch > 1 else ""
        return f"cuBLAS, {self.dtype}, {self.m} × {self.k} by {self.k} × {self.n}{batch}"

    @property
    def text(self) -> str:
        return (
            "// No source is generated: this is one call of cuBLAS.\n"
            f"// cublasGemmStridedBatchedEx, {self.dtype}, summed in {self.dtype.widened}\n"
            f"//   m = {self.m}, n = {self.n}, k = {self.k}, batch = {self.batch}\n"
            f"//   transpose_a = {self.transpose_a}, transpose_b = {self.transpose_b}\n"
        )


Launch: TypeAlias = KernelLaunch | ParallelLaunch | SerialLaunch | GemmLaunch


@dataclass
class Program:
    sizes: list[int] = field(default_factory=list)
    """Each buffer's bytes."""
    launches: list[Launch] = field(default_factory=list)
    stored: dict[int, int] = field(default_factory=dict)
    """The buffer of each input and parameter, by node id."""
    constants: dict[int, Tensor] = field(default_factory=dict)
    outputs: list[tuple[int, TensorType]] = field(default_factory=list)
    written: dict[int, TensorType] = field(default_factory=dict)
    """The parameters that a run updates, by node id."""
