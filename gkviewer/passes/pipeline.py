"""The passes in order."""

from collections.abc import Callable, Iterable, Sequence

from gkviewer.errors import GkError
from gkviewer.ir.graph import Graph
from gkviewer.ops.dimensions import with_sizes
from gkviewer.passes import (
    adam_fusion,
    arithmetic_simplify,
    arithmetic_simplify_2,
    cluster,
    constant_fold,
    cse,
    expand,
    inline,
    split,
)
from gkviewer.rewrite.driver import Driver, Pass
from gkviewer.rewrite.rules import Rule
from gkviewer.rewrite.trace import Options, Trace
from gkviewer.wording import no_such

PIPELINE = (
    inline.PASS,
    # Adam's pattern sees through no-ops and takes any hyper-parameter, so it needs nothing folded first.
    adam_fusion.PASS,
    constant_fold.PASS,
    arithmetic_simplify.PASS,
    arithmetic_simplify_2.PASS,
    cse.PASS,
    expand.PASS,
    cluster.PASS,
    split.PASS,
)
USER_PASS = "user-rules"
FIXED_GUARDS = {
    inline.NOT_RECURSIVE.name: "inlining would never end",
    constant_fold.bound_dimensions.name: "a constant needs its value",
    constant_fold.weights_present.name: "a constant needs its value",
    constant_fold.computable.name: "a constant needs its value",
    cluster.NO_CYCLE.name: "kernels that wait for each other could never run",
    split.KNOWN_SIZES.name: "no schedule can be chosen without sizes",
}
"""The guards that cannot be switched off, and why."""


def choose_passes(
    only: Iterable[str] | None = None, added: Iterable[str] = (), removed: Iterable[str] = ()
) -> tuple[str, ...]:
    known = [pass_.name for pass_ in PIPELINE]
    start = [pass_.name for pass_ in PIPELINE if pass_.default] if only is None else list(only)
    on, off = [*start, *added], list(removed)
    for name in (*on, *off):
        if name not in known:
            raise GkError(no_such("pass", name, known))
    return tuple(name for name in known if name in on and name not in off)


def run_pipeline(
    graph: Graph, options: Options, rules: Sequence[Rule] = (), after_pass: Callable[[Trace], None] | None = None
) -> Trace:
    """`rules` run as a pass of their own, just before `cse`."""
    passes = list(PIPELINE)
    if rules:
        passes.insert(passes.index(cse.PASS), Pass.of_rules(USER_PASS, "Your own rules.", rules))
    guards = sorted({name for pass_ in passes for card in pass_.rules for name, _ in card.guards} - set(FIXED_GUARDS))
    for name in sorted(options.unguard.difference(guards)):
        if name in FIXED_GUARDS:
            raise GkError(f"the guard {name} cannot be switched off, since {FIXED_GUARDS[name]}")
        raise GkError(no_such("guard", name, guards))
    enabled = {*choose_passes(options.passes), USER_PASS}
    driver = Driver(with_sizes(graph, options.dims), options)
    for pass_ in passes:
        driver.run(pass_, pass_.name in enabled)
        if after_pass:
            after_pass(driver.trace)
    return driver.trace
