"""Writing the Python file, and the archive of large weights beside it."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from jinja2 import Environment, StrictUndefined

from gkviewer.backends.cuda import nvrtc
from gkviewer.export.cupy import spelling
from gkviewer.export.cupy.contents import Contents, Value
from gkviewer.ir.types import DType
from gkviewer.runtime.error_context import error_context
from gkviewer.runtime.program import GemmLaunch, Launch
from gkviewer.support.files import check_side_file, replacing, side_file_mark
from gkviewer.support.text import byte_size, count
from gkviewer.support.version import this_version
from gkviewer.workspace.examples import resource
from gkviewer.workspace.workspace import Workspace

WEIGHTS_SUFFIX = ".weights.npz"


def write_cupy_file(work: Workspace, step: int, path: Path, with_weights: bool, keeping: Iterable[Path] = ()) -> str:
    """Writes one step's kernels as a script. Returns what to add to the message that says so."""
    with error_context(work.trace.graph):
        contents = Contents(work.trace.graph_at(step), work.trace.options.dims)
    kept = [value for value in contents.large if with_weights and value.tensor and value.tensor.is_available]
    archive = path.with_suffix(WEIGHTS_SUFFIX)
    if kept:
        check_side_file(archive, keeping, partial(_is_unmarked_archive, path))
    with replacing(path) as draft:
        text = _text(contents, work, step, path, archive.name if kept else "")
        draft.write_text(text, encoding="utf-8", newline="")
        if kept:
            _write_weights(archive, contents, kept)
    picked = ", ".join(f"{symbol}={size}" for symbol, size in contents.picked_sizes.items())
    message = f", for {picked} (--dim sets sizes)" if picked else ""
    if kept:
        message += f", and {count(len(kept), 'large weight')} ({_bytes_of(kept)}) to {archive.name}"
    if left_out := len(contents.large) - len(kept):
        remedy = "the model does not have their values" if with_weights else "--weights writes them beside it"
        message += f", without {count(left_out, 'large weight')} that it must be passed; {remedy}"
    return message


def _is_unmarked_archive(script: Path, archive: Path) -> bool:
    """Recognises the weights of a release that wrote no mark, by a sentence that only its scripts have."""
    sentence = f"Large weights are read from {spelling.mentioned(archive.name)}, beside this file."
    return script.is_file() and sentence.encode() in script.read_bytes()


def _bytes_of(values: Sequence[Value]) -> str:
    return byte_size(sum(value.type.nbytes for value in values))


def _text(contents: Contents, work: Workspace, step: int, path: Path, archive: str) -> str:
    def nodes_of(launches: Sequence[Launch]) -> list[str]:
        return spelling.mentions(contents.graph[id].shown_name for launch in launches for id in launch.nodes)

    environment = Environment(undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {
        "quoted": spelling.quoted,
        "mentioned": spelling.mentioned,
        "wrapped": spelling.wrapped,
        "listed": spelling.listed,
        "elements": spelling.elements,
        "dtype": spelling.dtype_name,
        "nodes": nodes_of,
        "buffer": lambda buffer: spelling.quoted(contents.buffers[buffer]),
        "counted": count,
    }
    environment.tests["matmul"] = lambda launch: isinstance(launch, GemmLaunch)
    return environment.from_string(resource("cupy_file/kernels.py.jinja").read_text(encoding="utf-8")).render(
        vars(contents),
        title=work.title,
        step=step,
        steps=len(work.trace.steps),
        version=this_version(),
        module=path.stem if path.stem.isidentifier() else "kernels",
        archive=archive,
        options=nvrtc.OPTIONS,
    )


def _write_weights(path: Path, contents: Contents, weights: Sequence[Value]) -> None:
    """Writes an .npz, one array at a time. The keys are the buffers' names, as the model's may not suit a zip."""
    with replacing(path) as draft, ZipFile(draft, "w") as archive:
        archive.comment = side_file_mark(path).encode()
        for value in weights:
            assert value.tensor
            array = value.tensor.array()
            with archive.open(f"{contents.buffers[value.buffer]}.npy", "w", force_zip64=True) as member:
                np.save(member, array.view("V2") if value.type.dtype is DType.BF16 else array, allow_pickle=False)
