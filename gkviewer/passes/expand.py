"""Composite operators into primitives, so that they can fuse with their neighbours."""

from gkviewer.ops.operator import Kind, operator_of
from gkviewer.rewrite.driver import Driver, Pass, subject_of
from gkviewer.rewrite.expansion import expand
from gkviewer.rewrite.rules import RuleCard

EXPAND = RuleCard.of("expand-operator", "A composite operator → its primitives, as one kernel", "exact")


def _run(driver: Driver) -> None:
    graph = driver.graph
    for id in [node.id for node in graph.order() if operator_of(node).kind is Kind.COMPOSITE]:
        if node := graph.nodes.get(id):
            with driver.step(EXPAND, subject_of(graph, node), [id]) as editor:
                expand(editor, node)


PASS = Pass("expand", "Spells composite operators out as primitives.", _run, (EXPAND,))
