"""All the indexes that a trace is drawn from."""

from collections.abc import Iterable

from gkviewer.drawing.hierarchy.group_edges import GroupEdgeIndex
from gkviewer.drawing.hierarchy.group_tree import ROOT, GroupTree
from gkviewer.ir.graph import Graph
from gkviewer.support.gc import collector_paused
from gkviewer.trace.history import History
from gkviewer.trace.trace import Step, Trace


class TraceIndex:
    """A trace's history, its tree of groups and the edges between them, kept in step as the trace grows.

    One thread may extend it while another draws the steps that it has already.
    """

    def __init__(self, loaded: Graph) -> None:
        self.has_every_pass = True
        """False for a trace that was cut short, whose groups' rewrites are not all known."""
        self.history = History(loaded)
        self.group_tree = GroupTree(self.history.at(0))
        self.group_edges = GroupEdgeIndex(self.group_tree, self.history.at(0))
        # Sorting all edges for the first picture is the one long job, which the thread that draws is spared.
        for _ in self.group_edges.direct.between(
            self.group_tree, (~ROOT, ~ROOT), {ROOT, *self.group_tree.initially_open}
        ):
            pass

    @staticmethod
    @collector_paused()
    def of(trace: Trace) -> "TraceIndex":
        trace_index = TraceIndex(trace.graph)
        trace_index.has_every_pass = not trace.is_cut_short
        trace_index.extend(trace.steps)
        return trace_index

    def extend(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.history.add(step)
            graph = self.history.at(step.number)
            self.group_tree.add(step, graph)
            self.group_edges.add(step, graph)
