"""A Worker as the window sees it: answers arrive on the UI thread, and only for the newest request."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from gkviewer.workers.worker import Job, Outcome, Worker, internal_error

Handler = Callable[[Any], None]
_PATIENCE_MS = 300
"""How long an outdated job may run on. Most end sooner than a new process would start."""


class JobRunner(QObject):
    status_changed = Signal()
    _answered = Signal(object, str, object)

    def __init__(self, worker: Worker, parent: QObject) -> None:
        super().__init__(parent)
        self.status = ""
        """What it is busy with. Empty when idle."""
        self._worker = worker
        self._job: Job | None = None
        self._handlers: dict[str, Handler | None] = {}
        self._patience = QTimer(self, singleShot=True, interval=_PATIENCE_MS)
        self._patience.timeout.connect(lambda: worker.interrupt(sparing=self._job))
        self._answered.connect(self._deliver)

    def ask(
        self,
        status: str,
        function: str,
        *arguments: Any,
        result: Handler,
        error: Handler,
        report: Handler | None = None,
        digest: Callable[[Any], Any] = lambda event: event,
    ) -> None:
        """`digest` gets each report first, off the UI thread, and what it returns goes to `report`."""
        self._job = Job(function, arguments, partial(self._listen, digest))
        self._handlers = {"result": result, "error": error, "report": report}
        self._worker.submit(self._job)
        self._patience.start()
        self.say(status)

    def say(self, status: str) -> None:
        self.status = status
        self.status_changed.emit()

    def forget(self) -> None:
        """Drops the request, and kills its job only if that goes on for long."""
        self._job = None
        self._handlers = {}
        self._patience.start()
        self.say("")

    def cancel(self) -> None:
        self._worker.cancel()
        self._job = None
        self._handlers = {}
        self.say("")

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    def _listen(self, digest: Callable[[Any], Any], job: Job, outcome: Outcome, value: Any) -> None:
        try:
            value = digest(value) if outcome == "report" and job is self._job else value
        except Exception as error:
            outcome = "error"
            value = internal_error(error)
            self._worker.interrupt()
        self._answered.emit(job, outcome, [value])  # in a list, since Qt would turn a tuple or dict into its own

    def _deliver(self, job: Job, outcome: str, value: list[Any]) -> None:
        if job is not self._job:
            return
        handler = self._handlers[outcome]
        if outcome != "report":
            self._job = None
            self._handlers = {}
            self.status = ""
        if handler:
            handler(value[0])
        self.status_changed.emit()
