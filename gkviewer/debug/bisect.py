"""Finding the first rewrite that changes the results, or else the kernel that does."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import ArrayLike

from gkviewer.backends.registry import AUTO, open_device
from gkviewer.comparison.compare import compare_graphs
from gkviewer.comparison.shared_inputs import feeds_for_both
from gkviewer.comparison.step_range import can_run
from gkviewer.comparison.step_search import Fault, StepSearch
from gkviewer.comparison.verdict import Tolerance, Verdict
from gkviewer.debug.bisect_kernels import first_wrong_kernel
from gkviewer.debug.node_errors import ErrorAnalysis
from gkviewer.debug.step_check import check_step, step_title
from gkviewer.runtime.backend import Progress, silently
from gkviewer.runtime.inputs.sets import set_description
from gkviewer.runtime.run import error_context
from gkviewer.support.errors import GkError
from gkviewer.support.text import count
from gkviewer.trace.trace import Trace

_ORACLE = "numpy"
_DIVERGES_BY = 16
"""Times its earlier error, for a value downstream of a step that is right by itself."""


@dataclass(frozen=True)
class Bisection:
    span: tuple[int, int]
    device: str
    runs: int = 0
    """How many steps were run to find it."""
    step: int | None = None
    """The first that differs, leaving out any whose difference a later step undoes."""
    pass_name: str | None = None
    rule: str | None = None
    subject: str = ""
    untried: int = 0
    """How many steps just before it cannot run, and so may be at fault in its place."""
    kernel: str | None = None
    """Where every step is right on numpy: the first kernel that the device gets wrong."""
    shown_at: int | None = None
    """The step whose graph has that kernel, or `step`."""
    node: int | None = None
    """The first value that diverges."""
    node_name: str | None = None
    evidence: str = ""
    verdict: Verdict = Verdict.IDENTICAL
    seed: int | None = None
    """That of the made-up inputs which it was found with. Older saved work has none."""
    rivals: tuple[int, ...] = ()
    """Later steps that also change the results, and so may make up for `step` or be at fault as well."""

    @property
    def headline(self) -> str:
        if self.step is not None:
            doubt = f", or one of the {count(self.untried, 'step')} before it that cannot run" * bool(self.untried)
            what = step_title(self.pass_name or "", self.rule or "", self.subject)
            return f"Step {self.step:,} is the first that differs: {what}{doubt}."
        if self.kernel is not None:
            return f"Every step is right on numpy, but on {self.device} the kernel {self.kernel} is wrong."
        if self.verdict is Verdict.DIFFERENT:
            return f"Every step is right on numpy. They differ on {self.device}, though no one kernel is wrong there."
        return f"No step from {self.span[0]:,} to {self.span[1]:,} changes the results, on {self.device}."

    @property
    def detail(self) -> str:
        value = f"The first value that diverges is {self.node_name}" if self.node_name else ""
        evidence = ": ".join(filter(None, (value, self.evidence)))
        return " ".join(f"{sentence}." for sentence in (evidence, self._inputs_note, self._doubt) if sentence)

    @property
    def _inputs_note(self) -> str:
        if self.seed is None or self.verdict is not Verdict.DIFFERENT or not set_description(self.seed):
            return ""
        return f"It shows with the made-up inputs of seed {self.seed} ({set_description(self.seed)})"

    @property
    def _doubt(self) -> str:
        if not self.rivals:
            return ""
        steps = ", ".join(str(step) for step in self.rivals)
        others = f"steps {steps} also change" if len(self.rivals) > 1 else f"step {steps} also changes"
        return (
            f"Bisect cannot tell whether it is at fault, or right together with a later step: {others} the results, "
            "and undoing any one step does not restore them"
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "pass": self.pass_name,
            "rule": self.rule,
            "site": self.subject or None,
            "kernel": self.kernel,
            "node": self.node_name,
            "evidence": self.evidence or None,
            "verdict": self.verdict,
            "device": self.device,
            "runs": self.runs,
            "untried": self.untried,
            "rivals": list(self.rivals),
            "seed": self.seed,
        }


def bisect_steps(
    trace: Trace,
    before: int | str = 0,
    after: int | str = "last",
    device: str = AUTO,
    inputs: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
    tolerance: Tolerance | None = None,
    progress: Progress = silently,
) -> Bisection:
    """The search is made with the set of made-up inputs that shows the difference, which may not be `seed`'s."""
    first = trace.step_number(before)
    last = trace.step_number(after)
    if first > last:
        raise GkError(f"step {first} comes after step {last}, so there is nothing between them to search")
    chosen = open_device(device)
    graphs = trace.graph_at(first), trace.graph_at(last)

    def compared_on(device: str) -> tuple[Verdict, int]:
        """The verdict, and the seed that it was reached with."""
        comparison = compare_graphs(*graphs, device, inputs, seed, tolerance, progress, timed=False)
        assert comparison.conditions
        return comparison.verdict, comparison.conditions.seed

    verdict, shown_by = compared_on(_ORACLE)
    if verdict is Verdict.DIFFERENT:
        search = StepSearch(trace, (first, last), inputs, shown_by, tolerance, progress)
        if fault := search.fault():
            found = _blame_step(Bisection((first, last), _ORACLE, search.runs, seed=shown_by), trace, fault)
            progress("Looking for the first value that diverges")
            if not fault.untried:
                with suppress(GkError):  # a step that changes dtypes cannot run on the values of the step before
                    return _with_value(found, trace, fault.step, inputs, shown_by, tolerance)
            return found
    if chosen.name != _ORACLE:
        verdict, shown_by = compared_on(device)
    found = Bisection((first, last), chosen.name, runs=1, verdict=verdict, seed=shown_by)
    if chosen.name == _ORACLE or verdict is not Verdict.DIFFERENT:
        return found
    sides = zip((first, last), graphs, feeds_for_both(*graphs, inputs, shown_by), strict=True)
    for number, graph, feeds in reversed(list(sides)):
        with error_context(graph):
            wrong = first_wrong_kernel(graph, feeds, chosen, tolerance, progress)
        if wrong:
            found = replace(found, kernel=wrong.name, shown_at=number, evidence=wrong.evidence.note)
            return replace(found, node=wrong.node, node_name=graph[wrong.node].shown_name)
    return found


