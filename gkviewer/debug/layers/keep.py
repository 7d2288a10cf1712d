"""The search for a small set of layers that, left in full precision, brings the outputs within their goal."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gkviewer.comparison.fidelity import distance
from gkviewer.debug.layers.chain import Chain, Layer
from gkviewer.debug.layers.goal import Goal
from gkviewer.debug.layers.measure import Measurer
from gkviewer.debug.layers.mixture import Mixture
from gkviewer.ir.types import TensorType
from gkviewer.runtime.backend import Progress
from gkviewer.support.errors import GkError
from gkviewer.support.text import count

_MARGIN = 0.8
"""The share of the goal that the search may use. The rest is for a runtime that rounds in other places."""
_ELEMENTS_TO_SPEND = 10**9
"""Pruning stops after about this much work. It is counted and not timed, so that every machine gives one answer."""
_ELEMENTS_A_LAYER = 40_000
"""What it costs to run a layer at all."""
_FEWEST_PRUNING_RUNS = 4


class Kept(NamedTuple):
    layers: frozenset[Layer]
    error: float
    """That of the worst output."""


class KeepSearch:
    """Keeps more and more of the layers with the largest errors of their own, and then lets go of those it can."""

    def __init__(self, chain: Chain, measurer: Measurer, mixture: Mixture, goal: Goal, progress: Progress) -> None:
        self._chain = chain
        self._measurements = measurer.measurements
        self._expected = {layer: both.original for layer, both in measurer.outputs.items()}
        self._mixture = mixture
        self._goal = goal
        self._progress = progress
        self._has_broken = any(each.breaks for each in self._measurements.values())
        self._margin = _MARGIN
        self._tried: dict[frozenset[Layer], Kept | None] = {}

    @property
    def runs(self) -> int:
        return len(self._tried)

    def smallest(self) -> Kept | None:
        """None if even keeping every layer is not enough, as when an output's own dtype is too coarse."""
        groups = self._groups()
        if not self._result(groups):
            self._margin = 1
            self._tried.clear()
            if not self._result(groups):
                return None
        groups = self._shortest_start(groups)
        last_run = self.runs + max(_ELEMENTS_TO_SPEND // self._cost_of_a_run(), _FEWEST_PRUNING_RUNS)
        groups = self._pruned(groups, last_run)
        singles = [[layer] for layer in dict.fromkeys(layer for group in groups for layer in group)]
        return self._result(self._pruned(singles, last_run))

    def _groups(self) -> list[list[Layer]]:
        """For each value, the layers to keep so that it stays precise. The most suspect come first."""
        groups: dict[frozenset[Layer], list[Layer]] = {}
        for layer in sorted(self._chain.layers, key=self._suspicion, reverse=True):
            needs_its_readers = layer.storage.scaling or not self._measurements[layer].fits
            wanted = [layer, *layer.readers] if needs_its_readers else [layer]
            if group := [each for each in wanted if each in self._mixture.choices]:
                groups.setdefault(frozenset(group), group)
        return list(groups.values())

    def _suspicion(self, layer: Layer) -> float:
        """Its own error. Inf or NaN may also come of an operand that was lost: a divisor, or a row that is all mask."""
        measured = self._measurements[layer]
        if measured.breaks:
            return math.inf
        is_lost = measured.value.underflow or measured.value.masked
        return max(measured.value.own_error, 1.0) if is_lost and self._has_broken else measured.value.own_error

    def _shortest_start(self, groups: list[list[Layer]]) -> list[list[Layer]]:
        """The first few groups that are enough. All of them are."""
        too_few = 0
        enough = len(groups)
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if self._result(groups[:middle]):
                enough = middle
            else:
                too_few = middle
        return groups[:enough]

    def _pruned(self, groups: list[list[Layer]], last_run: int) -> list[list[Layer]]:
        """Drops ever shorter stretches of groups, from the least suspect on, where the rest are still enough."""
        length = len(groups)
        while length > 1:
            length = (length + 1) // 2
            for start in reversed(range(0, len(groups), length)):
                if self.runs >= last_run:
                    return groups
                rest = groups[:start] + groups[start + length :]
                if rest and self._result(rest):
                    groups = rest
        return groups

    def _result(self, groups: Sequence[Sequence[Layer]]) -> Kept | None:
        """None if keeping these is not enough."""
        kept = frozenset(layer for group in groups for layer in group)
        if kept not in self._tried:
            self._progress(f"Trying with {count(len(kept), 'layer')} in full precision (run {self.runs + 1})")
            self._tried[kept] = self._run(kept)
        return self._tried[kept]

    def _run(self, kept: frozenset[Layer]) -> Kept | None:
        try:
            outputs = self._mixture.outputs(kept)
        except GkError:  # a value still overflows, or an index has been rounded out of range
            return None
        pairs = [(self._expected[layer], array) for layer, array in outputs.items()]
        if not all(self._goal.is_met(*pair, self._margin) for pair in pairs):
            return None
        return Kept(kept, max(distance(*pair).error for pair in pairs))

    def _cost_of_a_run(self) -> int:
        types = (node.type for layer in self._chain.layers for node in layer.converted.nodes)
        elements = sum(type_.size for type_ in types if isinstance(type_, TensorType) and type_.is_static)
        return elements + _ELEMENTS_A_LAYER * len(self._chain.layers)
