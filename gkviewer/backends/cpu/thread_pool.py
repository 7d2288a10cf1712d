"""The threads that run compiled kernels on the CPU."""

import ctypes
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from gkviewer.backends.cpu.compiler import CCompiler
from gkviewer.support.errors import GkError

MIN_SHARED_BYTES = 2**20
"""With less to move, waking another thread takes about as long as the work."""
SHARES_FOR_EACH_THREAD = 8
"""Several, so that a late or slow core simply takes fewer."""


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
    def __init__(self, compiler: CCompiler, size: int) -> None:
        self.size = size
        self.helpers = ThreadPoolExecutor(max(size - 1, 1), "gkviewer kernels")
        self.work = compiler.library((files("gkviewer.backends.cpu") / "work.c").read_text(encoding="utf-8")).work
        self.work.argtypes = [ctypes.c_void_p, ctypes.c_longlong, ctypes.c_longlong, ctypes.c_void_p]
        self.work.restype = ctypes.c_longlong

    def helpers_for(self, calls: Sequence[Call]) -> int:
        """How many other threads these calls, which are independent, can keep busy."""
        weight = sum(call.weight for call in calls)
        tasks = sum(call.tasks for call in calls)
        return max(0, min(self.size, tasks, 2 * weight // MIN_SHARED_BYTES) - 1)


class CallBatch:
    """Calls that run with one trip into C: in order on this thread or, if they have helpers, in any order."""

    def __init__(self, thread_pool: ThreadPool, calls: Sequence[Call], helpers: int = 0) -> None:
        self._thread_pool = thread_pool
        self._helpers = helpers
        self._titles: list[str] = []
        shares = list[tuple[int, ...]]()
        total = sum(call.weight for call in calls)
        for call in calls:
            count = min(call.tasks, 1 + (helpers + 1) * SHARES_FOR_EACH_THREAD * call.weight // total) if helpers else 1
            ends = [call.tasks * number // count for number in range(count + 1)]
            shares += [(call.function, call.arguments, ends[n], ends[n + 1]) for n in range(count)]
            self._titles += [call.title] * count
        self._shares = np.array(shares, np.uint64)
        self._list = self._shares.ctypes.data, len(shares)

    def __call__(self, repeats: int = 1) -> None:
        work = self._thread_pool.work
        if not self._helpers:
            self._check(work(*self._list, repeats, ctypes.byref(ctypes.c_longlong())))
            return
        for _ in range(repeats):
            arguments = *self._list, 1, ctypes.byref(ctypes.c_longlong())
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
