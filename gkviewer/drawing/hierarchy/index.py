"""All the indexes that a trace is drawn from."""

from collections.abc import Iterable

from gkviewer.drawing.hierarchy.group_edges import GroupEdgeIndex
from gkviewer.drawing.hierarchy.group_tree import ROOT, GroupTree
from gkviewer.ir.graph import Graph
from gkviewer.trace.history import History
from gkviewer.trace.trace import Step, Trace


class TraceIndex:
    """One thread may extend it while another draws the steps that it has already."""

    def __init__(self, loaded: Graph) -> None:
        self.history = History(loaded)
        self.outline = GroupTree(self.history.at(0))
        self.bundles = GroupEdgeIndex(self.outline, self.history.at(0))
        # Sorting all edges for the first picture is the one long job, which the thread that draws is spared.
        for _ in self.bundles.direct.between(self.outline, (~ROOT, ~ROOT), {ROOT, *self.outline.first_open}):
            pass

    @staticmethod
    def of(trace: Trace) -> "TraceIndex":
        trace_index = TraceIndex(trace.graph)
        trace_index.extend(trace.steps)
        return trace_index

    def extend(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.history.add(step)
            graph = self.history.at(step.number)
            self.outline.add(step, graph)
            self.bundles.add(step, graph)
