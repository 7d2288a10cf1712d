"""All that leaves the window: pictures, saved work, reports, and the command for what is in view."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QWidget

from gkviewer.drawing.diagram.view_state import PictureRequest
from gkviewer.gui.canvas.graph_view import GraphView
from gkviewer.gui.canvas.viewpoint import Viewpoint
from gkviewer.gui.dialogs.files import FileDialogs
from gkviewer.gui.export_jobs import DrawJob, WriteJob
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.gui.model.models import Models
from gkviewer.ir.graph import Graph
from gkviewer.render.picture import WRITERS, Picture, save, scene_picture, to_image, widget_picture
from gkviewer.support.drafts import clear_dead_drafts
from gkviewer.support.errors import GkError
from gkviewer.support.files import check_target
from gkviewer.trace.trace import Options, Trace
from gkviewer.workers.job import Job
from gkviewer.workers.worker import Worker
from gkviewer.workspace.open import has_own_steps, is_saved_work

if TYPE_CHECKING:
    from gkviewer.gui.dialogs.picture import PictureDialog

_OF_ONE_STEP = (".gk", ".onnx", ".dot", ".py")
_KILLED_WITHIN_MS = 500


class ExportActions(QObject):
    """Carries out the File menu's exports. What is slow is written by a worker, one file at a time."""

    status_message = Signal(str)
    """A message for the status bar."""
    may_close = Signal()
    """The file that held the window open has been written."""

    def __init__(
        self,
        models: Models,
        graph_view: GraphView,
        viewpoint: Viewpoint,
        files: FileDialogs,
        worker: Worker,
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self.runner = JobRunner(worker, self)
        self.dialog: PictureDialog | None = None
        self._models = models
        self._document = models.document
        self._graph_view = graph_view
        self._viewpoint = viewpoint
        self._files = files
        self._window = parent
        self._closes_when_done = False
        self._folder: Path | None = None
        """Where the worker is writing."""
        self.runner.status_changed.connect(self._tidy_when_idle)

    def picture(self) -> Picture:
        """A picture of the graph, or of its text, as it is shown."""
        if self._graph_view.mode == "text":
            return widget_picture(self._graph_view.text)
        scenes = self._models.scenes
        canvas = self._graph_view.canvas
        assert scenes.scene
        return scene_picture(scenes.scene, scenes.subject, canvas.sides, self._models.themes.theme, canvas.heatmap)

    def ask_for_picture(self, of_window: bool = False) -> None:
        picture = widget_picture(self._window) if of_window else self.picture()
        ending = f"-step{self._document.position}"
        self._files.ask_where_to_save("Export", ending, WRITERS, partial(self.save_picture, picture))

    def save_picture(self, picture: Picture, path: Path) -> None:
        try:
            check_target(path, keeping=self._models.source_files)
            self.status_message.emit(save(picture, path))
        except GkError as error:
            self._document.failed.emit(str(error))

    def copy_picture(self) -> None:
        QGuiApplication.clipboard().setImage(to_image(self.picture()))
        self.status_message.emit("Copied the picture")

    def copy_command(self) -> None:
        from gkviewer.debug.command_lines import command_line, flags_for, flags_for_view

        source = self._document.source
        options = self._document.options
        assert source
        if is_saved_work(source):
            options = Options()
        elif has_own_steps(source):
            options = replace(options, passes=None, rules=())
        options = replace(options, rules=tuple(path.absolute() for path in options.rules))
        files = [path.absolute() for path in self._document.files]
        view_flags = flags_for_view(self._viewpoint.as_json(), self._models.themes.theme.name)
        command = command_line("shot", *files, *flags_for(options), *view_flags, "-o", "picture.png")
        QGuiApplication.clipboard().setText(command)
        self.status_message.emit("Copied the command that draws this picture")

    def ask_for_pictures(self) -> None:
        from gkviewer.gui.dialogs.picture import PictureDialog

        self.dialog = self.dialog or PictureDialog(self._document, self._files, self._draw, self._window)
        self.dialog.open_on(self._viewpoint.state)

    def _draw(self, request: PictureRequest) -> None:
        runs = self._models.runs
        job = DrawJob(self._document.trace_so_far, request, runs.comparison, runs.steps, self._models.source_files)
        self._start(job, request.path)

    def ask_for_file(self, suffix: str, with_weights: bool = False) -> None:
        ending = f"-step{self._document.position}" if suffix in _OF_ONE_STEP else ""
        self._files.ask_where_to_save("Save", ending, [suffix], partial(self.write, suffix, with_weights))

    def write(self, suffix: str, with_weights: bool, path: Path) -> None:
        from gkviewer.export.registry import ExportRequest
        from gkviewer.workspace.workspace import Workspace

        document = self._document
        runs = self._models.runs
        try:
            check_target(path, [suffix])  # the worker looks at the sources, which may take a while
        except GkError as error:
            document.failed.emit(str(error))
            return
        work = replace(
            document.saved or Workspace(Trace(Graph()), (document.source or document.graph).name),
            comparison=runs.comparison,
            compared=runs.steps,
            bisection=runs.bisection,
            layers=self._models.layers.found,
            view=self._viewpoint.as_json(),
        )
        request = ExportRequest(
            work, path, document.position, with_weights or work.has_weights, self._models.source_files
        )
        self._start(WriteJob(document.trace_so_far, request), path)

    def _start(self, job: Job[str], path: Path) -> None:
        failed = self._document.failed
        if self.runner.is_busy:
            failed.emit("Another file is still being written. Wait for it, or cancel it.")
            return
        self._folder = path if os.path.isdir(path) else Path(os.path.realpath(path)).parent
        self._closes_when_done = False
        self.runner.submit("Writing", job, report=self.runner.set_status, result=self._written, error=failed.emit)

    def _written(self, message: str) -> None:
        self.status_message.emit(message)
        self._graph_view.banner.hide()
        if self._closes_when_done:
            self.may_close.emit()

    def _tidy_when_idle(self) -> None:
        """Cancel kills the worker, which so cannot remove its own draft."""
        if self._folder and not self.runner.is_busy:
            QTimer.singleShot(_KILLED_WITHIN_MS, partial(clear_dead_drafts, self._folder))
            self._folder = None

    def holds_window_open(self) -> bool:
        """A first request to close waits for the file that is being written. A second does not."""
        if not self.runner.is_busy or self._closes_when_done:
            return False
        self._closes_when_done = True
        self.status_message.emit("The window will close once the file is written. Close it again to give that up.")
        return True
