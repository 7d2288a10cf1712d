"""Finding the first rewrite that changes the results, or else the kernel that does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from numpy.typing import ArrayLike

from gkviewer.analysis.agreement import Tolerance, Verdict, worst
from gkviewer.analysis.compare import compare_graphs
from gkviewer.analysis.feeding import feeds_for_both
from gkviewer.analysis.judging import Judge, new_hazards
from gkviewer.analysis.kernel_search import first_wrong_kernel
from gkviewer.analysis.narrowing import transfers_in
from gkviewer.analysis.node_errors import Inspection
from gkviewer.analysis.spans import can_run
from gkviewer.analysis.step_check import check_step, step_title
from gkviewer.errors import GkError
from gkviewer.ops.verify import verify
from gkviewer.passes.pipeline import is_ours
from gkviewer.rewrite.trace import Trace
from gkviewer.runtime.device import Progress, silently
from gkviewer.runtime.devices import AUTO, open_device
from gkviewer.runtime.feeds import prepare_feeds
from gkviewer.runtime.running import blaming, interpreted
from gkviewer.wording import count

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
    """The first that differs."""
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
        return f"{': '.join(filter(None, (value, self.evidence)))}." if value or self.evidence else ""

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
    """Steps are judged on numpy, so that a faulty kernel is never taken for a faulty rewrite."""
    first, last = trace.step_number(before), trace.step_number(after)
    if first > last:
        raise GkError(f"step {first} comes after step {last}, so there is nothing between them to search")
    original, chosen, verdicts = trace.graph_at(first), open_device(device), dict[int, Verdict]()

    with blaming(original):
        usual = prepare_feeds(original, inputs, seed)
        usual_judge = Judge(interpreted(original, usual), tolerance)

    @cache
    def judged(number: int) -> str | None:
        """What differs at that step: nothing if empty. None if it cannot run."""
        graph = trace.graph_at(number)
        if number == first:
            return ""
        if number != last and not trace.steps[number - 1].problems and not can_run(graph):
            return None
        progress(f"Trying step {number:,}")
        with blaming(original):
            if problems := verify(graph) or new_hazards(original, graph):
                verdicts[number] = Verdict.DIFFERENT
                return problems[0]
            feeds, later_feeds = feeds_for_both(original, graph, inputs, seed, usual)
            judge = usual_judge if feeds is usual else Judge(interpreted(original, feeds), tolerance)
            outputs = judge.agreements(interpreted(graph, later_feeds), bool(transfers_in(graph, original)))
        verdicts[number] = worst(outputs)
        return next((f"{each.name}: {each.note}" for each in outputs if each.verdict is Verdict.DIFFERENT), "")

    if judged(last):
        good, bad = _first_lasting_fault(trace, first, last, judged)
        step = trace.steps[bad - 1]
        found = Bisection((first, last), _ORACLE, len(verdicts), bad, step.pass_name, step.rule.name, step.subject)
        found = replace(found, untried=bad - good - 1, shown_at=bad, evidence=judged(bad) or "", verdict=verdicts[bad])
        progress("Looking for the first value that diverges")
        return found if found.untried else _with_value(found, trace, bad, inputs, seed, tolerance)
    found = Bisection((first, last), chosen.name, len(verdicts), verdict=verdicts.get(last, Verdict.IDENTICAL))
    if chosen.name == _ORACLE:
        return found
    graphs = original, trace.graph_at(last)
    found = replace(found, verdict=compare_graphs(*graphs, device, inputs, seed, tolerance, progress, False).verdict)
    if found.verdict is not Verdict.DIFFERENT:
        return found
    for number, graph, feeds in reversed(
        list(zip((first, last), graphs, feeds_for_both(*graphs, inputs, seed), strict=True))
    ):
        with blaming(graph):
            wrong = first_wrong_kernel(graph, feeds, chosen, tolerance, progress)
        if wrong:
            found = replace(found, kernel=wrong.name, shown_at=number, evidence=wrong.evidence.note)
            return replace(found, node=wrong.node, node_name=graph[wrong.node].shown_name)
    return found


def _first_lasting_fault(trace: Trace, first: int, last: int, judged: Callable[[int], str | None]) -> tuple[int, int]:
    """No optimiser made the graphs between the steps of a diff, and two regions may be right only together. So whole
    passes are tried first, and a fault counts only if the steps after it do not make up for it."""
    if is_ours(trace.steps[last - 1].pass_name):
        return _narrowed(range(first, last + 1), judged)
    ends = sorted({first, last, *(record.last_step for record in trace.passes if first < record.last_step < last)})
    start, end = _narrowed(ends, judged)
    while True:
        good, bad = _narrowed(range(start, end + 1), judged)
        further = sorted({1, 2, 3, *(2**power for power in range((end - bad).bit_length()))})
        mended = next((bad + gap for gap in further if bad + gap < end and judged(bad + gap) == ""), None)
        if mended is None:
            return good, bad
        start = mended


def _narrowed(steps: Sequence[int], judged: Callable[[int], str | None]) -> tuple[int, int]:
    """The first of `steps` is right and the last wrong. Returns two more such, with none that can run between them."""
    good, bad = 0, len(steps) - 1
    while True:
        middle = (good + bad) // 2
        by_nearness = sorted(range(good + 1, bad), key=lambda place: abs(place - middle))
        tried = next((place for place in by_nearness if judged(steps[place]) is not None), None)
        if tried is None:
            return steps[good], steps[bad]
        good, bad = (good, tried) if judged(steps[tried]) else (tried, bad)


def _with_value(
    found: Bisection,
    trace: Trace,
    number: int,
    inputs: Mapping[str, ArrayLike] | None,
    seed: int,
    tolerance: Tolerance | None,
) -> Bisection:
    """A result of the step itself if one is wrong, or else the first value after it that is."""
    if trace.steps[number - 1].problems:
        return found
    check, graph = check_step(trace, number, _ORACLE, inputs, seed, tolerance, timed=False), trace.graph_at(number)
    if (wrong := check.first_wrong) and (node := check.maker_of(wrong)) in graph and node is not None:
        is_older = node not in trace.steps[number - 1].edit  # the step has only put it in another value's place
        place = f"in place of {wrong.name.removeprefix('out/')}, " * is_older
        return replace(found, node=node, node_name=graph[node].shown_name, evidence=place + wrong.note)
    for id, error in Inspection(trace, number - 1, number, inputs, seed).errors().items():
        if error.now > _DIVERGES_BY * max(error.earlier, 2**-23):
            return replace(found, node=id, node_name=graph[id].shown_name)
    return found
