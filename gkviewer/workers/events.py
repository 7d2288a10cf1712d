"""What a worker reports while it opens and traces a graph."""

from typing import NamedTuple

from gkviewer.ir.graph import Graph
from gkviewer.trace.trace import Options, PassRecord, Step


class GraphLoaded(NamedTuple):
    """Perhaps not verified yet. It is sent ahead, so that the window can index it meanwhile."""

    loaded: Graph | None
    """None where the steps were taken elsewhere."""
    sized: Graph
    options: Options | None = None
    """Those that the steps were taken with, if not the ones that were asked for."""


class PassFinished(NamedTuple):
    record: PassRecord
    steps: list[Step]
