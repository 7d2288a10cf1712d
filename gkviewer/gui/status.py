"""The status bar: counts, the device and inputs of the next run, and progress with Cancel."""

from collections.abc import Sequence

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QPushButton, QStatusBar

from gkviewer.gui.document import Document
from gkviewer.gui.lane import Lane
from gkviewer.gui.runs import Runs
from gkviewer.gui.widgets import ACROSS, label, stack
from gkviewer.ops.census import Census
from gkviewer.wording import count, one_line

_QUIET_MS = 150
"""Work that ends sooner shows no progress, so that stepping does not flicker."""


class Status(QStatusBar):
    def __init__(self, document: Document, runs: Runs, lanes: Sequence[Lane]) -> None:
        super().__init__(sizeGripEnabled=False)
        self.counts, self.setup, self.activity = label(), label(), label()
        self.cancel = QPushButton("Cancel")
        self.progress = stack(
            ACROSS, [self.activity, QProgressBar(maximum=0, textVisible=False), self.cancel], spacing=8
        )
        self._document = document
        self._runs = runs
        self._lanes = lanes
        self._delay = QTimer(self, singleShot=True, interval=_QUIET_MS)
        self._delay.timeout.connect(self.progress.show)
        self.addWidget(self.counts)
        self.addPermanentWidget(self.progress)
        self.addPermanentWidget(self.setup)
        self.progress.hide()
        document.moved.connect(self._describe)
        runs.settings_changed.connect(self._describe)
        runs.compared.connect(self._describe)
        for lane in lanes:
            lane.status_changed.connect(self._show_activity)

    def _describe(self) -> None:
        document, runs = self._document, self._runs
        if document.trace is None:
            return
        counts = document.trace.steps[document.position - 1] if document.position else Census(document.graph)
        self.counts.setText(f"{count(counts.nodes, 'node')}  ·  {count(counts.kernels, 'kernel')}")
        options = document.trace.options
        found = f" ({runs.comparison.device})" if runs.comparison and runs.device == "auto" else ""
        parts = [
            *([f"Guards off: {', '.join(sorted(options.unguard))}"] if options.unguard else []),
            *([count(options.ranks, "rank")] if options.ranks else []),
            *(["Fast math"] if options.fast_math else []),
            f"Inputs: {one_line(runs.inputs.name, 30) if runs.inputs else f'made up, seed {runs.seed}'}",
            f"Device: {runs.device}{found}",
        ]
        self.setup.setText("  ·  ".join(parts))

    def _show_activity(self) -> None:
        activity = next((lane.status for lane in self._lanes if lane.status), "")
        self.activity.setText(activity and f"{activity}…")
        if not activity:
            self._delay.stop()
            self.progress.hide()
        elif not self._delay.isActive():
            self._delay.start()
