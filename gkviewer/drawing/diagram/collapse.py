"""A large graph as its open groups, with each closed one as a box."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.hierarchy.group_edges import End
from gkviewer.drawing.hierarchy.group_tree import ROOT, Group
from gkviewer.drawing.hierarchy.index import TraceIndex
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
    Stub,
    side_of,
)
from gkviewer.drawing.stubs import stubs_for
from gkviewer.drawing.subject import Subject
from gkviewer.support.text import count, one_line
from gkviewer.trace.history import Snapshot

_TITLE_LENGTH = 36
_OPS_NAMED = 3


def fold_of(number: int) -> Fold:
    return Fold(FrameKind.GROUP, number)


def group_in(key: Key | None) -> int | None:
    """The number of the group that a box is, or leads to."""
    key = key.far_end if isinstance(key, Stub) else key
    return int(key.name) if isinstance(key, Fold) and key.kind is FrameKind.GROUP else None


def _key(end: End) -> Key:
    return end if end >= 0 else fold_of(~end)


def short_title(group: Group) -> str:
    """The last levels of a long path say more than its middle."""
    first, *rest = group.title.split("/")
    shorter = (f"{first}/…/{'/'.join(rest[start:])}" for start in range(1, len(rest)))
    fitting = (title for title in (group.title, *shorter) if len(title) <= _TITLE_LENGTH)
    return one_line(next(fitting, group.title), _TITLE_LENGTH)


class CollapsedGraph:
    def __init__(self, trace_index: TraceIndex, subject: Subject, view: View) -> None:
        self._trace_index = trace_index
        self._group_tree = group_tree = trace_index.group_tree
        self._subject = subject
        self._view = view
        self.opened = {
            *group_tree.groups[view.within].path,
            *(group_tree.initially_open if view.opened is None else view.opened),
        }
        self.opened -= {number for number in self.opened if view.within not in group_tree.groups[number].path}
        self._beside = set(group_tree.groups[view.within].path[:-1])
        """The groups around the one that fills the picture. What else they hold is shown only as stubs."""
        self.opened = {number for number in self.opened if self.opened.issuperset(self._inner_path(number))}

    def _inner_path(self, number: int) -> Sequence[int]:
        return [above for above in self._group_tree.groups[number].path if above not in self._beside]

    @property
    def nodes(self) -> set[int]:
        """Those that no closed group hides."""
        return {id for number in self.opened for id in self._group_tree.groups[number].nodes}

    def home(self, graph: Snapshot, id: int) -> int:
        return next((number for number in reversed(self._group_tree.path_of(graph, id)) if number in self.opened), ROOT)

    def around(self, diagram: Diagram, graphs: Sequence[Snapshot]) -> Diagram:
        """Adds the groups to a diagram of `nodes`."""
        groups = self._group_tree.groups
        boxes = {box.key: box for box in diagram.boxes}
        marked = self._marked()
        for number in (child for parent in sorted(self.opened) for child in groups[parent].children):
            is_shown = number not in self.opened and (self._view.ordering or not groups[number].is_ordering)
            if is_shown and any(groups[number].size_at(graph.step) for graph in graphs):
                boxes[fold_of(number)] = self._box(number, marked)
        links = list(self._links(boxes, graphs))
        leaving = [link for link in links if link.source not in boxes or link.target not in boxes]
        outside = {end: self._far_box(end, graphs) for link in leaving for end in link[:2] if end not in boxes}
        stubs, short = stubs_for(leaving, boxes | outside, boxes.keys())
        inner = (link for link in links if link.source in boxes and link.target in boxes)
        ordered = sorted(boxes.values(), key=lambda box: self._position(box.key))
        frames = (*self._frames([*boxes, *(stub.key for stub in stubs)], graphs[-1]), *diagram.frames)
        return replace(diagram, boxes=(*ordered, *stubs), links=(*diagram.links, *inner, *short), frames=frames)

    def _position(self, key: Key) -> int:
        if (number := group_in(key)) is not None:
            return self._group_tree.groups[number].first
        assert isinstance(key, int)
        return key

    def _marked(self) -> dict[int, Role]:
        """The groups that hold what was declined."""
        subject = self._subject
        graph = self._trace_index.history.at(self._subject.step)
        sites = [(id, Role.MATCHED) for id in subject.matched]
        sites += [(subject.culprit, Role.CULPRIT)] if subject.culprit is not None else []
        return {number: role for id, role in sites for number in self._group_tree.path_of(graph, id)}

    def _box(self, number: int, marked: Mapping[int, Role]) -> Box:
        group = self._group_tree.groups[number]
        subject = self._subject
        sizes = [group.size_at(step) for step in (subject.since, subject.step)]
        done = group.rewrites_until(subject.step)
        total = len(group.steps)
        now = done - group.rewrites_until(subject.since)
        rewrites = count(total, "rewrite") if done in (0, total) else f"{done:,} of {total:,} rewrites"
        if subject.is_several_steps:
            rewrites = f"{count(now, 'rewrite')} in this pass"
        grown = f"{sizes[0]:,} → " * (sizes[0] != sizes[1])
        ops = [self._ops_in(group)] if group.title.startswith("part ") else []
        # Room for the largest figures keeps the box the same size at every step.
        room = max(2 * len(f"{group.sizes[0] * 2:,}") + 11, 22 * subject.is_several_steps)
        before, after = (
            NodeLabel(short_title(group), "", (*ops, size, rewrites if total else "no rewrites"), room)
            for size in (count(sizes[0], "node"), grown + count(sizes[1], "node"))
        )
        role = marked.get(number, Role.MATCHED if now else Role.PLAIN)
        tag = (
            f"×{group.repeats:,}" if group.repeats else f"1 of {group.identical:,} alike" if group.identical > 1 else ""
        )
        return Box(fold_of(number), Category.GROUP, before, after, side_of(*map(bool, sizes)), role, tag)

    def _ops_in(self, group: Group) -> str:
        """For a group with no name of its own."""
        while group.children and len(group.nodes) < _OPS_NAMED:
            group = self._group_tree.groups[group.children[0]]
        ops = Counter(node.shown_op for node in self._trace_index.history.at(0).among(group.nodes))
        return one_line(", ".join(op for op, _ in islice(ops.most_common(), _OPS_NAMED)), 26)

    def _far_box(self, key: Key, graphs: Sequence[Snapshot]) -> Box:
        if (number := group_in(key)) is not None:
            title = short_title(self._group_tree.groups[number])
        else:
            assert isinstance(key, int)
            node = graphs[-1].get(key) or graphs[0][key]
            title = one_line(node.shown_name if node.op == "Input" else node.shown_op, _TITLE_LENGTH)
        return Box(key, Category.GROUP, NodeLabel(title), NodeLabel(title))

    def _links(self, boxes: Mapping[Key, Box], graphs: Sequence[Snapshot]) -> Iterator[Link]:
        """Those with a closed group, or something outside the picture, at either end."""
        group_edges = self._trace_index.group_edges
        opened = self.opened | self._beside
        found = dict[tuple[Key, Key], Link]()
        second = group_edges.ordering if self._view.ordering else group_edges.past_depends
        for whole in (group_edges.direct, second):
            for start, end, edges in whole.between(self._group_tree, (~ROOT, ~ROOT), opened):
                source, target = ends = _key(start), _key(end)
                shown = source in boxes, target in boxes
                is_drawn = all(shown) and isinstance(source, int) and isinstance(target, int)
                if is_drawn or ends in found or not any(shown):
                    continue
                if all(is_shown or self._is_outside(key) for key, is_shown in zip(ends, shown, strict=True)):
                    exists = [edges.edge_at(graph) is not None for graph in graphs]
                    if any(exists):
                        found[ends] = Link(source, target, side_of(*exists), whole is group_edges.ordering)
        yield from found.values()

    def _is_outside(self, key: Key) -> bool:
        number = group_in(key)
        path = self._group_tree.paths[key] if isinstance(key, int) else self._group_tree.groups[number or ROOT].path
        return self._view.within not in path

    def _frames(self, keys: Sequence[Key], graph: Snapshot) -> Iterator[Frame]:
        groups = self._group_tree.groups
        members = {number: set[Key]() for number in self.opened - {self._view.within}}
        for key in (key for key in keys if not isinstance(key, Stub)):
            path = self._group_tree.path_of(graph, key) if isinstance(key, int) else groups[int(key.name)].path
            for number in members.keys() & path:
                members[number].add(key)
        for number in (number for number in sorted(members) if members[number]):
            group = groups[number]
            title = short_title(group) + (f" ×{group.repeats:,}" if group.repeats else "")
            yield Frame(fold_of(number), title, frozenset(members[number]), version=(len(group.path),))
