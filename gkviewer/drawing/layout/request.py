"""What Graphviz is asked, and what it answers. Pictures of the same shape, as of like layers, share both."""

from typing import NamedTuple

from gkviewer.drawing.scene import Point, Rect


class Cluster(NamedTuple):
    members: frozenset[int]
    title_width: int
    """0 for one that is not drawn."""


class LayoutRequest(NamedTuple):
    sizes: tuple[tuple[int, int], ...]
    edges: tuple[tuple[int, int, int], ...]
    """Source, target and weight."""
    clusters: tuple[Cluster, ...]
    """Outer ones first."""
    stacks: tuple[tuple[int, int], ...]
    """Pairs of boxes that stand one above the other, with no edge to show for it."""
    is_compact: bool


class Geometry(NamedTuple):
    boxes: list[Rect]
    curves: list[tuple[Point, ...]]
    clusters: list[Rect]
