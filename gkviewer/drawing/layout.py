"""Diagram to DOT to Graphviz to Scene. DOT gets only numbers: no name from a file passes through it."""

import io
import json
from collections.abc import Sequence
from contextlib import redirect_stderr
from typing import Any

import graphviz
import pygraphviz

from gkviewer.drawing.scene import DETAIL_ADVANCE, FRAME_TITLE_HEIGHT, Diagram, Frame, Point, Rect, Scene, Side

_POINTS_PER_INCH = 72
_QUICK_ABOVE = 300
"""With more boxes than this, Graphviz gets fewer rounds to polish the layout."""


def to_dot(diagram: Diagram) -> str:
    dot = graphviz.Digraph(
        graph_attr={"nodesep": "0.26", "ranksep": "0.27", "newrank": "true"},
        node_attr={"shape": "box", "fixedsize": "true", "label": ""},
        edge_attr={"arrowsize": "0.6"},
    )
    if diagram.is_compact:
        dot.attr(nodesep="0.08", ranksep="0.2")
    if len(diagram.boxes) > _QUICK_ABOVE:
        dot.attr(nslimit="2", mclimit="0.3")
    for box in diagram.boxes:
        width, height = (max(pair) / _POINTS_PER_INCH for pair in zip(box.before.size, box.after.size, strict=True))
        dot.node(str(box.key), width=f"{width:.3f}", height=f"{height:.3f}")
    _add_frames(dot, list(enumerate(_nestable(diagram.frames))))
    framed = {key for frame in diagram.frames for key in frame.members}
    for side in (Side.BEFORE, Side.AFTER):
        # Unseen frames keep what goes and what comes apart.
        keys = [box.key for box in diagram.boxes if box.side is side]
        if len(keys) > 1 and framed.isdisjoint(keys):
            with dot.subgraph(name=f"cluster_{side}", graph_attr={"margin": "4"}) as cluster:
                for key in keys:
                    cluster.node(str(key))
    for number, link in enumerate(diagram.links):
        dot.edge(str(link.source), str(link.target), id=str(number), weight="1" if link.orders else "4")
    for above, below in zip(diagram.boxes, diagram.boxes[diagram.columns :], strict=False) if diagram.columns else ():
        dot.edge(str(above.key), str(below.key), style="invis")
    return str(dot.source)


def _nestable(frames: Sequence[Frame]) -> list[Frame]:
    """Largest first. Graphviz cannot draw frames that overlap in part, so there the later moment wins."""
    kept: list[Frame] = []
    changing = [frame for frame in frames if frame.side is Side.AFTER]
    for frame in frames:
        rivals = changing if frame.side is Side.BEFORE else []
        if all(
            frame.members.isdisjoint(r.members) or frame.members >= r.members or frame.members <= r.members
            for r in rivals
        ):
            kept.append(frame)
    return sorted(kept, key=lambda frame: (-len(frame.members), frame.is_kernel, frame.side is Side.BEFORE))


def _add_frames(parent: Any, frames: list[tuple[int, Frame]]) -> None:
    while frames:
        (number, outer), *rest = frames
        frames = [entry for entry in rest if not entry[1].members <= outer.members]
        # An empty table of the title's size makes room for it, with no need for Graphviz to have fonts.
        size = f'WIDTH="{len(outer.title) * DETAIL_ADVANCE + 8:.0f}" HEIGHT="{FRAME_TITLE_HEIGHT - 8}"'
        cell = f'<TD FIXEDSIZE="TRUE" {size}>'
        room = f'<<TABLE BORDER="0" CELLPADDING="0" CELLSPACING="0"><TR>{cell}</TD></TR></TABLE>>'
        with parent.subgraph(name=f"cluster{number}", graph_attr={"label": room, "margin": "9"}) as cluster:
            _add_frames(cluster, [entry for entry in rest if entry[1].members <= outer.members])
            for key in sorted(outer.members):
                cluster.node(str(key))


def lay_out(diagram: Diagram) -> Scene:
    graph = pygraphviz.AGraph(string=to_dot(diagram))
    with redirect_stderr(io.StringIO()):  # it warns of every graph over 1,000 nodes
        placed = json.loads(graph.draw(format="json0", prog="dot"))
    graph.close()
    *_, width, height = _numbers(placed["bb"])

    def point(text: str) -> Point:
        x, y = _numbers(text)
        return x, height - y

    objects = {item["name"]: item for item in placed.get("objects", [])}
    boxes = []
    for box in diagram.boxes:
        item = objects[str(box.key)]
        (x, y), (w, h) = point(item["pos"]), (float(item[key]) * _POINTS_PER_INCH for key in ("width", "height"))
        boxes.append((box, Rect(x - w / 2, y - h / 2, w, h)))
    links = []
    for edge in (edge for edge in placed.get("edges", []) if "pos" in edge and "id" in edge):
        tip, *curve = edge["pos"].removeprefix("e,").split()
        links.append((diagram.links[int(edge["id"])], tuple(map(point, [*curve, tip]))))
    frames = []
    for number, frame in enumerate(_nestable(diagram.frames)):
        left, bottom, right, top = _numbers(objects[f"cluster{number}"]["bb"])
        frames.append((frame, Rect(left, height - top, right - left, top - bottom)))
    return Scene(width, height, tuple(boxes), tuple(links), tuple(frames), diagram.note)


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]
