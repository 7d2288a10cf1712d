"""Running a graph before and after, and saying whether the numbers agree and what the change bought."""

from bisect import bisect_left
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial

import numpy as np
from numpy.typing import ArrayLike

from gkviewer.analysis.agreement import Agreement, Tolerance, Verdict, deviation, judge, type_text, worst
from gkviewer.analysis.by_pass import time_by_pass
from gkviewer.analysis.comparison import Blame, Comparison
from gkviewer.analysis.feeding import feeds_for_both
from gkviewer.analysis.narrowing import Narrowed, narrowed_values, transfers_in
from gkviewer.analysis.sides import Side, replacements
from gkviewer.errors import GkError
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.ops.interpreter import Noise
from gkviewer.ops.verify import check_structure, verify
from gkviewer.rewrite.lineage import origins_after
from gkviewer.rewrite.trace import Trace
from gkviewer.runtime.bandwidth import copy_bandwidth
from gkviewer.runtime.device import Device, Progress, silently
from gkviewer.runtime.devices import AUTO, open_device, why_passed_over
from gkviewer.runtime.listing import listings_of
from gkviewer.runtime.running import Built, blaming, build, state_keys
from gkviewer.runtime.timing import Timing, time_both

NOISY_RUNS = 3, 0.5
"""How many, and with errors of how many ulps."""
NOISY_RUNS_FOR_EDGES = 8, 4.0
"""More and larger, so that a value which rounding did tip is all but sure to tip in one of them."""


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
    chosen, bandwidth = open_device(device), None
    if timed and chosen.fuses:
        progress("Measuring how fast it copies")
        with suppress(GkError, MemoryError):  # a small graph can run where there is no room for this
            bandwidth = copy_bandwidth(chosen)
    with blaming(before):
        progress("Preparing inputs")
        feeds, later_feeds = feeds_for_both(before, after, inputs, seed)
        progress("Building the kernels before")
        first = build(before, feeds, chosen, progress)
        outputs: list[Agreement] = []
        narrowed: list[Narrowed] = []
        if problems := verify(after):
            sides = [_side(first, None, chosen), Side([], None, 0)]
        else:
            problems = check_structure(after).beyond(set(check_structure(before).hazards))
            progress("Building the kernels after")
            second = build(after, later_feeds, chosen, progress)
            lossy = bool(transfers_in(after, before))
            outputs = agreements_of(first, second, tolerance, lossy, progress)
            if lossy or worst(outputs) is Verdict.DIFFERENT:
                progress("Looking at the fp16 values")
                narrowed = narrowed_values(second, first.graph)
            timings = time_both(first.executable, second.executable, progress) if timed else (None, None)
            progress("Timing each kernel")
            sides = [_side(built, timing, chosen) for built, timing in zip((first, second), timings, strict=True)]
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
        bandwidth=bandwidth,
    )


def _side(built: Built, timing: Timing | None, device: Device) -> Side:
    listings = listings_of(built.programs, device.dialect, built.executable.time_launches() if timing else ())
    return Side(listings, timing, built.compile_seconds, sum(sum(program.sizes) for program, _ in built.programs))


def compare_steps(
    trace: Trace,
    before: int | str = 0,
    after: int | str = "last",
    device: str = AUTO,
    inputs: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
    tolerance: Tolerance | None = None,
    progress: Progress = silently,
    by_pass: bool = False,
) -> Comparison:
    """If they differ, and some steps between them had a guard off, it also finds which of those did it."""
    first, last = trace.step_number(before), trace.step_number(after)
    original = trace.graph_at(first)
    comparison = compare_graphs(original, trace.graph_at(last), device, inputs, seed, tolerance, progress)
    origins = origins_after(trace.steps[first:last])
    comparison = replace(comparison, replaced=replacements(comparison.before, comparison.after, origins))
    if by_pass and comparison.after.timing:
        comparison = comparison.with_passes(time_by_pass(trace, first, last, device, inputs, seed, progress))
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


def agreements_of(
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
