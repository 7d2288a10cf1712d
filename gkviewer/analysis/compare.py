"""Running a graph before and after, and saying whether the numbers agree and what the change bought."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gkviewer.analysis.agreement import Agreement, Tolerance, Verdict, deviation, judge, type_text, worst
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.ops.interpreter import Noise
from gkviewer.ops.verify import check_structure, verify
from gkviewer.runtime.device import Progress, silently
from gkviewer.runtime.devices import AUTO, open_device, why_no_gpu
from gkviewer.runtime.feeds import Feeds, prepare_feeds
from gkviewer.runtime.listing import KernelListing, listings_of
from gkviewer.runtime.running import Built, blaming, build, in_float64, state_keys
from gkviewer.runtime.timing import Timing, time_both
from gkviewer.wording import duration

NOISY_RUNS = 3, 0.5
"""How many, and with errors of how many ulps."""
NOISY_RUNS_FOR_EDGES = 8, 4.0
"""More and larger, so that a value which rounding did tip is all but sure to tip in one of them."""


@dataclass(frozen=True)
class Side:
    listings: list[KernelListing]
    timing: Timing | None
    compile_seconds: float

    @property
    def kernels(self) -> int:
        return sum(listing.times for listing in self.listings)

    @property
    def time_us(self) -> float | None:
        return self.timing.median_us if self.timing else None

    @property
    def bytes_moved(self) -> int:
        return sum(listing.bytes_moved * listing.times for listing in self.listings)

    def as_json(self) -> dict[str, Any]:
        return {
            "kernels": self.kernels,
            "time_us": self.time_us,
            "spread_us": self.timing.spread_us if self.timing else None,
            "compile_s": self.compile_seconds,
            "bytes": self.bytes_moved,
        }


@dataclass(frozen=True)
class Comparison:
    device: str
    hardware: str
    device_fuses: bool
    outputs: list[Agreement]
    before: Side
    after: Side
    problems: list[str]
    """What the verifier finds after, and did not before."""
    made_up: list[str]
    picked_sizes: dict[str, int]
    passed_over: str = ""
    """Why a GPU that this machine has was not used."""

    @property
    def verdict(self) -> Verdict:
        return Verdict.DIFFERENT if self.problems else worst(self.outputs)

    @property
    def speedup(self) -> float | None:
        """None where the two cannot be told apart."""
        before, after = self.before.timing, self.after.timing
        if before and after and after.median_us and before.differs_from(after):
            return before.median_us / after.median_us
        return None

    @property
    def speed_text(self) -> str:
        if self.before.time_us is None or self.after.time_us is None:
            return "not timed"
        change = "no measurable difference"
        if speedup := self.speedup:
            change = f"{speedup:.2f}× as fast" if speedup > 1 else f"{1 / speedup:.2f}× as slow"
        return f"{duration(self.before.time_us)} → {duration(self.after.time_us)}, {change}"

    @property
    def notes(self) -> list[str]:
        notes = [self.passed_over] if self.passed_over else []
        if any(output.is_partly_untested for output in self.outputs):
            notes.append("Some values are Inf or NaN on both sides, which proves little; try inputs of your own.")
        if self.picked_sizes:
            notes.append(f"Sizes picked: {', '.join(f'{name}={size}' for name, size in self.picked_sizes.items())}.")
        if not self.device_fuses:
            notes.append(f"The {self.device} device runs each operator by itself, so its times do not show fusion.")
        if self.made_up:
            more = f" and {len(self.made_up) - 4} more" if len(self.made_up) > 4 else ""
            notes.append(f"Made-up values: {', '.join(self.made_up[:4])}{more}.")
        return notes

    def as_json(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "hardware": self.hardware,
            "verdict": self.verdict,
            "speedup": self.speedup,
            "outputs": [asdict(output) for output in self.outputs],
            "before": self.before.as_json(),
            "after": self.after.as_json(),
            "problems": self.problems,
            "made_up": self.made_up,
            "picked_sizes": self.picked_sizes,
        }

    def __repr__(self) -> str:
        kernels = f"{self.before.kernels} → {self.after.kernels} kernels"
        return f"<Comparison on {self.device}: {self.verdict}, {kernels}, {self.speed_text}>"


def compare_graphs(
    before: Graph,
    after: Graph,
    device: str = AUTO,
    inputs: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
    tolerance: Tolerance | None = None,
    progress: Progress = silently,
    timed: bool = True,
) -> Comparison:
    """The graphs are two steps of one trace."""
    progress("Starting the device")
    chosen = open_device(device)
    with blaming(before):
        progress("Preparing inputs")
        feeds = prepare_feeds(before, inputs, seed)
        progress("Building the kernels before")
        first = build(before, feeds, chosen, progress)
        outputs: list[Agreement] = []
        sides = [Side(listings_of(first.programs), None, first.compile_seconds), Side([], None, 0)]
        if not (problems := verify(after)):
            problems = check_structure(after).beyond(set(check_structure(before).hazards))
            progress("Building the kernels after")
            second = build(after, feeds, chosen, progress)
            outputs = _agreements(first, second, feeds, tolerance, progress)
            timings = time_both(first.executable, second.executable, progress) if timed else (None, None)
            sides = [
                Side(listings_of(b.programs), t, b.compile_seconds)
                for b, t in zip((first, second), timings, strict=True)
            ]
    return Comparison(
        chosen.name,
        chosen.hardware,
        chosen.fuses,
        outputs,
        sides[0],
        sides[1],
        problems,
        feeds.made_up,
        feeds.picked_sizes,
        why_no_gpu() if device == AUTO else "",
    )


def _agreements(
    first: Built, second: Built, feeds: Feeds, tolerance: Tolerance | None, progress: Progress
) -> list[Agreement]:
    graph, stored = first.graph, feeds.by_id(first.graph)

    @cache
    def disturbed(floats: bool) -> list[dict[str, float]]:
        progress("Measuring how far rounding alone can move the results")
        count, ulps = NOISY_RUNS if floats else NOISY_RUNS_FOR_EDGES
        runs = (in_float64(graph, stored, Noise(np.random.default_rng(seed), ulps)) for seed in range(count))
        return [
            {key: deviation(run[key], exact[key]) for key in exact if _alike(run.get(key), exact[key])} for run in runs
        ]

    def noise_of(name: str) -> float:
        return max(run.get(name, 0) for run in disturbed(name not in exact or exact[name].dtype.kind == "f"))

    progress("Running before and after")
    before, after = first.run(), second.run()
    progress("Running the original in float64")
    exact = in_float64(graph, stored)
    # A parameter that only one side writes keeps its first value on the other.
    first_values = {key: stored[id] for id, key in state_keys(graph).items() if id in stored}
    agreements = []
    for name in before | after:
        old, new = (values.get(name, first_values.get(name)) for values in (before, after))
        if old is None or new is None:
            shown = type_text((before | after)[name])
            agreements.append(Agreement(name, shown, Verdict.DIFFERENT, note="only one side has it"))
        else:
            reference = exact[name] if _alike(exact.get(name), old) else old
            agreements.append(judge(name, old, new, reference, partial(noise_of, name), tolerance))
    return agreements


def _alike(a: Array | None, b: Array) -> bool:
    """In float64 a branch can go the other way, and give another shape."""
    return a is not None and a.shape == b.shape
