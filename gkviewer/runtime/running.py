"""Running one graph, with results under the names that users know."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gkviewer.errors import GkError
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array, TupleType
from gkviewer.ops.dataflow import leaf_types
from gkviewer.runtime.device import Device, Executable, Progress, Values, silently
from gkviewer.runtime.feeds import Feeds
from gkviewer.runtime.lowering import lower
from gkviewer.runtime.memory import require_memory
from gkviewer.runtime.program import Program


@dataclass
class Built:
    graph: Graph
    program: Program
    executable: Executable
    compile_seconds: float

    def run(self) -> dict[str, Array]:
        return named(self.graph, self.executable.run())


def build(graph: Graph, feeds: Feeds, device: Device, progress: Progress = silently) -> Built:
    start = time.perf_counter()
    graph = feeds.sized(graph)
    program = lower(graph)
    require_memory(sum(program.sizes), "its tensors")
    executable = device.build(graph, program, feeds.by_id(graph), progress)
    return Built(graph, program, executable, time.perf_counter() - start)


def named(graph: Graph, values: Values) -> dict[str, Array]:
    """Outputs as `out/<name or position>`, and updated parameters as `state/<name>`."""
    output = graph.output
    names = [str(position) for position in range(len(values.outputs))]
    if output.attrs.get("names") is not None:
        assert isinstance(output.type, TupleType)
        names = [
            f"{name}.{position}" if isinstance(type_, TupleType) else name
            for name, type_ in zip(output.attrs["names"], output.type.items, strict=True)
            for position in range(len(leaf_types(type_)))
        ]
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
def blaming(graph: Graph) -> Iterator[None]:
    """Makes a failure of the block name the graph's file."""
    try:
        yield
    except MemoryError:
        raise GkError(f"{graph.path or 'the graph'}: this machine has too little memory to run it") from None
    except GkError as error:
        raise GkError(f"{graph.path or 'the graph'}: {error}") from error
