"""The Python API."""

from collections.abc import Iterable, Mapping, Sequence

from numpy.typing import ArrayLike

from gkviewer.comparison.compare import compare_steps
from gkviewer.comparison.result import Comparison
from gkviewer.formats.loading import load
from gkviewer.ir.graph import Graph
from gkviewer.passes.pipeline import choose_passes, run_pipeline
from gkviewer.rewrite.patterns import Var, const
from gkviewer.rewrite.rules import Rule, guard, rule
from gkviewer.runtime.config import RunConfig, Tolerance
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Options, Trace

__all__ = ["GkError", "Var", "compare", "const", "guard", "load", "optimize", "rule", "show"]


def _names(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _require(value: object, kind: type, function: str, maker: str) -> None:
    if not isinstance(value, kind):
        raise GkError(f"{function} takes what {maker} returns, not a {type(value).__name__}")


def optimize(
    graph: Graph,
    *,
    passes: Iterable[str] | None = None,
    with_passes: Iterable[str] = (),
    without: Iterable[str] = (),
    rules: Sequence[Rule] = (),
    fast_math: bool = False,
    unguard: Iterable[str] = (),
    dims: Mapping[str, int] | None = None,
    ranks: int | None = None,
    replicated: Iterable[str] = (),
) -> Trace:
    """Runs the passes on a copy of `graph`, and returns every step."""
    _require(graph, Graph, "optimize", "gkviewer.load")
    chosen = choose_passes(None if passes is None else _names(passes), _names(with_passes), _names(without))
    options = Options(
        chosen, fast_math, frozenset(_names(unguard)), dict(dims or {}), ranks, frozenset(_names(replicated))
    )
    return run_pipeline(graph, options, rules)


def compare(
    trace: Trace,
    *,
    before: int | str = 0,
    after: int | str = "last",
    device: str = "auto",
    inputs: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
    rtol: float | None = None,
    atol: float | None = None,
    by_pass: bool = False,
) -> Comparison:
    """Runs two steps of a trace, and compares their results and their time."""
    _require(trace, Trace, "compare", "gkviewer.optimize")
    return compare_steps(
        trace,
        before,
        after,
        RunConfig(device, inputs=inputs, seed=seed, tolerance=Tolerance.of(rtol, atol)),
        by_pass=by_pass,
    )


def show(trace: Trace) -> None:
    """Opens the window on a trace, and returns when it is closed."""
    _require(trace, Trace, "show", "gkviewer.optimize")
    from gkviewer.gui.app import open_window

    open_window(trace)
