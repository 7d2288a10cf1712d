"""Clusters into kernels that one schedule each can run."""

from gkviewer.ir.types import is_sized
from gkviewer.kernels.groups import Groups, by_label, views_around
from gkviewer.kernels.partition import partition
from gkviewer.ops.dataflow import Dataflow
from gkviewer.passes.cluster import edges_among, form_kernel, label_kernel, summary_of, unfusable
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.rules import Guard, Refusal, RuleCard
from gkviewer.rewrite.rulings import subject_of

KNOWN_SIZES = Guard(
    "known-sizes",
    "Every size in the cluster is known, since schedules are chosen by size.",
    fixed="no schedule can be chosen without sizes",
)
ONE_SCHEDULE = Guard("one-schedule", "What stays one kernel fits one loop nest.", fixed="no kernel could be generated")
CUT = RuleCard.of(
    "cut-kernel", "A cluster that no schedule fits → one kernel, and the rest", "rounding", [KNOWN_SIZES, ONE_SCHEDULE]
)
FREE = RuleCard.of(
    "free-matmul", "A padded product → the product alone, for the library, and its padding apart", "exact"
)
JOIN = RuleCard.of("join-padding", "PadAkg or UnPadAkg and its neighbours → one kernel", "rounding")
_PADDING = ("PadAkg", "UnPadAkg")


def _run(driver: Driver) -> None:
    if _free_products(driver):
        _join_padding(driver)
    graph, flow = driver.graph, Dataflow(driver.graph)
    for members in (group for group in by_label(flow) if len(group) > 1):
        if refusal := unsized(flow, members):
            driver.decline(CUT, KNOWN_SIZES, refusal, members)
            continue
        for piece, reason in partition(flow, members)[:-1]:
            piece.sort(key=flow.position.__getitem__)
            note = f"It cannot be one kernel with what follows: {reason}."
            with driver.step(CUT, summary_of(graph, piece), [*piece, *views_around(flow, piece)], note=note) as editor:
                label_kernel(editor, flow, piece, graph.new_kernel("Fused", piece[-1]))


def _free_products(driver: Driver) -> bool:
    graph, before = driver.graph, len(driver.trace.steps)
    for product in [node for node in graph if node.op == "MatMul" and node.kernel]:
        if padding := [graph[id] for id in graph.members_of(product.kernel) if graph[id].op in _PADDING]:
            with driver.step(FREE, subject_of(graph, product), [product.id, *(node.id for node in padding)]) as editor:
                for node in padding:
                    editor.update(node.id, kernel=graph.new_kernel(node.op, node.id))
    return len(driver.trace.steps) > before


def _join_padding(driver: Driver) -> None:
    graph, flow = driver.graph, Dataflow(driver.graph)
    groups = Groups(flow.needs, by_label(flow))
    for producer, consumer in edges_among(flow, unfusable(flow)):
        first, second = groups.of(producer), groups.of(consumer)
        is_padding = graph[producer].op == "UnPadAkg" or graph[consumer].op == "PadAkg"
        if is_padding and first != second and groups.detour(first, second) is None:
            groups.merge(first, second)
    for members in groups.in_order():
        form_kernel(driver, flow, JOIN, members)


def unsized(flow: Dataflow, members: list[int]) -> Refusal | None:
    behind_views = (port.node for member in members for port in flow.ports(member))
    own = (id for member in members for id in (*flow.graph[member].inputs, member))
    for node in (flow.graph[id] for id in (*own, *behind_views)):
        if not is_sized(node.type):
            return Refusal(f"the size of {node.type} is not known yet, so the cut is left until it runs", node)
    return None


PASS = Pass("split", "Cuts clusters into kernels that one schedule can run.", _run, (FREE, JOIN, CUT))
