"""What each pass bought, or cost, by timing the graph that it left."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from numpy.typing import ArrayLike

from gkviewer.backends.registry import open_device
from gkviewer.codegen.cuda.dialect import CUDA
from gkviewer.comparison.shared_inputs import feeds_for_both
from gkviewer.comparison.step_range import can_run
from gkviewer.runtime.backend import Progress, silently
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.listing import estimate_of, listings_of
from gkviewer.runtime.run import CompiledGraph, build, error_context
from gkviewer.runtime.timing import time_both
from gkviewer.trace.trace import Trace

BEFORE = "before"


@dataclass(frozen=True)
class PassTime:
    name: str
    step: int
    kernels: int
    time_us: float
    change_us: float
    measurable: bool
    """Whether the change stands out from the noise."""
    estimate_us: float


def time_by_pass(
    trace: Trace,
    first: int,
    last: int,
    device: str,
    inputs: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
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
    chosen = open_device(device)
    original = trace.graph_at(first)
    with error_context(original):
        feeds = prepare_feeds(original, inputs, seed)
        earlier = build(original, feeds, chosen, progress)
        rows = [_row(BEFORE, first, earlier, earlier.executable.time(1), 0, False)]
        for step, name in ((step, name) for step, name in ends.items() if step > first):

            def report(doing: str, name: str = name) -> None:
                progress(f"After {name}: {doing[0].lower()}{doing[1:]}")

            report("Building")
            if not can_run(graph := trace.graph_at(step)) and step != last:  # as some of MindSpore's own stages
                continue
            later = build(graph, feeds_for_both(original, graph, inputs, seed, feeds)[1], chosen, report)
            if len(rows) > 1 and chosen.fuses and _work_of(later) == _work_of(earlier):
                rows.append(_row(name, step, later, rows[-1].time_us, 0, False))
                continue
            old, new = time_both(earlier.executable, later.executable, report)
            rows[0] = rows[0] if len(rows) > 1 else _row(BEFORE, first, earlier, old.median_us, 0, False)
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
        math.log(new.time_us / old.time_us) * (new.measurable or not any_measurable) for old, new in pairwise(rows)
    ]
    stretch = (math.log(after_us / before_us) - sum(changes)) / (sum(map(abs, changes)) or math.inf)
    scaled = [replace(rows[0], time_us=before_us)]
    for row, change in zip(rows[1:], changes, strict=True):
        time_us = scaled[-1].time_us * math.exp(change + stretch * abs(change))
        scaled.append(replace(row, time_us=time_us, change_us=time_us - scaled[-1].time_us))
    return scaled


def _row(name: str, step: int, built: CompiledGraph, time_us: float, change_us: float, measurable: bool) -> PassTime:
    listings = listings_of(built.programs, None)
    return PassTime(
        name, step, sum(each.times for each in listings), time_us, change_us, measurable, estimate_of(listings)
    )


def _work_of(built: CompiledGraph) -> list[tuple[str, int]]:
    """Equal for two graphs that launch the same code, as those before and after `expand` do."""
    return sorted((listing.source, listing.times) for listing in listings_of(built.programs, CUDA))
