"""Which two steps of a trace to compare, where the user has not said."""

from gkviewer.ir.graph import Graph
from gkviewer.ops.collectives import ranks_of
from gkviewer.passes.inline import INLINE
from gkviewer.runtime.backend import Backend
from gkviewer.runtime.legalize import is_implemented, require_runnable
from gkviewer.runtime.ranks import on_ranks
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Cursor, Trace


def can_run(graph: Graph, backend: Backend | None = None) -> bool:
    """Whether this backend, or else our interpreter, could run the graph."""
    try:
        require_runnable(graph, needs_weights=False, supports=backend.supports if backend else is_implemented)
        on_ranks(graph, ranks_of(graph))
    except GkError:
        return False
    return True


def runnable_span(trace: Trace) -> tuple[int, int]:
    """The first and the last. Of a folder's dumps, where the early ones have no types: the first and last that run."""
    if len(trace.passes) < 2 or not trace.is_imported:
        return 0, len(trace.steps)
    cursor = Cursor(trace)

    def runs(number: int) -> bool:
        cursor.seek(number)
        return can_run(cursor.graph)

    # Inlining changes no value, so what it leaves is as real as a dump.
    inlined = (step.number for step in trace.steps if step.rule.name == INLINE.name)
    ends = sorted({0, *inlined, *(record.last_step for record in trace.passes)})
    return next(filter(runs, ends), 0), next(filter(runs, ends[::-1]), ends[-1])


def chosen_span(trace: Trace, before: int | str | None, after: int | str | None) -> tuple[int, int]:
    first, last = runnable_span(trace)
    return trace.step_number(first if before is None else before), trace.step_number(last if after is None else after)
