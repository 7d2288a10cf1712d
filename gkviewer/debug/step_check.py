"""Checking one rewrite: running its match and its replacement on the values that really reach them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from gkviewer.analysis.verify import verify
from gkviewer.backends.registry import AUTO
from gkviewer.comparison.compare import compare_graphs
from gkviewer.comparison.result import Comparison
from gkviewer.comparison.verdict import OutputResult, Tolerance, Verdict
from gkviewer.debug.extract import extract_step
from gkviewer.passes.pipeline import is_ours
from gkviewer.runtime.backend import Progress, silently
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.runtime.run import error_context
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Trace


@dataclass(frozen=True)
class StepCheck:
    step: int
    comparison: Comparison
    is_alone: bool
    """False where the whole graph had to run, as for a rewrite inside a loop."""
    makers: Mapping[str, int]
    has_company: bool = False
    """Whether it is one of several regions that were changed at once, by someone else's pass."""

    def maker_of(self, output: OutputResult) -> int | None:
        """The node that gives it, after the step."""
        return self.makers.get(output.name, self.makers.get(re.sub(r"(\.\d+)?(@\d+)?$", "", output.name, count=1)))

    @property
    def extent(self) -> str:
        alone = "It ran by itself, on the values that reach it."
        whole = "It cannot run by itself, so the whole graph ran."
        doubt = " It is one region of a larger change, and another may make up for it; bisect allows for that."
        return (alone if self.is_alone else whole) + doubt * (self.has_company and self.first_wrong is not None)

    @property
    def first_wrong(self) -> OutputResult | None:
        return next((output for output in self.comparison.outputs if output.verdict is Verdict.DIFFERENT), None)


def step_title(pass_name: str, rule: str, subject: str) -> str:
    return f"{rule} at {subject}, in {pass_name}" if is_ours(pass_name) else f"{subject}, in {pass_name}"


def check_step(
    trace: Trace,
    number: int,
    device: str = AUTO,
    inputs: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
    tolerance: Tolerance | None = None,
    progress: Progress = silently,
    timed: bool = True,
) -> StepCheck:
    if number < 1:
        raise GkError("step 0 is the graph as loaded, and no rewrite")
    graphs = before, after = trace.graph_at(number - 1), trace.graph_at(number)
    progress("Working out the values that reach it")
    with error_context(before):
        feeds = prepare_feeds(before, inputs, seed)
        extracted = None if verify(after) else extract_step(trace.steps[number - 1], before, after, feeds)
    if extracted:
        graphs = (extracted.before, extracted.after)
        inputs = extracted.inputs
    comparison = compare_graphs(*graphs, device, inputs, seed, tolerance, progress, timed)
    comparison = replace(
        comparison,
        made_up=feeds.made_up,
        picked_sizes=feeds.picked_sizes,
        warnings=feeds.warnings,
        conditions=comparison.conditions and replace(comparison.conditions, given=tuple(feeds.given)),
    )
    pass_name = trace.steps[number - 1].pass_name
    has_company = not is_ours(pass_name) and len(trace.record_of(pass_name).steps) > 1
    return StepCheck(number, comparison, extracted is not None, extracted.makers if extracted else {}, has_company)
