"""A would-be kernel, and what the cost model makes of it."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from gkviewer.analysis.dataflow import Dataflow
from gkviewer.codegen.cost import LAUNCH_US, reference_rates
from gkviewer.codegen.plan import MAX_NODES, LoopPlan, Misfit, plan_kernel
from gkviewer.codegen.schedule import schedule
from gkviewer.fusion.signature import Likeness
from gkviewer.ops.operator import operator_of


class Piece(NamedTuple):
    members: list[int]
    reason: str = ""
    """Why it is not one kernel with a later piece."""
    borrowed: frozenset[int] = frozenset()
    """Nodes of earlier pieces that it computes again, in place of reading their results."""
    stored: frozenset[int] | None = None
    """None: all that others read."""

    @property
    def computed(self) -> frozenset[int]:
        return self.borrowed.union(self.members)

    def for_other_nodes(self, ids: Mapping[int, int]) -> "Piece":
        stored = None if self.stored is None else frozenset(ids[id] for id in self.stored)
        return Piece([ids[id] for id in self.members], self.reason, frozenset(ids[id] for id in self.borrowed), stored)

    def plan(self, flow: Dataflow) -> LoopPlan:
        return plan_kernel(flow, self.computed, self.stored)


class Price(NamedTuple):
    time_us: float
    nbytes: int = 0
    misfit: str = ""
    """Why it cannot be one kernel. Its time is then infinite."""


class Pricer:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._rates = reference_rates()
        self.likeness = Likeness(flow)
        self._prices: dict[Hashable, Price] = {}
        """By a piece's own nodes, and by its likeness."""

    def of(self, piece: Piece) -> Price:
        key = piece.computed, piece.stored
        if len(key[0]) > MAX_NODES:  # it is refused sooner than its likeness is found
            return self._price(piece)
        if key not in self._prices:
            computed = sorted(piece.computed, key=self._flow.position.__getitem__)
            stored = piece.stored and tuple(id in piece.stored for id in computed)
            if (form := (self.likeness.of(computed), stored)) not in self._prices:
                self._prices[form] = self._price(piece)
            self._prices[key] = self._prices[form]
        return self._prices[key]

    def _price(self, piece: Piece) -> Price:
        for node in (self._flow.graph[id] for id in piece.members if not operator_of(self._flow.graph[id]).fusable):
            if len(piece.members) == 1:
                return Price(LAUNCH_US)  # the same however the rest is cut
            return Price(math.inf, misfit=f"{node.shown_op} runs as a kernel of its own")
        try:
            stages = schedule(piece.plan(self._flow))
        except Misfit as reason:
            return Price(math.inf, misfit=str(reason))
        return Price(sum(map(self._rates.kernels_us, stages)), sum(stage.bytes_moved for stage in stages))
