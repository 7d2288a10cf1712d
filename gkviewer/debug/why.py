"""Why a node was not fused, or two are not one kernel. Every reason comes from the passes' own matcher and guards."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.passes import adam_fusion, batch_norm_fusion
from gkviewer.passes.already_fused import already_fused, fused_forms
from gkviewer.passes.borders import KernelBorders
from gkviewer.passes.pipeline import PIPELINE
from gkviewer.passes.user_rules import load_rules
from gkviewer.rewrite.match_result import decline_of_near_miss
from gkviewer.rewrite.matching import height_of, users_within
from gkviewer.rewrite.near_misses import LEAST_SHARE, NearMiss, near_miss
from gkviewer.rewrite.rules import Rule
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
    """The answer to a why-not question."""

    question: str
    reasons: list[Decline] = field(default_factory=list)
    """Closest first."""
    notes: list[str] = field(default_factory=list)
    """What did happen."""


def all_nodes(trace: Trace) -> dict[int, Node]:
    """Every node that any step has, each as it first was."""
    nodes = dict(trace.graph.nodes)
    for step in trace.steps:
        nodes |= {id: new for id, (old, new) in step.edit.items() if new and not old}
    return nodes


def _nodes_named(trace: Trace, name: str) -> list[Node]:
    """The nodes with this name, with or without their scope, or else the one that gives the output of that name."""
    nodes = all_nodes(trace)
    output = trace.graph.output
    found = [node for node in nodes.values() if name in (node.shown_name, f"{node.scope}/{node.shown_name}")]
    given = dict(zip(output.attrs.get("names") or (), output.inputs, strict=False))
    if not found and name not in given:
        raise GkError(no_such("node", name, [*(node.shown_name for node in trace.graph), *given]))
    return found[:_MAX_NAMED] or [nodes[given[name]]]


def ask_by_name(trace: Trace, pass_name: str | None, names: Sequence[str]) -> WhyAnswer:
    """Answers about the passes (no name), one node, or a pair. Where several nodes have the one name, about each."""
    why_not = WhyNot(trace, pass_name)
    named = [_nodes_named(trace, name) for name in names]
    if len(named) > 2:
        raise GkError("name one node, or two")
    if len(named) == 2:
        for name, nodes in zip(names, named, strict=True):
            if len(nodes) > 1:
                raise GkError(f"several nodes are called {name}; add the scope, as in {nodes[0].scope}/{name}")
        return why_not.about_pair(named[0][0].id, named[1][0].id)
    if not named:
        return why_not.about_passes()
    first, *others = [why_not.about_node(node.id) for node in named[0]]
    for other in others:
        first.reasons += [reason for reason in other.reasons if reason not in first.reasons]
        first.notes += [note for note in other.notes if note not in first.notes]
    return first


def _is_builtin(record: PassRecord, *names: str) -> bool:
    """Whether it is one of these passes of ours. Another tool's pass may have the same name."""
    return record.origin is Origin.BUILTIN and record.name in names


def _near_misses(graph: Graph, rule: Rule, node: Node) -> Iterator[NearMiss]:
    """The rule's near misses that involve the node. The pattern's root may be the node, or lie below it."""
    for anchor in (node, *users_within(graph, node, height_of(rule.patterns[0]))):
        if anchor is not node and not rule.could_start_on(anchor):
            continue
        miss = near_miss(graph, rule, anchor)
        if miss and (miss.mismatch.node is node or any(node is each for each in miss.found.inside)):
            yield miss


class _Fate(NamedTuple):
    """What became of a node."""

    forms: set[int]
    """The node, and every node that has stood for it."""
    final: set[int]
    """Those that stand for it after the last step."""
    notes: list[str]
    """A sentence for the step that rewrote or removed it."""


