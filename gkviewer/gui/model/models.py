"""All of the window's state, with no widget in it. Views and menus watch these models and write back to them."""

from pathlib import Path

from PySide6.QtCore import QObject

from gkviewer.drawing.diagram.heatmap import Heatmap
from gkviewer.gui.model.document import Document
from gkviewer.gui.model.job_runner import JobRunner
from gkviewer.gui.model.kernels import KernelModel
from gkviewer.gui.model.layers import LayersModel
from gkviewer.gui.model.node_errors import NodeErrorModel
from gkviewer.gui.model.player import Player
from gkviewer.gui.model.preferences import Preferences, ThemeModel
from gkviewer.gui.model.rule_files import RuleFiles
from gkviewer.gui.model.runs import RunModel
from gkviewer.gui.model.scenes import SceneModel
from gkviewer.gui.model.search import SearchModel
from gkviewer.gui.model.sizes import SizesModel
from gkviewer.gui.model.why import WhyModel
from gkviewer.trace.trace import Options
from gkviewer.workers.pool import WorkerPool
from gkviewer.workspace.examples import Example
from gkviewer.workspace.open import Source
from gkviewer.workspace.sources import SourceFiles


class Models:
    """Makes the models, and does the few things that concern several of them."""

    def __init__(self, pool: WorkerPool, preferences: Preferences, parent: QObject) -> None:
        self.preferences = preferences
        self.themes = ThemeModel(preferences, parent)
        self.document = document = Document(pool, parent)
        self.scenes = SceneModel(document, pool)
        self.runs = RunModel(document, pool)
        self.kernels = KernelModel(document, self.runs, pool)
        self.why = WhyModel(document, pool)
        self.node_errors = NodeErrorModel(document, self.runs, pool)
        self.layers = LayersModel(document, self.runs, pool)
        self.player = Player(document, self.scenes)
        self.search = SearchModel(document)
        self.sizes = SizesModel(document, pool)
        self.scenes.ready.connect(self.sizes.suggest)
        self.rule_files = RuleFiles(document)

    @property
    def runners(self) -> list[JobRunner]:
        """Every model's job runner, in the order in which the status bar prefers them."""
        return [
            self.runs.runner,
            self.layers.runner,
            *self.document.runners,
            self.scenes.runner,
            self.kernels.runner,
            self.runs.inputs_runner,
            self.why.runner,
            *self.node_errors.runners,
        ]

    def open(self, source: Source, options: Options | None = None) -> None:
        """Opens a source. Without `options`, it keeps the user's own choice of passes, rules and fast math."""
        document = self.document
        if options is None:
            are_the_users = document.example is None and document.saved is None
            last = document.options if are_the_users else Options()
            options = Options(passes=last.passes, fast_math=last.fast_math, rules=self.rule_files.paths)
            if last.optimizer:  # which has no use for most other formats
                is_onnx = isinstance(source, Path) and source.suffix.lower() == ".onnx"
                options = Options(optimizer=last.optimizer if is_onnx else "")
        document.open(source, options)

    def open_example(self, example: Example) -> None:
        self.document.open(example.path, example.options, example)

    @property
    def source_files(self) -> SourceFiles:
        """The files that the work is read from, which nothing may be written over."""
        document = self.document
        sources = SourceFiles((*document.files, *document.options.rules, self.runs.inputs))
        return sources.and_those_of(document.trace) if document.trace else sources

    @property
    def heatmap(self) -> Heatmap | None:
        return self.node_errors.heatmap or self.kernels.heatmap or self.layers.heatmap

    def toggle_time_heatmap(self) -> None:
        if self.node_errors.shows_heatmap:
            self.node_errors.toggle_heatmap()
        self.kernels.toggle_heatmap()

    def toggle_error_heatmap(self) -> None:
        if self.kernels.shows_heatmap:
            self.kernels.toggle_heatmap()
        self.node_errors.toggle_heatmap()

    def cancel(self) -> None:
        """Stops every job, and those that were about to start."""
        for runner in self.runners:
            runner.cancel()
        self.kernels.cancel()
        self.node_errors.cancel()

    def close(self) -> None:
        self.player.stop()
        self.sizes.runner.cancel()
        self.rule_files.timer.stop()
        self.search.look_for("")
        self.cancel()
