"""Two graphs cut at the values that they share, into one list of layers in run order."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from gkviewer.analysis.dataflow import Dataflow
from gkviewer.analysis.uses import has_effect
from gkviewer.comparison.shared_inputs import feeds_for_both
from gkviewer.debug.capture import add_reading
from gkviewer.debug.layers.parts import Part
from gkviewer.debug.layers.storage import Storage
from gkviewer.debug.node_errors import counterparts
from gkviewer.graph_diff.conversions import Conversions, lowered_precision
from gkviewer.graph_diff.match_precision import PrecisionMatch, stands_for
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.types import TensorType, TupleType, as_tensor
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.runtime.config import RunConfig
from gkviewer.runtime.failures import failing_in
from gkviewer.runtime.legalize import require_runnable
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Trace

Held = TypeVar("Held")


@dataclass(eq=False)
class Layer:
    """One value that both graphs have, with the part of each that computes it from earlier ones."""

    original: Part
    converted: Part
    storage: Storage
    original_reads: dict[int, "Layer"]
    """The earlier layers that `original` reads, by their ids in its graph."""
    converted_reads: dict[int, "Layer"]
    readers: list["Layer"] = field(default_factory=list)
    output: str = ""
    """The name of the output or written parameter that it is, if it is one."""

    @cached_property
    def sources(self) -> list["Layer"]:
        return list(dict.fromkeys([*self.original_reads.values(), *self.converted_reads.values()]))

    @cached_property
    def node(self) -> Node:
        """The node of the first graph that it is known by.

        That is not one that only picks a result of another, nor a Relu that the second graph has no need of.
        """
        result = self.original.result
        inner = {node.id: node for node in self.original.nodes}
        source = inner.get(result.inputs[0]) if result.inputs else None
        is_implied = result.op in ("ReLU", "Clip") and all(node.op != result.op for node in self.converted.nodes)
        is_nameless_part = result.op in ("TupleGetItem", "Cast") and not result.name
        is_only_result = source is not None and source.op in ("Loop", "Scan") and _has_one_result(source)
        return source if source and source.name and (is_implied or is_nameless_part or is_only_result) else result

    @property
    def name(self) -> str:
        return self.node.shown_name

    @property
    def op(self) -> str:
        """As the file has it. For one result of several, it is the operator that gives them all."""
        node = self.node
        makers = (each for each in self.original.nodes if node.op == "TupleGetItem" and each.id == node.inputs[0])
        return next(makers, node).shown_op

    @property
    def is_input(self) -> bool:
        return self.original.result.op == "Input"


class Chain:
    """The layers of two steps of a trace, with the inputs that both run on."""

    def __init__(self, trace: Trace, span: tuple[int, int], config: RunConfig) -> None:
        first = trace.graph_at(span[0])
        second = trace.graph_at(span[1])
        self.precision = lowered_precision(first, second)
        self.feeds, later_feeds = feeds_for_both(first, second, config.arrays, config.seed)
        with failing_in(first):
            self.first = self.feeds.sized(first)
            require_runnable(self.first)
        with failing_in(second):
            self.second = later_feeds.sized(second)
            require_runnable(self.second)
        self.unsized = first
        """The first graph with its arithmetic on shapes, which in `first` has become constants."""
        self.originals = Conversions(self.first)
        self.conversions = Conversions(self.second)
        self._stored = self.feeds.by_id(self.first), later_feeds.by_id(self.second)
        if trace.is_imported:
            pairs = PrecisionMatch(self.originals, self.conversions).values()
        else:
            pairs = self._pairs_by_history(counterparts(trace.steps[span[0] : span[1]]))
        self._pairs = {ours: theirs for ours, theirs in pairs.items() if self._can_cut_at(ours, theirs)}
        self._output_names = self._add_outputs(self._pairs)
        self.layers = self._cut(self._pairs, self._output_names)
        if not self.outputs:
            raise GkError("the two graphs have no output in common whose values can be compared")

    @property
    def outputs(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.output]

    def dissolve(self, layers: Iterable[Layer]) -> None:
        """Cuts the graphs again, with these layers as part of their readers."""
        for layer in layers:
            del self._pairs[layer.original.result.id]
        self.layers = self._cut(self._pairs, self._output_names)

    def run(self, compute: Callable[[Layer, Mapping[Layer, Held]], Held]) -> dict[Layer, Held]:
        """Calls `compute` for each layer, with what it gave for the earlier ones. Returns that of the outputs."""
        held: dict[Layer, Held] = {}
        for layer in self.layers:
            held[layer] = compute(layer, held)
            for source in layer.sources:
                if source.readers[-1] is layer and not source.output:
                    del held[source]
        return {layer: held[layer] for layer in self.outputs}

    def _pairs_by_history(self, replaced: Mapping[int, int | None]) -> dict[int, int]:
        """A node keeps its id through our passes, and the steps say which took another's place."""
        pairs: dict[int, int] = {}
        for node in self.second.order([self.second.output.id]):
            ours = replaced.get(node.id, node.id)
            if ours is None or ours not in self.first or ours in self.originals.fixed:
                continue
            held = node.id if ours in self.originals.converts else self._after_new_conversions(node.id)
            if stands_for(self.conversions, held, self.first[ours]):
                pairs.setdefault(ours, held)
        return pairs

    def _after_new_conversions(self, id: int) -> int:
        """Follows a value through the Casts that a pass put between it and all its readers."""
        while len(users := self.second.users(id)) == 1:
            (user,) = users
            if user not in self.conversions.converts or user in self.first:
                break
            id = user
        return id

    def _can_cut_at(self, ours: int, theirs: int) -> bool:
        """A parameter, a write and the ordering between them must stay inside the parts that need them."""
        return _is_plain_value(self.first, self.first[ours]) and _is_plain_value(self.second, self.second[theirs])

    def _add_outputs(self, pairs: dict[int, int]) -> dict[int, str]:
        """Pairs the results of the two graphs. Returns their names, by their ids in the first."""
        theirs = dict(_results(self.second))
        names: dict[int, str] = {}
        for name, id in _results(self.first):
            if name not in theirs:
                continue
            if not stands_for(self.conversions, theirs[name], self.first[id]):
                types = f"{self.first[id].type} in the first graph and {self.second[theirs[name]].type} in the second"
                raise GkError(f"{name} is {types}, so it has no error to measure; try compare or bisect")
            pairs[id] = theirs[name]
            names.setdefault(id, name)
        return names

    def _cut(self, pairs: Mapping[int, int], outputs: Mapping[int, str]) -> list[Layer]:
        needed = {node.id for node in self.first.order(outputs)}
        ours: dict[int, Layer] = {}
        theirs: dict[int, Layer] = {}
        layers = []
        for node in self.first.order():
            if node.id not in pairs or node.id not in needed:
                continue
            other = pairs[node.id]
            original = Part(self.first, self._stored[0], node.id, ours)
            converted = Part(self.second, self._stored[1], other, theirs)
            is_float = as_tensor(node.type).dtype.is_float
            scaling = self.conversions.scaling(other) if is_float else None
            layer = Layer(
                original,
                converted,
                Storage(self.second, as_tensor(converted.result.type).dtype, scaling),
                {id: ours[id] for id in original.reads},
                {id: theirs[id] for id in converted.reads},
                output=outputs.get(node.id, ""),
            )
            for source in layer.sources:
                source.readers.append(layer)
            if self._can_cut_at(node.id, other):
                ours[node.id] = layer
                theirs.setdefault(other, layer)
            layers.append(layer)
        return layers


