"""One diagram for both sides of a step, so that one layout serves them and nothing untouched moves."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from gkviewer.drawing.diagram import focus
from gkviewer.drawing.diagram.collapse import CollapsedGraph
from gkviewer.drawing.diagram.focus import Visibility
from gkviewer.drawing.diagram.frames import frames_around, nestable, with_closed
from gkviewer.drawing.diagram.launches import launch_diagram
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.diagram.weights import with_loads_inside
from gkviewer.drawing.hierarchy.group_tree import ROOT
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.labels import category_of, label_of
from gkviewer.drawing.scene import Box, Diagram, Fold, Frame, FrameKind, Link, NodeLabel, Role, Side, side_of
from gkviewer.drawing.subject import Subject
from gkviewer.ir.node import Node
from gkviewer.support.text import one_line

GROUPED_ABOVE = 250
"""Boxes. A larger graph is drawn as groups, unless the user says otherwise."""
_BROAD_ABOVE = 48
"""Changed nodes. A pass with more is shown on the whole graph."""


@dataclass
class _SideContents:
    """What is shown of the graph before the step, or after it."""

    nodes: dict[int, Node] = field(default_factory=dict)
    labels: dict[int, NodeLabel] = field(default_factory=dict)
    inlined: dict[int, tuple[int, ...]] = field(default_factory=dict)
    links: dict[tuple[int, int, bool], None] = field(default_factory=dict)
    """An ordered set of source, target, and whether the edge only orders."""


def shows_whole(subject: Subject, view: View) -> bool:
    """Whether the picture is of the whole graph: by choice, or since there is no small change to focus on."""
    is_broad = subject.is_several_steps and (subject.is_partial or len(subject.core) > _BROAD_ABOVE)
    return view.cone is None and (view.whole or is_broad or subject.is_failure or not subject.core)


def closes_kernels(subject: Subject, view: View) -> bool:
    """Unless the user says, they are closed in the whole graph after a step. Step 0 shows all that the file has."""
    if view.kernels_closed is None:
        return view.whole and view.cone is None and subject.step > 0
    return view.kernels_closed


def can_ungroup(trace_index: TraceIndex) -> bool:
    return trace_index.group_tree.boxes <= focus.MAX_WHOLE


def is_grouped(trace_index: TraceIndex, view: View) -> bool:
    wanted = trace_index.group_tree.boxes > GROUPED_ABOVE if view.grouped is None else view.grouped
    return wanted or view.within != ROOT or not can_ungroup(trace_index)


def diagram_of(trace_index: TraceIndex, subject: Subject, view: View, only_changes: bool = False) -> Diagram:
    """The boxes, links and frames that show a subject.

    With `only_changes`, a picture of the whole graph leaves out the nodes that are far from the change.
    """
    graphs = [trace_index.history.at(subject.since), trace_index.history.at(subject.step)]
    is_whole = shows_whole(subject, view)
    if not is_whole and view.around is None and not view.cone:
        of_launch = launch_diagram(graphs[1], subject)
        if of_launch:
            return of_launch

    forced = focus.forced_boxes(subject, view)
    visibilities = [Visibility(graph, trace_index.group_tree, view, forced) for graph in graphs]
    collapsed = CollapsedGraph(trace_index, subject, view) if is_whole and is_grouped(trace_index, view) else None
    note = ""
    if collapsed:
        chosen, note = _in_open_groups(collapsed, trace_index, subject, view)
    elif is_whole:
        chosen = _near_changes(visibilities, subject) if only_changes else set(trace_index.history.ids)
    elif view.cone:
        chosen, note = _cone(visibilities[1], view)
    else:
        chosen, note = _focus(visibilities, subject, view)

    names = _pattern_names(subject)
    after = _side_contents(visibilities[1], chosen, names)
    before = _side_contents(visibilities[0], chosen, names) if subject.since != subject.step else after
    home = partial(collapsed.home, graphs[1]) if collapsed else None
    dims_context = bool(subject.core) and not (collapsed or subject.is_partial or subject.is_failure or view.cone)
    diagram = Diagram(
        boxes=tuple(_boxes(before, after, subject, names, dims_context)),
        links=tuple(_links(before, after, subject)),
        frames=tuple(frames_around(graphs, [before.nodes, after.nodes], home)),
        note=note,
    )
    if collapsed:
        diagram = collapsed.around(diagram, graphs)
    frames = diagram.frames
    if closes_kernels(subject, view):
        frames = tuple(frame for frame in frames if not _says_nothing(frame))
    diagram = replace(diagram, frames=nestable(frames))
    diagram = with_closed(diagram, _closed_folds(diagram, subject, view), before.nodes | after.nodes)
    is_flow = is_whole and closes_kernels(subject, view)
    return with_loads_inside(diagram, {view.around, subject.culprit}) if is_flow else diagram


def _says_nothing(frame: Frame) -> bool:
    """Where every box is a kernel, one of a single node needs no frame, unless the step has just made it."""
    return frame.is_kernel and len(frame.members) == 1 and frame.side is Side.BOTH


def _pattern_names(subject: Subject) -> dict[int, str]:
    """What the rule's pattern calls each node that it bound. A pattern of one variable has no parts to tell apart."""
    if len(subject.bindings) == 1 and subject.matched == set(subject.bindings.values()):
        return {}
    names: dict[int, str] = {}
    for name, id in subject.bindings.items():
        names[id] = f"{names[id]},{name}" if id in names else name
    return names


