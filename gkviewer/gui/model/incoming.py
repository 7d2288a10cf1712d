"""A trace on its way from the worker that makes it."""

import threading

from gkviewer.analysis.summary import GraphSummary
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.ir.graph import Graph
from gkviewer.trace.trace import Options, Trace
from gkviewer.workers.opening import GraphLoaded, GraphVerified, NodesDescribed, OpenEvent, PassFinished

_MOST_WAIT_S = 0.3


class IncomingTrace:
    """Puts a trace and its index together from an OpenJob's events.

    Each event goes first to `index`, on the worker's thread, since that is slow, and then to `add`, on the UI thread.
    """

    def __init__(self, options: Options, waits_for_picture: bool) -> None:
        self.trace = Trace(Graph(), options)
        self.loaded: Graph | None = None
        self.trace_index = TraceIndex(Graph())
        self.summary = GraphSummary()
        self._may_index_steps = threading.Event()
        if not waits_for_picture:
            self._may_index_steps.set()

    @classmethod
    def complete(cls, trace: Trace, loaded: Graph | None) -> "IncomingTrace":
        """Indexes, all at once, a trace that was made in this process."""
        incoming = cls(trace.options, waits_for_picture=False)
        incoming.trace = trace
        incoming.loaded = loaded
        incoming.trace_index = TraceIndex.of(trace)
        incoming.summary = GraphSummary.of(trace.graph)
        return incoming

    def index(self, event: OpenEvent) -> None:
        if isinstance(event, GraphLoaded):
            self.loaded = event.loaded
            self.trace.graph = event.sized
            self.trace.options = event.options or self.trace.options
            self.trace_index = TraceIndex(event.sized)
        elif isinstance(event, PassFinished):
            self._may_index_steps.wait(_MOST_WAIT_S)
            self.trace_index.extend(event.steps)

    def add(self, event: OpenEvent) -> None:
        if isinstance(event, GraphVerified):
            self.summary = event.summary
        elif isinstance(event, NodesDescribed):
            self.trace.graph.facts.nodes.update(event.nodes)
        elif isinstance(event, PassFinished):
            self.trace.passes.append(event.record)
            self.trace.steps += event.steps

    def picture_shown(self) -> None:
        """Indexing the steps waits for this, since a first picture takes twice as long while it runs."""
        self._may_index_steps.set()
