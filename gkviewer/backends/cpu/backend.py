"""The `cpu` device: generated kernels as compiled C, and routines for products, convolutions and attention."""

import platform
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from gkviewer.backends.cpu.compiler import REMEDY, CCompiler, CompilerError
from gkviewer.backends.cpu.executable import CpuExecutable
from gkviewer.backends.cpu.thread_pool import ThreadPool, thread_count
from gkviewer.codegen.c.dialect import C
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.runtime.backend import DeviceUnavailable, Executable, Progress
from gkviewer.runtime.cpu_lowering import lower_for_cpu
from gkviewer.runtime.program import (
    Program,
)
from gkviewer.runtime.program_backend import ProgramBackend
from gkviewer.support.errors import GkError
from gkviewer.support.text import count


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

    def lower(self, graph: Graph) -> Program:
        return lower_for_cpu(graph, self.thread_pool.size)

    def build(self, graph: Graph, program: Program, stored: Mapping[int, Array], progress: Progress) -> Executable:
        return CpuExecutable(self.compiler, self.thread_pool, program, stored, progress)


def _processor() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        if sys.platform == "darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        for key, _, value in (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines()):
            if key.strip() == "model name":
                return value.strip()
    return platform.processor() or platform.machine()
