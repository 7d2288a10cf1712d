"""How large a report may be, and filling each part of it up to its share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

MAX_BYTES = 4_000_000
"""The shares below add up to less, with room for the rest of the page."""
STEP_BYTES = 2_000_000
KERNEL_BYTES = 500_000
DECLINE_BYTES = 250_000
TABLE_BYTES = 80_000
"""Kernels have their share for each side, and each of the five tables has its own."""
MAX_STEPS = 250
MAX_KERNELS = 150
MAX_ROWS = 200
MAX_SOURCE_LINES = 400
MAX_SOURCE_CHARACTERS = 30_000
MAX_TEXT = 400
_MOST_MISSES = 10

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Shown:
    markup: dict[int, str]
    """By the item's position among those offered."""
    left_out: int


def fit_to_budget(items: Sequence[_Item], render: Callable[[_Item], str], room: int, most: int = MAX_ROWS) -> Shown:
    """Takes them in order. One that is too large is passed over, so that it does not cost the rest their place."""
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
            room = room - size
    return Shown(markup, len(items) - len(markup))
