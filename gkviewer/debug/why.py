"""Why a node was not fused, or two are not one kernel. Every reason comes from the passes' own matcher and guards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from gkviewer.ir.node import Node
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.passes import adam_fusion, batch_norm_fusion
from gkviewer.passes.borders import KernelBorders
from gkviewer.passes.pipeline import PIPELINE
from gkviewer.passes.user_rules import load_rules
from gkviewer.rewrite.match_result import decline_of_near_miss
from gkviewer.rewrite.matching import height_of, users_within
from gkviewer.rewrite.near_misses import LEAST_SHARE, NearMiss, near_miss
from gkviewer.support.errors import GkError
from gkviewer.support.text import no_such
from gkviewer.trace.provenance import parents_in
from gkviewer.trace.trace import Decline, Origin, PassRecord, Trace

_MAX_BORDERS = 6
_MAX_NAMED = 50
_KERNEL_PASSES = ("cluster", "split")
_FUSING_PASSES = (adam_fusion.PASS.name, batch_norm_fusion.PASS.name, *_KERNEL_PASSES)
"""Their reasons come first, since they answer the question as it was put."""


@dataclass
class WhyAnswer:
    question: str
    reasons: list[Decline] = field(default_factory=list)
    """Closest first."""
    notes: list[str] = field(default_factory=list)
    """What did happen."""


def all_nodes(trace: Trace) -> dict[int, Node]:
    """Those of every step, each as it first was."""
    nodes = dict(trace.graph.nodes)
    for step in trace.steps:
        nodes |= {id: new for id, (old, new) in step.edit.items() if new and not old}
    return nodes


def _nodes_named(trace: Trace, name: str) -> list[Node]:
    """By a node's name, with or without its scope, or by the name of the output that it gives."""
    nodes = all_nodes(trace)
    output = trace.graph.output
    found = [node for node in nodes.values() if name in (node.shown_name, f"{node.scope}/{node.shown_name}")]
    given = dict(zip(output.attrs.get("names") or (), output.inputs, strict=False))
    if not found and name not in given:
        raise GkError(no_such("node", name, [*(node.shown_name for node in trace.graph), *given]))
    return found[:_MAX_NAMED] or [nodes[given[name]]]


def ask_by_name(trace: Trace, pass_name: str | None, names: Sequence[str]) -> WhyAnswer:
    """About the passes, one node, or a pair. Where several nodes have the one name that is given, about each."""
    why_not = WhyNot(trace, pass_name)
    named = [_nodes_named(trace, name) for name in names]
    if len(named) > 2:
        raise GkError("name one node, or two")
    if len(named) == 2:
        for name, nodes in zip(names, named, strict=True):
            if len(nodes) > 1:
                raise GkError(f"several nodes are called {name}; add the scope, as in {nodes[0].scope}/{name}")
        return why_not.about_pair(named[0][0].id, named[1][0].id)
    first, *others = [why_not.about_node(node.id) for node in named[0]] if named else [why_not.about_passes()]
    for other in others:
        first.reasons += [reason for reason in other.reasons if reason not in first.reasons]
        first.notes += [note for note in other.notes if note not in first.notes]
    return first


