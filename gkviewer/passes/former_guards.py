"""The guards that once shared a name with another. That name, given as an option, still switches them all off."""

from collections.abc import Set

_ALSO_MEANS = {
    "no-outside-users": ("private-reduction",),
    "same-dtypes": ("addend-dtype",),
    "same-shapes": ("per-channel-statistics", "addend-shape"),
    "separate-state": ("separate-statistics",),
}


def guards_meant_by(names: Set[str]) -> frozenset[str]:
    others = (other for name in names for other in _ALSO_MEANS.get(name, ()))
    return frozenset(names).union(others)
