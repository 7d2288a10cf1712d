"""The status bar: counts, the device and inputs of the next run, and progress with Cancel."""

import html
from collections.abc import Sequence

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QProgressBar, QPushButton, QStatusBar

from gkviewer.gui.model.document import Document
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.gui.model.kernels import KernelModel
from gkviewer.gui.model.runs import RunModel
from gkviewer.gui.widgets.basic import ACROSS, ElidedLabel, label, push_button, stack
from gkviewer.support.text import byte_size, count, device_text, duration, one_line

_QUIET_MS = 150
"""Work that ends sooner shows no progress, so that stepping does not flicker."""
_COUNTED = "What one run of this step launches, and the bytes that those kernels read and write."
_UNCALIBRATED = "On a machine with a GPU, Help › Self-test adds an estimate of its time."


def _tip(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


class Status(QStatusBar):
    """Shows the step's counts on the left, and on the right any running job and the next run's settings."""

    def __init__(self, document: Document, runs: RunModel, kernels: KernelModel, runners: Sequence[JobRunner]) -> None:
        super().__init__(sizeGripEnabled=False)
        self.counts = label()
        self.setup = ElidedLabel()
        self.activity = ElidedLabel()
        self.activity.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.estimate = ElidedLabel()
        self.ask_estimate = push_button("Count the launches")
        self.cancel = QPushButton("Cancel")
        bar = QProgressBar(maximum=0, textVisible=False)
        self.progress = stack(ACROSS, [self.activity, bar, self.cancel], spacing=8, stretch=self.activity)
        self._document = document
        self._runs = runs
        self._kernels = kernels
        self._runners = runners
        self._delay = QTimer(self, singleShot=True, interval=_QUIET_MS)
        self._delay.timeout.connect(self.progress.show)
        self.addWidget(stack(ACROSS, [self.counts, self.estimate, self.ask_estimate]))
        self.addPermanentWidget(self.progress)
        self.addPermanentWidget(self.setup)
        self.progress.hide()
        self.ask_estimate.hide()
        self.ask_estimate.setToolTip("For a graph this large it takes seconds, so it waits to be asked for")
        self.ask_estimate.clicked.connect(kernels.estimate)
        document.moved.connect(self._describe)
        kernels.changed.connect(self._show_estimate)
        runs.settings_changed.connect(self._describe)
        runs.compared.connect(self._describe)
        for runner in runners:
            runner.status_changed.connect(self._show_activity)

    def _describe(self) -> None:
        document = self._document
        runs = self._runs
        if document.trace is None:
            return
        counts = document.trace.steps[document.position - 1] if document.position else document.summary
        self.counts.setText(f"{count(counts.nodes, 'node')}  ·  {count(counts.kernels, 'kernel')}")
        options = document.trace.options
        has_chosen = runs.device == "auto" and not runs.shows_saved_results
        is_of_this_host = runs.comparison is not None and runs.comparison.host == runs.host
        found = f" ({runs.comparison.device})" if runs.comparison and has_chosen and is_of_this_host else ""
        parts = []
        if options.unguard:
            parts.append(f"Guards off: {', '.join(sorted(options.unguard))}")
        if options.ranks:
            parts.append(count(options.ranks, "rank"))
        if options.fast_math and document.loaded:
            parts.append("Fast math")
        if options.rules and document.loaded:
            parts.append(f"Rules: {one_line(', '.join(path.name for path in options.rules), 40)}")
        inputs = one_line(runs.inputs.name, 30) if runs.inputs else f"made up, seed {runs.seed}"
        parts += [f"Inputs: {inputs}", f"Device: {device_text(runs.device + found, runs.host)}"]
        self.setup.setText("  ·  ".join(parts))

    def _show_estimate(self) -> None:
        """Launches and bytes, which are counted. A time joins them once the cost model has been fitted to a card."""
        kernels = self._kernels
        listings = kernels.listings or kernels.measured
        self.ask_estimate.setVisible(kernels.waits_to_be_asked and not listings and self._document.is_complete)
        if not listings:
            self.estimate.setText("Launches: unknown" if kernels.problem else "")
            self.estimate.setToolTip(_tip(f"They cannot be counted, since {kernels.problem}."))
            return
        from gkviewer.runtime.calibration import load_calibration
        from gkviewer.runtime.listing import estimate_of

        launches = sum(listing.times for listing in listings)
        moved = sum(listing.bytes_moved * listing.times for listing in listings)
        planner = "gkviewer's plan" if self._document.options.optimizer else "Planned"
        whose = f"{planner} for {kernels.planned_for}" if kernels.listings else "As compared"
        parts = [f"{whose}: {count(launches, 'launch', 'launches')}, {byte_size(moved)} moved"]
        about = _UNCALIBRATED
        calibration = load_calibration()
        if calibration:
            about = f"Any time is the cost model's, fitted to {calibration.hardware}. Compare measures."
            if kernels.listings:  # a comparison's may be older than the fit, or from another machine
                parts.append(f"GPU estimate: {duration(estimate_of(kernels.listings))}")
        self.estimate.setText("  ·  ".join(parts))
        self.estimate.setToolTip(_tip(f"{_COUNTED} {about}"))

    def _show_activity(self) -> None:
        activity = next((runner.status for runner in self._runners if runner.status), "")
        self.activity.setText(activity and f"{activity}…")
        if not activity:
            self._delay.stop()
            self.progress.hide()
        elif not self._delay.isActive():
            self._delay.start()
