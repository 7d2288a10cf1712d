"""The step as text: removed lines, added lines, and their context."""

from dataclasses import replace

from PySide6.QtGui import QMouseEvent, QShowEvent

from gkviewer.drawing.diagram.text_diff import DiffLine, text_lines
from gkviewer.drawing.scene import Side
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.scenes import SceneModel
from gkviewer.gui.model.search import SearchModel
from gkviewer.gui.widgets.source_view import SourceView
from gkviewer.render.shapes import CHANGE_COLOURS, SIGNS
from gkviewer.render.theme import Theme


def _sign_of(line: DiffLine) -> str:
    return SIGNS.get(line.side, "•" if line.matched else " ")


class TextView(SourceView):
    """Shows the step as a diff of `.gk` text. A click on a line selects its node."""

    def __init__(self, document: Document, scenes: SceneModel, search: SearchModel, theme: Theme) -> None:
        super().__init__("python", theme)
        self._document = document
        self._scenes = scenes
        self._search = search
        self._lines: list[DiffLine] = []
        self._selected: int | None = None
        self.setAccessibleName("Graph as text")
        scenes.outdated.connect(self._refresh)
        document.selection_changed.connect(self._show_selection)
        search.changed.connect(self._highlight_lines)

    def set_theme(self, theme: Theme) -> None:
        super().set_theme(theme)
        self._highlight_lines()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._refresh()

    def _refresh(self, around: int | None = None) -> None:
        if not self.isVisible() or self._document.trace is None:
            return
        view = self._scenes.view if around is None else replace(self._scenes.view, around=around)
        self._lines = text_lines(self._document.trace_index.history, self._document.subject, view)
        self.setPlainText("\n".join(f"{_sign_of(line)} {line.text}" for line in self._lines))
        first = next((n for n, line in enumerate(self._lines) if line.matched or line.side is not Side.BOTH), 0)
        self.verticalScrollBar().setValue((self._line_of(view.around) or first) - 3)
        self._highlight_lines()

    def _show_selection(self) -> None:
        """A selection that only outlasts a step does not take the view from that step's change."""
        selected = self._document.selected
        bar = self.verticalScrollBar()
        if selected == self._selected:
            self._highlight_lines()
            return
        self._selected = selected
        if self.isVisible() and selected is not None and self._line_of(selected) is None:
            self._refresh(around=selected)
        line = self._line_of(selected)
        if line is not None and not 0 <= line - bar.value() < bar.pageStep():
            bar.setValue(line - bar.pageStep() // 3)
        self._highlight_lines()

    def _line_of(self, node: int | None) -> int | None:
        return next((n for n, line in enumerate(self._lines) if node is not None and line.node == node), None)

    def _highlight_lines(self) -> None:
        if self.isVisible():
            colours = enumerate(map(self._colour_of, self._lines))
            self.shade_lines({number: colour for number, colour in colours if colour})

    def _colour_of(self, line: DiffLine) -> str | None:
        if line.node is not None and line.node == self._document.selected:
            return "selection"
        if line.node in self._search.hits:
            return "found_tint"
        if line.side is not Side.BOTH:
            return f"{CHANGE_COLOURS[line.side]}_tint"
        return "accent_tint" if line.matched else None

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if self._lines and not self.textCursor().hasSelection():
            self._document.select(self._lines[self.textCursor().blockNumber()].node)
