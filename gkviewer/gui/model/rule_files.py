"""The user's files of rules: adding them, and tracing again whenever one is saved."""

from pathlib import Path

from PySide6.QtCore import QObject, QTimer

from gkviewer.gui.model.document import Document
from gkviewer.ir.tensor import stamp_of

_POLL_MS = 200
"""A watcher would lose a file whose folder is removed and made again, as by a change of branch."""


class RuleFiles(QObject):
    """Adds and removes the user's files of rules, and polls them so that saving one traces again."""

    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.paths: tuple[Path, ...] = ()
        """Those last asked for, which are watched even if they could not be loaded."""
        self._document = document
        self._traced: list[tuple[int, int] | None] = []
        self._last_seen = self._traced
        self.timer = QTimer(self, interval=_POLL_MS)
        self.timer.timeout.connect(self._trace_if_saved)
        document.asked.connect(self._follow)

    def add(self, path: Path) -> None:
        others = (each for each in self._document.options.rules if each.resolve() != path.resolve())
        self._document.retrace(rules=(*others, path))

    def remove_all(self) -> None:
        from gkviewer.passes.pipeline import PIPELINE, switchable_guards

        self._document.retrace(
            rules=(), unguard=self._document.options.unguard.intersection(switchable_guards(PIPELINE))
        )

    def _follow(self) -> None:
        self.paths = self._document.requested.rules
        self._traced = self._last_seen = list(map(stamp_of, self.paths))
        if self.paths:
            self.timer.start()
        else:
            self.timer.stop()

    def _trace_if_saved(self) -> None:
        """Traces again once changed files have been still for a poll, since an editor may save in several writes."""
        earlier = self._last_seen
        self._last_seen = list(map(stamp_of, self.paths))
        if earlier == self._last_seen != self._traced and all(earlier):
            self._document.retrace(rules=self.paths)
