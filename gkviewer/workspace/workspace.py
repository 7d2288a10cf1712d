"""The open work: a trace, and what running it has shown. The window, the commands and Python all act through it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from gkviewer.backends.onnxruntime.settings import device_for
from gkviewer.backends.registry import open_device
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array
from gkviewer.runtime.backend import Backend, Progress, silently
from gkviewer.runtime.config import AUTO, DEFAULT_CONFIG, RunConfig
from gkviewer.runtime.error_context import error_context
from gkviewer.support.errors import GkError
from gkviewer.support.version import now, this_version
from gkviewer.trace.trace import PassRecord, Step, Trace

if TYPE_CHECKING:
    from gkviewer.comparison.result import Comparison
    from gkviewer.debug.bisect import Bisection
    from gkviewer.debug.layers.result import Layers
    from gkviewer.debug.step_check import StepCheck
    from gkviewer.debug.why import WhyAnswer
    from gkviewer.runtime.inputs.feeds import Feeds

JSON: TypeAlias = "bool | int | float | str | Sequence[JSON] | Mapping[str, JSON] | None"
StepName: TypeAlias = int | str
"""A step's number, a pass's name (the state after it), or "last"."""


class RunResult(NamedTuple):
    """What one step gave, and where and on what it ran."""

    values: dict[str, Array]
    """Outputs as `out/<name>`, and updated parameters as `state/<name>`."""
    backend: Backend
    feeds: Feeds


@dataclass(repr=False)
class Workspace:
    """A trace with its latest results. It is also all that a .gkv file holds."""

    trace: Trace
    title: str = ""
    comparison: Comparison | None = None
    compared: tuple[int, int] = (0, 0)
    """The two steps that the comparison is of."""
    bisection: Bisection | None = None
    view: Mapping[str, JSON] = field(default_factory=dict)
    """The window's own. It is stored as given, so whoever reads it must not trust its shape."""
    version: str = field(default_factory=this_version)
    """Of the gkviewer that wrote it. Saving states its own, and its own date."""
    date: str = field(default_factory=now)
    rule_files: tuple[str, ...] = ()
    """The names of the files of rules that made a loaded trace. Only ever shown."""
    has_weights: bool = False
    """Whether the file that it came from was saved with its weights."""
    layers: Layers | None = None
    _as_opened: Trace | None = field(default=None, init=False, compare=False)
    """The trace before any run's inputs bound its sizes, so that a later run may have other sizes."""

    def __repr__(self) -> str:
        return f"<Workspace of {self.title}, {len(self.steps)} steps>"

    # In Python it stands in for its trace.

    @property
    def graph(self) -> Graph:
        return self.trace.graph

    @property
    def steps(self) -> list[Step]:
        return self.trace.steps

    @property
    def passes(self) -> list[PassRecord]:
        return self.trace.passes

    @property
    def problems(self) -> list[str]:
        return self.trace.problems

    def graph_at(self, step: StepName = "last") -> Graph:
        return self.trace.graph_at(step)

    @property
    def origin(self) -> tuple[str, str]:
        """The version and the date of its results, which saving again does not change."""
        conditions = self.comparison.conditions if self.comparison else None
        return (conditions.version, conditions.date) if conditions else (self.version, self.date)

    @property
    def rule_file_names(self) -> tuple[str, ...]:
        return tuple(path.name for path in self.trace.options.rules) or self.rule_files

    def run(
        self, step: StepName | None = None, config: RunConfig = DEFAULT_CONFIG, progress: Progress = silently
    ) -> RunResult:
        """Runs the graph of one step, once. None stands for the last or, in a folder, the dump that MindSpore runs."""
        from gkviewer.comparison.step_range import runnable_span
        from gkviewer.runtime.inputs.feeds import prepare_feeds
        from gkviewer.runtime.run import build, require_support

        config = self.with_device(config)
        backend = open_device(config.device)
        self.bind_sizes(config, step)
        with error_context(self.graph):
            graph = self.graph_at(runnable_span(self.trace)[1] if step is None else step)
            require_support(graph, backend)
            # Another tool's steps may change weights, or begin with a graph that cannot run.
            feeds = prepare_feeds(graph if self.trace.is_imported else self.graph, config.arrays, config.seed)
            return RunResult(build(graph, feeds, backend, progress).run(), backend, feeds)

    def compare(
        self,
        before: StepName | None = None,
        after: StepName | None = None,
        config: RunConfig = DEFAULT_CONFIG,
        progress: Progress = silently,
        by_pass: bool = False,
    ) -> Comparison:
        """Judges and times two steps, and keeps the result. None stands for the first that can run, or the last."""
        from gkviewer.comparison.compare import compare_steps
        from gkviewer.comparison.step_range import chosen_span

        self.bind_sizes(config, before, after)
        first, last = chosen_span(self.trace, before, after)
        by_pass = by_pass or bool(self.trace.options.optimizer)
        self.comparison = compare_steps(self.trace, first, last, self.with_device(config), progress, by_pass)
        self.compared = (first, last)
        return self.comparison

    def bisect(
        self,
        before: StepName | None = None,
        after: StepName | None = None,
        config: RunConfig = DEFAULT_CONFIG,
        progress: Progress = silently,
    ) -> Bisection:
        """Looks between two steps for the one that changes the results, and keeps what it found."""
        from gkviewer.comparison.step_range import chosen_span
        from gkviewer.debug.bisect import bisect_steps

        self.bind_sizes(config, before, after)
        first, last = chosen_span(self.trace, before, after)
        if self.trace.options.optimizer and any(record.onnx_file for record in self.passes):
            from gkviewer.debug.optimizer.bisect import bisect_optimizer

            self.bisection = bisect_optimizer(self.trace, (first, last), self.with_device(config), progress)
        else:
            self.bisection = bisect_steps(self.trace, first, last, self.with_device(config), progress)
        return self.bisection

    def measure_layers(
        self,
        before: StepName | None = None,
        after: StepName | None = None,
        config: RunConfig = DEFAULT_CONFIG,
        progress: Progress = silently,
        max_error: float | None = None,
    ) -> Layers:
        """Measures the error of one step against another value by value, and keeps what it found."""
        from gkviewer.comparison.step_range import chosen_span
        from gkviewer.debug.layers.analysis import analyse_layers

        self.bind_sizes(config, before, after)
        self.layers = analyse_layers(self.trace, chosen_span(self.trace, before, after), config, progress, max_error)
        return self.layers

    def check(self, step: StepName, config: RunConfig = DEFAULT_CONFIG, progress: Progress = silently) -> StepCheck:
        """Runs one rewrite by itself, on the values that reach it."""
        from gkviewer.debug.step_check import check_step

        return check_step(self.trace, self.trace.step_number(step), self.with_device(config), progress)

    def why(self, nodes: Sequence[str] = (), pass_name: str | None = None) -> WhyAnswer:
        """Why rewrites did not happen: anywhere, at one named node, or between two."""
        from gkviewer.debug.why import ask_by_name

        with error_context(self.graph):
            return ask_by_name(self.trace, pass_name, nodes)

    def with_device(self, config: RunConfig) -> RunConfig:
        """onnxruntime's optimiser is judged in onnxruntime, unless another device is named."""
        device = device_for(self.trace.options.optimizer)
        return config.on(device) if device and config.device == AUTO else config

    def input_warnings(self, config: RunConfig) -> list[str]:
        """What is doubtful about the user's arrays, such as floats that overflow their input's dtype."""
        if config.arrays:
            from gkviewer.runtime.inputs.feeds import match_inputs

            with suppress(GkError):  # an early dump may lack the types, and a run reports any other mismatch
                return match_inputs(self.graph, config.arrays).warnings
        return []

    def bind_sizes(self, config: RunConfig, *wanted: StepName | None) -> None:
        """Traces again if the inputs give sizes to symbolic dimensions, since the passes can then fold and fuse more.

        That renumbers the steps, so it is not done when one of those `wanted` is a number other than 0.
        """
        trace = self._as_opened or self.trace
        is_numbered = any(str(step).isdecimal() and str(step) != "0" for step in wanted)
        if not config.arrays or trace.retrace is None or is_numbered:
            return
        from gkviewer.runtime.inputs.feeds import match_inputs

        with error_context(trace.graph):
            sizes = match_inputs(trace.graph, config.arrays).sizes
            if sizes.items() <= self.trace.options.dims.items():
                return
            self.trace = trace.retrace(replace(trace.options, dims={**trace.options.dims, **sizes}))
        self._as_opened = trace
        self.comparison = None
        self.compared = (0, 0)
        self.bisection = None
        self.layers = None
