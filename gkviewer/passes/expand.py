"""Composite operators into primitives, so that they can fuse with their neighbours."""

from gkviewer.ir.types import is_sized
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.expansion import expand
from gkviewer.rewrite.guards import NEEDS_SIZES
from gkviewer.rewrite.match_result import subject_of
from gkviewer.rewrite.rules import Guard, Refusal, describe_rule
from gkviewer.support.errors import IllTyped

KNOWN_SIZES = Guard("known-sizes", "The sizes that the expansion is written in are known.", fixed=NEEDS_SIZES)
EXPAND = describe_rule(
    "expand-operator", "A composite operator → its primitives, as one kernel", "exact", [KNOWN_SIZES]
)


def _run(driver: Driver) -> None:
    graph = driver.graph
    for id in [node.id for node in graph.order() if operator_of(node).kind is Kind.COMPOSITE]:
        if node := graph.nodes.get(id):
            try:
                with driver.step(EXPAND, subject_of(graph, node), [id]) as editor:
                    expand(editor, node)
            except (IllTyped, TypeError, ValueError, LookupError):
                unsized = next((graph[source] for source in node.inputs if not is_sized(graph[source].type)), None)
                if unsized is None:
                    raise
                message = f"{unsized.shown_name} is {unsized.type}, so the expansion is left until it runs"
                driver.decline(EXPAND, KNOWN_SIZES, Refusal(message, unsized), [id], subject=subject_of(graph, node))


PASS = Pass("expand", "Spells composite operators out as primitives.", _run, (EXPAND,))
