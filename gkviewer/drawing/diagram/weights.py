"""Reads of parameters, drawn inside the kernels that use them. As boxes they would bury a fused step's flow."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

from gkviewer.drawing.scene import Box, Category, Diagram, Key, NodeLabel, Role, Side

_MOST_NAMED = 2
_LINE_LENGTH = 34
UPDATES = "updates "
"""How the line starts that names what a closed kernel writes."""


def with_loads_inside(diagram: Diagram, spared: Set[int | None]) -> Diagram:
    """Only where some kernel is closed. Nothing is then dimmed, since the picture is about the flow."""
    if not any(box.category is Category.KERNEL for box in diagram.boxes):
        return diagram
    fed = {link.target for link in diagram.links}
    only_read = {link.source for link in diagram.links} - fed - spared
    loads = {box.key: box for box in diagram.boxes if _is_plain_load(box) and box.key in only_read}
    inside: dict[Key, list[Box]] = defaultdict(list)
    for link in diagram.links:
        if link.source in loads:
            inside[link.target].append(loads[link.source])
    frames = (frame._replace(members=frame.members.difference(loads)) for frame in diagram.frames)
    return replace(
        diagram,
        boxes=tuple(_holding(box, inside[box.key]) for box in diagram.boxes if box.key not in loads),
        links=tuple(link for link in diagram.links if link.source not in loads),
        frames=tuple(frame for frame in frames if frame.members),
    )


def _is_plain_load(box: Box) -> bool:
    return box.category is Category.STATE and box.after.title == "Load" and box.side is Side.BOTH


def _holding(box: Box, loads: Sequence[Box]) -> Box:
    box = box._replace(role=Role.PLAIN) if box.role is Role.CONTEXT else box
    if not loads or box.category is Category.STUB:
        return box
    names = list(dict.fromkeys(load.after.subtitle for load in loads))
    ids = [id for load in loads for id in (*load.inner_nodes, load.key) if isinstance(id, int)]
    if box.category is not Category.GROUP:
        box = box._replace(before=_naming(box.before, names), after=_naming(box.after, names))
    return box._replace(inner_nodes=(*ids, *box.inner_nodes)) if box.node is not None else box


def _naming(label: NodeLabel, names: Sequence[str]) -> NodeLabel:
    """An update has named its weight already, and the rest of what it reads is that weight's state."""
    if label.lines and label.lines[0].startswith(UPDATES):
        return label
    line = ", ".join(names)
    if len(names) > _MOST_NAMED or (len(names) > 1 and len(line) > _LINE_LENGTH):
        line = f"{names[0]} and {len(names) - 1:,} more"
    return label._replace(lines=(line, *label.lines))
