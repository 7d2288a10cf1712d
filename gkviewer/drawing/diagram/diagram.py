"""One diagram for both sides of a step, so that one layout serves them and nothing untouched moves."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice

from gkviewer.drawing.diagram import focus
from gkviewer.drawing.diagram.collapse import CollapsedGraph
from gkviewer.drawing.diagram.focus import Visibility
from gkviewer.drawing.diagram.frames import frames_around, nestable, with_closed
from gkviewer.drawing.diagram.launches import launch_diagram
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.hierarchy.group_tree import ROOT
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.labels import category_of, label_of
from gkviewer.drawing.scene import Box, Diagram, Fold, FrameKind, Link, NodeLabel, Role, Side, side_of
from gkviewer.drawing.subject import Subject
from gkviewer.ir.node import Node
from gkviewer.support.text import one_line

GROUPED_ABOVE = 250
_BROAD_ABOVE = 48


@dataclass
class _Moment:
    nodes: dict[int, Node] = field(default_factory=dict)
    labels: dict[int, NodeLabel] = field(default_factory=dict)
    inlined: dict[int, tuple[int, ...]] = field(default_factory=dict)
    links: dict[tuple[int, int, bool], None] = field(default_factory=dict)


def shows_whole(subject: Subject, view: View) -> bool:
    """A pass that changed too much to focus on is shown on the whole graph too."""
    is_broad = subject.is_several_steps and (subject.is_partial or len(subject.core) > _BROAD_ABOVE)
    return view.cone is None and (view.whole or is_broad or not subject.core)


def can_ungroup(trace_index: TraceIndex) -> bool:
    return trace_index.group_tree.boxes <= focus.MAX_WHOLE


def is_grouped(trace_index: TraceIndex, view: View) -> bool:
    wanted = trace_index.group_tree.boxes > GROUPED_ABOVE if view.grouped is None else view.grouped
    return wanted or view.within != ROOT or not can_ungroup(trace_index)


def diagram_of(trace_index: TraceIndex, subject: Subject, view: View, only_changes: bool = False) -> Diagram:
    """With `only_changes`, a picture of the whole graph leaves out the nodes that are far from the change."""
    graphs = [trace_index.history.at(subject.since), trace_index.history.at(subject.step)]
    is_whole = shows_whole(subject, view)
    if not is_whole and view.around is None and not view.cone and (folded := launch_diagram(graphs[1], subject)):
        return folded
    forced = focus.forced_boxes(subject, view)
    visibilities = [Visibility(graph, trace_index.group_tree, view, forced) for graph in graphs]
    folding = CollapsedGraph(trace_index, subject, view) if is_whole and is_grouped(trace_index, view) else None
    chosen: Set[int]
    if folding:
        chosen = folding.nodes.union(
            id for id in [view.around] if id is not None and id not in trace_index.group_tree.paths
        )
        paths = (trace_index.group_tree.path_of(graphs[1], id) for id in subject.core)
        is_elsewhere = subject.core and not any(view.within in path for path in paths)
        note = "one group, which this step is outside of" if is_elsewhere else ""
    elif is_whole:
        chosen = _near_changes(visibilities, subject) if only_changes else set(trace_index.history.ids)
        note = ""
    else:
        chosen, note = _cone(visibilities[1], view) if view.cone else _focus(visibilities, subject, view)
    names: dict[int, str] = {}
    for name, id in subject.bindings.items():
        names[id] = f"{names[id]},{name}" if id in names else name
    after = _moment(visibilities[1], chosen, names)
    before = _moment(visibilities[0], chosen, names) if subject.since != subject.step else after
    fault = subject.culprit, subject.reader
    links = (
        Link(link[0], link[1], side_of(link in before.links, link in after.links), link[2], link[:2] == fault)
        for link in before.links | after.links
    )
    home = partial(folding.home, graphs[1]) if folding else None
    frames = frames_around(graphs, [before.nodes, after.nodes], home)
    mutes = bool(subject.core) and not (folding or subject.is_partial or view.cone)
    diagram = Diagram(tuple(_boxes(before, after, subject, names, mutes)), tuple(links), tuple(frames), note)
    diagram = folding.around(diagram, graphs) if folding else diagram
    diagram = replace(diagram, frames=nestable(diagram.frames))
    return with_closed(diagram, _closed(diagram, subject, view), before.nodes | after.nodes)


def _boxes(before: _Moment, after: _Moment, subject: Subject, names: Mapping[int, str], mutes: bool) -> Iterable[Box]:
    for id, node in sorted((before.nodes | after.nodes).items()):
        role = Role.CONTEXT if mutes and id not in subject.core else Role.PLAIN
        role = Role.CULPRIT if id == subject.culprit else Role.MATCHED if id in subject.matched else role
        labels = before.labels.get(id) or after.labels[id], after.labels.get(id) or before.labels[id]
        side = side_of(id in before.nodes, id in after.nodes)
        tag = names.get(id, "")
        inner_nodes = after.inlined.get(id) or before.inlined.get(id, ())
        yield Box(id, category_of(node), *labels, side, role, "" if tag == "node" else tag, inner_nodes)


def _closed(diagram: Diagram, subject: Subject, view: View) -> set[Fold]:
    """Closing all kernels spares the one that the step is about."""
    closed = set()
    needed = set()
    edits = subject.edit.values()
    only_launches = bool(edits) and all(old and new and old.launch != new.launch for old, new in edits)
    spared = frozenset() if only_launches else subject.core
    for frame in (frame for frame in diagram.frames if frame.fold.kind is not FrameKind.GROUP):
        is_aside = subject.is_several_steps or (frame.side is Side.BOTH and spared.isdisjoint(frame.members))
        by_default = view.kernels_closed and frame.is_kernel and is_aside and frame.can_close
        if by_default != (frame.fold in view.flipped):
            closed.add(frame.fold)
        if view.around in frame.members:
            needed.add(frame.fold)
    return closed - needed


def _focus(visibilities: Sequence[Visibility], subject: Subject, view: View) -> tuple[set[int], str]:
    def is_boxed(id: int) -> bool:
        return any((node := visibility.graph.get(id)) and visibility.has_box(node) for visibility in visibilities)

    boxed = list(filter(is_boxed, sorted(subject.core)))
    if len(boxed) > focus.MAX_FOCUS:
        total = f"more than {len(boxed) // 100 * 100:,}" if subject.is_partial else f"the {len(boxed):,}"
        near = boxed
        note = f"{focus.MAX_FOCUS} of {total} nodes of this step"
    else:
        around = (
            focus.neighbours(visibilities[0], boxed),
            focus.kernel_siblings(visibilities[0], boxed),
            focus.neighbours(visibilities[1], boxed),
        )
        near = list(filter(is_boxed, dict.fromkeys(chain(boxed, *around))))
        note = ""
    asked = [] if view.around is None else [view.around, *focus.neighbours(visibilities[1], [view.around])]
    return {*near[: focus.MAX_FOCUS], *asked}, note


def _cone(visible: Visibility, view: View) -> tuple[set[int], str]:
    assert view.cone
    onward = visible.producers if view.cone.upwards else visible.consumers
    found = focus.reach(visible.graph, [view.cone.node], onward, focus.MAX_FOCUS + 1)
    which = f"the nearest {focus.MAX_FOCUS}" if len(found) > focus.MAX_FOCUS else "only the"
    name = node.shown_name if (node := visible.graph.get(view.cone.node)) else "a removed node"
    note = f"{which} {'producers' if view.cone.upwards else 'consumers'} of {one_line(name, 40)}"
    return {*found[: focus.MAX_FOCUS], *([] if view.around is None else [view.around])}, note


def _near_changes(visibilities: Sequence[Visibility], subject: Subject) -> set[int]:
    ids = {*subject.edit, *subject.core}
    for visibility in visibilities:
        nodes = list(visibility.graph.among(subject.edit))
        ids.update(source for node in nodes for source in visibility.producers(node))
        ids.update(user for node in nodes for user in visibility.consumers(node))
        ids.update(
            member.id
            for kernel in {node.kernel for node in nodes}
            if kernel
            for member in visibility.graph.each_member(kernel)
        )
    return ids


def _moment(visible: Visibility, chosen: Set[int], names: Mapping[int, str]) -> _Moment:
    graph = visible.graph
    moment = _Moment()
    moment.nodes = {node.id: node for node in graph.among(sorted(chosen)) if visible.has_box(node)}
    for id, node in moment.nodes.items():
        inputs = graph.among(islice(node.inputs, focus.MANY_INPUTS))
        inlined = [source for source in inputs if visible.is_inlined(source)]
        moment.inlined[id] = tuple(source.id for source in inlined)
        moment.labels[id] = label_of(node, inlined, names)
        sources = visible.sources(node, moment.nodes.keys())
        moment.links |= {(source, id, is_ordering): None for source, is_ordering in sources if source in moment.nodes}
    return moment
