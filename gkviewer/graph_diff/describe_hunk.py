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
LOCATE = RuleInfo("locate", "The same graph. Its nodes now tell their lines of Python.", "exact", is_rewrite=False)


class HunkDescription(NamedTuple):
    rule: RuleInfo
    subject: str
    note: str


def describe_hunk(hunk: Hunk, edit: Edit, words: NodeDescriber) -> HunkDescription:
    own = [edit[id] for id in hunk.changed_nodes]
    gone = [old for old, new in own if old and not new]
    made = [new for old, new in own if new and not old]
    stayed = [(old, new) for old, new in own if old and new]
    changed = stayed[: len(stayed) - len(hunk.regrouped)]
    olds = [old for old, _ in changed]
    new_nodes = [new for _, new in changed]
    found = [(old, list(words.differences(old, new))) for old, new in changed[:MOST_LISTED]]
    lines = [f"{name_of(old)}: {', '.join(detail.text for detail in details)}" for old, details in found if details]
    regrouping = _regrouping(stayed)
    heirs = [] if made or changed else list(dict.fromkeys(s.new for s in hunk.slots if s.new is not None))
    sentences = (
        gone and f"Removed {_calls(gone, words)}",
        made and f"Added {_calls(made, words)}",
        gone and heirs and f"Its readers now take {words.operands(heirs)}",
        some(lines, len(lines) + len(changed) - len(found), "; "),
        regrouping and f"Kernels: {regrouping}",
    )
    note = " ".join(f"{sentence}." for sentence in sentences if sentence)
    if regrouping and not any(map(_computes, (*gone, *made))):
        return HunkDescription(CHANGE if changed else REGROUP, regrouping, note)
    main = (_foremost(gone) or _foremost(olds) or _foremost(made))[-1]
    place = place_of(main)
    if gone or made:
        rule = ADD if not gone else REPLACE if made or changed else REMOVE
        is_folded = bool(heirs) and all(words.node(id).op == "Const" for id in heirs)
        before = _kinds([*olds, *gone])
        after = "a constant" if is_folded else _kinds([*new_nodes, *made])
        if before == after:  # which would hide what came or went
            before = _kinds(gone)
            after = _kinds(made)
        summary = f"{words.call(main) if len(gone) == len(own) == 1 and not place else before} → {after}"
    else:
        topics = list(dict.fromkeys(detail.topic for _, details in found for detail in details))
        rule = CHANGE
        summary = f"{_kinds(olds)}: {', '.join(topics[:_MOST_KINDS]) or 'changed'}"
    return HunkDescription(rule, f"{summary} at {place}" if place else summary, note)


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
    several = count(len(labels), key, "launches" if key == "launch" else None)
    parts = [one_line(labels[0], 40)] if len(labels) == 1 else [several] * bool(labels)
    return " and ".join(parts + [_kinds(loose)] * bool(loose))
