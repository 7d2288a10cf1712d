"""The picture of the document's present step, laid out off the UI thread, cached, and one step ahead."""

from collections import OrderedDict
from dataclasses import replace
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from gkviewer.documents.crew import LAYOUT_JOBS, Crew
from gkviewer.drawing.diagram import diagram_of
from gkviewer.drawing.focus import View
from gkviewer.drawing.scene import Diagram, Scene
from gkviewer.drawing.subject import Subject
from gkviewer.gui.document import Document
from gkviewer.gui.lane import Lane

_CACHED_SCENES = 64
_IDLE_MS = 20
_OVERDUE_MS = 300
_JOB = f"{LAYOUT_JOBS}:lay_out"


class Scenes(QObject):
    ready = Signal()
    outdated = Signal()
    overdue = Signal()
    """The picture is of an earlier step, and its successor is slow or has been cancelled."""

    def __init__(self, document: Document, crew: Crew) -> None:
        super().__init__(document)
        self.lane = Lane(crew.layout, self)
        self.view = View()
        self.scene: Scene | None = None
        self.subject = Subject("", "")
        """What `scene` shows."""
        self.is_current = False
        self._document = document
        self._cache: OrderedDict[Diagram, Scene] = OrderedDict()
        # A dragged slider moves many times for each picture that can be drawn.
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._request)
        self._ahead = QTimer(self, singleShot=True, interval=_IDLE_MS)
        self._ahead.timeout.connect(self._prefetch)
        self._overdue = QTimer(self, singleShot=True, interval=_OVERDUE_MS)
        self._overdue.timeout.connect(self.overdue)
        document.moved.connect(lambda: self.set_view(around=None))

    def set_view(self, **changes: Any) -> None:
        self.view = replace(self.view, **changes)
        self.is_current = False
        self._ahead.stop()
        self.lane.forget()
        self._overdue.start()
        self.outdated.emit()
        if self.view.whole or self._document.position == 0:
            self._soon.start()
        else:  # a step's part is cheap to choose, and its layout then runs while the panels are filled
            self._soon.stop()
            self._request()

    def reveal(self, node: int) -> None:
        """Selects a node, and brings it into the picture if it is not there."""
        self._document.select(node)
        if not (self.is_current and self.scene and any(box.key == node for box, _ in self.scene.boxes)):
            self.set_view(around=node)

    def _request(self) -> None:
        if self._document.trace is None:
            return
        subject = self._document.subject
        diagram = diagram_of(self._document.graph, subject, self.view)
        if diagram in self._cache:
            self._show(subject, diagram, self._cache[diagram])
            return
        self.lane.ask(
            "Laying out",
            _JOB,
            diagram,
            result=lambda scene: self._show(subject, diagram, scene),
            error=self._document.failed.emit,
        )

    def _prefetch(self) -> None:
        document = self._document
        if document.trace is None or document.position == document.last or self.view.whole:
            return
        subject = Subject.of_step(document.trace, document.position + 1)
        document.graph.apply(subject.edit)
        diagram = diagram_of(document.graph, subject, replace(self.view, around=None))
        document.graph.apply(subject.edit, backwards=True)
        if diagram not in self._cache:
            # A failure is reported if the user comes to that step.
            self.lane.ask("", _JOB, diagram, result=partial(self._keep, diagram), error=lambda message: None)

    def _keep(self, diagram: Diagram, scene: Scene) -> None:
        self._cache[diagram] = scene
        self._cache.move_to_end(diagram)
        if len(self._cache) > _CACHED_SCENES:
            self._cache.popitem(last=False)

    def _show(self, subject: Subject, diagram: Diagram, scene: Scene) -> None:
        self._keep(diagram, scene)
        self.scene, self.subject, self.is_current = scene, subject, True
        self._overdue.stop()
        self.ready.emit()
        self._ahead.start()
