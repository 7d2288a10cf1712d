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
    members: list[int]
    reason: str = ""
    """Why it is not one kernel with a later candidate."""
    rematerialized: frozenset[int] = frozenset()
    """Nodes of earlier candidates that it computes again, in place of reading their results."""
    stored: frozenset[int] | None = None
    """None: all that others read."""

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
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._rates = reference_rates()
        self.signatures = GroupSignatures(flow)
        self._prices: dict[Hashable, Cost] = {}
        """By a candidate's own nodes, and by its likeness."""

    def of(self, candidate: Candidate) -> Cost:
        key = candidate.computed, candidate.stored
        if len(key[0]) > MAX_NODES:  # it is refused sooner than its likeness is found
            return self._cost(candidate)
        if key not in self._prices:
            computed = sorted(candidate.computed, key=self._flow.position.__getitem__)
            stored = candidate.stored and tuple(id in candidate.stored for id in computed)
            if (form := (self.signatures.of(computed), stored)) not in self._prices:
                self._prices[form] = self._cost(candidate)
            self._prices[key] = self._prices[form]
        return self._prices[key]

    def _cost(self, candidate: Candidate) -> Cost:
        for node in (self._flow.graph[id] for id in candidate.members if not operator_of(self._flow.graph[id]).fusable):
            if len(candidate.members) == 1:
                return Cost(LAUNCH_US)  # the same however the rest is cut
            return Cost(math.inf, unschedulable=f"{node.shown_op} runs as a kernel of its own")
        try:
            stages = choose_schedule(candidate.plan(self._flow))
        except Unschedulable as reason:
            return Cost(math.inf, unschedulable=str(reason))
        return Cost(sum(map(self._rates.kernels_us, stages)), sum(schedule.bytes_moved for schedule in stages))
