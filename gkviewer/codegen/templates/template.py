"""What the kernels that are written from templates have in common."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from gkviewer.codegen.c.dialect import C
from gkviewer.codegen.c.emit import c_head
from gkviewer.codegen.schedule import BLOCK_THREADS
from gkviewer.codegen.source import KernelSource, SourceLine
from gkviewer.codegen.syntax import Dialect
from gkviewer.ir.types import DType

Allocate: TypeAlias = Callable[[int], int]
"""Makes a temporary buffer of so many bytes, and returns its number."""


@dataclass(frozen=True)
class TemplateBody:
    """The code that runs once for each `i`: a thread on a GPU, a task on a CPU."""

    count: int
    code: str
    summary: str


@dataclass(frozen=True)
class TemplateKernel:
    """One hand-written kernel, with a body for a GPU and one for a CPU. `source` wraps either in a function."""

    name: str
    parameters: Mapping[str, DType]
    """The names and dtypes of its buffers."""
    writes: tuple[str, ...]
    """The buffers that it writes."""
    gpu: TemplateBody
    cpu: TemplateBody | None
    """None for a step that only a GPU needs."""
    bytes_moved: int
    steps: int = 1
    """How many accesses a GPU thread waits for, one after the other."""

    def summary(self, dialect: Dialect) -> str:
        if dialect is not C:
            return self.gpu.summary
        return self.cpu.summary if self.cpu else f"skipped on a CPU: {self.gpu.summary}"

    def source(self, dialect: Dialect, node: int) -> KernelSource:
        body = self.cpu if dialect is C else self.gpu
        lines = [SourceLine(f"// {self.summary(dialect)}")]
        if body:
            lines += map(SourceLine, self._c_head() if dialect is C else self._cuda_head(dialect))
            lines += [SourceLine(f"    {text}", (node,)) for text in body.code.splitlines() if text.strip()]
            lines += [SourceLine("  }"), SourceLine("}")]
        return KernelSource.of(self.name, lines, dialect)

    def _pointer_type(self, name: str, dialect: Dialect) -> str:
        qualifier = "" if name in self.writes else "const "
        return f"{qualifier}{dialect.stored_as(self.parameters[name])}*"

    def _c_head(self) -> list[str]:
        pointers = [
            f"  {self._pointer_type(name, C)} restrict {name} = buffers[{position}];"
            for position, name in enumerate(self.parameters)
        ]
        return [f"{c_head(self.name)} {{", *pointers, "  for (long long i = first_task; i < end_task; ++i) {"]

    def _cuda_head(self, dialect: Dialect) -> list[str]:
        pointers = [f"{self._pointer_type(name, dialect)} __restrict__ {name}" for name in self.parameters]
        index = "unsigned" if self.gpu.count < 2**31 else "unsigned long long"
        return [
            f'extern "C" __global__ void __launch_bounds__({BLOCK_THREADS}) {self.name}(',
            f"    {', '.join(pointers)}) {{",
            f"  const {index} i = ({index})blockIdx.x * {BLOCK_THREADS} + threadIdx.x;",
            f"  if (i < {self.gpu.count}) {{",
        ]


class KernelCall(NamedTuple):
    kernel: TemplateKernel
    buffers: list[int]
    """One for each of its parameters."""
