"""Seeded values for the inputs and weights that nobody supplied."""

import math
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from gkviewer.errors import GkError
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import Array, Dim, DType, TensorType, as_tensor
from gkviewer.ops.dynamic import operand_count
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.ops.uses import STORAGE

_NEEDS_POSITIVE = {
    **dict.fromkeys(("Sqrt", "Rsqrt", "Log", "Pow"), (0,)),
    **dict.fromkeys(("FusedAdam", "FusedAdamWeightDecay"), (8,)),
    "Adam": (2, 3, 4, 6, 7),
    "AdamWeightDecay": (2, 4, 5),
    "SGD": (2, 4),
    **dict.fromkeys(("BatchNormalization", "BatchNorm", "BatchNormInfer", "BatchNormGrad"), (4,)),
}
"""By operator, the inputs that get values between 0 and 1."""
_TURNS = 3
"""For a lone integer, which is most often a count."""
_KEEPS_SIGN = ("Add", "Mul", "Div", "Cast", "Identity", "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")
_INDEXES_FIRST_INPUT = (
    "Gather", "GatherElements", "GatherElementsGrad", "SparseSoftmaxCrossEntropy", "NLLLoss", "NLLLossGrad",
)  # fmt: skip
_KEEPS_VALUES = ("Load", "Depend", "Cast", "Identity", "MaskedFill", "StridedSlice", "Split", "Unstack", "TupleGetItem")
_SCALED_FORMATS = ("ir", "mindir")
"""Where these lack a weight they lack all, and unscaled ones overflow within a few layers."""


def _must_be_positive(graph: Graph, passed: Mapping[int, list[int]]) -> set[int]:
    """The inputs and parameters that reach a root or a logarithm with their sign intact, such as a variance."""
    pending = [node.inputs[slot] for node in graph for slot in _NEEDS_POSITIVE.get(node.op, ())]
    seen: set[int] = set()
    while pending:
        node = graph[pending.pop()]
        if node.id in seen:
            continue
        seen.add(node.id)
        if node.op in ("Load", "Depend") or operator_of(node).kind in (Kind.VIEW, Kind.MOVE):
            pending.extend(node.inputs[:1])
        elif node.op == "Mul" and _squares_one(graph, node):
            continue
        elif node.op in _KEEPS_SIGN:
            pending.extend(node.inputs)
        elif node.op == "Sub" and _is_one(graph[node.inputs[0]]):  # 1 - beta
            pending.append(node.inputs[1])
        else:
            pending.extend(passed.get(node.id, ()))
    return {id for id in seen if graph[id].op in STORAGE}


def _is_one(node: Node) -> bool:
    return node.op == "Const" and node.attrs["value"].uniform == 1


def _passed_by_calls(graph: Graph) -> dict[int, list[int]]:
    """For a function's input, the arguments that it is given; for a call, what the function returns."""
    passed: dict[int, list[int]] = defaultdict(list)
    closures: dict[int, set[tuple[str, int]]] = defaultdict(set)  # functions, and how many arguments they have so far
    ends = {(n.function, n.attrs.get("position")): n for n in graph.nodes.values() if n.op in ("Input", "Output")}
    for node in graph.order():
        if node.op == "Function":
            closures[node.id] = {(node.attrs["target"], 0)}
        elif node.op == "Switch":
            closures[node.id] = closures[node.inputs[1]] | closures[node.inputs[2]]
        for function, bound in closures[node.inputs[0]] if node.op in ("Call", "Partial") else ():
            for position, argument in enumerate(node.inputs[1:], bound):
                if (function, position) in ends:
                    passed[ends[function, position].id].append(argument)
            if node.op == "Partial":
                closures[node.id].add((function, bound + len(node.inputs) - 1))
            elif (function, None) in ends:
                passed[node.id] += ends[function, None].inputs
    return passed


