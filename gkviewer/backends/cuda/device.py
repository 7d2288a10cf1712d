"""The GPU, as CuPy and cuBLAS hold it open."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gkviewer.backends.cuda import checks
from gkviewer.backends.cuda.cublas_lt import CublasLt
from gkviewer.backends.cuda.driver import driver_version
from gkviewer.codegen.source import KernelSource
from gkviewer.runtime.backend import DeviceUnavailable
from gkviewer.support.errors import GkError
from gkviewer.support.text import one_line


class CudaDevice:
    """Holds the GPU's stream, its cuBLAS handle and the kernels that have been loaded."""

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
        self.architecture = card.architecture
        self._functions: dict[KernelSource, Any] = {}
        self._fault = ""
        self.blas_lt: CublasLt | None = None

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
