"""The models that anyone's own optimiser left after each of its passes, as a trace."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from typing import NamedTuple

from gkviewer.formats.loading import load
from gkviewer.graph_diff.trace_builder import TraceBuilder
from gkviewer.ir.graph import Graph
from gkviewer.optimizers.stage_graphs import as_stage
from gkviewer.support.errors import GkError
from gkviewer.support.gc import collector_paused
from gkviewer.trace.trace import Options, Trace

MAX_MODELS = 5_000
_NUMBERINGS = (
    re.compile(r"^(?:step|pass|stage)?[_ -]?([0-9]{1,12})[_ .-]*", re.IGNORECASE),
    re.compile(r"[_ .-]*([0-9]{1,12})$"),
    re.compile(r"(?<=[_ .-])([0-9]{1,12})[_ .-]+"),
)
"""Where a file's name may have its number: first, last, or as a word in between."""


class NamedModel(NamedTuple):
    """The model after one pass. It is read only when its turn comes, so that one at a time is in memory."""

    name: str
    about: str
    read: Callable[[], Graph]


def onnx_files(folder: Path) -> list[Path]:
    """Those directly in the folder."""
    try:
        return sorted(file for file in folder.iterdir() if file.suffix.lower() == ".onnx" and file.name[0] != ".")
    except OSError as error:
        raise GkError(f"{folder}: cannot be read as a folder: {error.strerror}") from error


def numbered_models(folder: Path) -> list[NamedModel]:
    """Its numbered ONNX files, in order, each named by the rest of its file's name."""
    files = onnx_files(folder)
    if len(files) > MAX_MODELS:
        raise GkError(f"{folder}: it holds more than {MAX_MODELS:,} ONNX files, which is the limit")
    found = [[(match, file) for file in files if (match := pattern.search(file.stem))] for pattern in _NUMBERINGS]
    commonest = max(found, key=len)
    numbered = sorted(commonest, key=lambda entry: int(entry[0][1]))
    if len(numbered) < 2:
        raise GkError(
            f"{folder}: to be opened as passes, its ONNX files must be numbered, as 0_original.onnx and 1_fuse.onnx "
            "are; or open one file, or two"
        )
    for (first, first_file), (second, second_file) in pairwise(numbered):
        if int(first[1]) == int(second[1]):
            raise GkError(f"{folder}: {first_file.name} and {second_file.name} have one number, so no order")
    models = []
    for match, file in numbered:
        name = file.stem[: match.start()] + file.stem[match.end() :]
        models.append(NamedModel(name or file.stem, file.name, partial(load, file)))
    return models


@collector_paused()
def trace_models(
    models: Sequence[NamedModel],
    sized: Callable[[Graph], Graph],
    options: Options,
    after_pass: Callable[[Trace], None] | None = None,
) -> Trace:
    """The first model is step 0, and each other one a pass. One that cannot be read is a pass that failed."""
    builder = TraceBuilder(as_stage(sized(models[0].read()), {}), follows_names=True)
    builder.trace.options = options
    for name, model in zip(_distinct(model.name for model in models[1:]), models[1:], strict=True):
        goal = failure = None
        try:
            goal = as_stage(sized(model.read()), {})
        except GkError as error:
            failure = str(error)
        builder.add_pass(name, model.about, goal, failure)
        if after_pass:
            after_pass(builder.trace)
    return builder.trace


def _distinct(names: Iterable[str]) -> Iterator[str]:
    """A pass that runs again is `name-2`, and none has a name that would be taken for a step."""
    taken = {"last"}
    for name in names:
        stem = f"model-{name}" if name.lstrip("+-").isdecimal() else name
        candidates = (stem if repeat == 1 else f"{stem}-{repeat}" for repeat in count(1))
        unused = next(candidate for candidate in candidates if candidate not in taken)
        taken.add(unused)
        yield unused
