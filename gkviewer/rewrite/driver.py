"""The driver runs passes, and records all that they do and decline to do."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property

from gkviewer.analysis.counts import GraphCounts
from gkviewer.analysis.dataflow import Dataflow
from gkviewer.analysis.verify import changed_outputs, check_nodes, check_structure
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Edit, Node
from gkviewer.ops.operator import operator_of
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.match_result import (
    BrokenGraph,
    MatchResult,
    RuleFailure,
    decline_of_departure,
    decline_of_near_miss,
    evaluate_match,
    ids_of,
    is_on,
    overruled,
    rule_error_context,
    subject_of,
)
from gkviewer.rewrite.near_misses import can_be_notable, near_miss, one_for_each_site
from gkviewer.rewrite.previews import preview_of_replacement
from gkviewer.rewrite.replace import substitute
from gkviewer.rewrite.rules import Guard, Match, Refusal, Rule
from gkviewer.support.errors import GkError
from gkviewer.trace.rule_info import PatternPreview, RuleInfo
from gkviewer.trace.trace import Cursor, Decline, Options, Origin, PassRecord, Step, Trace

MAX_SWEEPS = 32
MAX_GROWTH = 16
"""Rules that make the graph this many times larger are taken never to end."""


@dataclass(frozen=True)
class Pass:
    """One stage of the pipeline: a function that rewrites the driver's graph, and the rules that it reports."""

    name: str
    about: str
    run: Callable[[Driver], None]
    rules: tuple[RuleInfo, ...]
    default: bool = True
    patterns: Sequence[Rule] = ()
    """Those of its rules that are patterns, and so can be nearly matched."""
    origin: Origin = Origin.BUILTIN

    @staticmethod
    def of_rules(name: str, about: str, rules: Sequence[Rule], default: bool = True) -> Pass:
        infos = tuple(rule.info for rule in rules)
        return Pass(name, about, lambda driver: driver.apply_rules(rules), infos, default, rules)


