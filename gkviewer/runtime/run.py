"""Running one graph, with results under the names that users know."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial

from gkviewer.analysis.interpreter import Watch
from gkviewer.analysis.memory import bytes_of
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.rewrite.match_result import LocatedError
from gkviewer.runtime.backend import Device, Executable, Progress, RunValues, silently
from gkviewer.runtime.control_flow import ControlFlowExecutor, Maker
from gkviewer.runtime.failures import explaining, failing_in
from gkviewer.runtime.inputs.feeds import Feeds
from gkviewer.runtime.interpreted import Interpreted
from gkviewer.runtime.legalize import is_static, require_runnable
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.memory import require_memory
from gkviewer.runtime.program import Program
from gkviewer.runtime.ranks import output_names
from gkviewer.support.errors import GkError


@dataclass
class CompiledGraph:
    graph: Graph
    executable: Executable
    programs: list[tuple[Program, int]]
    """What one run launches, and how many times."""
    compile_seconds: float
    feeds: Feeds

    def run(self) -> dict[str, Array]:
        with _explained(self.graph, self.feeds):
            return named(self.graph, self.executable.run(), self.feeds.ranks)

    def interpret(self, float64: bool = False, watch: Watch | None = None) -> dict[str, Array]:
        """The same run on the plain interpreter."""
        make = partial(Interpreted, float64=float64, watch=watch)
        with _explained(self.graph, self.feeds):
            values = executable_of(self.graph, self.feeds.by_id(self.graph), make).run()
        return named(self.graph, values, self.feeds.ranks)


def build(graph: Graph, feeds: Feeds, device: Device, progress: Progress = silently) -> CompiledGraph:
    start = time.perf_counter()
    programs = dict[Executable, Program]()

    def make(part: Graph, stored: Mapping[int, Array]) -> Executable:
        if part is not graph:
            _require_room(part)
        program = lower(part)
        require_memory(sum(program.sizes), "its tensors")
        structural_only = part is not graph and not program.launches
        made = Interpreted(part, stored) if structural_only else device.build(part, program, stored, progress)
        programs[made] = program
        return made

    with failing_in(graph):
        graph = feeds.sized(graph)
        require_runnable(graph)
        _require_room(graph)
        executable = executable_of(graph, feeds.by_id(graph), make)
    runs = [(executable, 1)]
    if isinstance(executable, ControlFlowExecutor):
        with _explained(graph, feeds):
            executable.run()  # only a run tells what it launches
        runs = executable.runs
    return CompiledGraph(
        graph, executable, [(programs[part], times) for part, times in runs], time.perf_counter() - start, feeds
    )


def interpreted(graph: Graph, feeds: Feeds) -> CompiledGraph:
    """As `build` for the numpy device, without the plan of launches, which takes longer than a small run."""
    with failing_in(graph):
        graph = feeds.sized(graph)
        require_runnable(graph)
    return CompiledGraph(graph, executable_of(graph, feeds.by_id(graph), Interpreted), [], 0, feeds)


def _explained(graph: Graph, feeds: Feeds) -> AbstractContextManager[None]:
    return explaining(graph, feeds, lambda part: executable_of(part, feeds.by_id(part), Interpreted).run())


def _require_room(graph: Graph) -> None:
    """A tensor that fusion never stores still takes its time to compute, so it counts too."""
    largest = max(graph.order([graph.output.id]), key=lambda node: bytes_of(node.type))
    require_memory(bytes_of(largest.type), f"the values of {largest.shown_name}")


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


@contextmanager
def error_context(graph: Graph) -> Iterator[None]:
    """Makes a failure of the block name the graph's file, or that of the other graph which failed in it."""
    try:
        yield
    except MemoryError:
        raise GkError(f"{graph.path or 'the graph'}: this machine has too little memory to run it") from None
    except LocatedError:
        raise
    except GkError as error:
        raise GkError(f"{error.graph_path or graph.path or 'the graph'}: {error}") from error
