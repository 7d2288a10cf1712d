"""The error value by value, as a worker measured it, with the value that is chosen and the tint that it gives."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from PySide6.QtCore import QObject, Signal

from gkviewer.drawing.diagram.heatmap import Heatmap, heatmap_by_layer
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.gui.model.runs import RunModel
from gkviewer.workers.jobs import LayersJob
from gkviewer.workers.pool import WorkerPool

if TYPE_CHECKING:
    from gkviewer.debug.layers.result import Layers

Tint: TypeAlias = Literal["error", "own_error"] | None
_LEGENDS = {"error": "error built up", "own_error": "each node's own error"}


class LayersModel(QObject):
    """Has `layers` run in a worker, and keeps what it found."""

    changed = Signal()
    heatmap_changed = Signal()

    def __init__(self, document: Document, runs: RunModel, pool: WorkerPool) -> None:
        super().__init__(document)
        self.runner = JobRunner(pool.device, self)
        self.found: Layers | None = None
        self.tint: Tint = "own_error"
        self.heatmap: Heatmap | None = None
        self._document = document
        self._runs = runs
        self._is_in_view = False
        self._indices: dict[int, int] = {}
        document.opened.connect(self._reset)
        document.restored.connect(self._restore)

    def measure(self, as_compared: bool = False, max_error: float | None = None) -> None:
        """Starts on the first and last steps or, `as_compared`, on the last comparison's steps and inputs."""
        before, after = self._runs.steps if as_compared else (None, None)
        config = self._runs.ran_with if as_compared else self._runs.config
        self._start(LayersJob(self._document.trace_so_far, before, after, config, max_error, self._runs.host))

    def measure_again(self, max_error: float) -> None:
        """The same two steps, held to another bound."""
        if self.found:
            runs = self._runs
            self._start(LayersJob(self._document.trace_so_far, *self.found.span, runs.config, max_error, runs.host))

    def index_of(self, node: int | None) -> int | None:
        """The position of the value that a node of either graph computes."""
        return None if node is None else self._indices.get(node)

    def set_tint(self, tint: Tint) -> None:
        self.tint = tint
        self._paint()

    def set_in_view(self, is_in_view: bool) -> None:
        """The graph is tinted only while the panel that explains the tint is open."""
        self._is_in_view = is_in_view
        self._paint()

    def _start(self, job: LayersJob) -> None:
        runner = self.runner
        runner.submit("Starting", job, report=runner.set_status, result=self._take, error=self._document.failed.emit)

    def _reset(self) -> None:
        self.runner.cancel()
        self._take(None)

    def _restore(self) -> None:
        saved = self._document.saved
        self._take(saved.layers if saved else None)

    def _take(self, found: "Layers | None") -> None:
        self.found = found
        values = enumerate(found.values if found else ())
        self._indices = {id: index for index, value in values for id in (value.node, value.other_node)}
        self._paint()
        self.changed.emit()

    def _paint(self) -> None:
        was_tinted = self.heatmap is not None
        self.heatmap = None
        if self.found and self.tint and self._is_in_view:
            values = {id: self.found.values[index] for id, index in self._indices.items()}
            errors = {id: getattr(value, self.tint) for id, value in values.items() if value.is_plotted}
            groups = self._document.trace_index.group_tree
            self.heatmap = heatmap_by_layer(errors, self.found.max_error, _LEGENDS[self.tint], groups)
        if was_tinted or self.heatmap:
            self.heatmap_changed.emit()
