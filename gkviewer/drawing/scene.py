"""What is drawn, as plain data: a Diagram before layout, and a Scene after."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, TypeAlias

Point: TypeAlias = tuple[float, float]


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Side(StrEnum):
    """When a thing exists, or which moment a picture shows."""

    BEFORE = "before"
    AFTER = "after"
    BOTH = "overlay"

    def includes(self, other: "Side") -> bool:
        return Side.BOTH in (self, other) or self is other


class Role(StrEnum):
    PLAIN = "plain"
    CONTEXT = "context"
    MATCHED = "matched"
    CULPRIT = "culprit"


class Family(StrEnum):
    """What a node's colour says. Its text says the same."""

    ELEMENTWISE = "elementwise"
    REDUCE = "reduce"
    LIBRARY = "library"
    COMPOSITE = "composite"
    STATE = "state"
    LAYOUT = "layout"
    EDGE = "edge"
    OPAQUE = "opaque"
    STUB = "stub"


# Sizes are in pixels of the bundled fonts. Layout has no Qt, so it goes by these, and the painter cuts text to fit.
TITLE_SIZE, DETAIL_SIZE = 13, 11
TITLE_ADVANCE, DETAIL_ADVANCE = 8.0, 6.65
TITLE_HEIGHT, DETAIL_HEIGHT = 16, 14
PADDING_X, PADDING_Y = 12, 3
FRAME_TITLE_HEIGHT = 16


@dataclass(frozen=True)
class Face:
    """A box's text."""

    title: str
    aside: str = ""
    """Beside the title."""
    lines: tuple[str, ...] = ()

    @property
    def size(self) -> Point:
        wide = sum(not char.isascii() or char in "MWmw" for char in self.title)
        first = (len(self.title) + wide / 2) * TITLE_ADVANCE + (len(self.aside) + bool(self.aside)) * DETAIL_ADVANCE
        width = max([first, *(len(line) * DETAIL_ADVANCE for line in self.lines)])
        return width + 2 * PADDING_X, TITLE_HEIGHT + len(self.lines) * DETAIL_HEIGHT + 2 * PADDING_Y


@dataclass(frozen=True)
class Box:
    key: int
    node: int
    """A stub for a long edge has a key of its own, and stands for this node."""
    family: Family
    before: Face
    after: Face
    side: Side = Side.BOTH
    role: Role = Role.PLAIN
    tag: str = ""
    """Its name in the pattern."""


@dataclass(frozen=True)
class Link:
    source: int
    target: int
    side: Side = Side.BOTH
    orders: bool = False
    at_fault: bool = False


@dataclass(frozen=True)
class Frame:
    """A kernel, a launch or a function, around its nodes."""

    title: str
    members: frozenset[int]
    side: Side = Side.BOTH
    is_kernel: bool = True


@dataclass(frozen=True)
class Diagram:
    boxes: tuple[Box, ...]
    links: tuple[Link, ...]
    frames: tuple[Frame, ...] = ()
    note: str = ""
    """What was left out, if anything."""
    columns: int = 0
    """If set, the boxes have no edges, and are laid out in rows of this many."""
    is_compact: bool = False


@dataclass(frozen=True)
class Scene:
    width: float
    height: float
    boxes: tuple[tuple[Box, Rect], ...]
    links: tuple[tuple[Link, tuple[Point, ...]], ...]
    """Each with the points of its cubic curves, then the tip of its arrow."""
    frames: tuple[tuple[Frame, Rect], ...]
    """Outer ones first."""
    note: str = ""

    @property
    def shows_change(self) -> bool:
        sides = [box.side for box, _ in self.boxes] + [link.side for link, _ in self.links]
        return any(side is not Side.BOTH for side in sides + [frame.side for frame, _ in self.frames])
