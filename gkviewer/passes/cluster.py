"""Connected fusable nodes into kernels, as far as that makes no cycle."""

from collections import Counter
from collections.abc import Sequence

from gkviewer.ir.graph import Graph
from gkviewer.kernels.groups import Groups, by_label, views_around
from gkviewer.ops.dataflow import Dataflow
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.rewrite.driver import Driver, Pass, subject_of
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.expansion import is_sealed
from gkviewer.rewrite.rules import Guard, RuleCard

NO_CYCLE = Guard("no-cycle", "No path leaves the kernel and comes back into it.")
FUSE = RuleCard.of("fuse-neighbours", "Connected fusable operators → one kernel", "rounding", [NO_CYCLE])
LIBRARY = RuleCard.of("library-kernel", "A library operator → a kernel of its own", "exact")


def summary_of(graph: Graph, members: Sequence[int]) -> str:
    ops = list(Counter(graph[id].op for id in members))
    return " + ".join(ops[:3]) + (" + …" if len(ops) > 3 else "")


def label_kernel(editor: Editor, flow: Dataflow, members: Sequence[int], label: str | None) -> None:
    for id in (*members, *views_around(flow, members)):
        editor.update(id, kernel=label)


def _edges(flow: Dataflow) -> list[tuple[int, int]]:
    graph = flow.graph
    blocked = {graph[id].kernel for id in flow.needs if not operator_of(graph[id]).fusable} - {None}
    free = {
        id: graph[id].function
        for id in flow.needs
        if operator_of(graph[id]).fusable and not is_sealed(graph[id].kernel) and graph[id].kernel not in blocked
    }
    return [(port.node, id) for id in free for port in flow.ports(id) if free.get(port.node) == free[id]]


def _run(driver: Driver) -> None:
    graph, flow = driver.graph, Dataflow(driver.graph)
    groups, edges = Groups(flow.needs, by_label(flow)), _edges(flow)
    while True:
        apart = []
        for producer, consumer in edges:
            first, second = groups.of(producer), groups.of(consumer)
            if first != second and groups.detour(first, second) is None:
                groups.merge(first, second)
            elif first != second:
                apart.append((producer, consumer))
        if len(apart) == len(edges):
            break
        edges = apart
    for members in groups.in_order():
        _form(driver, flow, sorted(members, key=flow.position.__getitem__))
    for (first, second), (producer, consumer) in {(groups.of(a), groups.of(b)): (a, b) for a, b in edges}.items():
        if (detour := groups.detour(first, second)) is not None:
            names = [graph[id].shown_name for id in (producer, consumer, detour)]
            message = "{1} also needs {2}, which is outside and needs the kernel of {0}".format(*names)
            driver.decline(FUSE, NO_CYCLE, message, [producer, consumer], detour, subject=names[1])


def _form(driver: Driver, flow: Dataflow, members: list[int]) -> None:
    graph, last = driver.graph, driver.graph[members[-1]]
    if len({graph[id].kernel or id for id in members}) > 1:
        with driver.step(FUSE, summary_of(graph, members), members) as editor:
            label_kernel(editor, flow, members, graph.new_kernel("Fused", last.id))
    elif operator_of(last).kind is Kind.LIBRARY and last.kernel is None:
        with driver.step(LIBRARY, subject_of(graph, last), members) as editor:
            editor.update(last.id, kernel=graph.new_kernel(last.op, last.id))


PASS = Pass("cluster", "Gathers connected operators into kernels.", _run, (FUSE, LIBRARY))
