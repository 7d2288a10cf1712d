"""The `gpu` device: generated kernels through CuPy, cuBLAS, and one CUDA graph for a whole run."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from gkviewer.backends.cuda import checks, nvrtc
from gkviewer.backends.cuda.driver import driver_version
from gkviewer.backends.cuda.executable import GpuExecutable
from gkviewer.backends.cuda.timing import cache_bytes
from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.codegen.source import KernelSource
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.runtime.backend import DeviceUnavailable, Executable, Progress
from gkviewer.runtime.program import GemmLaunch, Program
from gkviewer.runtime.program_backend import ProgramBackend
from gkviewer.support.errors import GkError
from gkviewer.support.text import byte_size, one_line

_LEAST_COPY_BYTES = 2**20


class CudaBackend(ProgramBackend):
    """Holds the card's stream, its cuBLAS handle and the kernels that NVRTC has compiled."""

    name = "gpu"
    dialect = CUDA

    def __init__(self) -> None:
        """Raises DeviceUnavailable unless all that a run needs is there, so that `auto` can take another device."""
        driver = driver_version()
        self.cupy = checks.import_cupy(driver)
        card = checks.find_card(self.cupy, driver)
        checks.require_compiler(self.cupy, card)
        try:
            self.stream = self.cupy.cuda.Stream(non_blocking=True)
            self.blas = checks.start_cublas(self.cupy, card, self.stream)
        except RuntimeError as error:
            raise checks.explained(error) from None
        self.hardware = card.name
        self.beyond_cache_bytes = max(10 * cache_bytes(self), _LEAST_COPY_BYTES)
        self.architecture = card.architecture
        self._functions: dict[KernelSource, Any] = {}
        self._fault = ""

    def check_usable(self) -> None:
        if self._fault:
            raise DeviceUnavailable(f"CUDA refuses all work since a fault ({self._fault})", "start Python again")

    @contextmanager
    def working(self, doing: str = "") -> Iterator[None]:
        """Puts CuPy on our stream, and turns its failures into messages."""
        try:
            with self.stream:
                yield
        except MemoryError as error:
            self.release_memory()
            raise GkError(f"the GPU is out of memory ({error}); try smaller sizes, or --device cpu") from None
        except RuntimeError as error:
            try:
                self.stream.synchronize()
            except RuntimeError:  # after a kernel's fault, every call in the process fails
                self._fault = one_line(str(error), 200)
            raise GkError(f"the GPU reported an error{doing and f' in {doing}'}: {error}") from error

    def release_memory(self) -> None:
        """CuPy keeps what was freed, for its own next use. cuBLAS, modules and other programs cannot have that."""
        self.cupy.get_default_memory_pool().free_all_blocks()

    def function(self, source: KernelSource) -> Any:
        return self._functions[source]

    def build(self, graph: Graph, program: Program, stored: Mapping[int, Array], progress: Progress) -> Executable:
        sources = (launch.cuda for launch in program.launches if not isinstance(launch, GemmLaunch))
        missing = [source for source in dict.fromkeys(sources) if source not in self._functions]
        with self.working(), ThreadPoolExecutor(os.cpu_count()) as compilers:
            cubins = compilers.map(partial(nvrtc.compiled, architecture=self.architecture), [s.text for s in missing])
            for number, (source, cubin) in enumerate(zip(missing, cubins, strict=True), 1):
                progress(f"Compiling kernel {number} of {len(missing)}")
                self._functions[source] = self.cupy.RawModule(path=str(cubin)).get_function(source.name)
            progress(f"Copying {byte_size(sum(program.sizes))} to the GPU")
            return GpuExecutable(self, program, stored)
