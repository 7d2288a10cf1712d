"""The search for a small set of layers that, left in full precision, brings the outputs within their goal."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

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
_STRETCHES = 6
"""Into how many parts the model is cut, to see how much an error in each counts at the outputs."""
_ELEMENTS_TO_SPEND = 8 * 10**8
"""Pruning stops after about this much work. It is counted and not timed, so a busy machine finds the same set."""
_ELEMENTS_A_LAYER = 40_000
"""What it costs to run a layer at all."""
_FEWEST_PRUNING_RUNS = 4

_Group: TypeAlias = list[Layer]
"""The layers to keep so that one value stays precise."""


class Trial(NamedTuple):
    """One run of a mixture of the two graphs."""

    kept: frozenset[Layer]
    error: float
    """That of the worst output."""
    is_enough: bool


class KeepSearch:
    """Ranks the values by the harm that they do, keeps as many as it takes, and then lets go of those it can."""

    def __init__(self, chain: Chain, measurer: Measurer, mixture: Mixture, goal: Goal, progress: Progress) -> None:
        self._chain = chain
        self._measurements = measurer.measurements
        self._expected = {layer: both.original for layer, both in measurer.outputs.items()}
        self._mixture = mixture
        self._goal = goal
        self._progress = progress
        self._margin = _MARGIN
        self._trials: dict[frozenset[Layer], Trial] = {}

    @property
    def runs(self) -> int:
        return len(self._trials)

    def smallest(self) -> Trial | None:
        """None if even keeping every layer is not enough, as when an output's own dtype is too coarse."""
        everything = [list(self._mixture.choices)]
        if not self._trial(everything).is_enough:
            self._margin = 1
            self._trials.clear()
            if not self._trial(everything).is_enough:
                return None
        groups = self._shortest_start(self._groups(self._harms()))
        last_run = self.runs + max(_ELEMENTS_TO_SPEND // self._cost_of_a_run(), _FEWEST_PRUNING_RUNS)
        if len(groups) > _FEWEST_PRUNING_RUNS * (last_run - self.runs):  # so few runs would drop next to nothing
            return self._trial(groups)
        groups = self._pruned(groups, last_run)
        singles = [[layer] for layer in dict.fromkeys(layer for group in groups for layer in group)]
        return self._trial(self._pruned(singles, last_run))

    def _harms(self) -> dict[Layer, float]:
        """About how much error each value brings to the outputs."""
        if any(each.breaks for each in self._measurements.values()):
            return {layer: self._harm_in_a_broken_model(layer) for layer in self._chain.layers}
        harms = {layer: each.value.own_error for layer, each in self._measurements.items()}
        inexact = [layer for layer, error in harms.items() if 0 < error < math.inf]
        length = max(math.ceil(len(inexact) / _STRETCHES), 1)
        for start in range(0, len(inexact), length):
            stretch = inexact[start : start + length]
            converted = set(stretch).union(*(layer.readers for layer in stretch if layer not in self._mixture.choices))
            at_outputs = self._trial([self._mixture.choices - converted]).error
            at_source = math.hypot(*(harms[layer] for layer in stretch))
            harms |= {layer: harms[layer] * at_outputs / at_source for layer in stretch}
        return harms

    def _harm_in_a_broken_model(self, layer: Layer) -> float:
        """Inf or NaN may also come of an operand that was lost: a divisor, or a row that is all mask."""
        measured = self._measurements[layer]
        if measured.breaks:
            return math.inf
        is_lost = measured.value.underflow or measured.value.masked
        return max(measured.value.own_error, 1.0) if is_lost else measured.value.own_error

    def _groups(self, harms: Mapping[Layer, float]) -> list[_Group]:
        """The most harmful first."""
        groups: dict[frozenset[Layer], _Group] = {}
        for layer in sorted(self._chain.layers, key=harms.__getitem__, reverse=True):
            needs_its_readers = layer.storage.scaling or not self._measurements[layer].fits
            wanted = [layer, *layer.readers] if needs_its_readers else [layer]
            if group := [each for each in wanted if each in self._mixture.choices]:
                groups.setdefault(frozenset(group), group)
        return list(groups.values())

    def _shortest_start(self, groups: list[_Group]) -> list[_Group]:
        """The first few groups that are enough, give or take one in 24. All of them are."""
        too_few = 0
        enough = len(groups)
        while enough - too_few > max(1, enough // 24):
            middle = (too_few + enough) // 2
            if self._trial(groups[:middle]).is_enough:
                enough = middle
            else:
                too_few = middle
        return groups[:enough]

    def _pruned(self, groups: list[_Group], last_run: int) -> list[_Group]:
        """Drops ever shorter stretches of groups, from the least harmful on, where the rest are still enough."""
        length = len(groups)
        while length > 1:
            length = (length + 1) // 2
            for start in reversed(range(0, len(groups), length)):
                if self.runs >= last_run:
                    return groups
                rest = groups[:start] + groups[start + length :]
                if rest and self._trial(rest).is_enough:
                    groups = rest
        return groups

    def _trial(self, groups: Sequence[Iterable[Layer]]) -> Trial:
        kept = frozenset(layer for group in groups for layer in group)
        if kept not in self._trials:
            self._progress(f"Trying with {count(len(kept), 'layer')} in full precision (run {self.runs + 1})")
            self._trials[kept] = self._run(kept)
        return self._trials[kept]

    def _run(self, kept: frozenset[Layer]) -> Trial:
        try:
            outputs = self._mixture.outputs(kept)
        except GkError:  # a value still overflows, or an index has been rounded out of range
            return Trial(kept, math.inf, is_enough=False)
        pairs = [(self._expected[layer], array) for layer, array in outputs.items()]
        is_enough = all(self._goal.is_met(*pair, self._margin) for pair in pairs)
        return Trial(kept, max(distance(*pair).error for pair in pairs), is_enough)

    def _cost_of_a_run(self) -> int:
        types = (node.type for layer in self._chain.layers for node in layer.converted.nodes)
        elements = sum(type_.size for type_ in types if isinstance(type_, TensorType) and type_.is_static)
        return elements + _ELEMENTS_A_LAYER * len(self._chain.layers)
