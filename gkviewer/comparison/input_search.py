"""Trying other made-up inputs, since one set can hide a fault: zero padding before a MaxPool needs negative values."""

import math
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gkviewer.comparison.comparator import Comparator
from gkviewer.comparison.reference import gaps
from gkviewer.comparison.verdict import Evidence, OutputResult, Verdict
from gkviewer.ir.node import Node
from gkviewer.ir.types import Array, DType
from gkviewer.runtime.backend import Progress
from gkviewer.runtime.inputs.feeds import Feeds
from gkviewer.runtime.run import CompiledGraph
from gkviewer.support.errors import GkError

# Judging a further set in full is slow. It is done only if most elements change by both of the first two amounts,
# or if one does, and by _WORSE_BY times more than any did on the first set.
_LEAST_CHANGE = 1e-3
_LEAST_CHANGE_ULPS = 8
_WORSE_BY = 4
_TOO_MANY_FOR_CHANCE = 16
"""An output with fewer elements may have cancelled to noise by chance, so other sets get their say."""


class Trial(NamedTuple):
    """The judgement on one set of inputs."""

    seed: int
    outputs: list[OutputResult]
    before: CompiledGraph
    after: CompiledGraph
    results_before: dict[str, Array]

    @staticmethod
    def of(seed: int, comparator: Comparator, after: CompiledGraph, lossy: bool) -> "Trial":
        return Trial(seed, comparator.judge_outputs(after, lossy), comparator.original, after, comparator.results)

    def shows_a_fault(self, names: Container[str] | None = None) -> bool:
        """In one of these outputs, or in any. Noise is no fault."""
        outputs = (each for each in self.outputs if names is None or each.name in names)
        return any(each.verdict is Verdict.DIFFERENT and each.evidence is not Evidence.NOISE for each in outputs)

    @property
    def is_all_lost(self) -> bool:
        """Whether it passed on nothing but noise."""
        return all((each.verdict, each.evidence) == (Verdict.ROUNDING, Evidence.NOISE) for each in self.outputs)

    @property
    def proves_little(self) -> bool:
        breaks_down = any(each.original_breaks_down for each in self.outputs)
        return breaks_down or all(each.evidence.is_weak for each in self.outputs)


def search_inputs(
    first: Trial,
    seeds: Iterable[int],
    feeds_for: Callable[[int], tuple[Feeds, Feeds]],
    lossy: bool,
    progress: Progress,
) -> tuple[Trial, int]:
    """Returns the trial to report, and how many sets gave evidence.

    That is the first to show a fault. If none does, it is `first`, unless that proves little and a later one more.
    """
    if first.shows_a_fault():
        return first, 1
    results = first.results_before
    swamped = (each for each in first.outputs if each.verdict is Verdict.DIFFERENT and not each.original_breaks_down)
    if any(each.name in results and results[each.name].size >= _TOO_MANY_FOR_CHANCE for each in swamped):
        return first, 1
    best = first
    sets = 1
    tried: set[Hashable] = set()
    usual = _changes(results, first.after.run())
    for number, seed in enumerate(seeds, 2):
        progress(f"Trying other inputs, set {number}")
        try:
            feeds, later_feeds = feeds_for(seed)
            character = _character(feeds, first.before.feeds)
            if character is not None and character in tried:
                continue
            tried.add(character)
            before = first.before.with_feeds(feeds)
            after = first.after.with_feeds(later_feeds)
            comparator = Comparator(before)
            # An output in which the original itself breaks down is no evidence.
            found = comparator.results  # among which a parameter that only a branch writes may be new
            sound = {name: x for name, x in found.items() if _not_finite(x) <= _not_finite(results.get(name, x))}
            if not sound:
                continue
            if best.is_all_lost and _is_lost_again(comparator, sound, after):
                continue
            if not best.proves_little and not _looks_worse(_changes(sound, after.run()), usual):
                sets += 1
                continue
            trial = Trial.of(seed, comparator, after, lossy)
            if (
                trial.shows_a_fault(sound)
                and comparator.is_less_precise(after, lossy)
                and _leaves_its_range(after, sound)
            ):
                continue  # that 16 bits cannot hold values which were made large or small on purpose is no news
        except GkError:  # as for an index that is out of range
            continue
        sets += 1
        if trial.shows_a_fault(sound):
            return trial, sets
        if best.proves_little and not trial.proves_little and not trial.shows_a_fault():
            best = trial
            usual = _changes(comparator.results, after.run())
    return best, sets


