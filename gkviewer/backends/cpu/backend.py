"""The `cpu` device: the GPU's launches as compiled C, and matmuls through NumPy's BLAS."""

import math
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from gkviewer.backends.cpu.compiler import REMEDY, CCompiler, CompilerError
from gkviewer.backends.cpu.thread_pool import Call, CallBatch, ThreadPool, thread_count
from gkviewer.codegen.c.dialect import C
from gkviewer.codegen.cost import instruction_count
from gkviewer.codegen.plan import copy_plan
from gkviewer.codegen.schedule import choose_schedule
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array, DType, TensorType
from gkviewer.runtime.backend import DeviceUnavailable, Executable, Progress, RunValues
from gkviewer.runtime.memory import require_memory
from gkviewer.runtime.program import (
    GemmLaunch,
    GeneratedLaunch,
    HostLaunch,
    KernelLaunch,
    Launch,
    ParallelLaunch,
    Program,
    TemplateLaunch,
)
from gkviewer.runtime.program_backend import ProgramBackend
from gkviewer.runtime.timing import time_in_turn
from gkviewer.support.errors import GkError
from gkviewer.support.text import count

_ALIGNMENT = 64
_INSTRUCTIONS_FOR_A_BYTE = 2
_Action = Callable[[int], None]
"""Runs some launches as many times as it is told."""


class CpuBackend(ProgramBackend):
    """Compiles each kernel with the system's C compiler, and shares its rows among a pool of threads."""

    name = "cpu"
    dialect = C
    beyond_cache_bytes = 2**27

    def __init__(self) -> None:
        threads = thread_count()
        try:
            self.compiler = CCompiler()
            self.thread_pool = ThreadPool(self.compiler, threads)
        except DeviceUnavailable:
            raise
        except CompilerError as error:
            raise DeviceUnavailable(str(error), REMEDY) from error
        except GkError as error:
            raise DeviceUnavailable(str(error)) from error
        self.hardware = f"{_processor()}, {count(threads, 'thread')}"

    def build(self, graph: Graph, program: Program, stored: Mapping[int, Array], progress: Progress) -> Executable:
        return _CpuExecutable(self, program, stored, progress)


def _processor() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        if sys.platform == "darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        for key, _, value in (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines()):
            if key.strip() == "model name":
                return value.strip()
    return platform.processor() or platform.machine()


def _in_f32(gemm: GemmLaunch, scratch: int) -> list[Launch]:
    """BLAS has no 16-bit floats. `scratch` is the first of three buffers for the widened matrices."""
    a, b, c = gemm.buffers
    wide_a, wide_b, wide_c = range(scratch, scratch + 3)
    shape_a, shape_b, shape_c = gemm.shapes

    def conversion(source: int, target: int, shape: tuple[int, ...], from_: DType, to: DType) -> Launch:
        (schedule,) = choose_schedule(copy_plan(from_, math.prod(shape), to))
        return KernelLaunch(gemm.title, gemm.nodes, [source, target], schedule)

    return [
        conversion(a, wide_a, shape_a, gemm.dtype, DType.F32),
        conversion(b, wide_b, shape_b, gemm.dtype, DType.F32),
        replace(gemm, dtype=DType.F32, buffers=[wide_a, wide_b, wide_c]),
        conversion(wide_c, c, shape_c, DType.F32, gemm.dtype),
    ]


def _for_the_cpu(program: Program) -> tuple[list[list[Launch]], list[int]]:
    """For each of the program's launches, those that stand for it here; and the buffers' sizes, with scratch ones."""
    scratch_sizes = [0, 0, 0]
    launches: list[list[Launch]] = []
    for launch in program.launches:
        if isinstance(launch, GemmLaunch) and launch.dtype.itemsize == 2:
            launches.append(_in_f32(launch, scratch=len(program.sizes)))
            needed = (math.prod(shape) * DType.F32.itemsize for shape in launch.shapes)
            scratch_sizes = list(map(max, scratch_sizes, needed))
        elif isinstance(launch, TemplateLaunch) and launch.kernel.cpu is None:
            launches.append([])
        else:
            launches.append([launch])
    return launches, [*program.sizes, *scratch_sizes]


def _kernels_of(launch: Launch) -> Iterator[tuple[KernelLaunch | TemplateLaunch, list[int]]]:
    if isinstance(launch, ParallelLaunch):
        yield from ((part, [launch.buffers[position] for position in part.buffers]) for part in launch.parts)
    elif isinstance(launch, KernelLaunch | TemplateLaunch):
        yield launch, launch.buffers


def _weight(kernel: KernelLaunch | TemplateLaunch) -> int:
    arithmetic = instruction_count(kernel.schedule) if isinstance(kernel, KernelLaunch) else 0
    return kernel.bytes_moved + int(arithmetic) // _INSTRUCTIONS_FOR_A_BYTE


def _aligned(size: int) -> Array:
    block = np.empty(size + _ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % _ALIGNMENT :][:size]


def _bytes_of(array: Array) -> Array:
    """Its own memory, where that is contiguous and aligned, so that weights are not copied."""
    content: Array = np.require(array, requirements=["C", "A"]).reshape(-1).view(np.uint8)
    return content


