"""A rule is a pattern, named guards and a replacement."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias, get_args

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops.operator import Expr, Ref, operator_of, subexpressions, unchecked
from gkviewer.ops.structure import TupleGetItem
from gkviewer.rewrite.editor import Editor
from gkviewer.rewrite.matching import PartialMatch, has_arity
from gkviewer.rewrite.patterns import (
    ANYTHING,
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
from gkviewer.trace.rule_info import Numerics, PatternPreview, RuleInfo


class Refusal(NamedTuple):
    """Why a guard says no: one plain sentence, and the node at fault."""

    message: str
    culprit: Node | None = None
    reader: Node | None = None
    """Where the fault is an edge: the node that it leads to from the culprit."""


Damage: TypeAlias = Callable[[Editor, Sequence[int]], None]
"""A further edit, given the values that have replaced a match's roots."""


@dataclass(frozen=True)
class Guard:
    name: str
    about: str
    check: Callable[[Match], Refusal | str | None] | None = None
    """None where the pass or the replacement asks for the guard by name."""
    waived_by_fast_math: bool = False
    fixed: str = ""
    """Why it cannot be switched off, if it cannot."""
    left_to_compare: bool = False
    undo_repair: Callable[[Match], Damage] | None = None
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
    card: RuleInfo
    patterns: tuple[Expr, ...]
    guards: tuple[Guard, ...]
    replace: Callable[..., Expr]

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
        """A quick test that turns most nodes away."""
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
        """What it makes of the pattern's own holes. Empty where it has to look at a real match."""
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

    def __getitem__(self, name: str) -> Node:
        return self.bindings[name]

    @property
    def root(self) -> Node:
        return self.roots[0]

    @cached_property
    def results(self) -> list[Expr]:
        """What would replace each root."""
        given = {"match": self, "token": AFTER_THE_MATCH} | {name: Ref(node) for name, node in self.bindings.items()}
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
    return function.__name__.replace("_", "-")


def guard(check: Callable[[Match], Refusal | str | None]) -> Guard:
    """Makes a guard of a function that returns None to allow a match, or the reason not to."""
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
    patterns = (pattern,) if isinstance(pattern, Expr) else tuple(pattern)
    if numerics not in get_args(Numerics):
        raise ValueError(f"numerics must be one of {get_args(Numerics)}")

    def define(function: Callable[..., Expr]) -> Rule:
        card = describe_rule(
            _name_of(function), inspect.getdoc(function) or "", numerics, guards, pattern_text(patterns)
        )
        return Rule(replace(card, sketch=preview_of_pattern(patterns)), patterns, tuple(guards), function)

    return define
