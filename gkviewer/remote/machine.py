"""What any machine can be asked to run, and how this one does it."""

from typing import NamedTuple

from gkviewer.backends.registry import DEVICES, open_device, why_passed_over
from gkviewer.comparison.by_pass import PassTime, time_by_pass
from gkviewer.comparison.result import Comparison
from gkviewer.debug.bisect import Bisection
from gkviewer.debug.layers.result import Layers
from gkviewer.debug.step_check import StepCheck
from gkviewer.ir.types import Array
from gkviewer.runtime.backend import Progress
from gkviewer.runtime.config import AUTO, RunConfig
from gkviewer.selftest.diagnosis import Diagnosis, check_device
from gkviewer.selftest.results import SelfTest, SelfTestReport
from gkviewer.workspace.workspace import StepName, Workspace

Span = tuple[StepName | None, StepName | None]
"""Two steps. None stands for the first that can run, or the last."""


class RunNotes(NamedTuple):
    """Where one step ran, and on what."""

    device: str
    hardware: str
    passed_over: str
    made_up: list[str]
    warnings: list[str]


class Machine:
    """Runs work in this process. Each method does what the Workspace's of the same name does."""

    def require_device(self, name: str) -> None:
        """Refuses a device that cannot work, where that is quick to tell."""
        open_device(name)

    def run(
        self, work: Workspace, step: StepName | None, config: RunConfig, progress: Progress
    ) -> tuple[dict[str, Array], RunNotes]:
        values, device, feeds = work.run(step, config, progress)
        passed_over = why_passed_over(device) if work.with_device(config).device == AUTO else ""
        return values, RunNotes(device.name, device.hardware, passed_over, feeds.made_up, feeds.warnings)

    def compare(
        self, work: Workspace, span: Span, config: RunConfig, progress: Progress, by_pass: bool = False
    ) -> Comparison:
        return work.compare(*span, config, progress, by_pass)

    def bisect(self, work: Workspace, span: Span, config: RunConfig, progress: Progress) -> Bisection:
        return work.bisect(*span, config, progress)

    def measure_layers(
        self, work: Workspace, span: Span, config: RunConfig, progress: Progress, max_error: float | None = None
    ) -> Layers:
        return work.measure_layers(*span, config, progress, max_error)

    def check(self, work: Workspace, step: StepName, config: RunConfig, progress: Progress) -> StepCheck:
        return work.check(step, config, progress)

    def time_passes(
        self, work: Workspace, span: tuple[int, int], config: RunConfig, progress: Progress
    ) -> list[PassTime]:
        return time_by_pass(work.trace, *span, config, progress)

    def selftest(self, device: str, report: SelfTestReport) -> SelfTest:
        from gkviewer.selftest.running import run_selftest

        return run_selftest(report, device)

    def check_devices(self) -> list[Diagnosis]:
        return list(map(check_device, DEVICES))
