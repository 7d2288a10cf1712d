"""Independent small kernels into one launch, where each would cost more to launch than to run."""

from collections import Counter
from collections.abc import Hashable, Iterator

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
    """The kernels in sets that can each run at once. Generated ones wait for company while anything else can run.

    Those that nothing needs, such as an optimiser's updates, wait for the very end.
    """
    waiting = {leader: len(groups.needs(leader)) for leader in groups.members}
    ready = [leader for leader, needs in waiting.items() if not needs]
    held = list[int]()
    last = list[int]()
    while ready or held:
        wave: list[int] = []
        for leader in ready:
            (last if not groups.needed_by(leader) else held if leader in generated else wave).append(leader)
        if not wave:
            wave = held
            held = []
        yield wave
        ready = []
        for later in (later for leader in wave for later in sorted(groups.needed_by(leader))):
            waiting[later] -= 1
            ready += [] if waiting[later] else [later]
    yield last


def _stages(flow: Dataflow, groups: FusionGroups) -> dict[int, Schedule]:
    """Of the kernels that are generated, and take one launch. Like ones get one stage, since only its sizes count."""
    known: dict[Hashable, Schedule | None] = {}
    stages = {}
    signatures = GroupSignatures(flow)
    for leader, members in groups.members.items():
        if all(operator_of(flow.graph[id]).fusable for id in members) and not unsized(flow, members):
            if (key := signatures.of(members)) not in known:
                known[key] = sole_schedule(flow, members)
            if schedule := known[key]:
                stages[leader] = schedule
    return stages


def _run(driver: Driver) -> None:
    graph = driver.graph
    flow = driver.flow
    if any(graph[id].launch for id in flow.needs):  # the file's own launches stand, as nothing has been rewritten
        return
    groups = FusionGroups(flow.needs, by_label(flow))
    stages = _stages(flow, groups)
    large = {leader: _too_large(flow, groups.members[leader], schedule) for leader, schedule in stages.items()}
    for wave in _waves(groups, set(stages)):
        by_function: dict[str, list[int]] = {}
        for leader in (leader for leader in wave if leader in stages):
            by_function.setdefault(graph[leader].function, []).append(leader)
        for leaders in (leaders for leaders in by_function.values() if len(leaders) > 1):
            refused = {
                leader: refusal for leader in leaders if (refusal := large[leader]) and driver.is_on(SMALL_KERNEL)
            }
            for leader, refusal in refused.items():
                driver.decline(
                    SHARE, SMALL_KERNEL, refusal, groups.members[leader], subject=_title(flow, groups.members[leader])
                )
            for launch in in_launches({leader: stages[leader] for leader in leaders if leader not in refused}):
                overruled = [(SMALL_KERNEL.name, refusal.message) for leader in launch if (refusal := large[leader])]
                if len(launch) > 1:
                    _share(driver, flow, [groups.members[leader] for leader in launch], overruled[:1])


def _too_large(flow: Dataflow, members: list[int], schedule: Schedule) -> Refusal | None:
    if schedule.bytes_moved <= MAX_BYTES:
        return None
    return Refusal(
        f"it moves {byte_size(schedule.bytes_moved)}, so a launch of its own costs little", flow.graph[members[-1]]
    )


def _title(flow: Dataflow, members: list[int]) -> str:
    return flow.graph[members[0]].sealed_op or summary_of(flow.graph, members)


def _share(driver: Driver, flow: Dataflow, kernels: list[list[int]], overruled: list[tuple[str, str]]) -> None:
    graph = driver.graph
    labels = [graph[members[0]].kernel for members in kernels]
    ids = [
        id
        for label, members in zip(labels, kernels, strict=True)
        for id in (graph.members_of(label) if label else members)
    ]
    first_ops = Counter(graph[members[0]].sealed_op or graph[members[0]].op for members in kernels)
    commonest, _ = first_ops.most_common(1)[0]
    subject = f"{commonest} and {len(kernels) - 1:,} more"
    with driver.step(SHARE, subject, ids, guards=[SMALL_KERNEL], overruled=overruled) as editor:
        for id in ids:
            editor.update(id, launch=f"Launch_{kernels[0][0]}")


PASS = Pass("parallel-fusion", "Runs independent small kernels side by side, in one launch.", _run, (SHARE,))
