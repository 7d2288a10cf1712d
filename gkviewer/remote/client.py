"""A host as a machine: each run is a request, and its answer is checked as saved work is."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

from gkviewer.comparison.by_pass import PassTime
from gkviewer.comparison.result import Comparison
from gkviewer.debug.bisect import Bisection
from gkviewer.debug.layers.result import Layers
from gkviewer.debug.step_check import StepCheck
from gkviewer.ir.types import Array
from gkviewer.remote import protocol
from gkviewer.remote.connection import Connection
from gkviewer.remote.machine import Machine, RunNotes, Span
from gkviewer.remote.packing import Parcel
from gkviewer.runtime.backend import Progress, silently
from gkviewer.runtime.calibration import save_calibration
from gkviewer.runtime.config import AUTO, RunConfig
from gkviewer.selftest.diagnosis import Diagnosis
from gkviewer.selftest.results import SelfTest, SelfTestReport, only_words
from gkviewer.support.errors import GkError
from gkviewer.workspace.gkv.layers_records import layers_of
from gkviewer.workspace.gkv.limits import Damaged
from gkviewer.workspace.gkv.results_reader import bisection_of, comparison_of, pass_time_of, require_steps
from gkviewer.workspace.workspace import StepName, Workspace

_Part = TypeVar("_Part")


class RemoteMachine(Machine):
    """Has a host run the work. The workspace takes a result only once the whole of it has arrived."""

    def __init__(self, connection: Connection) -> None:
        self.host = connection.host
        self._connection = connection

    def require_device(self, name: str) -> None:
        """The host tells, when it is sent the work."""

    def run(
        self, work: Workspace, step: StepName | None, config: RunConfig, progress: Progress
    ) -> tuple[dict[str, Array], RunNotes]:
        work.bind_sizes(config, step)
        answer, values = self._ask("run", work, (None, step), config, progress)
        with self._reading():
            return values, _present(answer.notes)

    def compare(
        self, work: Workspace, span: Span, config: RunConfig, progress: Progress, by_pass: bool = False
    ) -> Comparison:
        work.bind_sizes(config, *span)
        answer, _ = self._ask("compare", work, span, config, progress, by_pass=by_pass)
        with self._reading():
            results = _present(answer.results)
            require_steps(work.trace, *results.steps)
            work.comparison = replace(comparison_of(_present(results.comparison), work.trace), host=self.host)
        work.compared = results.steps
        return work.comparison

    def bisect(self, work: Workspace, span: Span, config: RunConfig, progress: Progress) -> Bisection:
        work.bind_sizes(config, *span)
        answer, _ = self._ask("bisect", work, span, config, progress)
        with self._reading():
            found = bisection_of(_present(_present(answer.results).bisection), work.trace)
        work.bisection = replace(found, host=self.host, hardware=answer.hardware)
        return work.bisection

    def measure_layers(
        self, work: Workspace, span: Span, config: RunConfig, progress: Progress, max_error: float | None = None
    ) -> Layers:
        work.bind_sizes(config, *span)
        bound = None if max_error is None else repr(float(max_error))
        answer, _ = self._ask("layers", work, span, config, progress, max_error=bound)
        with self._reading():
            found = layers_of(_present(_present(answer.results).layers))
            require_steps(work.trace, *found.span)
        work.layers = replace(found, host=self.host, hardware=answer.hardware)
        return work.layers

    def check(self, work: Workspace, step: StepName, config: RunConfig, progress: Progress) -> StepCheck:
        answer, _ = self._ask("check", work, (None, step), config, progress)
        with self._reading():
            checked = _present(answer.checked)
            comparison = replace(comparison_of(checked.comparison, work.trace), host=self.host)
        number = work.trace.step_number(step)
        return StepCheck(number, comparison, checked.is_alone, checked.producers, checked.is_one_of_several)

    def time_passes(
        self, work: Workspace, span: tuple[int, int], config: RunConfig, progress: Progress
    ) -> list[PassTime]:
        answer, _ = self._ask("time-passes", work, span, config, progress)
        with self._reading():
            times = [pass_time_of(*row) for row in _present(answer.pass_times)]
            require_steps(work.trace, *(row.step for row in times))
        return times

    def selftest(self, device: str, report: SelfTestReport) -> SelfTest:
        """The cost model that it fits is kept here too, since this is where estimates are shown."""
        answer, _ = self._connection.ask(protocol.Request("selftest", protocol.Settings(device)), Parcel(), report)
        with self._reading():
            outcome = _present(answer.selftest)
        if outcome.calibration:
            with suppress(GkError):
                save_calibration(outcome.calibration)
        return replace(outcome, host=self.host)

    def check_devices(self) -> list[Diagnosis]:
        request = protocol.Request("check-devices", protocol.Settings(AUTO))
        answer, _ = self._connection.ask(request, Parcel(), only_words(silently))
        with self._reading():
            return _present(answer.diagnoses)

    def _ask(
        self, task: protocol.Task, work: Workspace, span: Span, config: RunConfig, progress: Progress, **more: Any
    ) -> tuple[protocol.Answer, dict[str, Array]]:
        first, last = (None if step is None else work.trace.step_number(step) for step in span)
        progress(f"Packing for {self.host}")
        parcel = Parcel()
        settings = parcel.pack_settings(config)
        trace = parcel.pack_trace(work.trace, config.device)
        request = protocol.Request(task, settings, trace, (first, last), files=parcel.sizes, **more)
        return self._connection.ask(request, parcel, only_words(progress))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            raise GkError(f"the answer of {self.host} cannot be read: {error}") from None


def _present(part: _Part | None) -> _Part:
    if part is None:
        raise Damaged("it lacks what was asked for")
    return part
