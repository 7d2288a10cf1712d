"""The window's worker processes. This module is light, so that they can start while Qt is still loading."""

from collections.abc import Callable

from gkviewer.workers.worker import Worker
from gkviewer.workspace.open import Source

JOBS = "gkviewer.workers.jobs"
TRACING_JOBS = "gkviewer.workers.jobs_trace"
LAYOUT_JOBS = "gkviewer.workers.jobs_layout"
SELFTEST_JOB = "gkviewer.selftest.running:run_selftest"


class WorkerPool:
    def __init__(self) -> None:
        self.openers = (Worker([TRACING_JOBS]), Worker([TRACING_JOBS]))
        """Two, so that the open graph keeps tracing until the next is known to be good."""
        self.layout = Worker([LAYOUT_JOBS])
        self.sketcher = Worker([LAYOUT_JOBS])
        """Lays rules out, without holding up the step's own picture."""
        self.runner = Worker([JOBS])
        self.lister = Worker([JOBS])
        self.checker = Worker([JOBS])
        self.explainer = Worker([JOBS])
        self.weigher = Worker([JOBS])
        """Reads the values of large weights."""
        self.exporter = Worker()
        """Writes files. It is not stopped when another graph is opened."""
        self.tinter = Worker([JOBS])
        """Works out every node's error, apart from the runner, whose kernels it must not disturb."""
        self.sampler = Worker([JOBS])
        """The same, for the selected node's values."""
        self.selftester = Worker()

    def start_for_first_picture(self, source: Source, options: Callable[[], object] | None = None) -> None:
        """`options` is called once the first process is on its way, since it has much to import."""
        self.openers[0].start()
        if options:
            self.openers[0].prestart(f"{TRACING_JOBS}:trace", source, options())
        self.layout.start()

    @property
    def _analysts(self) -> tuple[Worker, ...]:
        return self.runner, self.lister, self.explainer, self.weigher, self.tinter, self.sampler

    def forget_graph(self) -> None:
        """Ends the processes that keep a copy of a trace, or are still at work on it."""
        for worker in self._analysts:
            worker.cancel()
            worker.retire()

    @property
    def workers(self) -> tuple[Worker, ...]:
        return *self.openers, self.layout, self.sketcher, self.checker, self.exporter, self.selftester, *self._analysts

    def close(self) -> None:
        for worker in self.workers:
            worker.cancel()
        for worker in self.workers:
            worker.close()
