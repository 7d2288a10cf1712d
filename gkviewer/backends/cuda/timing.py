"""Timing launches on a GPU, as CUDA graphs between two events.

Two things would flatter or blur a short run. Starting a graph takes longer than a small kernel does, so several runs
are captured in one. And a run that fits in the L2 cache would find there the data of the run before, so each is
preceded by a kernel that clears the cache, whose own time is measured too and taken off.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from gkviewer.backends.cuda import nvrtc
from gkviewer.backends.cuda.device import CudaDevice

Enqueue: TypeAlias = Callable[[], None]
"""Puts one launch on the device's stream."""

MAX_CAPTURED_RUNS = 16
MAX_CAPTURED_LAUNCHES = 256
"""In a graph of so many, the cost of starting it no longer shows."""
_RESOLUTION_US = 0.1
_L2_CACHE_SIZE = 38  # cudaDevAttrL2CacheSize
_BLOCK_BYTES = 256 * 64
_CLEARING_SOURCE = """\
// Reads a buffer that is larger than the cache. The rare store only keeps the loads from being dropped.
extern "C" __global__ void __launch_bounds__(256) kernel_clear_cache(unsigned* words) {
  unsigned sum = 0;
  #pragma unroll
  for (unsigned n = 0; n < 16; ++n) sum += words[blockIdx.x * 4096 + n * 256 + threadIdx.x];
  if (sum == 0x9e3779b9u) words[0] = 0;
}
"""


def capture(device: CudaDevice, launches: Sequence[Enqueue]) -> Any:
    """A CUDA graph of these launches, which are not run."""
    device.stream.begin_capture()
    try:
        for enqueue in launches:
            enqueue()
    except BaseException:
        with suppress(RuntimeError):  # a broken capture fails to end, which would hide why it broke
            device.stream.end_capture()
        raise
    return device.stream.end_capture()


def replay_us(device: CudaDevice, launch: Enqueue, repeats: int) -> float:
    """The mean time of work that is launched so many times in a row."""
    start = device.cupy.cuda.Event()
    end = device.cupy.cuda.Event()
    launch()  # so that the clock starts on a busy GPU, not on the first launch's latency
    start.record(device.stream)
    for _ in range(repeats):
        launch()
    end.record(device.stream)
    end.synchronize()
    return float(device.cupy.cuda.get_elapsed_time(start, end)) * 1000 / repeats


@cache
def cache_bytes(device: CudaDevice) -> int:
    runtime = device.cupy.cuda.runtime
    return int(runtime.deviceGetAttribute(_L2_CACHE_SIZE, runtime.getDevice()))


@cache
def _cache_clearer(device: CudaDevice) -> Enqueue:
    """It only reads, so that it leaves nothing for the next launch to write back."""
    blocks = -(-2 * cache_bytes(device) // _BLOCK_BYTES)
    size = blocks * _BLOCK_BYTES
    memory = device.cupy.cuda.Memory(size)  # not from the pool, where it could pin a far larger block for good
    words = device.cupy.ndarray((size,), np.uint8, device.cupy.cuda.MemoryPointer(memory, 0))
    cubin = nvrtc.compiled(_CLEARING_SOURCE, device.architecture)
    kernel = device.cupy.RawModule(path=str(cubin)).get_function("kernel_clear_cache")
    clear = partial(kernel, (blocks, 1), (256,), (words,))
    clear()  # a capture may not load a module
    return clear


@cache
def _clearing_graph(device: CudaDevice, times: int) -> Any:
    return capture(device, [_cache_clearer(device)] * times)


class LaunchTimer:
    """Called with a number of repeats, it gives the microseconds that its launches take once."""

    def __init__(self, device: CudaDevice, launches: Sequence[Enqueue], cold: bool) -> None:
        self._device = device
        self._cold = cold
        self._run = [_cache_clearer(device), *launches] if cold else launches
        self._graphs: dict[int, Any] = {}

    def __call__(self, repeats: int) -> float:
        if not self._run:
            return 0
        runs = max(1, min(repeats, MAX_CAPTURED_RUNS, MAX_CAPTURED_LAUNCHES // len(self._run)))
        if runs not in self._graphs:
            self._graphs[runs] = capture(self._device, [*self._run] * runs)
        replays = repeats // runs
        total_us = self._replay_us(self._graphs[runs], replays)
        if self._cold:
            total_us -= self._replay_us(_clearing_graph(self._device, runs), replays)
        return max(total_us / runs, _RESOLUTION_US)

    def _replay_us(self, graph: Any, repeats: int) -> float:
        return replay_us(self._device, partial(graph.launch, self._device.stream), repeats)
