"""One diagram for both sides of a step, so that one layout serves them and nothing untouched moves."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass, field

from gkviewer.drawing import focus
from gkviewer.drawing.faces import face_of, family_of
from gkviewer.drawing.focus import View, Visibility
from gkviewer.drawing.launches import launch_diagram
from gkviewer.drawing.scene import Box, Diagram, Face, Frame, Link, Role, Side
from gkviewer.drawing.stubs import with_stubs
from gkviewer.drawing.subject import Subject
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Node
from gkviewer.wording import one_line


@dataclass
class _Moment:
    nodes: dict[int, Node] = field(default_factory=dict)
    faces: dict[int, Face] = field(default_factory=dict)
    links: dict[tuple[int, int, bool], None] = field(default_factory=dict)
    kernels: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))


def diagram_of(graph: Graph, subject: Subject, view: View) -> Diagram:
    """`graph` is in the state after the subject's edit."""
    if not view.whole and view.around is None and (folded := launch_diagram(graph, subject)):
        return folded
    visible = Visibility(graph, view, focus.own_boxes(graph, subject, view))
    core = focus.core_of(subject)
    chosen, note = _choose(visible, subject, view, core)
    names: dict[int, str] = {}
    for name, id in subject.bindings.items():
        names[id] = f"{names[id]},{name}" if id in names else name
    with subject.undone(graph):
        before = _moment(visible, chosen, names)
    after = _moment(visible, chosen, names) if subject.edit else before
    boxes = []
    for id in sorted(before.nodes.keys() | after.nodes.keys()):
        node = after.nodes.get(id) or before.nodes[id]
        role = Role.MATCHED if id in subject.matched else Role.CONTEXT if core and id not in core else Role.PLAIN
        faces = before.faces.get(id) or after.faces[id], after.faces.get(id) or before.faces[id]
        side = _side(id in before.nodes, id in after.nodes)
        role = Role.CULPRIT if id == subject.culprit else role
        boxes.append(
            Box(id, id, family_of(node), *faces, side, role, "" if names.get(id) == "node" else names.get(id, ""))
        )
    fault = subject.culprit, subject.reader
    links = [
        Link(link[0], link[1], _side(link in before.links, link in after.links), link[2], link[:2] == fault)
        for link in before.links | after.links
    ]
    return with_stubs(Diagram(tuple(boxes), tuple(links), _frames(before, after), note))


def _side(before: bool, after: bool) -> Side:
    return Side.BOTH if before and after else Side.BEFORE if before else Side.AFTER


def _choose(visible: Visibility, subject: Subject, view: View, core: Set[int]) -> tuple[set[int], str]:
    graph = visible.graph
    anchors = core | ({view.around} if view.around is not None else set())
    with subject.undone(graph):
        earlier = focus.neighbourhood(visible, anchors) + focus.rest_of_kernels(visible, core)
    near = list(dict.fromkeys([*sorted(core), *earlier, *focus.neighbourhood(visible, anchors)]))
    if core and not view.whole:
        boxed = [id for id in near if id not in graph or visible.has_box(graph[id])]
        note = f"{focus.MAX_FOCUS} of the {len(boxed):,} nodes of this step" if len(boxed) > focus.MAX_FOCUS else ""
        return {*boxed[: focus.MAX_FOCUS], *(anchors - core)}, note
    everything = [node.id for node in graph if visible.has_box(node)]
    if len(everything) <= focus.MAX_WHOLE:
        return {*everything, *near}, ""
    start = (
        [*(anchors - core), *near][: focus.MAX_WHOLE] or [node.id for node in graph.of_op("Input")] or everything[:1]
    )
    chosen = focus.nearest(visible, start, focus.MAX_WHOLE)
    return set(chosen), f"the nearest {len(chosen):,} of {len(everything):,} nodes"


def _moment(visible: Visibility, chosen: Set[int], names: Mapping[int, str]) -> _Moment:
    graph, moment = visible.graph, _Moment()
    moment.nodes = {id: graph[id] for id in sorted(chosen) if id in graph and visible.has_box(graph[id])}
    for id, node in moment.nodes.items():
        inlined = {source for source in node.inputs if visible.is_inlined(graph[source])}
        moment.faces[id] = face_of(graph, node, inlined, names)
        moment.links |= {
            (source, id, orders): None for source, orders in visible.sources(node) if source in moment.nodes
        }
        if node.kernel:
            moment.kernels[node.kernel].add(id)
    return moment


def _frames(before: _Moment, after: _Moment) -> tuple[Frame, ...]:
    lasting = before.nodes.keys() & after.nodes.keys()
    frames = []
    for kernel in before.kernels | after.kernels:
        old, new = before.kernels.get(kernel, set()), after.kernels.get(kernel, set())
        same = old and new and old & lasting == new & lasting
        for members, side in [(old | new, Side.BOTH)] if same else [(old, Side.BEFORE), (new, Side.AFTER)]:
            if members:
                frames.append(Frame(one_line(kernel, 30) + "  " * (side is not Side.BOTH), frozenset(members), side))
    launches: dict[str, set[int]] = defaultdict(set)
    for id, node in after.nodes.items():
        launches[node.launch or ""].add(id)
    for launch, members in launches.items():
        if launch:
            is_old = any(id in before.nodes and before.nodes[id].launch == launch for id in members)
            frames.append(Frame(f"{one_line(launch, 30)}  ", frozenset(members), _side(is_old, True), is_kernel=False))
    functions: dict[str, set[int]] = defaultdict(set)
    for id, node in (before.nodes | after.nodes).items():
        functions[node.function].add(id)
    for function, members in functions.items():
        if function != MAIN:
            side = _side(not members.isdisjoint(before.nodes), not members.isdisjoint(after.nodes))
            frames.insert(0, Frame(f"def {one_line(function, 36)}  ", frozenset(members), side, is_kernel=False))
    return tuple(frames)
