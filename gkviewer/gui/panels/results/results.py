"""The results panel: the verdict in one line, then the outputs, the timing, the kernels and the passes."""

import html
from collections.abc import Callable

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QStackedWidget,
    QTabBar,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from gkviewer.comparison.fp16_transfer import Fp16Transfer
from gkviewer.comparison.result import Comparison
from gkviewer.comparison.verdict import Verdict
from gkviewer.gui.panels.results.kernel_table import KernelTable
from gkviewer.gui.panels.results.plots import TimingPlots
from gkviewer.gui.panels.results.waterfall import Waterfall
from gkviewer.gui.widgets.basic import ACROSS, DOWN, ElidedLabel, button, fit_columns, label, push_button, stack, table
from gkviewer.ir.read_only import ReadOnlyGraph
from gkviewer.render.theme import Theme, font
from gkviewer.support.text import error_text, one_line, sentence

_VERDICTS = {
    Verdict.IDENTICAL: ("✓ identical", "good", "added"),
    Verdict.ROUNDING: ("≈ rounding", "good", "added"),
    Verdict.DIFFERENT: ("✗ different", "bad", "removed"),
}
_LEAST_PAGE_HEIGHT = 52
_PLOTS_HEIGHT = 124
_BELOW_ROWS = 2


class ResultsPanel(QWidget):
    """Shows one comparison. Its `header`, with the verdict and the tabs, serves as the dock's title bar."""

    passes_wanted = Signal()
    step_chosen = Signal(int)
    bisection_wanted = Signal()
    layers_wanted = Signal()
    closed = Signal()

    def __init__(self, theme: Theme, graph_at: Callable[[int], ReadOnlyGraph]) -> None:
        super().__init__()
        self.verdict = label(style="pill")
        self.summary = ElidedLabel("strong")
        self.notes = label(style="muted", wrap=True)
        self.files = label(wrap=True)
        """Which dumps of a folder were compared."""
        self.files.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.outputs = table(
            "Outputs",
            [
                "Value",
                "Type",
                "Verdict",
                "Largest difference",
                "Error before (vs float64)",
                "Error after (vs float64)",
                "",
            ],
        )
        self.narrowed = table("Values in fp16", Fp16Transfer.HEADERS)
        self.findings = label(style="problem", wrap=True)
        self.blamed = push_button("")
        self.bisect = push_button("Bisect", "risky")
        self.bisect.setToolTip("Find the first step that differs")
        self.bisect.clicked.connect(self.bisection_wanted)
        self.layers = push_button("Layers")
        self.layers.setToolTip("Measure the error value by value, and find the nodes to keep in full precision")
        self.layers.clicked.connect(self.layers_wanted)
        self.plots = TimingPlots()
        self.kernels = KernelTable(theme, graph_at)
        self.waterfall = Waterfall()
        self.tabs = QTabBar(expanding=False)
        self._close = QAction("Hide the results", self)
        self._blamed_step = 0
        self._pages = pages = QStackedWidget()
        for page, title in (
            (self.outputs, "Outputs"),
            (self.plots, "Timing"),
            (self.kernels, "Kernels"),
            (self.waterfall, "By pass"),
            (self.narrowed, "fp16"),
        ):
            pages.addWidget(page)
            self.tabs.addTab(title)
        for line in (self.findings, self.files, self.notes):
            line.setMinimumWidth(1)  # or else a long name widens the window
        self._remarks = stack(DOWN, [self.findings, self.files, self.notes], "notes", (16, 4, 12, 2), spacing=2)
        self.header = stack(
            ACROSS,
            [self.verdict, self.summary, self.blamed, self.bisect, self.layers, self.tabs, button(self._close)],
            "caption",
            margins=(16, 0, 8, 1),
            spacing=12,
            stretch=self.summary,
        )
        layout = QVBoxLayout(self)
        layout.setSpacing(0)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._remarks)
        layout.addWidget(pages, 1)
        self.verdict.setFixedHeight(24)
        pages.setMinimumHeight(_LEAST_PAGE_HEIGHT)
        self.tabs.currentChanged.connect(pages.setCurrentIndex)
        self.tabs.tabBarClicked.connect(self._ask_for_passes)
        self.tabs.currentChanged.connect(self._ask_for_passes)
        self.waterfall.step_chosen.connect(self.step_chosen)
        self.blamed.clicked.connect(lambda: self.step_chosen.emit(self._blamed_step))
        self._close.triggered.connect(self.closed)

    def show_comparison(self, comparison: Comparison, steps: tuple[int, int], theme: Theme, origin: str = "") -> None:
        """Fills every tab. `origin` says where the results come from, if they were not run here."""
        text, tone, _ = _VERDICTS[comparison.verdict]
        if comparison.is_unproven:
            text = f"{text}, but unproven"
            tone = "warn"
        self.verdict.setText(text)
        self.verdict.setToolTip(comparison.caveat)
        self.verdict.setProperty("tone", tone)
        self.style().polish(self.verdict)
        summary = [comparison.speed_text, comparison.launches_text, f"on {comparison.place}: {comparison.hardware}"]
        self.summary.setText("  ·  ".join(filter(None, summary)))
        caveat = comparison.caveat and f"{comparison.caveat[0].upper()}{comparison.caveat[1:]}."
        files = str(comparison.dumps or "")
        self.files.setText(one_line(files, 600))
        self.files.setVisible(bool(files))
        figures = comparison.fidelity_notes
        remarks = [note for note in comparison.notes if note not in (files, *figures)]
        notes = [*filter(None, [caveat, origin]), *figures, f"Step {steps[0]} against {steps[1]}.", *remarks]
        for line, parts in ((self.findings, list(map(sentence, comparison.findings))), (self.notes, notes)):
            line.setText(one_line(" ".join(parts), 1000))
            line.setToolTip(f"<p>{html.escape(one_line(' '.join(parts), 2000))}</p>")
            line.setVisible(bool(parts))
        self._blamed_step = comparison.blame.step if comparison.blame else 0
        self.blamed.setText(f"Go to step {self._blamed_step}")
        self.blamed.setVisible(comparison.blame is not None)
        self.bisect.setVisible(comparison.verdict is Verdict.DIFFERENT)
        self.layers.setVisible(bool(comparison.fidelity or comparison.narrowed))
        self._fill_narrowed(comparison, theme)
        self._close.setIcon(theme.icon("close"))
        self._fill_outputs(comparison, theme)
        self.kernels.show_comparison(comparison, steps, theme)
        self.tabs.setTabVisible(self._pages.indexOf(self.kernels), comparison.before.has_kernels)
        self.plots.show_comparison(comparison, theme)
        self.waterfall.show_times(comparison.by_pass, theme)
        self.tabs.setTabVisible(
            self._pages.indexOf(self.waterfall),
            bool(comparison.by_pass) if origin else comparison.after.timing is not None,
        )
        self._ask_for_passes(self.tabs.currentIndex())

    def wanted_height(self, width: int, room: int) -> int | None:
        """What the open tab needs, with as many whole rows as fit in `room`. None for a tab that takes what it gets."""
        page = self._pages.currentWidget()
        above = self.header.sizeHint().height() + self._remarks.heightForWidth(width)
        if page is self.plots:
            return max(room, above + _PLOTS_HEIGHT)
        if not isinstance(page, QTreeWidget):
            return None
        besides_rows = above + page.header().sizeHint().height() + _BELOW_ROWS
        row_height = max(page.sizeHintForRow(0), 1)
        fitting = max((room - besides_rows) // row_height, 1)
        return besides_rows + min(page.topLevelItemCount(), fitting) * row_height

    def _ask_for_passes(self, tab: int) -> None:
        """Has each pass timed once its tab is opened. That takes a build for each, so it is not done before."""
        if self._pages.widget(tab) is self.waterfall:
            self.passes_wanted.emit()

    def _fill_outputs(self, comparison: Comparison, theme: Theme) -> None:
        self.outputs.clear()
        for output in sorted(comparison.outputs, key=lambda output: output.verdict is not Verdict.DIFFERENT):
            text, _, colour = _VERDICTS[output.verdict]
            figures = map(error_text, (output.difference, output.error_before, output.error_after))
            row = QTreeWidgetItem([one_line(output.name, 60), output.type, text, *figures, output.note])
            row.setForeground(2, theme[colour])
            for column in (1, 3, 4, 5):
                row.setFont(column, font(12, mono=True))
            self.outputs.addTopLevelItem(row)
        fit_columns(self.outputs)

    def _fill_narrowed(self, comparison: Comparison, theme: Theme) -> None:
        self.narrowed.clear()
        for value in comparison.narrowed:
            row = QTreeWidgetItem([one_line(cell, 60) for cell in value.cells])
            for column in range(row.columnCount()):
                row.setFont(column, font(12, mono=True) if column else font(13))
                row.setForeground(column, theme["removed" if value.fault else "text"])
            self.narrowed.addTopLevelItem(row)
        fit_columns(self.narrowed)
        self.tabs.setTabVisible(self.tabs.count() - 1, bool(comparison.narrowed))
