"""The values that an input may take, if every index that is computed from it is to be in range."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gkviewer.ir.graph import Graph, post_order
from gkviewer.ir.node import Node
from gkviewer.ir.types import Array, DType, TensorType
from gkviewer.ops.operator import operator_of
from gkviewer.runtime.inputs.value_flow import ValueFlow

_WITHIN_THEIR_OPERANDS = ("Minimum", "Maximum", "Min", "Max", "Clip", "Clamp", "ReduceMin", "ReduceMax", "ReLU")
_ROUNDINGS = ("Floor", "Ceil", "Round")
_MOST_VISITS = 16
"""A loop that adds to an index narrows its range in every iteration, so it is followed only so many times."""
_LARGEST_READ = 2**20
"""Elements. A larger constant is a weight, which is not worth reading for its range."""


class Interval(NamedTuple):
    """Both ends are included."""

    low: float = -math.inf
    high: float = math.inf

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    def holds(self, other: "Interval") -> bool:
        return self.low <= other.low and other.high <= self.high

    def overlap(self, other: "Interval") -> "Interval":
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def negated(self) -> "Interval":
        return Interval(-self.high, -self.low)


class IndexUse(NamedTuple):
    """An operator's use of a value as indices."""

    user: int
    indices: int
    size: int
    """How many places they choose from."""
    counts_from_end: bool
    """Whether a negative index is valid."""
    is_lookup: bool

    @property
    def valid(self) -> Interval:
        return Interval(-self.size if self.counts_from_end else 0, self.size - 1)


def index_uses(graph: Graph) -> Iterator[IndexUse]:
    for node in graph:
        indices = operator_of(node).indices
        if indices is None or len(node.inputs) <= indices.slot:
            continue
        dims = indices.axis_sizes(*(graph[source].type for source in node.inputs), **node.attrs)
        if sizes := [dim for dim in dims if isinstance(dim, int)]:
            yield IndexUse(node.id, node.inputs[indices.slot], min(sizes), indices.counts_from_end, indices.is_lookup)


def table_sizes(flow: ValueFlow) -> dict[int, int]:
    """For each value that is used as it is to look something up: the smallest axis that it indexes."""
    pending = [(use.indices, use.size) for use in index_uses(flow.graph) if use.is_lookup]
    sizes: dict[int, int] = {}
    while pending:
        id, size = pending.pop()
        if size < sizes.get(id, size + 1):
            sizes[id] = size
            pending += [(source, size) for source in flow.copied_from(flow.graph[id])]
    return sizes


class IndexRanges:
    """Interval arithmetic: forwards for the bounds that values have anyway, and backwards for those that they need."""

    def __init__(self, flow: ValueFlow, given: Mapping[int, Array] | None = None) -> None:
        self._flow = flow
        self._graph = flow.graph
        self._given = given or {}
        self._bounds: dict[int, Interval] = {}

    def overruns(self) -> bool:
        """Whether indices that are bounded whatever the inputs hold, such as positions, pass the end of their axis."""
        uses = [(use.valid, self._bounds_of(use.indices)) for use in index_uses(self._graph) if use.counts_from_end]
        return any(bounds.is_finite and not valid.holds(bounds) for valid, bounds in uses)

    def limits(self) -> dict[int, Interval]:
        """For each value that an index is computed from, an interval in which it keeps all such indices valid."""
        limits: dict[int, Interval] = {}
        visits: dict[tuple[int, int], int] = {}
        # The narrowest go first, so that the others mostly find nothing left to do.
        for use in sorted(index_uses(self._graph), key=lambda use: use.size):
            pending = [(use.indices, use.valid)]
            while pending:
                id, wanted = pending.pop()
                so_far = limits.get(id, Interval())
                visits[use.user, id] = visits.get((use.user, id), 0) + 1
                if wanted.holds(so_far) or wanted.holds(self._bounds_of(id)) or visits[use.user, id] > _MOST_VISITS:
                    continue
                limits[id] = so_far.overlap(wanted)
                pending += self._asked_of_operands(self._graph[id], limits[id])
        return limits

    def _bounds_of(self, id: int) -> Interval:
        def awaited(each: int) -> Sequence[int]:
            return () if each in self._bounds else self._bounding_operands(self._graph[each])

        for each in post_order([id], awaited):
            if each not in self._bounds:
                self._bounds[each] = self._propagated(self._graph[each])
        return self._bounds[id]

    def _bounding_operands(self, node: Node) -> Sequence[int]:
        if _is_bool(node) or self._flow.through_calls(node):
            return ()
        if node.op in ("Add", "Sub", "Mul", "Mod", "Neg", "CumSum", "ReduceSum", *_WITHIN_THEIR_OPERANDS):
            return node.inputs
        return node.inputs[::2] if node.op == "MaskedFill" else self._flow.copied_from(node)

    def _propagated(self, node: Node) -> Interval:
        """The node's bounds, from those of its operands."""
        operands = [self._bounds[id] for id in self._bounding_operands(node)]
        if _is_bool(node):
            return Interval(0, 1)
        if not operands:
            return self._bounds_of_source(node)
        if node.op in ("Minimum", "Min", "Maximum", "Max", "ReLU", "Mod"):
            return _clamped_bounds(node.op, operands)
        if not all(each.is_finite for each in operands):
            return Interval()
        if node.op in ("CumSum", "ReduceSum"):
            return _arithmetic_bounds("Mul", [operands[0], Interval(1, self._terms_of(node))])
        return _arithmetic_bounds(node.op, operands)

    def _bounds_of_source(self, node: Node) -> Interval:
        if node.op == "Iota":
            return Interval(0, max(node.attrs["size"] - 1, 0))
        if node.op == "Range" and isinstance(node.type, TensorType):
            first = node.attrs["start"]
            last = first + node.attrs["delta"] * max(node.type.size - 1, 0)
            return Interval(min(first, last), max(first, last))
        if node.op == "Fill":
            return Interval(node.attrs["value"], node.attrs["value"])
        values = self._given.get(node.id)
        if values is None and node.op in ("Const", "Parameter") and "value" in node.attrs:
            tensor = node.attrs["value"]
            values = tensor.array() if tensor.is_available and tensor.type.size <= _LARGEST_READ else None
        return Interval() if values is None or not values.size else Interval(float(values.min()), float(values.max()))

    def _terms_of(self, total: Node) -> int:
        """The most elements that a sum adds up."""
        summed = self._graph[total.inputs[0]].type
        if not (isinstance(summed, TensorType) and summed.is_static and summed.rank):
            return 1
        axes = [total.attrs["axis"]] if total.op == "CumSum" else total.attrs["axes"] or range(summed.rank)
        return max(math.prod(summed.dims[axis] for axis in axes), 1)

    def _asked_of_operands(self, node: Node, wanted: Interval) -> list[tuple[int, Interval]]:
        """Intervals for the node's operands that keep its own value in `wanted`."""
        if node.op in ("Add", "Sub", "Mul"):
            bounds = [self._bounds_of(id) for id in node.inputs]
            return list(zip(node.inputs, _shared_out(node.op, wanted, bounds[0], bounds[1]), strict=True))
        if node.op == "Div" and (divisor := self._bounds_of(node.inputs[1])).is_finite and divisor.low > 0:
            return [(node.inputs[0], _factors_within(wanted, Interval(1 / divisor.high, 1 / divisor.low)))]
        if node.op == "Neg":
            return [(node.inputs[0], wanted.negated())]
        if node.op in ("CumSum", "ReduceSum"):
            return [(node.inputs[0], _factors_within(wanted, Interval(1, self._terms_of(node))))]
        if node.op in ("Abs", "Mod", "Fmod", "Div"):
            return [(node.inputs[0], wanted.overlap(Interval(0)))]
        if node.op == "Square":
            return [(node.inputs[0], _roots_within(wanted))]
        if node.op in (*_WITHIN_THEIR_OPERANDS, *_ROUNDINGS):
            return [(id, wanted) for id in node.inputs]
        if node.op == "Pad":
            return [(node.inputs[0], wanted)]
        if node.op == "AddN":
            return [(id, _factors_within(wanted, Interval(len(node.inputs), len(node.inputs)))) for id in node.inputs]
        return [(id, wanted) for id in self._flow.copied_from(node)]


