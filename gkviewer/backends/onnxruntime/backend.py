"""Running and timing a step in onnxruntime, in a child process."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from gkviewer.backends.cpu.thread_pool import thread_count
from gkviewer.backends.onnxruntime import sessions
from gkviewer.backends.onnxruntime.sessions import SessionKey
from gkviewer.backends.onnxruntime.settings import NAME, Settings
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import Array, ForeignType
from gkviewer.onnx_writer.handover import Handover, hand_over_to_run
from gkviewer.onnx_writer.store import outline_of
from gkviewer.runtime.backend import Backend, DeviceUnavailable, Executable, Progress, RunValues
from gkviewer.runtime.listing import KernelListing
from gkviewer.support.child import Child, install_hint
from gkviewer.support.text import count as counted

_CHILD = Child(NAME)
"""One process has all the sessions, whatever their settings."""
_numbers = count()
_finished: list[int] = []
"""The numbers of the sessions that the child is still to be told to drop."""


class OnnxRuntimeBackend(Backend):
    """Hands each graph over as ONNX. Its own optimiser is off unless a level is chosen, so a step runs as it is."""

    def __init__(self, choices: str = "") -> None:
        settings = Settings().changed_by(choices)
        if command := install_hint(NAME):
            raise DeviceUnavailable("it is not installed", f"run: {command}")
        provider = _CHILD.call(sessions.provider_named, settings.provider)
        threads = settings.threads or thread_count()
        version, _ = _CHILD.call(sessions.providers)
        level = "its optimiser off" if settings.level == "off" else f"level {settings.level}"
        self.settings = replace(settings, provider=provider, threads=threads)
        self.name = f"{NAME}:{choices}" if choices else NAME
        self.hardware = f"version {version}, {provider} provider, {counted(threads, 'thread')}, {level}"

    def with_settings(self, choices: str) -> Backend:
        return OnnxRuntimeBackend(choices)

    def supports(self, node: Node) -> bool:
        is_fed = node.op in ("Input", "Parameter") and not node.function
        return not (is_fed and isinstance(node.type, ForeignType)) and (node.op != "Opaque" or bool(node.foreign))

    def compile(self, graph: Graph, stored: Mapping[int, Array], progress: Progress) -> Executable:
        progress(f"Handing the graph to {NAME}")
        return Session(hand_over_to_run(graph, stored), self.settings, stored, graph)

    def values_of(self, model: Path, inputs: Mapping[str, Array], names: Sequence[str]) -> dict[str, Array]:
        """Runs a file once, and gives those of its outputs `names` that are tensors of numbers."""
        return _CHILD.call(sessions.run_once, model, self.settings, inputs, names)


class Session(Executable):
    """One of the child's sessions."""

    def __init__(self, handover: Handover, settings: Settings, stored: Mapping[int, Array], graph: Graph) -> None:
        self._handover = handover
        self._key = SessionKey(next(_numbers), handover.path, settings)
        self._stored = stored
        self._ids = {node.name: node.id for node in graph if node.name and node.inputs}
        self._load()
        weakref.finalize(self, _finished.append, self._key.number)

    def _load(self) -> None:
        """It also makes the session anew if the child has crashed since."""
        feeds = {name: self._stored[id] for name, id in self._handover.inputs.items()}
        finished = [_finished.pop() for _ in range(len(_finished))]
        if self._handover.is_random:  # a new session draws the same values again
            finished.append(self._key.number)
        _CHILD.call(sessions.load, self._key, feeds, finished)

    def run(self, stored: Mapping[int, Array] | None = None) -> RunValues:
        self._stored = stored or self._stored
        self._load()
        handover = self._handover
        names = list(dict.fromkeys([*handover.outputs, *handover.state.values()]))
        values = dict(zip(names, _CHILD.call(sessions.run, self._key, names), strict=True))
        outputs: list[Array] = []
        for name in handover.outputs:
            outputs += values[name] if isinstance(values[name], list) else [values[name]]
        return RunValues(outputs, {id: values[name] for id, name in handover.state.items()})

    def time(self, repeats: int) -> float:
        return _CHILD.call(sessions.time_runs, self._key, repeats)

    def profile(self) -> list[KernelListing]:
        names = _names_of_the_nameless(self._handover.path)
        timed = (
            node._replace(name=names.get(node.name, node.name)) for node in _CHILD.call(sessions.profile, self._key)
        )
        return [
            KernelListing(
                title=node.name,
                nodes=(self._ids[node.name],) if node.name in self._ids else (),
                summary=f"{node.op}, by {NAME}'s {node.provider} provider",
                bytes_moved=node.bytes_moved,
                estimate_us=0,
                times=node.times,
                time_us=node.time_us,
            )
            for node in timed
        ]


def _names_of_the_nameless(model: Path) -> dict[str, str]:
    """The profiler calls such a node by its operator and its place, and gkviewer by its first output."""
    nodes = [node for node in outline_of(model).graph.node if node.op_type != "Constant"]
    taken = {node.name for node in nodes}
    nameless = ((place, node) for place, node in enumerate(nodes) if node.output and not node.name)
    names = {f"{node.op_type}_{place}": node.output[0] for place, node in nameless}
    return {theirs: ours for theirs, ours in names.items() if theirs not in taken}
