"""Finding one's way in the trace of a dump folder: its sections, its main graph, and where to look first."""

from itertools import groupby

from gkviewer.trace.dump_info import Phase
from gkviewer.trace.trace import Origin, PassRecord, Step, Trace

_MOST_NODES_OF_PASS = 80
_MOST_NODES_OF_STEP = 40


def heading_of(trace: Trace, record: PassRecord) -> str:
    """What a pass is listed under: a dump's phase, or an outside optimiser's name. Any other pass has none."""
    return record.dump.heading if record.dump else trace.options.optimizer


def sections(trace: Trace) -> list[tuple[str, list[PassRecord]]]:
    """The passes under their headings."""
    by_heading = groupby(trace.passes, lambda record: heading_of(trace, record))
    return [(heading, list(members)) for heading, members in by_heading]


def is_idle(record: PassRecord) -> bool:
    """Whether it is another tool's pass that ran, and left the graph as it was."""
    return record.origin is Origin.IMPORTED and record.enabled and not record.steps and not record.failure


def main_compilation(trace: Trace) -> list[PassRecord]:
    """The dumps of the largest graph that the program compiled. That is its training step, if it has one."""
    compilations: dict[int, list[PassRecord]] = {}
    for record in trace.passes:
        compilations.setdefault(record.dump.compilation if record.dump else 1, []).append(record)
    return max(compilations.values(), key=lambda records: _stages(records)[-1].nodes, default=[])


def main_stages(trace: Trace) -> list[PassRecord]:
    """Those of the main compilation that hold the whole graph. The last is the nearest to what MindSpore runs."""
    return _stages(main_compilation(trace))


def _stages(records: list[PassRecord]) -> list[PassRecord]:
    readable = [record for record in records if not record.failure]
    return [record for record in readable if not record.dump or record.dump.is_whole_graph] or readable or records


def back_end_kernels(trace: Trace) -> tuple[int, int] | None:
    """The kernels of the main graph before the back end and after it. None unless the dumps show both.

    If the back end cuts the graph into parts, they are those of all its parts.
    """
    stages = [(record.dump.phase, record.kernels) for record in main_stages(trace) if record.dump]
    before = [kernels for phase, kernels in stages if not phase.is_back_end]
    after = [kernels for phase, kernels in stages if phase.is_back_end]
    parts: dict[int, list[int]] = {}
    for record in main_compilation(trace):
        if record.dump and record.dump.part and not record.failure:
            parts.setdefault(record.dump.part, []).append(record.kernels)
    if parts:
        return sum(kernels[0] for kernels in parts.values()), sum(kernels[-1] for kernels in parts.values())
    return (before[-1], after[-1]) if before and after else None


def file_at(trace: Trace, step: int) -> str | None:
    """The dump that holds the graph of a step, if one does. Of several: the first, unless the last is what runs."""
    holders = [record for record in trace.passes if record.last_step == step and record.dump and not record.failure]
    if not holders:
        return None
    final = main_stages(trace)[-1]
    chosen = final if final.last_step == step and step and final.dump else holders[0]
    return chosen.dump.file if chosen.dump else None


def failed_pass(trace: Trace) -> PassRecord | None:
    """The folder's `analyze_fail.ir`, if it has one that can be read."""
    readable = (record for record in trace.passes if not record.failure)
    return next((record for record in readable if record.dump and record.dump.phase is Phase.FAILURE), None)


def most_telling_pass(trace: Trace) -> PassRecord | None:
    """The dump to show first: a failure, or the one that fuses most, or else the last that changes the graph."""
    if failed := failed_pass(trace):
        return failed
    records = main_compilation(trace)
    fusing = [record for record in records if record.dump and record.dump.phase is Phase.FUSION and record.steps]
    if fusing:
        return max(fusing, key=lambda record: _kernels_saved(trace, record))
    return next((record for record in reversed(_stages(records)) if record.dump and record.steps), None)


def most_telling_step(trace: Trace, record: PassRecord) -> Step | None:
    """If a pass changes too many nodes to be read in one picture: its step that saves most kernels and can be."""
    steps = [trace.steps[number - 1] for number in record.steps]
    if sum(len(step.edit) for step in steps) <= _MOST_NODES_OF_PASS:
        return None
    savings = {step.number: _kernels_before(trace, step.number) - step.kernels for step in steps}
    legible = (step for step in steps if len(step.edit) <= _MOST_NODES_OF_STEP and savings[step.number] > 0)
    return max(legible, key=lambda step: savings[step.number], default=None)


def _kernels_saved(trace: Trace, record: PassRecord) -> int:
    return _kernels_before(trace, record.steps.start) - record.kernels


def _kernels_before(trace: Trace, step: int) -> int:
    return trace.steps[step - 2].kernels if step > 1 else trace.passes[0].kernels
