"""The `numpy` device: the plain interpreter, which is always there and is the others' oracle."""

from collections.abc import Mapping

import numpy as np

from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.runtime.backend import Executable, Progress
from gkviewer.runtime.interpreted import Interpreted
from gkviewer.runtime.program import Program
from gkviewer.runtime.program_backend import ProgramBackend


class NumpyBackend(ProgramBackend):
    """Runs each operator by itself. The program is made only to count and show what a GPU would launch."""

    name = "numpy"
    hardware = f"NumPy {np.__version__} on the CPU"
    fuses = False
    dialect = CUDA
    beyond_cache_bytes = 0

    def build(self, graph: Graph, program: Program, stored: Mapping[int, Array], progress: Progress) -> Executable:
        return Interpreted(graph, stored)
