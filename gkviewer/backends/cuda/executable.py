"""A program on the GPU: its buffers, and its launches captured as CUDA graphs."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import groupby
from typing import Any

import numpy as np

from gkviewer.backends.cuda.device import CudaDevice
from gkviewer.backends.cuda.timing import Enqueue, LaunchTimer, cache_bytes, capture, replay_us
from gkviewer.ir.types import Array, TensorType
from gkviewer.runtime.backend import Executable, RunValues
from gkviewer.runtime.program import GemmLaunch, HostLaunch, Launch, Program, RoutineLaunch
from gkviewer.runtime.timing import time_in_turn

_BEYOND_CACHE = 3
"""Work on so many times the cache's size has pushed its own start out of the cache when it ends."""
_LATENCY_BOUND_BYTES = 2**20


class GpuExecutable(Executable):
    """A program's buffers in GPU memory, and its launches as one CUDA graph.

    A host launch cannot be captured. A program that has some is a CUDA graph for each run of launches between them, and
    is timed by the host's clock.
    """

    def __init__(self, device: CudaDevice, program: Program, stored: Mapping[int, Array]) -> None:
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
        for launch in (*program.setup, *program.launches):
            with device.working(f"the kernel {launch.title}"):
                self._enqueue(launch)
                device.stream.synchronize()
        self._actions = self._captured(program.launches)

    def _captured(self, launches: Sequence[Launch]) -> list[Enqueue]:
        """What runs these launches in order: CUDA graphs, and the host launches between them."""
        actions: list[Enqueue] = []
        for on_host, group in groupby(launches, lambda launch: isinstance(launch, HostLaunch)):
            enqueues = [partial(self._enqueue, launch) for launch in group]
            if on_host:
                actions += enqueues
            else:
                actions.append(partial(capture(self._device, enqueues).launch, self._device.stream))
        return actions

    def _enqueue(self, launch: Launch) -> None:
        arguments = tuple(self._buffers[buffer] for buffer in launch.buffers)
        if isinstance(launch, GemmLaunch):
            library = self._device.blas_lt if launch.epilogue else self._device.blas
            assert library
            library.gemm(launch, [array.data.ptr for array in arguments])
        elif isinstance(launch, HostLaunch):
            self._upload(launch.buffers[-1], launch.compute(self._download))
        else:
            assert not isinstance(launch, RoutineLaunch)
            self._device.function(launch.cuda)(launch.grid, (launch.threads,), arguments)

    def _upload(self, buffer: int, array: Array) -> None:
        if array.size:
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            self._buffers[buffer][: content.size].set(content, stream=self._device.stream)
            self._device.stream.synchronize()  # `content` must outlive the copy

    def _download(self, buffer: int, type_: TensorType) -> Array:
        content: Array = self._buffers[buffer].get(stream=self._device.stream)
        return content[: type_.nbytes].view(type_.dtype.numpy).reshape(type_.dims)

    def _reset(self, ids: Iterable[int]) -> None:
        for id in ids:
            self._upload(self._program.stored[id], self._stored[id])

    def run(self, stored: Mapping[int, Array] | None = None) -> RunValues:
        program = self._program
        self._stored = stored or self._stored
        with self._device.working():
            self._reset(program.stored if stored else program.written)
            if stored and program.setup_reads_parameters:
                for launch in program.setup:
                    self._enqueue(launch)
            _launch(self._actions)
            self._device.stream.synchronize()
            outputs = [self._download(buffer, type_) for buffer, type_ in program.outputs]
            return RunValues(outputs, {id: self._download(program.stored[id], t) for id, t in program.written.items()})

    def time(self, repeats: int) -> float:
        with self._device.working():
            self._reset(self._program.written)
            return self._run_timer(repeats)

    @cached_property
    def _run_timer(self) -> Callable[[int], float]:
        is_cached = sum(self._program.sizes) < _BEYOND_CACHE * cache_bytes(self._device)
        return self._timer(self._program.launches, cold=is_cached)

    def time_back_to_back(self, repeats: int) -> float:
        """As `time`, but as other frameworks are timed: one graph launch for each run, and the cache left as it is."""
        with self._device.working():
            self._reset(self._program.written)
            return replay_us(self._device, partial(_launch, self._actions), repeats)

    def time_launches(self) -> list[float]:
        """Each starts from a cold cache, unless it is so small that its bandwidth says nothing."""
        beyond_cache = _BEYOND_CACHE * cache_bytes(self._device)
        with self._device.working():
            timers = [
                self._timer([launch], cold=_LATENCY_BOUND_BYTES < launch.bytes_moved < beyond_cache)
                for launch in self._program.launches
            ]
            return time_in_turn(timers, partial(self._reset, self._program.written))

    def _timer(self, launches: Sequence[Launch], cold: bool) -> Callable[[int], float]:
        if any(isinstance(launch, HostLaunch) for launch in launches):
            return partial(self._wall_clock_us, self._captured(launches))
        return LaunchTimer(self._device, [partial(self._enqueue, launch) for launch in launches], cold)

    def _wall_clock_us(self, actions: Sequence[Enqueue], repeats: int) -> float:
        self._device.stream.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            _launch(actions)
        self._device.stream.synchronize()
        return (time.perf_counter() - start) * 1e6 / repeats


def _launch(actions: Sequence[Enqueue]) -> None:
    for action in actions:
        action()
