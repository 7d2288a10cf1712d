"""The files that a piece of work is read from, which no write may replace."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from gkviewer.formats.mindspore.dump.folder import dump_files
from gkviewer.workspace.open import is_saved_work

if TYPE_CHECKING:
    from gkviewer.trace.trace import Trace


@dataclass(frozen=True)
class SourceFiles:
    """Iterating gives every file: those named, a folder's dumps and a model's external data. That reads the models."""

    named: tuple[Path | None, ...] = ()
    """Models, folders of dumps, files of rules and of inputs."""

    def and_those_of(self, trace: Trace) -> SourceFiles:
        """A trace knows its models and its rules, though not the inputs. Saved work reads no second model."""
        second = None if is_saved_work(trace.graph.path) else trace.second_path
        models = (record.onnx_file.path for record in trace.passes if record.onnx_file)
        return SourceFiles((*self.named, trace.graph.path, second, *trace.options.rules, *models))

    def without(self, path: Path | None) -> SourceFiles:
        return SourceFiles(tuple(named for named in self.named if named != path))

    def __iter__(self) -> Iterator[Path]:
        from gkviewer.formats.data_files import data_files
        from gkviewer.optimizers.model_sequence import onnx_files

        paths = [path for path in dict.fromkeys(self.named) if path]
        yield from paths
        for path in paths:
            if path.is_dir():
                yield from (path / dump for dump in dump_files(path))
                yield from SourceFiles(tuple(file for file in onnx_files(path) if file.is_file()))
            else:
                yield from data_files(path)
