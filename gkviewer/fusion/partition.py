"""Cutting a group into the kernels that the cost model finds quickest."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from gkviewer.analysis.dataflow import Dataflow, Port
from gkviewer.codegen.cost import BYTES_PER_US, LAUNCH_US
from gkviewer.codegen.plan import MAX_NODES
from gkviewer.fusion.candidates import Candidate, CostCache
from gkviewer.fusion.groups import FusionGroups
from gkviewer.fusion.recompute import with_recomputation
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.support.text import duration

_APART = "nothing that is left of the cluster reads its results directly"
_MAX_SIBLINGS = 8


class Partitioner:
    """Splits a cluster into kernels. Clusters with equal signatures are split once, and then in the same way."""

    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._cost_cache = CostCache(flow)
        self._known: dict[Hashable, tuple[Sequence[int], list[Candidate]]] = {}

    def candidates(self, members: Sequence[int]) -> list[Candidate]:
        """The kernels that these nodes should become, in an order in which they can run."""
        if len(members) == 1:
            return [Candidate(list(members))]
        if (key := self._cost_cache.signatures.of(members)) not in self._known:
            self._known[key] = members, _partition(self._flow, members, self._cost_cache)
        model, candidates = self._known[key]
        own = dict(zip(model, members, strict=True))
        return [candidate.for_other_nodes(own) for candidate in candidates]


def _partition(flow: Dataflow, members: Sequence[int], cost_cache: CostCache) -> list[Candidate]:
    whole = Candidate(list(members))
    cost = cost_cache.of(whole)
    least_if_cut = 2 * LAUNCH_US + cost.nbytes / BYTES_PER_US
    if not cost.unschedulable and (cost.time_us <= least_if_cut or flow.graph[members[0]].sealed_op):
        return [whole]
    candidates = with_recomputation(flow, _merged(flow, members, cost_cache), cost_cache)
    return candidates if sum(cost_cache.of(candidate).time_us for candidate in candidates) < cost.time_us else [whole]


class Objection(NamedTuple):
    reason: str
    is_unschedulable: bool
    """True if one kernel is impossible, and False if it is only slower."""


def objection(cost_cache: CostCache, first: list[int], second: list[int]) -> Objection | None:
    """Why two groups should not be one kernel, or None if they should."""
    together = cost_cache.of(Candidate(first + second))
    if together.unschedulable:
        return Objection(together.unschedulable, is_unschedulable=True)
    apart = sum(cost_cache.of(Candidate(group)).time_us for group in (first, second))
    if together.time_us <= apart:
        return None
    reason = f"one kernel would take an estimated {duration(together.time_us)}, and the two take {duration(apart)}"
    return Objection(reason, is_unschedulable=False)


def _merged(flow: Dataflow, members: Sequence[int], cost_cache: CostCache) -> list[Candidate]:
    """Starts from single nodes, and greedily makes every merge that can be scheduled and is no slower."""
    groups = FusionGroups(flow.deps, ([id] for id in members))
    pairs = list(_pairs(flow, members))
    # Planning every attempt would make a long chain slow, and elementwise work of one size always fits and pays.
    # A group keeps its leader's entry for as long as it is such work.
    flat_sizes = {id: flow.type_of(Port(id)).size for id in members if _is_plain_arithmetic(flow, id)}
    while True:
        before = len(groups.members)
        reasons: dict[int, str] = {}
        pairs = [(one, other) for one, other in pairs if groups.of(one) != groups.of(other)]
        for one, other in pairs:
            first, second = groups.ordered(groups.of(one), groups.of(other))
            fits = len(groups.members[first]) + len(groups.members[second]) <= MAX_NODES
            if first == second or (not fits and first in reasons) or groups.detour(first, second) is not None:
                continue
            is_flat = first in flat_sizes and flat_sizes[first] == flat_sizes.get(second)
            found = None if is_flat and fits else objection(cost_cache, groups.members[first], groups.members[second])
            if found:
                reasons.setdefault(first, found.reason)
                continue
            groups.merge(first, second)
            if not is_flat:
                flat_sizes.pop(groups.of(first), None)
        if len(groups.members) == before:
            return [Candidate(group, reasons.get(groups.of(group[0]), _APART)) for group in groups.in_order()]


def _pairs(flow: Dataflow, members: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Producers with their consumers, then readers of one value. The largest come first, as they save the most."""
    inside = set(members)
    readers = dict[Port, list[int]]()
    for id in sorted(members, key=flow.position.__getitem__):
        for port in dict.fromkeys(flow.ports(id)):
            readers.setdefault(port, []).append(id)
    sizes = {port: flow.type_of(port).nbytes for port in readers}
    edges = [(port, id) for port in readers if port.node in inside for id in readers[port]]
    edges.sort(key=lambda edge: (-sizes[edge[0]], flow.position[edge[1]], flow.position[edge[0].node]))
    yield from ((port.node, id) for port, id in edges)
    for port in sorted(readers, key=lambda port: -sizes[port]):
        if flow.type_of(port).size > 1:
            yield from combinations(readers[port][:_MAX_SIBLINGS], 2)


def _is_plain_arithmetic(flow: Dataflow, id: int) -> bool:
    operator = operator_of(flow.graph[id])
    return operator.kind is Kind.ELEMENTWISE and not operator.writes
