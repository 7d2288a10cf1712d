"""Colouring a graph's nodes by a figure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from gkviewer.wording import duration

if TYPE_CHECKING:
    from gkviewer.runtime.listing import KernelListing


class Heat(NamedTuple):
    level: float
    """From 0 to 1."""
    text: str
    group: tuple[int, ...]
    """The same for nodes that share the figure, so that it is written beside only one of them."""


@dataclass(frozen=True)
class Tint:
    heats: Mapping[int, Heat]
    legend: str


def tint_by_time(listings: Iterable["KernelListing"], source: str) -> Tint:
    """A node has the whole time of the launches that it is part of."""
    launches: dict[int, list[int]] = defaultdict(list)
    times: list[float] = []
    for listing in listings:
        for id in listing.nodes:
            launches[id].append(len(times))
        times.append(listing.total_us)
    totals = {tuple(numbers): sum(times[number] for number in numbers) for numbers in launches.values()}
    most = max(totals.values(), default=0)
    heats = {group: Heat(total / (most or 1), duration(total), group) for group, total in totals.items()}
    return Tint({id: heats[tuple(numbers)] for id, numbers in launches.items()}, f"up to {duration(most)}, {source}")
