"""Timing two executables against each other."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gkviewer.runtime.backend import Executable, Progress

SAMPLE_US = 3000
"""Short runs are repeated until one sample takes about this long."""
MAX_REPEATS = 200
MIN_ROUNDS = 5
MAX_ROUNDS = 30
QUICK_ROUNDS = 3
BUDGET_SECONDS = 2.0
SMALLEST_DIFFERENCE = 0.03
SMALLEST_DIFFERENCE_US = 0.2
"""Where its buffers happen to lie can move a run by this much."""
CLEAR_GAIN = 1.2
BY_CHANCE = 0.001
"""Overlapping times still differ if their medians are so far apart, and their rounds agree beyond such a chance."""
LAUNCH_SAMPLE_US = 100
MAX_LAUNCH_REPEATS = 32
LAUNCH_ROUNDS = 5


@dataclass(frozen=True)
class Timing:
    """The measured times of one executable, from which its median and its difference from another are judged."""

    samples_us: tuple[float, ...]
    """The time of one run, in each round."""

    @property
    def median_us(self) -> float:
        return float(np.median(self.samples_us))

    @property
    def spread_us(self) -> tuple[float, float]:
        """The 10th and 90th percentiles."""
        low, high = np.percentile(self.samples_us, [10, 90])
        return float(low), float(high)

    def differs_from(self, other: "Timing") -> bool:
        faster, slower = sorted((self, other), key=lambda timing: timing.median_us)
        apart = slower.median_us - faster.median_us > max(
            faster.median_us * SMALLEST_DIFFERENCE, SMALLEST_DIFFERENCE_US
        )
        return apart and (faster.spread_us[1] < slower.spread_us[0] or faster._wins_round_by_round(slower))

    def _wins_round_by_round(self, other: "Timing") -> bool:
        """On a busy machine the spreads overlap, but the two times of one round met the same load. A sign test."""
        rounds = len(self.samples_us)
        if rounds != len(other.samples_us) or other.median_us < self.median_us * CLEAR_GAIN:
            return False
        wins = sum(own < theirs for own, theirs in zip(self.samples_us, other.samples_us, strict=True))
        return bool(sum(math.comb(rounds, more) for more in range(wins, rounds + 1)) < BY_CHANCE * 2**rounds)


def time_both(before: Executable, after: Executable, progress: Progress) -> tuple[Timing, Timing]:
    """Warms both up, then takes turns, so that drift falls on both alike and neither finds the caches warmer."""
    progress("Warming up")
    sides = (before, after)
    repeats = [_repeats_for(side) for side in sides]
    samples: tuple[list[float], list[float]] = [], []
    deadline = time.monotonic() + BUDGET_SECONDS
    for turn in range(MAX_ROUNDS):
        if turn >= MIN_ROUNDS and time.monotonic() > deadline:
            break
        progress(f"Timing, round {turn + 1}")
        for side in (0, 1):
            samples[side].append(sides[side].time(repeats[side]))
    return Timing(tuple(samples[0])), Timing(tuple(samples[1]))


def median_us(executable: Executable) -> float:
    """A quicker measure of one executable, for where there is nothing to tell it from."""
    repeats = _repeats_for(executable)
    return float(np.median([executable.time(repeats) for _ in range(QUICK_ROUNDS)]))


def _repeats_for(executable: Executable) -> int:
    """It warms the executable up, too."""
    return min(MAX_REPEATS, math.ceil(SAMPLE_US / max(executable.time(1), 1)))


def time_in_turn(launches: Sequence[Callable[[int], float]], reset: Callable[[], None]) -> list[float]:
    """The median time of each launch, run in its place so that it finds its real inputs. A short one is repeated.

    Each of `launches` runs as many times as it is told, and gives the microseconds for one.
    """
    reset()
    repeats = [min(MAX_LAUNCH_REPEATS, math.ceil(LAUNCH_SAMPLE_US / max(launch(1), 1))) for launch in launches]
    rounds: list[list[float]] = []
    deadline = time.monotonic() + BUDGET_SECONDS
    while len(rounds) < LAUNCH_ROUNDS and not (rounds and time.monotonic() > deadline):
        reset()
        rounds.append([launch(times) for launch, times in zip(launches, repeats, strict=True)])
    return [float(median) for median in np.median(rounds, axis=0)]
