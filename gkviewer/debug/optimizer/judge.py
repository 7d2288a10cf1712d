"""Verdicts on the models that an outside optimiser makes, each run from its own file."""

from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gkviewer.comparison.compare import compare_graphs
from gkviewer.comparison.result import Comparison
from gkviewer.comparison.verdict import Verdict
from gkviewer.formats.loading import load
from gkviewer.graph_diff.diff import diff_graphs
from gkviewer.ir.graph import Graph
from gkviewer.optimizers.stage_graphs import as_stage
from gkviewer.runtime.backend import Progress, silently
from gkviewer.runtime.config import RunConfig
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Options


class Judgement(NamedTuple):
    """How one model's results compare with the original's."""

    comparison: Comparison | None
    failure: str = ""
    """Why it did not run, which is a fault as well."""

    @property
    def is_wrong(self) -> bool:
        return self.comparison is None or self.comparison.verdict is Verdict.DIFFERENT

    @property
    def evidence(self) -> str:
        if self.comparison is None:
            return f"the optimised model does not run: {self.failure}"
        wrong = (f"{each.name}: {each.note}" for each in self.comparison.outputs if each.verdict is Verdict.DIFFERENT)
        return next(iter(self.comparison.problems or wrong), "")


class ModelJudge:
    """Compares stored models with one original. Each is judged once, however often it is asked about."""

    def __init__(self, original: Graph, options: Options, config: RunConfig, progress: Progress = silently) -> None:
        self.original = original
        self.config = config
        self._dims = options.dims
        self._progress = progress
        self._judgements: dict[Path, Judgement] = {}

    @property
    def runs(self) -> int:
        return len(self._judgements)

    def of(self, model: Path) -> Judgement:
        """Raises GkError only if the original cannot run either."""
        if model not in self._judgements:
            try:
                judgement = Judgement(self._compare(self._graph_of(model)))
            except GkError as error:
                self._compare(self.original)
                judgement = Judgement(None, _without_files(str(error), model, self.original.path))
            self._judgements[model] = judgement
        return self._judgements[model]

    def first_wrong(self, models: Sequence[Path]) -> int:
        """Its position. The last must be wrong."""
        return bisect_left(models[:-1], True, key=lambda model: self.of(model).is_wrong)

    def _compare(self, graph: Graph) -> Comparison:
        return compare_graphs(self.original, graph, self.config, self._progress, timed=False)

    def _graph_of(self, model: Path) -> Graph:
        """With the original's ids wherever the two agree, by which the verdict pairs their constants."""
        stage = as_stage(load(model), self._dims)
        graph = diff_graphs(self.original, stage).trace.graph_at()
        graph.onnx_file = stage.onnx_file
        return graph


def _without_files(message: str, *files: Path | None) -> str:
    for file in files:
        message = message.removeprefix(f"{file}: ")
    return message
