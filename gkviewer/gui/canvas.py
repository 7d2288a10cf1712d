"""The graph on screen: one or two panes that share a camera, with pan, zoom and selection."""

import html

from PySide6.QtCore import QEasingCurve, QEvent, QPoint, QPointF, QRectF, Qt, QVariantAnimation, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QHelpEvent,
    QMouseEvent,
    QNativeGestureEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QTransform,
    QWheelEvent,
)
from PySide6.QtWidgets import QToolTip, QWidget

from gkviewer.drawing.scene import Role, Side
from gkviewer.drawing.tint import Tint
from gkviewer.gui.camera import Camera
from gkviewer.gui.document import Document
from gkviewer.gui.minimap import Minimap
from gkviewer.gui.painter import Look, ScenePainter, draw_text
from gkviewer.gui.panes import Pane, arrange
from gkviewer.gui.scenes import Scenes
from gkviewer.gui.theme import Theme, font
from gkviewer.wording import one_line

_ANIMATION_MS = 320
_CLICK_SLACK = 4
_ROOM_FOR_MINIMAP = 300
_ZOOM_PER_NOTCH = 1.18
_ADDING_KEYS = Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier


class Canvas(QWidget):
    menu_wanted = Signal(QPoint)
    """For the selection, at this place on the screen."""

    def __init__(self, document: Document, scenes: Scenes, theme: Theme) -> None:
        super().__init__()
        self.theme = theme
        self.camera = Camera()
        self.drawing: ScenePainter | None = None
        self.minimap = Minimap(self)
        self.placeholder = ""
        self.tint: Tint | None = None
        self._wanted_sides: tuple[Side, ...] = (Side.BOTH,)
        self.panes = arrange(None, self.sides, self.size())
        self._document = document
        self._scenes = scenes
        self._hovered: int | None = None
        self._pressed_at: QPointF | None = None
        self._dragged_to: QPointF | None = None
        self._untouched = True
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

    @property
    def sides(self) -> tuple[Side, ...]:
        """One for each pane. A picture with no change has only one side."""
        return self._wanted_sides if self.drawing and self.drawing.scene.shows_change else (Side.BOTH,)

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
    def _lead(self) -> Pane:
        """The pane that the camera frames. The other has the same scale."""
        return max(self.panes, key=lambda pane: pane.extent.width())

    def _transform(self, pane: Pane) -> QTransform:
        return self.camera.transform(pane.rect).translate(-pane.shift.x(), -pane.shift.y())

    def position_of(self, node: int, pane: int = 0) -> QPointF | None:
        """The centre of a node's box, in this widget."""
        rect = self.drawing.rect_of(node) if self.drawing else None
        return self._transform(self.panes[pane]).map(rect.center()) if rect else None

    def fit(self) -> None:
        self.camera.fit(self._lead.extent, self._lead.rect)
        self._camera_moved()

    def zoom(self, factor: float, at: QPointF | None = None) -> None:
        rect = (self._pane_at(at) if at else self._lead).rect
        self.camera.zoom(factor, at or rect.center(), rect)
        self._camera_moved()

    def look_at(self, centre: QPointF) -> None:
        self.camera.centre = centre
        self._camera_moved()

    def bring_into_view(self, node: int | None) -> None:
        for box, rect in self.drawing.boxes if self.drawing else ():
            if box.key == node:
                pane = next((pane for pane in self.panes if pane.side.includes(box.side)), self._lead)
                self.camera.show(rect.translated(-pane.shift), pane.rect)
                self._camera_moved()

    def _drop_scene(self) -> None:
        self.drawing = None
        self._frame()

    def _show_scene(self) -> None:
        assert self._scenes.scene
        self.drawing, self._hovered = ScenePainter(self._scenes.scene), None
        self._frame()
        self.bring_into_view(self._scenes.view.around)
        self._animation.stop()
        if self.drawing.scene.shows_change and self.isVisible():
            self._animation.start()

    def _show_selection(self) -> None:
        if self._scenes.is_current:  # otherwise a new scene is on its way
            self.update()

    def finish_animation(self) -> None:
        self._animation.stop()
        self.update()

    def _frame(self) -> None:
        self.panes = arrange(self.drawing, self.sides, self.size())
        if self.drawing:
            first = min(self.drawing.boxes, key=lambda entry: (entry[1].top(), entry[0].key), default=None)
            interest = self.drawing.region_of_interest() & self._lead.extent or (
                first[1] if first else self._lead.extent
            )
            self.camera.frame(self._lead.extent, interest, self._lead.rect)
            for rect in (rect for box, rect in self.drawing.boxes if box.role is Role.CULPRIT):
                self.camera.show(rect.translated(-self._lead.shift), self._lead.rect)
        self._untouched = True
        self._camera_moved(by_user=False)

    def _camera_moved(self, by_user: bool = True) -> None:
        self._untouched &= not by_user
        self.panes = arrange(self.drawing, self.sides, self.size())
        view = self.camera.visible(self._lead.rect)
        all_in_view = view.contains(self._lead.extent.adjusted(12, 12, -12, -12))
        self.minimap.follow(
            None if all_in_view or self.height() < _ROOM_FOR_MINIMAP else self.drawing, view, self.theme
        )
        self.update()

    def _pane_at(self, point: QPointF) -> Pane:
        return self.panes[0 if point.x() < self.panes[0].rect.right() else -1]

    def _locate(self, point: QPointF) -> tuple[QPointF, Side]:
        pane = self._pane_at(point)
        return self._transform(pane).inverted()[0].map(point), pane.side

    def paintEvent(self, event: QPaintEvent) -> None:
        theme = self.theme
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), theme["canvas"])
            if self.drawing is None:
                painter.setPen(theme["muted"])
                painter.setFont(font(15))
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self.placeholder)
                return
            running = self._animation.state() == QVariantAnimation.State.Running
            progress = self._animation.currentValue() if running else 1.0
            for shown in self.panes:
                side, pane = shown.side, shown.rect
                painter.save()
                painter.setClipRect(pane)
                painter.setTransform(self._transform(shown), combine=True)
                look = Look(
                    theme, side, self._document.selected, self._hovered, progress, self._document.partner, self.tint
                )
                self.drawing.paint(painter, look, self.camera.visible(pane).translated(shown.shift))
                painter.restore()
                if side is not Side.BOTH:
                    painter.fillRect(QRectF(pane.left() - 1, 0, 1, pane.height()), theme["border"])
                    painter.fillRect(QRectF(pane.left() + 6, 6, 60, 24), theme["canvas"])
                    draw_text(
                        painter, side.title(), pane.topLeft() + QPointF(14, 23), 99, font(13, True), theme["muted"]
                    )

    def resizeEvent(self, event: QResizeEvent) -> None:
        if self._untouched:
            self._frame()
        self._camera_moved(by_user=False)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at, self._dragged_to = event.position(), None

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        at = event.position()
        if self._pressed_at is None:
            box = self.drawing.box_at(*self._locate(at)) if self.drawing else None
            self.setCursor(Qt.CursorShape.PointingHandCursor if box else Qt.CursorShape.OpenHandCursor)
            if self._hovered != (hovered := box.key if box else None):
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
        if not (clicked and self.drawing and self._scenes.is_current):
            return
        place = self._locate(event.position())
        box = self.drawing.box_at(*place)
        if box and event.modifiers() & _ADDING_KEYS:
            self._document.select_also(box.node)
            return
        self._document.select(box.node if box else self.drawing.kernel_member_at(*place))
        if box and box.key != box.node:
            self.bring_into_view(box.node)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        document, self._pressed_at = self._document, None  # the menu takes the button's release
        if event.reason() == QContextMenuEvent.Reason.Mouse:
            current = self.drawing if self._scenes.is_current else None
            if (box := current.box_at(*self._locate(QPointF(event.pos()))) if current else None) is None:
                return
            if document.partner is None or box.node not in (document.selected, document.partner):
                document.select(box.node)
            elif box.node == document.partner:
                document.select(box.node, partner=document.selected)
        if document.selected is not None:
            self.menu_wanted.emit(event.globalPos())

    def wheelEvent(self, event: QWheelEvent) -> None:
        # A trackpad scrolls in phases and zooms by pinching; a wheel has only its notches.
        if (
            event.phase() != Qt.ScrollPhase.NoScrollPhase
            and not event.modifiers() & Qt.KeyboardModifier.ControlModifier
        ):
            self.camera.pan(QPointF(event.pixelDelta()))
            self._camera_moved()
        else:
            self.zoom(_ZOOM_PER_NOTCH ** (event.angleDelta().y() / 120), event.position())

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QNativeGestureEvent) and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture:
            self.zoom(1 + event.value(), event.position())
            return True
        if isinstance(event, QHelpEvent) and self.drawing:
            box = self.drawing.box_at(*self._locate(QPointF(event.pos())))
            node = self._document.node(box.node) if box else None
            lines = [node.shown_name, node.scope, str(node.type)] if node else []
            text = "<br>".join(html.escape(one_line(line, 100)) for line in lines if line)
            QToolTip.showText(event.globalPos(), text and f"<p style='white-space:pre'>{text}</p>", self)
            return True
        return super().event(event)
