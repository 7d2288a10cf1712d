"""The passes in order."""

import logging
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from functools import partial

from gkviewer.analysis.bind_dims import bind_dims
from gkviewer.ir.graph import Graph
from gkviewer.ops.collectives import with_ranks
from gkviewer.passes import (
    adam_fusion,
    adjust_allreduce,
    algebraic_simplify,
    arithmetic_simplify,
    arithmetic_simplify_2,
    attention_fusion,
    batch_norm_fusion,
    cluster,
    constant_fold,
    cse,
    decrease_transfer_precision,
    epilogue_fusion,
    expand,
    fold_transposes,
    fold_weights,
    inline,
    insert_pad,
    parallel_fusion,
    split,
)
from gkviewer.passes.user_rules import load_rules
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.rules import Rule
from gkviewer.support.errors import GkError
from gkviewer.support.gc import collector_paused
from gkviewer.support.text import no_such
from gkviewer.trace.trace import Options, Origin, Trace

PIPELINE = (
    inline.PASS,
    # Adam's pattern sees through no-ops and takes any hyper-parameter, so it needs nothing folded first.
    adam_fusion.PASS,
    constant_fold.PASS,
    batch_norm_fusion.PASS,
    arithmetic_simplify.PASS,
    arithmetic_simplify_2.PASS,
    adjust_allreduce.PASS,
    cse.PASS,
    # After the user's rules, which so meet the operators of the file.
    fold_transposes.PASS,
    fold_weights.PASS,
    attention_fusion.PASS,
    expand.PASS,
    cluster.PASS,
    # After cluster, since cse merges only within a kernel, and each expansion starts as its own.
    algebraic_simplify.PASS,
    insert_pad.PASS,
    split.PASS,
    decrease_transfer_precision.PASS,
    epilogue_fusion.PASS,
    parallel_fusion.PASS,
)
USER_PASS = "user-rules"
_LONGEST_NUMBER = 12
_log = logging.getLogger(__name__)


def choose_passes(
    only: Iterable[str] | None = None, added: Iterable[str] = (), removed: Iterable[str] = ()
) -> tuple[str, ...]:
    known = [pass_.name for pass_ in PIPELINE]
    start = [pass_.name for pass_ in PIPELINE if pass_.default] if only is None else list(only)
    on = [*start, *added]
    off = list(removed)
    for name in (*(name for name in on if name != USER_PASS), *off):
        if name not in known:
            raise GkError(no_such("pass", name, known))
    return tuple(name for name in known if name in on and name not in off)


def switchable_guards(passes: Iterable[Pass]) -> dict[str, str]:
    """Each one's name, and what it requires."""
    infos = (info for pass_ in passes for info in pass_.rules)
    return {name: about for info in infos for name, about in info.guards if name not in dict(info.fixed_guards)}


def _require_switchable(names: Set[str], passes: Sequence[Pass]) -> None:
    switchable = switchable_guards(passes)
    refused = min(names - switchable.keys(), default=None)
    if refused is None:
        return
    fixed = {name: reason for pass_ in passes for info in pass_.rules for name, reason in info.fixed_guards}
    if refused in fixed:
        raise GkError(f"the guard {refused} cannot be switched off, since {fixed[refused]}")
    raise GkError(no_such("guard", refused, sorted(switchable)))


def as_traced(graph: Graph, options: Options) -> Graph:
    """Step 0: a copy with the sizes and the ranks that the options give."""
    sized = with_ranks(bind_dims(graph, options.dims), options.ranks, options.replicated)
    sized.onnx_file = graph.onnx_file  # which serves for any sizes
    return sized


def _has_reached(trace: Trace, step: str) -> bool:
    if step.isdecimal() and len(step) < _LONGEST_NUMBER:
        return len(trace.steps) >= int(step)
    return any(record.name == step for record in trace.passes)


@collector_paused()
def run_pipeline(
    graph: Graph,
    options: Options,
    rules: Sequence[Rule] = (),
    after_pass: Callable[[Trace], None] | None = None,
    before_passes: Callable[[Graph], None] | None = None,
    until: str = "last",
) -> Trace:
    """Runs the passes on a copy of the graph. `before_passes` is shown step 0, and `after_pass` the trace so far.

    `rules`, and those of the files that the options name, run as a pass of their own, just before `cse`.
    `until` is a step's number or a pass's name. The passes after the one that reaches it are not run.
    """
    sized = as_traced(graph, options)
    if before_passes:
        before_passes(sized)
    passes = list(PIPELINE)
    if all_rules := [*rules, *load_rules(options.rules)]:
        user_pass = replace(Pass.of_rules(USER_PASS, "Your own rules.", all_rules), origin=Origin.USER)
        passes.insert(passes.index(cse.PASS), user_pass)
    _require_switchable(options.unguard, passes)
    enabled = {*choose_passes(options.passes), USER_PASS}
    driver = Driver(sized, options)
    driver.trace.retrace = partial(run_pipeline, graph, rules=tuple(rules))
    for pass_ in passes:
        if _has_reached(driver.trace, until):
            driver.trace.is_cut_short = True
            break
        driver.run(pass_, pass_.name in enabled)
        _log.debug("pass %s took %d steps", pass_.name, len(driver.trace.passes[-1].steps))
        if after_pass:
            after_pass(driver.trace)
    return driver.trace
