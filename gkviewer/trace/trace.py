"""A trace is a journal of edits, as plain data. Step 0 is the graph as loaded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from numbers import Integral
from pathlib import Path
from typing import Any, TypeAlias

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Edit
from gkviewer.ir.tensor import FileSpan
from gkviewer.support.errors import GkError
from gkviewer.support.text import no_such
from gkviewer.trace.dump_info import DumpInfo
from gkviewer.trace.rule_info import PatternPreview, RuleInfo


class Origin(StrEnum):
    """Who took a step. Whoever records the step says so, since a pass's name could be anyone's."""

    BUILTIN = "builtin"
    """One of our passes."""
    USER = "user"
    """The user's own rules."""
    IMPORTED = "imported"
    """Another tool. The step was found by comparing its graphs, so its rule only describes the change."""


@dataclass(frozen=True)
class Options:
    """What decides a trace, besides the graph."""

    passes: tuple[str, ...] | None = None
    """The passes that are on. None: the default ones."""
    fast_math: bool = False
    unguard: frozenset[str] = frozenset()
    dims: Mapping[str, int] = field(default_factory=dict)
    ranks: int | None = None
    """How many devices an AllReduce spans. None: what the file says, or else one."""
    replicated: frozenset[str] = frozenset()
    """The inputs that are equal on all ranks."""
    rules: tuple[Path, ...] = ()
    """Python files of rules. Tracing runs them, so only the user may name them, and never a file."""
    optimizer: str = ""
    """Another project's optimiser, as in "onnxruntime:extended", whose passes then take the place of ours."""
    skipped: frozenset[str] = frozenset()
    """Those of that optimiser's passes and rules that are off, whatever `passes` says."""


@dataclass(frozen=True)
class Step:
    """One rewrite."""

    number: int
    pass_name: str
    rule: RuleInfo
    subject: str
    """A few words that tell this rewrite from the rule's others."""
    matched: tuple[int, ...]
    bindings: Mapping[str, int]
    guards_off: frozenset[str]
    edit: Edit
    nodes: int
    kernels: int
    note: str = ""
    problems: tuple[str, ...] = ()
    """What the verifier found wrong after this step."""
    overruled: tuple[tuple[str, str], ...] = ()
    """The guards that would have refused it had they been on, each with its reason."""
    replacement: PatternPreview = ()
    copies: Mapping[int, int] = field(default_factory=dict)
    """The new nodes that are copies, each with its original."""
    merged_into: int | None = None
    """The existing node that took over from the matched nodes that it removed, if they were duplicates of one."""
    origin: Origin = Origin.BUILTIN

    @property
    def blamed(self) -> str:
        """Its rule, and where a user wrote that. A step that failed has no edit, and names the very line itself."""
        return f"{self.rule.name}, {self.rule.source}" if self.rule.source and self.edit else self.rule.name


@dataclass(frozen=True)
class Decline:
    """A rewrite that did not happen: a match that a guard refused, or a near miss."""

    pass_name: str
    rule: RuleInfo
    guard: str | None
    """None for a near miss."""
    message: str
    subject: str
    matched: tuple[int, ...]
    bindings: Mapping[str, int]
    culprit: int
    step: int
    """The step whose graph shows it."""
    reader: int | None = None
    """Where the fault is an edge: the node that it leads to from the culprit."""
    replacement: PatternPreview = ()

    @property
    def can_be_unguarded(self) -> bool:
        return self.guard is not None and self.guard not in dict(self.rule.fixed_guards)


Place: TypeAlias = tuple[int, Decline | None]
"""A step's number, and perhaps what was not applied to its graph."""


@dataclass(frozen=True)
class PassRecord:
    """What one pass did: its steps, the rewrites that it did not make, and the graph's counts after it."""

    name: str
    about: str
    enabled: bool
    steps: range
    declines: tuple[Decline, ...]
    nodes: int
    kernels: int
    ops: Mapping[str, int]
    failure: str | None = None
    """Why the pass stopped early, if it did."""
    near_misses: tuple[Decline, ...] = ()
    origin: Origin = Origin.BUILTIN
    dump: DumpInfo | None = None
    """For a pass of a dump folder."""
    onnx_file: FileSpan | None = field(default=None, compare=False)
    """The model that another tool's pass left."""

    @property
    def not_applied(self) -> tuple[Decline, ...]:
        """Closest first."""
        return self.declines + self.near_misses

    @property
    def last_step(self) -> int:
        return self.steps.stop - 1


