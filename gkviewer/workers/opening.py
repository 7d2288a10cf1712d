"""The job that opens and traces a source, and the events by which the window follows it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from gkviewer.support.gc import collector_paused
from gkviewer.workers.job import Job, Report
from gkviewer.workspace.open import Source, TraceListener, is_saved_work, open_trace

if TYPE_CHECKING:
    from gkviewer.analysis.summary import GraphSummary
    from gkviewer.ir.file_facts import WrittenNode
    from gkviewer.ir.graph import Graph
    from gkviewer.trace.trace import Options, PassRecord, Step, Trace
    from gkviewer.workspace.workspace import Workspace


class GraphLoaded(NamedTuple):
    """The graph has been read. It is sent before it is verified, so that the window can index it meanwhile."""

    loaded: Graph | None
    """None where the steps were taken elsewhere."""
    sized: Graph
    options: Options | None = None
    """Those that the steps were taken with, if not the ones that were asked for."""


class GraphVerified(NamedTuple):
    summary: GraphSummary


class PassFinished(NamedTuple):
    record: PassRecord
    steps: list[Step]


class NodesDescribed(NamedTuple):
    """The nodes as their file wrote them. They come with the first pass, so that the first picture does not wait."""

    nodes: dict[int, WrittenNode]


OpenEvent: TypeAlias = GraphLoaded | GraphVerified | NodesDescribed | PassFinished


@dataclass(frozen=True)
class OpenJob(Job["Workspace | None"]):
    """Reports the graph and then each pass, as events. Of saved work, it returns all but the trace."""

    source: Source | Graph
    options: Options

    def run(self, report: Report) -> Workspace | None:
        reporter = _Reporter(report)
        with collector_paused():
            if not is_saved_work(self.source):
                open_trace(self.source, self.options, listener=reporter)
                return None
            from gkviewer.ir.graph import Graph
            from gkviewer.trace.trace import Trace
            from gkviewer.workspace.gkv import load_work

            work = load_work(self.source)
            reporter.replay(work.trace)
            return replace(work, trace=Trace(Graph()))


class _Reporter(TraceListener):
    """Turns the progress of opening into events."""

    def __init__(self, report: Report) -> None:
        self._report = report

    def graph_read(self, loaded: Graph | None, sized: Graph, options: Options | None = None) -> None:
        with sized.facts.without_nodes():
            self._report(GraphLoaded(loaded, sized, options))

    def graph_verified(self, sized: Graph) -> None:
        from gkviewer.analysis.summary import GraphSummary

        self._report(GraphVerified(GraphSummary.of(sized)))

    def pass_finished(self, so_far: Trace) -> None:
        if len(so_far.passes) == 1:
            self._report(NodesDescribed(so_far.graph.facts.nodes))
        self._report_pass(so_far, so_far.passes[-1])

    def replay(self, trace: Trace) -> None:
        """Reports a finished trace as if it were being made."""
        self.graph_read(None, trace.graph, trace.options)
        self.graph_verified(trace.graph)
        for record in trace.passes:
            self._report_pass(trace, record)

    def _report_pass(self, trace: Trace, record: PassRecord) -> None:
        self._report(PassFinished(record, trace.steps[record.steps.start - 1 : record.last_step]))
