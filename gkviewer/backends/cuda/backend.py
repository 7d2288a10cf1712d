"""The `gpu` device: generated kernels through CuPy, cuBLAS, and one CUDA graph for a whole run."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import cached_property, partial

from gkviewer.backends.cuda import nvrtc
from gkviewer.backends.cuda.cublas_lt import CublasLt
from gkviewer.backends.cuda.device import CudaDevice
from gkviewer.backends.cuda.executable import GpuExecutable
from gkviewer.backends.cuda.timing import cache_bytes
from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.runtime.backend import Executable, Progress
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.program import GeneratedLaunch, Program
from gkviewer.runtime.program_backend import ProgramBackend
from gkviewer.support.errors import GkError
from gkviewer.support.text import byte_size

_LEAST_COPY_BYTES = 2**20


class CudaBackend(CudaDevice, ProgramBackend):
    """Compiles a program's kernels with NVRTC, and loads them on the GPU."""

    name = "gpu"
    dialect = CUDA

    def __init__(self) -> None:
        super().__init__()
        self.beyond_cache_bytes = max(10 * cache_bytes(self), _LEAST_COPY_BYTES)

    def with_settings(self, settings: str) -> "CudaBackend":
        if settings != "cublaslt":
            raise GkError(f"the gpu device has no setting {settings!r}; its only one is cublaslt")
        return self._with_cublaslt

    @cached_property
    def _with_cublaslt(self) -> "CudaBackend":
        """The same stream and kernels."""
        other = copy(self)
        other.name = f"{self.name}:cublaslt"
        with self.working("starting cuBLASLt"):
            other.blas_lt = CublasLt(self.stream.ptr, self.blas.workspace)
        return other

    def lower(self, graph: Graph) -> Program:
        return lower(graph, uses_cublaslt=self.blas_lt is not None)

    def build(self, graph: Graph, program: Program, stored: Mapping[int, Array], progress: Progress) -> Executable:
        launches = [*program.setup, *program.launches]
        sources = (launch.cuda for launch in launches if isinstance(launch, GeneratedLaunch))
        missing = [source for source in dict.fromkeys(sources) if source not in self._functions]
        with self.working(), ThreadPoolExecutor(os.cpu_count()) as compilers:
            cubins = compilers.map(partial(nvrtc.compiled, architecture=self.architecture), [s.text for s in missing])
            for number, (source, cubin) in enumerate(zip(missing, cubins, strict=True), 1):
                progress(f"Compiling kernel {number} of {len(missing)}")
                self._functions[source] = self.cupy.RawModule(path=str(cubin)).get_function(source.name)
            progress(f"Copying {byte_size(sum(program.sizes))} to the GPU")
            return GpuExecutable(self, program, stored)
