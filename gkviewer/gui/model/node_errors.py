"""After a comparison: each node's error at the step in view, and the values of the selected node."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from gkviewer.drawing.diagram.heatmap import Heatmap, heatmap_by_error
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.gui.model.runs import RunModel
from gkviewer.workers.jobs import NodeErrorsJob, NodeValuesJob
from gkviewer.workers.pool import WorkerPool

if TYPE_CHECKING:
    from gkviewer.debug.node_errors import NodeError, NodeValues

_PAUSE_MS = 200
"""Nothing runs for the steps that the user only passes through."""


class NodeErrorModel(QObject):
    """Runs the interpreter in a worker, for the heatmap of errors and for the selected node's values."""

    heatmap_changed = Signal()
    values_arrived = Signal()

    def __init__(self, document: Document, runs: RunModel, pool: WorkerPool) -> None:
        super().__init__(document)
        self._errors_runner = JobRunner(pool.interpreter, self)
        self._values_runner = JobRunner(pool.interpreter, self)
        self.runners = (self._errors_runner, self._values_runner)
        self.shows_heatmap = False
        self.heatmap: Heatmap | None = None
        self._document = document
        self._runs = runs
        self._values_key: tuple[int, int] | None = None
        self._values: NodeValues | str | None = None
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self._ask_for_errors)
        document.moved.connect(self._outdate_heatmap)
        runs.compared.connect(self._start_afresh)

    @property
    def baseline(self) -> int | None:
        """The step that errors are measured against. Saved results have none, since their inputs were not saved."""
        return self._runs.steps[0] if self._runs.comparison and not self._runs.shows_saved_results else None

    def toggle_heatmap(self) -> None:
        self.shows_heatmap = not self.shows_heatmap
        self._outdate_heatmap()

    def values_of(self, node: int, step: int) -> "NodeValues | str | None":
        """A node's values, or why there are none. None until they come, which `values_arrived` announces."""

        def keep(answer: "NodeValues | str") -> None:
            self._values = answer
            self.values_arrived.emit()

        if self._values_key != (node, step):
            self._values_key = (node, step)
            self._values = None
            assert self.baseline is not None
            job = NodeValuesJob(self._document.trace_so_far, self.baseline, step, self._runs.ran_with, node)
            self._values_runner.submit("Working out its values", job, result=keep, error=keep)
        elif self._values is None and not self._values_runner.is_busy:
            self._values_key = None
            return "working them out was cancelled"
        return self._values

    def cancel(self) -> None:
        self._pause.stop()
        if self.heatmap is None:
            self.shows_heatmap = False

    def _start_afresh(self) -> None:
        if self.baseline is None:
            self.shows_heatmap = False
        self._values_key = self._values = None
        self._values_runner.forget()
        self._outdate_heatmap()
        self.values_arrived.emit()

    def _outdate_heatmap(self) -> None:
        if self.heatmap or self._errors_runner.is_busy:
            self.heatmap = None
            self._errors_runner.forget()
            self.heatmap_changed.emit()
        if self.shows_heatmap:
            self._pause.start()

    def _ask_for_errors(self) -> None:
        document = self._document
        runner = self._errors_runner
        baseline = self.baseline

        def finished(errors: "dict[int, NodeError]") -> None:
            figures = {id: error.now for id, error in errors.items()}
            self.heatmap = heatmap_by_error(
                figures, min(baseline or 0, document.position), document.trace_index.group_tree
            )
            self.heatmap_changed.emit()

        if self.shows_heatmap and baseline is not None:
            job = NodeErrorsJob(document.trace_so_far, baseline, document.position, self._runs.ran_with)
            runner.submit(
                "Looking at values", job, report=runner.set_status, result=finished, error=document.failed.emit
            )
