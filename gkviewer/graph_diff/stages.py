"""Converting a model to another precision a layer at a time, so that the graph runs after every step.

In between, a converted value reaches the layers that are still to come through a Cast or a dequantiser of our own.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from gkviewer.analysis.counts import is_counted
from gkviewer.analysis.verify import verify
from gkviewer.graph_diff.conversions import WITH_WEIGHTS, Conversions, Precision, holds_floats
from gkviewer.graph_diff.describe_hunk import CONVERT, HunkDescription
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Edit, Node
from gkviewer.ir.types import TensorType, as_tensor
from gkviewer.ops.elementwise import Cast
from gkviewer.support.text import dtype_text, one_line

_MOST_STAGES = 300
_MOST_KINDS = 6


class Stage(NamedTuple):
    """One step of a conversion."""

    description: HunkDescription
    matched: list[int]
    edit: Edit


class Stages:
    """The steps from graph `old` to its converted form `new`, which has the same ids for the same operators."""

    def __init__(
        self, old: Graph, new: Graph, values: Mapping[int, int], precision: Precision, new_id: Callable[[], int]
    ) -> None:
        """`values` gives, for a tensor of `old`, the node of `new` that holds it."""
        self._old = old
        self._new = new
        self._values = values
        self._precision = precision
        self._new_id = new_id
        self._conversions = Conversions(new)
        self._needs_verifying = bool(old.tokens) or len(old.body(MAIN)) < len(old)
        self._converted: dict[int, Node] = {}
        """The nodes of `new` that are in the graph by now."""
        self._done: set[int] = set()
        """The values of `old` that those stand for."""
        self._bridges: dict[int, Node] = {}

    def __iter__(self) -> Iterator[Stage]:
        current = self._old.nodes
        waiting: list[Node] = []
        layers = self._layers()
        for layer in layers:
            waiting += layer
            values = [node.id for node in layer if node.id in self._values]
            if not values and layer is not layers[-1]:
                continue
            self._convert(values)
            following = self._new.nodes if layer is layers[-1] else self._partly_converted()
            if following is not None and (edit := _edit_between(current, following)):
                matched = [node.id for node in waiting if node.id in edit]
                yield Stage(self._description(waiting), matched, edit)
                current = following
            if following is not None:
                waiting = []

    def _layers(self) -> list[list[Node]]:
        """The nodes in run order, cut where a new scope begins or, with no scopes, before each weight."""
        fixed = Conversions(self._old).fixed
        nodes = [node for node in self._old.order() if node.function == MAIN and node.id not in fixed]
        has_scopes = len({node.scope for node in nodes} - {""}) > 1
        least = len(nodes) // _MOST_STAGES + 1
        layers: list[list[Node]] = [[]]
        scope = ""
        for node in nodes:
            if is_counted(node) and holds_floats(node):
                begins_one = node.scope not in ("", scope) if has_scopes else node.op in WITH_WEIGHTS
                if begins_one and sum(map(is_counted, layers[-1])) >= least:
                    layers.append([])
                scope = node.scope or scope
            layers[-1].append(node)
        return layers

    def _convert(self, values: list[int]) -> None:
        self._done.update(values)
        pending = [self._values[id] for id in values]
        while pending:
            node = self._new[pending.pop()]
            if node.id not in self._converted:
                self._converted[node.id] = node
                pending += _needs(self._new, node)

    def _partly_converted(self) -> dict[int, Node] | None:
        """The nodes so far converted, and the rest of `old` after them. None if the graph cannot be cut here."""
        old = self._old
        nodes = dict(self._converted)
        pending = [node.id for op in ("Output", "Input", "Parameter") for node in old.of_op(op)]
        while pending:
            node = old[pending.pop()]
            if node.id in nodes:
                continue
            if any(self._is_lost(id) for id in node.inputs):
                return None
            inputs = tuple(self._read(id, nodes) for id in node.inputs)
            nodes[node.id] = node if inputs == node.inputs else node.changed(inputs=inputs)
            pending += [id for id in _needs(old, node) if id not in self._done]
        if not self._needs_verifying:
            return nodes
        return None if verify(Graph(nodes.values(), old.format)) else nodes

    def _is_lost(self, id: int) -> bool:
        """Whether a node of `old` has given way to one that does not hold its value."""
        if id in self._done or id not in self._converted:
            return False
        return (self._old[id].op, self._old[id].type) != (self._new[id].op, self._new[id].type)

    def _read(self, id: int, nodes: dict[int, Node]) -> int:
        """The node that an operator of `old` now reads in place of this one. It is added to `nodes`."""
        if id not in self._done:
            return id
        held = self._new[self._values[id]]
        if as_tensor(held.type).dtype is as_tensor(self._old[id].type).dtype:
            return held.id
        if id not in self._bridges:
            self._bridges[id] = self._bridge(held, self._old[id])
        bridge = nodes[self._bridges[id].id] = self._bridges[id]
        nodes.update({source: self._new[source] for source in bridge.inputs})
        return bridge.id

    def _bridge(self, held: Node, original: Node) -> Node:
        to = as_tensor(original.type).dtype
        type_ = TensorType(to, as_tensor(held.type).shape)
        scaling = None if holds_floats(held) else self._conversions.scaling(held.id)
        if scaling is None:
            return Node(self._new_id(), "Cast", (held.id,), type_, Cast.complete({"to": to}), scope=original.scope)
        attrs = {"to": to, "axis": scaling.axis, "block_size": scaling.block_size}
        inputs = (held.id, *scaling.operands)
        return Node(self._new_id(), "DequantizeLinear", inputs, type_, attrs, scope=original.scope)

    def _description(self, layer: list[Node]) -> HunkDescription:
        work = [node for node in layer if is_counted(node) and holds_floats(node)] or layer
        is_quantised = self._precision is Precision.QUANTISED
        change = "Quantised" if is_quantised else f"Now in {dtype_text(self._precision)}"
        scopes = (node.scope for node in work if node.scope)
        place = one_line(next(scopes, work[0].shown_name) if work else "the graph", 80)
        kinds = Counter(one_line(node.shown_op, 30) for node in work).most_common(_MOST_KINDS)
        listed = ", ".join(f"{times} {kind}" if times > 1 else kind for kind, times in kinds)
        note = f"{change}: {listed}." if listed else ""
        return HunkDescription(CONVERT, place, note)


def _needs(graph: Graph, node: Node) -> list[int]:
    """A node's operands or, for a function, its body."""
    if node.op == "Function":
        return [each.id for each in graph.body(node.attrs["target"])]
    return list(node.inputs)


def _edit_between(before: Mapping[int, Node], after: Mapping[int, Node]) -> Edit:
    edit: Edit = {id: (node, None) for id, node in before.items() if id not in after}
    for id, node in after.items():
        old = before.get(id)
        # Comparing attributes would read the weights.
        if old is None or old.attrs is not node.attrs or old != node:
            edit[id] = old, node
    return edit
