"""Sorting a pass's sites into a few rows that open, so that hundreds of similar ones do not bury the rest."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple, TypeAlias

from gkviewer.drawing.hierarchy.grouping import without_numbers
from gkviewer.trace.causes import causes_of
from gkviewer.trace.trace import Decline, Step

Site: TypeAlias = Step | Decline
_MOST_LISTED = 24
_MIN_ROW_GROUP = 4


class RowGroup(NamedTuple):
    title: str
    sites: Sequence[Site]
    level: int
    """How many of the ways of sorting have been used on the way to it."""


def reason_of(site: Site) -> str:
    return site.rule.name if isinstance(site, Step) else site.guard or "near miss"


_SORTINGS: tuple[Callable[[Site], str], ...] = (reason_of, lambda site: without_numbers(site.subject))


def grouped_rows(sites: Sequence[Site], level: int = 0) -> list[Site | RowGroup]:
    """Groups many sites by rule or cause, then by name without its numbers, then in round lots.

    `level` says how many of those ways have been used already. Each group takes its first site's place.
    """
    if level == 0 and (declines := [site for site in sites if isinstance(site, Decline)]):
        return [RowGroup(title, own, 1) if len(own) > 1 else own[0] for title, _, own in causes_of(declines)]
    if len(sites) <= _MOST_LISTED:
        return list(sites)
    if level >= len(_SORTINGS):
        size = next(size for size in (2 * 10**power for power in count(1)) if len(sites) <= size * _MOST_LISTED)
        lots = [sites[start : start + size] for start in range(0, len(sites), size)]
        return [RowGroup(f"{n * size + 1:,}–{n * size + len(lot):,}", lot, level) for n, lot in enumerate(lots)]
    by_title: dict[str, list[Site]] = {}
    for site in sites:
        by_title.setdefault(_SORTINGS[level](site), []).append(site)
    rows: list[Site | RowGroup] = []
    for title, members in by_title.items():
        if len(members) >= _MIN_ROW_GROUP:
            rows.append(RowGroup(title, members, level + 1))
        else:
            rows += members
    tells_little = level > 0 and not 1 < len(rows) <= 4 * _MOST_LISTED
    return grouped_rows(sites, level + 1) if tells_little else rows
