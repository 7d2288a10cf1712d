"""The kernels of the step in view: their source when it is asked for, and their times, measured or estimated."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from gkviewer.drawing.diagram.heatmap import Heatmap, heatmap_by_time
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.gui.model.runs import RunModel
from gkviewer.workers.jobs import ListKernelsJob
from gkviewer.workers.pool import WorkerPool

if TYPE_CHECKING:
    from gkviewer.runtime.listing import KernelListing

_PAUSE_MS = 400
"""Nothing is worked out for the steps that the user only passes through."""
_UNASKED_UP_TO = 4000
"""Nodes. With more, an estimate at each pause would keep a core busy."""


class KernelModel(QObject):
    """Lists the launches of the step in view, in a worker, and makes the heatmap of their times."""

    changed = Signal()

    def __init__(self, document: Document, runs: RunModel, pool: WorkerPool) -> None:
        super().__init__(document)
        self.runner = JobRunner(pool.queries, self)
        self.dialect = "cuda"
        self.shows_heatmap = False
        self.heatmap: Heatmap | None = None
        self.listings: list[KernelListing] | None = None
        """None until they have come."""
        self.problem = ""
        """Why there are none."""
        self._document = document
        self._runs = runs
        self._asked: tuple[str | None] | None = None
        """The dialect of the last request, if there has been one for this step."""
        self._pause = QTimer(self, singleShot=True, interval=_PAUSE_MS)
        self._pause.timeout.connect(self._ask_for_estimate)
        document.moved.connect(self.refresh)
        document.completed.connect(self._pause.start)
        document.completed.connect(self._announce)
        runs.compared.connect(self._announce)

    @property
    def measured(self) -> "list[KernelListing] | None":
        """The launches that the comparison ran, if it is of this step."""
        comparison = self._runs.comparison
        steps = self._runs.steps
        here = self._document.position
        if comparison is None or here not in steps:
            return None
        side = comparison.before if here == steps[0] else comparison.after
        return side.listings if side.has_kernels else None

    @property
    def as_saved(self) -> "list[KernelListing] | None":
        """The very kernels that saved results ran, which this release might write otherwise."""
        comparison = self._runs.comparison
        are_ours = comparison and comparison.before.lists_launches
        return self.measured if are_ours and self._runs.shows_saved_results else None

    @property
    def planned_for(self) -> str:
        """The device that `listings` are of. A CPU launches fewer, since its products take in what follows them."""
        return "the CPU" if self._asked == ("c",) else "a GPU"

    def _new_heatmap(self) -> Heatmap | None:
        if not self.shows_heatmap:
            return None
        measured = self.measured
        comparison = self._runs.comparison
        group_tree = self._document.trace_index.group_tree
        if comparison and measured and measured[0].time_us is not None:
            return heatmap_by_time(measured, f"measured on {comparison.place}", group_tree)
        listings = self.listings or measured
        return heatmap_by_time(listings, "GPU estimate", group_tree) if listings else None

    def toggle_heatmap(self) -> None:
        self.shows_heatmap = not self.shows_heatmap
        self._ask_for_estimate()
        self._announce()

    def choose_dialect(self, name: str) -> None:
        self.dialect = name
        self._announce()

    def with_source(self) -> "list[KernelListing] | None":
        """The listings with their source, asking for them if need be. None until they come, or with a `problem`."""
        if self._asked != (self.dialect,):
            self.listings = None
            self._ask(self.dialect, "Generating kernels")
        return self.listings

    def cancel(self) -> None:
        self._pause.stop()
        self.runner.cancel()
        if self.listings is None and not self.problem:
            self._asked = None

    def refresh(self) -> None:
        """Drops the listings, and works them out again after a pause."""
        self.listings = None
        self.problem = ""
        self._asked = None
        self.runner.forget()
        self._pause.start(0 if self.shows_heatmap else _PAUSE_MS)
        self._announce()

    @property
    def waits_to_be_asked(self) -> bool:
        return self._asked is None and not self.shows_heatmap and self._document.summary.nodes > _UNASKED_UP_TO

    def estimate(self) -> None:
        self._ask(None, "Estimating")
        self._announce()

    def _ask_for_estimate(self) -> None:
        if self._asked is None and self._document.is_complete and not self.waits_to_be_asked:
            self._ask(None, "Estimating" if self.shows_heatmap else "")

    def _ask(self, dialect: str | None, status: str) -> None:
        self._asked = (dialect,)
        job = ListKernelsJob(self._document.trace_so_far, self._document.position, dialect)
        self.runner.submit(status, job, result=self._keep, error=self._fail)

    def _keep(self, listings: "list[KernelListing]") -> None:
        self.listings = listings
        self.problem = ""
        self._announce()

    def _fail(self, message: str) -> None:
        self.listings = None
        self.problem = message
        self._announce()

    def _announce(self) -> None:
        self.heatmap = self._new_heatmap()
        self.changed.emit()
