"""The `emulated` device of the tests, which runs a program's CUDA launches on the CPU and checks how they use memory.

It tests the kernels and their launch plan. How the `gpu` device drives CuPy is tested in `tests.simulated_cuda`.
"""

import ctypes
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np

from gkviewer.backends.cuda import nvrtc
from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.ir.types import TensorType
from gkviewer.runtime.backend import Executable, RunValues
from gkviewer.runtime.program import GemmLaunch, GeneratedLaunch, HostLaunch
from gkviewer.runtime.program_backend import ProgramBackend
from tests.emulation.compiler import entry_points, runtime

ARCHITECTURE = "sm_90"
ALIGNMENT = 256
GUARD_BYTES = 512
POISON = 0xFF  # NaN in every float type, so that a stray or early read shows in the results


class Buffer:
    """Memory that is aligned as a GPU's is, starts as poison, and has a guard of poison on each side."""

    def __init__(self, size):
        block = np.full(size + 2 * GUARD_BYTES + ALIGNMENT, POISON, np.uint8)
        start = GUARD_BYTES + -(block.ctypes.data + GUARD_BYTES) % ALIGNMENT
        self.address = block.ctypes.data + start
        self._content = block[start : start + size]
        self._guards = [block[:start], block[start + size :]]

    def view(self, type_):
        return self._content[: type_.nbytes].view(type_.dtype.numpy).reshape(type_.dims)

    def fill(self, array):
        content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        self._content[: content.size] = content

    def has_whole_guards(self):
        return all((guard == POISON).all() for guard in self._guards)


class EmulatedBackend(ProgramBackend):
    name = "emulated"
    hardware = "emulation on the CPU"
    dialect = CUDA
    beyond_cache_bytes = 2**16

    def __init__(self):
        self._entry_points = {}

    def build(self, graph, program, stored, progress):
        launches = [*program.setup, *program.launches]
        sources = (launch.cuda for launch in launches if isinstance(launch, GeneratedLaunch))
        missing = [source for source in dict.fromkeys(sources) if source not in self._entry_points]
        if missing:
            texts = [source.text for source in missing]
            with ThreadPoolExecutor(os.cpu_count()) as compilers:
                cubins = list(compilers.map(partial(nvrtc.compiled, architecture=ARCHITECTURE), texts))
            for source, cubin in zip(missing, cubins, strict=True):
                assert f"\0.text.{source.name}\0".encode() in cubin.read_bytes(), f"{source.name} is not in its cubin"
            self._entry_points.update(zip(missing, entry_points(texts), strict=True))
        return EmulatedExecutable(program, stored, self._entry_points)


class EmulatedExecutable(Executable):
    def __init__(self, program, stored, entry_points):
        self._program = program
        self._stored = stored
        self._entry_points = entry_points
        self._buffers = [Buffer(size) for size in program.sizes]
        for buffer, tensor in program.constants.items():
            self._buffers[buffer].fill(tensor.array())
        self._reset(program.stored)
        self._set_up()
        # The gpu device runs once as it builds, so a kernel must not count on what its buffers start with.
        self._launch_all()

    def run(self, stored=None):
        program = self._program
        self._stored = stored or self._stored
        self._reset(program.stored if stored else program.written)
        if stored and program.setup_reads_parameters:
            self._set_up()
        self._launch_all()
        outputs = [self._buffers[buffer].view(type_).copy() for buffer, type_ in program.outputs]
        state = {id: self._buffers[program.stored[id]].view(type_).copy() for id, type_ in program.written.items()}
        return RunValues(outputs, state)

    def time(self, repeats):
        """From one run, since the time of an emulation means nothing."""
        self._reset(self._program.written)
        return _microseconds(self._launch_all)

    def time_launches(self):
        self._reset(self._program.written)
        return [_microseconds(partial(self._launch, launch)) for launch in self._program.launches]

    def _reset(self, ids):
        for id in ids:
            self._buffers[self._program.stored[id]].fill(self._stored[id])

    def _set_up(self):
        for launch in self._program.setup:
            self._launch(launch)

    def _launch_all(self):
        for launch in self._program.launches:
            self._launch(launch)

    def _launch(self, launch):
        buffers = [self._buffers[buffer] for buffer in launch.buffers]
        if isinstance(launch, GemmLaunch):
            _multiply(launch, buffers)
            return
        if isinstance(launch, HostLaunch):
            buffers[-1].fill(launch.compute(lambda buffer, type_: self._buffers[buffer].view(type_)))
            return
        assert f"__launch_bounds__({launch.threads})" in launch.cuda.text
        addresses = [buffer.address for buffer in buffers]
        assert len(set(addresses)) == len(addresses), f"the __restrict__ arguments of {launch.title} overlap"
        arguments = (ctypes.c_void_p * len(addresses))(*addresses)
        fault = runtime().run_grid(self._entry_points[launch.cuda], arguments, *launch.grid, launch.threads, 0)
        assert fault is None, f"{launch.title}: {fault.decode()}"
        assert all(buffer.has_whole_guards() for buffer in buffers), f"{launch.title} wrote outside its buffer"


def _multiply(product, buffers):
    assert buffers[2] not in buffers[:2], f"{product.title} writes over its own input"
    a, b, c = (
        buffer.view(TensorType(product.dtype, shape)) for buffer, shape in zip(buffers, product.shapes, strict=True)
    )
    # cuBLAS goes by the strides, where NumPy goes by the shapes.
    assert product.stride_a in (0, product.m * product.k)
    assert product.stride_b in (0, product.k * product.n)
    left = a.mT if product.transpose_a else a
    right = b.mT if product.transpose_b else b
    with np.errstate(all="ignore"):
        c[...] = left.astype(np.float64) @ right.astype(np.float64)


def _microseconds(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1e6


@cache
def emulated_gpu():
    """The one device of this process, so that a kernel is built once."""
    return EmulatedBackend()
