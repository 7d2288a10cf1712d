"""A comparison and a bisection from their records, checked against their trace."""

from collections.abc import Sequence

from gkviewer.comparison.by_pass import PassTime
from gkviewer.comparison.compared_dumps import ComparedDumps
from gkviewer.comparison.fp16_transfer import Fp16Transfer
from gkviewer.comparison.profile import RunProfile
from gkviewer.comparison.result import Blame, Comparison, RunConditions
from gkviewer.comparison.verdict import Evidence, OutputResult, Verdict
from gkviewer.debug.bisect import Bisection, Cure
from gkviewer.runtime.config import Tolerance
from gkviewer.runtime.listing import KernelListing
from gkviewer.runtime.timing import Timing
from gkviewer.trace.trace import Origin, Trace
from gkviewer.workspace.gkv import schema
from gkviewer.workspace.gkv.layers_records import fidelity_of
from gkviewer.workspace.gkv.limits import Damaged, entry


def require_steps(trace: Trace, *numbers: int | None, least: int = 0) -> None:
    for number in numbers:
        if number is not None and not least <= number <= len(trace.steps):
            raise Damaged(f"its results are of step {number}, and the steps are {least} to {len(trace.steps)}")


def comparison_of(record: schema.Comparison, trace: Trace) -> Comparison:
    blame = record.blame
    require_steps(trace, blame.step if blame else None, *(row.step for row in record.by_pass))
    before = _side(record.before, record.sources)
    after = _side(record.after, record.sources)
    if len(record.replaced) not in (0, len(after.listings)):
        raise Damaged("it says what was replaced for only some launches")
    if any(position >= len(before.listings) for shares in record.replaced for position, _ in shares):
        raise Damaged("a launch replaces one that there is not")
    return Comparison(
        device=record.device,
        hardware=record.hardware,
        host=record.host,
        device_fuses=record.device_fuses,
        outputs=list(map(_output, record.outputs)),
        before=before,
        after=after,
        problems=record.problems,
        made_up=record.made_up,
        picked_sizes=record.picked_sizes,
        passed_over=record.passed_over,
        ranks=record.ranks,
        unpadded_products=record.unpadded_products,
        narrowed=list(map(_narrowed, record.narrowed)) or (),
        blame=Blame(blame.step, blame.rule, blame.guards) if blame else None,
        bandwidth=record.copy_bytes_per_s,
        replaced=list(map(dict, record.replaced)) or (),
        by_pass=[pass_time_of(row, after.lists_launches) for row in record.by_pass] or (),
        conditions=_conditions(record.conditions) if record.conditions else None,
        warnings=record.warnings,
        dumps=ComparedDumps(*record.dumps) if record.dumps else None,
        fidelity=list(map(fidelity_of, record.fidelity)) or (),
    )


def _conditions(record: schema.Conditions) -> RunConditions:
    tolerance = Tolerance(*map(float, record.tolerance)) if record.tolerance else None
    return RunConditions(int(record.seed), record.given, tolerance, record.ran_by, record.ran_at, record.input_sets)


def _output(record: schema.Output) -> OutputResult:
    figures = record.difference, record.error_before, record.error_after
    difference, before, after = (None if each is None else float(each) for each in figures)
    verdict = Verdict(record.verdict)
    return OutputResult(record.name, record.type, verdict, difference, before, after, record.note, _evidence(record))


def _evidence(record: schema.Output) -> Evidence:
    """Files without the key have only the note, which is the one place where they say that values were not finite."""
    if record.evidence:
        return Evidence(record.evidence)
    return Evidence.PARTLY_NON_FINITE if record.note.endswith("values are not finite") else Evidence.STRONG


def _side(record: schema.Side, sources: Sequence[str]) -> RunProfile:
    line_counts = [source.count("\n") + 1 for source in sources]
    listings = []
    for launch in record.launches:
        if any(line >= entry(line_counts, launch.source, "source") for line, _ in launch.lines):
            raise Damaged(f"the source of {launch.title} is shorter than its map of lines")
        listing = KernelListing(
            title=launch.title,
            nodes=launch.nodes,
            summary=launch.summary,
            bytes_moved=int(launch.bytes),
            estimate_us=launch.estimate_us,
            source=entry(sources, launch.source, "source"),
            lines=dict(launch.lines),
            times=launch.times,
            time_us=launch.time_us,
            flops=int(launch.flops),
        )
        listings.append(listing)
    timing = Timing(record.samples_us) if record.samples_us else None
    return RunProfile(listings, timing, record.compile_s, int(record.peak_bytes), record.lists_launches)


def _narrowed(record: schema.Narrowed) -> Fp16Transfer:
    return Fp16Transfer(
        name=record.name,
        type=record.type,
        bytes_saved=int(record.bytes_saved),
        largest=float(record.largest),
        error=float(record.error),
        overflowed=record.overflowed,
        flushed=record.flushed,
    )


def pass_time_of(record: schema.PassTime, lists_launches: bool) -> PassTime:
    return PassTime(
        name=record.name,
        step=record.step,
        kernels=record.kernels if lists_launches else None,
        time_us=record.time_us,
        change_us=record.change_us,
        measurable=record.measurable,
        estimate_us=record.estimate_us if lists_launches else None,
    )


def bisection_of(record: schema.Bisection, trace: Trace) -> Bisection:
    require_steps(trace, *record.span, record.shown_at)
    require_steps(trace, record.step, *record.rivals, least=1)
    if record.node is not None and (record.shown_at is None or record.node not in trace.graph_at(record.shown_at)):
        raise Damaged(f"its bisection blames node {record.node}, which is not in the graph")
    return Bisection(
        span=record.span,
        device=record.device,
        runs=record.runs,
        step=record.step,
        pass_name=record.pass_name,
        rule=record.rule,
        subject=record.subject,
        untried=record.untried,
        kernel=record.kernel,
        shown_at=record.shown_at,
        node=record.node,
        node_name=record.node_name,
        evidence=record.evidence,
        verdict=Verdict(record.verdict),
        seed=None if record.seed is None else int(record.seed),
        rivals=tuple(record.rivals),
        caveat=record.caveat,
        is_unproven=record.unproven,
        later_in_doubt=record.later_in_doubt,
        inner_rule=record.inner_rule,
        cure=Cure(record.cure, record.cure_call) if record.cure else None,
        finding=record.finding,
        host=record.host,
        hardware=record.hardware,
        origin=Origin.BUILTIN if record.step is None else trace.steps[record.step - 1].origin,
    )
