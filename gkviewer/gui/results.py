"""The results panel: the verdict in one line, then the outputs, the timing and each kernel's source."""

import html

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QSplitter,
    QStackedWidget,
    QTabBar,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from gkviewer.analysis.agreement import Verdict
from gkviewer.analysis.compare import Comparison
from gkviewer.analysis.narrowing import Narrowed
from gkviewer.gui.plots import TimingPlots
from gkviewer.gui.source_view import SourceView
from gkviewer.gui.theme import Theme, font
from gkviewer.gui.widgets import ACROSS, DOWN, ElidedLabel, button, fit_columns, label, push_button, stack, table
from gkviewer.runtime.listing import KernelListing
from gkviewer.wording import byte_size, count, error_text, one_line, sentence

_VERDICTS = {
    Verdict.IDENTICAL: ("✓ identical", "good", "added"),
    Verdict.ROUNDING: ("≈ rounding", "good", "added"),
    Verdict.DIFFERENT: ("✗ different", "bad", "removed"),
}
_LISTING = Qt.ItemDataRole.UserRole


class Results(QWidget):
    kernel_chosen = Signal(int, int)
    """A step, and a node of the kernel at that step."""
    step_chosen = Signal(int)

    def __init__(self, theme: Theme) -> None:
        super().__init__()
        self.verdict, self.summary, self.notes = label(style="pill"), ElidedLabel("strong"), ElidedLabel("muted")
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
        self.narrowed = table("Values in fp16", Narrowed.HEADERS)
        self.findings, self.blamed = ElidedLabel("problem"), push_button("")
        self.plots = TimingPlots()
        self.kernels = table("Kernels", ["Kernel", "Moves", "Schedule"])
        self.source = SourceView("cuda", theme)
        self.tabs = QTabBar(expanding=False)
        self._close = QAction("Hide the results", self)
        self._listings: list[tuple[int, KernelListing]] = []
        self._blamed_step = 0
        kernel_page = QSplitter(handleWidth=1, childrenCollapsible=False)
        kernel_page.addWidget(self.kernels)
        kernel_page.addWidget(self.source)
        kernel_page.setSizes([600, 700])
        pages = QStackedWidget()
        for page, title in (
            (self.outputs, "Outputs"),
            (self.plots, "Timing"),
            (kernel_page, "Kernels"),
            (self.narrowed, "fp16"),
        ):
            pages.addWidget(page)
            self.tabs.addTab(title)
        words = stack(DOWN, [self.summary, self.findings, self.notes])
        header = stack(
            ACROSS,
            [self.verdict, words, self.blamed, self.tabs, button(self._close)],
            "caption",
            (16, 5, 8, 5),
            12,
            words,
        )
        layout = QVBoxLayout(self)
        layout.setSpacing(0)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(header)
        layout.addWidget(pages, 1)
        self.verdict.setFixedHeight(24)
        self.setMinimumHeight(150)
        self.tabs.currentChanged.connect(pages.setCurrentIndex)
        self.kernels.currentItemChanged.connect(self._show_source)
        self.kernels.itemActivated.connect(self._go_to_kernel)
        self.blamed.clicked.connect(lambda: self.step_chosen.emit(self._blamed_step))
        self._close.triggered.connect(self.hide)

    def show_comparison(self, comparison: Comparison, steps: tuple[int, int], theme: Theme) -> None:
        text, tone, _ = _VERDICTS[comparison.verdict]
        self.verdict.setText(text)
        self.verdict.setProperty("tone", tone)
        self.style().polish(self.verdict)
        kernels = (
            f"{comparison.before.kernels:,} → {count(comparison.after.kernels, 'kernel launch', 'kernel launches')}"
        )
        self.summary.setText(f"{comparison.speed_text}  ·  {kernels}  ·  on {comparison.device}: {comparison.hardware}")
        notes = [f"Step {steps[0]} against {steps[1]}.", *comparison.notes]
        for line, parts in ((self.findings, list(map(sentence, comparison.findings))), (self.notes, notes)):
            line.setText(one_line(" ".join(parts), 1000))
            line.setToolTip(f"<p>{html.escape(one_line(' '.join(parts), 2000))}</p>")
            line.setVisible(bool(parts))
        self._blamed_step = comparison.blame.step if comparison.blame else 0
        self.blamed.setText(f"Go to step {self._blamed_step}")
        self.blamed.setVisible(comparison.blame is not None)
        self._fill_narrowed(comparison, theme)
        self._close.setIcon(theme.icon("close"))
        self.source.set_theme(theme)
        self._fill_outputs(comparison, theme)
        self._fill_kernels(comparison, steps, theme)
        self.plots.show_comparison(comparison, theme)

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

    def _fill_kernels(self, comparison: Comparison, steps: tuple[int, int], theme: Theme) -> None:
        self.kernels.clear()
        self.source.clear()
        self._listings = []
        for title, side, step in (("After", comparison.after, steps[1]), ("Before", comparison.before, steps[0])):
            launches = count(side.kernels, "launch", "launches")
            group = QTreeWidgetItem(
                [f"{title}: {launches}", byte_size(side.bytes_moved), f"built in {side.compile_seconds:.2f} s"]
            )
            group.setFont(0, font(13, strong=True))
            group.setForeground(2, theme["muted"])
            for listing in side.listings:
                row = QTreeWidgetItem(
                    [
                        one_line(listing.title, 40) + f" × {listing.times:,}" * (listing.times > 1),
                        byte_size(listing.bytes_moved),
                        listing.summary,
                    ]
                )
                row.setData(0, _LISTING, len(self._listings))
                row.setToolTip(0, "Double-click to see it in the graph")
                row.setForeground(2, theme["muted"])
                group.addChild(row)
                self._listings.append((step, listing))
            self.kernels.addTopLevelItem(group)
        after = self.kernels.topLevelItem(0)
        assert after is not None
        after.setExpanded(True)
        fit_columns(self.kernels)
        generated = [n for n, listing in enumerate(comparison.after.listings) if "__global__" in listing.source] or [0]
        if first := after.child(generated[0]):
            self.kernels.setCurrentItem(first)

    def _listing_of(self, row: QTreeWidgetItem | None) -> tuple[int, KernelListing] | None:
        return self._listings[row.data(0, _LISTING)] if row and row.parent() else None

    def _show_source(self, row: QTreeWidgetItem | None) -> None:
        if found := self._listing_of(row):
            self.source.show_kernel(found[1].source)

    def _go_to_kernel(self, row: QTreeWidgetItem) -> None:
        if found := self._listing_of(row):
            self.kernel_chosen.emit(found[0], found[1].nodes[-1])
