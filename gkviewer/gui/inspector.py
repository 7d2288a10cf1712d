"""The right-hand panel: the step, the selected node, and that node's kernel."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, QUrl, Signal
from PySide6.QtGui import QResizeEvent, QTextDocument
from PySide6.QtWidgets import QTabWidget, QTextBrowser

from gkviewer.drawing.scene import Side
from gkviewer.gui import pages
from gkviewer.gui.document import Document
from gkviewer.gui.markup import style_sheet
from gkviewer.gui.questions import Questions
from gkviewer.gui.rule_pictures import RulePictures
from gkviewer.gui.runs import Runs
from gkviewer.gui.source_view import SourceView
from gkviewer.gui.step_pages import answer_page, step_page
from gkviewer.gui.theme import Theme
from gkviewer.gui.widgets import DOWN, label, stack
from gkviewer.ops.census import launch_of
from gkviewer.ops.dimensions import symbols_of
from gkviewer.rewrite.sketches import Sketch
from gkviewer.wording import byte_size, one_line


class Inspector(QTabWidget):
    node_chosen = Signal(int)

    def __init__(
        self, document: Document, runs: Runs, questions: Questions, pictures: RulePictures, theme: Theme
    ) -> None:
        super().__init__()
        self.step, self.node, self.why = self._browser(), self._browser(), self._browser()
        self.pictures = pictures
        self.kernel_title, self.kernel_summary = label(style="strong", wrap=True), label(style="muted", wrap=True)
        self.kernel_source = SourceView("cuda", theme, pixels=11)
        self._document = document
        self._runs = runs
        self._questions = questions
        self._theme = theme
        self._selected: int | None = None
        heading = stack(DOWN, [self.kernel_title, self.kernel_summary], margins=(14, 12, 14, 10), spacing=3)
        self.kernel = stack(DOWN, [heading, self.kernel_source], "panel", stretch=self.kernel_source)
        for page, title in ((self.step, "Step"), (self.node, "Node"), (self.kernel, "Kernel"), (self.why, "Why")):
            self.addTab(page, title)
        self.setTabVisible(self.indexOf(self.why), False)
        self.setDocumentMode(True)
        self.setObjectName("panel")
        self.tabBar().setExpanding(False)
        self.currentChanged.connect(lambda _: self._refresh())
        document.selection_changed.connect(self._selection_changed)
        document.grew.connect(self._refresh)
        runs.listed.connect(self._refresh)
        runs.compared.connect(self._refresh)
        pictures.ready.connect(self._refresh)
        questions.answered.connect(self._show_answer)

    def _browser(self) -> QTextBrowser:
        browser = QTextBrowser(openLinks=False)
        browser.document().setDocumentMargin(14)
        # A bar that comes and goes would have each long page laid out twice.
        browser.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        bar = browser.verticalScrollBar()
        bar.setEnabled(False)
        bar.rangeChanged.connect(lambda _, reach: bar.setEnabled(reach > 0))
        browser.anchorClicked.connect(self._follow)
        return browser

    def _follow(self, link: QUrl) -> None:
        if link.scheme() == "reason" and (answer := self._questions.answer):
            self._document.show_decline(answer.reasons[int(link.path())])
            self.setCurrentWidget(self.why)
        else:
            self.node_chosen.emit(int(link.path()))

    def _show_answer(self) -> None:
        answered = self._questions.answer is not None
        if answered or self.currentWidget() is self.why:
            self.setTabVisible(self.indexOf(self.why), True)
            self.setCurrentWidget(self.why if answered else self.step)
        self.setTabVisible(self.indexOf(self.why), answered)
        self._refresh()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self._refresh()  # a rule's pictures are as wide as the page

    def _picture(self, sketch: Sketch, side: Side) -> str:
        page = self.step.document()
        width = self.width() - 2 * round(page.documentMargin()) - self.step.verticalScrollBar().sizeHint().width() - 2
        if (image := self.pictures.image(sketch, side, max(width, 100), self.devicePixelRatioF(), self._theme)) is None:
            return ""
        page.addResource(QTextDocument.ResourceType.ImageResource, QUrl(f"rule:{side}"), image)
        size = image.deviceIndependentSize()
        return f"<img src='rule:{side}' width='{size.width():.0f}' height='{size.height():.0f}'>"

    def set_theme(self, theme: Theme) -> None:
        self._theme = theme
        for browser in (self.step, self.node, self.why):
            browser.document().setDefaultStyleSheet(style_sheet(theme))
        self.kernel_source.set_theme(theme)
        self._refresh()

    def _selection_changed(self) -> None:
        """Choosing a node shows it, and losing it goes back to the step. The kernel page stays, to browse with."""
        selected, before = self._document.selected, self._selected
        self._selected = selected
        if selected != before and self.currentWidget() is not self.kernel:
            self.setCurrentWidget(self.step if selected is None else self.node)
        self._refresh()

    def _refresh(self) -> None:
        shown = self.currentWidget()
        writers: dict[object, Callable[[Document], str]] = {
            self.step: partial(step_page, picture=self._picture),
            self.node: pages.node_page,
            self.why: partial(answer_page, answer=self._questions.answer),
        }
        if isinstance(shown, QTextBrowser):
            shown.setHtml(writers[shown](self._document))
        else:
            self._show_kernel(*self._kernel_texts())

    def _kernel_texts(self) -> tuple[str, str, str]:
        """The kernel of the selected node; with none selected, of what this step made."""
        document, listings = self._document, self._runs.listings
        step = document.step
        made = (
            [id for id, (old, new) in step.edit.items() if new and (not old or launch_of(old) != launch_of(new))]
            if step
            else []
        )
        wanted = {document.selected} if document.selected is not None else set(made)
        if not wanted:
            return "", "Click a node to see the CUDA kernel that computes it at this step.", ""
        if listings is None:
            self._runs.list_kernels()
            return "", "Generating…", ""
        comparison, steps = self._runs.comparison, self._runs.steps
        if isinstance(listings, str) and comparison and document.position in steps:
            listings = (comparison.before, comparison.after)[steps.index(document.position)].listings
        if isinstance(listings, str):
            return "", f"No source can be shown: {listings}.", ""
        found = [listing for listing in listings if wanted.intersection(listing.nodes)]
        if not found:
            return "", "No kernel computes this: it is a source, a view or plumbing, or this step removed it.", ""
        summary = "\n".join(f"{listing.summary}; moves {byte_size(listing.bytes_moved)}" for listing in found[:4])
        if symbols_of(document.graph):
            summary += "\nThese sizes were picked. Bind your own under Inputs."
        return one_line(found[0].title, 60), summary, "\n".join(listing.source for listing in found)

    def _show_kernel(self, title: str, summary: str, source: str) -> None:
        self.kernel_title.setText(title)
        self.kernel_title.setVisible(bool(title))
        self.kernel_summary.setText(summary)
        self.kernel_source.show_kernel(source)
