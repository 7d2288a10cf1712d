"""What the window asks of its workers, once a trace is open."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gkviewer.workers.job import Job, Report, TraceJob

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from gkviewer.analysis.tensor_stats import TensorStats
    from gkviewer.comparison.by_pass import PassTime
    from gkviewer.comparison.result import Comparison
    from gkviewer.debug.bisect import Bisection
    from gkviewer.debug.layers.result import Layers
    from gkviewer.debug.node_errors import NodeError, NodeValues
    from gkviewer.debug.step_check import StepCheck
    from gkviewer.debug.why import WhyAnswer
    from gkviewer.drawing.layout.request import Geometry, LayoutRequest
    from gkviewer.export.reproducer import Reproducer
    from gkviewer.formats.operator_doc import OperatorDoc
    from gkviewer.ir.file_facts import SchemaKey
    from gkviewer.ir.graph import Graph
    from gkviewer.ir.tensor import Tensor
    from gkviewer.remote.machine import Machine
    from gkviewer.runtime.config import RunConfig
    from gkviewer.runtime.listing import KernelListing
    from gkviewer.selftest.results import SelfTest
    from gkviewer.trace.trace import Trace
    from gkviewer.workspace.sources import SourceFiles
    from gkviewer.workspace.workspace import Workspace


def _workspace(trace: Trace) -> Workspace:
    from gkviewer.workspace.workspace import Workspace

    return Workspace(trace)


def _machine(host: str | None, report: Report) -> AbstractContextManager[Machine]:
    from gkviewer.remote.choice import machine_at

    if host:
        report(f"Connecting to {host}")
    return machine_at(host)


@dataclass(frozen=True)
class LayoutJob(Job["Geometry"]):
    """Has Graphviz place boxes and route edges."""

    request: LayoutRequest

    def run(self, report: Report) -> Geometry:
        from gkviewer.drawing.layout.engine import geometry_of

        return geometry_of(self.request)


@dataclass(frozen=True)
class OperatorDocJob(Job["OperatorDoc | None"]):
    """Looks an ONNX operator up in the installed schemas."""

    key: SchemaKey

    def run(self, report: Report) -> OperatorDoc | None:
        from gkviewer.formats.onnx.documentation import documentation_of

        return documentation_of(self.key)


@dataclass(frozen=True)
class PickSizesJob(Job[dict[str, int]]):
    """Finds sizes for a graph's symbols that it can run with. They are those that Compare would pick."""

    graph: Graph

    def run(self, report: Report) -> dict[str, int]:
        from gkviewer.runtime.inputs.picked_sizes import pick_sizes

        return pick_sizes(self.graph, {})


class Compared(NamedTuple):
    steps: tuple[int, int]
    comparison: Comparison


@dataclass(frozen=True)
class CompareJob(TraceJob[Compared]):
    """Compares two steps. None stands for the first that can run, or the last."""

    before: int | None
    after: int | None
    config: RunConfig
    host: str | None = None

    def run(self, report: Report) -> Compared:
        work = _workspace(self.trace)
        with _machine(self.host, report) as machine:
            comparison = machine.compare(work, (self.before, self.after), self.config, report)
        return Compared(work.compared, comparison)


@dataclass(frozen=True)
class BisectJob(TraceJob["Bisection"]):
    """Looks for the step that changes the results."""

    before: int | None
    after: int | None
    config: RunConfig
    host: str | None = None

    def run(self, report: Report) -> Bisection:
        with _machine(self.host, report) as machine:
            return machine.bisect(_workspace(self.trace), (self.before, self.after), self.config, report)


@dataclass(frozen=True)
class LayersJob(TraceJob["Layers"]):
    """Measures the error value by value, and looks for the nodes to keep in full precision."""

    before: int | None
    after: int | None
    config: RunConfig
    max_error: float | None
    host: str | None = None

    def run(self, report: Report) -> Layers:
        span = self.before, self.after
        with _machine(self.host, report) as machine:
            return machine.measure_layers(_workspace(self.trace), span, self.config, report, self.max_error)


