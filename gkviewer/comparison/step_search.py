"""The search, by halves, for the step of a trace that is to blame for a difference in the results."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from gkviewer.analysis.verify import verify
from gkviewer.backends.registry import open_device
from gkviewer.comparison.comparator import Comparator, new_hazards
from gkviewer.comparison.fp16_transfer import transfers_in
from gkviewer.comparison.revert import without_step
from gkviewer.comparison.shared_inputs import feeds_for_both
from gkviewer.comparison.step_range import can_run
from gkviewer.comparison.verdict import OutputResult, Verdict, worst
from gkviewer.ir.graph import Graph
from gkviewer.runtime.backend import Progress, silently
from gkviewer.runtime.config import DEFAULT_CONFIG, RunConfig
from gkviewer.runtime.error_context import error_context
from gkviewer.runtime.inputs.feeds import Feeds, prepare_feeds
from gkviewer.runtime.run import CompiledGraph, build, can_interpret, interpreted
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Trace

_MOST_CHANGES = 12
"""How many of the changes to the results within one pass are looked at."""
_MOST_UNDONE = 64
"""How many steps are undone in turn, of a stretch in which no graph can run."""


class StepResult(NamedTuple):
    """How a graph's results compare with the original's."""

    verdict: Verdict
    evidence: str = ""
    """What differs, if anything."""

    @property
    def is_wrong(self) -> bool:
        return self.verdict is Verdict.DIFFERENT


class Fault(NamedTuple):
    step: int
    evidence: str
    untried: int = 0
    """How many steps just before it cannot run, and so may be at fault in its place."""
    rivals: tuple[int, ...] = ()
    """Later steps that also change the results, where no one step is to blame for all of the difference."""


class StepSearch:
    """Steps are judged on numpy, so that a faulty kernel is never taken for a faulty rewrite."""

    def __init__(
        self,
        trace: Trace,
        span: tuple[int, int],
        config: RunConfig = DEFAULT_CONFIG,
        progress: Progress = silently,
    ) -> None:
        self.runs = 0
        """How many graphs have been judged."""
        self._trace = trace
        self._first, self._last = span
        self._inputs = config.arrays
        self._seed = config.seed
        self._tolerance = config.tolerance
        self._progress = progress
        self._original = trace.graph_at(self._first)
        is_interpretable = can_interpret(self._original) and can_interpret(trace.graph_at(self._last))
        self._backend = None if is_interpretable else open_device(config.device)
        """The one that runs the steps, if they have operators that the interpreter lacks."""
        with error_context(self._original):
            self._usual_feeds = prepare_feeds(self._original, self._inputs, self._seed)
            self._usual_comparator = Comparator(self._compiled(self._original, self._usual_feeds), self._tolerance)
        self._findings: dict[int, StepResult | None] = {self._first: StepResult(Verdict.IDENTICAL)}

    def fault(self) -> Fault | None:
        """None if the last step is right."""
        if not self._is_wrong(self._last):
            return None
        if not self._trace.is_imported:
            return self._fault_between(*self._narrowed(range(self._first, self._last + 1)))
        # Whole passes are tried first, since only their ends are graphs that an optimiser made.
        ends = (record.last_step for record in self._trace.passes if self._first < record.last_step < self._last)
        return self._lasting_fault(*self._narrowed(sorted({self._first, self._last, *ends})))

    def _lasting_fault(self, start: int, end: int) -> Fault:
        """Two regions of a diff may be right only together, however far apart, so the first wrong graph proves little.

        A step is surely to blame if the end is right without it, or if it alone changes the results after the last
        graph that is right."""
        first_change = self._narrowed(range(start, end + 1))
        if sole := self._sole_fault(*first_change, end):
            return sole
        rivals: list[int] = []
        for before, after in islice(self._changes_backwards(start, end), _MOST_CHANGES):
            if (before, after) != first_change and (sole := self._sole_fault(before, after, end)):
                return sole
            if not self._is_wrong(before):
                return self._fault_between(before, after)._replace(rivals=tuple(rivals))
            rivals.insert(0, after)
        later = tuple(step for step in rivals if step > first_change[1])
        return self._fault_between(*first_change)._replace(rivals=later)

    def _fault_between(self, good: int, bad: int) -> Fault:
        return Fault(bad, self._evidence_at(bad), untried=bad - good - 1)

    def _sole_fault(self, before: int, after: int, end: int) -> Fault | None:
        """The step between the two without which the graph at `end` is right, if there is one."""
        for number in range(after, before, -1)[:_MOST_UNDONE]:
            if number == end:
                result = self._result_at(end - 1)
            else:
                self._progress(f"Trying without step {number:,}")
                result = self._result_without(number, end)
            if result and not result.is_wrong:
                return Fault(number, self._evidence_at(end))
        return None

    def _changes_backwards(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """Pairs of steps with different results, and none that can run between them. The latest comes first."""
        pending = [(start, end)]
        while pending:
            before, after = pending.pop()
            if not self._differ(before, after):
                continue
            middle = self._middle(range(before, after + 1))
            if middle is None:
                yield before, after
            else:
                pending += [(before, middle), (middle, after)]

    def _narrowed(self, steps: Sequence[int]) -> tuple[int, int]:
        """The first of `steps` is right and the last wrong. Returns two more such, with none between that can run."""
        while (middle := self._middle(steps)) is not None:
            place = steps.index(middle)
            steps = steps[: place + 1] if self._is_wrong(middle) else steps[place:]
        return steps[0], steps[-1]

    def _middle(self, steps: Sequence[int]) -> int | None:
        """The one nearest the middle that can run, leaving out the two ends."""
        centre = (len(steps) - 1) // 2
        places = sorted(range(1, len(steps) - 1), key=lambda place: abs(place - centre))
        return next((steps[place] for place in places if self._result_at(steps[place])), None)

    def _is_wrong(self, number: int) -> bool:
        result = self._result_at(number)
        return result is not None and result.is_wrong

    def _evidence_at(self, number: int) -> str:
        result = self._result_at(number)
        return result.evidence if result else ""

    def _result_at(self, number: int) -> StepResult | None:
        """None if that step cannot run."""
        if number not in self._findings:
            graph = self._trace.graph_at(number)
            if number == self._last or self._trace.steps[number - 1].problems or can_run(graph, self._backend):
                self._progress(f"Trying step {number:,}")
                self._findings[number] = self._judged_step(number, graph)
            else:
                self._findings[number] = None
        return self._findings[number]

    def _judged_step(self, number: int, graph: Graph) -> StepResult | None:
        try:
            return self._judged(graph)
        except GkError:
            if number == self._last or not self._trace.is_imported:
                raise
            return None  # half of a change, as to a table and not yet to its indices

    def _result_without(self, number: int, end: int) -> StepResult | None:
        try:
            graph = without_step(self._trace, number, end)
            return self._judged(graph) if can_run(graph, self._backend) else None
        except GkError:  # the later steps need what it did
            return None

    def _judged(self, graph: Graph) -> StepResult:
        self.runs += 1
        with error_context(self._original):
            if problems := verify(graph) or new_hazards(self._original, graph):
                return StepResult(Verdict.DIFFERENT, problems[0])
            feeds, later_feeds = self._feeds_for(graph)
            judge = self._usual_comparator
            if feeds is not self._usual_feeds:
                judge = Comparator(self._compiled(self._original, feeds), self._tolerance)
            outputs = judge.judge_outputs(self._compiled(graph, later_feeds), bool(transfers_in(graph, self._original)))
        return StepResult(worst(outputs), _first_difference(outputs))

    def _differ(self, before: int, after: int) -> bool:
        """Whether the results of two steps differ from each other."""
        if not (self._is_wrong(before) and self._is_wrong(after)):
            return self._is_wrong(before) or self._is_wrong(after)
        self._progress(f"Trying step {after:,} against step {before:,}")
        self.runs += 1
        graphs = [self._trace.graph_at(number) for number in (before, after)]
        try:
            earlier, later = (self._compiled(graph, self._feeds_for(graph)[1]) for graph in graphs)
            return worst(Comparator(earlier, self._tolerance).judge_outputs(later)) is Verdict.DIFFERENT
        except GkError:  # one of them is invalid
            return True

    def _compiled(self, graph: Graph, feeds: Feeds) -> CompiledGraph:
        return build(graph, feeds, self._backend) if self._backend else interpreted(graph, feeds)

    def _feeds_for(self, graph: Graph) -> tuple[Feeds, Feeds]:
        return feeds_for_both(self._original, graph, self._inputs, self._seed, self._usual_feeds)


def _first_difference(outputs: Sequence[OutputResult]) -> str:
    return next((f"{each.name}: {each.note}" for each in outputs if each.verdict is Verdict.DIFFERENT), "")
