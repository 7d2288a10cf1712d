"""A trace is a journal of edits, as plain data. Step 0 is the graph as loaded."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from gkviewer.errors import GkError
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Edit
from gkviewer.rewrite.rules import RuleCard
from gkviewer.wording import no_such


@dataclass(frozen=True)
class Options:
    """What decides a trace, besides the graph."""

    passes: tuple[str, ...] | None = None
    """The passes that are on. None: the default ones."""
    fast_math: bool = False
    unguard: frozenset[str] = frozenset()
    dims: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Step:
    """One rewrite."""

    number: int
    pass_name: str
    rule: RuleCard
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


@dataclass(frozen=True)
class Decline:
    """A match that a guard refused, in the graph as its pass left it."""

    pass_name: str
    rule: RuleCard
    guard: str
    message: str
    subject: str
    matched: tuple[int, ...]
    bindings: Mapping[str, int]
    culprit: int


@dataclass(frozen=True)
class PassRecord:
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

    @property
    def last_step(self) -> int:
        return self.steps.stop - 1


@dataclass
class Trace:
    graph: Graph
    options: Options = field(default_factory=Options)
    steps: list[Step] = field(default_factory=list)
    """`steps[0]` is step 1."""
    passes: list[PassRecord] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<Trace of {self.graph.name}, {len(self.steps)} steps>"

    def step_number(self, step: int | str) -> int:
        """From a number, a pass's name (the state after it) or "last"."""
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

    def graph_at(self, step: int | str = "last") -> Graph:
        cursor = Cursor(self)
        cursor.seek(self.step_number(step))
        return cursor.graph

    def rule_counts(self, record: PassRecord) -> dict[str, int]:
        return dict(Counter(self.steps[number - 1].rule.name for number in record.steps))

    @property
    def problems(self) -> list[str]:
        found = [
            f"step {step.number} ({step.rule.name}): {problem}" for step in self.steps for problem in step.problems
        ]
        return found + [f"{record.name} stopped: {record.failure}" for record in self.passes if record.failure]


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
