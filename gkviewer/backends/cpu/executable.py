"""A program on the CPU: its buffers in host memory, and its launches as calls of compiled functions."""

import ctypes
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import groupby

import numpy as np

from gkviewer.backends.cpu.compiler import CCompiler
from gkviewer.backends.cpu.thread_pool import Call, CallBatch, ThreadPool
from gkviewer.codegen.cost import instruction_count
from gkviewer.codegen.routines.library import FLAGS, Routine, library_source
from gkviewer.codegen.source import KernelSource
from gkviewer.ir.types import Array, TensorType
from gkviewer.runtime.backend import Executable, Progress, RunValues
from gkviewer.runtime.program import (
    GemmLaunch,
    HostLaunch,
    KernelLaunch,
    Launch,
    ParallelLaunch,
    Program,
    RoutineLaunch,
    TemplateLaunch,
)
from gkviewer.runtime.timing import time_in_turn

_ALIGNMENT = 64
_INSTRUCTIONS_FOR_A_BYTE = 2
_FLOPS_FOR_A_BYTE = 4
_Action = Callable[[int], None]
"""Runs some launches as many times as it is told."""


def _kernels_of(launch: Launch) -> Iterator[tuple[KernelLaunch | TemplateLaunch, list[int]]]:
    """Its generated kernels, each with its buffers. A step that only a GPU needs has none."""
    if isinstance(launch, ParallelLaunch):
        yield from ((part, [launch.buffers[position] for position in part.buffers]) for part in launch.parts)
    elif isinstance(launch, KernelLaunch) or (isinstance(launch, TemplateLaunch) and launch.kernel.cpu):
        yield launch, launch.buffers


def sources_of(launches: Iterable[Launch]) -> Iterator[KernelSource]:
    """All the C that is generated for them."""
    for launch in launches:
        yield from (kernel.c for kernel, _ in _kernels_of(launch))
        if isinstance(launch, RoutineLaunch) and launch.epilogue:
            yield launch.epilogue.source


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


class CpuExecutable(Executable):
    """Generated kernels and routines run in C, many at a time. BLAS and the host's operators are called from Python."""

    def __init__(
        self,
        compiler: CCompiler,
        thread_pool: ThreadPool,
        program: Program,
        stored: Mapping[int, Array],
        progress: Progress,
    ) -> None:
        self._compiler = compiler
        self._thread_pool = thread_pool
        self._program = program
        launches = [*program.setup, *program.launches]
        self._functions = compiler.addresses(sources_of(launches), thread_pool.size, progress)
        borrowed = {*program.constants, *(buffer for id, buffer in program.stored.items() if id not in program.written)}
        self._buffers = [_aligned(0 if buffer in borrowed else size) for buffer, size in enumerate(program.sizes)]
        for buffer, tensor in program.constants.items():
            self._buffers[buffer] = _bytes_of(tensor.array())
        self._arguments: list[tuple[Array, list[int]]] = []
        """The addresses that each call is given, and the buffers that the last of them are to point to."""
        self._records: list[Array] = []
        self._stages = {id(launch): self._stages_of(launch) for launch in launches}
        self._actions = self._actions_for(program.launches)
        self._bind(stored)
        _timed(self._actions_for(program.setup), 1)

    def _stages_of(self, launch: Launch) -> list[list[Call]]:
        if not isinstance(launch, RoutineLaunch):
            calls = [
                Call(kernel.title, self._functions[kernel.c], self._pointers(buffers), kernel.tasks, _weight(kernel))
                for kernel, buffers in _kernels_of(launch)
            ]
            return [calls] if calls else []
        epilogue = self._functions[launch.epilogue.source] if launch.epilogue else 0
        weight = launch.bytes_moved + launch.flops // _FLOPS_FOR_A_BYTE
        stages = [[self._call_of(launch.title, launch.routine, launch.buffers, weight, epilogue)]]
        if launch.packing:
            matrices = [launch.buffers[-1], launch.buffers[1]]
            nbytes = sum(self._program.sizes[buffer] for buffer in matrices)
            stages.insert(0, [self._call_of(launch.title, launch.packing, matrices, nbytes, 0)])
        return stages

    def _call_of(self, title: str, routine: Routine, buffers: list[int], weight: int, epilogue: int) -> Call:
        function = ctypes.cast(getattr(_routines(self._compiler), routine.function), ctypes.c_void_p).value or 0
        self._records.append(np.frombuffer(routine.packed_sizes, np.int64).copy())
        return Call(
            title, function, self._pointers(buffers, self._records[-1].ctypes.data, epilogue), routine.tasks, weight
        )

    def _pointers(self, buffers: list[int], *first: int) -> int:
        """The address of an array that has `first`, and then the buffers' addresses, which `_bind` puts there."""
        array = np.array([*first, *buffers], np.uintp)
        self._arguments.append((array[len(first) :], buffers))
        return int(array.ctypes.data)

    def _bind(self, stored: Mapping[int, Array]) -> None:
        self._stored = stored
        for id, buffer in self._program.stored.items():
            if id not in self._program.written:
                self._buffers[buffer] = _bytes_of(stored[id])
        addresses = np.array([buffer.ctypes.data for buffer in self._buffers], np.uintp)
        for pointers, buffers in self._arguments:
            pointers[:] = addresses[buffers]
        self._matrices: dict[int, list[Array]] = {}

    def _actions_for(self, launches: Sequence[Launch]) -> list[_Action]:
        actions: list[_Action] = []
        for in_python, group in groupby(launches, lambda launch: isinstance(launch, GemmLaunch | HostLaunch)):
            if in_python:
                actions += map(self._python_action, group)
            elif stages := [stage for launch in group for stage in self._stages[id(launch)]]:
                actions.append(CallBatch(self._thread_pool, stages))
        return actions

    def _python_action(self, launch: Launch) -> _Action:
        if isinstance(launch, GemmLaunch):
            return partial(self._multiply, launch)
        assert isinstance(launch, HostLaunch)
        return partial(self._call_numpy, launch)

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
            if program.setup_reads_parameters:
                _timed(self._actions_for(program.setup), 1)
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
        timers = [partial(_timed, self._actions_for([launch])) for launch in self._program.launches]
        return time_in_turn(timers, self._reset)


@cache
def _routines(compiler: CCompiler) -> ctypes.CDLL:
    return compiler.library(library_source(), FLAGS)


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
