"""Finding what to switch off so that an outside optimiser gives the right results."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gkviewer.debug.bisect import Cure
from gkviewer.debug.optimizer.judge import ModelJudge
from gkviewer.optimizers.tracing import RunningOptimizer
from gkviewer.runtime.backend import Progress

_MOST_SWITCHES = 8


def find_cure(
    optimizer: RunningOptimizer, model: Path, passes: Sequence[str], judge: ModelJudge, progress: Progress
) -> tuple[str | None, Cure | None]:
    """The rule at fault in the last of `passes`, if it is a bundle, and a cure that has been seen to work.

    `passes` are those up to the first that is wrong. Once that is off, another may make the same rewrite, or a second
    fault may show, so the search goes on until the results are right.
    """
    off = frozenset[str]()
    rules = []
    while len(off) < _MOST_SWITCHES:
        rules.append(_rule_at_fault(optimizer.without(off), model, passes, judge))
        culprit = rules[-1] or passes[-1]
        if culprit in off:  # it cannot be switched off
            break
        off |= {culprit}
        progress(f"Trying without {culprit}")
        if not judge.of(optimizer.without(off).result(model)).is_wrong:
            all_off = off | optimizer.switches.skipped
            return rules[0], Cure(tuple(sorted(all_off)), optimizer.call_without(all_off))
        stages = [stage for stage in optimizer.without(off).stages(model) if stage.model]
        if not stages:
            break
        first_wrong = judge.first_wrong([stage.model for stage in stages if stage.model])
        passes = [stage.name for stage in stages[: first_wrong + 1]]
    return rules[0], None


def _rule_at_fault(optimizer: RunningOptimizer, model: Path, passes: Sequence[str], judge: ModelJudge) -> str | None:
    """The rule of the last of `passes` without which they are right, if there is just one."""
    rules = [rule for rule in optimizer.bundles().get(passes[-1], ()) if rule not in optimizer.switches.skipped]
    so_far = replace(optimizer, switches=replace(optimizer.switches, only=frozenset(passes)))

    def is_right_without(names: Sequence[str]) -> bool:
        return not judge.of(so_far.without(frozenset(names)).result(model)).is_wrong

    position = bisect_left(range(len(rules)), True, key=lambda last: is_right_without(rules[: last + 1]))
    return rules[position] if position < len(rules) and is_right_without([rules[position]]) else None
