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
    """When a thing exists (before a step, after it, or both), or which of those a picture shows."""

    BEFORE = "before"
    AFTER = "after"
    BOTH = "overlay"

    def includes(self, other: "Side") -> bool:
        """Whether a picture of this side shows a thing of the other."""
        return Side.BOTH in (self, other) or self is other


class Role(StrEnum):
    """The part that a box plays in the step that is shown."""

    PLAIN = "plain"
    CONTEXT = "context"
    MATCHED = "matched"
    CULPRIT = "culprit"


class Category(StrEnum):
    """The kind of a box, which decides its colour. The values are keys of the themes."""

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
    min_characters: int = 0
    """Characters to leave room for, so that a figure can change and the box stay as it is."""
    muted_lines: int = 1
    """How many of the last lines are fainter."""

    @property
    def size(self) -> Point:
        return _size_of(self)


@lru_cache(maxsize=4096)
def _size_of(label: NodeLabel) -> Point:
    wide = sum(not char.isascii() or char in "MWmw" for char in label.title)
    first = (len(label.title) + wide / 2) * TITLE_ADVANCE + (
        len(label.subtitle) + bool(label.subtitle)
    ) * DETAIL_ADVANCE
    width = max(first, max([label.min_characters, *map(len, label.lines)]) * DETAIL_ADVANCE)
    return width + 2 * PADDING_X, TITLE_HEIGHT + len(label.lines) * DETAIL_HEIGHT + 2 * PADDING_Y


class FrameKind(StrEnum):
    """What a frame is around, from the outermost kind inwards."""

    GROUP = "group"
    FUNCTION = "function"
    LAUNCH = "launch"
    KERNEL = "kernel"


class Fold(NamedTuple):
    """Identifies a group, function, launch or kernel, which is a frame when open and one box when closed."""

    kind: FrameKind
    name: int | str
    """A group's number, or the others' label."""


class Stub(NamedTuple):
    """Identifies a small box that stands beside another, in place of the far end of a long edge."""

    beside: "Key"
    far_end: "Key"
    is_source: bool


Key: TypeAlias = int | Fold | Stub
"""A box's identity, which is the same in every picture. A node's is its id."""


class Box(NamedTuple):
    """One box of a diagram: a node, a closed fold or a stub. It has a label for each side of the step."""

    key: Key
    category: Category
    before: NodeLabel
    after: NodeLabel
    side: Side = Side.BOTH
    role: Role = Role.PLAIN
    tag: str = ""
    """Its name in the pattern, or how often it repeats."""
    inner_nodes: tuple[int, ...] = ()
    """The nodes that are drawn inside it: its constants, or a closed kernel's members."""
    is_stack: bool = False
    """Whether it is a closed group of identical layers, which is drawn as a stack of boxes."""

    @property
    def node(self) -> int | None:
        """The node that a click on it selects."""
        key = self.key.far_end if isinstance(self.key, Stub) else self.key
        if isinstance(key, int):
            return key
        return self.inner_nodes[-1] if self.inner_nodes else None

    @property
    def size(self) -> Point:
        before = self.before.size
        after = self.after.size
        mark_width = FOLD_MARK_WIDTH if isinstance(self.key, Fold) else 0
        return max(before[0], after[0]) + mark_width, max(before[1], after[1])


class Link(NamedTuple):
    """An edge between two boxes."""

    source: Key
    target: Key
    side: Side = Side.BOTH
    is_ordering: bool = False
    """Whether it only orders its ends, and carries no value."""
    at_fault: bool = False

    @property
    def ends(self) -> tuple[Key, Key]:
        return self.source, self.target


class Frame(NamedTuple):
    """The outline around the boxes of an open fold."""

    fold: Fold
    title: str
    members: frozenset[Key]
    side: Side = Side.BOTH
    version: tuple[int, ...] = ()
    """Tells it from other frames of the same fold: in other groups, or from when it had other members."""
    is_fixed: bool = False
    """Whether the user is kept from closing it."""
    depth: int = 0
    """For a group: how many levels down it is. The root is 1."""

    @property
    def is_kernel(self) -> bool:
        return self.fold.kind is FrameKind.KERNEL

    @property
    def can_close(self) -> bool:
        is_worth_it = len(self.members) > 1 or self.fold.kind is FrameKind.GROUP
        return is_worth_it and self.side is not Side.BEFORE and not self.is_fixed


@dataclass(frozen=True)
class Diagram:
    """What a picture shows, before anything has a position."""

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
    """A diagram that has been laid out: each of its parts with its position."""

    bounds: Rect
    boxes: tuple[tuple[Box, Rect], ...]
    links: tuple[tuple[Link, tuple[Point, ...]], ...]
    """Each with the points of its cubic curves, then the tip of its arrow."""
    frames: tuple[tuple[Frame, Rect], ...]
    """Outer ones first."""
    note: str = ""

    @property
    def shows_change(self) -> bool:
        """Whether the two sides of the step look different."""
        if any(part.side is not Side.BOTH for parts in (self.boxes, self.links, self.frames) for part, _ in parts):
            return True
        return any(box.before != box.after for box, _ in self.boxes)


def side_of(before: bool, after: bool) -> Side:
    """The side of a thing that exists before the step, after it, or both."""
    if before and after:
        return Side.BOTH
    return Side.BEFORE if before else Side.AFTER
