"""What is drawn, as plain data: a Diagram before layout, and a Scene after."""

from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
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


class Category(StrEnum):
    """What a node's colour says. Its text says the same."""

    ELEMENTWISE = "elementwise"
    REDUCE = "reduce"
    LIBRARY = "library"
    COMPOSITE = "composite"
    STATE = "state"
    LAYOUT = "layout"
    BOUNDARY = "boundary"
    OPAQUE = "opaque"
    STUB = "stub"
    GROUP = "group"
    KERNEL = "kernel"


# Sizes are in pixels of the bundled fonts. Layout has no Qt, so it goes by these, and the painter cuts text to fit.
TITLE_SIZE = 13
DETAIL_SIZE = 11
TITLE_ADVANCE = 8.0
DETAIL_ADVANCE = 6.65
TITLE_HEIGHT = 16
DETAIL_HEIGHT = 14
PADDING_X = 12
PADDING_Y = 3
FRAME_TITLE_HEIGHT = 16
FOLD_MARK_WIDTH = 14


class NodeLabel(NamedTuple):
    """A box's text."""

    title: str
    subtitle: str = ""
    """Beside the title."""
    lines: tuple[str, ...] = ()
    room: int = 0
    """Characters to leave room for, so that a figure can change and the box stay as it is."""

    @property
    def size(self) -> Point:
        return _size_of(self)


@lru_cache(maxsize=4096)
def _size_of(label: NodeLabel) -> Point:
    wide = sum(not char.isascii() or char in "MWmw" for char in label.title)
    first = (len(label.title) + wide / 2) * TITLE_ADVANCE + (
        len(label.subtitle) + bool(label.subtitle)
    ) * DETAIL_ADVANCE
    width = max(first, max([label.room, *map(len, label.lines)]) * DETAIL_ADVANCE)
    return width + 2 * PADDING_X, TITLE_HEIGHT + len(label.lines) * DETAIL_HEIGHT + 2 * PADDING_Y


class FrameKind(StrEnum):
    """What a frame is around, from the outermost kind inwards."""

    GROUP = "group"
    FUNCTION = "function"
    LAUNCH = "launch"
    KERNEL = "kernel"


class Fold(NamedTuple):
    """Something that is a frame when open, and one box when closed."""

    kind: FrameKind
    name: int | str
    """A group's number, or the others' label."""


class Stub(NamedTuple):
    """Stands beside a box for the far end of a long edge."""

    beside: "Key"
    far_end: "Key"
    is_source: bool


Key: TypeAlias = int | Fold | Stub
"""A box's identity, which is the same in every picture. A node's is its id."""


class Box(NamedTuple):
    key: Key
    category: Category
    before: NodeLabel
    after: NodeLabel
    side: Side = Side.BOTH
    role: Role = Role.PLAIN
    tag: str = ""
    """Its name in the pattern, or how often it repeats."""
    inner_nodes: tuple[int, ...] = ()
    """The nodes that sit inside it: its constants, or a closed kernel's members."""

    @property
    def node(self) -> int | None:
        """The one that choosing it selects."""
        key = self.key.far_end if isinstance(self.key, Stub) else self.key
        return key if isinstance(key, int) else self.inner_nodes[-1] if self.inner_nodes else None

    @property
    def size(self) -> Point:
        before = self.before.size
        after = self.after.size
        return max(before[0], after[0]) + FOLD_MARK_WIDTH * isinstance(self.key, Fold), max(before[1], after[1])


class Link(NamedTuple):
    source: Key
    target: Key
    side: Side = Side.BOTH
    is_ordering: bool = False
    at_fault: bool = False


class Frame(NamedTuple):
    fold: Fold
    title: str
    members: frozenset[Key]
    side: Side = Side.BOTH
    version: tuple[int, ...] = ()
    """Tells it from other frames of the same fold: in other groups, or from when it had other members."""
    is_fixed: bool = False

    @property
    def is_kernel(self) -> bool:
        return self.fold.kind is FrameKind.KERNEL

    @property
    def can_close(self) -> bool:
        is_worth_it = len(self.members) > 1 or self.fold.kind is FrameKind.GROUP
        return is_worth_it and self.side is not Side.BEFORE and not self.is_fixed


@dataclass(frozen=True)
class Diagram:
    boxes: tuple[Box, ...]
    links: tuple[Link, ...]
    frames: tuple[Frame, ...] = ()
    """Outer ones first."""
    note: str = ""
    """What was left out, if anything."""
    columns: int = 0
    """If set, the boxes have no edges, and are laid out in rows of this many."""
    is_compact: bool = False


@dataclass(frozen=True)
class Scene:
    bounds: Rect
    boxes: tuple[tuple[Box, Rect], ...]
    links: tuple[tuple[Link, tuple[Point, ...]], ...]
    """Each with the points of its cubic curves, then the tip of its arrow."""
    frames: tuple[tuple[Frame, Rect], ...]
    """Outer ones first."""
    note: str = ""

    @property
    def shows_change(self) -> bool:
        sides = [box.side for box, _ in self.boxes] + [link.side for link, _ in self.links]
        return any(side is not Side.BOTH for side in sides + [frame.side for frame, _ in self.frames]) or any(
            box.before != box.after for box, _ in self.boxes
        )


def side_of(before: bool, after: bool) -> Side:
    return Side.BOTH if before and after else Side.BEFORE if before else Side.AFTER