class WhyNot:
    """Answers why-not questions about one trace, or about one of its passes.

    A node is followed through the steps that rewrote it. Its reasons are the declines recorded for any of its forms,
    and the guards that keep its final kernel apart from its neighbours.
    """

    def __init__(self, trace: Trace, pass_name: str | None = None) -> None:
        self._trace = trace
        self._records = [trace.record_of(pass_name)] if pass_name else trace.passes
        self._is_for_one_pass = pass_name is not None
        self._nodes = all_nodes(trace)

    def about_passes(self) -> WhyAnswer:
        reasons = [reason for record in self._records for reason in record.not_applied]
        return WhyAnswer("What was not applied?", reasons, self._idle_passes() + self._already_fused() + self._dumps())

    def about_node(self, id: int) -> WhyAnswer:
        fate = self._follow(id)
        notes = self._idle_passes() + self._already_fused(self._nodes[id]) + fate.notes
        reasons = [
            reason for record in self._records for reason in record.not_applied if fate.forms & self._concerns(reason)
        ]
        is_fused = self._nodes[id].op in fused_forms(self._records[0]) if self._is_for_one_pass else False
        if not (reasons or is_fused) and self._is_for_one_pass and self._records[0].enabled:
            reasons = self._nearest_patterns(self._records[0], fate.forms)

        forms_kernels = any(_is_builtin(record, *_KERNEL_PASSES) for record in self._records)
        if forms_kernels and self._borders:
            reasons += self._new_reasons(self._borders.around(fate.final), known=reasons)
            notes += self._borders.whereabouts(fate.final)

        reasons.sort(key=lambda reason: reason.pass_name not in _FUSING_PASSES)
        if not (reasons or notes):
            notes.append("no rule comes near it")
        return WhyAnswer(f"Why was {self._nodes[id].shown_name} not fused?", reasons, notes)

    def _new_reasons(self, at_borders: Iterable[Decline], known: Sequence[Decline]) -> list[Decline]:
        """The first few of `at_borders`, one for each guard and culprit that `known` does not have."""
        distinct = {(reason.guard, reason.culprit): reason for reason in at_borders}
        for reason in known:
            distinct.pop((reason.guard, reason.culprit), None)
        return [self._at_last_step(reason) for reason in distinct.values()][:_MAX_BORDERS]

    def about_pair(self, first: int, second: int) -> WhyAnswer:
        names = [self._nodes[id].shown_name for id in (first, second)]
        fates = [self._follow(id) for id in (first, second)]
        answer = WhyAnswer(f"Why are {names[0]} and {names[1]} not one kernel?", notes=fates[0].notes + fates[1].notes)
        if self._borders is None:
            answer.notes.append("the last step is not a valid graph, so it has no kernels")
            return answer

        computing = [self._borders.computing(fate.final) for fate in fates]
        if not all(computing):
            missing = [name for name, ids in zip(names, computing, strict=True) if not ids]
            answer.notes += [f"no kernel computes {name}" for name in missing]
            return answer

        reason, note = self._borders.between(*computing)
        if note:
            answer.notes.append(note)
        if reason:
            answer.reasons.append(self._at_last_step(reason))
        elif any(_is_builtin(record, "cluster") and not record.enabled for record in self._trace.passes):
            answer.notes.append("cluster is off")
        return answer

    @cached_property
    def _borders(self) -> KernelBorders | None:
        """What keeps the last step's kernels apart. None if that is not a valid graph."""
        try:
            return KernelBorders(self._trace.graph_at())
        except GkError:
            return None

    def _at_last_step(self, reason: Decline) -> Decline:
        return replace(reason, step=len(self._trace.steps))

    def _idle_passes(self) -> list[str]:
        """A note for each pass that failed, and for the one pass asked about if it is off."""
        notes = [f"{record.name} stopped: {record.failure}" for record in self._records if record.failure]
        if self._is_for_one_pass and not self._records[0].enabled:
            notes.append(f"{self._records[0].name} is off")
        return notes

    def _dumps(self) -> list[str]:
        """For another tool's passes, a note that they leave no reasons, and where to find ours."""
        if tool := self._trace.options.optimizer.partition(":")[0]:
            acted = [record.name for record in self._records if record.steps]
            done = f"the graph was changed by {', '.join(acted)}" if acted else "nothing was changed"
            return [f"{done}; {tool} does not record what its passes declined, as gkviewer's own do"]
        if not any(record.dump for record in self._records):
            return []
        return ["MindSpore's dumps do not record what its passes declined; open one of the files to ask about ours"]

    def _already_fused(self, node: Node | None = None) -> list[str]:
        """A note for each pass that found its work done: on this node, if it is such an operator, or else on all."""
        if node and (records := [record for record in self._records if node.op in fused_forms(record)]):
            return [f"{node.shown_name} is already one fused {node.op}, so {records[0].name} leaves it as it is"]
        if node and not self._is_for_one_pass:
            return []
        return [note for record in self._records if (note := already_fused(record))]

    def _concerns(self, reason: Decline) -> set[int]:
        """The nodes that a decline is about: its match, its culprit, and the constants and views that it bound."""
        return {*reason.matched, reason.culprit, *(id for id in reason.bindings.values() if not self._computes(id))}

    def _computes(self, id: int) -> bool:
        return operator_of(self._nodes[id]).computes

    def _follow(self, id: int) -> _Fate:
        """Follows a node through every step that removes or copies what stands for it."""
        node = self._nodes[id]
        forms = {id}
        standing = {id}
        notes = []
        for step in self._trace.steps:
            removed = {each for each in standing & step.edit.keys() if step.edit[each][1] is None}
            affected = removed | standing.intersection(step.copies.values())
            if not affected:
                continue
            made_from_them = (new for new, parents in parents_in(step).items() if affected.intersection(parents))
            successors = set(filter(self._computes, made_from_them))
            forms |= successors
            # A padded matmul is still that matmul, and its padding is not.
            same_call = {new for new in successors if self._nodes[new].op == node.op and self._is_library(new)}
            standing = (standing - removed) | (same_call or successors)
            if id in removed:
                what = "rewrote" if successors else "removed"
                notes.append(f"step {step.number} ({step.rule.name}) {what} {node.shown_name}")
        return _Fate(forms, standing, notes)

    def _is_library(self, id: int) -> bool:
        return operator_of(self._nodes[id]).kind is Kind.LIBRARY

    def _nearest_patterns(self, record: PassRecord, ids: Iterable[int]) -> list[Decline]:
        """The closest near miss of each of a pass's rules at these nodes.

        The closest of all is given however far off it is, since the user asked about this very place.
        """
        graph = self._trace.graph_at(record.last_step)
        nodes = [graph[id] for id in sorted(ids) if id in graph]
        misses = [miss for rule in self._rules_of(record) for node in nodes for miss in _near_misses(graph, rule, node)]
        closest: dict[str, NearMiss] = {}
        for miss in sorted(misses, key=lambda miss: (miss.share, miss.closeness), reverse=True):
            if miss.share >= LEAST_SHARE or not closest:
                closest.setdefault(miss.rule.info.name, miss)
        return [decline_of_near_miss(graph, miss, record.name, record.last_step) for miss in closest.values()]

    def _rules_of(self, record: PassRecord) -> list[Rule]:
        """The rules of a pass that have a pattern to come near."""
        if record.origin is Origin.USER:
            rules = list(load_rules(self._trace.options.rules))
        else:
            rules = [rule for pass_ in PIPELINE if _is_builtin(record, pass_.name) for rule in pass_.patterns]
        return [rule for rule in rules if rule.info.preview and not rule.search]