class _CpuExecutable(Executable):
    """A program's buffers in host memory, and its launches as calls of compiled functions."""

    def __init__(self, device: CpuBackend, program: Program, stored: Mapping[int, Array], progress: Progress) -> None:
        self._thread_pool = device.thread_pool
        self._program = program
        self._launches, sizes = _for_the_cpu(program)
        require_memory(sum(sizes), "its tensors")
        kernels = [each for group in self._launches for launch in group for each in _kernels_of(launch)]
        functions = device.compiler.addresses((kernel.c for kernel, _ in kernels), device.thread_pool.size, progress)
        borrowed = {*program.constants, *(buffer for id, buffer in program.stored.items() if id not in program.written)}
        self._buffers = [_aligned(0 if buffer in borrowed else size) for buffer, size in enumerate(sizes)]
        for buffer, tensor in program.constants.items():
            self._buffers[buffer] = _bytes_of(tensor.array())
        self._slots = np.array([buffer for _, buffers in kernels for buffer in buffers], np.intp)
        self._arguments = np.zeros(len(self._slots), np.uintp)
        self._calls: dict[int, Call] = {}
        arguments = self._arguments.ctypes.data
        for kernel, buffers in kernels:
            self._calls[id(kernel)] = Call(kernel.title, functions[kernel.c], arguments, kernel.tasks, _weight(kernel))
            arguments += len(buffers) * self._arguments.itemsize
        self._actions = self._actions_for([launch for group in self._launches for launch in group])
        self._bind(stored)

    def _bind(self, stored: Mapping[int, Array]) -> None:
        self._stored = stored
        for id, buffer in self._program.stored.items():
            if id not in self._program.written:
                self._buffers[buffer] = _bytes_of(stored[id])
        self._arguments[:] = np.array([buffer.ctypes.data for buffer in self._buffers], np.uintp)[self._slots]
        self._matrices: dict[int, list[Array]] = {}

    def _actions_for(self, launches: list[Launch]) -> list[_Action]:
        """Small kernels that follow each other are one action, as a CUDA graph is one launch."""

        def calls_of(launch: Launch) -> list[Call]:
            return [self._calls[id(kernel)] for kernel, _ in _kernels_of(launch)]

        def is_small(launch: Launch) -> bool:
            return isinstance(launch, GeneratedLaunch) and not self._thread_pool.helpers_for(calls_of(launch))

        actions: list[_Action] = []
        for small, group in groupby(launches, is_small):
            if small:
                actions.append(CallBatch(self._thread_pool, [call for launch in group for call in calls_of(launch)]))
                continue
            for launch in group:
                if isinstance(launch, GemmLaunch):
                    actions.append(partial(self._multiply, launch))
                elif isinstance(launch, HostLaunch):
                    actions.append(partial(self._call_numpy, launch))
                else:
                    calls = calls_of(launch)
                    actions.append(CallBatch(self._thread_pool, calls, self._thread_pool.helpers_for(calls)))
        return actions

    def _multiply(self, gemm: GemmLaunch, repeats: int) -> None:
        if id(gemm) not in self._matrices:
            a, b, c = (
                self._view(buffer, TensorType(gemm.dtype, shape))
                for buffer, shape in zip(gemm.buffers, gemm.shapes, strict=True)
            )
            self._matrices[id(gemm)] = [a.mT if gemm.transpose_a else a, b.mT if gemm.transpose_b else b, c]
        for _ in range(repeats):
            np.matmul(*self._matrices[id(gemm)])

    def _call_numpy(self, launch: HostLaunch, repeats: int) -> None:
        for _ in range(repeats):
            self._view(launch.buffers[-1], launch.result)[...] = launch.compute(self._view)

    def _view(self, buffer: int, type_: TensorType) -> Array:
        return self._buffers[buffer][: type_.nbytes].view(type_.dtype.numpy).reshape(type_.dims)

    def _reset(self) -> None:
        for id, type_ in self._program.written.items():
            self._view(self._program.stored[id], type_)[...] = self._stored[id]

    def run(self, stored: Mapping[int, Array] | None = None) -> RunValues:
        program = self._program
        if stored:
            self._bind(stored)
        self._reset()
        _timed(self._actions, 1)
        outputs = [self._view(buffer, type_).copy() for buffer, type_ in program.outputs]
        return RunValues(outputs, {id: self._view(program.stored[id], t).copy() for id, t in program.written.items()})

    def time(self, repeats: int) -> float:
        self._reset()
        if repeats > 1:  # so that the first run finds the caches as the others do
            _timed(self._actions, 1)
        return _timed(self._actions, repeats)

    def time_launches(self) -> list[float]:
        return time_in_turn([partial(_timed, self._actions_for(group)) for group in self._launches], self._reset)


def _timed(actions: list[_Action], repeats: int) -> float:
    if not actions:
        return 0
    with np.errstate(all="ignore"):
        start = time.perf_counter()
        if len(actions) == 1:
            actions[0](repeats)
        else:
            for _ in range(repeats):
                for action in actions:
                    action(1)
        return (time.perf_counter() - start) * 1e6 / repeats
