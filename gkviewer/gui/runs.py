"""The document's comparison and kernel listings, made in worker processes."""

from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from gkviewer.documents.crew import JOBS, Crew
from gkviewer.gui.document import Document
from gkviewer.gui.lane import Lane
from gkviewer.ops.collectives import with_ranks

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
        self.checking_lane = Lane(crew.checker, self)
        self.device = "auto"
        self.inputs: Path | None = None
        self.given: frozenset[str] = frozenset()
        """The inputs that the file has."""
        self.inputs_problem = ""
        self.seed = 0
        self.comparison: Comparison | None = None
        self.steps = 0, 0
        """The two steps that `comparison` is of."""
        self.listings: list[KernelListing] | str | None = None
        """The present step's kernels, or why it has none. None until they are asked for and have come."""
        self._document = document
        self._runner = crew.runner
        self._file: Path | None = None
        document.opened.connect(self._reset)
        document.moved.connect(self._drop_listings)

    def set_inputs(self, path: Path | None) -> None:
        """Checks the file against the graph, and binds the sizes that it gives."""
        document = self._document
        self.inputs, self.given, self.inputs_problem = path, frozenset(), ""
        self.checking_lane.forget()
        self.settings_changed.emit()
        if path is None or document.trace is None:
            return

        def fits(answer: tuple[list[str], dict[str, int]]) -> None:
            self.given, dims = frozenset(answer[0]), {**document.options.dims, **answer[1]}
            self.settings_changed.emit()
            if dims != document.options.dims:
                document.retrace(dims=dims)

        def misfits(message: str) -> None:
            self.inputs_problem = message
            self.settings_changed.emit()

        graph = with_ranks(document.loaded or document.trace.graph, document.options.ranks)
        self.checking_lane.ask("Checking the inputs", f"{JOBS}:check_inputs", graph, path, result=fits, error=misfits)

    def set_seed(self, seed: int) -> None:
        self.seed = seed
        self.settings_changed.emit()

    def set_device(self, name: str) -> None:
        self.device = name
        self.settings_changed.emit()

    def _reset(self) -> None:
        file = self._document.graph.path
        if self._file != file:  # inputs from the command line are for the first file
            self.set_inputs(None if self._file else self.inputs)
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

        def failed(message: str) -> None:
            self._runner.retire()  # a GPU fault spoils its process for good
            self._document.failed.emit(message)

        self.lane.ask(
            "Starting",
            f"{JOBS}:compare",
            *(trace.up_to(after), before, self.device, self.inputs, self.seed),
            report=self.lane.say,
            result=finished,
            error=failed,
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

        so_far = trace.up_to(self._document.position)
        self.listing_lane.ask("Generating kernels", f"{JOBS}:kernels", so_far, result=finished, error=finished)
