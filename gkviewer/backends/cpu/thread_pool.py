"""The threads that run compiled kernels on the CPU."""

import ctypes
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gkviewer.backends.cpu.compiler import CCompiler
from gkviewer.support.errors import GkError

MIN_SHARED_BYTES = 2**20
"""With less to move in all, waking another thread takes about as long as the work."""
MIN_SHARE_BYTES = 2**16
"""With less, handing a share to a thread that is already awake does."""
SHARES_FOR_EACH_THREAD = 8
"""Several, so that a late or slow core simply takes fewer."""
_PROGRESS_WORDS = 18
"""The size of `Progress` in work.c."""


class Call(NamedTuple):
    """One kernel, ready to run."""

    title: str
    function: int
    arguments: int
    """The address of its buffers' addresses."""
    tasks: int
    weight: int
    """Its work, as the bytes that a copy would move in that time."""


def thread_count() -> int:
    setting = os.environ.get("GKVIEWER_THREADS")
    if not setting:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not (setting.isdecimal() and 0 < int(setting) <= 1024):
        raise GkError(f"GKVIEWER_THREADS must be a whole number from 1 to 1024, not {setting!r}")
    return int(setting)


class ThreadPool:
    """The helper threads, and the C function by which they and the caller work through a list of jobs."""

    def __init__(self, compiler: CCompiler, size: int) -> None:
        self.size = size
        self.helpers = ThreadPoolExecutor(max(size - 1, 1), "gkviewer kernels")
        self.work = compiler.library((files("gkviewer.backends.cpu") / "work.c").read_text(encoding="utf-8")).work
        self.work.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_longlong, ctypes.c_longlong, ctypes.c_void_p]
        self.work.restype = ctypes.c_longlong

    def shares_for(self, stage: Sequence[Call]) -> int:
        """How many shares it is worth cutting these calls into, which are independent."""
        most = self.size * SHARES_FOR_EACH_THREAD if self.size > 1 else 1
        weight = sum(call.weight for call in stage)
        return max(1, min(most, sum(call.tasks for call in stage), weight // MIN_SHARE_BYTES))


class CallBatch:
    """Stages of calls that run with one trip into C, as a CUDA graph is one launch. Each waits for the one before."""

    def __init__(self, thread_pool: ThreadPool, stages: Sequence[Sequence[Call]]) -> None:
        self._thread_pool = thread_pool
        self._titles: list[str] = []
        self._shares: list[tuple[int, int, int, int]] = []
        self._jobs: list[tuple[int, int, int]] = []
        counts = list(map(thread_pool.shares_for, stages))
        shared = sum(call.weight for stage, count in zip(stages, counts, strict=True) if count > 1 for call in stage)
        self._helpers = max(0, min(thread_pool.size, max(counts, default=1), 2 * shared // MIN_SHARED_BYTES) - 1)
        for is_shared, group in groupby(zip(stages, counts, strict=True), lambda each: self._helpers and each[1] > 1):
            if is_shared:
                for stage, count in group:
                    self._add_shared(stage, count)
            else:  # small stages that follow each other stay on one thread, and in its cache
                self._add_job([(call, 0, call.tasks) for stage, _ in group for call in stage], len(self._jobs))
        self._arrays = np.array(self._shares, np.uint64), np.array(self._jobs, np.int64)
        self._lists = *(array.ctypes.data for array in self._arrays), len(self._jobs)

    def _add_shared(self, stage: Sequence[Call], shares: int) -> None:
        after = len(self._jobs)
        total = sum(call.weight for call in stage)
        for call in stage:
            count = min(call.tasks, -(-shares * call.weight // total) or 1)
            for number in range(count):
                self._add_job([(call, call.tasks * number // count, call.tasks * (number + 1) // count)], after)

    def _add_job(self, parts: Sequence[tuple[Call, int, int]], after: int) -> None:
        first = len(self._shares)
        self._shares += [(call.function, call.arguments, start, end) for call, start, end in parts]
        self._titles += [call.title for call, _, _ in parts]
        self._jobs.append((first, len(self._shares), after))

    def __call__(self, repeats: int = 1) -> None:
        work = self._thread_pool.work
        arguments = *self._lists, repeats, (ctypes.c_longlong * _PROGRESS_WORDS)()
        helpers = [self._thread_pool.helpers.submit(work, *arguments) for _ in range(self._helpers)]
        try:
            fault = work(*arguments)
        finally:  # also after Ctrl+C, since they write to buffers that are then freed
            faults = [helper.result() for helper in helpers if not helper.cancel()]
        self._check(max([fault, *faults]))

    def _check(self, position: int) -> None:
        if position >= 0:
            raise GkError(
                f"the kernel {self._titles[position]} faulted on the CPU, which is worth reporting; "
                "the numpy device runs without it"
            )
