"""A rule is a pattern, named guards and a replacement."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias, get_args

from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ops.operator import Expr, Ref
from gkviewer.ops.structure import TupleGetItem
from gkviewer.rewrite.matching import Found
from gkviewer.rewrite.ordering import AFTER_THE_MATCH
from gkviewer.rewrite.patterns import Named, Var, pattern_text, root_ops
from gkviewer.rewrite.site import Site

Numerics: TypeAlias = Literal["exact", "rounding", "fast-math", "lossy"]


class Refusal(NamedTuple):
    """Why a guard says no: one plain sentence, and the node at fault."""

    message: str
    culprit: Node | None = None


@dataclass(frozen=True)
class Guard:
    name: str
    about: str
    check: Callable[[Match], Refusal | str | None] | None = None
    """None where the pass or the replacement asks for the guard by name."""
    waived_by_fast_math: bool = False


@dataclass(frozen=True)
class RuleCard:
    """All that is shown of a rule, as plain data."""

    name: str
    about: str
    numerics: Numerics
    pattern: str = ""
    guards: tuple[tuple[str, str], ...] = ()
    """Each guard's name, and what it requires."""

    @staticmethod
    def of(name: str, about: str, numerics: Numerics, guards: Sequence[Guard] = (), pattern: str = "") -> RuleCard:
        return RuleCard(name, about, numerics, pattern, tuple((guard.name, guard.about) for guard in guards))


@dataclass(frozen=True)
class Rule:
    card: RuleCard
    patterns: tuple[Expr, ...]
    guards: tuple[Guard, ...]
    replace: Callable[..., Expr]

    @cached_property
    def starts_on(self) -> frozenset[str] | None:
        return root_ops(self.patterns[0])

    @cached_property
    def parameters(self) -> list[str]:
        return list(inspect.signature(self.replace).parameters)


class Match(Site):
    """What a guard is given. `match["x"]` is the node that the variable x matched."""

    def __init__(self, graph: Graph, rule: Rule, found: Found, guards_off: Set[str], constants_made: int) -> None:
        super().__init__(graph, [found.bound[pattern] for pattern in rule.patterns], found.inside)
        self.rule = rule
        self.guards_off = guards_off
        self.constants_made = constants_made
        """The bytes of the constants that the steps so far have added."""
        self.bindings = {
            part.name: node for part, node in found.bound.items() if isinstance(part, Var | Named) and part.name
        }

    def __getitem__(self, name: str) -> Node:
        return self.bindings[name]

    @property
    def root(self) -> Node:
        return self.roots[0]

    @cached_property
    def results(self) -> list[Expr]:
        """What would replace each root."""
        given = {"match": self, "token": AFTER_THE_MATCH} | {name: Ref(node) for name, node in self.bindings.items()}
        result = self.rule.replace(**{name: given[name] for name in self.rule.parameters if name in given})
        if not isinstance(result, Expr) or result.is_pattern:
            raise TypeError("a replacement must be built from the function's own arguments")
        if len(self.roots) == 1:
            return [result]
        return [TupleGetItem(result, index=position) for position in range(len(self.roots))]


def _name_of(function: Callable[..., object]) -> str:
    return function.__name__.replace("_", "-")


def guard(check: Callable[[Match], Refusal | str | None]) -> Guard:
    """Makes a guard of a function that returns None to allow a match, or the reason not to."""
    return Guard(_name_of(check), inspect.getdoc(check) or "", check)


def rule(
    pattern: Expr | Sequence[Expr], guards: Sequence[Guard] = (), numerics: Numerics = "exact"
) -> Callable[[Callable[..., Expr]], Rule]:
    """Makes a rule of a function from the pattern's variables, by name, to the replacement.

    With several patterns, the replacement is a tuple with one item for each.
    """
    patterns = (pattern,) if isinstance(pattern, Expr) else tuple(pattern)
    if numerics not in get_args(Numerics):
        raise ValueError(f"numerics must be one of {get_args(Numerics)}")

    def define(replace: Callable[..., Expr]) -> Rule:
        card = RuleCard.of(_name_of(replace), inspect.getdoc(replace) or "", numerics, guards, pattern_text(patterns))
        return Rule(card, patterns, tuple(guards), replace)

    return define
