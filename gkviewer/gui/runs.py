"""The document's comparison and kernel listings, made in worker processes."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from gkviewer.documents.crew import JOBS, Crew
from gkviewer.gui.document import Document
from gkviewer.gui.lane import Lane

if TYPE_CHECKING:
    from gkviewer.analysis.compare import Comparison
    from gkviewer.runtime.listing import KernelListing


class Runs(QObject):
    compared = Signal()
    listed = Signal()
    settings_changed = Signal()

    def __init__(self, document: Document, crew: Crew) -> None:
        super().__init__(document)
        self.lane = Lane(crew.runner, self)
        self.listing_lane = Lane(crew.lister, self)
        self.device = "auto"
        self.inputs: Path | None = None
        self.seed = 0
        self.comparison: Comparison | None = None
        self.steps = 0, 0
        """The two steps that `comparison` is of."""
        self.listings: list[KernelListing] | str | None = None
        """The present step's kernels, or why it has none. None until they are asked for and have come."""
        self._document = document
        self._file: Path | None = None
        document.opened.connect(self._reset)
        document.moved.connect(self._drop_listings)

    def set_inputs(self, path: Path | None) -> None:
        self.inputs = path
        self.settings_changed.emit()

    def set_device(self, name: str) -> None:
        self.device = name
        self.settings_changed.emit()

    def _reset(self) -> None:
        file = self._document.graph.path
        if self._file not in (None, file):
            self.set_inputs(None)
        self._file = file
        self.lane.cancel()
        self.comparison = None
        self.compared.emit()

    def compare(self, before: int, after: int) -> None:
        trace = self._document.trace
        if trace is None:
            return

        def finished(comparison: "Comparison") -> None:
            self.comparison, self.steps = comparison, (before, after)
            self.compared.emit()

        # Steps travel as edits of the loaded graph, which the worker applies, so the window does not wait.
        edits = [step.edit for step in trace.steps[:after]]
        self.lane.ask(
            "Starting",
            f"{JOBS}:compare",
            *(trace.graph, edits, before, self.device, self.inputs, self.seed),
            report=self.lane.say,
            result=finished,
            error=self._document.failed.emit,
        )

    def _drop_listings(self) -> None:
        self.listings = None
        self.listing_lane.forget()

    def list_kernels(self) -> None:
        trace = self._document.trace
        if trace is None or self.listings is not None or self.listing_lane.status:
            return

        def finished(listings: "list[KernelListing] | str") -> None:
            self.listings = listings
            self.listed.emit()

        edits = [step.edit for step in trace.steps[: self._document.position]]
        self.listing_lane.ask(
            "Generating kernels", f"{JOBS}:kernels", trace.graph, edits, result=finished, error=finished
        )
