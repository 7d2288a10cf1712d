"""A step that forms a launch, with each kernel as one box. Drawn in full, its thousands of nodes would say nothing."""

from gkviewer.analysis.uses import written_by
from gkviewer.drawing.diagram.frames import launch_title
from gkviewer.drawing.scene import Box, Category, Diagram, Fold, Frame, FrameKind, NodeLabel, Role, Side
from gkviewer.drawing.subject import Subject
from gkviewer.drawing.type_text import short_type
from gkviewer.ir.node import Node
from gkviewer.ops.operator import operator_of
from gkviewer.support.text import count, one_line
from gkviewer.trace.history import Snapshot

_MAX_KERNELS = 36
_COLUMNS = 4


def launch_diagram(graph: Snapshot, subject: Subject) -> Diagram | None:
    """The diagram of a step that puts kernels in a launch, or None for any other. `graph` is the one after it."""
    if subject.step - subject.since != 1:
        return None
    kernels: dict[str | int, list[Node]] = {}
    for old, new in graph.history.steps[subject.since].edit.values():
        if old and new and new.launch and not old.launch and operator_of(new).computes:
            kernels.setdefault(new.kernel or new.id, []).append(new)
    if not kernels:
        return None

    shown = list(kernels.values())[:_MAX_KERNELS]
    boxes = tuple(_box(graph, nodes) for nodes in shown)
    launch = shown[0][0].launch or ""
    title = f"{launch_title(launch)}: {count(len(kernels), 'kernel')}"
    frame = Frame(Fold(FrameKind.LAUNCH, launch), title, frozenset(box.key for box in boxes), Side.AFTER, is_fixed=True)
    note = f"{len(shown)} of its {len(kernels):,} kernels" if len(kernels) > len(shown) else ""
    return Diagram(boxes, links=(), frames=(frame,), note=note, columns=_COLUMNS if len(boxes) > _COLUMNS else 0)


def _box(graph: Snapshot, nodes: list[Node]) -> Box:
    """One kernel."""
    last = nodes[-1]
    title = graph.kernel_name(last.kernel) if last.kernel else last.shown_op
    written = [variable.shown_name for node in nodes for variable in written_by(graph, node)]
    what = f"updates {one_line(min(written, key=len), 26)}" if written else count(len(nodes), "op")
    label = NodeLabel(one_line(title, 30), lines=(what, short_type(last.type)))
    return Box(last.id, Category.COMPOSITE, label, label, role=Role.MATCHED)
