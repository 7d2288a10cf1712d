"""Seeded values for the inputs and weights that nobody supplied."""

import math
import zlib
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import Array, DType, TensorType, as_tensor
from gkviewer.ops.dynamic import operand_count
from gkviewer.runtime.inputs import roles
from gkviewer.runtime.inputs.index_ranges import IndexRanges, Interval, table_sizes
from gkviewer.runtime.inputs.sets import ORDINARY, input_set
from gkviewer.runtime.inputs.value_flow import ValueFlow
from gkviewer.support.errors import GkError

_SMALL_COUNT = 3
"""For a lone integer, which is most often a count."""
_SCALED_FORMATS = ("ir", "mindir")
"""Formats whose generated weights are scaled by fan-in. They lack all weights or none, and all unscaled overflow."""


class Recipe(NamedTuple):
    """How to draw a value of the ordinary set. An exported Python file follows it too."""

    kind: Literal["positive", "normal", "below", "exactly"]
    number: int = 1
    """The inverse of a normal variance, the bound on integers, or the value itself."""
    limits: tuple[float, float] | None = None
    """What the values are clipped to, so that the indices which are computed from them are valid."""


class InputGenerator:
    """Generates seeded values that suit how the graph uses each input: indices in range, variances positive, and so on.

    The same name, use and seed give the same values, whatever else the graph holds.
    """

    def __init__(self, graph: Graph, seed: int, given: Mapping[int, Array] | None = None) -> None:
        """`given` are the user's arrays by node, which an index may be computed from too."""
        self._graph = graph
        self._seed = seed
        self._set = input_set(seed)
        self._flow = ValueFlow(graph)
        self._positive = roles.positive_values(self._flow)
        self._table_sizes = table_sizes(self._flow)
        self._limits = IndexRanges(self._flow, given).limits()

    def reseeded(self, seed: int) -> "InputGenerator":
        """For another set of values, with no need to study the graph again."""
        other = copy(self)
        other._seed = seed
        other._set = input_set(seed)
        return other

    @cached_property
    def _masks(self) -> set[int]:
        return roles.masks(self._flow)

    @cached_property
    def _counts(self) -> set[int]:
        return roles.counts(self._flow)

    def recipe_for(self, node: Node) -> Recipe:
        type_ = as_tensor(node.type)
        for user in (self._graph[id] for id in sorted(self._graph.users(node.id))):
            if user.op == "Dynamic" and node.id in user.inputs[operand_count(user) :] and type_.size:
                raise GkError(
                    f"{node.name} sets how {user.shown_name} works, so it cannot be made up and must be given"
                )
        if type_.dtype.is_narrow:
            return Recipe("positive") if "float" in type_.dtype else Recipe("below", 2)
        limits = self._limits_of(node)
        if type_.dtype.is_float:
            clip = (limits.low, limits.high) if limits else None
            if node.id in self._positive:
                return Recipe("positive", limits=clip)
            is_scaled = self._is_scaled_weight(node) and type_.rank > 1 and type_.size
            return Recipe("normal", math.prod(type_.dims[1:]) if is_scaled else 1, clip)
        if node.id in self._table_sizes and type_.dtype is not DType.BOOL:
            bound = min(max(self._table_sizes[node.id], 1), np.iinfo(type_.dtype.numpy).max)
        elif type_.rank:
            bound = 2  # 0 and 1 suit a mask, and most else
        else:
            return Recipe("exactly", int(np.clip(_SMALL_COUNT, *limits)) if limits else _SMALL_COUNT)
        if limits is None:
            return Recipe("below", bound)
        if limits.low <= 0 <= limits.high:
            return Recipe("below", min(bound, int(limits.high) + 1))
        return Recipe("below", max(int(limits.high) + 1, 1), (limits.low, limits.high))

    def values_for(self, node: Node) -> Array:
        type_ = as_tensor(node.type)
        recipe = self.recipe_for(node)
        random = np.random.default_rng([self._seed % 2**64, zlib.crc32(node.name.encode(errors="replace"))])
        is_plain = self._set is ORDINARY or type_.dtype.is_narrow
        values = _drawn(recipe, type_, random) if is_plain else self._searching(node, recipe, random)
        return np.asarray(values).astype(type_.dtype.numpy, copy=False)

    def _is_scaled_weight(self, node: Node) -> bool:
        return node.op == "Parameter" and self._graph.format in _SCALED_FORMATS

    def _limits_of(self, node: Node) -> Interval | None:
        """Where it must stay for the sake of the indices. None if it is free, or if no value would do."""
        dtype = as_tensor(node.type).dtype
        limits = self._limits.get(node.id)
        if limits is None or not limits.is_finite or dtype is DType.BOOL:
            return None
        if not dtype.is_float:
            held = np.iinfo(dtype.numpy)
            limits = Interval(math.ceil(limits.low), math.floor(limits.high)).overlap(Interval(held.min, held.max))
        return limits if limits.low <= limits.high else None

    def _searching(self, node: Node, recipe: Recipe, random: np.random.Generator) -> Array:
        """The values in one of the searching sets."""
        type_ = as_tensor(node.type)
        limits = self._limits_of(node)
        if type_.dtype is DType.BOOL and type_.size <= 1:
            return np.full(type_.dims, self._set.flag)
        if self._is_mask(node, limits):
            return _padded_mask(type_, random)
        if limits:
            return _indices_within(limits, type_, random)
        if recipe.kind == "normal" and type_.size == 1 and node.id in self._counts:  # such as Adam's step
            return np.full(type_.dims, _SMALL_COUNT)
        if type_.dtype.is_float:
            return self._searching_floats(node, recipe, random)
        if type_.size == 1 or node.id in self._counts or node.id in self._limits:
            return _drawn(recipe, type_, random)
        return self._wider_integers(node, random)

    def _is_mask(self, node: Node, limits: Interval | None) -> bool:
        type_ = as_tensor(node.type)
        if node.id not in self._masks or type_.size <= 1:
            return False
        # Token ids may be compared with the padding's, and a table of two rows is indexed by something like a mask.
        is_looked_up = self._table_sizes.get(node.id, 0) > 2 and type_.dtype is not DType.BOOL
        return not is_looked_up and (limits is None or limits.holds(Interval(0, 1)))

    def _searching_floats(self, node: Node, recipe: Recipe, random: np.random.Generator) -> Array:
        values = _drawn(recipe, as_tensor(node.type), random)
        if self._is_scaled_weight(node):  # a factor or a common sign would compound from layer to layer
            return values
        if recipe.kind == "positive":  # a decay rate must stay below 1
            return values * min(self._set.scale, 1)
        if self._set.sign:
            values = np.abs(values) * self._set.sign
        return values * self._set.scale

    def _wider_integers(self, node: Node, random: np.random.Generator) -> Array:
        type_ = as_tensor(node.type)
        held = np.iinfo(type_.dtype.numpy)
        largest = min(self._set.largest_integer, held.max)
        if self._set.sign > 0 or held.min == 0 or node.id in self._positive:
            return random.integers(1, largest, type_.dims, endpoint=True)
        return random.integers(-largest, -1 if self._set.sign else largest, type_.dims, endpoint=True)


