"""The sets of made-up inputs that a comparison searches. A seed names each, so whatever takes a seed can repeat it."""

from dataclasses import dataclass
from typing import Literal

_FIRST_RESERVED_SEED = 2_100_000_000
_SEEDS_PER_SET = 1_000_000


@dataclass(frozen=True)
class InputSet:
    """How a set's values depart from the ordinary ones. In every searching set, masks are those of a padded batch."""

    description: str = ""
    sign: Literal[-1, 0, 1] = 0
    """That of every value which may have either. 0 leaves them mixed."""
    scale: float = 1
    """A factor on the floats."""
    largest_integer: int = 1
    """In magnitude, for the integers that are not masks, indices or counts."""
    flag: bool = True
    """The value of a lone boolean, which most often chooses a branch."""


ORDINARY = InputSet()
SEARCHING_SETS = (
    InputSet("padded masks and wider integers", largest_integer=100, flag=False),
    InputSet("all negative", sign=-1, largest_integer=9),
    InputSet("all positive", sign=1, largest_integer=9),
    InputSet("16 times larger", scale=16, largest_integer=1000),
    InputSet("1,000 times smaller", scale=0.001, largest_integer=3, flag=False),
)
"""Saved work holds their seeds, so a new one goes at the end."""


def input_set(seed: int) -> InputSet:
    """The set that a seed names."""
    number = (seed - _FIRST_RESERVED_SEED) // _SEEDS_PER_SET
    return SEARCHING_SETS[number] if 0 <= number < len(SEARCHING_SETS) else ORDINARY


def search_seeds(seed: int) -> list[int]:
    """The seeds of the other sets to try after `seed`. There are none if it names a searching set itself."""
    if input_set(seed) is not ORDINARY:
        return []
    first = _FIRST_RESERVED_SEED + seed % _SEEDS_PER_SET
    return [first + number * _SEEDS_PER_SET for number in range(len(SEARCHING_SETS))]


def set_description(seed: int) -> str:
    """Such as "all negative". It is empty for an ordinary seed."""
    return input_set(seed).description
