"""Laying out a LayoutRequest with Graphviz. DOT gets only numbers: no name from a file passes through it."""

import io
import json
from collections.abc import Iterator
from contextlib import redirect_stderr

import pygraphviz

from gkviewer.drawing.layout.request import Cluster, Geometry, LayoutRequest
from gkviewer.drawing.scene import FRAME_TITLE_HEIGHT, Point, Rect

_POINTS_PER_INCH = 72
_QUICK_ABOVE = 120
"""With more boxes than this, Graphviz gets fewer rounds to polish the layout."""


def to_dot(layout_request: LayoutRequest) -> str:
    """The request in Graphviz's language."""
    between_boxes, between_ranks = (0.08, 0.2) if layout_request.is_compact else (0.26, 0.27)
    lines = [
        f"graph [newrank=true nodesep={between_boxes} ranksep={between_ranks}]",
        'node [fixedsize=true label="" shape=box]',
        "edge [arrowsize=0.6]",
    ]
    if len(layout_request.sizes) > _QUICK_ABOVE:
        lines.append("graph [mclimit=0.3 nslimit=2]")
    for number, (width, height) in enumerate(layout_request.sizes):
        lines.append(f"{number} [height={height / _POINTS_PER_INCH:.3f} width={width / _POINTS_PER_INCH:.3f}]")
    lines += _cluster_lines(list(enumerate(layout_request.clusters)))
    for number, (source, target, weight) in enumerate(layout_request.edges):
        lines.append(f"{source} -> {target} [id={number} weight={weight}]")
    lines += [f"{above} -> {below} [style=invis weight=4]" for above, below in layout_request.stacks]
    return "\n".join(["digraph {", *lines, "}"])


def _cluster_lines(clusters: list[tuple[int, Cluster]]) -> Iterator[str]:
    while clusters:
        (number, outer), *rest = clusters
        clusters = [entry for entry in rest if not entry[1].members <= outer.members]
        # An empty table of the title's size makes room for it, with no need for Graphviz to have fonts.
        cell = f'<TD FIXEDSIZE="TRUE" WIDTH="{outer.title_width}" HEIGHT="{FRAME_TITLE_HEIGHT - 8}">'
        room = f'<<TABLE BORDER="0" CELLPADDING="0" CELLSPACING="0"><TR>{cell}</TD></TR></TABLE>>'
        yield f"subgraph cluster{number} {{"
        yield f"graph [label={room} margin=9]" if outer.title_width else 'graph [label="" margin=4]'
        yield from _cluster_lines([entry for entry in rest if entry[1].members <= outer.members])
        yield from map(str, sorted(outer.members))
        yield "}"


def geometry_of(layout_request: LayoutRequest) -> Geometry:
    """Runs Graphviz's `dot`, and turns its answer so that y grows downwards."""
    graph = pygraphviz.AGraph(string=to_dot(layout_request))
    with redirect_stderr(io.StringIO()):  # it warns of every graph over 1,000 nodes
        placed = json.loads(graph.draw(format="json0", prog="dot"))
    graph.close()
    *_, height = _numbers(placed["bb"])

    def point(text: str) -> Point:
        x, y = _numbers(text)
        return x, height - y

    objects = {item["name"]: item for item in placed.get("objects", [])}
    boxes = []
    for number, (w, h) in enumerate(layout_request.sizes):
        x, y = point(objects[str(number)]["pos"])
        boxes.append(Rect(x - w / 2, y - h / 2, w, h))
    curves: list[tuple[Point, ...]] = [()] * len(layout_request.edges)
    for edge in placed.get("edges", []):
        if "pos" not in edge or "id" not in edge:  # it is invisible
            continue
        tip, *curve = edge["pos"].removeprefix("e,").split()
        curves[int(edge["id"])] = tuple(map(point, [*curve, tip]))
    frames = []
    for number in range(len(layout_request.clusters)):
        left, bottom, right, top = _numbers(objects[f"cluster{number}"]["bb"])
        frames.append(Rect(left, height - top, right - left, top - bottom))
    return Geometry(boxes, curves, frames)


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]
