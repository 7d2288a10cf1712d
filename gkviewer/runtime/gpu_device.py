"""The `gpu` device: generated kernels through CuPy, cuBLAS, and one CUDA graph for a whole run."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from gkviewer.errors import GkError
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array, TensorType
from gkviewer.kernels.cuda_dialect import CUDA
from gkviewer.kernels.source import Source
from gkviewer.runtime import cublas, nvrtc
from gkviewer.runtime.device import DeviceUnavailable, Executable, Progress, Values
from gkviewer.runtime.program import GemmLaunch, Launch, Program
from gkviewer.runtime.timing import time_in_turn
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
            return _Captured(self, program, stored)


class _Captured:
    def __init__(self, device: GpuDevice, program: Program, stored: Mapping[int, Array]) -> None:
        self._device = device
        self._program = program
        self._stored = stored
        self._buffers: list[Any] = []
        try:
            self._buffers.extend(device.cupy.empty(size, np.uint8) for size in program.sizes)
        except MemoryError:
            self._buffers.clear()  # a traceback that is kept would hold on to them
            raise
        for buffer, tensor in program.constants.items():
            self._upload(buffer, tensor.array())
        for id, buffer in program.stored.items():
            self._upload(buffer, stored[id])
        # One plain run first: it finds a faulting kernel by name, and a capture may not load modules or set cuBLAS up.
        for launch in program.launches:
            with device.working(f"the kernel {launch.title}"):
                self._enqueue(launch)
                device.stream.synchronize()
        self._graph = self._capture(program.launches)

    def _capture(self, launches: Sequence[Launch]) -> Any:
        stream = self._device.stream
        stream.begin_capture()
        try:
            for launch in launches:
                self._enqueue(launch)
        except BaseException:
            with suppress(RuntimeError):  # a broken capture fails to end, which would hide why it broke
                stream.end_capture()
            raise
        return stream.end_capture()

    def _enqueue(self, launch: Launch) -> None:
        arguments = tuple(self._buffers[buffer] for buffer in launch.buffers)
        if isinstance(launch, GemmLaunch):
            self._device.blas.gemm(launch, [array.data.ptr for array in arguments])
        else:
            self._device.function(launch.cuda)(launch.grid, (launch.threads,), arguments)

    def _upload(self, buffer: int, array: Array) -> None:
        if array.size:
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            self._buffers[buffer].set(content, stream=self._device.stream)
            self._device.stream.synchronize()  # `content` must outlive the copy

    def _download(self, buffer: int, type_: TensorType) -> Array:
        content: Array = self._buffers[buffer].get(stream=self._device.stream)
        return content[: type_.nbytes].view(type_.dtype.numpy).reshape(type_.dims)

    def _reset(self, ids: Iterable[int]) -> None:
        for id in ids:
            self._upload(self._program.stored[id], self._stored[id])

    def run(self, stored: Mapping[int, Array] | None = None) -> Values:
        program, self._stored = self._program, stored or self._stored
        with self._device.working():
            self._reset(program.stored if stored else program.written)
            self._graph.launch(self._device.stream)
            self._device.stream.synchronize()
            outputs = [self._download(buffer, type_) for buffer, type_ in program.outputs]
            return Values(outputs, {id: self._download(program.stored[id], t) for id, t in program.written.items()})

    def time(self, repeats: int) -> float:
        with self._device.working():
            self._reset(self._program.written)
            return self._timed(self._graph, repeats)

    def time_launches(self) -> list[float]:
        """A short launch is repeated inside one graph, since starting a graph takes longer than it does."""

        @cache
        def graph_of(number: int, repeats: int) -> Any:
            return self._capture([self._program.launches[number]] * repeats)

        def timed(number: int, repeats: int) -> float:
            return self._timed(graph_of(number, repeats), 1) / repeats

        with self._device.working():
            timers = [partial(timed, number) for number in range(len(self._program.launches))]
            return time_in_turn(timers, partial(self._reset, self._program.written))

    def _timed(self, graph: Any, repeats: int) -> float:
        cuda, stream = self._device.cupy.cuda, self._device.stream
        start, end = cuda.Event(), cuda.Event()
        graph.launch(stream)  # so that the clock starts on a busy GPU, not on the first launch's latency
        start.record(stream)
        for _ in range(repeats):
            graph.launch(stream)
        end.record(stream)
        end.synchronize()
        return float(cuda.get_elapsed_time(start, end)) * 1000 / repeats
