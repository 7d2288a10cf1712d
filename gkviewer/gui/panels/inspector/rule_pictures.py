"""The pictures of a rule's pattern and replacement, laid out off the UI thread and kept."""

from functools import partial

from PySide6.QtCore import QObject, QSizeF, Signal
from PySide6.QtGui import QImage, QPainter

from gkviewer.drawing.layout.request import Geometry
from gkviewer.drawing.layout.shared_layout import SharedLayout
from gkviewer.drawing.rule_diagram import rule_diagram
from gkviewer.drawing.scene import Diagram, Scene, Side
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.render.painter import ScenePainter
from gkviewer.render.shapes import BoxStyle
from gkviewer.render.theme import Theme
from gkviewer.trace.rule_info import PatternPreview
from gkviewer.workers.jobs import LayoutJob
from gkviewer.workers.pool import WorkerPool

_LARGEST_SCALE = 1.0


class RulePictures(QObject):
    """Gives the inspector an image of a pattern or replacement, once a worker has laid it out."""

    ready = Signal()

    def __init__(self, pool: WorkerPool, parent: QObject) -> None:
        super().__init__(parent)
        self.runner = JobRunner(pool.layout, self)
        self.awaited: Diagram | None = None
        self._scenes: dict[Diagram, Scene | None] = {}
        self._images: dict[tuple[Diagram, int, float, str], QImage] = {}

    def image(self, preview: PatternPreview, side: Side, width: int, ratio: float, theme: Theme) -> QImage | None:
        """The picture of a pattern or replacement. None until it has been laid out, which `ready` announces."""
        diagram = rule_diagram(preview, side)
        if diagram not in self._scenes and self.awaited is None:
            self.awaited = diagram
            layout = SharedLayout([diagram])
            keep = partial(self._keep, diagram, layout)
            self.runner.submit("", LayoutJob(layout.layout_request), result=keep, error=lambda message: keep(None))
        if (scene := self._scenes.get(diagram)) is None:
            return None
        key = diagram, width, ratio, theme.name
        if key not in self._images:
            self._images = {other: image for other, image in self._images.items() if other[1:] == key[1:]}
            self._images[key] = _painted(scene, width, ratio, theme)
        return self._images[key]

    def _keep(self, diagram: Diagram, layout: SharedLayout, geometry: Geometry | None) -> None:
        self._scenes[diagram] = geometry and layout.scene_of(diagram, geometry)
        self.awaited = None
        self.ready.emit()


def _painted(scene: Scene, width: int, ratio: float, theme: Theme) -> QImage:
    scene_painter = ScenePainter(scene)
    bounds = scene_painter.bounds.adjusted(4, -2, -2, 4)
    scale = min(_LARGEST_SCALE, width / bounds.width())
    image = QImage((QSizeF(width, bounds.height() * scale) * ratio).toSize(), QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(ratio)
    image.fill(theme["window"])
    with QPainter(image) as painter:
        painter.translate((width - bounds.width() * scale) / 2, 0)
        painter.scale(scale, scale)
        painter.translate(-bounds.topLeft())
        scene_painter.paint(painter, BoxStyle(theme))
    return image
