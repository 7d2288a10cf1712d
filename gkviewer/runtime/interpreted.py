"""The `numpy` device: the plain interpreter, with a clock."""

import time
from collections.abc import Mapping

import numpy as np

from gkviewer.analysis.interpreter import Interpreter, Watch
from gkviewer.analysis.memory import peak_bytes
from gkviewer.analysis.noise import Noise
from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.runtime.backend import Executable, Progress, RunValues
from gkviewer.runtime.memory import require_memory
from gkviewer.runtime.program import Program


class NumpyDevice:
    name = "numpy"
    hardware = f"NumPy {np.__version__} on the CPU"
    fuses = False
    dialect = CUDA
    beyond_cache_bytes = 0

    def build(self, graph: Graph, program: Program, stored: Mapping[int, Array], progress: Progress) -> Executable:
        return Interpreted(graph, stored)


class Interpreted:
    def __init__(
        self,
        graph: Graph,
        stored: Mapping[int, Array],
        float64: bool = False,
        noise: Noise | None = None,
        watch: Watch | None = None,
    ) -> None:
        require_memory(peak_bytes(graph, float64), "its tensors in float64" if float64 else "its tensors")
        self._interpreter = Interpreter(graph, float64, noise, watch)
        self._stored = stored

    def run(self, stored: Mapping[int, Array] | None = None) -> RunValues:
        self._stored = stored or self._stored
        return RunValues(*self._interpreter.run(self._stored))

    def time(self, repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            self._interpreter.run(self._stored)
        return (time.perf_counter() - start) * 1e6 / repeats

    def time_launches(self) -> list[float]:
        return []
