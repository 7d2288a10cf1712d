"""Finding the first rewrite that changes the results, or else the kernel that does."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from gkviewer.backends.registry import open_device
from gkviewer.comparison.compare import compare_graphs
from gkviewer.comparison.result import Comparison
from gkviewer.comparison.shared_inputs import feeds_for_both
from gkviewer.comparison.step_range import can_run
from gkviewer.comparison.step_search import Fault, StepSearch
from gkviewer.comparison.verdict import Verdict
from gkviewer.debug.bisect_kernels import first_wrong_kernel
from gkviewer.debug.layers.analysis import analyse_layers
from gkviewer.debug.layers.places import step_that_converts
from gkviewer.debug.node_errors import ErrorAnalysis
from gkviewer.debug.step_check import check_step, step_title
from gkviewer.graph_diff.conversions import Precision
from gkviewer.graph_diff.describe_hunk import CONVERT
from gkviewer.runtime.backend import Progress, silently
from gkviewer.runtime.config import DEFAULT_CONFIG, ORACLE, RunConfig
from gkviewer.runtime.error_context import error_context
from gkviewer.runtime.inputs.sets import set_description
from gkviewer.runtime.program_backend import ProgramBackend
from gkviewer.runtime.run import can_interpret
from gkviewer.support.errors import GkError
from gkviewer.support.text import count
from gkviewer.trace.trace import Origin, Trace

_DIVERGES_BY = 16
"""A value downstream of a step has diverged once its error is this many times what it was."""


@dataclass(frozen=True)
class Cure:
    """What to switch off in an outside optimiser. Its results have been seen to be right without them."""

    without: tuple[str, ...]
    """The names of passes, and of rules inside them."""
    call: str
    """The optimiser's own call that leaves them out, if it has one."""

    def __str__(self) -> str:
        return self.call or f"--without {','.join(self.without)}"


@dataclass(frozen=True)
class Bisection:
    """What a search for the cause of a difference found: a step, a kernel, or nothing."""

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
    """The seed of the generated inputs that it was found with. Older saved work has none."""
    rivals: tuple[int, ...] = ()
    """Later steps that also change the results, and so may make up for `step` or be at fault as well."""
    origin: Origin = field(default=Origin.BUILTIN, compare=False)
    """Whose pass `step` is in."""
    caveat: str = ""
    """Where the outputs could not all have shown a fault, the comparison's words for that."""
    is_unproven: bool = False
    """Whether it found nothing, in outputs of which none could have shown a fault."""
    later_in_doubt: int = 0
    """How many steps of the same pass, after `step`, may be at fault in its place."""
    inner_rule: str | None = None
    """The rule at fault, where an outside optimiser's pass is a bundle of them."""
    cure: Cure | None = None
    finding: str = ""
    """For a model against its form in a lower precision: what `layers` says of it, in place of a search by halves."""
    host: str | None = None
    """The machine that ran it, if ssh was used."""
    hardware: str | None = None
    """Of that machine's device."""

    @property
    def headline(self) -> str:
        return f"{self._finding}; {self.caveat}." if self.caveat else f"{self._finding}."

    @property
    def _finding(self) -> str:
        if self.finding:
            return self.finding
        if self.step is not None:
            doubt = f", or one of the {count(self.untried, 'step')} before it that cannot run" if self.untried else ""
            what = step_title(self.pass_name or "", self.rule or "", self.subject, self.origin)
            if self.later_in_doubt:
                doubt = f", or one of its {count(self.later_in_doubt, 'later step')}"
            rule = f", by its rule {self.inner_rule}" if self.inner_rule else ""
            return f"Step {self.step:,} is the first that differs: {what}{rule}{doubt}"
        if self.pass_name is not None:
            return f"The results first differ after {self.pass_name}, whose change shows in no step"
        if self.kernel is not None:
            return f"Every step is right on numpy, but on {self.device} the kernel {self.kernel} is wrong"
        if self.verdict is Verdict.DIFFERENT:
            return f"Every step is right on numpy. They differ on {self.device}, though no one kernel is wrong there"
        return f"No step from {self.span[0]:,} to {self.span[1]:,} changes the results, on {self.device}"

    @property
    def detail(self) -> str:
        value = f"The first value that diverges is {self.node_name}" if self.node_name and not self.finding else ""
        evidence = ": ".join(filter(None, (value, self.evidence)))
        place = f"It ran at {self.host} ({self.hardware})" if self.host else ""
        return " ".join(f"{sentence}." for sentence in (evidence, self._inputs_note, self._doubt, place) if sentence)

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
            "caveat": self.caveat or None,
            "device": self.device,
            "host": self.host,
            "hardware": self.hardware,
            "runs": self.runs,
            "untried": self.untried,
            "rivals": list(self.rivals),
            "seed": self.seed,
            "cure": asdict(self.cure) if self.cure else None,
        }


def bisect_steps(
    trace: Trace,
    before: int | str = 0,
    after: int | str = "last",
    config: RunConfig = DEFAULT_CONFIG,
    progress: Progress = silently,
) -> Bisection:
    """Looks for a faulty step on the interpreter, and then for a faulty kernel on the device.

    The search uses the set of made-up inputs that shows the difference, which may not be that of `config.seed`.
    """
    span = trace.step_number(before), trace.step_number(after)
    if span[0] > span[1]:
        raise GkError(f"step {span[0]} comes after step {span[1]}, so there is nothing between them to search")
    device = open_device(config.device).name
    # Where the interpreter lacks an operator, only the device can run the steps.
    judging_device = ORACLE if all(can_interpret(trace.graph_at(number)) for number in span) else device
    ends = _compare_ends(trace, span, config.on(judging_device), progress)
    found = _without_a_cause(ends, span)
    repeating = _repeating(found, config)
    differs = found.verdict is Verdict.DIFFERENT
    converts = any(step.rule.name == CONVERT.name for step in trace.steps[slice(*span)])
    if judging_device == ORACLE and converts and (differs or ends.rounds_too_much):
        found = _with_layer(found, trace, repeating, progress)
    if differs and not found.finding:
        found = _with_step(found, trace, repeating, progress)
    if found.step is not None or found.finding or device == judging_device:
        return found
    found = _without_a_cause(_compare_ends(trace, span, config.on(device), progress), span)
    if found.verdict is Verdict.DIFFERENT:
        found = _with_kernel(found, trace, _repeating(found, config), progress)
    return found