def _has_one_result(node: Node) -> bool:
    return isinstance(node.type, TupleType) and len(node.type.items) == 1


def _is_plain_value(graph: Graph, node: Node) -> bool:
    if node.op in ("Input", "TupleGetItem"):
        writers = graph.users(node.id) if node.op == "Input" else node.inputs
        return not any(has_effect(graph, graph[id]) for id in writers)
    return operator_of(node).kind not in (Kind.SOURCE, Kind.STRUCTURAL) and not has_effect(graph, node)


def _results(graph: Graph) -> Iterator[tuple[str, int]]:
    """The graph's output tensors, and a new node for the last value of each parameter that it writes."""
    output = graph.output
    names = output.attrs.get("names") or map(str, range(len(output.inputs)))
    pending = [(f"out/{name}", id) for name, id in zip(names, output.inputs, strict=False)][::-1]
    while pending:
        name, id = pending.pop()
        node = graph[id]
        if node.op == "Depend":
            pending.append((name, node.inputs[0]))
        elif node.op == "MakeTuple":
            pending += [(f"{name}.{place}", item) for place, item in enumerate(node.inputs)][::-1]
        elif isinstance(node.type, TensorType):
            yield name, id
    for variable, versions in Dataflow(graph).versions.items():
        if graph[variable].function != MAIN or graph[versions[-1].node].function != MAIN:
            continue
        name = f"state/{graph[variable].shown_name}"
        reading = add_reading(graph, graph[variable], [versions[-1].node])
        graph.put(reading, graph[reading].changed(name=name))
        yield name, reading
