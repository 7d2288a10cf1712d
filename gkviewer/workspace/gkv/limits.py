"""What a saved file may hold. A release may raise a limit, and never lower one."""

from collections.abc import Sequence
from typing import TypeVar

from gkviewer.support.errors import GkError

MAX_DIRECTORY_BYTES = 2**17
MAX_MEMBER_BYTES = 2**28
"""Unpacked, for each member but the weights, which are never packed."""
MAX_VIEW_BYTES = 2**22
MAX_MANIFEST_BYTES = 2**20
MAX_CONTAINERS = 10_000_000
"""Arrays and objects in one member. Each costs some twenty times its text in memory."""
MAX_VALUES = 50_000_000
MAX_DEPTH = 32
MAX_TYPE_PARTS = 1_000_000
"""Of a tuple type when it is spelt out."""
SMALL_BYTES = 4096
"""A tensor up to this size is always saved."""

_Item = TypeVar("_Item")


class Damaged(GkError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"it is damaged: {cause}")


class Oversized(GkError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"it is too large: {cause}")


def entry(table: Sequence[_Item], position: int, noun: str) -> _Item:
    if not 0 <= position < len(table):
        raise Damaged(f"there is no {noun} {position}")
    return table[position]


def require_shallow(depth: int, what: str) -> None:
    if depth > MAX_DEPTH:
        raise Oversized(f"{what} is nested more than {MAX_DEPTH} deep")
