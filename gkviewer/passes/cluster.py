"""Connected fusable nodes into kernels, as far as that makes no cycle."""

from collections import Counter
from collections.abc import Sequence

from gkviewer.analysis.dataflow import Dataflow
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
    ops = list(Counter(graph[id].op for id in members))
    return " + ".join(ops[:3]) + (" + …" if len(ops) > 3 else "")


def label_kernel(editor: Editor, flow: Dataflow, members: Sequence[int], label: str | None) -> None:
    for id in (*members, *views_around(flow, members)):
        editor.update(id, kernel=label)


def unfusable_nodes(flow: Dataflow) -> dict[int, Refusal]:
    """The nodes that compute but may join no other kernel, each with the reason."""
    graph = flow.graph
    refusals = dict[int, Refusal]()
    for members in by_label(flow):
        nodes = [graph[id] for id in members]
        if odd := next((node for node in nodes if not operator_of(node).fusable), None):
            named = (
                odd.shown_name
                if odd.shown_op.lower() in odd.shown_name.lower()
                else f"{odd.shown_name}, a {odd.shown_op},"
            )
            refusals |= dict.fromkeys(members, Refusal(f"{named} {_UNFUSABLE[operator_of(odd).kind]}", odd))
        elif nodes[0].sealed_op:
            message = f"{nodes[0].kernel} stays a kernel of its own, as in MindSpore"
            refusals |= {node.id: Refusal(message, node) for node in nodes}
    return refusals


def edges_among(flow: Dataflow, unfusable: dict[int, Refusal]) -> list[tuple[int, int]]:
    """From producer to consumer, wherever a kernel might hold both."""
    free = {id: flow.graph[id].function for id in flow.needs if id not in unfusable}
    return [(port.node, id) for id in free for port in flow.ports(id) if free.get(port.node) == free[id]]


def cycle_refusal(graph: Graph, producer: int, consumer: int, detour: int) -> Refusal:
    names = (subject_of(graph, graph[id]) for id in (producer, consumer, detour))
    return Refusal(
        "{2} lies between {0} and {1}, so a kernel of both would wait for itself".format(*names), graph[detour]
    )


def _run(driver: Driver) -> None:
    graph = driver.graph
    flow = driver.flow
    unfusable = unfusable_nodes(flow)
    groups = FusionGroups(flow.needs, by_label(flow))
    edges = edges_among(flow, unfusable)
    barrier_path = BarrierPath(flow, unfusable.keys())
    spans = GroupSpans(barrier_path, groups.members)
    while True:
        apart = []
        for producer, consumer in edges:
            first = groups.of(producer)
            second = groups.of(consumer)
            if first != second and not spans.are_apart(first, second) and groups.detour(first, second) is None:
                groups.merge(first, second)
                spans.merge(first, second, groups.of(producer))
            elif first != second:
                apart.append((producer, consumer))
        if len(apart) == len(edges):
            break
        edges = apart
    for members in groups.in_order():
        first_node = graph[members[0]]
        if operator_of(first_node).kind is Kind.LIBRARY and first_node.kernel is None:
            with driver.step(LIBRARY, subject_of(graph, first_node), members) as editor:
                editor.update(first_node.id, kernel=graph.new_kernel(first_node.op, first_node.id))
        form_kernel(driver, flow, FUSE, members)
    for (first, second), (producer, consumer) in {(groups.of(a), groups.of(b)): (a, b) for a, b in edges}.items():
        if (detour := barrier_path.between(producer, consumer)) is not None or (
            detour := groups.detour(first, second)
        ) is not None:
            refusal = cycle_refusal(graph, producer, consumer, detour)
            driver.decline(FUSE, NO_CYCLE, refusal, [producer, consumer], subject=subject_of(graph, graph[consumer]))


def form_kernel(driver: Driver, flow: Dataflow, rule: RuleInfo, group: Sequence[int]) -> None:
    """One step, unless they are one kernel already."""
    graph = driver.graph
    members = sorted(group, key=flow.position.__getitem__)
    if len({graph[id].kernel or id for id in members}) > 1:
        with driver.step(rule, summary_of(graph, members), members) as editor:
            label_kernel(editor, flow, members, graph.new_kernel("Fused", members[-1]))


PASS = Pass("cluster", "Gathers connected operators into kernels.", _run, (FUSE, LIBRARY))
