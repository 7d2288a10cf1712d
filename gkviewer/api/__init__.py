"""The Python API, which docs/python.md describes. Each function checks its arguments and then asks a Workspace."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from gkviewer.api import arguments, sequences
from gkviewer.comparison.result import Comparison
from gkviewer.debug.bisect import Bisection
from gkviewer.debug.layers.result import Layers
from gkviewer.debug.why import WhyAnswer
from gkviewer.export.registry import EXPORTS, REPORT, ExportRequest
from gkviewer.formats import loading
from gkviewer.formats.pytorch import objects as pytorch
from gkviewer.formats.pytorch.call_arguments import holds_tensors, inputs_from_call
from gkviewer.graph_diff.diff import Diff
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.passes.pipeline import choose_passes
from gkviewer.remote.choice import machine_at
from gkviewer.rewrite.patterns import Var, const
from gkviewer.rewrite.rules import Rule, guard, rule
from gkviewer.runtime.backend import silently
from gkviewer.runtime.config import AUTO
from gkviewer.support.errors import GkError
from gkviewer.support.files import check_target
from gkviewer.trace.trace import Options, Trace
from gkviewer.workspace.open import Source, diff_with_sizes, open_workspace, require_options_apply, trace_sequence
from gkviewer.workspace.workspace import StepName, Workspace

__all__ = [
    "GkError",
    "Var",
    "bisect",
    "compare",
    "const",
    "diff",
    "guard",
    "layers",
    "load",
    "open",
    "optimize",
    "rule",
    "run",
    "save",
    "show",
    "why",
]

FilePath: TypeAlias = str | PathLike[str]
Inputs: TypeAlias = Mapping[str, ArrayLike] | tuple[Any, ...] | FilePath | None
Names: TypeAlias = str | Iterable[str]
Rules: TypeAlias = Rule | FilePath | Iterable[Rule | FilePath]
Work: TypeAlias = Workspace | Trace


def load(path: FilePath | Any, example_inputs: Any = None) -> Graph:
    """Reads and verifies one graph: from a file, an `onnx.ModelProto`, or PyTorch's `ExportedProgram`.

    A `torch.nn.Module` is first exported on `example_inputs`: a tuple of arguments, or a mapping of keyword arguments.
    """
    if pytorch.is_module(path):
        if example_inputs is None:
            raise GkError("a torch.nn.Module can be exported only on example inputs: load(module, (x,))")
        return loading.load_exported_program(pytorch.exported(path, example_inputs))
    if example_inputs is not None:
        raise GkError(f"load takes example inputs only with a torch.nn.Module, not with {arguments.kind_of(path)}")
    if pytorch.is_exported_program(path):
        return loading.load_exported_program(path)
    if arguments.is_onnx_model(path):
        return loading.load_onnx_model(path)
    if not arguments.is_path(path):
        raise arguments.wrong("load", "a PyTorch module or ExportedProgram, a path or an onnx.ModelProto", path)
    return loading.load(arguments.as_path("load", path))


def optimize(
    graph: Graph,
    *,
    optimizer: str | None = None,
    passes: Names | None = None,
    with_passes: Names = (),
    without: Names = (),
    rules: Rules = (),
    fast_math: bool = False,
    unguard: Names = (),
    dims: Mapping[str, int] | None = None,
    ranks: int | None = None,
    replicated: Names = (),
    inputs: Inputs = None,
) -> Trace:
    """Runs the passes on a copy of `graph`, and returns every step."""
    if not isinstance(graph, Graph):
        raise GkError(f"optimize takes what gkviewer.load returns, not {arguments.kind_of(graph)}")
    work = open(
        graph,
        optimizer=optimizer,
        passes=passes,
        with_passes=with_passes,
        without=without,
        rules=rules,
        fast_math=fast_math,
        unguard=unguard,
        dims=dims,
        ranks=ranks,
        replicated=replicated,
        inputs=inputs,
    )
    return work.trace


def open(
    source: FilePath | Graph | Work | Any,
    other: FilePath | Graph | Any = None,
    *,
    optimizer: str | None = None,
    passes: Names | None = None,
    with_passes: Names = (),
    without: Names = (),
    rules: Rules = (),
    fast_math: bool = False,
    unguard: Names = (),
    dims: Mapping[str, int] | None = None,
    ranks: int | None = None,
    replicated: Names = (),
    inputs: Inputs = None,
) -> Workspace:
    """Opens what the commands open: a graph, which it traces, two graphs, a folder, or saved work.

    It also opens a sequence of models, as the passes that lead from each to the next.
    The workspace keeps the results of `compare` and `bisect`, for `save` and `show`. A trace can be given one too.
    """
    user_rules = arguments.as_rules(rules)
    sizes = arguments.as_sizes(dims, ranks, replicated)
    options = replace(
        sizes,
        fast_math=bool(fast_math),
        unguard=frozenset(arguments.as_names("unguard", unguard)),
        rules=user_rules.files,
    )
    options = arguments.with_chosen_passes(options, optimizer, passes, with_passes, without)
    if options.optimizer and user_rules.objects:
        raise GkError(f"rules belong to gkviewer's own passes, and do not apply to {options.optimizer}")
    chooses_sizes = sizes != Options()
    chooses_passes = options != replace(sizes, passes=choose_passes()) or bool(user_rules.objects)
    arrays = arguments.as_config(AUTO, _flattened(inputs, source)).arrays

    if isinstance(source, Workspace | Trace):
        if other is not None or inputs is not None or chooses_sizes or chooses_passes:
            raise GkError("a trace has its steps already, so open takes nothing else with it")
        return _as_workspace("open", source)
    if isinstance(source, Mapping | list | tuple):
        if other is not None or chooses_passes:
            raise GkError("a sequence of models has steps of its own, so open takes only sizes with it")
        models = sequences.named_models(source)
        return Workspace(trace_sequence(models, sizes), f"{models[0].name} → {models[-1].name}")
    if other is not None:
        if chooses_passes:
            raise GkError("a pair of graphs has steps of its own, so the options that choose passes do not apply")
        first, second = _as_graph("open", source), _as_graph("open", other)
        return Workspace(diff_with_sizes(first, second, sizes).trace, f"{first.name} → {second.name}")
    opened: Source | Graph
    if arguments.is_path(source):
        opened = arguments.as_path("open", source)
        require_options_apply(opened, chooses_passes, chooses_sizes)
    else:
        opened = sequences.as_stored_graph(source) if options.optimizer else _as_graph("open", source)
    return open_workspace(opened, options, arrays, user_rules.objects)


def run(
    trace: Work | Graph,
    *,
    step: StepName | None = None,
    device: str = AUTO,
    host: str | None = None,
    inputs: Inputs = None,
    seed: int = 0,
) -> dict[str, Array]:
    """Runs one step, or a graph as it is. Returns outputs as `out/<name>` and updated parameters as `state/<name>`."""
    work = _as_workspace("run", Trace(trace) if isinstance(trace, Graph) else trace)
    chosen = None if step is None else arguments.as_step("step", step)
    config = arguments.as_config(device, _flattened(inputs, trace), seed)
    with machine_at(arguments.as_host(host)) as machine:
        values, notes = machine.run(work, chosen, config, silently)
    _warn(notes.warnings)
    return values


def compare(
    trace: Work,
    *,
    before: StepName | None = None,
    after: StepName | None = None,
    device: str = AUTO,
    host: str | None = None,
    inputs: Inputs = None,
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
    by_pass: bool = False,
) -> Comparison:
    """Runs two steps, the first and the last unless others are named, and compares their results and their time."""
    config = arguments.as_config(device, _flattened(inputs, trace), seed, rtol, atol)
    first, last = arguments.as_span(before, after)
    work = _as_workspace("compare", trace)
    with machine_at(arguments.as_host(host)) as machine:
        comparison = machine.compare(work, (first, last), config, silently, by_pass)
    _warn(comparison.warnings)
    return comparison


def bisect(
    trace: Work,
    *,
    before: StepName | None = None,
    after: StepName | None = None,
    device: str = AUTO,
    host: str | None = None,
    inputs: Inputs = None,
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
) -> Bisection:
    """Finds the first rewrite, or else the kernel, that changes the results."""
    config = arguments.as_config(device, _flattened(inputs, trace), seed, rtol, atol)
    first, last = arguments.as_span(before, after)
    work = _as_workspace("bisect", trace)
    with machine_at(arguments.as_host(host)) as machine:
        found = machine.bisect(work, (first, last), config, silently)
    _warn(work.input_warnings(config))
    return found


def layers(
    trace: Work | FilePath | Graph | Any,
    other: FilePath | Graph | Any = None,
    *,
    before: StepName | None = None,
    after: StepName | None = None,
    host: str | None = None,
    inputs: Inputs = None,
    seed: int = 0,
    max_error: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Layers:
    """Measures the error value by value, between two steps of a trace or between two graphs."""
    if isinstance(max_error, bool) or not isinstance(max_error, int | float | None):
        raise arguments.wrong("max_error", "a number", max_error)
    config = arguments.as_config(AUTO, _flattened(inputs, trace), seed, rtol, atol)
    first, last = arguments.as_span(before, after)
    work = _as_workspace("layers", trace) if other is None else open(trace, other)
    with machine_at(arguments.as_host(host)) as machine:
        found = machine.measure_layers(work, (first, last), config, silently, max_error)
    _warn(work.input_warnings(config))
    return found


def why(trace: Work, *nodes: str, pass_name: str | None = None) -> WhyAnswer:
    """Says why rewrites did not happen: anywhere, at one named node, or between two that are not one kernel."""
    if not isinstance(pass_name, str | None):
        raise arguments.wrong("pass_name", "a pass's name", pass_name)
    return _as_workspace("why", trace).why(arguments.as_names("why", nodes), pass_name)


def diff(
    first: FilePath | Graph | Any,
    second: FilePath | Graph | Any,
    *,
    dims: Mapping[str, int] | None = None,
    ranks: int | None = None,
    replicated: Names = (),
) -> Diff:
    """Says how two graphs differ in structure. Its `trace` leads from one to the other, and can be compared."""
    sizes = arguments.as_sizes(dims, ranks, replicated)
    return diff_with_sizes(_as_graph("diff", first), _as_graph("diff", second), sizes)


def save(trace: Work | Graph, path: FilePath, *, step: StepName = "last", weights: bool = False) -> None:
    """Writes what the `export` command writes, by the extension of `path`."""
    work = _as_workspace("save", Trace(trace) if isinstance(trace, Graph) else trace)
    target = arguments.as_path("path", path)
    number = work.trace.step_number(arguments.as_step("step", step))
    request = ExportRequest(work, target, number, weights or work.has_weights)
    check_target(target, [*EXPORTS, REPORT], request.keeping)
    from gkviewer.gui.headless.files import write_file

    write_file(request)


def show(trace: Work) -> None:
    """Opens the window on a trace, with any results that a workspace has, and returns when it is closed."""
    work = _as_workspace("show", trace)
    from gkviewer.gui.app import open_window

    open_window(work)


def _warn(messages: Iterable[str]) -> None:
    """Reports what the commands print on stderr, at the line that called the API."""
    for message in messages:
        warnings.warn(message, RuntimeWarning, stacklevel=3)


def _flattened(inputs: Any, work: object) -> Any:
    """The arguments of a PyTorch module, as the inputs of its graph. Any other inputs are returned as they are."""
    if not holds_tensors(inputs):
        return inputs
    trace = work.trace if isinstance(work, Workspace) else work
    graph = trace.graph if isinstance(trace, Trace) else trace
    return inputs_from_call(inputs, graph.facts.metadata if isinstance(graph, Graph) else {})


def _as_graph(function: str, given: object) -> Graph:
    if isinstance(given, Graph):
        return given
    if arguments.is_path(given) or arguments.is_onnx_model(given) or pytorch.is_exported_program(given):
        return load(given)
    raise arguments.wrong(function, "an ExportedProgram, a path, a graph or an onnx.ModelProto", given)


def _as_workspace(function: str, given: object) -> Workspace:
    if isinstance(given, Workspace):
        return given
    if isinstance(given, Trace):
        return Workspace(given, given.graph.name)
    raise GkError(f"{function} takes what gkviewer.optimize or gkviewer.open returns, not {arguments.kind_of(given)}")
