"""Which two steps of a trace to compare, where the user has not said."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from gkviewer.ir.graph import Graph
from gkviewer.ops.collectives import ranks_of
from gkviewer.passes.inline import INLINE
from gkviewer.runtime.backend import Backend
from gkviewer.runtime.inputs.feeds import require_typed
from gkviewer.runtime.legalize import is_implemented, live_nodes, require_runnable
from gkviewer.runtime.ranks import on_ranks
from gkviewer.support.errors import GkError
from gkviewer.trace.dumps import failed_pass, main_stages
from gkviewer.trace.trace import Cursor, PassRecord, Trace


def obstacle_to_running(graph: Graph, backend: Backend | None = None) -> str | None:
    """Why this backend, or else our interpreter, could not run the graph. None if it could."""
    try:
        require_runnable(graph, needs_weights=False, supports=backend.supports if backend else is_implemented)
        require_typed(graph)
        on_ranks(graph, ranks_of(graph))
    except GkError as error:
        return str(error)
    return None


def can_run(graph: Graph, backend: Backend | None = None) -> bool:
    return obstacle_to_running(graph, backend) is None


def runnable_span(trace: Trace) -> tuple[int, int]:
    """The first step and the last.

    Of a folder of dumps: the graph that MindSpore runs, and the earliest that can run on the same values. The first
    dumps cannot, since they have no types.
    """
    if len(trace.passes) < 2 or not trace.is_imported or trace.graph.format != "ir":
        return 0, len(trace.steps)
    stops = sorted(set(_stops(trace, main_stages(trace))))
    cursor = Cursor(trace)

    def graph_at(number: int) -> Graph:
        cursor.seek(number)
        return cursor.graph

    last = next((stop for stop in reversed(stops) if can_run(graph_at(stop))), None)
    if last is None:
        failed = failed_pass(trace)
        latest = failed.last_step if failed else stops[-1]  # whose cause is the one worth hearing
        return latest, latest
    needed = _values_to_supply(graph_at(last))
    return next(stop for stop in stops if needed <= graph_at(stop).nodes.keys() and can_run(cursor.graph)), last


def _stops(trace: Trace, records: Sequence[PassRecord]) -> Iterator[int]:
    """The steps that are dumps. Inlining changes no value, so what it leaves is as real as a dump."""
    for record in records:
        yield record.last_step
        if record is not records[0]:
            inlined = list(takewhile(lambda number: trace.steps[number - 1].rule.name == INLINE.name, record.steps))
            yield from inlined[-1:]


def _values_to_supply(graph: Graph) -> set[int]:
    """Its inputs and the parameters that have no value. A constant that a dump leaves out is one of those."""
    sources = (node for node in live_nodes(graph) if node.op in ("Input", "Parameter") and not node.function)
    return {node.id for node in sources if "value" not in node.attrs}


def chosen_span(trace: Trace, before: int | str | None, after: int | str | None) -> tuple[int, int]:
    if before is None or after is None:
        first, last = runnable_span(trace)
        before = first if before is None else before
        after = last if after is None else after
    return trace.step_number(before), trace.step_number(after)
