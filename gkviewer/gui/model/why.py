"""The user's why-not questions about the selection, answered in a worker."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from gkviewer.gui.model.document import Document
from gkviewer.gui.model.job_runner import Lane
from gkviewer.workers.pool import JOBS, Crew

if TYPE_CHECKING:
    from gkviewer.debug.why import Answer


class Questions(QObject):
    answered = Signal()

    def __init__(self, document: Document, crew: Crew) -> None:
        super().__init__(document)
        self.lane = Lane(crew.explainer, self)
        self.answer: Answer | None = None
        self._document = document
        document.opened.connect(self._forget)

    def ask(self, *nodes: int | None) -> None:
        """About one node, or a pair. The closest reason is shown at once."""
        document = self._document

        def finished(answer: "Answer") -> None:
            self.answer = answer
            if answer.reasons:
                document.show_decline(answer.reasons[0])
            self.answered.emit()

        job = f"{JOBS}:why"
        self.lane.ask(
            "Looking for the reason", job, document.for_workers, nodes, result=finished, error=document.failed.emit
        )

    def _forget(self) -> None:
        self.lane.forget()
        self.answer = None
        self.answered.emit()
