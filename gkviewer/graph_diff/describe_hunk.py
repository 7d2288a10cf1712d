"""Saying what a hunk of change does, as a person would."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from gkviewer.analysis.counts import is_counted
from gkviewer.graph_diff.describe_node import MOST_LISTED, NodeDescriber, name_of, place_of, some
from gkviewer.graph_diff.hunks import Hunk
from gkviewer.ir.node import Edit, Node
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.support.text import count, one_line
from gkviewer.trace.rule_info import Numerics, RuleInfo

_MOST_KINDS = 3
_NUMERICS: Numerics = "rounding"
"""A diff cannot know what a change does to the numbers, and this promises least."""
REMOVE = RuleInfo("remove", "These nodes are gone.", _NUMERICS)
ADD = RuleInfo("add", "These nodes are new.", _NUMERICS)
REPLACE = RuleInfo("replace", "These nodes give way to others.", _NUMERICS)
CHANGE = RuleInfo("change", "The same operators, with other settings, types, weights or operands.", _NUMERICS)
REGROUP = RuleInfo("regroup", "The same operators, in other kernels.", _NUMERICS)
CONVERT = RuleInfo("convert", "This layer goes to another precision.", "lossy")
JUMP = RuleInfo("jump", "Another graph, and no rewrite of the one before.", _NUMERICS, is_rewrite=False)
LOCATE = RuleInfo("locate", "The same graph. Its nodes now tell their lines of Python.", "exact", is_rewrite=False)


class HunkDescription(NamedTuple):
    rule: RuleInfo
    subject: str
    note: str


def describe_hunk(hunk: Hunk, edit: Edit, words: NodeDescriber) -> HunkDescription:
    return _HunkDescriber(hunk, edit, words).description()


class _HunkDescriber:
    """Sorts a hunk's nodes by what happened to them, and says that in a short subject and a longer note."""

    def __init__(self, hunk: Hunk, edit: Edit, words: NodeDescriber) -> None:
        self._words = words
        own = [edit[id] for id in hunk.changed_nodes]
        self._size = len(own)
        self._removed = [old for old, new in own if old and not new]
        self._added = [new for old, new in own if new and not old]
        stayed = [(old, new) for old, new in own if old and new]
        changed = stayed[: len(stayed) - len(hunk.regrouped)]
        self._before = [old for old, _ in changed]
        self._after = [new for _, new in changed]
        self._differences = [(old, list(words.differences(old, new))) for old, new in changed[:MOST_LISTED]]
        self._regrouping = _regrouping(stayed)
        self._substitutes: list[int] = []
        """If nodes were only removed: what their readers take instead."""
        if not (self._added or changed):
            self._substitutes = list(dict.fromkeys(slot.new for slot in hunk.slots if slot.new is not None))

    def description(self) -> HunkDescription:
        if self._regrouping and not any(map(_computes, (*self._removed, *self._added))):
            return HunkDescription(CHANGE if self._before else REGROUP, self._regrouping, self._note())
        main = (_foremost(self._removed) or _foremost(self._before) or _foremost(self._added))[-1]
        place = place_of(main)
        rule = self._rule()
        summary = self._change_summary() if rule is CHANGE else self._replacement_summary(main, place)
        return HunkDescription(rule, f"{summary} at {place}" if place else summary, self._note())

    def _rule(self) -> RuleInfo:
        if not self._removed:
            return ADD if self._added else CHANGE
        return REPLACE if self._added or self._before else REMOVE

    def _change_summary(self) -> str:
        topics = list(dict.fromkeys(detail.topic for _, details in self._differences for detail in details))
        return f"{_kinds(self._before)}: {', '.join(topics[:_MOST_KINDS]) or 'changed'}"

    def _replacement_summary(self, main: Node, place: str) -> str:
        is_folded = bool(self._substitutes) and all(self._words.node(id).op == "Const" for id in self._substitutes)
        before = _kinds([*self._before, *self._removed])
        after = "a constant" if is_folded else _kinds([*self._after, *self._added])
        if before == after:  # which would hide what came or went
            before = _kinds(self._removed)
            after = _kinds(self._added)
        if len(self._removed) == self._size == 1 and not place:
            before = self._words.call(main)
        return f"{before} → {after}"

    def _note(self) -> str:
        sentences = []
        if self._removed:
            sentences.append(f"Removed {_calls(self._removed, self._words)}")
        if self._added:
            sentences.append(f"Added {_calls(self._added, self._words)}")
        if self._removed and self._substitutes:
            sentences.append(f"Its readers now take {self._words.operands(self._substitutes)}")
        lines = [
            f"{name_of(old)}: {', '.join(detail.text for detail in details)}"
            for old, details in self._differences
            if details
        ]
        unlisted = len(self._before) - len(self._differences)
        if lines or unlisted:
            sentences.append(some(lines, len(lines) + unlisted, "; "))
        if self._regrouping:
            sentences.append(f"Kernels: {self._regrouping}")
        return " ".join(f"{sentence}." for sentence in sentences)


def _computes(node: Node) -> bool:
    return operator_of(node).kind not in (Kind.SOURCE, Kind.STRUCTURAL)


def _foremost(nodes: Sequence[Node]) -> Sequence[Node]:
    """Plumbing is worth a word only where nothing else happens."""
    return list(filter(_computes, nodes)) or list(filter(is_counted, nodes)) or nodes


def _calls(nodes: Sequence[Node], words: NodeDescriber) -> str:
    foremost = _foremost(nodes)
    return some([words.call(node) for node in foremost[:MOST_LISTED]], len(foremost))


def _kinds(nodes: Sequence[Node]) -> str:
    kinds = Counter(one_line(node.shown_op, 30) for node in _foremost(nodes))
    if len(kinds) > _MOST_KINDS:
        return count(sum(map(is_counted, nodes)) or len(nodes), "node")
    return ", ".join(f"{times} {kind}" if times > 1 else kind for kind, times in kinds.items()) or "nothing"


def _regrouping(stayed: Sequence[tuple[Node, Node]]) -> str:
    moves = [(old, new) for old, new in stayed if (old.kernel, old.launch) != (new.kernel, new.launch)]
    if not moves:
        return ""
    key = "kernel" if any(old.kernel != new.kernel for old, new in moves) else "launch"
    return " → ".join(_groups([move[side] for move in moves], key) for side in (0, 1))


def _groups(nodes: Sequence[Node], key: str) -> str:
    labels = list(dict.fromkeys(filter(None, (getattr(node, key) for node in nodes))))
    loose = [node for node in nodes if not getattr(node, key)]
    parts = []
    if len(labels) == 1:
        parts.append(one_line(labels[0], 40))
    elif labels:
        parts.append(count(len(labels), key, "launches" if key == "launch" else None))
    if loose:
        parts.append(_kinds(loose))
    return " and ".join(parts)
