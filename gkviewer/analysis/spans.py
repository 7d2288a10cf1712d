"""Which two steps of a trace to compare, where the user has not said."""

from gkviewer.ir.graph import Graph
from gkviewer.rewrite.trace import Cursor, Trace
from gkviewer.runtime.preparation import live_nodes


def has_opaque(graph: Graph) -> bool:
    return any(node.op == "Opaque" for node in live_nodes(graph))


def runnable_span(trace: Trace) -> tuple[int, int]:
    """The first and the last. In a folder of dumps, where the early ones have no types: the first and last that run."""
    if not (trace.graph.path and trace.graph.path.is_dir()):
        return 0, len(trace.steps)
    cursor = Cursor(trace)

    def can_run(number: int) -> bool:
        cursor.seek(number)
        return not has_opaque(cursor.graph)

    ends = sorted({record.last_step for record in trace.passes})
    first = next(filter(can_run, ends), 0)
    return first, next(filter(can_run, reversed(ends)), len(trace.steps))


def chosen_span(trace: Trace, before: int | str | None, after: int | str | None) -> tuple[int, int]:
    first, last = runnable_span(trace)
    return trace.step_number(first if before is None else before), trace.step_number(last if after is None else after)
