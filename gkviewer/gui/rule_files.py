"""The user's files of rules: adding them, and tracing again whenever one is saved."""

from pathlib import Path

from PySide6.QtCore import QFileSystemWatcher, QObject, QTimer

from gkviewer.gui.document import Document

_SETTLE_MS = 150
"""An editor may save in several writes, or remove the file and put another in its place."""


class RuleFiles(QObject):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self.paths: tuple[Path, ...] = ()
        """Those last asked for, which are watched even if they could not be loaded."""
        self._document = document
        self._stamps: list[tuple[int, int] | None] = []
        self._watcher = QFileSystemWatcher(self)
        self._settling = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._settling.timeout.connect(self._trace_if_saved)
        for signal in (self._watcher.fileChanged, self._watcher.directoryChanged):
            signal.connect(lambda _: self._settling.start())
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
        self._stamps = list(map(_stamp, self.paths))
        if watched := [*self._watcher.files(), *self._watcher.directories()]:
            self._watcher.removePaths(watched)
        if wanted := {str(each) for path in self.paths for each in (path, path.resolve().parent) if each.exists()}:
            self._watcher.addPaths(sorted(wanted))

    def _trace_if_saved(self) -> None:
        stamps = list(map(_stamp, self.paths))
        if stamps != self._stamps and all(stamps):
            self._document.retrace(rules=self.paths)


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
