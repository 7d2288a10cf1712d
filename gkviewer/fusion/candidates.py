"""A would-be kernel, and what the cost model makes of it."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from gkviewer.analysis.dataflow import Dataflow
from gkviewer.codegen.cost import LAUNCH_US, reference_rates
from gkviewer.codegen.plan import MAX_NODES, LoopPlan, Unschedulable, plan_kernel
from gkviewer.codegen.schedule import choose_schedule
from gkviewer.fusion.signature import GroupSignatures
from gkviewer.ops.operator import operator_of


class Candidate(NamedTuple):
    """A set of nodes that is being considered as one kernel."""

    members: list[int]
    reason: str = ""
    """Why it is not one kernel with a later candidate."""
    rematerialized: frozenset[int] = frozenset()
    """Nodes of earlier candidates that it computes again, in place of reading their results."""
    stored: frozenset[int] | None = None
    """The members that it writes to memory. None: all that others read."""

    @property
    def computed(self) -> frozenset[int]:
        return self.rematerialized.union(self.members)

    def for_other_nodes(self, ids: Mapping[int, int]) -> "Candidate":
        stored = None if self.stored is None else frozenset(ids[id] for id in self.stored)
        return Candidate(
            [ids[id] for id in self.members], self.reason, frozenset(ids[id] for id in self.rematerialized), stored
        )

    def plan(self, flow: Dataflow) -> LoopPlan:
        return plan_kernel(flow, self.computed, self.stored)


class Cost(NamedTuple):
    time_us: float
    nbytes: int = 0
    unschedulable: str = ""
    """Why it cannot be one kernel. Its time is then infinite."""


class CostCache:
    """Estimates the time of candidates. Repeated layers have equal signatures, so each is planned only once."""

    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._rates = reference_rates()
        self.signatures = GroupSignatures(flow)
        self._costs: dict[Hashable, Cost] = {}
        """By a candidate's own nodes, and by its signature."""

    def of(self, candidate: Candidate) -> Cost:
        key = candidate.computed, candidate.stored
        if len(key[0]) > MAX_NODES:  # refusing it is quicker than finding its signature
            return self._cost(candidate)
        if key not in self._costs:
            computed = sorted(candidate.computed, key=self._flow.position.__getitem__)
            stored = candidate.stored and tuple(id in candidate.stored for id in computed)
            if (form := (self.signatures.of(computed), stored)) not in self._costs:
                self._costs[form] = self._cost(candidate)
            self._costs[key] = self._costs[form]
        return self._costs[key]

    def _cost(self, candidate: Candidate) -> Cost:
        nodes = (self._flow.graph[id] for id in candidate.members)
        if unfusable := next((node for node in nodes if not operator_of(node).fusable), None):
            if len(candidate.members) == 1:
                return Cost(LAUNCH_US)  # the same however the rest is cut
            return Cost(math.inf, unschedulable=f"{unfusable.shown_op} runs as a kernel of its own")
        try:
            schedules = choose_schedule(candidate.plan(self._flow))
        except Unschedulable as reason:
            return Cost(math.inf, unschedulable=str(reason))
        return Cost(sum(map(self._rates.kernels_us, schedules)), sum(schedule.bytes_moved for schedule in schedules))
