"""The window's worker processes. This module is light, so that they can start while Qt is still loading."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from gkviewer.workers.opening import OpenJob
from gkviewer.workers.worker import Worker
from gkviewer.workspace.open import Source

if TYPE_CHECKING:
    from gkviewer.trace.trace import Options

_FOR_TRACING = ("gkviewer.formats.loading", "gkviewer.analysis.summary")
_FOR_LAYOUT = ("gkviewer.drawing.layout.engine", "gkviewer.workers.jobs")


class WorkerPool:
    """A worker for each kind of job that must not wait for another kind. A process starts with its first job."""

    def __init__(self) -> None:
        self.tracing = (Worker(_FOR_TRACING), Worker(_FOR_TRACING))
        """Two, so that the open graph keeps tracing until the next is known to be good."""
        self.layout = Worker(_FOR_LAYOUT)
        self.device = Worker()
        """Runs graphs on the chosen device, one at a time, so that no timing disturbs another."""
        self.interpreter = Worker()
        """Works out nodes' values and errors, which takes as long as a run."""
        self.queries = Worker()
        """Answers what is quick: why not, kernel source, a file of inputs, a weight's values."""
        self.schemas = Worker()
        """Looks up operators' documentation, which a click should not have to wait for."""
        self.export = Worker()
        """Writes files. It is not stopped when another graph is opened."""

    @property
    def workers(self) -> tuple[Worker, ...]:
        return *self.tracing, self.layout, self.device, self.interpreter, self.queries, self.schemas, self.export

    def start_for_first_picture(self, source: Source, options: Callable[[], Options]) -> None:
        """Begins to open `source`. `options` is called once that process is on its way, since it imports much."""
        self.tracing[0].start()
        self.tracing[0].prestart(OpenJob(source, options()))
        self.layout.start()

    def forget_trace(self) -> None:
        """Ends the processes that keep a copy of a trace, or are still at work on it."""
        for worker in (self.device, self.interpreter, self.queries):
            worker.forget_trace()

    def close(self) -> None:
        for worker in self.workers:
            worker.cancel_all()
        for worker in self.workers:
            worker.close()
