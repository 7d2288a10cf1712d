"""One layout for the diagrams of several steps, so that what they have in common stays where it is."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from gkviewer.drawing.diagram.frames import outer_first
from gkviewer.drawing.layout.grids import below_sources, stacked, wide_rows
from gkviewer.drawing.layout.request import Cluster, Geometry, LayoutRequest
from gkviewer.drawing.scene import (
    DETAIL_ADVANCE,
    FOLD_MARK_WIDTH,
    Box,
    Diagram,
    Fold,
    Frame,
    Key,
    Link,
    Point,
    Rect,
    Scene,
    Side,
    Stub,
)
from gkviewer.drawing.stubs import long_links, ranks_of, with_stubs

_WIDTH_STEP = 8
"""Widths are rounded up to this, so that a digit more in a name seldom makes another layout request."""
_FrameKey: TypeAlias = tuple[Fold, tuple[int, ...]]


def _rounded(width: float) -> int:
    return math.ceil(width / _WIDTH_STEP) * _WIDTH_STEP


def _route(link: Link) -> tuple[Key, Key, bool]:
    return link.source, link.target, link.is_ordering


def _links_of_rows(rows: Sequence[Sequence[Key]], links: Iterable[tuple[Key, Key]]) -> set[tuple[Key, Key]]:
    """The edges that must be cut before these rows can be wrapped into grids."""
    in_rows = {key for row in rows for key in row}
    return {link for link in links if not in_rows.isdisjoint(link) and not any(isinstance(end, Stub) for end in link)}


def _largest_sizes(boxes: Iterable[Box]) -> dict[Key, tuple[int, int]]:
    """For each key, room for its box in any of the diagrams."""
    sizes: dict[Key, tuple[int, int]] = {}
    for box in boxes:
        width, height = map(max, box.size, sizes.get(box.key, (0, 0)))
        sizes[box.key] = _rounded(width), math.ceil(height)
    return sizes


def joined_frames(frames: Iterable[Frame]) -> dict[_FrameKey, Frame]:
    """Each frame once, with all the members that any picture shows of it."""
    joined: dict[_FrameKey, Frame] = {}
    for frame in frames:
        key = frame.fold, frame.version
        earlier = joined.setdefault(key, frame)
        joined[key] = earlier._replace(members=earlier.members | frame.members)
    return joined


class SharedLayout:
    """Reserves a place for every box, edge and frame of several diagrams.

    Graphviz answers its `layout_request` once. `scene_of` then places any diagram that it `covers`, so stepping among
    them moves nothing that a step left alone.
    """

    def __init__(self, diagrams: Sequence[Diagram]) -> None:
        keys = dict.fromkeys(box.key for diagram in diagrams for box in diagram.boxes)
        self.size = len(keys)
        """How many boxes it has places for, not counting stubs."""
        self._columns = diagrams[0].columns

        links = list(dict.fromkeys(link.ends for diagram in diagrams for link in diagram.links))
        ranks = ranks_of(list(keys), links)
        rows = wide_rows(diagrams[0], ranks)
        self._cut = long_links(ranks, links) | _links_of_rows(rows, links)
        """The edges that are drawn as stubs."""
        stubbed = [with_stubs(diagram, self._cut) for diagram in diagrams]

        self._sizes = _largest_sizes(box for diagram in stubbed for box in diagram.boxes)
        self._boxes = numbers = {key: number for number, key in enumerate(self._sizes)}
        routes = dict.fromkeys(_route(link) for diagram in stubbed for link in diagram.links)
        self._links = {route: number for number, route in enumerate(routes)}
        frames = outer_first(joined_frames(frame for diagram in diagrams for frame in diagram.frames).values())
        self._frames = {(frame.fold, frame.version): (number, frame.members) for number, frame in enumerate(frames)}

        stubs = [key for key in numbers if isinstance(key, Stub)]
        stacks = [pair for row in rows for pair in (*stacked(row, stubs), *below_sources(row, stubs, ranks))]
        if self._columns:
            stacks += stacked(list(keys), stubs, self._columns)

        self.layout_request = LayoutRequest(
            sizes=tuple(self._sizes.values()),
            edges=tuple(
                (numbers[source], numbers[target], 1 if is_ordering else 4) for source, target, is_ordering in routes
            ),
            clusters=(*map(self._cluster_of, frames), *self._sides_apart(diagrams[0].boxes, frames)),
            stacks=tuple((numbers[above], numbers[below]) for above, below in stacks),
            is_compact=diagrams[0].is_compact,
        )

    def _cluster_of(self, frame: Frame) -> Cluster:
        members = list(frame.members)
        if not frame.is_kernel:
            members += [key for key in self._boxes if isinstance(key, Stub) and key.beside in frame.members]
        mark_width = FOLD_MARK_WIDTH if frame.can_close else 0
        title_width = (len(frame.title) + 2) * DETAIL_ADVANCE + mark_width + 4
        return Cluster(frozenset(self._boxes[key] for key in members), _rounded(title_width))

    def _sides_apart(self, boxes: Sequence[Box], frames: Sequence[Frame]) -> Iterable[Cluster]:
        """Invisible clusters that keep the removed boxes apart from the added ones."""
        framed = {key for frame in frames for key in frame.members}
        for side in (Side.BEFORE, Side.AFTER):
            keys = [box.key for box in boxes if box.side is side]
            if len(keys) > 1 and framed.isdisjoint(keys):
                yield Cluster(frozenset(self._boxes[key] for key in keys), 0)

    def covers(self, diagram: Diagram) -> bool:
        """Whether it has a place for everything in the diagram."""
        if diagram.columns != self._columns or any(box.key not in self._boxes for box in diagram.boxes):
            return False
        shown = {box.key for box in diagram.boxes}
        diagram = with_stubs(diagram, self._cut)
        reserved = [self._frames.get((frame.fold, frame.version), (0, frozenset()))[1] for frame in diagram.frames]
        return (
            all(_fits(box, self._sizes.get(box.key, (0, 0))) for box in diagram.boxes)
            and all(_route(link) in self._links for link in diagram.links)
            and all(members & shown == frame.members for members, frame in zip(reserved, diagram.frames, strict=True))
        )

    def scene_of(self, diagram: Diagram, geometry: Geometry) -> Scene:
        diagram = with_stubs(diagram, self._cut)
        boxes = tuple((box, geometry.boxes[self._boxes[box.key]]) for box in diagram.boxes)
        curves = [(link, geometry.curves[self._links[_route(link)]]) for link in diagram.links]
        links = tuple((link, curve) for link, curve in curves if curve)
        numbered = {self._frames[frame.fold, frame.version][0]: frame for frame in diagram.frames}
        frames = tuple((numbered[number], geometry.clusters[number]) for number in sorted(numbered))
        points = [point for _, curve in links for point in curve[::3]]
        for _, (x, y, width, height) in (*boxes, *frames):
            points += [(x, y), (x + width, y + height)]
        return Scene(_bounds_of(points), boxes, links, frames, diagram.note)


def _bounds_of(points: Sequence[Point]) -> Rect:
    if not points:
        return Rect(0, 0, 0, 0)
    xs, ys = zip(*points, strict=True)
    return Rect(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))


def _fits(box: Box, room: tuple[int, int]) -> bool:
    width, height = box.size
    return width <= room[0] and height <= room[1]


def lay_out(diagram: Diagram) -> Scene:
    """Lays out one diagram in this process. The window uses a worker instead, since Graphviz cannot be interrupted."""
    from gkviewer.drawing.layout.engine import geometry_of

    layout = SharedLayout([diagram])
    return layout.scene_of(diagram, geometry_of(layout.layout_request))