def _blame_step(found: Bisection, trace: Trace, fault: Fault) -> Bisection:
    step = trace.steps[fault.step - 1]
    return replace(
        found,
        step=fault.step,
        pass_name=step.pass_name,
        rule=step.rule.name,
        subject=step.subject,
        untried=fault.untried,
        rivals=fault.rivals,
        shown_at=fault.step,
        evidence=fault.evidence,
        verdict=Verdict.DIFFERENT,
    )


def _with_value(
    found: Bisection,
    trace: Trace,
    number: int,
    inputs: Mapping[str, ArrayLike] | None,
    seed: int,
    tolerance: Tolerance | None,
) -> Bisection:
    """A result of the step itself if one is wrong, or else the first value after it that is."""
    if trace.steps[number - 1].problems or not all(can_run(trace.graph_at(each)) for each in (number - 1, number)):
        return found
    check = check_step(trace, number, _ORACLE, inputs, seed, tolerance, timed=False)
    graph = trace.graph_at(number)
    if (wrong := check.first_wrong) and (node := check.maker_of(wrong)) in graph and node is not None:
        is_older = node not in trace.steps[number - 1].edit  # the step has only put it in another value's place
        place = f"in place of {wrong.name.removeprefix('out/')}, " * is_older
        return replace(found, node=node, node_name=graph[node].shown_name, evidence=place + wrong.note)
    for id, error in ErrorAnalysis(trace, number - 1, number, inputs, seed).errors().items():
        if error.now > _DIVERGES_BY * max(error.earlier, 2**-23):
            return replace(found, node=id, node_name=graph[id].shown_name)
    return found
