"""Running a graph before and after, and saying whether the numbers agree and what the change bought."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from numpy.typing import ArrayLike

from gkviewer.analysis.verify import verify
from gkviewer.backends.registry import AUTO, open_device, why_passed_over
from gkviewer.comparison.by_pass import time_by_pass
from gkviewer.comparison.comparator import Comparator, new_hazards
from gkviewer.comparison.fp16_transfer import Fp16Transfer, narrowed_values, transfers_in
from gkviewer.comparison.input_search import Trial, search_inputs
from gkviewer.comparison.profile import RunProfile, replacements
from gkviewer.comparison.result import Blame, Comparison, RunConditions
from gkviewer.comparison.shared_inputs import feeds_for_both_by_seed
from gkviewer.comparison.step_search import StepSearch
from gkviewer.comparison.verdict import OutputResult, Tolerance, Verdict, worst
from gkviewer.ir.graph import Graph
from gkviewer.runtime.backend import Device, Progress, silently
from gkviewer.runtime.bandwidth import copy_bandwidth
from gkviewer.runtime.inputs.sets import search_seeds
from gkviewer.runtime.listing import listings_of
from gkviewer.runtime.run import CompiledGraph, build, error_context
from gkviewer.runtime.timing import Timing, time_both
from gkviewer.support.errors import GkError
from gkviewer.trace.lineage import origins_after
from gkviewer.trace.trace import Trace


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
    bandwidth = None
    if timed and chosen.fuses:
        progress("Measuring how fast it copies")
        with suppress(GkError, MemoryError):  # a small graph can run where there is no room for this
            bandwidth = copy_bandwidth(chosen)
    with error_context(before):
        progress("Preparing inputs")
        feeds_for = feeds_for_both_by_seed(before, after, inputs)
        feeds, later_feeds = feeds_for(seed)
        progress("Building the kernels before")
        first = build(before, feeds, chosen, progress)
        outputs: list[OutputResult] = []
        narrowed: list[Fp16Transfer] = []
        input_sets = 1
        if problems := verify(after):
            sides = [_side(first, None, chosen), RunProfile([], None, 0)]
        else:
            problems = new_hazards(before, after)
            progress("Building the kernels after")
            second = build(after, later_feeds, chosen, progress)
            lossy = bool(transfers_in(after, before))
            trial = Trial(seed, Comparator(first, tolerance, progress).agreements(second, lossy), first, second)
            timings = time_both(first.executable, second.executable, progress) if timed else (None, None)
            progress("Timing each kernel")
            sides = [_side(built, timing, chosen) for built, timing in zip((first, second), timings, strict=True)]
            # A tolerance is chosen for values of a known size, so it is not held against others.
            if feeds.made_up and not tolerance and not problems:
                trial, input_sets = search_inputs(trial, search_seeds(seed), feeds_for, lossy, progress)
            outputs = trial.outputs
            seed = trial.seed
            if lossy or worst(outputs) is Verdict.DIFFERENT:
                progress("Looking at the fp16 values")
                narrowed = narrowed_values(trial.after, first.graph)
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
        conditions=RunConditions(seed, tuple(feeds.given), tolerance, input_sets=input_sets),
        warnings=feeds.warnings,
    )


def _side(built: CompiledGraph, timing: Timing | None, device: Device) -> RunProfile:
    listings = listings_of(built.programs, device.dialect, built.executable.time_launches() if timing else ())
    return RunProfile(listings, timing, built.compile_seconds, sum(sum(program.sizes) for program, _ in built.programs))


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
    first = trace.step_number(before)
    last = trace.step_number(after)
    original = trace.graph_at(first)
    comparison = compare_graphs(original, trace.graph_at(last), device, inputs, seed, tolerance, progress)
    origins = origins_after(trace.steps[first:last])
    comparison = replace(comparison, replaced=replacements(comparison.before, comparison.after, origins))
    if by_pass and comparison.after.timing:
        comparison = comparison.with_passes(time_by_pass(trace, first, last, device, inputs, seed, progress))
    if comparison.verdict is not Verdict.DIFFERENT or not any(step.guards_off for step in trace.steps[first:last]):
        return comparison
    progress("Looking for the step that did it")
    shown_by = comparison.conditions.seed if comparison.conditions else seed
    fault = StepSearch(trace, (first, last), inputs, shown_by, tolerance, progress).fault()
    if fault is None or not (step := trace.steps[fault.step - 1]).guards_off:
        return comparison
    guards = tuple(name for name, _ in step.overruled) or tuple(sorted(step.guards_off))
    return replace(comparison, blame=Blame(step.number, step.rule.name, guards))
