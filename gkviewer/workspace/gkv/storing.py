"""Saving work, and opening it again."""

import os
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from gkviewer.support.errors import GkError
from gkviewer.support.files import replacing
from gkviewer.support.gc import collector_paused
from gkviewer.support.text import one_line
from gkviewer.support.version import now, this_version
from gkviewer.workspace.gkv import schema
from gkviewer.workspace.gkv.archive import (
    CONSTANTS,
    MANIFEST,
    RESULTS,
    TRACE,
    VIEW,
    WEIGHTS,
    Archive,
    json_bytes,
    opened,
)
from gkviewer.workspace.gkv.layers_records import layers_of
from gkviewer.workspace.gkv.limits import require_shallow
from gkviewer.workspace.gkv.results_reader import bisection_of, comparison_of, require_steps
from gkviewer.workspace.gkv.results_writer import results_record
from gkviewer.workspace.gkv.tensors import TensorReader, TensorWriter
from gkviewer.workspace.gkv.trace_reader import TraceReader
from gkviewer.workspace.gkv.trace_writer import TraceWriter
from gkviewer.workspace.privacy import Scrubber
from gkviewer.workspace.workspace import Workspace


@collector_paused()
def save_work(work: Workspace, path: str | PathLike[str], with_weights: bool = False) -> None:
    """Raises GkError, naming the file and the cause. Whatever happens, an earlier file is whole or wholly replaced."""
    target = Path(path)
    with replacing(target) as draft:
        try:
            _write(work, draft, with_weights)
            with opened(draft) as archive:  # a file that would not open must not take the place of one that does
                _read(archive, draft)
        except GkError as error:
            raise GkError(f"{target}: cannot be saved: {error}") from error


@collector_paused()
def load_work(path: str | PathLike[str]) -> Workspace:
    """Raises GkError, naming the file and the cause."""
    file = Path(path)
    try:
        with opened(file) as archive:
            work = _read(archive, file)
            archive.verify_weights()
    except GkError as error:
        raise GkError(f"{file}: {one_line(str(error), 400)}") from error
    return work


def _write(work: Workspace, path: Path, with_weights: bool) -> None:
    tensors = TensorWriter(with_weights)
    scrub = Scrubber(work.trace)
    manifest = schema.Manifest(
        format=schema.FORMAT,
        version=schema.VERSION,
        written_by=this_version(),
        written_at=now(),
        title=scrub(work.title),
        weights=with_weights,
        rule_files=work.rule_file_names,
    )
    with path.open("wb") as file:
        with ZipFile(file, "w", ZIP_DEFLATED) as archive:
            archive.writestr(MANIFEST, json_bytes(manifest))
            archive.writestr(TRACE, json_bytes(TraceWriter(work.trace, tensors, scrub).record()))
            archive.writestr(RESULTS, json_bytes(results_record(work)))
            archive.writestr(VIEW, json_bytes(work.view))
            archive.writestr(CONSTANTS, tensors.constants)
            if tensors.weights:
                with archive.open(ZipInfo(WEIGHTS), "w", force_zip64=True) as stream:
                    stream.writelines(tensors.weight_chunks())
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file


def _read(archive: Archive, path: Path) -> Workspace:
    signature = archive.record(MANIFEST, schema.Signature) if MANIFEST in archive else None
    if signature is None or signature.format != schema.FORMAT:
        raise GkError("this zip is not saved work")
    if signature.version > schema.VERSION:
        raise GkError(
            f"it was saved by a newer gkviewer ({one_line(signature.written_by, 40)}) in format {signature.version}, "
            f"and this one reads up to format {schema.VERSION}; upgrade gkviewer to open it"
        )
    manifest = archive.record(MANIFEST, schema.Manifest)
    results = archive.record(RESULTS, schema.Results)
    view = archive.record(VIEW, dict[str, Any])
    _require_shallow_view(view, 1)
    tensors = TensorReader(path, archive.content(CONSTANTS), archive.weights())
    trace = TraceReader(archive.record(TRACE, schema.Trace), tensors).trace(path)
    require_steps(trace, *results.steps, *(results.layers.span if results.layers else ()))
    return Workspace(
        trace=trace,
        title=manifest.title,
        comparison=comparison_of(results.comparison, trace) if results.comparison else None,
        compared=results.steps,
        bisection=bisection_of(results.bisection, trace) if results.bisection else None,
        layers=layers_of(results.layers) if results.layers else None,
        view=view,
        version=manifest.written_by,
        date=manifest.written_at,
        rule_files=manifest.rule_files,
        has_weights=manifest.weights,
    )


def _require_shallow_view(value: object, depth: int) -> None:
    if isinstance(value, dict | list):
        require_shallow(depth, "its view")
        items = value.values() if isinstance(value, dict) else value
        for item in items:
            _require_shallow_view(item, depth + 1)
