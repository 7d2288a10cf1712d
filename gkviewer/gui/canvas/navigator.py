"""Moving about within a step: folds, edges, links, and the way back."""

from collections import deque
from itertools import chain, islice
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from gkviewer.drawing.diagram.collapse import group_in
from gkviewer.drawing.diagram.focus import Visibility
from gkviewer.drawing.diagram.view import Cone, View
from gkviewer.drawing.hierarchy.group_tree import ROOT
from gkviewer.drawing.scene import Box, Fold, FrameKind, Role, Side
from gkviewer.gui.canvas.canvas import Canvas
from gkviewer.gui.canvas.framing import Pin
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.scenes import SceneModel
from gkviewer.gui.widgets.basic import native_keys
from gkviewer.trace.trace import Decline, PassRecord

_REMEMBERED = 100
_MOST_BRANCHES = 10_000


class _Place(NamedTuple):
    """All that Back restores."""

    position: int
    decline: Decline | None
    whole_pass: PassRecord | None
    view: View
    selected: int | None
    pin: Pin | None


class Navigator(QObject):
    """Changes the view and the selection for the user's moves, and remembers where they were, for Back."""

    status_message = Signal(str)
    changed = Signal()

    def __init__(self, document: Document, scenes: SceneModel, canvas: Canvas) -> None:
        super().__init__(document)
        self.places: deque[_Place] = deque(maxlen=_REMEMBERED)
        """Those that Back returns to."""
        self._document = document
        self._scenes = scenes
        self._canvas = canvas
        self._branches: list[int] = []
        """The ends of the edges that the last walk chose among."""
        self._walked_from: int | None = None
        document.opened.connect(self._forget)
        canvas.fold_toggled.connect(self.toggle)
        canvas.stub_followed.connect(self._follow_stub)

    @property
    def _opened(self) -> tuple[int, ...]:
        opened = self._scenes.view.opened
        return self._document.trace_index.group_tree.initially_open if opened is None else opened

    def _forget(self) -> None:
        self.places.clear()
        self._branches = []
        self.changed.emit()

    def remember(self) -> None:
        document = self._document
        pin = next(iter(self._canvas.pins()), None)
        view = self._scenes.view
        self.places.append(
            _Place(document.position, document.decline, document.whole_pass, view, document.selected, pin)
        )
        self.changed.emit()

    def back(self) -> None:
        place = self.places.pop()
        scenes = self._scenes
        self._document.go_to(place.position, place.decline, place.whole_pass)
        self._document.select(place.selected)
        self._canvas.pending_pin = place.pin
        scenes.set_view(**vars(place.view))
        self.changed.emit()

    def reveal(self, node: int) -> None:
        """Selects a node, and brings it into the picture if it is not there."""
        document = self._document
        scenes = self._scenes
        document.select(node)
        if scenes.is_current and scenes.scene and any(box.key == node for box, _ in scenes.scene.boxes):
            self._canvas.bring_into_view(node)
            return
        if scenes.view.cone:
            scenes.set_view(cone=None)
        if scenes.is_grouped:
            self._open_down_to(document.trace_index.group_tree.path_of(document.graph, node), around=node)
        else:
            scenes.set_view(around=node)

    def _open_down_to(self, path: tuple[int, ...], around: int | None = None) -> None:
        within = self._scenes.view.within
        opened = self._document.trace_index.group_tree.with_open(self._opened, path)
        self._scenes.set_view(opened=opened, within=within if within in path else ROOT, around=around)

    def visit(self, node: int | None, step: int | None = None) -> None:
        """Goes to a step, a node or both, as a link does. Back returns."""
        self.remember()
        if step is not None:
            self._document.go_to(step)
        if node is not None and self._document.node(node):
            self.reveal(node)

    def _follow_stub(self, stub: Box) -> None:
        if (number := group_in(stub.key)) is None:
            self.visit(stub.node)
        else:
            self.enter(number)

    def enter(self, number: int) -> None:
        """Fills the picture with one group."""
        self.remember()
        path = self._document.trace_index.group_tree.groups[number].path
        opened = self._document.trace_index.group_tree.with_open(self._opened, path)
        self._scenes.set_view(whole=True, within=number, opened=opened, cone=None, around=None)

    def toggle(self, fold: Fold) -> None:
        scenes = self._scenes
        group_tree = self._document.trace_index.group_tree
        self._canvas.pin(fold)
        if (number := group_in(fold)) is None:
            scenes.set_view(flipped=scenes.view.flipped ^ {fold}, around=None)
        elif number in self._opened:
            scenes.set_view(opened=group_tree.without(self._opened, {number}), around=None)
        else:
            self._open_down_to(group_tree.groups[number].path)

    def fold_around_selection(self) -> Fold | None:
        """The closed box that the selected node is in, or else the innermost frame around it that can close."""
        scene = self._scenes.scene
        node = self._document.selected
        if scene is None or node is None:
            return None
        closed = (box.key for box, _ in scene.boxes if isinstance(box.key, Fold) and node in box.inner_nodes)
        path = self._document.trace_index.group_tree.path_of(self._document.graph, node)
        groups = (box.key for box, _ in scene.boxes if isinstance(box.key, Fold) and group_in(box.key) in path)
        frames = (frame.fold for frame, _ in reversed(scene.frames) if frame.can_close and node in frame.members)
        return next(chain(closed, groups, frames), None)

    def toggle_around_selection(self) -> None:
        if fold := self.fold_around_selection():
            self.toggle(fold)

    def toggle_kernels(self) -> None:
        view = self._scenes.view
        flipped = frozenset(fold for fold in view.flipped if fold.kind is not FrameKind.KERNEL)
        self._scenes.set_view(kernels_closed=not self._scenes.closes_kernels, flipped=flipped, around=None)

    def toggle_grouping(self) -> None:
        is_grouped = self._scenes.is_grouped
        self._scenes.set_view(whole=True, grouped=not is_grouped, within=ROOT, cone=None, around=None)

    def toggle_cone(self, upwards: bool) -> None:
        shown = self._scenes.view.cone
        node = self._document.selected
        cone = None if node is None or shown == (node, upwards) else Cone(node, upwards)
        self.remember()
        self._scenes.set_view(cone=cone, around=cone and node)

    def walk(self, upwards: bool) -> None:
        """Selects a producer or a consumer of the selected node. With none selected, the first node of the picture."""
        document = self._document
        node = document.node(document.selected)
        if node is None:
            first = self._first_node()
            if first is not None:
                self.reveal(first)
            return
        graph = document.graph if node.id in document.graph else document.trace_index.history.at(document.subject.since)
        visible = Visibility(graph, document.trace_index.group_tree, self._scenes.view, frozenset())
        ends = visible.producers(node) if upwards else visible.consumers(node)
        self._branches = list(dict.fromkeys(islice(ends, _MOST_BRANCHES)))
        if not self._branches:
            self.status_message.emit("It reads no other node" if upwards else "Nothing reads it")
            return
        came_from = self._walked_from
        self._walked_from = node.id
        self._take_branch(self._branches.index(came_from) if came_from in self._branches else 0)

    def switch_edge(self, direction: int) -> None:
        """Takes the next, or the previous, of the edges that the last walk could have taken."""
        if self._document.selected in self._branches:
            self._take_branch((self._branches.index(self._document.selected) + direction) % len(self._branches))

    def _take_branch(self, number: int) -> None:
        if self._document.node(self._branches[number]):
            self.reveal(self._branches[number])
        hint = native_keys(". Ctrl+← and Ctrl+→ take the others.") if len(self._branches) > 1 else ""
        self.status_message.emit(f"Edge {number + 1:,} of {len(self._branches):,}{hint}")

    def _first_node(self) -> int | None:
        boxes = [box for box, _ in self._scenes.scene.boxes if isinstance(box.key, int)] if self._scenes.scene else []
        changed = [box for box in boxes if box.role is Role.MATCHED or box.side is not Side.BOTH]
        inputs = self._document.summary.inputs
        if boxes:
            return (changed or boxes)[0].node
        return inputs[0] if inputs else None
