"""The `gpu` device: generated kernels through CuPy, cuBLAS, and one CUDA graph for a whole run."""

import os
import shutil
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np

from gkviewer.errors import GkError
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.kernels.cuda_dialect import CUDA
from gkviewer.kernels.source import Source
from gkviewer.runtime import cublas, nvrtc
from gkviewer.runtime.device import DeviceUnavailable, Executable, Progress
from gkviewer.runtime.gpu_executable import GpuExecutable
from gkviewer.runtime.program import GemmLaunch, Program
from gkviewer.wording import byte_size, one_line

_INSTALL = "install gkviewer with its cuda12 or cuda13 extra, whichever fits the driver; in a clone, run scripts/setup"


def _import_cupy() -> Any:
    try:
        import cupy
    except ImportError as error:
        if shutil.which("nvidia-smi") is None:
            raise DeviceUnavailable("there is no NVIDIA driver") from None
        cause = (
            "is not installed" if error.name == "cupy" else f"cannot be loaded ({one_line(str(error).strip(), 200)})"
        )
        raise DeviceUnavailable(f"CuPy {cause}", _INSTALL) from None
    try:
        found = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise DeviceUnavailable(f"CUDA found no GPU ({error})", "check the driver with nvidia-smi") from None
    if not found:
        raise DeviceUnavailable("CUDA found no GPU", "check the driver with nvidia-smi")
    try:
        nvrtc.version()
    except (ImportError, RuntimeError, OSError):
        raise DeviceUnavailable("NVRTC or cuda-bindings is not installed", _INSTALL) from None
    return cupy


class GpuDevice:
    name = "gpu"
    fuses = True
    dialect = CUDA
    beyond_cache_bytes = 2**29

    def __init__(self) -> None:
        self.cupy = _import_cupy()
        self._functions: dict[Source, Any] = {}
        self._fault = ""
        try:
            card = self.cupy.cuda.Device()
            self.hardware: str = self.cupy.cuda.runtime.getDeviceProperties(card.id)["name"].decode()
            self.architecture = f"sm_{card.compute_capability}"
            self.stream = self.cupy.cuda.Stream(non_blocking=True)
        except RuntimeError as error:
            raise DeviceUnavailable(f"the GPU cannot be used ({error})", "check it with nvidia-smi") from None

    def require_unspoilt(self) -> None:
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

    @cached_property
    def blas(self) -> cublas.Cublas:
        self._workspace = self.cupy.empty(cublas.WORKSPACE_BYTES, np.uint8)
        return cublas.Cublas(cublas.load_library(), self.stream.ptr, self._workspace.data.ptr)

    def function(self, source: Source) -> Any:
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
