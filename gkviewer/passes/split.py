"""Splits clusters into kernels that one schedule each can run, and run well."""

from gkviewer.analysis.dataflow import Dataflow
from gkviewer.analysis.uses import handed_on
from gkviewer.fusion.candidates import Candidate
from gkviewer.fusion.groups import FusionGroups, by_label, views_around
from gkviewer.fusion.partition import Partitioner
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import is_sized
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.passes.cluster import edges_among, form_kernel, label_kernel, summary_of, unfusable_nodes
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.match_result import subject_of
from gkviewer.rewrite.rules import Guard, Refusal, describe_rule
from gkviewer.support.text import byte_size

KNOWN_SIZES = Guard(
    "known-sizes",
    "Every size in the kernel is known, since schedules are chosen by size.",
    fixed="no schedule can be chosen without sizes",
)
ONE_SCHEDULE = Guard("one-schedule", "What stays one kernel fits one loop nest.", fixed="no kernel could be generated")
QUICKER_AS_ONE = Guard(
    "quicker-as-one",
    "What stays one kernel is no slower so, by the cost model of bytes, arithmetic and launches.",
    fixed="a kernel is cut in the same way when it runs",
)
GUARDS = KNOWN_SIZES, ONE_SCHEDULE, QUICKER_AS_ONE
CUT = describe_rule(
    "cut-kernel", "A cluster that no schedule fits, or none runs well → one kernel, and the rest", "rounding", GUARDS
)
RECOMPUTE = describe_rule(
    "recompute-producer",
    "A cheap value that another kernel reads → a copy of its operators in that kernel, and no trip through memory",
    "rounding",
)
FREE = describe_rule(
    "free-matmul", "A padded product → the product alone, for the library, and its padding apart", "exact"
)
JOIN = describe_rule("join-padding", "PadAkg or UnPadAkg and its neighbours → one kernel", "rounding")
_PADDING = ("PadAkg", "UnPadAkg")


def _run(driver: Driver) -> None:
    if _free_matmuls(driver):
        _join_padding(driver)
    graph = driver.graph
    flow = driver.flow
    partitioner = Partitioner(flow)
    for members in (group for group in by_label(flow) if len(group) > 1):
        if refusal := unsized(flow, members):
            driver.decline(CUT, KNOWN_SIZES, refusal, members)
            continue
        candidates = partitioner.candidates(members)
        label = graph[members[0]].kernel
        labels = [label] * len(candidates)
        for number, candidate in enumerate(candidates[:-1]):
            own = sorted(candidate.members, key=flow.position.__getitem__)
            note = f"It is not one kernel with what follows: {candidate.reason}."
            with driver.step(CUT, summary_of(graph, own), [*own, *views_around(flow, own)], note=note) as editor:
                labels[number] = graph.new_kernel("Fused", own[-1])
                label_kernel(editor, flow, own, labels[number])
        # The last first, so that each finds the originals of what it copies.
        for candidate, label in reversed(list(zip(candidates, labels, strict=True))):
            if candidate.rematerialized:
                _recompute(driver, flow, candidate, label)


def _recompute(driver: Driver, flow: Dataflow, candidate: Candidate, label: str | None) -> None:
    graph = driver.graph
    copies = dict[int, int]()
    members = [id for id in candidate.members if id in graph]
    rematerialized = [id for id in sorted(candidate.rematerialized, key=flow.position.__getitem__) if id in graph]
    spared = {port for id in members for port in flow.ports(id) if port.node in candidate.rematerialized}
    note = f"This kernel no longer reads {byte_size(sum(flow.type_of(port).nbytes for port in spared))} from another."
    with driver.step(RECOMPUTE, summary_of(graph, rematerialized), rematerialized, note=note) as editor:

        def copied(id: int) -> int:
            """The node's copy in this kernel if it is rematerialised or passes on such a value, or else itself."""
            between = []
            node = graph[id]
            while node.id not in copies and (source := _carried(graph, node)):
                if node.op != "TupleGetItem":
                    between.append(node)
                node = source
            if node.id not in copies:
                return id
            copy = copies[node.id]
            for node in reversed(between):
                copy = editor.clone(node, (copy, *node.inputs[1:]), kernel=None if node.op == "Depend" else label)
                copies[node.id] = copy
            return copy

        for id in rematerialized:
            copies[id] = editor.clone(graph[id], [copied(source) for source in graph[id].inputs], kernel=label)
        for id in members:
            editor.rewire(id, [copied(source) for source in graph[id].inputs])


def _carried(graph: Graph, node: Node) -> Node | None:
    return graph[node.inputs[0]] if operator_of(node).kind is Kind.VIEW else handed_on(graph, node)


def _free_matmuls(driver: Driver) -> bool:
    """Moves padding out of each MatMul's kernel. Returns whether there was any."""
    graph = driver.graph
    before = len(driver.trace.steps)
    for matmul in [node for node in graph if node.op == "MatMul" and node.kernel]:
        if padding := [graph[id] for id in graph.members_of(matmul.kernel) if graph[id].op in _PADDING]:
            with driver.step(FREE, subject_of(graph, matmul), [matmul.id, *(node.id for node in padding)]) as editor:
                for node in padding:
                    editor.update(node.id, kernel=graph.new_kernel(node.op, node.id))
    return len(driver.trace.steps) > before


def _join_padding(driver: Driver) -> None:
    graph = driver.graph
    flow = driver.flow
    groups = FusionGroups(flow.deps, by_label(flow))
    for producer, consumer in edges_among(flow, unfusable_nodes(flow)):
        first = groups.of(producer)
        second = groups.of(consumer)
        is_padding = graph[producer].op == "UnPadAkg" or graph[consumer].op == "PadAkg"
        if is_padding and first != second and groups.detour(first, second) is None:
            groups.merge(first, second)
    for members in groups.in_order():
        form_kernel(driver, flow, JOIN, members)


def unsized(flow: Dataflow, members: list[int]) -> Refusal | None:
    """Why these nodes cannot be scheduled yet, if the size of any of their values is not known."""
    if flow.is_sized:
        return None
    behind_views = (port.node for member in members for port in flow.ports(member))
    own = (id for member in members for id in (*flow.graph[member].inputs, member))
    for node in (flow.graph[id] for id in (*own, *behind_views)):
        if not is_sized(node.type):
            return Refusal(f"the size of {node.type} is not known yet, so this is left until it runs", node)
    return None


PASS = Pass(
    "split", "Cuts clusters into the kernels that a cost model finds quickest.", _run, (FREE, JOIN, CUT, RECOMPUTE)
)
