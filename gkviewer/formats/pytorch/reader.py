"""Reading a `.pt2` file: its version, its signature, and its outputs."""

import io
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

from gkviewer.analysis.bind_dims import symbols_in
from gkviewer.formats.builder import GraphBuilder
from gkviewer.formats.pytorch.advice import EXPORT_AGAIN
from gkviewer.formats.pytorch.archive import damaged, opened
from gkviewer.formats.pytorch.bodies import BodyReader
from gkviewer.formats.pytorch.emitter import Emitter
from gkviewer.formats.pytorch.nodes import NodeReader
from gkviewer.formats.pytorch.program import FileGraph, Name
from gkviewer.formats.pytorch.scope import Scope
from gkviewer.formats.pytorch.state import State
from gkviewer.formats.pytorch.stored_tensors import StoredTensors
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.support.errors import GkError

SCHEMA_MAJOR = 8
_MUTATED_NAME_FIELDS = {
    "buffer_mutation": "buffer_name",
    "parameter_mutation": "parameter_name",
    "user_input_mutation": "user_input_name",
}
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, StopIteration, RecursionError)
"""What walking the JSON raises where it is not laid out as PyTorch's schema says."""


def read_pt2(source: Path | io.BytesIO) -> Graph:
    with opened(source) as archive:
        content = archive.json(f"models/{archive.model}.json")
        try:
            _require_known_schema(content["schema_version"])
            module = content["graph_module"]
            graph = FileGraph(module["graph"])
            tensors = StoredTensors(archive)
            reading = _Reading(archive.path, graph, module["signature"], tensors, written=set())
            # Only following the views tells what is updated in place, and that must be loaded from the start.
            if written := reading.state.changed_names():
                reading = _Reading(archive.path, graph, module["signature"], tensors, written)
            return reading.finished()
        except _MALFORMED as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else "a field holds the wrong kind of value"
            raise damaged(f"its program does not follow PyTorch's schema ({cause})") from error


def _require_known_schema(version: Any) -> None:
    major = int(version["major"] if isinstance(version, Mapping) else version)
    if major != SCHEMA_MAJOR:
        advice = EXPORT_AGAIN if major < SCHEMA_MAJOR else "use a newer gkviewer, or export it with an older PyTorch"
        raise GkError(f"it follows version {major} of PyTorch's schema, and only {SCHEMA_MAJOR} can be read; {advice}")


class _Reading:
    """One pass over the program."""

    def __init__(
        self,
        path: Path | None,
        graph: FileGraph,
        signature: Mapping[str, Any],
        tensors: StoredTensors,
        written: Set[str],
    ) -> None:
        self._builder = GraphBuilder("pt2", path)
        self._nodes = NodeReader(Emitter(self._builder))
        self._bodies = BodyReader(self._nodes)
        self.state = State(self._builder, graph, tensors, written)
        inputs = self.state.declare(signature["input_specs"])
        self._scope = Scope(graph, set(symbols_in(node.type for node in inputs)), self.state.fetch)
        self._bodies.read(self._scope)
        self._results: list[tuple[str, Node]] = []
        self._read_outputs(graph.outputs, signature["output_specs"])

    def _read_outputs(self, outputs: list[Any], specs: list[Mapping[str, Any]]) -> None:
        """A functional program returns the new value of whatever it updates, and its signature says which that is."""
        memory = self._nodes.memory
        updates = []
        for position, (output, spec) in enumerate(zip(outputs, specs, strict=True)):
            ((kind, fields),) = spec.items()
            if not isinstance(output, Name | int | float):
                continue
            node = memory.read(self._bodies.value(self._scope, output))
            if kind in _MUTATED_NAME_FIELDS:
                updates.append((self.state.placeholder(fields[_MUTATED_NAME_FIELDS[kind]]), node))
            elif kind == "token":
                self._nodes.effects.append(node)
            else:
                self._results.append((output.text if isinstance(output, Name) else f"output_{position}", node))
        for name, node in updates:
            memory.write(self._scope[name], node)

    def finished(self) -> Graph:
        builder = self._builder
        names = [name for name, _ in self._results]
        results = [self.state.detached(node) for _, node in self._results]
        effects = [*self.state.write_back(), *(node for node in self._nodes.effects if not node.function)]
        if effects:
            done = builder.add("UpdateState", [builder.add("Token"), *effects])
            results[:1] = [builder.add("Depend", [results[0], done]) if results else done]
        builder.add("Output", results, {"names": names} if names else {}, name="output")
        builder.graph.file_ops = self._bodies.file_ops
        return builder.graph
