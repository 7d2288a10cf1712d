"""The driver runs passes, and records all that they do and decline to do."""

from __future__ import annotations

import traceback
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from gkviewer.errors import GkError
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import UNKNOWN
from gkviewer.ops.census import Census
from gkviewer.ops.uses import written_by
from gkviewer.ops.verify import check_nodes, check_structure
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.matching import find
from gkviewer.rewrite.ordering import substitute
from gkviewer.rewrite.rules import Guard, Match, Refusal, Rule, RuleCard
from gkviewer.rewrite.trace import Cursor, Decline, Options, PassRecord, Step, Trace

MAX_SWEEPS = 32
MAX_GROWTH = 16
"""Rules that make the graph this many times larger are taken never to end."""


@dataclass(frozen=True)
class Pass:
    name: str
    about: str
    run: Callable[[Driver], None]
    rules: tuple[RuleCard, ...]
    default: bool = True

    @staticmethod
    def of_rules(name: str, about: str, rules: Sequence[Rule], default: bool = True) -> Pass:
        return Pass(name, about, lambda driver: driver.apply_rules(rules), tuple(rule.card for rule in rules), default)


class Driver:
    def __init__(self, graph: Graph, options: Options) -> None:
        self.trace = Trace(graph, options)
        self.graph = graph.copy()
        self._census = Census(graph)
        self._hazards = set(check_structure(graph).hazards)
        self._constants_made = 0
        self._broken = False
        self._pass_name = ""
        self._declines: list[Decline] = []

    def is_on(self, guard: Guard) -> bool:
        options = self.trace.options
        return guard.name not in options.unguard and not (options.fast_math and guard.waived_by_fast_math)

    def run(self, pass_: Pass, enabled: bool = True) -> PassRecord:
        self._pass_name, self._declines = pass_.name, []
        first, failure = len(self.trace.steps) + 1, None
        if enabled and not self._broken:
            try:
                pass_.run(self)
            except GkError as error:
                failure = str(error)
        steps = range(first, len(self.trace.steps) + 1)
        if steps:
            self._verify(steps)
        # A later rewrite of the same pass may have removed a declined match.
        declines = tuple(decline for decline in self._declines if all(id in self.graph for id in decline.matched))
        counts = self._census.nodes, self._census.kernels, self._census.ops
        self.trace.passes.append(PassRecord(pass_.name, pass_.about, enabled, steps, declines, *counts, failure))
        return self.trace.passes[-1]

    @contextmanager
    def step(
        self,
        rule: RuleCard,
        subject: str,
        matched: Iterable[int],
        bindings: Mapping[str, int] | None = None,
        note: str = "",
        guards: Sequence[Guard] = (),
    ) -> Iterator[Editor]:
        """Records what the block does with the editor as one step. If the block raises, nothing has changed."""
        editor, ids = Editor(self.graph), tuple(matched)
        try:
            yield editor
            edit, touched = editor.finish()
        except Exception:
            editor.roll_back()
            raise
        if not edit:
            return
        self._census.apply(edit)
        made = (new for old, new in edit.values() if new and not old and new.op == "Const")
        self._constants_made += sum(node.attrs["value"].held_bytes for node in made)
        problems = tuple(check_nodes(self.graph, touched))
        off = frozenset(guard.name for guard in guards if not self.is_on(guard))
        counts = self._census.nodes, self._census.kernels
        number = len(self.trace.steps) + 1
        step = Step(number, self._pass_name, rule, subject, ids, bindings or {}, off, edit, *counts, note, problems)
        self.trace.steps.append(step)
        if problems:
            self._broken = True
            raise GkError(f"step {number} left the graph invalid, so no more passes were run")

    def decline(
        self,
        rule: RuleCard,
        guard: Guard,
        message: str,
        matched: Sequence[int],
        culprit: int,
        bindings: Mapping[str, int] | None = None,
        subject: str | None = None,
    ) -> None:
        subject = subject or self.graph[culprit].shown_name
        self._declines.append(
            Decline(self._pass_name, rule, guard.name, message, subject, tuple(matched), bindings or {}, culprit)
        )

    def apply_rules(self, rules: Sequence[Rule]) -> None:
        """Sweeps from the inputs to the outputs, the first rule that applies winning, until nothing changes."""
        limit = MAX_GROWTH * len(self.graph) + 1000
        for _ in range(MAX_SWEEPS):
            before, self._declines = len(self.trace.steps), []
            for id in [node.id for node in self.graph.order()]:
                for rule in rules:
                    if id in self.graph and self._try(rule, self.graph[id]):
                        break
            if len(self.trace.steps) == before:
                return
            if len(self.graph) > limit:
                break
        raise GkError(f"the rules keep rewriting their own results; the last was {self.trace.steps[-1].rule.name}")

    def _try(self, rule: Rule, anchor: Node) -> bool:
        if rule.starts_on is not None and anchor.op not in rule.starts_on:
            return False
        if anchor.type == UNKNOWN and anchor.op != "Dynamic":  # nothing can be promised of a value of unknown type
            return False
        try:
            return self._apply_or_decline(rule, anchor)
        except GkError as error:
            if self._broken:
                raise
            raise GkError(f"{rule.card.name} failed at {anchor.shown_name}: {error}") from error
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"
            raise GkError(f"{rule.card.name} failed at {anchor.shown_name}: {cause}") from error

    def _apply_or_decline(self, rule: Rule, anchor: Node) -> bool:
        refused: list[tuple[int, Match, Refusal]] = []
        for found in find(self.graph, rule.patterns, anchor):
            match = Match(
                self.graph,
                rule,
                found,
                {guard.name for guard in rule.guards if not self.is_on(guard)},
                self._constants_made,
            )
            if objection := _first_objection(match):
                refused.append((objection[0], match, objection[1]))
                continue
            with self.step(
                rule.card, subject_of(self.graph, anchor), match.inside, _ids(match), guards=rule.guards
            ) as editor:
                substitute(editor, match, match.results)
            return True
        if refused:
            # The reading that passed the most guards is the one that was meant.
            position, match, refusal = max(refused, key=lambda entry: entry[0])
            culprit, guard = (refusal.culprit or anchor).id, rule.guards[position]
            self.decline(
                rule.card,
                guard,
                refusal.message,
                list(match.inside),
                culprit,
                _ids(match),
                subject_of(self.graph, anchor),
            )
        return False

    def _verify(self, steps: range) -> None:
        """Checks the whole graph once for the pass, and only on a fault searches for the step that made it."""
        findings = check_structure(self.graph)
        if findings.beyond(self._hazards):
            cursor = Cursor(self.trace)

            def problems_at(number: int) -> list[str]:
                cursor.seek(number)
                return check_structure(cursor.graph).beyond(self._hazards)

            number = steps[bisect_left(steps, True, key=lambda number: bool(problems_at(number)))]
            step = self.trace.steps[number - 1]
            self.trace.steps[number - 1] = replace(step, problems=(*step.problems, *problems_at(number)))
        self._hazards |= set(findings.hazards)
        self._broken |= bool(findings.faults)


def _first_objection(match: Match) -> tuple[int, Refusal] | None:
    for position, guard in enumerate(match.rule.guards):
        refusal = guard.check(match) if guard.check and guard.name not in match.guards_off else None
        if isinstance(refusal, str | Refusal):
            return position, Refusal(refusal) if isinstance(refusal, str) else refusal
        if refusal is not None:  # False would be meant as "no", and read as "no objection"
            raise GkError(f"the guard {guard.name} must return None to allow a match, or a reason, not {refusal!r}")
    return None


def _ids(match: Match) -> dict[str, int]:
    return {name: node.id for name, node in match.bindings.items()}


def subject_of(graph: Graph, node: Node) -> str:
    """The parameter that a node writes, or else its name, with enough of its scope to tell it from its like."""
    if written := written_by(graph, node):
        return written[0].shown_name
    parent = node.scope.rpartition("/")[2]
    return f"{parent}/{node.name}" if node.name and parent and parent not in node.name else node.shown_name
