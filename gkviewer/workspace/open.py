"""Opening work: a graph, which our passes then trace, or steps that were taken elsewhere.

The command imports this before it starts any worker, so all else is imported when it is needed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeGuard

from gkviewer.support.errors import GkError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from gkviewer.graph_diff.diff import Diff
    from gkviewer.ir.graph import Graph
    from gkviewer.optimizers.model_sequence import NamedModel
    from gkviewer.rewrite.rules import Rule
    from gkviewer.trace.trace import Options, Trace
    from gkviewer.workspace.workspace import Workspace

SAVED_SUFFIX = ".gkv"


class FilePair(NamedTuple):
    """Two files, to be shown as the steps from one to the other."""

    first: Path
    second: Path

    @property
    def name(self) -> str:
        return f"{self.first.name} → {self.second.name}"


Source: TypeAlias = Path | FilePair
"""A graph's file, a folder of dumps or of numbered models, saved work, or two graphs' files."""


class TraceListener:
    """Hears how far opening has come, so that a window can show a graph before all its passes have run."""

    def graph_read(self, loaded: Graph | None, sized: Graph, options: Options | None = None) -> None:
        """`sized` is step 0, and `loaded` that graph before any size was bound. They may yet prove invalid.

        Steps that were taken elsewhere have no `loaded`, and have `options` of their own.
        """

    def graph_verified(self, sized: Graph) -> None:
        """Step 0 is valid."""

    def pass_finished(self, so_far: Trace) -> None:
        """The trace has one more pass."""


_NOBODY = TraceListener()


def has_own_steps(source: Source) -> bool:
    return isinstance(source, FilePair) or source.is_dir() or is_saved_work(source)


def is_saved_work(source: Source | Graph | None) -> TypeGuard[Path]:
    return isinstance(source, Path) and source.suffix.lower() == SAVED_SUFFIX and not source.is_dir()


def require_options_apply(source: Source, chooses_passes: bool, chooses_sizes: bool) -> None:
    """Refuses options that would have no effect on a source whose steps were taken already."""
    if chooses_passes and has_own_steps(source):
        if isinstance(source, FilePair):
            what = "a pair of graphs"
        else:
            what = "saved work" if is_saved_work(source) else "a folder"
        raise GkError(f"{what} has steps of its own, so the options that choose passes and rules do not apply")
    if chooses_sizes and is_saved_work(source):
        raise GkError("saved work keeps the sizes and ranks that it was traced with; give others with the model itself")


def open_workspace(
    source: Source | Graph,
    options: Options,
    inputs: Mapping[str, ArrayLike] | None = None,
    rules: Sequence[Rule] = (),
    until: str = "last",
) -> Workspace:
    """Opens any source. Saved work comes with its results. For `until`, see `run_pipeline`."""
    from gkviewer.workspace.workspace import Workspace

    if is_saved_work(source):
        from gkviewer.workspace.gkv import load_work

        return load_work(source)
    return Workspace(open_trace(source, options, inputs, rules, until=until), source.name)


def open_trace(
    source: Source | Graph,
    options: Options,
    inputs: Mapping[str, ArrayLike] | None = None,
    rules: Sequence[Rule] = (),
    listener: TraceListener = _NOBODY,
    until: str = "last",
) -> Trace:
    """The steps of any source but saved work. The shapes of `inputs` bind a graph's symbolic dimensions."""
    if isinstance(source, FilePair):
        trace = diff_files(source, options).trace
        _tell_of_imported_pass(listener, trace)
        return trace
    if isinstance(source, Path) and source.is_dir():
        return _trace_folder(source, options, listener)
    return _run_passes(source, options, inputs, rules, listener, until)


def _run_passes(
    source: Path | Graph,
    options: Options,
    inputs: Mapping[str, ArrayLike] | None,
    rules: Sequence[Rule],
    listener: TraceListener,
    until: str,
) -> Trace:
    from gkviewer.formats.loading import check, read

    loaded = read(source) if isinstance(source, Path) else source
    is_step_0 = not (inputs or options.dims or options.ranks or options.replicated or options.optimizer)
    if is_step_0:  # the listener can then work on it while it is verified
        listener.graph_read(loaded, loaded)
    if isinstance(source, Path):
        check(loaded)
    if is_step_0:
        listener.graph_verified(loaded)
    # Only now, so that a window has its first picture sooner.
    from gkviewer.passes.pipeline import run_pipeline
    from gkviewer.runtime.error_context import error_context

    def started(sized: Graph) -> None:
        if not is_step_0:
            listener.graph_read(loaded, sized)
            listener.graph_verified(sized)

    with error_context(loaded):
        if inputs:
            options = replace(options, dims={**_sizes_of(inputs, loaded, options), **options.dims})
        if options.optimizer:
            from gkviewer.optimizers.tracing import trace_optimizer

            return trace_optimizer(loaded, options, before_passes=started, after_pass=listener.pass_finished)
        return run_pipeline(
            loaded, options, rules, before_passes=started, after_pass=listener.pass_finished, until=until
        )


def _sizes_of(inputs: Mapping[str, ArrayLike], graph: Graph, options: Options) -> dict[str, int]:
    from gkviewer.ops.collectives import with_ranks
    from gkviewer.runtime.inputs.feeds import match_inputs

    return match_inputs(with_ranks(graph, options.ranks, options.replicated), inputs).sizes


def _trace_folder(folder: Path, options: Options, listener: TraceListener) -> Trace:
    """Of MindSpore's dumps if it has any, or else of numbered ONNX files."""
    from gkviewer.formats.mindspore.dump.folder import dump_files
    from gkviewer.optimizers.model_sequence import numbered_models, onnx_files
    from gkviewer.workspace.bind import DimBinder
    from gkviewer.workspace.sequence import trace_folder

    if onnx_files(folder) and not dump_files(folder):
        return trace_sequence(numbered_models(folder), options, listener)
    binder = DimBinder(options)
    trace = trace_folder(folder, partial(_tell_of_imported_pass, listener), binder)
    binder.require_all_used(folder)
    return trace


def trace_sequence(models: Sequence[NamedModel], options: Options, listener: TraceListener = _NOBODY) -> Trace:
    """Each model after the first is a pass. Of the options, only sizes and ranks count."""
    from gkviewer.optimizers.model_sequence import trace_models
    from gkviewer.workspace.bind import DimBinder

    binder = DimBinder(options)
    trace = trace_models(models, binder.applied_to, binder.options, partial(_tell_of_imported_pass, listener))
    binder.require_all_used(trace.graph.path or trace.graph.name)
    return trace


def _tell_of_imported_pass(listener: TraceListener, so_far: Trace) -> None:
    if len(so_far.passes) == 1:
        listener.graph_read(None, so_far.graph, so_far.options)
        listener.graph_verified(so_far.graph)
    listener.pass_finished(so_far)


def diff_files(pair: FilePair, options: Options) -> Diff:
    """Of the options, only sizes and ranks count."""
    from gkviewer.formats.loading import load

    return diff_with_sizes(load(pair.first), load(pair.second), options)


def diff_with_sizes(first: Graph, second: Graph, options: Options) -> Diff:
    """How two graphs differ, once each has those of the options' sizes and ranks that apply to it."""
    from gkviewer.graph_diff.diff import diff_graphs
    from gkviewer.workspace.bind import DimBinder

    binder = DimBinder(options)
    sized = binder.applied_to(first), binder.applied_to(second)
    binder.require_all_used(first.path or first.name)
    diff = diff_graphs(*sized)
    diff.trace.options = binder.options
    return diff
