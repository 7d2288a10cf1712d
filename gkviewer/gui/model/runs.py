"""The document's runs, made in a worker process: its comparison, its bisection, and checks of single steps."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal

from gkviewer.gui.model.document import Document
from gkviewer.gui.model.job_runner import Handler, JobRunner
from gkviewer.ops.collectives import with_ranks
from gkviewer.support.errors import GkError
from gkviewer.workers.pool import JOBS, WorkerPool
from gkviewer.workspace.open import Source, has_own_steps
from gkviewer.workspace.sources import SourceFiles

if TYPE_CHECKING:
    from gkviewer.comparison.by_pass import PassTime
    from gkviewer.comparison.result import Comparison
    from gkviewer.debug.bisect import Bisection
    from gkviewer.debug.step_check import StepCheck
    from gkviewer.runtime.config import Tolerance

MAX_SEED = 2**31 - 1


class RunModel(QObject):
    compared = Signal()
    passes_timed = Signal()
    bisected = Signal()
    checked = Signal()
    reproduced = Signal(object)
    settings_changed = Signal()

    def __init__(self, document: Document, pool: WorkerPool) -> None:
        super().__init__(document)
        self.runner = JobRunner(pool.runner, self)
        self.check_runner = JobRunner(pool.checker, self)
        self.device = "auto"
        self.inputs: Path | None = None
        self.given: frozenset[str] = frozenset()
        """The inputs that the file has."""
        self.inputs_problem = ""
        self.seed = 0
        self.comparison: Comparison | None = None
        self.steps = 0, 0
        """The two steps that `comparison` is of."""
        self.ran_with: tuple[Path | None, int] = self.inputs, self.seed
        """The inputs and the seed of `comparison`."""
        self.bisection: Bisection | None = None
        self._bisected_with: tuple[Path | None, int, Tolerance | None] = *self.ran_with, None
        self.checks: dict[int, StepCheck] = {}
        """By step."""
        self._document = document
        self._runner = pool.runner
        self._file: Source | None = None
        document.opened.connect(self._reset)
        document.restored.connect(self._restore)
        self.settings_changed.connect(lambda: self.checks.clear())

    @property
    def by_pass(self) -> "Sequence[PassTime]":
        return self.comparison.by_pass if self.comparison else ()

    def set_inputs(self, path: Path | None) -> None:
        """Checks the file against the graph, and binds the sizes that it gives."""
        document = self._document
        self.inputs = path
        self.given = frozenset()
        self.inputs_problem = ""
        self.check_runner.forget()
        self.settings_changed.emit()
        if path is None or document.trace is None:
            return

        def fits(answer: tuple[list[str], dict[str, int], list[str]]) -> None:
            given, sizes, warnings = answer
            self.given = frozenset(given)
            self.inputs_problem = "; ".join(warnings)
            dims = {**document.options.dims, **sizes}
            self.settings_changed.emit()
            if dims != document.options.dims:
                document.retrace(dims=dims)

        def misfits(message: str) -> None:
            self.inputs_problem = message
            self.settings_changed.emit()

        graph = with_ranks(document.loaded or document.trace.graph, document.options.ranks)
        self.check_runner.ask("Checking the inputs", f"{JOBS}:check_inputs", graph, path, result=fits, error=misfits)

    def set_seed(self, seed: int) -> None:
        self.seed = seed
        self.settings_changed.emit()

    def set_device(self, name: str) -> None:
        self.device = name
        self.settings_changed.emit()

    def _reset(self) -> None:
        file = self._document.source
        if self._file != file:  # inputs from the command line are for the first file
            self.set_inputs(None if self._file else self.inputs)
        self._file = file
        self.runner.cancel()
        self.comparison = None
        self.steps = (0, 0)
        self.bisection = None
        self.checks = {}
        self.compared.emit()
        self.bisected.emit()

    def adopt(self, comparison: "Comparison | None", steps: tuple[int, int]) -> None:
        """Shows results that were had elsewhere."""
        self.comparison, self.steps, self.ran_with = comparison, steps, (self.inputs, self.seed)
        self.compared.emit()

    def _restore(self) -> None:
        saved = self._document.saved
        assert saved
        if saved.comparison and (ran := saved.comparison.conditions) and ran.seed <= MAX_SEED:
            self.set_seed(ran.seed)
        self.adopt(saved.comparison, saved.steps)
        self.bisection = saved.bisection
        self.bisected.emit()

    @property
    def are_results_saved_ones(self) -> bool:
        saved = self._document.saved
        return saved is not None and saved.comparison is not None and self.comparison is saved.comparison

    def compare(self, before: int | None = None, after: int | None = None) -> None:
        """None stands for the first step that can run, or the last."""
        values = self.inputs, self.seed

        def finished(answer: "tuple[tuple[int, int], Comparison]") -> None:
            self.steps, self.comparison = answer
            ran = self.comparison.conditions
            self.ran_with = (values[0], ran.seed) if ran else values  # another set may have shown the difference
            self.compared.emit()

        self._ask("compare", finished, (before, after), self.device, *values)

    def bisect(self, as_compared: bool = False) -> None:
        steps, values = (self.steps, self.ran_with) if as_compared else ((None, None), (self.inputs, self.seed))
        ran = self.comparison.conditions if self.comparison and self.are_results_saved_ones else None
        if ran and ran.given:
            if self.inputs is None:
                self._document.failed.emit(
                    "The saved results are of inputs that were not saved. Choose their .npz under Inputs first."
                )
                return
            values = self.inputs, self.seed
        tolerance = ran.tolerance if ran else None

        def finished(found: "Bisection") -> None:
            self.bisection = found
            self._bisected_with = (*values, tolerance)
            if found.shown_at is not None:
                self._document.show_fault(found.shown_at, found.node)
            self.bisected.emit()

        self._ask("bisect", finished, steps, self.device, *values, tolerance)

    def save_reproducer(self, sources: SourceFiles, path: Path) -> None:
        from gkviewer.export.reproducer import check_name

        source = self._document.source
        try:
            check_name(path, sources, with_after=source is not None and has_own_steps(source))
        except GkError as error:
            self._document.failed.emit(str(error))
            return
        self._ask("reproduce", self.reproduced.emit, self.bisection, path, *self._bisected_with, sources)

    def check(self) -> None:
        def finished(check: "StepCheck") -> None:
            self.checks[check.step] = check
            self.checked.emit()

        self._ask("check", finished, self._document.position, self.device, self.inputs, self.seed)

    def time_passes(self) -> None:
        """Adds to the comparison what each pass bought."""
        comparison = self.comparison
        if self.are_results_saved_ones:  # this machine's times would not add up to those
            return
        if comparison is None or comparison.by_pass or comparison.after.timing is None or self.runner.status:
            return

        def finished(times: "list[PassTime]") -> None:
            self.comparison = comparison.with_passes(times)
            self.passes_timed.emit()

        self._ask("by_pass", finished, self.steps, comparison.device, *self.ran_with)

    def _ask(self, job: str, finished: Handler, *arguments: Any) -> None:
        def failed(message: str) -> None:
            self._runner.retire()  # a GPU fault spoils its process for good
            self._document.failed.emit(message)

        trace = self._document.for_workers
        self.runner.ask(
            "Starting", f"{JOBS}:{job}", trace, *arguments, report=self.runner.say, result=finished, error=failed
        )
