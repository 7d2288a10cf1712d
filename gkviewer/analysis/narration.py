"""Saying what a region of change does, as a person would."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gkviewer.analysis.regions import Region, results_of
from gkviewer.analysis.structure import CONSTANTS, Numbering
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Edit, Node
from gkviewer.ir.tensor import Tensor, number_text
from gkviewer.ops.census import is_counted
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.rewrite.rules import RuleCard
from gkviewer.wording import count, one_line

_MOST_KINDS, _MOST_DETAILS = 3, 6


def _card(name: str, about: str) -> RuleCard:
    return RuleCard(name, about, "rounding")


REMOVE = _card("remove", "These nodes are gone.")
ADD = _card("add", "These nodes are new.")
REPLACE = _card("replace", "These nodes give way to others.")
CHANGE = _card("change", "The same operators, with other settings, types, weights or operands.")
REGROUP = _card("regroup", "The same operators, in other kernels.")


class Account(NamedTuple):
    rule: RuleCard
    subject: str
    note: str


class _Detail(NamedTuple):
    topic: str
    text: str


class Narrator:
    def __init__(self, graph: Graph, edit: Edit, region: Region, numbering: Numbering) -> None:
        """`graph` is as the edit has left it."""
        self._graph, self._edit, self._region, self._numbering = graph, edit, region, numbering
        own = [edit[id] for id in region.nodes]
        self._removed = [old for old, new in own if old and not new]
        self._added = [new for old, new in own if new and not old]
        self._changed = [(old, new) for old, new in own if old and new]
        if not (own or region.regrouped):
            readers = (edit[id] for id in dict.fromkeys(slot.reader for slot in region.slots))
            self._changed = [(old, new) for old, new in readers if old and new]

    def account(self) -> Account:
        removed, added = _foremost(self._removed), _foremost(self._added)
        lists = {
            "Removed": [self._call(n) for n in removed[:_MOST_DETAILS]],
            "Added": [self._call(n) for n in added[:_MOST_DETAILS]],
        }
        totals = {"Removed": len(removed), "Added": len(added)}
        notes = [f"{verb} {_some(calls, totals[verb], ', ')}." for verb, calls in lists.items() if calls]
        shown = self._changed[:_MOST_DETAILS]
        details = [(old, list(self._details(old, new))) for old, new in shown]
        lines = [f"{_name(old)}: {', '.join(detail.text for detail in found)}" for old, found in details if found]
        notes += [f"{_some(lines, len(lines) + len(self._changed) - len(shown), '; ')}."] * bool(lines)
        regrouping = self._regrouping()
        notes += [f"Kernels: {regrouping}."] * bool(regrouping)
        old_nodes, new_nodes = ([pair[side] for pair in self._changed] for side in (0, 1))
        if regrouping and not (self._changed or any(map(_computes, (*removed, *added)))):
            return Account(REGROUP, regrouping, " ".join(notes))
        if removed or added:
            rule = REPLACE if (removed and added) or self._changed else REMOVE if removed else ADD
            summary = f"{_kinds([*old_nodes, *self._removed])} → {_kinds([*new_nodes, *self._added])}"
        else:
            topics = list(dict.fromkeys(detail.topic for _, found in details for detail in found))
            rule, summary = CHANGE, f"{_kinds(old_nodes)}: {', '.join(topics[:_MOST_KINDS]) or 'changed'}"
        main = (removed or _foremost(old_nodes) or added)[-1]
        return Account(rule, f"{summary} at {_name(main)}" if main.name else summary, " ".join(notes))

    def _regrouping(self) -> str:
        pairs = [self._edit[id] for id in (*self._region.nodes, *self._region.regrouped)]
        moves = [
            (old, new) for old, new in pairs if old and new and (old.kernel, old.launch) != (new.kernel, new.launch)
        ]
        if not moves:
            return ""
        key = "kernel" if any(old.kernel != new.kernel for old, new in moves) else "launch"
        return " → ".join(_groups([move[side] for move in moves], key) for side in (0, 1))

    def _node(self, id: int) -> Node:
        return self._graph.nodes.get(id) or self._edit[id][0] or self._graph[id]

    def _operand(self, id: int) -> str:
        node = self._node(id)
        return (
            _value_text(node.attrs["value"], node.name)
            if "value" in node.attrs and node.op in CONSTANTS
            else _name(node)
        )

    def _call(self, node: Node) -> str:
        if not is_counted(node):
            return f"the {node.op.lower()} {_name(node)}"
        operands = [self._operand(id) for id in node.inputs[:4]] + ["…"] * (len(node.inputs) > 4)
        return f"{node.shown_op}({', '.join(operands)})"

    def _details(self, old: Node, new: Node) -> Iterator[_Detail]:
        is_result = old.op == "Output" and old.function == MAIN
        if old.type != new.type and not is_result:
            yield _Detail("type", f"{one_line(str(old.type), 60)} → {one_line(str(new.type), 60)}")
        if old.op != "Output":
            yield from self._settings(old.attrs, new.attrs)
        if old.inputs != new.inputs and sorted(old.inputs) == sorted(new.inputs):
            yield _Detail("order of operands", "its operands are in another order")
            return
        ours, theirs = results_of(old), results_of(new)
        places = [place for place in ours | theirs if ours.get(place) != theirs.get(place)]
        for place in places[:_MOST_DETAILS]:
            yield self._rewiring(f"output {place}" if is_result else "operand", ours.get(place), theirs.get(place))

    def _settings(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[_Detail]:
        for key in {**old, **new}:
            if self._numbering.frozen(old.get(key)) != self._numbering.frozen(new.get(key)):
                before, after = (_value_text(attrs[key]) if key in attrs else "unset" for attrs in (old, new))
                yield _Detail(key, f"{key} {before} → {after}" if before != after else f"its {key} differs")

    def _rewiring(self, what: str, old: int | None, new: int | None) -> _Detail:
        if old is None or new is None:
            return _Detail(
                what, f"{'gains' if old is None else 'loses'} the {what} {self._operand(new if old is None else old)}"
            )  # type: ignore[arg-type]
        before, after = self._operand(old), self._operand(new)
        if not self._node(old).op == self._node(new).op == "Const":
            return _Detail(what, f"{what} {before} → {after}")
        types = self._node(old).type, self._node(new).type
        topic = "constant" if self._node(old).attrs["value"].uniform is not None else "weight"
        if before != after and (topic == "constant" or types[0] != types[1]):
            return _Detail(topic, f"{topic} {before} → {after}")
        return _Detail(
            topic, f"the {topic} {before} " + ("has other values" if types[0] == types[1] else f"is now {types[1]}")
        )


def _computes(node: Node) -> bool:
    return operator_of(node).kind not in (Kind.SOURCE, Kind.PLUMBING)


def _foremost(nodes: Sequence[Node]) -> Sequence[Node]:
    """Plumbing is worth a word only where nothing else happens."""
    return list(filter(_computes, nodes)) or list(filter(is_counted, nodes)) or nodes


def _name(node: Node) -> str:
    return one_line(node.name or node.shown_op, 40)


def _some(items: Sequence[str], total: int, separator: str) -> str:
    return separator.join(items) + f" and {total - len(items):,} more" * (total > len(items))


def _kinds(nodes: Sequence[Node]) -> str:
    kinds = Counter(one_line(node.shown_op, 30) for node in _foremost(nodes))
    if len(kinds) > _MOST_KINDS:
        return count(sum(map(is_counted, nodes)) or len(nodes), "node")
    return ", ".join(f"{times} {kind}" if times > 1 else kind for kind, times in kinds.items()) or "nothing"


def _groups(nodes: Sequence[Node], key: str) -> str:
    labels = list(dict.fromkeys(filter(None, (getattr(node, key) for node in nodes))))
    loose = [node for node in nodes if not getattr(node, key)]
    parts = (
        [one_line(labels[0], 40) if len(labels) == 1 else count(len(labels), key, f"{key}{'e' * (key == 'launch')}s")]
        if labels
        else []
    )
    return " and ".join(parts + [_kinds(loose)] * bool(loose))


def _value_text(value: Any, name: str = "") -> str:
    if not isinstance(value, Tensor):
        return one_line(str(value), 40)
    if value.uniform is not None:
        return number_text(value.uniform, value.type.dtype)
    if value.type.size <= 6 and not value.type.dtype.is_float and value.is_available:
        return str(value.array().tolist())
    return one_line(name, 40) or str(value.type)
