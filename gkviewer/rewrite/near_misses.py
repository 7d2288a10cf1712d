"""Sites that almost match a rule. The real matcher finds them, when it is allowed one departure from the pattern."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.tensor import number_text
from gkviewer.ops.operator import OPERATORS, Expr, Operator, operator_of, subexpressions
from gkviewer.rewrite.matching import MANY_USERS, Matcher, Mismatch, PartialMatch, has_arity, wrong_attribute
from gkviewer.rewrite.patterns import (
    ANYTHING,
    REST,
    ConstantPattern,
    Either,
    Named,
    Var,
    first_spelling,
    operators_in,
    part_text,
    root_ops,
)
from gkviewer.rewrite.rules import Rule
from gkviewer.support.text import a_or_an, count

LEAST_SHARE = 0.5
_LEAST_EVIDENCE = 4
_AMPLE_OPERATORS = 5
"""With this many operators matched, a site is listed even if the rule's most distinctive one is missing."""


class NearMiss(NamedTuple):
    """A place where a rule's pattern matches except for one mismatch, or for one and whatever that hides."""

    rule: Rule
    anchor: Node
    found: PartialMatch
    mismatch: Mismatch
    is_only_mismatch: bool
    operators: tuple[Node, ...]
    """Those that matched, without the plumbing."""

    @property
    def closeness(self) -> tuple[int, bool, int]:
        # Operators come first: a departure that cuts most of the pattern off is the only one for want of looking.
        is_vague = self.mismatch.kind == "form" and _is_optional(self.mismatch.pattern, self.rule)
        precision = {"swapped": 2, "repeat": 0}.get(self.mismatch.kind, 1)
        if is_vague:
            precision -= 2
        return len(self.operators), self.is_only_mismatch, precision

    @property
    def share(self) -> float:
        """How much of the pattern is there, of its operators and its constants."""
        constants = _parts_of(self.rule.patterns).constants
        matched = len(self.operators) + sum(part in self.found.bound for part in constants)
        return matched / max(len(_parts_of(self.rule.patterns).operators) + len(constants), 1)

    @property
    def is_notable(self) -> bool:
        """Whether someone probably meant it to match. Every Add is one constant away from x + 0."""
        wanted = OPERATORS.get(first_spelling(self.mismatch.pattern).op)
        lacks_the_point = wanted is not None and _evidence(wanted) > 1 and self.mismatch.kind == "form"
        return (
            self.share >= LEAST_SHARE
            and sum(_evidence(operator_of(node)) for node in self.operators) >= _LEAST_EVIDENCE
            and (not lacks_the_point or len(self.operators) >= _AMPLE_OPERATORS)
        )

    @property
    def reader(self) -> Node | None:
        """The matched node that reads the one at fault."""
        readers = (node for node in reversed(self.found.inside) if self.mismatch.node.id in node.inputs)
        return None if self.mismatch.kind == "absent" else next(readers, None)

    def message(self, graph: Graph) -> str:
        return _sentence(graph, self) + ("" if self.is_only_mismatch else ", and that is not the only difference")


def _evidence(operator: Operator) -> int:
    """How strongly a matched operator suggests that the rule was meant. Arithmetic and transposes are everywhere."""
    if not operator.computes:
        return 0
    return 1 if operator.fusable and not operator.writes else 3


class _Parts(NamedTuple):
    """What is asked of a rule's patterns at every site."""

    operators: list[Operator]
    constants: list[Expr]
    operands: set[Expr]
    """All that lies below an operator."""
    optional: set[Expr]
    """Those that are just one more way of reading their operand, as through a Load or a Cast."""


@lru_cache(maxsize=256)
def _parts_of(patterns: tuple[Expr, ...]) -> _Parts:
    parts = subexpressions(patterns)
    spellings = [part.args for part in parts if isinstance(part, Either)]
    return _Parts(
        operators=[OPERATORS[part.op] for part in operators_in(patterns) if OPERATORS[part.op].computes],
        constants=[part for part in parts if isinstance(part, ConstantPattern)],
        operands={below for part in parts for below in _operands_of(part)},
        optional={part for choices in spellings for part in choices if part.args and part.args[0] in choices},
    )


def _is_optional(part: Expr, rule: Rule) -> bool:
    return part in _parts_of(rule.patterns).optional


def can_be_notable(rule: Rule, present: Set[str]) -> bool:
    """Whether a graph with these operators could have a near miss of the rule that is worth listing."""
    parts = [OPERATORS[part.op] for part in subexpressions(rule.patterns) if part.op in present and part.args]
    distinctive = {operator.name for operator in _parts_of(rule.patterns).operators if _evidence(operator) > 1}
    lacks_several = len(distinctive) > 1 and all(_evidence(operator) <= 1 for operator in parts)
    if lacks_several or not rule.lists_near_misses:
        return False
    return (
        min(sum(map(_evidence, operators)) for operators in (parts, _parts_of(rule.patterns).operators))
        >= _LEAST_EVIDENCE
    )


