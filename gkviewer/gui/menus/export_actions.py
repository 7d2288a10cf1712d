"""All that leaves the window: pictures, saved work, reports, and the command for what is in view."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QTimer
from PySide6.QtGui import QGuiApplication

from gkviewer.drawing.diagram.view_state import PictureRequest, ViewState
from gkviewer.gui.dialogs.files import ask_where_to_save
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.render import picture as export
from gkviewer.support.drafts import clear_dead_drafts
from gkviewer.support.errors import GkError
from gkviewer.support.files import check_target
from gkviewer.trace.trace import Options, Trace
from gkviewer.workspace.open import FilePair, has_own_steps, is_saved_work
from gkviewer.workspace.sources import SourceFiles

if TYPE_CHECKING:
    from gkviewer.gui.dialogs.picture import PictureDialog
    from gkviewer.gui.window import Window

_JOBS = "gkviewer.gui.export_jobs"
_OF_ONE_STEP = (".gk", ".dot", ".py")
_KILLED_WITHIN_MS = 500


class ExportActions:
    def __init__(self, window: "Window", runner: JobRunner) -> None:
        self.dialog: PictureDialog | None = None
        self._window = window
        self._document = window.document
        self._runner = runner
        self._closes_when_done = False
        self._folder: Path | None = None
        """Where the worker is writing."""
        runner.status_changed.connect(self._tidy_when_idle)
        window.document.restored.connect(self._restore_view)

    @property
    def shot(self) -> ViewState:
        """What is in view."""
        window = self._window
        document = self._document
        return ViewState(
            *(document.position, window.scenes.view, window.graph_view.mode, window.theme.name, window.finder.text()),
            whole_pass=document.whole_pass.name if document.whole_pass else None,
            decline=document.decline,
            selected=document.selected,
            fault=None if document.decline else document.subject.culprit,
            is_tinted=window.kernels.is_tinted,
        )

    def go_to(self, shot: ViewState) -> None:
        """All of it but its theme and its dressing."""
        window = self._window
        document = self._document
        assert document.trace
        window.graph_view.set_mode(shot.mode)
        if shot.whole_pass and (record := document.trace.record_of(shot.whole_pass)).steps:
            document.show_pass(record)
        elif shot.fault is not None:
            document.show_fault(shot.step, shot.fault)
        else:
            document.go_to(shot.step, shot.decline)
        document.select(shot.selected)
        window.scenes.set_view(**vars(shot.view))
        window.finder.setText(shot.query)
        if shot.is_tinted != window.kernels.is_tinted:
            window.toggle_heatmap(by_error=False)

    def _restore_view(self) -> None:
        from gkviewer.drawing.diagram.view_json import from_json

        document = self._document
        if document.trace and document.saved and document.saved.view and not document.is_same_file:
            with suppress(GkError):  # the work itself is whole
                self.go_to(from_json(document.saved.view, document.trace, document.trace_index))

    def _viewpoint(self) -> dict[str, Any]:
        from gkviewer.drawing.diagram.view_json import to_json

        assert self._document.trace
        return to_json(self.shot, self._document.trace)

    def picture(self) -> export.Picture:
        window = self._window
        if window.graph_view.mode == "text":
            return export.widget_picture(window.graph_view.text)
        assert window.scenes.scene
        canvas = window.graph_view.canvas
        return export.scene_picture(
            window.scenes.scene, window.scenes.subject, canvas.sides, window.theme, canvas.heatmap
        )

    def ask_for_picture(self, of_window: bool = False) -> None:
        picture = export.widget_picture(self._window) if of_window else self.picture()
        ending = f"-step{self._document.position}"
        ask_where_to_save(self._window, "Export", ending, export.WRITERS, partial(self.save_picture, picture))

    def save_picture(self, picture: export.Picture, path: Path) -> None:
        try:
            check_target(path, keeping=self.sources)
            self._window.say(export.save(picture, path))
        except GkError as error:
            self._document.failed.emit(str(error))

    def copy_picture(self) -> None:
        QGuiApplication.clipboard().setImage(export.to_image(self.picture()))
        self._window.say("Copied the picture")

    def copy_command(self) -> None:
        from gkviewer.debug.command_lines import command_line, flags_for, flags_for_view

        source = self._document.source
        options = self._document.options
        assert source
        if has_own_steps(source):
            options = Options() if is_saved_work(source) else replace(options, passes=None, rules=())
        options = replace(options, rules=tuple(path.absolute() for path in options.rules))
        flags = [*flags_for(options), *flags_for_view(self._viewpoint(), self._window.theme.name)]
        command = command_line("shot", *(path.absolute() for path in self._files), *flags, "-o", "picture.png")
        QGuiApplication.clipboard().setText(command)
        self._window.say("Copied the command that draws this picture")

    @property
    def _files(self) -> list[Path]:
        source = self._document.source
        return list(source) if isinstance(source, FilePair) else [source] if source else []

    @property
    def sources(self) -> SourceFiles:
        """The files that the window's work is read from, which nothing may be written over."""
        document = self._document
        sources = SourceFiles((*self._files, *document.options.rules, self._window.runs.inputs))
        return sources.and_those_of(document.trace) if document.trace else sources

    def ask_for_pictures(self) -> None:
        from gkviewer.gui.dialogs.picture import PictureDialog

        self.dialog = self.dialog or PictureDialog(self._window, self._draw)
        self.dialog.open_on(self.shot)

    def _draw(self, order: PictureRequest) -> None:
        runs = self._window.runs
        self._in_worker("draw", order.path, order, runs.comparison, runs.steps, self.sources)

    def ask_for_file(self, suffix: str, with_weights: bool = False) -> None:
        ending = f"-step{self._document.position}" if suffix in _OF_ONE_STEP else ""
        ask_where_to_save(self._window, "Save", ending, [suffix], partial(self.write, suffix, with_weights))

    def write(self, suffix: str, with_weights: bool, path: Path) -> None:
        from gkviewer.export.registry import ExportRequest
        from gkviewer.ir.graph import Graph
        from gkviewer.workspace.gkv import SavedWorkspace

        document = self._document
        runs = self._window.runs
        try:
            check_target(path, [suffix])  # the worker looks at the sources, which may take a while
        except GkError as error:
            document.failed.emit(str(error))
            return
        work = document.saved or SavedWorkspace(Trace(Graph()), (document.source or document.graph).name)
        work = replace(
            work, comparison=runs.comparison, steps=runs.steps, bisection=runs.bisection, view=self._viewpoint()
        )
        order = ExportRequest(work, path, document.position, with_weights or work.has_weights, self.sources)
        self._in_worker("write", path, order)

    def _in_worker(self, job: str, path: Path, *arguments: Any) -> None:
        runner = self._runner
        document = self._document
        if runner.is_busy:
            document.failed.emit("Another file is still being written. Wait for it, or cancel it.")
            return

        def written(message: str) -> None:
            self._window.say(message)
            self._window.graph_view.banner.hide()
            if self._closes_when_done:
                self._window.close()

        self._folder = path if os.path.isdir(path) else Path(os.path.realpath(path)).parent
        self._closes_when_done = False
        function = f"{_JOBS}:{job}"
        trace = document.for_workers
        runner.ask(
            "Writing", function, trace, *arguments, report=runner.say, result=written, error=document.failed.emit
        )

    def _tidy_when_idle(self) -> None:
        """Cancel kills the worker, which so cannot remove its own draft."""
        if self._folder and not self._runner.is_busy:
            QTimer.singleShot(_KILLED_WITHIN_MS, partial(clear_dead_drafts, self._folder))
            self._folder = None

    def holds_window_open(self) -> bool:
        """A first request to close waits for the file that is being written. A second does not."""
        if not self._runner.is_busy or self._closes_when_done:
            return False
        self._closes_when_done = True
        self._window.say("The window will close once the file is written. Close it again to give that up.")
        return True
