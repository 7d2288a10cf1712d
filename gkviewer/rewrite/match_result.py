"""What a rule says of a place in the graph: that it applies, that a guard refuses, or that it nearly matches."""

import traceback
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from typing import NamedTuple

from gkviewer.analysis.uses import written_by
from gkviewer.ir.graph import Graph
from gkviewer.ir.node import Node
from gkviewer.ir.types import UNKNOWN
from gkviewer.rewrite.matching import Matcher
from gkviewer.rewrite.near_misses import NearMiss
from gkviewer.rewrite.rules import Departure, Guard, Match, Refusal, Rule, bindings_of
from gkviewer.support.errors import GkError
from gkviewer.trace.rule_info import RuleInfo
from gkviewer.trace.trace import Decline, Options


class BrokenGraph(GkError):
    """A step has left the graph invalid."""


class RuleFailure(GkError):
    """A rule has raised, or does not end."""

    def __init__(self, message: str, rule: RuleInfo, matched: tuple[int, ...]) -> None:
        super().__init__(message)
        self.rule = rule
        self.matched = matched


class LocatedError(GkError):
    """Its message starts with the file of rules that is at fault."""


class MatchResult(NamedTuple):
    match: Match
    guard: Guard | None = None
    """The one that refuses, if any does."""
    refusal: Refusal = Refusal("")


def is_on(guard: Guard, options: Options) -> bool:
    waived = options.fast_math and guard.waived_by_fast_math
    return bool(guard.fixed) or not (waived or guard.name in options.unguard)


def evaluate_match(
    graph: Graph, rule: Rule, anchor: Node, options: Options, constants_made: int = 0
) -> MatchResult | None:
    """Matches a rule at a node and asks its guards. Returns None if the pattern does not match."""
    if anchor.type == UNKNOWN and anchor.op != "Dynamic":  # nothing can be promised of a value of unknown type
        return None
    refused: list[MatchResult] = []
    readings = rule.search(graph, anchor) if rule.search else Matcher(graph).find(rule.patterns, anchor)
    for found in (reading for reading in readings if not isinstance(reading, Departure)):
        off = {guard.name for guard in rule.guards if not is_on(guard, options)}
        match = Match(graph, rule, found, off, constants_made)
        result = _checked(match)
        if result.guard is None:
            return result
        refused.append(result)
    # The reading that passed the most guards is the one that was meant.
    return max(refused, key=lambda result: rule.guards.index(result.guard), default=None)


def _checked(match: Match) -> MatchResult:
    """Asks the guards that are on, in order, until one refuses."""
    for guard in match.rule.guards:
        if guard.name not in match.guards_off and (refusal := _refusal(guard, match)):
            return MatchResult(match, guard, refusal)
    return MatchResult(match)


def _refusal(guard: Guard, match: Match) -> Refusal | None:
    said = guard.check(match) if guard.check else None
    if isinstance(said, str):
        return Refusal(said)
    if said is not None and not isinstance(said, Refusal):  # False would be meant as "no", and read as "no objection"
        raise GkError(f"the guard {guard.name} must return None to allow a match, or a reason, not {said!r}")
    return said


def overruled(match: Match, unguard: Set[str]) -> tuple[tuple[str, str], ...]:
    """What the guards that were switched off would have said."""
    said = []
    for guard in (guard for guard in match.rule.guards if guard.name in match.guards_off & unguard):
        with suppress(Exception):  # it may rest on an earlier guard, which is off too
            if refusal := _refusal(guard, match):
                said.append((guard.name, refusal.message))
    return tuple(said)


@contextmanager
def rule_error_context(rule: Rule, anchor: Node) -> Iterator[None]:
    try:
        yield
    except BrokenGraph:
        raise
    except Exception as error:
        info = rule.info
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = str(error) if isinstance(error, GkError) else f"{type(error).__name__}: {error}"
        if info.source and not isinstance(error, LocatedError):
            cause = f"{info.source}: {cause}"
        elif not isinstance(error, GkError):
            cause += f" ({frame.filename}, line {frame.lineno})"
        raise RuleFailure(f"{info.name} failed at {anchor.shown_name}: {cause}", info, (anchor.id,)) from error


def ids_of(bindings: Mapping[str, Node]) -> dict[str, int]:
    return {name: node.id for name, node in bindings.items()}


def decline_of_near_miss(graph: Graph, near: NearMiss, pass_name: str, step: int) -> Decline:
    matched = tuple(dict.fromkeys(node.id for node in near.found.inside))
    reader = near.reader
    subject = subject_of(graph, near.anchor)
    bindings = ids_of(bindings_of(near.found))
    return Decline(
        pass_name=pass_name,
        rule=near.rule.info,
        guard=None,
        message=near.message(graph),
        subject=subject,
        matched=matched,
        bindings=bindings,
        culprit=near.mismatch.node.id,
        step=step,
        reader=reader.id if reader else None,
        replacement=near.rule.replacement,
    )


def decline_of_departure(graph: Graph, rule: Rule, anchor: Node, pass_name: str) -> Decline | None:
    """The near miss that a rule's own search finds at a node, if it finds one and no match."""
    assert rule.search
    readings = list(rule.search(graph, anchor))
    departures = [reading for reading in readings if isinstance(reading, Departure)]
    if not departures or len(departures) < len(readings):
        return None
    message, culprit, matched = departures[0]
    reader = next((node.id for node in matched if culprit.id in node.inputs), None)
    return Decline(
        pass_name=pass_name,
        rule=rule.info,
        guard=None,
        message=message,
        subject=subject_of(graph, anchor),
        matched=tuple(dict.fromkeys(node.id for node in (anchor, *matched))),
        bindings={},
        culprit=culprit.id,
        step=0,
        reader=reader,
        replacement=rule.replacement,
    )


def subject_of(graph: Graph, node: Node) -> str:
    """The parameter that a node writes, or else its name, with enough of its scope to tell repeated layers apart."""
    if written := written_by(graph, node):
        return written[0].shown_name
    parent = node.scope.rpartition("/")[2]
    return f"{parent}/{node.name}" if node.name and parent and parent not in node.name else node.shown_name
