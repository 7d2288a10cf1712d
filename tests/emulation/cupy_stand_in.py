"""The part of CuPy that the gpu device and exported files use, with CuPy's rules about streams and captures."""

import ctypes
import math
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from tests.emulation import nvrtc_stand_in
from tests.emulation.compiler import entry_points, runtime

GUARD_BYTES = 512
POISON = 0xFF  # NaN in every float type, so that a stray or early read shows in the results
ALIGNMENT = 256


class MemoryPointer:
    def __init__(self, size):
        block = np.full(size + 2 * GUARD_BYTES + ALIGNMENT, POISON, np.uint8)
        start = GUARD_BYTES + -(block.ctypes.data + GUARD_BYTES) % ALIGNMENT
        self.content, self.guards = block[start : start + size], (block[:start], block[start + size :])
        self.ptr = block.ctypes.data + start


class DeviceArray:
    def __init__(self, shape, dtype, memptr):
        self.data = memptr
        self.content = memptr.content[: math.prod(shape) * np.dtype(dtype).itemsize].view(dtype).reshape(shape)

    def set(self, array, stream=None):
        assert (stream or get_current_stream()).recorded is None, "a copy during a capture"
        assert isinstance(array, np.ndarray)
        assert (array.dtype, array.shape) == (self.content.dtype, self.content.shape)
        self.content[...] = array

    def get(self, stream=None):
        assert (stream or get_current_stream()).recorded is None, "a copy during a capture"
        return self.content.copy()

    def check_guards(self):
        assert all((guard == POISON).all() for guard in self.data.guards), "a kernel wrote outside its buffer"


ndarray = DeviceArray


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


NULL_STREAM = Stream(non_blocking=False)


def get_current_stream():
    return Stream.current or NULL_STREAM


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

        self.stream().submit(work)

    def stream(self):
        assert Stream.current, "the gpu device launched a kernel outside its own stream"
        return Stream.current


class Module(RawModule):
    def __init__(self):
        self.source = self.entry = None

    def load(self, cubin):
        self.source = nvrtc_stand_in.SOURCES[cubin]
        self.unbuilt.append(self)

    def stream(self):
        return get_current_stream()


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


class Cublas:
    """CuPy's own binding, which takes addresses as integers and refuses to be captured."""

    def __init__(self):
        self.math_modes = {}

    def create(self):
        handle = ctypes.c_void_p()
        assert runtime().cublasCreate_v2(ctypes.byref(handle)) == 0
        return handle.value

    def destroy(self, handle):
        assert handle

    def setMathMode(self, handle, mode):
        self.math_modes[handle] = mode

    def gemmStridedBatchedEx(self, *arguments):
        if get_current_stream().recorded is not None:
            raise NotImplementedError("calling cuBLAS API during stream capture is currently unsupported")
        kinds = {"p": ctypes.c_void_p, "i": ctypes.c_int, "l": ctypes.c_longlong}
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, *(kinds[kind] for kind in "piiiiip" + "piil" * 2 + "ppiiliii"))
        assert prototype(("cublasGemmStridedBatchedEx", runtime()))(*arguments) == 0


def get_default_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: None)


def empty(size, dtype):
    assert dtype == np.uint8
    assert get_current_stream().recorded is None, "an allocation during a capture"
    return DeviceArray((size,), dtype, MemoryPointer(size))


cuda = SimpleNamespace(
    Device=lambda: SimpleNamespace(id=0, compute_capability="90"),
    Event=Event,
    Module=Module,
    Stream=Stream,
    cublas=Cublas(),
    nvrtc=nvrtc_stand_in,
    get_cuda_path=nvrtc_stand_in.cuda_path,
    get_current_stream=get_current_stream,
    get_elapsed_time=lambda start, end: (end.time - start.time) * 1000,
    runtime=SimpleNamespace(getDeviceCount=lambda: 1, getDeviceProperties=lambda id: {"name": b"emulation on the CPU"}),
)
