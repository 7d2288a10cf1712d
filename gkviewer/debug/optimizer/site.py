"""Where in a model a faulty pass goes wrong, and the smallest part of the model that shows it.

An optimiser keeps the names of the values at the borders of what it rewrites. So the models before and after the pass
are both run in onnxruntime with those values as outputs. The first that differs is cut out with the nodes that lead to
it, and the optimiser is tried on that part alone.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gkviewer.backends.onnxruntime.backend import OnnxRuntimeBackend
from gkviewer.debug.optimizer.judge import ModelJudge
from gkviewer.debug.optimizer.regions import StoredModel
from gkviewer.formats.loading import load
from gkviewer.ir.graph import Graph
from gkviewer.ir.types import Array, DType
from gkviewer.optimizers.stage_graphs import as_stage
from gkviewer.optimizers.tracing import RunningOptimizer
from gkviewer.runtime.config import RunConfig
from gkviewer.runtime.inputs.feeds import prepare_feeds
from gkviewer.support.errors import GkError
from gkviewer.trace.trace import Options

_SUSPECT_ULPS = {2: 16, 4: 1024, 8: 1024}
"""By a float's bytes: a value whose largest change is over this many ulps of its largest element is looked into."""
_MOST_SUSPECTS = 6
_DEPTHS = (0, 1, 3, 8)
"""How far a part is grown backwards, since a rewrite may look at what comes before its match."""


@dataclass(frozen=True)
class SmallFault:
    """A part of a model that the optimiser gets wrong by itself."""

    model: Path
    optimised: Path
    inputs: Mapping[str, Array]
    evidence: str


@dataclass(frozen=True)
class Site:
    """The first value that a pass makes wrong."""

    node_before: str
    node_after: str
    """The names of the nodes that give it, before the pass and after."""
    alone: SmallFault | None
    """None if the fault shows only in the whole model."""


def model_inputs(graph: Graph, config: RunConfig) -> dict[str, Array]:
    """The arrays that a run gives to the graph's inputs and parameters, by name."""
    feeds = prepare_feeds(graph, config.arrays, config.seed)
    return {graph[id].name: array for id, array in feeds.by_id(graph).items()}


def find_site(
    optimizer: RunningOptimizer, models: tuple[Path, Path], backend: OnnxRuntimeBackend, judge: ModelJudge
) -> Site | None:
    """`models` are those before and after the faulty pass. None if no value that they share differs."""
    before, after = map(StoredModel, models)
    inputs = model_inputs(judge.original, judge.config)
    shared = [name for name in after.producers if name in before.producers]
    changed = [name for name in shared if after.recipe_of(name) != before.recipe_of(name)]
    old = backend.values_of(before.with_outputs(shared), inputs, shared)
    try:
        suspects = _by_suspicion(old, backend.values_of(after.with_outputs(changed), inputs, changed))
    except GkError:  # it does not run, so any of its changes may be the cause
        suspects = [name for name in changed if name in old]
    cuts = inputs | old
    for value in suspects[:_MOST_SUSPECTS]:
        for model, values in _parts(before, value, cuts):
            if fault := _fault_in(optimizer, model, replace(judge.config, inputs=values)):
                return Site(before.node_name(value), after.node_name(value), fault)
    if suspects and judge.of(after.path).comparison:
        return Site(before.node_name(suspects[0]), after.node_name(suspects[0]), None)
    return None


def _by_suspicion(old: Mapping[str, Array], new: Mapping[str, Array]) -> list[str]:
    """Those that clearly differ, in the order of the run, and then the others that differ, the worst first."""
    excess = {name: _excess(old[name], array) for name, array in new.items() if name in old}
    slight = sorted((name for name in excess if 0 < excess[name] <= 1), key=lambda name: -excess[name])
    return [*(name for name in excess if excess[name] > 1), *slight]


def _excess(old: Array, new: Array) -> float:
    """The largest change, as a multiple of the least that is suspect."""
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return np.inf
    dtype = DType.of(old.dtype)
    if not dtype.is_float or dtype.is_narrow:
        return 0 if old.tobytes() == new.tobytes() else np.inf
    old, new = old.astype(np.float64), new.astype(np.float64)
    finite = np.isfinite(old) & np.isfinite(new)
    if not np.array_equal(old[~finite], new[~finite], equal_nan=True):
        return np.inf
    least_suspect = _SUSPECT_ULPS[dtype.itemsize] * dtype.epsilon * np.abs(old[finite]).max(initial=1e-30)
    return float(np.abs(new[finite] - old[finite]).max(initial=0) / least_suspect)


def _parts(model: StoredModel, value: str, cuts: Mapping[str, Array]) -> Iterator[tuple[Path, dict[str, Array]]]:
    """Ever larger parts of the model that end in `value`, each with its inputs."""
    for depth in _DEPTHS:
        inside, border = model.region(value, cuts, depth)
        inputs = {name: cuts[name] for name in sorted(border)}
        yield model.extract(inside, inputs, {value: cuts[value]}), inputs
        if not border & model.producers.keys():
            return


def _fault_in(optimizer: RunningOptimizer, model: Path, config: RunConfig) -> SmallFault | None:
    with suppress(GkError):  # a part may not be a model that runs
        optimised = optimizer.result(model)
        judgement = ModelJudge(as_stage(load(model), {}), Options(), config).of(optimised)
        if judgement.is_wrong:
            inputs = {name: np.asarray(array) for name, array in (config.arrays or {}).items()}
            return SmallFault(model, optimised, inputs, judgement.evidence)
    return None
