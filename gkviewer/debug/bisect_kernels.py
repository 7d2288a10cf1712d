"""Finding the first kernel whose results on a device are not those of the plain interpreter."""

from bisect import bisect_left
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from gkviewer.analysis.counts import launch_of
from gkviewer.analysis.dataflow import Dataflow
from gkviewer.comparison.comparator import Comparator
from gkviewer.comparison.verdict import OutputResult, Verdict
from gkviewer.debug.capture import output_producers, with_outputs
from gkviewer.fusion.groups import FusionGroups, by_label
from gkviewer.ir.graph import Graph
from gkviewer.runtime.backend import Backend, Progress, silently
from gkviewer.runtime.config import Tolerance
from gkviewer.runtime.inputs.feeds import Feeds
from gkviewer.runtime.legalize import specialize_shapes
from gkviewer.runtime.run import build, interpreted


class WrongKernel(NamedTuple):
    name: str
    node: int
    """The one whose value is wrong."""
    evidence: OutputResult


def first_wrong_kernel(
    graph: Graph, feeds: Feeds, device: Backend, tolerance: Tolerance | None = None, progress: Progress = silently
) -> WrongKernel | None:
    """Bisects the graph's launches for the first that disagrees with the interpreter.

    Each try runs the launches up to one, and compares the values that they store to memory anyway. Asking for any other
    value would change the kernels.
    """
    graph = specialize_shapes(graph, feeds.sizes)
    flow = Dataflow(graph)
    launches = defaultdict[object, list[int]](list)
    for members in by_label(flow):
        launches[launch_of(graph[members[0]])] += members
    in_order = [ids for ids in FusionGroups(flow.deps, launches.values()).in_order() if not graph[ids[0]].function]
    stored = [[id for id in ids if _is_stored(flow, id)] for ids in in_order]

    @cache
    def first_wrong(last: int) -> tuple[int, OutputResult] | None:
        progress(f"Trying the first {last + 1:,} of {len(in_order):,} launches on {device.name}")
        wanted = {str(id): id for ids in stored[: last + 1] for id in sorted(ids, key=flow.position.__getitem__)}
        part = with_outputs(graph, wanted)
        for output in Comparator(interpreted(part, feeds), tolerance).judge_outputs(build(part, feeds, device)):
            if output.verdict is Verdict.DIFFERENT:
                producers = output_producers(graph, wanted, feeds.ranks)
                return producers.get(output.name, stored[last][-1]), output
        return None

    last = bisect_left(range(len(in_order)), True, key=lambda last: first_wrong(last) is not None)
    found = first_wrong(last) if last < len(in_order) else None
    if found is None:
        return None
    id, evidence = found
    return WrongKernel(graph[id].kernel or graph[id].shown_name, id, evidence)


def _is_stored(flow: Dataflow, id: int) -> bool:
    """Whether the node's value goes to memory, and does not just pass through its kernel's registers."""
    kernel = flow.graph[id].kernel
    readers = flow.readers[id]
    return not (kernel and readers) or any(flow.graph[reader].kernel != kernel for reader in readers)
