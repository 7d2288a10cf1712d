"""Long edges as labelled stubs. A training graph's edges from forward to backward are what make `dot` hang."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

from gkviewer.drawing.scene import Box, Category, Diagram, Fold, Key, Link, NodeLabel, Side, Stub
from gkviewer.ir.graph import CycleError, post_order
from gkviewer.support.text import one_line

_ALL_EDGES_UP_TO = 40
_LONGEST_SPAN = 6
_MOST_ARRIVING = 3


def ranks_of(keys: Sequence[Key], links: Sequence[tuple[Key, Key]]) -> dict[Key, int]:
    """The row that each box will be in, roughly. `keys` are in the order of the flow, as far as there is one."""
    try:
        return _ranks(keys, links)
    except CycleError:  # groups can feed each other
        places = {key: place for place, key in enumerate(keys)}
        return _ranks(keys, [link for link in links if places[link[0]] < places[link[1]]])


def long_links(ranks: Mapping[Key, int], links: Iterable[tuple[Key, Key]]) -> set[tuple[Key, Key]]:
    """The edges that span so many rows, or point so far upwards, that they are to be cut."""
    if len(ranks) <= _ALL_EDGES_UP_TO:
        return set()
    return {link for link in links if not -2 < ranks[link[1]] - ranks[link[0]] <= _LONGEST_SPAN}


def with_stubs(diagram: Diagram, cut: Set[tuple[Key, Key]]) -> Diagram:
    """The diagram with each edge in `cut` replaced by a stub at either end."""
    if not cut:
        return diagram
    boxes = {box.key: box for box in diagram.boxes}
    stubs, links = stubs_for([link for link in diagram.links if link.ends in cut], boxes, boxes.keys())
    whole = (link for link in diagram.links if link.ends not in cut)
    return replace(diagram, boxes=(*diagram.boxes, *stubs), links=(*whole, *links))


def stubs_for(links: Iterable[Link], boxes: Mapping[Key, Box], shown: Set[Key]) -> tuple[list[Box], list[Link]]:
    """The stubs that replace these links, at each end that is shown, and the short links that attach them.

    Links that leave the same box share one stub. So do those that reach a closed fold, or many that reach a node.
    """
    at_end: dict[tuple[Key, bool], list[Link]] = defaultdict(list)
    for link in links:
        at_end[link.target, True].append(link)
        at_end[link.source, False].append(link)

    stubs = list[Box]()
    short_links = list[Link]()
    for (beside, is_source), ending in at_end.items():
        if beside not in shown:
            continue
        for link, others in _links_with_stubs(beside, is_source, ending):
            far = boxes[link.source if is_source else link.target]
            key = Stub(beside, far.key, is_source)
            label = _stub_label(far, is_source, others)
            role = boxes[beside].role
            stubs.append(Box(key, Category.STUB, label, label, link.side, role, inner_nodes=far.inner_nodes[-1:]))
            short_links.append(link._replace(source=key) if is_source else link._replace(target=key))
    return stubs, short_links


def _links_with_stubs(beside: Key, is_source: bool, links: list[Link]) -> list[tuple[Link, int]]:
    """Of the links at one end of a box, those that get a stub, each with how many others share it."""
    most_apart = _MOST_ARRIVING if is_source and not isinstance(beside, Fold) else 1
    if len(links) <= most_apart:
        distinct = {link.ends: link for link in links}
        return [(link, 0) for link in distinct.values()]
    first = links[0]
    side = first.side if all(link.side is first.side for link in links) else Side.BOTH
    return [(first._replace(side=side), len(links) - 1)]


def _stub_label(far: Box, is_source: bool, others: int) -> NodeLabel:
    is_named = far.category in (Category.STATE, Category.BOUNDARY) and not isinstance(far.key, Fold)
    name = far.after.subtitle if is_named and far.after.subtitle else far.after.title
    arrow = "↑" if is_source else "↓"
    more = f" +{others:,}" if others else ""
    return NodeLabel("", f"{arrow} {one_line(name, 22)}{more}")


def _ranks(keys: Sequence[Key], links: Iterable[tuple[Key, Key]]) -> dict[Key, int]:
    """Estimates the row that `dot` will give each box: below its inputs, and as close above its users as can be."""
    sources: dict[Key, list[Key]] = defaultdict(list)
    targets: dict[Key, list[Key]] = defaultdict(list)
    for source, target in links:
        sources[target].append(source)
        targets[source].append(target)
    order = post_order(keys, sources.__getitem__)
    ranks: dict[Key, int] = {}
    movable: set[Key] = set()
    for key in order:
        ranks[key] = 1 + max((ranks[source] for source in sources[key]), default=0)
        if not sources[key] or (len(targets[key]) == 1 and len(sources[key]) == 1 and sources[key][0] in movable):
            movable.add(key)
    for key in reversed(order):
        if key in movable and targets[key]:
            ranks[key] = min(ranks[target] for target in targets[key]) - 1
    return ranks
