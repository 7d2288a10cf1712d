"""Horizontal fusion: independent small kernels share one launch, where each would cost more to launch than to run."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping

from gkviewer.analysis.dataflow import Dataflow
from gkviewer.codegen.cuda.horizontal import MAX_ARGUMENTS, in_launches, sole_schedule
from gkviewer.codegen.schedule import Schedule
from gkviewer.fusion.groups import FusionGroups, by_label
from gkviewer.fusion.signature import GroupSignatures
from gkviewer.ops.operator import operator_of
from gkviewer.passes.cluster import summary_of
from gkviewer.passes.split import unsized
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.rules import Guard, Refusal, describe_rule
from gkviewer.support.text import byte_size

MAX_BYTES = 32_000_000
"""A data-centre GPU moves this in about the time of a few launches."""
SMALL_KERNEL = Guard("small-kernel", "Each kernel moves at most 32 MB. A larger one fills the GPU by itself.")
SHARE = describe_rule(
    "share-launch",
    f"Independent generated kernels, with one block size and at most {MAX_ARGUMENTS} buffers in all → one launch",
    "exact",
    [SMALL_KERNEL],
)


def _waves(groups: FusionGroups, generated: set[int]) -> Iterator[list[int]]:
    """The kernels in sets that can each run at once.

    To make the sets large, generated kernels are held back while anything else can run. Those that nothing depends on,
    such as an optimiser's updates, are held until the very end.
    """
    waiting = {leader: len(groups.deps(leader)) for leader in groups.members}
    ready = [leader for leader, deps in waiting.items() if not deps]
    held = list[int]()
    last = list[int]()
    while ready or held:
        wave: list[int] = []
        for leader in ready:
            if not groups.dependents(leader):
                last.append(leader)
            elif leader in generated:
                held.append(leader)
            else:
                wave.append(leader)
        if not wave:
            wave = held
            held = []
        yield wave
        ready = []
        for leader in wave:
            for later in sorted(groups.dependents(leader)):
                waiting[later] -= 1
                if not waiting[later]:
                    ready.append(later)
    yield last


def _schedules(flow: Dataflow, groups: FusionGroups) -> dict[int, Schedule]:
    """The schedule of each generated kernel that takes one launch. Kernels with equal signatures share one."""
    known: dict[Hashable, Schedule | None] = {}
    schedules = {}
    signatures = GroupSignatures(flow)
    for leader, members in groups.members.items():
        if all(operator_of(flow.graph[id]).fusable for id in members) and not unsized(flow, members):
            if (key := signatures.of(members)) not in known:
                known[key] = sole_schedule(flow, members)
            if schedule := known[key]:
                schedules[leader] = schedule
    return schedules


def _run(driver: Driver) -> None:
    graph = driver.graph
    flow = driver.flow
    if any(graph[id].launch for id in flow.deps):  # the file's own launches stand, as nothing has been rewritten
        return
    groups = FusionGroups(flow.deps, by_label(flow))
    schedules = _schedules(flow, groups)
    for wave in _waves(groups, set(schedules)):
        by_function: dict[str, dict[int, Schedule]] = {}
        for leader in wave:
            if leader in schedules:
                by_function.setdefault(graph[leader].function, {})[leader] = schedules[leader]
        for independent in by_function.values():
            if len(independent) > 1:
                _fuse_independent(driver, flow, groups, independent)


def _fuse_independent(driver: Driver, flow: Dataflow, groups: FusionGroups, schedules: Mapping[int, Schedule]) -> None:
    """Puts kernels that can run at once, given by their leaders, into as few launches as possible."""
    too_large = {leader: _too_large(flow, groups.members[leader], schedule) for leader, schedule in schedules.items()}
    accepted = {}
    for leader, refusal in too_large.items():
        if refusal and driver.is_on(SMALL_KERNEL):
            members = groups.members[leader]
            driver.decline(SHARE, SMALL_KERNEL, refusal, members, subject=summary_of(flow.graph, members))
        else:
            accepted[leader] = schedules[leader]
    for launch in in_launches(accepted):
        if len(launch) > 1:
            overruled = [(SMALL_KERNEL.name, refusal.message) for leader in launch if (refusal := too_large[leader])]
            _share(driver, flow, [groups.members[leader] for leader in launch], overruled[:1])


def _too_large(flow: Dataflow, members: list[int], schedule: Schedule) -> Refusal | None:
    if schedule.bytes_moved <= MAX_BYTES:
        return None
    return Refusal(
        f"it moves {byte_size(schedule.bytes_moved)}, so a launch of its own costs little", flow.graph[members[-1]]
    )


def _share(driver: Driver, flow: Dataflow, kernels: list[list[int]], overruled: list[tuple[str, str]]) -> None:
    graph = driver.graph
    ids = []
    for members in kernels:
        label = graph[members[0]].kernel
        ids += graph.members_of(label) if label else members
    names = Counter(summary_of(graph, members) for members in kernels)
    commonest, _ = names.most_common(1)[0]
    subject = f"{commonest} and {len(kernels) - 1:,} more"
    with driver.step(SHARE, subject, ids, guards=[SMALL_KERNEL], overruled=overruled) as editor:
        for id in ids:
            editor.update(id, launch=f"Launch_{kernels[0][0]}")


PASS = Pass("parallel-fusion", "Runs independent small kernels side by side, in one launch.", _run, (SHARE,))
