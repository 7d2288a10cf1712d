"""The part of CuPy that the gpu device uses, with CuPy's rules about streams and captures."""

import ctypes
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.emulation.compiler import entry_points, runtime

GUARD_BYTES = 512
POISON = 0xFF  # NaN in every float type, so that a stray or early read shows in the results
ALIGNMENT = 256


class DeviceArray:
    def __init__(self, size):
        block = np.full(size + 2 * GUARD_BYTES + ALIGNMENT, POISON, np.uint8)
        start = GUARD_BYTES + -(block.ctypes.data + GUARD_BYTES) % ALIGNMENT
        self.content, self.guards = block[start : start + size], (block[:start], block[start + size :])
        self.data = SimpleNamespace(ptr=block.ctypes.data + start)

    def set(self, array, stream):
        assert stream.recorded is None, "a copy during a capture"
        assert (array.dtype, array.shape) == (np.uint8, self.content.shape)
        self.content[:] = array

    def get(self, stream):
        assert stream.recorded is None, "a copy during a capture"
        return self.content.copy()

    def check_guards(self):
        assert all((guard == POISON).all() for guard in self.guards), "a kernel wrote outside its buffer"


class Stream:
    current = None
    ptr = 1

    def __init__(self, non_blocking):
        self.recorded = None

    def __enter__(self):
        self.outer, Stream.current = Stream.current, self

    def __exit__(self, *error):
        Stream.current = self.outer

    def submit(self, work):
        if self.recorded is None:
            work()
        else:
            self.recorded.append(work)

    def synchronize(self):
        assert self.recorded is None, "a wait during a capture"

    def begin_capture(self):
        self.recorded = []

    def end_capture(self):
        recorded, self.recorded = self.recorded, None
        return SimpleNamespace(launch=lambda stream: [stream.submit(work) for work in recorded])


class Event:
    def record(self, stream):
        self.time = time.perf_counter()

    def synchronize(self):
        assert self.time


class RawModule:
    unbuilt = []  # noqa: RUF012

    def __init__(self, path):
        assert Path(path).read_bytes().startswith(b"\x7fELF")
        self.source, self.entry = Path(path).with_suffix(".cu").read_text(), None
        self.unbuilt.append(self)

    def get_function(self, name):
        assert f" {name}(" in self.source
        return self.launch

    def launch(self, grid, block, arrays):
        if self.entry is None:
            for module, entry in zip(self.unbuilt, entry_points([m.source for m in self.unbuilt]), strict=True):
                module.entry = entry
            self.unbuilt.clear()
        assert f"__launch_bounds__({block[0]})" in self.source
        addresses = [array.data.ptr for array in arrays]
        assert len(set(addresses)) == len(addresses), "__restrict__ arguments overlap"

        def work():
            fault = runtime().run_grid(self.entry, (ctypes.c_void_p * len(arrays))(*addresses), *grid, *block, 0)
            assert fault is None, fault
            for array in arrays:
                array.check_guards()

        Stream.current.submit(work)


class CublasLibrary:
    """The emulated library, with its products put on the stream as cuBLAS would."""

    def __init__(self):
        def gemm(*arguments):
            function = runtime().cublasGemmStridedBatchedEx
            function.argtypes = gemm.argtypes

            def work():
                assert function(*arguments) == 0

            Stream.current.submit(work)

        self.cublasGemmStridedBatchedEx = gemm

    def __getattr__(self, name):
        return getattr(runtime(), name)


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: None)


def empty(size, dtype):
    assert dtype == np.uint8
    assert Stream.current.recorded is None, "an allocation during a capture"
    return DeviceArray(size)


cuda = SimpleNamespace(
    Device=lambda: SimpleNamespace(id=0, compute_capability="90"),
    Event=Event,
    Stream=Stream,
    get_elapsed_time=lambda start, end: (end.time - start.time) * 1000,
    runtime=SimpleNamespace(getDeviceCount=lambda: 1, getDeviceProperties=lambda id: {"name": b"emulation on the CPU"}),
)