class WhyNot:
    """Questions about one trace, perhaps about only one of its passes."""

    def __init__(self, trace: Trace, pass_name: str | None = None) -> None:
        self._trace = trace
        self._records = [trace.record_of(pass_name)] if pass_name else trace.passes
        self._is_for_one_pass = pass_name is not None
        self._nodes = all_nodes(trace)

    def about_passes(self) -> WhyAnswer:
        reasons = [reason for record in self._records for reason in record.not_applied]
        return WhyAnswer("What was not applied?", reasons, self._idle_passes())

    def about_node(self, id: int) -> WhyAnswer:
        answer = WhyAnswer(f"Why was {self._nodes[id].shown_name} not fused?", notes=self._idle_passes())
        history, last = self._follow(id, answer.notes)
        for record in self._records:
            answer.reasons += [reason for reason in record.not_applied if history & self._concerns(reason)]
        if not answer.reasons and self._is_for_one_pass and self._records[0].enabled:
            answer.reasons += self._nearest_patterns(self._records[0], history)
        if self._borders and any(record.name in _KERNEL_PASSES for record in self._records):
            known = {(reason.guard, reason.culprit) for reason in answer.reasons}
            borders = (self._placed(reason) for reason in self._borders.around(last))
            distinct = {(reason.guard, reason.culprit): reason for reason in borders}
            answer.reasons += [reason for key, reason in distinct.items() if key not in known][:_MAX_BORDERS]
            answer.notes += self._borders.whereabouts(last)
        answer.reasons.sort(key=lambda reason: reason.pass_name not in _FUSING_PASSES)
        if not (answer.reasons or answer.notes):
            answer.notes.append("no rule comes near it")
        return answer

    def about_pair(self, first: int, second: int) -> WhyAnswer:
        names = [self._nodes[id].shown_name for id in (first, second)]
        answer = WhyAnswer("Why are {} and {} not one kernel?".format(*names))
        ends = [self._follow(id, answer.notes)[1] for id in (first, second)]
        if self._borders is None:
            answer.notes.append("the last step is not a valid graph, so it has no kernels")
        elif not all(computing := [self._borders.computing(ids) for ids in ends]):
            answer.notes += [
                f"no kernel computes {name}" for name, ids in zip(names, computing, strict=True) if not ids
            ]
        else:
            reason, note = self._borders.between(*computing)
            answer.reasons += [self._placed(reason)] if reason else []
            answer.notes += [note] if note else []
            if not reason and any(record.name == "cluster" and not record.enabled for record in self._trace.passes):
                answer.notes.append("cluster is off")
        return answer

    @cached_property
    def _borders(self) -> KernelBorders | None:
        try:
            return KernelBorders(self._trace.graph_at())
        except GkError:
            return None

    def _placed(self, reason: Decline) -> Decline:
        return replace(reason, step=len(self._trace.steps))

    def _idle_passes(self) -> list[str]:
        notes = [f"{record.name} stopped: {record.failure}" for record in self._records if record.failure]
        if self._is_for_one_pass and not self._records[0].enabled:
            notes.append(f"{self._records[0].name} is off")
        return notes

    def _concerns(self, reason: Decline) -> set[int]:
        return {*reason.matched, reason.culprit, *(id for id in reason.bindings.values() if not self._computes(id))}

    def _computes(self, id: int) -> bool:
        return operator_of(self._nodes[id]).computes

    def _follow(self, id: int, notes: list[str]) -> tuple[set[int], set[int]]:
        """Every node that has stood for this one, and those that do in the end."""
        history = {id}
        standing = {id}
        for step in self._trace.steps:
            gone = {id for id in standing & step.edit.keys() if step.edit[id][1] is None}
            if gone or not standing.isdisjoint(step.copies.values()):
                passing = gone | standing.intersection(step.copies.values())
                successors = {
                    new for new, ids in parents_in(step).items() if passing.intersection(ids) and self._computes(new)
                }
                history |= successors
                # A padded product is still that product, and its padding is not.
                same = {
                    new for new in successors if self._nodes[new].op == self._nodes[id].op and self._is_library(new)
                }
                standing = standing - gone | (same or successors)
                if id in gone:
                    what = "rewrote" if successors else "removed"
                    notes.append(f"step {step.number} ({step.rule.name}) {what} {self._nodes[id].shown_name}")
        return history, standing

    def _is_library(self, id: int) -> bool:
        return operator_of(self._nodes[id]).kind is Kind.LIBRARY

    def _nearest_patterns(self, record: PassRecord, history: Iterable[int]) -> list[Decline]:
        """However far off they are, since the user asked about this very place."""
        graph = self._trace.graph_at(record.last_step)
        if record.origin is Origin.IMPORTED:
            return []
        rules = next((pass_.patterns for pass_ in PIPELINE if pass_.name == record.name), ())
        rules = load_rules(self._trace.options.rules) if record.origin is Origin.USER else rules
        nears = []
        for rule in (rule for rule in rules if rule.info.preview):
            for node in (graph[id] for id in sorted(history) if id in graph):
                for anchor in (node, *users_within(graph, node, height_of(rule.patterns[0]))):
                    near = near_miss(graph, rule, anchor) if rule.could_start_on(anchor) or anchor is node else None
                    if near and (near.mismatch.node is node or any(node is each for each in near.found.inside)):
                        nears.append(near)
        closest: dict[str, NearMiss] = {}
        for near in sorted(nears, key=lambda near: (near.share, near.closeness), reverse=True):
            if near.share >= LEAST_SHARE or not closest:
                closest.setdefault(near.rule.info.name, near)
        return [decline_of_near_miss(graph, near, record.name, record.last_step) for near in closest.values()]
