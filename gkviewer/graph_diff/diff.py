"""The difference between any two graphs, as counts and as a trace from one to the other."""

from dataclasses import dataclass

from gkviewer.graph_diff.conversions import is_conversion_of
from gkviewer.graph_diff.trace_builder import TraceBuilder
from gkviewer.ir.graph import Graph
from gkviewer.support.gc import collector_paused
from gkviewer.trace.trace import Trace

PASS_NAME = "diff"


@dataclass(frozen=True)
class Diff:
    """The counts are of operators, and of such inputs, parameters and outputs as differ."""

    same: int
    changed: int
    removed: int
    added: int
    trace: Trace
    """From a, a step for each hunk of change, to what b computes under a's names."""

    def as_json(self) -> dict[str, int]:
        return {"same": self.same, "changed": self.changed, "removed": self.removed, "added": self.added}


@collector_paused()
def diff_graphs(a: Graph, b: Graph) -> Diff:
    builder = TraceBuilder(a)
    tally = builder.add_pass(
        PASS_NAME, f"What differs between {a.name} and {b.name}.", b, is_conversion=is_conversion_of(a, b)
    )
    builder.trace.second_path = b.path
    return Diff(*tally, builder.trace)
