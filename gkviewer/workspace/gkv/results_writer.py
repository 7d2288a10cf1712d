"""A comparison and a bisection as records."""

import math
from dataclasses import astuple

from gkviewer.comparison.by_pass import PassTime
from gkviewer.comparison.fp16_transfer import Fp16Transfer
from gkviewer.comparison.profile import RunProfile
from gkviewer.comparison.result import Comparison, RunConditions
from gkviewer.comparison.verdict import OutputResult
from gkviewer.debug.bisect import Bisection
from gkviewer.workspace.gkv import schema
from gkviewer.workspace.gkv.layers_records import fidelity_record, layers_record
from gkviewer.workspace.gkv.values import Table
from gkviewer.workspace.privacy import without_any_folder
from gkviewer.workspace.workspace import Workspace


def results_record(work: Workspace) -> schema.Results:
    return schema.Results(
        steps=work.compared,
        comparison=comparison_record(work.comparison) if work.comparison else None,
        bisection=_bisection(work.bisection) if work.bisection else None,
        layers=layers_record(work.layers, work.trace) if work.layers else None,
    )


def _figure(value: float) -> schema.Figure:
    if math.isfinite(value):
        return float(value)
    if math.isnan(value):
        return "nan"
    return "inf" if value > 0 else "-inf"


def comparison_record(comparison: Comparison) -> schema.Comparison:
    sources: Table[str, str] = Table(str)
    blame = comparison.blame
    return schema.Comparison(
        device=comparison.device,
        hardware=without_any_folder(comparison.hardware),
        host=comparison.host,
        device_fuses=comparison.device_fuses,
        outputs=list(map(_output, comparison.outputs)),
        before=_side(comparison.before, sources),
        after=_side(comparison.after, sources),
        sources=sources.records,
        problems=comparison.problems,
        made_up=comparison.made_up,
        picked_sizes=comparison.picked_sizes,
        passed_over=without_any_folder(comparison.passed_over),
        ranks=comparison.ranks,
        unpadded_products=comparison.unpadded_products,
        narrowed=list(map(_narrowed, comparison.narrowed)),
        blame=schema.Blame(blame.step, blame.rule, blame.guards) if blame else None,
        copy_bytes_per_s=comparison.bandwidth,
        replaced=[tuple(shares.items()) for shares in comparison.replaced],
        by_pass=list(map(pass_time_record, comparison.by_pass)),
        conditions=_conditions(comparison.conditions) if comparison.conditions else None,
        warnings=list(comparison.warnings),
        dumps=astuple(comparison.dumps) if comparison.dumps else None,
        fidelity=list(map(fidelity_record, comparison.fidelity)),
    )


def _conditions(ran: RunConditions) -> schema.Conditions:
    tolerance = (_figure(ran.tolerance.rtol), _figure(ran.tolerance.atol)) if ran.tolerance else None
    return schema.Conditions(ran.version, ran.date, str(ran.seed), ran.given, tolerance, ran.input_sets)


def _output(output: OutputResult) -> schema.Output:
    figures = output.difference, output.error_before, output.error_after
    difference, before, after = (None if each is None else _figure(each) for each in figures)
    return schema.Output(
        output.name, output.type, output.verdict.value, difference, before, after, output.note, output.evidence.value
    )


def _side(side: RunProfile, sources: Table[str, str]) -> schema.Side:
    launches = [
        schema.Launch(
            title=listing.title,
            nodes=listing.nodes,
            summary=listing.summary,
            bytes=listing.bytes_moved,
            estimate_us=listing.estimate_us,
            source=sources.number_of(listing.source),
            lines=tuple(listing.lines.items()),
            times=listing.times,
            time_us=listing.time_us,
            flops=listing.flops,
        )
        for listing in side.listings
    ]
    samples_us = side.timing.samples_us if side.timing else ()
    return schema.Side(launches, side.compile_seconds, side.peak_bytes, samples_us, side.lists_launches)


def _narrowed(value: Fp16Transfer) -> schema.Narrowed:
    return schema.Narrowed(
        name=value.name,
        type=value.type,
        bytes_saved=value.bytes_saved,
        largest=_figure(value.largest),
        error=_figure(value.error),
        overflowed=value.overflowed,
        flushed=value.flushed,
    )


def pass_time_record(row: PassTime) -> schema.PassTime:
    return schema.PassTime(
        name=row.name,
        step=row.step,
        kernels=row.kernels or 0,
        time_us=row.time_us,
        change_us=row.change_us,
        measurable=row.measurable,
        estimate_us=row.estimate_us or 0,
    )


def _bisection(found: Bisection) -> schema.Bisection:
    return schema.Bisection(
        span=found.span,
        device=found.device,
        verdict=found.verdict.value,
        runs=found.runs,
        step=found.step,
        pass_name=found.pass_name,
        rule=found.rule,
        subject=found.subject,
        untried=found.untried,
        kernel=found.kernel,
        shown_at=found.shown_at,
        node=found.node,
        node_name=found.node_name,
        evidence=found.evidence,
        seed=None if found.seed is None else str(found.seed),
        rivals=list(found.rivals),
        caveat=found.caveat,
        unproven=found.is_unproven,
        later_in_doubt=found.later_in_doubt,
        inner_rule=found.inner_rule,
        cure=found.cure.without if found.cure else (),
        cure_call=found.cure.call if found.cure else "",
        finding=found.finding,
        host=found.host,
        hardware=found.hardware and without_any_folder(found.hardware),
    )
