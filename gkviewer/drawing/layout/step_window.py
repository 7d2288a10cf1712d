"""Choosing the run of steps that share a layout."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import combinations

from gkviewer.drawing.diagram.collapse import CollapsedGraph
from gkviewer.drawing.diagram.diagram import diagram_of, is_grouped, shows_whole
from gkviewer.drawing.diagram.frames import nest
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.hierarchy.index import TraceIndex
from gkviewer.drawing.layout.shared_layout import joined_frames
from gkviewer.drawing.scene import Diagram, Key
from gkviewer.drawing.subject import Subject

_MOST_STEPS = 32
_MOST_WORK = 350
"""Boxes in all the later diagrams, which all have to be made before the first can be shown."""
_MOST_KERNEL_FRAMES = 3
"""Around one box. Each takes room, also at the steps that do not draw it."""


def is_too_sparse(boxes: int, places: int) -> bool:
    """Whether a picture would be lost among the empty places of a layout."""
    return places > 1.6 * boxes + 4


def step_window(
    trace_index: TraceIndex, subject: Subject, view: View, first: Diagram, onward: range
) -> dict[int, Diagram]:
    """The diagrams that are to share a layout, by step: `first`, and then those of `onward` while they suit it."""
    diagrams = {subject.step: first}
    keys = {box.key for box in first.boxes}
    is_whole = shows_whole(subject, view)
    if first.columns or view.cone or subject.is_several_steps or is_whole != view.whole:
        return diagrams
    view = replace(view, around=None)
    unfolded = CollapsedGraph(trace_index, subject, view).nodes if is_whole and is_grouped(trace_index, view) else None
    steps = trace_index.history.steps
    work = 0
    for number in onward[:_MOST_STEPS]:
        # Starting afresh with each pass closes the gaps that the last one left.
        is_new_pass = steps[number - 1].pass_name != steps[(subject.step or 1) - 1].pass_name
        if work > _MOST_WORK or (is_whole and is_new_pass):
            break
        if unfolded is not None and not _reaches(trace_index, number, unfolded, view):
            continue
        diagram = diagram_of(trace_index, Subject.of_step(trace_index.history, number), view, only_changes=True)
        own = {box.key for box in diagram.boxes}
        is_nearby = is_whole or _overlaps(own, keys, len(first.boxes))
        if not is_nearby or diagram.columns or not _nests([*diagrams.values(), diagram]):
            break
        diagrams[number] = diagram
        keys |= own
        work += len(own)
    return diagrams


def _reaches(trace_index: TraceIndex, number: int, unfolded: Set[int], view: View) -> bool:
    """Whether the step changes any node that is drawn."""
    edit = trace_index.history.steps[number - 1].edit
    ordering_nodes = trace_index.group_tree.ordering_nodes
    return any(view.ordering or id not in ordering_nodes for id in unfolded & edit.keys())


def _overlaps(own: Set[Key], earlier: Set[Key], first_size: int) -> bool:
    return len(own & earlier) > 1 and not is_too_sparse(min(len(own), first_size), len(own | earlier))


def _nests(diagrams: Sequence[Diagram]) -> bool:
    """Whether Graphviz can draw the frames of all these diagrams in one layout, without wasting much room."""
    frames = joined_frames(frame for diagram in diagrams for frame in diagram.frames).values()
    depths = Counter(key for frame in frames if frame.is_kernel for key in frame.members)
    return max(depths.values(), default=0) <= _MOST_KERNEL_FRAMES and all(
        nest(first.members, second.members) for first, second in combinations(frames, 2)
    )
