"""The job that opens and traces. It imports no more than it has to before the first picture."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gkviewer.analysis.summary import GraphSummary
from gkviewer.formats.loading import check, read
from gkviewer.ir.graph import Graph
from gkviewer.passes.pipeline import as_traced, run_pipeline
from gkviewer.support.gc import collector_paused
from gkviewer.trace.trace import Options, Trace
from gkviewer.workers.events import GraphLoaded, PassFinished
from gkviewer.workspace.open import Source, has_own_steps, is_saved_work, own_steps

if TYPE_CHECKING:
    from gkviewer.workspace.gkv import SavedWorkspace

Report = Callable[[Any], None]


@collector_paused()
def trace(report: Report, source: Source | Graph, options: Options) -> "SavedWorkspace | None":
    """Reports the graph, then its summary once it is known to be sound, then each pass as soon as it has run.

    Of saved work, it returns all but the trace."""
    if not isinstance(source, Graph) and is_saved_work(source):
        return _reopen(report, source)
    if isinstance(source, Graph):
        _run_passes(report, source, options, is_checked=True)
    elif isinstance(source, Path) and not has_own_steps(source):
        _run_passes(report, read(source), options, is_checked=False)
    else:
        own_steps(source, options, partial(_report_own_pass, report))
    return None


def _reopen(report: Report, path: Path) -> "SavedWorkspace":
    from gkviewer.workspace.gkv import load_work

    trace = (work := load_work(path)).trace
    _report_own_graph(report, trace)
    for record in trace.passes:
        report(PassFinished(record, trace.steps[record.steps.start - 1 : record.last_step]))
    return replace(work, trace=Trace(Graph()))


def _run_passes(report: Report, loaded: Graph, options: Options, is_checked: bool) -> None:
    sized = loaded
    is_changed = options.dims or options.ranks or options.replicated
    if not is_changed:
        report(GraphLoaded(loaded, sized))
    if not is_checked:
        check(loaded)
    if is_changed:
        from gkviewer.runtime.run import error_context

        with error_context(loaded):
            report(GraphLoaded(loaded, sized := as_traced(loaded, options)))
    report(GraphSummary.of(sized))
    run_pipeline(sized, replace(options, dims={}), after_pass=partial(_report_pass, report))


def _report_own_pass(report: Report, so_far: Trace) -> None:
    if len(so_far.passes) == 1:
        _report_own_graph(report, so_far)
    _report_pass(report, so_far)


def _report_own_graph(report: Report, trace: Trace) -> None:
    report(GraphLoaded(None, trace.graph, trace.options))
    report(GraphSummary.of(trace.graph))


def _report_pass(report: Report, so_far: Trace) -> None:
    record = so_far.passes[-1]
    report(PassFinished(record, so_far.steps[record.steps.start - 1 :]))
