"""Replaces composite operators with primitives, so that they can fuse with their neighbours."""

from collections.abc import Iterable

from gkviewer.analysis.shape_arithmetic import shape_arithmetic
from gkviewer.ir.node import Node
from gkviewer.ir.types import is_sized
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.expansion import expand
from gkviewer.rewrite.guards import NEEDS_SIZES
from gkviewer.rewrite.match_result import subject_of
from gkviewer.rewrite.rules import Guard, Refusal, describe_rule
from gkviewer.support.errors import IllTyped

KNOWN_SIZES = Guard("known-operand-sizes", "The sizes that the expansion is written in are known.", fixed=NEEDS_SIZES)
EXPAND = describe_rule(
    "expand-operator", "A composite operator → its primitives, as one kernel", "exact", [KNOWN_SIZES]
)


def _run(driver: Driver) -> None:
    graph = driver.graph
    ordered = graph.order()
    on_host = shape_arithmetic(graph, ordered)
    pending = _composites(node for node in ordered if node.id not in on_host)[::-1]
    while pending:
        if node := graph.nodes.get(pending.pop()):
            made = _expand_or_decline(driver, node)
            pending += _composites(made)[::-1]  # an expansion may use other composites


def _composites(nodes: Iterable[Node]) -> list[int]:
    return [node.id for node in nodes if operator_of(node).kind is Kind.COMPOSITE]


def _expand_or_decline(driver: Driver, node: Node) -> list[Node]:
    """Returns the nodes that it made."""
    graph = driver.graph
    subject = subject_of(graph, node)
    earlier_steps = len(driver.trace.steps)
    try:
        with driver.step(EXPAND, subject, [node.id]) as editor:
            expand(editor, node)
    except (IllTyped, TypeError, ValueError, LookupError):
        unsized = next((graph[source] for source in node.inputs if not is_sized(graph[source].type)), None)
        if unsized is None:
            raise
        message = f"{unsized.shown_name} is {unsized.type}, so the expansion is left until it runs"
        driver.decline(EXPAND, KNOWN_SIZES, Refusal(message, unsized), [node.id], subject=subject)
    return [new for step in driver.trace.steps[earlier_steps:] for old, new in step.edit.values() if new and not old]


PASS = Pass("expand", "Spells composite operators out as primitives.", _run, (EXPAND,))