def _operands_of(part: Expr) -> list[Expr]:
    return [] if isinstance(part, Either | Named) else subexpressions(part.args)


class _TolerantMatcher(Matcher):
    """A matcher that carries on past the first mismatch, and records it."""

    def __init__(self, graph: Graph, rule: Rule) -> None:
        super().__init__(graph)
        self._operands = _parts_of(rule.patterns).operands
        self._candidates: dict[tuple[Expr, int, bool], list[Node]] = {}
        self.stalled: PartialMatch | None = None
        """The reading that came furthest before a second departure."""

    def on_mismatch(self, mismatch: Mismatch, found: PartialMatch) -> Iterator[PartialMatch]:
        kind, pattern, node = mismatch
        if found.mismatch and found.mismatch.node is node and kind == "repeat":
            yield found
        elif found.mismatch and kind == "repeat" and _stands_in(found, pattern):
            # This part is used twice. Its first use did not match, and was bound to that node anyway.
            # Drop that binding, match the part here, and report the first use as the mismatch.
            own = {part for part in subexpressions([pattern]) if found.bound.get(part) is found.mismatch.node}
            bound = {part: each for part, each in found.bound.items() if part not in own}
            yield from self.match(
                pattern, node, PartialMatch(bound, found.inside, Mismatch(kind, pattern, found.mismatch.node))
            )
        elif found.mismatch:
            is_further = self.stalled is None or len(found.inside) > len(self.stalled.inside)
            is_between_bindings = found.mismatch.kind == "repeat" and found.mismatch.pattern not in found.bound
            if is_further and not is_between_bindings:
                self.stalled = found
        elif kind == "form":
            yield from self._past_other_operator(mismatch, found)
        else:
            yield found._replace(mismatch=mismatch)

    def _past_other_operator(self, mismatch: Mismatch, found: PartialMatch) -> Iterator[PartialMatch]:
        """Reads the node as a substitute for the pattern's operator, as an extra one, or as something unrelated."""
        _, pattern, node = mismatch
        substituted = found._replace(mismatch=mismatch).binding(pattern, node)
        if has_arity(pattern, node):
            yield from self.match_inputs(pattern, node, substituted)
        if pattern not in self._operands:  # a root can be another operator, but cannot be skipped
            return
        if len(node.inputs) <= 2:
            skipped = found._replace(mismatch=mismatch._replace(kind="extra"))
            for source in dict.fromkeys(node.inputs):
                yield from self.match(pattern, self.graph[source], skipped)
        yield substituted

    def candidates_near(self, pattern: Expr, shared: Node, is_input: bool) -> list[Node]:
        """As the matcher's, but bounded: a node that many sites share would otherwise bring in all of them."""
        if (key := (pattern, shared.id, is_input)) not in self._candidates:
            is_common = len(self.graph.users(shared.id)) > MANY_USERS
            nodes = [] if is_common else super().candidates_near(pattern, shared, is_input)
            fitting = [node for node in nodes if node.op in (root_ops(pattern) or ())]
            self._candidates[key] = (nodes if len(nodes) <= MANY_USERS else fitting)[:MANY_USERS]
        return self._candidates[key]

    def match_inputs(self, pattern: Expr, node: Node, found: PartialMatch) -> Iterator[PartialMatch]:
        yield from super().match_inputs(pattern, node, found)
        is_ordered = node.op == pattern.op and operator_of(node).fusable and not operator_of(node).commutative
        if is_ordered and not found.mismatch and len(set(node.inputs)) == len(pattern.args) == 2:
            swapped = replace(node, inputs=node.inputs[::-1])
            yield from super().match_inputs(
                pattern, swapped, found._replace(mismatch=Mismatch("swapped", pattern, node))
            )


def _stands_in(found: PartialMatch, pattern: Expr) -> bool:
    """Whether the part is bound only to the node at which the graph departed from it."""
    mismatch = found.mismatch
    if mismatch is None or mismatch.kind != "form":
        return False
    return found.bound[pattern] is mismatch.node and not any(node is mismatch.node for node in found.inside)


def near_miss(graph: Graph, rule: Rule, anchor: Node) -> NearMiss | None:
    """The reading of the rule's pattern at `anchor` that comes closest. None if it matches, or nothing of it does."""
    readings = _readings(graph, rule, rule.patterns, anchor)
    if readings is None:
        return None
    if not any(near.is_notable and near.is_only_mismatch for near in readings):
        # Where the first of several roots is far off, the others may all be there.
        others = rule.patterns[1:]
        if others and anchor.op in (root_ops(others[0]) or ()) and _is_linked((*others, rule.patterns[0])):
            readings += _readings(graph, rule, [*others, rule.patterns[0]], anchor) or ()
    return max(readings, key=lambda near: near.closeness, default=None)


