"""The strips across the top: a story, unbound sizes, a guard that is off, a failure, and Bisect's finding."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QApplication, QVBoxLayout, QWidget

from gkviewer.gui.model.document import Document
from gkviewer.gui.model.runs import RunModel
from gkviewer.gui.model.sizes import SizesModel
from gkviewer.gui.panels.failure_strip import FailureStrip
from gkviewer.gui.panels.sizes_strip import SizesStrip
from gkviewer.gui.widgets.basic import ACROSS, DOWN, button, label, push_button, stack
from gkviewer.render.theme import Theme, font
from gkviewer.support.text import one_line
from gkviewer.workspace.examples import first_example_if_at

if TYPE_CHECKING:
    from gkviewer.export.reproducer import Reproducer


class Notices(QWidget):
    """Shows each strip while it has something to say."""

    def __init__(self, document: Document, runs: RunModel, sizes: SizesModel) -> None:
        super().__init__()
        self.title = label(style="strong")
        self.story = label(wrap=True)
        self.warning = label(wrap=True)
        self.restore = push_button("Restore the guards")
        self._document = document
        self.dismiss_story = QAction("Dismiss", self)
        self._story_strip = stack(
            ACROSS,
            [self.title, self.story, button(self.dismiss_story)],
            "story",
            margins=(16, 2, 8, 2),
            spacing=18,
            stretch=self.story,
        )
        self._warning_strip = stack(
            ACROSS, [self.warning, self.restore], "unguarded", margins=(16, 5, 14, 5), spacing=8, stretch=self.warning
        )
        self.finding = label(style="strong", wrap=True)
        self.evidence = label(wrap=True)
        self.evidence.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.cure = label(wrap=True)
        self.cure.setFont(font(12, mono=True))
        self.cure.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.copy_cure = push_button("Copy the cure")
        self.show_fault = push_button("Show it")
        self.save_reproducer = push_button("Save a reproducer…")
        self._runs = runs
        self._dismiss_finding = QAction("Dismiss", self)
        words = stack(DOWN, [self.finding, self.evidence, self.cure], spacing=1)
        parts = [words, self.copy_cure, self.show_fault, self.save_reproducer, button(self._dismiss_finding)]
        self._finding_strip = stack(ACROSS, parts, "finding", margins=(16, 6, 8, 6), spacing=8, stretch=words)
        self.failure = FailureStrip(document)
        self.sizes = SizesStrip(document, sizes)
        layout = QVBoxLayout(self)
        layout.setSpacing(0)
        layout.setContentsMargins(0, 0, 0, 0)
        for strip in (self._story_strip, self.sizes, self._warning_strip, self.failure, self._finding_strip):
            layout.addWidget(strip)
            strip.hide()
        self.dismiss_story.triggered.connect(self._story_strip.hide)
        self.restore.clicked.connect(lambda: document.retrace(unguard=frozenset()))
        self._dismiss_finding.triggered.connect(self._finding_strip.hide)
        self.copy_cure.clicked.connect(self._copy_cure)
        self.show_fault.clicked.connect(self._go_to_fault)
        document.opened.connect(self._describe)
        runs.bisected.connect(self._show_finding)
        runs.reproduced.connect(self._show_reproducer)

    def set_theme(self, theme: Theme) -> None:
        for action in (self.dismiss_story, self._dismiss_finding, self.failure.dismiss, self.sizes.dismiss):
            action.setIcon(theme.icon("close"))

    def _show_finding(self) -> None:
        found = self._runs.bisection
        self._finding_strip.setVisible(found is not None)
        if found:
            self.finding.setText(one_line(found.headline, 300))
            self.evidence.setText(one_line(found.detail, 400))
            self.evidence.setVisible(bool(found.detail))
            self.show_fault.setVisible(found.shown_at is not None)
            self.save_reproducer.setVisible(found.pass_name is not None)
            self.cure.setText(f"Checked to be right with: {one_line(str(found.cure), 400)}" if found.cure else "")
            for widget in (self.cure, self.copy_cure):
                widget.setVisible(found.cure is not None)
            tone = "bad" if found.verdict == "different" else "good"
            self._finding_strip.setProperty("tone", "warn" if found.is_unproven else tone)
            self.style().polish(self._finding_strip)

    def _copy_cure(self) -> None:
        found = self._runs.bisection
        if found and found.cure:
            QApplication.clipboard().setText(str(found.cure))

    def _go_to_fault(self) -> None:
        found = self._runs.bisection
        if found and found.shown_at is not None:
            self._document.show_fault(found.shown_at, found.node)

    def _show_reproducer(self, saved: "Reproducer") -> None:
        self.evidence.setText(f"{one_line(saved.summary, 400)}\n{one_line(saved.command, 2000)}")
        self.evidence.show()
        self._finding_strip.show()

    def _describe(self) -> None:
        document = self._document
        example = document.example or first_example_if_at(document.source)
        off = sorted(document.trace.options.unguard) if document.trace else []
        self.story.setText(" ".join(example.story) if example else "")
        self.title.setText(example.title if example else "")
        self._story_strip.setVisible(example is not None)
        names = f"{one_line(', '.join(off), 200)} {'is' if len(off) == 1 else 'are'} off"
        self.warning.setText(f"Unguarded: {names}, so this trace may be wrong. Compare shows the damage.")
        self._warning_strip.setVisible(bool(off))
        self.restore.setEnabled(document.loaded is not None)