class Driver:
    """Runs passes on a copy of a graph, and records a trace of what they do and decline to do.

    A pass is given the driver. It calls `apply_rules`, or edits the graph itself inside `step` and reports what it
    leaves alone with `decline`. Each step is type-checked, and the whole graph is verified after each pass.
    """

    def __init__(self, graph: Graph, options: Options) -> None:
        self.trace = Trace(graph, options)
        self.graph = graph.copy()
        self.declines: list[Decline] = []
        """Those of the pass that is running."""
        self._counts = GraphCounts(graph)
        self._flow: Dataflow | None = None
        self._hazards: set[int] = set()
        """The parameters that earlier passes have left with a hazard."""
        self._loaded_launches = [node.id for node in graph if node.launch]
        self._constants_made = 0
        self._broken = False
        self._pass_name = ""
        self._origin = Origin.BUILTIN
        self._replacements: dict[str, PatternPreview] = {}
        """For each rule, the latest that it made, to show beside the sites where it made none."""

    @property
    def flow(self) -> Dataflow:
        """The dataflow of the graph as it is now. It is kept across steps that only set labels."""
        self._flow = self._flow or Dataflow(self.graph)
        return self._flow

    @cached_property
    def _loaded_hazards(self) -> set[int]:
        """Needed only once a pass has left something to blame, which is seldom."""
        return set(check_structure(self.trace.graph).hazards)

    def is_on(self, guard: Guard) -> bool:
        return is_on(guard, self.trace.options)

    def has_run(self, pass_: Pass) -> bool:
        """Whether this earlier pass was on."""
        return any(record.name == pass_.name and record.enabled for record in self.trace.passes)

    def drop_repeated_declines(self) -> None:
        """For a pass that tries an earlier one's rules again: keeps only the sites which that did not decline."""
        earlier = {(each.rule.name, each.matched[:1]) for record in self.trace.passes for each in record.declines}
        self.declines = [each for each in self.declines if (each.rule.name, each.matched[:1]) not in earlier]

    def run(self, pass_: Pass, enabled: bool = True) -> PassRecord:
        self._pass_name = pass_.name
        self._origin = pass_.origin
        self.declines = []
        first = len(self.trace.steps) + 1
        failure = None
        near_misses = []
        if enabled and not self._broken:
            try:
                pass_.run(self)
                near_misses = self._near_misses(pass_.patterns)
            except GkError as error:
                failure = str(error)
                if isinstance(error, RuleFailure) and error.rule.source:
                    self._record_failure(error)
        steps = range(first, len(self.trace.steps) + 1)
        if steps:
            self._verify(steps)
        # A later rewrite of the same pass may have removed a declined match.
        standing = [each for each in self.declines if all(id in self.graph for id in (*each.matched, each.culprit))]
        declines = tuple(map(self._finished, sorted(standing, key=_closeness, reverse=True)))
        record = PassRecord(
            name=pass_.name,
            about=pass_.about,
            enabled=enabled,
            steps=steps,
            declines=declines,
            nodes=self._counts.nodes,
            kernels=self._counts.kernels,
            ops=self._counts.ops,
            failure=failure,
            near_misses=tuple(map(self._finished, near_misses)),
            origin=pass_.origin,
        )
        self.trace.passes.append(record)
        return record

    def _record_failure(self, failure: RuleFailure) -> None:
        """Records a rule's failure as a step that changes nothing, so that the user can look at the place."""
        matched = tuple(id for id in failure.matched if id in self.graph)
        subject = subject_of(self.graph, self.graph[matched[0]]) if matched else failure.rule.name
        self.trace.steps.append(
            Step(
                number=len(self.trace.steps) + 1,
                pass_name=self._pass_name,
                rule=failure.rule,
                subject=subject,
                matched=matched,
                bindings={},
                guards_off=frozenset(),
                edit={},
                nodes=self._counts.nodes,
                kernels=self._counts.kernels,
                problems=(str(failure),),
                origin=self._origin,
            )
        )

    def _finished(self, decline: Decline) -> Decline:
        replacement = self._replacements.get(decline.rule.name) or decline.replacement
        return replace(decline, step=len(self.trace.steps), replacement=replacement)

    @contextmanager
    def step(
        self,
        rule: RuleInfo,
        subject: str,
        matched: Iterable[int],
        bindings: Mapping[str, int] | None = None,
        note: str = "",
        guards: Sequence[Guard] = (),
        overruled: Iterable[tuple[str, str]] = (),
    ) -> Iterator[Editor]:
        """Records what the block does with the editor as one step. If the block raises, nothing has changed."""
        editor = Editor(self.graph)
        ids = tuple(matched)
        try:
            yield editor
            edit, touched = self._finish(editor)
        except Exception:
            editor.roll_back()
            raise
        if not edit:
            return
        self._counts.apply(edit)
        made = (new for old, new in edit.values() if new and not old and new.op == "Const")
        self._constants_made += sum(node.attrs["value"].held_bytes for node in made)
        if all(old and new and _only_labels_differ(old, new) for old, new in edit.values()):
            touched = [node for node in touched if not operator_of(node).can_join_kernel]
        else:
            self._flow = None
        faults = check_nodes(self.graph, touched)
        off = frozenset(guard.name for guard in guards if not self.is_on(guard))
        number = len(self.trace.steps) + 1
        self.trace.steps.append(
            Step(
                number=number,
                pass_name=self._pass_name,
                rule=rule,
                subject=subject,
                matched=ids,
                bindings=bindings or {},
                guards_off=off,
                edit=edit,
                nodes=self._counts.nodes,
                kernels=self._counts.kernels,
                note=note,
                problems=(*faults, *changed_outputs(edit)),
                overruled=tuple(overruled),
                replacement=self._replacements.get(rule.name, ()),
                copies=editor.copies,
                merged_into=editor.merged_into,
                origin=self._origin,
            )
        )
        if faults:
            self._broken = True
            raise BrokenGraph(f"step {number} left the graph invalid, so no more passes were run")

    def _finish(self, editor: Editor) -> tuple[Edit, list[Node]]:
        # Any rewrite may make the kernels of a launch that came with the file depend on each other.
        while self._loaded_launches:
            if (id := self._loaded_launches.pop()) in self.graph:
                editor.update(id, launch=None)
        return editor.finish()

    def decline(
        self,
        rule: RuleInfo,
        guard: Guard,
        refusal: Refusal,
        matched: Iterable[int],
        bindings: Mapping[str, int] | None = None,
        subject: str | None = None,
    ) -> None:
        """Records that a guard refused a rewrite of the matched nodes."""
        message, culprit, reader = refusal
        assert culprit
        self.declines.append(
            Decline(
                pass_name=self._pass_name,
                rule=rule,
                guard=guard.name,
                message=message,
                subject=subject or culprit.shown_name,
                matched=tuple(matched),
                bindings=bindings or {},
                culprit=culprit.id,
                step=len(self.trace.steps),
                reader=reader.id if reader else None,
            )
        )

    def result(self, rule: Rule, anchor: Node) -> MatchResult | None:
        return evaluate_match(self.graph, rule, anchor, self.trace.options, self._constants_made)

    def apply_rules(self, rules: Sequence[Rule], spared: Set[int] = frozenset()) -> None:
        """Sweeps from the inputs to the outputs, the first rule that applies winning, until nothing changes.

        No match starts on a node that is `spared`.
        """
        limit = MAX_GROWTH * len(self.graph) + 1000
        graph = self.graph
        rules_for = cache(lambda op: [rule for rule in rules if rule.may_start_on(op)])
        for _ in range(MAX_SWEEPS):
            before = len(self.trace.steps)
            self.declines = []
            for id in [node.id for node in graph.order()]:
                if (node := graph.nodes.get(id)) and id not in spared:
                    for rule in rules_for(node.op):
                        if rule.may_match(graph, node) and self._try(rule, node):
                            break
            if len(self.trace.steps) == before:
                return
            if len(self.graph) > limit:
                break
        last = self.trace.steps[-1]
        named = f"{last.rule.name} ({last.rule.source})" if last.rule.source else last.rule.name
        made = tuple(id for id, (old, _) in last.edit.items() if old is None)
        passed = f"{limit:,} nodes" if len(self.graph) > limit else f"{MAX_SWEEPS} sweeps"
        cause = f"the rules keep rewriting their own results; the last was {named}, at the limit of {passed}"
        raise RuleFailure(cause, last.rule, made)

    def _try(self, rule: Rule, anchor: Node) -> bool:
        with rule_error_context(rule, anchor):
            result = self.result(rule, anchor)
            if result and result.guard:
                self._decline_match(result.match, result.guard, result.refusal)
            elif result:
                self._apply(result.match)
        return bool(result and not result.guard)

    def _apply(self, match: Match) -> None:
        rule = match.rule
        bindings = ids_of(match.bindings)
        said = overruled(match, self.trace.options.unguard)
        extra_edits = [guard.undo_repair(match) for guard in rule.guards if guard.undo_repair and not self.is_on(guard)]
        self._record_preview(match)
        subject = subject_of(self.graph, match.root)
        with self.step(rule.info, subject, match.inside, bindings, guards=rule.guards, overruled=said) as editor:
            values = substitute(editor, match, match.results)
            for extra_edit in extra_edits:
                extra_edit(editor, values)

    def _decline_match(self, match: Match, guard: Guard, refusal: Refusal) -> None:
        info = match.rule.info
        if match.rule.search and self.declines and self.declines[-1].matched[:1] == (match.root.id,):
            return  # a pattern for one spelling has just said why
        refusal = refusal._replace(culprit=refusal.culprit or match.root)
        self.decline(info, guard, refusal, match.inside, ids_of(match.bindings), subject_of(self.graph, match.root))
        if info.name not in self._replacements:
            self._replacements[info.name] = ()
            with suppress(Exception):  # the guard may be there because no replacement can be built
                self._record_preview(match)

    def _record_preview(self, match: Match) -> None:
        if (info := match.rule.info).preview:
            preview = preview_of_replacement(match.results, ids_of(match.bindings))
            if preview != self._replacements.get(info.name):  # equal ones stay one object
                self._replacements[info.name] = preview

    def _near_misses(self, rules: Sequence[Rule]) -> list[Decline]:
        graph = self.graph
        found = []
        declined = {id for decline in self.declines for id in decline.matched}
        present = {node.op for node in graph.nodes.values()} if rules else set()
        for rule in (rule for rule in rules if not rule.search and can_be_notable(rule, present)):
            for anchor in graph:
                if rule.could_start_on(anchor) and anchor.id not in declined:
                    with rule_error_context(rule, anchor):
                        near = near_miss(graph, rule, anchor)
                    if near and near.is_notable:
                        found.append(near)
        sites = one_for_each_site(found, declined)
        # A pattern that differs in several places cannot say which is at fault, and a rule's own search can.
        explained = declined | {near.anchor.id for near in sites if near.is_only_mismatch}
        departures = self._departures([rule for rule in rules if rule.search], explained)
        read = {id for departure in departures for id in departure.matched}
        rest = (near for near in sites if near.anchor.id not in read)
        return [*(decline_of_near_miss(graph, near, self._pass_name, 0) for near in rest), *departures]

    def _departures(self, rules: Sequence[Rule], explained: Set[int]) -> list[Decline]:
        """The near misses that these rules' own searches find, one for each site that has no explanation yet."""
        found: dict[int, Decline] = {}
        for rule in reversed(rules):  # the last is the plainest
            for anchor in (node for node in self.graph if rule.may_start_on(node.op) and node.id not in found):
                with rule_error_context(rule, anchor):
                    decline = decline_of_departure(self.graph, rule, anchor, self._pass_name)
                if decline and anchor.id not in explained:
                    found[anchor.id] = decline
        return list(found.values())

    def _verify(self, steps: range) -> None:
        """Checks the whole graph once for the pass, and only on a fault searches for the step that made it."""
        findings = check_structure(self.graph, lambda _: self.flow)
        if findings.faults or findings.hazards:
            self._hazards |= self._loaded_hazards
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


def _only_labels_differ(old: Node, new: Node) -> bool:
    return (
        (old.op, old.inputs, old.function) == (new.op, new.inputs, new.function)
        and old.type is new.type
        and old.attrs is new.attrs
    )


def _closeness(decline: Decline) -> tuple[int, int]:
    """The more guards a match passed, and the more it would have rewritten, the closer it came."""
    return [name for name, _ in decline.rule.guards].index(decline.guard or ""), len(decline.matched)
