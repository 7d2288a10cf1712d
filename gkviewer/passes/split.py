"""Clusters into kernels that one schedule each can run."""

from gkviewer.ir.types import is_sized
from gkviewer.kernels.groups import by_label, views_around
from gkviewer.kernels.partition import partition
from gkviewer.ops.dataflow import Dataflow
from gkviewer.passes.cluster import label_kernel, summary_of
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.rules import Guard, RuleCard

KNOWN_SIZES = Guard("known-sizes", "Every size in the cluster is known, since schedules are chosen by size.")
CUT = RuleCard.of("cut-kernel", "A cluster that no schedule fits → one kernel, and the rest", "rounding", [KNOWN_SIZES])


def _run(driver: Driver) -> None:
    graph, flow = driver.graph, Dataflow(driver.graph)
    for members in (group for group in by_label(flow) if len(group) > 1):
        if (unsized := _unsized(flow, members)) is not None:
            message = f"the size of {graph[unsized].type} is not known yet, so the cut is left until it runs"
            driver.decline(CUT, KNOWN_SIZES, message, members, unsized)
            continue
        for piece, reason in partition(flow, members)[:-1]:
            piece.sort(key=flow.position.__getitem__)
            note = f"It cannot be one kernel with what follows: {reason}."
            with driver.step(CUT, summary_of(graph, piece), [*piece, *views_around(flow, piece)], note=note) as editor:
                label_kernel(editor, flow, piece, graph.new_kernel("Fused", piece[-1]))


def _unsized(flow: Dataflow, members: list[int]) -> int | None:
    for id in (id for member in members for id in (*flow.graph[member].inputs, member)):
        if not is_sized(flow.graph[id].type):
            return id
    return None


PASS = Pass("split", "Cuts clusters into kernels that one schedule can run.", _run, (CUT,))