def _drawn(recipe: Recipe, type_: TensorType, random: np.random.Generator) -> Array:
    if recipe.kind == "positive":
        values: Array = np.asarray(random.random(type_.dims, np.float32) * 0.9 + 0.05)
    elif recipe.kind == "normal":
        values = np.asarray(random.standard_normal(type_.dims, np.float32))
        if recipe.number > 1:
            values /= math.sqrt(recipe.number)
    elif recipe.kind == "below":
        values = np.asarray(random.integers(0, recipe.number, type_.dims))
    else:
        values = np.asarray(recipe.number)
    return np.clip(values, *recipe.limits) if recipe.limits else values


def _padded_mask(type_: TensorType, random: np.random.Generator) -> Array:
    """Each row is ones and then zeros, with at least one of each. Rows lie along the last axis longer than 1."""
    length = next(size for size in reversed(type_.dims) if size > 1)
    ones = random.integers(1, length, (type_.size // length, 1))
    return (np.arange(length) < ones).reshape(type_.dims)


def _indices_within(limits: Interval, type_: TensorType, random: np.random.Generator) -> Array:
    """None is negative unless all must be, since not every framework counts those from the end."""
    low = max(limits.low, 0) if limits.high >= 0 else limits.low
    if type_.dtype.is_float:
        return np.asarray(random.uniform(low, limits.high, type_.dims))
    return np.asarray(random.integers(int(low), int(limits.high), type_.dims, endpoint=True))
