"""The documentation of ONNX's operators, fetched by a worker and kept."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from gkviewer.formats.operator_doc import OperatorDoc
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.ir.file_facts import SchemaKey
from gkviewer.workers.jobs import OperatorDocJob
from gkviewer.workers.pool import WorkerPool


class OperatorDocs(QObject):
    ready = Signal()

    def __init__(self, pool: WorkerPool, parent: QObject) -> None:
        super().__init__(parent)
        self.runner = JobRunner(pool.schemas, self)
        self._awaited: SchemaKey | None = None
        self._known: dict[SchemaKey, OperatorDoc | None] = {}

    def of(self, key: SchemaKey) -> OperatorDoc | None:
        """None if there is none, or until it has come, which `ready` announces."""
        if key not in self._known and not (key == self._awaited and self.runner.is_busy):
            self._awaited = key
            keep = partial(self._keep, key)
            self.runner.submit("", OperatorDocJob(key), result=keep, error=lambda message: keep(None))
        return self._known.get(key)

    def _keep(self, key: SchemaKey, doc: OperatorDoc | None) -> None:
        self._known[key] = doc
        self.ready.emit()
