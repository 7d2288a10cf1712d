"""Finding the pass of an outside optimiser that changes the results, its site, and its cure."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gkviewer.backends.onnxruntime.backend import OnnxRuntimeBackend
from gkviewer.backends.registry import open_device
from gkviewer.comparison.verdict import Verdict
from gkviewer.debug.bisect import Bisection, bisect_steps
from gkviewer.debug.optimizer.cure import find_cure
from gkviewer.debug.optimizer.judge import ModelJudge
from gkviewer.debug.optimizer.site import Site, find_site
from gkviewer.optimizers.tracing import RunningOptimizer, running, stored_model
from gkviewer.runtime.backend import Progress
from gkviewer.runtime.config import RunConfig
from gkviewer.runtime.error_context import error_context
from gkviewer.trace.trace import Origin, PassRecord, Step, Trace


class PassModel(NamedTuple):
    """A pass that left a model of its own, and that model."""

    record: PassRecord
    path: Path


def pass_models(trace: Trace) -> list[PassModel]:
    """Empty unless an outside optimiser made the trace, and its models are at hand, as those of saved work are not."""
    files = [(record, record.onnx_file) for record in trace.passes if record.onnx_file and trace.options.optimizer]
    return [PassModel(record, file.path) for record, file in files] if all(f.is_current for _, f in files) else []


def bisect_optimizer(trace: Trace, span: tuple[int, int], config: RunConfig, progress: Progress) -> Bisection:
    """On the onnxruntime device it runs the optimiser's own models, so that a wrong fused kernel shows too."""
    backend = open_device(config.device)
    judge = ModelJudge(trace.graph_at(span[0]), trace.options, config, progress)
    ends = {model.record.last_step for model in pass_models(trace)}
    with running(trace.options) as optimizer:
        if isinstance(backend, OnnxRuntimeBackend) and span[0] <= span[1] and span[1] in ends:
            found = _faulty_pass(trace, span, judge, backend.name)
            if found.pass_name:
                progress("Looking for the site")
                found = _with_site(found, trace, site_of(trace, found.pass_name, optimizer, judge))
        else:
            found = bisect_steps(trace, *span, config, progress)
            judge.config = config.with_seed(found.seed or config.seed)
        if found.pass_name is None or span[0]:
            return found
        names = [record.name for record in trace.passes]
        so_far = names[: names.index(found.pass_name) + 1]
        rule, cure = find_cure(optimizer, stored_model(trace.graph), so_far, judge, progress)
    return replace(found, rule=rule or found.rule, inner_rule=rule, cure=cure, runs=max(found.runs, judge.runs))


def _faulty_pass(trace: Trace, span: tuple[int, int], judge: ModelJudge, device: str) -> Bisection:
    """It leaves the judge with the set of inputs that shows the fault."""
    models = [model for model in pass_models(trace) if span[0] <= model.record.last_step <= span[1]]
    whole = judge.of(models[-1].path)
    found = Bisection(span, device, runs=1, verdict=Verdict.DIFFERENT, seed=judge.config.seed)
    if comparison := whole.comparison:
        assert comparison.conditions
        found = replace(found, verdict=comparison.verdict, seed=comparison.conditions.seed)
        found = replace(found, caveat=comparison.caveat, is_unproven=comparison.is_unproven)
        judge.config = judge.config.with_seed(comparison.conditions.seed)
    if not whole.is_wrong:
        return found
    record, path = models[judge.first_wrong([model.path for model in models])]
    step = record.steps[0] if record.steps else None
    return replace(
        found,
        pass_name=record.name,
        step=step,
        shown_at=step,
        rule=trace.steps[step - 1].rule.name if step else None,
        subject=trace.steps[step - 1].subject if step else "",
        origin=Origin.IMPORTED,
        evidence=judge.of(path).evidence,
        later_in_doubt=max(len(record.steps) - 1, 0),
    )


def site_of(trace: Trace, pass_name: str, optimizer: RunningOptimizer, judge: ModelJudge) -> Site | None:
    """Where a faulty pass goes wrong. The judge's device must be onnxruntime."""
    backend = open_device(judge.config.device)
    assert isinstance(backend, OnnxRuntimeBackend)
    models = pass_models(trace)
    position = [model.record.name for model in models].index(pass_name)
    before = models[position - 1].path if position else stored_model(trace.graph)
    with error_context(trace.graph):
        return find_site(optimizer, (before, models[position].path), backend, judge)


def _with_site(found: Bisection, trace: Trace, site: Site | None) -> Bisection:
    assert found.pass_name
    steps = [trace.steps[number - 1] for number in trace.record_of(found.pass_name).steps]
    step = site and next((step for step in steps if _touches(step, site)), None)
    if not (site and step):
        return found
    node = next((id for id, (_, new) in step.edit.items() if new and new.name == site.node_after), None)
    return replace(
        found,
        step=step.number,
        shown_at=step.number,
        rule=step.rule.name,
        subject=step.subject,
        node=node,
        node_name=site.node_before,
        evidence=site.alone.evidence.partition(": ")[2] if site.alone else found.evidence,
        later_in_doubt=0,
    )


def _touches(step: Step, site: Site) -> bool:
    """Whether it makes or replaces the node that gives the site's value."""
    names = {site.node_before, site.node_after}
    return any(node and node.name in names for change in step.edit.values() for node in change)
