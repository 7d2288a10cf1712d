"""The right-hand panel: the step, the selected node, and that node's kernel."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, QTimer, QUrl, Signal
from PySide6.QtGui import QImage, QResizeEvent, QTextDocument
from PySide6.QtWidgets import QTabWidget, QTextBrowser

from gkviewer.analysis.tensor_stats import TensorStats
from gkviewer.drawing.scene import Side
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.models import Models
from gkviewer.gui.panels.inspector import node_page
from gkviewer.gui.panels.inspector.kernel_page import KernelPage
from gkviewer.gui.panels.inspector.operator_docs import OperatorDocs
from gkviewer.gui.panels.inspector.rule_pictures import RulePictures
from gkviewer.gui.panels.inspector.run_pages import check_section, run_sections
from gkviewer.gui.panels.inspector.step_pages import answer_page, step_page
from gkviewer.gui.panels.inspector.value_page import TensorValues, histogram_image, value_sections
from gkviewer.gui.widgets.markup import style_sheet
from gkviewer.ir.tensor import Tensor
from gkviewer.render.theme import Theme
from gkviewer.trace.rule_info import PatternPreview
from gkviewer.workers.pool import WorkerPool

_GATHER_MS = 250


class Inspector(QTabWidget):
    """Tabs for the step, the selected node, its kernel and a why-not answer. Only the one in view is rewritten."""

    node_chosen = Signal(int)
    link_followed = Signal(object, object)
    """A node and a step, either of which may be None."""

    def __init__(self, models: Models, pool: WorkerPool) -> None:
        super().__init__()
        document = models.document
        kernels = models.kernels
        self.step = self._browser()
        self.node = self._browser()
        self.why = self._browser()
        self.kernel = KernelPage(document, kernels, models.themes.theme)
        self.pictures = RulePictures(pool, self)
        self.values = TensorValues(pool, self)
        self.docs = OperatorDocs(pool, self)
        self._document = document
        self._node_errors = models.node_errors
        self._runs = models.runs
        self._why = models.why
        self._theme = models.themes.theme
        self._selected: int | None = None
        for page, title in ((self.step, "Step"), (self.node, "Node"), (self.kernel, "Kernel"), (self.why, "Why")):
            self.addTab(page, title)
            page.setAccessibleName(title)
        self.setAccessibleName("Inspector")
        self.setTabVisible(self.indexOf(self.why), False)
        self.setDocumentMode(True)
        self.setObjectName("panel")
        self.tabBar().setExpanding(False)
        self.currentChanged.connect(lambda _: self._refresh())
        document.selection_changed.connect(self._selection_changed)
        # Passes may come many at once, and one refresh serves them all.
        self._soon = QTimer(self, singleShot=True, interval=_GATHER_MS)
        self._soon.timeout.connect(self._refresh_in_place)
        document.grew.connect(self._refresh_soon)
        document.completed.connect(self._soon.stop)
        document.completed.connect(self._refresh_in_place)
        document.restored.connect(self._refresh_in_place)
        kernels.changed.connect(self._kernels_changed)
        self.kernel.source.node_chosen.connect(self.node_chosen)
        self.pictures.ready.connect(self._refresh)
        self.docs.ready.connect(self._values_arrived)
        self.values.ready.connect(self._refresh)
        self._node_errors.values_arrived.connect(self._values_arrived)
        models.runs.checked.connect(self._show_check)
        models.why.answered.connect(self._show_answer)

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
        answer = self._why.answer
        if link.scheme() == "reason" and answer:
            self._document.show_decline(answer.reasons[int(link.path())])
            self.setCurrentWidget(self.why)
        elif link.scheme() == "part":
            self.node.scrollToAnchor(link.path())
        elif link.scheme() == "step":
            step, _, node = link.path().partition("/")
            self.link_followed.emit(int(node) if node else None, int(step))
        else:
            self.link_followed.emit(int(link.path()), None)

    def _show_answer(self) -> None:
        answered = self._why.answer is not None
        if answered or self.currentWidget() is self.why:
            self.setTabVisible(self.indexOf(self.why), True)
            self.setCurrentWidget(self.why if answered else self.step)
        self.setTabVisible(self.indexOf(self.why), answered)
        self._refresh()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self._refresh()  # a rule's pictures are as wide as the page

    @property
    def _page_width(self) -> int:
        margins = 2 * round(self.step.document().documentMargin())
        return max(self.width() - margins - self.step.verticalScrollBar().sizeHint().width() - 2, 100)

    def _embedded(self, browser: QTextBrowser, name: str, image: QImage) -> str:
        browser.document().addResource(QTextDocument.ResourceType.ImageResource, QUrl(f"picture:{name}"), image)
        size = image.deviceIndependentSize()
        return f"<img src='picture:{name}' width='{size.width():.0f}' height='{size.height():.0f}'>"

    def _picture(self, preview: PatternPreview, side: Side) -> str:
        image = self.pictures.image(preview, side, self._page_width, self.devicePixelRatioF(), self._theme)
        return "" if image is None else self._embedded(self.step, side, image)

    def _histogram(self, values: TensorStats, name: str = "values") -> str:
        ends = values.least or 0, values.most
        image = histogram_image(values.histogram, ends, self._page_width, self.devicePixelRatioF(), self._theme)
        return self._embedded(self.node, name, image)

    def _values(self, tensor: Tensor) -> str:
        return value_sections(tensor, self.values.of(tensor), self._histogram)

    def _run_values(self, node: int, step: int) -> str:
        if (baseline := self._node_errors.baseline) is None:
            return ""
        return run_sections(self._node_errors.values_of(node, step), min(baseline, step), self._histogram)

    def _show_check(self) -> None:
        self.setCurrentWidget(self.step)
        self._refresh()

    def _step_page(self, document: Document) -> str:
        check = self._runs.checks.get(document.position)
        return step_page(document, self._picture, check_section(check) if check else "")

    def set_theme(self, theme: Theme) -> None:
        self._theme = theme
        for browser in (self.step, self.node, self.why):
            browser.document().setDefaultStyleSheet(style_sheet(theme))
        self.kernel.source.set_theme(theme)
        self._refresh()

    def _selection_changed(self) -> None:
        """Choosing a node shows it, and losing it goes back to the step. The kernel page stays, to browse with."""
        selected = self._document.selected
        before = self._selected
        self._selected = selected
        if selected != before and self.currentWidget() is not self.kernel:
            self.setCurrentWidget(self.step if selected is None else self.node)
        self._refresh()

    def _kernels_changed(self) -> None:
        if self.currentWidget() is self.kernel:
            self.kernel.refresh()

    def _values_arrived(self) -> None:
        if self.currentWidget() is self.node:
            self._refresh_in_place()

    def _refresh_soon(self) -> None:
        if not self._soon.isActive():
            self._soon.start()

    def _refresh_in_place(self) -> None:
        """Rewrites the page, and keeps it scrolled to where it was."""
        shown = self.currentWidget()
        if isinstance(shown, QTextBrowser):
            scrolled = shown.verticalScrollBar().value()
            self._refresh()
            shown.verticalScrollBar().setValue(scrolled)

    def _refresh(self) -> None:
        shown = self.currentWidget()
        writers: dict[object, Callable[[Document], str]] = {
            self.step: self._step_page,
            self.node: partial(node_page.node_page, values=self._values, run=self._run_values, docs=self.docs.of),
            self.why: partial(answer_page, answer=self._why.answer),
        }
        if isinstance(shown, QTextBrowser):
            shown.setHtml(writers[shown](self._document))
        else:
            self.kernel.refresh()
