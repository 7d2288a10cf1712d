"""The sites where a pass was not applied, gathered by what stood in the way, with the most useful first."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from gkviewer.trace.trace import Decline

SIZE_GUARDS = ("bound-dimensions", "known-sizes", "known-operand-sizes", "known-product-sizes", "known-view-sizes")
OUT_OF_SCOPE_GUARDS = ("half-precision-only",)


class Prospect(IntEnum):
    """What the user can do about a cause. The most is first."""

    CAN_BE_FORCED = 0
    NEAR_MISS = 1
    WAITS_FOR_SIZES = 2
    IMPOSSIBLE = 3
    OUT_OF_SCOPE = 4
    """The pass is not meant for such sites, as padding is not for fp32."""

    @property
    def is_notable(self) -> bool:
        return self <= Prospect.NEAR_MISS


class Cause(NamedTuple):
    title: str
    prospect: Prospect
    sites: Sequence[Decline]


def prospect_of(decline: Decline) -> Prospect:
    if decline.guard is None:
        return Prospect.NEAR_MISS
    if decline.guard in SIZE_GUARDS:
        return Prospect.WAITS_FOR_SIZES
    if decline.guard in OUT_OF_SCOPE_GUARDS:
        return Prospect.OUT_OF_SCOPE
    return Prospect.CAN_BE_FORCED if decline.can_be_unguarded else Prospect.IMPOSSIBLE


def _title_of(decline: Decline) -> str:
    if decline.guard is None:
        return f"nearly {decline.rule.name}"
    return "waits for sizes" if decline.guard in SIZE_GUARDS else decline.guard


def causes_of(declines: Iterable[Decline]) -> list[Cause]:
    """Of two with the same prospect, the one that stops more sites is first. Near misses stay closest first."""
    by_title: dict[str, list[Decline]] = {}
    for decline in declines:
        by_title.setdefault(_title_of(decline), []).append(decline)
    causes = (Cause(title, prospect_of(sites[0]), sites) for title, sites in by_title.items())
    return sorted(causes, key=lambda each: (each.prospect, -len(each.sites) if each.sites[0].guard else 0))
