"""The plain interpreter as an Executable."""

from collections.abc import Mapping

from gkviewer.analysis.interpreter import Interpreter, Watch
from gkviewer.analysis.memory import peak_bytes
from gkviewer.analysis.noise import Noise
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.runtime.backend import Executable, RunValues
from gkviewer.runtime.memory import require_memory


class Interpreted(Executable):
    """Runs a static graph operator by operator, in its own precision or in float64."""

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
