"""Running one graph, with results under the names that users know."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial

from gkviewer.analysis.interpreter import Watch
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.runtime.backend import Backend, Executable, Progress, RunValues, silently
from gkviewer.runtime.control_flow import ControlFlowExecutor, Maker
from gkviewer.runtime.failures import explaining, failing_in
from gkviewer.runtime.inputs.feeds import Feeds, require_typed
from gkviewer.runtime.interpreted import Interpreted
from gkviewer.runtime.legalize import is_implemented, is_static, live_nodes, require_runnable
from gkviewer.runtime.program import Program
from gkviewer.runtime.ranks import output_names

_log = logging.getLogger(__name__)


@dataclass
class CompiledGraph:
    """A graph that a backend has compiled, with the values that it runs on."""

    graph: Graph
    """With the sizes of `feeds`, and on all its ranks."""
    executable: Executable
    compile_seconds: float
    feeds: Feeds
    shares_executable: bool = False
    """Whether other feeds take turns in the executable, so that a run must first put these there."""

    @property
    def programs(self) -> Sequence[tuple[Program, int]]:
        """What one run launches, and how many times. Empty if the backend's kernels are its own."""
        return self.executable.programs or ()

    @cached_property
    def can_interpret(self) -> bool:
        """False if it has an operator that only its backend knows."""
        return can_interpret(self.graph)

    def with_feeds(self, feeds: Feeds) -> "CompiledGraph":
        """The same kernels on other inputs of the same shapes."""
        self.shares_executable = True
        return replace(self, feeds=feeds)

    def run(self) -> dict[str, Array]:
        stored = self.feeds.by_id(self.graph) if self.shares_executable else None
        with _explained(self.graph, self.feeds):
            return named(self.graph, self.executable.run(stored), self.feeds.ranks)

    def interpret(self, float64: bool = False, watch: Watch | None = None) -> dict[str, Array]:
        """The same run on the plain interpreter."""
        if not self.can_interpret:
            require_runnable(self.graph)  # which names the operators
        make = partial(Interpreted, float64=float64, watch=watch)
        with _explained(self.graph, self.feeds):
            values = executable_of(self.graph, self.feeds.by_id(self.graph), make).run()
        return named(self.graph, values, self.feeds.ranks)


def can_interpret(graph: Graph) -> bool:
    """Whether the interpreter has every operator that the graph's results need."""
    return all(map(is_implemented, graph)) or all(map(is_implemented, live_nodes(graph)))


def require_support(graph: Graph, backend: Backend) -> None:
    """Raises GkError if the backend cannot run the graph. Ask before making up inputs, which can take long."""
    with failing_in(graph):
        require_typed(graph)
        require_runnable(graph, supports=backend.supports)


def build(graph: Graph, feeds: Feeds, backend: Backend, progress: Progress = silently) -> CompiledGraph:
    """Gives the graph the sizes of `feeds`, and has the backend compile it."""
    start = time.perf_counter()
    onnx_file = graph.onnx_file
    with failing_in(graph):
        graph = feeds.sized(graph)
        require_runnable(graph, supports=backend.supports)
    graph.onnx_file = onnx_file  # which serves for any sizes
    with _explained(graph, feeds):
        executable = backend.compile(graph, feeds.by_id(graph), progress)
    seconds = time.perf_counter() - start
    _log.debug("compiled %d nodes for %s in %.2f s", len(graph), backend.name, seconds)
    return CompiledGraph(graph, executable, seconds, feeds)


def interpreted(graph: Graph, feeds: Feeds) -> CompiledGraph:
    """As `build` for the numpy device, without the plan of launches, which takes longer than a small run."""
    with failing_in(graph):
        graph = feeds.sized(graph)
        require_runnable(graph)
    return CompiledGraph(graph, executable_of(graph, feeds.by_id(graph), Interpreted), 0, feeds)


def _explained(graph: Graph, feeds: Feeds) -> AbstractContextManager[None]:
    return explaining(graph, feeds, lambda part: executable_of(part, feeds.by_id(part), Interpreted).run())


def executable_of(graph: Graph, stored: Mapping[int, Array], make: Maker) -> Executable:
    return make(graph, stored) if is_static(graph) else ControlFlowExecutor(graph, stored, make)


def named(graph: Graph, values: RunValues, ranks: int) -> dict[str, Array]:
    """Outputs as `out/<name or position>`, and updated parameters as `state/<name>`."""
    names = output_names(graph.output, ranks, len(values.outputs))
    results: dict[str, Array] = {}
    for position, (name, array) in enumerate(zip(names, values.outputs, strict=True)):
        results[f"out/{name}#{position}" if f"out/{name}" in results else f"out/{name}"] = array
    keys = state_keys(graph)
    return results | {keys[id]: array for id, array in sorted(values.state.items())}


def state_keys(graph: Graph) -> dict[int, str]:
    """`state/<name>` for each parameter and input. Those that share a name are told apart by id."""
    ids: dict[str, int] = {}
    for node in (*graph.of_op("Parameter"), *graph.of_op("Input")):
        key = f"state/{node.shown_name}"
        ids[f"{key}#{node.id}" if key in ids else key] = node.id
    return {id: key for key, id in ids.items()}
