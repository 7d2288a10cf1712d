"""The open graph's symbolic sizes, and values to suggest for them."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import QObject, Signal

from gkviewer.gui.model.document import Document
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.workers.jobs import PickSizesJob
from gkviewer.workers.pool import WorkerPool


class SizesModel(QObject):
    """Asks a worker for sizes once a graph with symbols is on the screen, so that its first picture does not wait."""

    suggested = Signal()

    def __init__(self, document: Document, pool: WorkerPool) -> None:
        super().__init__(document)
        self.runner = JobRunner(pool.queries, self)
        self.suggestion: Mapping[str, int] | None = None
        """None until it has come. Empty if no sizes could be found."""
        self._document = document
        document.opened.connect(self._forget)

    @property
    def unbound(self) -> Sequence[str]:
        """The symbols that the user could bind."""
        return self._document.summary.symbols if self._document.can_bind else ()

    def _forget(self) -> None:
        self.runner.forget()
        self.suggestion = None

    def suggest(self) -> None:
        trace = self._document.trace
        if trace and self.unbound and self.suggestion is None and not self.runner.is_busy:
            job = PickSizesJob(trace.graph)
            self.runner.submit("", job, result=self._keep, error=lambda message: self._keep({}))

    def _keep(self, sizes: Mapping[str, int]) -> None:
        self.suggestion = sizes
        self.suggested.emit()

    def bind(self, sizes: Mapping[str, int]) -> None:
        self._document.bind({**self._document.options.dims, **sizes})