def _squares_one(graph: Graph, product: Node) -> bool:
    first, second = (graph[source] for source in product.inputs)
    return first is second or any(a.op == "Mul" and b.id in a.inputs for a, b in ((first, second), (second, first)))


def _index_limit(graph: Graph, node: Node) -> tuple[int, Dim] | None:
    """For a node that takes indices: their source, and how many places they choose from."""
    if node.op == "OneHot":
        return node.inputs[0], node.attrs["depth"]
    if node.op == "SegmentSum":
        return node.inputs[1], node.attrs["segments"]
    if node.op in _INDEXES_FIRST_INPUT and isinstance(table := graph[node.inputs[0]].type, TensorType):
        return node.inputs[1], table.shape[node.attrs.get("axis", 1)]
    return None


def _values_passed_on(node: Node) -> Sequence[int]:
    """The inputs whose elements may come out of the node as they are."""
    if node.op == "Select":
        return node.inputs[1:]
    if node.op in ("Concat", "Stack"):
        return node.inputs
    if node.op in _KEEPS_VALUES or operator_of(node).kind in (Kind.VIEW, Kind.MOVE):
        return node.inputs[:1]
    return ()


def _index_ranges(graph: Graph, passed: Mapping[int, list[int]]) -> dict[int, int]:
    """For each value that is used as it is to index something: the smallest axis that it indexes."""
    ranges: dict[int, int] = {}
    pending = [limit for node in graph if (limit := _index_limit(graph, node))]
    while pending:
        id, size = pending.pop()
        if isinstance(size, int) and size < ranges.get(id, size + 1):
            ranges[id] = size
            pending += [(source, size) for source in _values_passed_on(graph[id]) or passed.get(id, ())]
    return ranges


class Recipe(NamedTuple):
    kind: Literal["positive", "normal", "below", "exactly"]
    number: int = 1
    """The inverse of a normal variance, the bound on integers, or the value itself."""


class Inventor:
    """The same name and seed give the same values, whatever else the graph holds."""

    def __init__(self, graph: Graph, seed: int) -> None:
        self._graph = graph
        self._seed = seed
        passed = _passed_by_calls(graph)
        self._positive = _must_be_positive(graph, passed)
        self._ranges = _index_ranges(graph, passed)

    def recipe_for(self, node: Node) -> Recipe:
        type_ = as_tensor(node.type)
        for user in (self._graph[id] for id in sorted(self._graph.users(node.id))):
            if user.op == "Dynamic" and node.id in user.inputs[operand_count(user) :] and type_.size:
                raise GkError(
                    f"{node.name} sets how {user.shown_name} works, so it cannot be made up and must be given"
                )
        if type_.dtype.is_float and node.id in self._positive:
            return Recipe("positive")
        if type_.dtype.is_float:
            scaled = self._graph.format in _SCALED_FORMATS and node.op == "Parameter" and type_.rank > 1 and type_.size
            return Recipe("normal", math.prod(type_.dims[1:]) if scaled else 1)
        if node.id in self._ranges and type_.dtype is not DType.BOOL:
            return Recipe("below", min(max(self._ranges[node.id], 1), np.iinfo(type_.dtype.numpy).max))
        return Recipe("below", 2) if type_.rank else Recipe("exactly", _TURNS)  # 0 and 1 suit a mask, and most else

    def values_for(self, node: Node) -> Array:
        type_, (kind, number) = as_tensor(node.type), self.recipe_for(node)
        random = np.random.default_rng([self._seed % 2**64, zlib.crc32(node.name.encode(errors="replace"))])
        if kind == "positive":
            values: Array = np.asarray(random.random(type_.dims, np.float32) * 0.9 + 0.05)
        elif kind == "normal":
            values = np.asarray(random.standard_normal(type_.dims, np.float32))
            if number > 1:
                values /= math.sqrt(number)
        else:
            values = np.asarray(random.integers(0, number, type_.dims) if kind == "below" else number)
        return values.astype(type_.dtype.numpy, copy=False)