def _clamped_bounds(op: str, operands: Sequence[Interval]) -> Interval:
    """For the operators that can bound a result though an operand is unbounded."""
    lows = [each.low for each in operands]
    highs = [each.high for each in operands]
    if op in ("Minimum", "Min"):
        return Interval(min(lows), min(highs))
    if op in ("Maximum", "Max"):
        return Interval(max(lows), max(highs))
    if op == "ReLU":
        return Interval(max(lows[0], 0), max(highs[0], 0))
    return Interval(0, highs[1] - 1) if lows[1] > 0 else Interval()


def _arithmetic_bounds(op: str, operands: Sequence[Interval]) -> Interval:
    """For finite operands. Any other operator is taken to pass their elements on."""
    lows = [each.low for each in operands]
    highs = [each.high for each in operands]
    if op == "Add":
        return Interval(sum(lows), sum(highs))
    if op == "Sub":
        return Interval(lows[0] - highs[1], highs[0] - lows[1])
    if op == "Neg":
        return operands[0].negated()
    if op == "Mul":
        products = [value * factor for value in operands[0] for factor in operands[1]]
        return Interval(min(products), max(products))
    return Interval(min(lows), max(highs))


def _is_bool(node: Node) -> bool:
    return isinstance(node.type, TensorType) and node.type.dtype is DType.BOOL


def _shared_out(op: str, wanted: Interval, left: Interval, right: Interval) -> tuple[Interval, Interval]:
    """Intervals for two operands. One that is bounded keeps its bounds, and two that are not have equal shares."""
    if op == "Sub":
        left, negated = _shared_out("Add", wanted, left, right.negated())
        return left, negated.negated()
    rest = _terms_within if op == "Add" else _factors_within
    if right.is_finite:
        return rest(wanted, right), right
    if left.is_finite:
        return left, rest(wanted, left)
    share = Interval(wanted.low / 2, wanted.high / 2) if op == "Add" else _roots_within(wanted)
    return share, share


def _terms_within(wanted: Interval, other: Interval) -> Interval:
    """The values whose sum with any in `other` is in `wanted`."""
    return Interval(wanted.low - other.low, wanted.high - other.high)


def _factors_within(wanted: Interval, other: Interval) -> Interval:
    """The values whose product with any in `other` is in `wanted`."""
    found = Interval()
    for factor in filter(None, other):
        quotients = Interval(wanted.low / abs(factor), wanted.high / abs(factor))
        found = found.overlap(quotients if factor > 0 else quotients.negated())
    return found


def _roots_within(wanted: Interval) -> Interval:
    return Interval(math.sqrt(max(wanted.low, 0)), math.sqrt(max(wanted.high, 0)))
