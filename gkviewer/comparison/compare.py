"""Running a graph before and after, and saying whether the numbers agree and what the change bought."""

from contextlib import suppress
from dataclasses import replace

from gkviewer.analysis.verify import verify
from gkviewer.backends.registry import open_device, why_passed_over
from gkviewer.comparison.by_pass import time_by_pass
from gkviewer.comparison.comparator import Comparator, new_hazards
from gkviewer.comparison.compared_dumps import compared_dumps
from gkviewer.comparison.fidelity import Fidelity
from gkviewer.comparison.fp16_transfer import Fp16Transfer, narrowed_values, transfers_in
from gkviewer.comparison.input_search import Trial, search_inputs
from gkviewer.comparison.profile import RunProfile, replacements
from gkviewer.comparison.result import Blame, Comparison, RunConditions
from gkviewer.comparison.shared_inputs import feeds_for_both_by_seed
from gkviewer.comparison.step_search import StepSearch
from gkviewer.comparison.verdict import Verdict, worst
from gkviewer.graph_diff.conversions import is_conversion_of
from gkviewer.ir.graph import Graph
from gkviewer.runtime.backend import Backend, Progress, silently
from gkviewer.runtime.bandwidth import copy_bandwidth
from gkviewer.runtime.config import AUTO, DEFAULT_CONFIG, RunConfig
from gkviewer.runtime.error_context import error_context
from gkviewer.runtime.inputs.sets import search_seeds
from gkviewer.runtime.program_backend import ProgramBackend
from gkviewer.runtime.run import build, require_support
from gkviewer.runtime.timing import time_both
from gkviewer.support.errors import GkError
from gkviewer.trace.provenance import origins_after
from gkviewer.trace.trace import Trace


def compare_steps(
    trace: Trace,
    before: int | str = 0,
    after: int | str = "last",
    config: RunConfig = DEFAULT_CONFIG,
    progress: Progress = silently,
    by_pass: bool = False,
) -> Comparison:
    """Compares two steps of a trace. If they differ because a guard was off, it also finds the step that did it."""
    first = trace.step_number(before)
    last = trace.step_number(after)
    comparison = compare_graphs(trace.graph_at(first), trace.graph_at(last), config, progress)
    origins = origins_after(trace.steps[first:last])
    comparison = replace(comparison, replaced=replacements(comparison.before, comparison.after, origins))
    comparison = replace(comparison, dumps=compared_dumps(trace, first, last))
    if by_pass and comparison.after.timing:
        comparison = comparison.with_passes(time_by_pass(trace, first, last, config, progress))
    if comparison.verdict is not Verdict.DIFFERENT or not any(step.guards_off for step in trace.steps[first:last]):
        return comparison
    progress("Looking for the step that did it")
    assert comparison.conditions
    fault = StepSearch(trace, (first, last), config.with_seed(comparison.conditions.seed), progress).fault()
    if fault is None or not (step := trace.steps[fault.step - 1]).guards_off:
        return comparison
    guards = tuple(name for name, _ in step.overruled) or tuple(sorted(step.guards_off))
    return replace(comparison, blame=Blame(step.number, step.rule.name, guards))


def compare_graphs(
    before: Graph, after: Graph, config: RunConfig = DEFAULT_CONFIG, progress: Progress = silently, timed: bool = True
) -> Comparison:
    """Runs two graphs on the same values, judges their results and times them. They are two steps of one trace."""
    inputs = config.arrays
    progress("Starting the device")
    backend = open_device(config.device)
    bandwidth = _bandwidth_of(backend, progress) if timed else None
    with error_context(before):
        require_support(before, backend)
        problems = verify(after)
        if not problems:
            require_support(after, backend)
        progress("Preparing inputs")
        feeds_for = feeds_for_both_by_seed(before, after, inputs)
        feeds, later_feeds = feeds_for(config.seed)
        progress("Building the kernels before")
        first = build(before, feeds, backend, progress)
        conditions = RunConditions(config.seed, tuple(feeds.given), config.tolerance)
        not_run = Comparison(
            device=backend.name,
            hardware=backend.hardware,
            device_fuses=backend.fuses,
            outputs=[],
            before=RunProfile([], None, 0),
            after=RunProfile([], None, 0),
            problems=problems,
            made_up=feeds.made_up,
            picked_sizes=feeds.picked_sizes,
            passed_over=why_passed_over(backend) if config.device == AUTO else "",
            ranks=feeds.ranks,
            bandwidth=bandwidth,
            conditions=conditions,
            warnings=feeds.warnings,
        )
        if problems:
            return replace(not_run, before=RunProfile.of(first, None, backend))

        hazards = new_hazards(before, after)
        progress("Building the kernels after")
        second = build(after, later_feeds, backend, progress)
        is_lossy = bool(transfers_in(after, before))
        trial = Trial.of(config.seed, Comparator(first, config.tolerance, progress), second, is_lossy)
        timings = time_both(first.executable, second.executable, progress) if timed else (None, None)
        progress("Timing each kernel")
        profile_before = RunProfile.of(first, timings[0], backend)
        profile_after = RunProfile.of(second, timings[1], backend)

        input_sets = 1
        # A tolerance is chosen for values of a known size, so it is not held against others.
        if feeds.made_up and not config.tolerance and not hazards:
            trial, input_sets = search_inputs(trial, search_seeds(config.seed), feeds_for, is_lossy, progress)
        fidelity = _fidelity(trial) if not is_lossy and is_conversion_of(before, after) else ()
        narrowed = _fp16_transfers(trial, is_lossy, progress)
    return replace(
        not_run,
        outputs=trial.outputs,
        before=profile_before,
        after=profile_after,
        problems=hazards,
        narrowed=narrowed,
        fidelity=fidelity,
        unpadded_products=sum(program.unpadded_products for program, _ in second.programs or ()),
        conditions=replace(conditions, seed=trial.seed, input_sets=input_sets),
    )


def _bandwidth_of(backend: Backend, progress: Progress) -> float | None:
    """How fast the device copies, as a yardstick for our own kernels."""
    if isinstance(backend, ProgramBackend) and backend.fuses:
        progress("Measuring how fast it copies")
        with suppress(GkError, MemoryError):  # a small graph can run where there is no room for this
            return copy_bandwidth(backend)
    return None


def _fidelity(trial: Trial) -> list[Fidelity]:
    after = trial.after.run()
    pairs = ((name, values, after[name]) for name, values in trial.results_before.items() if name in after)
    return [Fidelity.of(name, old, new) for name, old, new in pairs if old.shape == new.shape]


def _fp16_transfers(trial: Trial, is_lossy: bool, progress: Progress) -> list[Fp16Transfer]:
    """What the new fp16 values did to the numbers, where they were asked for or might explain a difference."""
    if not trial.after.can_interpret or not (is_lossy or worst(trial.outputs) is Verdict.DIFFERENT):
        return []
    progress("Looking at the fp16 values")
    return narrowed_values(trial.after, trial.before.graph)
