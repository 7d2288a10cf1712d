"""The user's why-not questions about the selection, answered in a worker."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from gkviewer.gui.model.document import Document
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.workers.pool import JOBS, WorkerPool

if TYPE_CHECKING:
    from gkviewer.debug.why import WhyAnswer


class WhyModel(QObject):
    answered = Signal()

    def __init__(self, document: Document, pool: WorkerPool) -> None:
        super().__init__(document)
        self.runner = JobRunner(pool.explainer, self)
        self.answer: WhyAnswer | None = None
        self._document = document
        document.opened.connect(self._forget)

    def ask(self, *nodes: int | None) -> None:
        """About one node, or a pair. The closest reason is shown at once."""
        document = self._document

        def finished(answer: "WhyAnswer") -> None:
            self.answer = answer
            if answer.reasons:
                document.show_decline(answer.reasons[0])
            self.answered.emit()

        job = f"{JOBS}:why"
        self.runner.ask(
            "Looking for the reason", job, document.for_workers, nodes, result=finished, error=document.failed.emit
        )

    def _forget(self) -> None:
        self.runner.forget()
        self.answer = None
        self.answered.emit()
