"""What fits in a report: the size of each part, and what to show first when not everything can be shown."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import NamedTuple, TypeVar

from gkviewer.runtime.listing import KernelListing
from gkviewer.trace.causes import prospect_of
from gkviewer.trace.trace import Decline, Trace
from gkviewer.workspace.workspace import Workspace

MAX_BYTES = 4_000_000
"""The parts' shares, which follow, add up to less, with room for the rest of the page."""
STEP_BYTES = 2_000_000
KERNEL_BYTES = 500_000
"""For each side of a comparison."""
DECLINE_BYTES = 250_000
TABLE_BYTES = 80_000
"""For each table."""
MAX_STEPS = 250
MAX_KERNELS = 150
MAX_ROWS = 200
MAX_SOURCE_LINES = 400
MAX_SOURCE_CHARACTERS = 30_000
MAX_TEXT = 400
_MOST_MISSES = 10

_Item = TypeVar("_Item")
_FAULTY_FIRST = 40
"""How many faulty steps go ahead of each rule's first step. More would leave no room for those."""


@dataclass(frozen=True)
class Shown:
    markup: dict[int, str]
    """By the item's position among those offered."""
    left_out: int


def fit_to_budget(items: Sequence[_Item], render: Callable[[_Item], str], room: int, most: int = MAX_ROWS) -> Shown:
    """Renders items in order, until `room` bytes are used. One that is too large is skipped, and the rest go on."""
    markup = dict[int, str]()
    misses = 0
    for position, item in enumerate(items):
        if len(markup) == most or misses == _MOST_MISSES:
            break
        text = render(item)
        if (size := len(text.encode())) > room:
            misses += 1
        else:
            markup[position] = text
            room -= size
    return Shown(markup, len(items) - len(markup))


def blamed_steps(work: Workspace) -> list[int]:
    blame = work.comparison.blame if work.comparison else None
    bisection = work.bisection
    found: tuple[int | None, ...] = (
        bisection.shown_at if bisection else None,
        bisection.step if bisection else None,
        blame.step if blame else None,
    )
    layers = work.layers
    if layers and layers.first_index is not None:
        from gkviewer.debug.layers.places import step_that_converts

        found += (step_that_converts(work.trace, layers, layers.values[layers.first_index]),)
    return [number for number in found if isinstance(number, int)]


def steps_by_interest(work: Workspace) -> list[int]:
    """Every step, with step 0: first those at fault, each rule's first and each pass's last, then the rest."""
    steps = work.trace.steps
    faulty = [step.number for step in steps if step.problems] + [step.number for step in steps if step.overruled]
    firsts = {step.rule.name: step.number for step in reversed(steps)}
    ends = (record.last_step for record in work.trace.passes)
    notable = chain(
        blamed_steps(work), [0], faulty[:_FAULTY_FIRST], sorted(firsts.values()), work.compared, ends, faulty
    )
    return list(dict.fromkeys(chain(notable, _ever_finer(len(steps)))))


def _ever_finer(last: int) -> Iterator[int]:
    """The numbers from 1 to `last`, in such an order that any prefix is spread evenly over them."""
    for power in reversed(range(last.bit_length())):
        yield from range(2**power, last + 1, 2 ** (power + 1))


def identical_declines(trace: Trace) -> list[list[Decline]]:
    """Groups the declines that say the same. Each rule and guard gets one group before any gets a second."""
    kinds: dict[tuple[str, str, str | None], dict[str, list[Decline]]] = defaultdict(lambda: defaultdict(list))
    for record in trace.passes:
        for decline in record.not_applied:
            kinds[record.name, decline.rule.name, decline.guard][decline.message].append(decline)
    ranked = sorted((list(kind.values()) for kind in kinds.values()), key=lambda groups: prospect_of(groups[0][0]))
    return [group for row in zip_longest(*ranked) for group in row if group]


class IdenticalKernels(NamedTuple):
    first: KernelListing
    launches: int
    total_us: float


def identical_kernels(listings: Iterable[KernelListing]) -> Sequence[IdenticalKernels]:
    """Groups the launches that have the same source, the most expensive first."""
    groups: dict[tuple[str, str], list[KernelListing]] = defaultdict(list)
    for listing in listings:
        groups[listing.source or listing.title, listing.summary].append(listing)
    found = (
        IdenticalKernels(group[0], sum(each.times for each in group), sum(each.total_us for each in group))
        for group in groups.values()
    )
    return sorted(found, key=lambda kernels: -kernels.total_us)