def _boxes(
    before: _SideContents, after: _SideContents, subject: Subject, names: Mapping[int, str], dims_context: bool
) -> Iterable[Box]:
    for id, node in sorted((before.nodes | after.nodes).items()):
        yield Box(
            key=id,
            category=category_of(node),
            before=before.labels.get(id) or after.labels[id],
            after=after.labels.get(id) or before.labels[id],
            side=side_of(id in before.nodes, id in after.nodes),
            role=_role(id, subject, dims_context),
            tag=names.get(id, ""),
            inner_nodes=after.inlined.get(id) or before.inlined.get(id, ()),
        )


def _role(id: int, subject: Subject, dims_context: bool) -> Role:
    if id == subject.culprit:
        return Role.CULPRIT
    if id in subject.matched:
        return Role.MATCHED
    return Role.CONTEXT if dims_context and id not in subject.core else Role.PLAIN


def _links(before: _SideContents, after: _SideContents, subject: Subject) -> Iterable[Link]:
    for edge in before.links | after.links:
        source, target, is_ordering = edge
        side = side_of(edge in before.links, edge in after.links)
        yield Link(source, target, side, is_ordering, at_fault=(source, target) == (subject.culprit, subject.reader))


def _closed_folds(diagram: Diagram, subject: Subject, view: View) -> set[Fold]:
    """The kernels, launches and functions to draw as one box. Closing all kernels spares the step's own."""
    edits = subject.edit.values()
    only_launches = bool(edits) and all(old and new and old.launch != new.launch for old, new in edits)
    spared = frozenset() if only_launches else subject.core
    closed = set()
    needed = set()
    for frame in diagram.frames:
        if frame.fold.kind is FrameKind.GROUP:
            continue
        is_bystander = subject.is_several_steps or (frame.side is Side.BOTH and spared.isdisjoint(frame.members))
        by_default = closes_kernels(subject, view) and frame.is_kernel and is_bystander and frame.can_close
        if by_default != (frame.fold in view.flipped):
            closed.add(frame.fold)
        if view.around in frame.members:
            needed.add(frame.fold)
    return closed - needed


# Each of the next three returns the ids to draw, and a note on what it left out.


def _in_open_groups(
    collapsed: CollapsedGraph, trace_index: TraceIndex, subject: Subject, view: View
) -> tuple[set[int], str]:
    group_tree = trace_index.group_tree
    chosen = collapsed.nodes
    if view.around is not None and view.around not in group_tree.paths:  # a constant, which is in no group
        chosen.add(view.around)
    graph = trace_index.history.at(subject.step)
    is_elsewhere = subject.core and not any(view.within in group_tree.path_of(graph, id) for id in subject.core)
    return chosen, "one group, which this step is outside of" if is_elsewhere else ""


def _focus(visibilities: Sequence[Visibility], subject: Subject, view: View) -> tuple[set[int], str]:
    before, after = visibilities

    def has_box(id: int) -> bool:
        return any(side.has_box(node) for side in visibilities for node in side.graph.among([id]))

    core = list(filter(has_box, sorted(subject.core)))
    if len(core) > focus.MAX_FOCUS:
        total = f"more than {len(core) // 100 * 100:,}" if subject.is_partial else f"the {len(core):,}"
        near = core
        note = f"{focus.MAX_FOCUS} of {total} nodes of this step"
    else:
        context = focus.neighbours(before, core) + focus.kernel_siblings(before, core) + focus.neighbours(after, core)
        near = list(filter(has_box, dict.fromkeys(core + context)))
        note = ""
    asked = [] if view.around is None else [view.around, *focus.neighbours(after, [view.around])]
    return {*near[: focus.MAX_FOCUS], *asked}, note


def _cone(visible: Visibility, view: View) -> tuple[set[int], str]:
    assert view.cone
    onward = visible.producers if view.cone.upwards else visible.consumers
    found = focus.reach(visible.graph, [view.cone.node], onward, focus.MAX_FOCUS + 1)
    which = f"the nearest {focus.MAX_FOCUS}" if len(found) > focus.MAX_FOCUS else "only the"
    node = visible.graph.get(view.cone.node)
    name = node.shown_name if node else "a removed node"
    note = f"{which} {'producers' if view.cone.upwards else 'consumers'} of {one_line(name, 40)}"
    chosen = set(found[: focus.MAX_FOCUS])
    if view.around is not None:
        chosen.add(view.around)
    return chosen, note


def _near_changes(visibilities: Sequence[Visibility], subject: Subject) -> set[int]:
    """The changed nodes, their neighbours, and the rest of their kernels."""
    ids = {*subject.edit, *subject.core}
    for visibility in visibilities:
        nodes = list(visibility.graph.among(subject.edit))
        ids.update(source for node in nodes for source in visibility.producers(node))
        ids.update(user for node in nodes for user in visibility.consumers(node))
        for kernel in {node.kernel for node in nodes if node.kernel}:
            ids.update(member.id for member in visibility.graph.each_member(kernel))
    return ids


def _side_contents(visible: Visibility, chosen: Set[int], names: Mapping[int, str]) -> _SideContents:
    graph = visible.graph
    contents = _SideContents()
    contents.nodes = {node.id: node for node in graph.among(sorted(chosen)) if visible.has_box(node)}
    for id, node in contents.nodes.items():
        inputs = graph.among(islice(node.inputs, focus.MANY_INPUTS))
        inlined = [source for source in inputs if visible.is_inlined(source)]
        contents.inlined[id] = tuple(source.id for source in inlined)
        contents.labels[id] = label_of(node, inlined, names)
        sources = visible.sources(node, contents.nodes.keys())
        contents.links |= {
            (source, id, is_ordering): None for source, is_ordering in sources if source in contents.nodes
        }
    return contents
