"""The base of our own backends, which lower a graph to a Program of kernel launches and run that."""

from abc import abstractmethod
from collections.abc import Mapping

from gkviewer.analysis.memory import bytes_of
from gkviewer.codegen.syntax import Dialect
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import Array
from gkviewer.runtime.backend import Backend, Executable, Progress
from gkviewer.runtime.control_flow import ControlFlowExecutor
from gkviewer.runtime.interpreted import Interpreted
from gkviewer.runtime.legalize import is_implemented, is_static
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.memory import require_memory
from gkviewer.runtime.program import Program


class ProgramBackend(Backend):
    """Lowers each static part of a graph, and leaves control flow to the host. A subclass only builds programs."""

    dialect: Dialect
    beyond_cache_bytes: int
    """The size of a copy that measures its memory and not its caches."""

    def lower(self, graph: Graph) -> Program:
        """The launches of a static graph. Unless a device has its own way, they are a GPU's."""
        return lower(graph)

    @abstractmethod
    def build(self, graph: Graph, program: Program, stored: Mapping[int, Array], progress: Progress) -> Executable:
        """Compiles the kernels of `program`, which is the lowered `graph`, and allocates its buffers."""

    def supports(self, node: Node) -> bool:
        return is_implemented(node)

    def compile(self, graph: Graph, stored: Mapping[int, Array], progress: Progress) -> Executable:
        def compile_static(part: Graph, values: Mapping[int, Array]) -> Executable:
            _require_room(part)
            program = self.lower(part)
            require_memory(sum(program.sizes), "its tensors")
            only_hands_on_values = part is not graph and not program.launches
            built = Interpreted(part, values) if only_hands_on_values else self.build(part, program, values, progress)
            built.programs = [(program, 1)]
            return built

        if is_static(graph):
            return compile_static(graph, stored)
        _require_room(graph)
        executor = ControlFlowExecutor(graph, stored, compile_static)
        executor.run()  # only a run tells what it launches
        executor.programs = [(program, runs) for part, runs in executor.runs for program, _ in part.programs or ()]
        return executor


def _require_room(graph: Graph) -> None:
    """A tensor that fusion never stores still takes its time to compute, so it counts too."""
    largest = max(graph.order([graph.output.id]), key=lambda node: bytes_of(node.type))
    require_memory(bytes_of(largest.type), f"the values of {largest.shown_name}")
