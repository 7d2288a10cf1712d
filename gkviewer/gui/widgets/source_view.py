"""Read-only, highlighted source."""

from functools import cache
from typing import Any

from PySide6.QtGui import QColor, QPaintEvent, QSyntaxHighlighter, QTextCharFormat, QTextDocument
from PySide6.QtWidgets import QPlainTextEdit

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
    def __init__(self, document: QTextDocument, language: str, theme: Theme) -> None:
        super().__init__(document)
        self.language = language
        self.theme = theme
        self.in_view = range(0)

    def highlightBlock(self, text: str) -> None:
        """Lexing thousands of lines would take seconds, so each waits until it is seen."""
        if self.currentBlock().blockNumber() not in self.in_view:
            return
        for start, token, value in _lexer(self.language).get_tokens_unprocessed(text + "\n"):
            style = next((style for prefix, style in _STYLES.items() if str(token).startswith(prefix)), None)
            if style is None and value.isidentifier():
                following = text[start + len(value) :][:1]
                style = (
                    "call" if following == "(" else "type" if following == "[" and self.language == "python" else None
                )
            if style:
                colour = QTextCharFormat()
                colour.setForeground(QColor(self.theme.syntax[style]))
                self.setFormat(start, len(value), colour)


class SourceView(QPlainTextEdit):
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
        for line in (line for line in lines if line not in seen):
            self._highlighter.rehighlightBlock(self.document().findBlockByNumber(line))
        super().paintEvent(event)

    @property
    def theme(self) -> Theme:
        return self._highlighter.theme

    def set_theme(self, theme: Theme) -> None:
        self._highlighter.theme = theme
        self._highlighter.rehighlight()
