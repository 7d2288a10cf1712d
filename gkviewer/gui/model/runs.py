"""The document's runs, made in a worker process: its comparison, its bisection, and checks of single steps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from gkviewer.gui.model.document import Document
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.ops.collectives import with_ranks
from gkviewer.runtime.config import AUTO, RunConfig
from gkviewer.support.errors import GkError
from gkviewer.workers.job import Job, Result
from gkviewer.workers.jobs import (
    BisectJob,
    CheckStepJob,
    Compared,
    CompareJob,
    MatchedInputs,
    MatchInputsJob,
    ReproducerJob,
    TimePassesJob,
)
from gkviewer.workers.pool import WorkerPool
from gkviewer.workspace.open import Source, has_own_steps
from gkviewer.workspace.sources import SourceFiles

if TYPE_CHECKING:
    from gkviewer.comparison.by_pass import PassTime
    from gkviewer.comparison.result import Comparison
    from gkviewer.debug.bisect import Bisection
    from gkviewer.debug.step_check import StepCheck

MAX_SEED = 2**31 - 1


class RunModel(QObject):
    """The settings of the next run, and the results of the last ones."""

    compared = Signal()
    passes_timed = Signal()
    bisected = Signal()
    checked = Signal()
    reproduced = Signal(object)
    settings_changed = Signal()

    def __init__(self, document: Document, pool: WorkerPool) -> None:
        super().__init__(document)
        self.runner = JobRunner(pool.device, self)
        self.inputs_runner = JobRunner(pool.queries, self)
        self.device = AUTO
        self.host: str | None = None
        """The machine that has the device, if it is not this one."""
        self.inputs: Path | None = None
        self.given: frozenset[str] = frozenset()
        """The inputs that the file has."""
        self.inputs_problem = ""
        self.seed = 0
        self.comparison: Comparison | None = None
        self.steps = 0, 0
        """The two steps that `comparison` is of."""
        self.ran_with = self.config
        """What `comparison` was run with."""
        self.bisection: Bisection | None = None
        self._bisected_with = self.config
        self.checks: dict[int, StepCheck] = {}
        """By step."""
        self._document = document
        self._file: Source | None = None
        document.opened.connect(self._reset)
        document.restored.connect(self._restore)
        self.settings_changed.connect(lambda: self.checks.clear())

    @property
    def config(self) -> RunConfig:
        """The settings of the next run."""
        return RunConfig(self.device, self.inputs, self.seed)

    @property
    def by_pass(self) -> "Sequence[PassTime]":
        return self.comparison.by_pass if self.comparison else ()

    def set_inputs(self, path: Path | None) -> None:
        """Checks the file against the graph, and binds the sizes that it gives."""
        document = self._document
        self.inputs = path
        self.given = frozenset()
        self.inputs_problem = ""
        self.inputs_runner.forget()
        self.settings_changed.emit()
        if path is None or document.trace is None:
            return

        graph = with_ranks(document.loaded or document.trace.graph, document.options.ranks)
        self.inputs_runner.submit(
            "Checking the inputs", MatchInputsJob(graph, path), result=self._accept_inputs, error=self._refuse_inputs
        )

    def _accept_inputs(self, matched: MatchedInputs) -> None:
        self.given = frozenset(matched.names)
        self.inputs_problem = "; ".join(matched.warnings)
        self.settings_changed.emit()
        dims = {**self._document.options.dims, **matched.sizes}
        if dims != self._document.options.dims:
            self._document.retrace(dims=dims)

    def _refuse_inputs(self, message: str) -> None:
        self.inputs_problem = message
        self.settings_changed.emit()

    def set_seed(self, seed: int) -> None:
        self.seed = seed
        self.settings_changed.emit()

    def set_device(self, name: str) -> None:
        """On the same machine."""
        self.choose_device(name, self.host)

    def choose_device(self, name: str, host: str | None) -> None:
        self.device = name
        self.host = host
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
        """Shows the results of a comparison that was run elsewhere."""
        self.comparison = comparison
        self.steps = steps
        self.ran_with = self.config
        self.compared.emit()

    def _restore(self) -> None:
        saved = self._document.saved
        assert saved
        ran = saved.comparison.conditions if saved.comparison else None
        if ran and ran.seed <= MAX_SEED:
            self.set_seed(ran.seed)
        self.adopt(saved.comparison, saved.compared)
        self.bisection = saved.bisection
        self.bisected.emit()

    @property
    def shows_saved_results(self) -> bool:
        saved = self._document.saved
        return saved is not None and saved.comparison is not None and self.comparison is saved.comparison

    def compare(self, before: int | None = None, after: int | None = None) -> None:
        """Starts a comparison of two steps. None stands for the first step that can run, or the last."""
        config = self.config

        def finished(answer: Compared) -> None:
            self.steps = answer.steps
            self.comparison = answer.comparison
            ran = answer.comparison.conditions
            # Another seed than the one that was asked for may have shown the difference.
            self.ran_with = replace(config, seed=ran.seed) if ran else config
            self.compared.emit()

        self._ask(CompareJob(self._document.trace_so_far, before, after, config, self.host), finished)

    def bisect(self, as_compared: bool = False) -> None:
        """Starts a bisection of all steps or, `as_compared`, of the last comparison's steps on its inputs."""
        before, after = self.steps if as_compared else (None, None)
        config = replace(self.ran_with, device=self.device) if as_compared else self.config
        saved = self.comparison.conditions if self.comparison and self.shows_saved_results else None
        if saved and saved.given and self.inputs is None:
            self._document.failed.emit(
                "The saved results are of inputs that were not saved. Choose their .npz under Inputs first."
            )
            return
        if saved:
            config = replace(self.config if saved.given else config, tolerance=saved.tolerance)

        def finished(found: "Bisection") -> None:
            self.bisection = found
            self._bisected_with = config
            if found.shown_at is not None:
                self._document.show_fault(found.shown_at, found.node)
            self.bisected.emit()

        self._ask(BisectJob(self._document.trace_so_far, before, after, config, self.host), finished)

    def save_reproducer(self, sources: SourceFiles, path: Path) -> None:
        from gkviewer.export.reproducer import check_name

        source = self._document.source
        try:
            check_name(path, sources, with_after=source is not None and has_own_steps(source))
        except GkError as error:
            self._document.failed.emit(str(error))
            return
        assert self.bisection
        config = self._bisected_with
        if isinstance(config.inputs, Path):
            sources = SourceFiles((*sources.named, config.inputs))
        job = ReproducerJob(self._document.trace_so_far, self.bisection, path, config, sources)
        self._ask(job, self.reproduced.emit)

    def check(self) -> None:
        def finished(check: "StepCheck") -> None:
            self.checks[check.step] = check
            self.checked.emit()

        self._ask(CheckStepJob(self._document.trace_so_far, self._document.position, self.config, self.host), finished)

    def time_passes(self) -> None:
        """Adds to the comparison what each pass bought."""
        comparison = self.comparison
        if self.shows_saved_results:  # this machine's times would not add up to those
            return
        if comparison is None or comparison.by_pass or comparison.after.timing is None or self.runner.status:
            return

        def finished(times: "list[PassTime]") -> None:
            self.comparison = comparison.with_passes(times)
            self.passes_timed.emit()

        before, after = self.steps
        config = replace(self.ran_with, device=comparison.device)
        self._ask(TimePassesJob(self._document.trace_so_far, before, after, config, comparison.host), finished)

    def _ask(self, job: Job[Result], finished: Callable[[Result], None]) -> None:
        self.runner.submit("Starting", job, report=self.runner.set_status, result=finished, error=self._fail)

    def _fail(self, message: str) -> None:
        self.runner.retire_worker()  # a GPU fault poisons its process for good
        self._document.failed.emit(message)
