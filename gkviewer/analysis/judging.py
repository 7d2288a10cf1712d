"""Judging runs against an original, whose own runs are made once."""

from functools import cached_property, partial

import numpy as np

from gkviewer.analysis.agreement import Agreement, Tolerance, Verdict, deviation, judge, type_text
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.ops.interpreter import Noise
from gkviewer.ops.verify import check_structure
from gkviewer.runtime.device import Progress, silently
from gkviewer.runtime.running import Built, state_keys

NOISY_RUNS = 3, 0.5
"""How many, and with errors of how many ulps."""
NOISY_RUNS_FOR_EDGES = 8, 4.0
"""More and larger, so that a value which rounding did tip is all but sure to tip in one of them."""


def new_hazards(before: Graph, after: Graph) -> list[str]:
    return check_structure(after).beyond(set(check_structure(before).hazards))


class _Reference:
    """A graph's results in float64, and how far rounding alone can move them."""

    def __init__(self, built: Built, progress: Progress) -> None:
        self._built = built
        self._progress = progress
        self._noise: dict[bool, list[dict[str, float]]] = {}

    @cached_property
    def exact(self) -> dict[str, Array]:
        self._progress("Running in float64")
        return self._built.interpret(float64=True)

    def noise_of(self, name: str, floats: bool) -> float:
        if floats not in self._noise:
            self._progress("Measuring how far rounding alone can move the results")
            (repeats, ulps), calm = NOISY_RUNS if floats else NOISY_RUNS_FOR_EDGES, self.exact
            runs = (self._built.interpret(True, Noise(np.random.default_rng(seed), ulps)) for seed in range(repeats))
            self._noise[floats] = [
                {key: deviation(run[key], calm[key]) for key in calm if _alike(run.get(key), calm[key])} for run in runs
            ]
        return max(run.get(name, 0) for run in self._noise[floats])


class Judge:
    def __init__(self, original: Built, tolerance: Tolerance | None = None, progress: Progress = silently) -> None:
        self._original = original
        self._tolerance = tolerance
        self._progress = progress
        self._reference = _Reference(original, progress)

    @cached_property
    def _results(self) -> dict[str, Array]:
        return self._original.run()

    def agreements(self, other: Built, lossy: bool = False) -> list[Agreement]:
        # A lossy pass is meant to round more, so its own roundings count too, against its own float64 results.
        references = [self._reference, *[_Reference(other, self._progress)] * lossy]

        def noise_of(name: str) -> float:
            floats = name not in exact or exact[name].dtype.kind == "f"
            return max(reference.noise_of(name, floats) for reference in references)

        self._progress("Running before and after")
        before, after, exact = self._results, other.run(), self._reference.exact
        # A parameter that only one side writes keeps its first value on the other.
        graph, stored = self._original.graph, self._original.feeds.by_id(self._original.graph)
        first_values = {key: stored[id] for id, key in state_keys(graph).items() if id in stored}
        agreements = []
        for name in before | after:
            old, new = (values.get(name, first_values.get(name)) for values in (before, after))
            if old is None or new is None:
                shown = type_text((before | after)[name])
                agreements.append(Agreement(name, shown, Verdict.DIFFERENT, note="only one side has it"))
            else:
                reference = exact[name] if _alike(exact.get(name), old) else old
                agreements.append(judge(name, old, new, reference, partial(noise_of, name), self._tolerance, lossy))
        return agreements


def _alike(a: Array | None, b: Array) -> bool:
    """In float64 a branch can go the other way, and give another shape."""
    return a is not None and a.shape == b.shape