@dataclass(frozen=True)
class ReproducerJob(TraceJob["Reproducer"]):
    """Saves the step that a bisection found as small files."""

    found: Bisection
    path: Path
    config: RunConfig
    sources: SourceFiles

    def run(self, report: Report) -> Reproducer:
        from gkviewer.export.reproducer import save_reproducer

        return save_reproducer(self.trace, self.found, self.path, self.config, self.sources)


@dataclass(frozen=True)
class CheckStepJob(TraceJob["StepCheck"]):
    """Runs one rewrite by itself."""

    step: int
    config: RunConfig
    host: str | None = None

    def run(self, report: Report) -> StepCheck:
        with _machine(self.host, report) as machine:
            return machine.check(_workspace(self.trace), self.step, self.config, report)


@dataclass(frozen=True)
class TimePassesJob(TraceJob["list[PassTime]"]):
    """Times the graph after each pass between two steps."""

    before: int
    after: int
    config: RunConfig
    host: str | None = None

    def run(self, report: Report) -> list[PassTime]:
        with _machine(self.host, report) as machine:
            return machine.time_passes(_workspace(self.trace), (self.before, self.after), self.config, report)


@dataclass(frozen=True)
class NodeErrorsJob(TraceJob["dict[int, NodeError]"]):
    """Measures the error of every node of one step, against the baseline step in float64."""

    baseline: int
    step: int
    config: RunConfig

    def run(self, report: Report) -> dict[int, NodeError]:
        from gkviewer.debug.node_errors import ErrorAnalysis

        return ErrorAnalysis(self.trace, self.baseline, self.step, self.config).errors(report)


@dataclass(frozen=True)
class NodeValuesJob(TraceJob["NodeValues"]):
    """Works out the values of one node, and its error."""

    baseline: int
    step: int
    config: RunConfig
    node: int

    def run(self, report: Report) -> NodeValues:
        from gkviewer.debug.node_errors import ErrorAnalysis

        return ErrorAnalysis(self.trace, self.baseline, self.step, self.config).values(self.node)


@dataclass(frozen=True)
class WhyJob(TraceJob["WhyAnswer"]):
    """Asks why a node was not fused, or why it and a partner are not one kernel."""

    node: int
    partner: int | None

    def run(self, report: Report) -> WhyAnswer:
        from gkviewer.debug.why import WhyNot

        why_not = WhyNot(self.trace)
        if self.partner is None:
            return why_not.about_node(self.node)
        return why_not.about_pair(self.node, self.partner)


@dataclass(frozen=True)
class ListKernelsJob(TraceJob["list[KernelListing]"]):
    """Lists what one step launches, with the source in a dialect if one is named."""

    step: int
    dialect: str | None

    def run(self, report: Report) -> list[KernelListing]:
        from gkviewer.runtime.listing import DIALECTS, list_kernels

        return list_kernels(self.trace.graph_at(self.step), DIALECTS[self.dialect] if self.dialect else None)


class MatchedInputs(NamedTuple):
    names: list[str]
    sizes: dict[str, int]
    """Those of the symbolic dimensions that the arrays bind."""
    warnings: list[str]


@dataclass(frozen=True)
class MatchInputsJob(Job[MatchedInputs]):
    """Checks a file of inputs against a graph."""

    graph: Graph
    path: Path

    def run(self, report: Report) -> MatchedInputs:
        from gkviewer.runtime.inputs.feeds import match_inputs
        from gkviewer.runtime.inputs.files import read_npz

        feeds = match_inputs(self.graph, read_npz(self.path))
        return MatchedInputs(feeds.given, feeds.sizes, feeds.warnings)


@dataclass(frozen=True)
class TensorStatsJob(Job["TensorStats"]):
    """Reads a large weight, for its range and histogram."""

    tensor: Tensor

    def run(self, report: Report) -> TensorStats:
        from gkviewer.analysis.tensor_stats import values_of

        return values_of(self.tensor)


@dataclass(frozen=True)
class SelfTestJob(Job["SelfTest"]):
    """Runs the self-test, and reports each check as it ends."""

    device: str
    host: str | None = None

    def run(self, report: Report) -> SelfTest:
        with _machine(self.host, report) as machine:
            return machine.selftest(self.device, report)