def _is_lost_again(comparator: Comparator, before: dict[str, Array], after: CompiledGraph) -> bool:
    """Whether a set has only more noise to show, which would take dozens of runs to judge.

    It has more if a shape, an Inf or a NaN has changed.
    """
    later = after.run()
    return all(
        name in later and np.array_equal(_only_non_finite(old), _only_non_finite(later[name]), equal_nan=True)
        for name, old in before.items()
    ) and all(map(comparator.loses, before))


def _only_non_finite(values: Array) -> Array:
    return np.where(np.isfinite(values), 0, values.astype(np.float64))


def _leaves_its_range(built: CompiledGraph, expected: dict[str, Array]) -> bool:
    """Whether some operator makes Inf or NaN of finite values, though in float64 all comes out finite."""
    breaking: list[Node] = []

    def watch(node: Node, operands: Sequence[Array], result: Array) -> None:
        if _not_finite(result) and not any(map(_not_finite, operands)):
            breaking.append(node)

    built.interpret(watch=watch)
    if not breaking:
        return False
    exact = built.interpret(float64=True)
    return all(_not_finite(exact[name]) <= _not_finite(x) for name, x in expected.items() if name in exact)


def _character(feeds: Feeds, usual: Feeds) -> Hashable:
    """What tells one set of integers from another: signs, bits, and rows in order, as those of a padded mask are.

    Most sets differ only in their floats, so for a model of tokens they are more of the same. None if there are floats.
    """
    names = set(feeds.made_up)
    made_up = [
        array
        for (kind, name), array in feeds.arrays.items()
        if (kind == "Input" or name in names) and not np.array_equal(array, usual.arrays[kind, name])
    ]
    if any(array.dtype.kind not in "biu" for array in made_up):
        return None
    return tuple(map(_character_of_integers, made_up))


def _character_of_integers(array: Array) -> Hashable:
    values = np.atleast_1d(array).astype(np.float64)
    bits = int(np.abs(values).max()).bit_length()
    is_descending = bool(np.all(np.diff(values) <= 0))
    return np.sign(values.min()), np.sign(values.max()), bits, is_descending


def _not_finite(values: Array) -> int:
    return values.size - int(np.count_nonzero(np.isfinite(values)))


def _changes(before: dict[str, Array], after: dict[str, Array]) -> dict[str, float]:
    return {name: _change(before[name], after[name]) if name in after else math.inf for name in before}


def _change(old: Array, new: Array) -> float:
    """The largest of any element, as a share of its size. 0 if that is not worth judging, and Inf if it surely is."""
    if np.array_equal(old, new):
        return 0
    dtype = DType.of(new.dtype)
    if old.shape != new.shape or not dtype.is_float:
        return math.inf
    finite = np.isfinite(old)
    if not np.array_equal(finite, np.isfinite(new)):
        return math.inf
    sizes = np.abs(old[finite].astype(np.float64))
    small = np.quantile(sizes[sizes > 0], 0.1) if sizes.any() else dtype.normal_range[0]
    changes = gaps(old[finite], new[finite]) / np.maximum(sizes, small)
    least = max(_LEAST_CHANGE, _LEAST_CHANGE_ULPS * dtype.epsilon)
    if np.count_nonzero(changes > least) > changes.size / 2:
        return math.inf
    largest = float(np.max(changes, initial=0))
    return largest if largest > least else 0


def _looks_worse(changes: dict[str, float], usual: dict[str, float]) -> bool:
    return any(change == math.inf or change > _WORSE_BY * usual.get(name, 0) for name, change in changes.items())
