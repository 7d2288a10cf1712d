"""The picture of the document's present step: laid out off the UI thread, cached, and a few steps ahead."""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from gkviewer.drawing.diagram.diagram import closes_kernels, diagram_of, is_grouped, shows_whole
from gkviewer.drawing.diagram.view import View
from gkviewer.drawing.hierarchy.group_tree import ROOT
from gkviewer.drawing.layout.request import Geometry, LayoutRequest
from gkviewer.drawing.layout.shared_layout import SharedLayout
from gkviewer.drawing.layout.step_window import is_too_sparse, step_window
from gkviewer.drawing.scene import Diagram, Scene
from gkviewer.drawing.subject import Subject
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.workers.jobs import LayoutJob
from gkviewer.workers.pool import WorkerPool

_KEPT_GEOMETRIES = 256
_KEPT_LAYOUTS = 32
_STEPS_AHEAD = 3
_IDLE_MS = 10
_OVERDUE_MS = 300


class _KeptLayout(NamedTuple):
    """A layout, with the view and the steps that it was made for."""

    layout: SharedLayout
    view: View
    steps: set[int]


class SceneModel(QObject):
    """Keeps `scene` in step with the document and the view.

    It makes the step's diagram, finds a SharedLayout with room for it, and has a worker run Graphviz unless that
    geometry is cached. While idle, it does the same for the next few steps.
    """

    ready = Signal()
    outdated = Signal()
    overdue = Signal()
    """The picture is of an earlier step, and its successor is slow or has been cancelled."""

    def __init__(self, document: Document, pool: WorkerPool) -> None:
        super().__init__(document)
        self.runner = JobRunner(pool.layout, self)
        self.view = View()
        self.scene: Scene | None = None
        self.subject = Subject("", "")
        """What `scene` shows."""
        self.is_current = False
        self._document = document
        self._group_tree = document.trace_index.group_tree
        self._geometries: OrderedDict[LayoutRequest, Geometry] = OrderedDict()
        self._layouts: list[_KeptLayout] = []
        """The last used comes first."""
        self._awaited: LayoutRequest | None = None
        self._step_diagram = lru_cache(2 * _STEPS_AHEAD)(self._new_step_diagram)
        self._direction = 1
        self._looked_ahead = 0
        # A dragged slider moves many times for each picture that can be drawn.
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._request)
        self._ahead = QTimer(self, singleShot=True, interval=_IDLE_MS)
        self._ahead.timeout.connect(self._prefetch)
        self._overdue = QTimer(self, singleShot=True, interval=_OVERDUE_MS)
        self._overdue.timeout.connect(self.overdue)
        document.opened.connect(self._restart)
        document.grew.connect(self._recount)
        document.moved.connect(self._moved)

    @property
    def is_whole(self) -> bool:
        return shows_whole(self._document.subject, self.view)

    @property
    def is_grouped(self) -> bool:
        return self.is_whole and is_grouped(self._document.trace_index, self.view)

    @property
    def closes_kernels(self) -> bool:
        return closes_kernels(self._document.subject, self.view)

    @property
    def setting(self) -> Hashable:
        """Two pictures with the same setting are of the same place, so a camera can go from one to the other."""
        whole = self.is_whole and (self.is_grouped, self.view.within)
        return self._document.graph.path, whole, self.view.cone, self.view.kernels_closed

    def set_view(self, **changes: Any) -> None:
        self.view = replace(self.view, **changes)
        self.is_current = False
        self._ahead.stop()
        self._overdue.start()
        self.outdated.emit()
        if self.is_whole:
            self._soon.start()
        else:  # a step's part is cheap to choose, and its layout then runs while the panels are filled
            self._soon.stop()
            self._request()

    def _restart(self) -> None:
        """Resets the view for a new trace. If that is of the same file, the groups that it has too stay open."""
        view = self.view
        group_tree = self._document.trace_index.group_tree
        earlier = self._group_tree
        self.view = View(view.whole, view.ordering, kernels_closed=view.kernels_closed)
        self._group_tree = group_tree
        if self._document.is_same_file:
            kept = [number for number in (view.within, *(view.opened or ())) if group_tree.shares(earlier, number)]
            opened = view.opened and tuple(number for number in view.opened if number in kept)
            within = view.within if view.within in kept else ROOT
            self.view = replace(self.view, grouped=view.grouped, opened=opened, within=within)
        self._layouts.clear()
        self._step_diagram.cache_clear()

    def _moved(self) -> None:
        document = self._document
        cone = self.view.cone
        self._direction = -1 if document.position == self.subject.step - 1 else 1
        self.set_view(around=None, cone=cone if cone and cone.node in document.graph else None)

    def _recount(self) -> None:
        """Redraws the closed groups when more steps have come, since each shows how many rewrites it has."""
        self._step_diagram.cache_clear()
        if self.is_current and self.is_grouped:
            self.is_current = False
            self._soon.start()

    def _new_step_diagram(self, number: int, view: View) -> Diagram:
        trace_index = self._document.trace_index
        return diagram_of(trace_index, Subject.of_step(trace_index.history, number), view)

    def _request(self) -> None:
        document = self._document
        if document.trace is None:
            return
        if document.subject.culprit is not None or document.whole_pass:
            diagram = diagram_of(document.trace_index, document.subject, self.view)
        else:
            diagram = self._step_diagram(document.position, self.view)
        layout = self._layout_for(document.subject, self.view, diagram)
        if layout.layout_request not in self._geometries:
            self._lay_out(layout.layout_request, "Laying out")
            return
        if self.runner.status:
            self.runner.forget()
        self._geometries.move_to_end(layout.layout_request)
        entry = next(entry for entry in self._layouts if entry.layout is layout)
        self._layouts.remove(entry)
        self._layouts.insert(0, entry)
        self.scene = layout.scene_of(diagram, self._geometries[layout.layout_request])
        self.subject = document.subject
        self.is_current = True
        self._looked_ahead = 0
        self._overdue.stop()
        self.ready.emit()
        self._ahead.start()

    def _layout_for(self, subject: Subject, view: View, diagram: Diagram) -> SharedLayout:
        """A kept layout that suits the diagram, or else a new one for it and the steps that the user is heading for."""
        is_one_step = subject.since == max(subject.step - 1, 0)
        for kept in self._layouts:
            if kept.view != view:
                continue
            was_made_for_it = is_one_step and subject.step in kept.steps
            if (was_made_for_it or not is_too_sparse(len(diagram.boxes), kept.layout.size)) and kept.layout.covers(
                diagram
            ):
                return kept.layout

        if self._direction > 0:
            onward = range(subject.step + 1, self._document.last + 1)
        else:
            onward = range(subject.step - 1, 0, -1)
        diagrams = step_window(self._document.trace_index, subject, view, diagram, onward)
        layout = SharedLayout(list(diagrams.values()))
        self._layouts.insert(1, _KeptLayout(layout, view, set(diagrams)))
        del self._layouts[_KEPT_LAYOUTS:]
        return layout

    def _lay_out(self, layout_request: LayoutRequest, status: str) -> None:
        if self._awaited == layout_request and self.runner.is_busy:
            self.runner.set_status(status)
            return
        self._awaited = layout_request
        self.runner.submit(
            status, LayoutJob(layout_request), result=partial(self._keep, layout_request), error=self._fail
        )

    def _keep(self, layout_request: LayoutRequest, geometry: Geometry) -> None:
        self._geometries[layout_request] = geometry
        if len(self._geometries) > _KEPT_GEOMETRIES:
            self._geometries.popitem(last=False)
        if self.is_current:
            self._ahead.start()
        else:
            self._request()

    def _fail(self, message: str) -> None:
        """A failure ahead is reported if the user comes to that step."""
        if not self.is_current:
            self._document.failed.emit(message)

    def _prefetch(self) -> None:
        """Lays out the next step ahead. It takes one at a time, so that keys are handled in between."""
        document = self._document
        view = replace(self.view, around=None)
        self._looked_ahead += 1
        number = document.position + self._looked_ahead * self._direction
        if self._looked_ahead > _STEPS_AHEAD or not 0 < number <= document.last or document.whole_pass or view.cone:
            return
        layout = self._layout_for(
            Subject.of_step(document.trace_index.history, number), view, self._step_diagram(number, view)
        )
        if layout.layout_request in self._geometries:
            self._ahead.start()
        else:
            self._lay_out(layout.layout_request, "")
