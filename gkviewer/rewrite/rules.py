"""A rule is a pattern, named guards and a replacement."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias, get_args

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops.operator import OPERATORS, Expr, Operator, Ref, operator_of, subexpressions, unchecked
from gkviewer.ops.structure import TupleGetItem
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.matching import PartialMatch, has_arity
from gkviewer.rewrite.patterns import (
    ANYTHING,
    REST,
    Named,
    Var,
    first_spelling,
    pattern_text,
    root_ops,
)
from gkviewer.rewrite.prefilter import NodeTest, prefilter_for
from gkviewer.rewrite.previews import preview_of_pattern, preview_of_replacement
from gkviewer.rewrite.replace import AFTER_THE_MATCH
from gkviewer.rewrite.site import Site
from gkviewer.support.errors import GkError, IllTyped
from gkviewer.support.text import one_line
from gkviewer.trace.rule_info import Numerics, PatternPreview, RuleInfo


class Refusal(NamedTuple):
    """Why a guard says no: one plain sentence, and the node at fault."""

    message: str
    culprit: Node | None = None
    reader: Node | None = None
    """Where the fault is an edge: the node that it leads to from the culprit."""


class Departure(NamedTuple):
    """Where a site that a rule's own search had begun to read differs from what the rule wants."""

    message: str
    culprit: Node
    matched: tuple[Node, ...]


Search: TypeAlias = Callable[[Graph, Node], Iterator[PartialMatch | Departure]]
"""Finds a rule's matches and near misses at a node, where there are too many spellings for a pattern to list."""
ExtraEdit: TypeAlias = Callable[[Editor, Sequence[int]], None]
"""A further edit, given the values that have replaced a match's roots."""


@dataclass(frozen=True)
class Guard:
    """A named condition on a match. Its refusals are recorded, and the user can switch it off unless it is `fixed`."""

    name: str
    about: str
    check: Callable[[Match], Refusal | str | None] | None = None
    """None where the pass or the replacement asks for the guard by name."""
    waived_by_fast_math: bool = False
    fixed: str = ""
    """Why it cannot be switched off, if it cannot."""
    left_to_compare: bool = False
    """Whether only a run can check it."""
    undo_repair: Callable[[Match], ExtraEdit] | None = None
    """For a guard that the engine's own repairs are part of: what MindSpore does in their place."""


def describe_rule(
    name: str, about: str, numerics: Numerics, guards: Sequence[Guard] = (), pattern: str = ""
) -> RuleInfo:
    """What a trace keeps of a rule that has these guards."""
    return RuleInfo(
        name=name,
        about=about,
        numerics=numerics,
        pattern=pattern,
        guards=tuple((guard.name, guard.about) for guard in guards),
        fixed_guards=tuple((guard.name, guard.fixed) for guard in guards if guard.fixed),
        left_to_compare=tuple(guard.name for guard in guards if guard.left_to_compare),
    )


@dataclass(frozen=True)
class Rule:
    """A rewrite: where `patterns` match and all `guards` allow it, `replace` builds what takes their place.

    `@rule` makes one. `info` is the part that a trace keeps.
    """

    info: RuleInfo
    patterns: tuple[Expr, ...]
    guards: tuple[Guard, ...]
    replace: Callable[..., Expr]
    search: Search | None = None
    """Takes the matcher's place. The patterns then only show the usual form, and say where it can start."""
    lists_near_misses: bool = True
    """False if everyday arithmetic comes near it. `why` still finds those at the node that it is asked about."""

    @cached_property
    def starts_on(self) -> frozenset[str] | None:
        return root_ops(self.patterns[0])

    def may_start_on(self, op: str) -> bool:
        first = self.patterns[0]
        ops = first.ops if isinstance(first, Var) else self.starts_on
        return not ops or op in ops

    @cached_property
    def _prefilter(self) -> NodeTest | None:
        first = self.patterns[0]
        return first.where if isinstance(first, Var) else prefilter_for(first)

    def may_match(self, graph: Graph, node: Node) -> bool:
        """A quick test that rules out most nodes, and never one where the pattern matches."""
        return self._prefilter is None or self._prefilter(graph, node)

    @cached_property
    def _first_operator(self) -> Expr:
        return first_spelling(self.patterns[0])

    def could_start_on(self, node: Node) -> bool:
        """Whether the node is the pattern's first operator, or stands where that might: with as many inputs."""
        first = self._first_operator
        stands_in = bool(first.args) and has_arity(first, node) and operator_of(node).computes
        return stands_in or node.op in (self.starts_on or ())

    @cached_property
    def replacement(self) -> PatternPreview:
        """A preview of the replacement, built from the pattern's variables. Empty if that needs a real match."""
        holes = {part.name: part for part in subexpressions(self.patterns) if isinstance(part, Var)}
        try:
            result = self.replace(**{name: (holes | {"token": ANYTHING})[name] for name in self.parameters})
            return preview_of_replacement([result], {})
        except Exception:
            return ()

    @cached_property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.replace).parameters)


