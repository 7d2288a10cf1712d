"""An outside optimiser's work on a graph, as a trace."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gkviewer.formats.loading import load
from gkviewer.graph_diff.trace_builder import TraceBuilder
from gkviewer.ir.graph import Graph
from gkviewer.onnx_writer.handover import hand_over
from gkviewer.onnx_writer.store import store_file
from gkviewer.optimizers.optimizer import Optimizer, Stage, Switches
from gkviewer.optimizers.registry import optimizer_named
from gkviewer.optimizers.stage_graphs import as_stage
from gkviewer.passes.pipeline import as_traced
from gkviewer.support.child import Child
from gkviewer.support.errors import GkError, UnreadableFile
from gkviewer.support.gc import collector_paused
from gkviewer.support.text import no_such
from gkviewer.trace.trace import Options, Trace


@dataclass(frozen=True)
class RunningOptimizer:
    """An optimiser in its child process, with the passes that the user has on."""

    optimizer: Optimizer
    switches: Switches
    child: Child

    def stages(self, model: Path) -> Iterator[Stage]:
        return self.child.stream(self.optimizer.stages, model, self.switches)

    def result(self, model: Path) -> Path:
        return self.child.call(self.optimizer.result, model, self.switches)

    def bundles(self) -> dict[str, Sequence[str]]:
        return self.child.call(self.optimizer.bundles)

    def call_without(self, names: frozenset[str]) -> str:
        return self.child.call(self.optimizer.call_without, names)

    def without(self, names: frozenset[str]) -> "RunningOptimizer":
        return replace(self, switches=replace(self.switches, skipped=self.switches.skipped | names))


@contextmanager
def running(options: Options) -> Iterator[RunningOptimizer]:
    """The optimiser that the options name. Its process ends with the block, and frees its copies of the weights."""
    optimizer = optimizer_named(options.optimizer)
    only = None if options.passes is None else frozenset(options.passes)
    with closing(Child(optimizer.package)) as child:
        yield RunningOptimizer(optimizer, Switches(only, options.skipped), child)


def stored_model(graph: Graph) -> Path:
    """The graph as the optimiser is given it."""
    return store_file(hand_over(graph).path)


@collector_paused()
def trace_optimizer(
    graph: Graph,
    options: Options,
    after_pass: Callable[[Trace], None] | None = None,
    before_passes: Callable[[Graph], None] | None = None,
) -> Trace:
    """As `run_pipeline`. The optimiser sees the model's own symbolic sizes, as it does when the model is deployed."""
    with running(options) as optimizer:
        handed = hand_over(graph).path
        model = store_file(handed)
        first = graph if graph.onnx_file and graph.onnx_file.path == handed else _read_back(model, graph)
        builder = TraceBuilder(as_stage(as_traced(first, options), {}), follows_names=True)
        trace = builder.trace
        trace.options = options
        trace.retrace = partial(trace_optimizer, graph)
        if before_passes:
            before_passes(trace.graph)
        latest = model
        for stage in optimizer.stages(model):
            _add_stage(builder, stage._replace(model=None) if stage.model == latest else stage)
            latest = stage.model or latest
            if after_pass:
                after_pass(trace)
        _require_known_names(trace, optimizer)
    return trace


def _read_back(model: Path, source: Graph) -> Graph:
    """A graph that had to be written anew starts from that form, since that is what the optimiser changes."""
    graph = load(model)
    graph.path = source.path
    return graph


def _add_stage(builder: TraceBuilder, stage: Stage) -> None:
    trace = builder.trace
    goal = failure = None
    try:
        goal = as_stage(load(stage.model), trace.options.dims) if stage.model else None
    except GkError as error:
        failure = f"the model that it left is not valid: {error.cause if isinstance(error, UnreadableFile) else error}"
    builder.add_pass(stage.name, f"A pass of {trace.options.optimizer.partition(':')[0]}.", goal, failure)
    trace.passes[-1] = replace(trace.passes[-1], enabled=stage.enabled)


def _require_known_names(trace: Trace, optimizer: RunningOptimizer) -> None:
    """Which passes there are is known only once the optimiser has run."""
    passes = [record.name for record in trace.passes]
    for name in trace.options.passes or ():
        if name not in passes:
            raise GkError(no_such("pass", name, passes))
    if unknown := sorted(trace.options.skipped.difference(passes)):
        rules = [rule for bundle in optimizer.bundles().values() for rule in bundle]
        for name in unknown:
            if name not in rules:
                raise GkError(no_such("pass or rule", name, [*passes, *rules]))
