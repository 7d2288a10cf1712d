"""Checking one rewrite: running its match and its replacement on the values that really reach them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from gkviewer.analysis.verify import verify
from gkviewer.backends.registry import open_device
from gkviewer.comparison.compare import compare_graphs
from gkviewer.comparison.result import Comparison
from gkviewer.comparison.verdict import OutputResult, Verdict
from gkviewer.debug.extract import extract_step
from gkviewer.runtime.backend import Progress, silently
from gkviewer.runtime.config import DEFAULT_CONFIG, RunConfig
from gkviewer.runtime.error_context import error_context
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.run import can_interpret, require_support
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Origin, Trace


@dataclass(frozen=True)
class StepCheck:
    """What running one step by itself showed."""

    step: int
    comparison: Comparison
    is_alone: bool
    """False where the whole graph had to run, as for a rewrite inside a loop."""
    producers: Mapping[str, int]
    is_one_of_several: bool = False
    """Whether it is one of several regions that were changed at once, by someone else's pass."""

    def producer_of(self, output: OutputResult) -> int | None:
        """The node that gives it, after the step."""
        return self.producers.get(output.name)

    @property
    def extent(self) -> str:
        """How much of the graph ran, and so how much the verdict says."""
        if self.is_alone:
            extent = "It ran by itself, on the values that reach it."
        else:
            extent = "It cannot run by itself, so the whole graph ran."
        if self.is_one_of_several and self.first_wrong:
            extent += " It is one region of a larger change, and another may make up for it; bisect allows for that."
        return extent

    @property
    def first_wrong(self) -> OutputResult | None:
        return next((output for output in self.comparison.outputs if output.verdict is Verdict.DIFFERENT), None)


def step_title(pass_name: str, rule: str, subject: str, origin: Origin) -> str:
    """A step in a few words. An imported step's rule only describes the change, so it is left out."""
    return f"{subject}, in {pass_name}" if origin is Origin.IMPORTED else f"{rule} at {subject}, in {pass_name}"


def check_step(
    trace: Trace, number: int, config: RunConfig = DEFAULT_CONFIG, progress: Progress = silently, timed: bool = True
) -> StepCheck:
    """Compares a step's match with its replacement. If they cannot be cut out, it compares the whole graphs."""
    if number < 1:
        raise GkError("step 0 is the graph as loaded, and no rewrite")
    step = trace.steps[number - 1]
    before = trace.graph_at(number - 1)
    after = trace.graph_at(number)
    inputs = config.arrays
    backend = open_device(config.device)
    progress("Working out the values that reach it")
    with error_context(before):
        require_support(before, backend)
        feeds = prepare_feeds(before, inputs, config.seed)
        can_extract = can_interpret(before) and not verify(after)
        extracted = extract_step(step, before, after, feeds) if can_extract else None
    if extracted:
        comparison = compare_graphs(
            extracted.before, extracted.after, replace(config, inputs=extracted.inputs), progress, timed
        )
    else:
        comparison = compare_graphs(before, after, config, progress, timed)
    comparison = replace(
        comparison,
        made_up=feeds.made_up,
        picked_sizes=feeds.picked_sizes,
        warnings=feeds.warnings,
        conditions=comparison.conditions and replace(comparison.conditions, given=tuple(feeds.given)),
    )
    return StepCheck(
        step=number,
        comparison=comparison,
        is_alone=extracted is not None,
        producers=extracted.producers if extracted else {},
        is_one_of_several=step.origin is Origin.IMPORTED and len(trace.record_of(step.pass_name).steps) > 1,
    )
