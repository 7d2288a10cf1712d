"""The strip that gives MindSpore's message, for a graph that it could not compile."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QVBoxLayout, QWidget

from gkviewer.gui.model.document import Document
from gkviewer.gui.widgets.basic import ACROSS, DOWN, button, label, push_button, stack
from gkviewer.ops.structure import FAILURE
from gkviewer.support.text import one_line


class FailureStrip(QWidget):
    """Stays across the top at every step, with a way back to the failing node."""

    def __init__(self, document: Document) -> None:
        super().__init__()
        self.headline = label(style="strong", wrap=True)
        self.message = label(wrap=True)
        self.message.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.show_node = push_button("Show it")
        self.dismiss = QAction("Dismiss", self)
        self._document = document
        words = stack(DOWN, [self.headline, self.message], spacing=1)
        parts = [words, self.show_node, button(self.dismiss)]
        strip = stack(ACROSS, parts, "finding", margins=(16, 6, 8, 6), spacing=8, stretch=words)
        strip.setProperty("tone", "bad")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(strip)
        self.dismiss.triggered.connect(self.hide)
        self.show_node.clicked.connect(self._go_to_node)
        document.opened.connect(self._describe)
        document.completed.connect(self._describe)

    def _describe(self) -> None:
        failure = self._document.failure
        self.setVisible(failure is not None)
        if failure is None:
            return
        _, node = failure
        place = node.source.partition("\n")[0]
        headline = f"MindSpore failed at {node.shown_name}"
        self.headline.setText(one_line(f"{headline}, in {place}" if place else headline, 200))
        self.message.setText(one_line(" ".join(node.attrs[FAILURE].split()), 400))

    def _go_to_node(self) -> None:
        if failure := self._document.failure:
            step, node = failure
            self._document.show_fault(step, node.id)