@dataclass
class Trace:
    """The history of one optimisation: the graph as loaded, and every edit to it, grouped into passes.

    `graph_at` rebuilds the graph after any step.
    """

    graph: Graph
    options: Options = field(default_factory=Options)
    steps: list[Step] = field(default_factory=list)
    """`steps[0]` is step 1."""
    passes: list[PassRecord] = field(default_factory=list)
    second_path: Path | None = field(default=None, compare=False)
    """In a diff, the file that the steps lead to. Saved work keeps only its name."""
    retrace: Callable[[Options], Trace] | None = field(default=None, compare=False)
    """Runs the same passes and rules on the same graph, with other options. Only the process that traced it can."""
    is_cut_short: bool = field(default=False, compare=False)
    """Whether the later passes were not run, since only an earlier step was wanted."""

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"retrace": None}  # a user's rules cannot be pickled

    @property
    def is_imported(self) -> bool:
        """Whether its steps are another tool's, as those of a diff or a folder of dumps are."""
        return any(record.origin is Origin.IMPORTED for record in self.passes)

    def __repr__(self) -> str:
        return f"<Trace of {self.graph.name}, {len(self.steps)} steps>"

    def step_number(self, step: int | str) -> int:
        """From a number, a pass's name (the state after it) or "last"."""
        if not isinstance(step, Integral | str):
            raise GkError(f'a step is a number, a pass\'s name or "last", not {step!r}')
        after = {record.name: record.last_step for record in self.passes} | {"last": len(self.steps)}
        if step in after:
            return after[str(step)]
        try:
            number = int(step)
        except ValueError:
            raise GkError(no_such("step or pass", str(step), after)) from None
        if not 0 <= number <= len(self.steps):
            raise GkError(f"there is no step {number}; the steps are 0 to {len(self.steps)}")
        return number

    def step_range(self, text: str) -> range:
        """From "all", a pass's name (its own steps), or two steps with a dash between them."""
        if text == "all":
            return range(len(self.steps) + 1)
        first, dash, last = text.replace("–", "-").partition("-")
        if first.strip().isdecimal():
            steps = range(self.step_number(first.strip()), self.step_number((last if dash else first).strip()) + 1)
        else:
            steps = self.record_of(text).steps
        if not steps:
            raise GkError(f"there are no steps in {text!r}")
        return steps

    def graph_at(self, step: int | str = "last") -> Graph:
        cursor = Cursor(self)
        cursor.seek(self.step_number(step))
        if cursor.position and self.second_path:
            cursor.graph.path = self.second_path
        if cursor.position:
            ends_here = (record.onnx_file for record in reversed(self.passes) if record.last_step == cursor.position)
            cursor.graph.onnx_file = next(filter(None, ends_here), cursor.graph.onnx_file)
        return cursor.graph

    def rule_counts(self, record: PassRecord) -> dict[str, int]:
        steps = (self.steps[number - 1] for number in record.steps)
        return dict(Counter(step.rule.name for step in steps if step.edit and step.rule.is_rewrite))

    def record_of(self, pass_name: str) -> PassRecord:
        records = {record.name: record for record in self.passes}
        if pass_name not in records:
            raise GkError(no_such("pass", pass_name, records))
        return records[pass_name]

    @property
    def problems(self) -> list[str]:
        found = [f"step {step.number} ({step.blamed}): {problem}" for step in self.steps for problem in step.problems]
        stopped = (record for record in self.passes if record.failure and not self.ends_in_failed_step(record))
        return found + [f"{record.name} stopped: {record.failure}" for record in stopped]

    def ends_in_failed_step(self, record: PassRecord) -> bool:
        """Whether its last step tells why it stopped."""
        return bool(record.steps) and record.failure in self.steps[record.last_step - 1].problems


class Cursor:
    """A graph that moves through a trace, at the cost of the edits on the way."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.graph = trace.graph.copy()
        self.position = 0

    def seek(self, number: int) -> None:
        while self.position < number:
            self.graph.apply(self.trace.steps[self.position].edit)
            self.position += 1
        while self.position > number:
            self.position -= 1
            self.graph.apply(self.trace.steps[self.position].edit, backwards=True)
