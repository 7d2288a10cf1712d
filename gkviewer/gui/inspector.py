"""The right-hand panel: the step, the selected node, and that node's kernel."""

from collections.abc import Callable

from PySide6.QtCore import Qt, QUrl, Signal
from PySide6.QtWidgets import QTabWidget, QTextBrowser

from gkviewer.gui import pages
from gkviewer.gui.document import Document
from gkviewer.gui.runs import Runs
from gkviewer.gui.source_view import SourceView
from gkviewer.gui.theme import Theme
from gkviewer.gui.widgets import DOWN, label, stack
from gkviewer.ops.dimensions import symbols_of
from gkviewer.wording import byte_size, one_line


class Inspector(QTabWidget):
    node_chosen = Signal(int)

    def __init__(self, document: Document, runs: Runs, theme: Theme) -> None:
        super().__init__()
        self.step, self.node = self._browser(), self._browser()
        self.kernel_title, self.kernel_summary = label(style="strong", wrap=True), label(style="muted", wrap=True)
        self.kernel_source = SourceView("cuda", theme, pixels=11)
        self._document = document
        self._runs = runs
        self._selected: int | None = None
        heading = stack(DOWN, [self.kernel_title, self.kernel_summary], margins=(14, 12, 14, 10), spacing=3)
        self.kernel = stack(DOWN, [heading, self.kernel_source], "panel", stretch=self.kernel_source)
        for page, title in ((self.step, "Step"), (self.node, "Node"), (self.kernel, "Kernel")):
            self.addTab(page, title)
        self.setDocumentMode(True)
        self.setObjectName("panel")
        self.tabBar().setExpanding(False)
        self.currentChanged.connect(lambda _: self._refresh())
        document.selection_changed.connect(self._selection_changed)
        document.grew.connect(self._refresh)
        runs.listed.connect(self._refresh)
        runs.compared.connect(self._refresh)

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
        self.node_chosen.emit(int(link.path()))

    def set_theme(self, theme: Theme) -> None:
        for browser in (self.step, self.node):
            browser.document().setDefaultStyleSheet(pages.style_sheet(theme))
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
        writers: dict[object, Callable[[Document], str]] = {self.step: pages.step_page, self.node: pages.node_page}
        if isinstance(shown, QTextBrowser):
            shown.setHtml(writers[shown](self._document))
        else:
            self._show_kernel(*self._kernel_texts())

    def _kernel_texts(self) -> tuple[str, str, str]:
        """The kernel of the selected node; with none selected, of what this step made."""
        document, listings = self._document, self._runs.listings
        step = document.step
        made = (
            [id for id, (old, new) in step.edit.items() if new and (not old or old.kernel != new.kernel)]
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
