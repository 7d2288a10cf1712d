"""Computing a cheap value again in the kernels that need it, where that costs less than its trip through memory."""

import heapq
from collections.abc import Iterable

from gkviewer.analysis.dataflow import Dataflow, Port
from gkviewer.fusion.candidates import Candidate, CostCache
from gkviewer.ir.graph import post_order
from gkviewer.ops.operator import Kind, operator_of

MIN_GAIN_US = 0.25
"""A smaller gain is not worth a larger graph."""
MIN_BYTES = 2**14
"""Storing and loading a smaller value never costs MIN_GAIN_US."""
MAX_REMATERIALIZED = 16


def with_recomputation(flow: Dataflow, candidates: list[Candidate], cost_cache: CostCache) -> list[Candidate]:
    """The same candidates, but for those that are left with nothing to store."""
    return _Recomputation(flow, candidates, cost_cache).candidates()


class _Recomputation:
    """Greedy rematerialisation, largest values first.

    A value that one candidate stores and others load is computed again in each of those, if the cost model finds that
    faster.
    """

    def __init__(self, flow: Dataflow, candidates: list[Candidate], cost_cache: CostCache) -> None:
        self._flow = flow
        self._cost_cache = cost_cache
        self._candidates = dict(enumerate(candidates))
        self._home = {id: number for number, candidate in enumerate(candidates) for id in candidate.members}
        self._loads = {number: self._loads_of(candidate) for number, candidate in self._candidates.items()}
        self._loaded_by: dict[int, set[int]] = {id: set() for id in self._home}
        for number, loads in self._loads.items():
            for id in loads:
                self._loaded_by[id].add(number)
        self._pending: list[tuple[int, int]] = []
        self._consider(id for loads in self._loads.values() for id in loads)
        while self._pending:
            self._try(heapq.heappop(self._pending)[1])

    def candidates(self) -> list[Candidate]:
        return [candidate for candidate in self._candidates.values() if candidate.stored is None or candidate.stored]

    def _consider(self, ids: Iterable[int]) -> None:
        for id in set(ids):
            if (nbytes := self._flow.type_of(Port(id)).nbytes) >= MIN_BYTES and self._can_repeat(id):
                heapq.heappush(self._pending, (-nbytes, id))

    def _can_repeat(self, id: int) -> bool:
        """A second read of a parameter that is written would have nothing to order it before the write."""
        flow = self._flow
        operator = operator_of(self._flow.graph[id])
        reads_state = any(port.node in flow.versions or flow.graph[port.node].op == "Assign" for port in flow.ports(id))
        is_pure = operator.deterministic and not operator.writes
        return operator.kind in (Kind.ELEMENTWISE, Kind.DATA_MOVEMENT) and is_pure and not reads_state

    def _loads_of(self, candidate: Candidate) -> set[int]:
        """The nodes of other candidates whose results it reads."""
        computed = candidate.computed
        return {port.node for id in computed for port in self._flow.ports(id) if port.node in self._home} - computed

    def _try(self, value: int) -> None:
        readers = sorted(self._loaded_by[value])
        if not readers or len(chain := self._chain(value)) > MAX_REMATERIALIZED:
            return
        changed = {
            n: self._candidates[n]._replace(rematerialized=self._candidates[n].rematerialized | chain) for n in readers
        }
        if not all(operator_of(self._flow.graph[changed[n].members[0]]).fusable for n in readers):
            return
        loads = {number: self._loads_of(candidate) for number, candidate in changed.items()}
        leaves = {id for number in readers for id in loads[number] - self._loads[number]}
        changed = {self._home[id]: self._candidates[self._home[id]] for id in (value, *leaves)} | changed
        earlier = self._set_loads(loads)
        changed = {n: candidate._replace(stored=self._stored(candidate)) for n, candidate in changed.items()}
        gain = sum(
            self._cost_cache.of(self._candidates[n]).time_us - self._cost_cache.of(changed[n]).time_us for n in changed
        )
        if gain >= MIN_GAIN_US:
            self._candidates |= changed
            self._consider(leaves)
        else:
            self._set_loads(earlier)

    def _set_loads(self, loads: dict[int, set[int]]) -> dict[int, set[int]]:
        """Returns what these candidates loaded before."""
        earlier = {number: self._loads[number] for number in loads}
        for number, ids in loads.items():
            for id in earlier[number] - ids:
                self._loaded_by[id].remove(number)
            for id in ids:
                self._loaded_by[id].add(number)
        self._loads |= loads
        return earlier

    def _chain(self, value: int) -> frozenset[int]:
        """The value, and what its own kernel makes it from, back to what is in memory anyway or cannot be repeated."""
        home = self._candidates[self._home[value]]
        inside = home.computed - self._stored(home)

        def sources(id: int) -> list[int]:
            return [port.node for port in self._flow.ports(id) if port.node in inside and self._can_repeat(port.node)]

        return frozenset(post_order([value], sources))

    def _stored(self, candidate: Candidate) -> frozenset[int]:
        flow = self._flow
        return frozenset(
            id
            for id in candidate.members
            if self._loaded_by[id] or flow.graph[id].op == "Assign" or not flow.readers[id] <= self._home.keys()
        )
