"""Why a finished graph's kernels end where they do, asked of the same tests that the fusing passes use."""

from collections.abc import Iterable, Iterator, Sequence

from gkviewer.analysis.dataflow import Dataflow
from gkviewer.fusion.candidates import CostCache
from gkviewer.fusion.groups import FusionGroups, by_label
from gkviewer.fusion.partition import objection
from gkviewer.ir.graph import Graph
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.passes import cluster, epilogue_fusion, split
from gkviewer.rewrite.rules import Guard, Refusal
from gkviewer.support.text import count
from gkviewer.trace.trace import Decline

_RULE_OF_GUARD = {
    **{guard.name: (split.PASS.name, split.CUT) for guard in split.GUARDS},
    **{guard.name: (epilogue_fusion.PASS.name, epilogue_fusion.JOIN) for guard in epilogue_fusion.GUARDS},
}


class KernelBorders:
    """Explains why nodes of an optimised graph are in different kernels, for `why`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._flow = flow = Dataflow(graph)
        self._groups = FusionGroups(flow.deps, by_label(flow))
        self._unfusable = cluster.unfusable_nodes(flow)
        self._epilogues = epilogue_fusion.Epilogues(flow)

    def computing(self, ids: Iterable[int]) -> list[int]:
        """Those that compute. A view, or an item of a tuple, stands for the node that computes its elements."""
        found = []
        for node in (self._graph[id] for id in sorted(ids) if id in self._graph):
            while node.op in ("TupleGetItem", "Depend") or operator_of(node).kind is Kind.VIEW:
                node = self._graph[node.inputs[0]]
            if node.id in self._flow.deps:
                found.append(node.id)
        return found

    def whereabouts(self, ids: Iterable[int]) -> list[str]:
        leaders = list(dict.fromkeys(map(self._groups.of, self.computing(ids))))
        if not leaders:
            return []
        if len(leaders) > 1:
            names = [self._name_of(leader) for leader in leaders[:4]]
            if len(leaders) > 4:
                names.append("…")
            return [f"its operators end in {len(leaders)} kernels: {', '.join(names)}"]
        node = self._graph[leaders[0]]
        size = len(self._groups.members[leaders[0]])
        place = f"in {node.kernel}, a kernel of {count(size, 'operator')}" if size > 1 else "as a kernel by itself"
        return [f"it ends {place}" + (f", which shares {node.launch} with others" if node.launch else "")]

    def _name_of(self, leader: int) -> str:
        return self._graph[leader].kernel or self._graph[leader].shown_name

    def around(self, ids: Iterable[int]) -> Iterator[Decline]:
        """A reason for each edge that leads from these nodes to another kernel, or else from their kernels."""
        own = self.computing(ids)
        edges = self._crossing(own) or self._crossing(self._kernels_of(own))
        for producer, consumer in {(self._groups.of(a), self._groups.of(b)): (a, b) for a, b in edges}.values():
            if reason := self._apart(producer, consumer, is_edge=True):
                yield reason

    def between(self, first: Sequence[int], second: Sequence[int]) -> tuple[Decline | None, str]:
        """The reason that two sets of nodes are in different kernels, and a remark."""
        groups = self._groups
        graph = self._graph
        named = {*first, *second}
        if len(leaders := set(map(groups.of, named))) == 1:
            return None, f"they are one kernel, {self._name_of(min(leaders))}"
        sides = [set(map(groups.of, ids)) for ids in (first, second)]
        edges = [
            edge
            for edge in self._crossing(self._kernels_of(first))
            if any(groups.of(a) in sides[0] and groups.of(b) in sides[1] for a, b in (edge, edge[::-1]))
        ]
        unlinked = next((a, b) for a in reversed(first) for b in second if groups.of(a) != groups.of(b))
        a, b = max(edges, key=lambda edge: len(named.intersection(edge)), default=unlinked)
        reason = self._apart(a, b, is_edge=bool(edges))
        if graph[a].launch and graph[a].launch == graph[b].launch:
            return reason, f"they do share one launch, {graph[a].launch}"
        return reason, "" if reason else "one schedule could run both, but no pass that ran has joined them"

    def _kernels_of(self, ids: Iterable[int]) -> list[int]:
        return [id for leader in dict.fromkeys(map(self._groups.of, ids)) for id in self._groups.members[leader]]

    def _crossing(self, ids: Iterable[int]) -> list[tuple[int, int]]:
        flow = self._flow
        edges = []
        for id in ids:
            edges += [(port.node, id) for port in flow.ports(id)] + [(id, user) for user in sorted(flow.readers[id])]
        return [
            (a, b) for a, b in edges if a in flow.deps and b in flow.deps and self._groups.of(a) != self._groups.of(b)
        ]

    def _apart(self, a: int, b: int, is_edge: bool) -> Decline | None:
        if (found := self._objection(a, b, is_edge)) is None:
            return None
        guard, (message, culprit, reader) = found
        name, info = _RULE_OF_GUARD.get(guard.name, (cluster.PASS.name, cluster.FUSE))
        subject = " and ".join(self._graph[id].shown_name for id in (a, b))
        assert culprit
        return Decline(
            pass_name=name,
            rule=info,
            guard=guard.name,
            message=message,
            subject=subject,
            matched=(a, b),
            bindings={},
            culprit=culprit.id,
            step=0,
            reader=reader.id if reader else None,
        )

    def _objection(self, a: int, b: int, is_edge: bool) -> tuple[Guard, Refusal] | None:
        graph = self._graph
        groups = self._groups
        could_be_epilogue = is_edge and graph[a].op in epilogue_fusion.PRODUCERS and operator_of(graph[b]).fusable
        if could_be_epilogue and (found := self._epilogues.objection(graph[a], self._kernels_of([b]))):
            return found
        if refusal := self._unfusable.get(a) or self._unfusable.get(b):
            return cluster.FUSABLE, refusal
        for first, second in ((a, b), (b, a)):
            if (detour := groups.detour(groups.of(first), groups.of(second))) is not None:
                return cluster.NO_CYCLE, cluster.cycle_refusal(graph, first, second, detour)
        if graph[a].function != graph[b].function:
            return cluster.CONNECTED, Refusal("they are in different functions", graph[b])
        if not is_edge:
            return cluster.CONNECTED, Refusal("neither kernel reads what the other makes", graph[b])
        union = self._kernels_of((a, b))
        if refusal := split.unsized(self._flow, union):
            return split.KNOWN_SIZES, refusal
        if (cut := objection(CostCache(self._flow), self._kernels_of([a]), self._kernels_of([b]))) is None:
            return None
        reason, is_unschedulable = cut
        if is_unschedulable:
            return split.ONE_SCHEDULE, Refusal(f"no one loop can run both kernels: {reason}", graph[a], graph[b])
        return split.QUICKER_AS_ONE, Refusal(reason, graph[a], graph[b])
