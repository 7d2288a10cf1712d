"""The strips across the top: an example's story, and the warning that a guard is off."""

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QVBoxLayout, QWidget

from gkviewer.gui.document import Document
from gkviewer.gui.theme import Theme
from gkviewer.gui.widgets import ACROSS, button, label, push_button, stack
from gkviewer.wording import one_line


class Notices(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self.title, self.story, self.warning = label(style="strong"), label(wrap=True), label(wrap=True)
        self.restore = push_button("Restore the guards")
        self._document = document
        self._dismiss = QAction("Dismiss", self)
        self._story_strip = stack(
            ACROSS, [self.title, self.story, button(self._dismiss)], "story", (16, 5, 8, 5), 18, self.story
        )
        self._warning_strip = stack(ACROSS, [self.warning, self.restore], "unguarded", (16, 5, 14, 5), 8, self.warning)
        layout = QVBoxLayout(self)
        layout.setSpacing(0)
        layout.setContentsMargins(0, 0, 0, 0)
        for strip in (self._story_strip, self._warning_strip):
            layout.addWidget(strip)
            strip.hide()
        self._dismiss.triggered.connect(self._story_strip.hide)
        self.restore.clicked.connect(lambda: document.retrace(unguard=frozenset()))
        document.opened.connect(self._describe)

    def set_theme(self, theme: Theme) -> None:
        self._dismiss.setIcon(theme.icon("close"))

    def _describe(self) -> None:
        document = self._document
        example, off = document.example, sorted(document.trace.options.unguard) if document.trace else []
        self.story.setText(" ".join(example.story) if example else "")
        self.title.setText(example.title if example else "")
        self._story_strip.setVisible(example is not None)
        names = f"{one_line(', '.join(off), 200)} {'is' if len(off) == 1 else 'are'} off"
        self.warning.setText(f"Unguarded: {names}, so this trace may be wrong. Compare shows the damage.")
        self._warning_strip.setVisible(bool(off))
        self.restore.setEnabled(document.loaded is not None)
