"""The frames of kernels, launches and functions, and closing them into boxes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import TYPE_CHECKING

from gkviewer.drawing.scene import (
    Box,
    Category,
    Diagram,
    Fold,
    Frame,
    FrameKind,
    Key,
    Link,
    NodeLabel,
    Role,
    Side,
    side_of,
)
from gkviewer.ir.node import Node
from gkviewer.support.text import count, one_line

if TYPE_CHECKING:
    from gkviewer.trace.history import Snapshot

_DEPTHS = {kind: depth for depth, kind in enumerate(FrameKind)}


def frames_around(
    graphs: Sequence["Snapshot"], shown: Sequence[Mapping[int, Node]], home: Callable[[int], int] | None
) -> Iterator[Frame]:
    """From the graph and the shown nodes, before and after. Among open groups, a frame has a part in each."""
    lasting = shown[0].keys() & shown[1].keys()
    kinds = [FrameKind.LAUNCH, FrameKind.KERNEL] if home else [FrameKind.FUNCTION, FrameKind.LAUNCH, FrameKind.KERNEL]
    for kind in kinds:
        parts: dict[tuple[str, int], tuple[set[int], set[int]]] = defaultdict(lambda: (set(), set()))
        for moment, nodes in enumerate(shown):
            for id, node in nodes.items():
                if label := getattr(node, kind):
                    parts[label, home(id) if home else 0][moment].add(id)
        for (label, group), (old, new) in parts.items():
            title = f"def {one_line(label, 36)}" if kind is FrameKind.FUNCTION else one_line(label, 30)
            is_same = kind is not FrameKind.KERNEL or (old and new and old & lasting == new & lasting)
            versions = (
                [(old | new, side_of(bool(old), bool(new)))] if is_same else [(old, Side.BEFORE), (new, Side.AFTER)]
            )
            for members, side in versions:
                version = graphs[side is not Side.BEFORE].version_of(label) if kind is FrameKind.KERNEL else 0
                if members:
                    yield Frame(Fold(kind, label), title, frozenset(members), side, (group, version))


def outer_first(frames: Iterable[Frame]) -> list[Frame]:
    def depth(frame: Frame) -> tuple[int, int, tuple[int, ...]]:
        return -len(frame.members), _DEPTHS[frame.fold.kind], frame.version

    return sorted(frames, key=depth)


def nest(first: Set[Key], second: Set[Key]) -> bool:
    return first.isdisjoint(second) or first <= second or second <= first


def nestable(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """Graphviz cannot draw frames that overlap in part, so there the later moment wins."""
    lasting = [frame.members for frame in frames if frame.side is not Side.BEFORE]
    kept = (f for f in frames if f.side is not Side.BEFORE or all(nest(f.members, other) for other in lasting))
    return tuple(outer_first(kept))


def with_closed(diagram: Diagram, closing: Set[Fold], nodes: Mapping[int, Node]) -> Diagram:
    """Each of those folds as one box."""
    hidden_in: dict[Key, Fold] = {}
    for frame in reversed(diagram.frames):
        if frame.fold in closing and frame.side is not Side.BEFORE:
            hidden_in |= dict.fromkeys(frame.members, frame.fold)
    if not hidden_in:
        return diagram
    contents: dict[Key, list[Box]] = defaultdict(list)
    for box in diagram.boxes:
        contents[hidden_in.get(box.key, box.key)].append(box)
    titles = {frame.fold: frame.title for frame in diagram.frames}
    boxes = (
        _closed_box(key, titles[key], inside, nodes) if key in closing and isinstance(key, Fold) else inside[0]
        for key, inside in contents.items()
    )
    sides: dict[tuple[Key, Key, bool], set[Side]] = defaultdict(set)
    for link in diagram.links:
        source, target = (hidden_in.get(end, end) for end in link[:2])
        if source != target:
            sides[source, target, link.is_ordering].add(link.side)
    faults = {link[:2] for link in diagram.links if link.at_fault}
    links = (
        Link(
            source, target, next(iter(found)) if len(found) == 1 else Side.BOTH, is_ordering, (source, target) in faults
        )
        for (source, target, is_ordering), found in sides.items()
    )
    frames = []
    for frame in (frame for frame in diagram.frames if frame.fold not in closing):
        held = Counter(hidden_in.get(key, key) for key in frame.members)
        members = frozenset(key for key, number in held.items() if number == len(contents[key]))
        is_within = len(held) == 1 and frame.members.issubset(hidden_in) and frame.fold.kind is not FrameKind.GROUP
        if members and not is_within:
            frames.append(frame._replace(members=members))
    return replace(diagram, boxes=tuple(boxes), links=tuple(links), frames=tuple(outer_first(frames)))


def _closed_box(fold: Fold, title: str, inside: Sequence[Box], nodes: Mapping[int, Node]) -> Box:
    ids = [box.key for box in inside if isinstance(box.key, int)]
    ops = list(dict.fromkeys(nodes[id].shown_op for id in ids))
    label = NodeLabel(title, "", (one_line(" + ".join(ops[:3]) + " + …" * (len(ops) > 3), 34), count(len(ids), "node")))
    roles = {Role.MATCHED if box.side is not Side.BOTH else box.role for box in inside}
    role = next((role for role in (Role.CULPRIT, Role.MATCHED, Role.PLAIN) if role in roles), Role.CONTEXT)
    category = Category.KERNEL if fold.kind is FrameKind.KERNEL else Category.GROUP
    return Box(
        fold, category, label, label, role=role, inner_nodes=(*(id for box in inside for id in box.inner_nodes), *ids)
    )
