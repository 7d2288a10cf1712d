"""How far each node's value is from what the same value was at an earlier step, worked out in float64."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gkviewer.analysis.tensor_stats import TensorStats, values_of
from gkviewer.comparison.shared_inputs import feeds_for_both
from gkviewer.comparison.verdict import largest_difference
from gkviewer.debug.capture import capture_values
from gkviewer.ir.node import MAIN, Node
from gkviewer.ir.tensor import Tensor
from gkviewer.ir.types import Array, DType, TensorType
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.runtime.backend import Progress, silently
from gkviewer.runtime.config import DEFAULT_CONFIG, RunConfig
from gkviewer.runtime.error_context import error_context
from gkviewer.runtime.legalize import specialize_shapes
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Step, Trace

_ELEMENTS_AT_ONCE = 2**25
"""The values of a large graph are captured in batches of this size. Each batch runs what it needs again."""


class NodeError(NamedTuple):
    """The error of one value, against the baseline step in float64."""

    now: float
    """The largest, as a share of the largest value. For integers and booleans, the share of them that differ."""
    earlier: float
    """The same, of the earlier step's own result."""


@dataclass(frozen=True)
class NodeValues:
    """Statistics of what one node holds in a run, and of its errors."""

    type: TensorType
    values: TensorStats
    error: NodeError | None = None
    """None for a value that the earlier step does not have."""
    errors: TensorStats | None = None
    """Of each element's signed difference."""


def counterparts(steps: Iterable[Step]) -> dict[int, int | None]:
    """Maps each node that these steps put in another's place to the node, from before them all, that it stands for.

    It maps to None a node that kept its id inside a change, and so may now compute something else.
    """
    found: dict[int, int | None] = {}
    for step in steps:
        replaced = _replaced_by(step)
        found |= {new: None if old is None else found.get(old, old) for new, old in replaced.items()}
    return found


def _replaced_by(step: Step) -> dict[int, int | None]:
    """As `counterparts`, for one step. A replacement shows in the operands of the nodes that the step rewired."""
    recomputed = {id for id in step.matched if _is_recomputed(step, id)}
    replaced: dict[int, int | None] = {}
    rewired = []
    for old, new in step.edit.values():
        if new is None:
            continue
        if new.op != "Output" and (old is None or new.id in recomputed):
            replaced |= dict.fromkeys(recomputed.intersection(new.inputs))
        elif old:
            rewired.append((old, new))
    replaced |= step.copies
    for old, new in rewired:
        replaced |= {now: then for then, now in _operands(old, new) if then != now and _is_recomputed(step, now)}
    return replaced


def _operands(old: Node, new: Node) -> Iterable[tuple[int, int]]:
    """The values that a node read, each with the one that it reads now."""
    if old.op == new.op == "Depend":
        return [(old.inputs[0], new.inputs[0])]
    is_same_op = old.op == new.op != "UpdateState" and len(old.inputs) == len(new.inputs)
    return zip(old.inputs, new.inputs, strict=True) if is_same_op else ()


def _is_recomputed(step: Step, id: int) -> bool:
    """Whether the step made the node, or changed its operator, attributes or inputs."""
    old, new = step.edit.get(id, (None, None))
    return new is not None and (old is None or (old.op, old.attrs, old.inputs) != (new.op, new.attrs, new.inputs))


def relative_error(values: Array, exact: Array) -> float:
    """The largest difference as a share of the largest exact value. For integers, the share that differ."""
    if not DType.of(values.dtype).is_float:
        return float(np.count_nonzero(values != exact) / max(values.size, 1))
    values = values.astype(np.float64)
    if not np.array_equal(np.isfinite(values), np.isfinite(exact)):
        return math.inf
    difference = largest_difference(values, exact)
    scale = largest_difference(exact, np.zeros(()))
    return difference / max(scale or difference, np.finfo(float).tiny)


class ErrorAnalysis:
    """Measures the values of step `number`, node by node, against those of step `baseline`.

    With several ranks, it looks at rank 0.
    """

    def __init__(self, trace: Trace, baseline: int, number: int, config: RunConfig = DEFAULT_CONFIG) -> None:
        baseline = min(baseline, number)
        earlier = trace.graph_at(baseline)
        graph = trace.graph_at(number)
        inputs = config.arrays
        with error_context(earlier):
            self._earlier_feeds, self._feeds = feeds_for_both(earlier, graph, inputs, config.seed)
            self._earlier = specialize_shapes(earlier, self._earlier_feeds.sizes)
            self.graph = specialize_shapes(graph, self._feeds.sizes)
        self._counterparts = counterparts(trace.steps[baseline:number])

    def errors(self, progress: Progress = silently) -> dict[int, NodeError]:
        """The error of each node whose value the baseline has too, in order from the inputs to the outputs."""
        live = self.graph.order([self.graph.output.id])
        nodes = [node for node in live if operator_of(node).kind is not Kind.SOURCE and self._is_comparable(node)]
        errors: dict[int, NodeError] = {}
        for batch in _batches(nodes):
            progress(f"Looking at values: {len(errors):,} of {len(nodes):,}")
            for id, (values, earlier, exact) in self._run(batch):
                errors[id] = NodeError(relative_error(values, exact), relative_error(earlier, exact))
        return errors

    def values(self, id: int) -> NodeValues:
        if id not in self.graph or not _has_one_value(self.graph[id]):
            raise GkError("only a tensor outside functions has one value in a run")
        node = self.graph[id]
        runs = dict(self._run([node])) if self._is_comparable(node) else {}
        if not runs:
            with error_context(self.graph):
                tensor = Tensor.of(capture_values(self.graph, {"value": id}, self._feeds)["value"])
            return NodeValues(tensor.type, values_of(tensor))
        values, earlier, exact = runs[id]
        with np.errstate(all="ignore"):
            gaps = np.asarray(np.subtract(values, exact, dtype=np.float64, casting="unsafe"))
        error = NodeError(relative_error(values, exact), relative_error(earlier, exact))
        tensor = Tensor.of(values)
        return NodeValues(tensor.type, values_of(tensor), error, values_of(Tensor.of(gaps)))

    def _is_comparable(self, node: Node) -> bool:
        id = self._counterparts.get(node.id, node.id)
        other = None if id is None else self._earlier.nodes.get(id)
        return other is not None and _has_one_value(node) and _has_one_value(other)

    def _run(self, nodes: list[Node]) -> Iterator[tuple[int, tuple[Array, Array, Array]]]:
        """For each node: its value, its counterpart's, and its counterpart's in float64."""
        if not nodes:
            return
        own = {str(node.id): node.id for node in nodes}
        others = {key: self._counterparts.get(id, id) for key, id in own.items()}
        theirs = {key: id for key, id in others.items() if id is not None}
        with error_context(self.graph):
            values = capture_values(self.graph, own, self._feeds)
            earlier = capture_values(self._earlier, theirs, self._earlier_feeds)
            exact = capture_values(self._earlier, theirs, self._earlier_feeds, float64=True)
        for key, id in own.items():
            if values[key].shape == earlier[key].shape == exact[key].shape:
                yield id, (values[key], earlier[key], exact[key])


def _has_one_value(node: Node) -> bool:
    return node.function == MAIN and isinstance(node.type, TensorType)


def _batches(nodes: list[Node]) -> Iterator[list[Node]]:
    batch = list[Node]()
    elements = 0
    for node in nodes:
        batch.append(node)
        if isinstance(node.type, TensorType) and node.type.is_static:
            elements += node.type.size
        if elements > _ELEMENTS_AT_ONCE:
            yield batch
            batch = []
            elements = 0
    yield batch
