"""Long edges as labelled stubs. A training graph's edges from forward to backward are what make `dot` hang."""

from collections import defaultdict
from dataclasses import replace

from gkviewer.drawing.scene import Box, Diagram, Face, Family, Link
from gkviewer.ir.graph import CycleError, post_order
from gkviewer.wording import one_line

_ALL_EDGES_UP_TO = 60
_LONGEST_SPAN = 6


def with_stubs(diagram: Diagram) -> Diagram:
    if len(diagram.boxes) <= _ALL_EDGES_UP_TO:
        return diagram
    try:
        ranks = _ranks(diagram)
    except CycleError:
        return diagram
    boxes = {box.key: box for box in diagram.boxes}
    stubs: list[Box] = []
    links: list[Link] = []
    for link in diagram.links:
        if ranks[link.target] - ranks[link.source] > _LONGEST_SPAN:
            source = boxes[link.source]
            named = source.family in (Family.STATE, Family.EDGE) and source.after.aside
            face = Face("", one_line(f"↑ {named or source.after.title}", 24))
            stubs.append(Box(-1 - len(stubs), source.node, Family.STUB, face, face, link.side, boxes[link.target].role))
            link = replace(link, source=stubs[-1].key)
        links.append(link)
    return replace(diagram, boxes=(*diagram.boxes, *stubs), links=tuple(links))


def _ranks(diagram: Diagram) -> dict[int, int]:
    """About where `dot` will put each box: below its inputs, and no higher above its users than need be."""
    sources: dict[int, list[int]] = defaultdict(list)
    targets: dict[int, list[int]] = defaultdict(list)
    for link in diagram.links:
        sources[link.target].append(link.source)
        targets[link.source].append(link.target)
    order = post_order((box.key for box in diagram.boxes), sources.__getitem__)
    ranks: dict[int, int] = {}
    movable: set[int] = set()
    for key in order:
        ranks[key] = 1 + max((ranks[source] for source in sources[key]), default=0)
        if not sources[key] or (len(targets[key]) == 1 and len(sources[key]) == 1 and sources[key][0] in movable):
            movable.add(key)
    for key in reversed(order):
        if key in movable and targets[key]:
            ranks[key] = min(ranks[target] for target in targets[key]) - 1
    return ranks
