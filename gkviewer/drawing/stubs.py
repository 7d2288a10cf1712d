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
    """`keys` are roughly in the order of the flow."""
    try:
        return _ranks(keys, links)
    except CycleError:  # groups can feed each other
        places = {key: place for place, key in enumerate(keys)}
        return _ranks(keys, [link for link in links if places[link[0]] < places[link[1]]])


def long_links(ranks: Mapping[Key, int], links: Iterable[tuple[Key, Key]]) -> set[tuple[Key, Key]]:
    if len(ranks) <= _ALL_EDGES_UP_TO:
        return set()
    return {link for link in links if not -2 < ranks[link[1]] - ranks[link[0]] <= _LONGEST_SPAN}


def with_stubs(diagram: Diagram, cut: Set[tuple[Key, Key]]) -> Diagram:
    if not cut:
        return diagram
    boxes = {box.key: box for box in diagram.boxes}
    stubs, links = stubs_for([link for link in diagram.links if link[:2] in cut], boxes, boxes.keys())
    whole = (link for link in diagram.links if link[:2] not in cut)
    return replace(diagram, boxes=(*diagram.boxes, *stubs), links=(*whole, *links))


def stubs_for(links: Iterable[Link], boxes: Mapping[Key, Box], shown: Set[Key]) -> tuple[list[Box], list[Link]]:
    """A stub at each end that is shown. Several that leave one box, or reach a closed one, share one."""
    at_end: dict[tuple[Key, bool], list[Link]] = defaultdict(list)
    for link in links:
        at_end[link.target, True].append(link)
        at_end[link.source, False].append(link)
    stubs = list[Box]()
    short = list[Link]()
    for (beside, is_source), ending in (entry for entry in at_end.items() if entry[0][0] in shown):
        is_shared = len(ending) > (_MOST_ARRIVING if is_source and not isinstance(beside, Fold) else 1)
        for link in ending[:1] if is_shared else {link[:2]: link for link in ending}.values():
            far = boxes[link.source if is_source else link.target]
            more = f" +{len(ending) - 1:,}" if is_shared else ""
            label = NodeLabel("", f"{'↑' if is_source else '↓'} {one_line(_name_of(far), 22)}{more}")
            side = link.side if not is_shared or all(each.side is link.side for each in ending) else Side.BOTH
            key = Stub(beside, far.key, is_source)
            stubs.append(
                Box(key, Category.STUB, label, label, side, boxes[beside].role, inner_nodes=far.inner_nodes[-1:])
            )
            short.append(link._replace(side=side, **{"source" if is_source else "target": key}))  # type: ignore[arg-type]
    return stubs, short


def _name_of(box: Box) -> str:
    is_named = box.category in (Category.STATE, Category.BOUNDARY) and not isinstance(box.key, Fold)
    return (is_named and box.after.subtitle) or box.after.title


def _ranks(keys: Sequence[Key], links: Iterable[tuple[Key, Key]]) -> dict[Key, int]:
    """About where `dot` will put each box: below its inputs, and no higher above its users than need be."""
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