class Match(Site):
    """What a guard is given. `match["x"]` is the node that the variable x matched."""

    def __init__(
        self, graph: Graph, rule: Rule, found: PartialMatch, guards_off: Set[str], constants_made: int
    ) -> None:
        super().__init__(graph, [found.bound[pattern] for pattern in rule.patterns], found.inside)
        self.rule = rule
        self.guards_off = guards_off
        self.constants_made = constants_made
        """The bytes of the constants that the steps so far have added."""
        self.bindings = bindings_of(found)
        self._computed = found.computed

    def __getitem__(self, name: str) -> Node:
        return self.bindings[name]

    @property
    def root(self) -> Node:
        return self.roots[0]

    @cached_property
    def results(self) -> list[Expr]:
        """What would replace each root."""
        given = {"match": self, "token": AFTER_THE_MATCH} | {name: Ref(node) for name, node in self.bindings.items()}
        given.update(self._computed)
        with unchecked(bool(self.guards_off)):
            result = self.rule.replace(**{name: given[name] for name in self.rule.parameters if name in given})
        if not isinstance(result, Expr) or result.is_pattern:
            raise TypeError("a replacement must be built from the function's own arguments")
        if len(self.roots) == 1:
            return [result]
        return [TupleGetItem(result, index=position) for position in range(len(self.roots))]


def bindings_of(found: PartialMatch) -> dict[str, Node]:
    return {part.name: node for part, node in found.bound.items() if isinstance(part, Var | Named) and part.name}


def _name_of(function: Callable[..., object]) -> str:
    return getattr(function, "__name__", type(function).__name__).replace("_", "-")


def guard(check: Callable[[Match], Refusal | str | None]) -> Guard:
    """Makes a guard of a function that returns None to allow a match, or the reason not to."""
    if not callable(check):
        raise GkError(f"a guard is made of a function of the match, not of {_described(check)}")
    return Guard(_name_of(check), inspect.getdoc(check) or "", check)


def fixed_guard(reason: str) -> Callable[[Callable[[Match], Refusal | str | None]], Guard]:
    """As `guard`, for one that cannot be switched off."""
    return lambda check: replace(guard(check), fixed=reason)


def rule(
    pattern: Expr | Sequence[Expr], guards: Sequence[Guard] = (), numerics: Numerics = "exact"
) -> Callable[[Callable[..., Expr]], Rule]:
    """Makes a rule of a function from the pattern's variables, by name, to the replacement.

    With several patterns, the replacement is a tuple with one item for each.
    """
    patterns = _checked_patterns(pattern)
    guards = _checked_guards(guards)
    if numerics not in get_args(Numerics):
        raise GkError(f"numerics must be one of {', '.join(get_args(Numerics))}, not {numerics!r}")

    def define(function: Callable[..., Expr]) -> Rule:
        if not callable(function):
            raise GkError(f"a rule is made of a function that gives the replacement, not of {_described(function)}")
        info = describe_rule(
            _name_of(function), inspect.getdoc(function) or "", numerics, guards, pattern_text(patterns)
        )
        return Rule(replace(info, preview=preview_of_pattern(patterns)), patterns, tuple(guards), function)

    return define


def checked_rules(rules: object) -> list[Rule]:
    """A caller's list of rules. Raises GkError if it is anything else."""
    if isinstance(rules, str) or not isinstance(rules, Iterable):
        raise GkError(f"rules must be a list, not {_described(rules)}")
    listed = list(rules)
    for each in listed:
        if not isinstance(each, Rule):
            raise GkError(f"{_described(each)} is not a rule; a rule is a function marked with @gkviewer.rule(pattern)")
    return listed


def _checked_patterns(pattern: object) -> tuple[Expr, ...]:
    patterns = tuple(pattern) if isinstance(pattern, list | tuple) and pattern else (pattern,)
    for each in patterns:
        if not (isinstance(each, Expr) and each.is_pattern):
            example = 'as in @rule(Exp(Var("x")))'
            raise GkError(f"{_described(each)} is not a pattern, which is operators applied to a Var, {example}")
    for part in subexpressions(patterns):
        if part.op in OPERATORS and part.args:
            more_inputs = part.args[-1] is REST
            inputs = len(part.args) - 1 if more_inputs else len(part.args)
            try:
                OPERATORS[part.op].require_matchable(inputs, part.attrs, more_inputs)
            except IllTyped as error:
                raise GkError(f"the pattern can never match, since {error}") from None
    return patterns


def _checked_guards(guards: object) -> tuple[Guard, ...]:
    if isinstance(guards, str) or not isinstance(guards, Iterable):
        raise GkError(f"guards must be a list, not {_described(guards)}")
    listed = tuple(guards)
    for each in listed:
        if not isinstance(each, Guard):
            raise GkError(f"{_described(each)} is not a guard; a guard is a function marked with @gkviewer.guard")
    return listed


def _described(value: object) -> str:
    """An argument of the wrong kind, for an error message."""
    if isinstance(value, Guard):
        return f"the guard {value.name}"
    if isinstance(value, Rule):
        return f"the rule {value.info.name}"
    if isinstance(value, Operator):
        return f"the operator {value.name}"
    if isinstance(value, Expr):
        return "a pattern" if value.is_pattern else "an expression with no Var"
    if inspect.isfunction(value):
        return f"the function {value.__name__}"
    return one_line(repr(value), 60)
