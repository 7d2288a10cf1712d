"""The user's why-not questions about the selection, answered in a worker."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from gkviewer.gui.model.document import Document
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.workers.jobs import WhyJob
from gkviewer.workers.pool import WorkerPool

if TYPE_CHECKING:
    from gkviewer.debug.why import WhyAnswer


class WhyModel(QObject):
    """The answer to the last question."""

    answered = Signal()

    def __init__(self, document: Document, pool: WorkerPool) -> None:
        super().__init__(document)
        self.runner = JobRunner(pool.queries, self)
        self.answer: WhyAnswer | None = None
        self._document = document
        document.opened.connect(self._forget)

    def ask_about_selection(self, with_partner: bool = False) -> None:
        """Asks why the selected node was not fused, or why the selected pair is not one kernel."""
        document = self._document
        assert document.selected is not None
        job = WhyJob(document.trace_so_far, document.selected, document.partner if with_partner else None)
        self.runner.submit("Looking for the reason", job, result=self._show, error=document.failed.emit)

    def _show(self, answer: "WhyAnswer") -> None:
        """The closest reason is shown at once."""
        self.answer = answer
        if answer.reasons:
            self._document.show_decline(answer.reasons[0])
        self.answered.emit()

    def _forget(self) -> None:
        self.runner.forget()
        self.answer = None
        self.answered.emit()
