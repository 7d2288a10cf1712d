"""Colouring a graph's nodes by a figure."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from gkviewer.drawing.diagram.collapse import fold_of
from gkviewer.drawing.hierarchy.group_tree import GroupTree
from gkviewer.drawing.scene import Key
from gkviewer.support.text import duration, percent, relative_error_text

if TYPE_CHECKING:
    from gkviewer.runtime.listing import KernelListing

_DECADES = 7


class Heat(NamedTuple):
    """One box's figure in a heatmap."""

    level: float
    """From 0 to 1."""
    text: str
    group: tuple[int, ...]
    """The same for nodes that share the figure, so that it is written beside only one of them."""


@dataclass(frozen=True)
class Heatmap:
    """A figure for each node and closed group, such as its time or its error, shown as its colour."""

    heats: Mapping[Key, Heat]
    legend: str


def heatmap_by_time(listings: Iterable["KernelListing"], source: str, group_tree: GroupTree) -> Heatmap:
    """Gives a node the whole time of the launches that it is part of, and a group the sum of its nodes' shares."""
    launches: dict[int, list[int]] = defaultdict(list)
    times: list[float] = []
    shares: dict[tuple[int, ...], float] = defaultdict(float)
    for listing in listings:
        for id in listing.nodes:
            launches[id].append(len(times))
        paths = [group_tree.paths[id] for id in listing.nodes if id in group_tree.paths]
        for path in paths:
            shares[path] += listing.total_us / len(paths)
        times.append(listing.total_us)
    totals = {tuple(numbers): sum(times[number] for number in numbers) for numbers in launches.values()}
    most = max(totals.values(), default=0)
    heats = {group: Heat(total / (most or 1), duration(total), group) for group, total in totals.items()}
    groups: dict[int, float] = defaultdict(float)
    for path, share in shares.items():
        for number in path:
            groups[number] += share
    found: dict[Key, Heat] = {id: heats[tuple(numbers)] for id, numbers in launches.items()}
    for number, total in groups.items():
        found[fold_of(number)] = Heat(total / (sum(times) or 1), duration(total), (~number,))
    return Heatmap(found, f"up to {duration(most)}, {source}")


def heatmap_by_error(errors: Mapping[int, float], baseline: int, group_tree: GroupTree) -> Heatmap:
    """Colours errors on a log scale, from f32's rounding up to 1. A group has the worst of its nodes."""

    def heat(error: float, owner: int) -> Heat:
        level = min(max(1 + math.log10(error) / _DECADES, 0), 1) if error else 0
        return Heat(level**2, relative_error_text(error), (owner,))

    return Heatmap(_with_worst_in_groups(errors, heat, group_tree), f"error against step {baseline:,}")


def heatmap_by_layer(errors: Mapping[int, float], allowed: float, legend: str, group_tree: GroupTree) -> Heatmap:
    """Colours errors on a log scale, from a hundredth of what the outputs are allowed up to ten times that."""

    def heat(error: float, owner: int) -> Heat:
        level = min(max((math.log10(error / allowed) + 2) / 3, 0), 1) if error / allowed else 0
        return Heat(level**2, percent(error), (owner,))

    return Heatmap(_with_worst_in_groups(errors, heat, group_tree), legend)


def _with_worst_in_groups(
    errors: Mapping[int, float], heat: Callable[[float, int], Heat], group_tree: GroupTree
) -> dict[Key, Heat]:
    worst: dict[int, float] = defaultdict(float)
    for id, error in errors.items():
        for number in group_tree.paths.get(id, ()):
            worst[number] = max(worst[number], error)
    found: dict[Key, Heat] = {id: heat(error, id) for id, error in errors.items()}
    return found | {fold_of(number): heat(error, ~number) for number, error in worst.items()}
