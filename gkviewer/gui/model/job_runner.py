"""One model's use of a Worker: answers arrive on the UI thread, and only for its newest request."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from gkviewer.workers.job import Job, Result
from gkviewer.workers.worker import Outcome, Request, Worker, internal_error

_GRACE_MS = 300
"""How long an outdated job may run on. Most end sooner than a new process would start."""


class JobRunner(QObject):
    """Runs one job at a time in a worker, and calls back on the UI thread.

    A new job replaces the last, whose answer is dropped. Several runners may share a worker, which queues their jobs.
    """

    status_changed = Signal()
    _answered = Signal(object, str, object)

    def __init__(self, worker: Worker, parent: QObject) -> None:
        super().__init__(parent)
        self.status = ""
        """What it is busy with. Empty when idle."""
        self._worker = worker
        self._request: Request | None = None
        self._handlers: dict[Outcome, Callable[[Any], None] | None] = {}
        self._grace_timer = QTimer(self, singleShot=True, interval=_GRACE_MS)
        self._grace_timer.timeout.connect(lambda: worker.interrupt(self, sparing=self._request))
        self._answered.connect(self._deliver)

    def submit(
        self,
        status: str,
        job: Job[Result],
        *,
        result: Callable[[Result], None],
        error: Callable[[str], None],
        report: Callable[[Any], None] | None = None,
        preprocess: Callable[[Any], None] | None = None,
    ) -> None:
        """Takes the place of any earlier job. `preprocess` sees each report first, off the UI thread."""
        self._request = Request(job, owner=self, listener=partial(self._listen, preprocess))
        self._handlers = {"result": result, "error": error, "report": report}
        self._worker.submit(self._request)
        self._grace_timer.start()
        self.set_status(status)

    def set_status(self, status: str) -> None:
        self.status = status
        self.status_changed.emit()

    def forget(self) -> None:
        """Drops the request, and kills its job only if that goes on for long."""
        self._worker.withdraw(self)
        self._grace_timer.start()
        self._become_idle()

    def cancel(self) -> None:
        """Drops the request, and kills its job at once."""
        self._worker.withdraw(self)
        self._worker.interrupt(self)
        self._become_idle()

    def retire_worker(self) -> None:
        """Has the next job start in a fresh process."""
        self._worker.retire()

    @property
    def is_busy(self) -> bool:
        return self._request is not None

    def _become_idle(self) -> None:
        self._request = None
        self._handlers = {}
        self.set_status("")

    def _listen(self, preprocess: Callable[[Any], None] | None, request: Request, outcome: Outcome, value: Any) -> None:
        try:
            if preprocess and outcome == "report" and request is self._request:
                preprocess(value)
        except Exception as error:
            outcome = "error"
            value = internal_error(error)
            self._worker.interrupt(self)
        self._answered.emit(request, outcome, [value])  # in a list, since Qt would turn a tuple or dict into its own

    def _deliver(self, request: Request, outcome: Outcome, value: list[Any]) -> None:
        if request is not self._request:
            return
        handler = self._handlers[outcome]
        if outcome != "report":
            self._request = None
            self._handlers = {}
            self.status = ""
        if handler:
            handler(value[0])
        self.status_changed.emit()
