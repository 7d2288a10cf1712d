"""The graph on screen: one or two panes that share a camera, with pan, zoom and selection."""

import html
from collections.abc import Hashable

from PySide6.QtCore import QEasingCurve, QEvent, QPoint, QPointF, Qt, QVariantAnimation, Signal
from PySide6.QtGui import (
    QAction,
    QContextMenuEvent,
    QHelpEvent,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QNativeGestureEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QToolTip, QWidget

from gkviewer.drawing.diagram.collapse import group_in
from gkviewer.drawing.diagram.heatmap import Heatmap
from gkviewer.drawing.scene import Box, Fold, Key, Scene, Side, Stub
from gkviewer.drawing.subject import Subject
from gkviewer.drawing.type_text import short_type
from gkviewer.gui.canvas.camera import Camera
from gkviewer.gui.canvas.framing import (
    Pin,
    frame_afresh,
    nudge_to_change,
    pin_of,
    pins_in_view,
    show_some_change,
    show_toggled,
)
from gkviewer.gui.canvas.minimap import Minimap
from gkviewer.gui.canvas.paint_cache import PaintCache
from gkviewer.gui.canvas.panes import Pane, arrange, paint_pane
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.scenes import SceneModel
from gkviewer.gui.model.search import SearchModel
from gkviewer.ir.types import TensorType
from gkviewer.render.painter import ScenePainter
from gkviewer.render.shapes import BoxStyle
from gkviewer.render.theme import Theme, font
from gkviewer.support.text import one_line

_ANIMATION_MS = 320
_CLICK_SLACK = 4
_MARK_REACH = 22
_ROOM_FOR_MINIMAP = 300
_ZOOM_PER_NOTCH = 1.18
_ADDING_KEYS = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier


class Canvas(QWidget):
    """Paints the current scene, and turns the mouse into panning, zooming, selecting and opening folds.

    When one scene follows another, it pins a box that both have to its place on the screen, so that the picture does
    not jump.
    """

    menu_wanted = Signal(QPoint)
    """For the selection, at this place on the screen."""
    fold_toggled = Signal(Fold)
    stub_followed = Signal(Box)

    def __init__(self, document: Document, scenes: SceneModel, search: SearchModel, theme: Theme) -> None:
        super().__init__()
        self.theme = theme
        self.camera = Camera()
        self.scene_painter: ScenePainter | None = None
        self.minimap = Minimap(self)
        self.placeholder = ""
        self.keys: dict[str, QAction] = {}
        self.heatmap: Heatmap | None = None
        self._wanted_sides: tuple[Side, ...] = (Side.BOTH,)
        self.panes = arrange(None, self.sides, self.size())
        self._paint_caches = PaintCache(), PaintCache()
        self._document = document
        self._scenes = scenes
        self._search = search
        self.hits: dict[Key, int] = {}
        """For each box with nodes that were found: how many."""
        self.pending_pin: Pin | None = None
        """The box that is to keep its place on the screen when the next scene comes."""
        self._setting: Hashable = None
        self._subject: Subject | None = None
        self._toggled_by_click = False
        self._hovered: Key | None = None
        self._pressed_at: QPointF | None = None
        self._dragged_to: QPointF | None = None
        self._is_auto_framed = True
        """Whether the camera is still where the scene put it, so that a resize may frame it anew."""
        self._animation = QVariantAnimation(self, startValue=0.0, endValue=1.0, duration=_ANIMATION_MS)
        self._animation.setEasingCurve(QEasingCurve.Type.InOutCubic)
        self._animation.valueChanged.connect(lambda _: self.update())
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setAccessibleName("Graph")
        self.setMinimumSize(320, 160)
        self.minimap.moved_to.connect(self.look_at)
        scenes.ready.connect(self._show_scene)
        scenes.overdue.connect(self._drop_scene)
        document.selection_changed.connect(self._show_selection)
        search.changed.connect(self._light_hits)

    @property
    def sides(self) -> tuple[Side, ...]:
        """One for each pane. A picture with no change has only one side."""
        return self._wanted_sides if self.scene_painter and self.scene_painter.scene.shows_change else (Side.BOTH,)

    def set_sides(self, sides: tuple[Side, ...]) -> None:
        panes = len(self.sides)
        self._wanted_sides = sides
        if len(self.sides) != panes:
            self._frame()
        self._camera_moved(by_user=False)

    def set_theme(self, theme: Theme) -> None:
        self.theme = theme
        self._camera_moved(by_user=False)

    @property
    def _main_pane(self) -> Pane:
        """The pane that the camera frames. The other has the same scale."""
        return max(self.panes, key=lambda pane: pane.extent.width())

    def _transform(self, pane: Pane) -> QTransform:
        return self.camera.transform(pane.rect).translate(-pane.shift.x(), -pane.shift.y())

    def position_of(self, key: Key, pane: int = 0) -> QPointF | None:
        """The centre of a box, in this widget."""
        rect = self.scene_painter.places.get(key) if self.scene_painter else None
        return self._transform(self.panes[pane]).map(rect.center()) if rect else None

    def fit(self) -> None:
        self.camera.fit(self._main_pane.extent, self._main_pane.rect)
        self._camera_moved()

    def zoom(self, factor: float, at: QPointF | None = None) -> None:
        rect = (self._pane_at(at) if at else self._main_pane).rect
        self.camera.zoom(factor, at or rect.center(), rect)
        self._camera_moved()

    def look_at(self, centre: QPointF) -> None:
        self.camera.centre = centre
        self._camera_moved()

    def bring_into_view(self, node: int | None) -> None:
        if self.scene_painter and (box := self.scene_painter.box_of(node)):
            pane = next((pane for pane in self.panes if pane.side.includes(box.side)), self._main_pane)
            self.camera.show(self.scene_painter.places[box.key].translated(-pane.shift), pane.rect)
            self._camera_moved()

    def pins(self) -> list[Pin]:
        """A pin for each box in view, the selection first."""
        first = self._key_of(self._document.selected)
        return pins_in_view(self.camera, self.scene_painter, self._main_pane, first) if self.scene_painter else []

    def pin(self, fold: Fold) -> None:
        """Keeps the fold's corner where it is, while it opens or closes."""
        if self.scene_painter and fold in self.scene_painter.places:
            self.pending_pin = pin_of(fold, self.camera, self.scene_painter)

    def _key_of(self, node: int | None) -> Key | None:
        """The key of the box that shows the node."""
        if node is None or self.scene_painter is None:
            return None
        box = self.scene_painter.box_of(node)
        return box.key if box else None

    def _drop_scene(self) -> None:
        self.pending_pin = self.pending_pin or next(iter(self.pins()), None)
        self.scene_painter = None
        self.hits = {}
        self._camera_moved(by_user=False)

    def _show_scene(self) -> None:
        scenes = self._scenes
        assert scenes.scene
        had_scene = self.scene_painter is not None
        is_same_place = scenes.setting == self._setting
        is_new_subject = scenes.subject is not self._subject

        # The pins are taken from the old scene, before the new one replaces it.
        pending = self.pending_pin
        pins = self.pins() if is_same_place else []
        if pending and (had_scene or is_same_place):
            pins.insert(0, pending)
        scene_painter = self._take_scene(scenes.scene)
        pin = next((pin for pin in pins if pin.key in scene_painter.places), None)
        is_held_as_asked = had_scene and pin is not None and pin is pending

        if pin is None:
            self._frame()
        else:
            pin.hold(self.camera, scene_painter)
            if is_held_as_asked and not is_new_subject:
                show_toggled(self.camera, scene_painter, pin.key, self._main_pane)
            elif is_new_subject and not is_held_as_asked:
                self._move_to_change(scene_painter)
            self._camera_moved(by_user=False)

        if not is_held_as_asked:
            self.bring_into_view(scenes.view.around)
        if is_new_subject or pin is None:
            self._uncover_change(scene_painter)
        if is_new_subject:
            self._animation.stop()
            if scenes.scene.shows_change and self.isVisible():
                self._animation.start()

    def _take_scene(self, scene: Scene) -> ScenePainter:
        # A folder's stub is not shown, so the next picture has nothing to follow on from.
        self._setting = None if self._document.waits_for_dumps else self._scenes.setting
        self._subject = self._scenes.subject
        self.pending_pin = None
        self._hovered = None
        self.scene_painter = ScenePainter(scene)
        self.hits = self._search.hits_in(scene)
        self.panes = arrange(self.scene_painter, self.sides, self.size())
        return self.scene_painter

    def _move_to_change(self, scene_painter: ScenePainter) -> None:
        keeps_zoom = not self._is_auto_framed
        if not nudge_to_change(self.camera, scene_painter, self._main_pane, self._scenes.is_whole, keeps_zoom):
            self._frame()
        show_some_change(self.camera, scene_painter, self._main_pane)

    def _uncover_change(self, scene_painter: ScenePainter) -> None:
        """Lifts the change clear of the minimap, where there is room above."""
        interest = self._transform(self.panes[-1]).mapRect(scene_painter.region_of_interest())
        overlap = interest.bottom() - self.minimap.y()
        if self.minimap.isVisible() and interest.intersects(self.minimap.geometry()) and overlap < interest.top():
            self.camera.pan(QPointF(0, -overlap))
            self._camera_moved(by_user=False)

    def _light_hits(self) -> None:
        self.hits = self._search.hits_in(self.scene_painter.scene) if self.scene_painter else {}
        self._camera_moved(by_user=False)

    def _show_selection(self) -> None:
        if self._scenes.is_current:  # otherwise a new scene is on its way
            self.update()

    def finish_animation(self) -> None:
        self._animation.stop()
        self.update()

    def hold_animation(self, progress: float) -> None:
        """Stops the animation part of the way, for a frame of a GIF."""
        self.finish_animation()
        if progress < 1:
            self._animation.start()
            self._animation.pause()
            self._animation.setCurrentTime(round(progress * _ANIMATION_MS))

    def _frame(self) -> None:
        self.panes = arrange(self.scene_painter, self.sides, self.size())
        if self.scene_painter:
            frame_afresh(self.camera, self.scene_painter, self._main_pane)
        self._is_auto_framed = True
        self._camera_moved(by_user=False)

    def _camera_moved(self, by_user: bool = True) -> None:
        if by_user:
            self._is_auto_framed = False
        self.panes = arrange(self.scene_painter, self.sides, self.size())
        view = self.camera.visible(self._main_pane.rect)
        all_in_view = view.contains(self._main_pane.extent.adjusted(12, 12, -12, -12))
        self.minimap.follow(
            None if all_in_view or self.height() < _ROOM_FOR_MINIMAP else self.scene_painter,
            view,
            self.theme,
            self.hits.keys(),
        )
        self.update()

    def _pane_at(self, point: QPointF) -> Pane:
        return self.panes[0 if point.x() < self.panes[0].rect.right() else -1]

    def _box_at(self, point: QPointF) -> Box | None:
        return self.scene_painter.box_at(*self._locate(point)) if self.scene_painter else None

    def _locate(self, point: QPointF) -> tuple[QPointF, Side]:
        """A point of this widget as a point of the scene, with the side that its pane shows."""
        pane = self._pane_at(point)
        return self._transform(pane).inverted()[0].map(point), pane.side

    def paintEvent(self, event: QPaintEvent) -> None:
        theme = self.theme
        with QPainter(self) as painter:
            if self.scene_painter is None or self._document.waits_for_dumps:
                painter.fillRect(self.rect(), theme["canvas"])
                painter.setPen(theme["muted"])
                painter.setFont(font(15))
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self.placeholder)
                return
            running = self._animation.state() != QVariantAnimation.State.Stopped
            progress = self._animation.currentValue() if running else 1.0
            selected, partner = map(self._key_of, (self._document.selected, self._document.partner))
            for pane, paint_cache in zip(self.panes, self._paint_caches, strict=False):
                style = BoxStyle(theme, pane.side, selected, self._hovered, progress, partner, self.heatmap, self.hits)
                paint_pane(painter, pane, self.scene_painter, style, self._transform(pane), paint_cache)

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._is_auto_framed:
            self._frame()
        self._camera_moved(by_user=False)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if action := self.keys.get(QKeySequence(event.key()).toString()):
            action.trigger()
        else:
            event.ignore()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = event.position()
        self._dragged_to = None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        at = event.position()
        if self._pressed_at is None:
            box = self._box_at(at)
            hovered = box.key if box else self._fold_titled_at(at)
            self.setCursor(Qt.CursorShape.OpenHandCursor if hovered is None else Qt.CursorShape.PointingHandCursor)
            if self._hovered != hovered:
                self._hovered = hovered
                self.update()
        elif self._dragged_to is not None or (at - self._pressed_at).manhattanLength() > _CLICK_SLACK:
            self.setCursor(Qt.CursorShape.ClosedHandCursor)
            self.camera.pan(at - (self._pressed_at if self._dragged_to is None else self._dragged_to))
            self._dragged_to = at
            self._camera_moved()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        clicked = self._dragged_to is None and event.button() == Qt.MouseButton.LeftButton
        self._pressed_at = self._dragged_to = None
        self.setCursor(Qt.CursorShape.OpenHandCursor)
        if not (clicked and self.scene_painter and self._scenes.is_current):
            return
        place = self._locate(event.position())
        box = self.scene_painter.box_at(*place)
        fold = self._fold_titled_at(event.position()) if box is None else None
        if box and isinstance(box.key, Fold):
            is_on_mark = place[0].x() < self.scene_painter.places[box.key].left() + _MARK_REACH
            if is_on_mark or box.node is None:  # a click elsewhere on a closed kernel selects it
                fold = box.key
        self._toggled_by_click = fold is not None or (box is not None and isinstance(box.key, Stub))
        if fold:
            self.fold_toggled.emit(fold)
        elif box and isinstance(box.key, Stub):
            self.stub_followed.emit(box)
        elif box and box.node is not None and event.modifiers() & _ADDING_KEYS:
            self._document.select_also(box.node)
        else:
            self._document.select(box.node if box else self.scene_painter.kernel_member_at(*place))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Opens a closed fold, unless the first click has changed the picture already."""
        self._pressed_at = None
        self._dragged_to = event.position()
        box = self._box_at(event.position())
        if box and isinstance(box.key, Fold) and not self._toggled_by_click:
            self.fold_toggled.emit(box.key)

    def _fold_titled_at(self, point: QPointF) -> Fold | None:
        frame = self.scene_painter.frame_titled_at(*self._locate(point)) if self.scene_painter else None
        return frame.fold if frame else None

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        document = self._document
        self._pressed_at = None  # the menu takes the button's release
        if event.reason() == QContextMenuEvent.Reason.Mouse:
            box = self._box_at(QPointF(event.pos())) if self._scenes.is_current else None
            if box is None or box.node is None:
                return
            if document.partner is None or box.node not in (document.selected, document.partner):
                document.select(box.node)
            elif box.node == document.partner:
                document.select(box.node, partner=document.selected)
        if document.selected is not None:
            self.menu_wanted.emit(event.globalPos())

    def wheelEvent(self, event: QWheelEvent) -> None:
        # A trackpad scrolls in phases and zooms by pinching; a wheel has only its notches.
        is_trackpad = event.phase() != Qt.ScrollPhase.NoScrollPhase
        if is_trackpad and not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.camera.pan(QPointF(event.pixelDelta()))
            self._camera_moved()
        else:
            self.zoom(_ZOOM_PER_NOTCH ** (event.angleDelta().y() / 120), event.position())

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self.zoom(1 + event.value(), event.position())
            return True
        if isinstance(event, QHelpEvent) and self.scene_painter:
            point = QPointF(event.pos())
            box = self._box_at(point)
            lines = self._tooltip_lines(box) if box else []
            if not lines and self._fold_titled_at(point):
                lines = ["Click to close"]
            text = "<br>".join(html.escape(one_line(line, 100)) for line in lines if line)
            QToolTip.showText(event.globalPos(), text and f"<p style='white-space:pre'>{text}</p>", self)
            return True
        return super().event(event)

    def _tooltip_lines(self, box: Box) -> list[str]:
        group_tree = self._document.trace_index.group_tree
        node = self._document.node(box.node)
        hint = "Click to follow this edge; Back returns" if isinstance(box.key, Stub) else ""
        if (number := group_in(box.key)) is not None:
            return [
                " › ".join(group_tree.groups[n].title for n in group_tree.groups[number].path[1:]),
                hint or "Click to open",
            ]
        if isinstance(box.key, Fold):
            return [str(box.key.name), "Double-click to open"]
        if node is None:
            return []
        type_ = str(node.type) if isinstance(node.type, TensorType) else short_type(node.type)
        return [node.shown_name, node.scope, type_, hint]
