"""What Graphviz is asked, and what it answers. Pictures of the same shape, as of identical layers, share both."""

from typing import NamedTuple

from gkviewer.drawing.scene import Point, Rect


class Cluster(NamedTuple):
    members: frozenset[int]
    title_width: int
    """0 for one that is not drawn."""


class LayoutRequest(NamedTuple):
    """A diagram reduced to sizes and edges, with boxes numbered from 0. It is the key of the layout cache."""

    sizes: tuple[tuple[int, int], ...]
    edges: tuple[tuple[int, int, int], ...]
    """Source, target and weight."""
    clusters: tuple[Cluster, ...]
    """Outer ones first."""
    stacks: tuple[tuple[int, int], ...]
    """Pairs of boxes that stand one above the other, with no edge to show for it."""
    is_compact: bool


class Geometry(NamedTuple):
    """The positions of a request's boxes, edges and clusters, in the request's order."""

    boxes: list[Rect]
    curves: list[tuple[Point, ...]]
    clusters: list[Rect]
