"""Help › Self-test: runs the checks in a worker, and lists each as it ends."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QComboBox, QDialog, QFileDialog, QPushButton, QTreeWidgetItem, QVBoxLayout, QWidget

from gkviewer.backends.registry import DEVICES
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.gui.widgets.basic import ACROSS, label, stack, table
from gkviewer.render.theme import Theme, font
from gkviewer.runtime.config import AUTO
from gkviewer.support.errors import GkError
from gkviewer.support.files import check_target
from gkviewer.support.text import duration
from gkviewer.workers.jobs import SelfTestJob
from gkviewer.workers.worker import Worker

if TYPE_CHECKING:
    from gkviewer.selftest.results import Check, SelfTest

_NAME, _VALUES, _TIME, _SPEED = range(4)
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_ABOUT = "Every schedule, dtype and library call is checked against NumPy, and timed. It takes about a minute."


class SelfTestDialog(QDialog):
    """Shows the self-test's checks as they end, and then its outcome, which can be saved as JSON."""

    calibrated = Signal()

    def __init__(
        self, worker: Worker, theme: Theme, parent: QWidget, files_in_use: Callable[[], Iterable[Path]]
    ) -> None:
        super().__init__(parent)
        self._files_in_use = files_in_use
        self.runner = JobRunner(worker, self)
        self.theme = theme
        self.outcome: SelfTest | None = None
        self.host: str | None = None
        self.headline = label(wrap=True)
        self.details = label(style="muted", wrap=True)
        self.table = table("Checks", ["Check", "Values", "Time", "Speed"])
        self.device = QComboBox()
        self.again = QPushButton("Run again", autoDefault=False)
        self.save = QPushButton("Save as JSON…", autoDefault=False)
        self.close_button = QPushButton("Close")
        self._groups: dict[str, QTreeWidgetItem] = {}
        self._first_failure: QTreeWidgetItem | None = None
        self._arrange()
        self.device.activated.connect(lambda _: self.start(self.device.currentText()))
        self.again.clicked.connect(lambda: self.start(self.device.currentText()))
        self.save.clicked.connect(self._ask_where_to_save)
        self.close_button.clicked.connect(self.reject)
        self.finished.connect(lambda _: self.runner.cancel())

    def _arrange(self) -> None:
        self.setObjectName("panel")
        self.headline.setFont(font(15, strong=True))
        self.device.addItems([AUTO, *DEVICES])
        self.device.setAccessibleName("Device")
        self.table.setUniformRowHeights(False)
        for column, width in ((_NAME, 300), (_VALUES, 90), (_TIME, 90)):
            self.table.setColumnWidth(column, width)
        for column in (_TIME, _SPEED):
            self.table.headerItem().setTextAlignment(column, _RIGHT)
        buttons = [label("Device"), self.device, self.again, None, self.save, self.close_button]
        layout = QVBoxLayout(self)
        layout.setContentsMargins(20, 16, 20, 16)
        layout.setSpacing(10)
        for part in (self.headline, self.details, self.table, stack(ACROSS, buttons, spacing=8)):
            layout.addWidget(part)
        self.resize(720, 640)

    def start(self, device: str) -> None:
        self.outcome = None
        self._first_failure = None
        self._groups.clear()
        self.table.clear()
        self.device.setCurrentText(device)
        self.setWindowTitle(f"Self-test at {self.host}" if self.host else "Self-test")
        self._describe("Starting…", _ABOUT, "text", is_running=True)
        self.runner.submit(
            "Self-test",
            SelfTestJob(device, self.host),
            result=self._finish,
            error=self._fail,
            report=self._show_progress,
        )

    def _describe(self, headline: str, details: str, colour: str, is_running: bool = False) -> None:
        self.headline.setText(headline)
        self.headline.setStyleSheet(f"color: {self.theme[colour].name()}")
        self.details.setText(details)
        self.again.setEnabled(not is_running)
        self.save.setEnabled(self.outcome is not None)
        self.close_button.setText("Cancel" if is_running else "Close")

    def _show_progress(self, event: "str | Check") -> None:
        if isinstance(event, str):
            self.headline.setText(f"{event}…")
        else:
            self.table.scrollToItem(self._add_row(event))

    def _add_row(self, check: "Check") -> QTreeWidgetItem:
        if check.group not in self._groups:
            self._groups[check.group] = group = QTreeWidgetItem(self.table, [check.group])
            group.setFont(_NAME, font(13, strong=True))
            group.setExpanded(True)
        time = "" if check.time_us is None else duration(check.time_us)
        cells = [check.name, "✓ right" if check.ok else "✗ failed", time, check.speed_text]
        row = QTreeWidgetItem(self._groups[check.group], cells)
        row.setForeground(_VALUES, self.theme["added" if check.ok else "removed"])
        for column in (_TIME, _SPEED):
            row.setTextAlignment(column, _RIGHT)
        if check.problem:
            cause = QTreeWidgetItem(row)
            cause.setFirstColumnSpanned(True)
            self.table.setItemWidget(cause, _NAME, label(check.problem, "problem", wrap=True))
            row.setExpanded(True)
            self._first_failure = self._first_failure or row
        return row

    def _finish(self, outcome: "SelfTest") -> None:
        self.outcome = outcome
        self.runner.retire_worker()  # which gives the card's memory back
        self._describe(outcome.headline, " ".join(outcome.details), "added" if outcome.ok else "removed")
        self.table.scrollToTop()
        if self._first_failure:
            self.table.scrollToItem(self._first_failure, self.table.ScrollHint.PositionAtCenter)
        if outcome.calibration:
            self.calibrated.emit()

    def _fail(self, message: str) -> None:
        self.runner.retire_worker()
        self._describe("The self-test could not run", message, "removed")

    def _ask_where_to_save(self) -> None:
        dialog = QFileDialog(self, "Save the self-test's results", "selftest.json", "JSON (*.json)")
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix("json")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.fileSelected.connect(lambda name: self._save(Path(name)))
        dialog.open()

    def _save(self, path: Path) -> None:
        if self.outcome is None:
            return
        try:
            check_target(path, keeping=self._files_in_use())
            self.outcome.save(path)
        except GkError as error:
            self.details.setText(str(error))
        else:
            self.details.setText(" ".join([*self.outcome.details, f"Saved to {path.name}."]))
