"""Words for one node of a step: what it is, and how its two versions differ."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gkviewer.analysis.counts import is_counted
from gkviewer.graph_diff.fingerprints import CONSTANTS, Numbering
from gkviewer.graph_diff.hunks import results_of
from gkviewer.graph_diff.mapping import stem
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import MAIN, Edit, Node
from gkviewer.ir.tensor import Tensor, number_text
from gkviewer.support.text import one_line

MOST_LISTED = 5
_LONGEST = 40
_VARIADIC = ("MakeTuple", "UpdateState", "Concat")


class Detail(NamedTuple):
    topic: str
    text: str


def name_of(node: Node) -> str:
    """Of a long path, the end, which tells most."""
    name = node.name or node.shown_op
    while len(name) > _LONGEST and "/" in name[:-1]:
        name = name.partition("/")[2]
    return one_line(name, _LONGEST)


def place_of(node: Node) -> str:
    """What its name says beyond its operator: `bn1` of `/bn1/BatchNormalization`, and nothing of `Add-op0`."""
    path, _, last = name_of(node).rpartition("/")
    is_bare = node.op == "Output" or stem(last).lower().removesuffix("-op") == stem(node.shown_op).lower()
    return path.strip("/") if is_bare else name_of(node)


def some(items: Sequence[str], total: int, separator: str = ", ") -> str:
    """Lists the items, and says how many more there are of `total`."""
    listed = separator.join(items)
    return f"{listed} and {total - len(items):,} more" if total > len(items) else listed


class NodeDescriber:
    """Puts the nodes of one edit, and the differences between their two versions, into words."""

    def __init__(self, graph: Graph, edit: Edit, numbering: Numbering) -> None:
        """`graph` is as the edit has left it."""
        self._graph = graph
        self._edit = edit
        self._numbering = numbering

    def node(self, id: int) -> Node:
        """As it was before, if it was there."""
        return self._edit.get(id, (None, None))[0] or self._graph[id]

    def operand(self, id: int) -> str:
        node = self.node(id)
        if node.op in CONSTANTS and "value" in node.attrs:
            return _value_text(node.attrs["value"], node.name and name_of(node))
        return name_of(node)

    def operands(self, ids: Sequence[int]) -> str:
        return some([self.operand(id) for id in ids[:MOST_LISTED]], len(ids))

    def call(self, node: Node) -> str:
        if not is_counted(node):
            return f"the {node.op.lower()} {name_of(node)}"
        return f"{one_line(node.shown_op, _LONGEST)}({self.operands(node.inputs)})"

    def differences(self, old: Node, new: Node) -> Iterator[Detail]:
        if old.op == "Output" and old.function == MAIN:
            yield from self._results(results_of(old), results_of(new))
            return
        if old.type != new.type:
            yield Detail("type", f"{one_line(str(old.type), _LONGEST)} → {one_line(str(new.type), _LONGEST)}")
        if old.op != "Output":
            keys = {**old.attrs, **new.attrs} if old.op == new.op else [key for key in old.attrs if key in new.attrs]
            yield from self._attributes(keys, old.attrs, new.attrs)
        ours = Counter(old.inputs)
        theirs = Counter(new.inputs)
        lost = list((ours - theirs).elements())
        gained = list((theirs - ours).elements())
        swapped = min(len(lost), len(gained))
        if swapped > MOST_LISTED or (len(lost) != len(gained) and old.op in _VARIADIC):
            swapped = 0
        yield from map(self._replacement, lost[:swapped], gained)
        verbs = (("no longer reads", lost[swapped:]), ("now reads", gained[swapped:]))
        yield from (Detail("operands", f"{verb} {self.operands(ids)}") for verb, ids in verbs if ids)
        if ours == theirs and old.inputs != new.inputs:
            yield Detail("order of operands", "its operands are in another order")

    def _results(self, old: Mapping[int | str, int], new: Mapping[int | str, int]) -> Iterator[Detail]:
        for place in [place for place in {**old, **new} if old.get(place) != new.get(place)][:MOST_LISTED]:
            before, after = (self.operand(side[place]) if place in side else "nothing" for side in (old, new))
            label = one_line(str(place), _LONGEST)
            yield Detail(label, f"{label} was {before} and is now {after}")

    def _attributes(self, keys: Iterable[str], old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[Detail]:
        for key in keys:
            if self._numbering.frozen(old.get(key)) != self._numbering.frozen(new.get(key)):
                before, after = (_value_text(attrs[key]) if key in attrs else "unset" for attrs in (old, new))
                yield Detail(key, f"{key} {before} → {after}" if before != after else f"its {key} differs")

    def _replacement(self, old: int, new: int) -> Detail:
        before = self.operand(old)
        after = self.operand(new)
        ours = self.node(old)
        theirs = self.node(new)
        if not ours.op == theirs.op == "Const":
            return Detail("operands", f"reads {after} in place of {before}")
        is_weight = ours.attrs["value"].uniform is None and ours.attrs["value"].type.dtype.is_float
        topic = "weight" if is_weight else "constant"
        if not is_weight and before != after:
            return Detail(topic, f"the constant {before} is now {after}")
        change = "has other values" if ours.type == theirs.type else f"is now {theirs.type}"
        return Detail(topic, f"the {topic} {before} {change}")


def _value_text(value: Any, name: str = "") -> str:
    if not isinstance(value, Tensor):
        return one_line(str(value), _LONGEST)
    if value.uniform is not None:
        return number_text(value.uniform, value.type.dtype)
    if value.type.size <= MOST_LISTED and not value.type.dtype.is_float and value.is_available:
        return str(value.array().tolist())
    return name or str(value.type)
