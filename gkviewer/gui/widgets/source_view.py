"""Read-only, highlighted source."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from PySide6.QtGui import (
    QColor,
    QPaintEvent,
    QSyntaxHighlighter,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextFormat,
)
from PySide6.QtWidgets import QPlainTextEdit, QTextEdit

from gkviewer.render.theme import Theme, font

_STYLES = {
    "Token.Comment": "comment",
    "Token.Keyword.Type": "type",
    "Token.Keyword": "keyword",
    "Token.Literal.Number": "number",
    "Token.Literal.String": "string",
}


@cache
def _lexer(language: str) -> Any:
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(language)


class _Highlighter(QSyntaxHighlighter):
    """Colours the lines that are in view, with a Pygments lexer."""

    def __init__(self, document: QTextDocument, language: str, theme: Theme) -> None:
        super().__init__(document)
        self.language = language
        self.theme = theme
        self.in_view = range(0)

    def _style_of_name(self, following: str) -> str | None:
        """By the character after it: `Add(` is a call, and in a graph's text `f32[` is a type."""
        if following == "(":
            return "call"
        return "type" if following == "[" and self.language == "python" else None

    def highlightBlock(self, text: str) -> None:
        """Lexing thousands of lines would take seconds, so each waits until it is seen."""
        if self.currentBlock().blockNumber() not in self.in_view:
            return
        for start, token, value in _lexer(self.language).get_tokens_unprocessed(text + "\n"):
            style = next((style for prefix, style in _STYLES.items() if str(token).startswith(prefix)), None)
            if style is None and value.isidentifier():
                style = self._style_of_name(following=text[start + len(value) :][:1])
            if style:
                colour = QTextCharFormat()
                colour.setForeground(QColor(self.theme.syntax[style]))
                self.setFormat(start, len(value), colour)


class SourceView(QPlainTextEdit):
    """A read-only text view with syntax colours, which stays fast with thousands of lines."""

    def __init__(self, language: str, theme: Theme, pixels: int = 12) -> None:
        super().__init__()
        self._highlighter = _Highlighter(self.document(), language, theme)
        self.setObjectName("source")
        self.setReadOnly(True)
        self.setFont(font(pixels, mono=True))
        self.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.document().setDocumentMargin(10)

    def paintEvent(self, event: QPaintEvent) -> None:
        first = self.firstVisibleBlock().blockNumber()
        lines = range(first, min(first + self.height() // self.fontMetrics().height() + 2, self.blockCount()))
        seen = self._highlighter.in_view
        self._highlighter.in_view = lines
        for line in lines:
            if line not in seen:
                self._highlighter.rehighlightBlock(self.document().findBlockByNumber(line))
        super().paintEvent(event)

    @property
    def theme(self) -> Theme:
        return self._highlighter.theme

    def shade_lines(self, colours: Mapping[int, str]) -> None:
        """Gives these lines, and no others, a background. The colours are names from the theme."""
        selections = []
        for line, colour in colours.items():
            selection = QTextEdit.ExtraSelection()
            selection.cursor = QTextCursor(self.document().findBlockByNumber(line))
            selection.format.setBackground(self.theme[colour])
            selection.format.setProperty(QTextFormat.Property.FullWidthSelection, True)
            selections.append(selection)
        self.setExtraSelections(selections)

    def set_theme(self, theme: Theme) -> None:
        self._highlighter.theme = theme
        self._highlighter.rehighlight()