def _compare_ends(trace: Trace, span: tuple[int, int], config: RunConfig, progress: Progress) -> Comparison:
    return compare_graphs(trace.graph_at(span[0]), trace.graph_at(span[1]), config, progress, timed=False)


def _without_a_cause(comparison: Comparison, span: tuple[int, int]) -> Bisection:
    """Only the verdict on the whole span."""
    assert comparison.conditions
    return Bisection(
        span,
        comparison.device,
        runs=1,
        verdict=comparison.verdict,
        seed=comparison.conditions.seed,
        caveat=comparison.caveat,
        is_unproven=comparison.is_unproven,
    )


def _repeating(found: Bisection, config: RunConfig) -> RunConfig:
    """`config`, with the device and the inputs that reached the verdict."""
    assert found.seed is not None
    return config.on(found.device).with_seed(found.seed)


def _with_layer(found: Bisection, trace: Trace, config: RunConfig, progress: Progress) -> Bisection:
    """Adds the first node that goes wrong in a conversion. Every step of one changes the results a little."""
    layers = analyse_layers(trace, found.span, config, progress)
    outputs = str(max(layers.outputs, key=lambda output: output.error))
    found = replace(found, runs=found.runs + 1 + layers.runs)
    if layers.first_index is None:
        if layers.precision is not Precision.QUANTISED:  # its fault is too small for `layers`, and yet is no rounding
            return found
        finding = f"No node goes wrong: it is quantised, and the outputs are within {layers.tolerance}"
        return replace(found, finding=finding if layers.is_within else layers.headline.rstrip("."), evidence=outputs)
    value = layers.values[layers.first_index]
    found = _blame_step(found, trace, Fault(step_that_converts(trace, layers, value), outputs))
    finding = f"It first goes wrong at {value.name}, in step {found.step:,}: {layers.cause}"
    is_shown = found.step is not None and value.other_node in trace.graph_at(found.step)
    return replace(found, finding=finding, node=value.other_node if is_shown else None, node_name=value.name)


def _with_step(found: Bisection, trace: Trace, config: RunConfig, progress: Progress) -> Bisection:
    """Adds the first step that changes the results and, if it can be found, the first value that it makes wrong."""
    search = StepSearch(trace, found.span, config, progress)
    fault = search.fault()
    if fault is None:
        return found
    found = _blame_step(replace(found, runs=search.runs), trace, fault)
    progress("Looking for the first value that diverges")
    if not fault.untried:
        with suppress(GkError):  # a step that changes dtypes cannot run on the values of the step before
            return _with_value(found, trace, fault.step, config)
    return found


def _with_kernel(found: Bisection, trace: Trace, config: RunConfig, progress: Progress) -> Bisection:
    """Adds the first kernel that the device gets wrong, in the last graph or else in the first."""
    backend = open_device(config.device)
    if not isinstance(backend, ProgramBackend):
        return found
    graphs = [trace.graph_at(number) for number in found.span]
    both_feeds = feeds_for_both(graphs[0], graphs[1], config.arrays, config.seed)
    for number, graph, feeds in reversed(list(zip(found.span, graphs, both_feeds, strict=True))):
        with error_context(graph):
            wrong = first_wrong_kernel(graph, feeds, backend, config.tolerance, progress)
        if wrong:
            return replace(
                found,
                kernel=wrong.name,
                shown_at=number,
                evidence=wrong.evidence.note,
                node=wrong.node,
                node_name=graph[wrong.node].shown_name,
            )
    return found


def _blame_step(found: Bisection, trace: Trace, fault: Fault) -> Bisection:
    step = trace.steps[fault.step - 1]
    return replace(
        found,
        step=fault.step,
        pass_name=step.pass_name,
        rule=step.rule.name,
        subject=step.subject,
        origin=step.origin,
        untried=fault.untried,
        rivals=fault.rivals,
        shown_at=fault.step,
        evidence=fault.evidence,
    )


def _with_value(found: Bisection, trace: Trace, number: int, config: RunConfig) -> Bisection:
    """Adds the first value that diverges: a result of the step itself if one is wrong, or else one after it."""
    step = trace.steps[number - 1]
    graph = trace.graph_at(number)
    if step.problems or not (can_run(trace.graph_at(number - 1)) and can_run(graph)):
        return found
    check = check_step(trace, number, config, timed=False)
    wrong = check.first_wrong
    node = check.producer_of(wrong) if wrong else None
    if wrong and node is not None and node in graph:
        evidence = wrong.note
        if node not in step.edit:  # the step has only put it in another value's place
            evidence = f"in place of {wrong.shown_name}, {evidence}"
        return replace(found, node=node, node_name=graph[node].shown_name, evidence=evidence)
    for id, error in ErrorAnalysis(trace, number - 1, number, config).errors().items():
        if error.now > _DIVERGES_BY * max(error.earlier, 2**-23):
            return replace(found, node=id, node_name=graph[id].shown_name)
    return found
