"""Where the camera goes when one picture follows another."""

from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF

from gkviewer.drawing.scene import Key, Role, Stub
from gkviewer.gui.canvas.camera import COMFORTABLE, READABLE, Camera
from gkviewer.gui.canvas.panes import Pane
from gkviewer.render.painter import ScenePainter

_NEARLY_ALL = 1.5
"""Small print is worth it for a picture that is at most so many times as high as the pane."""


class Pin(NamedTuple):
    """A box or frame that is to keep its place on the screen."""

    key: Key
    offset: QPointF
    """From its top left corner to where the camera looks."""
    scale: float

    def hold(self, camera: Camera, scene_painter: ScenePainter) -> None:
        camera.centre = scene_painter.places[self.key].topLeft() + self.offset
        camera.scale = self.scale


def pins_in_view(camera: Camera, scene_painter: ScenePainter, pane: Pane, first: Key | None) -> list[Pin]:
    """A pin for each box in view: `first`, and then the others from the middle outwards."""
    view = camera.visible(pane.rect)
    keys = [box.key for box, rect in scene_painter.boxes if rect.intersects(view) and not isinstance(box.key, Stub)]
    keys.sort(key=lambda key: (key != first, (scene_painter.places[key].center() - camera.centre).manhattanLength()))
    return [pin_of(key, camera, scene_painter) for key in keys]


def pin_of(key: Key, camera: Camera, scene_painter: ScenePainter) -> Pin:
    return Pin(key, camera.centre - scene_painter.places[key].topLeft(), camera.scale)


def _beginning(scene_painter: ScenePainter, pane: Pane) -> QRectF:
    """The top box, with those below it as far as they can be read together."""
    region, *rest = sorted((rect for _, rect in scene_painter.boxes), key=QRectF.top) or [pane.extent]
    is_nearly_all = pane.extent.height() * READABLE < pane.rect.height() * _NEARLY_ALL
    room = pane.rect.size() / (READABLE if is_nearly_all else COMFORTABLE)
    for rect in rest:
        wider = region | rect
        if wider.width() < room.width() - 30 and wider.height() < room.height():
            region = wider
    return region


def frame_afresh(camera: Camera, scene_painter: ScenePainter, pane: Pane) -> None:
    """Places the camera for a picture that has nothing in common with the last one."""
    interest = scene_painter.region_of_interest() & pane.extent
    camera.frame(pane.extent, interest or _beginning(scene_painter, pane), pane.rect)
    show_some_change(camera, scene_painter, pane)
    for box, rect in scene_painter.boxes:
        if box.role is Role.CULPRIT:
            camera.show(rect.translated(-pane.shift), pane.rect)


def nudge_to_change(camera: Camera, scene_painter: ScenePainter, pane: Pane, is_whole: bool, keeps_zoom: bool) -> bool:
    """Moves only if the step would be missed. False if it is better framed afresh, at another zoom."""
    view = camera.visible(pane.rect)
    interest = scene_painter.region_of_interest() & pane.extent
    if not interest or (view.intersects(interest) if is_whole else view.contains(interest)):
        return True
    if is_whole or keeps_zoom or (interest.width() < view.width() and interest.height() < view.height()):
        camera.nudge(interest, pane.rect)
        return True
    return False


def show_some_change(camera: Camera, scene_painter: ScenePainter, pane: Pane) -> None:
    """Moves to the nearest change if none is in view, as when the view is on the gap between two."""
    view = camera.visible(pane.rect)
    changes = [rect for rect in scene_painter.changes if rect.intersects(pane.extent)]
    if changes and not any(map(view.intersects, changes)):
        camera.centre = min((rect.center() for rect in changes), key=lambda at: (at - camera.centre).manhattanLength())


def show_toggled(camera: Camera, scene_painter: ScenePainter, key: Key, pane: Pane) -> None:
    """Zooms out for a group that has just opened, as far as its text can still be read."""
    view = camera.visible(pane.rect)
    rect = scene_painter.places[key]
    scale_to_fit = camera.scale * 0.94 * min(view.width() / rect.width(), view.height() / rect.height())
    if all(box.key != key for box, _ in scene_painter.boxes):
        camera.scale = min(camera.scale, max(READABLE, scale_to_fit))
    elif view.contains(rect):
        return
    camera.nudge(rect, pane.rect)
