"""Groups connected fusable nodes into kernels, as far as that makes no cycle."""

from collections.abc import Sequence

from gkviewer.analysis.dataflow import Dataflow
from gkviewer.analysis.kernel_names import name_of_work
from gkviewer.analysis.shape_arithmetic import shape_arithmetic
from gkviewer.fusion.barriers import BarrierPath, GroupSpans
from gkviewer.fusion.groups import FusionGroups, by_label, views_around
from gkviewer.ir.graph import Graph
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.match_result import subject_of
from gkviewer.rewrite.rules import Guard, Refusal, describe_rule
from gkviewer.trace.rule_info import RuleInfo

_NO_KERNEL = "no kernel could be generated"
FUSABLE = Guard("fusable", "Each is an elementwise, layout or reducing primitive, free to join.", fixed=_NO_KERNEL)
CONNECTED = Guard("connected", "One reads what the other makes, in one function.", fixed="fusing would save nothing")
NO_CYCLE = Guard(
    "no-cycle",
    "No path leaves the kernel and comes back into it.",
    fixed="kernels that wait for each other could never run",
)
FUSE = describe_rule(
    "fuse-neighbours", "Connected fusable operators → one kernel", "rounding", [FUSABLE, CONNECTED, NO_CYCLE]
)
LIBRARY = describe_rule("library-kernel", "A library operator → a kernel of its own", "exact")
_UNFUSABLE = {
    Kind.LIBRARY: "runs as a library call, with launches of its own",
    Kind.COMPOSITE: "has not been expanded into primitives",
    Kind.DYNAMIC: "waits for sizes that only a run will tell",
    Kind.CONTROL: "is control flow, which the host follows",
    Kind.OPAQUE: "is not supported, so no code can be generated for it",
}


def summary_of(graph: Graph, members: Sequence[int]) -> str:
    return name_of_work(graph, (graph[id] for id in members))


def label_kernel(editor: Editor, flow: Dataflow, members: Sequence[int], label: str | None) -> None:
    for id in (*members, *views_around(flow, members)):
        editor.update(id, kernel=label)


def unfusable_nodes(flow: Dataflow) -> dict[int, Refusal]:
    """The nodes that compute but may join no other kernel, each with the reason."""
    graph = flow.graph
    refusals = dict[int, Refusal]()
    on_host = shape_arithmetic(graph, flow.order)
    for members in by_label(flow):
        nodes = [graph[id] for id in members]
        if on_host.issuperset(members) and nodes[0].op not in ("Shape", "Size"):
            message = f"{nodes[0].shown_name} is arithmetic on sizes, which the host works out"
            refusals |= dict.fromkeys(members, Refusal(message, nodes[0]))
        elif odd := next((node for node in nodes if not operator_of(node).fusable), None):
            named = odd.shown_name
            if odd.shown_op.lower() not in named.lower():
                named += f", a {odd.shown_op},"
            for node in nodes:
                in_epilogue = node is not odd and operator_of(odd).kind is Kind.LIBRARY
                subject = f"{node.shown_name} is in one kernel with {odd.shown_name}, which" if in_epilogue else named
                refusals[node.id] = Refusal(f"{subject} {_UNFUSABLE[operator_of(odd).kind]}", odd)
        elif nodes[0].sealed_op:
            message = f"{nodes[0].kernel} stays a kernel of its own, as in MindSpore"
            refusals |= {node.id: Refusal(message, node) for node in nodes}
    return refusals


def edges_among(flow: Dataflow, unfusable: dict[int, Refusal]) -> list[tuple[int, int]]:
    """From producer to consumer, wherever a kernel might hold both."""
    free = {id: flow.graph[id].function for id in flow.deps if id not in unfusable}
    return [(port.node, id) for id in free for port in flow.ports(id) if free.get(port.node) == free[id]]


def cycle_refusal(graph: Graph, producer: int, consumer: int, detour: int) -> Refusal:
    first, second, between = (subject_of(graph, graph[id]) for id in (producer, consumer, detour))
    message = f"{between} lies between {first} and {second}, so a kernel of both would wait for itself"
    return Refusal(message, graph[detour])


def _merge_along(edges: list[tuple[int, int]], groups: FusionGroups, barriers: BarrierPath) -> list[tuple[int, int]]:
    """Merges the groups at the ends of each edge until no more can be. Returns the edges that would make a cycle."""
    spans = GroupSpans(barriers, groups.members)
    while True:
        apart = []
        for producer, consumer in edges:
            first = groups.of(producer)
            second = groups.of(consumer)
            if first == second:
                continue
            if spans.are_apart(first, second) or groups.detour(first, second) is not None:
                apart.append((producer, consumer))
            else:
                groups.merge(first, second)
                spans.merge(first, second, groups.of(producer))
        if len(apart) == len(edges):
            return edges
        edges = apart


def _run(driver: Driver) -> None:
    graph = driver.graph
    flow = driver.flow
    unfusable = unfusable_nodes(flow)
    groups = FusionGroups(flow.deps, by_label(flow))
    barriers = BarrierPath(flow, unfusable.keys())
    unfused = _merge_along(edges_among(flow, unfusable), groups, barriers)
    for members in groups.in_order():
        first_node = graph[members[0]]
        if operator_of(first_node).kind is Kind.LIBRARY and first_node.kernel is None:
            with driver.step(LIBRARY, subject_of(graph, first_node), members) as editor:
                editor.update(first_node.id, kernel=graph.new_kernel(first_node.op, first_node.id))
        form_kernel(driver, flow, FUSE, members)
    one_edge_for_each_pair = {(groups.of(a), groups.of(b)): (a, b) for a, b in unfused}
    for (first, second), (producer, consumer) in one_edge_for_each_pair.items():
        detour = barriers.barrier_between(producer, consumer)
        if detour is None:
            detour = groups.detour(first, second)
        if detour is not None:
            refusal = cycle_refusal(graph, producer, consumer, detour)
            driver.decline(FUSE, NO_CYCLE, refusal, [producer, consumer], subject=subject_of(graph, graph[consumer]))


def form_kernel(driver: Driver, flow: Dataflow, rule: RuleInfo, group: Sequence[int]) -> None:
    """Labels a group as one kernel, in one step, unless it is one already."""
    graph = driver.graph
    members = sorted(group, key=flow.position.__getitem__)
    if len({graph[id].kernel or id for id in members}) > 1:
        with driver.step(rule, summary_of(graph, members), members) as editor:
            label_kernel(editor, flow, members, graph.new_kernel("Fused", members[-1]))


PASS = Pass("cluster", "Gathers connected operators into kernels.", _run, (FUSE, LIBRARY))
