"""A program on the GPU: its buffers, and its launches captured as one CUDA graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gkviewer.ir.types import Array, TensorType
from gkviewer.runtime.device import Values
from gkviewer.runtime.program import GemmLaunch, Launch, Program
from gkviewer.runtime.timing import time_in_turn

if TYPE_CHECKING:
    from gkviewer.runtime.gpu_device import GpuDevice


class GpuExecutable:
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