@lru_cache(maxsize=256)
def _is_linked(patterns: tuple[Expr, ...]) -> bool:
    """Whether each has a part in common with an earlier one, by which it can be found."""
    parts = [set(subexpressions([pattern])) - {ANYTHING, REST} for pattern in patterns]
    return all(any(own & earlier for earlier in parts[:number]) for number, own in enumerate(parts) if number)


def _readings(graph: Graph, rule: Rule, patterns: Sequence[Expr], anchor: Node) -> list[NearMiss] | None:
    """The ways to match the patterns with a mismatch, or None if they match without one."""
    matcher = _TolerantMatcher(graph, rule)
    readings = []
    for found in matcher.find(patterns, anchor):
        if found.mismatch is None:
            return None
        readings.append(_reading(rule, anchor, found, is_whole=True))
    return [*readings, _reading(rule, anchor, matcher.stalled, is_whole=False)] if matcher.stalled else readings


def _reading(rule: Rule, anchor: Node, found: PartialMatch, is_whole: bool) -> NearMiss:
    mismatch = found.mismatch
    assert mismatch
    if mismatch.kind == "form" and _is_optional(mismatch.pattern, rule):  # what differs is then the value that it reads
        holes = (part for part in subexpressions(mismatch.pattern.args[:1]) if isinstance(part, Var) and part.name)
        hole = next((hole for hole in holes if found.bound.get(hole) not in (None, mismatch.node)), None)
        mismatch = Mismatch("repeat", hole, mismatch.node) if hole else mismatch
    if (
        mismatch.kind == "repeat"
        and operator_of(mismatch.node).fusable
        and found.bound[mismatch.pattern].id in mismatch.node.inputs
    ):
        mismatch = mismatch._replace(kind="extra")
    inside = {node.id for node in found.inside}
    matched = {node.id: node for part, node in found.bound.items() if part.op == node.op and node.id in inside}
    operators = tuple(node for node in matched.values() if operator_of(node).computes)
    return NearMiss(rule, found.bound.get(rule.patterns[0], anchor), found, mismatch, is_whole, operators)


def one_for_each_site(candidates: Iterable[NearMiss], taken: Iterable[int] = ()) -> list[NearMiss]:
    """Closest first. Of those that share an operator, or use one that is `taken`, the others are dropped."""
    used = set(taken)
    kept = []
    for near in sorted(candidates, key=lambda near: (near.closeness, near.share), reverse=True):
        ids = {near.anchor.id, *(node.id for node in near.operators)}
        if used.isdisjoint(ids):
            used |= ids
            kept.append(near)
    return kept


def _sentence(graph: Graph, near: NearMiss) -> str:
    kind, pattern, node = near.mismatch
    name = node.shown_name
    if kind == "absent":
        return f"the pattern also needs {part_text(pattern)}, and there is none"
    if kind == "extra":
        return f"{name} is an extra {node.shown_op}, where the pattern goes straight to {_wanted(pattern)}"
    if kind == "swapped":
        return f"{name} has its operands the other way round"
    if kind == "repeat":
        first = near.found.bound[pattern]
        if first.shown_name == part_text(pattern):
            return f"the pattern has {first.shown_name} again where the graph has {_called(node)}"
        return f"{part_text(pattern)} is {_called(first)} in one place, but {_called(node)} in another"
    return _wrong_node_sentence(graph, pattern, node)


def _wrong_node_sentence(graph: Graph, pattern: Expr, node: Node) -> str:
    name = node.shown_name
    if isinstance(pattern, Named) and pattern.unless:
        return pattern.unless(graph, node) or ""
    if node.op == pattern.op and pattern.args:
        if key := wrong_attribute(pattern, node):
            return f"{name} has {key}={node.attrs.get(key)}, where the pattern has {key}={pattern.attrs[key]}"
        return f"{name} has {count(len(node.inputs), 'input')}, where the pattern has {len(pattern.args)}"
    if isinstance(pattern, Var) and not isinstance(pattern, ConstantPattern):
        return f"the rule does not take {name}, {a_or_an(node.shown_op)}, as its {pattern.name}"
    if node.op == "Const":
        return f"the pattern has {_wanted(pattern)} where the graph has {_called(node)}"
    return f"{name} is {a_or_an(node.shown_op)}, where the pattern has {_wanted(pattern)}"


def _called(node: Node) -> str:
    if node.op == "Const" and (value := node.attrs["value"]).uniform is not None:
        return f"the constant {number_text(value.uniform, value.type.dtype)}"
    return node.shown_name


def _wanted(pattern: Expr) -> str:
    if isinstance(pattern, ConstantPattern):
        return pattern.wanted
    if pattern.op == "Const":
        return f"the constant {part_text(pattern)}"
    return part_text(pattern) if isinstance(pattern, Var | Named | Either) else a_or_an(pattern.op)
