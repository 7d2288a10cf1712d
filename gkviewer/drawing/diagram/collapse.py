"""A large graph as its open groups, with each closed one as a box."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
    """A group's title, cut to length. The last levels of a long path say more than its middle."""
    first, *rest = group.title.split("/")
    shorter = (f"{first}/…/{'/'.join(rest[start:])}" for start in range(1, len(rest)))
    short_enough = (title for title in (group.title, *shorter) if len(title) <= _TITLE_LENGTH)
    return one_line(next(short_enough, group.title), _TITLE_LENGTH)


def _series_text(group: Group) -> str:
    """How many alike groups a range stands for. A scope that only holds such groups is still one thing."""
    if not (group.repeats and group.spans):
        return ""
    return f"×{group.repeats:,}" if group.repeats == group.spans else f"{group.repeats:,} of {group.spans:,} alike"


def _repeats_text(group: Group) -> str:
    return _series_text(group) or (f"1 of {group.identical:,} alike" if group.identical > 1 else "")


class CollapsedGraph:
    """The whole graph as a view shows it: the nodes of the open groups, and a box for each closed one."""

    def __init__(self, trace_index: TraceIndex, subject: Subject, view: View) -> None:
        self._trace_index = trace_index
        self._group_tree = trace_index.group_tree
        self._subject = subject
        self._view = view

        groups = self._group_tree.groups
        self._ancestors = set(groups[view.within].path[:-1])
        """The groups around the one that fills the picture. What else they hold is shown only as stubs."""
        wanted = {view.within, *(self._group_tree.initially_open if view.opened is None else view.opened)}
        inside = {number for number in wanted if view.within in groups[number].path}
        open_above = inside | self._ancestors
        self.opened = {number for number in inside if open_above.issuperset(groups[number].path)}
        """The groups that are open, and in no closed one."""

    @property
    def nodes(self) -> set[int]:
        """The ids of the nodes that no closed group hides."""
        return {id for number in self.opened for id in self._group_tree.groups[number].nodes}

    def home(self, graph: Snapshot, id: int) -> int:
        """The innermost open group around a node."""
        return next((number for number in reversed(self._group_tree.path_of(graph, id)) if number in self.opened), ROOT)

    def around(self, diagram: Diagram, graphs: Sequence[Snapshot]) -> Diagram:
        """Adds the groups to a diagram of `nodes`. `graphs` are those before and after the step."""
        boxes = {box.key: box for box in diagram.boxes}
        marked = self._marked()
        for number in self._closed_groups(graphs):
            boxes[fold_of(number)] = self._box(number, marked)

        links = self._links(boxes, graphs)
        inner = [link for link in links if link.source in boxes and link.target in boxes]
        leaving = [link for link in links if link.source not in boxes or link.target not in boxes]
        outside = {end: self._far_box(end, graphs) for link in leaving for end in link.ends if end not in boxes}
        stubs, short = stubs_for(leaving, boxes | outside, boxes.keys())

        ordered = sorted(boxes.values(), key=lambda box: self._position(box.key))
        frames = (*self._frames(boxes, graphs[-1]), *diagram.frames)
        return replace(diagram, boxes=(*ordered, *stubs), links=(*diagram.links, *inner, *short), frames=frames)

    def _closed_groups(self, graphs: Sequence[Snapshot]) -> Iterator[int]:
        """The groups that get a box."""
        groups = self._group_tree.groups
        for parent in sorted(self.opened):
            for number in groups[parent].children:
                group = groups[number]
                if number in self.opened or (group.is_ordering and not self._view.ordering):
                    continue
                if any(group.size_at(graph.step) for graph in graphs):
                    yield number

    def _position(self, key: Key) -> int:
        if (number := group_in(key)) is not None:
            return self._group_tree.groups[number].first
        assert isinstance(key, int)
        return key

    def _marked(self) -> dict[int, Role]:
        """The role of each group that holds a matched node or the culprit."""
        subject = self._subject
        graph = self._trace_index.history.at(self._subject.step)
        sites = [(id, Role.MATCHED) for id in subject.matched]
        if subject.culprit is not None:
            sites.append((subject.culprit, Role.CULPRIT))
        return {number: role for id, role in sites for number in self._group_tree.path_of(graph, id)}

    def _box(self, number: int, marked: Mapping[int, Role]) -> Box:
        group = self._group_tree.groups[number]
        subject = self._subject
        size_before = group.size_at(subject.since)
        size_after = group.size_at(subject.step)
        rewrites_shown = group.rewrites_until(subject.step) - group.rewrites_until(subject.since)
        rewrites = self._rewrites_text(group, rewrites_shown)
        ops = [self._ops_in(group)] if group.is_unnamed else []

        # Room for the largest figures keeps the box the same size at every step.
        width = 2 * len(f"{group.sizes[0] * 2:,}") + 11
        if subject.is_several_steps:
            width = max(width, 22)

        def label(size: str) -> NodeLabel:
            return NodeLabel(short_title(group), lines=(*ops, *filter(None, [size, rewrites])), min_characters=width)

        change = f"{size_before:,} → " if size_before != size_after else ""
        return Box(
            key=fold_of(number),
            category=Category.GROUP,
            before=label(count(size_before, "node")),
            after=label(change + count(size_after, "node")),
            side=side_of(size_before > 0, size_after > 0),
            role=marked.get(number, Role.MATCHED if rewrites_shown else Role.PLAIN),
            tag=_repeats_text(group),
            is_stack=bool(_series_text(group)),
        )

    def _rewrites_text(self, group: Group, rewrites_shown: int) -> str:
        total = len(group.steps)
        done = group.rewrites_until(self._subject.step)
        if not (self._trace_index.has_every_pass or self._subject.is_several_steps):
            return f"{count(done, 'rewrite')} so far" if done else ""
        if not total:
            return "no rewrites"
        if self._subject.is_several_steps:
            return f"{count(rewrites_shown, 'rewrite')} in this pass"
        return count(total, "rewrite") if done in (0, total) else f"{done:,} of {total:,} rewrites"

    def _ops_in(self, group: Group) -> str:
        """The commonest operators of a group, to show where it has no name of its own."""
        while group.children and len(group.nodes) < _OPS_NAMED:
            group = self._group_tree.groups[group.children[0]]
        ops = Counter(node.shown_op for node in self._trace_index.history.at(0).among(group.nodes))
        return one_line(", ".join(op for op, _ in islice(ops.most_common(), _OPS_NAMED)), 26)

    def _far_box(self, key: Key, graphs: Sequence[Snapshot]) -> Box:
        """A box for something outside the picture, from which a stub takes its text."""
        if (number := group_in(key)) is not None:
            title = short_title(self._group_tree.groups[number])
        else:
            assert isinstance(key, int)
            node = graphs[-1].get(key) or graphs[0][key]
            title = one_line(node.shown_name if node.op == "Input" else node.shown_op, _TITLE_LENGTH)
        return Box(key, Category.GROUP, NodeLabel(title), NodeLabel(title))

    def _links(self, boxes: Mapping[Key, Box], graphs: Sequence[Snapshot]) -> list[Link]:
        """The links that have a closed group, or something outside the picture, at either end."""
        index = self._trace_index.group_edges
        opened = self.opened | self._ancestors
        found = dict[tuple[Key, Key], Link]()
        for all_edges in (index.direct, index.ordering if self._view.ordering else index.past_depends):
            for start, end, edges in all_edges.between(self._group_tree, (~ROOT, ~ROOT), opened):
                source = _key(start)
                target = _key(end)
                if (source, target) in found or not self._needs_link(source, target, boxes):
                    continue
                before, after = (edges.edge_at(graph) is not None for graph in graphs)
                if before or after:
                    found[source, target] = Link(source, target, side_of(before, after), all_edges is index.ordering)
        return list(found.values())

    def _needs_link(self, source: Key, target: Key, boxes: Mapping[Key, Box]) -> bool:
        if source in boxes and target in boxes:
            return isinstance(source, Fold) or isinstance(target, Fold)  # two nodes have their link already
        if source in boxes:
            return self._is_outside(target)
        return target in boxes and self._is_outside(source)

    def _is_outside(self, key: Key) -> bool:
        number = group_in(key)
        path = self._group_tree.paths[key] if isinstance(key, int) else self._group_tree.groups[number or ROOT].path
        return self._view.within not in path

    def _frames(self, keys: Iterable[Key], graph: Snapshot) -> Iterator[Frame]:
        """A frame for each open group that has any of these boxes."""
        groups = self._group_tree.groups
        members = {number: set[Key]() for number in self.opened - {self._view.within}}
        for key in keys:
            path = self._group_tree.path_of(graph, key) if isinstance(key, int) else groups[group_in(key) or ROOT].path
            for number in members.keys() & path:
                members[number].add(key)
        for number in sorted(members):
            if members[number]:
                group = groups[number]
                title = f"{short_title(group)} {_series_text(group)}".rstrip()
                yield Frame(fold_of(number), title, frozenset(members[number]), depth=len(group.path))
