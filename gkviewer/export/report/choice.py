"""What a report shows first, when it cannot show everything."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from gkviewer.runtime.listing import KernelListing
from gkviewer.trace.trace import Decline, Trace
from gkviewer.workspace.workspace import Workspace

_FAULTY_FIRST = 40
"""More than this of steps at fault would crowd out the rules' first ones."""


def blamed_steps(work: Workspace) -> list[int]:
    blame = work.comparison.blame if work.comparison else None
    bisection = work.bisection
    found = (bisection.shown_at if bisection else None, bisection.step if bisection else None, blame and blame.step)
    return [number for number in found if isinstance(number, int)]


def steps_by_interest(work: Workspace) -> list[int]:
    """Every step, with step 0."""
    steps = work.trace.steps
    faulty = [step.number for step in steps if step.problems] + [step.number for step in steps if step.overruled]
    firsts = {step.rule.name: step.number for step in reversed(steps)}
    ends = (record.last_step for record in work.trace.passes)
    notable = chain(
        blamed_steps(work), [0], faulty[:_FAULTY_FIRST], sorted(firsts.values()), work.compared, ends, faulty
    )
    return list(dict.fromkeys(chain(notable, _ever_finer(len(steps)))))


def _ever_finer(last: int) -> Iterator[int]:
    """From 1 to `last`, in an order whose every start is spread evenly."""
    for power in reversed(range(last.bit_length())):
        yield from range(2**power, last + 1, 2 ** (power + 1))


def identical_declines(trace: Trace) -> list[list[Decline]]:
    """Those that say the same together, and one group for each rule and guard before a second for any."""
    kinds: dict[tuple[str, str, str | None], dict[str, list[Decline]]] = defaultdict(lambda: defaultdict(list))
    for record in trace.passes:
        for decline in record.not_applied:
            kinds[record.name, decline.rule.name, decline.guard][decline.message].append(decline)
    return [group for turn in zip_longest(*(kind.values() for kind in kinds.values())) for group in turn if group]


class IdenticalKernels(NamedTuple):
    first: KernelListing
    launches: int
    total_us: float


def identical_kernels(listings: Iterable[KernelListing]) -> Sequence[IdenticalKernels]:
    """Those with the same source together, the most expensive first."""
    groups: dict[tuple[str, str], list[KernelListing]] = defaultdict(list)
    for listing in listings:
        groups[listing.source or listing.title, listing.summary].append(listing)
    found = (
        IdenticalKernels(group[0], sum(each.times for each in group), sum(each.total_us for each in group))
        for group in groups.values()
    )
    return sorted(found, key=lambda kernels: -kernels.total_us)
