"""The frames of kernels, launches and functions, and closing them into boxes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import TYPE_CHECKING

from gkviewer.drawing.diagram.weights import UPDATES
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
from gkviewer.drawing.type_text import type_lines
from gkviewer.ir.node import Node
from gkviewer.ir.types import TensorType
from gkviewer.support.text import count, one_line

if TYPE_CHECKING:
    from gkviewer.trace.history import Snapshot

_DEPTHS = {kind: depth for depth, kind in enumerate(FrameKind)}


def frames_around(
    graphs: Sequence["Snapshot"], shown: Sequence[Mapping[int, Node]], home: Callable[[int], int] | None
) -> Iterator[Frame]:
    """The frames of the functions, launches and kernels that the shown nodes are in.

    `graphs` and `shown` are each before and after the step. In a picture of groups, `home` gives a node's open group.
    A kernel then gets a frame in each group that it reaches into, and a function, which is a group itself, gets none.
    """
    lasting = shown[0].keys() & shown[1].keys()
    for kind in (FrameKind.FUNCTION, FrameKind.LAUNCH, FrameKind.KERNEL):
        if kind is FrameKind.FUNCTION and home:
            continue
        for (label, group), (old, new) in _members_by_label(kind, shown, home).items():
            for members, side in _versions(kind, old, new, lasting):
                graph = graphs[0] if side is Side.BEFORE else graphs[1]
                version = graph.version_of(label) if kind is FrameKind.KERNEL else 0
                yield Frame(Fold(kind, label), _title(graph, kind, label), frozenset(members), side, (group, version))


def _title(graph: "Snapshot", kind: FrameKind, label: str) -> str:
    if kind is FrameKind.FUNCTION:
        return f"def {one_line(label, 36)}"
    return launch_title(label) if kind is FrameKind.LAUNCH else one_line(graph.kernel_name(label), 48)


def launch_title(label: str) -> str:
    """Our own labels are only numbers, which say nothing."""
    return "one launch" if re.fullmatch(r"Launch_\d+", label) else one_line(label, 30)


def _members_by_label(
    kind: FrameKind, shown: Sequence[Mapping[int, Node]], home: Callable[[int], int] | None
) -> dict[tuple[str, int], tuple[set[int], set[int]]]:
    """For each label and open group: its nodes before the step, and after it."""
    members: dict[tuple[str, int], tuple[set[int], set[int]]] = defaultdict(lambda: (set(), set()))
    for moment, nodes in enumerate(shown):
        for id, node in nodes.items():
            if label := getattr(node, kind):  # each kind is named after a field of Node
                members[label, home(id) if home else 0][moment].add(id)
    return members


def _versions(kind: FrameKind, old: set[int], new: set[int], lasting: Set[int]) -> list[tuple[set[int], Side]]:
    """One frame, unless nodes have joined or left a kernel, which then has a frame for each side."""
    if kind is not FrameKind.KERNEL or not (old and new) or old & lasting == new & lasting:
        return [(old | new, side_of(bool(old), bool(new)))]
    return [(old, Side.BEFORE), (new, Side.AFTER)]


def outer_first(frames: Iterable[Frame]) -> list[Frame]:
    def outermost(frame: Frame) -> tuple[int, int, int, tuple[int, ...]]:
        return -len(frame.members), _DEPTHS[frame.fold.kind], frame.depth, frame.version

    return sorted(frames, key=outermost)


def nest(first: Set[Key], second: Set[Key]) -> bool:
    """Whether two frames can both be drawn: they are apart, or one holds the other."""
    return first.isdisjoint(second) or first <= second or second <= first


def nestable(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """The frames that Graphviz can draw. Where two overlap in part, the one from before the step is dropped."""
    lasting = [frame.members for frame in frames if frame.side is not Side.BEFORE]
    kept = (f for f in frames if f.side is not Side.BEFORE or all(nest(f.members, other) for other in lasting))
    return tuple(outer_first(kept))


def with_closed(diagram: Diagram, closing: Set[Fold], nodes: Mapping[int, Node]) -> Diagram:
    """The diagram with each of those folds as one box."""
    hidden_in: dict[Key, Fold] = {}
    for frame in reversed(diagram.frames):  # so that the outermost closed fold wins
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
    still_open = [frame for frame in diagram.frames if frame.fold not in closing]
    return replace(
        diagram,
        boxes=tuple(boxes),
        links=tuple(_merged_links(diagram.links, hidden_in)),
        frames=tuple(outer_first(_frames_left(still_open, hidden_in, contents))),
    )


def _merged_links(links: Sequence[Link], hidden_in: Mapping[Key, Fold]) -> Iterator[Link]:
    """The links, led to the closed boxes that hide their ends. Those that then coincide are one."""
    sides: dict[tuple[Key, Key, bool], set[Side]] = defaultdict(set)
    for link in links:
        source, target = (hidden_in.get(end, end) for end in link.ends)
        if source != target:
            sides[source, target, link.is_ordering].add(link.side)
    faults = {link.ends for link in links if link.at_fault}
    for (source, target, is_ordering), found in sides.items():
        side = found.pop() if len(found) == 1 else Side.BOTH
        yield Link(source, target, side, is_ordering, at_fault=(source, target) in faults)


def _frames_left(
    frames: Iterable[Frame], hidden_in: Mapping[Key, Fold], contents: Mapping[Key, Sequence[Box]]
) -> Iterator[Frame]:
    """Each frame around the closed boxes that it holds all of. One that is inside a closed box is dropped."""
    for frame in frames:
        held = Counter(hidden_in.get(key, key) for key in frame.members)
        members = frozenset(key for key, number in held.items() if number == len(contents[key]))
        is_hidden = len(held) == 1 and frame.members.issubset(hidden_in) and frame.fold.kind is not FrameKind.GROUP
        if members and not is_hidden:
            yield frame._replace(members=members)


def _closed_label(fold: Fold, title: str, members: Sequence[Node]) -> NodeLabel:
    """A kernel shows the type of its main result."""
    if fold.kind is not FrameKind.KERNEL or not members:
        return NodeLabel(title, lines=(count(len(members), "node"),))
    read = {source for node in members for source in node.inputs}
    results = [node for node in reversed(members) if node.id not in read] or members
    type_ = type_lines(max(results, key=_rank).type)
    return NodeLabel(title, count(len(members), "op"), type_, muted_lines=len(type_))


def _rank(node: Node) -> int:
    return node.type.rank if isinstance(node.type, TensorType) else 0


def _closed_box(fold: Fold, title: str, inside: Sequence[Box], nodes: Mapping[int, Node]) -> Box:
    ids = [box.key for box in inside if isinstance(box.key, int)]
    label = _closed_label(fold, title, [nodes[id] for id in ids])
    if writes := [box.after.subtitle for box in inside if box.after.title == "Assign" and box.after.subtitle]:
        weight = min(writes, key=len)  # its optimiser state has longer names
        label = label._replace(lines=(f"{UPDATES}{weight}", *label.lines))

    roles = {Role.MATCHED if box.side is not Side.BOTH else box.role for box in inside}
    role = next((role for role in (Role.CULPRIT, Role.MATCHED, Role.PLAIN) if role in roles), Role.CONTEXT)
    category = Category.KERNEL if fold.kind is FrameKind.KERNEL else Category.GROUP
    constants = [id for box in inside for id in box.inner_nodes]
    return Box(fold, category, label, label, role=role, inner_nodes=(*constants, *ids))
