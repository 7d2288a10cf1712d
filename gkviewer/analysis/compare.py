"""Running a graph before and after, and saying whether the numbers agree and what the change bought."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gkviewer.analysis.agreement import Agreement, Tolerance, Verdict, deviation, judge, type_text, worst
from gkviewer.analysis.narrowing import Narrowed, narrowed_values, transfers_in
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.ops.interpreter import Noise
from gkviewer.ops.verify import check_structure, verify
from gkviewer.rewrite.trace import Trace
from gkviewer.runtime.device import Progress, silently
from gkviewer.runtime.devices import AUTO, open_device, why_passed_over
from gkviewer.runtime.feeds import prepare_feeds
from gkviewer.runtime.listing import KernelListing, listings_of
from gkviewer.runtime.running import Built, blaming, build, state_keys
from gkviewer.runtime.timing import Timing, time_both
from gkviewer.wording import byte_size, count, duration, error_text

NOISY_RUNS = 3, 0.5
"""How many, and with errors of how many ulps."""
NOISY_RUNS_FOR_EDGES = 8, 4.0
"""More and larger, so that a value which rounding did tip is all but sure to tip in one of them."""
_ERRORS = ("error_before", "error_after")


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
class Blame:
    """The step, with a guard off, at which the results first differ."""

    step: int
    rule: str
    guards: tuple[str, ...]

    def __str__(self) -> str:
        return f"step {self.step} ({self.rule}, without {', '.join(self.guards)}) is the first that differs"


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
    ranks: int = 1
    narrowed: Sequence[Narrowed] = ()
    blame: Blame | None = None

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
    def findings(self) -> list[str]:
        """What went wrong, and where."""
        faults = [each.fault for each in self.narrowed if each.fault]
        if not faults and self.verdict is Verdict.DIFFERENT:
            faults = [each.underflow for each in self.narrowed if each.underflow]
        return [*([str(self.blame)] if self.blame else []), *(f"verifier: {p}" for p in self.problems), *faults[:4]]

    @property
    def transfer_text(self) -> str:
        if not (transfers := [each for each in self.narrowed if each.bytes_saved]):
            return ""
        saved = byte_size(sum(each.bytes_saved for each in transfers))
        before, after = (max((getattr(o, key) or 0 for o in self.outputs), default=0) for key in _ERRORS)
        cost = f"the largest error went from {error_text(before)} to {error_text(after)}"
        if any(each.overflowed for each in transfers):
            cost = "some values no longer stay finite"
        elif self.verdict is Verdict.DIFFERENT:
            cost = "the results are now different"
        return f"Passing {count(len(transfers), 'value')} as fp16 saves {saved} of traffic (counted); {cost}."

    @property
    def notes(self) -> list[str]:
        notes = [note for note in (self.transfer_text, self.passed_over) if note]
        if self.ranks > 1:
            notes.append(f"{self.ranks} ranks share this device, so the kernels and times are those of all together.")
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
            "ranks": self.ranks,
            "narrowed": [asdict(each) for each in self.narrowed],
            "bytes_saved": sum(each.bytes_saved for each in self.narrowed),
            "blame": asdict(self.blame) if self.blame else None,
            "findings": self.findings,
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
        narrowed: list[Narrowed] = []
        sides = [Side(listings_of(first.programs, chosen.dialect), None, first.compile_seconds), Side([], None, 0)]
        if not (problems := verify(after)):
            problems = check_structure(after).beyond(set(check_structure(before).hazards))
            progress("Building the kernels after")
            second = build(after, feeds, chosen, progress)
            lossy = bool(transfers_in(after, before))
            outputs = _agreements(first, second, tolerance, lossy, progress)
            if lossy or worst(outputs) is Verdict.DIFFERENT:
                progress("Looking at the fp16 values")
                narrowed = narrowed_values(second, first.graph)
            timings = time_both(first.executable, second.executable, progress) if timed else (None, None)
            sides = [
                Side(listings_of(b.programs, chosen.dialect), t, b.compile_seconds)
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
        why_passed_over(chosen) if device == AUTO else "",
        feeds.ranks,
        narrowed,
    )


def compare_steps(
    trace: Trace,
    before: int | str = 0,
    after: int | str = "last",
    device: str = AUTO,
    inputs: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
    tolerance: Tolerance | None = None,
    progress: Progress = silently,
) -> Comparison:
    """If they differ, and some steps between them had a guard off, it also finds which of those did it."""
    first, last = trace.step_number(before), trace.step_number(after)
    original = trace.graph_at(first)
    comparison = compare_graphs(original, trace.graph_at(last), device, inputs, seed, tolerance, progress)
    suspects = [step for step in trace.steps[first:last] if step.guards_off]
    if comparison.verdict is not Verdict.DIFFERENT or not suspects:
        return comparison

    @cache
    def differs(number: int) -> bool:
        progress(f"Looking for the step that did it: trying step {number}")
        graphs = original, trace.graph_at(number)
        return compare_graphs(*graphs, device, inputs, seed, tolerance, timed=False).verdict is Verdict.DIFFERENT

    found = bisect_left(suspects, True, key=lambda step: step.number == last or differs(step.number))
    if found == len(suspects) or differs(suspects[found].number - 1):
        return comparison
    step = suspects[found]
    guards = tuple(name for name, _ in step.overruled) or tuple(sorted(step.guards_off))
    return replace(comparison, blame=Blame(step.number, step.rule.name, guards))


def _agreements(
    first: Built, second: Built, tolerance: Tolerance | None, lossy: bool, progress: Progress
) -> list[Agreement]:
    graph, stored = first.graph, first.feeds.by_id(first.graph)

    @cache
    def disturbed(floats: bool) -> list[dict[str, float]]:
        progress("Measuring how far rounding alone can move the results")
        repeats, ulps = NOISY_RUNS if floats else NOISY_RUNS_FOR_EDGES
        # A lossy pass is meant to round more, so its own roundings count too, against its own float64 results.
        sides = [(first, exact), *([(second, second.interpret(float64=True))] if lossy else [])]
        runs = (
            (side.interpret(True, Noise(np.random.default_rng(seed), ulps)), calm)
            for side, calm in sides
            for seed in range(repeats)
        )
        return [
            {key: deviation(run[key], calm[key]) for key in calm if _alike(run.get(key), calm[key])}
            for run, calm in runs
        ]

    def noise_of(name: str) -> float:
        return max(run.get(name, 0) for run in disturbed(name not in exact or exact[name].dtype.kind == "f"))

    progress("Running before and after")
    before, after = first.run(), second.run()
    progress("Running the original in float64")
    exact = first.interpret(float64=True)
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
            agreements.append(judge(name, old, new, reference, partial(noise_of, name), tolerance, lossy))
    return agreements


def _alike(a: Array | None, b: Array) -> bool:
    """In float64 a branch can go the other way, and give another shape."""
    return a is not None and a.shape == b.shape
