"""What each pass bought, or cost, by timing the graph that it left."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from gkviewer.backends.registry import open_device
from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.comparison.shared_inputs import feeds_for_both
from gkviewer.comparison.step_range import can_run
from gkviewer.runtime.backend import Progress, silently
from gkviewer.runtime.config import RunConfig
from gkviewer.runtime.error_context import error_context
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.listing import estimate_of, listings_of
from gkviewer.runtime.run import CompiledGraph, build, require_support
from gkviewer.runtime.timing import time_both
from gkviewer.trace.trace import Trace

BEFORE = "before"


@dataclass(frozen=True)
class PassTime:
    """The time of the graph that a pass left, and how that differs from the one before."""

    name: str
    step: int
    kernels: int | None
    """None, as is the estimate, on a backend whose kernels are its own."""
    time_us: float
    change_us: float
    measurable: bool
    """Whether the change stands out from the noise."""
    estimate_us: float | None


def time_by_pass(
    trace: Trace,
    first: int,
    last: int,
    config: RunConfig,
    progress: Progress = silently,
) -> list[PassTime]:
    """Step `first`, then the end of each pass that changed something on the way to step `last`.

    Each is timed in turns with the one before it, and the ratios are chained. So only two are in memory at once, and a
    machine whose speed drifts does not pass for a gain.
    """
    ends = {
        min(record.last_step, last): record.name
        for record in trace.passes
        if record.steps.start <= last and record.steps
    }
    backend = open_device(config.device)
    original = trace.graph_at(first)
    inputs = config.arrays
    with error_context(original):
        require_support(original, backend)
        feeds = prepare_feeds(original, inputs, config.seed)
        earlier = build(original, feeds, backend, progress)
        rows = [_row(BEFORE, first, earlier, earlier.executable.time(1), 0, False)]
        for step, name in ((step, name) for step, name in ends.items() if step > first):

            def report(doing: str, name: str = name) -> None:
                progress(f"After {name}: {doing[0].lower()}{doing[1:]}")

            report("Building")
            graph = trace.graph_at(step)
            if step != last and not can_run(graph, backend):  # as some of MindSpore's own stages
                continue
            _, later_feeds = feeds_for_both(original, graph, inputs, config.seed, feeds)
            later = build(graph, later_feeds, backend, report)
            if len(rows) > 1 and backend.fuses and _launch_the_same(earlier, later):
                rows.append(_row(name, step, later, rows[-1].time_us, 0, False))
                continue
            old, new = time_both(earlier.executable, later.executable, report)
            if len(rows) == 1:
                rows[0] = _row(BEFORE, first, earlier, old.median_us, 0, False)
            time_us = rows[-1].time_us * new.median_us / old.median_us if old.median_us else new.median_us
            rows.append(_row(name, step, later, time_us, time_us - rows[-1].time_us, old.differs_from(new)))
            earlier = later
    return rows


def anchored(rows: Sequence[PassTime], before_us: float, after_us: float) -> list[PassTime]:
    """Scaled to start and end at a comparison's own times. Noise is no change, unless there is no other."""
    if not (before_us and after_us and all(row.time_us for row in rows)):
        return list(rows)
    any_measurable = any(row.measurable for row in rows)
    changes = [
        math.log(new.time_us / old.time_us) if new.measurable or not any_measurable else 0
        for old, new in pairwise(rows)
    ]
    stretch = (math.log(after_us / before_us) - sum(changes)) / (sum(map(abs, changes)) or math.inf)
    scaled = [replace(rows[0], time_us=before_us)]
    for row, change in zip(rows[1:], changes, strict=True):
        time_us = scaled[-1].time_us * math.exp(change + stretch * abs(change))
        scaled.append(replace(row, time_us=time_us, change_us=time_us - scaled[-1].time_us))
    return scaled


def _row(name: str, step: int, compiled: CompiledGraph, time_us: float, change_us: float, measurable: bool) -> PassTime:
    if compiled.executable.programs is None:
        return PassTime(name, step, None, time_us, change_us, measurable, None)
    listings = listings_of(compiled.programs, None)
    kernels = sum(listing.times for listing in listings)
    return PassTime(name, step, kernels, time_us, change_us, measurable, estimate_of(listings))


def _launch_the_same(first: CompiledGraph, second: CompiledGraph) -> bool:
    """Whether two graphs are known to launch the same code, as those before and after `expand` do."""

    def work_of(compiled: CompiledGraph) -> list[tuple[str, int]]:
        return sorted((listing.source, listing.times) for listing in listings_of(compiled.programs, CUDA))

    return first.executable.programs is not None and work_of(first) == work_of(second)
